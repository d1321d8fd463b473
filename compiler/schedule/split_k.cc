#include "compiler/schedule/split_k.h"

#include <algorithm>
#include <map>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/ir/rewriter.h"
#include "compiler/schedule/policies.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc {
namespace {

using enum OpKind;

class Splitter : public Rewriter {
 public:
  Splitter(const Module& module, const Policy& policy)
      : Rewriter(module), policy_(policy), precomputable_(FindPrecomputable(module)) {}

 private:
  int64_t ExpectedSize(const Shape& shape) const {
    double size = 1;
    for (const Dim dim : shape) size *= static_cast<double>(dim.is_static() ? dim.size : policy_.guesses().batch);
    return Tensor::Scalar(DType::kI64, size).Integer(0);  // This saturates.
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (!IsElementwise(op.kind) && !IsView(op.kind) && op.kind != kReduce) {
      while (!unfinished_.empty()) Lookup(unfinished_.begin()->first);
    }
    if (op.kind == kReduce && SplitReduction(op)) return;
    const Value sum = op.kind == kContract ? SplitContraction(op) : Value();
    if (!sum.valid()) return Rewriter::Rewrite(id);
    Bind(op.result(), sum);
  }

  // Parts are put together as late as may be, so that several sums of one tensor can share its kernel.
  Value Lookup(ValueId value) override {
    if (const auto entry = unfinished_.extract(value)) {
      const Op& op = *source().definition(value);
      const OriginId user = builder().origin();
      builder().set_origin(op.origin);
      Bind(value, builder().Reduce(ReduceOp(op).combiner, entry.mapped().first, {entry.mapped().second}));
      builder().set_origin(user);
    }
    return Rewriter::Lookup(value);
  }

  // As many parts as divide the extent, while all their results stay far smaller than what they are made from.
  int64_t CountParts(const Op& op, Dim extent, int64_t terms = 0) const {
    constexpr int64_t kLarge = 1 << 14;  // Elements. One thread sums a smaller operand before others could start.
    constexpr int64_t kShrinkage = 16;
    constexpr int64_t kFewestTerms = 256;  // Of a contraction's part, to repay storing its result.
    int64_t size = 0;
    for (const ValueId operand : op.operands) {
      if (!precomputable_[operand.index]) {
        size = std::max(size, ExpectedSize(source().type(source().Viewed(operand)).shape));
      }
    }
    const int64_t results = std::max<int64_t>(1, ExpectedSize(source().type(op.result()).shape));
    int64_t parts = size / kShrinkage / results;
    if (op.kind == kContract) parts = results < size ? terms / kFewestTerms : 1;
    parts = std::min(parts, policy_.MostSplitKParts(op.kind, results));
    if (size < kLarge || parts < 2) return 1;
    while (extent.is_static() && extent.size % parts != 0) --parts;
    return parts;
  }

  Value Cut(Value x, int64_t axis, int64_t parts) {
    Shape shape = x.shape();
    shape[axis] = shape[axis].size / parts;
    shape.insert(shape.begin() + axis, parts);
    return builder().Reshape(x, shape);
  }

  // Builds the partial sums, if they pay, and leaves adding them up to the first user of the result.
  bool SplitReduction(const Op& op) {
    Value x = Lookup(ReduceOp(op).input);
    Ints axes = ReduceOp(op).axes;
    // A sum whose leading axis is kept has rows to share already.
    const auto outer = std::ranges::find_if(x.shape(), [](Dim dim) { return dim != 1; }) - x.shape().begin();
    const auto first = std::ranges::find(axes, outer);
    if (first == axes.end()) return false;
    const int64_t parts = CountParts(op, x.dim(outer));
    if (parts == 1 || (!x.dim(outer).is_static() && first + 1 == axes.end())) return false;
    if (x.dim(outer).is_static() && x.dim(outer) != parts) {
      x = Cut(x, outer, parts);
      std::for_each(first, axes.end(), [](int64_t& axis) { ++axis; });
    } else {
      axes.erase(first);
    }
    const int64_t position = outer - std::ranges::count_if(axes, [&](int64_t axis) { return axis < outer; });
    unfinished_[op.result()] = {builder().Reduce(ReduceOp(op).combiner, x, axes), position};
    return true;
  }

  // Gives nothing unless the first axis of both operands is summed, and cutting it pays.
  Value SplitContraction(const Op& op) {
    Values operands = LookupAll(op.operands);
    std::array<Ints, 2> labels{ContractOp(op).lhs_labels, ContractOp(op).rhs_labels};
    const int rank = source().type(op.result()).rank();
    if (ContractOp(op).streamed || ContractOp(op).softmax) return {};
    if (labels[0].empty() || labels[1].empty() || labels[0][0] < rank || labels[0][0] != labels[1][0]) return {};
    const Shape summed = Pick(operands[0].shape(), AxesOfLabels(labels[0], {Roles(labels[0], labels[1], rank).summed}));
    const int64_t parts = StaticSize(summed) ? CountParts(op, operands[0].dim(0), *StaticSize(summed)) : 1;
    if (parts == 1) return {};
    for (const int side : {0, 1}) {
      operands[side] = Cut(operands[side], 0, parts);
      for (int64_t& label : labels[side]) ++label;
      labels[side].insert(labels[side].begin(), 0);
    }
    const DType dtype = source().type(op.result()).dtype;
    return builder().Reduce(kAdd, builder().Contract(operands[0], labels[0], operands[1], labels[1], rank + 1, dtype),
                            {0});
  }

  const Policy& policy_;
  std::vector<bool> precomputable_;
  std::map<ValueId, std::pair<Value, int64_t>> unfinished_;  // The parts of a sum, and the axis that they lie along.
};

}  // namespace

Module SplitK(const Module& module, const Target& target) { return Splitter(module, *PolicyFor(target)).Run(); }

}  // namespace fgc
