#include "compiler/schedule/attention_matcher.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/schedule/indexer.h"

namespace fgc {
namespace {

using enum OpKind;

constexpr size_t kMostOps = 48;
constexpr int64_t kWidestHead = 512;  // The kernel holds blocks of keys and values on its stack.

class Matcher {
 public:
  explicit Matcher(const Module& module) : module_(module), users_(module.values.size()) {
    for (const OpId id : module.ops.ids()) {
      for (const ValueId operand : module.ops[id].operands) users_[operand.index].push_back(id);
    }
  }

  std::optional<AttentionMatch> StartingAt(OpId id) {
    const Op& product = module_.ops[id];
    if (!IsPlainProduct(product)) return std::nullopt;
    match_ = {};
    const Shape& shape = module_.type(product.result()).shape;
    const LabelRoles roles = Roles(module_, product);
    const Ints keys{std::ssize(shape) - 1};
    if ((roles.columns != keys && roles.rows != keys) || !IsHead(LabelExtents(module_, product).back()) ||
        !Follow(id)) {
      return std::nullopt;
    }
    match_.size = {StaticSize(Pick(shape, roles.columns == keys ? roles.rows : roles.columns)),
                   StaticSize({shape.back()}), LabelExtents(module_, product).back().size};

    const Op& mixture = module_.ops[match_.mixture];
    const ValueId shares = ContractOp(mixture).lhs;
    if (!MixesValues(mixture) || !Equate(shape, module_.type(shares).shape) || !FindSoftmax(shares)) {
      return std::nullopt;
    }
    for (const OpId step : std::span(match_.ops).subspan(1)) {
      const Op& op = module_.ops[step];
      if (step > module_.values[match_.scores].op) break;
      if (!IsElementwise(op.kind) && !KeepsOrder(op)) return std::nullopt;
      const Shape& made = module_.type(op.result()).shape;
      if (made.empty() || !Equate({made.back()}, {shape.back()})) return std::nullopt;
    }
    const std::vector<OpId>& users = users_[mixture.result().index];
    const Op& next = module_.ops[users.size() == 1 ? users[0] : match_.mixture];
    if (next.kind == kTranspose && TransposeOp(next).order.back() == keys[0]) match_.ops.push_back(users[0]);
    return match_;
  }

 private:
  static bool IsHead(Dim width) { return width.size > 0 && width.size <= kWidestHead; }

  bool IsPlainProduct(const Op& op) const {
    return op.kind == kContract && op.operands.size() == 2 && module_.type(op.result()).dtype == DType::kF32 &&
           module_.type(op.result()).rank() > 1 && Roles(module_, op).summed.size() == 1 && !ContractOp(op).streamed &&
           !ContractOp(op).softmax;
  }

  // Collects all that depends on the product. That must end in one other product, as its first operand.
  bool Follow(OpId product) {
    std::set<OpId> ops{product};
    for (const OpId id : ops) {  // Users come later, so the loop reaches those that it adds.
      const Op& op = module_.ops[id];
      if (!IsTensorOp(op.kind) || ops.size() > kMostOps) return false;
      if (id == product || op.kind != kContract) {
        ops.insert(users_[op.result().index].begin(), users_[op.result().index].end());
      } else if (id != *ops.rbegin() || ops.contains(module_.values[ContractOp(op).rhs].op)) {
        return false;
      }
    }
    match_.ops = {ops.begin(), ops.end()};
    match_.mixture = *ops.rbegin();
    return match_.mixture != product && IsPlainProduct(module_.ops[match_.mixture]);
  }

  bool MixesValues(const Op& op) const {
    const Shape& shape = module_.type(op.result()).shape;
    return Roles(module_, op).columns == Ints{std::ssize(shape) - 1} && IsHead(shape.back()) &&
           ContractOp(op).lhs_labels.back() == std::ssize(shape);
  }

  // False if the shapes cannot be equal. Otherwise it notes what that takes.
  bool Equate(const Shape& a, const Shape& b) {
    if (a.size() != b.size()) return false;
    for (size_t axis = 0; axis < a.size(); ++axis) {
      if (a[axis] == b[axis]) continue;
      if (a[axis].is_static() && b[axis].is_static()) return false;
      match_.equal_extents.emplace(a[axis], b[axis]);
    }
    return true;
  }

  bool KeepsOrder(const Op& op) {
    if (op.kind != kBroadcast) return op.kind == kReshape;
    const Ints axes = BroadcastOp(op).axes;
    Shape unstretched(module_.type(op.result()).rank(), 1);
    for (size_t i = 0; i < axes.size(); ++i) unstretched[axes[i]] = module_.type(op.operands[0]).shape[i];
    return std::ranges::is_sorted(axes) && Equate(unstretched, module_.type(op.result()).shape);
  }

  const Op* MadeBy(ValueId value, OpKind kind) const {
    const Op* op = module_.definition(value);
    return op != nullptr && op->kind == kind ? op : nullptr;
  }

  // The kernel does not round within the softmax, as a model in half precision does.
  ValueId Unrounded(ValueId value) const {
    const Op* cast = MadeBy(value, kCast);
    const bool rounds =
        cast != nullptr && IsFloat(module_.type(value).dtype) && IsFloat(module_.type(cast->operands[0]).dtype);
    return rounds ? Unrounded(cast->operands[0]) : value;
  }

  // Whether the value repeats along its last axis what a reduction along that axis gave for `terms`, or else one over
  // it.
  bool SpreadsReduction(ValueId value, OpKind combiner, ValueId terms, bool is_inverted) const {
    Indexer indexer(module_);
    const Index extents = indexer.Extents(value);
    Index index = indexer.Variables(extents);
    const Index row(index.begin(), index.end() - 1);
    const Op* op = module_.definition(Unrounded(value));
    for (; op != nullptr && op->kind != kReduce; op = module_.definition(Unrounded(value))) {
      if (IsView(op->kind)) {
        index = indexer.Through(*op, index);
      } else if (op->kind == kDiv && is_inverted && IsOne(op->operands[0])) {
        is_inverted = false;
      } else {
        return false;
      }
      value = op->operands[op->kind == kDiv ? 1 : 0];
    }
    return op != nullptr && !is_inverted && index == row && ReduceOp(*op).combiner == combiner &&
           ReduceOp(*op).axes == Ints{std::ssize(row)} && Unrounded(op->operands[0]) == Unrounded(terms);
  }

  bool IsOne(ValueId value) const {
    const ValueId scalar = module_.Viewed(value);
    return module_.values[scalar].kind == ValueInfo::Kind::kConstant && module_.type(scalar).rank() == 0 &&
           module_.tensor(scalar)->Real(0) == 1;
  }

  // Sets the scores, if the shares are their softmax along the last axis.
  bool FindSoftmax(ValueId shares) {
    const Op* op = module_.definition(Unrounded(shares));
    while (KeepsOrder(*op)) op = module_.definition(Unrounded(op->operands[0]));
    if (op->kind != kMul && op->kind != kDiv) return false;
    const Op* powers = MadeBy(Unrounded(op->operands[0]), kExp);
    if (powers == nullptr || module_.type(op->result()).rank() == 0 ||
        !SpreadsReduction(op->operands[1], kAdd, op->operands[0], op->kind == kMul)) {
      return false;
    }
    const Op* shift = MadeBy(Unrounded(powers->operands[0]), kSub);
    const bool is_shifted = shift != nullptr && SpreadsReduction(shift->operands[1], kMax, shift->operands[0], false);
    match_.scores = is_shifted ? shift->operands[0] : powers->operands[0];
    return module_.type(match_.scores).dtype == DType::kF32 &&
           std::ranges::binary_search(match_.ops, module_.values[match_.scores].op);
  }

  const Module& module_;
  std::vector<std::vector<OpId>> users_;
  AttentionMatch match_;
};

}  // namespace

std::vector<AttentionMatch> FindAttention(const Module& module) {
  Matcher matcher(module);
  std::vector<AttentionMatch> matches;
  std::set<OpId> taken;  // Scores may be the sum of two products, of which only one is streamed.
  for (const OpId id : module.ops.ids()) {
    std::optional<AttentionMatch> match = taken.contains(id) ? std::nullopt : matcher.StartingAt(id);
    if (match && taken.insert(match->mixture).second) matches.push_back(*std::move(match));
  }
  return matches;
}

}  // namespace fgc
