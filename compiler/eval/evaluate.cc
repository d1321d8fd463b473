#include "compiler/eval/evaluate.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <vector>

#include "compiler/eval/elementwise.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"

namespace fgc {
namespace {

using enum OpKind;

// Where the elements of some shape lie in a tensor.
struct Strided {
  Ints strides;
  int64_t offset = 0;
};

Strided Dense(const Ints& shape) {
  Strided strided{Ints(shape.size())};
  std::exclusive_scan(shape.rbegin(), shape.rend(), strided.strides.rbegin(), int64_t{1}, std::multiplies<>());
  return strided;
}

Strided StartingAt(const Ints& shape, std::span<const Tensor> starts) {
  Strided strided = Dense(shape);
  for (size_t axis = 0; axis < starts.size(); ++axis) strided.offset += starts[axis].Integer(0) * strided.strides[axis];
  return strided;
}

void CopyRun(const Tensor& source, int64_t from, Tensor& target, int64_t to, int64_t count) {
  const int bytes = ByteSize(source.dtype());
  std::memcpy(target.mutable_data() + to * bytes, source.data() + from * bytes, count * bytes);
}

void Copy(const Ints& shape, const Tensor& source, Strided from, Tensor& target, Strided to) {
  Ints index(shape.size());
  for (int64_t left = Product(shape); left > 0; --left) {
    CopyRun(source, from.offset, target, to.offset, 1);
    for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
      const bool wraps = ++index[axis] == shape[axis];
      const int64_t step = wraps ? 1 - shape[axis] : 1;
      from.offset += step * from.strides[axis];
      to.offset += step * to.strides[axis];
      if (!wraps) break;
      index[axis] = 0;
    }
  }
}

Tensor Read(const Tensor& source, const Ints& shape, const Strided& strided) {
  Tensor result = Tensor::Zeros(source.dtype(), shape);
  Copy(shape, source, strided, result, Dense(shape));
  return result;
}

Tensor Transpose(const Tensor& x, const Ints& order) {
  if (std::ranges::is_sorted(order)) return x;
  return Read(x, Pick(x.shape(), order), {Pick(Dense(x.shape()).strides, order)});
}

Tensor Broadcast(const Tensor& x, const Ints& shape, const Ints& axes) {
  const Ints strides = Dense(x.shape()).strides;
  Strided strided{Ints(shape.size())};
  for (int axis = 0; axis < x.rank(); ++axis) strided.strides[axes[axis]] = x.shape()[axis] == 1 ? 0 : strides[axis];
  return Read(x, shape, strided);
}

Tensor Slice(const SliceAttrs& attrs, std::span<const Tensor> operands, const Ints& shape) {
  Strided strided = StartingAt(operands[0].shape(), operands.subspan(1));
  std::ranges::transform(strided.strides, attrs.strides, strided.strides.begin(), std::multiplies<>());
  return Read(operands[0], shape, strided);
}

Tensor Window(const WindowAttrs& attrs, const Tensor& x, const Ints& shape) {
  const Ints dense = Dense(x.shape()).strides;
  Strided strided{{dense[0]}};
  for (const Ints& steps : {attrs.strides, attrs.dilations}) {
    for (size_t i = 0; i < steps.size(); ++i) strided.strides.push_back(steps[i] * dense[i + 1]);
  }
  strided.strides.push_back(1);
  return Read(x, shape, strided);
}

Tensor Pad(std::span<const Tensor> operands, const Ints& shape) {
  const Tensor& x = operands[0];
  Tensor result = Broadcast(operands[1], shape, {});
  Copy(x.shape(), x, Dense(x.shape()), result, StartingAt(shape, operands.subspan(2)));
  return result;
}

Tensor Concat(std::span<const Tensor> parts, int64_t axis, const Ints& shape) {
  Tensor result = Tensor::Zeros(parts[0].dtype(), shape);
  Strided position = Dense(shape);
  for (const Tensor& part : parts) {
    Copy(part.shape(), part, Dense(part.shape()), result, position);
    position.offset += part.shape()[axis] * position.strides[axis];
  }
  return result;
}

int64_t Clamped(const Tensor& indices, int64_t at, int64_t extent) {
  return std::max<int64_t>(0, std::min(indices.Integer(at), extent - 1));
}

Tensor Gather(const Tensor& x, const Tensor& indices, int64_t axis, const Ints& shape) {
  Tensor result = Tensor::Zeros(x.dtype(), shape);
  const int64_t extent = x.shape()[axis];
  const int64_t run = Dense(x.shape()).strides[axis];
  const int64_t count = indices.size();
  for (int64_t i = 0, size = result.size(); i * run < size; ++i) {
    CopyRun(x, (i / count * extent + Clamped(indices, i % count, extent)) * run, result, i * run, run);
  }
  return result;
}

Tensor Reduce(OpKind combiner, const Tensor& x, const Ints& axes, const Ints& shape) {
  Ints order = OtherAxes(x.rank(), axes);
  order.insert(order.end(), axes.begin(), axes.end());
  const Tensor rows = Transpose(x, order);
  const int64_t length = Product(Pick(x.shape(), axes));
  Tensor result = Broadcast(ReductionIdentity(combiner, x.dtype()), shape, {});
  for (int64_t row = 0, size = result.size(); row < size; ++row) {
    if (IsFloat(x.dtype())) {
      double total = result.Real(row);
      for (int64_t i = 0; i < length; ++i) total = ApplyToReals(combiner, total, rows.Real(row * length + i));
      result.SetReal(row, total);
    } else {
      int64_t total = result.Integer(row);
      for (int64_t i = 0; i < length; ++i) {
        total = ApplyToIntegers(combiner, x.dtype(), total, rows.Integer(row * length + i));
      }
      result.SetInteger(row, total);
    }
  }
  return result;
}

Tensor Scan(OpKind combiner, const Tensor& x) {
  Tensor result = Tensor::Zeros(x.dtype(), x.shape());
  double real = 0;
  int64_t integer = 0;
  for (int64_t i = 0, size = x.size(); i < size; ++i) {
    const bool first = i % x.shape().back() == 0;
    if (IsFloat(x.dtype())) {
      real = first ? x.Real(i) : ApplyToReals(combiner, real, x.Real(i));
      result.SetReal(i, real);
    } else {
      integer = first ? x.Integer(i) : ApplyToIntegers(combiner, x.dtype(), integer, x.Integer(i));
      result.SetInteger(i, integer);
    }
  }
  return result;
}

// NaN counts as the greatest value.
Tensor Sort(const Tensor& x, bool descending, const Ints& shape) {
  const auto less = [&](int64_t a, int64_t b) {
    if (!IsFloat(x.dtype())) return ApplyToIntegers(kLt, x.dtype(), x.Integer(a), x.Integer(b)) != 0;
    return std::isnan(x.Real(b)) ? !std::isnan(x.Real(a)) : x.Real(a) < x.Real(b);
  };
  Tensor result = Tensor::Zeros(DType::kI64, shape);
  const int64_t count = shape.back();
  for (int64_t row = 0, size = result.size(); row * count < size; ++row) {
    const int64_t start = row * x.shape().back();
    Ints order = Axes(x.shape().back());
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      return descending ? less(start + b, start + a) : less(start + a, start + b);
    });
    for (int64_t i = 0; i < count; ++i) result.SetInteger(row * count + i, order[i]);
  }
  return result;
}

// Each batch of `lhs` holds rows of `depth` elements, and each batch of `rhs` holds columns of as many.
template <typename Number, auto kGet, auto kSet>
void MultiplyRows(const Tensor& lhs, const Tensor& rhs, const Ints& sizes, int64_t depth, Tensor& result) {
  const auto [batches, rows, columns] = std::tuple(sizes[0], sizes[1], sizes[2]);
  std::vector<Number> left(rows * depth);
  std::vector<Number> column(depth);
  for (int64_t batch = 0; batch < batches; ++batch) {
    for (int64_t i = 0; i < rows * depth; ++i) left[i] = (lhs.*kGet)(batch * rows * depth + i);
    for (int64_t n = 0; n < columns; ++n) {
      for (int64_t k = 0; k < depth; ++k) column[k] = (rhs.*kGet)((batch * columns + n) * depth + k);
      for (int64_t m = 0; m < rows; ++m) {
        const Number sum = std::transform_reduce(column.begin(), column.end(), left.begin() + m * depth, Number{0});
        (result.*kSet)((batch * rows + m) * columns + n, sum);
      }
    }
  }
}

// Floats are summed in double precision and integers in 64 bits, which no accumulator is wider than.
Tensor Contract(const Tensor& lhs, const Ints& lhs_labels, const Tensor& rhs, const Ints& rhs_labels, DType dtype,
                const Ints& shape) {
  const auto [batch, rows, columns, summed] = Roles(lhs_labels, rhs_labels, static_cast<int>(shape.size()));
  const Tensor left = Transpose(lhs, AxesOfLabels(lhs_labels, {batch, rows, summed}));
  const Tensor right = Transpose(rhs, AxesOfLabels(rhs_labels, {batch, columns, summed}));
  const int64_t depth = Product(Pick(lhs.shape(), AxesOfLabels(lhs_labels, {summed})));
  const Ints sizes{Product(Pick(shape, batch)), Product(Pick(shape, rows)), Product(Pick(shape, columns))};
  const Ints order = AxesOfLabels(Axes(std::ssize(shape)), {batch, rows, columns});
  Tensor result = Tensor::Zeros(dtype, Pick(shape, order));
  if (IsFloat(lhs.dtype())) {
    MultiplyRows<double, &Tensor::Real, &Tensor::SetReal>(left, right, sizes, depth, result);
  } else {
    MultiplyRows<uint64_t, &Tensor::Integer, &Tensor::SetInteger>(left, right, sizes, depth, result);
  }
  return Transpose(result, InversePermutation(order));
}

Tensor BlockScaledContract(bool has_nibbles, std::span<const Tensor> operands) {
  const Tensor& lhs = operands[0];
  const Tensor& rhs = operands[1];
  const BlockScales<Tensor> scales{operands[2], operands[3], operands[4]};
  const auto [rows, columns, blocks, terms] =
      std::tuple(lhs.shape()[0], rhs.shape()[0], lhs.shape()[1], lhs.shape()[2]);
  const int64_t bytes = rhs.shape()[2];
  Tensor result = Tensor::Zeros(DType::kF32, {rows, columns});
  for (int64_t i = 0; i < rows * columns; ++i) {
    double total = 0;
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t left = i / columns * blocks + block;
      const int64_t right = i % columns * blocks + block;
      int64_t sum = scales.lhs_offsets.Integer(left);
      for (int64_t term = 0; term < terms; ++term) {
        const int64_t byte = rhs.Integer(right * bytes + term % bytes);
        const int64_t nibble = term < bytes ? byte % 16 : byte / 16;
        sum += lhs.Integer(left * terms + term) * (has_nibbles ? nibble : byte);
      }
      total += static_cast<double>(sum) * scales.lhs_scales.Real(left) * scales.rhs_scales.Real(right);
    }
    result.SetReal(i, total);
  }
  return result;
}

// Along the last axis.
Tensor Softmax(const Tensor& x) {
  Tensor result = Tensor::Zeros(DType::kF64, x.shape());
  std::vector<double> row(x.shape().back());
  for (int64_t start = 0; start < x.size(); start += std::ssize(row)) {
    for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = x.Real(start + i);
    const double greatest = std::ranges::max(row);
    for (double& element : row) element = std::exp(element - greatest);
    const double total = std::reduce(row.begin(), row.end());
    for (int64_t i = 0; i < std::ssize(row); ++i) result.SetReal(start + i, row[i] / total);
  }
  return result;
}

Tensor Convolution(const ConvolutionAttrs& attrs, const Tensor& x, const Tensor& filter, const Ints& shape) {
  const int64_t groups = attrs.groups;
  Ints windows(shape.begin(), shape.end() - 1);
  const int64_t positions = Product(windows);
  windows.insert(windows.end(), filter.shape().begin(), filter.shape().end() - 2);
  windows.push_back(x.shape().back());
  const int64_t taps = Product(std::span(filter.shape()).first(filter.rank() - 2));
  const int64_t inputs = x.shape().back() / groups;
  const int64_t outputs = shape.back() / groups;
  // The labels are: position, group, output channel, tap, input channel.
  return Contract(Window({attrs.strides, attrs.dilations}, x, windows).Reshaped({positions, taps, groups, inputs}),
                  {0, 3, 1, 4}, filter.Reshaped({taps, inputs, groups, outputs}), {3, 4, 1, 2}, x.dtype(),
                  {positions, groups, outputs})
      .Reshaped(shape);
}

Tensor Update(std::span<const Tensor> operands) {
  const Tensor& patch = operands[1];
  Tensor result = operands[0].Clone();
  Copy(patch.shape(), patch, Dense(patch.shape()), result, StartingAt(result.shape(), operands.subspan(2)));
  return result;
}

Tensor Scatter(const ScatterAttrs& attrs, const Tensor& x, const Tensor& indices, const Tensor& updates) {
  Tensor result = x.Clone();
  const int64_t depth = indices.shape()[1];
  const int64_t run = Product(std::span(x.shape()).subspan(depth));
  for (int64_t row = 0; row < indices.shape()[0]; ++row) {
    int64_t position = 0;
    for (int64_t axis = 0; axis < depth; ++axis) {
      position = position * x.shape()[axis] + Clamped(indices, row * depth + axis, x.shape()[axis]);
    }
    Tensor patch = Read(updates, {run}, {{1}, row * run});
    if (attrs.combiner) {
      patch = EvaluateElementwise(*attrs.combiner, std::array{Read(result, {run}, {{1}, position * run}), patch},
                                  x.dtype());
    }
    CopyRun(patch, 0, result, position * run, run);
  }
  return result;
}

Tensor Iota(DType dtype, int64_t length) {
  Tensor result = Tensor::Zeros(dtype, {length});
  for (int64_t i = 0; i < length; ++i) result.SetInteger(i, i);
  return result;
}

}  // namespace

Tensor ReductionIdentity(OpKind combiner, DType dtype) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();  // An integer type saturates.
  if (combiner == kMax || combiner == kMin) return Tensor::Scalar(dtype, combiner == kMax ? -kInfinity : kInfinity);
  return Tensor::Scalar(dtype, combiner == kMul || combiner == kAnd ? 1 : 0);
}

Tensor Evaluate(const Op& op, std::span<const Tensor> operands, DType dtype, const Ints& shape) {
  // The op may be in no module, and so have no operands of its own for a view to name.
  const CoreAttrs& attrs = op.attrs();
  switch (op.kind) {
    case FGC_ELEMENTWISE_OPS:
      return EvaluateElementwise(op.kind, operands, dtype);
    case kBroadcast:
      return Broadcast(operands[0], shape, std::get<BroadcastAttrs>(attrs).axes);
    case kTranspose:
      return Transpose(operands[0], std::get<TransposeAttrs>(attrs).order);
    case kReshape:
    case kMaterialize:
    case kShard:
    case kMark:
      return operands[0].Reshaped(shape);
    case kSlice:
      return Slice(std::get<SliceAttrs>(attrs), operands, shape);
    case kWindow:
      return Window(std::get<WindowAttrs>(attrs), operands[0], shape);
    case kPad:
      return Pad(operands, shape);
    case kGather:
      return Gather(operands[0], operands[1], std::get<AxisAttrs>(attrs).axis, shape);
    case kConcat:
      return Concat(operands, std::get<AxisAttrs>(attrs).axis, shape);
    case kIota:
      return Iota(dtype, shape[0]);
    case kReduce: {
      const auto& reduce = std::get<ReduceAttrs>(attrs);
      return Reduce(reduce.combiner, operands[0], reduce.axes, shape);
    }
    case kScan:
      return Scan(std::get<ScanAttrs>(attrs).combiner, operands[0]);
    case kSort:
      return Sort(operands[0], std::get<SortAttrs>(attrs).descending, shape);
    case kContract: {
      const auto& contract = std::get<ContractAttrs>(attrs);
      if (operands.size() > 2) return BlockScaledContract(contract.has_nibbles, operands);
      return Contract(contract.softmax ? Softmax(operands[0]) : operands[0], contract.lhs_labels, operands[1],
                      contract.rhs_labels, dtype, shape);
    }
    case kConvolution:
      return Convolution(std::get<ConvolutionAttrs>(attrs), operands[0], operands[1], shape);
    case kScatter:
      return Scatter(std::get<ScatterAttrs>(attrs), operands[0], operands[1], operands[2]);
    case kUpdate:
      return Update(operands);
    case kComposite:  // ExpandComposites comes first.
    case FGC_NON_TENSOR_OPS:
      break;
  }
  UnexpectedOp(op.kind);
}

}  // namespace fgc
