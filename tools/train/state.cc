#include "tools/train/state.h"

#include <map>

namespace fgc::train {

NamedTensors StartState(NamedTensors first, uint64_t seed) {
  for (auto& [name, tensor] : first) {
    tensor = tensor.Clone();
    if (name == kGeneratorName) tensor.SetInteger(0, static_cast<int64_t>(seed));
  }
  return first;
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
