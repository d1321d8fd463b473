// The arrays of a data set, read so that a program that rewrites their files cannot change a run under way.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/base/file.h"
#include "compiler/base/tensor.h"

namespace fgc::train {

struct StoredArray {
  std::string name;
  Tensor tensor;
  File mapping;  // That the tensor lies in, if it is too large to be held in memory.
};

// `path` is an archive, or a folder of `.npy` files. Of an array that is not wanted, only the name is kept.
Checked<std::vector<StoredArray>> ReadArrays(const std::string& path,
                                             absl::FunctionRef<bool(std::string_view name)> is_wanted);

}  // namespace fgc::train
