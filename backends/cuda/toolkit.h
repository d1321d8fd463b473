// What this machine has for CUDA: a driver and a GPU, nvcc, or the simulator in place of both.
#pragma once

#include <string>

#include "backends/native/toolchain.h"

namespace fgc::cuda {

// Asks NVIDIA's driver about the first GPU, and puts that into the description.
Checked<Device> DescribeGpu(Device device);
// Those that this process sees, real or simulated.
Checked<int64_t> CountGpus(const Device& device);

// `compiler` is the C compiler, which also builds for the simulator. nvcc is $CUDACXX, or is on the PATH.
Checked<native::Toolchain> FindToolchain(const std::string& compiler, const Device& device);

}  // namespace fgc::cuda
