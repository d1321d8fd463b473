// What a run has measured, and its log: a line of JSON for each step and for each epoch.
#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "tools/train/evaluator.h"
#include "tools/train/plot.h"

namespace fgc::train {

struct StepRecord {
  int64_t step = 0;
  int64_t epoch = 0;
  double loss = 0;
  std::optional<double> rate;
  std::optional<double> loss_scale;
  bool overflow = false;
};

struct EpochRecord {
  int64_t epoch = 0;
  double loss = 0;  // The mean of its steps'.
  Measurements validation;
  std::optional<servers::Traffic> traffic;  // Of its steps in this process, if there are parameter servers.
};

class History {
 public:
  History() = default;
  // Keeps the log up to the records of the first `steps` steps, and moves the rest to a file beside it. With no path,
  // there is no log.
  static Checked<History> Open(const std::string& log, int64_t steps, bool plots, const Notify& notify);

  void Add(const StepRecord& record);
  void Add(const EpochRecord& record);
  Checked<> Flush();
  // Puts what has been flushed on the disk, so that the log is never behind a checkpoint.
  void Sync() const;

  const Curves& curves() const { return curves_; }

 private:
  Checked<> CutBack(int64_t steps, const Notify& notify);
  size_t ReadBack(std::string_view text, int64_t steps);

  std::string path_;
  std::shared_ptr<std::FILE> file_;
  std::string unwritten_;
  bool plots_ = false;
  int64_t last_step_ = 0;
  Curves curves_;
};

}  // namespace fgc::train
