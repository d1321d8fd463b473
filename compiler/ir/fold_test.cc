#include "compiler/ir/fold.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "catch2/catch_test_macros.hpp"
#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"

namespace fgc {
namespace {

using enum OpKind;

struct Request {
  OpKind kind;
  Values operands;
  Type type;
  CoreAttrs attrs = NoAttrs{};
};

// Asks for random ops on earlier results. What the builder gives must equal the op that was asked for.
class Chain {
 public:
  explicit Chain(uint32_t seed) : random_(seed) {
    b_.BeginFunction(module_.AddFunction("main"));
    Shape shape(Below(4));
    for (Dim& dim : shape) dim = OneOf<int64_t>({1, 2, 2, 3, 3, Below(4)});
    last_ = Fresh({OneOf({DType::kF32, DType::kF32, DType::kI32, DType::kU8, DType::kBool}), shape});
  }

  // The rule that applied, if any.
  std::string_view Step() {
    const auto ask =
        OneOf({&Chain::Map, &Chain::Map, &Chain::Cast, &Chain::Transpose, &Chain::Transpose, &Chain::Reshape,
               &Chain::Broadcast, &Chain::Slice, &Chain::Pad, &Chain::Concat, &Chain::Reduce, &Chain::Contract});
    const Request request = (this->*ask)(last_);
    Op op = MakeOp(request.kind, request.attrs);
    for (const Value operand : request.operands) op.operands.push_back(operand.id());
    op.results = {module_.AddParameter(module_.regions.Add({}), request.type)};
    if (!FollowsTypeRule(module_, op)) return {};
    const std::string_view rule = Fold(b_, op, request.type).rule;
    last_ = b_.Emit(op, request.operands, request.type);
    INFO(Name(op.kind) << " by the rule `" << rule << "`");
    REQUIRE(last_.type() == request.type);
    const Tensor wanted = Apply(op);
    const Tensor got = Elements(last_.id());
    for (int64_t i = 0; i < wanted.size(); ++i) {
      if (!std::isnan(got.Real(i)) || !std::isnan(wanted.Real(i))) REQUIRE(got.ElementText(i) == wanted.ElementText(i));
    }
    return rule;
  }

 private:
  int64_t Below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  template <typename T>
  T OneOf(std::initializer_list<T> options) {
    return options.begin()[Below(std::ssize(options))];
  }

  Ints Shuffled(int64_t count) {
    Ints order = Axes(count);
    std::ranges::shuffle(order, random_);
    return order;
  }

  Tensor Apply(const Op& op) {
    std::vector<Tensor> operands;
    for (const ValueId operand : op.operands) operands.push_back(Elements(operand));
    const Type& type = module_.type(op.result());
    return Evaluate(op, operands, type.dtype, *StaticExtents(type.shape));
  }

  Tensor Elements(ValueId value) {
    const Op* op = module_.definition(value);
    if (op == nullptr) return *module_.tensor(value);
    REQUIRE(FollowsTypeRule(module_, *op));
    return Apply(*op);
  }

  // Weights are opaque to the rules, and constants are not.
  Value Fresh(const Type& type) {
    if (Below(5) == 0) return b_.Full(type.dtype, type.shape, static_cast<double>(Below(3)));
    Tensor tensor = Tensor::Zeros(type.dtype, *StaticExtents(type.shape));
    for (int64_t i = 0; i < tensor.size(); ++i) {
      tensor.SetReal(i, Below(20) == 0 ? OneOf<double>({-0.0, NAN, INFINITY}) : static_cast<double>(Below(7) - 3));
    }
    return Below(5) == 0 ? b_.Constant(tensor) : Value(b_, module_.AddWeight("w", tensor));
  }

  // Often made as `x` was, or nearly, since that is what the rules look for.
  Value Like(Value x) {
    if (Below(4) == 0) return x;
    const Op* op = module_.definition(x.id());
    if (op == nullptr || !IsView(op->kind) || Below(4) == 0) {
      const Ints order = Shuffled(x.rank());
      return b_.Transpose(Fresh({x.dtype(), Pick(x.shape(), InversePermutation(order))}), order);
    }
    const Op maker = *op;
    Values operands = b_.Wrap(maker.operands);
    operands[0] = Fresh(Type(operands[0].type()));
    return b_.Emit(maker, operands, Type(x.type()));
  }

  Request Map(Value x) {
    OpKind kind = OneOf({kNeg, kNeg, kNot, kNot, kAbs, kAdd, kSub, kMul, kDiv, kMax, kAnd, kOr, kEq, kLe, kSelect});
    if (const Op* op = module_.definition(x.id()); op != nullptr && IsElementwise(op->kind) && op->kind != kCast) {
      kind = OneOf({kind, op->kind});
    }
    if (TraitsOf(kind).arity == 1) return {kind, {x}, x.type()};
    if (kind == kSelect) return {kind, {b_.Cast(Like(x), DType::kBool), x, Like(x)}, x.type()};
    const Type type{IsComparison(kind) ? DType::kBool : x.dtype(), x.shape()};
    return {kind, Below(2) == 0 ? Values{x, Like(x)} : Values{Like(x), x}, type};
  }

  Request Cast(Value x) {
    return {kCast, {x}, {OneOf({DType::kF32, DType::kF16, DType::kI32, DType::kBool}), x.shape()}};
  }

  Request Transpose(Value x) {
    const Ints order = Shuffled(x.rank());
    return {kTranspose, {x}, {x.dtype(), Pick(x.shape(), order)}, TransposeAttrs{order}};
  }

  Request Reshape(Value x) {
    Shape shape = OneOf({x.shape(), Pick(x.shape(), Shuffled(x.rank())), Shape{*StaticSize(x.shape())}});
    if (Below(2) == 0) std::erase(shape, Dim(1));
    if (Below(2) == 0) shape.insert(shape.begin() + Below(std::ssize(shape) + 1), 1);
    return {kReshape, {x}, {x.dtype(), shape}};
  }

  Request Broadcast(Value x) {
    Shape shape(x.rank() + (x.rank() < 4 ? Below(2) : 0), 1 + Below(3));
    Ints axes = Shuffled(std::ssize(shape));
    axes.resize(x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.dim(axis) != 1) shape[axes[axis]] = x.dim(axis);
    }
    return {kBroadcast, {x}, {x.dtype(), shape}, BroadcastAttrs{axes}};
  }

  Request Slice(Value x) {
    Request request{kSlice, {x}, {x.dtype()}};
    Ints strides;
    for (const Dim dim : Shape(x.shape())) {
      const int64_t start = dim.size > 0 && Below(2) == 0 ? Below(dim.size) : 0;
      const int64_t stride = strides.emplace_back(OneOf({1, 1, 2, -1}));
      const int64_t most = stride < 0 ? std::min(start + 1, dim.size) : (dim.size - start + stride - 1) / stride;
      request.operands.push_back(b_.Index(start));
      request.type.shape.emplace_back(OneOf({most, std::min<int64_t>(most, 1)}));
    }
    request.attrs = SliceAttrs{strides};
    return request;
  }

  Request Pad(Value x) {
    Request request{kPad, {x, b_.Scalar(x.dtype(), 1)}, x.type()};
    for (Dim& dim : request.type.shape) {
      const int64_t before = OneOf({0, 0, 1});
      request.operands.push_back(b_.Index(before));
      dim = before + dim.size + Below(2);
    }
    return request;
  }

  Request Concat(Value x) {
    if (x.rank() == 0) return Reshape(x);
    const int64_t axis = Below(x.rank());
    Request request{kConcat, {x, Like(x)}, x.type(), AxisAttrs{axis}};
    request.type.shape[axis] = 2 * x.dim(axis).size;
    return request;
  }

  // The order of a sum may change, so floats get only maxima. Their zeros are all positive, since either wins a tie.
  Request Reduce(Value x) {
    Ints axes = Shuffled(x.rank());
    axes.resize(Below(x.rank() + 1));
    std::ranges::sort(axes);
    const OpKind combiner = IsFloat(x.dtype()) ? kMax : OneOf({kAdd, kMin});
    const Type type{x.dtype(), Pick(x.shape(), OtherAxes(x.rank(), axes))};
    return {kReduce, {IsFloat(x.dtype()) ? x + 0 : x}, type, ReduceAttrs{combiner, axes}};
  }

  Request Contract(Value x) {
    const Ints labels = Shuffled(x.rank());
    Shape shape = Pick(x.shape(), InversePermutation(labels));
    shape.resize(Below(x.rank() + 1));
    const Value whole = b_.Cast(x, DType::kI32);

    return {kContract, {whole, Like(whole)}, {DType::kI32, shape}, ContractAttrs{labels, labels, DType::kI32}};
  }

  std::mt19937 random_;
  Module module_{Dialect::kCore};
  Builder b_{module_};
  Value last_;
};

TEST_CASE("every rule gives what the interpreter does") {
  std::map<std::string_view, int> uses;
  for (uint32_t seed = 0; seed < 20'000; ++seed) {
    INFO("seed " << seed);
    Chain chain(seed);
    for (int step = 0; step < 4; ++step) ++uses[chain.Step()];
  }
  for (const std::string_view rule : FoldRules()) {
    INFO(rule);
    CHECK(uses[rule] >= 20);
  }
}

}  // namespace
}  // namespace fgc
