#include "tools/train/trainer.h"

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/training/optimizer.h"
#include "compiler/training/transposed_weights.h"
#include "tools/driver/step_program.h"
#include "tools/driver/weights.h"
#include "tools/train/divergence.h"
#include "tools/train/feeder.h"
#include "tools/train/learning_rate.h"
#include "tools/train/state.h"
#include "tools/train/step_factory.h"

namespace fgc::train {
namespace {

using Clock = std::chrono::steady_clock;

class Trainer {
 public:
  Trainer(const Network& network, TrainOptions options, const ModelOptions& model, servers::Worker* worker,
          const Listeners& listeners, const volatile int& stop)
      : network_(network),
        options_(std::move(options)),
        model_(model),
        worker_(worker),
        listeners_(listeners),
        stop_(stop) {}

  Checked<RunSummary> Run() {
    if (!model_.writes_files()) options_.log = options_.plot = options_.save = "";
    checkpoints_ = FGC_TRY(Checkpoints::Open(options_.checkpoints));
    FGC_TRY(CompileSteps());
    FGC_TRY(FindStart());
    Checked<> trained = Loop();
    const Checked<> recorded = WriteRecords();
    if (!trained.ok() && !checkpoints_.latest().empty()) {
      return std::move(trained).failure().With({"the last good checkpoint is " + checkpoints_.latest()});
    }
    FGC_TRY(trained);
    FGC_TRY(recorded);
    return Conclude();
  }

 private:
  bool has_optimizer() const { return options_.optimizer.method.has_value(); }
  bool has_lost_patience() const {
    return options_.validation.patience && at_.checks_since_best >= std::max<int64_t>(*options_.validation.patience, 1);
  }
  DataOrder data_order() const {
    return {epoch_.data().examples(), epoch_.data().batch_size(), options_.shuffles, options_.scoring.seed};
  }
  int64_t updates_done() const {
    return has_optimizer() ? std::ranges::find(state_, kUpdateCount, &NamedTensor::name)->tensor.Integer(0) : 0;
  }

  // Opens the data, and compiles the step for each size of batch, and the validation if there is any.
  Checked<> CompileSteps() {
    const ScoringOptions& scoring = options_.scoring;
    const Loss loss = *scoring.loss;
    const Dataset data =
        FGC_TRY(Dataset::Open(scoring.data, network_.inputs(), loss != Loss::kOutput, scoring.batch_size));
    StepFactory steps(network_, data, options_, model_.shard, listeners_.note, listeners_.groups);
    const auto build = [&](const Module& forward, BatchSize size) { return steps.Build(forward, size); };
    const auto compile = [&](const Module& step) {
      return worker_ != nullptr
                 ? worker_->CompileStep(step, PushedWeights(steps.groups(), network_.served()), listeners_.note)
                 : CompileStep(step, model_);
    };
    epoch_ = FGC_TRY(Epoch::Create(network_, data, ForwardMode::kAsExported, loss != Loss::kOutput, build, compile,
                                   listeners_.note));
    transposed_ = steps.transposed();
    for (const int64_t step : {int64_t{0}, epoch_.steps() - 1}) epoch_.VariantFor(step).executable->KeepState();
    state_ = StartState(std::move(epoch_.first_state()), scoring.seed);
    learning_ = has_optimizer() ? steps.groups().trained : steps.groups().written;
    std::erase_if(learning_, [&](const std::string& name) { return network_.served().contains(name); });
    const int64_t updates = (options_.epochs - options_.initial_epoch) * epoch_.steps() / options_.optimizer.accumulate;
    if (updates == 0) {
      return Diagnostic{Code::kWrongUsage, "the run has fewer steps than --accumulate, so it would make no update"}
          .Help("lower that, or raise --epochs");
    }
    learning_rate_ =
        FGC_TRY(LearningRate::Create(options_.learning_rate, epoch_.steps() / options_.optimizer.accumulate, updates));
    if (options_.validation.data.empty()) return {};
    ScoringOptions validating = scoring;
    validating.data = options_.validation.data;
    std::vector<std::string> changing;
    for (const NamedTensor& item : state_) changing.push_back(item.name);
    evaluator_ = FGC_TRY(Evaluator::Create(network_, validating, changing, model_, worker_, listeners_.note));
    return {};
  }

  // Between calls of one executable, the state may stay on a GPU or in the ranks' shards. This fetches it whole.
  Checked<> RecallState(std::span<NamedTensor> items) const {
    return last_called_ != nullptr ? last_called_->RecallState(items) : Checked<>();
  }

  NamedTensors UserState() const { return transposed_.ToUser(state_); }

  NamedTensors FixedWeights() const {
    NamedTensors fixed = network_.Weights();
    std::erase_if(fixed, [&](const NamedTensor& weight) {
      return weight.tensor.elided() || std::ranges::count(state_, weight.name, &NamedTensor::name) > 0;
    });
    return fixed;
  }

  // Copies of the model's weights that are in the state.
  NamedTensors ChangingWeights() const {
    std::set<std::string> names;
    for (const NamedTensor& weight : network_.Weights()) names.insert(weight.name);
    NamedTensors changing;
    for (const auto& [name, tensor] : UserState()) {
      if (names.contains(name)) changing.push_back({name, tensor.Clone()});
    }
    return changing;
  }

  Checked<> FindStart() {
    at_.epoch = options_.initial_epoch;
    if (options_.checkpoints.resume) {
      std::optional<SavedRun> saved = FGC_TRY(checkpoints_.NewestWhole(listeners_.note));
      if (saved) {
        state_ = UserState();
        for (const NamedTensors& wanted : {state_, FixedWeights()}) FGC_TRY(saved->Join(wanted));
        at_ = FGC_TRY(Restore(*saved, data_order(), FixedWeights(), state_));
        state_ = transposed_.ToStep(std::move(state_));
        if (options_.validation.restores_best && at_.best < HUGE_VAL) {
          best_ = FGC_TRY(RestoreBest(*saved, ChangingWeights()));
        }
      }
      listeners_.note(saved ? absl::StrCat("resuming from ", saved->path, ", after step ", at_.step)
                            : "there is no checkpoint to resume from, so this run starts at the beginning");
    }
    if (worker_ != nullptr) FGC_TRY(worker_->Open(checkpoints_.latest(), state_, listeners_.note));
    history_ = FGC_TRY(History::Open(options_.log, at_.step, !options_.plot.empty(), listeners_.note));
    return {};
  }

  // How many steps the next native call runs. A call ends with its epoch, and where a checkpoint is due. Its length
  // changes no result.
  int64_t StepsInCall(int64_t step, int64_t step_in_epoch) const {
    constexpr int64_t kMostBytes = int64_t{1} << 28;
    constexpr int64_t kUsualBytes = int64_t{1} << 20;
    constexpr int64_t kBytesOfAStep = 16;  // For each tensor of the state, in the call's arguments.
    constexpr double kUsualMs = 50;
    // Workers must agree on what their caches fetch ahead, which a call's end limits. So its length cannot go by a
    // clock.
    constexpr int64_t kStepsWithServers = 64;
    const int64_t sink_size = options_.sink_size.value_or(worker_ != nullptr ? kStepsWithServers : 0);
    const int64_t bytes = epoch_.data().bytes_gathered(options_.shuffles) + kBytesOfAStep * (std::ssize(state_) + 64);
    int64_t count = std::min(epoch_.StepsAlike(step_in_epoch), (sink_size != 0 ? kMostBytes : kUsualBytes) / bytes);
    if (sink_size > 0) count = std::min(count, sink_size);
    if (sink_size == 0) {
      count = std::min(count, step_ms_.empty() ? 1 : static_cast<int64_t>(kUsualMs / std::max(step_ms_.back(), 1e-3F)));
    }
    if (const std::optional<int64_t> every = options_.checkpoints.every) {
      count = std::min(count, *every - step % *every);
    }
    return std::max<int64_t>(count, 1);
  }

  // Runs calls until the last epoch ends, patience runs out, or `stop_` is set. The feeder gathers each call's batches
  // while the call before it runs.
  Checked<> Loop() {
    listeners_.begin();
    started_ = Clock::now();
    Feeder feeder(epoch_, data_order());
    feeder.Start(at_.epoch, at_.step_in_epoch, StepsInCall(at_.step, at_.step_in_epoch));
    while (at_.epoch < options_.epochs && !has_lost_patience() && stop_ == 0) {
      const Clock::time_point start = Clock::now();
      const int64_t steps_before = at_.step;
      Checked<std::vector<Batch>> taken = feeder.Take();
      if (!taken.ok()) return StopForData(std::move(taken).failure());
      std::vector<Batch> batches = *std::move(taken);
      const int64_t next = at_.step_in_epoch + std::ssize(batches);
      feeder.Start(at_.epoch + next / epoch_.steps(), next % epoch_.steps(),
                   StepsInCall(at_.step + std::ssize(batches), next % epoch_.steps()));
      Checked<> called = Call(std::move(batches));
      FGC_TRY(RequireWatchedUnchanged());
      if (!called.ok()) {
        std::ignore = feeder.Take();
        FGC_TRY(RecallState(state_));
        // A cache that turns out too small has stopped the run between two steps, so the work so far is saved.
        if (called.failure().code == Code::kWrongUsage && at_.step > 0) FGC_TRY(WriteCheckpoint());
        if (called.failure().code == Code::kWrongUsage) return called;
        return Explain(called.failure(), feeder.ExamplesFor(at_.epoch, at_.step_in_epoch));
      }
      FGC_TRY(history_.Flush());
      if (at_.step == steps_before) break;
      ReportProgress(Clock::now() - start, at_.step - steps_before);
      if (at_.step_in_epoch == epoch_.steps()) FGC_TRY(EndEpoch());
      const std::optional<int64_t> every = options_.checkpoints.every;
      if (options_.checkpoints.regular() && (every ? at_.step % *every == 0 : at_.step_in_epoch == 0)) {
        FGC_TRY(WriteCheckpoint());
      }
    }
    if (at_.step > 0 && (options_.checkpoints.regular() || IsInterrupted())) return WriteCheckpoint();
    return {};
  }

  // A data file has been rewritten. No step has read it since, so the work so far is good, and is saved.
  Checked<> StopForData(Diagnostic error) {
    if (at_.step > 0) FGC_TRY(WriteCheckpoint());
    return std::move(error).Help("run the command again with --resume");
  }

  bool IsInterrupted() const { return at_.epoch < options_.epochs && !has_lost_patience(); }

  // Runs a step on each batch in one native call, and records the steps that finished, even if a later one failed.
  Checked<> Call(std::vector<Batch> batches) {
    constexpr int64_t kMostOverflows = 1000;
    const int64_t first_update = updates_done();
    Tensor rates = Tensor::Zeros(DType::kF32, {std::ssize(batches)});
    for (int64_t i = 0; i < std::ssize(batches); ++i) rates.SetReal(i, learning_rate_.Rate(first_update + i));
    const Tensor first = Tensor::IntegerScalar(DType::kI64, first_update);
    for (Batch& batch : batches) batch.insert(batch.end(), {rates, first});
    std::vector<double> results;
    Executable* step = epoch_.VariantFor(at_.step_in_epoch).executable.get();
    if (step != last_called_) FGC_TRY(RecallState(state_));
    last_called_ = step;
    const servers::Traffic before = worker_ != nullptr ? worker_->traffic() : servers::Traffic();
    Checked<> called = step->CallEach(batches, state_, stop_, results);
    if (worker_ != nullptr) traffic_ = traffic_.value_or(servers::Traffic()) + (worker_->traffic() - before);
    if (has_optimizer()) FGC_TRY(RecallState({&*std::ranges::find(state_, kUpdateCount, &NamedTensor::name), 1}));
    for (auto result = results.begin(); result != results.end(); result += kStepResults) {
      StepRecord record{++at_.step, at_.epoch + 1, result[kLoss], {}, {}, result[kOverflow] != 0};
      if (has_optimizer()) record.rate = result[kRate];
      if (options_.loss_scale.kind != LossScaleOptions::Kind::kNone) record.loss_scale = result[kLossScale];
      history_.Add(record);
      ++at_.step_in_epoch;
      at_.loss_sum += record.loss;
      at_.overflows_in_a_row = record.overflow ? at_.overflows_in_a_row + 1 : 0;
      at_.overflows += record.overflow ? 1 : 0;
      if (at_.overflows_in_a_row <= kMostOverflows) continue;
      gave_up_ = true;
      return Diagnostic{Code::kNotFinite,
                        absl::StrCat("the gradients have overflowed ", at_.overflows_in_a_row, " times in a row")}
          .InFile(network_.path())
          .Help("lower a fixed loss scale, or use --amp-dtype bfloat16");
    }
    return called;
  }

  // Adds the step and its examples to an error. For a loss that is not finite, it looks for the cause instead.
  Diagnostic Explain(Diagnostic error, const Ints& examples) {
    constexpr int64_t kMostListed = 64;
    if (gave_up_) return error;
    const std::string when = absl::StrCat("step ", at_.step + 1, ", in epoch ", at_.epoch + 1);
    if (error.code != Code::kNotFinite) {
      return std::move(error).With(
          {absl::StrCat("at ", when, ", on examples ",
                        absl::StrJoin(std::span(examples).first(std::min(kMostListed, std::ssize(examples))), ", "),
                        std::ssize(examples) > kMostListed ? ", ..." : "")});
    }
    const Epoch::Variant& variant = epoch_.VariantFor(at_.step_in_epoch);
    const Network& network = variant.adapted != nullptr ? *variant.adapted : network_;
    const Module loss =
        *BuildLoss(*network.Forward(epoch_.data().TypesFor(variant.size.room), ForwardMode::kAsExported),
                   epoch_.data().SpecFor(variant.size), {*options_.scoring.loss, options_.scoring.class_axis});
    Diagnostic cause = ExplainDivergence(loss, epoch_.data(), examples, UserState(), learning_,
                                         [&](const Module& probe) { return CompileReader(probe, model_, worker_); });
    cause.message = absl::StrCat("the loss is not finite at ", when, ": ", cause.message);
    return cause;
  }

  void ReportProgress(Clock::duration taken, int64_t steps) {
    constexpr size_t kMostTimes = 1 << 16;
    if (step_ms_.size() == kMostTimes) step_ms_.erase(step_ms_.begin(), step_ms_.begin() + kMostTimes / 2);
    step_ms_.push_back(std::chrono::duration<float, std::milli>(taken).count() / static_cast<float>(steps));
    steps_here_ += steps;
    const double rate =
        static_cast<double>(steps_here_) / std::chrono::duration<double>(Clock::now() - started_).count();
    listeners_.progress({at_.epoch + 1, at_.epoch * epoch_.steps() + at_.step_in_epoch,
                         options_.epochs * epoch_.steps(), at_.loss_sum / static_cast<double>(at_.step_in_epoch),
                         rate});
  }

  // Validates if that is due, and records the epoch.
  Checked<> EndEpoch() {
    const ValidationOptions& validation = options_.validation;
    EpochRecord record{++at_.epoch,
                       std::exchange(at_.loss_sum, 0) / static_cast<double>(std::exchange(at_.step_in_epoch, 0))};
    record.traffic = std::exchange(traffic_, std::nullopt);
    const bool due = validation.epochs.empty() ? at_.epoch % validation.every == 0
                                               : std::ranges::count(validation.epochs, at_.epoch) > 0;
    if (evaluator_ && due) {
      FGC_TRY(RecallState(state_));
      Checked<Measurements> measured = evaluator_->Run(UserState(), model_.native.progress);
      if (!measured.ok() && measured.failure().code == Code::kUnreadableFile) {
        history_.Add(record);
        return StopForData(std::move(measured).failure());
      }
      record.validation = FGC_TRY(std::move(measured));
    }
    if (!evaluator_) Watch(record.loss);
    for (const auto& [metric, value] : record.validation) {
      if (metric.name == validation.monitor) Watch(metric.kind == Metric::Kind::kAccuracy ? -value : value);
    }
    history_.Add(record);
    listeners_.epoch(record);
    return history_.Flush();
  }

  // Takes the latest value of the metric that early stopping watches, for which less is better.
  void Watch(double value) {
    const bool improves = value < at_.best - options_.validation.least_gain;
    at_.checks_since_best = improves ? 0 : at_.checks_since_best + 1;
    if (!improves) return;
    at_.best = value;
    if (options_.validation.restores_best) best_ = {at_.epoch, ChangingWeights()};
  }

  Checked<> RequireFinite() {
    FGC_TRY(RecallState(state_));
    Checked<> finite = RequireFiniteWeights(state_, learning_);
    if (!finite.ok()) {
      return std::move(finite).failure().InFile(network_.path()).With({absl::StrCat("after step ", at_.step)});
    }
    return {};
  }

  // Every rank has given its slices by the time that the first writes, so a checkpoint is never of some ranks only.
  Checked<> WriteCheckpoint() {
    FGC_TRY(RequireFinite());
    if (!model_.writes_files()) return {};
    NamedTensors tensors = FixedWeights();
    std::ranges::move(UserState(), std::back_inserter(tensors));
    NamedTensors extras = Encode(at_, data_order(), epoch_.steps());
    if (best_) std::ranges::move(Encode(*best_), std::back_inserter(tensors));
    if (has_optimizer()) {
      extras.push_back({"learning_rate", Tensor::Scalar(DType::kF32, learning_rate_.Rate(updates_done()))});
    }
    for (NamedTensor& extra : extras) {
      if (std::ranges::count(tensors, extra.name, &NamedTensor::name) == 0) tensors.push_back(std::move(extra));
    }
    const auto [epoch, step] = at_.LastStep(epoch_.steps());
    FGC_TRY(history_.Flush());
    history_.Sync();
    const auto save_slices = [&](const std::string& path) { return worker_->SaveSlices(path); };
    return checkpoints_.Write(epoch, step, std::move(tensors),
                              worker_ != nullptr ? std::function(save_slices) : nullptr);
  }

  // The log and the plot are written after a failed run too.
  Checked<> WriteRecords() {
    FGC_TRY(history_.Flush());
    return options_.plot.empty() ? Checked<>() : WriteFile(options_.plot, DrawSvg(history_.curves()));
  }

  Checked<RunSummary> Conclude() {
    RunSummary summary;
    if (IsInterrupted()) {
      summary.end = RunSummary::End::kInterrupted;
    } else if (at_.epoch < options_.epochs) {
      summary.end = RunSummary::End::kStoppedEarly;
    }
    summary.steps = at_.step;
    summary.skipped_steps = at_.overflows;
    summary.checkpoint = checkpoints_.latest();
    for (const int64_t step : {int64_t{0}, epoch_.steps() - 1}) {
      std::ranges::copy(epoch_.VariantFor(step).executable->TakeProfile(), std::back_inserter(summary.kernels));
    }
    summary.profiled_steps = steps_here_;
    std::ranges::sort(step_ms_);
    if (!step_ms_.empty()) summary.median_step_ms = step_ms_[step_ms_.size() / 2];
    if (IsInterrupted()) return summary;
    FGC_TRY(RequireFinite());
    if (!options_.save.empty()) FGC_TRY(Save());
    return summary;
  }

  Checked<> Save() const {
    if (best_) {
      listeners_.note(absl::StrCat("saving the weights of epoch ", best_->epoch, ", which had the best validation"));
    } else if (options_.validation.restores_best) {
      listeners_.note("no validation gave a number, so the last weights are saved");
    }
    if (!options_.checkpoints.key.empty()) listeners_.note(options_.save + " is not encrypted");
    NamedTensors weights = best_ ? best_->weights : UserState();
    if (worker_ != nullptr) {
      std::ranges::move(FGC_TRY(worker_->Gather(std::filesystem::path(options_.save).parent_path() / ".")),
                        std::back_inserter(weights));
    }
    return WriteWeights(options_.save, network_.Weights(weights));
  }

  const Network& network_;
  TrainOptions options_;
  const ModelOptions& model_;
  servers::Worker* worker_;
  const Listeners& listeners_;
  const volatile int& stop_;

  Epoch epoch_;
  std::optional<Evaluator> evaluator_;
  TransposedWeights transposed_;
  LearningRate learning_rate_;
  Checkpoints checkpoints_;
  History history_;
  std::vector<std::string> learning_;  // The weights that a step updates.
  NamedTensors state_;
  Executable* last_called_ = nullptr;
  Position at_;
  std::optional<BestWeights> best_;

  std::optional<servers::Traffic> traffic_;  // Of this epoch.
  bool gave_up_ = false;
  Clock::time_point started_;
  int64_t steps_here_ = 0;
  std::vector<float> step_ms_;
};

}  // namespace

Checked<RunSummary> Train(const Network& network, const TrainOptions& options, const ModelOptions& model,
                          servers::Worker* worker, const Listeners& listeners, const volatile int& stop) {
  return Trainer(network, FGC_TRY(Complete(options)), model, worker, listeners, stop).Run();
}

}  // namespace fgc::train
