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
#include "tools/fgc/commands.h"
#include "tools/fgc/last_resort.h"

namespace fgc {
namespace {

constexpr const char* kVersion = "fgc 0.1.0";

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", kVersion);
    app_.require_subcommand(0, 1);
    app_.get_formatter()->enable_footer_formatting(false);
    app_.footer(
        "Exit status: 0 done; 1 the model or its inputs are wrong; 2 wrong usage or an\n"
        "unreadable file; 70 a bug in fgc. `fgc COMMAND --help` has examples.");
    AddRun();
    AddBench();
    AddCheck();
    AddShow();
    AddExplain();
  }

  int Execute(int argc, char** argv) {
    try {  // CLI11 reports by throwing. Nothing else in fgc does.
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? kDone : kUsageOrFile;
    }
    if (command_ == nullptr) {
      std::cerr << app_.help();
      return kUsageOrFile;
    }
    invocation_.model.host.progress = ShowProgress;
    return command_(invocation_);
  }

 private:
  using Command = int (*)(const Invocation&);

  CLI::App& Add(const std::string& name, const std::string& summary, Command command, const std::string& examples) {
    CLI::App& sub = *app_.add_subcommand(name, summary);
    sub.footer("Examples:\n" + examples);
    sub.callback([this, command] { command_ = command; });
    return sub;
  }

  // The words are in the order of the enumerators.
  template <typename Enum>
  static CLI::Option* AddChoice(CLI::App& sub, const std::string& flag, Enum& choice,
                                const std::vector<std::string>& words, const std::string& help) {
    const auto choose = [&choice, words](const std::string& word) {
      choice = static_cast<Enum>(std::ranges::find(words, word) - words.begin());
    };
    return sub.add_option_function<std::string>(flag, choose, help)->check(CLI::IsMember(words))->type_name("");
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
    constexpr int kMostThreads = 1024;
    ModelOptions& model = invocation_.model;
    sub.add_option("--value", invocation_.values, "Give an input directly, as in n=5 or x=1,2,3")
        ->type_name("NAME=NUMBERS")
        ->allow_extra_args(false);
    AddSourceOptions(sub);
    AddChoice(sub, "--engine", model.engine, {"host", "interpreter"},
              "Native code (the default), or the reference interpreter");
    sub.add_option("--threads", model.run.threads, "Threads to use (default: the cores available)")
        ->check(CLI::Range(1, kMostThreads).description(""))
        ->type_name("N");
    sub.add_option("--max-trips", model.run.max_trips, "Fail a call whose loops go round more often than this")
        ->check(CLI::Range(int64_t{1}, INT64_MAX).description(""))
        ->capture_default_str()
        ->type_name("N");
    sub.add_option("--seed", invocation_.seed, "Seed Dropout and the random operators")
        ->capture_default_str()
        ->type_name("N");
    sub.add_option("--cc", model.host.compiler, "The C compiler (default: $CC, cc, gcc or clang)")
        ->type_name("PROGRAM");
    AddFormat(sub);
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
    sub.add_flag("--profile", invocation_.model.host.profile, "Break the time down by kernel and by layer");
    AddCallOptions(sub);
  }

  void AddCheck() {
    CLI::App& sub = Add("check", "Find the faults in models without running them", CheckCommand,
                        "  fgc check model.mindir\n  fgc check model.mindir --input 'x=f32[1,1,48,48]' --format json");
    sub.add_option("FILES", invocation_.files, "MindIR exports, or text IR")->required()->type_name("");
    AddSourceOptions(sub);
    AddFormat(sub, {"text", "json", "short"});
  }

  void AddShow() {
    CLI::App& sub =
        Add("show", "Summarise a model or a checkpoint, or print a model's IR", ShowCommand,
            "  fgc show model.mindir\n  fgc show model.mindir --ir -o model.fg\n  fgc show model.mindir --stage plan");
    AddModel(sub);
    const auto implies_ir = [this](const std::string&) { invocation_.ir = true; };
    sub.add_flag("--ir", invocation_.ir, "Print the text IR");
    AddChoice(sub, "--stage", invocation_.stage, {"graph", "typed", "core", "scheduled", "plan", "c"},
              "Print the IR at this stage (default: graph)")
        ->each(implies_ir);
    sub.add_option("-o,--output", invocation_.output, "Write the IR here, with its large tensors in full")
        ->type_name("FILE")
        ->each(implies_ir);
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

  CLI::App app_{"fgc compiles, runs and checks the graphs that MindSpore exports.", "fgc"};
  Invocation invocation_;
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
