#include "tools/driver/instance.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace fgc {

std::optional<Instance> Instance::Open(std::string path, ModelOptions options, uint64_t seed,
                                       Diagnostics& diagnostics) {
  std::optional<Model> model = LoadModel(path, options, diagnostics);
  if (!model) return std::nullopt;
  Instance instance;
  instance.path_ = std::move(path);
  instance.options_ = std::move(options);
  instance.seed_ = seed;
  instance.inputs_ = model->inputs;
  if (model->executable != nullptr) instance.Use(instance.versions_[{}] = *std::move(model));
  return instance;
}

// Every version has the same state, since what is written does not depend on types.
void Instance::Use(const Model& model) {
  if (std::exchange(current_, &model) != nullptr) return;
  for (const auto& [name, first] : model.interface.state) {
    Tensor& tensor = state_.emplace_back(NamedTensor{name, first.Clone()}).tensor;
    if (name == kGeneratorName && tensor.size() > 0) tensor.SetInteger(0, static_cast<int64_t>(seed_));
  }
}

bool Instance::Prepare(std::span<const Tensor> inputs, Diagnostics& diagnostics) {
  std::vector<std::string> types;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs_[i].type.kind != Type::Kind::kUnranked) continue;
    types.push_back(absl::StrCat(inputs_[i].name, "=", Type{inputs[i].dtype(), Shape(inputs[i].rank())}.Text()));
  }
  if (!versions_.contains(types)) {
    ModelOptions options = options_;
    std::ranges::copy(types, std::back_inserter(options.source.input_types));
    Diagnostics found;
    std::optional<Model> model = LoadModel(path_, options, found);
    std::ranges::copy_if(found, std::back_inserter(diagnostics), &Diagnostic::is_error);
    if (!model) return false;
    if (model->executable == nullptr) {
      diagnostics.push_back(
          Diagnostic{Code::kUnknownRank, "two inputs of unknown rank have one name"}.InFile(path_).Help(
              "give their types by position, with --input"));
      return false;
    }
    versions_[types] = *std::move(model);
  }
  Use(versions_.at(types));
  return true;
}

std::vector<Tensor> Instance::Results() const {
  const std::vector<Tensor> slots = current_->executable->Results();
  std::vector<Tensor> results;
  auto next = slots.begin();
  for (const int ranks : current_->interface.ranks_of_results) {
    const int64_t chosen = ranks > 1 ? (next++)->Integer(0) : 0;
    results.push_back(next[chosen]);
    next += ranks;
  }
  return results;
}

std::optional<NamedTensors> Instance::Weights(Diagnostics& diagnostics) const {
  Diagnostics found;
  const std::optional<Module> module = ReadModule(path_, options_.source, found);
  std::ranges::copy_if(found, std::back_inserter(diagnostics), &Diagnostic::is_error);
  if (!module) return std::nullopt;
  NamedTensors weights;
  auto next = state_.begin();  // The state is in the order of the weights.
  for (const ValueId id : module->weights) {
    const std::string& name = module->values[id].name;
    const Tensor& tensor = next != state_.end() && next->name == name ? (next++)->tensor : *module->tensor(id);
    if (!tensor.elided()) weights.push_back({name, tensor});
  }
  return weights;
}

}  // namespace fgc
