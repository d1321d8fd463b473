// The safetensors format: the length of a JSON header, that header, and the tensors' bytes.
#pragma once

#include <span>
#include <string>

#include "compiler/base/file.h"
#include "compiler/base/tensor.h"

namespace fgc {

bool LooksLikeSafetensors(std::string_view bytes);
// Tensors are ranges of the file.
Checked<NamedTensors> ReadSafetensors(const File& file);
Checked<> WriteSafetensors(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace fgc
