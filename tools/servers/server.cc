#include "tools/servers/server.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/server_slices.h"
#include "compiler/training/optimizer.h"
#include "tools/servers/requests.h"
#include "tools/servers/slice.h"
#include "tools/servers/table_memory.h"

namespace fgc::servers {
namespace {

// A few rows at a time, so that no copy of the table is made.
void FillRows(Tensor& table, absl::FunctionRef<Tensor(int64_t first, int64_t count)> rows) {
  constexpr int64_t kBytesAtOnce = 1 << 20;
  const int64_t count = table.shape()[0];
  const int64_t row_bytes = table.byte_size() / std::max<int64_t>(count, 1);
  for (int64_t done = 0; done < count;) {
    const Tensor part = rows(done, std::clamp<int64_t>(kBytesAtOnce / row_bytes, 1, count - done));
    std::memcpy(table.mutable_data() + done * row_bytes, part.data(), part.byte_size());
    done += part.shape()[0];
  }
}

class Server {
 public:
  Server(const Setup& setup, int64_t index, ranks::Mailbox& mailbox)
      : setup_(setup), index_(index), mailbox_(mailbox) {}

  Checked<> Run() {
    while (!has_ended_) {
      const std::shared_ptr<const ranks::Message> message = FGC_TRY(mailbox_.Receive(0));
      PartReader parts(*message);
      const ReplyTo reply_to = parts.Take<ReplyTo>()[0];
      const auto reply = std::make_shared<ranks::Message>();
      *AddPart<int>(*reply) = *setup_.signal;
      while (!parts.is_done()) FGC_TRY(CarryOut(parts, *reply));
      const int64_t workers = reply_to == ReplyTo::kAllWorkers ? setup_.workers() : 1;
      for (int64_t worker = 0; reply_to != ReplyTo::kNobody && worker < workers; ++worker) {
        FGC_TRY(mailbox_.Send(worker, reply));
      }
    }
    return {};
  }

 private:
  int64_t FirstRowOf(const ServedWeight& weight) const { return weight.FirstRowOf(index_, setup_.options.servers); }
  int64_t RowsOf(const ServedWeight& weight) const {
    return weight.FirstRowOf(index_ + 1, setup_.options.servers) - FirstRowOf(weight);
  }

  Checked<> CarryOut(PartReader& parts, ranks::Message& reply) {
    using enum Request::Kind;
    const auto [kind, with_state, rate, weight, count] = parts.Take<Request>()[0];
    switch (kind) {
      case kOpen: {
        const std::span<const bool> is_trained = parts.Take<bool>(std::ssize(setup_.weights));
        const Opened opened = FGC_TRY(Open(is_trained, parts.TakeText(count)));
        *AddPart<Opened>(reply) = opened;
        break;
      }
      case kRead:
        slices_[weight].Read(parts.Take<int64_t>(count), with_state,
                             AddPart<std::byte>(reply, count * slices_[weight].row_bytes(with_state)));
        break;
      case kWrite: {
        const std::span<const int64_t> rows = parts.Take<int64_t>(count);
        slices_[weight].Write(rows, parts.Take<std::byte>(count * slices_[weight].row_bytes(true)).data());
        break;
      }
      case kUpdate:
        return slices_[weight].Apply({parts.Take<int64_t>(count), parts.Take<float>(count),
                                      parts.Take<std::byte>(count * slices_[weight].row_bytes(false)).data(), rate});
      case kSave:
        std::ranges::copy(FGC_TRY(Save(parts.TakeText(count))), AddPart<char>(reply, kSliceChecksumBytes));
        break;
      case kCount: {
        const DType dtype = parts.Take<DType>()[0];
        const Tensor value = Tensor::Scalar(dtype, parts.Take<double>()[0]).Reshaped({1});
        const NamedTensors counter{{parts.TakeText(count), value}};
        for (Slice& slice : slices_) slice.RestoreCounters(counter);
        break;
      }
      case kEnd:
        has_ended_ = true;
    }
    return {};
  }

  Checked<Opened> Open(std::span<const bool> is_trained, const std::string& resumed) {
    const auto optimizer_of = [&](size_t i) { return is_trained[i] ? &setup_.optimizer : nullptr; };
    constexpr int64_t kBytesOfAPlace = 64;  // In a slice's hash table, while that grows.
    Opened opened;
    int64_t rows = 0;
    for (size_t i = 0; const ServedWeight& weight : setup_.weights) {
      rows += RowsOf(weight);
      opened.bytes += RowsOf(weight) * RowStore::BytesOfRow(weight, optimizer_of(i++));
    }
    // What was encrypted goes to a disk only if the user says so.
    const int64_t memory = MemoryOfServer(setup_.options.servers);
    std::string folder = setup_.options.folder;
    if (folder.empty() && setup_.key.empty() && opened.bytes > memory) folder = DefaultTableFolder();
    opened.bytes_in_files = folder.empty() ? 0 : opened.bytes;
    const double share_in_memory =
        static_cast<double>(memory) / static_cast<double>(1 + opened.bytes + kBytesOfAPlace * rows);

    // The workers have verified the checkpoint, so each server reads only its own rows.
    Opener opener(setup_.key);
    const Checkpoint saved = resumed.empty()
                                 ? Checkpoint()
                                 : FGC_TRY(ReadWithSlices(FGC_TRY(opener.Open(resumed)), opener, /*verifies=*/false));
    for (size_t i = 0; const ServedWeight& weight : setup_.weights) {
      Slice& slice = slices_.emplace_back(FGC_TRY(MakeSlice(weight, optimizer_of(i++), folder, share_in_memory)));
      slice.RestoreCounters(saved.tensors);
      RowStore& store = slice.Whole();
      if (resumed.empty()) {
        FillRows(store.tables()[0].tensor, [&](int64_t first, int64_t count) {
          return weight.FirstValues(FirstRowOf(weight) + first, count, setup_.seed);
        });
      } else if (Checked<> restored = Restore(weight, saved, store); !restored.ok()) {
        return std::move(restored).failure().InFile(resumed);
      }
    }
    FGC_TRY(RequireWatchedUnchanged());
    ExpectLookups(true);
    return opened;
  }

  // Rows in a file have room in memory for that share of them.
  Checked<Slice> MakeSlice(const ServedWeight& weight, const train::OptimizerOptions* optimizer,
                           const std::string& folder, double share) const {
    RowStore all = FGC_TRY(RowStore::Create(weight, RowsOf(weight), optimizer, folder, setup_.model));
    const auto room = static_cast<int64_t>(std::min(share, 1.0) * static_cast<double>(all.rows()));
    if (folder.empty() || optimizer == nullptr || !train::ChangesOnlyRows(*optimizer, weight.name) || room == 0) {
      return Slice(std::move(all), std::nullopt);
    }
    return Slice(std::move(all), FGC_TRY(RowStore::Create(weight, room, optimizer, "", setup_.model)));
  }

  Checked<> Restore(const ServedWeight& weight, const Checkpoint& saved, RowStore& store) const {
    for (auto& [name, table] : store.tables()) {
      Ints shape = table.shape();
      shape[0] = weight.rows();
      const std::string type = Tensor::Elided(table.dtype(), shape).TypeText();
      const auto found = std::ranges::find(saved.tensors, name, &NamedTensor::name);
      if (found == saved.tensors.end() || found->tensor.TypeText() != type) {
        return Diagnostic{Code::kWeightsMismatch,
                          absl::StrCat("the checkpoint is of another run: it has no `", name, "` of ", type)}
            .Help(
                "resume with the same model and settings; or start anew from its weights, with --weights and "
                "--initial-epoch");
      }
      const Pieces pieces = found->tensor.elided() ? saved.pieces.at(name) : Pieces::Of(found->tensor);
      FillRows(table, [&](int64_t first, int64_t count) { return pieces.Rows(FirstRowOf(weight) + first, count); });
    }
    return {};
  }

  void ExpectLookups(bool are_expected) {
    for (Slice& slice : slices_) {
      for (const NamedTensor& table : slice.Whole().tables()) ExpectRandomAccess(table.tensor, are_expected);
    }
  }

  Checked<std::string> Save(const std::string& checkpoint) {
    ExpectLookups(false);
    NamedTensors tables;
    for (Slice& slice : slices_) {
      RowStore& store = slice.Whole();
      if (store.is_trained()) FGC_TRY(RequireFinite(store.tables()[0]));
      std::ranges::copy(store.tables(), std::back_inserter(tables));
    }
    Checked<std::string> checksum = WriteSlice(checkpoint, index_, tables, setup_.key);
    ExpectLookups(true);
    return checksum;
  }

  const Setup& setup_;
  int64_t index_;
  ranks::Mailbox& mailbox_;
  std::vector<Slice> slices_;  // For each weight.
  bool has_ended_ = false;
};

}  // namespace

Checked<> Serve(const Setup& setup, int64_t server, ranks::Mailbox& mailbox) {
  return Server(setup, server, mailbox).Run();
}

}  // namespace fgc::servers
