// Keeps the Python processes of one job in step. Each runs the user's script by itself, so nothing else makes sure that
// they call the same program on the same data. All the processes must call these functions in the same order.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "backends/ranks/mpi.h"

namespace fgc {

class Lockstep {
 public:
  explicit Lockstep(std::shared_ptr<ranks::Job> job) : job_(std::move(job)) {}

  const std::shared_ptr<ranks::Job>& job() const { return job_; }

  // Comes first in a call. It fails on every process unless all give the same two hashes.
  Checked<> RequireSameCall(std::string_view program, std::string_view inputs);
  // Sets each flag that any process has set.
  Checked<> Unite(std::vector<uint8_t>& flags);
  // The first process's tensor.
  Checked<Tensor> Broadcast(const Tensor& own);
  // The rows of all the processes, in the order of their ranks.
  Checked<Tensor> GatherRows(const Tensor& own);

  // Waits until all the others leave too. Meanwhile, each call that they make fails and does not hang. `last` runs
  // once all have come.
  void Leave(const std::function<void()>& last);

 private:
  struct Intent;

  Checked<std::vector<Intent>> Compare(const Intent& own);

  std::shared_ptr<ranks::Job> job_;
};

}  // namespace fgc
