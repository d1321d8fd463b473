#include "backends/native/program.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/schedule/plan.h"
#include "re2/re2.h"

namespace fgc::native {

ProgramInfo StartInfo(const Module& module) {
  ProgramInfo info{module.functions[Module::kEntry].results};
  info.results.resize(info.results.size() - module.interface.state.size());
  return info;
}

KernelTime FactsOf(const Module& module, const Kernel& kernel) {
  return {Describe(module, kernel), module.origin(PrincipalOp(module, kernel)).Layer(), Flops(module, kernel)};
}

int64_t WordCount(const std::vector<Type>& types) {
  int64_t count = 0;
  for (const Type& type : types) count += 1 + type.rank();
  return count;
}

int SlotCount(const Plan& plan) {
  return std::ranges::max_element(plan.functions, {}, &FunctionPlan::slot_count)->slot_count;
}

std::string JoinSources(std::span<const std::string_view> files) {
  std::string text;
  for (const std::string_view file : files) {
    for (const std::string_view line : absl::StrSplit(file, '\n')) {
      if (!line.starts_with("#include \"") && !line.starts_with("#define _GNU_SOURCE") &&
          !line.starts_with("/* NOLINT")) {
        absl::StrAppend(&text, line, "\n");
      }
    }
  }
  return text;
}

std::string Renames(const std::string& prefix, std::span<const std::string> names) {
  std::string defines;
  for (const std::string& name : names) {
    if (!prefix.empty()) absl::StrAppend(&defines, "#define ", name, " ", prefix, name, "\n");
  }
  return defines;
}

std::vector<std::string> FunctionsIn(std::string_view text) {
  static const RE2& function = *new RE2(R"(\b(fgc_\w+)\()");
  std::set<std::string> names;
  for (std::string found; RE2::FindAndConsume(&text, function, &found);) names.insert(found);
  return {names.begin(), names.end()};
}

}  // namespace fgc::native
