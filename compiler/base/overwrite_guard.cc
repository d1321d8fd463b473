#include "compiler/base/overwrite_guard.h"

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <mutex>

#include "absl/strings/str_cat.h"

namespace fgc {
namespace {

namespace fs = std::filesystem;

// A file that does not exist yet goes by its full path. Empty for all that is exempt.
std::string IdentityOf(const std::string& path) {
  if (path.empty()) return {};
  struct stat facts{};
  if (stat(path.c_str(), &facts) == 0) {
    return S_ISREG(facts.st_mode) ? absl::StrCat(facts.st_dev, ":", facts.st_ino) : "";
  }
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

using Paths = std::map<std::string, std::string>;  // By identity.

Paths ByIdentity(std::span<const std::string> paths) {
  Paths found;
  for (const std::string& path : paths) found.emplace(IdentityOf(path), path);
  found.erase("");
  return found;
}

// The number of a file that has been replaced may go to another, so a match is confirmed.
const std::string* Find(const Paths& paths, const std::string& path) {
  if (paths.empty()) return nullptr;
  const auto found = paths.find(IdentityOf(path));
  return found != paths.end() && IdentityOf(found->second) == found->first ? &found->second : nullptr;
}

Diagnostic Clash(const std::string& output, std::string_view role, const std::string& other) {
  const std::string alias = other == output ? "" : absl::StrCat(", as `", other, "`");
  return Diagnostic{Code::kWrongUsage, absl::StrCat("this file is also ", role, alias, ", and would be overwritten")}
      .InFile(output)
      .Help("give each output a name of its own");
}

struct Reservations {
  std::mutex mutex;
  Paths outputs;
  Paths named_inputs;
  Paths refused_inputs;
};

Reservations& Reserved() {
  static Reservations& reservations = *new Reservations();
  return reservations;
}

}  // namespace

Checked<> RequireApart(std::span<const std::string> outputs, std::span<const std::string> inputs) {
  const Paths read = ByIdentity(inputs);
  Paths written;
  for (const std::string& output : outputs) {
    if (const std::string* input = Find(read, output)) return Clash(output, "an input", *input);
    if (const std::string* other = Find(written, output)) return Clash(output, "another output", *other);
    written.merge(ByIdentity({&output, 1}));
  }
  return {};
}

void ReserveOutputs(std::span<const std::string> outputs, std::span<const std::string> inputs) {
  const std::scoped_lock lock(Reserved().mutex);
  Reserved().outputs = ByIdentity(outputs);
  Reserved().named_inputs = ByIdentity(inputs);
}

Checked<> AdmitInput(const std::string& path) {
  const std::scoped_lock lock(Reserved().mutex);
  const std::string* output = Find(Reserved().outputs, path);
  if (output == nullptr) return {};
  Reserved().refused_inputs.merge(ByIdentity({&path, 1}));
  return Clash(*output, "an input", path);
}

Checked<> AdmitOutput(const std::string& path) {
  const std::scoped_lock lock(Reserved().mutex);
  if (const std::string* input = Find(Reserved().refused_inputs, path)) return Clash(path, "an input", *input);
  return {};
}

bool IsNamedInput(const std::string& path) {
  const std::scoped_lock lock(Reserved().mutex);
  return Find(Reserved().named_inputs, path) != nullptr;
}

}  // namespace fgc
