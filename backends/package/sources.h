// The C of a package. Every global name in it starts with the package's own, so any two link into one program.
#pragma once

#include <string>
#include <vector>

#include "backends/package/contents.h"

namespace fgc::package {

struct Sources {
  std::string header;
  std::string example;
  std::vector<native::Unit> units;  // Each is complete in itself.
};

Sources WriteSources(const Contents& contents);

}  // namespace fgc::package
