// fgc run: compile a model and call it.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/base/file.h"
#include "compiler/base/numpy.h"
#include "nlohmann/json.hpp"
#include "tools/driver/inputs.h"
#include "tools/driver/instance.h"
#include "tools/driver/render.h"
#include "tools/driver/weights.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/model_flags.h"
#include "tools/fgc/outputs.h"
#include "tools/fgc/sharding_flags.h"
#include "tools/fgc/summary.h"

namespace fgc {
namespace {

struct RunInvocation {
  std::string path;
  std::vector<std::string> files;  // The inputs of each call.
  std::vector<std::string> values;
  std::string output;
  std::string save;
  uint64_t seed = 0;
  ModelOptions model;
  ShardingFlags sharding;
  Format format = Format::kText;
};

class Run {
 public:
  Run(const RunInvocation& invocation, Instance& instance, Diagnostics& diagnostics)
      : invocation_(invocation),
        instance_(instance),
        diagnostics_(diagnostics),
        files_(invocation.files.empty() ? std::vector<std::string>{""} : invocation.files) {}

  // Describes the results of each call, or gives nothing after an error.
  std::optional<Json> Execute() {
    if (!CheckFiles() || (writes() && !Collect(CreateFolder(invocation_.output), diagnostics_))) return std::nullopt;
    size_t done = 0;
    for (; done < files_.size(); ++done) {
      ShowProgress(absl::StrCat("call ", done + 1, " of ", files_.size()));
      const std::optional<Arguments> arguments = Prepare(files_[done]);
      if (!arguments || !Collect(Call(done, *arguments), diagnostics_)) break;
    }
    if (writes() && done > 0) NoteEarlierResults(done);
    if (done < files_.size()) return std::nullopt;
    if (invocation_.save.empty()) return calls_;
    const std::optional<NamedTensors> weights = instance_.Weights(diagnostics_);
    if (weights && !invocation_.model.writes_files()) return calls_;
    return weights && Collect(WriteWeights(invocation_.save, *weights), diagnostics_) ? std::optional(calls_)
                                                                                      : std::nullopt;
  }

 private:
  bool writes() const { return !invocation_.output.empty() && invocation_.model.writes_files(); }

  std::optional<Arguments> Prepare(const std::string& file) {
    std::optional<Arguments> arguments =
        Collect(GatherArguments(instance_.inputs(), file, invocation_.values), diagnostics_);
    return arguments && instance_.Prepare(arguments->tensors, diagnostics_) ? arguments : std::nullopt;
  }

  // Every file is checked first, so that a bad one leaves the output folder as it was.
  bool CheckFiles() {
    for (const std::string& file : files_) {
      const std::optional<Arguments> arguments = Prepare(file);
      if (!arguments) return false;
      for (const std::string& note : arguments->notes) PrintNote(note);
    }
    return true;
  }

  void NoteEarlierResults(size_t calls) const {
    const std::vector<std::string> earlier = ResultsFrom(invocation_.output, calls);
    if (earlier.empty()) return;
    const std::string which =
        earlier.size() == 1 ? earlier[0] + " is" : absl::StrCat(earlier[0], " to ", earlier.back(), " are");
    PrintAside(absl::StrCat("warning: ", which, " left from an earlier run; this one wrote ",
                            Count(static_cast<int64_t>(calls), "file")));
  }

  Checked<> Call(size_t k, const Arguments& arguments) {
    Checked<> called = instance_.Call(arguments.tensors);
    FGC_TRY(RequireWatchedUnchanged());
    if (!called.ok()) {
      return files_[k].empty() ? called : std::move(called).failure().With({"in the call on " + files_[k]});
    }
    NamedTensors results;
    for (Tensor& result : instance_.Results()) results.push_back({absl::StrCat(results.size()), std::move(result)});
    if (writes()) FGC_TRY(WriteNumpy(ResultPath(invocation_.output, k), results));
    if (invocation_.format == Format::kJson) {
      Json& described = calls_.emplace_back(Json{{"results", Json::array()}})["results"];
      for (const NamedTensor& result : results) described.push_back(ToJson(result.tensor));
    } else if (invocation_.output.empty()) {
      if (files_.size() > 1) PrintResult(Printable(files_[k]) + ":\n");
      for (const auto& [name, tensor] : results) PrintResult(absl::StrCat(name, ": ", Summary(tensor), "\n"));
    }
    return {};
  }

  const RunInvocation& invocation_;
  Instance& instance_;
  Diagnostics& diagnostics_;
  std::vector<std::string> files_;
  Json calls_ = Json::array();
};

int ExecuteRun(const RunInvocation& invocation) {
  Diagnostics diagnostics;
  if (!invocation.save.empty() && !Collect(RequireWeightsSuffix(invocation.save), diagnostics)) {
    return Conclude(diagnostics, invocation.format);
  }
  ModelOptions options = invocation.model;
  options.run.print = ShowPrinted;
  // The weights that are saved must come from the files that the calls were made with.
  if (!invocation.save.empty()) {
    options.source.opener = Collect(OpenerFor(options.source), diagnostics).value_or(nullptr);
    if (options.source.opener == nullptr) return Conclude(diagnostics, invocation.format);
  }
  std::optional<Instance> instance = Instance::Open(invocation.path, std::move(options), invocation.seed, diagnostics);
  const std::optional<Json> calls = instance ? Run(invocation, *instance, diagnostics).Execute() : std::nullopt;
  PutErrorsFirst(diagnostics);
  return calls ? Succeed({{"calls", *calls}}, diagnostics, invocation.format, "")
               : Conclude(diagnostics, invocation.format);
}

int ExecuteOnRanks(RunInvocation& invocation) {
  return RunOnRanks(invocation.sharding, invocation.model, invocation.format, [&] { return ExecuteRun(invocation); });
}

}  // namespace

Command RunCommand() {
  Command command("run", "Compile a model and call it",
                  "  fgc run model.mindir in.npz\n"
                  "  fgc run model.mindir a.npz b.npz -o results\n"
                  "  fgc run model.mindir --value steps=10");
  RunInvocation& invocation = command.Bind(ExecuteOnRanks);
  AddModelArgument(command, invocation.path);
  command
      .Add("INPUTS", "", &invocation.files,
           "One .npz file for each call, keyed by name or position. With none, inputs are seeded")
      .Reads();
  command.Add("-o,--output", "DIR", &invocation.output,
              "Write out0.npz, out1.npz, ... here instead of printing a summary");
  command
      .Add("--save", "FILE", &invocation.save, "Write the weights that the calls leave, as .ckpt, .safetensors or .npz")
      .Writes();
  AddValueFlag(command, invocation.values);
  AddExecutionFlags(command, invocation.model, invocation.seed);
  AddPrecisionFlags(command, invocation.model);
  AddShardingFlags(command, invocation.sharding, invocation.model.shard);
  command.add_files = [&invocation](NamedFiles& files) {
    if (invocation.output.empty()) return;
    for (size_t call = 0; call < std::max<size_t>(invocation.files.size(), 1); ++call) {
      files.outputs.push_back(ResultPath(invocation.output, call));
    }
  };
  return command;
}

}  // namespace fgc
