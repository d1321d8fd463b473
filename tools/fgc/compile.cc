// fgc compile: write a package.
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tools/driver/packaging.h"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/model_flags.h"
#include "tools/fgc/training_flags.h"
#include "tools/train/packaged_step.h"

namespace fgc {
namespace {

struct CompileInvocation {
  std::string path;
  PackageOptions package;
  ModelOptions model;
  train::TrainOptions train;
  Format format = Format::kText;
};

void WarnOfPreserved(const Packaged& made) {
  for (const auto& [name, now_named] : made.installed.preserved) {
    const std::string path = std::filesystem::path(made.folder) / name;
    const std::string outcome = now_named == name ? "it is left as it is; delete it to get a new one"
                                                  : absl::StrCat("it is kept as ", now_named);
    PrintAside(absl::StrCat("warning: ", path, " may have been edited, so ", outcome));
  }
}

Json ToJson(const Packaged& made) {
  // JSON cannot hold a path that is not UTF-8.
  Json report{{"folder", made.folder},
              {"folder_base64", absl::Base64Escape(made.folder)},
              {"name", made.name},
              {"files", made.installed.files},
              {"preserved", Json::object()}};
  for (const auto& [name, now_named] : made.installed.preserved) report["preserved"][name] = now_named;
  return report;
}

int ExecuteCompile(const CompileInvocation& invocation) {
  Diagnostics diagnostics;
  PackageOptions options = invocation.package;
  if (invocation.train.optimizer.method) {
    options.derive = [&](Module graph) {
      return train::MakePackagedStep(std::move(graph), invocation.train, PrintNote);
    };
  } else if (!Collect(train::Complete(invocation.train), diagnostics)) {
    return Conclude(diagnostics, invocation.format);
  }
  const std::optional<Packaged> made = MakePackage(invocation.path, invocation.model, options, diagnostics);
  PutErrorsFirst(diagnostics);
  if (!made) return Conclude(diagnostics, invocation.format);
  if (!invocation.model.source.key_file.empty()) PrintNote("a package is not encrypted");
  WarnOfPreserved(*made);
  return Succeed(ToJson(*made), diagnostics, invocation.format,
                 absl::StrCat(Printable(made->folder), ": ", absl::StrJoin(made->installed.files, ", "), "\n"));
}

}  // namespace

Command CompileCommand() {
  Command command("compile", "Package a model as a C library that needs no fgc",
                  "  fgc compile net.mindir -o net\n"
                  "  fgc compile net.mindir -o net --cpu aarch64\n"
                  "  fgc compile net_with_loss.mindir -o step --optimizer adam");
  CompileInvocation& invocation = command.Bind(ExecuteCompile);
  PackageSettings& settings = invocation.package.settings;
  AddModelArgument(command, invocation.path);
  command.Add("-o,--output", "DIR", &invocation.package.folder, "The folder to write (default: one in the cache)");
  command.Add("--name", "NAME", &settings.name, "Starts the names of its files and functions (default: the model's)");
  command.Add("--cpu", "", &settings.cpu, "The default has code for every processor of this architecture")
      .OneOf({"x86-64", "sse", "sse2", "avx2", "avx512", "aarch64", "native"});
  command.AddSwitch(
      "--emit-source", [&settings] { settings.form = package::Form::kSource; }, "Write its C in place of libraries");
  command
      .AddSwitch(
          "--loadable", [&settings] { settings.form = package::Form::kLoadable; },
          "Write only what `run` and Python need")
      .Excludes("--emit-source");
  command.Add("--to-descriptor", "", &invocation.package.descriptor, "").Hidden();  // Only the Python module uses it.
  AddEngineFlags(command, invocation.model);
  AddPrecisionFlags(command, invocation.model);
  AddCompilerFlag(command, invocation.model);
  AddSourceFlags(command, invocation.model.source);
  command.AddFormat();
  AddStepFlags(command, invocation.train);
  return command;
}

}  // namespace fgc
