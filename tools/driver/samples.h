// Sample inputs for calibration, and the error of a model's answers to them.
#pragma once

#include <string>
#include <vector>

#include "backends/executable.h"
#include "tools/train/dataset.h"

namespace fgc {

// The results of each call.
using Answers = std::vector<std::vector<Tensor>>;

class Samples {
 public:
  // They are laid out as training data is. It fails if they are too few, or are not all finite.
  static Checked<Samples> Open(const std::string& path, const std::vector<Input>& inputs);

  int64_t calls() const { return data_.examples() / data_.batch_size(); }
  int64_t examples() const { return calls() * data_.batch_size(); }
  // Makes the first few calls, from the model's first state. Each gets the `extra` inputs after its own.
  Checked<Answers> Answer(const Model& model, int64_t calls, const std::vector<Tensor>& extra = {}) const;
  Diagnostic Error(std::string message, std::string help, Code code = Code::kBadData) const {
    return data_.Error(std::move(message), std::move(help), code);
  }

 private:
  train::Dataset data_;
};

// The root mean square of the differences, over the standard deviation of the exact answers; and the root mean square
// of that over the model's results. Elements that are not finite in the exact answers are left out.
double RelativeError(const Interface& interface, const Answers& exact, const Answers& answers);

}  // namespace fgc
