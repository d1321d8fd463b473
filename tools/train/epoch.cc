#include "tools/train/epoch.h"

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/verifier.h"
#include "compiler/passes/expand.h"
#include "compiler/passes/simplify.h"
#include "tools/driver/sharding.h"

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

// A size may decide a branch, and so which weights there are.
bool HaveSameWeights(const Module& a, const Module& b) {
  return WeightNames(a) == WeightNames(b) && AreAlike(a.interface.state, b.interface.state);
}

constexpr std::string_view kOpenTheBatch = "export it with None as the batch's extent";

Checked<Module> FullForward(const Network& network, const Dataset& data, Mode mode) {
  Checked<Module> forward = network.Forward(data.TypesFor(data.batch_size()), mode, mode == Mode::kAsExported);
  if (forward.ok() || forward.failure().code == Code::kInvalidStrategy || data.exported_batch_size() == 0 ||
      data.exported_batch_size() == data.batch_size())
    return forward;
  return std::move(forward)
      .failure()
      .With({absl::StrCat("the model was exported for batches of ", data.exported_batch_size())})
      .Help(absl::StrCat("leave out --batch-size, or ", kOpenTheBatch));
}

}  // namespace

Module ForEngines(const Module& module) {
  Module core = Simplify(ExpandComposites(module));
  const Checked<> verified = Verify(core);
  CHECK(verified.ok()) << verified.failure().message;
  return core;
}

Checked<std::unique_ptr<Executable>> Compile(const Module& module, const ModelOptions& options) {
  Module core = ForEngines(module);
  // Or the cache would keep a copy for every checkpoint that a run starts from.
  for (NamedTensor& item : core.interface.state) item.tensor = Tensor::Zeros(item.tensor.dtype(), {0});
  return FGC_TRY(options.shard.devices > 1 ? MakeShardedModel(core, options) : MakeModel(std::move(core), options))
      .executable;
}

Checked<Epoch> Epoch::Create(const Network& network, Dataset data, Mode mode, bool may_pad, Build build,
                             const ModelOptions& options, const Notify& notify) {
  Epoch epoch;
  epoch.data_ = std::move(data);
  const int64_t room = epoch.data_.batch_size();
  const int64_t left = epoch.data_.examples() % room;
  epoch.full_steps_ = epoch.data_.examples() / room;
  const auto compile = [&](const Module& forward, BatchSize size) -> Checked<Program> {
    Module module = FGC_TRY(build(forward, size));
    epoch.first_state_ = module.interface.state;
    return Program{size, FGC_TRY(Compile(module, options))};
  };
  const int64_t exported = epoch.data_.exported_batch_size();
  const bool may_hold_size = exported > 0 && network.MayHoldExtent(exported);
  const Module full = FGC_TRY(FullForward(network, epoch.data_, mode));
  if (may_hold_size && room != exported)
    notify(absl::StrCat("the export's batch is ", exported,
                        ", and its graph has a constant that may be made from that; if it is, batches of ", room,
                        " give wrong results, so ", kOpenTheBatch));
  if (epoch.full_steps_ > 0) epoch.full_ = FGC_TRY(compile(full, {room, room}));
  if (left == 0) return epoch;

  Checked<Module> resized = network.Forward(epoch.data_.TypesFor(left), mode);
  const std::string cause = absl::StrCat("the export seems to hold its batch size of ", room, " in its graph");
  if (resized.ok() && (!may_hold_size || room != exported) && HaveSameWeights(full, *resized)) {
    epoch.last_ = FGC_TRY(compile(*resized, {left, left}));
  } else if (may_pad) {
    notify(
        absl::StrCat(cause, ", so the last batch of ", left, " is filled up with copies, which the loss leaves out"));
    const Module filled = FGC_TRY(network.ForFilledBatch(left, room).Forward(epoch.data_.TypesFor(room), mode));
    epoch.last_ = FGC_TRY(compile(filled, {left, room}));
  } else if (epoch.full_steps_ > 0) {
    notify(absl::StrCat(cause, ", so the last ", Count(left, "example"), " of each epoch will be left out"));
  } else {
    return epoch.data_.Fault(absl::StrCat(cause, ", but there are only ", Count(left, "example")),
                             "give at least one whole batch");
  }
  return epoch;
}

Ints Epoch::ExamplesFor(int64_t step, const Ints& order) const {
  const BatchSize size = ProgramFor(step).size;
  Ints examples(size.room);
  for (int64_t i = 0; i < size.room; ++i) {
    const int64_t position = step * data_.batch_size() + i % size.examples;
    examples[i] = order.empty() ? position : order[position];
  }
  return examples;
}

}  // namespace fgc::train
