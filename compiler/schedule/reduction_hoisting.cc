#include "compiler/schedule/reduction_hoisting.h"

#include <algorithm>
#include <map>
#include <set>

#include "compiler/ir/rewriter.h"
#include "compiler/ir/uses.h"
#include "compiler/schedule/weight_folding.h"

namespace fgc {
namespace {

using enum OpKind;

constexpr int64_t kLarge = 1 << 14;  // Elements. A smaller operand costs little to keep or to fetch again.

class Hoister : public Rewriter {
 public:
  explicit Hoister(const Module& module)
      : Rewriter(module), precomputable_(FindPrecomputable(module)), uses_(CountUses(module)) {
    for (const Region& region : module.regions) FindMoves(region);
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
      if (!precomputable_[operand.index]) {
        found.largest = std::max(found.largest, StaticSize(source().type(operand).shape).value_or(0));
      }
    }
  }

  // Notes, for each sum that is worth moving, the op that it is to follow.
  void FindMoves(const Region& region) {
    constexpr int kLongestChain = 8;   // Of the ops that move along with a sum.
    constexpr int64_t kShrinkage = 4;  // The result lives longer, so it must be much smaller than what it frees.
    std::map<OpId, int> positions;
    int last_contraction = -1;
    for (int position = 0; position < std::ssize(region.ops); ++position) {
      const OpId id = region.ops[position];
      const Op& op = source().ops[id];
      positions[id] = position;
      const std::optional<int64_t> size =
          op.kind == kReduce || op.kind == kContract ? StaticSize(source().type(op.result()).shape) : std::nullopt;
      Sources sources;
      if (size && StaticSize(source().type(op.operands[0]).shape)) Trace(op, positions, kLongestChain, sources);
      if (sources.last >= 0 && sources.last < last_contraction &&
          sources.largest >= std::max(kLarge, kShrinkage * size.value_or(0))) {
        followers_[region.ops[sources.last]].push_back(id);
      }
      if (op.kind == kContract || op.kind == kConvolution) last_contraction = position;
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
      // Unless it is stored, it would be fused into its user, and so move back.
      Bind(source().ops[sum].result(), builder().Materialize(Lookup(source().ops[sum].result())));
    }
  }

  std::vector<bool> precomputable_;
  std::vector<int> uses_;
  std::map<OpId, std::vector<OpId>> followers_;
  std::set<OpId> started_;
};

}  // namespace

Module HoistReductions(const Module& module) { return Hoister(module).Run(); }

}  // namespace fgc
