// How the ranks of a job reach one another.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/base/tensor.h"

namespace fgc::ranks {

// One rank's end. Each call is made by all the peers that it lists, and `bytes` go to each of them.
class Transport {
 public:
  Transport() = default;
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  virtual int64_t rank() const = 0;
  // Its position among the ranks on this machine, and their count.
  virtual int64_t local_rank() const = 0;
  virtual int64_t local_size() const = 0;
  virtual Checked<> AllGather(const Ints& peers, const std::byte* own, std::byte* all, int64_t bytes) = 0;
  virtual Checked<> AllToAll(const Ints& peers, const std::byte* sent, std::byte* received, int64_t bytes) = 0;
  // Starts to sum a tensor in place, and gives false if the transport has no way of its own. A negative ticket waits at
  // once.
  virtual Checked<bool> StartSum(const Ints& /*peers*/, Tensor& /*values*/, int64_t /*ticket*/) { return false; }
  virtual Checked<> Wait(int64_t /*ticket*/) { return {}; }

  // Around each call of the model, so that no rank is left waiting for one that has stopped.
  virtual Checked<> Enter() { return {}; }
  virtual void Leave(bool /*has_failed*/) {}
  // Fails if a rank has left this call with a failure. Under a launcher that ends the job anyway.
  virtual Checked<> CheckPeers() { return {}; }
};

using Transports = std::vector<std::shared_ptr<Transport>>;

}  // namespace fgc::ranks
