#include "tools/servers/row_store.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <mutex>

#include "compiler/pipeline/pipeline.h"
#include "tools/driver/step_program.h"
#include "tools/servers/copy_rows.h"
#include "tools/servers/table_memory.h"

namespace fgc::servers {
namespace {

// Servers that are threads of one process take turns at the compiler.
std::mutex compiler_mutex;

// The state for one row. If it is elided, the part that has an entry for each row is too.
NamedTensors StateOfRow(const ServedWeight& weight, const train::OptimizerOptions* optimizer, bool is_elided) {
  const NamedTensor row{weight.name, (is_elided ? Tensor::Elided : Tensor::Zeros)(weight.dtype, weight.ShapeOf(1))};
  return optimizer != nullptr ? BuildServerUpdate(row, *optimizer).interface.state : NamedTensors{row};
}

template <typename T>
bool AreFinite(const Tensor& rows) {
  return std::ranges::all_of(std::span(reinterpret_cast<const T*>(rows.data()), rows.size()),
                             [](T x) { return std::isfinite(x); });
}

}  // namespace

Checked<> RequireFinite(const NamedTensor& rows) {
  if ((rows.tensor.dtype() == DType::kF32 ? AreFinite<float> : AreFinite<double>)(rows.tensor)) return {};
  return Diagnostic{Code::kNotFinite, "an update from a finite loss has left `" + rows.name + "` not finite"}.Help(
      "look for a root, a logarithm or a division at zero after that layer; or lower --lr");
}

int64_t RowStore::BytesOfRow(const ServedWeight& weight, const train::OptimizerOptions* optimizer) {
  const std::scoped_lock lock(compiler_mutex);
  int64_t bytes = 0;
  for (const NamedTensor& item : StateOfRow(weight, optimizer, true)) {
    bytes += item.tensor.elided() ? item.tensor.byte_size() : 0;
  }
  return bytes;
}

Checked<RowStore> RowStore::Create(const ServedWeight& weight, int64_t rows, const train::OptimizerOptions* optimizer,
                                   const std::string& folder, const ModelOptions& model) {
  RowStore store;
  std::unique_lock lock(compiler_mutex);
  store.state_ = StateOfRow(weight, optimizer, false);
  const NamedTensors elided = StateOfRow(weight, optimizer, true);
  if (optimizer != nullptr && rows > 0) {
    const Module update =
        BuildServerUpdate({weight.name, Tensor::Elided(weight.dtype, weight.ShapeOf(rows))}, *optimizer);
    store.update_ = FGC_TRY(CompileStep(update, OnOneCore(model)));
  }
  lock.unlock();
  for (size_t i = 0; i < elided.size(); ++i) {
    if (!elided[i].tensor.elided()) continue;
    const Tensor first = store.state_[i].tensor;
    Ints shape = first.shape();
    shape[0] = rows;
    Tensor& table = store.state_[i].tensor = FGC_TRY(AllocateTable(first.dtype(), shape, folder));
    const int64_t bytes = store.row_bytes_.emplace_back(first.byte_size());
    for (int64_t row = 0, filled = first.Real(0) != 0 ? rows : 0; row < filled; ++row) {
      std::memcpy(table.mutable_data() + row * bytes, first.data(), bytes);
    }
    store.tables_.push_back(store.state_[i]);
    store.all_bytes_ += bytes;
  }
  return store;
}

void RowStore::RestoreCounters(const NamedTensors& state) {
  for (auto& [name, counter] : state_) {
    const auto found = std::ranges::find(state, name, &NamedTensor::name);
    if (found != state.end() && std::ranges::count(tables_, name, &NamedTensor::name) == 0) {
      counter = found->tensor.Clone();
    }
  }
}

void RowStore::Read(std::span<const int64_t> rows, bool with_state, std::byte* to) const {
  const int64_t stride = row_bytes(with_state);
  for (size_t table = 0; table < (with_state ? tables_.size() : 1); to += row_bytes_[table++]) {
    const std::byte* elements = tables_[table].tensor.data();
    const int64_t bytes = row_bytes_[table];
    CopyRows(
        rows.size(), bytes, [=](size_t i) { return to + i * stride; },
        [=](size_t i) { return elements + rows[i] * bytes; });
  }
}

void RowStore::Write(std::span<const int64_t> rows, const std::byte* from) {
  for (size_t table = 0; table < tables_.size(); from += row_bytes_[table++]) {
    std::byte* elements = tables_[table].tensor.mutable_data();
    const int64_t bytes = row_bytes_[table];
    CopyRows(
        rows.size(), bytes, [=](size_t i) { return elements + rows[i] * bytes; },
        [&](size_t i) { return from + i * all_bytes_; });
  }
}

void RowStore::CopyRow(int64_t row, const RowStore& other, int64_t other_row) {
  for (size_t table = 0; table < tables_.size(); ++table) {
    const int64_t bytes = row_bytes_[table];
    std::memcpy(tables_[table].tensor.mutable_data() + row * bytes,
                other.tables_[table].tensor.data() + other_row * bytes, bytes);
  }
}

Checked<> RowStore::Apply(const RowUpdate& update) {
  if (update_ == nullptr) return {};
  // A tensor with no address counts as elided, so one without elements is given any.
  const auto view = [&](DType dtype, Ints shape, const void* elements) {
    shape[0] = std::ssize(update.rows);
    return Tensor::View(dtype, std::move(shape), update.rows.empty() ? this : elements, nullptr);
  };
  const Tensor& weight = tables_[0].tensor;
  return update_->Call(
      std::array{view(DType::kI64, {0}, update.rows.data()), view(DType::kF32, {0}, update.lookups.data()),
                 view(weight.dtype(), weight.shape(), update.gradients), Tensor::Scalar(DType::kF32, update.rate)},
      state_);
}

}  // namespace fgc::servers
