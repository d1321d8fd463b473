#include "tools/driver/sharding.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "analysis/sharding/plan.h"
#include "backends/cuda/toolkit.h"
#include "backends/ranks/exchanger.h"
#include "backends/ranks/ranks.h"
#include "backends/ranks/threads.h"
#include "backends/runtime/fgc_runtime.h"
#include "compiler/base/decoding.h"
#include "compiler/base/file.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/pipeline/preconditions.h"
#include "nlohmann/json.hpp"

namespace fgc {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

std::optional<Strategy> ReadLists(const Json& json) {
  const auto is_list = [](const Json& list) {
    return list.is_array() && std::ranges::all_of(list, &Json::is_number_integer);
  };
  return json.is_array() && std::ranges::all_of(json, is_list) ? std::optional(json.get<Strategy>()) : std::nullopt;
}

Json Field(const Json& json, const char* name) { return json.contains(name) ? json[name] : Json(); }

// Gives the key of the first entry that is wrong, or nothing.
std::optional<std::string> ReadMindSporeJson(const Json& json, Checkpoint& read) {
  for (const Json items = Field(json, "parallel_strategy_item"); const auto& [name, item] : items.items()) {
    const std::optional<Strategy> strategy = ReadLists(Field(item, "parallel_strategy"));
    if (!strategy) return name;
    read.strategies[name] = *strategy;
  }
  for (const Json items = Field(json, "parallel_layout_item"); const auto& [name, item] : items.items()) {
    const std::optional<Strategy> lists =
        ReadLists(Json::array({Field(item, "dev_matrix"), Field(item, "tensor_map")}));
    std::vector<Ints> map;
    for (const int64_t entry : lists ? lists->back() : Ints{}) map.push_back({entry});
    const std::optional<Ints> slices = lists ? SlicesOfLayout(lists->front(), map) : std::nullopt;
    if (!slices) return name;
    read.layouts[name] = *slices;
  }
  return std::nullopt;
}

Checked<ranks::Transports> LocalRanks(const ModelOptions& options) {
  if (options.job != nullptr) return ranks::Transports{options.job};
  if (options.shard.devices <= limits::kRanksInOneProcess) return ranks::ConnectThreads(options.shard.devices);
  return Diagnostic{Code::kLimitExceeded,
                    absl::StrCat("one process runs at most ", limits::kRanksInOneProcess, " ranks")}
      .Help("start it with mpirun");
}

// The ranks on one machine share its cores, and those in one process share the threads that it was given.
int ThreadsOfRank(const ModelOptions& options) {
  const int64_t cores = options.job != nullptr ? options.job->cores() : fgc_available_threads();
  const int64_t threads = options.run.threads > 0 ? std::min<int64_t>(options.run.threads, cores) : cores;
  return static_cast<int>(options.job != nullptr ? threads : std::max<int64_t>(1, threads / options.shard.devices));
}

Diagnostic WrongCountOfRanks(const ranks::Launch& launch, int64_t ranks, int64_t devices) {
  return Diagnostic{Code::kRankFailed, absl::StrCat(launch.launcher, " started ", Count(ranks, "rank"),
                                                    ", but the plan is for ", Count(devices, "device"))}
      .Help(absl::StrCat("give ", launch.launcher, "'s -n and fgc's --devices the same number"));
}

// NCCL refuses two ranks on one GPU. A launcher may show each process only its own.
Checked<int64_t> GpuOfRank(const Device& device, const ranks::Transport& transport, bool is_process) {
  const int64_t gpus = FGC_TRY(cuda::CountGpus(device));
  if (transport.local_size() <= gpus) return transport.local_rank();
  if (is_process && gpus == 1 && std::getenv("CUDA_VISIBLE_DEVICES") != nullptr) return 0;
  return Diagnostic{
      Code::kDeviceUnavailable,
      absl::StrCat(Count(transport.local_size(), "rank"), " would run on this machine, which has ", Count(gpus, "GPU"))}
      .Help(
          "each rank needs a GPU of its own: give a smaller --devices, check CUDA_VISIBLE_DEVICES, or use more "
          "machines with mpirun");
}

Checked<Model> MakeRank(Module module, const std::shared_ptr<ranks::Transport>& transport, ModelOptions options) {
  RunOptions& run = options.run;
  run.threads = ThreadsOfRank(options);
  const int64_t devices = std::exchange(options.shard.devices, 1);
  run.rank = transport->rank();
  run.exchange = ranks::Exchanger(transport, devices);
  run.check_peers = [transport] { return transport->CheckPeers(); };
  if (const std::optional<Device>& device = options.native.code.target.device) {
    run.gpu = FGC_TRY(GpuOfRank(*device, *transport, options.job != nullptr));
  }
  if (run.rank != 0) run.print = nullptr;
  return MakeModel(std::move(module), options);
}

std::vector<std::string> ExportsIn(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().extension() == ".mindir" || entry->path().extension() == ".fg") paths.push_back(entry->path());
  }
  std::ranges::sort(paths, {}, [](const std::string& path) { return std::pair(path.size(), path); });
  return paths;
}

Checked<Module> LowerRank(const Analysis& analysis, const Mesh& mesh) {
  const Module core = FGC_TRY(LowerToCore(analysis.graph));
  FGC_TRY(RequireElements(core));
  return WithWholeResults(core, FGC_TRY(sharding::ShardingsOfResults(analysis.graph, mesh)), mesh);
}

}  // namespace

Checked<sharding::GivenStrategies> ReadStrategies(const std::string& path) {
  constexpr size_t kLargest = size_t{1} << 27;
  const File file = FGC_TRY(MappedFile::Open(path));
  sharding::GivenStrategies given{path};
  if (file->bytes().starts_with('\x08')) {
    Checked<Checkpoint> read = ReadCheckpoint(file);
    if (!read.ok()) return std::move(read).failure().InFile(path);
    given.by_weight = *std::move(read);
    return given;
  }
  const auto error = [&](std::string message) -> Diagnostic {
    return Diagnostic{Code::kMalformedFile, std::move(message)}.InFile(path).Help(
        R"(write it as {"Default/fc1-Dense/MatMul": [[2, 1], [4, 1]]}, or start from `fgc shard -o plan.json`)");
  };
  const auto shallow = [](int depth, auto, const auto&) { return depth < 8; };
  const Json json = Json::parse(DecodeText(file->bytes().substr(0, kLargest), path).text, shallow, false);
  if (!json.is_object()) return error("this is neither a strategy checkpoint nor a JSON object");
  if (json.contains("parallel_strategy_item") || json.contains("parallel_layout_item")) {
    const std::optional<std::string> wrong = ReadMindSporeJson(json, given.by_weight);
    return wrong ? Checked<sharding::GivenStrategies>(error(absl::StrCat("the entry for `", *wrong, "` is damaged")))
                 : given;
  }
  for (const auto& [pattern, lists] : (json.contains("strategies") ? json["strategies"] : json).items()) {
    const std::optional<Strategy> strategy = ReadLists(lists);
    if (!strategy) return error(absl::StrCat("the strategy of `", pattern, "` is not a list of lists of integers"));
    given.by_scope.emplace_back(pattern, *strategy);
  }
  return given;
}

Checked<std::shared_ptr<ranks::Job>> JoinJob(int64_t devices) {
  const std::optional<ranks::Launch> launch = ranks::FindLaunch();
  // srun starts ordinary programs too, so its only task runs every rank itself.
  if (!launch || (launch->size == 1 && (devices == 1 || launch->launcher == "srun"))) {
    return std::shared_ptr<ranks::Job>();
  }
  if (launch->size && launch->size != devices) return WrongCountOfRanks(*launch, *launch->size, devices);
  std::shared_ptr<ranks::Job> job = FGC_TRY(ranks::Job::Join(*launch));
  if (job->size() != devices) return WrongCountOfRanks(*launch, job->size(), devices);
  return job;
}

Checked<Model> MakeShardedModel(const Module& annotated, const ModelOptions& options) {
  const ranks::Transports transports = FGC_TRY(LocalRanks(options));
  BucketOptions buckets = options.shard.Buckets();
  buckets.overlaps = !options.native.code.target.device;  // A GPU has one stream.
  Partitioned program = Distribute(annotated, Mesh(options.shard.devices), buckets);
  for (NamedTensor& item : program.module.interface.state) item.tensor = Tensor::Zeros(item.tensor.dtype(), {0});
  std::vector<ranks::Rank> local;
  for (const std::shared_ptr<ranks::Transport>& transport : transports) {
    local.push_back({transport, FGC_TRY(MakeRank(program.ForRank(transport->rank()), transport, options)).executable});
  }
  return Model{InputsOf(annotated), annotated.interface,
               ranks::Together(std::move(local), program.mesh, std::move(program.state))};
}

std::optional<Model> LoadShardedModel(const std::string& path, const ModelOptions& options, Diagnostics& diagnostics) {
  options.native.progress("reading the model");
  const std::optional<Analysis> analysis = AnalyseFile(path, options.source, diagnostics);
  const std::optional<sharding::ShardingPlan> plan =
      analysis ? sharding::PlanSharding(analysis->graph, options.shard, diagnostics) : std::nullopt;
  if (!plan || !Collect(RequireElements(plan->module), diagnostics)) return std::nullopt;
  return Collect(MakeShardedModel(plan->module, options), diagnostics);
}

bool HoldsRanks(const std::string& path) {
  std::error_code ignored;
  return !ExportsIn(path).empty() && !fs::exists(fs::path(path) / "manifest.json", ignored);
}

std::optional<Model> LoadRanks(const std::string& folder, const ModelOptions& options, Diagnostics& diagnostics) {
  const std::vector<std::string> paths = ExportsIn(folder);
  if (std::ssize(paths) != options.shard.devices) {
    diagnostics.push_back(
        Diagnostic{Code::kRankFailed, absl::StrCat("the folder holds ", Count(std::ssize(paths), "export"),
                                                   ", and --devices is ", options.shard.devices)}
            .InFile(folder)
            .Help("put the export of each rank there, and nothing else"));
    return std::nullopt;
  }
  const std::optional<ranks::Transports> transports = Collect(LocalRanks(options), diagnostics);
  if (!transports) return std::nullopt;
  const Mesh mesh(options.shard.devices);
  Model whole;
  std::vector<ranks::Rank> local;
  for (const std::shared_ptr<ranks::Transport>& transport : *transports) {
    const std::optional<Analysis> analysis = AnalyseFile(paths[transport->rank()], options.source, diagnostics);
    std::optional<Module> core = analysis ? Collect(LowerRank(*analysis, mesh), diagnostics) : std::nullopt;
    std::optional<Model> model =
        core ? Collect(MakeRank(*std::move(core), transport, options), diagnostics) : std::nullopt;
    if (!model) return std::nullopt;
    if (local.empty()) whole = {model->inputs, {{}, model->interface.ranks_of_results, model->interface.encodings}};
    if (!std::ranges::equal(whole.inputs, model->inputs, {}, &Input::type, &Input::type)) {
      diagnostics.push_back(Diagnostic{Code::kRankFailed, "this rank takes other inputs than the first"}
                                .InFile(paths[transport->rank()])
                                .Help("use the exports of one job"));
      return std::nullopt;
    }
    for (NamedTensor& item : model->interface.state) item.tensor = item.tensor.Clone();
    local.push_back({transport, std::move(model->executable), std::move(model->interface.state)});
  }
  whole.executable = ranks::Together(std::move(local), mesh, {});
  return whole;
}

}  // namespace fgc
