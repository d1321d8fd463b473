// fgc ranks: run sharded programs for the Python module, which is the only user of this command and always of the same
// build. Under a launcher it joins the job as its parent's rank, and otherwise the ranks are its threads.
//
// A request and its reply are each a line of JSON. Graphs and tensors go with them in a file in memory, end to end from
// its start.
#include <csignal>
#include <fstream>
#include <iostream>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "compiler/base/file.h"
#include "nlohmann/json.hpp"
#include "tools/driver/sharded_jit.h"
#include "tools/driver/sharding.h"
#include "tools/fgc/commands.h"

namespace fgc {
namespace {

struct RanksInvocation {
  std::string mailbox;
  Format format = Format::kJson;
};

void SendLine(const Json& json) {
  std::cout << json.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n' << std::flush;
}

class RankServer {
 public:
  RankServer(const std::string& mailbox, std::optional<Lockstep> lockstep)
      : mailbox_(mailbox, std::ios::in | std::ios::out | std::ios::binary), lockstep_(std::move(lockstep)) {}

  Json Answer(const Json& request) {
    for (const Json& dropped : request["dropped"]) programs_.erase(dropped.get<int64_t>());
    mailbox_.clear();
    mailbox_.seekg(0);
    Diagnostics diagnostics;
    std::optional<Json> reply =
        request["verb"] == "compile" ? Compile(request, diagnostics) : Collect(Call(request), diagnostics);
    if (!reply) reply = Json{{"failed", true}};
    PutErrorsFirst(diagnostics);
    (*reply)["number"] = request["number"];
    (*reply)["diagnostics"] = ToJson(diagnostics);
    return *std::move(reply);
  }

  // After a failure, the others may be waiting inside a call. Only an exit without leaving makes the launcher end them.
  void Leave() {
    if (lockstep_ && !failure_) lockstep_->Leave();
  }

 private:
  struct Printed {
    std::vector<std::string> texts;
    std::vector<Tensor> values;
  };

  Tensor Take(DType dtype, Ints shape) {
    Tensor tensor = Tensor::Zeros(dtype, std::move(shape));
    mailbox_.read(reinterpret_cast<char*>(tensor.mutable_data()), tensor.byte_size());
    return tensor;
  }

  // Gives their types.
  Json Put(std::span<const Tensor> tensors) {
    Json types = Json::array();
    for (const Tensor& tensor : tensors) {
      mailbox_ << tensor.bytes();
      types.push_back({Name(tensor.dtype()), tensor.shape()});
    }
    return types;
  }

  Checked<> RequireMailbox() {
    if (mailbox_.flush()) return {};
    return Diagnostic{Code::kUnwritableFile, "cannot pass tensors to Python through a file in memory: " + LastError()}
        .Help("check the limits on memory and on the size of files");
  }

  Checked<ModelOptions> OptionsOf(const Json& request) {
    ModelOptions options{.job = lockstep_ ? lockstep_->job() : nullptr};
    options.run.threads = request["threads"];
    options.run.print = [this](std::span<const std::string> texts, std::span<const Tensor> values) {
      Printed& printed = printed_.emplace_back(Printed{{texts.begin(), texts.end()}});
      for (const Tensor& value : values) printed.values.push_back(value.Clone());
    };
    using enum sharding::ParallelMode;
    const std::string mode = request["mode"];
    options.shard.mode = mode == "data_parallel" ? kData : kSemiAuto;
    if (mode == "auto_parallel") options.shard.mode = kAuto;
    options.shard.devices = request["devices"];
    options.shard.full_batch = request["full_batch"];
    options.shard.is_lenient = request["is_lenient"];
    options.shard.for_inference = true;  // A graph that trains has its backward pass already.
    if (const std::string path = request["strategies"]; !path.empty()) {
      options.shard.given = FGC_TRY(ReadStrategies(path));
    }
    return options;
  }

  static Json ReportOn(const ShardedJit& program) {
    const Interface& interface = program.model().interface;
    Json report{{"structure", Json::parse(program.facts().structure)},
                {"written_constants", program.facts().written_constants},
                {"ranks_of_results", interface.ranks_of_results},
                {"complex_results", interface.encodings.complex_results},
                {"written", program.written()},
                {"inputs", Json::array()},
                {"weights", Json::array()},
                {"slices", Json::object()}};
    for (const auto& [name, type] : program.model().inputs) {
      report["inputs"].push_back({{"dtype", Name(type.dtype)}, {"rank", type.rank()}});
    }
    for (const NamedTensor& weight : program.weights()) report["weights"].push_back(weight.name);
    for (const auto& [name, slices] : program.facts().plan.weights) report["slices"][name] = slices.counts;
    return report;
  }

  // The program is known by the number of this request from now on.
  std::optional<Json> Compile(const Json& request, Diagnostics& diagnostics) {
    const Tensor graph = Take(DType::kU8, {request["bytes"].get<int64_t>()});
    const std::optional<File> file = Collect(MappedFile::InMemory(std::array{graph.bytes()}), diagnostics);
    const std::optional<ModelOptions> options = Collect(OptionsOf(request), diagnostics);
    if (!file || !options || !Collect(RequireMailbox(), diagnostics)) return std::nullopt;
    const auto earlier = programs_.find(request["earlier"].get<int64_t>());
    std::optional<ShardedJit> program = ShardedJit::Compile(
        (*file)->path(), *options, earlier != programs_.end() ? &earlier->second.facts().plan : nullptr, diagnostics);
    if (!program) return std::nullopt;
    return ReportOn(programs_.emplace(request["number"].get<int64_t>(), *std::move(program)).first->second);
  }

  Checked<Json> Call(const Json& request) {
    if (failure_) return *failure_;
    ShardedJit& program = programs_.at(request["program"].get<int64_t>());
    std::vector<Tensor> inputs;
    for (const Input& input : program.model().inputs) {
      inputs.push_back(Take(input.type.dtype, request["shapes"][inputs.size()].get<Ints>()));
    }
    ShardedJit::Weights changed;
    for (const size_t which : request["changed"].get<std::vector<size_t>>()) {
      const Tensor& like = program.weights()[which].tensor;
      changed[which] = Take(like.dtype(), like.shape());
    }
    FGC_TRY(RequireMailbox());
    ShardedJit::Weights overruled;
    if (lockstep_) overruled = FGC_TRY(program.Agree(*lockstep_, inputs, request["shards"].get<Ints>(), changed));
    printed_.clear();
    Checked<ShardedJit::Outcome> outcome = program.Call(inputs, changed);
    if (!outcome.ok()) {
      if (lockstep_) failure_ = Diagnostic(outcome.failure()).Help("a job cannot go on after that, so start it again");
      return std::move(outcome).failure();
    }
    outcome->weights.merge(overruled);
    return Deliver(*outcome);
  }

  Checked<Json> Deliver(const ShardedJit::Outcome& outcome) {
    mailbox_.seekp(0);
    Json reply{{"results", Put(outcome.results)}, {"prints", Json::array()}, {"weights", Json::array()}};
    for (const auto& [texts, values] : printed_) reply["prints"].push_back({texts, Put(values)});
    for (const auto& [which, tensor] : outcome.weights) {
      Put({&tensor, 1});
      reply["weights"].push_back(which);
    }
    FGC_TRY(RequireMailbox());
    return reply;
  }

  std::fstream mailbox_;
  std::optional<Lockstep> lockstep_;
  std::optional<Diagnostic> failure_;  // Of a call in a job, whose ranks may since be anywhere.
  std::vector<Printed> printed_;
  std::map<int64_t, ShardedJit> programs_;
};

int ExecuteRanks(const RanksInvocation& invocation) {
  std::signal(SIGINT, SIG_IGN);  // Ctrl-C is for Python. Another process group would hide this one from the launcher.
  std::optional<Lockstep> lockstep;
  Json greeting{{"number", 0}, {"rank", 0}, {"size", 1}, {"diagnostics", Json::array()}};
  if (const std::optional<ranks::Launch> launch = ranks::FindLaunch(); launch && launch->size != 1) {
    Checked<std::shared_ptr<ranks::Job>> job = ranks::Job::Join(*launch);
    if (!job.ok()) {
      SendLine({{"number", 0}, {"failed", true}, {"diagnostics", ToJson(Diagnostics{job.failure()})}});
      return kUsageOrFile;
    }
    lockstep.emplace(*job);
    greeting.update({{"rank", (*job)->rank()}, {"size", (*job)->size()}, {"launcher", launch->launcher}});
  }
  SendLine(greeting);
  RankServer server(invocation.mailbox, std::move(lockstep));
  // An empty line ends it, since the children of Python's forks may keep the pipe open.
  for (std::string line; std::getline(std::cin, line) && !line.empty();) SendLine(server.Answer(Json::parse(line)));
  server.Leave();
  return kDone;
}

}  // namespace

Command RanksCommand() {
  Command command("ranks", "", "");
  command.Add("--mailbox", "FILE", &command.Bind(ExecuteRanks).mailbox, "").Required();
  return command;
}

}  // namespace fgc
