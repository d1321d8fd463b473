#include "compiler/ir/inlining.h"

#include <string>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"

namespace fgc {
namespace {

class Inliner : public Rewriter {
 public:
  Inliner(const Module& module, Builder& into)
      : Rewriter(module, into), origin_(into.origin()), layouts_(absl::StrCat(into.module().ops.size(), ":")) {}

  Values Call(const Values& arguments) {
    const Region& body = source().body(Module::kEntry);
    CHECK(source().functions.size() == 1 && source().weights.empty());
    BindAll(body.parameters, arguments);
    RewriteOps(std::span(body.ops).first(body.ops.size() - 1));
    builder().set_origin(origin_);
    return LookupAll(source().ops[body.ops.back()].operands);
  }

 private:
  void Rewrite(OpId id) override {
    builder().set_origin(origin_);
    const Op& op = source().ops[id];
    if (op.kind == OpKind::kPack) {
      Bind(op.result(), builder().Pack(layouts_ + RecordLayout(op), LookupAll(op.operands)));
    } else if (op.kind == OpKind::kUnpack) {
      const Value record = Lookup(UnpackOp(op).record);
      BindAll(op.results, builder().Unpack(layouts_ + RecordLayout(op), record, CarriedTypes(op.results)));
    } else {
      Rewriter::Rewrite(id);
    }
  }

  OriginId origin_;
  std::string layouts_;  // Starts their names, since two inlined modules may each have a layout of one name.
};

}  // namespace

Values Inline(Builder& builder, const Module& module, const Values& arguments) {
  return Inliner(module, builder).Call(arguments);
}

}  // namespace fgc
