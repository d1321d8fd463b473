// MindSpore's `boost_level`, and its `boost_config_dict` as JSON.
#pragma once

#include <string_view>

#include "tools/train/options.h"

namespace fgc::train {

// Fills in `boost` from the level and the file, and `optimizer.accumulate` if they ask for that.
Checked<> ResolveBoost(TrainOptions& options);
// The same, from the file's text.
Checked<> ResolveBoost(std::string_view dictionary, TrainOptions& options);

}  // namespace fgc::train
