#include "tools/train/state.h"

#include <map>

#include "compiler/passes/simplify.h"
#include "compiler/passes/wrapper.h"

namespace fgc::train {

NamedTensors StartState(NamedTensors first, uint64_t seed) {
  for (auto& [name, tensor] : first) {
    tensor = tensor.Clone();
    if (name == kGeneratorName) tensor.SetInteger(0, static_cast<int64_t>(seed));
  }
  return first;
}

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
  return Simplify(wrapper.Finish(results));
}

NamedTensors CopyState(const NamedTensors& first, const NamedTensors& newer, uint64_t seed) {
  std::map<std::string_view, Tensor> by_name;
  for (const auto& [name, tensor] : newer) by_name[name] = tensor;
  by_name.erase(kGeneratorName);
  NamedTensors state;
  for (const NamedTensor& item : first) {
    const auto found = by_name.find(item.name);
    state.push_back(found != by_name.end() ? NamedTensor{item.name, found->second.Clone()}
                                           : StartState({item}, seed)[0]);
  }
  return state;
}

}  // namespace fgc::train
