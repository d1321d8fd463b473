// Most operators that make sense for complex tensors only move or add their elements, and so are applied to the real
// and to the imaginary part. A product is four such applications. Only the elementwise functions need formulas of their
// own.
#include "compiler/primitives/complex_forms.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>

#include "absl/strings/str_split.h"
#include "compiler/math/mathematics.h"
#include "compiler/ops/pointwise.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

bool Lists(std::string_view names, std::string_view name) {
  return std::ranges::count(Names(absl::StrSplit(names, ' ')), name) > 0;
}

// These handle the slots of any value, or read only shapes.
constexpr std::string_view kIndifferent =
    "ListAppend ListInsert Load Rank SequenceAdd SequenceSlice Shape Size StopGradient TensorMove TensorShape "
    "sequence_len tuple_setitem";

struct LinearRow {
  std::string_view names;
  std::string_view operands;  // Those that it is linear in, all together. With none, its result is real.
};

constexpr auto kLinear = std::to_array<LinearRow>({
    {"BroadcastTo Chunk CumSum CumsumExt Diag DiagExt DiagPart Diagonal ExpandAs ExpandDims FFTShapeCopy FFTShift "
     "Flatten "
     "FlattenExt Gather GatherD GatherNd IFFTShift IRFFTDouble IndexSelect MaskedSelect MatrixBandPart MeanExt "
     "MirrorPad Narrow Neg Pad ReduceMean ReduceSum RepeatInterleaveInt Reshape ReverseV2 Roll SelectExt Slice "
     "SliceExt "
     "Split SplitTensor SplitWithSize Squeeze StridedSlice SumExt Tile Trace TraceV2 Transpose TransposeExt Tril Triu "
     "UnsortedSegmentSum Unstack ViewAs ZerosLike ZerosLikeExt",
     "x"},
    {"Add AddExt AddScalar Select Sub SubExt SubScalar", "x y"},
    {"Assign ConstantPadND MaskedFill PadV3 TensorCopySlices", "x value"},
    {"ScatterNd ScatterUpdate TensorScatterAdd TensorScatterElements TensorScatterSub TensorScatterUpdate",
     "x updates"},
    {"Concat Stack", "parts"},
    {"AddN", "terms"},
    {"SliceGrad StridedSliceGrad", "dy"},
    {"FillScalar FillTensor FillV2 FullLike", "value"},
    {"Eye NewOnes NewZeros Ones OnesLike OnesLikeExt Zeros", ""},
});

constexpr std::string_view kBilinear = "BatchMatMul Dot MatMul MatMulExt Mv Outer";

// One part of a tensor, a number or a tuple of them. That of anything else is itself.
LoweredValue PartOf(const LoweredValue& whole, bool is_imaginary, ValueLowering& lowering) {
  const Abstract& type = whole.type;
  if (type.is(kTuple)) {
    std::vector<LoweredValue> items;
    for (const LoweredValue& item : whole.Items()) items.push_back(PartOf(item, is_imaginary, lowering));
    return LoweredValue::Tuple(items);
  }
  if (type.is(kNumber) && is_imaginary) return lowering.Receive(Abstract::Of({0.0}));
  if (!type.is(kTensor) || (!is_imaginary && !IsComplex(type.dtype()))) return whole;
  const Complex z = Complex::Of(whole.slots).Filled();
  return {Abstract::Tensor(z.dtype(), type.shape()), {is_imaginary ? z.im : z.re}};
}

// The operator's result for the imaginary parts of the named operands, and the real parts of the others.
Checked<LoweredValue> ApplyToParts(const Operator& real, const LoweringCall& call, std::string_view imaginary) {
  std::vector<LoweredValue> operands = call.lowered_operands();
  const std::vector<Parameter>& parameters = real.signature.parameters();
  for (size_t i = 0; i < std::min(operands.size(), parameters.size()); ++i) {
    const std::string& name = parameters[i].name;
    operands[i] = name == "dtype" && call.Has(name)
                      ? LoweredValue{Abstract::Of({PartType(FGC_TRY(call.ElementType(name)))})}
                      : PartOf(operands[i], Lists(imaginary, name), call.value_lowering());
  }
  Call inner = call.WithOperands(LoweredValue::Tuple(operands).type.items());
  if (inner.IsComplex()) return call.Unsupported("complex numbers in this place");
  const Abstract type = FGC_TRY(real.infer(inner));
  LoweringCall lowering(inner, operands, type, call.value_lowering());
  return LoweredValue{type, real.lower(lowering)};
}

ValueTree Paired(const LoweredValue& re, const LoweredValue& im) {
  if (re.type.is(kTensor)) {
    return Complex{re.slots[0], Reshape(Cast(im.slots[0], re.type.dtype()), re.slots[0].shape())};
  }
  std::vector<ValueTree> items;
  const std::vector<LoweredValue> others = im.Items();
  for (const LoweredValue& item : re.Items()) items.push_back(Paired(item, others[items.size()]));
  return ValueTree::Tuple(std::move(items));
}

Decomposed Linear(const Operator& real, std::string_view operands, LoweringCall& call) {
  const LoweredValue re = FGC_TRY(ApplyToParts(real, call, ""));
  if (call.Has("dtype") && !IsComplex(FGC_TRY(call.ElementType("dtype")))) return re.slots[0];
  if (operands.empty()) return Complex{re.slots[0]}.Filled();
  if (call.Has("alpha") && IsComplex(call["alpha"].dtype())) return call.Unsupported("a complex `alpha`");
  if (re.type.is(kTensor) && !IsFloat(re.type.dtype())) {
    return call.Unsupported("complex numbers and integers together");
  }
  const ValueTree result = Paired(re, FGC_TRY(ApplyToParts(real, call, operands)));
  if (real.role == Operator::Role::kUpdates) return call.Write("x", Complex{result.value, result.imaginary});
  return result;
}

Decomposed BilinearProduct(const Operator& real, LoweringCall& call) {
  Values terms;
  for (const std::string_view imaginary : {"", "a b", "a", "b"}) {
    terms.push_back(FGC_TRY(ApplyToParts(real, call, imaginary)).slots[0]);
  }
  return Complex{terms[0] - terms[1], terms[2] + terms[3]};
}

using Z = const std::vector<Complex>&;

Complex Number(const Complex& like, double value) { return {like.builder().Scalar(like.dtype(), value)}; }
Complex TimesI(const Complex& z) { return {-z.im, z.re}; }
Complex ComplexSinh(const Complex& z) { return {Sinh(z.re) * Cos(z.im), Cosh(z.re) * Sin(z.im)}; }
Complex ComplexCosh(const Complex& z) { return {Cosh(z.re) * Cos(z.im), Sinh(z.re) * Sin(z.im)}; }

// This form stays finite however large the real part is.
Complex ComplexTanh(const Complex& z) {
  const Value slope = Tanh(z.re);
  const Complex turn = Turn(z.im);
  return Complex{slope * turn.re, turn.im} / Complex{turn.re, slope * turn.im};
}

Complex ComplexPower(Z z) {
  if (z[1].is_real() && z[1].re.splat() == 2.0) return z[0] * z[0];
  const Value is_zero = Equal(Modulus(z[0]), 0);
  const Complex power = Exp(z[1] * Log(Where(is_zero, Number(z[0], 1), z[0])));
  return Masked((!is_zero) | Equal(Modulus(z[1]), 0), power);
}

Value AreEqual(Z z) { return Equal(z[0].re, z[1].re) & Equal(z[0].Filled().im, z[1].Filled().im); }

struct FormulaRow {
  std::string_view names;
  Complex (*compute)(Z);
};

constexpr auto kFormulas = std::to_array<FormulaRow>({
    {"Mul Muls", [](Z z) { return z[0] * z[1]; }},
    {"Div Divs RealDiv", [](Z z) { return z[0] / z[1]; }},
    {"Square", [](Z z) { return z[0] * z[0]; }},
    {"Reciprocal Inv", [](Z z) { return Number(z[0], 1) / z[0]; }},
    // Unlike ComplexAbs, MindSpore's Abs keeps the complex dtype.
    {"Abs", [](Z z) { return Complex{Modulus(z[0])}.Filled(); }},
    {"Sign", [](Z z) { return Masked(NotEqual(Modulus(z[0]), 0), Phasor(z[0])); }},
    {"Sqrt", [](Z z) { return Sqrt(z[0]); }},
    {"Rsqrt", [](Z z) { return Number(z[0], 1) / Sqrt(z[0]); }},
    {"Exp", [](Z z) { return Exp(z[0]); }},
    {"Sigmoid", [](Z z) { return Number(z[0], 1) / (Number(z[0], 1) + Exp(-z[0])); }},
    {"Log", [](Z z) { return Log(z[0]); }},
    {"Pow PowScalarTensor PowTensorScalar", ComplexPower},
    {"Sinh", [](Z z) { return ComplexSinh(z[0]); }},
    {"Cosh", [](Z z) { return ComplexCosh(z[0]); }},
    {"Tanh", [](Z z) { return ComplexTanh(z[0]); }},
    {"Sin", [](Z z) { return -TimesI(ComplexSinh(TimesI(z[0]))); }},
    {"Cos", [](Z z) { return ComplexCosh(TimesI(z[0])); }},
    {"Tan", [](Z z) { return -TimesI(ComplexTanh(TimesI(z[0]))); }},
    {"Equal EqScalar", [](Z z) { return Complex{AreEqual(z)}; }},
    {"NotEqual", [](Z z) { return Complex{!AreEqual(z)}; }},
    {"IsNan", [](Z z) { return Complex{IsNan(z[0].re) | IsNan(z[0].im)}; }},
    {"IsFinite", [](Z z) { return Complex{IsFiniteFloat(z[0].re) & IsFiniteFloat(z[0].im)}; }},
});

Decomposed ByFormula(const FormulaRow& row, LoweringCall& call) {
  Names names;
  for (const Parameter& parameter : call.definition().signature.parameters()) names.emplace_back(parameter.name);
  const DType dtype = PartType(FGC_TRY(BroadcastAndPromote(call, names)).dtype());
  Shape shape;
  for (const std::string_view name : names) shape = call.BroadcastShapes(shape, call.value(name).shape());
  std::vector<Complex> operands;
  for (const std::string_view name : names) {
    operands.push_back(call.parts(name, dtype).Map([&](Value part) { return call.BroadcastTo(part, shape); }));
  }
  return row.compute(operands);
}

// A cast to a real type drops the imaginary part, except that any number but zero is true.
Decomposed ComplexCast(LoweringCall& call) {
  FGC_TRY(call.TensorOrNumber("x"));
  const DType dtype = FGC_TRY(call.ElementType("dtype"));
  const Complex z = call.parts("x", PartType(dtype));
  if (IsComplex(dtype)) return z.Filled();
  return dtype == DType::kBool ? z.re | z.im : z.re;
}

using Form = std::function<Decomposed(const Operator& real, LoweringCall&)>;
using Forms = std::map<std::string_view, Form>;  // An empty form means that the real rule serves as it is.

Forms CollectForms() {
  Forms forms;
  const auto add = [&](std::string_view names, const Form& form) {
    for (const std::string_view name : absl::StrSplit(names, ' ')) forms.emplace(name, form);
  };
  add(kIndifferent, nullptr);
  add("Cast", [](const Operator&, LoweringCall& call) { return ComplexCast(call); });
  add(kBilinear, BilinearProduct);
  for (const LinearRow& row : kLinear) {
    add(row.names, [&row](const Operator& real, LoweringCall& call) { return Linear(real, row.operands, call); });
  }
  for (const FormulaRow& row : kFormulas) {
    add(row.names, [&row](const Operator&, LoweringCall& call) { return ByFormula(row, call); });
  }
  return forms;
}

}  // namespace

void AddComplexForm(Operator& definition) {
  static const Forms& forms = *new Forms(CollectForms());
  const auto found = forms.find(definition.name);
  if (found == forms.end()) return;
  definition.takes_complex = true;
  if (!found->second) return;
  const auto rule = [real = definition, found](LoweringCall& call) { return found->second(real, call); };
  const Operator form = Decomposition(definition.name, "", rule);
  definition.infer = [real = definition.infer, complex = form.infer](Call& call) {
    return call.IsComplex() ? complex(call) : real(call);
  };
  definition.lower = [real = definition.lower, complex = form.lower](LoweringCall& call) {
    return call.IsComplex() ? complex(call) : real(call);
  };
}

}  // namespace fgc
