// fgc ranks: run sharded programs and parameter servers for the Python module, which is the only user of this command
// and always of the same build. Under a launcher it joins the job as its parent's rank, and otherwise the ranks are its
// threads.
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
#include "compiler/base/hash.h"
#include "nlohmann/json.hpp"
#include "tools/driver/sharded_jit.h"
#include "tools/driver/sharding.h"
#include "tools/fgc/commands.h"
#include "tools/servers/served_jit.h"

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
    for (const int64_t dropped : request["dropped"].get<Ints>()) {
      programs_.erase(dropped);
      servers_.erase(dropped);
    }
    mailbox_.clear();
    mailbox_.seekg(0);
    Diagnostics diagnostics;
    std::optional<Json> reply =
        request["verb"] == "compile" ? Compile(request, diagnostics) : Collect(CarryOut(request), diagnostics);
    if (!reply) reply = Json{{"failed", true}};
    PutErrorsFirst(diagnostics);
    (*reply)["number"] = request["number"];
    (*reply)["diagnostics"] = ToJson(diagnostics);
    return *std::move(reply);
  }

  // After a failure, the others may be waiting inside a call. Only an exit without leaving makes the launcher end them.
  void Leave() {
    if (!lockstep_ || failure_) return;
    lockstep_->Leave([&] {
      if (on_ranks_ != nullptr) std::ignore = on_ranks_->Finish();
      std::ignore = servers::DismissServers(*lockstep_->job(), server_ranks_);
    });
  }

 private:
  struct Printed {
    std::vector<std::string> texts;
    std::vector<Tensor> values;
  };

  struct Program {
    std::shared_ptr<servers::JitServers> servers;  // Null if it has none. They must outlive the code.
    ShardedJit code;
    bool is_step = false;
  };

  Checked<Json> CarryOut(const Json& request) {
    if (failure_) return *failure_;
    const std::string verb = request["verb"];
    if (verb == "set aside") return SetAside(request["count"]);
    if (verb == "start") return StartServers(request);
    return verb == "save" ? Save(request) : Call(request);
  }

  // The others may be anywhere after such a failure.
  template <typename T>
  Checked<T> EndingTheJob(Checked<T> result) {
    if (!result.ok() && lockstep_) {
      failure_ = Diagnostic(result.failure()).Help("a job cannot go on after that, so start it again");
    }
    return result;
  }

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
    if (request["verb"] == "start") return options;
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
    if (!file || !Collect(RequireMailbox(), diagnostics)) return std::nullopt;
    if (request.contains("servers")) return CompileServed((*file)->path(), request, diagnostics);
    const std::optional<ModelOptions> options = Collect(OptionsOf(request), diagnostics);
    if (!options) return std::nullopt;
    const auto earlier = programs_.find(request["earlier"].get<int64_t>());
    std::optional<ShardedJit> program =
        ShardedJit::Compile((*file)->path(), *options,
                            earlier != programs_.end() ? &earlier->second.code.facts().plan : nullptr, diagnostics);
    if (!program) return std::nullopt;
    return Keep(request, {nullptr, *std::move(program)});
  }

  std::optional<Json> CompileServed(const std::string& path, const Json& request, Diagnostics& diagnostics) {
    const std::shared_ptr<servers::JitServers> held = servers_.at(request["servers"].get<int64_t>());
    std::optional<servers::ServedJit> served = servers::CompileServedJit(path, *held, request["step"], diagnostics);
    if (!served) return std::nullopt;
    Json report = Keep(request, {held, std::move(served->code), !request["step"].is_null()});
    report.update({{"in_rows", served->in_rows}, {"loss", {Name(served->loss.dtype), served->loss.rank()}}});
    report.update({{"columns", held->columns()}, {"notes", held->TakeNotes()}});
    return report;
  }

  Json Keep(const Json& request, Program program) {
    return ReportOn(programs_.emplace(request["number"].get<int64_t>(), std::move(program)).first->second.code);
  }

  // A rank that becomes a server replies only when the workers have ended.
  Checked<Json> SetAside(int64_t count) {
    FGC_TRY(lockstep_->RequireSameCall(absl::StrCat(count, " servers"), ""));
    const std::shared_ptr<ranks::Job> job = lockstep_->job();
    job->SetAsideServers(server_ranks_ = count);
    if (job->is_server()) {
      FGC_TRY(EndingTheJob(servers::ServeUntilDismissed(job)));
      job->Finish();
      lockstep_.reset();
    }
    return Json::object();
  }

  // They are known by the number of this request from now on. The ranks of a job can be only one set at a time.
  Checked<Json> StartServers(const Json& request) {
    if (lockstep_) FGC_TRY(lockstep_->RequireSameCall(ContentHash({request["setup"].dump()}), ""));
    if (on_ranks_ != nullptr) FGC_TRY(EndingTheJob(std::exchange(on_ranks_, nullptr)->Finish()));
    const std::shared_ptr<servers::JitServers> started =
        FGC_TRY(servers::JitServers::Start(request["setup"], request["seed"], FGC_TRY(OptionsOf(request))));
    servers_[request["number"].get<int64_t>()] = started;
    if (lockstep_) on_ranks_ = started;
    return Json::object();
  }

  Checked<Json> Save(const Json& request) {
    NamedTensors tensors;
    for (const Json& own : request["own"]) {
      tensors.push_back({own[0], Take(*ParseDType(own[1].get<std::string>()), own[2].get<Ints>())});
    }
    FGC_TRY(RequireMailbox());
    FGC_TRY(servers_.at(request["servers"].get<int64_t>())->Save(request["path"], request["served"], tensors));
    return Json::object();
  }

  Checked<ShardedJit::Outcome> Run(Program& program, std::span<const Tensor> inputs, const ShardedJit::Weights& changed,
                                   const servers::JitServers::Tables& tables) {
    if (program.servers != nullptr) {
      NamedTensors named;
      for (const auto& [which, tensor] : changed) named.push_back({program.code.weights()[which].name, tensor});
      FGC_TRY(program.servers->Begin(tables, program.is_step ? named : NamedTensors(), lockstep_));
    }
    return program.is_step ? program.code.CallEach(inputs, changed) : program.code.Call(inputs, changed);
  }

  Checked<Json> Call(const Json& request) {
    Program& called = programs_.at(request["program"].get<int64_t>());
    ShardedJit& program = called.code;
    const std::vector<Input>& ports = program.model().inputs;
    std::vector<Tensor> inputs;
    for (const Json& shape : request["shapes"]) {
      inputs.push_back(Take(ports[inputs.size() % ports.size()].type.dtype, shape.get<Ints>()));
    }
    ShardedJit::Weights changed;
    for (const size_t which : request["changed"].get<std::vector<size_t>>()) {
      const Tensor& like = program.weights()[which].tensor;
      changed[which] = Take(like.dtype(), like.shape());
    }
    servers::JitServers::Tables tables;
    for (const size_t which : request.value("tables", std::vector<size_t>())) {
      tables[which] = Take(DType::kF32, called.servers->ShapeWithState(which));
    }
    FGC_TRY(RequireMailbox());
    ShardedJit::Weights overruled;
    if (lockstep_ && lockstep_->job()->size() > 1) {
      overruled = FGC_TRY(program.Agree(*lockstep_, inputs, request["shards"].get<Ints>(), changed));
    }
    printed_.clear();
    ShardedJit::Outcome outcome = FGC_TRY(EndingTheJob(Run(called, inputs, changed, tables)));
    outcome.weights.merge(overruled);
    Json reply = FGC_TRY(Deliver(outcome));
    if (called.servers != nullptr) reply.update(FGC_TRY(EndingTheJob(DeliverRows(*called.servers))));
    return reply;
  }

  Checked<Json> DeliverRows(servers::JitServers& held) {
    Json rows = Json::array();
    for (const auto& [which, ids, values] : FGC_TRY(held.TakeChanges())) {
      rows.push_back({which, Put(std::array{ids, values})});
    }
    FGC_TRY(RequireMailbox());
    const auto [sent, received, hits, misses] = held.traffic();
    return Json{{"rows", rows}, {"traffic", {sent, received, hits, misses}}, {"notes", held.TakeNotes()}};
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
  std::map<int64_t, Program> programs_;
  std::map<int64_t, std::shared_ptr<servers::JitServers>> servers_;
  int64_t server_ranks_ = 0;
  std::shared_ptr<servers::JitServers> on_ranks_;  // What those ranks serve now.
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
