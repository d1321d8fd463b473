// fgc check: find every fault that can be found without running.
#include "absl/strings/str_cat.h"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"

namespace fgc {

int CheckCommand(const Invocation& invocation) {
  const SourceOptions& source = invocation.model.source;
  Diagnostics diagnostics;
  std::string verdicts;
  for (const std::string& path : invocation.files) {
    ShowProgress("checking " + Printable(path));
    std::optional<Module> module = ReadModule(path, source, diagnostics);
    const std::optional<Analysis> analysis =
        module ? Analyse(*std::move(module), !source.input_types.empty(), diagnostics) : std::nullopt;
    if (!analysis || !Collect(LowerToCore(*analysis), diagnostics)) continue;
    absl::StrAppend(&verdicts, Printable(path), ": no errors; it gives ",
                    Printable(analysis->graph.result().Text(analysis->graph.symbols)), "\n");
  }
  const int status = Conclude(diagnostics, invocation.format, true);
  if (invocation.format == Format::kText) PrintResult(verdicts);
  return status;
}

}  // namespace fgc
