// Dropout, with its gradient. `mint` gives the share to drop and packs its mask into bits, and the older primitives
// give the share to keep.
#include "compiler/primitives/draws.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

constexpr int64_t kBitsInAByte = 8;

// Keeps elements, or with `whole_axes` the blocks over that many last axes.
Checked<Value> DrawMask(const LoweringCall& call, const Shape& shape, int whole_axes) {
  const int64_t rank = std::ssize(shape);
  const Value shares = Draw(call).Uniform(Pick(shape, Axes(rank - whole_axes)));
  const double share = FGC_TRY(ReadShareKept(call));
  return share == 1 ? call.builder().Full(DType::kBool, shape, 1)
                    : Spread(Less(shares, share), shape, AxisRange(rank - whole_axes, rank));
}

Checked<Value> KeepScaled(const LoweringCall& call, Value kept) {
  const Value x = call.value("x");
  return Cast(Where(kept, Cast(x, Promote(x.dtype(), DType::kF32)) / FGC_TRY(ReadShareKept(call)), 0), x.dtype());
}

// Gives the result and the mask.
DecompositionRule Dropout(int whole_axes) {
  return [=](LoweringCall& call) -> Decomposed {
    const Value kept = FGC_TRY(DrawMask(call, call.value("x").shape(), whole_axes));
    return Values{FGC_TRY(KeepScaled(call, kept)), whole_axes == 0 ? Cast(kept, call["x"].dtype()) : kept};
  };
}

Decomposed ApplyMask(LoweringCall& call) {
  return FGC_TRY(KeepScaled(call, Cast(FGC_TRY(call.Shaped("mask", call.value("x").shape())), DType::kBool)));
}

// The lowest bit comes first, and the bytes fill whole blocks of 128 bits.
Value Packed(Value mask) {
  constexpr int64_t kBlockBytes = 16;
  Builder& b = mask.builder();
  const Value bytes = CeilDivide(b.Size(mask.shape()), kBlockBytes * kBitsInAByte) * kBlockBytes;
  const Shape shape{ToDim(bytes), kBitsInAByte};
  const Value bits =
      Reshape(PadAxis(Cast(Flatten(mask), DType::kU8), 0, b.Index(0), ToDim(bytes * kBitsInAByte)), shape);
  return Sum(Binary(OpKind::kShl, bits, Positions(b, shape, 1, DType::kU8)), {1});
}

Decomposed PackedDropout(LoweringCall& call) {
  const Value kept = FGC_TRY(DrawMask(call, call.value("x").shape(), 0));
  return Values{FGC_TRY(KeepScaled(call, kept)), Packed(kept)};
}

Decomposed DrawPackedMask(LoweringCall& call) {
  return Packed(FGC_TRY(DrawMask(call, FGC_TRY(call.ReadShape("shape")), 0)));
}

Decomposed ApplyPackedMask(LoweringCall& call) {
  Builder& b = call.builder();
  const Value bytes = Flatten(call.value("mask", DType::kU8));
  const Shape shape{bytes.dim(0), kBitsInAByte};
  const Value bits = Flatten(Binary(OpKind::kShr, Along(bytes, shape, 0), Positions(b, shape, 1, DType::kU8)) % 2);
  const Values counts{Length(bits, 0), b.Size(call.value("x").shape())};
  call.Require(LessEqual(counts[1], counts[0]), Code::kExtentMismatch, "is given a mask of $0 bits for $1 elements",
               counts);
  return FGC_TRY(
      KeepScaled(call, Cast(Reshape(Head(bits, 0, ToDim(counts[1])), call.value("x").shape()), DType::kBool)));
}

// It gives no mask.
DecompositionRule FunctionalDropout(int whole_axes) {
  return [=](LoweringCall& call) -> Decomposed {
    if (FGC_TRY(call.Flag("inplace"))) return call.Unsupported("`inplace`");
    return FGC_TRY(Dropout(whole_axes)(call)).items[0];
  };
}

}  // namespace

Operators DropoutOperators() {
  return {
      Drawing("Dropout", "x: float, keep_prob=0.5, Seed0=0, Seed1=0", Dropout(0)),
      Drawing("Dropout2D", "x: float[3..], keep_prob=0.5", Dropout(2)),
      Drawing("Dropout3D", "x: float[4..], keep_prob=0.5", Dropout(3)),
      Decomposition("DropoutGrad", "x: float, mask: tensor, keep_prob=0.5", ApplyMask),
      Drawing("DropoutExt", "x: float, p, seed, offset", PackedDropout),
      Drawing("DropoutGenMaskExt", "shape, p, seed, offset, dtype", DrawPackedMask),
      Decomposition("DropoutDoMaskExt", "x: float, mask: int, p", ApplyPackedMask),
      Drawing("FuncDropoutExt", "x: float, p, training, inplace, seed, offset", FunctionalDropout(0)),
      Drawing("Dropout2dExt", "x: float[2..], p, training, inplace, seed, offset", FunctionalDropout(2)),
  };
}

}  // namespace fgc
