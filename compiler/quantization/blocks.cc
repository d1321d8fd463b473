#include "compiler/quantization/blocks.h"

#include <bit>

#include "compiler/ir/core_ops.h"
#include "compiler/math/mathematics.h"
#include "compiler/quantization/channels.h"

namespace fgc::quantization {
namespace {

using enum DType;

// Of [rows, length]. It is its own inverse.
Value Rotate(Value x) {
  constexpr int64_t kSide = 32;
  Builder& b = x.builder();
  Tensor hadamard = Tensor::Zeros(kF32, {kSide, kSide});
  for (int64_t i = 0; i < kSide * kSide; ++i) {
    const bool is_odd = std::popcount(static_cast<uint64_t>(i / kSide & i % kSide)) % 2 != 0;
    hadamard.SetReal(i, (is_odd ? -1 : 1) / std::sqrt(kSide));
  }
  const Value runs = Reshape(x, {x.dim(0), x.dim(1).size / kSide, kSide});
  return Reshape(b.Contract(runs, {0, 1, 3}, b.Constant(hadamard), {3, 2}, 3), x.shape());
}

// From [rows, depth] to [rows, blocks, terms].
Value InBlocks(Value x, const BlockFormat& format) {
  const int64_t blocks = (x.dim(1).size + format.terms - 1) / format.terms;
  x = PadAxis(Cast(x, kF32), 1, x.builder().Index(0), blocks * format.terms);
  return Reshape(format.rotates ? Rotate(x) : x, {x.dim(0), blocks, format.terms});
}

Value OverBlocks(Value scales, Value blocks) { return Spread(Cast(scales, kF32), blocks.shape(), {2}); }

// The code that stands for zero.
double ZeroOf(int bits) { return 1 << (bits - 1); }

}  // namespace

// There is one more code below zero than above it, so the scale takes the sign that gives that code to the largest
// element.
BlockMatrix QuantizeBlocks(Value matrix, const BlockFormat& format, int bits) {
  Builder& b = matrix.builder();
  const double zero = ZeroOf(bits);
  const Value blocks = InBlocks(matrix, format);
  const Value most = Reduce(OpKind::kMax, blocks, {2});
  const Value least = Reduce(OpKind::kMin, blocks, {2});
  const Value scales = Cast(Where(Less(most, -least), least, most) / -zero, kBF16);
  Value codes = Cast(Min(blocks / OverBlocks(scales, blocks) + (zero + 0.5), 2 * zero - 1), kU8);
  if (bits == 4) {
    const int64_t half = format.terms / 2;
    const auto part = [&](int64_t first) { return Cast(b.SliceAxis(codes, 2, b.Index(first), half), kF32); };
    codes = Cast(part(0) + 16 * part(half), kU8);
  }
  return {format, bits, codes, scales};
}

Value MultiplyByBlocks(Value x, const BlockMatrix& matrix) {
  const Value blocks = InBlocks(x, matrix.format);
  const Value scales = StepFor(Reduce(OpKind::kMax, Abs(blocks), {2}), INT8_MAX);
  const Value codes = RoundToByte(blocks * OverBlocks(1 / scales, blocks));
  // The weight's codes are all too large by its zero, which this takes out of each sum.
  const Value offsets = Cast(Sum(Cast(codes, kF32), {2}) * -ZeroOf(matrix.bits), kI32);
  const ContractAttrs attrs{.lhs_labels = {0, 2, 3}, .rhs_labels = {1, 2, 3}, .has_nibbles = matrix.bits == 4};
  return x.builder().Emit(MakeOp(OpKind::kContract, attrs), {codes, matrix.codes, scales, offsets, matrix.scales},
                          {kF32, {x.dim(0), matrix.codes.dim(0)}});
}

Value LookUpBlocks(const BlockMatrix& matrix, Value indices, int64_t depth) {
  Builder& b = indices.builder();
  const Value codes = Cast(b.Gather(matrix.codes, indices, 0), kF32);
  const Value rows =
      MergeAxes((codes - ZeroOf(matrix.bits)) * OverBlocks(b.Gather(matrix.scales, indices, 0), codes), 1, 3);
  return b.SliceAxis(matrix.format.rotates ? Rotate(rows) : rows, 1, b.Index(0), depth);
}

}  // namespace fgc::quantization
