#include "backends/package/files.h"

#include <filesystem>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "backends/package/loader.h"
#include "backends/package/support/fgc_api.h"
#include "compiler/frontend/safetensors.h"
#include "nlohmann/json.hpp"

namespace fgc::package {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;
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
  files["CMakeLists.txt"] = absl::Substitute(kCmakeProject, name, library, device ? "C CXX CUDA" : "C");
}

Checked<> AddLibraries(const Contents& contents, const Sources& sources, Form form, const NativeOptions& options,
                       bool off_disk, Files& files) {
  const std::string& name = contents.name;
  Target common = contents.targets[0];
  common.compiler_flags.clear();
  const native::Toolchain toolchain = FGC_TRY(FindToolchain(options.compiler, common));
  native::Cache cache(options.cache_folder);
  if (off_disk) cache.KeepOffDisk();
  const std::vector<native::Object> objects = FGC_TRY(toolchain.CompileObjects(sources.units, cache, options.progress));
  const std::string shared = absl::StrCat("lib", name, ".so");
  files[shared] = FGC_TRY(toolchain.Link(objects, contents.libraries(),
                                         {"-s", "-Bsymbolic", "-zdefs", "-znoexecstack", "-soname=" + shared}));
  if (form == Form::kLoadable) return {};
  files[absl::StrCat("lib", name, ".a")] = FGC_TRY(toolchain.Archive(objects));
  files[name + ".pc"] = absl::Substitute(kPkgConfig, name, FGC_API_VERSION, absl::StrJoin(Dependencies(contents), " "));
  files[name + "Config.cmake"] = absl::Substitute(kCmakeConfig, name, absl::StrJoin(Dependencies(contents), ";"));
  files["CMakeLists.txt"] = absl::Substitute(
      kCmakeProject, name,
      absl::Substitute("find_package($0 REQUIRED PATHS \"$${CMAKE_CURRENT_SOURCE_DIR}\" NO_DEFAULT_PATH)\n", name),
      "C");
  return {};
}

Json Describe(const Type& type, Json json = Json::object()) {
  json["dtype"] = Name(type.dtype);
  json["shape"] = type.kind == Type::Kind::kUnranked ? Json() : Json::array();
  for (const Dim dim : type.shape) json["shape"].push_back(dim.is_static() ? Json(dim.size) : Json());
  return json;
}

std::string ManifestText(const Contents& contents, const std::vector<std::string>& files, size_t library_bytes) {
  Json manifest{{"format", kFormat},
                {"name", contents.name},
                {"api_version", FGC_API_VERSION},
                {"architecture", contents.targets[0].architecture}};
  for (const Target& target : contents.targets) manifest["cpus"].push_back(target.name);
  for (const char* list : {"inputs", "results", "state"}) manifest[list] = Json::array();
  for (const auto& [name, type] : contents.inputs) manifest["inputs"].push_back(Describe(type, {{"name", name}}));
  for (const Type& type : contents.results()) manifest["results"].push_back(Describe(type));
  for (const auto& [name, tensor] : contents.state)
    manifest["state"].push_back(Describe(Type::Of(tensor), {{"name", name}}));
  manifest["structure"] = Json::parse(contents.structure);
  manifest["library_bytes"] = library_bytes;
  manifest["files"] = files;
  return manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

Checked<> RequireRoomFor(const std::string& folder) {
  std::error_code error;
  if (!fs::is_directory(folder, error) || fs::is_empty(folder, error) || ReadManifest(folder).ok()) return {};
  return Diagnostic{Code::kWrongUsage, "the folder holds other files than a package, which this could overwrite"}
      .InFile(folder)
      .Help("name a new folder");
}

// All is written aside first, so a failure leaves an earlier package as it was.
// A program that has the earlier one open keeps it.
Checked<std::vector<std::string>> WritePackage(const Contents& contents, Form form, const std::string& folder,
                                               const NativeOptions& options, bool off_disk) {
  const Sources sources = WriteSources(contents);
  Files files;
  if (form != Form::kLoadable) files = {{contents.name + ".h", sources.header}, {"example.c", sources.example}};
  if (form == Form::kSource) AddSources(contents, sources, files);
  if (form != Form::kSource) FGC_TRY(AddLibraries(contents, sources, form, options, off_disk, files));
  std::vector<std::string> names{contents.name + ".weights"};
  for (const auto& [name, text] : files) names.push_back(name);
  if (!contents.unwritten.empty()) names.emplace_back(kUnwrittenWeights);
  names.emplace_back(kManifest);
  files[names.back()] = ManifestText(
      contents, names, form == Form::kSource ? 0 : files.at(absl::StrCat("lib", contents.name, ".so")).size());

  FGC_TRY(CreateFolder(folder));
  const std::unique_ptr<ScratchFolder> aside = FGC_TRY(ScratchFolder::Create(folder));
  FGC_TRY(WriteFile(fs::path(aside->path()) / names[0], contents.WeightsFile()));
  for (const auto& [name, text] : files) FGC_TRY(WriteFile(fs::path(aside->path()) / name, text));
  if (!contents.unwritten.empty())
    FGC_TRY(WriteSafetensors(fs::path(aside->path()) / kUnwrittenWeights, contents.unwritten));
  Checked<Manifest> earlier = ReadManifest(folder);
  std::error_code error;
  for (const std::string& name : names) {
    fs::rename(fs::path(aside->path()) / name, fs::path(folder) / name, error);
    if (error)
      return Diagnostic{Code::kUnwritableFile, "cannot write here: " + error.message()}
          .InFile(fs::path(folder) / name)
          .Help("check the folder's permissions");
  }
  for (const std::string& name : earlier.ok() ? earlier->files : std::vector<std::string>{}) {
    if (std::ranges::count(names, name) == 0 && name.find('/') == std::string::npos)
      fs::remove(fs::path(folder) / name, error);
  }
  return names;
}

}  // namespace fgc::package
