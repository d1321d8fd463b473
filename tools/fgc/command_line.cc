#include "tools/fgc/command_line.h"

#include <algorithm>
#include <cmath>
#include <iostream>
#include <limits>
#include <map>
#include <string>

#include "CLI/CLI.hpp"

namespace fgc {
namespace {

CLI::Option* AddOption(CLI::App& sub, const Flag& flag) {
  const std::string names(flag.names);
  const std::string& help = flag.help;
  const auto add = [&]<typename Pointer>(Pointer variable) -> CLI::Option* {
    if constexpr (std::is_same_v<Pointer, std::monostate>) {
      if (flag.is_switch) return sub.add_flag_callback(names, [&flag] { flag.action(""); }, help);
      return sub.add_option_function<std::string>(names, flag.action, help);
    } else if constexpr (std::is_same_v<Pointer, bool*> || std::is_same_v<Pointer, std::optional<bool>*>) {
      return sub.add_flag(names, *variable, help);
    } else {
      return sub.add_option(names, *variable, help);
    }
  };
  return std::visit(add, flag.variable);
}

CLI::Validator RangeOf(const Flag& flag) {
  const auto [least, most] = *flag.range;
  if (std::holds_alternative<double*>(flag.variable)) return CLI::Range(least, most);
  return CLI::Range(static_cast<int64_t>(least),
                    std::isinf(most) ? std::numeric_limits<int64_t>::max() : static_cast<int64_t>(most));
}

// The help shows the words that a flag takes, unless it has a name for its value, and none of its other checks.
void AddChecks(CLI::Option& option, const Flag& flag) {
  if (!flag.units.empty()) {
    std::map<std::string, double> factors;
    for (const auto& [suffix, factor] : flag.units) factors.emplace(suffix, factor);
    option.transform(CLI::AsNumberWithUnit(factors).description(""));
  }
  if (flag.range) option.check(RangeOf(flag).description(""));
  switch (flag.check) {
    case Flag::Check::kNone:
      if (!flag.words.empty()) {
        const CLI::IsMember member(flag.words);
        option.check(flag.value_name.empty() ? CLI::Validator(member) : member.description(""));
      }
      break;
    case Flag::Check::kWordOrNumber:
      option.check(CLI::IsMember(flag.words) | CLI::Number);
      break;
    case Flag::Check::kPositive:
      option.check(CLI::PositiveNumber.description(""));
      break;
    case Flag::Check::kNotNegative:
      option.check(CLI::NonNegativeNumber.description(""));
      break;
    case Flag::Check::kFolder:
      option.check(CLI::ExistingDirectory.description(""));
      break;
  }
}

void AddFlag(CLI::App& sub, const Flag& flag) {
  CLI::Option& option = *AddOption(sub, flag);
  if (!flag.is_switch) option.type_name(std::string(flag.value_name));
  // A flag that may be repeated takes one value each time, so that a positional argument can follow it.
  if (!flag.is_switch && flag.names.starts_with('-')) option.allow_extra_args(false);
  option.group(std::string(flag.group));
  option.required(flag.is_required);
  if (flag.is_list) option.delimiter(',');
  if (flag.shows_default) option.capture_default_str();
  if (flag.acts_at_once) option.trigger_on_parse();
  for (const std::string_view name : flag.needs) option.needs(sub.get_option(std::string(name)));
  for (const std::string_view name : flag.excludes) option.excludes(sub.get_option(std::string(name)));
  AddChecks(option, flag);
}

}  // namespace

ParsedCommandLine ParseCommandLine(std::span<Command> commands, int argc, char** argv) {
  CLI::App app("fgc compiles, runs, trains and checks the graphs that MindSpore exports.", "fgc");
  app.set_version_flag("--version", "fgc " + std::string(kVersion));
  app.require_subcommand(0, 1);
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(
      "Exit status: 0 done; 1 the model or its inputs are wrong; 2 wrong usage or an\n"
      "unreadable file; 70 a bug in fgc. `fgc COMMAND --help` has examples.");
  ParsedCommandLine parsed;
  char** const end = argv + argc;
  char** dashes = end;
  for (Command& command : commands) {
    CLI::App& sub = *app.add_subcommand(std::string(command.name), std::string(command.summary));
    if (command.summary.empty()) sub.group("");
    sub.footer("Examples:\n" + std::string(command.examples));
    sub.callback([&parsed, &command] { parsed.command = &command; });
    for (const Flag& flag : command.flags) AddFlag(sub, flag);
    sub.add_flag("-v,--verbose", parsed.is_verbose,
                 "Log each pass's time, the cache's hits and misses, and the compiler's commands");
    if (command.after_dashes != nullptr && argc > 1 && command.name == argv[1]) {
      dashes = std::find(argv, end, std::string_view("--"));
      if (dashes != end) command.after_dashes->assign(dashes + 1, end);
    }
  }
  try {  // CLI11 reports by throwing. Nothing else in fgc does.
    app.parse(static_cast<int>(dashes - argv), argv);
  } catch (const CLI::ParseError& error) {
    return {.status = app.exit(error) == 0 ? kDone : kUsageOrFile};
  }
  if (parsed.command != nullptr) return parsed;
  std::cerr << app.help();
  return {.status = kUsageOrFile};
}

}  // namespace fgc
