// The flags of `train` and `eval`. tools/train/options.cc checks their values.
#pragma once

#include <string>
#include <vector>

#include "tools/fgc/command.h"
#include "tools/train/options.h"

namespace fgc {

// In the order of train::Loss, of OptimizerOptions::Method, and of PrecisionOptions::Level.
std::vector<std::string> LossWords();
std::vector<std::string> OptimizerWords();
std::vector<std::string> PrecisionWords();

void AddScoringFlags(Command& command, train::ScoringOptions& options);
// Those that shape a step, and not the loop around it.
void AddStepFlags(Command& command, train::TrainOptions& options);
void AddTrainingFlags(Command& command, train::TrainOptions& options);
void AddServerFlags(Command& command, servers::ServerOptions& options, bool trains);

}  // namespace fgc
