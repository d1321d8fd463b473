#include "tools/train/divergence.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "compiler/pipeline/pipeline.h"
#include "tools/train/state.h"

namespace fgc::train {
namespace {

constexpr const char* kAdvice =
    "lower --lr, or add --clip-norm; in half precision, keep that layer out of it with --amp-float32";

bool IsFinite(const Tensor& tensor) {
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    if (!std::isfinite(tensor.Real(i))) return false;
  }
  return true;
}

Checked<> RequireFiniteLayers(const Module& loss, const Batch& batch, const NamedTensors& state,
                              const std::vector<std::string>& weights, Compile compile) {
  const Module probe = BuildDivergenceProbe(loss, {weights.begin(), weights.end()});
  NamedTensors own = CopyState(probe.interface.state, state, 0);
  return FGC_TRY(compile(probe))->Call(batch, own);
}

}  // namespace

Checked<> RequireFiniteWeights(const NamedTensors& state, const std::vector<std::string>& weights) {
  for (const std::string& name : weights | std::views::reverse) {
    const Tensor& tensor = std::ranges::find(state, name, &NamedTensor::name)->tensor;
    if (IsFinite(tensor)) continue;
    return Diagnostic{Code::kNotFinite, absl::StrCat("an update from a finite loss has left `", name, "` not finite")}
        .Help("look for a root, a logarithm or a division at zero after that layer; or lower --lr");
  }
  return {};
}

Diagnostic ExplainDivergence(const Module& loss, const Dataset& data, const Ints& examples, const NamedTensors& state,
                             const std::vector<std::string>& weights, Compile compile) {
  if (const Checked<> found = data.RequireFinite(examples); !found.ok()) return found.failure();
  if (Checked<> found = RequireFiniteWeights(state, weights); !found.ok()) {
    return std::move(found).failure().InFile(loss.path);
  }
  Checked<Batch> batch = data.Take(examples);
  if (!batch.ok()) return batch.failure();
  Checked<> found = RequireFiniteLayers(loss, *batch, state, weights, compile);
  if (!found.ok() && found.failure().code == Code::kNotFinite) return std::move(found).failure().Help(kAdvice);
  return Diagnostic{Code::kNotFinite, "it was finite when the batch was run again, with other random numbers"}
      .InFile(loss.path)
      .Help(kAdvice);
}

}  // namespace fgc::train
