// The command line: flags in, one command out.
#include <cstdio>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "compiler/base/deep_stack.h"
#include "spdlog/sinks/stdout_sinks.h"
#include "spdlog/spdlog.h"
#include "tools/fgc/choices.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/last_resort.h"
#include "tools/fgc/outputs.h"
#include "tools/fgc/sharding_flags.h"
#include "tools/fgc/training_flags.h"

namespace fgc {
namespace {

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "fgc " + std::string(kVersion));
    app_.require_subcommand(0, 1);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.footer(
        "Exit status: 0 done; 1 the model or its inputs are wrong; 2 wrong usage or an\n"
        "unreadable file; 70 a bug in fgc. `fgc COMMAND --help` has examples.");
    AddRun();
    AddBench();
    AddCompile();
    AddTrain();
    AddEval();
    AddCheck();
    AddShow();
    AddShard();
    AddExplain();
    AddCache();
    AddJit();
  }

  int Execute(int argc, char** argv) {
    char** const end = argv + argc;
    char** const dashes =
        argc > 1 && std::string_view(argv[1]) == "check" ? std::find(argv, end, std::string_view("--")) : end;
    if (dashes != end) invocation_.command.assign(dashes + 1, end);
    try {  // CLI11 reports by throwing. Nothing else in fgc does.
      app_.parse(static_cast<int>(dashes - argv), argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kUsageOrFile;
    }
    if (command_ == nullptr) {
      std::cerr << app_.help();
      return kUsageOrFile;
    }
    if (const Checked<> prepared = PrepareOutputs(command_, invocation_); !prepared.ok()) {
      return Conclude({prepared.failure()}, invocation_.format);
    }
    invocation_.model.native.progress = ShowProgress;
    return RunSharded(command_, invocation_);
  }

 private:
  using Command = int (*)(const Invocation&);

  CLI::App& Add(const std::string& name, const std::string& summary, Command command, const std::string& examples) {
    CLI::App& sub = *app_.add_subcommand(name, summary);
    sub.footer("Examples:\n" + examples);
    sub.callback([this, command] {
      command_ = command;
      invocation_.model.ChooseEngine(invocation_.model.engine, tf32_);
    });
    return sub;
  }

  void AddFormat(CLI::App& sub, const std::vector<std::string>& words = {"text", "json"}) {
    AddChoice(sub, "--format", invocation_.format, words, "How to print results and diagnostics (default: text)");
  }

  void AddModel(CLI::App& sub) {
    sub.add_option("MODEL", invocation_.subject, "A MindIR export, or text IR")->required()->type_name("");
  }

  void AddSourceOptions(CLI::App& sub) {
    SourceOptions& source = invocation_.model.source;
    CLI::Option* weights = sub.add_option("--weights", source.weights,
                                          "Use the weights of a .ckpt, .safetensors or .npz file. May be repeated")
                               ->type_name("FILE")
                               ->allow_extra_args(false);
    sub.add_flag("--allow-missing", source.allow_missing, "Keep the model's own values for weights that those lack")
        ->needs(weights);
    sub.add_option("--key-file", source.key_file, "The key of encrypted models and checkpoints")->type_name("FILE");
    sub.add_option("--input", source.input_types, "Override or complete an input's type, as in 'x=f32[8,?]'")
        ->type_name("NAME=TYPE")
        ->allow_extra_args(false);
  }

  void AddCallOptions(CLI::App& sub) {
    sub.add_option("--value", invocation_.values, "Give an input directly, as in n=5 or x=1,2,3")
        ->type_name("NAME=NUMBERS")
        ->allow_extra_args(false);
    AddEngineOptions(sub);
  }

  void AddEngineOptions(CLI::App& sub) {
    constexpr int kMostThreads = 1024;
    ModelOptions& model = invocation_.model;
    AddSourceOptions(sub);
    AddEngine(sub);
    sub.add_option("--threads", model.run.threads, "Threads to use (default: the cores available)")
        ->check(CLI::Range(1, kMostThreads).description(""))
        ->type_name("N");
    sub.add_option("--max-trips", model.run.max_trips, "Fail a call whose loops go round more often than this")
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
        ->capture_default_str()
        ->type_name("N");
    sub.add_option("--seed", invocation_.seed, "Seed Dropout, the random operators and shuffling")
        ->capture_default_str()
        ->type_name("N");
    AddCompiler(sub);
    AddFormat(sub);
  }

  void AddEngine(CLI::App& sub) {
    AddChoice(sub, "--engine", invocation_.model.engine, {"host", "interpreter", "cuda", "cuda-sim"},
              "Native code (the default), the reference interpreter, a GPU, or a GPU's code on the simulator");
    sub.add_flag("--tf32", tf32_, "On a GPU, let large products round their operands to 10 bits");
  }

  void AddCompiler(CLI::App& sub) {
    sub.add_option("--cc", invocation_.model.native.compiler, "The C compiler (default: $CC, cc, gcc or clang)")
        ->type_name("PROGRAM");
  }

  void AddRun() {
    CLI::App& sub = Add("run", "Compile a model and call it", RunCommand,
                        "  fgc run model.mindir in.npz\n  fgc run model.mindir a.npz b.npz -o results\n  fgc run "
                        "model.mindir --value steps=10");
    AddModel(sub);
    sub.add_option("INPUTS", invocation_.files,
                   "One .npz file for each call, keyed by name or position. With none, inputs are seeded")
        ->type_name("");
    sub.add_option("-o,--output", invocation_.output,
                   "Write out0.npz, out1.npz, ... here instead of printing a summary")
        ->type_name("DIR");
    sub.add_option("--save", invocation_.save, "Write the weights that the calls leave, as .ckpt, .safetensors or .npz")
        ->type_name("FILE");
    AddCallOptions(sub);
    AddShardingFlags(sub, invocation_);
  }

  void AddBench() {
    constexpr double kLongest = 86'400;
    CLI::App& sub = Add("bench", "Time warmed-up calls", BenchCommand,
                        "  fgc bench model.mindir in.npz --threads 2\n  fgc bench model.mindir --profile");
    AddModel(sub);
    sub.add_option("INPUTS", invocation_.files, "The .npz file to call it on. With none, inputs are seeded")
        ->expected(0, 1)
        ->allow_extra_args(false)
        ->type_name("");
    sub.add_option("--seconds", invocation_.seconds, "How long to time. 0 makes one call, with no warm-up")
        ->check(CLI::Range(0.0, kLongest).description(""))
        ->capture_default_str()
        ->type_name("S");
    sub.add_flag("--profile", invocation_.model.native.profile, "Break the time down by kernel and by layer");
    AddCallOptions(sub);
  }

  void AddCompile() {
    CLI::App& sub = Add("compile", "Package a model as a C library that needs no fgc", CompileCommand,
                        "  fgc compile net.mindir -o net\n  fgc compile net.mindir -o net --cpu aarch64\n"
                        "  fgc compile net_with_loss.mindir -o step --optimizer adam");
    PackageOptions& options = invocation_.package;
    AddModel(sub);
    sub.add_option("-o,--output", options.folder, "The folder to write (default: one in the cache)")->type_name("DIR");
    sub.add_option("--name", options.name, "Starts the names of its files and functions (default: the model's)")
        ->type_name("NAME");
    sub.add_option("--cpu", options.cpu, "The default has code for every processor of this architecture")
        ->check(CLI::IsMember({"x86-64", "sse", "sse2", "avx2", "avx512", "aarch64", "native"}))
        ->type_name("");
    CLI::Option* source = sub.add_flag_callback(
        "--emit-source", [&options] { options.form = package::Form::kSource; }, "Write its C in place of libraries");
    sub.add_flag_callback(
           "--loadable", [&options] { options.form = package::Form::kLoadable; },
           "Write only what `run` and Python need")
        ->excludes(source);
    sub.add_option("--to-descriptor", options.descriptor)->group("");  // Only the Python module uses it.
    AddEngine(sub);
    AddCompiler(sub);
    AddSourceOptions(sub);
    AddFormat(sub);
    AddStepFlags(sub, invocation_.train);
  }

  void AddTrain() {
    CLI::App& sub = Add(
        "train", "Differentiate a forward export and fit it to data", TrainCommand,
        "  fgc train net.mindir --data train.npz --loss cross-entropy --optimizer adam --epochs 10 --save net.ckpt\n"
        "  fgc train step.mindir --data train.npz --epochs 10 --checkpoint-dir run --resume");
    AddModel(sub);
    AddEngineOptions(sub);
    sub.add_flag("--profile", invocation_.model.native.profile, "Break a step's time down by kernel and by layer");
    AddTrainingFlags(sub, invocation_.train);
    AddShardingFlags(sub, invocation_);
  }

  void AddEval() {
    CLI::App& sub = Add("eval", "Measure a model's loss and metrics on data", EvalCommand,
                        "  fgc eval net.mindir --weights net.ckpt --data test.npz --metric accuracy,top-5");
    AddModel(sub);
    AddEngineOptions(sub);
    AddScoringFlags(sub, invocation_.train.scoring);
    AddShardingFlags(sub, invocation_);
  }

  void AddShard() {
    CLI::App& sub = Add("shard", "Check and complete a sharding, and say what it costs", ShardCommand,
                        "  fgc shard net.mindir --devices 8\n  fgc shard train.mindir eval.mindir --devices 64 "
                        "--parallel auto --memory 16GB -o plan.json");
    sub.add_option("MODELS", invocation_.files, "Several are phases that share their weights")
        ->required()
        ->type_name("");
    sub.add_option("-o,--output", invocation_.output,
                   "Write the strategies (.json), the calls to paste (.py) or a page (.html)")
        ->type_name("FILE");
    AddSourceOptions(sub);
    AddFormat(sub);
    AddShardingFlags(sub, invocation_);
    sub.get_option("--devices")->required();
  }

  void AddCheck() {
    CLI::App& sub =
        Add("check", "Explain a failure, or find the faults in a model or a script without running it", CheckCommand,
            "  fgc check -- python train.py\n  fgc check train.log rank_0/om/analyze_fail.ir --source src\n"
            "  fgc check train.py\n  fgc check model.mindir --input 'x=f32[1,1,48,48]' --cost");
    CheckOptions& check = invocation_.check;
    sub.add_option("FILES", invocation_.files,
                   "Models, scripts, logs, dumps or a run's folder. A command to run follows --")
        ->type_name("");
    sub.add_option("--source", check.source_folders, "Where the Python files are now (default: here)")
        ->type_name("DIR")
        ->check(CLI::ExistingDirectory.description(""))
        ->allow_extra_args(false);
    for (const bool denies : {true, false}) {
      const auto add = [&check, denies](const std::string& name) { check.levels.emplace_back(name, denies); };
      sub.add_option_function<std::string>(
             denies ? "--deny" : "--allow", add,
             denies ? "Make a warning an error; `warnings` means all" : "Leave a warning or a note out")
          ->type_name("NAME")
          ->trigger_on_parse();
    }
    sub.add_flag("--cost", check.measures_cost, "List each layer's nodes, weights, FLOPs and peak memory");
    sub.add_option("--budget", check.budgets, "Fail above this many nodes, weights, flops or memory, as in flops=4G")
        ->type_name("NAME=AMOUNT")
        ->allow_extra_args(false);
    sub.add_option("--encoding", check.encoding, "Of logs and scripts that are not UTF-8 (default: detect it)")
        ->type_name("NAME");
    sub.add_option("--config", invocation_.configuration, "Read settings from here (default: fgc.toml)")
        ->type_name("FILE");
    sub.add_option("-o,--output", invocation_.output, "Write the report here, and print it as text")->type_name("FILE");
    AddSourceOptions(sub);
    AddFormat(sub, {"text", "json", "short", "sarif", "github"});
  }

  void AddShow() {
    CLI::App& sub = Add("show", "Summarise a model or a checkpoint, print a model's IR, or draw it", ShowCommand,
                        "  fgc show model.mindir\n  fgc show model.mindir --ir -o model.fg\n  fgc show model.mindir "
                        "--stage plan\n  fgc show model.mindir -o graph.html");
    AddModel(sub);
    const auto implies_ir = [this](const std::string&) { invocation_.ir = true; };
    sub.add_flag("--ir", invocation_.ir, "Print the text IR");
    AddChoice(sub, "--stage", invocation_.stage, {"graph", "typed", "core", "scheduled", "plan", "c"},
              "Print the IR at this stage (default: graph)")
        ->each(implies_ir);
    sub.add_option("-o,--output", invocation_.output,
                   "Write the IR here, with its large tensors in full; or a page, if the name ends in .html")
        ->type_name("FILE")
        ->each(implies_ir);
    AddEngine(sub);
    sub.add_option("--profile", invocation_.profile, "For the page: what `fgc bench --profile --format json` printed")
        ->type_name("FILE");
    AddSourceOptions(sub);
    AddFormat(sub);
  }

  void AddExplain() {
    CLI::App& sub =
        Add("explain", "Explain a diagnostic, with an example", ExplainCommand, "  fgc explain E0203\n  fgc explain");
    CLI::Option* code =
        sub.add_option("CODE", invocation_.subject, "A code or its name. With none, all are listed")->type_name("");
    sub.add_flag("--operators", invocation_.operators, "List the supported primitives instead")->excludes(code);
    AddFormat(sub);
  }

  void AddCache() {
    CLI::App& sub = Add("cache", "Say where compiled models are kept, and their size", CacheCommand,
                        "  fgc cache --clear\n  fgc cache --format json");
    sub.add_flag("--clear", invocation_.clear, "Delete them first");
    AddFormat(sub);
  }

  // Only the Python module uses it, so the help leaves it out.
  void AddJit() {
    CLI::App& sub = *Add("jit", "", JitCommand, "").group("");
    AddModel(sub);
    sub.add_option("--to-descriptor", invocation_.jit.descriptor)->required();
    sub.add_option("--workers", invocation_.jit.workers)->check(CLI::Range(int64_t{1}, int64_t{limits::kDevices}));
    AddFormat(sub);
  }

  CLI::App app_{"fgc compiles, runs, trains and checks the graphs that MindSpore exports.", "fgc"};
  Invocation invocation_;
  bool tf32_ = false;
  Command command_ = nullptr;
};

}  // namespace
}  // namespace fgc

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): an escape is a bug, and is reported as one.
  fgc::InstallLastResort();
  spdlog::set_default_logger(spdlog::stderr_logger_mt("fgc"));
  spdlog::set_pattern("%l: %v");
  int status = fgc::kDone;
  fgc::RunOnDeepStack([&] { status = fgc::CommandLine().Execute(argc, argv); });
  fgc::ShowProgress("");
  if (std::ferror(stdout) == 0) return status;
  spdlog::error("the results could not be written to standard output");
  return fgc::kUsageOrFile;
}
