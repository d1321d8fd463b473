// The C functions of one program. Each distinct one is kept once, however many layers use it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "backends/loops/loop_ir.h"
#include "backends/native/program.h"

namespace fgc::host {

class FunctionPool {
 public:
  // Returns the function's name, which starts with `kind`.
  std::string Add(std::string_view kind, const loops::Function& function);
  void AddNamed(const std::string& name, const loops::Function& function);

  // Translation units of similar sizes, each complete in itself. `ending` closes the first.
  std::vector<native::Unit> Units(int lanes, const std::string& ending, size_t most, const std::string& prefix) const;

 private:
  std::map<std::string, std::string> names_;  // By text.
  std::vector<std::string> globals_{"fgc_program"};
  std::string declarations_;
  std::vector<std::string> definitions_;
};

}  // namespace fgc::host
