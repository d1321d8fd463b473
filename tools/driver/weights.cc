#include "tools/driver/weights.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/numpy.h"
#include "compiler/frontend/load.h"
#include "compiler/frontend/safetensors.h"
#include "compiler/frontend/server_slices.h"
#include "compiler/training/less_bn.h"
#include "compiler/training/weight_groups.h"

namespace fgc {
namespace {

using ByName = std::map<std::string, Tensor, std::less<>>;

// A network that is saved inside a wrapper, or exported inside one, has the wrapper's name before each of its own.
struct Prefixes {
  std::string of_model;
  std::string of_file;
  friend auto operator<=>(const Prefixes&, const Prefixes&) = default;

  std::string InFile(const std::string& name) const {
    return name.starts_with(of_model) ? of_file + name.substr(of_model.size()) : name;
  }
};

std::vector<size_t> PartStarts(std::string_view name) {
  std::vector<size_t> starts{0};
  for (size_t dot = name.find('.'); dot != std::string_view::npos; dot = name.find('.', dot + 1)) {
    starts.push_back(dot + 1);
  }
  return starts;
}

// The prefix, on one side or the other, under which the most weights have a match of their shape. Nothing, if no prefix
// does better than none, or two do equally well.
Prefixes FindPrefixes(const ByName& wanted, const ByName& given) {
  std::map<Prefixes, int> matches{{{}, 0}};
  for (const bool in_file : {true, false}) {
    const ByName& bare = in_file ? wanted : given;
    for (const auto& [name, tensor] : in_file ? given : wanted) {
      for (const size_t start : PartStarts(name)) {
        const auto match = bare.find(std::string_view(name).substr(start));
        if (match == bare.end() || (start > 0 && match->second.shape() != tensor.shape()) || (start == 0 && !in_file)) {
          continue;
        }
        ++matches[in_file ? Prefixes{"", name.substr(0, start)} : Prefixes{name.substr(0, start), ""}];
      }
    }
  }
  const auto best = std::ranges::max_element(matches, {}, &std::pair<const Prefixes, int>::second);
  return std::ranges::count(matches | std::views::values, best->second) == 1 ? best->first : Prefixes{};
}

std::string Listed(const std::vector<std::string>& items) {
  constexpr size_t kMostListed = 6;
  const size_t shown = std::min(items.size(), kMostListed);
  return absl::StrCat(absl::StrJoin(std::span(items).first(shown), ", "),
                      shown < items.size() ? absl::StrCat(" and ", items.size() - shown, " more") : "");
}

// What does not match plainly, as lists of names.
struct Findings {
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  std::vector<std::string> converted;
  std::vector<std::string> unused;
  std::vector<std::string> normalised;
  Prefixes prefixes;

  std::vector<std::string> Sentences() const {
    std::vector<std::string> sentences;
    if (prefixes != Prefixes{}) {
      sentences.push_back(absl::StrCat("names are matched without the prefix `", prefixes.of_model, prefixes.of_file,
                                       "`, which only the ", prefixes.of_file.empty() ? "model" : "file", " has"));
    }
    for (const auto& [names, what] : {std::pair(&missing, "missing from the file"),
                                      {&misshapen, "of another shape or kind"},
                                      {&converted, "converted to the model's dtype"},
                                      {&unused, "in the file but not used"},
                                      {&normalised, "turned into the normalised heads that boost trained"}}) {
      if (!names->empty()) sentences.push_back(absl::StrCat(names->size(), " ", what, ": ", Listed(*names)));
    }
    return sentences;
  }
};

Checked<Checkpoint> ReadAnyFormat(const File& file, absl::FunctionRef<Checked<Checkpoint>()> read_checkpoint) {
  const std::string_view bytes = file->bytes();
  const auto read = [&]() -> Checked<Checkpoint> {
    if (bytes.starts_with("PK") || LooksLikeSafetensors(bytes)) {
      Checkpoint held;
      held.tensors = FGC_TRY(LooksLikeSafetensors(bytes) ? ReadSafetensors(file, &held.unread)
                                                         : ReadNumpy(file, NumpyText::kSkip, &held.unread));
      return held;
    }
    if ((bytes.starts_with('\x0A') || bytes.starts_with('\x08')) && !LooksLikeModel(bytes)) return read_checkpoint();
    return Diagnostic{Code::kMalformedFile, bytes.empty()
                                                ? "the file is empty"
                                                : "this is not a checkpoint, a safetensors file or a NumPy archive"}
        .Help("give the file that save_checkpoint writes");
  };
  Checked<Checkpoint> weights = read();
  if (!weights.ok()) return std::move(weights).failure().InFile(file->path());
  return weights;
}

struct Given {
  ByName tensors;
  std::map<std::string, std::string> unread;  // The file of each that fgc cannot read. Its tensor is a placeholder.
  std::map<std::string, Pieces> pieces;       // Of the tensors that are elided.
};

Checked<Given> ReadAll(std::span<const File> files, Opener& opener) {
  Given all;
  for (const File& file : files) {
    const Checkpoint read = FGC_TRY(ReadAnyFormat(file, [&] { return ReadWithSlices(file, opener); }));
    if (!read.strategies.empty() || !read.layouts.empty()) {
      return Diagnostic{Code::kMalformedFile, "this is a strategy checkpoint, which holds no weights"}
          .InFile(file->path())
          .Help("give the file that save_checkpoint writes");
    }
    for (const auto& [name, tensor] : read.tensors) {
      all.tensors[name] = tensor;
      all.unread.erase(name);
    }
    for (const auto& [name, pieces] : read.pieces) all.pieces[name] = pieces;
    for (const std::string& name : read.unread) {
      all.tensors[name] = Tensor();
      all.unread[name] = file->path();
    }
  }
  return all;
}

// Weights that were trained with boost fit the network only once its heads are normalised too.
std::vector<std::string> NormaliseHeadsAsIn(const ByName& given, Module& module) {
  std::vector<std::string> heads = train::DenseLayers(module);
  std::erase_if(heads, [&](const std::string& layer) {
    const std::string multiplier = absl::StrCat(layer, train::kMultiplier);
    return !given.contains(multiplier) || given.contains(layer + ".bias") ||
           train::WeightsNamed(module, {multiplier})[0].valid();
  });
  for (std::string& layer : heads) {
    train::NormaliseHead(module, layer);
    layer = absl::StrCat("`", layer, "`");
  }
  return heads;
}

bool StaysInPieces(const ValueInfo& weight, const WeightsInPieces* wanted) {
  return wanted != nullptr && ((wanted->takes_elided && weight.literal.As<Tensor>()->elided()) ||
                               std::ranges::any_of(wanted->patterns, [&](const std::string& pattern) {
                                 return train::Covers(pattern, weight.name);
                               }));
}

}  // namespace

bool LooksLikeWeights(const MappedFile& file) {
  const std::string_view bytes = file.bytes();
  return LooksLikeSafetensors(bytes) || (bytes.starts_with("PK") && file.path().ends_with(".npz")) ||
         (file.path().ends_with(".ckpt") && !LooksLikeModel(bytes));
}

Checked<Checkpoint> ReadWeights(const File& file) {
  return ReadAnyFormat(file, [&] { return ReadCheckpoint(file); });
}

// Later files win over earlier ones. Every mismatch is gathered, so that one message lists them all.
Checked<Diagnostics> ReplaceWeights(Module& module, std::span<const File> files, bool allow_missing, Opener& opener,
                                    WeightsInPieces* in_pieces) {
  const auto [given, unread, pieces] = FGC_TRY(ReadAll(files, opener));
  std::vector<std::string> normalised = NormaliseHeadsAsIn(given, module);
  ByName wanted;
  for (const ValueId weight : module.weights) wanted[module.values[weight].name] = *module.tensor(weight);
  Findings found{.normalised = std::move(normalised), .prefixes = FindPrefixes(wanted, given)};
  std::set<std::string_view> used;
  for (const ValueId id : module.weights) {
    ValueInfo& weight = module.values[id];
    auto match = given.find(found.prefixes.InFile(weight.name));
    if (match == given.end()) match = given.find(weight.name);  // An optimizer's own weights have no prefix.
    if (match == given.end()) {
      found.missing.push_back("`" + weight.name + "`");
      continue;
    }
    if (const auto file = unread.find(match->first); file != unread.end()) {
      return Diagnostic{Code::kUnsupportedFeature,
                        absl::StrCat("`", file->first, "` is a hash table, or is quantised, which fgc does not read")}
          .InFile(file->second)
          .Help("save it as float32, float16 or bfloat16");
    }
    used.insert(match->first);
    const Tensor own = *module.tensor(id);
    const Tensor& theirs = match->second;
    const bool fits = theirs.shape() == own.shape() || (theirs.size() == 1 && own.size() == 1);
    if (!fits || IsFloat(theirs.dtype()) != IsFloat(own.dtype()) ||
        IsComplex(theirs.dtype()) != IsComplex(own.dtype())) {
      found.misshapen.push_back(
          absl::StrCat("`", weight.name, "` is ", own.TypeText(), " but the file has ", theirs.TypeText()));
      continue;
    }
    if (theirs.dtype() != own.dtype()) found.converted.push_back("`" + weight.name + "`");
    if (theirs.elided() && StaysInPieces(weight, in_pieces)) {
      in_pieces->found[weight.name] = pieces.at(match->first);
      weight.literal = {Tensor::Elided(own.dtype(), own.shape())};
      continue;
    }
    weight.literal = {
        (theirs.elided() ? FGC_TRY(pieces.at(match->first).Join()) : theirs).As(own.dtype()).Reshaped(own.shape())};
  }
  for (const auto& [name, tensor] : given) {
    if (!used.contains(name) && name != kChecksumName) found.unused.push_back("`" + name + "`");
  }
  const std::string& path = files.back()->path();
  if (found.misshapen.empty() && (found.missing.empty() || (allow_missing && !used.empty()))) {
    Diagnostics notes;
    for (std::string& sentence : found.Sentences()) {
      notes.push_back(Diagnostic{Code::kWeightsAdapted, std::move(sentence)}.InFile(path));
    }
    return notes;
  }
  Diagnostic error{Code::kWeightsMismatch,
                   absl::StrCat("the weights do not fit the model, which has ", module.weights.size())};
  for (std::string& sentence : found.Sentences()) error.labels.push_back({std::move(sentence)});
  return std::move(error).InFile(path).Help(
      found.misshapen.empty() && !used.empty()
          ? "pass --allow-missing to keep the model's own values for those"
          : "use the checkpoint of this network; `fgc show` lists what a checkpoint holds");
}

Checked<> RequireWeightsSuffix(const std::string& path) {
  if (path.ends_with(".ckpt") || path.ends_with(".safetensors") || path.ends_with(".npz")) return {};
  return Diagnostic{Code::kWrongUsage, "the name does not say which format to save in"}.InFile(path).Help(
      "end it with .ckpt, .safetensors or .npz");
}

Checked<> WriteWeights(const std::string& path, std::span<const NamedTensor> weights) {
  FGC_TRY(RequireWeightsSuffix(path));
  if (path.ends_with(".ckpt")) return WriteCheckpoint(path, weights);
  return path.ends_with(".npz") ? WriteNumpy(path, weights) : WriteSafetensors(path, weights);
}

}  // namespace fgc
