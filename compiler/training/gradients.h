// A weight's gradient, as a training step passes it from the backward pass to the optimizer.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "compiler/math/row_gradient.h"

namespace fgc::train {

using Gradient = std::variant<Value, RowGradient>;
using Gradients = std::vector<Gradient>;

// The numbers that it holds: the whole tensor, or the rows.
Value& ElementsOf(Gradient& gradient);
Value AddTo(Value sum, const Gradient& gradient);
// As a tensor of the weight's type.
Value Dense(const Gradient& gradient, const Type& weight);
// A whole tensor becomes all its rows, each looked up once. A scalar is one row.
RowGradient AsRows(const Gradient& gradient);

Value AreFinite(Gradients gradients);
// Scales them so that their joint L2 norm is at most `most`, if that is given.
Gradients Clipped(Gradients gradients, std::optional<double> most);

}  // namespace fgc::train
