// One C file.
#pragma once

#include <string>

namespace fgc::host {

struct Unit {
  std::string text;
  bool optimised = true;
};

}  // namespace fgc::host
