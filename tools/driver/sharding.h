// Models that run on several ranks.
#pragma once

#include <optional>
#include <string>

#include "tools/driver/model.h"

namespace fgc {

// A strategy checkpoint in either of MindSpore's forms, or JSON that maps scopes to strategies.
Checked<sharding::GivenStrategies> ReadStrategies(const std::string& path);

// Joins the job, if a launcher started this process as a rank of one that has a plan.
Checked<std::shared_ptr<ranks::Job>> JoinJob(int64_t devices);

// From a module with the `shard` ops of a plan.
Checked<Model> MakeShardedModel(const Module& annotated, const ModelOptions& options);
std::optional<Model> LoadShardedModel(const std::string& path, const ModelOptions& options, Diagnostics& diagnostics);

// A folder with MindSpore's export for each rank, in the order of the numbers in their names.
bool HoldsRanks(const std::string& path);
std::optional<Model> LoadRanks(const std::string& folder, const ModelOptions& options, Diagnostics& diagnostics);

}  // namespace fgc
