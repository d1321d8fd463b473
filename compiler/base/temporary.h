// Files and folders that must not outlast the process, even if a signal ends it.
#pragma once

#include <string>

namespace fgc {

// Removes whatever is at its path, with its contents, when it ends.
class Temporary {
 public:
  explicit Temporary(std::string path);
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;
  ~Temporary();

  const std::string& path() const { return path_; }

  // For a process that is about to die, and safe in a signal handler. From then on, a thread that makes or ends a
  // Temporary waits for ever.
  static void RemoveAll();

 private:
  std::string path_;
  Temporary* next_ = nullptr;
};

}  // namespace fgc
