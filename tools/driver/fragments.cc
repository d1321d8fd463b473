#include "tools/driver/fragments.h"

#include <cstring>
#include <utility>

#include "absl/log/check.h"
#include "backends/interpreter/interpreter.h"
#include "compiler/ir/parser.h"
#include "compiler/pipeline/pipeline.h"
#include "tools/driver/jit.h"
#include "tools/driver/source.h"

namespace fgc {
namespace {

constexpr size_t kModelsKept = 512;

std::optional<Analysis> AnalyseFragment(std::string_view text, Diagnostics& diagnostics) {
  std::optional<Module> graph = Collect(Parse(text, ""), diagnostics);
  if (!graph) return std::nullopt;
  AnnotateForJit(*graph, {});
  Diagnostics found;
  std::optional<Analysis> analysis = Analyse(*std::move(graph), true, found);
  CollectErrors(found, diagnostics);
  return analysis;
}

// Takes a tensor from the front of the bytes.
Tensor Take(DType dtype, Ints shape, std::string_view& bytes) {
  Tensor tensor = Tensor::View(dtype, std::move(shape), bytes.data(), nullptr);
  CHECK_LE(tensor.byte_size(), std::ssize(bytes));
  bytes.remove_prefix(tensor.byte_size());
  return tensor;
}

}  // namespace

std::optional<Abstract> InferFragment(std::string_view text, Diagnostics& diagnostics) {
  const std::optional<Analysis> analysis = AnalyseFragment(text, diagnostics);
  return analysis ? std::optional(analysis->graph.result()) : std::nullopt;
}

Model* FragmentInterpreter::Find(const std::string& text, Diagnostics& diagnostics) {
  if (const auto known = models_.find(text); known != models_.end()) return &known->second;
  const std::optional<Analysis> analysis = AnalyseFragment(text, diagnostics);
  std::optional<Module> core = analysis ? Collect(LowerToCore(analysis->graph), diagnostics) : std::nullopt;
  if (!core) return nullptr;
  if (models_.size() == kModelsKept) models_.clear();
  Model& model = models_[text] = {InputsOf(*core), core->interface};
  model.executable = MakeInterpreter(*std::move(core), {});
  return &model;
}

std::optional<std::vector<Tensor>> FragmentInterpreter::Run(const std::string& text, std::string_view bytes,
                                                            Diagnostics& diagnostics) {
  const Model* model = Find(text, diagnostics);
  if (model == nullptr) return std::nullopt;
  std::vector<Ints> shapes;
  for (const Input& input : model->inputs) {
    const Tensor extents = Take(DType::kI64, {input.type.rank()}, bytes);
    std::memcpy(shapes.emplace_back(input.type.rank()).data(), extents.bytes().data(), extents.byte_size());
  }
  std::vector<Tensor> inputs;
  for (const Input& input : model->inputs) inputs.push_back(Take(input.type.dtype, shapes[inputs.size()], bytes));
  NamedTensors state = model->interface.state;
  for (auto& [name, tensor] : state) tensor = Take(tensor.dtype(), tensor.shape(), bytes).Clone();
  if (const Checked<> done = model->executable->Call(inputs, state); !done.ok()) {
    diagnostics.push_back(done.failure());
    return std::nullopt;
  }
  std::vector<Tensor> results = model->executable->Results();
  for (const auto& [name, tensor] : state) results.push_back(tensor);
  return results;
}

}  // namespace fgc
