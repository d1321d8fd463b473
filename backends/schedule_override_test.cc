// A schedule is a value: the backends follow one that has been changed, and the answer stays right.
#include <algorithm>
#include <string>
#include <variant>
#include <vector>

#include "backends/cuda/generator.h"
#include "backends/host/generator.h"
#include "backends/native/loader.h"
#include "backends/native_engine.h"
#include "catch2/catch_test_macros.hpp"
#include "compiler/base/file.h"
#include "compiler/ir/parser.h"
#include "compiler/schedule/contraction_lowering.h"
#include "compiler/schedule/plan_verifier.h"
#include "compiler/schedule/planner.h"
#include "tests/support/must.h"

namespace fgc {
namespace {

// No tile divides any of these.
constexpr int64_t kRows = 37;
constexpr int64_t kDepth = 50;
constexpr int64_t kColumns = 70;

Module LoweredMatmul(const Target& target) {
  const Module core = Must(Parse(R"(fg 1 core
    func @main(%x: f32[37, 50], %w: f32[50, 70]) : f32[37, 70] {
      %y = contract(%x, %w) {lhs = (0, 2), rhs = (2, 1)} : f32[37, 70]
      return %y
    })",
                                 "matmul"));
  return LowerContractions(core, target);
}

// Small integers have exact sums in any order.
Tensor SmallIntegers(int64_t rows, int64_t columns, int64_t period) {
  Tensor matrix = Tensor::Zeros(DType::kF32, {rows, columns});
  for (int64_t i = 0; i < matrix.size(); ++i) matrix.SetReal(i, static_cast<double>(i * i % period - 5));
  return matrix;
}

int64_t CountWrongResults(const native::ProgramSource& source, const Target& target) {
  const std::unique_ptr<ScratchFolder> cache = Must(ScratchFolder::Create());
  const auto engine = Must(NativeEngine::Create({.code = {.target = target}, .cache_folder = cache->path()}, {}));
  const auto program = Must(native::LoadProgram(Must(engine->Compile(source)), source.info, {}, {}));
  const std::vector<Tensor> inputs{SmallIntegers(kRows, kDepth, 11), SmallIntegers(kDepth, kColumns, 13)};
  Must(program->Call(inputs));
  const Tensor result = program->Results()[0];
  int64_t wrong = 0;
  for (int64_t i = 0; i < kRows * kColumns; ++i) {
    double sum = 0;
    for (int64_t k = 0; k < kDepth; ++k) {
      sum += inputs[0].Real(i / kColumns * kDepth + k) * inputs[1].Real(k * kColumns + i % kColumns);
    }
    wrong += result.Real(i) == sum ? 0 : 1;
  }
  return wrong;
}

bool Mentions(const native::ProgramSource& source, std::string_view text) {
  return std::ranges::any_of(source.units,
                             [&](const native::Unit& unit) { return unit.text.find(text) != std::string::npos; });
}

TEST_CASE("the host's code follows another tile, other blocks and other chunks") {
  const Target target;
  const Module module = LoweredMatmul(target);
  Plan plan = MakePlan(module, target);
  const std::string sums = "[384];";  // For 4 x 2 tiles of 3 x 16.
  REQUIRE_FALSE(Mentions(host::GenerateFromPlan(plan), sums));

  auto& gemm = std::get<host::ContractionSchedule>(std::get<host::KernelSchedule>(plan.schedules.back()).stages.back());
  gemm.tile = {.rows = 3, .vectors = 4};
  gemm.block_tiles = 4;
  gemm.block_strips = 2;
  gemm.run_strips = 1;
  gemm.chunk_steps = {12};
  gemm.unroll = 2;
  Must(Verify(plan));
  CHECK(Print(plan).find("tiles of 3 x 16 by fgc_fma_vf32, blocks of 4 x 2 tiles") != std::string::npos);
  const native::ProgramSource source = host::GenerateFromPlan(plan);
  CHECK(Mentions(source, sums));
  CHECK(CountWrongResults(source, target) == 0);
}

TEST_CASE("a GPU's code follows another tile, other stages and other parts") {
  const Target target = DeviceTarget({.simulated = true});
  const Module module = LoweredMatmul(target);
  Plan plan = MakePlan(module, target);
  const std::string second_slice = "fgc_shared(3072)";  // After the first operand's three, of 32 x 8 floats.
  REQUIRE_FALSE(Mentions(cuda::GenerateFromPlan(plan), second_slice));

  gpu::KernelSchedule& schedule = std::get<gpu::SizedSchedules>(plan.schedules.back()).back();
  schedule.parts = 3;
  std::get<gpu::ContractionSchedule>(schedule.stages.back()).tile = {
      .rows = 32, .columns = 64, .depth = 8, .own_rows = 4, .own_columns = 4, .stages = 3};
  Must(Verify(plan));
  CHECK(Print(plan).find("tiles of 32 x 64 x 8 by fgc_fma_f32, 4 x 4 a thread") != std::string::npos);
  const native::ProgramSource source = cuda::GenerateFromPlan(plan);
  CHECK(Mentions(source, second_slice));
  CHECK(CountWrongResults(source, target) == 0);
}

}  // namespace
}  // namespace fgc
