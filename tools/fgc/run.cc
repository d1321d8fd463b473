// fgc run: compile a model and call it.
#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/file.h"
#include "compiler/base/numpy.h"
#include "nlohmann/json.hpp"
#include "tools/driver/inputs.h"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"

namespace fgc {
namespace {

constexpr int64_t kMostListed = 8;

struct Statistics {
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  double mean = 0;
  int64_t not_finite = 0;
};

// Of the finite elements.
Statistics Measure(const Tensor& tensor) {
  Statistics found;
  const int64_t size = tensor.size();
  for (int64_t i = 0; i < size; ++i) {
    const double value = tensor.Real(i);
    if (!std::isfinite(value)) {
      ++found.not_finite;
      continue;
    }
    found.least = std::min(found.least, value);
    found.most = std::max(found.most, value);
    found.mean += value;
  }
  found.mean /= static_cast<double>(size - found.not_finite);
  return found;
}

std::string Summary(const Tensor& tensor) {
  const auto element = [&](std::string* out, int64_t i) {
    *out += IsFloat(tensor.dtype()) ? absl::StrCat(tensor.Real(i)) : tensor.ElementText(i);
  };
  if (tensor.size() <= kMostListed)
    return absl::StrCat(tensor.TypeText(), " = ", absl::StrJoin(Axes(tensor.size()), ", ", element));
  const Statistics found = Measure(tensor);
  return absl::StrCat(tensor.TypeText(), " min ", found.least, ", mean ", found.mean, ", max ", found.most,
                      found.not_finite > 0 ? absl::StrCat(", and ", found.not_finite, " NaN or infinite") : "");
}

Json ToJson(const Tensor& tensor) {
  const Statistics found = Measure(tensor);
  return {{"dtype", Name(tensor.dtype())},
          {"shape", tensor.shape()},
          {"min", found.least},
          {"mean", found.mean},
          {"max", found.most},
          {"not_finite", found.not_finite}};
}

Checked<> RunCalls(const Invocation& invocation, const Model& model, Json& calls) {
  const std::vector<std::string> files = invocation.files.empty() ? std::vector<std::string>{""} : invocation.files;
  // Every file is checked first, so that a bad one leaves the output folder as it was.
  for (const std::string& file : files)
    NoteSeeded(FGC_TRY(GatherArguments(model.inputs, file, invocation.values)).seeded);
  if (!invocation.output.empty()) FGC_TRY(CreateFolder(invocation.output));
  for (size_t k = 0; k < files.size(); ++k) {
    ShowProgress(absl::StrCat("call ", k + 1, " of ", files.size()));
    const Arguments arguments = FGC_TRY(GatherArguments(model.inputs, files[k], invocation.values));
    if (Checked<> called = model.executable->Call(arguments.tensors); !called.ok()) {
      return files[k].empty() ? called : std::move(called).failure().With({"in the call on " + files[k]});
    }
    std::vector<NamedTensor> results;
    for (Tensor& result : model.executable->Results())
      results.push_back({absl::StrCat(results.size()), std::move(result)});
    if (!invocation.output.empty()) FGC_TRY(WriteNumpy(absl::StrCat(invocation.output, "/out", k, ".npz"), results));
    if (invocation.format == Format::kJson) {
      Json& described = calls.emplace_back(Json{{"results", Json::array()}})["results"];
      for (const NamedTensor& result : results) described.push_back(ToJson(result.tensor));
    } else if (invocation.output.empty()) {
      if (files.size() > 1) PrintResult(Printable(files[k]) + ":\n");
      for (const auto& [name, tensor] : results) PrintResult(absl::StrCat(name, ": ", Summary(tensor), "\n"));
    }
  }
  return {};
}

}  // namespace

int RunCommand(const Invocation& invocation) {
  Diagnostics diagnostics;
  Json calls = Json::array();
  const std::optional<Model> model = LoadModel(invocation.subject, invocation.model, diagnostics);
  if (!model || !Collect(RunCalls(invocation, *model, calls), diagnostics))
    return Conclude(diagnostics, invocation.format);
  if (invocation.format == Format::kJson) PrintJson({{"calls", std::move(calls)}, {"diagnostics", Json::array()}});
  return kDone;
}

}  // namespace fgc
