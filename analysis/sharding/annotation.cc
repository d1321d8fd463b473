#include "analysis/sharding/annotation.h"

#include <algorithm>
#include <functional>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/rewriter.h"
#include "compiler/partition/propagation.h"
#include "compiler/passes/simplify.h"

namespace fgc::sharding {
namespace {

// Puts another annotation in place of each mark, or drops it if there is none.
class Remarker : public Rewriter {
 public:
  using Decision = std::function<std::optional<Op>(const Op&)>;

  Remarker(const Module& module, Decision decide, const Mesh* rows_over = nullptr)
      : Rewriter(module), decide_(std::move(decide)), rows_over_(rows_over) {}

 private:
  void SplitInputs(const Mesh& mesh) {
    const std::vector<ValueId>& parameters = source().body(Module::kEntry).parameters;
    builder().set_origin({});
    for (const ValueId input : std::span(parameters).first(parameters.size() - source().interface.state.size())) {
      const Value x = Lookup(input);
      Sharding layout = Sharding::Whole(x.rank());
      for (int64_t digit = 0; x.rank() > 0 && x.dim(0).size > 0 && digit < mesh.digits(); ++digit) {
        if (x.dim(0).size % (mesh.Count(layout.axes[0]) * mesh.base(digit)) == 0) layout.axes[0].push_back(digit);
      }
      if (layout.is_split()) {
        Bind(input,
             builder().Emit(MakeOp(OpKind::kShard, ShardAttrs{.to = layout.axes, .from = layout.axes, .reads = true}),
                            {x}, x.type()));
      }
    }
  }

  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (rows_over_ != nullptr) SplitInputs(*std::exchange(rows_over_, nullptr));
    builder().set_origin(op.origin);
    if (!IsMark(op)) return Rewriter::Rewrite(id);
    const Value x = Lookup(op.operands[0]);
    const std::optional<Op> replacement = decide_(op);
    Bind(op.result(), replacement ? builder().Emit(*replacement, {x}, x.type()) : x);
  }

  Decision decide_;
  const Mesh* rows_over_;
};

class Placer {
 public:
  Placer(const Module& module, const std::vector<Operation>& operations,
         const std::vector<std::optional<Split>>& splits, const Mesh& mesh, bool splits_weights)
      : module_(module),
        operations_(operations),
        wanted_(splits),
        mesh_(mesh),
        splits_weights_(splits_weights),
        digits_(operations.size()) {
    for (size_t which = 0; which < operations.size(); ++which) {
      numbers_[operations[which].use] = which;
      digits_[which].resize(operations[which].dimensions.size());
    }
    Propagate(module, mesh, [&](OpId mark, const std::vector<Sharding>& layouts) { return Ask(mark, layouts); });
  }

  std::vector<Split> Splits() const {
    std::vector<Split> splits;
    for (const std::vector<Ints>& digits : digits_) splits.push_back(Sharding{digits}.Slices(mesh_));
    return splits;
  }

  std::optional<Op> ShardFor(const Op& mark) const {
    const auto found = decided_.find({mark.origin, MarkOp(mark).port});
    return found != decided_.end() ? found->second : std::nullopt;
  }

 private:
  // Digits stay where they arrive, as far as the counts allow, starting with the operand that would cost most to move.
  void Deal(size_t which, const std::vector<Sharding>& layouts) {
    const Operation& operation = operations_[which];
    std::vector<Ints>& digits = digits_[which] = std::vector<Ints>(operation.dimensions.size());
    std::set<int64_t> taken;
    const auto take = [&](int64_t dimension, int64_t digit) {
      const Dimension& facts = operation.dimensions[dimension];
      const int64_t most = wanted_[which]                               ? (*wanted_[which])[dimension]
                           : facts.freedom == Dimension::Freedom::kFree ? facts.extent
                                                                        : 1;
      const bool fits = most % (mesh_.Count(digits[dimension]) * mesh_.base(digit)) == 0 && taken.insert(digit).second;
      if (fits) digits[dimension].push_back(digit);
      return fits;
    };
    std::vector<Port> ports = operation.operands;
    std::erase_if(ports, [](const Port& port) { return !port.mark.valid(); });
    std::ranges::stable_sort(ports, std::greater<>(),
                             [](const Port& port) { return std::pair(port.weight.valid(), ByteCount(port.type)); });
    for (const Port& port : ports) {
      for (size_t axis = 0; const int64_t dimension : port.dimensions) {
        const Ints& arriving = layouts[module_.ops[port.mark].operands[0].index].axes[axis++];
        auto [mine, next] = std::ranges::mismatch(digits[dimension], arriving);
        for (const bool extends = mine == digits[dimension].end();
             extends && next != arriving.end() && take(dimension, *next);) {
          ++next;
        }
      }
    }
    for (int64_t dimension = 0; wanted_[which] && dimension < std::ssize(digits); ++dimension) {
      for (const int64_t digit : Axes(mesh_.digits())) take(dimension, digit);
    }
  }

  Request Ask(OpId id, const std::vector<Sharding>& layouts) {
    const Op& mark = module_.ops[id];
    if (!IsMark(mark)) return {.to = {ShardOp(mark).to}};
    const Sharding arriving = layouts[mark.operands[0].index].Settled();
    const size_t which = numbers_.at(mark.origin);
    const std::vector<Port>& ports = operations_[which].operands;
    const auto port = std::ranges::find(ports, id, &Port::mark);
    if (port == ports.end()) return {arriving};
    if (std::none_of(ports.begin(), port, [](const Port& earlier) { return earlier.mark.valid(); })) {
      Deal(which, layouts);
    }
    const Request request{
        {Pick(digits_[which], port->dimensions)},
        splits_weights_ && port->weight.valid() && keepers_.try_emplace(port->weight, id).first->second == id};
    std::optional<Op>& shard = decided_[{mark.origin, MarkOp(mark).port}] = std::nullopt;
    // Or a written weight would be kept as its update leaves it.
    const bool pins = request.stores && module_.values[port->weight].kind != ValueInfo::Kind::kWeight;
    if (request.to == arriving && !pins) return request;
    shard = MakeOp(OpKind::kShard,
                   ShardAttrs{request.to.axes, (request.stores ? request.to : arriving).axes, request.stores});
    return request;
  }

  const Module& module_;
  const std::vector<Operation>& operations_;
  const std::vector<std::optional<Split>>& wanted_;
  const Mesh& mesh_;
  bool splits_weights_;
  std::map<OriginId, size_t> numbers_;
  std::vector<std::vector<Ints>> digits_;  // Of each dimension of each operation.
  std::map<ValueId, OpId> keepers_;
  std::map<std::pair<OriginId, int64_t>, std::optional<Op>> decided_;
};

}  // namespace

Module PrepareMarks(const Module& lowered, const std::set<OriginId>& idle, const Options& options) {
  const Mesh mesh(options.devices);
  const auto decide = [&](const Op& mark) { return idle.contains(mark.origin) ? std::nullopt : std::optional(mark); };
  return Simplify(Remarker(lowered, decide, options.full_batch ? nullptr : &mesh).Run());
}

Annotated Annotate(const Module& marked, const Module& expanded, const std::vector<Operation>& operations,
                   const std::vector<std::optional<Split>>& splits, int64_t devices, bool splits_weights) {
  const Mesh mesh(devices);
  const Placer placer(expanded, operations, splits, mesh, splits_weights);
  return {Simplify(Remarker(marked, [&](const Op& mark) { return placer.ShardFor(mark); }).Run()), placer.Splits()};
}

}  // namespace fgc::sharding
