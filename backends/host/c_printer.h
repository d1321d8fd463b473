// Prints the loop IR as C, over the helpers in support/.
#pragma once

#include <string>

#include "backends/loops/loop_ir.h"

namespace fgc::host {

// A function is `result NAME parameters body`.
struct CFunction {
  std::string result;
  std::string parameters;
  std::string body;
};

CFunction PrintC(const loops::Function& function);

}  // namespace fgc::host
