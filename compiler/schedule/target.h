// What the scheduler knows about a processor. Every tile and block size follows from these numbers.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace fgc {

// Packed matrices hold this many columns side by side: one cache line of floats, whatever the vector width.
inline constexpr int64_t kPanelWidth = 16;

struct Target {
  std::string name;
  int lanes = 4;  // Floats in a vector register.
  int registers = 16;
  int64_t l1_bytes = int64_t{32} << 10;
  int64_t l2_bytes = int64_t{512} << 10;
  std::vector<std::string> compiler_flags;
};

// The machine that fgc is running on.
Target HostTarget();

inline int64_t CeilDivide(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t multiple) { return CeilDivide(a, multiple) * multiple; }

}  // namespace fgc
