#include "backends/ranks/mpi.h"

#include <dlfcn.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>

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
    std::vector<RankAffinity> affinities(size_);
    FGC_TRY(MoveAtOnce("MPI_Allgather", World(), &own, affinities.data(), sizeof own));
    const auto count_here = [&](int64_t ranks) {
      return std::ranges::count(affinities.begin(), affinities.begin() + ranks, own.machine, &RankAffinity::machine);
    };
    local_rank_ = count_here(rank_);
    local_size_ = count_here(size_);
    cores_ = ShareOfCores(own, affinities, fgc_allowed_cores(""));
    return {};
  }

  int64_t rank() const override { return rank_; }
  int64_t local_rank() const override { return local_rank_; }
  int64_t local_size() const override { return local_size_; }
  int64_t size() const override { return size_; }
  int64_t cores() const override { return cores_; }

  void Finish() override {
    progress_ = {};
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
    FGC_TRY(Call("MPI_Allreduce", &own, &any, 1, Global("ompi_mpi_int"), Global("ompi_mpi_op_max"), World()));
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
      Watch(ticket, {request, values});
    }
    return true;
  }

  Checked<> Wait(int64_t ticket) override {
    const std::scoped_lock lock(mutex_);
    while (auto sum = sums_.extract(ticket)) FGC_TRY(Call("MPI_Wait", &sum.mapped().request, Handle{}));
    return {};
  }

 private:
  struct Sum {
    Handle request;
    Tensor values;  // Kept alive for as long as MPI may write them.
    int is_done = 0;
  };

  // Blocks of one size, end to end.
  struct Blocks {
    const std::byte* data;
    int64_t count;
  };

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

  void Watch(int64_t ticket, Sum sum) {
    const std::scoped_lock lock(mutex_);
    sums_.emplace(ticket, std::move(sum));
    if (!progress_.joinable()) progress_ = std::jthread([this](const std::stop_token& stop) { AdvanceSums(stop); });
    sum_started_.notify_one();
  }

  // Open MPI works on a sum only inside its own functions, and the model calls none of them until it needs the result.
  void AdvanceSums(const std::stop_token& stop) {
    constexpr std::chrono::microseconds kPause{250};
    const auto is_pending = [](const auto& entry) { return entry.second.is_done == 0; };
    std::unique_lock lock(mutex_);
    while (sum_started_.wait(lock, stop, [&] { return std::ranges::any_of(sums_, is_pending); }) &&
           !stop.stop_requested()) {
      // A sum that fails is left for Wait to report.
      for (auto& [ticket, sum] : sums_) {
        if (sum.is_done == 0 && !Call("MPI_Test", &sum.request, &sum.is_done, Handle{}).ok()) sum.is_done = 1;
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
  int64_t local_rank_ = 0;
  int64_t local_size_ = 1;
  int64_t cores_ = 1;
  std::map<Ints, Handle> communicators_;
  const volatile int* signal_ = nullptr;
  volatile int agreed_ = 0;

  std::recursive_mutex mutex_;  // Of the library, and of the next two.
  std::map<std::string_view, Handle> symbols_;
  std::multimap<int64_t, Sum> sums_;  // By ticket.
  std::condition_variable_any sum_started_;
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
