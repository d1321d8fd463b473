// Messages from one rank to another. Those between two ranks arrive in the order in which they were sent.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/base/diagnostic.h"

namespace fgc::ranks {

using Message = std::vector<std::byte>;

class Mailbox {
 public:
  Mailbox() = default;
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;
  virtual ~Mailbox() = default;

  // It does not wait for the peer.
  virtual Checked<> Send(int64_t peer, std::shared_ptr<const Message> message) = 0;
  // Makes room for a later message, so that it can arrive while this rank computes.
  virtual Checked<> Expect(int64_t /*peer*/, int64_t /*bytes*/) { return {}; }
  virtual Checked<std::shared_ptr<const Message>> Receive(int64_t peer) = 0;
  // Makes every Receive of the other ranks fail for this reason. Under a launcher, a rank exits instead.
  virtual void Close(const Diagnostic& /*reason*/) {}
};

// For ranks that are threads of one process.
std::vector<std::shared_ptr<Mailbox>> ConnectMailboxes(int64_t count);

}  // namespace fgc::ranks
