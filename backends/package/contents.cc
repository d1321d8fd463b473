#include "backends/package/contents.h"

#include <array>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "backends/package/checksum.h"
#include "compiler/base/hash.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/schedule/contraction.h"

namespace fgc::package {
namespace {

constexpr int64_t kHeaderBytes = 64;  // FGC_HEADER_BYTES, in support/description.h.
static_assert(kHeaderBytes % kWeightAlignment == 0);

// Keeps each distinct tensor once.
class WeightsWriter {
 public:
  explicit WeightsWriter(Contents& contents) : contents_(contents) { contents.weights_bytes = kHeaderBytes; }

  // Gives its offset in the weights file.
  int64_t Add(const Tensor& tensor) {
    const auto [entry, is_new] = offsets_.try_emplace(ContentHash({tensor.bytes()}), contents_.weights_bytes);
    if (is_new) {
      contents_.weights.push_back(tensor);
      contents_.weights_bytes += RoundUp(tensor.byte_size(), kWeightAlignment);
    }
    hash_ = ContentHash({hash_, entry->first});
    return entry->second;
  }

  void Finish() {
    contents_.weights_header = absl::StrCat(kWeightsMark, kFormat, " ", hash_);
    contents_.weights_header.resize(kHeaderBytes, '\n');
    contents_.weights_checksum = Checksum(contents_.WeightsFile());
  }

 private:
  Contents& contents_;
  std::map<std::string, int64_t> offsets_;
  std::string hash_;
};

std::vector<Type> ResultsOf(const Signature& signature) {
  std::vector<Type> results;
  auto slot = signature.programs[0].info.results.begin();
  for (const int ranks : signature.ranks_of_results) {
    results.push_back(ranks == 1 ? *slot : Type{slot[1].dtype, {}, Type::Kind::kUnranked});
    slot += ranks == 1 ? 1 : 1 + ranks;
  }
  return results;
}

// Leaves out each target that would give the modules the same instructions as the next one, which more processors run.
void DropNeedlessTargets(std::vector<Target>& targets, const std::vector<FoldedModule>& modules) {
  const auto spellings = [&](const Target& target) {
    std::vector<std::string> found;
    for (const FoldedModule& folded : modules) {
      for (const Op& op : folded.main.ops) {
        if (op.kind == OpKind::kContract) found.push_back(InstructionFor(folded.main, op, target)->spelling);
      }
    }
    return found;
  };
  for (size_t t = targets.size() - 1; t-- > 0;) {
    if (targets[t].lanes == targets[t + 1].lanes && spellings(targets[t]) == spellings(targets[t + 1])) {
      targets.erase(targets.begin() + static_cast<int64_t>(t));
    }
  }
}

}  // namespace

std::vector<Type> Contents::results() const {
  std::vector<Type> results = ResultsOf(signatures[0]);
  for (const Signature& signature : signatures) {
    for (size_t i = 0; const Type& type : ResultsOf(signature)) {
      if (Type& joined = results[i++]; type != joined) joined = {joined.dtype, {}, Type::Kind::kUnranked};
    }
  }
  return results;
}

std::vector<std::string> Contents::libraries() const {
  std::set<std::string> flags;
  for (const Signature& signature : signatures) {
    flags.insert(signature.programs[0].libraries.begin(), signature.programs[0].libraries.end());
  }
  return {flags.begin(), flags.end()};
}

std::string Contents::ProgramPrefix(size_t signature, size_t target) const {
  return absl::StrCat(name, "_", targets[target].name, "_",
                      signatures.size() > 1 ? absl::StrCat("ranks", signature, "_") : "");
}

std::vector<std::string_view> Contents::WeightsFile() const {
  std::vector<std::string_view> parts = PaddedBytes(weights);
  parts.insert(parts.begin(), weights_header);
  return parts;
}

// One schedule serves every target, so one copy of the weights does.
Checked<> AddPrograms(Contents& contents, const std::vector<Module>& cores, NativeEngine& preparer,
                      NativeEngine* tuner) {
  WeightsWriter writer(contents);
  contents.signatures.resize(cores.size());
  std::vector<FoldedModule> scheduled;
  for (const Module& core : cores) scheduled.push_back(Schedule(core, contents.targets[0]));
  DropNeedlessTargets(contents.targets, scheduled);
  for (size_t s = 0; s < cores.size(); ++s) {
    const FoldedModule& split = scheduled[s];
    Signature& signature = contents.signatures[s] = {InputsOf(cores[s]), cores[s].interface.ranks_of_results};
    const std::vector<Tensor> weights = FGC_TRY(preparer.ComputeWeights(split));
    for (const Tensor& weight : weights) signature.weight_offsets.push_back(writer.Add(weight));
    for (size_t t = 0; t < contents.targets.size(); ++t) {
      Target target = contents.targets[t];
      if (tuner != nullptr) target = FGC_TRY(tuner->Tuned(target, split.main, weights));
      signature.programs.push_back(Generate(split.main, target, {.prefix = contents.ProgramPrefix(s, t)}));
    }
  }
  contents.encodings = cores[0].interface.encodings;
  contents.state = cores[0].interface.state;
  for (const NamedTensor& item : contents.state) contents.state_offsets.push_back(writer.Add(item.tensor));
  writer.Finish();
  return {};
}

}  // namespace fgc::package
