#include "tools/driver/precision.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "backends/native/cache_key.h"
#include "compiler/passes/boundaries.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/quantization/layers.h"
#include "compiler/quantization/observe.h"
#include "tools/driver/samples.h"
#include "tools/train/array_file.h"

namespace fgc {
namespace {

using quantization::Layer;
using quantization::LayerChoice;
using quantization::Precision;

class Calibrator {
 public:
  Calibrator(const Module& core, quantization::Recipe recipe, const Samples& samples, const Workbench& workbench)
      : core_(core),
        recipe_(std::move(recipe)),
        samples_(samples),
        workbench_(workbench),
        layers_(quantization::FindLayers(core)),
        squared_errors_(layers_.size()) {}

  Checked<quantization::Recipe> Run(Diagnostics& notes) {
    FGC_TRY(Observe());
    FGC_TRY(MeasureLayers());
    WidenSensitiveLayers();
    workbench_.progress("measuring the error");
    const Answers answers =
        FGC_TRY(samples_.Answer(FGC_TRY(workbench_.compile(LowerPrecision(core_, recipe_))), samples_.calls()));
    notes.push_back(Report(RelativeError(core_.interface, exact_, answers)));
    return recipe_;
  }

 private:
  // Finds the exact answers, and the ranges of the layers that will use a grid.
  Checked<> Observe() {
    workbench_.progress("finding the ranges of the layers");
    exact_ =
        FGC_TRY(samples_.Answer(FGC_TRY(workbench_.compile(quantization::ObserveRanges(core_))), samples_.calls()));
    size_t slot = core_.functions[Module::kEntry].results.size() - core_.interface.state.size();
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (!layers_[i].is_outermost) continue;
      const quantization::Ranges ranges = FGC_TRY(GatherRanges(layers_[i], std::exchange(slot, slot + 3)));
      // A matmul keeps to blocks beside those of 4 bits, and where a table shares its weight.
      const bool has_blocks =
          layers_[i].kind == Layer::Kind::kMatmul && (recipe_.lowest == Precision::kInt4 || layers_[i].is_tied);
      // Samples that are all zero, such as a recurrent cell's first state, say nothing of the range.
      if (!has_blocks && ranges.least != ranges.most) recipe_.layers[i].ranges = ranges;
    }
    return {};
  }

  Checked<quantization::Ranges> GatherRanges(const Layer& layer, size_t slot) const {
    const int64_t channels = exact_[0][slot].size();
    quantization::Ranges ranges{std::vector(channels, 0.0), std::vector(channels, 0.0), std::vector(channels, 0.0)};
    for (const std::vector<Tensor>& call : exact_) {
      for (int64_t c = 0; c < channels; ++c) {
        const auto [least, most, mean] = std::tuple(call[slot].Real(c), call[slot + 1].Real(c), call[slot + 2].Real(c));
        if (least > most) continue;  // The features were empty.
        if (!std::isfinite(least + most + mean)) {
          return samples_.Error(absl::StrCat("on these samples, the input of ", NameOf(layer), " is not finite"),
                                "use samples like the model's real inputs", Code::kNotFinite);
        }
        ranges.least[c] = std::min(ranges.least[c], least);
        ranges.most[c] = std::max(ranges.most[c], most);
        ranges.mean[c] += mean / static_cast<double>(exact_.size());
      }
    }
    return ranges;
  }

  // Lowers one layer at a time. The layers' errors are nearly independent, so their squares add up.
  Checked<> MeasureLayers() {
    constexpr int64_t kMostCalls = 3;  // Enough to rank the layers.
    if (layers_.empty()) return {};
    workbench_.progress("measuring the layers");
    const Model model = FGC_TRY(workbench_.compile(quantization::QuantizeSwitchably(core_, recipe_)));
    const auto answer = [&](size_t lowered) {
      Tensor switches = Tensor::Zeros(DType::kBool, {std::ssize(layers_)});
      if (lowered < layers_.size()) switches.SetInteger(static_cast<int64_t>(lowered), 1);
      return samples_.Answer(model, std::min(kMostCalls, samples_.calls()), {switches});
    };
    const Answers wide = FGC_TRY(answer(layers_.size()));
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (recipe_.layers[i].precision == Precision::kF32) continue;
      workbench_.progress(absl::StrCat("measuring layer ", i + 1, " of ", layers_.size()));
      squared_errors_[i] = std::pow(RelativeError(core_.interface, wide, FGC_TRY(answer(i))), 2);
    }
    return {};
  }

  // The next wider choice, and about how much longer the layer then takes.
  static std::pair<LayerChoice, double> Wider(const Layer& layer, const LayerChoice& choice) {
    constexpr double kCostOfBlocks = 0.35;
    if (choice.precision == Precision::kInt8 && choice.ranges && layer.kind == Layer::Kind::kMatmul) {
      return {{Precision::kInt8}, kCostOfBlocks};
    }
    return {{static_cast<Precision>(static_cast<int>(choice.precision) - 1)}, 1};
  }

  // Widens first the layers that remove the most error for their time. While the error is large, any time is spent.
  // Below that there is a budget, for layers that cause well over their share.
  void WidenSensitiveLayers() {
    constexpr double kLargeError = 0.2;
    constexpr double kSmallError = 0.005;
    constexpr double kBudget = 0.04;  // Of all the layers' work.
    constexpr double kWellOver = 3;
    std::vector<double> costs;
    double work = 0;
    for (size_t i = 0; i < layers_.size(); ++i) {
      costs.push_back(layers_[i].work * Wider(layers_[i], recipe_.layers[i]).second);
      work += layers_[i].work;
    }
    Ints order = Axes(std::ssize(layers_));
    std::ranges::stable_sort(order, std::greater(),
                             [&](int64_t i) { return squared_errors_[i] / std::max(costs[i], 1.0); });
    double left = std::reduce(squared_errors_.begin(), squared_errors_.end());
    double budget = kBudget * work;
    for (const int64_t i : order) {
      const bool repays = costs[i] <= budget && squared_errors_[i] * work > kWellOver * left * costs[i];
      const bool is_needed = left > kLargeError * kLargeError && recipe_.lowest != Precision::kInt4;
      if (left < kSmallError * kSmallError || squared_errors_[i] == 0 || (!repays && !is_needed)) continue;
      recipe_.layers[i] = Wider(layers_[i], recipe_.layers[i]).first;
      widened_.push_back(i);
      budget -= costs[i];
      left -= std::exchange(squared_errors_[i], 0);
    }
  }

  std::string NameOf(const Layer& layer) const {
    const std::string name = core_.origin(core_.ops[layer.op]).Layer();
    return name.empty() ? absl::StrCat("layer ", &layer - layers_.data() + 1) : absl::StrCat("`", name, "`");
  }

  Diagnostic Report(double error) const {
    constexpr size_t kMostNames = 5;
    const double explained = std::reduce(squared_errors_.begin(), squared_errors_.end());
    // The layers were measured on fewer samples, so a small gap means nothing.
    const bool is_explained = 2 * explained >= error * error;
    const double total = is_explained ? explained : error * error;
    Ints order = Axes(std::ssize(layers_));
    std::erase_if(order, [&](int64_t i) { return squared_errors_[i] == 0; });
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return squared_errors_[i]; });
    std::vector<std::string> causes;
    for (const int64_t i : order | std::views::take(kMostNames)) {
      causes.push_back(absl::StrFormat("%s %.0f%%", NameOf(layers_[i]), 100 * squared_errors_[i] / total));
    }
    if (!is_explained) {
      causes.push_back(absl::StrFormat("embedding tables and all else %.0f%%", 100 * (1 - explained / total)));
    }
    std::vector<std::string> kept;
    for (const int64_t i : widened_ | std::views::take(kMostNames)) kept.push_back(NameOf(layers_[i]));
    if (widened_.size() > kMostNames) kept.push_back(absl::StrCat("and ", widened_.size() - kMostNames, " more"));

    std::string message = absl::StrFormat("on %s, %s changes the results by %.2g of their deviation",
                                          Count(samples_.examples(), "sample"),
                                          quantization::PrecisionNames()[static_cast<size_t>(recipe_.lowest)], error);
    if (!causes.empty()) absl::StrAppend(&message, "; the largest causes are ", absl::StrJoin(causes, ", "));
    if (!kept.empty()) absl::StrAppend(&message, "; fgc kept wider ", absl::StrJoin(kept, ", "));
    return AccuracyNote(message);
  }

  const Module& core_;
  quantization::Recipe recipe_;
  const Samples& samples_;
  const Workbench& workbench_;
  std::vector<Layer> layers_;
  Answers exact_;  // Each call's results, and then what was observed in it.
  std::vector<double> squared_errors_;
  Ints widened_;
};

}  // namespace

Diagnostic AccuracyNote(std::string message) {
  return Diagnostic{Code::kPrecisionError, std::move(message)}.Help(
      "--keep-wide LAYER leaves a layer in the model's own type");
}

Checked<std::string> CacheKeyOf(const PrecisionSettings& settings) {
  const auto& [lowest, calibration, keep_wide] = settings;  // This stops compiling when a field is added.
  std::string key = ContentHash({native::CacheKey(lowest), native::CacheKey(keep_wide)});
  if (calibration.empty()) return key;
  for (const train::StoredArray& array :
       FGC_TRY(train::ReadArrays(calibration, [](std::string_view) { return true; }))) {
    key = ContentHash({key, array.name, array.tensor.TypeText(), array.tensor.bytes()});
  }
  return key;
}

Checked<quantization::Recipe> ChooseRecipe(const Module& core, const PrecisionSettings& settings,
                                           const Workbench& workbench, Diagnostics& notes) {
  FGC_TRY(RequireNames(core, settings.keep_wide));
  quantization::Recipe recipe = quantization::DefaultRecipe(core, settings.lowest, settings.keep_wide);
  if (settings.calibration.empty()) return recipe;
  const Samples samples = FGC_TRY(Samples::Open(settings.calibration, InputsOf(core)));
  return Calibrator(core, std::move(recipe), samples, workbench).Run(notes);
}

}  // namespace fgc
