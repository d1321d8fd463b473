// First and second derivatives against central differences in float64.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <random>
#include <set>

#include "absl/strings/substitute.h"
#include "backends/seeded_tensor.h"
#include "catch2/catch_test_macros.hpp"
#include "catch2/generators/catch_generators.hpp"
#include "compiler/gradient/activity.h"
#include "compiler/gradient/differentiate.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/parser.h"
#include "compiler/ir/verifier.h"
#include "compiler/lower/lower.h"
#include "compiler/math/composites.h"
#include "compiler/passes/expand_composites.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/wrapper.h"
#include "tests/integration/random_control.h"
#include "tests/support/must.h"
#include "tools/driver/inputs.h"
#include "tools/driver/model.h"

namespace fgc {
namespace {

using enum OpKind;
using Tensors = std::vector<Tensor>;

// The model's float results, weighted unevenly and summed.
Module Summed(const Module& module) {
  Wrapper wrapper(module);
  Builder& b = wrapper.builder();
  Value sum = b.Scalar(DType::kF64, 0);
  for (double phase = 1; const Value result : wrapper.Call(wrapper.CopyInputs())) {
    if (!IsFloat(result.dtype())) continue;
    const Value flat = Flatten(result);
    sum = sum + Sum(flat * Unary(kSin, Cast(b.Iota(DType::kI64, flat.dim(0)), DType::kF64) + phase++));
  }
  return Simplify(wrapper.Finish({sum}));
}

std::vector<ValueId> FloatSources(const Module& module) {
  std::vector<ValueId> sources = module.body(Module::kEntry).parameters;
  sources.resize(InputsOf(module).size());
  sources.insert(sources.end(), module.weights.begin(), module.weights.end());
  std::erase_if(sources, [&](ValueId source) { return !IsFloat(module.type(source).dtype); });
  return sources;
}

Tensors Results(const Module& module, const Tensors& inputs, Engine engine = Engine::kInterpreter) {
  static const std::unique_ptr<ScratchFolder> cache = Must(ScratchFolder::Create());
  const Module core = Simplify(ExpandComposites(module));
  Must(Verify(core));
  const Model model = Must(MakeModel(core, {.engine = engine, .native = {.cache_folder = cache->path()}}));
  NamedTensors state = core.interface.state;
  for (NamedTensor& item : state) item.tensor = item.tensor.Clone();
  Must(model.executable->Call(inputs, state));
  Tensors results = model.executable->Results();
  for (Tensor& result : results) result = result.Clone();
  return results;
}

Tensor Moved(const Tensor& x, const Tensor& direction, double distance) {
  Tensor moved = x.Clone();
  for (int64_t i = 0, size = x.size(); i < size; ++i) moved.SetReal(i, x.Real(i) + distance * direction.Real(i));
  return moved;
}

Tensor Noise(const Tensor& like, std::mt19937& random) { return SeededTensor(Type::Of(like), random); }

// Moves all the sources at once, in a random direction.
void CheckAlongALine(const Module& objective, const Tensors& inputs, const Tensors& gradients, std::mt19937& random) {
  constexpr double kStep = 1e-7;
  const std::vector<ValueId>& parameters = objective.body(Module::kEntry).parameters;
  const std::vector<ValueId> sources = FloatSources(objective);
  Tensors directions;
  double slope = 0;
  double scale = 0;
  for (const Tensor& gradient : gradients) {
    const Tensor& direction = directions.emplace_back(Noise(gradient, random));
    for (int64_t i = 0, size = gradient.size(); i < size; ++i) {
      slope += gradient.Real(i) * direction.Real(i);
      scale = std::hypot(scale, gradient.Real(i));
    }
  }
  const auto value_at = [&](double distance) {
    Module module = objective;
    Tensors moved = inputs;
    for (size_t i = 0; i < sources.size(); ++i) {
      const size_t input = std::ranges::find(parameters, sources[i]) - parameters.begin();
      Tensor& place = input < inputs.size() ? moved[input] : std::get<Tensor>(module.values[sources[i]].literal.value);
      REQUIRE(place.shape() == directions[i].shape());
      place = Moved(place, directions[i], distance);
    }
    return Results(module, moved)[0].Real(0);
  };
  const double ahead = value_at(kStep);
  const double difference = (ahead - value_at(-kStep)) / (2 * kStep);
  CAPTURE(slope, difference);
  CHECK(std::abs(slope - difference) <= 1e-6 * scale + 1e-7 * (1 + std::abs(ahead)));
}

// Gives the kinds of op that a gradient went through.
std::set<OpKind> CheckDerivatives(Module module, Tensors inputs, int orders, bool on_host = false) {
  std::mt19937 random(inputs.size());
  std::set<OpKind> kinds;
  for (int order = 1; order <= orders; ++order) {
    CAPTURE(order);
    const Module objective = Summed(module);
    const Activity activity(objective, FloatSources(objective));
    for (const Op& op : objective.ops) {
      if (order == 1 && activity.AnyResultIsActive(op)) kinds.insert(op.kind);
    }
    module = Must(Differentiate(objective, FloatSources(objective)));
    Must(Verify(module));
    const Tensors seeded = Joined(inputs, {Tensor::Scalar(DType::kF64, 1)});
    for (const Engine engine :
         on_host ? std::vector{Engine::kInterpreter, Engine::kHost} : std::vector{Engine::kInterpreter}) {
      const Tensors results = Results(module, seeded, engine);
      CheckAlongALine(objective, inputs, {results.begin() + 1, results.end()}, random);
    }
    inputs = seeded;
  }
  return kinds;
}

using V = const Values&;
using Expression = std::function<Value(V)>;

// A function of inputs of these shapes. With `dynamic`, their first extents are dynamic.
Module MakeFunction(const std::vector<Ints>& shapes, const Expression& expression, bool dynamic = false) {
  Module module{Dialect::kCore, /*keeps_composites=*/true};
  const FuncId entry = module.AddFunction("main");
  for (const Ints& extents : shapes) {
    Type type{DType::kF64, ToShape(extents)};
    if (dynamic && !extents.empty()) type.shape[0] = {};
    module.AddParameter(module.functions[entry].body, type);
  }
  Builder b(module);
  const Values results{expression(b.BeginFunction(entry))};
  module.functions[entry].results = Patterns(results);
  b.Return(results);
  return module;
}

Tensor Listed(const std::vector<double>& numbers, DType dtype = DType::kF64) {
  Tensor tensor = Tensor::Zeros(dtype, {std::ssize(numbers)});
  for (int64_t i = 0; i < std::ssize(numbers); ++i) tensor.SetReal(i, numbers[i]);
  return tensor;
}

Value Integers(Value beside, const std::vector<double>& numbers) {
  return beside.builder().Constant(Listed(numbers, DType::kI32));
}
Values Offsets(Value beside, const Ints& numbers) {
  Values offsets;
  for (const int64_t number : numbers) offsets.push_back(beside.builder().Index(number));
  return offsets;
}

struct Case {
  std::vector<Ints> shapes;
  Expression expression;
};

std::vector<Case> ElementwiseCases() {
  std::vector<Case> cases;
  for (const OpKind kind : {kNeg, kAbs, kExp, kSin, kCos, kTanh, kErf, kErfc}) {
    cases.push_back({{{5}}, [=](V v) { return Unary(kind, v[0]); }});
  }
  for (const OpKind kind : {kSqrt, kLog}) cases.push_back({{{5}}, [=](V v) { return Unary(kind, v[0] + 1.5); }});
  for (const OpKind kind : {kAdd, kSub, kMul, kDiv, kRem, kPow, kAtan2, kMax, kMin}) {
    cases.push_back({{{9}, {9}}, [=](V v) { return Binary(kind, Exp(v[0]), Exp(Reshape(v[1], v[0].shape()))); }});
  }
  for (const auto function : {Relu, Sigmoid, Silu, Log1p, Softplus, Asinh, ErfInverse, Expm1, Asin}) {
    cases.push_back({{{7}}, [=](V v) { return function(0.9 * v[0]); }});
  }
  for (const bool by_tanh : {false, true}) cases.push_back({{{7}}, [=](V v) { return Gelu(v[0], by_tanh); }});
  cases.push_back({{{7}}, [](V v) { return Where(Less(0, v[0]), Log(v[0]) + Sqrt(v[0]), Floor(9 * v[0]) * v[0]); }});
  return cases;
}

std::vector<Case> MovingCases() {
  return {
      {{{3, 1, 2}}, [](V v) { return v[0].builder().Broadcast(v[0], {2, 4, 3, 5}, {2, 3, 0}); }},
      {{{1, 2}}, [](V v) { return v[0].builder().Broadcast(v[0], {4, 2}, {0, 1}); }},
      {{{2, 3, 4}}, [](V v) { return v[0].builder().Materialize(Flatten(v[0].builder().Transpose(v[0], {2, 0, 1}))); }},
      {{{7, 6}}, [](V v) { return v[0].builder().Slice(v[0], Offsets(v[0], {1, 5}), {3, 2}, {2, -3}); }},
      {{{7, 6}}, [](V v) { return Row(v[0], 0, v[0].builder().Index(2)) * Row(v[0], 0, v[0].builder().Index(5)); }},
      {{{2, 7, 6, 2}}, [](V v) { return v[0].builder().Window(v[0], {3, 2}, {2, 1}, {1, 3}); }},
      {{{2, 3}, {}}, [](V v) { return v[0].builder().Pad(v[0], v[1], Offsets(v[0], {1, 0}), {4, 5}); }},
      {{{2, 4, 3}}, [](V v) { return v[0].builder().Gather(v[0], Reshape(Integers(v[0], {3, 0, 3, 9}), {2, 2}), 1); }},
      {{{3}},
       [](V v) {
         const std::vector<Ints> whole(1);
         return v[0].builder().Emit(MakeOp(kShard, ShardAttrs{whole, whole}), {v[0]}, v[0].type());
       }},
      {{{2, 3}, {4, 3}}, [](V v) { return v[0].builder().Concat({v[0], v[1], v[0]}, 0); }},
      {{{4, 5}, {2, 2}}, [](V v) { return v[0].builder().Update(v[0], v[1], Offsets(v[0], {1, 2})); }},
      {{{3}}, [](V v) { return v[0].builder().Emit(MakeOp(kMark, MarkAttrs{}), {v[0]}, v[0].type()); }},
  };
}

std::vector<Case> SummingCases() {
  std::vector<Case> cases{
      {{{3, 4}}, [](V v) { return Softmax(v[0], 0) + LogSoftmax(v[0], 1); }},
      {{{4, 3, 2}, {3}},
       [](V v) { return Standardise(v[0], {0, 2}, 1e-3).x * Along(Reshape(v[1], {3}), v[0].shape(), 1); }},
      {{{2, 5, 5, 2}}, [](V v) { return Reduce(kMax, v[0].builder().Window(v[0], {3, 3}, {2, 2}, {1, 1}), {3, 4}); }},
      {{{2, 3, 4}, {5, 4, 3}}, [](V v) { return v[0].builder().Contract(v[0], {2, 3, 0}, v[1], {1, 0, 3}, 3); }},
  };
  for (const int64_t groups : {1, 2}) {
    cases.push_back({{{2, 6, 5, 4}, {3, 2, 4 / groups, 6}}, [=](V v) {
                       Builder& b = v[0].builder();
                       const Value padded =
                           b.Pad(v[0], b.Scalar(DType::kF64, 0), Offsets(v[0], {0, 1, 2, 0}), {v[0].dim(0), 8, 8, 4});
                       return b.Convolution(padded, Reshape(v[1], {3, 2, 4 / groups, 6}), {2, 1}, {1, groups}, groups);
                     }});
  }
  for (const std::optional<OpKind> with : std::vector<std::optional<OpKind>>{std::nullopt, kAdd, kMul, kMax, kMin}) {
    cases.push_back({{{3, 2, 2}, {4, 2}}, [=](V v) {
                       return v[0].builder().Scatter(v[0], Reshape(Integers(v[0], {2, 1, 0, 0, 2, 1, 7, 0}), {4, 2}),
                                                     Reshape(v[1], {4, 2}), with);
                     }});
    if (!with) continue;
    cases.push_back({{{3, 2, 4}}, [=](V v) { return Reduce(*with, v[0], {0, 2}); }});
    cases.push_back({{{2, 6}}, [=](V v) { return v[0].builder().Scan(*with, v[0]); }});
  }
  return cases;
}

TEST_CASE("each tensor op, with static and dynamic extents") {
  std::set<OpKind> kinds;
  for (int number = 0; const Case& one : Joined(Joined(ElementwiseCases(), MovingCases()), SummingCases())) {
    std::mt19937 random(++number);
    Tensors inputs;
    for (const Ints& shape : one.shapes) inputs.push_back(SeededTensor({DType::kF64, ToShape(shape)}, random));
    for (const bool dynamic : {false, true}) {
      CAPTURE(number, dynamic);
      kinds.merge(CheckDerivatives(MakeFunction(one.shapes, one.expression, dynamic), inputs, 2));
    }
  }
  // The other ops have no gradient to check: they give integers or bools, are piecewise constant, or round.
  kinds.insert({kFloor, kNot, kCast, kAnd, kOr, kXor, kShl, kShr, kEq, kNe, kLt, kLe, kIota, kSort});
  for (const OpTraits& op : kOpTraits) {
    CAPTURE(op.name);
    if (IsTensorOp(op.kind)) CHECK(kinds.contains(op.kind));
  }
}

TEST_CASE("kinks, zeros, roundings and overflows have the gradients that users expect") {
  const auto check = [](const Expression& expression, const std::vector<double>& at,
                        const std::vector<double>& wanted) {
    const Module module = MakeFunction({{std::ssize(at)}}, [&](V v) { return Sum(expression(v)); });
    const Tensor gradient =
        Results(Must(Differentiate(module, FloatSources(module))), {Listed(at), Tensor::Scalar(DType::kF64, 1)})[1];
    for (int64_t i = 0; i < std::ssize(wanted); ++i) CHECK(std::abs(gradient.Real(i) - wanted[i]) < 1e-12);
  };
  check([](V v) { return Relu(v[0]); }, {-1, 0, 1}, {0, 0, 1});
  check([](V v) { return Abs(v[0]) + Sign(v[0]); }, {-1, 0, 1}, {-1, 0, 1});
  check([](V v) { return Max(v[0], 0); }, {-1, 0, 1}, {0, 0.5, 1});
  check([](V v) { return Reduce(kMax, v[0], {0}); }, {2, 0, 2}, {0.5, 0, 0.5});
  check([](V v) { return Reduce(kMax, v[0].builder().Window(Reshape(v[0], {1, 3, 1}), {3}, {1}, {1}), {2}); },
        {2, 0, 2}, {1, 0, 0});
  check([](V v) { return Reduce(kMul, v[0], {0}); }, {2, 0, 3}, {0, 6, 0});
  check([](V v) { return v[0].builder().Scan(kMul, v[0]); }, {2, 0, 3, 0}, {1, 8, 0, 0});
  check([](V v) { return Sigmoid(v[0]); }, {-1e4, 0, 1e4}, {0, 0.25, 0});
  check([](V v) { return Softplus(v[0]); }, {-1e4, 0, 1e4}, {0, 0.5, 1});
  check([](V v) { return LogSoftmax(v[0], 0); }, {-1e4, 0, 1e4}, {1, 1, -2});
  check([](V v) { return Where(Less(0, v[0]), v[0], Expm1(v[0])); }, {0, 1e4}, {1, 1});
  check([](V v) { return v[0] * StopGradient(v[0]); }, {3}, {3});
  check([](V v) { return Cast(Cast(v[0], DType::kI32), DType::kF64); }, {3}, {0});
  check([](V v) { return Cast(Cast(v[0], DType::kF16), DType::kF64) * 2049; }, {3}, {2048});
}

TEST_CASE("random control flow") {
  std::set<OpKind> kinds;
  for (uint32_t seed = 0; seed < 150; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const Type type{DType::kF64, {2 + seed % 3}};
    const Module module = RandomControlFlow(seed);
    Must(Verify(module));
    kinds.merge(CheckDerivatives(module, {SeededTensor(type, random), SeededTensor(type, random)},
                                 seed % 3 == 0 ? 2 : 1, seed % 25 == 1));
  }
  for (const OpKind kind : {kBlock, kLoop, kSwitch, kCall, kPack, kUnpack}) CHECK(kinds.contains(kind));
}

// MindSpore 1.8 could not compile the gradient of a model of this form.
TEST_CASE("no gradient reaches a comparison that is used both as a mask and as an addend") {
  Module graph = Must(Parse(R"(
    func @main(%x: f64[2, 3], %y: f64[2, 3]) {
      %mask = @is_padding(%x)
      %again = @is_padding(%y)
      %filled = MaskedFill(%y, %mask, -9.0)
      %addend = Cast(%again, f64)
      %sum = Add(%filled, %addend)
      %product = Mul(%sum, %x)
      return %product
    }
    func @is_padding(%tokens) {
      %rounded = Round(%tokens)
      %equal = Equal(%rounded, 0)
      return %equal
    })",
                            "text"));
  Diagnostics diagnostics;
  const Module core = Summed(Must(Lower(Analyse(std::move(graph), true, diagnostics).value().graph, true)));
  const Activity activity(core, FloatSources(core));
  for (const Op& op : core.ops) {
    const bool of_bools =
        IsComparison(op.kind) || (op.kind == kCast && core.type(op.operands[0]).dtype == DType::kBool);
    CHECK(!(of_bools && activity.AnyResultIsActive(op)));
  }
  std::mt19937 random(core.ops.size());
  const Type type{DType::kF64, {2, 3}};
  CHECK(CheckDerivatives(core, {SeededTensor(type, random), SeededTensor(type, random)}, 2, true).contains(kSelect));
}

Module InDoubles(Module module) {
  const auto widen = [](DType dtype) { return IsFloat(dtype) ? DType::kF64 : dtype; };
  for (ValueInfo& value : module.values) {
    value.type.dtype = widen(value.type.dtype);
    if (const auto* tensor = value.literal.As<Tensor>()) value.literal = {tensor->As(value.type.dtype)};
  }
  for (Op& op : module.ops) {
    if (op.kind != kContract) continue;
    ContractAttrs attrs = ContractOp(op);
    attrs.accumulator = widen(attrs.accumulator);
    op.core_attrs = MakeOp(kContract, attrs).core_attrs;
  }
  for (Function& function : module.functions) {
    for (Type& result : function.results) result.dtype = widen(result.dtype);
  }
  for (NamedTensor& item : module.interface.state) item.tensor = item.tensor.As(widen(item.tensor.dtype()));
  return module;
}

// These go through loops, complex parts or a rule of their own, so their gradients do not follow as plainly as most.
TEST_CASE("primitives of the larger families, with static and dynamic extents") {
  const std::string body = GENERATE(
      "%y = RFFT2(%x)", "%y = IRFFT(%z, 7, 0)", "%y = FFT(%z, 1031, 1)", "%y = DCT(%x, 2, none, 1)", "%y = Angle(%z)",
      "%y = Div(%z, %x)", "%y = MatrixInverse(%z)", "%y = MatrixDeterminant(%x)", "%y = LogMatrixDeterminant(%x)",
      "%y = MatrixSolve(%x, %w)", "%y = MatrixExp(%x)", "%y = Qr(%x)", "%y = Svd(%x)", "%y = Eigh(%x)",
      "%y = Geqrf(%x)", "%g = BatchMatMul(%x, %x, true) %y = Cholesky(%g)", "%y = Lgamma(%x)", "%y = Digamma(%p)",
      "%y = Igamma(%p, %q)", "%y = Zeta(%p, %q)", "%y = BesselJ1(%x)", "%y = BesselK1(%p)", "%y = Cdist(%x, %w, 3.0)",
      "%y = Median(%x, 1)", "%y = Quantile(%x, 0.3, 1)", "%y = CumulativeLogsumexp(%x, 1)",
      "%v = ExpandDims(%x, 0) %y = ROIAlign(%v, f64[1, 5](0, 0.3, 0.2, 2.6, 2.2), 2, 2, 1.0)",
      "%l = CTCLossV2(%x, i32[4, 1](1, 2, 3, 1), (2, 2, 1, 2), (1, 1, 1, 1)) %y = TupleGetItem(%l, 0)");
  const std::string batch = GENERATE("2", "?");
  CAPTURE(body, batch);
  const std::string text = absl::Substitute(R"(func @main(%x: f64[$0, 4, 4], %w: f64[$0, 4, 4]) {
      %z = Complex(%x, %w) %e = Exp(%x) %p = Add(%e, 1.0) %q = Exp(%w) $1 return %y })",
                                            batch, body);
  Diagnostics diagnostics;
  const Analysis analysis = Analyse(Must(Parse(text, "test.fg")), true, diagnostics).value();
  const Module core = Simplify(Must(Lower(analysis.graph, true)));
  std::mt19937 random(body.size());
  const Type type{DType::kF64, {2, 4, 4}};
  CHECK_FALSE(CheckDerivatives(core, {SeededTensor(type, random), SeededTensor(type, random)}, 1).empty());
}

// Many of these are gradients already, so this takes their second derivatives, through MindSpore's chains of closures.
TEST_CASE("real exports") {
  int checked = 0;
  for (const auto& entry : std::filesystem::directory_iterator("tests/testdata/models")) {
    const std::string folder = entry.path();
    if (!std::filesystem::exists(folder + "/in0.npz")) continue;
    CAPTURE(folder);
    Diagnostics diagnostics;
    Module graph = ReadModule(folder + "/model.mindir", {}, diagnostics).value();
    Tensors inputs = Must(GatherArguments(InputsOf(graph), folder + "/in0.npz", {})).tensors;
    std::mt19937 random(inputs.size());
    for (size_t i = 0; const ValueId input : graph.body(Module::kEntry).parameters) {
      Tensor& given = inputs[i++];
      if (graph.type(input).kind == Type::Kind::kUnranked) {
        graph.values[input].type = {given.dtype(), Shape(given.rank())};
      }
      // Some cases put their inputs where the function is not differentiable, so move them a little.
      if (IsFloat(given.dtype())) given = Moved(given.As(DType::kF64), Noise(given, random), 1e-3);
    }
    const Analysis analysis = Analyse(std::move(graph), true, diagnostics).value();
    const Module core = InDoubles(Simplify(Must(Lower(analysis.graph, true))));
    // Finite differences ignore StopGradient, so they are no reference for a model that has one.
    if (std::ranges::any_of(core.ops, [](const Op& op) { return op.kind == kComposite && !HasGradient(op); })) continue;
    checked += CheckDerivatives(core, inputs, 1).empty() ? 0 : 1;
  }
  CHECK(checked >= 40);
}

}  // namespace
}  // namespace fgc
