#include "tools/fgc/ir_output.h"

#include "compiler/base/file.h"
#include "nlohmann/json.hpp"

namespace fgc {

PrintOptions PrintOptionsFor(const std::string& output) {
  constexpr int64_t kMostShownElements = 64;
  return output.empty() ? PrintOptions{kMostShownElements} : PrintOptions{};
}

Checked<> DeliverIr(const std::string& text, const std::string& output, Format format) {
  FGC_TRY(RequireWatchedUnchanged());
  if (!output.empty()) return WriteFile(output, text);
  PrintResult(format == Format::kJson ? JsonText({{"ir", text}}) : text);
  return {};
}

}  // namespace fgc
