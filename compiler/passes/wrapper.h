// Builds a new entry around a module's own, which is inlined into it. This is how a loss, a gradient and an optimizer's
// update are each added to a model.
//
//   Wrapper wrapper(module);
//   const Values inputs = wrapper.CopyInputs();
//   Wrapper::StateVariable& w = wrapper.MakeState(module.weights[0]);
//   const Values results = wrapper.Call(inputs);
//   w.after = w.before * 0.5;
//   return wrapper.Finish(results);
//
// turns a function of %x that gives `mul(%x, $w)` into
//
//   func @main(%x: f32[2], %w: f32[2]) : f32[2], f32[2] {
//     %1 = mul(%x, %w) : f32[2]
//     %2 = broadcast(f32[](0.5)) {axes = ()} : f32[2]
//     %3 = mul(%w, %2) : f32[2]
//     return %1, %3
//   }
//
// The inner entry must return only at its end, as a lowered one does. The state is always the last parameters and the
// last results of the new entry, flattened.
#pragma once

#include <deque>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/rewriter.h"

namespace fgc {

class Wrapper : public Rewriter {
 public:
  // A tensor that persists from call to call: its contents when the call starts, and those that the call leaves.
  struct StateVariable {
    Value before;
    Value after;
    bool is_elided = false;  // Its first contents are left out, as they are too large to make here.
  };

  explicit Wrapper(const Module& inner);
  ~Wrapper() override;

  using Rewriter::builder;

  Value AddInput(std::string name, const Type& pattern);
  // Adds an input like each of the inner entry's first `count` inputs.
  Values CopyInputs(size_t count = SIZE_MAX);
  StateVariable& AddState(std::string name, Tensor first);
  // The inner module will read this weight from state of the same name. Halves are kept there in float32.
  StateVariable& MakeState(ValueId weight);
  std::deque<StateVariable>& state() { return state_; }

  // Builds a `switch` whose arms each set the next contents of some state variables, and joins what they set.
  void Branch(Value selector, int arms, absl::FunctionRef<void(int)> arm);

  // Inlines the inner entry, and gives its results. Its state becomes part of the new entry's, and a second call goes
  // on from what the first has left.
  Values Call(const Values& inputs);
  Module Finish(Values results);

 protected:
  // Builds all the inner entry's ops but its `return`.
  virtual void RewriteEntry(std::span<const OpId> ops) { RewriteOps(ops); }
  // Builds any functions of the pass's own.
  virtual void AddFunctions() {}

  // The inner module will read this value of the new entry in place of the weight, in all its functions.
  void Replace(ValueId weight, Value value);
  std::vector<ValueId> Captures(FuncId function) override;
  bool Uses(FuncId function, ValueId weight) const { return weights_used_[function.index].contains(weight); }

 private:
  std::vector<std::set<ValueId>> weights_used_;
  std::set<ValueId> replaced_;
  std::deque<StateVariable> state_;
  std::vector<StateVariable*> inner_state_;
  int input_count_ = 0;
};

}  // namespace fgc
