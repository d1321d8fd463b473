// Arrays of examples, matched to a model's inputs and cut into batches.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"
#include "compiler/training/objective.h"
#include "tools/train/array_file.h"

namespace fgc::train {

struct Column {
  enum class Kind : uint8_t {
    kBatched,  // A batch is some of its rows.
    kStacked,  // Each row is the input of one call.
    kFixed,    // One number, for every call.
  };

  std::string key;
  Tensor array;
  File mapping;  // The file that the array lies in, if it is too large to be held in memory.
  Kind kind = Kind::kBatched;
  int64_t rows_per_example = 1;

  // Of a batch of so many examples.
  Ints ShapeFor(int64_t examples) const;
  // The row of the array that an element lies in.
  int64_t RowOf(int64_t element) const { return array.rank() > 0 ? element / (array.size() / array.shape()[0]) : 0; }
};

// A column for each input, then the labels if they are wanted.
using Batch = std::vector<Tensor>;

class Dataset {
 public:
  // `path` is an archive, or a folder of arrays.
  static Checked<Dataset> Open(const std::string& path, const std::vector<Input>& inputs, bool has_labels,
                               std::optional<int64_t> batch_size);

  const std::vector<Column>& columns() const { return columns_; }
  int64_t examples() const { return examples_; }
  int64_t batch_size() const { return batch_size_; }
  // 0 if the export has a dynamic batch size.
  int64_t exported_batch_size() const { return exported_batch_size_; }
  // What Take copies for a batch.
  int64_t bytes_gathered(bool shuffles) const;
  // In the arrays' own dtypes.
  std::vector<Type> TypesFor(int64_t examples) const;
  // What a loss needs to know of a batch of this size.
  BatchSpec SpecFor(BatchSize size) const;

  // Examples that lie side by side in memory are not copied. It fails if a file that is mapped has changed.
  Checked<Batch> Take(std::span<const int64_t> examples) const;

  Checked<> RequireFinite(std::span<const int64_t> examples) const;
  Diagnostic Error(std::string message, std::string help, Code code = Code::kBadData) const;

 private:
  Checked<> Match(const std::vector<StoredArray>& arrays, const std::vector<Input>& inputs, bool has_labels);
  Checked<> Classify(const Input& input, Column& column) const;
  Checked<> Count(const std::vector<Input>& inputs, std::optional<int64_t> batch_size);
  Checked<> RequireExact(const Input& input, const Column& column) const;

  std::string path_;
  std::vector<Column> columns_;
  bool has_labels_ = false;
  int64_t examples_ = 0;
  int64_t batch_size_ = 0;
  int64_t exported_batch_size_ = 0;
};

// The order of the examples in an epoch. It depends on nothing but the arguments.
Ints ShuffledOrder(int64_t examples, uint64_t seed, int64_t epoch);

}  // namespace fgc::train
