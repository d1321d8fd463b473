// Layout assignment for trained weights. A weight that is only ever used transposed, as a convolution's filter is, is
// stored that way while it trains, and so is its optimizer's state. That saves transposing the weight and its gradient
// on every step. Checkpoints and saved weights keep the user's layout.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "compiler/ir/module.h"

namespace fgc::train {

class TransposedWeights {
 public:
  TransposedWeights() = default;
  // Chooses those of the `trained` weights whose every use is the same transpose.
  TransposedWeights(const Module& module, std::span<const std::string> trained);

  bool empty() const { return orders_.empty(); }
  // Null for a weight that is stored as the user has it.
  const Ints* OrderOf(std::string_view weight) const;

  // These convert a step's state to the layout of a user or a checkpoint, and back.
  NamedTensors ToUser(NamedTensors state) const { return Convert(std::move(state), true); }
  NamedTensors ToStep(NamedTensors state) const { return Convert(std::move(state), false); }

 private:
  NamedTensors Convert(NamedTensors state, bool undoes) const;

  std::set<std::string, std::less<>> weights_;  // All the model's.
  std::map<std::string, Ints, std::less<>> orders_;
};

// The chosen weights must have their elements.
//
//   weight $w = f32[3, 2](...)
//   %y = add(%x, transpose($w) {order = (1, 0)})
// becomes
//   weight $w = f32[2, 3](...)
//   %y = add(%x, $w)
Module TransposeWeights(const Module& module, const TransposedWeights& chosen);

}  // namespace fgc::train
