// Contractions and convolutions while LowerContractions is putting them into a target's form.
#pragma once

#include <optional>

#include "compiler/ir/builder.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/schedule/target.h"

namespace fgc {

// An operand, with the label of each of its axes; see ContractAttrs.
struct Factor {
  Value value;
  Ints labels;
  bool is_precomputable = false;  // It depends on the weights alone, so laying it out anew costs a call nothing.

  Shape Extents(const Ints& wanted) const { return Pick(value.shape(), AxesOfLabels(labels, {wanted})); }
  // Transposes it, so that its axes are in the order of these groups of labels.
  void Reorder(std::initializer_list<Ints> groups);
};

// Whether the value is a view of a convolution's windows.
bool IsWindows(Value value);
// What the value was before a cast widened it from a half or a byte, or else the value itself.
Value Unwidened(Value value);

// The target's best instruction for a `contract` op, or null.
const MatrixUnit* InstructionFor(const Module& module, const Op& op, const Target& target);

struct Contraction {
  Factor lhs;
  Factor rhs;
  int rank = 0;  // Of the result.
  DType accumulator = DType::kF32;
  std::optional<BlockScales<Value>> scales;
  bool has_nibbles = false;

  LabelRoles roles() const { return Roles(lhs.labels, rhs.labels, rank); }
  Shape extents() const { return LabelExtents(lhs.value.shape(), lhs.labels, rhs.value.shape(), rhs.labels); }
  // The target's unit for these types, or null.
  const MatrixUnit* FindUnit(const Target& target, MatrixUnit::Kind kind) const {
    return FindMatrixUnit(target, kind, lhs.value.dtype(), rhs.value.dtype(), accumulator);
  }
  // Axis i of the result becomes what axis `order[i]` was.
  void Transpose(const Ints& order);

  // Builds the op, with a result of the accumulator's type. It fills in the labels and the accumulator of `attrs`.
  Value Emit(ContractAttrs attrs = {}) const;
  // Builds an elementwise multiplication and a reduction in its place.
  Value MultiplyAndSum() const;
  // Of a block-scaled one: the same product, of operands that have been widened and multiplied by their scales.
  Contraction Dequantized() const;
};

struct Convolution {
  Value input;
  Factor filter;  // It has no labels yet.
  ConvolutionAttrs attrs;
  Shape result;
  bool is_precomputable = false;  // Both operands are.
  DType accumulator = input.dtype();

  // As an implicit GEMM: a contraction over a view of the input's windows, which is never stored. Its result is
  // [batch, windows..., group, output of the group].
  Contraction AsContraction() const;
};

}  // namespace fgc
