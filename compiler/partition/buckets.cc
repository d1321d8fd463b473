#include "compiler/partition/buckets.h"

#include <algorithm>
#include <cmath>
#include <list>
#include <ranges>
#include <set>

#include "compiler/ir/collective.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/sharding.h"

namespace fgc {
namespace {

using enum OpKind;

// Each bucket pays the start-up time, and the last one is not hidden behind the backward pass. This size balances the
// two.
double BestBucketBytes(const Module& module, const BucketOptions::Network& network) {
  double total = 0;
  for (const Op& op : module.ops) {
    if (op.kind == kCollective && CollectiveOp(op).collective.kind == Collective::Kind::kAllReduce) {
      total += ByteCount(module.type(op.result()));
    }
  }
  return std::sqrt(total * network.startup_seconds * network.bandwidth / 2);
}

// Defers the tensor ops that use a bucketed sum, so that the bucket can go on filling. They are emitted when an op that
// cannot be deferred needs one of them, which is usually the `return`.
class Bucketer : public Rewriter {
 public:
  Bucketer(const Module& module, const BucketOptions& options)
      : Rewriter(module),
        options_(options),
        most_bytes_(options.sized_for ? BestBucketBytes(module, *options.sized_for) : options.bytes),
        waits_(module.values.size()) {
    const std::vector<OpId>& ops = module.body(Module::kEntry).ops;
    top_.insert(ops.begin(), ops.end());
    // A sum is urgent if heavy work or a check waits for it, as in the forward pass of tensor parallelism.
    std::vector<bool> is_urgent(module.values.size());
    for (const OpId id : ops | std::views::reverse) {
      const Op& op = module.ops[id];
      const bool urgent = op.kind == kContract || op.kind == kConvolution || op.kind == kCheck ||
                          std::ranges::any_of(op.results, [&](ValueId result) { return is_urgent[result.index]; });
      for (const ValueId operand : urgent ? op.operands : std::vector<ValueId>{}) is_urgent[operand.index] = true;
      if (urgent || op.kind != kCollective) continue;
      const Collective collective = CollectiveOp(op).collective;
      if (collective.kind == Collective::Kind::kAllReduce && collective.combiner == kAdd &&
          StaticSize(module.type(op.result()).shape)) {
        sums_.insert(id);
      }
    }
  }

 private:
  struct Bucket {
    Collective collective;
    DType dtype;
    std::vector<ValueId> sums;
    Values operands;
    double bytes = 0;
    bool is_started = false;
  };

  Values Emit(Bucket& bucket, Collective::Phase phase) {
    using enum Collective::Phase;
    bucket.collective.phase = phase;
    const Op& first = *source().definition(bucket.sums[0]);
    CollectiveAttrs attrs{bucket.collective, CollectiveOp(first).purpose};
    attrs.purpose.is_bucket = true;
    builder().set_origin(first.origin);
    return builder().Append(MakeOp(kCollective, attrs), phase == kWait ? Values{} : bucket.operands,
                            phase == kStart ? std::vector<Type>{} : Patterns(bucket.operands));
  }

  void Start(Bucket& bucket) {
    if (!std::exchange(bucket.is_started, true) && options_.overlaps) Emit(bucket, Collective::Phase::kStart);
  }

  void Add(const Op& op) {
    const Type& type = source().type(op.result());
    const Ints group = CollectiveOp(op).collective.group;
    auto bucket = std::ranges::find_if(buckets_, [&](const Bucket& open) {
      return !open.is_started && open.collective.group == group && open.dtype == type.dtype;
    });
    if (bucket != buckets_.end() && options_.cuts.empty() && bucket->bytes + ByteCount(type) > most_bytes_) {
      Start(*std::exchange(bucket, buckets_.end()));
    }
    if (bucket == buckets_.end()) {
      bucket = buckets_.insert(buckets_.end(), {{.group = group, .ticket = tickets_++}, type.dtype});
    }
    bucket->sums.push_back(op.result());
    bucket->operands.push_back(Lookup(op.operands[0]));
    bucket->bytes += ByteCount(type);
    waits_[op.result().index] = true;
    if (std::ranges::count(options_.cuts, ++count_) > 0) Start(*bucket);
  }

  // Waits for every bucket, and emits the ops that were deferred.
  void Finish() {
    for (Bucket& bucket : buckets_) {
      BindAll(bucket.sums, Emit(bucket, bucket.is_started && options_.overlaps ? Collective::Phase::kWait
                                                                               : Collective::Phase::kWhole));
    }
    buckets_.clear();
    for (const OpId id : std::exchange(deferred_, {})) {
      builder().set_origin(source().ops[id].origin);
      Rewriter::Rewrite(id);
    }
    waits_.assign(waits_.size(), false);
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (!top_.contains(id)) return Rewriter::Rewrite(id);
    bool waits = op.kind == kReturn;
    const auto look = [&](const Op& user) {
      source().ForEachUse(user, [&](ValueId value) { waits |= waits_[value.index]; });
    };
    look(op);
    for (const RegionId region : op.regions) source().Walk(region, [&](OpId inner) { look(source().ops[inner]); });
    if (waits && (IsTensorOp(op.kind) || op.kind == kCollective)) {
      waits_[op.result().index] = true;
      return deferred_.push_back(id);
    }
    if (sums_.contains(id)) return Add(op);
    if (waits) Finish();
    builder().set_origin(op.origin);
    Rewriter::Rewrite(id);
  }

  const BucketOptions& options_;
  double most_bytes_;
  std::set<OpId> top_;
  std::set<OpId> sums_;
  std::list<Bucket> buckets_;
  std::vector<OpId> deferred_;
  std::vector<bool> waits_;  // By value: whether it depends on a bucket that has not finished.
  int64_t tickets_ = 0;
  int64_t count_ = 0;
};

}  // namespace

Module BucketAllReduces(const Module& module, const BucketOptions& options) { return Bucketer(module, options).Run(); }

}  // namespace fgc
