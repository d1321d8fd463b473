// Reading files by mapping them, and writing them so that neither a reader nor a crash ever finds half of one.
#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "compiler/base/diagnostic.h"
#include "compiler/base/temporary.h"

namespace fgc {

// What errno says, in words.
std::string LastError();

class MappedFile;
using File = std::shared_ptr<const MappedFile>;

// A mapping shows what another program writes to the file in place, as `cp` and `mindspore.export` do. So whoever keeps
// one must copy it, or check that it is unchanged before trusting what was made from it.
class MappedFile {
 public:
  static Checked<File> Open(const std::string& path);

  // A file that never touches a disk. With no name, its path is one that this process can open.
  static Checked<File> InMemory(std::span<const std::string_view> parts, std::string name = {});

  // `opened` is nothing for a file in memory.
  MappedFile(std::string path, std::string_view bytes, int descriptor, std::optional<struct stat> opened = {});
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::string& path() const { return path_; }
  std::string_view bytes() const { return bytes_; }

  // Differs whenever the contents may, without reading them, provided that the file was settled when it was recorded.
  // Empty for a file that changed so lately that its time stamps might not move with another change.
  const std::string& identity() const { return identity_; }
  // Makes every later write move the time stamps, even one through a mapping that another program has open, such as a
  // `numpy.memmap`. Returns false where that cannot be done.
  bool Settle() const;

  // To rename another file over this one, or to delete it, is no change.
  Checked<> RequireUnchanged() const;
  // Copies a part of bytes(). What it gives is good if the file is unchanged afterwards.
  Checked<> Read(std::string_view part, std::byte* to) const;
  // A copy in memory, which no later change can reach.
  Checked<File> Snapshot() const;

 private:
  std::string path_;
  std::string_view bytes_;
  int descriptor_;
  std::optional<struct stat> opened_;
  std::string identity_;
};

// For as long as this file is open, no file is written unless it is unchanged.
File KeepWatch(File file);
Checked<> RequireWatchedUnchanged();

// Lets `write` fill a new file, which reaches the disk and then takes the place of the one that `path` leads to. If
// that is a pipe, a device or a stream of this process, it gets the contents instead. `write` returns why it failed, or
// nothing. With no `mode`, the file keeps the one that it had.
Checked<> ReplaceFile(const std::string& path, absl::FunctionRef<std::string(int descriptor)> write,
                      std::optional<mode_t> mode = {});
Checked<> WriteFile(const std::string& path, std::span<const std::string_view> parts, std::optional<mode_t> mode = {});
inline Checked<> WriteFile(const std::string& path, std::string_view text) { return WriteFile(path, {&text, 1}); }
// For a file in a ScratchFolder, which need not survive a crash.
Checked<> WriteScratchFile(const std::string& path, std::string_view text);

// The name of the file that ReplaceFile was writing, if this is the name of an unfinished one.
std::optional<std::string> TargetOfUnfinished(std::string_view name);
// Removes the unfinished files that killed writers have left beside these.
void RemoveUnfinished(std::span<const std::string> paths);

// The first of PATH.1.old, PATH.2.old and so on that is free.
std::string NameAside(const std::string& path);

// Whether the path leads to a pipe, a device or a stream of this process, which can only be added to.
bool IsStream(const std::string& path);
// Gives a descriptor that adds to a stream or to the end of a file, or -1 with the cause in errno.
int OpenForAppending(const std::string& path);
// Returns why it failed, or nothing.
std::string WriteAll(int descriptor, std::string_view bytes);
// Writes part of a compiled model to the file in memory that the Python module has opened for it.
Checked<> SendToCaller(int descriptor, std::string_view bytes);

Checked<> CreateFolder(const std::string& path);

// A new folder, removed with its contents when this object ends.
class ScratchFolder : public Temporary {
 public:
  using Temporary::Temporary;

  // Inside `parent`, or else the system's folder for temporary files.
  static Checked<std::unique_ptr<ScratchFolder>> Create(const std::string& parent = {});
};

}  // namespace fgc
