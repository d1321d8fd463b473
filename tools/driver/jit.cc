#include "tools/driver/jit.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "compiler/frontend/dialects.h"
#include "compiler/passes/weights_to_state.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/pipeline/preconditions.h"
#include "compiler/primitives/annotations.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/registry.h"
#include "compiler/primitives/traits.h"
#include "tools/driver/packaging.h"
#include "tools/driver/weights.h"

namespace fgc {
namespace {

constexpr std::string_view kSummaryMark = "\x1f";  // As in fgc/library.py.

// The shapes of the constants that the model writes. The frontend has put a TensorMove before each, which copies it.
std::vector<Ints> WrittenConstants(const Module& graph) {
  std::vector<Ints> shapes;
  for (const Op& op : graph.ops) {
    if (op.primitive != prim::kTensorMove || op.operands.empty()) continue;
    const ValueInfo& source = graph.values[op.operands[0]];
    if (source.kind == ValueInfo::Kind::kConstant && source.literal.As<Tensor>() != nullptr) {
      shapes.push_back(source.literal.As<Tensor>()->shape());
    }
  }
  return shapes;
}

// The caller must see a write to its argument, so such an input becomes a weight. Gives their positions.
Checked<Ints> MakeWrittenInputsWeights(Module& graph, const Writes& writes) {
  std::vector<ValueId>& inputs = graph.regions[graph.functions[Module::kEntry].body].parameters;
  Ints positions;
  for (int64_t position = 0; position < std::ssize(inputs); ++position) {
    ValueInfo& input = graph.values[inputs[position]];
    if (!writes.Reach(inputs[position]) || input.type.kind == Type::Kind::kNumber) continue;
    const std::optional<Ints> shape = StaticExtents(input.type.shape);
    if (!shape) {
      return Diagnostic{Code::kUnsupportedFeature, "the model writes an input whose shape is dynamic"}.Help(
          "give that input a fixed shape, or write a copy of it");
    }
    input.kind = ValueInfo::Kind::kWeight;
    input.name = absl::StrCat("<input ", position, ">");
    input.literal = {Tensor::Elided(input.type.dtype, *shape)};
    graph.weights.push_back(inputs[position]);
    positions.push_back(position);
  }
  std::erase_if(inputs, [&](ValueId input) { return graph.values[input].is_global(); });
  return positions;
}

std::optional<Analysis> AnalyseWithWrittenInputs(Module graph, Ints& written_inputs, Diagnostics& found) {
  std::optional<Analysis> analysis = Analyse(graph, true, found);
  const std::optional<Ints> written =
      analysis ? Collect(MakeWrittenInputsWeights(graph, analysis->graph.writes), found) : std::nullopt;
  if (!written) return std::nullopt;
  written_inputs = *written;
  return written->empty() ? std::move(analysis) : Analyse(std::move(graph), true, found);
}

JitWeight Describe(const std::string& name, const std::optional<Tensor>& tensor) {
  using enum JitWeight::Kind;
  if (!tensor) return {kPrepared};
  return {tensor->elided() ? kParameter : kConstant, name, *tensor};
}

// A weight's elements are the module's own, unless `sources` has an entry for each.
Checked<JitLibrary> Compile(const Module& module, const ModelOptions& model, NativeEngine& engine,
                            const std::vector<std::optional<Tensor>>* sources = nullptr) {
  native::ProgramSource program = Generate(module, model.native.code.target);
  JitLibrary library{FGC_TRY(engine.Compile(program)), std::move(program.info), {}, module.interface};
  for (const ValueId weight : module.weights) {
    library.weights.push_back(Describe(module.values[weight].name, sources != nullptr
                                                                       ? (*sources)[library.weights.size()]
                                                                       : std::optional(*module.tensor(weight))));
  }
  return library;
}

// Calibration runs the model, so for that the caller sends the weights that the graph lacks.
Checked<Module> LowerAtPrecision(const Analysis& analysis, const ModelOptions& model, Diagnostics& notes) {
  Module core = FGC_TRY(LowerToCore(analysis.graph));
  if (!model.precision.lowers()) return core;
  Module filled = core;
  for (const std::string& path : model.source.weights) {
    for (const auto& [name, tensor] : FGC_TRY(ReadWeights(FGC_TRY(MappedFile::Open(path)))).tensors) {
      for (const ValueId weight : filled.weights) {
        if (filled.values[weight].name == name) filled.values[weight].literal = {tensor.As(filled.type(weight).dtype)};
      }
      for (NamedTensor& state : filled.interface.state) {
        if (state.name == name) state.tensor = tensor.As(state.tensor.dtype());
      }
    }
  }
  if (!model.precision.calibration.empty()) FGC_TRY(RequireElements(filled));
  return LowerPrecision(core, FGC_TRY(RecipeFor(filled, model, notes)));
}

Checked<> AddLibraries(const Analysis& analysis, const ModelOptions& model, JitProgram& program, Diagnostics& notes) {
  const Module core = FGC_TRY(LowerAtPrecision(analysis, model, notes));
  for (const ValueId setting : FindSettings(core)) program.settings.push_back(core.values[setting].name);
  program.inputs = InputsOf(core);
  program.structure = StructureOf(analysis.graph.result());
  const std::unique_ptr<NativeEngine> engine = FGC_TRY(NativeEngine::Create(model.native, {}));
  const FoldedModule folded = ScheduleForJit(core, model.native.code.target);
  program.main = FGC_TRY(Compile(folded.main, model, *engine, &folded.weights));
  if (!folded.prepare.interface.state.empty()) {
    program.preparation = FGC_TRY(Compile(folded.prepare, model, *engine));
  }
  return {};
}

}  // namespace

void AnnotateForJit(Module& graph, const JitOptions& options) {
  if (graph.release.empty()) NormaliseModule(graph);  // Captured code has its primitives as Python does.
  for (Op& op : graph.ops) {
    const Operator* definition = FindOperator(op.primitive);
    if (definition != nullptr && definition->draws) {
      op.attributes[annotation::kOwnSeeds] = {true};
    }
    if (HasTrait(op.primitive, PrimitiveTrait::kSummary)) {
      // The caller gets it as a print, and hands it to MindSpore.
      op.operands.insert(op.operands.begin(), graph.AddConstant({absl::StrCat(kSummaryMark, op.primitive)}));
      op.primitive = prim::kPrint;
    }
    const auto group = op.attributes.find("group");
    const auto* name = group != op.attributes.end() ? group->second.As<std::string>() : nullptr;
    if (name != nullptr && absl::EndsWith(*name, "world_group")) {
      op.attributes[annotation::kGroupRankIds] = Literal::Of(Axes(options.workers));
    }
  }
}

std::optional<JitGraph> AnalyseForJit(const std::string& path, const JitOptions& options, Diagnostics& diagnostics,
                                      void (*edit)(Module&)) {
  const SourceOptions source{.opener = std::make_shared<Opener>()};
  source.opener->ElideWeights();
  std::optional<Module> graph = ReadModule(path, source, diagnostics);
  if (!graph) return std::nullopt;
  AnnotateForJit(*graph, options);
  if (edit != nullptr) edit(*graph);
  std::vector<Ints> written_constants = WrittenConstants(*graph);
  Ints written_inputs;
  Diagnostics found;
  std::optional<Analysis> analysis = AnalyseWithWrittenInputs(*std::move(graph), written_inputs, found);
  CollectErrors(found, diagnostics);
  if (!analysis) return std::nullopt;
  return JitGraph{*std::move(analysis), std::move(written_inputs), std::move(written_constants)};
}

std::optional<JitProgram> CompileForJit(const std::string& path, const ModelOptions& model, const JitOptions& options,
                                        Diagnostics& diagnostics) {
  const std::optional<JitGraph> graph = AnalyseForJit(path, options, diagnostics);
  if (!graph) return std::nullopt;
  JitProgram program{.written_inputs = graph->written_inputs, .written_constants = graph->written_constants};
  if (!Collect(AddLibraries(graph->analysis, model, program, diagnostics), diagnostics)) return std::nullopt;
  return program;
}

}  // namespace fgc
