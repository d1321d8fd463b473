// All that a worker does with its parameter servers. Without a launcher, it starts them as threads.
#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "tools/servers/served_program.h"

namespace fgc::servers {

// Between the first worker and the servers. A hit is one of a batch's distinct rows that the cache had already.
struct Traffic {
  int64_t bytes_sent = 0;
  int64_t bytes_received = 0;
  int64_t hits = 0;
  int64_t misses = 0;

  Traffic operator-(const Traffic& earlier) const;
  Traffic operator+(const Traffic& more) const;
  std::optional<double> hit_rate() const;
};

class Worker {
 public:
  explicit Worker(Setup setup);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  std::set<std::string> weights() const;
  // So far.
  Traffic traffic() const;

  // The modules still have the served weights, elided. `pushed` are those whose gradients the step gives. The programs
  // must not outlive the worker, and can be called once it is open.
  Checked<std::unique_ptr<Executable>> CompileStep(const Module& step, const std::vector<std::string>& pushed,
                                                   const train::Notify& notify);
  Checked<std::unique_ptr<Executable>> CompileReader(const Module& module, const ModelOptions& model);

  // Has the servers make their slices, or read them from a checkpoint. `state` is that of the steps.
  Checked<> Open(const std::string& resumed, const NamedTensors& state, const train::Notify& notify);

  // Only the first worker calls these two. The first gives the entry that the checkpoint's main file needs.
  Checked<NamedTensor> SaveSlices(const std::string& checkpoint);
  // The weights as they are now. Large ones lie in mapped files in the folder.
  Checked<NamedTensors> Gather(const std::string& folder);

  // Lets the servers end.
  Checked<> Finish();

 private:
  friend class JitServers;  // Python reads and writes rows between steps.

  size_t IndexOf(const std::string& weight) const;
  Checked<ServedProgramParts> Compile(const Module& module, const ModelOptions& model);
  Checked<> WriteBack();

  Setup setup_;
  std::vector<std::shared_ptr<ranks::Mailbox>> mailboxes_;  // This worker's, and then those of any threads.
  Client client_;
  Caches caches_;
  // For each weight:
  std::vector<bool> is_trained_;
  std::vector<bool> is_looked_up_;  // Every step reads it by rows.
  std::vector<std::jthread> threads_;
};

}  // namespace fgc::servers
