// The functions of one program, each distinct one kept once, and the files that they make.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "backends/loops/loop_ir.h"
#include "backends/native/program.h"

namespace fgc::cuda {

class FunctionPool {
 public:
  // These two return the function's name. A kernel calls the device functions that were added since the last one.
  std::string AddDeviceFunction(const loops::Function& function);
  std::string AddKernel(const loops::Function& function, int64_t argument_count);
  void AddControl(const std::string& name, const loops::Function& function);

  // C for the control flow, which `ending` closes; CUDA for the kernels; and the runtime's own C.
  std::vector<native::Unit> Units(const std::string& ending, bool has_collectives,
                                  const native::GenerateOptions& options) const;

 private:
  struct KernelText {
    std::string definition;
    std::set<size_t> callees;
  };

  std::vector<native::Unit> KernelUnits(size_t most, const std::string& renames) const;

  std::map<std::string, size_t> function_numbers_;  // By text, as is the next.
  std::map<std::string, size_t> kernel_numbers_;
  std::vector<std::string> functions_;
  std::vector<KernelText> kernels_;
  std::set<size_t> callees_;
  std::string declarations_;
  std::string control_;
  std::vector<std::string> globals_{"fgc_program"};
};

}  // namespace fgc::cuda
