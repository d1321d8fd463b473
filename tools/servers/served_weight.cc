#include "tools/servers/served_weight.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/base/hash.h"
#include "compiler/training/intent.h"
#include "compiler/training/weight_groups.h"

namespace fgc::servers {
namespace {

using enum Initializer::Kind;

constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;

// The finaliser of SplitMix64.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27U)) * 0x94D049BB133111EB;
  return x ^ (x >> 31U);
}

// From the low 24 bits: above 0, and at most 1.
float Uniform(uint64_t bits) { return static_cast<float>((bits & 0xFFFFFFU) + 1) * 0x1p-24F; }

double Draw(const Initializer& how, uint64_t bits) {
  constexpr float kCut = 2;
  if (how.kind == kConstant) return how.a;
  if (how.kind == kUniform) return how.b - (how.b - how.a) * Uniform(bits);
  for (;; bits = Mix(bits + kGoldenRatio)) {
    // This is Box and Muller's transform.
    const float normal =
        std::sqrt(-2 * std::log(Uniform(bits))) * std::cos(2 * std::numbers::pi_v<float> * Uniform(bits >> 32U));
    if (how.kind == kNormal || std::abs(normal) <= kCut) return how.a + how.b * normal;
  }
}

template <typename T>
void Fill(Tensor& rows, const Initializer& how, uint64_t key, uint64_t first_element) {
  auto* elements = reinterpret_cast<T*>(rows.mutable_data());
  for (uint64_t i = 0, size = rows.size(); i < size; ++i) {
    elements[i] = static_cast<T>(Draw(how, Mix(key + (first_element + i) * kGoldenRatio)));
  }
}

Checked<Initializer> FindInitializer(const Module& graph, const std::string& name) {
  constexpr auto kKinds = std::to_array<std::string_view>({"normal", "truncated-normal", "uniform", "constant"});
  for (const std::string& line : train::IntentOf(graph).initializers) {
    const std::vector<std::string_view> words = absl::StrSplit(line, absl::MaxSplits(' ', 3));
    const auto* kind = std::ranges::find(kKinds, words[0]);
    Initializer found{static_cast<Initializer::Kind>(kind - kKinds.begin())};
    if (words.size() == 4 && words[3] == name && kind != kKinds.end() && absl::SimpleAtod(words[1], &found.a) &&
        absl::SimpleAtod(words[2], &found.b) && std::isfinite(found.a + found.b)) {
      return found;
    }
  }
  return Diagnostic{Code::kMalformedFile,
                    absl::StrCat("the file has neither the elements of `", name, "` nor a way to make them")}
      .InFile(graph.path)
      .Help("give them with --weights, or export it with fgc.export(..., on_server=...)");
}

}  // namespace

Ints ServedWeight::ShapeOf(int64_t count) const {
  Ints extents = shape;
  extents[0] = count;
  return extents;
}

int64_t ServedWeight::FirstRowOf(int64_t server, int64_t servers) const {
  return server * (rows() / servers) + std::min(server, rows() % servers);
}

int64_t ServedWeight::ServerOf(int64_t row, int64_t servers) const {
  const int64_t least = rows() / servers;
  const int64_t longer = rows() % servers;
  return row < longer * (least + 1) ? row / (least + 1) : (row - longer) / least;
}

Tensor ServedWeight::FirstValues(int64_t first, int64_t count, uint64_t seed) const {
  if (values) return values->Rows(first, count).As(dtype);
  uint64_t key = Mix(seed);
  for (const char letter : ContentHash({name})) key = Mix(key + letter);
  Tensor made = Tensor::Zeros(dtype, ShapeOf(count));
  (dtype == DType::kF32 ? Fill<float> : Fill<double>)(made, initializer, key, Product(ShapeOf(first)));
  return made;
}

Checked<std::vector<ServedWeight>> TakeServedWeights(Module& graph, const WeightsInPieces& wanted) {
  NamedTensors possible;
  for (const ValueId weight : graph.weights) {
    const Tensor& tensor = *graph.tensor(weight);
    if (IsFloat(tensor.dtype()) && tensor.rank() > 0 && tensor.size() > 0) {
      possible.push_back({graph.values[weight].name, tensor});
    }
  }
  FGC_TRY(train::RequireEachCovers("--on-server", wanted.patterns, possible, graph.path));
  std::vector<ServedWeight> served;
  for (const auto& [name, tensor] : possible) {
    const auto covers = [&](const std::string& pattern) { return train::Covers(pattern, name); };
    if (!(wanted.takes_elided && tensor.elided()) && std::ranges::none_of(wanted.patterns, covers)) continue;
    ServedWeight& weight =
        served.emplace_back(ServedWeight{name, Promote(tensor.dtype(), DType::kF32), tensor.shape()});
    if (const auto found = wanted.found.find(name); found != wanted.found.end()) {
      weight.values = found->second;
    } else if (!tensor.elided()) {
      weight.values = Pieces::Of(tensor);
    } else {
      weight.initializer = FGC_TRY(FindInitializer(graph, name));
    }
    graph.values[train::WeightsNamed(graph, {name})[0]].literal = {Tensor::Elided(tensor.dtype(), tensor.shape())};
  }
  if (!served.empty()) return served;
  const auto largest =
      std::ranges::max_element(possible, {}, [](const NamedTensor& weight) { return weight.tensor.size(); });
  return Diagnostic{Code::kWrongUsage, "--servers needs --on-server, to say which weights they hold"}
      .InFile(graph.path)
      .Help(largest != possible.end() ? absl::StrCat("the largest is `", largest->name, "`")
                                      : "leave it out, since the model has none that they could hold");
}

}  // namespace fgc::servers
