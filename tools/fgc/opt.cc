// fgc opt: run passes on a model or on text IR, and print the result.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "analysis/sharding/strategies.h"
#include "nlohmann/json.hpp"
#include "tools/driver/pass_catalog.h"
#include "tools/driver/source.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/ir_output.h"
#include "tools/fgc/model_flags.h"
#include "tools/fgc/sharding_flags.h"
#include "tools/fgc/training_flags.h"

namespace fgc {
namespace {

struct OptInvocation {
  std::string path;
  std::vector<std::string> passes;
  bool lists = false;
  PassRunner runner;
  std::string output;
  SourceOptions source;
  std::string engine = "host";
  std::string cpu = "avx2";
  std::vector<std::string> metrics;
  PassOptions options;
  Format format = Format::kText;
};

Checked<PassOptions> CompleteOptions(const OptInvocation& invocation) {
  if (invocation.path.empty()) {
    return Diagnostic{Code::kWrongUsage, "there is no file to run passes on"}.Help(
        "name a model or text IR; or list the passes with --list");
  }
  PassOptions options = invocation.options;
  options.target = invocation.engine == "cuda" ? DeviceTarget({}) : TargetNamed(invocation.cpu);
  FGC_TRY(train::Validate({.loss = options.loss, .metrics = invocation.metrics}));
  options.metrics = FGC_TRY(train::ParseMetrics(invocation.metrics));
  FGC_TRY(sharding::Validate(options.shard));
  return options;
}

int List(Format format) {
  Json passes = Json::array();
  std::string table;
  for (const PassInfo& pass : ListPasses()) {
    passes.push_back({{"name", pass.name}, {"summary", pass.summary}});
    absl::StrAppendFormat(&table, "%-26s%s\n", pass.name, pass.summary);
  }
  PrintResult(format == Format::kJson ? JsonText({{"passes", passes}}) : table);
  return kDone;
}

void PrintAfter(std::string_view pass, const Module& module) {
  const std::string text = absl::StrCat("// After ", pass, "\n", Print(module, PrintOptionsFor("")));
  for (const std::string_view line : absl::StrSplit(text, '\n')) PrintAside(line);
}

int ExecuteOpt(const OptInvocation& invocation) {
  if (invocation.lists) return List(invocation.format);
  Diagnostics diagnostics;
  const std::optional<PassOptions> options = Collect(CompleteOptions(invocation), diagnostics);
  // The input is kept, and so its files are still watched.
  const std::optional<Module> input =
      options ? ReadModule(invocation.path, invocation.source, diagnostics) : std::nullopt;
  const std::optional<Module> result =
      input ? RunPasses(*input, invocation.passes, *options, invocation.runner, diagnostics) : std::nullopt;
  if (result &&
      Collect(DeliverIr(Print(*result, PrintOptionsFor(invocation.output)), invocation.output, invocation.format),
              diagnostics)) {
    return kDone;
  }
  PutErrorsFirst(diagnostics);
  return Conclude(diagnostics, invocation.format);
}

void AddPassOptions(Command& command, OptInvocation& invocation) {
  PassOptions& options = invocation.options;
  command.group = "For the passes";
  command.Add("--keep-composites", "", &options.keeps_composites,
              "Lower a graph as for training. A pass of training or sharding implies it");
  command.Add("--engine", "", &invocation.engine, "The target (default: host)").OneOf({"host", "cuda"});
  AddCpuFlag(command, invocation.cpu);
  command.AddChoice("--precision", options.lowest, quantization::PrecisionNames(), "For quantize (default: int8)");
  command.AddChoice("--amp", options.precision.level, PrecisionWords(), "For mix-precision (default: O1)");
  command.AddChoice("--loss", options.loss, LossWords(), "The labels get the type that suits it (default: mse)");
  command.Add("--metric", "NAME", &invocation.metrics, "accuracy, top-K, mae or mse. May be repeated").CommaSeparated();
  command.AddChoice("--optimizer", options.optimizer.method, OptimizerWords(),
                    "With its default settings (default: sgd)");
  command.Add("--devices", "N", &options.shard.devices, "The size of the mesh (default: 2)");
  AddParallelFlag(command, options.shard);
  AddBucketSizeFlag(command, options.shard);
}

}  // namespace

Command OptCommand() {
  Command command("opt", "Run the compiler's passes on a model or on text IR, and print the result",
                  "  fgc opt --list\n"
                  "  fgc opt model.fg --pass differentiate\n"
                  "  fgc opt model.mindir --pass widen-halves,split-k --engine cuda -o split.fg\n"
                  "  fgc opt model.mindir --pass train,schedule --print-after all --verify-each");
  OptInvocation& invocation = command.Bind(ExecuteOpt);
  invocation.runner.print = PrintAfter;
  std::vector<std::string> names;
  for (const PassInfo& pass : ListPasses()) names.emplace_back(pass.name);
  command.Add("FILE", "", &invocation.path, "A MindIR export, or graph or core text. A graph is lowered first").Reads();
  command
      .Add("--pass", "NAME", &invocation.passes,
           "The passes to run, in order, from --list. May be repeated, or joined by commas")
      .CommaSeparated()
      .OneOf(names);
  command.Add("--list", "", &invocation.lists, "List the passes instead").Excludes("FILE").Excludes("--pass");
  names.insert(names.begin(), "all");
  command
      .Add("--print-after", "NAME", &invocation.runner.print_after,
           "Also print the IR to standard error after each run of these passes, or of `all`")
      .CommaSeparated()
      .OneOf(names);
  command.Add("--verify-each", "", &invocation.runner.verify_each, "Verify the IR after every pass");
  command.Add("-o,--output", "FILE", &invocation.output, "Write the result here, with its large tensors in full")
      .Writes();
  AddSourceFlags(command, invocation.source);
  command.AddFormat();
  AddPassOptions(command, invocation);
  return command;
}

}  // namespace fgc
