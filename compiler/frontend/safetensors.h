// The safetensors format: the length of a JSON header, that header, and the tensors' bytes.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/base/file.h"
#include "compiler/base/tensor.h"

namespace fgc {

bool LooksLikeSafetensors(std::string_view bytes);
// Verifies MindSpore's checksum, if the file has one. Tensors are ranges of the file. With `unread`, those of a dtype
// that fgc lacks are listed there, and are no fault.
Checked<NamedTensors> ReadSafetensors(const File& file, std::vector<std::string>* unread = nullptr);
Checked<> WriteSafetensors(const std::string& path, std::span<const NamedTensor> tensors);

}  // namespace fgc
