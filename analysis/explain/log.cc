#include "analysis/explain/log.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/base/words.h"
#include "compiler/frontend/dump.h"
#include "re2/re2.h"

namespace fgc::explain {
namespace {

using Lines = std::vector<std::string_view>;

constexpr size_t kLongestMessage = 2'000;
constexpr size_t kLongestQuote = 300;
constexpr size_t kMostFrames = 2'000;

// A launcher's tag on each line tells the ranks apart. Untagged lines come last.
std::vector<Lines> SplitRanks(std::string_view text) {
  static const RE2 kTag(
      R"((\[(?:(?i:rank)[ _]?\d+|\d+,\d+|default\d+|\d+)\](?:<std\w+>)?:?|\(\w+ pid=\d+\)|(?i:rank|worker)[ _]?\d+:|\d{1,4}:(?:$| )) ?)",
      RE2::Latin1);
  std::map<std::string_view, size_t> positions;
  std::vector<Lines> ranks;
  Lines untagged;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    std::string_view tag;
    if (line.empty() || line[0] == ' ' || !RE2::Consume(&line, kTag, &tag)) {
      untagged.push_back(line);
      continue;
    }
    const auto [entry, is_new] = positions.try_emplace(tag.substr(0, tag.find('<')), ranks.size());
    if (is_new) ranks.emplace_back();
    ranks[entry->second].push_back(line);
  }
  ranks.push_back(std::move(untagged));
  return ranks;
}

// An entry of MindSpore's log begins with its level, its time, and the file and function that wrote it.
std::string_view WithoutHeading(std::string_view entry) {
  static const RE2 kHeading(R"(\[.*?\.(?:cc|h):\d+\] (?:\S+\] )?)", RE2::Latin1);
  RE2::Consume(&entry, kHeading);
  return entry;
}

class Reader {
 public:
  explicit Reader(const Lines& lines) : lines_(lines) {}

  Log Run() {
    for (at_ = 0; at_ < lines_.size(); ++at_) Read(absl::StripLeadingAsciiWhitespace(lines_[at_]));
    if (log_.compiled_frames.empty()) log_.compiled_frames.assign(call_stack_.rbegin(), call_stack_.rend());
    if (!call_stack_.empty()) log_.compiled_frames.push_back(call_stack_[0]);
    if (log_.exception.empty()) log_.python_frames = frames_;
    if (log_.failed() || !reasons_.empty()) {
      log_.message = absl::StripAsciiWhitespace(absl::StrCat(log_.message, "\n", reasons_));
    }
    return std::move(log_);
  }

 private:
  std::string_view Next(size_t ahead = 1) const { return at_ + ahead < lines_.size() ? lines_[at_ + ahead] : ""; }

  // The lines from so far ahead, up to the next rule or entry.
  std::string Paragraph(size_t ahead) const {
    std::string text;
    for (; text.size() < kLongestMessage && at_ + ahead < lines_.size(); ++ahead) {
      const std::string_view line = Next(ahead);
      if (line.empty() || line.starts_with("----") || line.starts_with("[WARNING]") || line.starts_with("[ERROR]") ||
          line.starts_with("Traceback") || line.starts_with('#')) {
        break;
      }
      absl::StrAppend(&text, "\n", Shortened(line, kLongestMessage));
    }
    return text;
  }

  void Add(std::vector<Location>& frames, Location place) {
    if (IsLibraryPath(place.file)) return;
    if (frames.size() == kMostFrames) frames.pop_back();
    frames.push_back(std::move(place));
  }

  // Reads a frame of a traceback as Python, IPython, Jupyter or pytest prints it. Returns false for any other line.
  bool ReadPythonFrame(std::string_view line) {
    static const RE2 kFrame(
        R"re(File "(.+)", line (\d+)(?:, in .*)?|File (\S+):(\d+), in .*|(Cell In ?\[\d+\]), line (\d+).*|(\S+\.py):(\d+):(?: in \S+)?)re",
        RE2::Latin1);
    static const RE2 kNotebookFrame(R"((<ipython-input-\S+>|\S+\.py) in \S.*)", RE2::Latin1);
    static const RE2 kArrow(R"(-+> +(\d+) (.*))", RE2::Latin1);
    std::array<std::string, 8> parts;
    Location place;
    if (RE2::FullMatch(line, kFrame, &parts[0], &parts[1], &parts[2], &parts[3], &parts[4], &parts[5], &parts[6],
                       &parts[7])) {
      place.file = parts[0] + parts[2] + parts[4] + parts[6];
      if (!absl::SimpleAtoi(parts[1] + parts[3] + parts[5] + parts[7], &place.line)) return false;
      if (Next().starts_with("    ") && parts[2].empty() && parts[4].empty()) {
        place.quote = Shortened(absl::StripLeadingAsciiWhitespace(Next()), kLongestQuote);
      }
    } else if (!RE2::FullMatch(line, kNotebookFrame, &place.file)) {
      return false;
    }
    for (size_t ahead = 1; place.quote.empty() && !Next(ahead).empty() && ahead < 12; ++ahead) {
      RE2::FullMatch(Next(ahead), kArrow, &place.line, &place.quote);
    }
    in_library_ = IsLibraryPath(place.file) && absl::StrContains(place.file, "mindspore");
    if (place.line > 0) Add(frames_, std::move(place));
    return true;
  }

  // Of a chain of exceptions, the last counts, unless an earlier one came from the compiler and this one only wraps it.
  void ReadException(std::string_view line) {
    static const RE2 kException(R"((?:[\w.]+\.)?(\w*(?:Error|Exception))(?::(.*))?)", RE2::Latin1);
    std::string type;
    std::string message;
    if (!RE2::FullMatch(line.substr(0, kLongestMessage), kException, &type, &message)) return;
    if (!log_.exception.empty() && ((from_compiler_ && !in_library_) || frames_.empty())) return;
    log_.exception = type;
    log_.message = absl::StripAsciiWhitespace(message + Paragraph(1));
    log_.python_frames = std::exchange(frames_, {});
    from_compiler_ = in_library_;
  }

  // Sorts one line into a Python frame, a frame of MindSpore's own call stack, a section's heading, or the exception.
  void Read(std::string_view line) {
    if (line.empty()) return;
    log_.names_dump |= absl::StrContains(line, "analyze_fail") || line == "The function call stack:";
    if (line.starts_with("File ") || line.starts_with("Cell In") || absl::StrContains(line, ".py in ") ||
        absl::StrContains(line, "> in ") || absl::StrContains(line, ".py:")) {
      if (ReadPythonFrame(line)) return;
    }
    if (const size_t at = line.find("In file ");
        at != std::string_view::npos &&
        (line[0] == '#' || (at == 0 && section_.starts_with("The Function Call Stack")))) {
      std::optional<Location> place =
          ReadRecordedPlace(line.substr(at + 8), Next().starts_with(' ') || Next().starts_with("def ") ? Next() : "");
      if (place && line[0] == '#' && line.substr(1).starts_with(" 0 ")) log_.compiled_frames.clear();
      if (place) Add(line[0] == '#' ? log_.compiled_frames : call_stack_, *std::move(place));
    } else if (absl::StrContains(line, "Traceback (most recent call last)")) {
      frames_.clear();
    } else if (absl::ConsumePrefix(&line, "- ")) {
      section_ = line;
      if (line.starts_with("Kernel select failed") && reasons_.size() < kLongestMessage) {
        reasons_ += absl::StrCat("Kernel select failed:", Paragraph(2));
      }
      if (line.starts_with("Caught exception")) log_.message = absl::StripAsciiWhitespace(Paragraph(2));
    } else if (line.starts_with("[ERROR] PARALLEL") || line.starts_with("Segmentation fault") ||
               line.starts_with("Fatal Python error")) {
      if (reasons_.empty()) reasons_ = Shortened(WithoutHeading(line), kLongestMessage);
    } else if (absl::StrContains(line, "Error") || absl::StrContains(line, "Exception")) {
      ReadException(line);
    }
  }

  const Lines& lines_;
  size_t at_ = 0;
  Log log_;
  std::vector<Location> frames_;
  std::vector<Location> call_stack_;  // Innermost first.
  std::string reasons_;
  std::string_view section_;
  bool in_library_ = false;  // The latest Python frame is MindSpore's.
  bool from_compiler_ = false;
};

}  // namespace

bool IsBystander(const Log& log) {
  static const RE2 kSilence(R"((?i)connection|hccl|nccl|time ?out|timed out|\bpeer\b)", RE2::Latin1);
  return RE2::PartialMatch(log.message, kSilence);
}

Log ReadLog(std::string_view text) {
  Log chosen;
  for (const Lines& lines : SplitRanks(text)) {
    Log log = Reader(lines).Run();
    if (log.failed() && (!chosen.failed() || IsBystander(chosen))) chosen = std::move(log);
  }
  return chosen;
}

}  // namespace fgc::explain
