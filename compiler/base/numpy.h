// NumPy's `.npz` archives.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/base/file.h"
#include "compiler/base/tensor.h"

namespace fgc {

// What to do with an array of strings.
enum class NumpyText : uint8_t { kRefuse, kSkip };

// Takes either byte order and either memory order, compressed or not. A lone `.npy` array gets the name `0`.
// With `unread`, the other arrays that are not of real numbers are listed there, and are no error.
Checked<NamedTensors> ReadNumpy(const File& file, NumpyText text = NumpyText::kRefuse,
                                std::vector<std::string>* unread = nullptr);

// Equal tensors give equal bytes.
Checked<> WriteNumpy(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace fgc
