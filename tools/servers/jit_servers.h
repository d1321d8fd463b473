// The parameter servers of some live cells. Python has a copy of each table that it made itself, so a call is given the
// tables that Python has changed, and gives back the rows that it changes.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "nlohmann/json_fwd.hpp"
#include "tools/driver/lockstep.h"
#include "tools/servers/worker.h"

namespace fgc::servers {

using Json = nlohmann::ordered_json;

// For a rank that has been set aside: it serves each set of tables that the first worker starts, one after another.
Checked<> ServeUntilDismissed(const std::shared_ptr<ranks::Job>& job);
Checked<> DismissServers(ranks::Job& job, int64_t servers);

class JitServers {
 public:
  // By position among the served weights. Each has the shape that ShapeWithState gives.
  using Tables = std::map<size_t, Tensor>;

  struct Change {
    size_t table = 0;
    Tensor ids;
    Tensor rows;  // With their state.
  };

  // `description` is what tools/python/fgc/servers.py writes. In a job, the workers share out each batch.
  static Checked<std::shared_ptr<JitServers>> Start(const Json& description, uint64_t seed, ModelOptions model);
  explicit JitServers(Setup setup);

  const Setup& setup() const { return worker_.setup_; }
  Traffic traffic() const { return worker_.traffic(); }
  // For each table: its name, and then those of the optimizer's state for it, as they lie in a row.
  const std::vector<std::vector<std::string>>& columns() const { return columns_; }
  // The rows, the columns, and then the rest of the table's extents.
  Ints ShapeWithState(size_t table) const;
  std::vector<std::string> TakeNotes() { return std::exchange(notes_, {}); }

  // The first step must be compiled before the first call, since the servers then make room for its state.
  Checked<std::unique_ptr<Executable>> CompileStep(const Module& step, const std::vector<std::string>& pushed);
  Checked<std::unique_ptr<Executable>> CompileReader(const Module& module);

  // Comes before each call. `state` is the part of a step's that Python has changed. The first worker's tables win.
  Checked<> Begin(const Tables& changed, const NamedTensors& state, std::optional<Lockstep>& lockstep);
  // The rows of Python's copies that are out of date.
  Checked<std::vector<Change>> TakeChanges();

  // Only the first worker calls this. `names` maps some of the columns to their names in the file.
  Checked<> Save(const std::string& path, const std::map<std::string, std::string>& names, NamedTensors others);
  Checked<> Finish() { return worker_.Finish(); }

 private:
  struct Stale {
    bool is_whole = false;
    Ints rows;
  };

  Setup Listening(Setup setup);
  train::Notify NoteTaker();
  int64_t RowBytes(size_t table) const;
  int64_t RowsAtOnce(size_t table) const;
  Checked<> Read(size_t table, std::span<const int64_t> rows, ReplyTo readers, std::byte* to);
  Checked<> Write(size_t table, const Tensor& rows);

  Worker worker_;
  std::vector<std::vector<std::string>> columns_;
  std::vector<std::string> counters_;
  std::vector<bool> is_copied_;
  std::vector<Stale> stale_;
  std::vector<std::string> notes_;
  bool is_open_ = false;
};

}  // namespace fgc::servers
