// The engines that compile against the interpreter, for each shape of tile, number of threads and size of GPU.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "backends/seeded_tensor.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "compiler/ir/builder.h"
#include "compiler/ir/parser.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/verifier.h"
#include "compiler/lower/lower.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/schedule/contraction_lowering.h"
#include "tests/support/must.h"
#include "tools/driver/model.h"

namespace fgc {
namespace {

// The weights that the text leaves out get seeded values.
Analysis AnalyseProgram(const std::string& name, std::mt19937& random) {
  Diagnostics diagnostics;
  Module module = ReadModule("tests/testdata/programs/" + name + ".fg", {}, diagnostics).value();
  for (const ValueId weight : module.weights) {
    module.values[weight].literal = {SeededTensor(module.type(weight), random)};
  }
  std::optional<Analysis> analysis = Analyse(std::move(module), false, diagnostics);
  REQUIRE(analysis);
  return *std::move(analysis);
}

std::vector<Tensor> Call(const Model& model, const std::vector<Tensor>& inputs) {
  Must(model.executable->Call(inputs));
  std::vector<Tensor> results = model.executable->Results();
  for (Tensor& result : results) result = result.Clone();
  return results;
}

double RelativeError(const Tensor& got, const Tensor& want) {
  REQUIRE(got.TypeText() == want.TypeText());
  double error = 0;
  double scale = 0;
  for (int64_t i = 0, size = want.size(); i < size; ++i) {
    const double difference = std::abs(got.Real(i) - want.Real(i));
    error = std::isnan(difference) ? INFINITY : std::max(error, difference);
    scale = std::max(scale, std::abs(want.Real(i)));
  }
  return error == 0 ? 0 : error / scale;
}

// Other processors' tiles, in the generic vectors that any machine can run.
std::vector<Target> Targets() {
  return {HostTarget(),
          {.name = "like sse2"},
          {.name = "like neon", .registers = 32},
          {.name = "like avx512", .lanes = 16, .registers = 32}};
}

std::string EachProgram() {
  return GENERATE("convolutions", "image_of_any_size", "transformer", "parallel_control", "winograd", "gradients",
                  "long_sums", "narrow_layers", "wide_grids");
}

std::vector<Tensor> SeededInputs(const Model& model, int64_t open_extent, std::mt19937& random) {
  std::vector<Tensor> inputs;
  for (Input input : model.inputs) {
    std::ranges::replace(input.type.shape, Dim(), Dim(open_extent));
    inputs.push_back(SeededTensor(input.type, random));
  }
  return inputs;
}

TEST_CASE("the host engine agrees with the interpreter, and with itself at any thread count") {
  setenv("FGC_EXACT_THREADS", "1", 1);  // So that five threads run, however few cores are free.
  const std::string name = EachProgram();
  std::mt19937 random(name.size());
  const Module core = Must(LowerToCore(AnalyseProgram(name, random).graph));
  const Model reference = Must(MakeModel(core, {.engine = Engine::kInterpreter}));
  const std::unique_ptr<ScratchFolder> cache = Must(ScratchFolder::Create());

  for (const Target& target : Targets()) {
    const NativeOptions host{.code = {.target = target}, .cache_folder = cache->path()};
    const Model alone = Must(MakeModel(core, {.run = {.threads = 1}, .native = host}));
    const Model shared = Must(MakeModel(core, {.run = {.threads = 5}, .native = host}));
    for (const int64_t open_extent : {3, 1, 21}) {
      CAPTURE(name, target.name, open_extent);
      const std::vector<Tensor> inputs = SeededInputs(reference, open_extent, random);
      const std::vector<Tensor> wanted = Call(reference, inputs);
      const std::vector<Tensor> serial = Call(alone, inputs);
      const std::vector<Tensor> parallel = Call(shared, inputs);
      for (size_t i = 0; i < wanted.size(); ++i) {
        CHECK(RelativeError(serial[i], wanted[i]) < 1e-5);
        CHECK(RelativeError(parallel[i], serial[i]) == 0);
      }
    }
  }
}

// A GPU with one or two multiprocessors gets the large tiles that a real one gets for large models. A product's second
// candidate is cuBLAS, if that can take it. The third call on each size of input is the replay of a graph.
TEST_CASE("the simulated GPU agrees with the interpreter") {
  const std::string name = EachProgram();
  std::mt19937 random(name.size());
  const Module core = Must(LowerToCore(AnalyseProgram(name, random).graph));
  const Model reference = Must(MakeModel(core, {.engine = Engine::kInterpreter}));
  static const std::unique_ptr<ScratchFolder> cache = Must(ScratchFolder::Create());

  for (const Device& device : {Device{.simulated = true}, Device{.multiprocessors = 2, .simulated = true},
                               Device{.library_points = 1, .tuned_ranks = std::vector(1000, 1), .simulated = true}}) {
    const Model model =
        Must(MakeModel(core, {.engine = Engine::kCudaSimulator,
                              .native = {.code = {.target = DeviceTarget(device)}, .cache_folder = cache->path()}}));
    for (const int64_t open_extent : {1, 21, 3, 3, 3}) {
      CAPTURE(name, device.multiprocessors, device.library_points, open_extent);
      const std::vector<Tensor> inputs = SeededInputs(reference, open_extent, random);
      const std::vector<Tensor> wanted = Call(reference, inputs);
      const std::vector<Tensor> got = Call(model, inputs);
      for (size_t i = 0; i < wanted.size(); ++i) {
        CAPTURE(i);
        CHECK(RelativeError(got[i], wanted[i]) < 1e-5);
      }
    }
  }
}

// Any of these sums would overflow, or lose most of its digits, in the operands' own dtypes.
TEST_CASE("a contraction sums in its accumulator, whatever its operands are") {
  using enum DType;
  constexpr int64_t kDepth = 600;
  const auto [lhs, rhs, accumulator] = GENERATE(std::tuple(kU8, kI8, kI32), std::tuple(kBF16, kBF16, kF32));
  Module core{Dialect::kCore};
  const FuncId entry = core.AddFunction("main");
  core.AddParameter(core.functions[entry].body, {lhs, {8, kDepth}}, "a");
  core.AddParameter(core.functions[entry].body, {rhs, {kDepth, 8}}, "b");
  core.functions[entry].results = {{accumulator, {8, 8}}};
  Builder b(core);
  const Values operands = b.BeginFunction(entry);
  b.Return({b.Contract(operands[0], {0, 2}, operands[1], {2, 1}, 2, accumulator)});
  Must(Verify(core));

  std::vector<Tensor> inputs{Tensor::Zeros(lhs, {8, kDepth}), Tensor::Zeros(rhs, {kDepth, 8})};
  for (int64_t i = 0; i < 8 * kDepth; ++i) {
    inputs[0].SetReal(i, 201);
    inputs[1].SetReal(i, -101);
  }
  const std::unique_ptr<ScratchFolder> cache = Must(ScratchFolder::Create());
  for (const Engine engine : {Engine::kInterpreter, Engine::kHost}) {
    const Model model = Must(MakeModel(core, {.engine = engine, .native = {.cache_folder = cache->path()}}));
    const Tensor sums = Call(model, inputs)[0];
    CHECK(sums.dtype() == accumulator);
    CHECK(sums.Real(63) == 201 * -101 * kDepth);
  }
}

TEST_CASE("every pass gives a module that verifies, and whose text round-trips") {
  std::mt19937 random(Targets().size());
  const Analysis analysis = AnalyseProgram(EachProgram(), random);
  const Module core = Must(LowerToCore(analysis.graph));
  const FoldedModule folded = Schedule(core, HostTarget());
  for (const Module& module :
       {Must(Lower(analysis.graph)), core, LowerContractions(core, HostTarget()), folded.prepare, folded.main}) {
    Must(Verify(module));
    const std::string text = Print(module);
    const Module parsed = Must(Parse(text, "text"));
    Must(Verify(parsed));
    CHECK(Print(parsed) == text);
  }
}

}  // namespace
}  // namespace fgc
