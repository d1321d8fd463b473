// What `check` does with a package.
#pragma once

#include <string>

#include "tools/driver/checks.h"

namespace fgc {

// Verifies each file against the manifest, and runs none of the code.
void CheckPackage(const std::string& folder, CheckReport& report);

}  // namespace fgc
