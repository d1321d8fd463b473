#include "compiler/frontend/attributes.h"

#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/base/limits.h"

namespace fgc {
namespace {

// The numbers of AttributeProto's types that are not dtypes.
enum AttributeType : uint8_t {
  kString = 8,
  kTensors = 19,
  kTuple = 20,
  kList = 21,
  kMemoryToken = 23,
  kIoToken = 24,
  kNone = 25,
  kScalar = 39,
};

Diagnostic TooDeep() { return DamagedModel("a constant is nested too deeply"); }

Checked<Literal> ReadTensorLiteral(const mindir::Attribute& attribute, int position, bool is_dtype) {
  const std::optional<DType> dtype =
      position < attribute.tensors_size() ? ToDType(attribute.tensors(position).data_type()) : std::nullopt;
  if (!dtype) return Literal{Opaque{"a quantised or text dtype"}};
  const mindir::Tensor& tensor = attribute.tensors(position);
  if (is_dtype || !tensor.has_raw_data()) return Literal{*dtype};
  const auto bytes = std::make_shared<const std::string>(tensor.raw_data());
  return Literal{FGC_TRY(ReadTensor(tensor, *dtype, *bytes, bytes))};
}

// A scalar is in a single field when it stands alone, and in a repeated one inside a tuple.
Checked<Literal> ReadElement(const mindir::Attribute& attribute, int position) {
  const auto pick = [&](const auto& list, const auto& alone) {
    return position < list.size() ? list[position] : alone;
  };
  if (attribute.type() == kString) return Literal{pick(attribute.strings(), attribute.s())};
  if (attribute.type() == kTensors) return ReadTensorLiteral(attribute, position, false);
  const std::optional<DType> dtype = ToDType(attribute.type());
  if (!dtype) return Literal{Opaque{"a Python object"}};
  if (IsComplex(*dtype)) return Literal{Opaque{"a complex Python number"}};
  if (dtype == DType::kF32 || IsHalf(*dtype)) return Literal{double{pick(attribute.floats(), attribute.f())}};
  if (IsFloat(*dtype)) return Literal{pick(attribute.doubles(), attribute.d())};
  const int64_t integer = pick(attribute.ints(), attribute.i());
  return dtype == DType::kBool ? Literal{integer != 0} : Literal{integer};
}

// From the start of a layout such as `Tuple[value1,Tuple[value2,],],`.
Checked<Literal> TakeLegacyItem(const mindir::Attribute& attribute, std::string_view& layout, int depth) {
  if (depth > limits::kLiteralDepth) return TooDeep();
  if (absl::ConsumePrefix(&layout, "Tuple[") || absl::ConsumePrefix(&layout, "List[")) {
    Literal::Tuple items;
    while (!absl::ConsumePrefix(&layout, "]")) items.push_back(FGC_TRY(TakeLegacyItem(attribute, layout, depth + 1)));
    absl::ConsumePrefix(&layout, ",");
    return Literal{std::move(items)};
  }
  const std::string_view item = layout.substr(0, layout.find(','));
  int number = 0;
  if (!item.starts_with("value") || !absl::SimpleAtoi(absl::StripPrefix(item, "value"), &number) || number < 0) {
    return DamagedModel("a constant's layout does not read");
  }
  layout = absl::StripPrefix(layout.substr(item.size()), ",");
  return ReadElement(attribute, std::max(number - 1, 0));
}

Checked<Literal> ReadLegacyLiteral(const mindir::Attribute& attribute) {
  std::string_view layout = attribute.ref_attr_name();
  if (absl::ConsumePrefix(&layout, "scalar:")) return TakeLegacyItem(attribute, layout, 0);
  if (layout.starts_with("tensor:") || layout.starts_with("type:")) {
    return ReadTensorLiteral(attribute, 0, layout.starts_with("type:"));
  }
  if (layout.starts_with("Monad:")) return Literal{Token{}};
  return layout == "none" ? Literal{None{}} : Literal{Opaque{"a Python object"}};
}

}  // namespace

Diagnostic DamagedModel(std::string_view cause) {
  return Diagnostic{Code::kMalformedFile, absl::StrCat("the model is cut short or damaged: ", cause)}.Help(
      "copy or export it again");
}

std::string ShortName(const std::string& name) { return name.substr(name.find(':') + 1); }

std::optional<DType> ToDType(int number) {
  using enum DType;
  constexpr std::optional<DType> kNo;
  constexpr auto kByNumber = std::to_array<std::optional<DType>>(
      {kNo, kF32, kU8, kI8, kU16, kI16, kI32, kI64, kNo, kBool, kF16, kF64, kU32, kU64, kC64, kC128, kBF16, kF64});
  return number >= 0 && number < std::ssize(kByNumber) ? kByNumber[number] : kNo;
}

Checked<Tensor> ReadTensor(const mindir::Tensor& tensor, DType dtype, std::string_view bytes,
                           std::shared_ptr<const void> owner) {
  Ints shape(tensor.dims().begin(), tensor.dims().end());
  const std::optional<int64_t> size = CheckedProduct(shape);
  if (!size || *size * ByteSize(dtype) != std::ssize(bytes)) {
    return DamagedModel(absl::StrCat("tensor `", ShortName(tensor.name()), "` has ", bytes.size(),
                                     " bytes, which is not what its shape needs"));
  }
  return Tensor::View(dtype, std::move(shape), bytes.data(), std::move(owner));
}

Checked<Literal> ReadLiteral(const mindir::Attribute& attribute, int depth) {
  if (depth > limits::kLiteralDepth) return TooDeep();
  if (attribute.has_ref_attr_name() && attribute.values().empty()) return ReadLegacyLiteral(attribute);
  if (attribute.type() == kMemoryToken || attribute.type() == kIoToken) return Literal{Token{}};
  if (attribute.type() == kNone) return Literal{None{}};
  if (attribute.type() != kTuple && attribute.type() != kList) return ReadElement(attribute, 0);
  Literal::Tuple items;
  for (const mindir::Attribute& item : attribute.values()) items.push_back(FGC_TRY(ReadLiteral(item, depth + 1)));
  return Literal{std::move(items)};
}

// In the old encoding an operator may have an attribute called `shape` too.
bool IsAbstract(const mindir::Attribute& attribute) {
  return attribute.has_ref_attr_name() ? attribute.ref_attr_name().starts_with("shape:") : attribute.name() == "shape";
}

bool IsFixedSequence(const mindir::Attribute& abstract) {
  return (abstract.type() == kTuple || abstract.type() == kList) && !abstract.sequence().has_dynamic_length();
}

Type StatedType(const mindir::Tensor& tensor) {
  constexpr int64_t kUnknownRank = -2;
  const std::optional<DType> dtype = ToDType(tensor.data_type());
  if (!dtype) return Type::Unstated();
  if (tensor.dims_size() == 1 && tensor.dims(0) == kUnknownRank) {
    return {.dtype = *dtype, .kind = Type::Kind::kUnranked};
  }
  Type type{*dtype};
  Ints bounds;
  for (const int64_t extent : tensor.dims()) {
    type.shape.push_back(extent == -1 ? Dim() : Dim(extent));
    bounds.push_back(extent == -1 ? 1 : extent);
  }
  return CheckedProduct(bounds) ? type : Type::Unstated();
}

// The old encoding misstates scalars and rank 0, so its types are not used.
Type StatedType(const mindir::Attribute& abstract) {
  if (abstract.tensors_size() != 1 || abstract.has_ref_attr_name()) return Type::Unstated();
  if (abstract.type() == kTensors) return StatedType(abstract.tensors(0));
  const std::optional<DType> dtype = ToDType(abstract.tensors(0).data_type());
  return abstract.type() == kScalar && dtype ? Type{.dtype = *dtype, .kind = Type::Kind::kNumber} : Type::Unstated();
}

}  // namespace fgc
