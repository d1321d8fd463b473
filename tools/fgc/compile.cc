// fgc compile: write a package.
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"
#include "tools/train/packaged_step.h"

namespace fgc {
namespace {

void WarnOfPreserved(const Packaged& made) {
  for (const auto& [name, now_named] : made.installed.preserved) {
    const std::string path = std::filesystem::path(made.folder) / name;
    const std::string outcome = now_named == name ? "it is left as it is; delete it to get a new one"
                                                  : absl::StrCat("it is kept as ", now_named);
    PrintAside(absl::StrCat("warning: ", path, " may have been edited, so ", outcome));
  }
}

Json Report(const Packaged& made) {
  // JSON cannot hold a path that is not UTF-8.
  Json report{{"folder", made.folder},
              {"folder_base64", absl::Base64Escape(made.folder)},
              {"name", made.name},
              {"files", made.installed.files},
              {"preserved", Json::object()}};
  for (const auto& [name, now_named] : made.installed.preserved) report["preserved"][name] = now_named;
  return report;
}

}  // namespace

int CompileCommand(const Invocation& invocation) {
  Diagnostics diagnostics;
  PackageOptions options = invocation.package;
  if (invocation.train.optimizer.method) {
    options.derive = [&](Module graph) {
      return train::MakePackagedStep(std::move(graph), invocation.train,
                                     [](const std::string& note) { PrintAside("note: " + note); });
    };
  } else if (!Collect(train::Complete(invocation.train), diagnostics)) {
    return Conclude(diagnostics, invocation.format);
  }
  const std::optional<Packaged> made = MakePackage(invocation.subject, invocation.model, options, diagnostics);
  PutErrorsFirst(diagnostics);
  if (!made) return Conclude(diagnostics, invocation.format);
  if (!invocation.model.source.key_file.empty()) PrintAside("note: a package is not encrypted");
  WarnOfPreserved(*made);
  return Succeed(Report(*made), diagnostics, invocation.format,
                 absl::StrCat(Printable(made->folder), ": ", absl::StrJoin(made->installed.files, ", "), "\n"));
}

}  // namespace fgc
