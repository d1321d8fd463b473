// NumPy's `.npz` archives.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/base/tensor.h"

namespace fgc {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Takes either byte order and either memory order, compressed or not. A lone `.npy` array gets the name `0`.
Checked<std::vector<NamedTensor>> ReadNumpy(const std::string& path);

// Equal tensors give equal bytes.
Checked<> WriteNumpy(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace fgc
