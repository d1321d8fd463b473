#include "analysis/replay/replay.h"

#include <algorithm>

#include "compiler/base/limits.h"

namespace fgc::replay {
namespace {

bool IsFault(const Finding& finding) { return finding.sure && finding.diagnostic.is_error(); }

bool Has(const Outcome& outcome, const Finding& finding) {
  return std::ranges::any_of(outcome.findings, [&](const Finding& other) {
    return IsFault(other) && other.diagnostic.origin == finding.diagnostic.origin;
  });
}

class Replayer {
 public:
  Replayer(Sources& sources, const SourceFile& script, Options options)
      : sources_(sources), script_(script), options_(std::move(options)) {}

  Outcome Run() {
    Outcome outcome = Once(options_);
    for (size_t i = 0; i < outcome.findings.size(); ++i) {
      if (IsFault(outcome.findings[i])) ChooseRepair(outcome, i);
    }
    if (outcome.opening != nullptr) {
      for (const Options::Pass pass : {Options::Pass::kFirstArms, Options::Pass::kSecondArms}) {
        AddRunTimeFaults(outcome, pass);
      }
    }
    return outcome;
  }

 private:
  // A finding outlives the heap of its replay, so it holds only text and syntax.
  Outcome Once(const Options& options) {
    Interpreter interpreter(sources_, options);
    interpreter.RunScript(script_);
    steps_ += interpreter.outcome.steps;
    return std::move(interpreter.outcome);
  }

  // The best repair cures this fault, makes no new one, and cures the most others, which were then its consequences.
  void ChooseRepair(Outcome& outcome, size_t position) {
    Finding& finding = outcome.findings[position];
    const Repair* best = nullptr;
    Outcome best_outcome;
    for (const Repair& repair : finding.repairs) {
      if (steps_ > limits::kReplaySteps) break;
      Options options = options_;
      options.numbers[repair.expression] = repair.number;
      Outcome repaired = Once(options);
      const bool harms = std::ranges::any_of(
          repaired.findings, [&](const Finding& other) { return IsFault(other) && !Has(outcome, other); });
      const auto faults = std::ranges::count_if(repaired.findings, IsFault);
      if (harms || Has(repaired, finding) ||
          (best != nullptr && faults >= std::ranges::count_if(best_outcome.findings, IsFault))) {
        continue;
      }
      best = &repair;
      best_outcome = std::move(repaired);
      if (faults == 0) break;
    }
    if (best == nullptr) return;
    options_.numbers[best->expression] = best->number;
    finding.diagnostic.help = best->help + "; fgc has checked that this fits";
    finding.diagnostic.edit = best->expression->location();
    const auto consequences =
        std::ranges::remove_if(outcome.findings.begin() + static_cast<int>(position) + 1, outcome.findings.end(),
                               [&](const Finding& other) { return IsFault(other) && !Has(best_outcome, other); });
    outcome.findings.erase(consequences.begin(), consequences.end());
  }

  // A fault that appears only once open shapes are filled in belongs to whatever left them open.
  void AddRunTimeFaults(Outcome& outcome, Options::Pass pass) {
    Options options = options_;
    options.pass = pass;
    const Outcome run = Once(options);
    const auto fault = std::ranges::find_if(
        run.findings, [&](const Finding& finding) { return IsFault(finding) && !Has(outcome, finding); });
    if (fault == run.findings.end() || fault->opening != run.opening || run.opening == nullptr) return;
    Finding finding = *fault;
    if (run.opened.code == Code::kRunTimeShape) {
      finding.diagnostic.code = Code::kRunTimeShape;
      finding.diagnostic.labels.push_back(run.opened.labels[0]);
      finding.diagnostic.edit = run.opened.edit;
      finding.diagnostic.help =
          "bring the input to a fixed size before this step, for example by pooling, or declare and pass one size";
    } else {
      finding.diagnostic = run.opened;
      finding.diagnostic.labels.push_back({"later, " + fault->diagnostic.message, fault->diagnostic.origin});
      finding.diagnostic.help = "give both arms the shape that the later step needs";
      std::erase_if(outcome.findings, [&](const Finding& other) {
        return !other.sure && other.diagnostic.origin == finding.diagnostic.origin;
      });
    }
    if (!Has(outcome, finding)) outcome.findings.push_back(std::move(finding));
  }

  Sources& sources_;
  const SourceFile& script_;
  Options options_;
  int64_t steps_ = 0;
};

}  // namespace

Outcome Replay(Sources& sources, const SourceFile& script, Options options) {
  return Replayer(sources, script, std::move(options)).Run();
}

Diagnostic WithCalls(const Finding& finding) {
  constexpr size_t kMostCalls = 4;
  Diagnostic diagnostic = finding.diagnostic;
  std::vector<std::pair<std::string, int>> shown{{diagnostic.origin.location.file, diagnostic.origin.location.line}};
  for (const Syntax* call : finding.calls | std::views::drop(1)) {
    const Location location = call->location();
    if (shown.size() > kMostCalls || std::ranges::count(shown, std::pair(location.file, location.line)) > 0) continue;
    shown.emplace_back(location.file, location.line);
    diagnostic.labels.push_back({std::string(kCalledFrom), {location}});
  }
  return diagnostic;
}

}  // namespace fgc::replay
