#include "compiler/passes/weights_to_state.h"

#include "compiler/passes/wrapper.h"

namespace fgc {

Module ReadWeightsFromState(const Module& module, const std::set<std::string>& changing) {
  Wrapper wrapper(module);
  for (const ValueId weight : module.weights) {
    if (changing.contains(module.values[weight].name)) wrapper.MakeState(weight);
  }
  const Values results = wrapper.Call(wrapper.CopyInputs());
  for (size_t i = 0; i < wrapper.state().size(); ++i) {
    if (wrapper.builder().module().interface.state[i].name != kGeneratorName) {
      wrapper.state()[i].after = wrapper.state()[i].before;
    }
  }
  return wrapper.Finish(results);
}

std::vector<ValueId> FindSettings(const Module& module) {
  std::vector<ValueId> settings = module.weights;
  std::erase_if(settings, [&](ValueId weight) {
    return module.tensor(weight)->size() != 1 || IsHalf(module.type(weight).dtype);
  });
  return settings;
}

Module MoveWeightsToState(const Module& module, const std::vector<ValueId>& weights) {
  Wrapper wrapper(module);
  const Values inputs = wrapper.CopyInputs();
  for (const ValueId weight : weights) wrapper.MakeState(weight);
  Module result = wrapper.Finish(wrapper.Call(inputs));
  result.interface.ranks_of_results = module.interface.ranks_of_results;
  result.interface.encodings = module.interface.encodings;
  return result;
}

Module MoveSettingsToState(const Module& module) { return MoveWeightsToState(module, FindSettings(module)); }

Module MoveResultsToState(const Module& prepare) {
  Wrapper wrapper(prepare);
  for (const Value result : wrapper.Call({})) {
    wrapper.AddState("", Tensor::Elided(result.dtype(), *StaticExtents(result.shape()))).after = result;
  }
  return wrapper.Finish({});
}

}  // namespace fgc
