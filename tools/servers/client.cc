#include "tools/servers/client.h"

#include <algorithm>
#include <cstring>

#include "compiler/frontend/server_slices.h"
#include "tools/servers/copy_rows.h"

namespace fgc::servers {

using enum Request::Kind;

Client::Client(const Setup& setup, ranks::Mailbox& mailbox) : setup_(setup), mailbox_(mailbox), messages_(servers()) {
  for (ranks::Message& message : messages_) AddPart<ReplyTo>(message);
}

std::vector<Ints> Client::AddRequest(Request request, std::span<const int64_t> rows) {
  has_requests_ = true;
  const ServedWeight& weight = setup_.weights[request.weight];
  std::vector<Ints> positions(servers());
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    positions[servers() > 1 ? weight.ServerOf(rows[i], servers()) : 0].push_back(i);
  }
  for (int64_t server = 0; is_first_worker() && server < servers(); ++server) {
    if (!rows.empty()) request.count = std::ssize(positions[server]);
    *AddPart<Request>(messages_[server]) = request;
    const int64_t first = weight.FirstRowOf(server, servers());
    std::ranges::transform(positions[server], AddPart<int64_t>(messages_[server], std::ssize(positions[server])),
                           [&](int64_t i) { return rows[i] - first; });
  }
  return positions;
}

void Client::AddRows(const std::vector<Ints>& positions, int64_t row_bytes, const void* values) {
  for (int64_t server = 0; is_first_worker() && server < servers(); ++server) {
    const Ints& own = positions[server];
    auto* part = AddPart<std::byte>(messages_[server], std::ssize(own) * row_bytes);
    CopyRows(
        own.size(), row_bytes, [&](size_t i) { return part + i * row_bytes; },
        [&](size_t i) { return static_cast<const std::byte*>(values) + own[i] * row_bytes; });
  }
}

void Client::AddText(std::string_view text) {
  for (ranks::Message& message : messages_) std::ranges::copy(text, AddPart<char>(message, std::ssize(text)));
}

std::shared_ptr<Fetch> Client::Read(size_t weight, std::span<const int64_t> rows, int64_t row_bytes) {
  const bool with_state = row_bytes > setup_.weights[weight].row_bytes();
  const Request request{.kind = kRead, .with_state = with_state, .weight = static_cast<int64_t>(weight)};
  return unsent_.emplace_back(std::make_shared<Fetch>(
      Fetch{row_bytes, AddRequest(request, rows), std::vector<std::byte>(rows.size() * row_bytes)}));
}

void Client::Write(size_t weight, std::span<const int64_t> rows, int64_t row_bytes, const std::byte* values) {
  AddRows(AddRequest({.kind = kWrite, .weight = static_cast<int64_t>(weight)}, rows), row_bytes, values);
}

void Client::Update(size_t weight, const RowUpdate& update) {
  const std::vector<Ints> positions =
      AddRequest({.kind = kUpdate, .rate = update.rate, .weight = static_cast<int64_t>(weight)}, update.rows);
  AddRows(positions, sizeof(float), update.lookups.data());
  AddRows(positions, setup_.weights[weight].row_bytes(), update.gradients);
}

void Client::SetCounter(const NamedTensor& counter) {
  AddRequest({.kind = kCount, .count = std::ssize(counter.name)}, {});
  for (ranks::Message& message : messages_) {
    *AddPart<DType>(message) = counter.tensor.dtype();
    *AddPart<double>(message) = counter.tensor.Real(0);
  }
  AddText(counter.name);
}

Checked<> Client::SendMessages(ReplyTo reply_to) {
  has_requests_ = false;
  for (int64_t server = 0; server < servers(); ++server) {
    const auto message = std::make_shared<ranks::Message>(std::exchange(messages_[server], {}));
    messages_[server].reserve(message->size());
    AddPart<ReplyTo>(messages_[server]);
    *reinterpret_cast<ReplyTo*>(message->data()) = reply_to;
    bytes_sent_ += std::ssize(*message);
    if (is_first_worker()) FGC_TRY(mailbox_.Send(setup_.workers() + server, message));
  }
  return {};
}

Checked<> Client::Send(ReplyTo readers) {
  if (!has_requests_) return {};
  if (unsent_.empty()) return SendMessages(ReplyTo::kNobody);
  for (int64_t server = 0; server < servers(); ++server) {
    int64_t bytes = Padded(sizeof(int));
    for (const auto& fetch : unsent_) bytes += Padded(std::ssize(fetch->positions[server]) * fetch->row_bytes);
    FGC_TRY(mailbox_.Expect(setup_.workers() + server, bytes));
  }
  unanswered_.push_back(std::exchange(unsent_, {}));
  return SendMessages(readers);
}

Checked<std::shared_ptr<const ranks::Message>> Client::Receive(int64_t server) {
  std::shared_ptr<const ranks::Message> reply = FGC_TRY(mailbox_.Receive(setup_.workers() + server));
  bytes_received_ += std::ssize(*reply);
  if (const int signal = PartReader(*reply).Take<int>()[0]; signal != 0) *setup_.signal = signal;
  return reply;
}

Checked<> Client::ReceiveOldest() {
  const std::vector<std::shared_ptr<Fetch>> fetches = std::move(unanswered_.front());
  unanswered_.pop_front();
  for (int64_t server = 0; server < servers(); ++server) {
    const std::shared_ptr<const ranks::Message> reply = FGC_TRY(Receive(server));
    PartReader parts(*reply);
    parts.Take<int>();
    for (const auto& fetch : fetches) {
      const int64_t bytes = fetch->row_bytes;
      const Ints& own = fetch->positions[server];
      const std::byte* part = parts.Take<std::byte>(std::ssize(own) * bytes).data();
      CopyRows(
          own.size(), bytes, [&](size_t i) { return &fetch->rows[own[i] * bytes]; },
          [&](size_t i) { return part + i * bytes; });
    }
  }
  for (const auto& fetch : fetches) fetch->has_arrived = true;
  return {};
}

Checked<> Client::Await(const Fetch& fetch) {
  FGC_TRY(Send());
  while (!fetch.has_arrived) {
    if (unanswered_.empty()) {
      return Diagnostic{Code::kRankFailed, "a parameter server has not answered"}.Help("see its own error");
    }
    FGC_TRY(ReceiveOldest());
  }
  return {};
}

Checked<std::vector<std::string>> Client::Ask(ReplyTo reply_to, int64_t bytes) {
  FGC_TRY(SendMessages(reply_to));
  while (!unanswered_.empty()) FGC_TRY(ReceiveOldest());
  std::vector<std::string> answers;
  for (int64_t server = 0; server < servers(); ++server) {
    const std::shared_ptr<const ranks::Message> reply = FGC_TRY(Receive(server));
    PartReader parts(*reply);
    parts.Take<int>();
    answers.push_back(parts.TakeText(bytes));
  }
  return answers;
}

Checked<Opened> Client::Open(const std::vector<bool>& is_trained, const std::string& resumed) {
  AddRequest({.kind = kOpen, .count = std::ssize(resumed)}, {});
  AddText(std::string(is_trained.begin(), is_trained.end()));
  AddText(resumed);
  Opened total;
  for (const std::string& answer : FGC_TRY(Ask(ReplyTo::kAllWorkers, sizeof(Opened)))) {
    Opened opened;
    std::memcpy(&opened, answer.data(), sizeof opened);
    total.bytes += opened.bytes;
    total.bytes_in_files += opened.bytes_in_files;
  }
  return total;
}

Checked<std::string> Client::Save(const std::string& checkpoint) {
  AddRequest({.kind = kSave, .count = std::ssize(checkpoint)}, {});
  AddText(checkpoint);
  std::string checksums;
  for (const std::string& answer : FGC_TRY(Ask(ReplyTo::kFirstWorker, kSliceChecksumBytes))) checksums += answer;
  return checksums;
}

// The reply shows that the servers have done all the rest without an error.
Checked<> Client::End() {
  AddRequest({.kind = kEnd}, {});
  FGC_TRY(Ask(ReplyTo::kAllWorkers, 0));
  return {};
}

}  // namespace fgc::servers
