#include "tools/train/boost_config.h"

#include "absl/strings/str_cat.h"
#include "compiler/base/decoding.h"
#include "compiler/base/file.h"
#include "compiler/base/limits.h"
#include "nlohmann/json.hpp"

namespace fgc::train {
namespace {

using Json = nlohmann::json;

// As in MindSpore, keys that nothing reads are ignored.
class Dictionary {
 public:
  Dictionary(Json json, BoostLevel level) : json_(std::move(json)), level_(level) {}

  Checked<> Resolve(TrainOptions& options) const {
    for (const char* feature : {"dim_reduce", "loss_scale_group"}) {
      if (!FGC_TRY(IsOn(feature, false))) continue;
      return Diagnostic{Code::kWrongUsage, absl::StrCat("fgc does not have boost's `", feature, "`")}.Help(
          R"(use "mode": "manual", and turn on only less_bn, grad_freeze, grad_accumulation or adasum)");
    }
    BoostOptions& boost = options.boost;
    boost.drops_norms = FGC_TRY(IsOn("less_bn", true));
    boost.normalises_heads = boost.drops_norms && FGC_TRY(Flag("less_bn", "fn_flag", true));
    boost.centralises = boost.drops_norms && FGC_TRY(Flag("less_bn", "gc_flag", true));
    if (FGC_TRY(IsOn("grad_freeze", true))) boost.freezing = FGC_TRY(Freezing());
    boost.uses_adasum = FGC_TRY(IsOn("adasum", level_ == BoostLevel::kO2));
    boost.devices_of_host = FGC_TRY(Integer("common", "device_number", boost.devices_of_host, 1, limits::kDevices));
    const int64_t steps = FGC_TRY(IsOn("grad_accumulation", false))
                              ? FGC_TRY(Integer("grad_accumulation", "grad_accumulation_step", 1, 1, INT32_MAX))
                              : 1;
    boost.accumulates = steps > 1;
    if (boost.accumulates && options.optimizer.accumulate != 1) {
      return Diagnostic{Code::kWrongUsage, "both this file and --accumulate ask for accumulation"}.Help(
          "leave one of them out");
    }
    if (boost.accumulates) options.optimizer.accumulate = steps;
    return {};
  }

 private:
  static Diagnostic Wrong(const char* section, const char* key, std::string_view wanted) {
    return Diagnostic{Code::kMalformedFile, absl::StrCat("`", key, "` in `", section, "` must be ", wanted)}.Help(
        "write it as in MindSpore's boost_config_dict");
  }

  Json Find(const char* section, const char* key, const Json& otherwise) const {
    return json_.contains(section) && json_[section].contains(key) ? json_[section][key] : otherwise;
  }

  Checked<bool> Flag(const char* section, const char* key, bool otherwise) const {
    const Json value = Find(section, key, otherwise);
    if (!value.is_boolean()) return Wrong(section, key, "true or false");
    return value.get<bool>();
  }

  Checked<int64_t> Integer(const char* section, const char* key, int64_t otherwise, int64_t least, int64_t most) const {
    const Json value = Find(section, key, otherwise);
    if (!value.is_number_integer() || value.get<int64_t>() < least || value.get<int64_t>() > most) {
      return Wrong(section, key, absl::StrCat("a whole number from ", least, " to ", most));
    }
    return value.get<int64_t>();
  }

  Checked<bool> IsOn(const char* feature, bool at_this_level) const {
    const Json mode = Find("boost", "mode", "auto");
    if (mode == "auto") return at_this_level;
    if (mode == "manual") return Flag("boost", feature, at_this_level);
    if (mode == "enable_all" || mode == "disable_all") return mode == "enable_all";
    return Wrong("boost", "mode", "auto, manual, enable_all or disable_all");
  }

  Checked<BoostOptions::Freezing> Freezing() const {
    constexpr int64_t kMostVariants = 64;
    constexpr int64_t kMostSteps = 10'000'000;
    constexpr double kGreatestShare = 0.9999;
    BoostOptions::Freezing freezing;
    freezing.variants = FGC_TRY(Integer("grad_freeze", "param_groups", freezing.variants, 1, kMostVariants));
    freezing.order =
        static_cast<BoostOptions::Freezing::Order>(FGC_TRY(Integer("grad_freeze", "freeze_type", 1, 0, 1)));
    freezing.steps = FGC_TRY(Integer("grad_freeze", "total_steps", freezing.steps, 1, kMostSteps));
    const Json share = Find("grad_freeze", "freeze_p", freezing.share_unfrozen);
    if (!share.is_number() || share.get<double>() < 0 || share.get<double>() > kGreatestShare) {
      return Wrong("grad_freeze", "freeze_p", absl::StrCat("a number from 0 to ", kGreatestShare));
    }
    freezing.share_unfrozen = share.get<double>();
    return freezing;
  }

  Json json_;
  BoostLevel level_;
};

}  // namespace

Checked<> ResolveBoost(std::string_view dictionary, TrainOptions& options) {
  const auto shallow = [](int depth, auto, const auto&) { return depth < 4; };
  Json json = Json::parse(dictionary, shallow, false);
  if (!json.is_object()) {
    return Diagnostic{Code::kMalformedFile, "this is not a JSON object"}.Help(
        "write boost_config_dict with Python's json.dump");
  }
  return Dictionary(std::move(json), options.boost_level).Resolve(options);
}

Checked<> ResolveBoost(TrainOptions& options) {
  constexpr size_t kLargest = 1 << 20;
  if (options.boost_level == BoostLevel::kO0) return {};
  if (options.boost_config.empty()) return ResolveBoost("{}", options);
  const File file = FGC_TRY(MappedFile::Open(options.boost_config));
  Checked<> resolved = ResolveBoost(DecodeText(file->bytes().substr(0, kLargest), file->path()).text, options);
  if (!resolved.ok()) return std::move(resolved).failure().InFile(file->path());
  return {};
}

}  // namespace fgc::train
