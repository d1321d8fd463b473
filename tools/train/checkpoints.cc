#include "tools/train/checkpoints.h"

#include <filesystem>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/base/overwrite_guard.h"
#include "compiler/frontend/server_slices.h"
#include "re2/re2.h"

namespace fgc::train {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kFormat = 1;
constexpr std::string_view kFormatName = "fgc.format";

// This file lies among a checkpoint's slices until the checkpoint is whole. Slices without it may belong to one that
// the user has renamed, so they are never cleared away.
fs::path MarkOfUnfinished(const std::string& checkpoint) { return fs::path(FolderOfSlices(checkpoint)) / "unfinished"; }

Checked<SavedRun> ReadWhole(const std::string& path, const std::string& key) {
  Opener opener(key);
  const Checkpoint read = FGC_TRY(ReadWithSlices(FGC_TRY(opener.Open(path)), opener));
  const NamedTensors& tensors = read.tensors;
  if (tensors.empty() || tensors.back().name != kChecksumName) {
    return Diagnostic{Code::kMalformedFile, "it is cut short, or fgc did not write it"};
  }
  SavedRun run{.path = path, .pieces = read.pieces};
  for (const auto& [name, tensor] : tensors) run.tensors[name] = tensor;
  return run;
}

std::vector<std::string> NamesIn(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

}  // namespace

Checked<> SavedRun::Join(const NamedTensors& wanted) {
  for (const NamedTensor& item : wanted) {
    if (const auto found = pieces.extract(item.name)) tensors[item.name] = FGC_TRY(found.mapped().Join());
  }
  return {};
}

Checked<Checkpoints> Checkpoints::Open(const CheckpointOptions& options) {
  Checkpoints checkpoints;
  checkpoints.options_ = options;
  if (!options.regular()) return checkpoints;
  if (!options.folder.empty()) FGC_TRY(CreateFolder(options.folder));
  const std::vector<std::string> earlier = checkpoints.List();
  if (!options.resume && !earlier.empty()) {
    return Diagnostic{Code::kWrongUsage, "an earlier run has left checkpoints here"}
        .InFile(earlier[0])
        .Help("pass --resume to go on from them, or choose another --checkpoint-dir or --checkpoint-prefix");
  }
  // A run that was killed while it wrote leaves its temporary file, or slices that no checkpoint lists.
  std::vector<std::string> unfinished;
  for (const std::string& name : NamesIn(options.folder)) {
    const std::optional<std::string> target = TargetOfUnfinished(name);
    if (target && checkpoints.ParseName(*target)) unfinished.push_back(fs::path(options.folder) / *target);
    const fs::path owner = (fs::path(options.folder) / name).replace_extension(".ckpt");
    std::error_code ignored;
    if (name.ends_with(kSlicesSuffix) && checkpoints.ParseName(owner.filename().string()) &&
        !fs::exists(owner, ignored) && fs::exists(MarkOfUnfinished(owner), ignored)) {
      fs::remove_all(FolderOfSlices(owner), ignored);
    }
  }
  RemoveUnfinished(unfinished);
  return checkpoints;
}

std::string Checkpoints::PathFor(int64_t epoch, int64_t step) const {
  return fs::path(options_.folder) / absl::StrCat(options_.prefix, "-", epoch, "_", step, ".ckpt");
}

std::optional<Checkpoints::EpochAndStep> Checkpoints::ParseName(std::string_view name) const {
  static const RE2& rest = *new RE2(R"(-([1-9]\d*)_([1-9]\d*)\.ckpt)", RE2::Latin1);
  EpochAndStep when;
  if (absl::ConsumePrefix(&name, options_.prefix) && RE2::FullMatch(name, rest, &when.first, &when.second)) {
    return when;
  }
  return std::nullopt;
}

std::vector<std::string> Checkpoints::List() const {
  std::set<EpochAndStep, std::greater<>> found;
  for (const std::string& name : NamesIn(options_.folder)) {
    if (const std::optional<EpochAndStep> when = ParseName(name)) found.insert(*when);
  }
  std::vector<std::string> paths;
  for (const auto& [epoch, step] : found) paths.push_back(PathFor(epoch, step));
  return paths;
}

Checked<std::optional<SavedRun>> Checkpoints::NewestWhole(const Notify& notify) {
  for (const std::string& path : List()) {
    Checked<SavedRun> run = ReadWhole(path, options_.key);
    // The user has named this file as an output too. That is wrong usage, and no reason to resume from an older one.
    if (!run.ok() && run.failure().code == Code::kWrongUsage) return std::move(run).failure();
    if (!run.ok()) {
      notify(absl::StrCat("passing over ", path, ": ", run.failure().message));
      continue;
    }
    const auto format = run->tensors.find(kFormatName);
    if (format == run->tensors.end() || format->second.size() != 1 || format->second.Integer(0) != kFormat) {
      return Diagnostic{Code::kMalformedFile, "a later release of fgc wrote this checkpoint"}.InFile(path).Help(
          "resume with that release, or start from its weights with --weights");
    }
    latest_ = path;
    return std::optional(*std::move(run));
  }
  return std::optional<SavedRun>();
}

Checked<> Checkpoints::Write(int64_t epoch, int64_t step, NamedTensors tensors,
                             const std::function<Checked<NamedTensor>(const std::string&)>& save_slices) {
  const std::string path = PathFor(epoch, step);
  if (path == latest_) return {};
  // What has this name is damaged or another run's, so it is moved aside and not overwritten.
  for (const std::string& taken : {FolderOfSlices(path), path}) {
    std::error_code error;
    if (fs::exists(taken, error)) fs::rename(taken, NameAside(taken), error);
    if (!error) continue;
    return Diagnostic{Code::kUnwritableFile, "cannot move this file out of the way: " + error.message()}
        .InFile(taken)
        .Help("check the folder's permissions");
  }
  if (save_slices) {
    FGC_TRY(CreateFolder(FolderOfSlices(path)));
    FGC_TRY(WriteScratchFile(MarkOfUnfinished(path), ""));
    tensors.push_back(FGC_TRY(save_slices(path)));
  }
  tensors.push_back({std::string(kFormatName), Tensor::IntegerScalar(DType::kI64, kFormat).Reshaped({1})});
  tensors.push_back(ChecksumOf(tensors));
  FGC_TRY(WriteCheckpoint(path, tensors, options_.key));
  std::error_code ignored;
  fs::remove(MarkOfUnfinished(path), ignored);
  whole_.insert(latest_ = path);
  if (options_.regular()) RemoveOld();
  return {};
}

void Checkpoints::RemoveOld() {
  std::error_code ignored;
  for (int64_t kept = 0; const std::string& path : List()) {
    const bool whole = (kept < options_.keep && whole_.contains(path)) || ReadWhole(path, options_.key).ok();
    if (!whole) continue;
    if (++kept <= options_.keep) {
      whole_.insert(path);
    } else if (!IsNamedInput(path)) {
      if (fs::remove(path, ignored)) fs::remove_all(FolderOfSlices(path), ignored);
    }
  }
}

}  // namespace fgc::train
