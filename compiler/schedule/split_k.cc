#include "compiler/schedule/split_k.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/ir/rewriter.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc {
namespace {

using enum OpKind;

constexpr int64_t kLarge = 1 << 14;  // Elements.

// An open extent counts as a typical batch.
int64_t ExpectedSize(const Shape& shape) {
  constexpr double kTypical = 32;
  double size = 1;
  for (const Dim dim : shape) size *= dim.is_static() ? static_cast<double>(dim.size) : kTypical;
  return Tensor::Scalar(DType::kI64, size).Integer(0);
}

class Splitter : public Rewriter {
 public:
  Splitter(const Module& module, const Target& target)
      : Rewriter(module), target_(target), frozen_(FindFrozen(module)) {}

 private:
  // A device needs enough parts to give each multiprocessor a block or two, and gains nothing from more.
  int64_t MostParts(const Op& op, int64_t results) const {
    if (!target_.device) return 32;
    const int64_t results_of_a_block = op.kind == kReduce ? 32 : 4096;
    return 2 * target_.device->multiprocessors / CeilDivide(results, results_of_a_block);
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (!IsElementwise(op.kind) && !IsView(op.kind) && op.kind != kReduce) {
      while (!unfinished_.empty()) Lookup(unfinished_.begin()->first);
    }
    if (op.kind == kReduce && SplitReduction(op)) return;
    const Value sum = op.kind == kContract ? SplitContraction(op) : Value();
    sum.valid() ? Bind(op.result(), sum) : Rewriter::Rewrite(id);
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
    constexpr int64_t kShrinkage = 16;
    constexpr int64_t kFewestTerms = 256;  // Of a product's part, to repay storing its result.
    int64_t size = 0;
    for (const ValueId operand : op.operands) {
      if (!frozen_[operand.index]) size = std::max(size, ExpectedSize(source().type(source().Viewed(operand)).shape));
    }
    const int64_t results = std::max<int64_t>(1, ExpectedSize(source().type(op.result()).shape));
    int64_t parts = std::min(MostParts(op, results), op.kind == kReduce ? size / kShrinkage / results
                                                     : results < size   ? terms / kFewestTerms
                                                                        : 1);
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

  bool SplitReduction(const Op& op) {
    Value x = Lookup(op.operands[0]);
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

  Value SplitContraction(const Op& op) {
    Values operands = LookupAll(op.operands);
    std::array<Ints, 2> labels{ContractOp(op).lhs_labels, ContractOp(op).rhs_labels};
    const int rank = source().type(op.result()).rank();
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

  const Target& target_;
  std::vector<bool> frozen_;
  std::map<ValueId, std::pair<Value, int64_t>> unfinished_;  // The parts of a sum, and the axis that they lie along.
};

class Hoister : public Rewriter {
 public:
  explicit Hoister(const Module& module) : Rewriter(module), frozen_(FindFrozen(module)), uses_(module.values.size()) {
    for (const Op& op : module.ops) {
      for (const ValueId operand : op.operands) ++uses_[operand.index];
    }
    for (const Region& region : module.regions) Plan(region);
  }

 private:
  // What a sum is made from, seen through the ops that can move with it.
  struct Sources {
    int last = -1;  // The position of the last one in the region.
    int64_t largest = 0;
  };

  // An op whose extents or offsets are worked out at run time may depend on a check before it.
  bool MovesAlong(const Op& op) const {
    const auto is_fixed = [&](ValueId operand) {
      return source().type(operand).rank() > 0 || source().values[operand].is_global();
    };
    if (!IsTensorOp(op.kind) || !StaticSize(source().type(op.result()).shape)) return false;
    if (IsElementwise(op.kind)) return uses_[op.result().index] == 1;
    return (IsView(op.kind) || op.kind == kPad) && std::ranges::all_of(op.operands, is_fixed);
  }

  void Trace(const Op& op, const std::map<OpId, int>& positions, int depth, Sources& found) const {
    for (const ValueId operand : op.operands) {
      const auto position = positions.find(source().values[operand].op);
      if (depth > 0 && position != positions.end() && MovesAlong(source().ops[position->first])) {
        Trace(source().ops[position->first], positions, depth - 1, found);
        continue;
      }
      if (position != positions.end()) found.last = std::max(found.last, position->second);
      if (!frozen_[operand.index]) {
        found.largest = std::max(found.largest, StaticSize(source().type(operand).shape).value_or(0));
      }
    }
  }

  void Plan(const Region& region) {
    constexpr int kLongestChain = 8;
    constexpr int64_t kShrinkage = 4;
    std::map<OpId, int> positions;
    int last_product = -1;
    for (int position = 0; position < std::ssize(region.ops); ++position) {
      const OpId id = region.ops[position];
      const Op& op = source().ops[id];
      positions[id] = position;
      const std::optional<int64_t> size =
          op.kind == kReduce || op.kind == kContract ? StaticSize(source().type(op.result()).shape) : std::nullopt;
      Sources sources;
      if (size && StaticSize(source().type(op.operands[0]).shape)) Trace(op, positions, kLongestChain, sources);
      if (sources.last >= 0 && sources.last < last_product &&
          sources.largest >= std::max(kLarge, kShrinkage * size.value_or(0))) {
        followers_[region.ops[sources.last]].push_back(id);
      }
      if (op.kind == kContract || op.kind == kConvolution) last_product = position;
    }
  }

  void CopyEarly(OpId id) {
    for (const ValueId operand : source().ops[id].operands) {
      const OpId needed = source().values[operand].op;
      if (needed.valid() && !started_.contains(needed)) CopyEarly(needed);
    }
    RewriteOps({&id, 1});
  }

  void Rewrite(OpId id) override {
    if (!started_.insert(id).second) return;
    Rewriter::Rewrite(id);
    const auto followers = followers_.find(id);
    if (followers == followers_.end()) return;
    for (const OpId sum : followers->second) {
      CopyEarly(sum);
      // Or it would be fused into its user, and so move back.
      Bind(source().ops[sum].result(), builder().Materialize(Lookup(source().ops[sum].result())));
    }
  }

  std::vector<bool> frozen_;
  std::vector<int> uses_;
  std::map<OpId, std::vector<OpId>> followers_;
  std::set<OpId> started_;
};

}  // namespace

Module SplitK(const Module& module, const Target& target) { return Splitter(module, target).Run(); }
Module HoistReductions(const Module& module) { return Hoister(module).Run(); }

}  // namespace fgc
