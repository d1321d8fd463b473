// A folder of checkpoints under MindSpore's names, PREFIX-EPOCH_STEP.ckpt.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/base/tensor.h"
#include "compiler/frontend/pieces.h"
#include "tools/train/options.h"

namespace fgc::train {

struct SavedRun {
  std::string path;
  std::map<std::string, Tensor, std::less<>> tensors;
  std::map<std::string, Pieces> pieces;  // Of those that are elided.

  // Puts together those of the tensors that are named as these are.
  Checked<> Join(const NamedTensors& wanted);
};

class Checkpoints {
 public:
  Checkpoints() = default;
  // Refuses a folder that holds an earlier run's, unless that run is to be resumed.
  static Checked<Checkpoints> Open(const CheckpointOptions& options);

  // The newest checkpoint that is not damaged. It gives a note for each newer file that it passes over.
  Checked<std::optional<SavedRun>> NewestWhole(const Notify& notify);
  // Old ones are removed only once the new one is on the disk, and only if they are whole and are not inputs.
  // `save_slices` has any parameter servers write their parts for a path, and gives the entry that lists them.
  Checked<> Write(int64_t epoch, int64_t step, NamedTensors tensors,
                  const std::function<Checked<NamedTensor>(const std::string&)>& save_slices);
  // The last one that this run wrote or started from, or nothing.
  const std::string& latest() const { return latest_; }

 private:
  using EpochAndStep = std::pair<int64_t, int64_t>;

  std::string PathFor(int64_t epoch, int64_t step) const;
  std::optional<EpochAndStep> ParseName(std::string_view name) const;
  // Newest first.
  std::vector<std::string> List() const;
  void RemoveOld();

  CheckpointOptions options_;
  std::string latest_;
  std::set<std::string> whole_;
};

}  // namespace fgc::train
