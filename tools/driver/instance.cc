#include "tools/driver/instance.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "backends/package/loader.h"
#include "tools/driver/sharding.h"

namespace fgc {
namespace {

Checked<Model> OpenPackage(const std::string& folder, const ModelOptions& options, uint64_t seed) {
  const SourceOptions& source = options.source;
  if (!source.weights.empty() || !source.input_types.empty() || !source.key_file.empty() ||
      options.engine != Engine::kHost || options.native.code.profile || options.shard.devices > 1 ||
      options.precision.lowers()) {
    return Diagnostic{
        Code::kWrongUsage,
        "a package is compiled already, so --weights, --input, --key-file, --engine, --devices, --precision and "
        "--profile cannot change it"}
        .InFile(folder)
        .Help("use the model that it was made from");
  }
  return package::LoadPackage(folder, options.run, seed);
}

// The inputs as the user gives them.
std::vector<Input> DecodedInputs(const Model& model) {
  std::vector<Input> inputs = model.inputs;
  for (const int64_t position : model.interface.encodings.complex_inputs) {
    Type& type = inputs[position].type;
    type.dtype = ComplexType(type.dtype);
    type.shape.pop_back();
  }
  return inputs;
}

void Unstack(const Tensor& stack, std::vector<Tensor>& items) {
  const Ints shape(stack.shape().begin() + 1, stack.shape().end());
  const auto owner = std::make_shared<const Tensor>(stack);
  for (int64_t i = 0; i < stack.shape()[0]; ++i) {
    items.push_back(
        Tensor::View(stack.dtype(), shape, stack.data() + i * Product(shape) * ByteSize(stack.dtype()), owner));
  }
}

}  // namespace

std::optional<Instance> Instance::Open(std::string path, ModelOptions options, uint64_t seed,
                                       Diagnostics& diagnostics) {
  Instance instance;
  std::error_code ignored;
  const bool is_sharded = options.shard.devices > 1;
  const bool holds_ranks = HoldsRanks(path);
  instance.is_package_ = !holds_ranks && std::filesystem::is_directory(path, ignored);
  const std::shared_ptr<Opener> callers = options.source.opener;
  if (!instance.is_package_) {
    options.source.opener = Collect(OpenerFor(options.source), diagnostics).value_or(nullptr);
    if (options.source.opener == nullptr) return std::nullopt;
  }
  std::optional<Model> model;
  if (instance.is_package_) {
    model = Collect(OpenPackage(path, options, seed), diagnostics);
  } else if (holds_ranks) {
    model = LoadRanks(path, options, diagnostics);
  } else if (is_sharded) {
    model = LoadShardedModel(path, options, diagnostics);
  } else {
    model = LoadModel(path, options, diagnostics);
  }
  if (!model) return std::nullopt;
  // Only a model that is compiled for each rank of its inputs needs its files again.
  if (model->executable != nullptr) options.source.opener = callers;
  instance.path_ = std::move(path);
  instance.options_ = std::move(options);
  instance.seed_ = seed;
  instance.inputs_ = DecodedInputs(*model);
  if (model->executable != nullptr) instance.Use(instance.versions_[{}] = *std::move(model));
  return instance;
}

// Every version has the same state, since what is written does not depend on types.
void Instance::Use(const Model& model) {
  if (versions_.contains({})) model.executable->KeepState();
  if (std::exchange(current_, &model) != nullptr) return;
  for (const auto& [name, first] : model.interface.state) {
    Tensor& tensor = state_.emplace_back(NamedTensor{name, first.Clone()}).tensor;
    if (name == kGeneratorName && tensor.size() > 0) tensor.SetInteger(0, static_cast<int64_t>(seed_));
  }
}

bool Instance::Prepare(std::span<const Tensor> inputs, Diagnostics& diagnostics) {
  if (is_package_) return true;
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
    CollectErrors(found, diagnostics);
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

Checked<> Instance::Call(std::span<const Tensor> inputs) {
  if (current_->interface.encodings.complex_inputs.empty()) return current_->executable->Call(inputs, state_);
  std::vector<Tensor> reals;
  for (const Tensor& input : inputs) reals.push_back(input.AsPairs());
  return current_->executable->Call(reals, state_);
}

std::vector<Tensor> Instance::Results() const {
  const std::vector<Tensor> slots = current_->executable->Results();
  const Encodings& encodings = current_->interface.encodings;
  std::vector<Tensor> results;
  auto next = slots.begin();
  for (int64_t position = 0; const int ranks : current_->interface.ranks_of_results) {
    const int64_t chosen = ranks > 1 ? (next++)->Integer(0) : 0;
    Tensor result = next[chosen];
    if (std::ranges::count(encodings.complex_results, position) > 0) {
      result = result.FromPairs(ComplexType(result.dtype()));
    }
    if (std::ranges::count(encodings.list_results, position) > 0) {
      Unstack(result, results);
    } else {
      results.push_back(std::move(result));
    }
    next += ranks;
    ++position;
  }
  return results;
}

std::optional<NamedTensors> Instance::Weights(Diagnostics& diagnostics) {
  if (is_package_) return current_->executable->OwnWeights();
  if (!Collect(current_->executable->RecallState(state_), diagnostics)) return std::nullopt;
  Diagnostics found;
  const std::optional<Module> module = ReadModule(path_, options_.source, found);
  CollectErrors(found, diagnostics);
  if (!module) return std::nullopt;
  NamedTensors weights;
  auto next = state_.begin();  // The state is in the order of the weights.
  for (const ValueId id : module->weights) {
    const std::string& name = module->values[id].name;
    Tensor tensor = *module->tensor(id);
    if (next != state_.end() && next->name == name) tensor = (next++)->tensor.FromPairs(tensor.dtype());
    if (!tensor.elided()) weights.push_back({name, tensor});
  }
  return weights;
}

}  // namespace fgc
