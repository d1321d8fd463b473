#include "compiler/ir/op_kind.h"

#include <algorithm>

#include "absl/log/log.h"

namespace fgc {
namespace {

constexpr bool HasRowInItsGroup(OpKind kind) {
  switch (kind) {
    case FGC_ELEMENTWISE_OPS:
      return IsElementwise(kind);
    case FGC_OTHER_TENSOR_OPS:
      return IsTensorOp(kind) && !IsElementwise(kind);
    case FGC_NON_TENSOR_OPS:
      return !IsTensorOp(kind);
  }
  return false;
}

static_assert(kOpTraits.back().kind == OpKind::kReturn && std::ranges::all_of(kOpTraits,
                                                                              [](const OpTraits& row) {
                                                                                return &TraitsOf(row.kind) == &row &&
                                                                                       HasRowInItsGroup(row.kind);
                                                                              }),
              "kOpTraits needs a row for each op, in the order of OpKind, that agrees with the groups of labels");

}  // namespace

std::optional<OpKind> ParseCoreOp(std::string_view name) {
  const auto* found = std::ranges::find(kOpTraits, name, &OpTraits::name);
  if (found == kOpTraits.end() || found->op_class == OpClass::kGraph) return std::nullopt;
  return found->kind;
}

void UnexpectedOp(OpKind kind) { LOG(FATAL) << "`" << Name(kind) << "` cannot be here"; }

}  // namespace fgc
