#include "compiler/schedule/host/geometry.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <span>
#include <utility>

#include "compiler/ir/core_ops.h"

namespace fgc::host {
namespace {

bool IsByte(DType dtype) { return dtype == DType::kU8 || dtype == DType::kI8; }
bool FillsLane(DType dtype) { return dtype == DType::kF32 || dtype == DType::kI32; }

// Whether a vector can hold the value, and make it if it is not read from memory. Bytes are only moved and cast.
bool FitsLane(const AccessFinder& finder, ValueId value) {
  const Module& module = finder.module();
  const DType dtype = module.type(value).dtype;
  if (!FillsLane(dtype) && dtype != DType::kBool && !IsHalf(dtype) && !IsByte(dtype)) return false;
  const Stage& stage = finder.stage();
  const Op& last = *module.definition(stage.domain());
  const bool combines = last.kind == OpKind::kReduce || (last.kind == OpKind::kScatter && ScatterOp(last).combiner);
  if (combines && IsByte(module.type(last.result()).dtype)) return false;
  if (value == stage.anchor) return true;
  if (value != stage.root && finder.stages().IsStored(value)) return true;
  const Op& op = *module.definition(value);
  if (!IsElementwise(op.kind) || op.kind == OpKind::kSelect) return op.kind != OpKind::kIota || !IsByte(dtype);
  const DType from = module.type(op.operands[0]).dtype;
  if (op.kind == OpKind::kCast && IsByte(dtype)) return from == DType::kF32;
  return !IsByte(from) || (op.kind == OpKind::kCast && FillsLane(dtype));
}

// `probe` gives the accesses at an index into `extents`. If `stores`, the first of them is a store, which a vector
// cannot make lane by lane.
InnerLoops FindInnerLoops(const AccessFinder& finder, const Index& extents, bool stores,
                          absl::FunctionRef<Accesses(const Index&)> probe) {
  Indexer& indexer = finder.indexer();
  InnerLoops loops{{extents.size()}};
  for (size_t first = extents.size(); first-- > 0;) {
    if (extents[first] == 1) continue;
    InnerLoop loop{first, Product(std::span(extents).subspan(first))};
    loop.variable = indexer.Variable(loop.extent);
    const Accesses accesses =
        probe(CompleteIndex(indexer.Variables(std::span(extents).first(first)), extents, loop, indexer));
    const Symbol variable = SymbolOf(loop.variable);
    const auto stride = [&](const Access& access) { return indexer.Stride(access.offset, variable); };
    const bool crosses_margins = std::ranges::any_of(
        accesses.margins, [&](const Polynomial& margin) { return indexer.DependsOn(margin, variable); });
    const auto has_stride = [&](const Access& access) { return stride(access).has_value(); };
    if (loops.size() > 1 && (crosses_margins || !std::ranges::all_of(accesses.memory, has_stride))) break;

    for (const Access& access : accesses.memory) {
      if (stride(access) == 1 && !(crosses_margins && access.guarded)) {
        ++loop.adjacent;
      } else if (stride(access) != 0) {
        ++loop.scattered;
      }
    }
    loop.has_transcendental = accesses.has_transcendental;
    loop.can_vectorise = CanVectorise(finder, accesses, loop.variable) && (!stores || stride(accesses.memory[0]) == 1);
    loops.push_back(std::move(loop));
  }
  return loops;
}

Ints Without(Ints axes, const Ints& removed) {
  std::erase_if(axes, [&](int64_t axis) { return std::ranges::count(removed, axis) > 0; });
  return axes;
}

}  // namespace

Polynomial CountRows(const Kernel::Part& part, Indexer& indexer) {
  return Product(Pick(indexer.Extents(part.stage->domain()), part.row_axes));
}

Row RowAt(const Kernel::Part& part, const Polynomial& number, Indexer& indexer) {
  return {part.row_axes, indexer.Delinearize(number, Pick(indexer.Extents(part.stage->domain()), part.row_axes))};
}

Index CompleteIndex(Index outer, const Index& extents, const InnerLoop& inner, Indexer& indexer) {
  std::ranges::move(indexer.Delinearize(inner.variable, std::span(extents).subspan(inner.first_axis)),
                    std::back_inserter(outer));
  return outer;
}

bool CanVectorise(const AccessFinder& finder, const Accesses& accesses, const Polynomial& variable) {
  const auto varies = [&](const Polynomial& part) { return finder.indexer().DependsOn(part, SymbolOf(variable)); };
  return variable != 0 && std::ranges::all_of(accesses.values, [&](const auto& visited) {
           return FitsLane(finder, visited.first) || std::ranges::none_of(visited.second, varies);
         });
}

CopyNest::CopyNest(const AccessFinder& finder, const ElementCopy& given, const Row& row)
    : finder(finder), row(row), copy(row.axes.empty() ? PeelReshapes(finder, given) : given) {
  const Index all = finder.indexer().Extents(copy.value);
  if (Product(all) == 0) return;
  extents = row.Rest(all);
  inner_loops = FindInnerLoops(finder, extents, true, [&](const Index& rest) { return AccessesAt(rest); });
}

Accesses CopyNest::AccessesAt(const Index& rest) const {
  const Index index = row.With(rest);
  Accesses accesses = finder.OfElement(copy.value, index);
  accesses.memory.insert(accesses.memory.begin(), {finder.stage().root, copy.destination(index)});
  return accesses;
}

ReductionNest::ReductionNest(const AccessFinder& finder, const Row& row)
    : summed(finder.Summed()), kept(row.Rest(finder.indexer().Extents(finder.stage().anchor))) {
  if (Product(kept) == 0) return;
  const Index any_term = finder.indexer().Variables(summed);
  across =
      FindInnerLoops(finder, kept, true, [&](const Index& rest) { return finder.OfPoint(row.With(rest), any_term); });
  const Index any_result = row.With(finder.indexer().Variables(kept));
  along =
      FindInnerLoops(finder, summed, false, [&](const Index& term) { return finder.OfOperand(0, any_result, term); });
}

Gemm::Gemm(const AccessFinder& finder, const Row& row, const MatrixUnit& unit)
    : finder(finder),
      op(*finder.module().definition(finder.stage().anchor)),
      panel_columns(unit.panel_columns),
      panel_step(unit.panel_columns * unit.k),
      step_terms(ContractOp(op).has_nibbles ? 2 * unit.k : unit.k),
      extents(finder.indexer().Extents(op.result())),
      roles(Roles(finder.module(), op)),
      batch_axes(Without(roles.batch, row.axes)),
      row_axes(Without(roles.rows, row.axes)),
      rows(Product(Pick(extents, row_axes))),
      outer(row.With(Index(extents.size() - row.axes.size()))) {}

Index Gemm::At(const Polynomial& row, const Polynomial& column) const {
  Index index = outer;
  const Index parts = finder.indexer().Delinearize(row, Pick(extents, row_axes));
  for (size_t i = 0; i < parts.size(); ++i) index[row_axes[i]] = parts[i];
  index.back() = column;
  return index;
}

Polynomial Gemm::StartOf(int operand, const Index& index) const {
  const Index first_term(finder.Summed().size());
  return finder.indexer().ViewedOffset(op.operands[operand], finder.OperandIndex(operand, index, first_term));
}

std::vector<SumLoop> Gemm::SumLoops() const {
  Indexer& indexer = finder.indexer();
  const ContractOp contract(op);
  if (contract.is_block_scaled()) return {{depth(), step_terms, panel_step}};
  const Ints order = contract.panels.value_or(roles.summed);
  Index counts = finder.Summed();
  const Index terms = indexer.Variables(counts);
  const Index anywhere = At(indexer.Variable(rows), 0);
  const Polynomial lhs = indexer.ViewedOffset(contract.lhs, finder.OperandIndex(0, anywhere, terms));
  const Polynomial rhs =
      contract.panels ? 0 : indexer.ViewedOffset(contract.rhs, finder.OperandIndex(1, anywhere, terms));
  std::vector<SumLoop> loops;  // Innermost first, until the end.
  Polynomial packed_stride = panel_step;
  for (const int64_t label : order | std::views::reverse) {
    const size_t axis = label - extents.size();
    const int64_t taken = label == order.back() ? step_terms : 1;
    counts[axis] = counts[axis].Split(taken).first;
    if (counts[axis] == 1) continue;
    const Symbol term = SymbolOf(terms[axis]);
    const std::optional<Polynomial> lhs_stride = indexer.Stride(lhs * taken, term);
    const std::optional<Polynomial> rhs_stride = contract.panels ? packed_stride : indexer.Stride(rhs, term);
    if (!lhs_stride || !rhs_stride) return {};
    packed_stride = packed_stride * counts[axis];
    SumLoop* inner = loops.empty() ? nullptr : &loops.back();
    if (inner != nullptr && *lhs_stride == inner->lhs_stride * inner->count &&
        *rhs_stride == inner->rhs_stride * inner->count) {
      inner->count = inner->count * counts[axis];
    } else {
      loops.push_back({counts[axis], *lhs_stride, *rhs_stride});
    }
  }
  if (loops.empty()) loops.push_back({1, 0, 0});
  std::ranges::reverse(loops);
  return loops;
}

RowRun Gemm::FindRowRun() const {
  Indexer& indexer = finder.indexer();
  const Polynomial row = indexer.Variable(rows);
  if (row == 0 || indexer.Stride(StartOf(0, At(row, 0)), SymbolOf(row))) return {};
  const Index index = indexer.Variables(extents);
  const int64_t inner =
      *std::ranges::find_if(row_axes | std::views::reverse, [&](int64_t axis) { return extents[axis] != 1; });
  const std::optional<Polynomial> stride = indexer.Stride(StartOf(0, index), SymbolOf(index[inner]));
  if (!stride || !stride->constant() || !extents[inner].constant()) return {};
  return {*extents[inner].constant(), *stride->constant()};
}

bool Gemm::CanVectoriseEpilogue(const Index& index, const Polynomial& column) const {
  return CanVectorise(finder, finder.OfElement(finder.stage().root, finder.RootIndex(index)), column);
}

}  // namespace fgc::host
