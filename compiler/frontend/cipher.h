// MindSpore's encrypted containers: runs of blocks in AES-GCM, AES-CBC or SM4-CBC.
#pragma once

#include <string>
#include <string_view>

#include "compiler/base/diagnostic.h"

namespace fgc {

bool IsEncrypted(std::string_view bytes);
Checked<std::string> Decrypt(std::string_view bytes, std::string_view key);

}  // namespace fgc
