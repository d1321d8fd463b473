#include "compiler/ops/call.h"

#include <algorithm>
#include <array>

#include "absl/log/check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/limits.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

// MindSpore's numbers for dtypes, in the order of DType.
constexpr auto kTypeIds = std::to_array<int64_t>({30, 32, 33, 34, 35, 37, 38, 39, 40, 42, 45, 43, 44, 51, 52});

constexpr int64_t kLongestList = 4096;

std::optional<Extents> AsIntegers(const Abstract& value) {
  if (value.is(kNumber) && value.dtype() == DType::kI64) return Extents{value.integer()};
  if (value.is(kTensor) && IsInteger(value.dtype()) && value.rank() <= 2) {
    const std::optional<int64_t> size = Product(value.shape()).constant();
    if (!size || *size > kLongestList) return std::nullopt;
    Extents items(*size);
    const auto* elements = value.Constant<Tensor>();
    for (int64_t i = 0; elements != nullptr && !elements->elided() && i < *size; ++i) items[i] = elements->Integer(i);
    return items;
  }
  if (!value.is(kTuple)) return std::nullopt;
  Extents items;
  for (const Abstract& item : value.items()) {
    const std::optional<Extents> inner = AsIntegers(item);
    if (!inner) return std::nullopt;
    items.insert(items.end(), inner->begin(), inner->end());
  }
  return items;
}

Checked<double> AsReal(const Call& call, const Abstract& value, std::string_view name) {
  if (const auto* real = value.Constant<Tensor>()) return real->Real(0);
  if (const auto* flag = value.Constant<bool>()) return *flag ? 1.0 : 0.0;
  if (const auto* integer = value.Constant<int64_t>()) return static_cast<double>(*integer);
  return call.Unsupported(absl::StrCat("a value for `", name, "` that is known only at run time"));
}

std::optional<DType> AsDType(const Abstract& value) {
  if (const auto* dtype = value.Constant<DType>()) return *dtype;
  const auto* id = value.Constant<int64_t>();
  const auto* found = id != nullptr ? std::ranges::find(kTypeIds, *id) : kTypeIds.end();
  return found != kTypeIds.end() ? std::optional(static_cast<DType>(found - kTypeIds.begin())) : std::nullopt;
}

bool HoldsComplex(const Abstract& value) {
  if (value.is(kTensor)) return IsComplex(value.dtype());
  return (value.is(kTuple) || value.is(kSequence)) && std::ranges::any_of(value.items(), HoldsComplex);
}

std::string Usage(const Signature& signature) { return absl::StrCat("its arguments are (", signature.text(), ")"); }

}  // namespace

// Matches the signature with the operands, the attributes and the defaults, in that order of priority. Bind checks the
// outcome.
Call::Call(const Module& module, OpId op, const Operator& definition, const Abstracts& operands, SymbolNames symbols,
           ClosureTable* closures)
    : module_(module),
      id_(op),
      op_(module.ops[op]),
      definition_(definition),
      symbols_(symbols),
      closures_(closures),
      operands_(operands),
      operand_count_(operands.size()) {
  while (!definition.carries() && operand_count_ > 0 && operands[operand_count_ - 1].Constant<Token>() != nullptr) {
    --operand_count_;
  }
  const auto end = operands.begin() + static_cast<int>(operand_count_);
  const std::vector<Parameter>& parameters = definition.signature.parameters();
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (definition.signature.variadic() && i + 1 == parameters.size()) {
      arguments_.push_back(Abstract::Tuple({operands.begin() + static_cast<int>(std::min(i, operand_count_)), end}));
    } else if (i < operand_count_) {
      arguments_.push_back(operands[i]);
    } else {
      const auto attribute = op_.attributes.find(parameters[i].name);
      arguments_.push_back(attribute != op_.attributes.end() ? Abstract::Of(attribute->second)
                                                             : parameters[i].fallback);
    }
  }
}

Call::Call(const Call& other) = default;
Call::Call(Call&& other) noexcept = default;
Call::~Call() = default;

Call Call::WithOperands(const Abstracts& operands) const {
  return {module_, id_, definition_, operands, symbols_, closures_};
}

bool Call::IsComplex() const {
  const std::optional<DType> dtype = Has("dtype") ? AsDType((*this)["dtype"]) : std::nullopt;
  return (dtype && fgc::IsComplex(*dtype)) || std::ranges::any_of(arguments_, HoldsComplex);
}

Checked<> Call::Bind() const {
  if (!definition_.takes_complex && !definition_.carries() && IsComplex()) return Unsupported("complex numbers");
  const Signature& signature = definition_.signature;
  const std::string help = Usage(signature);
  if (operand_count_ > arguments_.size() && !signature.variadic()) {
    return Error(Code::kBadArgument, absl::StrCat("is given ", Count(static_cast<int64_t>(operand_count_), "argument")))
        .Help(help);
  }
  for (size_t i = 0; i < arguments_.size(); ++i) {
    if (arguments_[i].is(kNothing)) {
      return Error(Code::kBadArgument, absl::StrCat("is not given `", signature.parameters()[i].name, "`")).Help(help);
    }
    FGC_TRY(CheckKind(signature.parameters()[i]));
  }
  return {};
}

Checked<> Call::CheckKind(const Parameter& parameter) const {
  const auto& [name, fallback, kind, least_rank, most_rank, by_reference] = parameter;
  const Abstract& value = (*this)[name];
  if (kind.empty() || value.is(kError) || (IsNone(name) && value == fallback)) return {};
  FGC_TRY(kind == "value" ? TensorOrNumber(name) : Tensor(name, least_rank, most_rank));
  if (kind == "value" || kind == "tensor") return {};
  if (kind == "float") return RequireFloat(name);
  if (kind == "int") return RequireInteger(name);
  if (kind != "bool" && kind != "numeric") return RequireSameDType({kind, name});
  if ((value.dtype() == DType::kBool) == (kind == "bool")) return {};
  return Error(Code::kDTypeMismatch, absl::StrCat("needs `", name, "` to hold ", kind == "bool" ? "bools" : "numbers",
                                                  ", but it is ", Text(value)))
      .Help(kind == "bool" ? "compare it with 0" : "cast it to int32 or float32");
}

Checked<> Call::Expect(bool holds, std::string_view name, std::string_view wanted) const {
  if (holds) return {};
  return Error(Code::kBadArgument, absl::StrCat("needs `", name, "` to be ", wanted))
      .Help(Usage(definition_.signature));
}

const Abstract& Call::operator[](std::string_view name) const { return arguments_[Position(name)]; }

bool Call::IsNone(std::string_view name) const { return (*this)[name].Constant<None>() != nullptr; }

bool Call::Has(std::string_view name) const {
  return std::ranges::count(definition_.signature.parameters(), name, &Parameter::name) > 0 && !IsNone(name);
}

size_t Call::Position(std::string_view name) const {
  const std::vector<Parameter>& parameters = definition_.signature.parameters();
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  CHECK(found != parameters.end()) << primitive() << " has no " << name;
  return found - parameters.begin();
}

Checked<Abstract> Call::Tensor(std::string_view name) const { return Tensor(name, 0, limits::kRank); }

Checked<Abstract> Call::Tensor(std::string_view name, int least_rank, int most_rank) const {
  const Abstract& value = (*this)[name];
  if (!value.is(kTensor)) return WrongKind(name, "a tensor");
  if (value.rank() >= least_rank && value.rank() <= most_rank) return value;
  const bool few = value.rank() < least_rank;
  std::string_view bound;
  if (least_rank != most_rank) bound = few ? "at least " : "at most ";
  return Error(Code::kRankMismatch,
               absl::StrCat("needs `", name, "` to have ", bound, Count(few ? least_rank : most_rank, "axis", "axes"),
                            ", but it is ", Text(value)))
      .Help(few ? "add the missing axis, such as a batch axis of extent 1" : "reshape it, merging or dropping axes");
}

Checked<Abstract> Call::TensorOrNumber(std::string_view name) const {
  const Abstract& value = (*this)[name];
  if (!value.is(kTensor) && !value.is(kNumber)) return WrongKind(name, "a tensor or a number");
  return value;
}

Checked<Abstracts> Call::Tensors(std::string_view name) const {
  const Abstract& tuple = (*this)[name];
  if (tuple.is(kSequence)) return Unsupported("a list whose length is known only at run time");
  const auto is_tensor = [](const Abstract& item) { return item.is(kTensor); };
  if (!tuple.is(kTuple) || tuple.items().empty() || !std::ranges::all_of(tuple.items(), is_tensor)) {
    return WrongKind(name, "a tuple of tensors");
  }
  const Abstract& first = tuple.items()[0];
  for (const Abstract& item : tuple.items()) {
    if (item.dtype() == first.dtype() && item.rank() == first.rank()) continue;
    const bool dtypes = item.dtype() != first.dtype();
    return Error(dtypes ? Code::kDTypeMismatch : Code::kRankMismatch,
                 absl::StrCat("cannot put ", Text(first), " and ", Text(item), " together"))
        .Help(dtypes ? "cast the parts to one dtype" : "give the parts the same number of axes");
  }
  return tuple.items();
}

Checked<Extents> Call::Sizes(std::string_view name) const {
  const Abstract& given = (*this)[name];
  if (std::optional<Extents> sizes = AsIntegers(given)) return *std::move(sizes);
  const bool is_vector = given.is(kTensor) && IsInteger(given.dtype()) && given.rank() == 1;
  if (given.is(kSequence) || (is_vector && !given.dim(0).constant())) {
    return Unsupported(absl::StrCat("a list for `", name, "` whose length is known only at run time"));
  }
  return WrongKind(name, "a tuple of integers");
}

Checked<Ints> Call::Integers(std::string_view name) const {
  Ints integers;
  if (IsNone(name)) return integers;
  for (const Extent& item : FGC_TRY(Sizes(name))) {
    if (!item.constant()) return NotConstant(name);
    integers.push_back(*item.constant());
  }
  return integers;
}

Checked<int64_t> Call::Integer(std::string_view name) const {
  const std::optional<Extents> items = AsIntegers((*this)[name]);
  if (!items || items->size() != 1) return WrongKind(name, "an integer");
  return FGC_TRY(Integers(name))[0];
}

Checked<int64_t> Call::Positive(std::string_view name) const {
  const int64_t value = FGC_TRY(Integer(name));
  if (value > 0 && value <= INT32_MAX) return value;
  return Error(Code::kBadArgument, absl::StrCat("is given `", name, "` = ", value))
      .Help("make it a positive 32-bit integer");
}

Checked<bool> Call::Flag(std::string_view name) const {
  const Abstract& value = (*this)[name];
  if (const auto* flag = value.Constant<bool>()) return *flag;
  if (const auto* integer = value.Constant<int64_t>()) return *integer != 0;
  return value.is(kNumber) ? NotConstant(name) : WrongKind(name, "a bool");
}

Checked<double> Call::Real(std::string_view name) const {
  const Abstract& value = (*this)[name];
  if (!value.is(kNumber)) return WrongKind(name, "a number");
  return AsReal(*this, value, name);
}

Checked<std::vector<double>> Call::Reals(std::string_view name) const {
  const Abstract& given = (*this)[name];
  std::vector<double> reals;
  for (const Abstract& item : given.is(kTuple) ? given.items() : Abstracts{given}) {
    if (!item.is(kNumber)) return WrongKind(name, "a tuple of numbers");
    reals.push_back(FGC_TRY(AsReal(*this, item, name)));
  }
  return reals;
}

Checked<std::string> Call::String(std::string_view name) const {
  if (const auto* text = (*this)[name].Constant<std::string>()) return *text;
  return WrongKind(name, "a string");
}

Checked<DType> Call::ElementType(std::string_view name) const {
  if (const std::optional<DType> dtype = AsDType((*this)[name])) {
    if (fgc::IsComplex(*dtype) && !IsComplex()) return Unsupported("complex numbers");
    return *dtype;
  }
  const auto* id = (*this)[name].Constant<int64_t>();
  if (id == nullptr) return WrongKind(name, "a dtype");
  return Unsupported(absl::StrCat("the dtype that MindSpore numbers ", *id));
}

Checked<bool> Call::FlagOr(std::string_view name, bool otherwise) const { return Has(name) ? Flag(name) : otherwise; }

Checked<DType> Call::ElementTypeOr(std::string_view name, DType otherwise) const {
  return Has(name) ? ElementType(name) : otherwise;
}

Checked<int> Call::Enum(std::string_view name, std::initializer_list<std::string_view> choices) const {
  const auto* text = (*this)[name].Constant<std::string>();
  const auto matches = [&](std::string_view choice) { return absl::EqualsIgnoreCase(choice, *text); };
  const int64_t position =
      text != nullptr ? std::ranges::find_if(choices, matches) - choices.begin() : FGC_TRY(Integer(name));
  if (position >= 0 && position < std::ssize(choices)) return static_cast<int>(position);
  return Unsupported(absl::StrCat("a `", name, "` other than ", absl::StrJoin(choices, " or ")));
}

Checked<Ints> Call::AxisList(std::string_view name, int rank) const {
  Ints axes;
  for (const int64_t given : FGC_TRY(Integers(name))) {
    if (given < -rank || given >= rank) {
      return Error(Code::kAxisOutOfRange, absl::StrCat("is given axis ", given, " of ", Count(rank, "axis", "axes")))
          .Help(rank == 0 ? "a rank-0 tensor has no axes" : absl::StrCat("use an axis from ", -rank, " to ", rank - 1));
    }
    const int64_t axis = given < 0 ? given + rank : given;
    if (std::ranges::count(axes, axis) > 0) {
      return Error(Code::kAxisOutOfRange, absl::StrCat("is given axis ", axis, " twice")).Help("name each axis once");
    }
    axes.push_back(axis);
  }
  return axes;
}

Checked<int64_t> Call::Axis(std::string_view name, int rank) const {
  FGC_TRY(Integer(name));
  return FGC_TRY(AxisList(name, rank))[0];
}

Checked<> Call::RequireFloat(std::string_view name) const {
  if (IsFloat(PartType((*this)[name].dtype()))) return {};
  return Error(Code::kDTypeMismatch, absl::StrCat("needs `", name, "` to hold floats, but it is ", Text((*this)[name])))
      .Help("cast it to float32");
}

Checked<> Call::RequireInteger(std::string_view name) const {
  if (IsInteger((*this)[name].dtype())) return {};
  return Error(Code::kDTypeMismatch,
               absl::StrCat("needs `", name, "` to hold integers, but it is ", Text((*this)[name])))
      .Help("cast it to int32");
}

Checked<> Call::RequireSameDType(std::initializer_list<std::string_view> names) const {
  const DType first = (*this)[*names.begin()].dtype();
  for (const std::string_view name : names) {
    const DType other = (*this)[name].dtype();
    if (other == first) continue;
    return Error(Code::kDTypeMismatch, absl::StrCat("needs one dtype, but `", *names.begin(), "` is ", Name(first),
                                                    " and `", name, "` is ", Name(other)))
        .Help(absl::StrCat("cast both to ", Name(Promote(first, other))));
  }
  return {};
}

std::optional<Extent> Call::Unify(const Extent& a, const Extent& b) {
  if (a.DiffersFrom(b)) return std::nullopt;
  if (a != b && a.value() && b.value()) conditions_.push_back(absl::StrCat(Text(a), " = ", Text(b)));
  // Keeping a symbol only where both agree on it is what makes this monotonic.
  if (a.constant() || a == b) return a;
  return b.constant() ? b : Extent();
}

Checked<Extent> Call::RequireEqual(const Extent& found, const Extent& wanted, std::string_view what) {
  if (std::optional<Extent> unified = Unify(found, wanted)) return *std::move(unified);
  return Error(Code::kExtentMismatch,
               absl::StrCat("needs ", what, " to be ", Text(wanted), ", but it is ", Text(found)), {found, wanted})
      .Help("change whichever of the two was meant to follow the other");
}

// NumPy's rule. Where a dynamic extent meets another, the check is left for run time.
Checked<Extents> Call::Broadcast(const Extents& a, const Extents& b) {
  Extents shape = a.size() >= b.size() ? a : b;
  for (size_t back = 1; back <= std::min(a.size(), b.size()); ++back) {
    const Extent& left = a[a.size() - back];
    const Extent& right = b[b.size() - back];
    Extent& result = shape[shape.size() - back];
    if (left == 1 || right == 1 || left == right) {
      result = left == 1 ? right : left;
    } else if (left.constant() && right.constant()) {
      return Error(Code::kBroadcastMismatch,
                   absl::StrCat("cannot broadcast ", Text(a), " with ", Text(b), ": ", Text(left), " meets ",
                                Text(right)),
                   {left, right})
          .Help("shapes line up from their last axes; reshape one so that each pair is equal or holds a 1");
    } else if (left.constant()) {
      result = left;
    } else {
      result = right.constant() ? right : Extent();
    }
  }
  return shape;
}

std::string Call::Text(const Extent& extent) const { return extent.Text(symbols_); }

std::string Call::Text(const Extents& shape) const { return "[" + fgc::Text(shape, ", ", symbols_) + "]"; }
std::string Call::Text(const Abstract& value) const { return value.Text(symbols_); }

std::string Call::Subject() const {
  const std::string layer = module_.origin(op_).Layer();
  return layer.empty() ? std::string(primitive()) : absl::StrCat("`", layer, "` (", primitive(), ")");
}

Label Call::OperandLabel(size_t position) const {
  const Abstract& value = arguments_[position];
  const Op* source = module_.definition(op_.operands[position]);
  std::string message = absl::StrCat("`", definition_.signature.parameters()[position].name, "` is ");
  if (value.weight().valid()) absl::StrAppend(&message, "the weight `", module_.values[value.weight()].name, "`, ");
  return {message + Text(value), source != nullptr && !value.weight().valid() ? module_.origin(*source) : Origin{}};
}

Diagnostic Call::Error(Code code, std::string_view message, const Extents& extents) const {
  Diagnostic error{code, absl::StrCat(Subject(), " ", message), module_.origin(op_)};
  for (size_t i = 0; i < std::min(operand_count_, arguments_.size()); ++i) {
    if (arguments_[i].is(kTensor)) error.labels.push_back(OperandLabel(i));
  }
  for (const Extent& extent : extents) {
    if (const Provenance* source = extent.provenance()) {
      error.labels.push_back({absl::StrCat(Text(extent), " ", source->text),
                              source->op.valid() ? module_.origin(module_.ops[source->op]) : Origin{}});
    }
  }
  return error;
}

Diagnostic Call::WrongKind(std::string_view name, std::string_view wanted) const {
  if (const auto* opaque = (*this)[name].Constant<Opaque>()) return Unsupported(opaque->what);
  return Error(Code::kBadArgument,
               absl::StrCat("needs `", name, "` to be ", wanted, ", but it is ", Text((*this)[name])))
      .Help(Usage(definition_.signature));
}

Diagnostic Call::Unsupported(std::string_view what) const {
  return Error(Code::kUnsupportedFeature, absl::StrCat(kIsUsedWith, what, ", which fgc does not support"))
      .Help("the model is not at fault; to run it on fgc, write this step another way and export it again");
}

Diagnostic Call::NotConstant(std::string_view name) const {
  return Unsupported(absl::StrCat("a value for `", name, "` that is known only at run time"));
}

Extent Call::AsProduct(const Extent& extent, const Extents& factors) const {
  if (factors.size() == 1) return factors[0];
  return extent.From({id_, absl::StrCat("= ", fgc::Text(factors, " x ", symbols_), ", from this ", primitive())});
}

}  // namespace fgc
