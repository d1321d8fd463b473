#include "compiler/frontend/cipher.h"

#include <openssl/evp.h>
#include <openssl/rand.h>

#include <cstring>
#include <memory>
#include <optional>

#include "absl/strings/str_cat.h"

namespace fgc {
namespace {

constexpr std::string_view kMagicEnd = "\x5E\x3A\x7F";
enum Mode : uint8_t { kAesGcm = 0xD8, kAesCbc, kSm4Cbc };
constexpr size_t kVectorBytes = 16;  // Of the initial vector, and of a tag.
constexpr size_t kLengthsAndVector = 8 + kVectorBytes;

struct Block {
  Mode mode;
  std::string_view tag;
  std::string_view vector;
  std::string_view text;
};

uint32_t WordAt(std::string_view bytes, size_t at) {
  uint32_t word = 0;
  if (at + sizeof word <= bytes.size()) std::memcpy(&word, bytes.data() + at, sizeof word);
  return word;
}

// The magic, maybe a tag, the length of the rest, and then the vector and the text, each after its length.
std::optional<Block> TakeBlock(std::string_view& bytes) {
  for (const size_t tag_bytes : {size_t{0}, kVectorBytes}) {
    const size_t start = 8 + tag_bytes;
    const size_t length = WordAt(bytes, start + 4 + kVectorBytes);
    if (!IsEncrypted(bytes) || WordAt(bytes, start) != kVectorBytes ||
        WordAt(bytes, start - 4) != kLengthsAndVector + length || start + kLengthsAndVector + length > bytes.size() ||
        length > INT32_MAX) {
      continue;
    }
    const Block block{static_cast<Mode>(bytes[0]), bytes.substr(4, tag_bytes), bytes.substr(start + 4, kVectorBytes),
                      bytes.substr(start + kLengthsAndVector, length)};
    bytes.remove_prefix(start + kLengthsAndVector + length);
    return block;
  }
  return std::nullopt;
}

using Context = std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)>;

unsigned char* Bytes(std::string_view text) { return reinterpret_cast<unsigned char*>(const_cast<char*>(text.data())); }

// Null if the mode has no key of that length. GCM takes the first 12 bytes of the vector, which is OpenSSL's default.
const EVP_CIPHER* FindCipher(Mode mode, std::string_view key) {
  const std::string name =
      mode == kSm4Cbc ? "SM4-CBC" : absl::StrCat("AES-", 8 * key.size(), mode == kAesGcm ? "-GCM" : "-CBC");
  const EVP_CIPHER* cipher = EVP_get_cipherbyname(name.c_str());
  return cipher != nullptr && EVP_CIPHER_get_key_length(cipher) == std::ssize(key) ? cipher : nullptr;
}

// Decrypts one block onto the end of `plain`. Returns false if its tag or its padding shows that the key is wrong.
bool Append(const Block& block, Mode mode, std::string_view key, std::string& plain) {
  const EVP_CIPHER* cipher = FindCipher(mode, key);
  if (cipher == nullptr) return false;
  const Context context(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  const size_t start = plain.size();
  plain.resize(start + block.text.size() + kVectorBytes);
  int count = 0;
  int rest = 0;
  bool ok = EVP_DecryptInit_ex(context.get(), cipher, nullptr, Bytes(key), Bytes(block.vector)) == 1 &&
            EVP_DecryptUpdate(context.get(), Bytes(plain) + start, &count, Bytes(block.text),
                              static_cast<int>(block.text.size())) == 1;
  if (ok && !block.tag.empty()) {
    ok = EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_SET_TAG, kVectorBytes, Bytes(block.tag)) == 1;
  }
  if (ok && (mode != kAesGcm || !block.tag.empty())) {
    ok = EVP_DecryptFinal_ex(context.get(), Bytes(plain) + start + count, &rest) == 1;
  }
  plain.resize(ok ? start + count + rest : start);
  return ok;
}

std::string Word(size_t value) {
  const auto word = static_cast<uint32_t>(value);
  return {reinterpret_cast<const char*>(&word), sizeof word};
}

bool AppendEncrypted(std::string_view plain, std::string_view key, std::string& blocks) {
  const Context context(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free);
  std::string vector(kVectorBytes, '\0');
  std::string tag(kVectorBytes, '\0');
  std::string text(plain.size(), '\0');
  int count = 0;
  const bool ok =
      RAND_bytes(Bytes(vector), kVectorBytes) == 1 &&
      EVP_EncryptInit_ex(context.get(), FindCipher(kAesGcm, key), nullptr, Bytes(key), Bytes(vector)) == 1 &&
      EVP_EncryptUpdate(context.get(), Bytes(text), &count, Bytes(plain), static_cast<int>(plain.size())) == 1 &&
      EVP_EncryptFinal_ex(context.get(), Bytes(text) + count, &count) == 1 &&
      EVP_CIPHER_CTX_ctrl(context.get(), EVP_CTRL_GCM_GET_TAG, kVectorBytes, Bytes(tag)) == 1;
  blocks += static_cast<char>(kAesGcm);
  absl::StrAppend(&blocks, kMagicEnd, tag, Word(kLengthsAndVector + text.size()), Word(kVectorBytes), vector,
                  Word(text.size()), text);
  return ok;
}

// Releases before 1.7 write neither a tag nor the mode, so only the result can confirm the key and the mode.
bool LooksRight(std::string_view plain) {
  return plain.starts_with('\x0A') || plain.starts_with(std::string_view("\1\0\0\0", 4));
}

}  // namespace

std::string_view CrcTrailer(std::string_view bytes) {
  constexpr std::string_view kMark = "crc_num";
  constexpr size_t kTrailerBytes = kMark.size() + 10;
  if (bytes.size() < kTrailerBytes) return {};
  const std::string_view trailer = bytes.substr(bytes.size() - kTrailerBytes);
  return trailer.starts_with(kMark) ? trailer : std::string_view();
}

bool IsEncrypted(std::string_view bytes) {
  return bytes.size() >= 4 && bytes.substr(1).starts_with(kMagicEnd) &&
         static_cast<uint8_t>(bytes[0] - kAesGcm) <= kSm4Cbc - kAesGcm;
}

Checked<std::string> Decrypt(std::string_view bytes, std::string_view key) {
  bytes.remove_suffix(CrcTrailer(bytes).size());
  std::vector<Block> blocks;
  while (!bytes.empty()) {
    const std::optional<Block> block = TakeBlock(bytes);
    if (!block) {
      return Diagnostic{Code::kMalformedFile, "the encrypted file is cut short or damaged"}.Help("copy it again");
    }
    blocks.push_back(*block);
  }
  const bool ambiguous = blocks[0].mode == kAesGcm && blocks[0].tag.empty();
  for (const Mode mode : ambiguous ? std::vector{kAesCbc, kAesGcm} : std::vector{blocks[0].mode}) {
    std::string plain;
    const bool whole = std::ranges::all_of(blocks, [&](const Block& block) { return Append(block, mode, key, plain); });
    if (whole && (!blocks[0].tag.empty() || LooksRight(plain))) return plain;
  }
  return Diagnostic{Code::kWrongKey, "the key does not decrypt this file"}.Help(
      "check the key file; if it is right, this file is damaged");
}

std::optional<std::string> Encrypt(std::string_view plain, std::string_view key) {
  constexpr size_t kLargestBlock = size_t{64} << 20;  // That MindSpore reads.
  std::string blocks;
  for (size_t start = 0; start < plain.size(); start += kLargestBlock) {
    if (!AppendEncrypted(plain.substr(start, kLargestBlock), key, blocks)) return std::nullopt;
  }
  return blocks;
}

}  // namespace fgc
