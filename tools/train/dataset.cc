#include "tools/train/dataset.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tools/driver/inputs.h"

namespace fgc::train {
namespace {

using enum Column::Kind;

// Consecutive examples are fetched with one read.
Checked<> ReadExamples(const Column& column, std::span<const int64_t> examples, int64_t bytes, std::byte* to) {
  for (size_t first = 0, end = 1; first < examples.size(); first = end++) {
    while (end < examples.size() && examples[end] == examples[end - 1] + 1) ++end;
    FGC_TRY(column.mapping->Read(column.array.bytes().substr(examples[first] * bytes, (end - first) * bytes),
                                 to + first * bytes));
  }
  return column.mapping->RequireUnchanged();
}

bool HasFixedLead(const Input& input) {
  return input.type.kind == Type::Kind::kTensor && input.type.rank() > 0 && input.type.shape[0].size > 0;
}

}  // namespace

Ints Column::ShapeFor(int64_t examples) const {
  Ints shape = array.shape();
  if (kind == kBatched) shape[0] = examples * rows_per_example;
  if (kind == kStacked) shape.erase(shape.begin());
  return shape;
}

Diagnostic Dataset::Error(std::string message, std::string help, Code code) const {
  return Diagnostic{code, std::move(message)}.InFile(path_).Help(std::move(help));
}

Checked<Dataset> Dataset::Open(const std::string& path, const std::vector<Input>& inputs, bool has_labels,
                               std::optional<int64_t> batch_size) {
  Dataset data;
  data.path_ = path;
  data.has_labels_ = has_labels;
  const auto is_wanted = [&](std::string_view key) { return key == "label" || FindInput(inputs, key); };
  FGC_TRY(data.Match(FGC_TRY(ReadArrays(path, is_wanted)), inputs, has_labels));
  for (size_t i = 0; i < inputs.size(); ++i) FGC_TRY(data.Classify(inputs[i], data.columns_[i]));
  FGC_TRY(data.Count(inputs, batch_size));
  for (size_t i = 0; i < inputs.size(); ++i) FGC_TRY(data.RequireExact(inputs[i], data.columns_[i]));
  return data;
}

// Finds the array for each input, and the labels. A model that gives its own loss takes the labels as its last input,
// whatever it calls that.
Checked<> Dataset::Match(const std::vector<StoredArray>& arrays, const std::vector<Input>& inputs, bool has_labels) {
  columns_.resize(inputs.size() + (has_labels ? 1 : 0));
  std::vector<std::string> keys;
  for (const auto& [key, array, mapping] : arrays) {
    keys.push_back(absl::StrCat("`", key, "`"));
    const std::optional<size_t> input = FindInput(inputs, key);
    if (!input) continue;
    if (!columns_[*input].key.empty()) {
      return Error(absl::StrCat("input `", inputs[*input].name, "` is given twice"), DescribeInputs(inputs));
    }
    columns_[*input] = {key, array.AsPairs(), mapping};
  }
  const auto labels = std::ranges::find(arrays, "label", &StoredArray::name);
  if (labels != arrays.end() && !columns_.empty() && columns_.back().key.empty()) {
    columns_.back() = {labels->name, labels->tensor.AsPairs(), labels->mapping};
  }
  const size_t missing = std::ranges::find(columns_, "", &Column::key) - columns_.begin();
  if (missing == columns_.size()) return {};
  const std::string held = keys.empty() ? "there are none" : "there are only " + absl::StrJoin(keys, ", ");
  if (missing == inputs.size()) {
    return Error("no array of numbers is called `label`; " + held,
                 "save the targets under that key, or pass --loss output if the model gives its own loss");
  }
  const bool may_take_labels = missing + 1 == inputs.size() && missing > 0 && labels != arrays.end();
  return Error(absl::StrCat("no array of numbers is called `", inputs[missing].name, "` or `", missing, "`; ", held),
               may_take_labels ? "if the model takes the labels and gives its own loss, pass --loss output; if it is a "
                                 "whole step, leave out --optimizer too"
                               : DescribeInputs(inputs));
}

// Decides from the array's rank how it is cut into batches, and checks that those fit the input.
Checked<> Dataset::Classify(const Input& input, Column& column) const {
  const Type& type = input.type;
  const Tensor& array = column.array;
  if (array.rank() == 0) {
    column.kind = kFixed;
  } else if (array.rank() == type.rank() + 1 && type.kind == Type::Kind::kTensor) {
    column.kind = kStacked;
  }
  Type wanted = type;
  if (column.kind == kBatched && type.rank() > 0) wanted.shape[0] = {};
  const auto fits = [&](const Ints& shape) { return wanted.Admits({type.dtype, ToShape(shape)}); };
  const Ints shape = column.ShapeFor(1);
  if (fits(shape) || (array.rank() > 0 && array.shape()[0] == 0)) return {};
  const bool channels_last = shape.size() == 4 && fits(Pick(shape, {0, 3, 1, 2}));
  return Error(absl::StrCat("`", column.key, "` is ", array.TypeText(),
                            ", which cannot be cut into batches for input `", input.name, "`, of ", type.Text()),
               channels_last ? "its channels seem to be last; use x.transpose(0, 3, 1, 2)"
                             : "batches are cut along the input's first axis; if they lie along another, stack whole "
                               "batches on a new first axis",
               Code::kInputShape);
}

// Finds the count of examples and the batch size. An input may take several rows for each example, so the export's
// batch is the greatest common divisor of its inputs' first extents.
Checked<> Dataset::Count(const std::vector<Input>& inputs, std::optional<int64_t> batch_size) {
  constexpr int64_t kUsualBatch = 32;
  const bool stacked = std::ranges::count(columns_, kStacked, &Column::kind) > 0;
  if (stacked && batch_size) {
    return Error("each row of the data is the input of a whole call, so there is no batch to resize",
                 "leave out --batch-size");
  }
  int64_t exported = stacked ? 1 : 0;
  for (const Input& input : inputs) exported = std::gcd(exported, HasFixedLead(input) ? input.type.shape[0].size : 0);

  const Column* first = nullptr;
  for (size_t i = 0; i < columns_.size(); ++i) {
    Column& column = columns_[i];
    if (column.kind == kFixed) continue;
    if (column.array.rank() == 0) return Error("`label` is one number", "give a label for each example");
    const int64_t rows = column.array.shape()[0];
    if (rows == 0) {
      return Error(absl::StrCat("the data set is empty: `", column.key, "` has no rows"),
                   "check the step that made it");
    }
    if (column.kind == kBatched && i < inputs.size() && HasFixedLead(inputs[i])) {
      column.rows_per_example = inputs[i].type.shape[0].size / exported;
    } else if (column.kind == kBatched && first != nullptr) {
      column.rows_per_example = rows / examples_;
    }
    if (first == nullptr) {
      first = &column;
      examples_ = std::max<int64_t>(rows / column.rows_per_example, 1);
    }
    if (rows == examples_ * column.rows_per_example) continue;
    if (first == &column) {
      return Error(absl::StrCat("`", column.key, "` has ", rows, " rows, which is no multiple of the ",
                                column.rows_per_example, " that a call takes"),
                   "leave out the last few");
    }
    return Error(absl::StrCat("the arrays have unequal lengths: `", first->key, "` has ", first->array.shape()[0],
                              " rows, but `", column.key, "` has ", rows),
                 "give each array a row for every example");
  }
  if (first == nullptr) examples_ = exported = 1;
  exported_batch_size_ = exported;
  batch_size_ = !batch_size && exported > 0 ? exported : std::min(examples_, batch_size.value_or(kUsualBatch));
  return {};
}

// The compiled step converts each batch to the model's dtypes, so it must not lose an integer.
Checked<> Dataset::RequireExact(const Input& input, const Column& column) const {
  if (IsFloat(input.type.dtype) || input.type.dtype == column.array.dtype()) return {};
  Tensor converted = Tensor::Zeros(input.type.dtype, {});
  for (int64_t i = 0, size = column.array.size(); i < size; ++i) {
    converted.SetReal(0, column.array.Real(i));
    if (converted.Real(0) == column.array.Real(i)) continue;
    return Error(absl::StrCat("row ", column.RowOf(i), " of `", column.key, "` holds ", column.array.ElementText(i),
                              ", which does not fit the model's ", Name(input.type.dtype)),
                 "check the data, or export the model for another type", Code::kInputDType);
  }
  return {};
}

Checked<> Dataset::RequireFinite(std::span<const int64_t> examples) const {
  for (const Column& column : columns_) {
    const int64_t size = column.kind == kFixed || !IsFloat(column.array.dtype()) ? 0 : column.array.size() / examples_;
    for (const int64_t example : examples) {
      for (int64_t i = example * size; i < (example + 1) * size; ++i) {
        if (std::isfinite(column.array.Real(i))) continue;
        return Error(
            absl::StrCat("row ", column.RowOf(i), " of `", column.key, "` holds ", column.array.ElementText(i)),
            "remove or fill in such values", Code::kNotFinite);
      }
    }
  }
  return {};
}

int64_t Dataset::bytes_gathered(bool shuffles) const {
  int64_t bytes = 0;
  for (const Column& column : columns_) {
    if (shuffles || column.mapping != nullptr) {
      bytes += Product(column.ShapeFor(batch_size_)) * ByteSize(column.array.dtype());
    }
  }
  return bytes;
}

std::vector<Type> Dataset::TypesFor(int64_t examples) const {
  std::vector<Type> types;
  for (const Column& column : columns_) types.push_back({column.array.dtype(), ToShape(column.ShapeFor(examples))});
  return types;
}

BatchSpec Dataset::SpecFor(BatchSize size) const {
  BatchSpec spec{.size = size, .path = path_};
  for (const Type& type : TypesFor(size.room)) spec.columns.push_back({columns_[spec.columns.size()].key, type});
  if (has_labels_) spec.all_labels = columns_.back().array;
  return spec;
}

Checked<Batch> Dataset::Take(std::span<const int64_t> examples) const {
  const bool side_by_side =
      std::ranges::adjacent_find(examples, [](int64_t a, int64_t b) { return b != a + 1; }) == examples.end();
  Batch batch;
  for (const Column& column : columns_) {
    const Tensor& array = column.array;
    const int64_t bytes = column.kind == kFixed ? 0 : array.byte_size() / examples_;
    Ints shape = column.ShapeFor(std::ssize(examples));
    if ((side_by_side && column.mapping == nullptr) || bytes == 0) {
      batch.push_back(Tensor::View(array.dtype(), std::move(shape), array.data() + examples[0] * bytes, nullptr));
      continue;
    }
    std::byte* next = batch.emplace_back(Tensor::Zeros(array.dtype(), std::move(shape))).mutable_data();
    if (column.mapping != nullptr) {
      FGC_TRY(ReadExamples(column, examples, bytes, next));
    } else {
      for (const int64_t example : examples) next = std::copy_n(array.data() + example * bytes, bytes, next);
    }
  }
  return batch;
}

// The standard fixes the generator's output, but not std::shuffle's use of it.
Ints ShuffledOrder(int64_t examples, uint64_t seed, int64_t epoch) {
  std::seed_seq seeds{seed, seed >> 32, static_cast<uint64_t>(epoch)};
  std::mt19937_64 random(seeds);
  Ints order = Axes(examples);
  for (int64_t i = examples - 1; i > 0; --i) std::swap(order[i], order[random() % (i + 1)]);
  return order;
}

}  // namespace fgc::train
