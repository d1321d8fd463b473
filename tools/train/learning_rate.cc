#include "tools/train/learning_rate.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/base/numpy.h"

namespace fgc::train {

using enum LearningRateOptions::Kind;

Checked<LearningRate> LearningRate::Create(const LearningRateOptions& options, int64_t updates_in_epoch,
                                           int64_t updates) {
  LearningRate rates;
  rates.options_ = options;
  const bool spans_the_run = options.kind == kCosine || options.kind == kLinear;
  rates.options_.decay_steps = options.decay_steps.value_or(
      std::max<int64_t>(1, spans_the_run ? updates - options.warmup_steps : updates_in_epoch));
  if (options.file.empty()) return rates;
  const NamedTensors arrays = FGC_TRY(ReadNumpy(FGC_TRY(FGC_TRY(MappedFile::Open(options.file))->Snapshot())));
  bool sound = arrays.size() == 1 && arrays[0].tensor.rank() == 1 && arrays[0].tensor.size() > 0;
  for (int64_t i = 0; sound && i < arrays[0].tensor.size(); ++i) {
    sound = std::isfinite(arrays[0].tensor.Real(i)) && arrays[0].tensor.Real(i) >= 0;
  }
  if (!sound) {
    return Diagnostic{Code::kMalformedFile, "this is not one list of rates of 0 or more"}
        .InFile(options.file)
        .Help("save it with numpy.save");
  }
  rates.listed_ = arrays[0].tensor;
  return rates;
}

double LearningRate::Rate(int64_t update) const {
  constexpr double kUsualDecay = 0.9;
  if (listed_) return listed_->Real(std::min(update, listed_->size() - 1));
  const double most = *options_.rate;
  const double least = options_.least_rate;
  if (update < options_.warmup_steps) {
    return most * static_cast<double>(update + 1) / static_cast<double>(options_.warmup_steps);
  }
  const double periods =
      static_cast<double>(update - options_.warmup_steps) / static_cast<double>(*options_.decay_steps);
  switch (options_.kind) {
    case kConstant:
      return most;
    case kCosine:
      return std::lerp(least, most, (1 + std::cos(std::numbers::pi * std::min(periods, 1.0))) / 2);
    case kLinear:
      return std::lerp(most, least, std::min(periods, 1.0));
    case kExponential:
    case kStep:
      break;
  }
  return std::max(least, most * std::pow(options_.decay_rate.value_or(kUsualDecay),
                                         options_.kind == kStep ? std::floor(periods) : periods));
}

}  // namespace fgc::train
