// Most operators are written once, as a lowering. Their shape rule is that same lowering, run on a scratch module: the
// types that it builds are the result's, and a check that is sure to fail is the diagnostic.
#pragma once

#include <concepts>
#include <functional>
#include <vector>

#include "compiler/ops/lowering.h"

namespace fgc {

// A tensor, a Python number, or a tuple of outcomes.
struct Outcome {
  Value value;
  bool is_number = false;
  std::vector<Outcome> items;

  Outcome() = default;
  Outcome(Value tensor) : value(tensor) {}                                   // NOLINT(google-explicit-constructor)
  Outcome(const Values& tensors) : items(tensors.begin(), tensors.end()) {}  // NOLINT(google-explicit-constructor)
  static Outcome Number(Value value);
  static Outcome Numbers(const Values& values);
  static Outcome Tuple(std::vector<Outcome> items);
};

class Result : public Checked<Outcome> {
 public:
  template <std::convertible_to<Outcome> T>
  Result(T&& outcome) : Checked(Outcome(std::forward<T>(outcome))) {}  // NOLINT(google-explicit-constructor)
  Result(Diagnostic failure) : Checked(std::move(failure)) {}          // NOLINT(google-explicit-constructor)
};

// Whether `steps` fails, and the structure of what it gives, may depend only on the arguments' abstract values. It must
// not ask for Lowering::result.
using Steps = std::function<Result(Lowering&)>;
Operator Decomposition(std::string_view name, const char* signature, Steps steps,
                       Operator::Role role = Operator::Role::kComputes);
// For arithmetic. It sees float32 in place of halves, and its results are rounded to the first float argument's dtype.
Operator DecompositionInF32(std::string_view name, const char* signature, Steps steps);

}  // namespace fgc
