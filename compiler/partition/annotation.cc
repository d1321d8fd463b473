#include "compiler/partition/annotation.h"

#include <algorithm>
#include <functional>
#include <map>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/propagation.h"

namespace fgc::sharding {
namespace {

// Replaces each mark with the annotation that `decide` gives for it, or drops it if there is none. With `rows_over`, it
// also splits the first axis of each input over that mesh.
class MarkReplacer : public Rewriter {
 public:
  using Decision = std::function<std::optional<Op>(const Op&)>;

  MarkReplacer(const Module& module, Decision decide, const Mesh* rows_over = nullptr)
      : Rewriter(module), decide_(std::move(decide)), rows_over_(rows_over) {}

 private:
  void SplitInputs(const Mesh& mesh) {
    const std::vector<ValueId>& parameters = source().body(Module::kEntry).parameters;
    builder().set_origin({});
    for (const ValueId input : std::span(parameters).first(parameters.size() - source().interface.state.size())) {
      const Value x = Lookup(input);
      Sharding sharding = Sharding::Replicated(x.rank());
      for (int64_t mesh_axis = 0; x.rank() > 0 && x.dim(0).size > 0 && mesh_axis < mesh.axis_count(); ++mesh_axis) {
        if (x.dim(0).size % (mesh.Count(sharding.axes[0]) * mesh.size(mesh_axis)) == 0) {
          sharding.axes[0].push_back(mesh_axis);
        }
      }
      if (sharding.is_split()) {
        Bind(input, builder().Emit(
                        MakeOp(OpKind::kShard, ShardAttrs{.to = sharding.axes, .from = sharding.axes, .reads = true}),
                        {x}, x.type()));
      }
    }
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (rows_over_ != nullptr) SplitInputs(*std::exchange(rows_over_, nullptr));
    builder().set_origin(op.origin);
    if (op.kind != OpKind::kMark) return Rewriter::Rewrite(id);
    const Value x = Lookup(op.operands[0]);
    const std::optional<Op> replacement = decide_(op);
    Bind(op.result(), replacement ? builder().Emit(*replacement, {x}, x.type()) : x);
  }

  Decision decide_;
  const Mesh* rows_over_;
};

// Runs propagation, and picks each operation's mesh axes when propagation reaches its first mark.
class MeshAxisChooser {
 public:
  MeshAxisChooser(const Module& module, const std::vector<Operation>& operations, const WantedSlices& slices,
                  const Mesh& mesh, bool splits_weights)
      : module_(module),
        operations_(operations),
        wanted_(slices),
        mesh_(mesh),
        splits_weights_(splits_weights),
        mesh_axes_(operations.size()) {
    for (size_t which = 0; which < operations.size(); ++which) {
      numbers_[operations[which].use] = which;
      mesh_axes_[which].resize(operations[which].factors.size());
    }
    Propagate(module, mesh,
              [&](OpId mark, const std::vector<Sharding>& shardings) { return Constrain(mark, shardings); });
  }

  std::vector<SliceCounts> Slices() const {
    std::vector<SliceCounts> slices;
    for (const std::vector<MeshAxes>& mesh_axes : mesh_axes_) slices.push_back(Sharding{mesh_axes}.Slices(mesh_));
    return slices;
  }

  std::optional<Op> ShardFor(const Op& mark) const {
    const auto found = decided_.find({mark.origin, MarkOp(mark).port});
    return found != decided_.end() ? found->second : std::nullopt;
  }

 private:
  // The count of slices that a factor's mesh axes must divide: the strategy's, or else as many as the factor allows.
  int64_t MostSlices(size_t which, int64_t factor) const {
    if (wanted_[which]) return (*wanted_[which])[factor];
    const Factor& facts = operations_[which].factors[factor];
    return facts.splitting == Factor::Splitting::kFree ? facts.extent : 1;
  }

  // Each factor keeps the mesh axes that the operands arrive with, as far as its count of slices allows. The operand
  // that would cost most to move goes first. Unused mesh axes then make up what a strategy still lacks.
  void ChooseMeshAxes(size_t which, const std::vector<Sharding>& shardings) {
    const Operation& operation = operations_[which];
    std::vector<MeshAxes>& mesh_axes = mesh_axes_[which] = std::vector<Ints>(operation.factors.size());
    std::set<int64_t> taken;
    const auto take = [&](int64_t factor, int64_t mesh_axis) {
      const int64_t most = MostSlices(which, factor);
      const bool fits =
          most % (mesh_.Count(mesh_axes[factor]) * mesh_.size(mesh_axis)) == 0 && taken.insert(mesh_axis).second;
      if (fits) mesh_axes[factor].push_back(mesh_axis);
      return fits;
    };
    std::vector<Port> ports = operation.operands;
    std::erase_if(ports, [](const Port& port) { return !port.mark.valid(); });
    std::ranges::stable_sort(ports, std::greater<>(),
                             [](const Port& port) { return std::pair(port.weight.valid(), ByteCount(port.type)); });
    for (const Port& port : ports) {
      for (size_t axis = 0; const int64_t factor : port.factors) {
        const Ints& arriving = shardings[module_.ops[port.mark].operands[0].index].axes[axis++];
        auto [mine, next] = std::ranges::mismatch(mesh_axes[factor], arriving);
        for (const bool extends = mine == mesh_axes[factor].end();
             extends && next != arriving.end() && take(factor, *next);) {
          ++next;
        }
      }
    }
    for (int64_t factor = 0; wanted_[which] && factor < std::ssize(mesh_axes); ++factor) {
      for (const int64_t mesh_axis : Axes(mesh_.axis_count())) take(factor, mesh_axis);
    }
  }

  // Gives the sharding that the operation wants at one of its marks, and records the `shard` op that this needs.
  ShardingConstraint Constrain(OpId id, const std::vector<Sharding>& shardings) {
    const Op& mark = module_.ops[id];
    if (mark.kind != OpKind::kMark) return {.to = {ShardOp(mark).to}};
    const Sharding arriving = shardings[mark.operands[0].index].Reduced();
    const size_t which = numbers_.at(mark.origin);
    const std::vector<Port>& ports = operations_[which].operands;
    const auto port = std::ranges::find(ports, id, &Port::mark);
    if (port == ports.end()) return {arriving};
    if (std::none_of(ports.begin(), port, [](const Port& earlier) { return earlier.mark.valid(); })) {
      ChooseMeshAxes(which, shardings);
    }
    const ShardingConstraint constraint{
        {Pick(mesh_axes_[which], port->factors)},
        splits_weights_ && port->weight.valid() && first_users_.try_emplace(port->weight, id).first->second == id};
    std::optional<Op>& shard = decided_[{mark.origin, MarkOp(mark).port}] = std::nullopt;
    // A weight that the model writes needs a `shard` op even if it already arrives as wanted. Without one, propagation
    // would store it in whatever sharding its next value has.
    const bool pins = constraint.stores && module_.values[port->weight].kind != ValueInfo::Kind::kWeight;
    if (constraint.to == arriving && !pins) return constraint;
    shard = MakeOp(OpKind::kShard, ShardAttrs{constraint.to.axes, (constraint.stores ? constraint.to : arriving).axes,
                                              constraint.stores});
    return constraint;
  }

  const Module& module_;
  const std::vector<Operation>& operations_;
  const WantedSlices& wanted_;
  const Mesh& mesh_;
  bool splits_weights_;
  std::map<OriginId, size_t> numbers_;
  std::vector<std::vector<Ints>> mesh_axes_;  // Of each factor of each operation.
  std::map<ValueId, OpId> first_users_;
  std::map<std::pair<OriginId, int64_t>, std::optional<Op>> decided_;
};

}  // namespace

Module SelectMarks(const Module& lowered, const std::set<OriginId>& idle, const Mesh& mesh, bool full_batch) {
  const auto decide = [&](const Op& mark) { return idle.contains(mark.origin) ? std::nullopt : std::optional(mark); };
  return MarkReplacer(lowered, decide, full_batch ? nullptr : &mesh).Run();
}

Annotated AnnotateShardings(const MarkedModule& marked, const WantedSlices& wanted, const Mesh& mesh,
                            bool splits_weights) {
  const MeshAxisChooser chooser(marked.expanded, marked.operations, wanted, mesh, splits_weights);
  return {MarkReplacer(marked.module, [&](const Op& mark) { return chooser.ShardFor(mark); }).Run(), chooser.Slices()};
}

}  // namespace fgc::sharding
