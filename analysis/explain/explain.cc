#include "analysis/explain/explain.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "analysis/explain/messages.h"
#include "analysis/explain/reenact.h"
#include "analysis/replay/replay.h"
#include "analysis/replay/wording.h"
#include "compiler/base/words.h"
#include "re2/re2.h"

namespace fgc::explain {
namespace {

using replay::Finding;
using replay::SourceFile;

std::string_view KindOf(const Diagnostic& diagnostic) { return Describe(diagnostic.code).kind; }

bool IsAboutTypes(const Diagnostic& fault) { return KindOf(fault) == "shape" || KindOf(fault) == "dtype"; }

bool SameLine(const Location& a, const Location& b) { return a.line == b.line && a.file == b.file; }

bool HasLine(const std::vector<Location>& places, const Location& place) {
  return std::ranges::any_of(places, [&](const Location& other) { return SameLine(other, place); });
}

// One mistake may surface on several lines, and one line may be reached by several calls.
bool Repeats(const Diagnostic& fault, const Diagnostics& said) {
  return std::ranges::any_of(said, [&](const Diagnostic& other) {
    const bool same_edit = fault.edit.line > 0 && fault.edit == other.edit && fault.help == other.help;
    return same_edit || SameLine(other.origin.location, fault.origin.location);
  });
}

// A frame on a `def` only names a function.
bool IsStatement(const Location& place) { return !absl::StripLeadingAsciiWhitespace(place.quote).starts_with("def "); }

// The start of a line, as far as any encoding or margin leaves it the same.
std::string_view Signature(std::string_view line) {
  line = absl::StripAsciiWhitespace(line);
  const auto* end =
      std::ranges::find_if(line, [](char letter) { return !absl::ascii_isprint(letter) || letter == '#'; });
  return line.substr(0, std::min<size_t>(end - line.begin(), 24));
}

class Explainer {
 public:
  Explainer(Evidence evidence, replay::Sources& sources)
      : evidence_(std::move(evidence)), log_(evidence_.log), sources_(sources) {}

  Diagnostics Run() {
    if (evidence_.dump) ReadDump();
    if (log_.failed()) reading_ = ReadMessage(log_);
    // From 2.7 a failed join is swallowed, and the log shows only what tripped over its result.
    if (evidence_.dump_log.failed() && (!reading_ || reading_->is_vague)) reading_ = ReadMessage(evidence_.dump_log);
    FindPlaces();
    script_ = FindScript();
    if (script_ != nullptr) {
      replayed_ = replay::Replay(sources_, *script_,
                                 {.seeds = dump_.seeds,
                                  .focus = LastPlace(),
                                  .compiles_if_unsure = has_compiled_place_,
                                  .missing = MissingAttribute()});
    }
    Diagnostics faults = RootCause();
    for (Diagnostic& fault : faults) Relocate(fault);
    for (const Finding& finding : replayed_.findings) {
      if (finding.sure && finding.diagnostic.is_error() && !FailedAfterInference() && !WasPassed(finding) &&
          !Repeats(finding.diagnostic, faults)) {
        faults.push_back(finding.diagnostic);
      }
    }
    std::ranges::move(notes_, std::back_inserter(faults));
    return faults;
  }

 private:
  // Whether the dump is of another failure than the log.
  bool IsStale() const {
    if (!log_.failed()) return false;
    const auto shared = [&](const Location& call) { return HasLine(log_.compiled_frames, call); };
    if (!dump_.calls.empty() && !log_.compiled_frames.empty() && log_.names_dump &&
        std::ranges::none_of(dump_.calls, shared)) {
      return true;
    }
    const std::string& recorded = evidence_.dump_log.message;
    if (recorded.empty()) {
      return !log_.names_dump && !log_.python_frames.empty() && std::ranges::none_of(dump_.calls, shared) &&
             ReadMessage(log_).diagnostic.code != (dump_.fault ? dump_.fault->code : Code::kMindSporeFault);
    }
    const auto start = [](std::string text) {
      RE2::GlobalReplace(&text, RE2(R"(0x\w+|\d{9,}|\n(?s:.*))", RE2::Latin1), "");
      return text;
    };
    if (absl::StrContains(start(log_.message), start(recorded))) return false;
    // The two may word a join differently, and the log may show an error that came of the dump's.
    const Code code = ReadMessage(log_).diagnostic.code;
    return !log_.names_dump || (code != Code::kJoinMismatch && code == ReadMessage(evidence_.dump_log).diagnostic.code);
  }

  void ReadDump() {
    const std::string& path = evidence_.dump->module.path;
    dump_ = Reenact(*evidence_.dump, sources_);
    if (IsStale()) {
      notes_.push_back(
          Diagnostic{Code::kStaleDump, "this dump records another failure than the log does, so it is ignored"}
              .InFile(path)
              .Help("delete rank_0/om before a run, since only some failures write a new dump"));
      dump_ = {};
      evidence_.dump_log = {};
    } else if (evidence_.dump->cut_short) {
      notes_.push_back(Diagnostic{Code::kPartialEvidence,
                                  "this dump is cut short, so its last marked call may not be the one that failed"}
                           .InFile(path)
                           .Help("give the whole file"));
      if (dump_.guess) dump_.guess->code = Code::kPythonException;
    }
  }

  // Whether the file still has the lines that the evidence quotes.
  bool IsCurrent(const SourceFile& file) {
    const auto [verdict, is_new] = current_.try_emplace(&file, true);
    for (const std::vector<Location>* places : {&log_.python_frames, &log_.compiled_frames, &dump_.calls}) {
      for (const Location& place : is_new ? std::span(*places) : std::span<const Location>()) {
        if (!verdict->second || sources_.Match(place.file) != &file ||
            absl::StrContains(file.Line(place.line), Signature(place.quote))) {
          continue;
        }
        verdict->second = false;
        notes_.push_back(
            Diagnostic{Code::kPartialEvidence,
                       absl::StrCat("line ", place.line, " has changed since the failure, so this file is not used")}
                .InFile(file.path)
                .Help("run the program again, or give the source as it was"));
      }
    }
    return verdict->second;
  }

  const SourceFile* SourceOf(const Location& place) {
    const SourceFile* file = sources_.Match(place.file);
    return file != nullptr && IsCurrent(*file) ? file : nullptr;
  }

  // The place as the given source has it, in case the failure was on another machine.
  Location Here(Location place) {
    const SourceFile* file = place.line > 0 ? SourceOf(place) : nullptr;
    if (file == nullptr) return place;
    place.file = file->path;
    place.quote = file->Line(place.line);
    return place;
  }

  Location LastPlace() const { return places_.empty() ? Location{} : places_.back(); }

  void Relocate(Diagnostic& fault) {
    if (fault.origin.location.line == 0) {
      fault.origin.location = places_.empty()
                                  ? Location{evidence_.dump && evidence_.log_path.empty() ? evidence_.dump->module.path
                                                                                          : evidence_.log_path}
                                  : places_.back();
    }
    fault.origin.location = Here(fault.origin.location);
    for (Label& label : fault.labels) label.origin.location = Here(label.origin.location);
    fault.edit = Here(fault.edit);
    if (IsAboutTypes(fault) && SameLine(fault.origin.location, LastPlace())) fault.origin.scope = dump_.scope;
  }

  // The user's lines on the way to the failure, the likeliest last.
  void FindPlaces() {
    const std::vector<Location>& compiled = (log_.compiled_frames.empty() ? evidence_.dump_log : log_).compiled_frames;
    if (!log_.python_frames.empty()) python_place_ = Here(log_.python_frames.back());
    has_compiled_place_ = !dump_.calls.empty() || std::ranges::any_of(compiled, IsStatement);
    for (const std::vector<Location>* frames :
         std::initializer_list<const std::vector<Location>*>{&log_.python_frames, &compiled, &dump_.calls}) {
      for (const Location& frame : *frames) {
        if (IsStatement(frame)) places_.push_back(Here(frame));
      }
    }
  }

  const SourceFile* FindScript() {
    for (const std::vector<Location>* frames :
         {&log_.python_frames, &dump_.calls, &log_.compiled_frames, &evidence_.dump_log.compiled_frames}) {
      for (const Location& frame : *frames) {
        if (const SourceFile* file = SourceOf(frame)) {
          return std::ranges::all_of(current_, [](const auto& entry) { return entry.second; }) ? file : nullptr;
        }
      }
    }
    for (const Location& header : evidence_.dump ? std::span(evidence_.dump->headers) : std::span<const Location>()) {
      if (const SourceFile* file = SourceOf(header)) return file;
    }
    return nullptr;
  }

  std::string MissingAttribute() const {
    std::string name;
    if (reading_ && reading_->diagnostic.code == Code::kNoSuchAttribute) {
      RE2::PartialMatch(reading_->diagnostic.message, "`(\\w+)`[^`]*$", &name);
    }
    return name;
  }

  // Then the types were right, or were left open.
  bool FailedAfterInference() const {
    const std::string_view kind = reading_ && !reading_->is_vague ? KindOf(reading_->diagnostic) : "";
    return kind == "kernel" || kind == "sharding" || kind == "internal";
  }

  // Whether the replay met the finding only after it had passed the line at which MindSpore stopped.
  bool IsLater(const Finding& finding) const {
    return has_compiled_place_ && !replayed_.glimpses.empty() && finding.time > replayed_.glimpses[0].time &&
           KindOf(finding.diagnostic) != "join";
  }

  // Whether the finding lies in the call that Python was making when the program failed.
  bool IsInFailedCall(const Finding& finding) const {
    if (!python_place_) return true;
    return std::ranges::any_of(finding.calls, [&](const replay::Syntax* call) {
      return call->file->path == python_place_->file && call->line <= python_place_->line &&
             python_place_->line <= call->last_line();
    });
  }

  // Whether the replay met the finding, outside the failed call, on its way to the line at which the program stopped.
  // The run got past it, so it is no fault, unless it is one that eager mode raises late.
  bool WasPassed(const Finding& finding) const {
    return !IsInFailedCall(finding) && !replayed_.glimpses.empty() && finding.time < replayed_.glimpses[0].time;
  }

  // The step of the last line that most likely failed: the one at MindSpore's column, or the first left untyped.
  const replay::Glimpse* Likeliest() const {
    const auto likeness = [&](const replay::Glimpse& glimpse) {
      const Location place = glimpse.at->location();
      return (place.column == places_.back().column && place.width == places_.back().width ? 4 : 0) +
             (glimpse.is_typed ? 0 : 2) + (glimpse.labels.empty() ? 0 : 1);
    };
    return replayed_.glimpses.empty() ? nullptr : &*std::ranges::max_element(replayed_.glimpses, {}, likeness);
  }

  void AddGlimpse(Diagnostic& fault) const {
    const replay::Glimpse* glimpse = Likeliest();
    const std::string_view kind = KindOf(fault);
    if (glimpse == nullptr || (fault.origin.location.line > 0 && fault.origin.location.line != places_.back().line) ||
        kind == "sharding" || kind == "internal" || kind == "recursion") {
      return;
    }
    const replay::Syntax* edit = kind == "dtype" || kind == "kernel" ? glimpse->dtype_edit : glimpse->other_edit;
    if (fault.edit.line == 0 && edit != nullptr && (kind != "kernel" || absl::StrContains(fault.message, "dtypes"))) {
      fault.edit = edit->location();
    }
    if (fault.labels.empty()) fault.labels = glimpse->labels;
  }

  // Whether the message names this primitive, or the function of the same name.
  bool IsNamed(const replay::Use& use) const {
    return reading_ && use.at != nullptr &&
           Folded(absl::StripSuffix(use.name, "Ext")) == Folded(absl::StripSuffix(reading_->primitive, "Ext"));
  }

  // How well the evidence bears a finding out. Zero if it does not.
  int Support(const Finding& finding) const {
    const Diagnostic& fault = finding.diagnostic;
    if (!fault.is_error()) return 0;
    const Diagnostic* told = reading_      ? &reading_->diagnostic
                             : dump_.fault ? &*dump_.fault
                             : dump_.guess ? &*dump_.guess
                                           : nullptr;
    const bool is_vague = !reading_ || reading_->is_vague;
    const bool is_last = !places_.empty() && SameLine(places_.back(), fault.origin.location);
    const bool on_path = HasLine(places_, fault.origin.location);
    const bool same_kind = told != nullptr && KindOf(*told) == KindOf(fault);
    const bool same_code = told != nullptr && told->code == fault.code;
    const bool named = !finding.name.empty() && same_kind &&
                       absl::StrContainsIgnoreCase(told->message, absl::StrCat("`", finding.name, "`"));
    const int score =
        (is_last ? 4 : 0) + (on_path ? 2 : 0) + (same_kind ? 2 : 0) + (same_code ? 1 : 0) + (named ? 8 : 0);
    const bool fails_later = KindOf(fault) == "join" || KindOf(fault) == "dynamic";
    const bool was_raised_late =
        same_kind && IsAboutTypes(fault) && (WasPassed(finding) || (replayed_.glimpses.empty() && same_code));
    if (!is_last && !named && !IsInFailedCall(finding) && !was_raised_late) return 0;
    if (finding.sure) {
      const bool is_uncontested = (is_vague || !dump_.fault) && !IsLater(finding);
      const bool fits = is_uncontested || !has_compiled_place_ || (on_path && same_kind) || fails_later;
      return is_last || named || (fits && !FailedAfterInference()) ? score + 2 : 0;
    }
    if (!finding.name.empty()) {
      return named || (is_last && !reading_ && dump_.fault && dump_.fault->code == fault.code) ? score : 0;
    }
    if (fault.code == Code::kUnknownExtent) {
      const bool same_primitive = std::ranges::any_of(
          replayed_.uses, [&](const replay::Use& use) { return IsNamed(use) && use.at == finding.calls[0]; });
      return (is_last || (!has_compiled_place_ && same_primitive)) && (!dump_.fault || KindOf(*dump_.fault) != "dtype")
                 ? 1 + (same_primitive ? 1 : 0)
                 : 0;
    }
    // The None that a join let through is what tripped a later step.
    if (fails_later && told != nullptr && absl::StrContains(fault.message, " None") &&
        absl::StrContains(told->message, "None")) {
      return score + 1;
    }
    if (same_code && (on_path || !has_compiled_place_ || is_vague)) return score;
    // The model's signatures are partial, so a call that they refuse needs MindSpore's word for it.
    const bool is_unopposed = is_vague && fault.code != Code::kBadCall;
    return is_last &&
                   (same_kind || is_unopposed ||
                    (told != nullptr && KindOf(*told) == "kernel" && KindOf(fault) == "dtype")) &&
                   fault.code != Code::kNotFinite
               ? score
               : 0;
  }

  // Where the replay saw the primitive that the message names.
  void UseReplay(Diagnostic& fault) const {
    const auto defines_it = [&](const replay::Syntax& node) {
      return node.type == "function_definition" && node["name"].text == reading_->primitive;
    };
    if (script_ != nullptr && KindOf(fault) == "internal") fault.origin = replay::At(script_->root.Search(defines_it));
    for (const replay::Use& use : replayed_.uses) {
      if (!IsNamed(use)) continue;
      if (use.sharded != nullptr) {
        const bool is_refused =
            std::ranges::equal(Folded(use.sharded->text) | std::views::filter(absl::ascii_isdigit), Refused());
        if (fault.edit.line == 0 || is_refused) fault.edit = use.sharded->location();
      } else if (!has_compiled_place_ && fault.origin.location.line == 0) {
        fault.origin = replay::At(use.at);
        if (KindOf(fault) == "internal") fault.edit = use.at->location();
      }
    }
    if (fault.edit.line > 0 && KindOf(fault) == "sharding") {
      fault.labels.push_back({"the strategy is given here", {fault.edit}});
    }
  }

  // The digits of the strategy that the log quotes.
  std::string Refused() const {
    std::string strategy;
    RE2::PartialMatch(log_.message, R"(strategy is ([\d(), ]*\)))", &strategy);
    std::erase_if(strategy, [](char letter) { return !absl::ascii_isdigit(letter); });
    return strategy;
  }

  // The line of __init__ that makes the layer at which the dump stops.
  void FindLayer(Diagnostic& fault) {
    const SourceFile* file = SourceOf(fault.origin.location);
    if (file == nullptr || dump_.layer.empty() || (fault.edit.line > 0 && KindOf(fault) != "shape") ||
        fault.code == Code::kRankMismatch) {
      return;
    }
    const int line = fault.origin.location.line;
    const replay::Syntax* cell = file->root.Search([&](const replay::Syntax& node) {
      return node.type == "class_definition" && node.line <= line && line <= node.last_line();
    });
    const std::vector<std::string_view> path = absl::StrSplit(dump_.layer, '.');
    for (const std::string_view name : path | std::views::reverse) {
      const replay::Syntax* made =
          cell != nullptr && fault.edit.line == 0 ? cell->AssignmentOf(absl::StrCat("self.", name)) : nullptr;
      if (made != nullptr) fault.edit = made->location();
    }
  }

  Diagnostic FromMessage() {
    Diagnostic fault = reading_->diagnostic;
    UseReplay(fault);
    if (script_ != nullptr && fault.help == kAskForEvidence) {
      fault.help = "run it with mode=ms.PYNATIVE_MODE, and print the operands of this line";
    }
    AddGlimpse(fault);
    if (fault.labels.empty() && dump_.guess && IsAboutTypes(fault)) {
      fault.labels = dump_.guess->labels;
      return fault;
    }
    std::vector<Location> shown{fault.origin.location.line > 0 || places_.empty() ? fault.origin.location
                                                                                  : places_.back()};
    for (const Location& place : places_ | std::views::reverse) {
      if (shown.size() <= 4 && !HasLine(shown, place)) {
        fault.labels.push_back({std::string(kCalledFrom), {shown.emplace_back(place)}});
      }
    }
    return fault;
  }

  Diagnostics RootCause() {
    const auto best =
        std::ranges::max_element(replayed_.findings, {}, [&](const Finding& finding) { return Support(finding); });
    if (best != replayed_.findings.end() && Support(*best) > 0) {
      Diagnostics faults{replay::WithCalls(*best)};
      // Only the run knew the sizes.
      if (reading_ && best->diagnostic.code == Code::kUnknownExtent && KindOf(reading_->diagnostic) != "dynamic" &&
          reading_->diagnostic.code != Code::kUndefinedName) {
        faults[0].labels.push_back({reading_->diagnostic.message});
      }
      return faults;
    }
    const bool forward_is_sound =
        script_ != nullptr && replayed_.networks_called > 0 && replayed_.blind_call == nullptr;
    if (dump_.in_gradient && forward_is_sound && dump_.fault && KindOf(*dump_.fault) == "shape") {
      return {Diagnostic{
          Code::kMindSporeFault,
          "MindSpore fails in the gradient that it derived itself, though fgc finds no fault in the forward pass"}
                  .With({"in that gradient, " + dump_.fault->message})
                  .Help("try a later release; or write the branches and closures on this path with ops.where")};
    }
    const auto agrees = [&](const Diagnostic& fault) {
      const std::string_view told = reading_ && !reading_->is_vague ? KindOf(reading_->diagnostic) : KindOf(fault);
      return (told == KindOf(fault) && told != "recursion") || KindOf(fault) == "dynamic" ||
             (KindOf(fault) == "dtype" && told == "kernel");
    };
    if (dump_.fault && (!reading_ || agrees(*dump_.fault))) {
      Diagnostics faults{*dump_.fault};
      FindLayer(faults[0]);
      AddGlimpse(faults[0]);
      if (script_ == nullptr) faults.insert(faults.end(), dump_.further_faults.begin(), dump_.further_faults.end());
      return faults;
    }
    if (!reading_ && !dump_.guess) return {};
    Diagnostics faults{reading_ ? FromMessage() : *dump_.guess};
    if (KindOf(faults[0]) == "recursion" && dump_.fault) faults[0].origin = dump_.fault->origin;
    return faults;
  }

  Evidence evidence_;
  Log& log_;
  replay::Sources& sources_;
  Reenactment dump_;
  std::optional<Reading> reading_;
  const SourceFile* script_ = nullptr;
  replay::Outcome replayed_;
  std::vector<Location> places_;
  std::optional<Location> python_place_;  // The user's innermost frame in the traceback.
  bool has_compiled_place_ = false;
  std::map<const SourceFile*, bool> current_;
  Diagnostics notes_;
};

}  // namespace

Diagnostics Explain(Evidence evidence, replay::Sources& sources) {
  return Explainer(std::move(evidence), sources).Run();
}

Diagnostics CheckScript(const SourceFile& script, replay::Sources& sources, int& networks) {
  if (const replay::Syntax* error = script.FirstError()) {
    if (replay::FallsInGrammarGap(script)) {
      return {
          Diagnostic{Code::kPartialEvidence, "fgc cannot parse this, so the script is not checked", replay::At(error)}
              .Help("put brackets around a tuple that has a star, and indent each line that continues a statement")};
    }
    return {Diagnostic{Code::kSyntaxError, "this is not valid Python", replay::At(error)}.Help(
        "`python -m py_compile FILE` says what is wrong")};
  }
  const replay::Outcome outcome = replay::Replay(sources, script, {.guesses = false});
  Diagnostics diagnostics;
  for (const Finding& finding : outcome.findings) {
    if (finding.sure && (!finding.diagnostic.is_error() || !Repeats(finding.diagnostic, diagnostics))) {
      diagnostics.push_back(replay::WithCalls(finding));
    }
  }
  if (outcome.blind_call != nullptr) {
    diagnostics.push_back(
        Diagnostic{Code::kPartialEvidence,
                   "the source does not show the types of this call's inputs, so little of it is checked",
                   replay::At(outcome.blind_call)}
            .Help("call the network on ops.zeros() of the real shapes in a script of its own, or check an export"));
  }
  if (outcome.blind_call == nullptr && outcome.lost != nullptr && !HasError(diagnostics)) {
    diagnostics.push_back(Diagnostic{Code::kPartialEvidence,
                                     "fgc cannot work out the type of this step, so what depends on it is not checked",
                                     replay::At(outcome.lost)}
                              .Help("check an export to cover the whole network"));
  }
  if (outcome.guess != nullptr && outcome.networks_called > 0) {
    diagnostics.push_back(
        Diagnostic{Code::kPartialEvidence,
                   "this may depend on code that fgc cannot follow, so the rest of the script is not checked",
                   replay::At(outcome.guess)}
            .Help("check an export, or run `fgc check -- python SCRIPT`"));
  }
  networks = outcome.networks_called;
  return diagnostics;
}

}  // namespace fgc::explain
