#include "backends/ranks/mailbox.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

namespace fgc::ranks {
namespace {

struct PostOffice {
  explicit PostOffice(int64_t count) : arrivals(count) {}

  std::mutex mutex;
  std::map<std::pair<int64_t, int64_t>, std::deque<std::shared_ptr<const Message>>> boxes;  // By sender and receiver.
  std::vector<std::condition_variable> arrivals;
  std::optional<Diagnostic> closed;
};

class ThreadMailbox : public Mailbox {
 public:
  ThreadMailbox(std::shared_ptr<PostOffice> office, int64_t rank) : office_(std::move(office)), rank_(rank) {}

  Checked<> Send(int64_t peer, std::shared_ptr<const Message> message) override {
    const std::scoped_lock lock(office_->mutex);
    office_->boxes[{rank_, peer}].push_back(std::move(message));
    office_->arrivals[peer].notify_one();
    return {};
  }

  Checked<std::shared_ptr<const Message>> Receive(int64_t peer) override {
    std::unique_lock lock(office_->mutex);
    auto& box = office_->boxes[{peer, rank_}];
    office_->arrivals[rank_].wait(lock, [&] { return !box.empty() || office_->closed; });
    if (office_->closed) return *office_->closed;
    std::shared_ptr<const Message> message = std::move(box.front());
    box.pop_front();
    return message;
  }

  void Close(const Diagnostic& reason) override {
    const std::scoped_lock lock(office_->mutex);
    if (!office_->closed) office_->closed = reason;
    for (std::condition_variable& arrival : office_->arrivals) arrival.notify_one();
  }

 private:
  std::shared_ptr<PostOffice> office_;
  int64_t rank_;
};

}  // namespace

std::vector<std::shared_ptr<Mailbox>> ConnectMailboxes(int64_t count) {
  const auto office = std::make_shared<PostOffice>(count);
  std::vector<std::shared_ptr<Mailbox>> boxes;
  for (int64_t rank = 0; rank < count; ++rank) boxes.push_back(std::make_shared<ThreadMailbox>(office, rank));
  return boxes;
}

}  // namespace fgc::ranks
