#include "tools/train/packaged_step.h"

#include "compiler/pipeline/pipeline.h"
#include "compiler/training/step.h"
#include "tools/train/network.h"

namespace fgc::train {

Checked<Module> MakePackagedStep(Module graph, TrainOptions options, const Notify& notify) {
  options.scoring.loss = Loss::kOutput;
  options.learning_rate.rate = 0;
  options = FGC_TRY(Complete(std::move(options)));
  if (!UnrankedInputs(graph).empty()) {
    return Diagnostic{Code::kUnknownRank, "a training step needs the ranks of its inputs"}
        .InFile(graph.path)
        .Help("give their types with --input");
  }
  std::vector<Type> types;
  for (const Input& input : AsPairs(InputsOf(graph))) types.push_back(input.type);
  FGC_TRY(PrepareForOptimizer(graph, options.optimizer, notify));
  const Network network(std::move(graph), options.scoring.precision);
  const Module forward = FGC_TRY(network.Forward(types, ForwardMode::kAsExported));
  Module loss = FGC_TRY(BuildLoss(forward, {.columns = InputsOf(forward)}, {Loss::kOutput}));
  const WeightGroups groups = FGC_TRY(GroupWeights(loss, network.Weights(), network.intent(), options.optimizer));
  // The package's user reads and writes the state, so no weight is stored transposed.
  return RemoveComposites(
      FGC_TRY(BuildStep(std::move(loss), groups, {}, {options.optimizer, options.loss_scale, RateInput::kOne})));
}

}  // namespace fgc::train
