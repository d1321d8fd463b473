#include "tests/fuzz/readers.h"

#include <algorithm>
#include <array>
#include <string>
#include <tuple>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "backends/package/contents.h"
#include "backends/package/loader.h"
#include "compiler/base/hash.h"
#include "compiler/base/numpy.h"
#include "compiler/frontend/server_slices.h"
#include "tools/driver/checks.h"
#include "tools/driver/render.h"
#include "tools/driver/weights.h"
#include "tools/train/boost_config.h"

namespace fgc::fuzz {
namespace {

const std::string& Folder() {
  static const std::unique_ptr<ScratchFolder> folder = *ScratchFolder::Create();
  return folder->path();
}

std::string Save(std::string_view name, std::string_view bytes) {
  std::string path = absl::StrCat(Folder(), "/", name);
  CHECK(WriteScratchFile(path, bytes).ok());
  return path;
}

// All that `fgc check --cost` does: a model goes through the specializer, the lowering and the lints.
void CheckFile(std::string_view name, std::string_view bytes) {
  Gathered gathered;
  if (!AddPath(Save(name, bytes), gathered).ok()) return;
  const CheckOptions options{.source_folders = {Folder()}, .measures_cost = true};
  const Diagnostics found = Check(std::move(gathered), {}, options, [](std::string_view) {}).diagnostics;
  for (const Diagnostic& diagnostic : found) {
    CHECK_EQ(RenderText(diagnostic, false).find('\x1B'), std::string::npos) << "the file could command a terminal";
  }
}

void CheckInput(std::string_view bytes) { CheckFile("input", bytes); }
void CheckScript(std::string_view bytes) { CheckFile("input.py", bytes); }
void CheckNotebook(std::string_view bytes) { CheckFile("input.ipynb", bytes); }

void CheckSettings(std::string_view bytes) {
  Save("settings.yaml", bytes);
  CheckScript(R"(import yaml
from mindspore import nn
for name, value in yaml.safe_load(open("settings.yaml")).items():
    nn.Dense(value, len(name))
)");
}

// A tensor is often a range of its file, so a wrong size shows only when it is read.
void ReadElements(const NamedTensors& tensors) {
  for (const NamedTensor& item : tensors) ContentHash({std::string(item.tensor.bytes())});
}

void ReadAsWeights(std::string_view bytes) {
  Checked<Checkpoint> checkpoint = ReadWeights(*MappedFile::InMemory({&bytes, 1}));
  if (checkpoint.ok()) ReadElements(checkpoint->tensors);
}

// The input is a server's slice. The main file lists whatever it gives as its checksum, and nothing is verified.
void ReadAsSlice(std::string_view bytes) {
  CHECK(CreateFolder(Folder() + "/run.slices").ok());
  Save("run.slices/server-0.ckpt", bytes);
  Save("run.slices/server-1.ckpt", bytes);
  const std::string checksum(bytes.substr(bytes.size() - std::min<size_t>(bytes.size(), kSliceChecksumBytes)));
  CHECK(WriteCheckpoint(Folder() + "/run.ckpt", std::array{ListSlices(checksum + checksum)}).ok());
  Opener opener;
  Checked<Checkpoint> read = ReadWithSlices(*opener.Open(Folder() + "/run.ckpt"), opener, /*verifies=*/false);
  if (!read.ok()) return;
  for (const auto& [name, pieces] : read->pieces) ReadElements({{name, *pieces.Join()}});
}

void ReadAsBoostConfig(std::string_view bytes) {
  train::TrainOptions options{.boost_level = train::BoostLevel::kO2};
  std::ignore = train::ResolveBoost(bytes, options);
}

void ReadAsArrays(std::string_view bytes) {
  Checked<NamedTensors> arrays = ReadNumpy(*MappedFile::InMemory({&bytes, 1}));
  if (arrays.ok()) ReadElements(*arrays);
}

void ReadAsManifest(std::string_view bytes) {
  Save(package::kManifest, bytes);
  std::ignore = package::ReadManifest(Folder());
}

// `check` tells a file's kind from its contents, so the first four readers differ only in their seeds.
constexpr auto kReaders = std::to_array<Reader>({
    {"mindir", CheckInput, true},
    {"text", CheckInput},
    {"dump", CheckInput},
    {"log", CheckInput},
    {"script", CheckScript},
    {"notebook", CheckNotebook},
    {"settings", CheckSettings},
    {"checkpoint", ReadAsWeights, true},
    {"slice", ReadAsSlice},
    {"boost", ReadAsBoostConfig},
    {"numpy", ReadAsArrays},
    {"manifest", ReadAsManifest},
});

}  // namespace

std::span<const Reader> Readers() { return kReaders; }

}  // namespace fgc::fuzz
