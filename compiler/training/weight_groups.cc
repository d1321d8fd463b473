#include "compiler/training/weight_groups.h"

#include <fnmatch.h>

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "compiler/base/words.h"
#include "compiler/gradient/activity.h"
#include "compiler/training/optimizer.h"

namespace fgc::train {
namespace {

// Only its whole name unfreezes a weight that the export has frozen, such as the scale of a norm with affine=False. So
// a --train-only pattern that covers nothing else would have no effect, and is refused.
Checked<> RequireEachThaws(const std::vector<std::string>& patterns, const NamedTensors& weights,
                           const TrainingIntent& intent, const std::string& path) {
  for (const std::string& pattern : patterns) {
    const auto covers = [&](const std::string& name) { return Covers(pattern, name); };
    const auto thaws = [&](const std::string& name) {
      return name == pattern || (covers(name) && std::ranges::count(intent.frozen, name) == 0);
    };
    if (std::ranges::none_of(intent.frozen, covers) || std::ranges::any_of(weights, thaws, &NamedTensor::name)) {
      continue;
    }
    return Diagnostic{Code::kWrongUsage,
                      absl::StrCat("--train-only ", pattern, " covers only weights with requires_grad=False")}
        .InFile(path)
        .Help("give each one's whole name to train it all the same, or set requires_grad and export again");
  }
  return {};
}

}  // namespace

bool Covers(const std::string& pattern, const std::string& name) {
  return name == pattern || name.starts_with(pattern + ".") || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

Checked<> RequireEachCovers(std::string_view flag, const std::vector<std::string>& patterns,
                            const NamedTensors& weights, const std::string& path) {
  std::vector<std::string> names;
  for (const NamedTensor& weight : weights) names.push_back(weight.name);
  for (const std::string& pattern : patterns) {
    if (std::ranges::any_of(names, [&](const std::string& name) { return Covers(pattern, name); })) continue;
    const std::string nearest = NearestWord(pattern, names);
    return Diagnostic{Code::kWrongUsage, absl::StrCat(flag, " ", pattern, " names no weight of the model")}
        .InFile(path)
        .Help(nearest.empty() ? "give a weight's name, a layer's, or a pattern with *"
                              : absl::StrCat("did you mean `", nearest, "`?"));
  }
  return {};
}

Checked<WeightGroups> GroupWeights(const Module& loss, const NamedTensors& weights, const TrainingIntent& intent,
                                   const OptimizerOptions& options) {
  FGC_TRY(RequireEachCovers("--freeze", options.frozen, weights, loss.path));
  FGC_TRY(RequireEachThaws(options.only, weights, intent, loss.path));
  const auto is_frozen = [&](const std::string& name) {
    const auto covers = [&](const std::string& pattern) { return Covers(pattern, name); };
    return std::ranges::any_of(options.frozen, covers) ||
           (std::ranges::count(intent.frozen, name) > 0 && std::ranges::count(options.only, name) == 0) ||
           (!options.only.empty() && std::ranges::none_of(options.only, covers));
  };
  std::vector<ValueId> floats;
  std::ranges::copy_if(loss.weights, std::back_inserter(floats),
                       [&](ValueId weight) { return IsFloat(loss.type(weight).dtype); });
  const Activity activity(loss, floats);
  WeightGroups groups;
  for (const ValueId weight : floats) {
    if (options.method && activity.IsActive(weight) && !is_frozen(loss.values[weight].name)) {
      groups.trained.push_back(loss.values[weight].name);
    }
  }
  for (const auto& [name, tensor] : weights) {
    if (!IsFloat(tensor.dtype()) || std::ranges::count(groups.trained, name) > 0) continue;
    if (std::ranges::count(loss.interface.state, name, &NamedTensor::name) > 0) {
      groups.written.push_back(name);
    } else if (is_frozen(name)) {
      groups.frozen.push_back(name);
    } else {
      groups.unreached.push_back(name);
      if (intent.is_recorded && options.weight_decay > 0) groups.decayed.push_back({name, tensor});
    }
  }
  const auto error = [&](std::string message, std::string help) -> Diagnostic {
    return Diagnostic{Code::kWrongUsage, std::move(message)}.InFile(loss.path).Help(std::move(help));
  };
  if (options.method && (std::ranges::count(weights, kUpdateCount, &NamedTensor::name) > 0 ||
                         (groups.trained.empty() && groups.frozen.empty() && !groups.written.empty()))) {
    return error("the model is a whole step, with an optimizer of its own",
                 "leave out --optimizer and its settings, or export the network alone");
  }
  if (options.method && groups.trained.empty()) {
    return error("no weight is left to train", "the loss must depend on a float weight that is not frozen");
  }
  if (!options.method && groups.written.empty()) {
    return error("the model updates no weight itself", "name an optimizer with --optimizer");
  }
  return groups;
}

std::vector<ValueId> WeightsNamed(const Module& module, const std::vector<std::string>& names) {
  std::map<std::string_view, ValueId> by_name;
  for (const ValueId weight : module.weights) by_name[module.values[weight].name] = weight;
  std::vector<ValueId> found;
  for (const std::string& name : names) found.push_back(by_name[name]);
  return found;
}

}  // namespace fgc::train
