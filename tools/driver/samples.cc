#include "tools/driver/samples.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "compiler/math/arrays.h"

namespace fgc {
namespace {

// Of one result, over all the calls. It is wholly wrong if an answer has another shape, or is not finite.
double SquaredRelativeError(const Answers& exact, const Answers& answers, size_t slot) {
  double count = 0;
  double sum = 0;
  double squares = 0;
  double misses = 0;
  for (size_t call = 0; call < answers.size(); ++call) {
    const Tensor& wanted = exact[call][slot];
    const Tensor& given = answers[call][slot];
    if (given.shape() != wanted.shape()) return 1;
    for (int64_t i = 0, size = wanted.size(); i < size; ++i) {
      const double right = wanted.Real(i);
      if (!std::isfinite(right)) continue;
      const double miss = given.Real(i) - right;
      if (!std::isfinite(miss)) return 1;
      count += 1;
      sum += right;
      squares += right * right;
      misses += miss * miss;
    }
  }
  if (misses == 0) return 0;
  // A result that hardly varies is measured against its size.
  constexpr double kLeastVariance = 1e-12;
  const double spread = squares - sum * sum / count;
  return misses / (spread > kLeastVariance * squares ? spread : std::max(squares, misses));
}

}  // namespace

Checked<Samples> Samples::Open(const std::string& path, const std::vector<Input>& inputs) {
  constexpr int64_t kFewest = 4;
  constexpr int64_t kUsual = 32;
  Samples samples;
  samples.data_ = FGC_TRY(train::Dataset::Open(path, inputs, /*has_labels=*/false, std::nullopt));
  // A dynamic batch takes a few at a time, so that the layers can be measured on a part of the samples.
  if (samples.data_.exported_batch_size() == 0) {
    samples.data_ = FGC_TRY(train::Dataset::Open(path, inputs, false, kFewest));
  }
  const train::Dataset& data = samples.data_;
  const int64_t fewest = std::max(kFewest, data.batch_size());
  if (data.examples() < fewest) {
    return samples.Error(absl::StrCat("too few samples to calibrate on: there are ", data.examples(),
                                      ", and this model needs at least ", fewest),
                         absl::StrCat("give ", std::max(kUsual, fewest), " real inputs, or leave out --calibration"));
  }
  FGC_TRY(data.RequireFinite(Axes(data.examples())));
  return samples;
}

Checked<Answers> Samples::Answer(const Model& model, int64_t calls, const std::vector<Tensor>& extra) const {
  NamedTensors state = model.interface.state;
  for (NamedTensor& item : state) item.tensor = item.tensor.Clone();
  Answers answers;
  for (int64_t call = 0; call < calls; ++call) {
    train::Batch batch = FGC_TRY(data_.Take(AxisRange(call * data_.batch_size(), (call + 1) * data_.batch_size())));
    for (size_t i = 0; i < batch.size(); ++i) batch[i] = batch[i].As(model.inputs[i].type.dtype);
    batch.insert(batch.end(), extra.begin(), extra.end());
    Checked<> called = model.executable->Call(batch, state);
    if (!called.ok()) {
      return std::move(called).failure().With({absl::StrCat("in call ", call + 1, " on the samples of --calibration")});
    }
    answers.emplace_back();
    for (const Tensor& result : model.executable->Results()) answers.back().push_back(result.Clone());
  }
  return answers;
}

double RelativeError(const Interface& interface, const Answers& exact, const Answers& answers) {
  double total = 0;
  size_t slot = 0;
  for (const int ranks : interface.ranks_of_results) {
    // A result that may have several ranks has a tag, and then a slot for each. Those that are not in use add nothing.
    if (ranks > 1) ++slot;
    for (int i = 0; i < ranks; ++i) total += SquaredRelativeError(exact, answers, slot++);
  }
  return std::sqrt(total / static_cast<double>(std::max<size_t>(interface.ranks_of_results.size(), 1)));
}

}  // namespace fgc
