#include "tools/train/evaluator.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/pipeline/pipeline.h"
#include "tools/driver/step_program.h"
#include "tools/train/state.h"

namespace fgc::train {
namespace {

Loss UsualLoss(const Dataset& data) {
  return IsFloat(data.columns().back().array.dtype()) ? Loss::kMse : Loss::kCrossEntropy;
}

std::vector<std::string> UsualMetrics(Loss loss) {
  switch (loss) {
    case Loss::kCrossEntropy:
    case Loss::kBceWithLogits:
      return {"accuracy"};
    case Loss::kMse:
      return {"mae"};
    case Loss::kL1:
      return {"mse"};
    case Loss::kOutput:
      break;
  }
  return {};
}

}  // namespace

Checked<std::unique_ptr<Executable>> CompileReader(const Module& module, const ModelOptions& model,
                                                   servers::Worker* worker) {
  return worker != nullptr ? worker->CompileReader(module, model) : CompileStep(module, model);
}

Checked<Evaluator> Evaluator::Create(const Network& network, const ScoringOptions& options,
                                     const std::vector<std::string>& changing, const ModelOptions& model,
                                     servers::Worker* worker, const Notify& notify) {
  const Dataset data =
      FGC_TRY(Dataset::Open(options.data, network.inputs(), options.loss != Loss::kOutput, options.batch_size));
  const Loss loss = options.loss ? *options.loss : UsualLoss(data);
  if (!options.loss) {
    notify(absl::StrCat("the loss is ", loss == Loss::kMse ? "mse" : "cross-entropy",
                        ", going by the labels' dtype; --loss names another"));
  }
  Evaluator evaluator;
  evaluator.metrics_ = FGC_TRY(ParseMetrics(options.metrics.empty() ? UsualMetrics(loss) : options.metrics));
  evaluator.seed_ = options.seed;
  const auto build = [&](const Module& forward, BatchSize size) -> Checked<Module> {
    Diagnostics notes;
    const Module lowered =
        model.precision.lowers() ? FGC_TRY(AtPrecision(RemoveComposites(forward), model, notes)) : forward;
    for (const Diagnostic& note : notes) notify(note.message);
    Module scored = FGC_TRY(BuildMetrics(lowered, data.SpecFor(size), {loss, options.class_axis, notify},
                                         evaluator.metrics_, {changing.begin(), changing.end()}));
    if (DrawsRandomNumbers(scored)) {
      notify(
          "the model draws random numbers even with its dropout off, so its metrics depend on --seed; evaluate an "
          "export made after set_train(False)");
    }
    return scored;
  };
  const auto compile = [&](const Module& module) { return CompileReader(module, model, worker); };
  evaluator.epoch_ =
      FGC_TRY(Epoch::Create(network, data, ForwardMode::kInference, loss != Loss::kOutput, build, compile, notify));
  return evaluator;
}

int64_t Evaluator::examples() const {
  return std::min(epoch_.data().examples(), epoch_.steps() * epoch_.data().batch_size());
}

Checked<Measurements> Evaluator::Run(const NamedTensors& state, const std::function<void(std::string_view)>& progress) {
  NamedTensors own = CopyState(epoch_.first_state(), state, seed_);
  std::vector<double> totals(2 * metrics_.size());
  for (int64_t step = 0; step < epoch_.steps(); ++step) {
    progress(absl::StrCat("evaluating batch ", step + 1, " of ", epoch_.steps()));
    Executable& executable = *epoch_.VariantFor(step).executable;
    const Ints examples = epoch_.ExamplesFor(step, {});
    const Batch batch = FGC_TRY(epoch_.data().Take(examples));
    FGC_TRY(executable.Call(batch, own));
    if (!std::isfinite(executable.Results()[0].Real(0))) FGC_TRY(epoch_.data().RequireFinite(examples));
    for (size_t i = 0; const Tensor& result : executable.Results()) totals[i++] += result.Real(0);
  }
  Measurements measurements;
  for (size_t i = 0; i < metrics_.size(); ++i) measurements.push_back({metrics_[i], totals[2 * i] / totals[2 * i + 1]});
  return measurements;
}

}  // namespace fgc::train
