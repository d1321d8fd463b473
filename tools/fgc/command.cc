#include "tools/fgc/command.h"

#include <algorithm>

namespace fgc {

Flag& Flag::Required() {
  is_required = true;
  return *this;
}

Flag& Flag::Hidden() {
  group = {};
  return *this;
}

Flag& Flag::ShowDefault() {
  shows_default = true;
  return *this;
}

Flag& Flag::CommaSeparated() {
  is_list = true;
  return *this;
}

Flag& Flag::ActAtOnce() {
  acts_at_once = true;
  return *this;
}

Flag& Flag::OneOf(std::vector<std::string> allowed) {
  words = std::move(allowed);
  return *this;
}

Flag& Flag::MustBe(Check wanted) {
  check = wanted;
  return *this;
}

Flag& Flag::Within(double least, double most) {
  range = {least, most};
  return *this;
}

Flag& Flag::InUnits(std::span<const Unit> allowed) {
  units = allowed;
  return *this;
}

Flag& Flag::Needs(std::string_view name) {
  needs.push_back(name);
  return *this;
}

Flag& Flag::Excludes(std::string_view name) {
  excludes.push_back(name);
  return *this;
}

Flag& Flag::Reads() {
  file_use = FileUse::kRead;
  return *this;
}

Flag& Flag::Writes() {
  file_use = FileUse::kWritten;
  return *this;
}

Command::Command(std::string_view name, std::string_view summary, std::string_view examples)
    : name(name), summary(summary), examples(examples) {}
Command::Command(Command&& other) noexcept = default;
Command::~Command() = default;

Flag& Command::Add(std::string_view names, std::string_view value_name, Flag::Variable variable,
                   std::string_view help) {
  Flag& flag = flags.emplace_back(Flag{names, value_name, std::string(help), group, variable});
  flag.is_switch = std::holds_alternative<bool*>(variable) || std::holds_alternative<std::optional<bool>*>(variable);
  return flag;
}

Flag& Command::AddAction(std::string_view names, std::string_view value_name,
                         std::function<void(const std::string&)> action, std::string_view help) {
  Flag& flag = Add(names, value_name, {}, help);
  flag.action = std::move(action);
  return flag;
}

Flag& Command::AddSwitch(std::string_view names, std::function<void()> action, std::string_view help) {
  Flag& flag = AddAction(names, "", [action = std::move(action)](const std::string&) { action(); }, help);
  flag.is_switch = true;
  return flag;
}

Flag& Command::AddWords(std::string_view names, std::vector<std::string> words,
                        std::function<void(size_t position)> action, std::string_view help) {
  auto choose = [words, action = std::move(action)](const std::string& word) {
    action(std::ranges::find(words, word) - words.begin());
  };
  return AddAction(names, "", std::move(choose), help).OneOf(std::move(words));
}

void Command::AddFormat(std::vector<std::string> words) {
  AddChoice("--format", *format, std::move(words), "How to print results and diagnostics (default: text)");
}

NamedFiles Command::Files() const {
  NamedFiles files;
  for (const Flag& flag : flags) {
    if (flag.file_use == Flag::FileUse::kNone) continue;
    std::vector<std::string>& paths = flag.file_use == Flag::FileUse::kRead ? files.inputs : files.outputs;
    if (const auto* several = std::get_if<std::vector<std::string>*>(&flag.variable)) {
      paths.insert(paths.end(), (*several)->begin(), (*several)->end());
    } else {
      paths.push_back(*std::get<std::string*>(flag.variable));
    }
  }
  if (add_files) add_files(files);
  return files;
}

}  // namespace fgc
