#include "analysis/sharding/estimate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "analysis/sharding/operators.h"
#include "compiler/gradient/activity.h"
#include "compiler/gradient/differentiate.h"
#include "compiler/ir/core_ops.h"
#include "compiler/math/arrays.h"
#include "compiler/passes/expand_composites.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/wrapper.h"
#include "compiler/schedule/stages.h"

namespace fgc::sharding {
namespace {

using enum OpKind;

bool Delivers(const Op& op) { return op.kind == kCollective && CollectiveOp(op).purpose.delivers; }

class Estimator {
 public:
  Estimator(const Module& module, const Machine& machine) : module_(module), machine_(machine), stages_(module, {}) {
    for (const Function& function : module.functions) {
      module.Walk(function.body, [&](OpId id) { ops_.push_back(&module.ops[id]); });
    }
  }

  Estimate Run() {
    for (const ValueId weight : module_.weights) found_.weight_bytes += ByteCount(module_.type(weight));
    const size_t written = module_.interface.state.size();
    for (const ValueId state : std::span(module_.body(Module::kEntry).parameters).last(written)) {
      found_.weight_bytes += ByteCount(module_.type(state));
    }
    const std::span<const ValueId> next =
        std::span(module_.ops[module_.body(Module::kEntry).ops.back()].operands).last(written);
    FindUpdated(next);
    for (const Op* op : ops_) {
      const Stage* stage = IsTensorOp(op->kind) ? stages_.Find(op->result()) : nullptr;
      const double seconds = (FlopsOf(module_, *op) +
                              (stage != nullptr ? Machine::kFlopsOfAByte * ByteCount(module_.type(stage->root)) : 0)) /
                             machine_.flops;
      found_.compute_seconds += seconds;
      found_.seconds += seconds;
      if (op->kind == kCollective && !Delivers(*op)) AddTransfer(*op);
    }
    found_.working_bytes = PeakBytes(next);
    return std::move(found_);
  }

 private:
  // The first weight whose next value each value goes into.
  void FindUpdated(std::span<const ValueId> next) {
    for (size_t which = 0; which < next.size(); ++which) updated_.try_emplace(next[which], which);
    for (const Op* op : ops_ | std::views::reverse) {
      const auto into = IsTensorOp(op->kind) ? updated_.find(op->result()) : updated_.end();
      for (const ValueId operand : into != updated_.end() ? op->operands : std::vector<ValueId>{}) {
        updated_.try_emplace(operand, into->second);
      }
    }
  }

  // The links carry one collective at a time.
  void AddTransfer(const Op& op) {
    const Collective collective = CollectiveOp(op).collective;
    const int64_t ticket = collective.phase == Collective::Phase::kWhole ? -1 : collective.ticket;
    if (collective.phase != Collective::Phase::kWait) {
      const OriginId producer = CollectiveOp(op).purpose.producer;
      Transfer transfer{.collective = collective,
                        .from = producer.valid() ? module_.origins[producer] : Origin{},
                        .to = module_.origin(op)};
      for (const ValueId operand : op.operands) {
        transfer.bytes += collective.BytesSent(ByteCount(transfer.operands.emplace_back(module_.type(operand))));
      }
      links_free_ = std::max(links_free_, found_.seconds) +
                    machine_.SecondsToSend(transfer.bytes, static_cast<double>(collective.peers()));
      started_[ticket] = {found_.transfers.size(), links_free_};
      found_.transfers.push_back(std::move(transfer));
      if (collective.phase == Collective::Phase::kStart) return;
    }
    const auto [which, done] = started_.at(ticket);
    found_.seconds = std::max(found_.seconds, done);
    for (const ValueId sum : CollectiveOp(op).purpose.is_bucket ? op.results : std::vector<ValueId>{}) {
      if (updated_.contains(sum)) {
        found_.transfers[which].weights.push_back(module_.interface.state[updated_[sum]].name);
      }
    }
  }

  // Of the tensors that fusion leaves. The next values of weights take the place of the old.
  double PeakBytes(std::span<const ValueId> next) const {
    std::map<ValueId, std::pair<size_t, size_t>> lives;
    for (size_t at = 0; at < ops_.size(); ++at) {
      const Op& op = *ops_[at];
      const Stage* stage = IsTensorOp(op.kind) ? stages_.Find(op.result()) : nullptr;
      if (IsTensorOp(op.kind) && stage == nullptr) continue;
      for (const ValueId read : stage != nullptr ? stage->reads : op.operands) {
        if (const auto life = lives.find(stages_.Storage(read)); life != lives.end()) life->second.second = at;
      }
      for (const ValueId result : Delivers(op) ? std::vector<ValueId>{} : op.results) lives[result] = {at, at};
    }
    for (const ValueId value : next) lives.erase(stages_.Storage(value));
    std::vector<double> changes(ops_.size() + 1);
    for (const auto& [value, life] : lives) {
      changes[life.first] += ByteCount(module_.type(value));
      changes[life.second + 1] -= ByteCount(module_.type(value));
    }
    double held = 0;
    double peak = 0;
    for (const double change : changes) peak = std::max(peak, held += change);
    return peak;
  }

  const Module& module_;
  const Machine& machine_;
  Stages stages_;
  std::vector<const Op*> ops_;
  std::map<ValueId, size_t> updated_;
  std::map<int64_t, std::pair<size_t, double>> started_;  // By ticket: the transfer, and when it is done.
  double links_free_ = 0;
  Estimate found_;
};

// Each bucket pays the latency, and the last is not hidden behind the backward pass. This size balances the two.
double BestBucketBytes(const Module& module, const Options& options) {
  double total = 0;
  for (const Op& op : module.ops) {
    if (op.kind == kCollective && CollectiveOp(op).collective.kind == Collective::Kind::kAllReduce) {
      total += ByteCount(module.type(op.result()));
    }
  }
  return std::sqrt(total * options.machine.SecondsToSend(0, static_cast<double>(options.devices)) *
                   options.machine.bandwidth / 2);
}

}  // namespace

Partitioned Distribute(const Module& annotated, const Options& options) {
  Partitioned program =
      Partition(annotated.keeps_composites ? Simplify(ExpandComposites(annotated)) : annotated, Mesh(options.devices));
  BucketOptions buckets = options.buckets;
  if (options.buckets_by_cost) buckets.bytes = BestBucketBytes(program.module, options);
  program.module = BucketAllReduces(program.module, buckets);
  return program;
}

Estimate EstimateCost(const Partitioned& program, const Machine& machine) {
  return Estimator(program.module, machine).Run();
}

std::optional<Module> AsTrainingStep(const Module& annotated) {
  double balance = 0;
  for (const ValueId weight : annotated.weights) balance += ByteCount(annotated.type(weight));
  for (const NamedTensor& item : annotated.interface.state) balance -= static_cast<double>(item.tensor.byte_size());
  if (balance <= 0) return std::nullopt;
  Wrapper summing(annotated);
  Value total = summing.builder().Scalar(DType::kF32, 0);
  // Squared, so that the gradient lies as the result does.
  for (const Value result : summing.Call(summing.CopyInputs())) {
    total = IsFloat(result.dtype()) ? total + Sum(Cast(result * result, DType::kF32)) : total;
  }
  const Module loss = summing.Finish({total});
  std::vector<ValueId> weights = loss.weights;
  std::erase_if(weights,
                [&](ValueId weight) { return !IsFloat(loss.type(weight).dtype) || loss.tensor(weight)->elided(); });
  const Activity activity(loss, weights);
  std::erase_if(weights, [&](ValueId weight) { return !activity.IsActive(weight); });
  Checked<Module> gradient = Differentiate(loss, weights);
  if (weights.empty() || !gradient.ok()) return std::nullopt;

  Wrapper step(*gradient);
  Values inputs = step.CopyInputs(InputsOf(loss).size());
  inputs.push_back(step.builder().Scalar(DType::kF32, 1));
  std::map<std::string_view, ValueId> by_name;
  for (const ValueId weight : gradient->weights) by_name[gradient->values[weight].name] = weight;
  std::vector<Wrapper::StateVariable*> cells;
  for (const ValueId weight : weights) {
    const std::string& name = loss.values[weight].name;
    cells.push_back(by_name.contains(name) ? &step.MakeState(by_name[name])
                                           : &step.AddState(name, *loss.tensor(weight)));
  }
  const Values results = step.Call(inputs);
  for (size_t i = 0; i < cells.size(); ++i) {
    cells[i]->after = cells[i]->before - Cast(results[1 + i], cells[i]->before.dtype());
  }
  return step.Finish({});
}

}  // namespace fgc::sharding
