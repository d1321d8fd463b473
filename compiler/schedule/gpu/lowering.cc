#include "compiler/schedule/gpu/lowering.h"

#include <algorithm>
#include <utility>

namespace fgc::gpu {
namespace {

constexpr MatrixUnit::Kind kInstruction = MatrixUnit::Kind::kInstruction;

// An instruction must not straddle two blocks, and must take both halves of a block of nibbles.
bool HasTilesForBlocks(const Contraction& contraction, const Target& target) {
  const MatrixUnit* unit = FindMatrixUnit(target, kInstruction, DType::kI8, DType::kU8, DType::kI32);
  const Dim terms = contraction.lhs.value.dim(-1);
  return unit != nullptr && (terms == unit->k || (terms == 2 * unit->k && !contraction.has_nibbles));
}

// Gives the operands the types that they had before they were widened, if the target has a unit for those.
void Narrow(Contraction& contraction, const Target& target) {
  Contraction narrow = contraction;
  narrow.lhs.value = Unwidened(contraction.lhs.value);
  narrow.rhs.value = Unwidened(contraction.rhs.value);
  if (narrow.FindUnit(target, kInstruction) != nullptr) contraction = narrow;
}

// With the summed axes last, a warp reads one row of the weights for each result.
Value SumByWarps(Contraction contraction, bool is_batched) {
  const LabelRoles roles = contraction.roles();
  for (const auto& [factor, lines] :
       {std::pair(&contraction.lhs, roles.rows), std::pair(&contraction.rhs, roles.columns)}) {
    if (!factor->is_precomputable) continue;
    factor->value = Unwidened(factor->value);
    if (!is_batched) factor->Reorder({roles.batch, lines, roles.summed});
  }
  return contraction.MultiplyAndSum();
}

// A weight that already lies so is left alone, since a tied embedding table would otherwise be stored twice.
void StoreInOrder(Factor& weight, std::initializer_list<Ints> groups) {
  Builder& b = weight.value.builder();
  weight.Reorder(groups);
  const auto moves = [&](OpId view) { return b.module().ops[view].kind != OpKind::kReshape; };
  if (std::ranges::any_of(b.module().ViewChain(weight.value.id()), moves)) weight.value = b.Materialize(weight.value);
}

}  // namespace

Value LowerContraction(Contraction contraction, const Policy& policy) {
  constexpr double kFewestLines = 4;  // Fewer rows or columns would leave most of a tile empty.
  const Target& target = policy.target();
  if (contraction.scales && HasTilesForBlocks(contraction, target)) return contraction.Emit();
  if (contraction.scales) contraction = contraction.Dequantized();
  Factor& lhs = contraction.lhs;
  Factor& rhs = contraction.rhs;
  if (std::ranges::count(contraction.roles().rows, contraction.rank - 1) > 0) std::swap(lhs, rhs);
  Narrow(contraction, target);
  const LabelRoles roles = contraction.roles();
  const auto size = [&](const Ints& labels) {
    double points = 1;
    for (const Dim dim : Pick(contraction.extents(), labels)) {
      points *= static_cast<double>(dim.is_static() ? dim.size : policy.guesses().extent);
    }
    return points;
  };
  const MatrixUnit* unit = contraction.FindUnit(target, kInstruction);
  if (unit == nullptr) return SumByWarps(contraction, size(roles.batch) != 1);
  // Tensor cores have time to spare, so their tiles suit even one row, if a large narrow matrix is to be read for it.
  const bool streams_matrix = ByteSize(unit->lhs) < 4 && size(roles.batch) == 1 && size(roles.rows) > 0 &&
                              std::min(size(roles.columns), size(roles.summed)) >= 2 * unit->k;
  if (!streams_matrix && (std::min(size(roles.rows), size(roles.columns)) < kFewestLines || size(roles.summed) <= 1)) {
    return SumByWarps(contraction, size(roles.batch) != 1);
  }
  // Tensor cores take a line's terms together. Otherwise a matrix can be read whichever way it lies, but a filter's
  // axes must be in the order of the sum.
  if (rhs.is_precomputable && unit->is_tensor_core()) {
    StoreInOrder(rhs, {roles.batch, roles.columns, roles.summed});
  } else if (rhs.is_precomputable && std::ranges::count_if(rhs.value.shape(), [](Dim dim) { return dim != 1; }) > 2) {
    StoreInOrder(rhs, {roles.batch, roles.summed, roles.columns});
  }
  return contraction.Emit();
}

Value LowerConvolution(Convolution convolution, const Policy& policy) {
  constexpr int64_t kFewestChannels = 8;  // With fewer, a pixel would not fill a wide load anyway.
  Value& input = convolution.input;
  Builder& b = input.builder();
  // A tile wants each pixel's channels side by side.
  const Value narrow = Unwidened(input);
  const Op* transpose = narrow.MadeBy(OpKind::kTranspose);
  if (transpose != nullptr && TransposeOp(*transpose).order.back() != input.rank() - 1 &&
      input.dim(-1).size / convolution.attrs.groups >= kFewestChannels) {
    input = b.Cast(b.Materialize(narrow), input.dtype());
  }
  return b.Reshape(LowerContraction(convolution.AsContraction(), policy), convolution.result);
}

}  // namespace fgc::gpu
