#include "backends/package/manifest.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "backends/package/c_text.h"
#include "backends/package/checksum.h"
#include "backends/package/support/fgc_api.h"
#include "compiler/base/file.h"
#include "nlohmann/json.hpp"

namespace fgc::package {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

// The manifest's own checksum is that of its text with this in the checksum's place.
constexpr std::string_view kBlankChecksum = "0000000000000000";

constexpr auto kEncodingFields = std::to_array<std::pair<const char*, Ints Encodings::*>>({
    {"complex_inputs", &Encodings::complex_inputs},
    {"complex_results", &Encodings::complex_results},
    {"list_results", &Encodings::list_results},
});

Json Describe(const Type& type, Json json = Json::object()) {
  json["dtype"] = Name(type.dtype);
  json["shape"] = type.kind == Type::Kind::kUnranked ? Json() : Json::array();
  for (const Dim dim : type.shape) json["shape"].push_back(dim.is_static() ? Json(dim.size) : Json());
  return json;
}

std::string TextOf(const Json& json) { return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

bool IsText(const nlohmann::json& item) { return item.is_string(); }

bool IsFileName(const nlohmann::json& item) {
  return item.is_string() && !absl::StrContains(item.get<std::string>(), '/');
}

bool IsWeightsFile(const fs::path& path) {
  if (path.extension() != ".weights") return false;
  Checked<File> file = MappedFile::Open(path);
  return file.ok() && (*file)->bytes().starts_with(kWeightsMark);
}

}  // namespace

bool Manifest::Records(const std::string& file, std::string_view contents) const {
  const auto found = checksums.find(file);
  if (found == checksums.end()) return false;
  const std::string& recorded = found->second;
  if (file != kManifest) return Checksum(contents) == recorded;
  return Checksum(absl::StrReplaceAll(contents, {{recorded, kBlankChecksum}})) == recorded;
}

std::string ManifestText(const Contents& contents, Checksums checksums, size_t library_bytes) {
  Json manifest{{"format", kFormat},
                {"name", contents.name},
                {"api_version", FGC_API_VERSION},
                {"architecture", contents.targets[0].architecture}};
  for (const Target& target : contents.targets) manifest["cpus"].push_back(target.name);
  for (const char* list : {"inputs", "results", "state"}) manifest[list] = Json::array();
  for (const auto& [name, type] : contents.inputs) manifest["inputs"].push_back(Describe(type, {{"name", name}}));
  for (const Type& type : contents.results()) manifest["results"].push_back(Describe(type));
  for (const auto& [name, tensor] : contents.state) {
    manifest["state"].push_back(Describe(Type::Of(tensor), {{"name", name}}));
  }
  for (const auto& [key, positions] : kEncodingFields) {
    if (!(contents.encodings.*positions).empty()) manifest[key] = contents.encodings.*positions;
  }
  manifest["structure"] = Json::parse(contents.structure);
  if (!contents.accuracy.empty()) manifest["accuracy"] = contents.accuracy;
  manifest["library_bytes"] = library_bytes;
  manifest["weights_bytes"] = contents.weights_bytes;
  manifest["files"] = Json::array({WeightsName(contents.name)});
  for (const auto& [name, checksum] : checksums) {
    if (name != WeightsName(contents.name)) manifest["files"].push_back(name);
  }
  manifest["files"].push_back(kManifest);
  checksums.emplace(kManifest, kBlankChecksum);
  manifest["xxh64"] = checksums;
  const std::string own = Checksum(TextOf(manifest));
  manifest["xxh64"][kManifest] = own;
  return TextOf(manifest);
}

// The manifest may hold anything, so its size and depth are bounded, and each field's type is checked before it is
// used.
Checked<Manifest> ReadManifest(const std::string& folder) {
  constexpr size_t kLargest = size_t{1} << 26;
  const std::string path = fs::path(folder) / kManifest;
  Checked<File> file = MappedFile::Open(path);
  if (!file.ok()) {
    return Diagnostic{Code::kUnreadableFile, absl::StrCat("this is a folder with no ", kManifest, ", so not a package")}
        .InFile(folder)
        .Help("name the model's file, or what `fgc compile` wrote");
  }
  const auto shallow = [](int depth, auto, const auto&) { return depth < 3; };
  const nlohmann::json json = nlohmann::json::parse((*file)->bytes().substr(0, kLargest), shallow, false);
  const auto field = [&](const char* key) { return json.contains(key) ? json[key] : nlohmann::json(); };
  if (field("format").is_number() && field("format") > kFormat) {
    return Diagnostic{Code::kMalformedFile, "a later release of fgc wrote this package"}.InFile(path).Help(
        "use that release, or compile the model again");
  }
  // These two came together, so a manifest that has only one is damaged.
  const bool has_checksums = json.contains("xxh64") || json.contains("weights_bytes");
  const nlohmann::json checksums = has_checksums ? field("xxh64") : nlohmann::json::object();
  if (field("format") != kFormat || !IsText(field("name")) || !IsText(field("architecture")) ||
      !field("files").is_array() || !std::ranges::all_of(field("files"), IsFileName) || !checksums.is_object() ||
      !std::ranges::all_of(checksums, IsText) ||
      Identifier(json["name"].get<std::string>()) != json["name"].get<std::string>()) {
    return Diagnostic{Code::kMalformedFile, "this is not the manifest of a package"}.InFile(path).Help(
        "compile the model again");
  }
  Manifest manifest{json["name"],
                    json["architecture"],
                    json["files"],
                    checksums.get<Checksums>(),
                    field("library_bytes").is_number() ? json["library_bytes"].get<double>() : 0,
                    IsText(field("accuracy")) ? json["accuracy"].get<std::string>() : ""};
  for (const auto& [key, positions] : kEncodingFields) {
    if (!json.contains(key)) continue;
    // The library cannot confirm these, and wrong ones would misread its tensors.
    if (!manifest.Records(std::string(kManifest), (*file)->bytes())) {
      return Diagnostic{Code::kMalformedFile, "the manifest does not match its checksum"}.InFile(path).Help(
          "copy or compile the package again");
    }
    json[key].get_to(manifest.encodings.*positions);
  }
  return manifest;
}

bool HoldsPackage(const std::string& folder) {
  std::error_code error;
  if (!fs::is_regular_file(fs::path(folder) / kManifest, error)) return false;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (IsWeightsFile(entry->path())) return true;
  }
  return ReadManifest(folder).ok();
}

}  // namespace fgc::package
