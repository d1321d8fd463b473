#include "analysis/sharding/estimate.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/flops.h"
#include "compiler/partition/operations.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/schedule/stages.h"

namespace fgc::sharding {
namespace {

using enum OpKind;

bool Delivers(const Op& op) { return op.kind == kCollective && CollectiveOp(op).purpose.delivers; }

// Walks the ops in order with a clock. Computation advances the clock, and a collective does if it has to be waited
// for.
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
      const double seconds = (MultiplyAddFlops(module_, *op) +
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
  // Finds, for each value, a weight whose update it goes into. That names the gradients in a bucket.
  void FindUpdated(std::span<const ValueId> next) {
    for (size_t which = 0; which < next.size(); ++which) updated_.try_emplace(next[which], which);
    for (const Op* op : ops_ | std::views::reverse) {
      const auto into = IsTensorOp(op->kind) ? updated_.find(op->result()) : updated_.end();
      for (const ValueId operand : into != updated_.end() ? op->operands : std::vector<ValueId>{}) {
        updated_.try_emplace(operand, into->second);
      }
    }
  }

  // Records a collective, or the start or the wait of a bucket. The links carry one collective at a time.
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

  // The most memory that is live at once, in the tensors that fusion leaves stored. The `next` values of the weights do
  // not count, since they overwrite the old ones.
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

}  // namespace

Estimate EstimateCost(const Module& annotated, const Options& options) {
  const Partitioned program = Distribute(annotated, Mesh(options.devices), options.Buckets());
  return Estimator(program.module, options.machine).Run();
}

}  // namespace fgc::sharding
