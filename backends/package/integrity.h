// Holds a package's files to the checksums in its manifest.
#pragma once

#include <string>

#include "backends/package/manifest.h"
#include "compiler/base/file.h"

namespace fgc::package {

// A copy in memory, which is verified, and which no later change to the file can reach.
Checked<File> CopyVerified(const std::string& folder, const Manifest& manifest, const std::string& name);

// An error for each file that is missing or has changed, other than the starters.
Diagnostics FindDamage(const std::string& folder, const Manifest& manifest);

}  // namespace fgc::package
