// The base of every pass over the core. It copies a module through the builder, op by op, and a pass overrides Rewrite
// for the ops that it changes.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/ir/module.h"

namespace fgc {

class Rewriter {
 public:
  explicit Rewriter(const Module& source);
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  virtual ~Rewriter();

  // Rebuilds the functions that the entry reaches, with the weights that they use.
  Module Run();

 protected:
  // Builds into a function of another module, and has none of its own to give.
  Rewriter(const Module& source, Builder& into);

  // The default copies the op.
  virtual void Rewrite(OpId id);
  // Stands in for a constant or a weight where it is used. The default copies it.
  virtual Value Import(ValueId global);
  // Whether a loop's parameter, or a result of an op with regions, stays. A pass binds those that it drops.
  virtual bool Keeps(ValueId /*carried*/) { return true; }
  // The type that such a value gets.
  virtual Type CarriedType(ValueId carried);

  // The weights that a function now gets as last parameters. The pass binds them in the entry.
  virtual std::vector<ValueId> Captures(FuncId function);

  virtual Value Lookup(ValueId value);
  virtual Values LookupAll(std::span<const ValueId> values);
  // The value's type in the new module, with `?` for the extents that it defines itself.
  virtual Type MapType(ValueId value);
  // Makes later uses of `value`, and of the extents that it defines, use the replacement.
  void Bind(ValueId value, Value replacement);
  void BindAll(std::span<const ValueId> values, const Values& replacements);
  std::vector<Type> CarriedTypes(std::span<const ValueId> carried);
  void RewriteOps(std::span<const OpId> ops);
  // Replaces the op with a block that holds one of its regions, without that region's first `skipped` ops.
  void CopyAsBlock(OpId id, int region, size_t skipped = 0);
  // Rebuilds every function that the new code calls, directly or not.
  void RewriteCallees();

  const Module& source() const { return source_; }
  Builder& builder() { return builder_; }
  Module TakeTarget();

 private:
  FuncId MapFunction(FuncId function);
  std::vector<ValueId> Parameters(FuncId function);
  std::vector<ValueId> Kept(std::span<const ValueId> values, std::span<const ValueId> destinations);
  void CopyRegion(OpId id, int region, OpId copy, size_t skipped = 0);
  void CopyControlOp(OpId id);

  const Module& source_;
  Module target_;
  Builder own_builder_;
  Builder& builder_;
  std::vector<ValueId> values_;
  std::vector<OpId> labels_;
  std::vector<FuncId> functions_;
  std::vector<FuncId> pending_;
};

}  // namespace fgc
