// Primitives that move blocks of pixels to or from the channels or the batch.
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

Dim Share(const LoweringCall& call, Value x, int64_t axis, int64_t parts) {
  const Value count = call.builder().Index(parts);
  call.Require(Equal(Length(x, axis) % count, 0), Code::kExtentMismatch, "cannot cut an extent of $0 into blocks of $1",
               {Length(x, axis), count});
  return ToDim(Length(x, axis) / count);
}

// The position in a block is the outer part of the channel.
Decomposed DepthToSpace(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t block = FGC_TRY(call.Positive("block_size"));
  const Value split = Regroup(x, 1, 2, {block, block, Share(call, x, 1, block * block)});
  return MergeAxes(MergeAxes(call.builder().Transpose(split, {0, 3, 4, 1, 5, 2}), 4, 6), 2, 4);
}

Decomposed SpaceToDepth(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t block = FGC_TRY(call.Positive("block_size"));
  const Value split = Regroup(x, 2, 4, {Share(call, x, 2, block), block, Share(call, x, 3, block), block});
  return MergeAxes(call.builder().Transpose(split, {0, 3, 5, 1, 2, 4}), 1, 4);
}

// Here the position in a block is the inner part of the channel.
Decomposed PixelShuffle(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t at = x.rank() - 3;
  const int64_t block = FGC_TRY(call.Positive("block_size"));
  const Value split = Regroup(x, at, at + 1, {Share(call, x, at, block * block), block, block});
  const Value moved = call.builder().Transpose(split, Joined(Axes(at + 1), {at + 3, at + 1, at + 4, at + 2}));
  return MergeAxes(MergeAxes(moved, at + 3, at + 5), at + 1, at + 3);
}

Decomposed ChannelShuffle(LoweringCall& call) {
  const Value x = call.value("x");
  const int64_t groups = FGC_TRY(call.Positive("group"));
  return Reshape(MoveAxis(Regroup(x, 1, 2, {groups, Share(call, x, 1, groups)}), 1, 2), x.shape());
}

// The size of a block along each of the last axes, and what lies before and after those axes' own elements.
struct Blocking {
  Ints sizes;
  Values margins;
};

Checked<Blocking> ReadBlocking(const LoweringCall& call) {
  Blocking blocking{FGC_TRY(call.Integers(call.Has("block_size") ? "block_size" : "block_shape")),
                    FGC_TRY(call.ReadSizes(call.Has("crops") ? "crops" : "paddings"))};
  if (blocking.sizes.size() == 1) blocking.sizes.resize(blocking.margins.size() / 2, blocking.sizes[0]);
  const bool fits = blocking.margins.size() == 2 * blocking.sizes.size() &&
                    std::ssize(blocking.sizes) < call["x"].rank() && CheckedProduct(blocking.sizes) > 0;
  FGC_TRY(call.Expect(fits, "x", "a batch, with a positive block size and two margins for each of its last axes"));
  return blocking;
}

// The position in a block is the outer part of the batch.
Decomposed SpaceToBatch(LoweringCall& call) {
  const auto [sizes, margins] = FGC_TRY(ReadBlocking(call));
  Value x = call.value("x");
  for (int64_t i = std::ssize(sizes) - 1, axis = x.rank() - 1; i >= 0; --i, --axis) {
    x = PadAxis(x, axis, margins[2 * i], call.CheckedShape({Length(x, axis) + margins[2 * i] + margins[2 * i + 1]})[0]);
    x = MergeAxes(MoveAxis(Regroup(x, axis, axis + 1, {Share(call, x, axis, sizes[i]), sizes[i]}), axis + 1, 0), 0, 2);
  }
  return x;
}

Decomposed BatchToSpace(LoweringCall& call) {
  const auto [sizes, margins] = FGC_TRY(ReadBlocking(call));
  Value x = call.value("x");
  for (int64_t i = 0, axis = x.rank() - std::ssize(sizes); i < std::ssize(sizes); ++i, ++axis) {
    x = MergeAxes(MoveAxis(Regroup(x, 0, 1, {sizes[i], Share(call, x, 0, sizes[i])}), 0, axis + 1), axis, axis + 2);
    x = PadAxis(x, axis, -margins[2 * i],
                call.CheckedShape({Length(x, axis) - margins[2 * i] - margins[2 * i + 1]})[0]);
  }
  return x;
}

}  // namespace

Operators BlockOperators() {
  return {
      Decomposition("DepthToSpace", "x: tensor[4], block_size", DepthToSpace),
      Decomposition("SpaceToDepth", "x: tensor[4], block_size", SpaceToDepth),
      Decomposition("PixelShuffle", "x: tensor[3..], block_size", PixelShuffle),
      Decomposition("ChannelShuffle", "x: tensor[2..], group", ChannelShuffle),
      Decomposition("SpaceToBatch", "x: tensor[4], block_size, paddings", SpaceToBatch),
      Decomposition("SpaceToBatchND", "x: tensor[2..], block_shape, paddings", SpaceToBatch),
      Decomposition("BatchToSpace", "x: tensor[4], block_size, crops", BatchToSpace),
      Decomposition("BatchToSpaceND", "x: tensor[2..], block_shape, crops", BatchToSpace),
  };
}

}  // namespace fgc
