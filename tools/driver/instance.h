// A model as a user calls it: its state carries over from call to call, whatever the ranks of its inputs.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/driver/model.h"

namespace fgc {

class Instance {
 public:
  // `path` is a model, or the folder of a package or of the exports of ranks. `seed` starts the generator that random
  // operators draw on.
  static std::optional<Instance> Open(std::string path, ModelOptions options, uint64_t seed, Diagnostics& diagnostics);

  const std::vector<Input>& inputs() const { return inputs_; }

  // Makes ready for inputs of these ranks, which may mean compiling. Returns false, with an error, if it cannot.
  bool Prepare(std::span<const Tensor> inputs, Diagnostics& diagnostics);
  // The inputs must have the ranks that were last prepared for.
  Checked<> Call(std::span<const Tensor> inputs);
  // A list gives each of its items.
  std::vector<Tensor> Results() const;
  std::vector<KernelTime> TakeProfile() { return current_->executable->TakeProfile(); }

  // All the weights, as the calls so far have left them. A package may lack those that it does not write. The others
  // are read from the model's files again, so the options should have an opener.
  std::optional<NamedTensors> Weights(Diagnostics& diagnostics);

 private:
  void Use(const Model& model);

  std::string path_;
  ModelOptions options_;
  uint64_t seed_ = 0;
  bool is_package_ = false;
  std::vector<Input> inputs_;
  std::map<std::vector<std::string>, Model> versions_;  // By the types that fix the unknown ranks.
  const Model* current_ = nullptr;
  NamedTensors state_;
};

}  // namespace fgc
