#include "tools/fgc/configuration.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "compiler/base/decoding.h"

#define TOML_EXCEPTIONS 0
#include "toml++/toml.h"

namespace fgc {
namespace {

using Lists = std::map<std::string, std::vector<std::string>>;

Checked<Lists> ReadLists(const std::string& path) {
  const auto fault = [&](std::string message, const toml::source_region& region) -> Diagnostic {
    return Diagnostic{Code::kWrongUsage, std::move(message), {{path, static_cast<int>(region.begin.line)}}}.Help(
        R"(under [check], write lists named deny, allow, budget and source, as in deny = ["unused-input"])");
  };
  const toml::parse_result parsed = toml::parse(DecodeText(FGC_TRY(MappedFile::Open(path))->bytes()));
  if (!parsed) return fault(std::string(parsed.error().description()), parsed.error().source());
  Lists lists{{"deny", {}}, {"allow", {}}, {"budget", {}}, {"source", {}}};
  for (const auto& [section, settings] : parsed.table()) {
    if (section != "check" || !settings.is_table()) {
      return fault(absl::StrCat("there is no section `", section.str(), "`"), section.source());
    }
    for (const auto& [key, value] : *settings.as_table()) {
      const auto list = lists.find(std::string(key.str()));
      if (list == lists.end()) return fault(absl::StrCat("there is no setting `check.", key.str(), "`"), key.source());
      const toml::array* items = value.as_array();
      if (items == nullptr || (!items->empty() && !items->is_homogeneous<std::string>())) {
        return fault(absl::StrCat("`", key.str(), "` is not a list of strings"), key.source());
      }
      for (const toml::node& item : *items) list->second.push_back(item.as_string()->get());
    }
  }
  return lists;
}

}  // namespace

Checked<CheckOptions> WithConfiguration(const CheckOptions& flags, const std::string& path) {
  const std::filesystem::path chosen = path.empty() ? "fgc.toml" : path;
  std::error_code ignored;
  if (path.empty() && !std::filesystem::exists(chosen, ignored)) return flags;
  Lists lists = FGC_TRY(ReadLists(chosen));
  CheckOptions options = flags;
  options.levels.clear();
  for (const std::string& name : lists["allow"]) options.levels.emplace_back(name, false);
  for (const std::string& name : lists["deny"]) options.levels.emplace_back(name, true);
  // Within the file, one name outranks `warnings`.
  std::ranges::stable_partition(options.levels, [](const auto& level) { return level.first == "warnings"; });
  options.levels.insert(options.levels.end(), flags.levels.begin(), flags.levels.end());
  for (const std::string& budget : lists["budget"]) {
    const auto overrides = [&](const std::string& flag) {
      return flag.starts_with(budget.substr(0, budget.find('=')));
    };
    if (std::ranges::none_of(flags.budgets, overrides)) options.budgets.push_back(budget);
  }
  for (const std::string& folder : lists["source"]) {
    if (flags.source_folders.empty()) options.source_folders.push_back(chosen.parent_path() / folder);
  }
  return options;
}

}  // namespace fgc
