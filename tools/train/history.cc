#include "tools/train/history.h"

#include <unistd.h>

#include <cerrno>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/base/file.h"
#include "compiler/base/overwrite_guard.h"
#include "nlohmann/json.hpp"

namespace fgc::train {
namespace {

std::string Number(double value) {
  return std::isfinite(value) ? Tensor::Scalar(DType::kF32, value).ElementText(0) : "null";
}

Diagnostic Unwritable(const std::string& path) {
  return Diagnostic{Code::kUnwritableFile, "cannot write the log: " + std::generic_category().message(errno)}
      .InFile(path)
      .Help("check that the folder may be written and has room");
}

}  // namespace

Checked<History> History::Open(const std::string& log, int64_t steps, bool plots, const Notify& notify) {
  History history;
  history.path_ = log;
  history.plots_ = plots;
  if (log.empty()) return history;
  FGC_TRY(AdmitOutput(log));
  if (!IsStream(log)) FGC_TRY(history.CutBack(steps, notify));
  const int descriptor = OpenForAppending(log);
  std::FILE* file = descriptor >= 0 ? fdopen(descriptor, "w") : nullptr;
  if (file == nullptr) return Unwritable(log);
  history.file_.reset(file, std::fclose);
  return history;
}

// The log is an output, so it cannot be opened as inputs are.
Checked<> History::CutBack(int64_t steps, const Notify& notify) {
  std::ostringstream contents;
  contents << std::ifstream(path_).rdbuf();
  const std::string_view text = contents.view();
  const size_t kept = steps > 0 ? ReadBack(text, steps) : 0;
  const std::string_view rest = text.substr(kept);
  if (rest.empty()) return {};
  const std::string aside = NameAside(path_);
  std::error_code ignored;
  FGC_TRY(WriteFile(aside, {&rest, 1}, static_cast<mode_t>(std::filesystem::status(path_, ignored).permissions())));
  if (truncate(path_.c_str(), static_cast<off_t>(kept)) != 0) return Unwritable(path_);
  notify(steps > 0 ? absl::StrCat("what the log held after step ", steps, " is now in ", aside)
                   : "the earlier log is now " + aside);
  return {};
}

// Gives the length of the lines that stay. An epoch's record follows its last step's, and other lines are the user's.
size_t History::ReadBack(std::string_view text, int64_t steps) {
  size_t length = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (length + line.size() == text.size()) break;
    const nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
    const auto number = [](const nlohmann::json& json, const char* key) {
      return json.contains(key) && json[key].is_number() ? json[key].get<double>() : NAN;
    };
    if (number(record, "step") > static_cast<double>(steps)) break;
    if (record.contains("step")) curves_.training.push_back({number(record, "step"), number(record, "loss")});
    if (record.contains("validation") && !curves_.training.empty()) {
      curves_.validation.push_back({curves_.training.back().step, number(record["validation"], "loss")});
    }
    length += line.size() + 1;
  }
  return length;
}

void History::Add(const StepRecord& record) {
  last_step_ = record.step;
  if (plots_) curves_.training.push_back({static_cast<double>(record.step), record.loss});
  if (file_ == nullptr) return;
  absl::StrAppend(&unwritten_, R"({"step": )", record.step, R"(, "epoch": )", record.epoch, R"(, "loss": )",
                  Number(record.loss));
  if (record.rate) absl::StrAppend(&unwritten_, R"(, "lr": )", Number(*record.rate));
  if (record.loss_scale) {
    absl::StrAppend(&unwritten_, R"(, "loss_scale": )", Number(*record.loss_scale), R"(, "overflow": )",
                    record.overflow ? "true" : "false");
  }
  unwritten_ += "}\n";
}

void History::Add(const EpochRecord& record) {
  if (plots_ && !record.validation.empty()) {
    curves_.validation.push_back({static_cast<double>(last_step_), record.validation[0].value});
  }
  if (file_ == nullptr) return;
  absl::StrAppend(&unwritten_, R"({"epoch": )", record.epoch, R"(, "mean_loss": )", Number(record.loss));
  for (const Measurement& measured : record.validation) {
    absl::StrAppend(&unwritten_, &measured == record.validation.data() ? R"(, "validation": {")" : R"(, ")",
                    measured.metric.name, R"(": )", Number(measured.value));
  }
  if (!record.validation.empty()) unwritten_ += "}";
  if (const std::optional<servers::Traffic>& traffic = record.traffic) {
    absl::StrAppend(&unwritten_, R"(, "bytes_sent": )", traffic->bytes_sent, R"(, "bytes_received": )",
                    traffic->bytes_received);
    if (traffic->hit_rate()) absl::StrAppend(&unwritten_, R"(, "hit_rate": )", Number(*traffic->hit_rate()));
  }
  unwritten_ += "}\n";
}

Checked<> History::Flush() {
  const std::string text = std::exchange(unwritten_, {});
  if (text.empty() ||
      (std::fwrite(text.data(), 1, text.size(), file_.get()) == text.size() && std::fflush(file_.get()) == 0)) {
    return {};
  }
  return Unwritable(path_);
}

void History::Sync() const {
  if (file_ != nullptr) fdatasync(fileno(file_.get()));
}

}  // namespace fgc::train
