#include "tools/train/epoch.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace fgc::train {
namespace {

bool AreAlike(const NamedTensors& a, const NamedTensors& b) {
  return std::ranges::equal(a, b, {}, &NamedTensor::name, &NamedTensor::name);
}

std::vector<std::string> WeightNames(const Module& module) {
  std::vector<std::string> names;
  for (const ValueId weight : module.weights) names.push_back(module.values[weight].name);
  std::ranges::sort(names);
  return names;
}

// The batch size may decide a branch, so two sizes need not use the same weights.
bool HaveSameWeights(const Module& a, const Module& b) {
  return WeightNames(a) == WeightNames(b) && AreAlike(a.interface.state, b.interface.state);
}

constexpr std::string_view kUseDynamicBatch = "export it with None as the batch's extent";

Checked<Module> FullForward(const Network& network, const Dataset& data, ForwardMode mode) {
  Checked<Module> forward = network.Forward(data.TypesFor(data.batch_size()), mode, mode == ForwardMode::kAsExported);
  if (forward.ok() || forward.failure().code == Code::kInvalidStrategy || data.exported_batch_size() == 0 ||
      data.exported_batch_size() == data.batch_size()) {
    return forward;
  }
  return std::move(forward)
      .failure()
      .With({absl::StrCat("the model was exported for batches of ", data.exported_batch_size())})
      .Help(absl::StrCat("leave out --batch-size, or ", kUseDynamicBatch));
}

std::string Named(const Origin& origin) {
  return absl::StrCat(origin.primitive.empty() ? "the model" : origin.primitive, origin.scope.empty() ? "" : " at ",
                      origin.scope);
}

// A forward pass for the examples that are left at the end of an epoch.
struct ShortBatch {
  Module forward;
  BatchSize size;
  std::shared_ptr<const Network> adapted;
};

// Finds a way to run the last, short batch that gives each example what it would get in a batch of its own size: at its
// own size, with the graph's constants changed, or padded with copies. If there is none, the batch is left out.
// docs/training.md has the table.
Checked<std::optional<ShortBatch>> PlanShortBatch(const Network& network, const Dataset& data, const Module& full,
                                                  ForwardMode mode, bool may_pad, const Notify& notify) {
  const int64_t room = data.batch_size();
  const int64_t left = data.examples() % room;
  const auto resize = [&](std::shared_ptr<const Network> adapted) -> std::optional<ShortBatch> {
    Checked<Module> forward = (adapted != nullptr ? *adapted : network).Forward(data.TypesFor(left), mode);
    if (!forward.ok() || !HaveSameWeights(full, *forward)) return std::nullopt;
    return ShortBatch{*std::move(forward), {left, left}, std::move(adapted)};
  };
  const bool is_static = room == data.exported_batch_size();
  std::optional<ShortBatch> batch = is_static ? std::nullopt : resize(nullptr);
  if (batch) return batch;

  const BatchFlow flow = FGC_TRY(network.Trace(data.TypesFor(room), mode, room));
  const bool may_resize = is_static && !network.MayHoldCount(flow, room);
  if (may_resize && !network.MayHoldExtent(room)) batch = resize(nullptr);
  if (!batch && may_resize && (!may_pad || flow.mixes_at || flow.unclear_at)) {
    if (std::optional<Network> shorter = network.ForShortBatch(flow, left, room)) {
      batch = resize(std::make_shared<const Network>(*std::move(shorter)));
    }
  }
  if (batch) return batch;

  std::string cause = absl::StrCat("the export seems to hold its batch size of ", room, " in its graph");
  if (may_pad && !flow.mixes_at) {
    notify(
        absl::StrCat(cause, ", so the last batch of ", left, " is filled up with copies, which the loss leaves out"));
    if (flow.unclear_at) {
      notify(absl::StrCat("fgc cannot tell whether ", Named(*flow.unclear_at),
                          " mixes the examples of a batch; if it does, it sees those copies, so ", kUseDynamicBatch));
    }
    auto filled = std::make_shared<const Network>(network.ForFilledBatch(flow, left, room));
    Module forward = FGC_TRY(filled->Forward(data.TypesFor(room), mode));
    return std::optional(ShortBatch{std::move(forward), {left, room}, std::move(filled)});
  }
  if (may_pad) absl::StrAppend(&cause, ", and ", Named(*flow.mixes_at), " mixes the examples of a batch");
  if (data.examples() < room) {
    return data.Error(absl::StrCat(cause, ", but there are only ", Count(left, "example")),
                      absl::StrCat("give at least one whole batch, or ", kUseDynamicBatch));
  }
  notify(absl::StrCat(cause, ", so the last ", Count(left, "example"), " of each epoch will be left out; to use them, ",
                      kUseDynamicBatch));
  return batch;
}

}  // namespace

Checked<Epoch> Epoch::Create(const Network& network, Dataset data, ForwardMode mode, bool may_pad, Build build,
                             Compile compile, const Notify& notify) {
  Epoch epoch;
  epoch.data_ = std::move(data);
  const int64_t room = epoch.data_.batch_size();
  epoch.full_steps_ = epoch.data_.examples() / room;
  const auto make_variant = [&](const Module& forward, BatchSize size) -> Checked<Variant> {
    Module module = FGC_TRY(build(forward, size));
    epoch.first_state_ = module.interface.state;
    return Variant{size, nullptr, FGC_TRY(compile(module))};
  };
  const int64_t exported = epoch.data_.exported_batch_size();
  const bool may_hold_size = exported > 0 && network.MayHoldExtent(exported);
  const Module full = FGC_TRY(FullForward(network, epoch.data_, mode));
  if (may_hold_size && room != exported) {
    notify(absl::StrCat("the export's batch is ", exported,
                        ", and its graph has a constant that may be made from that; if it is, batches of ", room,
                        " give wrong results, so ", kUseDynamicBatch));
  }
  if (epoch.full_steps_ > 0) epoch.full_ = FGC_TRY(make_variant(full, {room, room}));
  if (epoch.data_.examples() % room == 0) return epoch;
  const std::optional<ShortBatch> last = FGC_TRY(PlanShortBatch(network, epoch.data_, full, mode, may_pad, notify));
  if (!last) return epoch;
  epoch.last_ = FGC_TRY(make_variant(last->forward, last->size));
  epoch.last_.adapted = last->adapted;
  return epoch;
}

Ints Epoch::ExamplesFor(int64_t step, const Ints& order) const {
  const BatchSize size = VariantFor(step).size;
  Ints examples(size.room);
  for (int64_t i = 0; i < size.room; ++i) {
    const int64_t position = step * data_.batch_size() + i % size.examples;
    examples[i] = order.empty() ? position : order[position];
  }
  return examples;
}

}  // namespace fgc::train
