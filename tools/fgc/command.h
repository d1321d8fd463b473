// A command and its flags, as data. command_line.cc hands these to CLI11, and is the only file that includes it,
// because CLI11 takes ten seconds to compile.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "tools/fgc/console.h"

namespace fgc {

// A flag, or a positional argument if its name has no dash. Command::Add makes one, and the setters refine it.
struct Flag {
  // Where its value goes. A bool makes it a switch, and a vector lets it be repeated.
  using Variable = std::variant<std::monostate, bool*, std::optional<bool>*, std::string*, std::vector<std::string>*,
                                int*, std::optional<int>*, int64_t*, std::optional<int64_t>*, std::vector<int64_t>*,
                                uint64_t*, double*, std::optional<double>*>;
  enum class Check : uint8_t { kNone, kPositive, kNotNegative, kFolder, kWordOrNumber };
  enum class FileUse : uint8_t { kNone, kRead, kWritten };
  struct Unit {
    std::string_view suffix;
    double factor;
  };

  std::string_view names;       // In CLI11's notation, such as `-o,--output` or `!--no-shuffle`.
  std::string_view value_name;  // For the help.
  std::string help;
  std::string_view group;  // The heading that it is under. With none, the help leaves it out.
  Variable variable;
  // Called with its value, or with nothing for a switch. Actions run after parsing, in the order of their flags.
  std::function<void(const std::string&)> action;
  bool is_switch = false;
  std::vector<std::string> words;  // If there are any, the value must be one of them.
  Check check = Check::kNone;
  std::optional<std::pair<double, double>> range;
  std::span<const Unit> units;
  std::vector<std::string_view> needs;  // Names of earlier flags.
  std::vector<std::string_view> excludes;
  FileUse file_use = FileUse::kNone;
  bool is_required = false;
  bool is_list = false;
  bool shows_default = false;
  bool acts_at_once = false;

  Flag& Required();
  Flag& Hidden();
  Flag& ShowDefault();
  Flag& CommaSeparated();
  // Its action runs each time that the flag is met, so the flag may be repeated and its order counts.
  Flag& ActAtOnce();
  Flag& OneOf(std::vector<std::string> allowed);
  Flag& MustBe(Check wanted);
  // An infinite `most` stands for the greatest number of the variable's type.
  Flag& Within(double least, double most);
  // The number may end in one of these, which must outlive the flag.
  Flag& InUnits(std::span<const Unit> allowed);
  Flag& Needs(std::string_view name);
  Flag& Excludes(std::string_view name);
  // It names files that the command reads or writes. No output may then overwrite an input.
  Flag& Reads();
  Flag& Writes();
};

// The files that a command line names.
struct NamedFiles {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::string report;  // An output of `check`, which must not replace anything that could itself be checked.
};

class Command {
 public:
  // A command with no summary is left out of the help.
  Command(std::string_view name, std::string_view summary, std::string_view examples);
  Command(Command&& other) noexcept;
  ~Command();

  // Makes the struct that the flags fill in, and that `execute` then gets. It must have a field `format`.
  template <typename Invocation>
  std::remove_const_t<Invocation>& Bind(int (*execute)(Invocation&)) {
    const auto invocation = std::make_shared<std::remove_const_t<Invocation>>();
    run = [execute, invocation] { return execute(*invocation); };
    format = &invocation->format;
    return *invocation;
  }

  Flag& Add(std::string_view names, std::string_view value_name, Flag::Variable variable, std::string_view help);
  // These call `action`, and have no variable.
  Flag& AddAction(std::string_view names, std::string_view value_name, std::function<void(const std::string&)> action,
                  std::string_view help);
  Flag& AddSwitch(std::string_view names, std::function<void()> action, std::string_view help);
  Flag& AddWords(std::string_view names, std::vector<std::string> words, std::function<void(size_t position)> action,
                 std::string_view help);
  // `choice` is an enumeration, or an optional one, and the words are in the order of its enumerators.
  template <typename Choice>
  Flag& AddChoice(std::string_view names, Choice& choice, std::vector<std::string> words, std::string_view help) {
    using Enum = decltype(std::optional(choice))::value_type;
    return AddWords(
        names, std::move(words), [&choice](size_t position) { choice = static_cast<Enum>(position); }, help);
  }
  void AddFormat(std::vector<std::string> words = {"text", "json"});

  // After parsing: the files of the flags that read or write any, and those that `add_files` adds.
  NamedFiles Files() const;

  std::string_view name;
  std::string_view summary;
  std::string_view examples;
  std::deque<Flag> flags;
  std::string_view group = "OPTIONS";  // The heading of the flags that are added from now on.
  std::function<void(NamedFiles&)> add_files;
  std::vector<std::string>* after_dashes = nullptr;  // If set, it takes the words after `--`, unparsed.
  Format* format = nullptr;
  std::function<int()> run;  // Gives the exit status.
};

}  // namespace fgc
