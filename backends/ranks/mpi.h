// Ranks that are the processes of one launch. Open MPI is loaded only then, and fgc is not built against it.
#pragma once

#include <memory>

#include "backends/ranks/launch.h"
#include "backends/ranks/mailbox.h"
#include "backends/ranks/transport.h"

namespace fgc::ranks {

class Job : public Transport, public Mailbox {
 public:
  // MPI counts items in an int, so what has more than `most_items` goes in pieces.
  static Checked<std::shared_ptr<Job>> Join(const Launch& launch, int64_t most_items = int64_t{1} << 30);

  // Without the parameter servers.
  virtual int64_t size() const = 0;
  // Makes the last ranks parameter servers, which take no part in collectives.
  virtual void SetAsideServers(int64_t count) = 0;
  bool is_server() const { return rank() >= size(); }
  // This rank's share of its machine's cores.
  virtual int64_t cores() const = 0;
  // A process that ends without this makes `mpirun` end the others.
  virtual void Finish() = 0;
  // A signal may reach the ranks at different steps. What this gives is set on all of them at once, after it has
  // reached any.
  virtual const volatile int& AgreeOn(const volatile int& signal) = 0;
};

}  // namespace fgc::ranks
