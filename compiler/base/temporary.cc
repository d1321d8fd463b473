#include "compiler/base/temporary.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <utility>

namespace fgc {
namespace {

// A signal handler reads this list, so it can have neither a mutex nor anything that allocates.
Temporary* newest = nullptr;
std::atomic_flag is_locked;

// Signals are blocked first, or a handler could wait for the thread that it has interrupted. Gives the earlier mask.
sigset_t Lock() {
  sigset_t all;
  sigset_t earlier;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &earlier);
  while (is_locked.test_and_set()) poll(nullptr, 0, 1);
  return earlier;
}

void Unlock(const sigset_t& mask) {
  is_locked.clear();
  pthread_sigmask(SIG_SETMASK, &mask, nullptr);
}

void Remove(int parent, const char* name);

void RemoveContents(int folder) {
  alignas(dirent64) std::array<char, 2048> entries{};
  for (ssize_t size = 0; (size = getdents64(folder, entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(entries.data() + at);
      if (const std::string_view name = entry->d_name; name != "." && name != "..") Remove(folder, entry->d_name);
      at += entry->d_reclen;
    }
  }
}

// By system calls alone. A compiler that is still running may add to a folder as it is emptied.
void Remove(int parent, const char* name) {
  constexpr int kMostAttempts = 4;
  if (unlinkat(parent, name, 0) == 0 || errno == ENOENT) return;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    const int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0) return;
    RemoveContents(folder);
    close(folder);
    if (unlinkat(parent, name, AT_REMOVEDIR) == 0) return;
  }
}

}  // namespace

Temporary::Temporary(std::string path) : path_(std::move(path)) {
  const sigset_t mask = Lock();
  next_ = std::exchange(newest, this);
  Unlock(mask);
}

Temporary::~Temporary() {
  Remove(AT_FDCWD, path_.c_str());
  const sigset_t mask = Lock();
  Temporary** link = &newest;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
  Unlock(mask);
}

void Temporary::RemoveAll() {
  Lock();
  for (const Temporary* each = newest; each != nullptr; each = each->next_) Remove(AT_FDCWD, each->path_.c_str());
}

}  // namespace fgc
