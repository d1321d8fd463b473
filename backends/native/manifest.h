// The cache entry from which a compiled model starts without its source being read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/native/program.h"

namespace fgc::native {

struct Manifest {
  std::string library;  // The names of two other entries.
  std::string weights;
  std::vector<int64_t> weight_offsets;  // The state's first contents come last.
  std::vector<Input> inputs;
  Interface interface;  // With the types of the state alone.
  ProgramInfo program;
  std::string path;  // By which the model was named, as it is in the program's errors.
  Diagnostics notes;
};

// Only the build of fgc that wrote a manifest ever reads it, so the encoding has no version.
std::string Encode(const Manifest& manifest);
Manifest DecodeManifest(std::string_view bytes);

}  // namespace fgc::native
