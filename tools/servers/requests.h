// What the first worker asks of a server. A message is a list of requests, which the server carries out in order. Its
// reply is the signal that the server has caught, if any, and then each request's answer.
//
// Both ends are the same program, so nothing here is checked or has a version.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "backends/ranks/mailbox.h"

namespace fgc::servers {

// A message starts with this.
enum class ReplyTo : uint8_t { kNobody, kFirstWorker, kAllWorkers };

struct Request {
  enum class Kind : uint8_t {
    kOpen,  // A byte for each weight that says whether it is trained, and then the path to resume from. Answers Opened.
    kRead,  // Rows. Answers their values.
    kWrite,   // Rows, and their values with their state.
    kUpdate,  // Rows, their lookups, and their gradients.
    kSave,    // The path of a checkpoint. Answers the checksum of the slice.
    kCount,   // The dtype, the value and the name of one of the optimizer's counters.
    kEnd,
  };

  Kind kind = Kind::kEnd;
  bool with_state = false;
  float rate = 0;
  int64_t weight = 0;
  int64_t count = 0;  // Of the rows, or of a path's bytes.
};

struct Opened {
  int64_t bytes = 0;
  int64_t bytes_in_files = 0;
};

// Each part of a message is padded to a multiple of this.
inline int64_t Padded(int64_t bytes) { return (bytes + 7) / 8 * 8; }

// Adds room for a part. It stays where it is only until the next is added.
template <typename T>
T* AddPart(ranks::Message& message, int64_t count = 1) {
  const size_t start = message.size();
  message.resize(start + Padded(count * static_cast<int64_t>(sizeof(T))));
  return reinterpret_cast<T*>(message.data() + start);
}

class PartReader {
 public:
  explicit PartReader(const ranks::Message& message) : rest_(message) {}

  bool is_done() const { return rest_.empty(); }

  template <typename T>
  std::span<const T> Take(int64_t count = 1) {
    const std::span part(reinterpret_cast<const T*>(rest_.data()), count);
    rest_ = rest_.subspan(Padded(static_cast<int64_t>(part.size_bytes())));
    return part;
  }

  std::string TakeText(int64_t bytes) { return {Take<char>(bytes).data(), static_cast<size_t>(bytes)}; }

 private:
  std::span<const std::byte> rest_;
};

}  // namespace fgc::servers
