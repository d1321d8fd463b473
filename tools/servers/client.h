// A worker's end of the requests to the servers. It splits each by the servers' slices, and puts the answers together.
//
// Every worker makes the same calls, since all hold the same batch and the same gradients. So only the first sends
// anything, and the servers answer all of them.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tools/servers/requests.h"
#include "tools/servers/row_store.h"
#include "tools/servers/setup.h"

namespace fgc::servers {

// Rows that have been asked for.
struct Fetch {
  int64_t row_bytes = 0;
  std::vector<Ints> positions;  // For each server: which of the rows it holds.
  std::vector<std::byte> rows;  // In the order in which they were asked for, once they have arrived.
  bool has_arrived = false;
};

class Client {
 public:
  Client(const Setup& setup, ranks::Mailbox& mailbox);

  bool is_first_worker() const { return setup_.model.job == nullptr || setup_.model.job->rank() == 0; }
  int64_t bytes_sent() const { return bytes_sent_; }
  int64_t bytes_received() const { return bytes_received_; }

  // These only add to the next message. `row_bytes` is that of the weight alone, or else of the weight and its state.
  std::shared_ptr<Fetch> Read(size_t weight, std::span<const int64_t> rows, int64_t row_bytes);
  void Write(size_t weight, std::span<const int64_t> rows, int64_t row_bytes, const std::byte* values);
  void Update(size_t weight, const RowUpdate& update);
  void SetCounter(const NamedTensor& counter);

  // Sends what has been added, and does not wait. A reply to the first worker alone is for what only that one asks.
  Checked<> Send(ReplyTo readers = ReplyTo::kAllWorkers);
  Checked<> Await(const Fetch& fetch);

  // These wait for the servers. Open gives the sum of their answers, and Save their checksums, end to end.
  Checked<Opened> Open(const std::vector<bool>& is_trained, const std::string& resumed);
  Checked<std::string> Save(const std::string& checkpoint);
  Checked<> End();

 private:
  int64_t servers() const { return setup_.options.servers; }
  // Adds the request to each server's message, with the rows that lie in that server's slice. Gives their positions.
  std::vector<Ints> AddRequest(Request request, std::span<const int64_t> rows);
  void AddRows(const std::vector<Ints>& positions, int64_t row_bytes, const void* values);
  void AddText(std::string_view text);
  Checked<> SendMessages(ReplyTo reply_to);
  Checked<std::shared_ptr<const ranks::Message>> Receive(int64_t server);
  Checked<> ReceiveOldest();
  // Sends a message that each server answers with so many bytes, and gives those.
  Checked<std::vector<std::string>> Ask(ReplyTo reply_to, int64_t bytes);

  const Setup& setup_;
  ranks::Mailbox& mailbox_;
  std::vector<ranks::Message> messages_;  // For each server.
  bool has_requests_ = false;
  std::vector<std::shared_ptr<Fetch>> unsent_;
  std::deque<std::vector<std::shared_ptr<Fetch>>> unanswered_;  // For each message, the oldest first.
  int64_t bytes_sent_ = 0;
  int64_t bytes_received_ = 0;
};

}  // namespace fgc::servers
