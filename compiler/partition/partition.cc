#include "compiler/partition/partition.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/math/arrays.h"
#include "compiler/partition/propagation.h"
#include "compiler/partition/redistribution.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/wrapper.h"

namespace fgc {
namespace {

using enum OpKind;

// As a weight, it leaves the code the same for every rank, and what depends on it alone is worked out once.
constexpr std::string_view kRankName = "<rank>";

class Partitioner : public Rewriter {
 public:
  Partitioner(const Module& module, const Mesh& mesh)
      : Rewriter(module),
        layouts_(Propagate(module, mesh)),
        done_{mesh},
        parents_(module.regions.size()),
        regions_(module.ops.size()) {
    for (const RegionId region : module.regions.ids()) {
      for (const OpId id : module.regions[region].ops) {
        regions_[id.index] = region;
        for (const RegionId inner : module.ops[id].regions) parents_[inner.index] = region;
      }
    }
  }

  Partitioned Build() {
    Module& target = builder().module();
    rank_ = {builder(), target.AddWeight(std::string(kRankName), Tensor::Elided(DType::kI64, {}))};
    const FuncId entry = target.AddFunction("main");
    const Region& body = source().body(Module::kEntry);
    for (const ValueId parameter : body.parameters) {
      Type type = source().type(parameter).Pattern();
      const auto written = std::ranges::find(layouts_.state, parameter, &Written::parameter);
      if (written != layouts_.state.end() && written->shaped.valid()) {
        type.shape = {*StaticSize(MapType(written->shaped).shape)};
      }
      target.AddParameter(target.functions[entry].body, type, source().values[parameter].name);
    }
    BindAll(body.parameters, builder().BeginFunction(entry));
    RewriteOps(std::span(body.ops).first(body.ops.size() - 1));
    Leave(body.ops.back());
    RewriteCallees();
    done_.module = Simplify(TakeTarget());
    return std::move(done_);
  }

 private:
  const Mesh& mesh() const { return done_.mesh; }
  const Sharding& Of(ValueId value) const { return layouts_.of_value[value.index]; }

  Type MapType(ValueId value) override {
    Type type = Rewriter::MapType(value);
    type.shape = Of(value).Local(type.shape, mesh());
    return type;
  }

  Value Import(ValueId global) override {
    if (!Of(global).is_split()) return Rewriter::Import(global);
    const ValueInfo& info = source().values[global];
    done_.weights[info.name] = {*source().tensor(global), Of(global)};
    const Value part{builder(), builder().module().AddWeight(
                                    info.name, Tensor::Elided(info.type.dtype, *StaticExtents(MapType(global).shape)))};
    Bind(global, part);
    return part;
  }

  bool IsOpen(RegionId region) const {
    RegionId open = regions_[current_.index];
    while (open.valid() && open != region) open = parents_[open.index];
    return open.valid();
  }

  Value Bring(ValueId value, const Sharding& wanted) {
    if (Of(value) == wanted) return Rewriter::Lookup(value);
    const Op* maker = source().definition(value);
    if (layouts_.CameFrom(source(), value, wanted)) return Rewriter::Lookup(maker->operands[0]);
    if (const auto known = brought_.find({value, wanted}); known != brought_.end() && IsOpen(known->second.second)) {
      return known->second.first;
    }
    // What is reduced for one user is reduced for all.
    const bool settles_first = !Of(value).partial.empty() && wanted.partial.empty() && wanted != Of(value).Settled() &&
                               brought_.contains({value, Of(value).Settled()});
    const Value x = settles_first ? Bring(value, Of(value).Settled()) : Rewriter::Lookup(value);
    const CollectivePurpose purpose{maker != nullptr ? maker->origin : OriginId{}};
    const Value moved =
        Redistribute(x, settles_first ? Of(value).Settled() : Of(value), wanted, mesh(), rank_, purpose);
    brought_[{value, wanted}] = {moved, regions_[current_.index]};
    return moved;
  }

  // The operands of the present op, or the last of them, as it wants them.
  Values LookupAll(std::span<const ValueId> values) override {
    const std::span<const Sharding> wanted = std::span(layouts_.wanted[current_.index]).last(values.size());
    Values found;
    for (size_t i = 0; i < values.size(); ++i) found.push_back(Bring(values[i], wanted[i]));
    return found;
  }

  // Extents are whole.
  Value Lookup(ValueId value) override {
    return source().type(value).rank() == 0 && current_.valid() ? Bring(value, {}) : Rewriter::Lookup(value);
  }

  // Indices into a split axis, as indices into this rank's part, and whether each falls there.
  std::pair<Value, Value> Localise(Value indices, int64_t extent, const Ints& digits) {
    Builder& b = builder();
    const Value length = b.Index(extent / mesh().Count(digits));
    const Value local =
        Max(Min(Cast(indices, DType::kI64), b.Index(extent - 1)), 0) - PositionOf(rank_, digits, mesh()) * length;
    return {local, LessEqual(0, local) & Less(local, length)};
  }

  void LookUpOwnRows(const Op& op, int64_t axis, const Ints& digits) {
    const Values operands = LookupAll(op.operands);
    const auto [indices, is_own] = Localise(operands[1], source().type(GatherOp(op).table).shape[axis].size, digits);
    const Value rows = builder().Gather(operands[0], indices, axis);
    Bind(op.result(),
         Where(builder().Broadcast(is_own, rows.shape(), AxisRange(axis, axis + indices.rank())), rows, 0));
  }

  void AddToOwnRows(const Op& op, const Ints& digits) {
    const Values operands = LookupAll(op.operands);
    const auto [indices, is_own] = Localise(operands[1], source().type(op.result()).shape[0].size, digits);
    const Value rows = Where(Along(Flatten(is_own), operands[2].shape(), 0), operands[2], 0);
    Bind(op.result(), builder().Scatter(operands[0], indices, rows, kAdd));
  }

  void Rewrite(OpId id) override {
    current_ = id;
    const Op& op = source().ops[id];
    const std::vector<Sharding>& wanted = layouts_.wanted[id.index];
    if (op.kind == kShard || op.kind == kMark) return Bind(op.result(), LookupAll(op.operands)[0]);
    if (op.kind == kGather && !wanted[0].axes[GatherOp(op).axis].empty()) {
      return LookUpOwnRows(op, GatherOp(op).axis, wanted[0].axes[GatherOp(op).axis]);
    }
    if (op.kind == kScatter && source().type(ScatterOp(op).indices).shape[1] == 1 && !wanted[0].axes[0].empty()) {
      return AddToOwnRows(op, wanted[0].axes[0]);
    }
    Rewriter::Rewrite(id);
  }

  Value NextState(const Written& weight, ValueId flat) {
    const ValueId like = weight.shaped.valid() ? weight.shaped : weight.parameter;
    const Type& type = source().type(like);
    done_.state.push_back({Tensor::Elided(type.dtype, *StaticExtents(type.shape)), Of(like)});
    const Op* op = source().definition(flat);
    const ValueId next = op != nullptr && op->kind == kReshape && source().type(flat) != type ? op->operands[0] : flat;
    if (source().type(next) == type) return Flatten(Bring(next, Of(like)));
    return Flatten(Redistribute(Reshape(Bring(flat, Sharding::Whole(1)), type.shape), Sharding::Whole(type.rank()),
                                Of(like), mesh(), rank_));
  }

  void Leave(OpId id) {
    current_ = id;
    const std::vector<ValueId>& operands = source().ops[id].operands;
    Values results;
    for (const ValueId result : std::span(operands).first(operands.size() - layouts_.state.size())) {
      const Op* maker = source().definition(result);
      builder().set_origin(maker != nullptr ? maker->origin : OriginId{});
      const Value settled = Bring(result, Of(result).Settled());
      results.push_back(Redistribute(settled, Of(result).Settled(), Sharding::Whole(settled.rank()), mesh(), rank_,
                                     {.delivers = true}));
    }
    for (const Written& weight : layouts_.state) results.push_back(NextState(weight, operands[results.size()]));
    builder().module().functions[Module::kEntry].results = Patterns(results);
    builder().Return(results);
  }

  Propagated layouts_;
  Partitioned done_;
  std::vector<RegionId> parents_;
  std::vector<RegionId> regions_;  // By op.
  OpId current_;
  Value rank_;
  std::map<std::pair<ValueId, Sharding>, std::pair<Value, RegionId>> brought_;
};

}  // namespace

Module Partitioned::ForRank(int64_t rank) const {
  Module own = module;
  for (const ValueId id : own.weights) {
    ValueInfo& weight = own.values[id];
    if (weight.name == kRankName) weight.literal = {Tensor::IntegerScalar(DType::kI64, rank)};
    if (const auto part = weights.find(weight.name); part != weights.end()) {
      weight.literal = {SliceFor(part->second.whole, part->second.layout, mesh, rank)};
    }
  }
  return own;
}

Partitioned Partition(const Module& module, const Mesh& mesh) { return Partitioner(module, mesh).Build(); }

Module GatherResults(const Module& module, const std::vector<Sharding>& layouts, const Mesh& mesh) {
  Wrapper wrapper(module);
  Values results = wrapper.Call(wrapper.CopyInputs());
  for (size_t i = 0; i < results.size(); ++i) {
    if (std::ssize(layouts[i].axes) > results[i].rank()) results[i] = Unsqueeze(results[i], 0);
    results[i] = Redistribute(results[i], layouts[i], Sharding::Whole(results[i].rank()), mesh, {});
  }
  return wrapper.Finish(results);
}

}  // namespace fgc
