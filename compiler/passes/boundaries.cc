#include "compiler/passes/boundaries.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace fgc {

bool ComesFromOutside(const Module& module, const Op& op, ValueId operand) {
  const Op* maker = module.definition(module.Viewed(operand));
  return maker == nullptr || maker->origin != op.origin || !Computes(*maker);
}

std::vector<bool> FindPrimitiveResults(const Module& module) {
  std::vector<bool> results(module.values.size());
  for (const Op& op : module.ops) {
    for (const ValueId operand : op.operands) {
      const ValueId value = module.Viewed(operand);
      const Op* maker = module.definition(value);
      if (IsView(op.kind) || maker == nullptr || !Computes(*maker) || !IsFloat(module.type(value).dtype)) continue;
      if (maker->origin != op.origin || !Computes(op)) results[value.index] = true;
    }
  }
  return results;
}

Checked<> RequireNames(const Module& module, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (std::ranges::any_of(module.origins, [&](const Origin& origin) { return origin.IsNamed(name); })) continue;
    const bool knows_primitives =
        std::ranges::any_of(module.origins, [](const Origin& origin) { return !origin.primitive.empty(); });
    return Diagnostic{Code::kWrongUsage, absl::StrCat("the model has no ", knows_primitives ? "primitive, " : "",
                                                      "class of cell or layer called `", name, "`")}
        .InFile(module.path)
        .Help(knows_primitives ? "`fgc show` lists its primitives, and `fgc check --cost` its layers"
                               : "`fgc check --cost` lists its layers");
  }
  return {};
}

}  // namespace fgc
