#include "compiler/partition/partition.h"

#include <algorithm>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/math/arrays.h"
#include "compiler/partition/propagation.h"
#include "compiler/partition/redistribution.h"
#include "compiler/passes/wrapper.h"

namespace fgc {
namespace {

using enum OpKind;

// The rank's number is a weight. So every rank runs the same code, and offsets that depend on it alone are computed
// once, when the weights are prepared.
constexpr std::string_view kRankName = "<rank>";

class Partitioner : public Rewriter {
 public:
  Partitioner(const Module& module, const Mesh& mesh)
      : Rewriter(module),
        shardings_(Propagate(module, mesh)),
        result_{mesh},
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
      const auto written = std::ranges::find(shardings_.state, parameter, &StateWeight::parameter);
      if (written != shardings_.state.end() && written->shaped.valid()) {
        type.shape = {*StaticSize(MapType(written->shaped).shape)};
      }
      target.AddParameter(target.functions[entry].body, type, source().values[parameter].name);
    }
    BindAll(body.parameters, builder().BeginFunction(entry));
    RewriteOps(std::span(body.ops).first(body.ops.size() - 1));
    Leave(body.ops.back());
    RewriteCallees();
    result_.module = TakeTarget();
    return std::move(result_);
  }

 private:
  const Mesh& mesh() const { return result_.mesh; }
  const Sharding& Of(ValueId value) const { return shardings_.of_value[value.index]; }

  Type MapType(ValueId value) override {
    Type type = Rewriter::MapType(value);
    type.shape = Of(value).Local(type.shape, mesh());
    return type;
  }

  Value Import(ValueId global) override {
    if (!Of(global).is_split()) return Rewriter::Import(global);
    const ValueInfo& info = source().values[global];
    result_.weights[info.name] = {*source().tensor(global), Of(global)};
    const Value part{builder(), builder().module().AddWeight(
                                    info.name, Tensor::Elided(info.type.dtype, *StaticExtents(MapType(global).shape)))};
    Bind(global, part);
    return part;
  }

  // Whether the region encloses the present op, so that its values can be used there.
  bool IsOpen(RegionId region) const {
    RegionId open = regions_[current_.index];
    while (open.valid() && open != region) open = parents_[open.index];
    return open.valid();
  }

  // This rank's shard of a value, in the sharding that a user wants. Users that want the same one share the work.
  Value Reshard(ValueId value, const Sharding& wanted) {
    if (Of(value) == wanted) return Rewriter::Lookup(value);
    const Op* maker = source().definition(value);
    if (shardings_.CameFrom(source(), value, wanted)) return Rewriter::Lookup(maker->operands[0]);
    if (const auto known = resharded_.find({value, wanted});
        known != resharded_.end() && IsOpen(known->second.second)) {
      return known->second.first;
    }
    // If another user has had the partial results reduced, start from those and do not reduce them again.
    const bool reduces_first = !Of(value).partial.empty() && wanted.partial.empty() && wanted != Of(value).Reduced() &&
                               resharded_.contains({value, Of(value).Reduced()});
    const Value x = reduces_first ? Reshard(value, Of(value).Reduced()) : Rewriter::Lookup(value);
    const CollectivePurpose purpose{maker != nullptr ? maker->origin : OriginId{}};
    const Value moved =
        Redistribute(x, reduces_first ? Of(value).Reduced() : Of(value), wanted, mesh(), rank_, purpose);
    resharded_[{value, wanted}] = {moved, regions_[current_.index]};
    return moved;
  }

  // `values` are the present op's operands, or the last of them. Each is brought to the sharding that the op wants.
  Values LookupAll(std::span<const ValueId> values) override {
    const std::span<const Sharding> wanted = std::span(shardings_.wanted[current_.index]).last(values.size());
    Values found;
    for (size_t i = 0; i < values.size(); ++i) found.push_back(Reshard(values[i], wanted[i]));
    return found;
  }

  // A scalar that serves as an extent or a selector must be the same on every rank, so it cannot stay partial.
  Value Lookup(ValueId value) override {
    return source().type(value).rank() == 0 && current_.valid() ? Reshard(value, {}) : Rewriter::Lookup(value);
  }

  // Turns indices into a split axis into indices into this rank's shard, and says whether each falls inside that.
  std::pair<Value, Value> Localise(Value indices, int64_t extent, const MeshAxes& mesh_axes) {
    Builder& b = builder();
    const Value length = b.Index(extent / mesh().Count(mesh_axes));
    const Value local =
        Max(Min(Cast(indices, DType::kI64), b.Index(extent - 1)), 0) - PositionOf(rank_, mesh_axes, mesh()) * length;
    return {local, LessEqual(0, local) & Less(local, length)};
  }

  void LookUpOwnRows(const Op& op, int64_t axis, const MeshAxes& mesh_axes) {
    const Values operands = LookupAll(op.operands);
    const auto [indices, is_own] = Localise(operands[1], source().type(GatherOp(op).table).shape[axis].size, mesh_axes);
    const Value rows = builder().Gather(operands[0], indices, axis);
    Bind(op.result(),
         Where(builder().Broadcast(is_own, rows.shape(), AxisRange(axis, axis + indices.rank())), rows, 0));
  }

  void AddToOwnRows(const Op& op, const MeshAxes& mesh_axes) {
    const Values operands = LookupAll(op.operands);
    const auto [indices, is_own] = Localise(operands[1], source().type(op.result()).shape[0].size, mesh_axes);
    const Value rows = Where(Along(Flatten(is_own), operands[2].shape(), 0), operands[2], 0);
    Bind(op.result(), builder().Scatter(operands[0], indices, rows, kAdd));
  }

  void Rewrite(OpId id) override {
    current_ = id;
    const Op& op = source().ops[id];
    const std::vector<Sharding>& wanted = shardings_.wanted[id.index];
    if (op.kind == kShard || op.kind == kMark) return Bind(op.result(), LookupAll(op.operands)[0]);
    if (op.kind == kGather && !wanted[0].axes[GatherOp(op).axis].empty()) {
      return LookUpOwnRows(op, GatherOp(op).axis, wanted[0].axes[GatherOp(op).axis]);
    }
    if (op.kind == kScatter && source().type(ScatterOp(op).indices).shape[1] == 1 && !wanted[0].axes[0].empty()) {
      return AddToOwnRows(op, wanted[0].axes[0]);
    }
    Rewriter::Rewrite(id);
  }

  // The next value of a weight that the model writes: in the sharding that the weight is stored in, and flattened.
  Value NextState(const StateWeight& weight, ValueId flat) {
    const ValueId like = weight.shaped.valid() ? weight.shaped : weight.parameter;
    const Type& type = source().type(like);
    result_.state.push_back({Tensor::Elided(type.dtype, *StaticExtents(type.shape)), Of(like)});
    const Op* op = source().definition(flat);
    const ValueId next = op != nullptr && op->kind == kReshape && source().type(flat) != type ? op->operands[0] : flat;
    if (source().type(next) == type) return Flatten(Reshard(next, Of(like)));
    return Flatten(Redistribute(Reshape(Reshard(flat, Sharding::Replicated(1)), type.shape),
                                Sharding::Replicated(type.rank()), Of(like), mesh(), rank_));
  }

  // Rewrites the entry's `return`. Results are made whole, and state stays sharded.
  void Leave(OpId id) {
    current_ = id;
    const std::vector<ValueId>& operands = source().ops[id].operands;
    Values results;
    for (const ValueId result : std::span(operands).first(operands.size() - shardings_.state.size())) {
      const Op* maker = source().definition(result);
      builder().set_origin(maker != nullptr ? maker->origin : OriginId{});
      const Value reduced = Reshard(result, Of(result).Reduced());
      results.push_back(Redistribute(reduced, Of(result).Reduced(), Sharding::Replicated(reduced.rank()), mesh(), rank_,
                                     {.delivers = true}));
    }
    for (const StateWeight& weight : shardings_.state) results.push_back(NextState(weight, operands[results.size()]));
    builder().module().functions[Module::kEntry].results = Patterns(results);
    builder().Return(results);
  }

  ValueShardings shardings_;
  Partitioned result_;
  std::vector<RegionId> parents_;  // By region.
  std::vector<RegionId> regions_;  // By op: the region that holds it.
  OpId current_;
  Value rank_;
  std::map<std::pair<ValueId, Sharding>, std::pair<Value, RegionId>> resharded_;
};

}  // namespace

Module Partitioned::ForRank(int64_t rank) const {
  Module own = module;
  for (const ValueId id : own.weights) {
    ValueInfo& weight = own.values[id];
    if (weight.name == kRankName) weight.literal = {Tensor::IntegerScalar(DType::kI64, rank)};
    if (const auto part = weights.find(weight.name); part != weights.end()) {
      weight.literal = {SliceFor(part->second.whole, part->second.sharding, mesh, rank)};
    }
  }
  return own;
}

Partitioned Partition(const Module& module, const Mesh& mesh) { return Partitioner(module, mesh).Build(); }

Module GatherResults(const Module& module, const std::vector<Sharding>& shardings, const Mesh& mesh) {
  Wrapper wrapper(module);
  Values results = wrapper.Call(wrapper.CopyInputs());
  for (size_t i = 0; i < results.size(); ++i) {
    if (std::ssize(shardings[i].axes) > results[i].rank()) results[i] = Unsqueeze(results[i], 0);
    results[i] = Redistribute(results[i], shardings[i], Sharding::Replicated(results[i].rank()), mesh, {});
  }
  return wrapper.Finish(results);
}

}  // namespace fgc
