#include "tools/fgc/summary.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"

namespace fgc {
namespace {

constexpr int64_t kMostListed = 8;

struct Statistics {
  double least = HUGE_VAL;
  double most = -HUGE_VAL;
  double mean = 0;
  int64_t not_finite = 0;
};

// Of the finite elements, or of both parts of complex ones.
Statistics Measure(const Tensor& whole) {
  const Tensor tensor = whole.AsPairs();
  Statistics found;
  const int64_t size = tensor.size();
  for (int64_t i = 0; i < size; ++i) {
    const double value = tensor.Real(i);
    if (!std::isfinite(value)) {
      ++found.not_finite;
      continue;
    }
    found.least = std::min(found.least, value);
    found.most = std::max(found.most, value);
    found.mean += value;
  }
  found.mean /= static_cast<double>(size - found.not_finite);
  return found;
}

}  // namespace

std::string Summary(const Tensor& tensor) {
  const auto element = [&](std::string* out, int64_t i) {
    *out += IsFloat(tensor.dtype()) ? absl::StrCat(tensor.Real(i)) : tensor.ElementText(i);
  };
  if (tensor.size() <= kMostListed) {
    return absl::StrCat(tensor.TypeText(), " = ", absl::StrJoin(Axes(tensor.size()), ", ", element));
  }
  const Statistics found = Measure(tensor);
  return absl::StrCat(tensor.TypeText(), " min ", found.least, ", mean ", found.mean, ", max ", found.most,
                      found.not_finite > 0 ? absl::StrCat(", and ", found.not_finite, " NaN or infinite") : "");
}

Json ToJson(const Tensor& tensor) {
  const Statistics found = Measure(tensor);
  return {{"dtype", Name(tensor.dtype())},
          {"shape", tensor.shape()},
          {"min", found.least},
          {"mean", found.mean},
          {"max", found.most},
          {"not_finite", found.not_finite}};
}

void ShowPrinted(std::span<const std::string> texts, std::span<const Tensor> values) {
  std::string line = texts[0];
  for (size_t i = 0; i < values.size(); ++i) absl::StrAppend(&line, Summary(values[i]), texts[i + 1]);
  PrintAside(line);
}

}  // namespace fgc
