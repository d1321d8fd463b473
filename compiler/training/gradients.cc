#include "compiler/training/gradients.h"

#include "compiler/math/mathematics.h"

namespace fgc::train {

Value& ElementsOf(Gradient& gradient) {
  auto* sparse = std::get_if<RowGradient>(&gradient);
  return sparse != nullptr ? sparse->rows : std::get<Value>(gradient);
}

Value AddTo(Value sum, const Gradient& gradient) {
  const auto* sparse = std::get_if<RowGradient>(&gradient);
  return sparse != nullptr ? sparse->AddTo(sum) : sum + std::get<Value>(gradient);
}

Value Dense(const Gradient& gradient, const Type& weight) {
  const auto* sparse = std::get_if<RowGradient>(&gradient);
  return sparse != nullptr ? sparse->AddTo(sparse->rows.builder().Zeros(weight)) : std::get<Value>(gradient);
}

RowGradient AsRows(const Gradient& gradient) {
  if (const auto* sparse = std::get_if<RowGradient>(&gradient)) return *sparse;
  Value whole = std::get<Value>(gradient);
  if (whole.rank() == 0) whole = Flatten(whole);
  Builder& b = whole.builder();
  return {b.Iota(DType::kI64, whole.dim(0)), b.Full(DType::kF32, {whole.dim(0)}, 1), whole, /*may_repeat=*/false};
}

// Zero times an infinity or a NaN is NaN, and zero times anything else is zero. So one sum tests every element.
Value AreFinite(Gradients gradients) {
  Value zero = ElementsOf(gradients[0]).builder().Scalar(DType::kF32, 0);
  for (Gradient& gradient : gradients) zero = zero + Cast(Sum(ElementsOf(gradient) * 0), DType::kF32);
  return !IsNan(zero);
}

Gradients Clipped(Gradients gradients, std::optional<double> most) {
  if (!most || gradients.empty()) return gradients;
  Value squares = ElementsOf(gradients[0]).builder().Scalar(DType::kF64, 0);
  for (Gradient& gradient : gradients) {
    // Over the repeats of an id, the products of each row with their sum add up to the square of that sum.
    const auto* sparse = std::get_if<RowGradient>(&gradient);
    const Value summed = sparse != nullptr ? sparse->WithRepeatsSummed().rows : ElementsOf(gradient);
    squares = squares + Cast(Sum(ElementsOf(gradient) * summed), DType::kF64);
  }
  const Value factor = *most / Max(Sqrt(Max(squares, 0)), *most);
  for (Gradient& gradient : gradients) {
    Value& elements = ElementsOf(gradient);
    elements = elements * Cast(factor, elements.dtype());
  }
  return gradients;
}

}  // namespace fgc::train
