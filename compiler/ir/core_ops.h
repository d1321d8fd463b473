// The attributes and the operands of each core op, by name. docs/ir.md gives each op's meaning.
//
// An op that has attributes has a struct of them. An op whose operands play different parts also has a view, which
// names those and has the attributes too:
//
//   const SliceOp slice(op);
//   Use(slice.input, slice.starts[axis], slice.strides[axis]);
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "compiler/base/codes.h"
#include "compiler/ir/collective.h"
#include "compiler/ir/module.h"

namespace fgc {

struct NoAttrs {
  bool operator==(const NoAttrs&) const = default;
};

struct BroadcastAttrs {
  Ints axes;               // Axis i of the input becomes axis `axes[i]`.
  bool is_filler = false;  // The result is only a placeholder, and nothing reads its elements.
  bool operator==(const BroadcastAttrs&) const = default;
};

struct TransposeAttrs {
  Ints order;  // Axis i of the result is axis `order[i]` of the input.
  bool operator==(const TransposeAttrs&) const = default;
};

struct SliceAttrs {
  Ints strides;
  bool operator==(const SliceAttrs&) const = default;
};

struct WindowAttrs {
  Ints strides;
  Ints dilations;
  bool operator==(const WindowAttrs&) const = default;
};

// Of `gather` and `concat`.
struct AxisAttrs {
  int64_t axis = 0;
  bool operator==(const AxisAttrs&) const = default;
};

// Each sharding lists, for each axis of the tensor, the mesh axes that split it.
struct ShardAttrs {
  std::vector<Ints> to;
  std::vector<Ints> from;  // What the gradient is taken back to.
  bool stores = false;     // The input is a weight, which is kept in this sharding.
  bool reads = false;      // The input is the model's, and each rank is taken to have read only its own part.
  bool operator==(const ShardAttrs&) const = default;
};

struct MarkAttrs {
  static constexpr int64_t kResult = -1;

  int64_t port = 0;  // Which of its primitive's tensor operands this is, or kResult.
  OriginId use;      // Keeps the builder from sharing the marks of two primitives.
  bool operator==(const MarkAttrs&) const = default;
};

struct CompositeAttrs {
  std::string name;
  Ints axes;
  double epsilon = 0;
  bool operator==(const CompositeAttrs&) const = default;
};

struct ReduceAttrs {
  OpKind combiner = OpKind::kAdd;
  Ints axes;
  bool operator==(const ReduceAttrs&) const = default;
};

struct ScanAttrs {
  OpKind combiner = OpKind::kAdd;
  bool operator==(const ScanAttrs&) const = default;
};

struct SortAttrs {
  bool descending = false;
  bool operator==(const SortAttrs&) const = default;
};

struct ContractAttrs {
  // A label for each axis of each operand. Label i is axis i of the result, and labels past its rank are summed.
  Ints lhs_labels;
  Ints rhs_labels;
  // Operands keep their own dtypes, and are multiplied and summed in this one. The result has this dtype too, or else
  // is rounded to that of the operands.
  DType accumulator = DType::kF32;
  // Of a block-scaled contraction: each byte of `rhs` holds two terms, so its blocks are half as long. The low four
  // bits of the bytes are the first half of a block, and the high four are the second.
  bool has_nibbles = false;
  // These two are set by StreamAttention.
  bool softmax = false;   // `lhs` first goes through a softmax along its last axis, which is the only summed one.
  bool streamed = false;  // The result is the scores of such a contraction, whose kernel computes it block by block.
  // LowerContractions sets this if it has packed `rhs`, with its summed labels in this order.
  std::optional<Ints> panels;
  bool operator==(const ContractAttrs&) const = default;
};

struct ConvolutionAttrs {
  Ints strides;
  Ints dilations;
  int64_t groups = 1;
  bool operator==(const ConvolutionAttrs&) const = default;
};

struct ScatterAttrs {
  std::optional<OpKind> combiner;  // With none, a row replaces what was there.
  bool operator==(const ScatterAttrs&) const = default;
};

struct CheckAttrs {
  Code code{};
  std::string message;
  bool operator==(const CheckAttrs&) const = default;
};

struct PrintAttrs {
  std::vector<std::string> texts;
  bool operator==(const PrintAttrs&) const = default;
};

// Why a collective is there. Reports of a sharding's cost read this, and no engine does.
struct CollectivePurpose {
  OriginId producer;       // Of the tensor that it moves.
  bool delivers = false;   // It only makes a result whole for the caller.
  bool is_bucket = false;  // BucketAllReduces made it.
  bool operator==(const CollectivePurpose&) const = default;
};

struct CollectiveAttrs {
  Collective collective;
  CollectivePurpose purpose;
  bool operator==(const CollectiveAttrs&) const = default;
};

// Of `pack` and `unpack`.
struct RecordAttrs {
  std::string layout;  // Names the record's type, so that a pass can match the two ends.
  bool operator==(const RecordAttrs&) const = default;
};

struct CoreAttrs : std::variant<NoAttrs, BroadcastAttrs, TransposeAttrs, SliceAttrs, WindowAttrs, AxisAttrs, ShardAttrs,
                                MarkAttrs, CompositeAttrs, ReduceAttrs, ScanAttrs, SortAttrs, ContractAttrs,
                                ConvolutionAttrs, ScatterAttrs, CheckAttrs, PrintAttrs, CollectiveAttrs, RecordAttrs> {
  using variant::variant;
  // These are out of line, or every file that builds an op would compile them for all the alternatives.
  CoreAttrs(const CoreAttrs& other);
  CoreAttrs& operator=(const CoreAttrs& other);
  ~CoreAttrs();
  bool operator==(const CoreAttrs& other) const;
};

// The struct that ops of this kind have, with its defaults.
CoreAttrs DefaultAttrs(OpKind kind);
// An op that is in no module yet.
Op MakeOp(OpKind kind, const CoreAttrs& attrs);
// Ends fgc as a bug if the op is of another kind.
const CoreAttrs& AttrsOf(const Op& op, OpKind kind);

// The op must outlive its view.
template <OpKind kKind, typename Attrs = NoAttrs>
class OpView : public Attrs {
 public:
  explicit OpView(const Op& op) : Attrs(std::get<Attrs>(AttrsOf(op, kKind))), operands_(op.operands) {}

 protected:
  ValueId At(size_t position) const { return operands_[position]; }
  std::span<const ValueId> From(size_t position) const { return operands_.subspan(position); }

 private:
  std::span<const ValueId> operands_;
};

// Of an op that has one operand.
template <OpKind kKind, typename Attrs = NoAttrs>
struct UnaryView : OpView<kKind, Attrs> {
  using OpView<kKind, Attrs>::OpView;
  ValueId input = this->At(0);
};

using BroadcastOp = UnaryView<OpKind::kBroadcast, BroadcastAttrs>;
using TransposeOp = UnaryView<OpKind::kTranspose, TransposeAttrs>;
using WindowOp = UnaryView<OpKind::kWindow, WindowAttrs>;
using ShardOp = UnaryView<OpKind::kShard, ShardAttrs>;
using MarkOp = UnaryView<OpKind::kMark, MarkAttrs>;
using CompositeOp = UnaryView<OpKind::kComposite, CompositeAttrs>;
using ReduceOp = UnaryView<OpKind::kReduce, ReduceAttrs>;
using ScanOp = UnaryView<OpKind::kScan, ScanAttrs>;
using SortOp = UnaryView<OpKind::kSort, SortAttrs>;
using CollectiveOp = OpView<OpKind::kCollective, CollectiveAttrs>;

struct SelectOp : OpView<OpKind::kSelect> {
  using OpView::OpView;
  ValueId condition = At(0);
  ValueId then = At(1);
  ValueId otherwise = At(2);
};

struct SliceOp : OpView<OpKind::kSlice, SliceAttrs> {
  using OpView::OpView;
  ValueId input = At(0);
  std::span<const ValueId> starts = From(1);
};

struct PadOp : OpView<OpKind::kPad> {
  using OpView::OpView;
  ValueId input = At(0);
  ValueId fill = At(1);
  std::span<const ValueId> before = From(2);
};

struct GatherOp : OpView<OpKind::kGather, AxisAttrs> {
  using OpView::OpView;
  ValueId table = At(0);
  ValueId indices = At(1);
};

struct ConcatOp : OpView<OpKind::kConcat, AxisAttrs> {
  using OpView::OpView;
  std::span<const ValueId> parts = From(0);
};

// A block-scaled contraction multiplies i8[rows, blocks, terms] by u8[columns, blocks, terms], and has three more
// operands. Each block is summed exactly, starting from its offset, and is then multiplied by both its scales.
template <typename T>
struct BlockScales {
  T lhs_scales;   // f32[rows, blocks]
  T lhs_offsets;  // i32[rows, blocks]
  T rhs_scales;   // bf16[columns, blocks]
};

struct ContractOp : OpView<OpKind::kContract, ContractAttrs> {
  using OpView::OpView;
  ValueId lhs = At(0);
  ValueId rhs = At(1);

  bool is_block_scaled() const { return !From(2).empty(); }
  BlockScales<ValueId> scales() const { return {At(2), At(3), At(4)}; }
};

struct ConvolutionOp : OpView<OpKind::kConvolution, ConvolutionAttrs> {
  using OpView::OpView;
  ValueId input = At(0);
  ValueId filter = At(1);
};

struct ScatterOp : OpView<OpKind::kScatter, ScatterAttrs> {
  using OpView::OpView;
  ValueId input = At(0);
  ValueId indices = At(1);
  ValueId rows = At(2);
};

struct UpdateOp : OpView<OpKind::kUpdate> {
  using OpView::OpView;
  ValueId input = At(0);
  ValueId patch = At(1);
  std::span<const ValueId> starts = From(2);
};

struct CheckOp : OpView<OpKind::kCheck, CheckAttrs> {
  using OpView::OpView;
  ValueId condition = At(0);
  std::span<const ValueId> details = From(1);
};

struct PrintOp : OpView<OpKind::kPrint, PrintAttrs> {
  using OpView::OpView;
  std::span<const ValueId> values = From(0);
};

struct UnpackOp : OpView<OpKind::kUnpack, RecordAttrs> {
  using OpView::OpView;
  ValueId record = At(0);
};

struct CallOp : OpView<OpKind::kCall> {
  using OpView::OpView;
  std::span<const ValueId> arguments = From(1);  // Module::callee reads the first operand.
};

struct SwitchOp : OpView<OpKind::kSwitch> {
  using OpView::OpView;
  ValueId selector = At(0);
};

// Of a `pack` or an `unpack`.
const std::string& RecordLayout(const Op& op);

// Whether the op makes a placeholder, such as a capture of a closure that was not chosen.
bool IsFiller(const Op& op);

// Whether the op is a collective that may be dropped if nothing uses its results.
bool IsWholeCollective(const Op& op);

}  // namespace fgc
