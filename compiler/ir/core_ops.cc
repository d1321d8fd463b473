#include "compiler/ir/core_ops.h"

#include <memory>

namespace fgc {

CoreAttrs::CoreAttrs(const CoreAttrs& other) = default;
CoreAttrs& CoreAttrs::operator=(const CoreAttrs& other) = default;
CoreAttrs::~CoreAttrs() = default;

bool CoreAttrs::operator==(const CoreAttrs& other) const {
  return static_cast<const variant&>(*this) == static_cast<const variant&>(other);
}

const CoreAttrs& Op::attrs() const {
  static const CoreAttrs& none = *new CoreAttrs(NoAttrs{});
  return core_attrs != nullptr ? *core_attrs : none;
}

CoreAttrs DefaultAttrs(OpKind kind) {
  using enum OpKind;
  switch (kind) {
    case kBroadcast:
      return BroadcastAttrs{};
    case kTranspose:
      return TransposeAttrs{};
    case kSlice:
      return SliceAttrs{};
    case kWindow:
      return WindowAttrs{};
    case kGather:
    case kConcat:
      return AxisAttrs{};
    case kShard:
      return ShardAttrs{};
    case kMark:
      return MarkAttrs{};
    case kComposite:
      return CompositeAttrs{};
    case kReduce:
      return ReduceAttrs{};
    case kScan:
      return ScanAttrs{};
    case kSort:
      return SortAttrs{};
    case kContract:
      return ContractAttrs{};
    case kConvolution:
      return ConvolutionAttrs{};
    case kScatter:
      return ScatterAttrs{};
    case kCheck:
      return CheckAttrs{};
    case kPrint:
      return PrintAttrs{};
    case kCollective:
      return CollectiveAttrs{};
    case kPack:
    case kUnpack:
      return RecordAttrs{};
    case kPrimitive:
    case kApply:
    case FGC_ELEMENTWISE_OPS:
    case kReshape:
    case kPad:
    case kMaterialize:
    case kIota:
    case kUpdate:
    case kCall:
    case kBlock:
    case kLoop:
    case kSwitch:
    case kExit:
    case kRepeat:
    case kUnreachable:
    case kReturn:
      break;
  }
  return NoAttrs{};
}

Op MakeOp(OpKind kind, const CoreAttrs& attrs) {
  Op op{kind};
  if (!std::holds_alternative<NoAttrs>(attrs)) op.core_attrs = std::make_shared<const CoreAttrs>(attrs);
  return op;
}

const CoreAttrs& AttrsOf(const Op& op, OpKind kind) {
  if (op.kind != kind) UnexpectedOp(op.kind);
  return op.attrs();
}

const std::string& RecordLayout(const Op& op) { return std::get<RecordAttrs>(op.attrs()).layout; }

bool IsFiller(const Op& op) { return op.kind == OpKind::kBroadcast && BroadcastOp(op).is_filler; }

bool IsWholeCollective(const Op& op) {
  return op.kind == OpKind::kCollective && CollectiveOp(op).collective.phase == Collective::Phase::kWhole;
}

}  // namespace fgc
