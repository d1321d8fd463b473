// Applies an operator to operands that may be references, or choices between ranks or memory locations. It reads the
// references, tries each option of a choice and carries out the writes, so that operators themselves see only plain
// values.
#pragma once

#include <string>
#include <vector>

#include "compiler/ir/typed_graph.h"
#include "compiler/ops/operator.h"
#include "compiler/ops/value_lowering.h"

namespace fgc {

class Application {
 public:
  // `closures` is null once the analysis has ended.
  Application(const TypedGraph& graph, OpId op, const Operator& definition, ClosureTable* closures = nullptr);

  // The result's type. If only some options of a choice are in error, that is left for run time, since they may never
  // be taken.
  Checked<Abstract> Infer(const Abstracts& operands);
  // What the inputs' extents must satisfy.
  const std::vector<std::string>& conditions() const { return conditions_; }

  // A hook that may replace the tensors that the operator takes, and is then called again for those that it gives.
  using Marker = std::function<void(std::span<Value* const> tensors, bool are_results)>;
  LoweredValue Lower(std::vector<LoweredValue> operands, const Abstract& result, ValueLowering& lowering,
                     Marker marker = nullptr);

 private:
  // A part of the operands that stands for one of several plain values.
  struct Fork {
    Ints path;
    Ints options;  // The positions of a choice's items, or the lengths of a list.
  };

  std::optional<Fork> FindFork(const Abstracts& operands);
  // Whether a reference at this position is replaced with its contents.
  bool Reads(size_t position) const;
  bool IsViewOfMemory(const Abstracts& operands) const;
  void Mark(const std::vector<Values*>& lists, bool are_results) const;
  // The operands as the operator sees them.
  Abstracts Plain(Abstracts operands) const;
  // The operands of these four have had their references read. Those of InferPlain also hold no choices.
  Checked<Abstract> InferPlain(const Abstracts& operands);
  Checked<Abstract> InferChosen(const Abstracts& operands);
  LoweredValue LowerChosen(const std::vector<LoweredValue>& operands, const Abstract& result, ValueLowering& lowering);
  LoweredValue LowerEachOption(const std::vector<LoweredValue>& operands, const Fork& fork, const Abstract& result,
                               ValueLowering& lowering);

  const TypedGraph& graph_;
  OpId id_;
  const Op& op_;
  const Operator& definition_;
  ClosureTable* closures_;
  bool writes_;
  Marker marker_;
  int combinations_ = 0;
  std::vector<std::string> conditions_;
};

}  // namespace fgc
