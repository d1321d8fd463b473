// MindSpore's encrypted containers: runs of blocks in AES-GCM, AES-CBC or SM4-CBC.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "compiler/base/diagnostic.h"

namespace fgc {

// MindSpore's `crc_check` ends a checkpoint with `crc_num` and ten big-endian bytes, after any encryption. Gives those
// 17 bytes, or none.
std::string_view CrcTrailer(std::string_view bytes);

bool IsEncrypted(std::string_view bytes);
Checked<std::string> Decrypt(std::string_view bytes, std::string_view key);
// In AES-GCM, which is MindSpore's default. Gives nothing if OpenSSL cannot do it.
std::optional<std::string> Encrypt(std::string_view plain, std::string_view key);

}  // namespace fgc
