// Opens the files that one model is made from, decrypting those that need it.
#pragma once

#include <string>
#include <vector>

#include "compiler/base/file.h"

namespace fgc {

class Opener {
 public:
  // With no key file, an encrypted file is refused.
  static Checked<Opener> Create(const std::string& key_file);

  Checked<File> Open(const std::string& path);
  // A file that a model names. It must lie in that model's folder.
  Checked<File> OpenBeside(const std::string& model, const std::string& relative);

  const std::vector<File>& opened() const { return opened_; }
  bool has_decrypted() const { return has_decrypted_; }

 private:
  std::string key_;
  std::vector<File> opened_;
  bool has_decrypted_ = false;
};

}  // namespace fgc
