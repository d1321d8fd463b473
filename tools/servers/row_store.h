// Some rows of one weight, with the optimizer's state for them and the compiled update. A server keeps its slice in
// one, and a worker its cache.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "compiler/training/options.h"
#include "tools/driver/model.h"
#include "tools/servers/served_weight.h"

namespace fgc::servers {

// The gradients of some rows.
struct RowUpdate {
  std::span<const int64_t> rows;   // Distinct.
  std::span<const float> lookups;  // How often the batch looked each up.
  const std::byte* gradients = nullptr;
  float rate = 0;
};

class RowStore {
 public:
  // What one row takes with its state. `optimizer` is null for a weight that is not trained.
  static int64_t BytesOfRow(const ServedWeight& weight, const train::OptimizerOptions* optimizer);
  // The weight's rows start as zeros. `folder` is as for AllocateTable.
  static Checked<RowStore> Create(const ServedWeight& weight, int64_t rows, const train::OptimizerOptions* optimizer,
                                  const std::string& folder, const ModelOptions& model);

  // The weight, and then whatever else has an entry for each row, by their names in a checkpoint.
  std::span<NamedTensor> tables() { return tables_; }
  const NamedTensors& state() const { return state_; }
  int64_t rows() const { return tables_[0].tensor.shape()[0]; }
  bool is_trained() const { return update_ != nullptr; }
  int64_t row_bytes(bool with_state) const { return with_state ? all_bytes_ : row_bytes_[0]; }
  // Takes the optimizer's counts of steps from tensors of the same names.
  void RestoreCounters(const NamedTensors& state);

  // With its state, a row is its entry in each of the tables, end to end.
  void Read(std::span<const int64_t> rows, bool with_state, std::byte* to) const;
  void Write(std::span<const int64_t> rows, const std::byte* from);
  // From a store of the same weight and optimizer.
  void CopyRow(int64_t row, const RowStore& other, int64_t other_row);
  Checked<> Apply(const RowUpdate& update);

 private:
  NamedTensors state_;   // As the update takes it.
  NamedTensors tables_;  // These share their elements with some of that.
  Ints row_bytes_;       // Of each table.
  int64_t all_bytes_ = 0;
  std::unique_ptr<Executable> update_;
};

// For rows that an optimizer has updated. They are aligned, and of float32 or float64.
Checked<> RequireFinite(const NamedTensor& rows);

}  // namespace fgc::servers
