// A package as a model that `run` and `bench` can call, through its own library.
#pragma once

#include <string>

#include "backends/executable.h"
#include "backends/package/manifest.h"

namespace fgc::package {

// Whether the package has a library that this machine's dynamic linker accepts.
bool HasLoadableLibrary(const std::string& folder, const Manifest& manifest);

// The executable keeps its own state, and takes inputs of any rank that the package has code for.
Checked<Model> LoadPackage(const std::string& folder, const RunOptions& options, uint64_t seed);

}  // namespace fgc::package
