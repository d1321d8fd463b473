#include "compiler/schedule/stages.h"

#include <algorithm>
#include <climits>
#include <map>
#include <ranges>
#include <set>
#include <span>

#include "compiler/ir/core_ops.h"
#include "compiler/schedule/indexer.h"

namespace fgc {

using enum OpKind;

namespace {

bool IsAttention(const Op& op) { return op.kind == kContract && ContractOp(op).softmax; }
bool IsStreamed(const Op& op) { return op.kind == kContract && ContractOp(op).streamed; }

}  // namespace

// How the users of a value want it.
struct Stages::Demand {
  static constexpr int kNone = -1;
  static constexpr int kSeveral = -2;

  int stage = kNone;
  int latest = INT_MAX;  // The last of the stages that want it. They are numbered from the end of the program.
  bool in_memory = false;
  int reshapes = 0;         // Between the value and the stage's root.
  bool repeatedly = false;  // Some element is wanted more than once.
  bool spread = false;      // A single use wants some element more than once.
  // The nearest op above that changes the order: uses that come through the same one want the same elements. With none,
  // element i is wanted for element i of the stage's root.
  const Op* source = nullptr;
  RegionId region;          // Of all its users, if they share one.
  bool for_scores = false;  // Attention's scores are made from it.
  int copies = 0;           // Ops between the value and a root that each of several stages computes for itself.

  bool wanted() const { return in_memory || stage != kNone; }

  void Add(const Demand& use) {
    spread |= use.spread;
    for_scores |= use.for_scores;
    repeatedly |= use.repeatedly || (stage != kNone && use.source != source);
    region = stage == kNone || region == use.region ? use.region : RegionId{};
    copies = std::max(copies, use.copies);
    stage = stage == kNone || stage == use.stage ? use.stage : kSeveral;
    latest = std::min(latest, use.stage >= 0 ? use.stage : use.latest);
    source = use.source;
    reshapes = std::max(reshapes, use.reshapes);
  }
};

// Walks backwards, so that all of a value's users have been placed before it is.
class Stages::Chooser {
 public:
  explicit Chooser(Stages& stages)
      : stages_(stages),
        module_(stages.module_),
        demands_(module_.values.size()),
        uses_(module_.values.size()),
        is_score_(module_.values.size()),
        mask_ops_(module_.values.size()) {
    for (const Op& op : module_.ops) {
      for (const ValueId operand : std::set(op.operands.begin(), op.operands.end())) ++uses_[operand.index];
      if (IsTensorOp(op.kind)) Classify(op);
    }
  }

  void Visit(RegionId region) {
    for (const OpId id : module_.regions[region].ops | std::views::reverse) {
      const Op& op = module_.ops[id];
      for (const RegionId inner : op.regions) Visit(inner);
      if (IsTensorOp(op.kind)) {
        Place(op, region);
      } else {
        module_.ForEachUse(op, [&](ValueId value) { demands_[value.index].in_memory = true; });
      }
    }
  }

  // This can be asked only once every op has been placed.
  bool IsDotProduct(const Stage& stage) const {
    if (stage.kind != Stage::Kind::kReduce) return false;
    const Op* op = module_.definition(stage.anchor);
    if (ReduceOp(*op).combiner != kAdd || !IsFloat(module_.type(stage.anchor).dtype)) return false;
    do {
      const ValueId operand = op->operands[0];
      if (stages_.IsStored(operand) || uses_[operand.index] > 1) return false;
      op = module_.definition(operand);
    } while (IsView(op->kind));
    return op->kind == kMul;
  }

 private:
  // The loop body of a stage, so far.
  struct Body {
    RegionId region;
    int ops = 0;
  };

  // Fills in `is_score_` and `mask_ops_`, from those of the operands.
  void Classify(const Op& op) {
    constexpr int kMostMaskOps = 24;
    const auto is_score = [&](ValueId operand) { return is_score_[operand.index]; };
    is_score_[op.result().index] = IsStreamed(op) || (!IsAttention(op) && std::ranges::any_of(op.operands, is_score));
    int& ops = mask_ops_[op.result().index];
    if (IsView(op.kind)) {
      ops = mask_ops_[op.operands[0].index];
      if (op.kind == kBroadcast && LongAxes(op.operands[0]) < LongAxes(op.result())) ops = std::max(ops, 1);
    } else if (IsElementwise(op.kind) && !IsTranscendental(op.kind) && LongAxes(op.result()) > 1) {
      ops = 1;
      for (const ValueId operand : op.operands) {
        ops += mask_ops_[operand.index] > 0 ? mask_ops_[operand.index] : kMostMaskOps;
      }
      if (ops > kMostMaskOps) ops = 0;
    }
  }

  int64_t LongAxes(ValueId value) const {
    return module_.type(value).rank() - std::ranges::count(module_.type(value).shape, Dim(1));
  }

  Demand NewStage(const Op& op, RegionId region, Stage::Kind kind) {
    const int stage = static_cast<int>(stages_.stages_.size());
    stages_.stages_.push_back({kind, op.result()});
    stages_.stage_of_[op.result().index] = stage;
    bodies_.push_back({region});
    return {.stage = stage, .region = region};
  }

  static Stage::Kind KindFor(const Op& op, bool scalar) {
    switch (op.kind) {
      case kReduce:
        return Stage::Kind::kReduce;
      case kContract:
        return IsAttention(op) ? Stage::Kind::kAttention : Stage::Kind::kContract;
      case kConcat:
        return Stage::Kind::kConcat;
      case kScan:
        return Stage::Kind::kScan;
      case kSort:
        return Stage::Kind::kSort;
      case kScatter:
      case kUpdate:
        return Stage::Kind::kWrite;
      case FGC_ELEMENTWISE_OPS:
      case kBroadcast:
      case kTranspose:
      case kReshape:
      case kSlice:
      case kWindow:
      case kPad:
      case kGather:
      case kMaterialize:
      case kShard:
      case kMark:
      case kIota:
      case kComposite:
      case kConvolution:  // Only estimates of cost see one, since LowerContractions leaves none.
        return scalar ? Stage::Kind::kScalar : Stage::Kind::kMap;
      case FGC_NON_TENSOR_OPS:
        break;
    }
    UnexpectedOp(op.kind);
  }

  // Reading a tensor after it is overwritten would force the write to copy all of it first.
  bool ReadsTooLate(const Op& op, const Demand& demand) const {
    if (overwritten_.empty() || (IsView(op.kind) && op.kind != kSlice)) return false;
    return std::ranges::any_of(op.operands, [&](ValueId operand) {
      const auto write = overwritten_.find(module_.Viewed(operand));
      return write != overwritten_.end() && demand.latest <= write->second;
    });
  }

  // A cheap step from a tensor that has other users anyway, such as taking away a mean, costs less to repeat than to
  // store.
  bool IsWorthRepeating(const Op& op, const Demand& demand, RegionId region) const {
    constexpr int kMostCopies = 3;
    if (stages_.rules_.repeats_widening && op.kind == kCast && IsHalf(module_.type(op.operands[0]).dtype)) {
      return demand.region == region;
    }
    if (!IsPolynomial(op.kind) || demand.region != region || demand.spread || demand.copies == kMostCopies) {
      return false;
    }
    const auto is_spread = [&](ValueId value) {
      return module_.definition(value) != nullptr && module_.definition(value)->kind == kBroadcast;
    };
    const ValueId whole = op.operands[is_spread(op.operands[0]) ? 1 : 0];
    return is_spread(op.operands[0]) != is_spread(op.operands[1]) && uses_[whole.index] > 1;
  }

  bool CanInline(const Op& op, const Demand& demand, RegionId region) const {
    constexpr int kMostOps = 64;  // Bounds the code of one loop body.
    if (is_score_[op.result().index]) return true;
    if (demand.in_memory || module_.type(op.result()).rank() == 0 || ReadsTooLate(op, demand)) return false;
    if (demand.for_scores && mask_ops_[op.result().index] > 0) return true;
    if (IsView(op.kind) || op.kind == kIota) return true;
    // Attention copies its operands anyway, and can widen them on the way.
    if (op.kind == kCast && ByteSize(module_.type(op.operands[0]).dtype) < ByteSize(module_.type(op.result()).dtype) &&
        demand.stage >= 0 && stages_.stages_[demand.stage].kind == Stage::Kind::kAttention) {
      return true;
    }
    const bool alone =
        demand.stage >= 0 && bodies_[demand.stage].region == region && bodies_[demand.stage].ops < kMostOps;
    if (op.kind == kPad) return alone || (stages_.rules_.repeats_pads && demand.region == region);
    if (!alone || demand.repeatedly) return IsWorthRepeating(op, demand, region);
    if (op.kind == kReduce || op.kind == kContract) {
      return demand.source == nullptr && stages_.stages_[demand.stage].kind == Stage::Kind::kMap;
    }
    return IsElementwise(op.kind) || op.kind == kGather;
  }

  // Inlines the op into the stages that want it, or makes it the root of a new one, and tells its operands so.
  void Place(const Op& op, RegionId region) {
    Demand demand = demands_[op.result().index];
    if (!demand.wanted()) return;
    const bool scalar = module_.type(op.result()).rank() == 0;
    WantScalars(op);
    if (op.kind == kReshape && (demand.in_memory || demand.reshapes >= kMostReshapes) && !scalar) {
      demands_[op.operands[0].index].in_memory = true;
      return;
    }
    if (CanInline(op, demand, region)) {
      stages_.inlined_[op.result().index] = true;
      demand.copies += IsElementwise(op.kind) && (demand.stage < 0 || demand.repeatedly) ? 1 : 0;
    } else {
      demand = NewStage(op, region, KindFor(op, scalar));
    }
    if (demand.stage >= 0) ++bodies_[demand.stage].ops;
    if (IsStreamed(op)) {
      stages_.stages_[demand.stage].product = op.result();
    } else if (op.kind == kReduce || op.kind == kContract) {
      stages_.stages_[demand.stage].kind = KindFor(op, scalar);
      stages_.stages_[demand.stage].anchor = op.result();
    }
    if (stages_.WalksOperands(op)) {
      WantAddresses(op);
    } else {
      PassOn(op, demand);
    }
  }

  void WantScalars(const Op& op) {
    module_.ForEachUse(op, [&](ValueId value) { demands_[value.index].in_memory |= module_.type(value).rank() == 0; });
  }

  // A tile reads what lies under an operand's views, whether or not one of them is stored for another user.
  void WantAddresses(const Op& contraction) {
    for (const ValueId operand : contraction.operands) {
      for (const OpId view : module_.ViewChain(operand)) WantScalars(module_.ops[view]);
      demands_[module_.Viewed(operand).index].in_memory = true;
    }
  }

  // Turns the demand for an op's result into a demand for each of its operands.
  void PassOn(const Op& op, Demand demand) {
    if (!IsElementwise(op.kind) && op.kind != kReshape && op.kind != kMaterialize) demand.source = &op;
    demand.reshapes += op.kind == kReshape ? 1 : 0;
    for (size_t position = 0; position < op.operands.size(); ++position) {
      const ValueId operand = op.operands[position];
      Demand use = demand;
      const bool spreads = op.kind == kBroadcast && StaticSize(module_.type(operand).shape).value_or(-1) !=
                                                        StaticSize(module_.type(op.result()).shape);
      // Indices cost less to work out again than to store, so only a gather's table counts as repeated.
      use.spread |= spreads || op.kind == kWindow || op.kind == kContract || (op.kind == kGather && position == 0);
      use.repeatedly |= use.spread;
      if (op.kind == kContract) use.for_scores = IsAttention(op) && position == 0;
      const bool written = (op.kind == kScatter || op.kind == kUpdate) && position == 0;
      if (written) overwritten_[module_.Viewed(operand)] = demand.stage;
      if (written || op.kind == kSort) {
        demands_[operand.index].in_memory = true;
      } else {
        demands_[operand.index].Add(use);
      }
    }
  }

  Stages& stages_;
  const Module& module_;
  std::vector<Demand> demands_;
  std::vector<int> uses_;
  std::vector<bool> is_score_;  // It lies between a streamed contraction and its softmax, and is never stored.
  // If not 0, the value is made of broadcasts alone, by about this many ops. A mask is made like that from positions,
  // and storing it would take memory that is quadratic in the length.
  std::vector<int> mask_ops_;
  std::vector<Body> bodies_;
  std::map<ValueId, int> overwritten_;  // To the stage that writes there first.
};

Stages::Stages(const Module& module, const InliningRules& rules)
    : module_(module), rules_(rules), stage_of_(module.values.size(), -1), inlined_(module.values.size()) {
  Chooser chooser(*this);
  for (const Function& function : module.functions) chooser.Visit(function.body);
  for (Stage& stage : stages_) {
    FindOpsAndReads(stage);
    stage.is_dot_product = chooser.IsDotProduct(stage);
  }
}

ValueId Stages::Storage(ValueId value) const {
  for (const Op* op = module_.definition(value); op != nullptr && op->kind == kReshape && Find(value) == nullptr;
       op = module_.definition(value)) {
    value = op->operands[0];
  }
  return value;
}

bool Stages::WalksOperands(const Op& op) const {
  if (IsAttention(op) || IsStreamed(op)) return false;
  return op.kind == kContract && !rules_.tiles_compute_operands;
}

// Walks from the stage's root through its inlined values, as far as the stored ones.
void Stages::FindOpsAndReads(Stage& stage) const {
  std::set<ValueId> seen;
  std::set<ValueId> reads;
  for (std::vector<ValueId> pending{stage.root}; !pending.empty();) {
    const OpId id = stage.ops.emplace_back(module_.values[pending.back()].op);
    const bool writes = stage.kind == Stage::Kind::kWrite && pending.back() == stage.root;
    pending.pop_back();
    for (const ValueId operand : std::span(module_.ops[id].operands).subspan(writes ? 1 : 0)) {
      if (WalksOperands(module_.ops[id])) {
        std::ranges::copy(module_.ViewChain(operand), std::back_inserter(stage.ops));
        reads.insert(module_.Viewed(operand));
      } else if (module_.type(operand).rank() == 0 || !seen.insert(operand).second) {
        continue;
      } else if (IsStored(operand)) {
        reads.insert(Storage(operand));
      } else {
        pending.push_back(operand);
      }
    }
  }
  stage.reads = {reads.begin(), reads.end()};
  std::ranges::sort(stage.ops, std::greater<>());
}

}  // namespace fgc
