// The files of a package.
#pragma once

#include <string>
#include <vector>

#include "backends/package/installer.h"
#include "backends/package/sources.h"

namespace fgc::package {

enum class Form : uint8_t {
  kLibraries,
  kSource,
  kLoadable,  // Only what a program that loads it at run time needs.
};

// With `off_disk`, as for an encrypted model, the cache keeps none of its code.
Checked<Installed> WritePackage(const Contents& contents, Form form, const Destination& destination,
                                const NativeOptions& options, bool off_disk);

// Writes a loadable package to an open file, so that no folder ever holds it. That gets a line with the length of the
// manifest, then the manifest, the library and the weights.
Checked<> SendPackage(const Contents& contents, int descriptor, const NativeOptions& options, bool off_disk);

}  // namespace fgc::package
