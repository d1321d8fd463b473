#include "compiler/ir/builder.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/attribute_fields.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/ir/fold.h"

namespace fgc {
namespace {

std::vector<ValueId> Ids(const Values& values) {
  std::vector<ValueId> ids;
  for (const Value value : values) ids.push_back(value.id());
  return ids;
}

Values Prepend(Values first, const Values& rest) {
  first.insert(first.end(), rest.begin(), rest.end());
  return first;
}

bool IsUniform(const Tensor& tensor) {
  const int bytes = ByteSize(tensor.dtype());
  return !tensor.elided() && tensor.size() > 0 &&
         std::memcmp(tensor.data(), tensor.data() + bytes, tensor.byte_size() - bytes) == 0;
}

}  // namespace

// Finds the value of an equal op or constant that is still in scope.
class Builder::ValueNumbering {
 public:
  struct Key {
    Op op;
    Type type;

    friend bool operator==(const Key& a, const Key& b) {
      return a.op.kind == b.op.kind && a.op.operands == b.op.operands && a.type == b.type &&
             a.op.attrs() == b.op.attrs();
    }

    template <typename State>
    friend State AbslHashValue(State state, const Key& key) {
      for (const Dim dim : key.type.shape) state = State::combine(std::move(state), dim.size, dim.value);
      return State::combine(std::move(state), key.op.kind, key.op.operands, Hash(key.op.attrs()));
    }
  };

  struct TensorHash {
    size_t operator()(const Tensor& tensor) const { return tensor.Hash(); }
  };

  void Open(RegionId region) {
    open_.resize(std::max<size_t>(open_.size(), region.index + 1));
    open_[region.index] = true;
  }
  void Close(RegionId region) { open_[region.index] = false; }

  ValueId Find(const Key& key) const {
    const auto found = ops_.find(key);
    return found != ops_.end() && open_[found->second.first.index] ? found->second.second : ValueId{};
  }
  void Record(Key key, RegionId region, ValueId value) {
    ops_.insert_or_assign(std::move(key), std::pair(region, value));
  }
  ValueId& constant(const Tensor& tensor) { return constants_[tensor]; }

 private:
  absl::flat_hash_map<Key, std::pair<RegionId, ValueId>> ops_;
  absl::flat_hash_map<Tensor, ValueId, TensorHash> constants_;
  std::vector<bool> open_;
};

const Type& Value::type() const { return builder_->module().type(id_); }

const Op* Value::MadeBy(OpKind kind) const {
  const Op* op = builder_->module().definition(id_);
  return op != nullptr && op->kind == kind ? op : nullptr;
}

Value Value::operand(int position) const { return {*builder_, builder_->module().definition(id_)->operands[position]}; }

const Tensor* Value::constant() const {
  const ValueInfo& info = builder_->module().values[id_];
  const Tensor* tensor = info.kind == ValueInfo::Kind::kConstant ? info.literal.As<Tensor>() : nullptr;
  return tensor != nullptr && !tensor->elided() ? tensor : nullptr;
}

std::optional<double> Value::splat() const {
  const Tensor* tensor = (MadeBy(OpKind::kBroadcast) != nullptr ? operand(0) : *this).constant();
  return tensor != nullptr && tensor->rank() == 0 ? std::optional(tensor->Real(0)) : std::nullopt;
}

std::vector<Type> Patterns(const Values& values) {
  std::vector<Type> patterns;
  for (const Value value : values) patterns.push_back(value.type().Pattern());
  return patterns;
}

Value Operand::AsValue(const Operand& other) const {
  return value_.valid() ? value_ : other.value_.builder().Scalar(other.value_.dtype(), number_);
}

Value Unary(OpKind kind, Value x) { return x.builder().Map(kind, {x}); }

Value Binary(OpKind kind, const Operand& a, const Operand& b) {
  const Value left = a.AsValue(b);
  return left.builder().Map(kind, {left, b.AsValue(a)});
}

Builder::Builder(Module& module) : module_(module), numbering_(std::make_unique<ValueNumbering>()) {}
Builder::~Builder() = default;

Values Builder::Wrap(std::span<const ValueId> ids) {
  Values values;
  for (const ValueId id : ids) values.emplace_back(*this, id);
  return values;
}

Values Builder::BeginFunction(FuncId function) {
  if (region_.valid()) numbering_->Close(region_);
  after_failed_check_ = false;
  region_ = module_.functions[function].body;
  numbering_->Open(region_);
  return Wrap(module_.regions[region_].parameters);
}

OpId Builder::Add(Op op, const Values& operands, const std::vector<Type>& results) {
  op.operands = Ids(operands);
  op.origin = origin_;
  const OpId id = module_.AddOp(region_, std::move(op));
  for (const Type& type : results) module_.AddResult(id, type);
  return id;
}

Values Builder::Append(const Op& like, const Values& operands, const std::vector<Type>& results) {
  if (like.kind == OpKind::kCheck && operands[0].splat() == 1.0) return {};
  after_failed_check_ |= like.kind == OpKind::kCheck && operands[0].splat() == 0.0;
  return Wrap(module_.ops[Add({.kind = like.kind, .core_attrs = like.core_attrs}, operands, results)].results);
}

Value Builder::Emit(const Op& like, const Values& operands, const Type& type) {
  const auto is_scalar = [](Value operand) { return operand.rank() == 0; };
  if (after_failed_check_ && !std::ranges::all_of(operands, is_scalar)) return Zeros(type);
  Op op{.kind = like.kind, .operands = Ids(operands), .core_attrs = like.core_attrs};
  if (const Value folded = Fold(*this, op, type).value; folded.valid()) return folded;
  ValueNumbering::Key key{op, type};
  if (const ValueId shared = numbering_->Find(key); shared.valid()) return {*this, shared};
  const ValueId result = module_.ops[Add(std::move(op), operands, {type})].result();
  numbering_->Record(std::move(key), region_, result);
  return {*this, result};
}

Value Builder::Constant(const Tensor& tensor) {
  if (tensor.rank() > 0 && IsUniform(tensor)) {
    return Broadcast(Constant(tensor.Reshaped({}).Clone()), ToShape(tensor.shape()), {});
  }
  ValueId& id = numbering_->constant(tensor);
  if (!id.valid()) id = module_.AddConstant({tensor});
  return {*this, id};
}

Value Builder::Scalar(DType dtype, double value) { return Constant(Tensor::Scalar(dtype, value)); }

Value Builder::Index(int64_t value) { return Constant(Tensor::IntegerScalar(DType::kI64, value)); }

Value Builder::Full(DType dtype, const Shape& shape, double value) {
  return Broadcast(Scalar(dtype, value), shape, {});
}

Value Builder::Extent(Dim dim) { return dim.is_static() ? Index(dim.size) : Value(*this, dim.value); }

Value Builder::Zeros(const Type& pattern) {
  Shape shape = pattern.shape;
  std::ranges::replace(shape, Dim(), Dim(0));
  return Full(pattern.dtype, shape, 0);
}

Value Builder::Filler(const Type& pattern) {
  if (pattern.rank() == 0 || !StaticSize(pattern.shape)) return Zeros(pattern);
  return Emit(MakeOp(OpKind::kBroadcast, BroadcastAttrs{.is_filler = true}), {Scalar(pattern.dtype, 0)}, pattern);
}

Dim Builder::AsDim(Value extent) {
  // A negative extent is always behind a check that fails first.
  const Tensor* constant = extent.constant();
  return constant != nullptr ? Dim(std::max<int64_t>(constant->Integer(0), 0)) : Dim(extent.id());
}

Value Builder::Size(const Shape& shape) {
  Value size = Index(1);
  Shape factors = shape;
  std::ranges::sort(factors, std::greater<>());  // Constants first, so that they fold and equal products are shared.
  for (const Dim dim : factors) size = size * Extent(dim);
  return size;
}

Value Builder::Map(OpKind kind, Values operands) {
  const Shape shape = std::ranges::max(operands, {}, &Value::rank).shape();
  for (Value& operand : operands) {
    if (operand.rank() == 0) operand = Broadcast(operand, shape, {});
  }
  return Emit({kind}, operands, {IsComparison(kind) ? DType::kBool : operands.back().dtype(), shape});
}

Value Builder::Cast(Value x, DType dtype) { return Emit({OpKind::kCast}, {x}, {dtype, x.shape()}); }

Value Builder::Select(Value condition, Value then, Value otherwise) {
  return Map(OpKind::kSelect, {condition, then, otherwise});
}

Value Builder::Broadcast(Value x, const Shape& shape, const Ints& axes) {
  return Emit(MakeOp(OpKind::kBroadcast, BroadcastAttrs{axes}), {x}, {x.dtype(), shape});
}

Value Builder::Transpose(Value x, const Ints& order) {
  return Emit(MakeOp(OpKind::kTranspose, TransposeAttrs{order}), {x}, {x.dtype(), Pick(x.shape(), order)});
}

Value Builder::Reshape(Value x, const Shape& shape) { return Emit({OpKind::kReshape}, {x}, {x.dtype(), shape}); }

Value Builder::Slice(Value x, const Values& starts, const Shape& shape, const Ints& strides) {
  return Emit(MakeOp(OpKind::kSlice, SliceAttrs{strides}), Prepend({x}, starts), {x.dtype(), shape});
}

Value Builder::SliceAxis(Value x, int64_t axis, Value start, Dim length) {
  Values starts(x.rank(), Index(0));
  Shape shape = x.shape();
  starts[axis] = start;
  shape[axis] = length;
  return Slice(x, starts, shape, Ints(x.rank(), 1));
}

Shape Builder::WindowCounts(Value x, const Shape& taps, const Ints& strides, const Ints& dilations) {
  Shape shape{x.dim(0)};
  for (int i = 0; i < std::ssize(strides); ++i) {
    const Value reach = (Extent(taps[i]) - 1) * Index(dilations[i]) + 1;
    shape.push_back(AsDim((Extent(x.dim(i + 1)) + (Index(strides[i]) - reach)) / Index(strides[i])));
  }
  return shape;
}

Value Builder::Window(Value x, const Shape& taps, const Ints& strides, const Ints& dilations) {
  Shape shape = WindowCounts(x, taps, strides, dilations);
  shape.insert(shape.end(), taps.begin(), taps.end());
  shape.push_back(x.dim(-1));
  return Emit(MakeOp(OpKind::kWindow, WindowAttrs{strides, dilations}), {x}, {x.dtype(), shape});
}

Value Builder::Pad(Value x, Value fill, const Values& before, const Shape& shape) {
  return Emit({OpKind::kPad}, Prepend({x, fill}, before), {x.dtype(), shape});
}

Value Builder::Gather(Value x, Value indices, int64_t axis) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  return Emit(MakeOp(OpKind::kGather, AxisAttrs{axis}), {x, indices}, {x.dtype(), shape});
}

Value Builder::Concat(const Values& parts, int64_t axis) {
  Value length = Index(0);
  for (const Value part : parts) length = length + Extent(part.dim(axis));
  Type type = parts[0].type();
  type.shape[axis] = AsDim(length);
  return Emit(MakeOp(OpKind::kConcat, AxisAttrs{axis}), parts, type);
}

Value Builder::Iota(DType dtype, Dim length) { return Emit({OpKind::kIota}, {}, {dtype, {length}}); }

Value Builder::Materialize(Value x) { return Emit({OpKind::kMaterialize}, {x}, x.type()); }

Value Builder::Reduce(OpKind combiner, Value x, Ints axes) {
  std::ranges::sort(axes);
  return Emit(MakeOp(OpKind::kReduce, ReduceAttrs{combiner, axes}), {x},
              {x.dtype(), Pick(x.shape(), OtherAxes(x.rank(), axes))});
}

Value Builder::Scan(OpKind combiner, Value x) {
  return Emit(MakeOp(OpKind::kScan, ScanAttrs{combiner}), {x}, x.type());
}

Value Builder::Sort(Value x, Dim count, bool descending) {
  Shape shape = x.shape();
  shape.back() = count;
  return Emit(MakeOp(OpKind::kSort, SortAttrs{descending}), {Cast(x, SortKeyType(x.dtype()))}, {DType::kI64, shape});
}

Value Builder::Contract(Value lhs, const Ints& lhs_labels, Value rhs, const Ints& rhs_labels, int rank,
                        std::optional<DType> accumulator) {
  Shape shape = LabelExtents(lhs.shape(), lhs_labels, rhs.shape(), rhs_labels);
  shape.resize(rank);
  const DType dtype = accumulator.value_or(lhs.dtype());
  return Emit(MakeOp(OpKind::kContract, ContractAttrs{lhs_labels, rhs_labels, DefaultAccumulator(dtype)}), {lhs, rhs},
              {dtype, shape});
}

Value Builder::Convolution(Value x, Value filter, const Ints& strides, const Ints& dilations, int64_t groups) {
  Shape shape = WindowCounts(x, filter.shape(), strides, dilations);
  shape.push_back(filter.dim(-1));
  return Emit(MakeOp(OpKind::kConvolution, ConvolutionAttrs{strides, dilations, groups}), {x, filter},
              {x.dtype(), shape});
}

Value Builder::Scatter(Value x, Value indices, Value updates, std::optional<OpKind> combiner) {
  return Emit(MakeOp(OpKind::kScatter, ScatterAttrs{combiner}), {x, indices, updates}, x.type());
}

Value Builder::Update(Value x, Value patch, const Values& starts) {
  return Emit({OpKind::kUpdate}, Prepend({x, patch}, starts), x.type());
}

void Builder::Check(Value condition, Code code, std::string message, Values details) {
  for (Value& detail : details) detail = Cast(detail, DType::kI64);
  Append(MakeOp(OpKind::kCheck, CheckAttrs{code, std::move(message)}), Prepend({condition}, details));
}

void Builder::Print(const std::vector<std::string>& texts, const Values& values) {
  Append(MakeOp(OpKind::kPrint, PrintAttrs{texts}), values);
}

Value Builder::Pack(const std::string& layout, const Values& fields) {
  return Append(MakeOp(OpKind::kPack, RecordAttrs{layout}), fields, {{DType::kI64}})[0];
}

Values Builder::Unpack(const std::string& layout, Value record, const std::vector<Type>& fields) {
  return Append(MakeOp(OpKind::kUnpack, RecordAttrs{layout}), {record}, fields);
}

Values Builder::Call(FuncId callee, const Values& arguments) {
  const Value name(*this, module_.AddConstant({callee}));
  return Append({OpKind::kCall}, Prepend({name}, arguments), module_.functions[callee].results);
}

void Builder::FillRegion(OpId op, const std::vector<Type>& parameters, absl::FunctionRef<void(const Values&)> body) {
  const RegionId inner = module_.ops[op].regions.emplace_back(module_.regions.Add({}));
  for (const Type& type : parameters) module_.AddParameter(inner, type);
  const RegionId outer = std::exchange(region_, inner);
  const OriginId outer_origin = origin_;
  const bool outer_failed = after_failed_check_;
  numbering_->Open(inner);
  body(Wrap(module_.regions[inner].parameters));
  numbering_->Close(inner);
  origin_ = outer_origin;
  after_failed_check_ = outer_failed;
  region_ = outer;
}

Values Builder::Block(const std::vector<Type>& results, absl::FunctionRef<void(OpId)> body) {
  const OpId op = Add({OpKind::kBlock}, {}, results);
  FillRegion(op, {}, [&](const Values&) { body(op); });
  return Wrap(module_.ops[op].results);
}

Values Builder::Loop(const Values& initial, const std::vector<Type>& parameters, const std::vector<Type>& results,
                     absl::FunctionRef<void(OpId, const Values&)> body) {
  const OpId op = Add({OpKind::kLoop}, initial, results);
  FillRegion(op, parameters, [&](const Values& carried) { body(op, carried); });
  return Wrap(module_.ops[op].results);
}

Values Builder::Switch(Value selector, int arms, const std::vector<Type>& results,
                       absl::FunctionRef<void(OpId, int)> arm) {
  // A switch on `select(c, 0, 1)` or `select(c, 1, 0)`, as closures' tags give, branches on c itself.
  const bool between_tags = arms == 2 && selector.MadeBy(OpKind::kSelect) != nullptr && selector.operand(1).splat() &&
                            selector.operand(2).splat() == 1 - *selector.operand(1).splat();
  const int swapped = between_tags && selector.operand(1).splat() == 0.0 ? 1 : 0;
  const OpId op = Add({OpKind::kSwitch}, {between_tags ? selector.operand(0) : selector}, results);
  for (int i = 0; i < arms; ++i) FillRegion(op, {}, [&](const Values&) { arm(op, i ^ swapped); });
  return Wrap(module_.ops[op].results);
}

Values Builder::Choose(Value selector, int arms, const std::vector<Type>& results, absl::FunctionRef<Values(int)> arm) {
  return Switch(selector, arms, results, [&](OpId op, int i) { Exit(op, arm(i)); });
}

Values Builder::For(Value count, const Values& initial, absl::FunctionRef<Values(Value, const Values&)> body) {
  std::vector<Type> types;
  for (const Value value : initial) types.push_back(value.type());
  std::vector<Type> parameters = types;
  parameters.insert(parameters.begin(), {DType::kI64});
  return Loop(Prepend({Index(0)}, initial), parameters, types, [&](OpId loop, const Values& state) {
    const Value iteration = state[0];
    const Values carried(state.begin() + 1, state.end());
    Switch(Less(iteration, count), 2, {}, [&](OpId, int more) {
      if (more == 0) return Exit(loop, carried);
      const Values next = body(iteration, carried);
      Repeat(loop, Prepend({iteration + 1}, next));
    });
    Unreachable();
  });
}

void Builder::Exit(OpId target, const Values& results) { Add({.kind = OpKind::kExit, .target = target}, results, {}); }
void Builder::Repeat(OpId loop, const Values& arguments) {
  Add({.kind = OpKind::kRepeat, .target = loop}, arguments, {});
}
void Builder::Return(const Values& results) { Add({OpKind::kReturn}, results, {}); }
void Builder::Unreachable() { Add({OpKind::kUnreachable}, {}, {}); }

}  // namespace fgc
