#include "tools/train/packaged_step.h"

#include "tools/train/epoch.h"
#include "tools/train/step.h"

namespace fgc::train {

Checked<Module> MakePackagedStep(Module graph, TrainOptions options, const Notify& notify) {
  options.scoring.loss = Loss::kOutput;
  options.schedule.rate = 0;
  options = FGC_TRY(Complete(std::move(options)));
  if (!UnrankedInputs(graph).empty()) {
    return Diagnostic{Code::kUnknownRank, "a training step needs the ranks of its inputs"}
        .InFile(graph.path)
        .Help("give their types with --input");
  }
  std::vector<Type> types;
  for (const Input& input : InputsOf(graph)) types.push_back(input.type);
  FGC_TRY(PrepareForOptimizer(graph, options.optimizer, notify));
  const Network network(std::move(graph), options.scoring.precision);
  const Module loss = FGC_TRY(AddOwnLoss(FGC_TRY(network.Forward(types, Mode::kAsExported))));
  const Roles roles = FGC_TRY(AssignRoles(loss, network.Weights(), network.intent(), options.optimizer));
  return ForEngines(FGC_TRY(MakeStep(loss, roles, options, Rates::kOne)));
}

}  // namespace fgc::train
