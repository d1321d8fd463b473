#include "tools/train/step_factory.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/pipeline/pipeline.h"
#include "tools/train/boost.h"

namespace fgc::train {

StepFactory::StepFactory(const Network& network, const Dataset& data, const TrainOptions& options,
                         const sharding::Options& shard, Notify notify,
                         std::function<void(const WeightGroups&)> on_groups)
    : network_(network),
      data_(data),
      options_(options),
      shard_(shard),
      notify_(std::move(notify)),
      on_groups_(std::move(on_groups)) {}

Checked<Module> StepFactory::LossOf(const Module& forward, BatchSize size) const {
  return BuildLoss(forward, data_.SpecFor(size), {*options_.scoring.loss, options_.scoring.class_axis, notify_});
}

Checked<> StepFactory::Decide(const Module& loss) {
  groups_ = FGC_TRY(GroupWeights(loss, network_.Weights(), network_.intent(), options_.optimizer));
  for (const NamedTensor& weight : groups_->decayed) {
    if (!network_.served().contains(weight.name)) continue;
    return Diagnostic{Code::kWrongUsage, absl::StrCat("no gradient reaches `", weight.name,
                                                      "`, so the servers would only shrink it by --weight-decay")}
        .InFile(network_.path())
        .Help("keep it as it is with --freeze, or leave it out of --on-server");
  }
  std::vector<std::string> local = groups_->trained;
  std::erase_if(local, [&](const std::string& name) { return network_.served().contains(name); });
  transposed_ = TransposedWeights(loss, local);
  on_groups_(*groups_);
  boost_ = PlanBoost(network_, groups_->trained, options_, shard_, notify_);
  return {};
}

Checked<std::optional<Module>> StepFactory::LossOfOneHost(BatchSize size) const {
  const int64_t exported = data_.exported_batch_size();
  const bool divides = size.examples == size.room && size.room % boost_.hosts == 0;
  if (!divides && size.examples < data_.batch_size()) return std::optional<Module>();
  if (!divides || (exported > 0 && network_.MayHoldExtent(exported)) ||
      std::ranges::count(data_.columns(), Column::Kind::kStacked, &Column::kind) > 0) {
    return Diagnostic{Code::kWrongUsage,
                      absl::StrCat("Adasum cannot share a batch of ", size.room, " out among ", boost_.hosts, " hosts")}
        .InFile(network_.path())
        .Help("export it with None as the batch's extent, and give a --batch-size that their count divides");
  }
  const int64_t share = size.room / boost_.hosts;
  return std::optional(
      FGC_TRY(LossOf(FGC_TRY(network_.Forward(data_.TypesFor(share), ForwardMode::kAsExported)), {share, share})));
}

Checked<Module> StepFactory::Build(const Module& forward, BatchSize size) {
  Module loss = FGC_TRY(LossOf(forward, size));
  if (!groups_) FGC_TRY(Decide(loss));
  StepOptions step{
      .optimizer = options_.optimizer, .loss_scale = options_.loss_scale, .served = network_.served(), .boost = boost_};
  if (std::optional<Module> of_host = boost_.hosts > 1 ? FGC_TRY(LossOfOneHost(size)) : std::nullopt) {
    loss = *std::move(of_host);
    step.boost.splits_batch = true;
  }
  return BuildStep(std::move(loss), *groups_, transposed_, step);
}

}  // namespace fgc::train
