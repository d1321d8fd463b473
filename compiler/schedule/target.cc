#include "compiler/schedule/target.h"

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "compiler/schedule/processor.h"

namespace fgc {
namespace {

// One `mma.sync` multiplies 16 rows by 8 columns, each of 32 bytes.
MatrixUnit TensorCoreUnit(std::string spelling, DType lhs, DType rhs, double cycles) {
  MatrixUnit unit{.spelling = std::move(spelling), .lhs = lhs, .rhs = rhs, .m = 16, .n = 8, .k = 32 / ByteSize(lhs)};
  unit.accumulator = IsFloat(lhs) ? DType::kF32 : DType::kI32;
  unit.rate = unit.m * unit.n * unit.k / cycles;
  return unit;
}

// The instructions are those of backends/cuda/support/warp_tiles.cuh. The rates are an H100's.
std::vector<MatrixUnit> GpuMatrixUnits(const Device& device) {
  using enum DType;
  constexpr MatrixUnit::Kind kLibrary = MatrixUnit::Kind::kLibrary;
  constexpr int kFirstWithTheseTensorCores = 80;
  const MatrixUnit fma{.spelling = "fgc_fma_f32", .rate = 123};
  const MatrixUnit sgemm{.kind = kLibrary, .spelling = "FGC_OF_F32", .rate = 107};
  if (std::ranges::min(device.architectures) < kFirstWithTheseTensorCores) return {fma, sgemm};
  MatrixUnit tf32 = TensorCoreUnit("FgcMmaTf32", kF32, kF32, 1.7);
  tf32.rounds_operands = true;
  return {
      tf32,
      fma,
      TensorCoreUnit("FgcMma3xTf32", kF32, kF32, 7),  // Only attention takes it, since that needs tensor cores.
      TensorCoreUnit("FgcMmaF16", kF16, kF16, 1),
      TensorCoreUnit("FgcMmaBf16", kBF16, kBF16, 1),
      TensorCoreUnit("FgcMmaU8I8", kU8, kI8, 1),
      TensorCoreUnit("FgcMmaI8U8", kI8, kU8, 1),
      {.kind = kLibrary, .spelling = "FGC_OF_F16", .lhs = kF16, .rhs = kF16, .rate = 1900},
      {.kind = kLibrary, .spelling = "FGC_OF_BF16", .lhs = kBF16, .rhs = kBF16, .rate = 1900},
      {.kind = kLibrary, .spelling = "FGC_OF_TF32", .rate = 700, .rounds_operands = true},
      sgemm,
  };
}

// A row of a panel is one cache line whatever the vectors' width, so that the instruction sets of a package can share
// one copy of the packed weights.
MatrixUnit VectorUnit(std::string spelling, DType lhs, DType rhs, int lanes) {
  MatrixUnit unit{.spelling = std::move(spelling), .lhs = lhs, .rhs = rhs, .n = lanes};
  unit.accumulator = IsFloat(lhs) ? DType::kF32 : DType::kI32;
  unit.k = ByteSize(unit.accumulator) / ByteSize(lhs);
  unit.panel_columns = kCacheLineBytes / unit.rhs_bytes();
  return unit;
}

// The functions of backends/host/support/fgc_dot.h that an instruction set has of its own.
struct DotProducts {
  std::string_view of_bfloat16;
  std::string_view of_bytes;
  std::string_view of_nibbles;
};

std::vector<MatrixUnit> DotUnits(const DotProducts& dots, int lanes, int operand_registers) {
  using enum DType;
  std::vector<MatrixUnit> units;
  const auto add = [&](std::string_view spelling, DType lhs, DType rhs) {
    if (spelling.empty()) return;
    units.push_back(VectorUnit(std::string(spelling), lhs, rhs, lanes));
    units.back().operand_registers = operand_registers;
  };
  add(dots.of_nibbles, kI8, kU8);
  if (!units.empty()) units.back().only_nibbles = true;
  add(dots.of_bfloat16, kBF16, kBF16);
  add(dots.of_bytes, kU8, kI8);
  add(dots.of_bytes, kI8, kU8);
  return units;
}

Target Extended(Target target, std::string name, const DotProducts& dots) {
  target.name = std::move(name);
  const std::vector<MatrixUnit> units = DotUnits(dots, target.lanes, 1);
  target.matrix_units.insert(target.matrix_units.begin(), units.begin(), units.end());
  return target;
}

std::vector<Target> X86Targets() {
  const Target avx512{.lanes = 16,
                      .registers = 32,
                      .l2_bytes = int64_t{1} << 20,
                      .compiler_flags = {"-mavx512f", "-mavx512vl", "-mavx512dq", "-mavx512bw", "-mfma"}};
  const Target avx2{.lanes = 8, .compiler_flags = {"-mavx2", "-mfma"}};
  Target with_bf16 = Extended(avx512, "avx512_bf16", {.of_bfloat16 = "fgc_vdpbf16ps", .of_bytes = "fgc_vpdpbusd"});
  with_bf16.compiler_flags.emplace_back("-DFGC_AVX512_BF16");
  return {with_bf16,
          Extended(avx512, "avx512_vnni", {.of_bytes = "fgc_vpdpbusd"}),
          Extended(avx512, "avx512", {.of_nibbles = "fgc_vpmaddubsw"}),
          Extended(avx2, "avx_vnni", {.of_bytes = "fgc_vex_vpdpbusd"}),
          Extended(avx2, "avx2", {.of_nibbles = "fgc_vpmaddubsw"}),
          {.name = "sse2"}};
}

std::vector<Target> ArmTargets() {
  const Target neon{.name = "neon", .registers = 32};
  return {Extended(neon, "neon_i8mm", {.of_bfloat16 = "fgc_bfdot", .of_bytes = "fgc_usdot"}),
          Extended(neon, "neon_dot", {.of_bytes = "fgc_offset_sdot", .of_nibbles = "fgc_sdot"}), neon};
}

}  // namespace

std::vector<MatrixUnit> BaselineUnits(int lanes) {
  std::vector<MatrixUnit> units;
  // The micro-kernel widens halves as it loads them.
  for (const DType rhs : {DType::kF32, DType::kF16, DType::kBF16}) {
    units.push_back(VectorUnit("fgc_fma_vf32", DType::kF32, rhs, lanes));
  }
  std::ranges::move(DotUnits({.of_bfloat16 = "fgc_dot_bf16", .of_bytes = "fgc_dot_bytes"}, lanes, 2),
                    std::back_inserter(units));
  return units;
}

const MatrixUnit* FindMatrixUnit(const Target& target, MatrixUnit::Kind kind, DType lhs, DType rhs, DType accumulator,
                                 bool has_nibbles) {
  const bool may_round = target.device && target.device->tf32;
  for (const MatrixUnit& unit : target.matrix_units) {
    const bool has_types = unit.lhs == lhs && unit.rhs == rhs && unit.accumulator == accumulator;
    const bool is_allowed = (may_round || !unit.rounds_operands) && (has_nibbles || !unit.only_nibbles);
    if (unit.kind == kind && has_types && is_allowed) return &unit;
  }
  return nullptr;
}

std::vector<Target> TargetsOf(std::string_view architecture) {
  std::vector<Target> targets{{.name = "generic"}};
  if (architecture == "aarch64") targets = ArmTargets();
  if (architecture == "x86_64") targets = X86Targets();
  for (Target& target : targets) target.architecture = architecture;
  return targets;
}

Target HostInstructionSet() {
  const std::vector<Target> targets = TargetsOf(kHostArchitecture);
  return *std::ranges::find_if(targets, [](const Target& target) { return fgc_processor_runs(target.name.c_str()); });
}

Target HostTarget() {
  Target target = HostInstructionSet();
#ifdef _SC_LEVEL2_CACHE_SIZE
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
#endif
  return target;
}

Target TargetNamed(std::string_view cpu) {
  if (cpu == "native") return HostTarget();
  if (cpu == "aarch64") return TargetsOf("aarch64").back();
  const std::vector<Target> targets = TargetsOf(cpu.starts_with("neon") ? "aarch64" : "x86_64");
  return *std::ranges::find(targets, cpu, &Target::name);
}

// With a warp as its vector, a kernel's estimated cycles are those of one multiprocessor.
Target DeviceTarget(const Device& device) {
  return {.name = "cuda", .lanes = 32, .device = device, .matrix_units = GpuMatrixUnits(device)};
}

}  // namespace fgc
