#include "compiler/schedule/target.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace fgc {
namespace {

std::vector<MatrixUnit> GpuMatrixUnits() {
  using enum DType;
  constexpr MatrixUnit::Kind kLibrary = MatrixUnit::Kind::kLibrary;
  // cuBLAS runs these on tensor cores, which fgc's own tiles do not use.
  constexpr int64_t kTensorCoreGain = 32;
  return {
      {.spelling = "fgc_fma_f32"},
      {.kind = kLibrary, .spelling = "FGC_OF_F16", .lhs = kF16, .rhs = kF16, .library_gain = kTensorCoreGain},
      {.kind = kLibrary, .spelling = "FGC_OF_BF16", .lhs = kBF16, .rhs = kBF16, .library_gain = kTensorCoreGain},
      {.kind = kLibrary, .spelling = "FGC_OF_TF32", .library_gain = kTensorCoreGain, .rounds_operands = true},
      {.kind = kLibrary, .spelling = "FGC_OF_F32"},
  };
}

}  // namespace

// A row of a panel is one cache line whatever the vectors' width, so that the instruction sets of a package can share
// one copy of the packed weights.
MatrixUnit VectorFma(int lanes) {
  return {.spelling = "fgc_fma_vf32", .n = lanes, .panel_columns = kCacheLineBytes / ByteSize(DType::kF32)};
}

const MatrixUnit* FindMatrixUnit(const Target& target, MatrixUnit::Kind kind, DType lhs, DType rhs, DType accumulator) {
  const bool may_round = target.device && target.device->tf32;
  for (const MatrixUnit& unit : target.matrix_units) {
    const bool has_types = unit.lhs == lhs && unit.rhs == rhs && unit.accumulator == accumulator;
    if (unit.kind == kind && has_types && (may_round || !unit.rounds_operands)) return &unit;
  }
  return nullptr;
}

std::vector<Target> TargetsOf(std::string_view architecture) {
  std::vector<Target> targets{{.name = "generic"}};
  if (architecture == "aarch64") targets = {{.name = "neon", .registers = 32}};
  if (architecture == "x86_64") {
    targets = {{.name = "avx512",
                .lanes = 16,
                .registers = 32,
                .l2_bytes = int64_t{1} << 20,
                .compiler_flags = {"-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mfma"}},
               {.name = "avx2", .lanes = 8, .compiler_flags = {"-mavx2", "-mfma"}},
               {.name = "sse2"}};
  }
  for (Target& target : targets) target.architecture = architecture;
  return targets;
}

Target HostInstructionSet() {
  const std::vector<Target> targets = TargetsOf(kHostArchitecture);
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw")) {
    return targets[0];
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return targets[1];
#endif
  return targets.back();
}

Target HostTarget() {
  Target target = HostInstructionSet();
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
#endif
  return target;
}

// With a warp as its vector, a kernel's estimated cycles are those of one multiprocessor.
Target TargetNamed(std::string_view cpu) {
  if (cpu == "native") return HostTarget();
  if (cpu == "aarch64") return TargetsOf("aarch64")[0];
  const std::vector<Target> targets = TargetsOf("x86_64");
  return *std::ranges::find(targets, cpu, &Target::name);
}

Target DeviceTarget(Device device) {
  return {.name = "cuda", .lanes = 32, .device = std::move(device), .matrix_units = GpuMatrixUnits()};
}

}  // namespace fgc
