#include "tools/servers/jit_servers.h"

#include <algorithm>
#include <filesystem>

#include "analysis/sharding/strategies.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/training/optimizer.h"
#include "nlohmann/json.hpp"
#include "tools/servers/server.h"
#include "tools/servers/table_memory.h"

namespace fgc::servers {
namespace {

// Python deals with signals.
volatile int no_signal = 0;

template <typename Enum>
Enum Named(const Json& name, std::initializer_list<std::string_view> names) {
  return static_cast<Enum>(std::ranges::find(names, name.get<std::string>()) - names.begin());
}

train::OptimizerOptions OptimizerIn(const Json& settings) {
  if (settings.is_null()) return {};
  const auto given = [&](const char* name) {
    return settings.contains(name) ? std::optional(settings[name].get<double>()) : std::nullopt;
  };
  return {.method = Named<train::OptimizerOptions::Method>(
              settings["method"], {"sgd", "momentum", "adam", "adamw", "rmsprop", "adagrad", "lazy-adam", "ftrl"}),
          .momentum = given("momentum"),
          .beta1 = given("beta1"),
          .beta2 = given("beta2"),
          .rho = given("rho"),
          .epsilon = given("epsilon"),
          .l1 = given("l1"),
          .l2 = given("l2"),
          .initial_accumulator = given("initial_accumulator"),
          .nesterov = settings.value("nesterov", false),
          .weight_decay = settings["weight_decay"]};
}

// A table with no recipe starts as zeros, until Python sends it.
Setup SetupIn(const Json& description, uint64_t seed, ModelOptions model) {
  Setup setup{.options = {.servers = description["servers"],
                          .cached_rows = description["cached_rows"],
                          .folder = description["folder"]},
              .optimizer = OptimizerIn(description["optimizer"]),
              .seed = seed,
              .model = std::move(model),
              .signal = &no_signal};
  for (const Json& table : description["tables"]) {
    ServedWeight& weight =
        setup.weights.emplace_back(ServedWeight{table["name"], DType::kF32, table["shape"].get<Ints>()});
    if (const Json& recipe = table["recipe"]; !recipe.is_null()) {
      weight.initializer = {Named<Initializer::Kind>(recipe[0], {"normal", "truncated-normal", "uniform", "constant"}),
                            recipe[1], recipe[2]};
    }
  }
  return setup;
}

Checked<> TellServers(ranks::Job& job, int64_t servers, const Json& order) {
  const auto message = std::make_shared<ranks::Message>();
  for (const char letter : order.dump()) message->push_back(static_cast<std::byte>(letter));
  for (int64_t server = 0; job.rank() == 0 && server < servers; ++server) {
    FGC_TRY(job.Send(job.size() + server, message));
  }
  return {};
}

Ints RowsFrom(int64_t first, int64_t count) {
  Ints rows = Axes(count);
  for (int64_t& row : rows) row += first;
  return rows;
}

}  // namespace

Checked<> ServeUntilDismissed(const std::shared_ptr<ranks::Job>& job) {
  for (;;) {
    const std::shared_ptr<const ranks::Message> message = FGC_TRY(job->Receive(0));
    const Json order = Json::parse(std::string_view(reinterpret_cast<const char*>(message->data()), message->size()));
    if (order.is_null()) return {};
    FGC_TRY(Serve(SetupIn(order["description"], order["seed"], {.job = job}), job->rank() - job->size(), *job));
  }
}

Checked<> DismissServers(ranks::Job& job, int64_t servers) { return TellServers(job, servers, nullptr); }

Checked<std::shared_ptr<JitServers>> JitServers::Start(const Json& description, uint64_t seed, ModelOptions model) {
  if (const std::shared_ptr<ranks::Job> job = model.job) {
    model.shard.mode = sharding::ParallelMode::kData;
    model.shard.devices = job->size();
    model.shard.is_lenient = true;
    model.run.threads =
        static_cast<int>(std::min<int64_t>(model.run.threads > 0 ? model.run.threads : INT32_MAX, job->cores()));
    FGC_TRY(sharding::Validate(model.shard));
    FGC_TRY(TellServers(*job, description["servers"], {{"description", description}, {"seed", seed}}));
  }
  auto started = std::make_shared<JitServers>(SetupIn(description, seed, std::move(model)));
  for (const Json& table : description["tables"]) started->is_copied_.push_back(table["recipe"].is_null());
  return started;
}

JitServers::JitServers(Setup setup) : worker_(Listening(std::move(setup))), stale_(worker_.setup_.weights.size()) {
  for (const ServedWeight& weight : worker_.setup_.weights) columns_.push_back({weight.name});
}

Setup JitServers::Listening(Setup setup) {
  setup.on_gradients = [this](size_t table, std::span<const int64_t> rows) {
    if (!is_copied_[table]) return;
    Stale& stale = stale_[table];
    stale.is_whole |= !train::ChangesOnlyRows(worker_.setup_.optimizer, columns_[table][0]);
    if (!stale.is_whole) stale.rows.insert(stale.rows.end(), rows.begin(), rows.end());
  };
  return setup;
}

train::Notify JitServers::NoteTaker() {
  return [this](const std::string& note) { notes_.push_back(note); };
}

Ints JitServers::ShapeWithState(size_t table) const {
  Ints shape = setup().weights[table].shape;
  shape.insert(shape.begin() + 1, std::ssize(columns_[table]));
  return shape;
}

int64_t JitServers::RowBytes(size_t table) const {
  return std::ssize(columns_[table]) * setup().weights[table].row_bytes();
}

int64_t JitServers::RowsAtOnce(size_t table) const {
  constexpr int64_t kBytesAtOnce = 1 << 24;
  return std::max<int64_t>(1, kBytesAtOnce / RowBytes(table));
}

Checked<std::unique_ptr<Executable>> JitServers::CompileStep(const Module& step,
                                                             const std::vector<std::string>& pushed) {
  std::unique_ptr<Executable> program = FGC_TRY(worker_.CompileStep(step, pushed, NoteTaker()));
  for (const std::string& name : pushed) {
    const size_t table = worker_.IndexOf(name);
    const Tensor row = Tensor::Elided(DType::kF32, setup().weights[table].ShapeOf(1));
    const Module update = BuildServerUpdate({name, row}, setup().optimizer);
    columns_[table].clear();
    counters_.clear();
    for (const NamedTensor& item : update.interface.state) {
      (item.tensor.elided() ? columns_[table] : counters_).push_back(item.name);
    }
  }
  return program;
}

Checked<std::unique_ptr<Executable>> JitServers::CompileReader(const Module& module) {
  return worker_.CompileReader(module, setup().model);
}

Checked<> JitServers::Begin(const Tables& changed, const NamedTensors& state, std::optional<Lockstep>& lockstep) {
  if (!is_open_) FGC_TRY(worker_.Open("", {}, NoteTaker()));
  is_open_ = true;
  std::vector<uint8_t> is_changed(columns_.size());
  for (const auto& [table, rows] : changed) is_changed[table] = 1;
  if (setup().workers() > 1) FGC_TRY(lockstep->Unite(is_changed));
  for (size_t table = 0; table < columns_.size(); ++table) {
    stale_[table] = {.is_whole = is_changed[table] != 0 && setup().workers() > 1};
    EmbeddingCache* cache = worker_.caches_[table].get();
    if (is_changed[table] != 0 && cache != nullptr) {
      FGC_TRY(cache->WriteBack());  // It may be only another worker that has changed its copy.
      cache->Forget();
    }
    if (changed.contains(table) && worker_.client_.is_first_worker()) FGC_TRY(Write(table, changed.at(table)));
  }
  for (const NamedTensor& item : state) {
    if (std::ranges::count(counters_, item.name) == 0) continue;
    worker_.client_.SetCounter(item);
    for (const std::unique_ptr<EmbeddingCache>& cache : worker_.caches_) {
      if (cache != nullptr) cache->RestoreCounters({item});
    }
  }
  return {};
}

Checked<> JitServers::Write(size_t table, const Tensor& rows) {
  for (int64_t done = 0, count = rows.shape()[0]; done < count; done += RowsAtOnce(table)) {
    worker_.client_.Write(table, RowsFrom(done, std::min(RowsAtOnce(table), count - done)), RowBytes(table),
                          rows.data() + done * RowBytes(table));
    FGC_TRY(worker_.client_.Send());
  }
  return {};
}

// The rows of one step are all in the cache still, so reading them costs no message.
Checked<> JitServers::Read(size_t table, std::span<const int64_t> rows, ReplyTo readers, std::byte* to) {
  if (EmbeddingCache* cache = worker_.caches_[table].get()) {
    if (cache->Peek(rows, to)) return {};
    FGC_TRY(cache->WriteBack());
  }
  for (int64_t done = 0; done < std::ssize(rows); done += RowsAtOnce(table)) {
    const int64_t count = std::min(RowsAtOnce(table), std::ssize(rows) - done);
    const std::shared_ptr<Fetch> fetch = worker_.client_.Read(table, rows.subspan(done, count), RowBytes(table));
    FGC_TRY(worker_.client_.Send(readers));
    FGC_TRY(worker_.client_.Await(*fetch));
    to = std::ranges::copy(fetch->rows, to).out;
  }
  return {};
}

Checked<std::vector<JitServers::Change>> JitServers::TakeChanges() {
  std::vector<Change> changes;
  for (size_t table = 0; table < stale_.size(); ++table) {
    auto [is_whole, rows] = std::exchange(stale_[table], {});
    std::ranges::sort(rows);
    rows.erase(std::ranges::unique(rows).begin(), rows.end());
    if (is_whole) rows = Axes(setup().weights[table].rows());
    if (rows.empty()) continue;
    Ints shape = ShapeWithState(table);
    shape[0] = std::ssize(rows);
    Change& change =
        changes.emplace_back(Change{table, Tensor::Zeros(DType::kI64, {shape[0]}), Tensor::Zeros(DType::kF32, shape)});
    std::ranges::copy(std::as_bytes(std::span(rows)), change.ids.mutable_data());
    FGC_TRY(Read(table, rows, ReplyTo::kAllWorkers, change.rows.mutable_data()));
  }
  return changes;
}

// A large table passes through a mapped file beside the checkpoint, so that it need not fit in memory.
Checked<> JitServers::Save(const std::string& path, const std::map<std::string, std::string>& names,
                           NamedTensors others) {
  for (size_t table = 0; table < columns_.size(); ++table) {
    const ServedWeight& weight = setup().weights[table];
    const std::string folder = weight.rows() > RowsAtOnce(table) ? std::filesystem::path(path).parent_path() / "." : "";
    std::map<int64_t, std::byte*> wanted;  // By the offset in a row.
    for (int64_t offset = 0; const std::string& column : columns_[table]) {
      if (names.contains(column)) {
        others.push_back({names.at(column), FGC_TRY(AllocateTable(weight.dtype, weight.shape, folder))});
        wanted[offset] = others.back().tensor.mutable_data();
      }
      offset += weight.row_bytes();
    }
    for (int64_t done = 0; !wanted.empty() && done < weight.rows(); done += RowsAtOnce(table)) {
      const Ints rows = RowsFrom(done, std::min(RowsAtOnce(table), weight.rows() - done));
      std::vector<std::byte> bytes(rows.size() * RowBytes(table));
      FGC_TRY(Read(table, rows, ReplyTo::kFirstWorker, bytes.data()));
      for (auto& [offset, next] : wanted) {
        for (int64_t at = offset; at < std::ssize(bytes); at += RowBytes(table)) {
          next = std::copy_n(&bytes[at], weight.row_bytes(), next);
        }
      }
    }
  }
  return WriteWeights(path, others);
}

}  // namespace fgc::servers
