// Winograd's minimal filtering for 3 x 3 convolutions of stride 1, written in core ops. Tiles of the input and the
// filter are transformed, multiplied point by point, and transformed back: 2.25 or 4 times fewer multiplications.
//
//   %y = convolution(%x, $w) {dilations = (1, 1), groups = 1, strides = (1, 1)} : f32[1, 8, 8, 32]
// becomes, for an f32[1, 10, 10, 16] and output tiles of 4 x 4, with each transform written as one op,
//   %tiles = window(%x) {dilations = (1, 1), strides = (4, 4)} : f32[1, 2, 2, 6, 6, 16]
//   %u = transform(%tiles) : f32[1, 2, 2, 6, 6, 16]
//   %v = transform($w) : f32[6, 6, 16, 32]
//   %m = contract(%u, %v) {lhs = (0, 1, 2, 3, 4, 6), rhs = (3, 4, 6, 5)} : f32[1, 2, 2, 6, 6, 32]
//   %t = transform(%m) : f32[1, 2, 4, 2, 4, 32]
//   %y = reshape(%t) : f32[1, 8, 8, 32]
//
// It needs f32, one group, no dilation, and a shape that is static apart from the batch.
//
// The transforms mix all the pixels of a tile, so each output has a rounding error in proportion to the tile's largest
// input, in its own window or not. A tile that is not finite, or whose windows differ much in size, is therefore
// computed again directly. A window of zeros then gives zero, and a NaN or an outlier stays in the windows that hold
// it.
#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/ir/builder.h"

namespace fgc::host {

// The side of the output tile that is quickest, 2 or 4; or 0 if the direct way is.
// `input` and `filter` are the shapes of a convolution's operands.
int ChooseWinogradTile(const Ints& input, const Ints& filter, bool is_filter_precomputable, int64_t lanes);

// `multiply` takes [batch, tile row, tile column, u, v, input] and [u, v, input, output], and sums over the inputs.
// `convolve` applies the filter to a batch of images in the direct way.
Value WinogradConvolution(Value x, Value filter, int tile, absl::FunctionRef<Value(Value, Value)> multiply,
                          absl::FunctionRef<Value(Value)> convolve);

}  // namespace fgc::host
