#include "backends/ranks/mpi.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "backends/ranks/core_sharing.h"
#include "compiler/base/allowance.h"

namespace fgc::ranks {
namespace {

// In Open MPI, every handle is a pointer, and each predefined one is the address of a global.
using Handle = void*;

class MpiJob : public Job {
 public:
  MpiJob(void* library, int64_t most_items) : library_(library), most_items_(most_items) {}

  Checked<> Start(const Launch& launch) {
    constexpr int kOneThreadAtATime = 2;
    int provided = 0;
    rank_ = static_cast<int>(launch.rank);
    // Over TCP, a longer message first asks whether it may be sent. At Open MPI's default of 64 KiB, the rows of one
    // batch would take three round trips in place of one.
    for (const char* limit :
         {"OMPI_MCA_btl_tcp_eager_limit", "OMPI_MCA_btl_tcp_rndv_eager_limit", "OMPI_MCA_btl_tcp_max_send_size"}) {
      setenv(limit, "1048576", /*replace=*/0);
    }
    FGC_TRY(Call("MPI_Init_thread", Handle{}, Handle{}, kOneThreadAtATime, &provided));
    FGC_TRY(Call("MPI_Comm_size", World(), &size_));
    FGC_TRY(Call("MPI_Comm_rank", World(), &rank_));
    // A library that cannot talk to the launcher makes each process a job of its own.
    if (rank_ != launch.rank || size_ != launch.size.value_or(size_)) {
      return Diagnostic{Code::kRankFailed,
                        absl::StrCat(launch.launcher, " started this process as rank ", launch.rank,
                                     ", but Open MPI's library takes it for rank ", rank_, " of ", size_)}
          .Help("put the libmpi.so.40 that belongs to the launcher first in LD_LIBRARY_PATH");
    }
    const RankAffinity own = RankAffinity::OfThisProcess();
    affinities_.resize(size_);
    FGC_TRY(MoveAtOnce("MPI_Allgather", World(), &own, affinities_.data(), sizeof own));
    cores_ = ShareOfCores(own, affinities_, fgc_allowed_cores(""));
    return {};
  }

  int64_t rank() const override { return rank_; }
  int64_t local_rank() const override { return CountHere(rank_); }
  int64_t local_size() const override { return CountHere(size_); }
  int64_t size() const override { return size_; }
  void SetAsideServers(int64_t count) override { size_ -= static_cast<int>(count); }
  int64_t cores() const override { return cores_; }

  void Finish() override {
    progress_ = {};
    std::ignore = Wait(kSent);
    std::ignore = Call("MPI_Finalize");
  }

  const volatile int& AgreeOn(const volatile int& signal) override {
    signal_ = &signal;
    return agreed_;
  }

  Checked<> Enter() override {
    if (signal_ == nullptr) return {};
    const int own = *signal_;
    int any = 0;
    Handle workers = FGC_TRY(Communicator(Axes(size_)));
    FGC_TRY(Call("MPI_Allreduce", &own, &any, 1, Global("ompi_mpi_int"), Global("ompi_mpi_op_max"), workers));
    agreed_ = any;
    return {};
  }

  Checked<> AllGather(const Ints& peers, const std::byte* own, std::byte* all, int64_t bytes) override {
    return Move("MPI_Allgather", peers, {own, 1}, all, bytes);
  }
  Checked<> AllToAll(const Ints& peers, const std::byte* sent, std::byte* received, int64_t bytes) override {
    return Move("MPI_Alltoall", peers, {sent, std::ssize(peers)}, received, bytes);
  }

  Checked<bool> StartSum(const Ints& peers, Tensor& values, int64_t ticket) override {
    constexpr intptr_t kInPlace = 1;
    if (!IsFloat(values.dtype())) return false;
    Handle type = Global(values.dtype() == DType::kF32 ? "ompi_mpi_float" : "ompi_mpi_double");
    Handle sum = Global("ompi_mpi_op_sum");
    Handle group = FGC_TRY(Communicator(peers));
    for (int64_t done = 0; done < values.size(); done += most_items_) {
      const int count = static_cast<int>(std::min(most_items_, values.size() - done));
      std::byte* piece = values.mutable_data() + done * ByteSize(values.dtype());
      if (ticket < 0) {
        FGC_TRY(Call("MPI_Allreduce", kInPlace, piece, count, type, sum, group));
        continue;
      }
      Handle request = nullptr;
      FGC_TRY(Call("MPI_Iallreduce", kInPlace, piece, count, type, sum, group, &request));
      Watch(ticket, {request, std::make_shared<const Tensor>(values)});
    }
    return true;
  }

  Checked<> Wait(int64_t ticket) override {
    const std::scoped_lock lock(mutex_);
    while (auto pending = pending_.extract(ticket)) FGC_TRY(Call("MPI_Wait", &pending.mapped().request, Handle{}));
    return {};
  }

  Checked<> Send(int64_t peer, std::shared_ptr<const Message> message) override {
    const std::scoped_lock lock(mutex_);
    Pending sent{.buffer = message};
    FGC_TRY(Post("MPI_Isend", message->data(), std::ssize(*message), peer, sent));
    FGC_TRY(Call("MPI_Test", &sent.request, &sent.is_done, Handle{}));
    std::erase_if(pending_, [](const auto& entry) { return entry.first == kSent && entry.second.is_done != 0; });
    if (sent.is_done == 0) Watch(kSent, std::move(sent));
    return {};
  }

  Checked<> Expect(int64_t peer, int64_t bytes) override {
    const auto message = std::make_shared<Message>(bytes);
    Pending expected{.buffer = message};
    FGC_TRY(Post("MPI_Irecv", message->data(), bytes, peer, expected));
    Watch(TicketFrom(peer), std::move(expected));
    return {};
  }

  Checked<std::shared_ptr<const Message>> Receive(int64_t peer) override {
    std::unique_lock lock(mutex_);
    const auto oldest = pending_.lower_bound(TicketFrom(peer));
    Pending arriving;
    if (oldest != pending_.end() && oldest->first == TicketFrom(peer)) arriving = pending_.extract(oldest).mapped();
    lock.unlock();
    if (arriving.buffer == nullptr) {
      Status status;
      int bytes = 0;
      FGC_TRY(
          Poll([&](int& found) { return Call("MPI_Iprobe", static_cast<int>(peer), 0, World(), &found, &status); }));
      FGC_TRY(Call("MPI_Get_count", &status, Global("ompi_mpi_byte"), &bytes));
      const auto message = std::make_shared<Message>(bytes);
      arriving.buffer = message;
      FGC_TRY(Post("MPI_Irecv", message->data(), bytes, peer, arriving));
    }
    FGC_TRY(Poll([&](int& is_done) { return Call("MPI_Test", &arriving.request, &is_done, Handle{}); }));
    return std::static_pointer_cast<const Message>(arriving.buffer);
  }

 private:
  // A sum or a message that is under way.
  struct Pending {
    Handle request = nullptr;
    std::shared_ptr<const void> buffer;  // Kept alive for as long as MPI may use it.
    int is_done = 0;
  };

  using Status = std::array<int64_t, 8>;  // Room for an MPI_Status.

  // Sums have the tickets from 0 up.
  static constexpr int64_t kSent = -1;
  static int64_t TicketFrom(int64_t peer) { return kSent - 1 - peer; }

  // Blocks of one size, end to end.
  struct Blocks {
    const std::byte* data;
    int64_t count;
  };

  // How many of the first so many ranks are on this machine.
  int64_t CountHere(int64_t ranks) const {
    return std::ranges::count(std::span(affinities_).first(ranks), affinities_[rank_].machine, &RankAffinity::machine);
  }

  Handle World() { return Global("ompi_mpi_comm_world"); }

  Handle Global(const char* name) {
    const std::scoped_lock lock(mutex_);
    Handle& known = symbols_[name];
    if (known == nullptr) known = dlsym(library_, name);
    return known;
  }

  template <typename... Arguments>
  Checked<> Call(const char* name, Arguments... arguments) {
    const std::scoped_lock lock(mutex_);
    const auto function = reinterpret_cast<int (*)(Arguments...)>(Global(name));
    const int status = function != nullptr ? function(arguments...) : -1;
    if (status == 0) return {};
    return Diagnostic{Code::kRankFailed, absl::StrCat(name, " failed on rank ", rank(), " with error ", status)}.Help(
        "see what the launcher says");
  }

  Checked<> Post(const char* name, const std::byte* data, int64_t bytes, int64_t peer, Pending& pending) {
    if (bytes > INT32_MAX) {
      return Diagnostic{Code::kLimitExceeded, absl::StrCat("a message of ", bytes, " bytes is more than MPI takes")}
          .Help("use more servers, or a smaller batch");
    }
    return Call(name, data, static_cast<int>(bytes), Global("ompi_mpi_byte"), static_cast<int>(peer), 0, World(),
                &pending.request);
  }

  // Open MPI's own waiting spins, which would let an idle server take a core from a worker. This sleeps for a small
  // share of the time that it has waited so far.
  static Checked<> Poll(absl::FunctionRef<Checked<>(int& is_done)> test) {
    constexpr std::chrono::nanoseconds kLongestPause = std::chrono::milliseconds(2);
    constexpr int kShare = 32;
    const auto start = std::chrono::steady_clock::now();
    for (int is_done = 0;;) {
      FGC_TRY(test(is_done));
      if (is_done != 0) return {};
      std::this_thread::sleep_for(std::min((std::chrono::steady_clock::now() - start) / kShare, kLongestPause));
    }
  }

  void Watch(int64_t ticket, Pending pending) {
    const std::scoped_lock lock(mutex_);
    pending_.emplace(ticket, std::move(pending));
    if (!progress_.joinable()) progress_ = std::jthread([this](const std::stop_token& stop) { Advance(stop); });
    started_.notify_one();
  }

  // Open MPI moves data only inside its own functions, and the model calls none of them until it needs the result.
  void Advance(const std::stop_token& stop) {
    constexpr std::chrono::microseconds kPause{250};
    const auto is_under_way = [](const auto& entry) { return entry.second.is_done == 0; };
    std::unique_lock lock(mutex_);
    while (started_.wait(lock, stop, [&] { return std::ranges::any_of(pending_, is_under_way); }) &&
           !stop.stop_requested()) {
      // One that fails is left for whoever waits for it to report.
      for (auto& [ticket, pending] : pending_) {
        if (pending.is_done == 0 && !Call("MPI_Test", &pending.request, &pending.is_done, Handle{}).ok()) {
          pending.is_done = 1;
        }
      }
      lock.unlock();
      std::this_thread::sleep_for(kPause);
      lock.lock();
    }
  }

  Checked<> MoveAtOnce(const char* name, Handle group, const void* sent, void* received, int64_t bytes) {
    const int count = static_cast<int>(bytes);
    return Call(name, sent, count, Global("ompi_mpi_byte"), received, count, Global("ompi_mpi_byte"), group);
  }

  Checked<> Move(const char* name, const Ints& peers, Blocks sent, std::byte* received, int64_t bytes) {
    Handle group = FGC_TRY(Communicator(peers));
    if (bytes <= most_items_) return MoveAtOnce(name, group, sent.data, received, bytes);
    // The same part of every block goes in each turn, by way of buffers in which those parts lie together.
    const int64_t longest = std::max<int64_t>(1, most_items_ / std::ssize(peers));
    std::vector<std::byte> outgoing(sent.count * longest);
    std::vector<std::byte> incoming(peers.size() * longest);
    for (int64_t done = 0; done < bytes; done += longest) {
      const int64_t part = std::min(longest, bytes - done);
      for (int64_t i = 0; i < sent.count; ++i) std::copy_n(sent.data + i * bytes + done, part, &outgoing[i * part]);
      FGC_TRY(MoveAtOnce(name, group, outgoing.data(), incoming.data(), part));
      for (int64_t i = 0; i < std::ssize(peers); ++i) {
        std::copy_n(&incoming[i * part], part, received + i * bytes + done);
      }
    }
    return {};
  }

  Checked<Handle> Communicator(const Ints& peers) {
    Handle& communicator = communicators_[peers];
    if (communicator != nullptr) return communicator;
    const std::vector<int> members(peers.begin(), peers.end());
    Handle everyone = nullptr;
    Handle group = nullptr;
    FGC_TRY(Call("MPI_Comm_group", World(), &everyone));
    FGC_TRY(Call("MPI_Group_incl", everyone, static_cast<int>(members.size()), members.data(), &group));
    FGC_TRY(Call("MPI_Comm_create_group", World(), group, 0, &communicator));
    return communicator;
  }

  void* library_;
  int64_t most_items_;
  int rank_ = 0;
  int size_ = 0;
  std::vector<RankAffinity> affinities_;
  int64_t cores_ = 1;
  std::map<Ints, Handle> communicators_;
  const volatile int* signal_ = nullptr;
  volatile int agreed_ = 0;

  std::recursive_mutex mutex_;  // Of the library, and of the next two.
  std::map<std::string_view, Handle> symbols_;
  std::multimap<int64_t, Pending> pending_;  // By ticket.
  std::condition_variable_any started_;
  std::jthread progress_;  // Last, so that it ends first.
};

}  // namespace

Checked<std::shared_ptr<Job>> Job::Join(const Launch& launch, int64_t most_items) {
  if (!launch.can_join) {
    return Diagnostic{Code::kRankFailed,
                      absl::StrCat(launch.launcher, " started this job in a way that Open MPI cannot join")}
        .Help("start it with the mpirun of Open MPI 3 or later, or with `srun --mpi=pmix`");
  }
  for (const std::string& path : MpiLibraryPaths()) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL);
    if (library == nullptr) continue;
    auto job = std::make_shared<MpiJob>(library, most_items);
    FGC_TRY(job->Start(launch));
    return std::shared_ptr<Job>(std::move(job));
  }
  return Diagnostic{Code::kRankFailed, "Open MPI's libmpi.so.40 cannot be loaded"}.Help(
      "install Open MPI 3 or later, and put its mpirun on the PATH");
}

}  // namespace fgc::ranks
