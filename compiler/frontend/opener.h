// Opens the files that one model is made from, decrypting those that need it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "compiler/base/file.h"

namespace fgc {

class Opener {
 public:
  explicit Opener(std::string key = {}) : key_(std::move(key)) {}
  // With no key file, an encrypted file is refused.
  static Checked<Opener> Create(const std::string& key_file);

  // Files are copied into memory for as long as they come to no more than this, and the rest are mapped.
  void CopyUpTo(int64_t bytes) { bytes_to_copy_ = bytes; }
  // A model then has only the types of its weights, whose elements lie with the caller.
  void ElideWeights() { elides_weights_ = true; }

  // A path that was opened before gives the same file, whatever is there now.
  Checked<File> Open(const std::string& path);
  // A file that a model names. It must lie in that model's folder.
  Checked<File> OpenBeside(const std::string& model, const std::string& relative);

  const std::vector<File>& opened() const { return opened_; }
  bool has_decrypted() const { return has_decrypted_; }
  bool elides_weights() const { return elides_weights_; }
  const std::string& key() const { return key_; }

 private:
  std::string key_;
  std::vector<File> opened_;
  int64_t bytes_to_copy_ = 0;
  bool has_decrypted_ = false;
  bool elides_weights_ = false;
};

}  // namespace fgc
