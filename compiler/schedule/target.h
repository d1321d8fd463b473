// What the scheduler knows about a processor, as plain data. Every tile and block size follows from it, through the
// target's policy (policy.h).
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/base/dtype.h"

namespace fgc {

inline constexpr int64_t kCacheLineBytes = 64;

#ifdef __x86_64__
inline constexpr const char* kHostArchitecture = "x86_64";
#elif defined(__aarch64__)
inline constexpr const char* kHostArchitecture = "aarch64";
#else
inline constexpr const char* kHostArchitecture = "other";
#endif

// One way in which a target multiplies matrices: `sums[m, n] += lhs[m, k] * rhs[k, n]`.
struct MatrixUnit {
  enum class Kind : uint8_t {
    kInstruction,  // The generated code's own tiles are made of it.
    kLibrary,      // A vendor's BLAS takes a whole GEMM of any shape, so m, n and k are 1.
  };

  Kind kind = Kind::kInstruction;
  // Of an instruction, the name in the backend's support code of what adds a product to some sums. Of a library, the
  // name that the support code has for these types.
  std::string spelling;
  DType lhs = DType::kF32;
  DType rhs = DType::kF32;
  DType accumulator = DType::kF32;
  int m = 1;
  int n = 1;
  int k = 1;
  // A packed operand is stored in panels of this many columns. It is 0 if the unit's operands are never packed.
  int64_t panel_columns = 0;
  double rate = 0;  // On a GPU: the multiply-adds that it can keep up, for each cycle of one multiprocessor.
  // It drops bits of its operands, as TF32 does, so it is used only if the user has allowed that.
  bool rounds_operands = false;
  bool only_nibbles = false;  // It is right only if the elements of `rhs` are below 16.
  int operand_registers = 1;  // That a vector of an operand takes, once the unit has unpacked it.

  bool operator==(const MatrixUnit&) const = default;
  bool is_tensor_core() const { return m > 1; }
  bool is_native() const { return operand_registers == 1; }
  // Of one step of the sum, for one row or column.
  int64_t lhs_bytes() const { return int64_t{k} * ByteSize(lhs); }
  int64_t rhs_bytes() const { return int64_t{k} * ByteSize(rhs); }
};

// The units of a host whose vectors have this many lanes, and that has no instruction for dot products.
std::vector<MatrixUnit> BaselineUnits(int lanes);

// A GPU. The defaults suit an H100, and run on an A100 or any later one.
struct Device {
  static constexpr int kWithWarpgroups = 90;  // No later architecture has `wgmma` either.

  int64_t multiprocessors = 132;
  int64_t shared_bytes = int64_t{96} << 10;  // The most that one block may ask for.
  std::vector<int> architectures{80, 90};
  // cuBLAS is no candidate for a GEMM of fewer multiplications, since loading it takes a good part of a second.
  int64_t library_points = int64_t{1} << 24;
  bool tf32 = false;  // Allows the units that round their operands.
  // Allows them in attention alone, whose operands have come from products at a lower precision anyway.
  bool tf32_in_attention = false;
  bool tunes = false;  // The GPU at hand is to fill in the next field; see backends/cuda/tuning.h.
  // For each size class of each launch, in the plan's order: which candidate its products take. Zero is the cost
  // model's choice, as it is for those past the end.
  std::vector<int> tuned_ranks;
  bool simulated = false;
};

struct Target {
  std::string name;
  int lanes = 4;  // Floats in a vector register, or threads in a warp.
  int registers = 16;
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  std::vector<std::string> compiler_flags;
  std::string architecture = kHostArchitecture;
  std::optional<Device> device;
  std::vector<MatrixUnit> matrix_units = BaselineUnits(lanes);  // Of two with the same types, the better comes first.
};

// The best of the target's allowed units that has these types, or null.
const MatrixUnit* FindMatrixUnit(const Target& target, MatrixUnit::Kind kind, DType lhs, DType rhs, DType accumulator,
                                 bool has_nibbles = false);

// Each instruction set of an architecture, the best first, with the caches that are usual for it. Those with the same
// lanes differ only in their units for narrow types, and the last of them has the fewest. All have units for the same
// types, which pack their operands alike, so a module that is scheduled for one suits the others.
std::vector<Target> TargetsOf(std::string_view architecture);
// The best of those that this machine has.
Target HostInstructionSet();
// The machine that fgc is running on.
Target HostTarget();
// `native`, `aarch64`, or the name of an instruction set. Only the first depends on this machine.
Target TargetNamed(std::string_view cpu);
Target DeviceTarget(const Device& device);

inline int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDivide(a, multiple) * multiple; }

}  // namespace fgc
