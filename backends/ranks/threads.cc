#include "backends/ranks/threads.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"

namespace fgc::ranks {
namespace {

// A rank's state is the peer that it is waiting for, or one of these.
constexpr int64_t kRunning = -1;
constexpr int64_t kLeft = -2;

struct Post {
  explicit Post(int64_t count) : states(count, kRunning), arrivals(count) {}

  std::mutex mutex;
  std::map<std::pair<int64_t, int64_t>, std::deque<std::vector<std::byte>>> boxes;  // By sender and receiver.
  Ints states;
  std::vector<std::condition_variable> arrivals;
  bool is_stuck = false;
  std::optional<int64_t> first_to_fail;

  void NoticeIfStuck() {
    is_stuck |= std::ranges::count(states, kRunning) == 0;
    for (size_t rank = 0; is_stuck && rank < arrivals.size(); ++rank) arrivals[rank].notify_one();
  }
};

class ThreadTransport : public Transport {
 public:
  ThreadTransport(std::shared_ptr<Post> post, int64_t rank) : post_(std::move(post)), rank_(rank) {}

  int64_t rank() const override { return rank_; }
  int64_t local_rank() const override { return rank_; }
  int64_t local_size() const override { return std::ssize(post_->arrivals); }
  Checked<> AllGather(const Ints& peers, const std::byte* own, std::byte* all, int64_t bytes) override {
    return Swap(peers, own, 0, all, bytes);
  }
  Checked<> AllToAll(const Ints& peers, const std::byte* sent, std::byte* received, int64_t bytes) override {
    return Swap(peers, sent, bytes, received, bytes);
  }

  // The last to leave makes ready for the next call.
  void Leave(bool has_failed) override {
    const std::scoped_lock lock(post_->mutex);
    post_->states[rank_] = kLeft;
    if (has_failed && !post_->first_to_fail) post_->first_to_fail = rank_;
    post_->NoticeIfStuck();
    if (std::ranges::count(post_->states, kLeft) < std::ssize(post_->states)) return;
    std::ranges::fill(post_->states, kRunning);
    post_->boxes.clear();
    post_->is_stuck = false;
    post_->first_to_fail.reset();
  }

  Checked<> CheckPeers() override {
    const std::scoped_lock lock(post_->mutex);
    if (!post_->first_to_fail) return {};
    return Mismatch(absl::StrCat("rank ", rank_, " waits for rank ", *post_->first_to_fail, ", which has failed"));
  }

 private:
  static Diagnostic Mismatch(std::string cause) {
    return Diagnostic{Code::kRankFailed, std::move(cause)}.Help(
        "check that the exports are those of one job, with one for each device");
  }

  Checked<> Swap(const Ints& peers, const std::byte* sent, int64_t stride, std::byte* received, int64_t bytes) {
    for (const int64_t peer : peers) {
      std::vector<std::byte> message(sent, sent + bytes);
      sent += stride;
      const std::scoped_lock lock(post_->mutex);
      post_->boxes[{rank_, peer}].push_back(std::move(message));
      if (post_->states[peer] != rank_) continue;
      post_->states[peer] = kRunning;
      post_->arrivals[peer].notify_one();
    }
    for (const int64_t peer : peers) {
      const std::vector<std::byte> message = FGC_TRY(Receive(peer));
      if (std::ssize(message) != bytes) {
        return Mismatch(
            absl::StrCat("rank ", peer, " sent ", message.size(), " bytes where rank ", rank_, " expected ", bytes));
      }
      received = std::ranges::copy(message, received).out;
    }
    return {};
  }

  Checked<std::vector<std::byte>> Receive(int64_t peer) {
    std::unique_lock lock(post_->mutex);
    std::deque<std::vector<std::byte>>& box = post_->boxes[{peer, rank_}];
    if (box.empty()) {
      post_->states[rank_] = peer;
      post_->NoticeIfStuck();
      post_->arrivals[rank_].wait(lock, [&] { return !box.empty() || post_->is_stuck; });
    }
    if (box.empty()) {
      return Mismatch(absl::StrCat("rank ", rank_, " waits for rank ", peer, ", which will send it nothing"));
    }
    std::vector<std::byte> message = std::move(box.front());
    box.pop_front();
    return message;
  }

  std::shared_ptr<Post> post_;
  int64_t rank_;
};

}  // namespace

Transports ConnectThreads(int64_t count) {
  const auto post = std::make_shared<Post>(count);
  Transports ends;
  for (const int64_t rank : Axes(count)) ends.push_back(std::make_shared<ThreadTransport>(post, rank));
  return ends;
}

}  // namespace fgc::ranks
