// Winograd's minimal filtering for 3 x 3 convolutions of stride 1, written in core ops. Tiles of the input and the
// filter are transformed, multiplied point by point, and transformed back: 2.25 or 4 times fewer multiplications.
//
// The transforms mix all the pixels of a tile, so each output has a rounding error in proportion to the tile's largest
// input, in its own window or not. A tile that is not finite, or whose windows differ much in size, is therefore
// computed again directly. A window of zeros then gives zero, and a NaN or an outlier stays in the windows that hold
// it.
#pragma once

#include "absl/functional/function_ref.h"
#include "compiler/ir/builder.h"
#include "compiler/schedule/target.h"

namespace fgc {

// The side of the output tile that is quickest, 2 or 4; or 0 if the direct way is.
// `input` and `filter` are the shapes of a convolution's operands.
int ChooseWinogradTile(const Ints& input, const Ints& filter, bool frozen, const Target& target);

// `multiply` takes [batch, tile row, tile column, u, v, input] and [u, v, input, output], and sums over the inputs.
// `convolve` applies the filter to a batch of images in the direct way.
Value WinogradConvolution(Value x, Value filter, int tile, absl::FunctionRef<Value(Value, Value)> multiply,
                          absl::FunctionRef<Value(Value)> convolve);

}  // namespace fgc
