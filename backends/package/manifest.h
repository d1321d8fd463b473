// A package's manifest, which describes the model and has the checksum of each file.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "backends/package/contents.h"

namespace fgc::package {

inline constexpr std::string_view kManifest = "manifest.json";
inline constexpr std::string_view kUnwrittenWeights = "unwritten.safetensors";
inline constexpr std::string_view kExample = "example.c";
inline constexpr std::string_view kCmakeLists = "CMakeLists.txt";

inline std::string WeightsName(const std::string& package) { return package + ".weights"; }
inline std::string LibraryName(const std::string& package) { return "lib" + package + ".so"; }

// Whether the file is one that users start from, and are meant to edit.
inline bool IsStarter(std::string_view file) { return file == kExample || file == kCmakeLists; }

using Checksums = std::map<std::string, std::string>;  // By the name of the file.

struct Manifest {
  std::string name;
  std::string architecture;
  std::vector<std::string> files;
  Checksums checksums;  // The first release recorded none.
  double library_bytes = 0;
  std::string accuracy;
  Encodings encodings;

  // Whether it has a checksum of the file, and these contents match that.
  bool Records(const std::string& file, std::string_view contents) const;
};

// `checksums` has those of all the other files.
std::string ManifestText(const Contents& contents, Checksums checksums, size_t library_bytes);

Checked<Manifest> ReadManifest(const std::string& folder);

// True even if its manifest is damaged.
bool HoldsPackage(const std::string& folder);

}  // namespace fgc::package
