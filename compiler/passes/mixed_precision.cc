#include "compiler/passes/mixed_precision.h"

#include <algorithm>
#include <array>
#include <map>

#include "compiler/ir/rewriter.h"
#include "compiler/passes/boundaries.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/traits.h"

namespace fgc {
namespace {

using enum OpKind;
using enum PrecisionOptions::Level;

// The classes of cells that MindSpore's white list has beside primitives. All that runs inside one prefers halves.
constexpr auto kCellsThatPreferHalf =
    std::to_array<std::string_view>({"Conv1d", "Conv2d", "Conv3d", "Conv1dTranspose", "Conv2dTranspose",
                                     "Conv3dTranspose", "LSTMCell", "RNNCell", "GRUCell"});

template <typename Names>
bool IsListed(const Origin& origin, const Names& names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return origin.IsNamed(name); });
}

// A cell that has the name of a primitive, such as nn.Dense or nn.LogSoftmax, is treated as that primitive is.
bool IsOfKind(const Origin& origin, PrimitiveTrait trait) { return IsListed(origin, PrimitivesWith(trait)); }

class PrecisionMixer : public Rewriter {
 public:
  PrecisionMixer(const Module& module, const PrecisionOptions& options)
      : Rewriter(module), options_(options), results_(FindPrimitiveResults(module)), rounded_(module.values.size()) {}

 private:
  bool IsFloat32(ValueId value) const { return source().type(value).dtype == DType::kF32; }
  bool IsConstant(ValueId value) const {
    return source().values[source().Viewed(value)].kind == ValueInfo::Kind::kConstant;
  }

  // Whether some operand has been rounded, and every other float32 operand is a constant.
  bool TakesOnlyHalves(const Op& op) const {
    const auto is_rounded = [&](ValueId operand) { return rounded_[operand.index]; };
    return std::ranges::any_of(op.operands, is_rounded) && std::ranges::all_of(op.operands, [&](ValueId operand) {
             return !IsFloat32(operand) || IsConstant(operand) || is_rounded(operand);
           });
  }

  bool ChoosesHalf(const Op& op) const {
    const Origin origin = source().origin(op);
    if (origin.primitive.empty() || IsListed(origin, options_.in_float32)) return false;
    if (IsListed(origin, options_.in_half)) return true;
    if (options_.level == kO0) return false;
    if (IsOfKind(origin, PrimitiveTrait::kBatchNorm)) return !options_.keeps_batch_norm.value_or(options_.level != kO3);
    if (IsOfKind(origin, PrimitiveTrait::kLayerNorm)) return options_.level == kO3 && options_.keeps_batch_norm != true;
    if (options_.level == kO2 || options_.level == kO3) return true;
    if (IsOfKind(origin, PrimitiveTrait::kPrefersHalf) || IsListed(origin, kCellsThatPreferHalf)) return true;
    if (options_.level == kO1) return origin.primitive == prim::kRelu;
    return !IsOfKind(origin, PrimitiveTrait::kNeedsFloat32) && TakesOnlyHalves(op);
  }

  // A primitive's first op decides for all of them.
  bool RunsInHalf(const Op& op) {
    const auto [choice, is_new] = halves_.try_emplace(op.origin);
    if (is_new) choice->second = ChoosesHalf(op);
    return choice->second;
  }

  // Whether a value that enters or leaves a primitive is rounded to half precision. Constants are not, or a guard such
  // as 1e-9 would become zero. Nor are a batch norm's vectors, which hold its running statistics.
  bool Rounds(const Op& op, ValueId value) const {
    return IsFloat32(value) && !IsConstant(value) &&
           (source().type(source().Viewed(value)).rank() > 1 ||
            !IsBatchNormOrGradient(source().origins[op.origin].primitive));
  }

  Value Rounded(Value x) { return builder().Cast(builder().Cast(x, options_.half), DType::kF32); }

  // Contractions and convolutions take real halves. Other ops still compute in float32, and values are rounded only
  // where they enter or leave their primitive.
  void Rewrite(OpId id) override {
    const Op& op = source().ops[id];
    if (IsIndexMap(op.kind)) rounded_[op.result().index] = TakesOnlyHalves(op);
    if (!Computes(op) || !RunsInHalf(op)) return Rewriter::Rewrite(id);
    Builder& b = builder();
    const bool multiplies = (op.kind == kContract || op.kind == kConvolution) && IsFloat32(op.result());
    Values operands;
    for (const ValueId operand : op.operands) {
      const Value x = Lookup(operand);
      const bool arrives = ComesFromOutside(source(), op, operand) && Rounds(op, operand) && !rounded_[operand.index];
      if (multiplies) {
        operands.push_back(Narrowed(x));
      } else {
        operands.push_back(arrives ? Rounded(x) : x);
      }
    }
    Type type = MapType(op.result());
    if (multiplies) type.dtype = options_.half;
    const Value y = b.Cast(b.Emit(op, operands, type), source().type(op.result()).dtype);
    const bool leaves = results_[op.result().index] && Rounds(op, op.result());
    rounded_[op.result().index] = leaves;
    Bind(op.result(), leaves ? Rounded(y) : y);
  }

  // Casts an operand of a contraction or a convolution to half precision. The cast goes before any padding, because the
  // convolution's gradient looks for the padding right next to it.
  Value Narrowed(Value x) {
    if (x.MadeBy(kPad) == nullptr) return builder().Cast(x, options_.half);
    Values operands = builder().Wrap(x.MadeBy(kPad)->operands);
    // The input and the fill.
    for (Value& operand : std::span(operands).first(2)) operand = builder().Cast(operand, options_.half);
    return builder().Emit({kPad}, operands, {options_.half, x.shape()});
  }

  const PrecisionOptions& options_;
  std::vector<bool> results_;
  std::vector<bool> rounded_;
  std::map<OriginId, bool> halves_;
};

}  // namespace

Checked<Module> MixPrecision(const Module& module, const PrecisionOptions& options) {
  FGC_TRY(RequireNames(module, options.in_half));
  FGC_TRY(RequireNames(module, options.in_float32));
  return PrecisionMixer(module, options).Run();
}

}  // namespace fgc
