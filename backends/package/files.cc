#include "backends/package/files.h"

#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "backends/package/checksum.h"
#include "backends/package/support/fgc_api.h"
#include "compiler/frontend/safetensors.h"

namespace fgc::package {
namespace {

namespace fs = std::filesystem;
using Files = std::map<std::string, std::string>;

constexpr std::string_view kPkgConfig = R"(prefix=$${pcfiledir}
weights=$${prefix}/$0.weights

Name: $0
Description: A model compiled by fgc
Version: $1
Cflags: -I$${prefix}
Libs: -L$${prefix} -Wl,-rpath,$${prefix} -l$0
Libs.private: $2
)";

constexpr std::string_view kCmakeConfig = R"(# For find_package($0). It defines $0::$0, $0::static and $0_WEIGHTS.
set($0_WEIGHTS "$${CMAKE_CURRENT_LIST_DIR}/$0.weights")
if(NOT TARGET $0::$0)
  add_library($0::$0 SHARED IMPORTED)
  add_library($0::static STATIC IMPORTED)
  set_target_properties($0::$0 PROPERTIES IMPORTED_LOCATION "$${CMAKE_CURRENT_LIST_DIR}/lib$0.so" IMPORTED_SONAME lib$0.so)
  set_target_properties($0::static PROPERTIES IMPORTED_LOCATION "$${CMAKE_CURRENT_LIST_DIR}/lib$0.a"
                                              INTERFACE_LINK_LIBRARIES "$1")
  set_target_properties($0::$0 $0::static PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "$${CMAKE_CURRENT_LIST_DIR}")
endif()
)";

constexpr std::string_view kCmakeProject = R"(cmake_minimum_required(VERSION 3.13)
project($0 $2)

$1
add_executable($0_example example.c)
target_link_libraries($0_example $0::$0)
)";

constexpr std::string_view kCmakeSources = R"(add_library($0)
add_library($0::$0 ALIAS $0)
target_include_directories($0 INTERFACE "$${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries($0 PRIVATE $3)
target_compile_options($0 PRIVATE "$$<$$<COMPILE_LANGUAGE:C>:$1>")
$2)";

std::vector<std::string> FlagsOf(const native::Unit& unit) {
  std::vector<std::string> flags = unit.flags;
  flags.emplace_back(unit.optimised ? "-O2" : "-O0");
  return flags;
}

// What a program that links the package's code must also link. One for a GPU needs the toolkit's folder of libraries.
std::vector<std::string> Dependencies(const Contents& contents) {
  std::vector<std::string> flags;
  if (const std::optional<Device>& device = contents.targets[0].device; device && !device->simulated) {
    flags = contents.libraries();
    flags.insert(flags.end(), {"-lcudart_static", "-lstdc++", "-ldl", "-lrt"});
  }
  flags.insert(flags.end(), {"-lm", "-pthread"});
  return flags;
}

// Adds each unit's source, and a CMakeLists.txt that compiles it with the flags that fgc would use.
void AddSources(const Contents& contents, const Sources& sources, Files& files) {
  const std::string& name = contents.name;
  const std::optional<Device>& device = contents.targets[0].device;
  std::string lines;
  for (const native::Unit& unit : sources.units) {
    const std::string file = absl::StrCat(unit.name, unit.extension());
    files[file] = unit.text;
    absl::SubstituteAndAppend(&lines, "target_sources($0 PRIVATE $1)\n", name, file);
    const std::string flags = unit.is_cuda ? std::string(native::kNoFusionOnDevice) : absl::StrJoin(FlagsOf(unit), " ");
    absl::SubstituteAndAppend(&lines, "set_property(SOURCE $0 PROPERTY COMPILE_OPTIONS $1)\n", file, flags);
  }
  if (device) {
    absl::SubstituteAndAppend(&lines,
                              "set_target_properties($0 PROPERTIES CUDA_ARCHITECTURES \"$1\" CUDA_STANDARD 17)\n"
                              "target_include_directories($0 PRIVATE $${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})\n",
                              name, absl::StrJoin(device->architectures, ";"));
  }
  const std::string library = absl::Substitute(kCmakeSources, name, absl::StrJoin(native::kLanguageFlags, ";"), lines,
                                               absl::StrJoin(Dependencies(contents), " "));
  files[std::string(kCmakeLists)] = absl::Substitute(kCmakeProject, name, library, device ? "C CXX CUDA" : "C");
}

// Compiles the shared library and, unless the package is only to be loaded, the static one and the files that find
// both.
Checked<> AddLibraries(const Contents& contents, const Sources& sources, Form form, const NativeOptions& options,
                       bool off_disk, Files& files) {
  const std::string& name = contents.name;
  Target common = contents.targets[0];
  common.compiler_flags.clear();
  const native::Toolchain toolchain = FGC_TRY(FindToolchain(options.code.compiler, common));
  native::Cache cache(options.cache_folder);
  if (off_disk) cache.KeepOffDisk();
  const std::vector<native::Object> objects = FGC_TRY(toolchain.CompileObjects(sources.units, cache, options.progress));
  const std::string shared = LibraryName(name);
  files[shared] = FGC_TRY(toolchain.Link(objects, contents.libraries(),
                                         {"-s", "-Bsymbolic", "-zdefs", "-znoexecstack", "-soname=" + shared}));
  if (form == Form::kLoadable) return {};
  files[absl::StrCat("lib", name, ".a")] = FGC_TRY(toolchain.Archive(objects));
  files[name + ".pc"] = absl::Substitute(kPkgConfig, name, FGC_API_VERSION, absl::StrJoin(Dependencies(contents), " "));
  files[name + "Config.cmake"] = absl::Substitute(kCmakeConfig, name, absl::StrJoin(Dependencies(contents), ";"));
  files[std::string(kCmakeLists)] = absl::Substitute(
      kCmakeProject, name,
      absl::Substitute("find_package($0 REQUIRED PATHS \"$${CMAKE_CURRENT_SOURCE_DIR}\" NO_DEFAULT_PATH)\n", name),
      "C");
  return {};
}

// All but the weights and the manifest.
Checked<Files> MakeCode(const Contents& contents, Form form, const NativeOptions& options, bool off_disk) {
  const Sources sources = WriteSources(contents);
  Files files;
  if (form != Form::kLoadable) {
    files = {{contents.name + ".h", sources.header}, {std::string(kExample), sources.example}};
  }
  if (form == Form::kSource) {
    AddSources(contents, sources, files);
  } else {
    FGC_TRY(AddLibraries(contents, sources, form, options, off_disk, files));
  }
  return files;
}

Checksums ChecksumsOf(const Contents& contents, const Files& code) {
  Checksums checksums{{WeightsName(contents.name), contents.weights_checksum}};
  for (const auto& [name, bytes] : code) checksums[name] = Checksum(bytes);
  return checksums;
}

}  // namespace

Checked<Installed> WritePackage(const Contents& contents, Form form, const Destination& destination,
                                const NativeOptions& options, bool off_disk) {
  const Files code = FGC_TRY(MakeCode(contents, form, options, off_disk));
  Checksums checksums = ChecksumsOf(contents, code);
  Installer installer(destination);
  const fs::path staging = FGC_TRY(installer.Begin());
  FGC_TRY(WriteFile(staging / WeightsName(contents.name), contents.WeightsFile()));
  for (const auto& [name, bytes] : code) FGC_TRY(WriteFile(staging / name, bytes));
  if (!contents.unwritten.empty()) {
    FGC_TRY(WriteSafetensors(staging / kUnwrittenWeights, contents.unwritten));
    const File written = FGC_TRY(MappedFile::Open(staging / kUnwrittenWeights));
    checksums.emplace(kUnwrittenWeights, Checksum(written->bytes()));
  }
  const size_t library_bytes = form == Form::kSource ? 0 : code.at(LibraryName(contents.name)).size();
  FGC_TRY(WriteFile(staging / kManifest, ManifestText(contents, std::move(checksums), library_bytes)));
  return installer.Finish();
}

Checked<> SendPackage(const Contents& contents, int descriptor, const NativeOptions& options, bool off_disk) {
  const Files code = FGC_TRY(MakeCode(contents, Form::kLoadable, options, off_disk));
  const std::string& library = code.at(LibraryName(contents.name));
  const std::string manifest = ManifestText(contents, ChecksumsOf(contents, code), library.size());
  FGC_TRY(SendToCaller(descriptor, absl::StrCat(manifest.size(), "\n", manifest, library)));
  for (const std::string_view part : contents.WeightsFile()) FGC_TRY(SendToCaller(descriptor, part));
  return {};
}

}  // namespace fgc::package
