// fgc run: compile a model and call it.
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/base/file.h"
#include "compiler/base/numpy.h"
#include "nlohmann/json.hpp"
#include "tools/driver/inputs.h"
#include "tools/driver/instance.h"
#include "tools/driver/render.h"
#include "tools/driver/weights.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/outputs.h"
#include "tools/fgc/summary.h"

namespace fgc {
namespace {

class Run {
 public:
  Run(const Invocation& invocation, Instance& instance, Diagnostics& diagnostics)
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
    std::set<std::string> said;
    for (const std::string& file : files_) {
      const std::optional<Arguments> arguments = Prepare(file);
      if (!arguments) return false;
      for (const std::string& note : arguments->notes) {
        if (said.insert(note).second) PrintAside("note: " + note);
      }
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

  const Invocation& invocation_;
  Instance& instance_;
  Diagnostics& diagnostics_;
  std::vector<std::string> files_;
  Json calls_ = Json::array();
};

}  // namespace

int RunCommand(const Invocation& invocation) {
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
  std::optional<Instance> instance =
      Instance::Open(invocation.subject, std::move(options), invocation.seed, diagnostics);
  const std::optional<Json> calls = instance ? Run(invocation, *instance, diagnostics).Execute() : std::nullopt;
  PutErrorsFirst(diagnostics);
  return calls ? Succeed({{"calls", *calls}}, diagnostics, invocation.format, "")
               : Conclude(diagnostics, invocation.format);
}

}  // namespace fgc
