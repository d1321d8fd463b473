#include "compiler/passes/expand_composites.h"

#include "compiler/ir/rewriter.h"
#include "compiler/math/composites.h"

namespace fgc {
namespace {

class Expander : public Rewriter {
 public:
  explicit Expander(const Module& module) : Rewriter(module) { builder().module().keeps_composites = false; }

 private:
  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (op.kind != OpKind::kComposite) return Rewriter::Rewrite(id);
    Bind(op.result(), ExpandComposite(op, Lookup(op.operands[0])));
  }
};

}  // namespace

Module ExpandComposites(const Module& module) { return Expander(module).Run(); }

}  // namespace fgc
