// From a model's file to a package.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "backends/package/files.h"
#include "tools/driver/model.h"

namespace fgc {

// What decides a package's files, beside the model and the CodeOptions. Every field is part of its key in the cache.
struct PackageSettings {
  std::string name;  // The default comes from the model's.
  std::string cpu;
  package::Form form = package::Form::kLibraries;
};

std::string CacheKeyOf(const PackageSettings& settings);

struct PackageOptions {
  PackageSettings settings;
  std::string folder;             // With none, the package is kept in the cache.
  std::optional<int> descriptor;  // Takes a loadable package, in place of any folder.
  // Makes the module to package from the model's graph, in place of the model as it is. It is never cached.
  std::function<Checked<Module>(Module graph)> derive;
};

struct Packaged {
  std::string folder;
  std::string name;
  package::Installed installed;
};

// How a result nests its tensors and numbers, in JSON.
std::string StructureOf(const Abstract& result);

std::optional<Packaged> MakePackage(const std::string& path, const ModelOptions& model, const PackageOptions& options,
                                    Diagnostics& diagnostics);

}  // namespace fgc
