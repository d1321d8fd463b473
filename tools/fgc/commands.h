// The commands, one to a file. Each returns the exit status.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tools/driver/checks.h"
#include "tools/driver/jit.h"
#include "tools/driver/packaging.h"
#include "tools/driver/pipeline.h"
#include "tools/fgc/console.h"
#include "tools/train/options.h"

namespace fgc {

enum class IrStage : uint8_t { kGraph, kTyped, kCore, kScheduled, kPlan, kC };

// The command line, parsed. Each command reads the fields that it has flags for.
struct Invocation {
  std::string subject;             // The model, or the code to explain.
  std::vector<std::string> files;  // Inputs, or the files to check.
  std::vector<std::string> values;
  std::string output;
  std::string save;
  uint64_t seed = 0;
  ModelOptions model;
  Format format = Format::kText;
  CheckOptions check;
  train::TrainOptions train;
  PackageOptions package;
  JitOptions jit;
  std::optional<int64_t> devices;
  std::string strategies;
  std::string configuration;
  std::vector<std::string> command;  // To run and watch.
  std::string profile;
  double seconds = 1;
  bool ir = false;
  IrStage stage = IrStage::kGraph;
  bool operators = false;
  bool clear = false;
};

int RunCommand(const Invocation& invocation);
int BenchCommand(const Invocation& invocation);
int CompileCommand(const Invocation& invocation);
int JitCommand(const Invocation& invocation);
int TrainCommand(const Invocation& invocation);
int EvalCommand(const Invocation& invocation);
int ShardCommand(const Invocation& invocation);
int CheckCommand(const Invocation& invocation);
int ShowCommand(const Invocation& invocation);
int ExplainCommand(const Invocation& invocation);
int CacheCommand(const Invocation& invocation);

}  // namespace fgc
