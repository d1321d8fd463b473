#include "compiler/schedule/gpu/legalization.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/math/arrays.h"
#include "compiler/math/collectives.h"
#include "compiler/math/mathematics.h"

namespace fgc::gpu {
namespace {

using enum OpKind;

// Each part may bring its extents with it, and the kernel may share its launch.
constexpr size_t kMostParts = 256;

bool DropsNan(const Module& module, const Op& op) {
  if (op.kind != kCollective || op.operands.empty()) return false;
  const Collective collective = CollectiveOp(op).collective;
  return collective.reduces() && (collective.combiner == kMax || collective.combiner == kMin) &&
         IsFloat(module.type(op.operands[0]).dtype);
}

bool IsLongConcat(const Op& op) { return op.kind == kConcat && op.operands.size() > kMostParts; }

class Legalizer : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (IsLongConcat(op)) return RewriteConcat(op);
    Rewriter::Rewrite(id);
    if (!DropsNan(source(), op)) return;
    Collective any = CollectiveOp(op).collective;
    any.combiner = kOr;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Value result = Lookup(op.results[i]);
      const Value nan = builder().Full(result.dtype(), result.shape(), NAN);
      Bind(op.results[i], Where(ApplyCollective(any, IsNan(Lookup(op.operands[i]))), nan, result));
    }
  }

  void RewriteConcat(const Op& op) {
    Builder& b = builder();
    const int64_t axis = ConcatOp(op).axis;
    Values parts = LookupAll(op.operands);
    while (parts.size() > kMostParts) {
      Values joined;
      for (auto first = parts.begin(); first != parts.end();) {
        const auto last = first + std::min<int64_t>(kMostParts, parts.end() - first);
        joined.push_back(b.Materialize(b.Concat({std::exchange(first, last), last}, axis)));
      }
      parts = std::move(joined);
    }
    Bind(op.result(), b.Reshape(b.Concat(parts, axis), MapType(op.result()).shape));
  }
};

}  // namespace

Module Legalize(const Module& module) {
  const auto is_illegal = [&](const Op& op) { return IsLongConcat(op) || DropsNan(module, op); };
  return std::ranges::any_of(module.ops, is_illegal) ? Legalizer(module).Run() : module;
}

}  // namespace fgc::gpu
