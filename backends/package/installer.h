// Puts a package in a folder that may hold an earlier one, the user's own files, or what an interrupted run left.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "backends/package/manifest.h"
#include "compiler/base/file.h"

namespace fgc::package {

struct Destination {
  std::string folder;
  bool is_in_cache = false;         // Then it is private, and a file that has changed is merely damaged.
  std::vector<std::string> inputs;  // The paths that the package is made from.
};

// A file that fgc did not write as it stood, and where it is now.
struct Preserved {
  std::string name;
  std::string now_named;
};

struct Installed {
  std::vector<std::string> files;
  std::vector<Preserved> preserved;
};

// Refuses a folder that holds anything but an earlier package, or the start of one.
Checked<> RequireRoomFor(const std::string& folder);

// The files are written aside first, so a failure leaves an earlier package as it was.
class Installer {
 public:
  explicit Installer(Destination destination) : destination_(std::move(destination)) {}
  Installer(const Installer&) = delete;
  Installer& operator=(const Installer&) = delete;
  ~Installer();

  // Gives the folder to write the package to.
  Checked<std::filesystem::path> Begin();
  // Moves that package into place.
  Checked<Installed> Finish();

 private:
  std::filesystem::path PathOf(std::string_view name) const;
  bool IsInput(const std::string& name) const;
  bool IsExpendable(const std::string& name) const;
  void RemoveObsolete(const Manifest& manifest) const;
  Checked<std::string> SetAside(const std::string& name) const;
  Checked<> MoveIn(const std::string& name) const;

  Destination destination_;
  int lock_ = -1;
  std::vector<Manifest> known_;  // Of each package whose files may be in the folder.
  std::unique_ptr<ScratchFolder> staging_;
};

}  // namespace fgc::package
