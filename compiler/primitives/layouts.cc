#include "compiler/primitives/layouts.h"

#include <algorithm>
#include <utility>

namespace fgc {
namespace {

void MapTensors(ValueTree& tree, absl::FunctionRef<Value(Value)> change) {
  if (tree.value.valid()) tree.value = change(tree.value);
  for (ValueTree& item : tree.items) MapTensors(item, change);
}

}  // namespace

Checked<bool> IsChannelsLast(const Call& call) {
  constexpr int64_t kNcdhw = 14;
  if (!call.Has("format")) return false;
  const auto* text = call["format"].Constant<std::string>();
  const auto* number = call["format"].Constant<int64_t>();
  if ((text != nullptr && *text == "NCDHW") || (number != nullptr && *number == kNcdhw)) return false;
  return FGC_TRY(call.Enum("format", {"NCHW", "NHWC"})) == 1;
}

DecompositionRule InEitherFormat(DecompositionRule rule) {
  return [rule = std::move(rule)](LoweringCall& call) -> Decomposed {
    if (!FGC_TRY(IsChannelsLast(call))) return rule(call);
    std::vector<LoweredValue> operands = call.lowered_operands();
    for (LoweredValue& operand : operands) {
      if (!operand.type.is(Abstract::Kind::kTensor)) continue;
      if (operand.type.rank() == 5) return call.Unsupported("volumes that have their channels last");
      if (operand.type.rank() != 4) continue;
      operand = {Abstract::Tensor(operand.type.dtype(), Pick(operand.type.shape(), {0, 3, 1, 2})),
                 {ChannelsFirst(operand.slots[0])}};
    }
    ValueTree results = FGC_TRY(ApplyRule(rule, call, operands));
    MapTensors(results, [](Value y) { return y.rank() == 4 ? ChannelsLast(y) : y; });
    return results;
  };
}

DecompositionRule WithOptionalBatch(int rank, Ints positions, DecompositionRule rule) {
  return [rank, positions = std::move(positions), rule = std::move(rule)](LoweringCall& call) -> Decomposed {
    std::vector<LoweredValue> operands = call.lowered_operands();
    if (std::ssize(operands) <= std::ranges::max(positions) || operands[positions[0]].type.rank() == rank) {
      return rule(call);
    }
    for (const int64_t position : positions) {
      LoweredValue& operand = operands[position];
      operand = {Abstract::Tensor(operand.type.dtype(), Inserted<Extent>(operand.type.shape(), 0, 1)),
                 {Unsqueeze(operand.slots[0], 0)}};
    }
    ValueTree results = FGC_TRY(ApplyRule(rule, call, operands));
    MapTensors(results, [](Value y) { return Squeeze(y, {0}); });
    return results;
  };
}

}  // namespace fgc
