// Python's arithmetic on numbers, and the bridges between numbers and tensors.
#include <array>

#include "compiler/math/mathematics.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

struct Arithmetic {
  enum class Style : uint8_t { kPlain, kCompares, kDivides, kDividesToFloat };

  std::string_view name;
  Value (*compute)(Value, Value);
  Style style = Style::kPlain;
  // Keeps track of extents that pass through the operator.
  Extent (*symbolic)(const Extent&, const Extent&) = nullptr;
  const char* signature = "x, y";

  bool divides() const { return style == Style::kDivides || style == Style::kDividesToFloat; }

  DType OperandType(const Call& call) const {
    const bool real = style == Style::kDividesToFloat || IsFloat(call["x"].dtype()) || IsFloat(call["y"].dtype());
    return real ? DType::kF32 : DType::kI64;
  }

  Checked<Abstract> Infer(const Call& call) const;
  Values Lower(const LoweringCall& call) const;
};

// Runs a lowering's arithmetic on constants, and gives the constant that it folds to.
Tensor FoldConstants(absl::FunctionRef<Value(Builder&)> build) {
  Module scratch{Dialect::kCore};
  Builder builder(scratch);
  builder.BeginFunction(scratch.AddFunction(""));
  return *build(builder).constant();
}

Value ConstantNumber(Builder& b, const Abstract& number, DType dtype) {
  if (const auto* real = number.Constant<Tensor>()) return b.Cast(b.Constant(*real), dtype);
  const auto* flag = number.Constant<bool>();
  return b.Cast(b.Index(flag != nullptr ? int64_t{*flag} : *number.Constant<int64_t>()), dtype);
}

Abstract AsNumber(const Tensor& scalar) {
  if (scalar.dtype() == DType::kBool) return Abstract::Of({scalar.Integer(0) != 0});
  return IsFloat(scalar.dtype()) ? Abstract::Of({scalar.Real(0)}) : Abstract::Integer(scalar.Integer(0));
}

Checked<Abstract> Arithmetic::Infer(const Call& call) const {
  for (const std::string_view operand : {"x", "y"}) {
    if (!call[operand].is(kNumber)) return call.WrongKind(operand, "a Python number");
  }
  const Abstract& x = call["x"];
  const Abstract& y = call["y"];
  const DType dtype = OperandType(call);
  // A division by zero is left for run time, since the path that it is on may never be taken.
  const auto divisor = [&](Builder& b) { return ConstantNumber(b, y, dtype); };
  if (x.literal() != nullptr && y.literal() != nullptr && (!divides() || FoldConstants(divisor).Real(0) != 0)) {
    return AsNumber(FoldConstants([&](Builder& b) { return compute(ConstantNumber(b, x, dtype), divisor(b)); }));
  }
  if (style == Style::kCompares) return Abstract::Number(DType::kBool);
  if (dtype == DType::kI64 && symbolic != nullptr) return Abstract::Integer(symbolic(x.integer(), y.integer()));
  return Abstract::Number(dtype);
}

Values Arithmetic::Lower(const LoweringCall& call) const {
  const Value y = call.value("y", OperandType(call));
  if (divides()) call.Require(NotEqual(y, 0), Code::kDivisionByZero, "divides by zero");
  return {compute(call.value("x", y.dtype()), y)};
}

using enum Arithmetic::Style;

constexpr auto kArithmetic = std::to_array<Arithmetic>({
    {"ScalarAdd", [](Value x, Value y) { return x + y; }, kPlain,
     [](const Extent& x, const Extent& y) { return x + y; }},
    {"ScalarSub", [](Value x, Value y) { return x - y; }, kPlain,
     [](const Extent& x, const Extent& y) { return x - y; }},
    {"ScalarMul", [](Value x, Value y) { return x * y; }, kPlain,
     [](const Extent& x, const Extent& y) { return x * y; }},
    {"ScalarFloorDiv", FloorDivide, kDivides, [](const Extent& x, const Extent& y) { return x.FloorDivide(y); }},
    {"ScalarMod", FloorRemainder, kDivides},
    {"ScalarPow", Power},
    {"ScalarMax", [](Value x, Value y) { return Max(x, y); }},
    {"ScalarMin", [](Value x, Value y) { return Min(x, y); }},
    {"ScalarDiv", [](Value x, Value y) { return x / y; }, kDividesToFloat},
    {"ScalarEq", [](Value x, Value y) { return Equal(x, y); }, kCompares},
    {"ScalarLt", [](Value x, Value y) { return Less(x, y); }, kCompares},
    {"ScalarLe", [](Value x, Value y) { return LessEqual(x, y); }, kCompares},
    {"ScalarGt", [](Value x, Value y) { return Less(y, x); }, kCompares},
    {"ScalarGe", [](Value x, Value y) { return LessEqual(y, x); }, kCompares},
    // These take one operand, and the default of the other makes them arithmetic too.
    {"ScalarUsub", [](Value x, Value y) { return x * y; }, kPlain, nullptr, "x, y=-1"},
    {"ScalarUadd", [](Value x, Value y) { return x * y; }, kPlain, nullptr, "x, y=1"},
    {"ScalarBool", [](Value x, Value y) { return NotEqual(x, y); }, kCompares, nullptr, "x, y=0"},
    {"BoolNot", [](Value x, Value y) { return Equal(x, y); }, kCompares, nullptr, "x, y=0"},
});

// Python's ints are i64, and its floats f32.
DType NumberType(DType dtype) { return PromoteWithNumber(DType::kBool, dtype); }

Decomposed ToNumber(LoweringCall& call) {
  return ValueTree::Number(FGC_TRY(call.ReadScalar("x", NumberType(call["x"].dtype()))));
}

Decomposed ToNumbers(LoweringCall& call) {
  const std::optional<int64_t> count = Product(call["x"].shape()).constant();
  if (!count || *count > limits::kValueParts) return call.Unsupported("a tensor with no small, fixed size");
  const Value flat = Flatten(call.value("x", NumberType(call["x"].dtype())));
  Values items;
  for (int64_t i = 0; i < *count; ++i) items.push_back(Row(flat, 0, call.builder().Index(i)));
  return ValueTree::Numbers(items);
}

Decomposed CastNumber(LoweringCall& call) {
  return ValueTree::Number(FGC_TRY(call.ReadScalar("x", NumberType(FGC_TRY(call.ElementType("dtype"))))));
}

// This is not a decomposition, so that each extent keeps its provenance.
Checked<Abstract> InferShape(Call& call) {
  Abstracts extents;
  for (const Extent& extent : call["x"].shape()) extents.push_back(Abstract::Integer(extent));
  return Abstract::Tuple(std::move(extents));
}

Values LowerShape(LoweringCall& call) { return Lengths(call.value("x")); }

// Compares two tuples or lists of integers, which are usually shapes.
Decomposed SequencesAreEqual(LoweringCall& call) {
  const Values x = FGC_TRY(call.ReadSizes("x"));
  const Values y = FGC_TRY(call.ReadSizes("y"));
  Value equal = call.builder().Scalar(DType::kBool, x.size() == y.size() ? 1 : 0);
  for (size_t i = 0; i < std::min(x.size(), y.size()); ++i) equal = equal & Equal(x[i], y[i]);
  return ValueTree::Number(equal);
}

// Combines the integers of a tuple, which are usually extents.
DecompositionRule Folding(OpKind combiner) {
  return [=](LoweringCall& call) -> Decomposed {
    const Values items = FGC_TRY(call.ReadSizes("items"));
    FGC_TRY(call.Expect(!items.empty() || combiner == OpKind::kMul, "items", "one integer or more"));
    Value total = items.empty() ? call.builder().Index(1) : items[0];
    for (size_t i = 1; i < items.size(); ++i) total = Binary(combiner, total, items[i]);
    return ValueTree::Number(total);
  };
}

Decomposed CountOf(LoweringCall& call) {
  const Value wanted = FGC_TRY(call.ReadSize("x"));
  Value count = call.builder().Index(0);
  for (const Value item : FGC_TRY(call.ReadSizes("items"))) count = count + Cast(Equal(item, wanted), DType::kI64);
  return ValueTree::Number(count);
}

Decomposed Contains(LoweringCall& call) { return ValueTree::Number(Less(0, FGC_TRY(CountOf(call)).value)); }

// How often each axis of one shape must be repeated to broadcast it to another.
Decomposed RepeatsToBroadcast(LoweringCall& call) {
  Values repeats = FGC_TRY(call.ReadSizes("shape"));
  const Values wanted = FGC_TRY(call.ReadSizes("wanted"));
  FGC_TRY(call.Expect(wanted.size() == repeats.size(), "wanted", "as long as `shape`"));
  for (size_t axis = 0; axis < wanted.size(); ++axis) repeats[axis] = Where(Equal(repeats[axis], 1), wanted[axis], 1);
  return ValueTree::Numbers(repeats);
}

// Python's `is`, which MindSpore leaves in a graph only for bools that are known at run time.
Decomposed AreSame(LoweringCall& call) {
  for (const std::string_view name : {"x", "y"}) {
    if (!call[name].is(Abstract::Kind::kNumber) || call[name].dtype() != DType::kBool) {
      return call.Unsupported("a value that is not a bool");
    }
  }
  return ValueTree::Number(Equal(call.value("x"), call.value("y")));
}

}  // namespace

Operators PythonNumberOperators() {
  Operators operators{
      {"Shape", "x: tensor", InferShape, LowerShape},
      Decomposition("TensorShape", "x: tensor",
                    [](LoweringCall& call) { return Vector(call.builder(), LowerShape(call), DType::kI64); }),
      Decomposition("Rank", "x: tensor",
                    [](LoweringCall& call) { return ValueTree::Number(call.builder().Index(call["x"].rank())); }),
      Decomposition("Size", "x: tensor",
                    [](LoweringCall& call) { return ValueTree::Number(call.builder().Size(call.value("x").shape())); }),
      Decomposition("TensorToScalar", "x: tensor", ToNumber),
      Decomposition("TensorToTuple", "x: tensor[0..1]", ToNumbers),
      Decomposition("tuple_equal", "x, y", SequencesAreEqual),
      Decomposition("list_equal", "x, y", SequencesAreEqual),
      Decomposition("InSequence", "x, items", Contains),
      Decomposition("is_", "x, y", AreSame),
      Decomposition("ScalarCast", "x: value, dtype", CastNumber),
      Decomposition("SequenceCount", "items, x", CountOf),
      Decomposition("SequenceMax", "items", Folding(OpKind::kMax)),
      Decomposition("SequenceMin", "items", Folding(OpKind::kMin)),
      Decomposition("shape_mul", "items", Folding(OpKind::kMul)),
      Decomposition("TileSize", "shape, wanted, rank", RepeatsToBroadcast),
  };
  for (const Arithmetic& row : kArithmetic) {
    operators.push_back({row.name, row.signature, [&row](Call& call) { return row.Infer(call); },
                         [&row](LoweringCall& call) { return row.Lower(call); }});
  }
  return operators;
}

}  // namespace fgc
