// The few primitives that fgc makes, or looks for one by one, in a graph. For a class of primitives, see traits.h.
#pragma once

#include <cstddef>
#include <string_view>

#include "compiler/ir/module.h"

namespace fgc {

namespace prim {
inline constexpr std::string_view kCast = "Cast";
inline constexpr std::string_view kDepend = "Depend";
inline constexpr std::string_view kExp = "Exp";
inline constexpr std::string_view kLoad = "Load";
inline constexpr std::string_view kMakeTuple = "MakeTuple";
inline constexpr std::string_view kPartial = "Partial";
inline constexpr std::string_view kPrint = "Print";
inline constexpr std::string_view kRelu = "ReLU";
inline constexpr std::string_view kReshape = "Reshape";
inline constexpr std::string_view kSoftmax = "Softmax";
inline constexpr std::string_view kStopGradient = "StopGradient";
inline constexpr std::string_view kSwitch = "Switch";
inline constexpr std::string_view kSwitchLayer = "switch_layer";
inline constexpr std::string_view kTensorMove = "TensorMove";
inline constexpr std::string_view kTranspose = "Transpose";
inline constexpr std::string_view kTupleGetItem = "TupleGetItem";
inline constexpr std::string_view kUpdateState = "UpdateState";
}  // namespace prim

// The positions of the operands of every primitive that has PrimitiveTrait::kBatchNorm.
namespace batch_norm {
inline constexpr size_t kMean = 3;  // The running statistics, which are its last tensors.
inline constexpr size_t kVariance = 4;
inline constexpr size_t kIsTraining = 5;
}  // namespace batch_norm

// The `Load` that made the value, or null. Its operands are the weight that it reads, and usually an effect token.
inline const Op* DefiningLoad(const Module& graph, ValueId value) {
  const Op* op = graph.definition(value);
  return op != nullptr && op->primitive == prim::kLoad && !op->operands.empty() ? op : nullptr;
}

}  // namespace fgc
