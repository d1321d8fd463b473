#include "tools/driver/inputs.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "backends/seeded_tensor.h"
#include "compiler/base/numpy.h"
#include "compiler/ir/parser.h"
#include "compiler/ir/run_time_errors.h"

namespace fgc {
namespace {

using Slots = std::vector<std::optional<Tensor>>;

Checked<> RequireRoom(const Type& pattern) {
  const int64_t bytes = Product(WithDynamicExtents(pattern, 1)) * ByteSize(pattern.dtype);
  if (bytes > MemoryLimit() / 4) return WithDetails(OutOfMemory({}), {&bytes, 1});
  return {};
}

std::string ShapeHelp(const Input& input, const Tensor& given) {
  const auto fits = [&](const Ints& shape) { return input.type.Admits({given.dtype(), ToShape(shape)}); };
  const Ints batches = WithDynamicExtents(input.type, 1);
  Ints batched = given.shape();
  batched.insert(batched.begin(), batches.empty() ? 1 : batches[0]);
  std::string add = batched[0] == 1 ? "add the batch axis, as in x[None]"
                                    : absl::StrCat("add the batch axis, by stacking ", batched[0], " of these");
  if (fits(batched)) return add;
  std::string last = "its channels seem to be last; use x.transpose(0, 3, 1, 2)";
  if (given.rank() == 4 && fits(Pick(given.shape(), {0, 3, 1, 2}))) return last;
  if (given.rank() == 3 && fits(Pick(batched, {0, 3, 1, 2}))) return absl::StrCat(add, ". Then ", last);
  return absl::StrCat("reshape it, or try the model at this shape with --input '", input.name, "=", given.TypeText(),
                      "'");
}

Checked<> RequireFit(const Input& input, const Tensor& given) {
  if (input.type.Admits(Type::Of(given))) return {};
  const std::string message =
      absl::StrCat("input `", input.name, "` is ", given.TypeText(), ", but the model takes ", input.type.Text());
  if (given.dtype() == input.type.dtype) return Diagnostic{Code::kInputShape, message}.Help(ShapeHelp(input, given));
  const DType saved = input.type.dtype == DType::kBF16 ? DType::kF32 : input.type.dtype;  // NumPy has no bfloat16.
  return Diagnostic{Code::kInputDType, message}.Help(absl::StrCat("save it with astype(numpy.", NumpyName(saved), ")"));
}

// Floats become the model's floats, and integers its integers, unless a value would be lost and not only rounded.
Checked<> Convert(const Input& input, Tensor& given, std::vector<std::string>& notes) {
  const DType wanted = input.type.dtype;
  const auto are_both = [&](bool (*is)(DType)) { return is(wanted) && is(given.dtype()); };
  if (given.dtype() == wanted || !(are_both(IsFloat) || are_both(IsInteger) || are_both(IsComplex))) return {};
  const Tensor converted = given.As(wanted);
  const Tensor before = given.AsPairs();
  const Tensor after = converted.AsPairs();
  for (int64_t i = 0, size = before.size(); i < size; ++i) {
    if (IsInteger(wanted) ? after.Real(i) == before.Real(i) : std::isinf(after.Real(i)) == std::isinf(before.Real(i))) {
      continue;
    }
    return Diagnostic{Code::kInputDType, absl::StrCat("input `", input.name, "` holds ", before.ElementText(i),
                                                      ", which does not fit the model's ", NumpyName(wanted))}
        .Help("check the data, or export the model for a wider type");
  }
  notes.push_back(
      absl::StrCat("input `", input.name, "` is converted from ", NumpyName(given.dtype()), " to ", NumpyName(wanted)));
  given = converted;
  return {};
}

Checked<size_t> Locate(const std::vector<Input>& inputs, std::string_view key) {
  if (const std::optional<size_t> position = FindInput(inputs, key)) return *position;
  return Diagnostic{Code::kInputCount, absl::StrCat("`", key, "` is not an input of the model")}.Help(
      DescribeInputs(inputs));
}

Diagnostic GivenTwice(const std::vector<Input>& inputs, size_t position) {
  return Diagnostic{Code::kInputCount, absl::StrCat("input `", inputs[position].name, "` is given twice")}.Help(
      DescribeInputs(inputs));
}

// A float that is too large for the dtype is read as an infinity, which only `inf` may be.
bool StoreNumber(std::string_view number, Tensor& tensor, int64_t index) {
  return ParseElement(number, tensor, index) &&
         (!std::isinf(tensor.Real(index)) || absl::StrContainsIgnoreCase(number, "inf"));
}

// One number fills the input. Several are its elements in order, and decide its first dynamic extent.
Checked<> ApplyValue(const std::vector<Input>& inputs, std::string_view assignment, Slots& slots) {
  const size_t equals = assignment.rfind('=');
  if (equals == std::string_view::npos) {
    return Diagnostic{Code::kWrongUsage, absl::StrCat("--value ", assignment, " has no `=`")}.Help(
        "write it as n=5 or x=1,2,3");
  }
  const size_t position = FGC_TRY(Locate(inputs, assignment.substr(0, equals)));
  auto [name, type] = inputs[position];
  if (type.kind == Type::Kind::kUnranked) type.shape = {Dim()};
  if (slots[position]) return GivenTwice(inputs, position);
  FGC_TRY(RequireRoom(type));
  const std::vector<std::string_view> numbers = absl::StrSplit(assignment.substr(equals + 1), ',');
  Ints shape = WithDynamicExtents(type, 1);
  const auto dynamic = std::ranges::find(type.shape, Dim());
  if (dynamic != type.shape.end()) {
    shape[dynamic - type.shape.begin()] =
        std::max<int64_t>(1, std::ssize(numbers) / std::max<int64_t>(1, Product(shape)));
  }
  Tensor& tensor = slots[position].emplace(Tensor::Zeros(type.dtype, shape));
  if (numbers.size() != 1 && std::ssize(numbers) != tensor.size()) {
    return Diagnostic{Code::kInputShape, absl::StrCat("input `", name, "` is ", type.Text(), ", but is given ",
                                                      Count(std::ssize(numbers), "number"))}
        .Help("give one number for each element, or one for all");
  }
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    const std::string_view number = numbers[i % numbers.size()];
    if (StoreNumber(number, tensor, i)) continue;
    return Diagnostic{Code::kInputDType,
                      absl::StrCat("input `", name, "` is ", type.Text(), ", which cannot hold `", number, "`")}
        .Help(absl::StrCat("give numbers of type ", Name(type.dtype)));
  }
  return {};
}

// Fills the inputs that --value has not given from a NumPy archive, and converts and checks them all.
Checked<> ApplyFile(const std::vector<Input>& inputs, const std::string& file, Slots& slots,
                    std::vector<std::string>& notes) {
  Slots found(slots.size());
  for (const auto& [key, tensor] : FGC_TRY(ReadNumpy(KeepWatch(FGC_TRY(MappedFile::Open(file)))))) {
    const size_t position = FGC_TRY(Locate(inputs, key));
    if (std::exchange(found[position], tensor)) return GivenTwice(inputs, position);
  }
  std::vector<std::string> missing;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!slots[i]) slots[i] = found[i];
    if (!slots[i]) missing.push_back(inputs[i].name);
  }
  if (!missing.empty()) {
    return Diagnostic{Code::kInputCount, absl::StrCat("there is no array for `", absl::StrJoin(missing, "`, `"), "`")}
        .Help(DescribeInputs(inputs));
  }
  for (size_t i = 0; i < slots.size(); ++i) {
    FGC_TRY(Convert(inputs[i], *slots[i], notes));
    FGC_TRY(RequireFit(inputs[i], *slots[i]));
  }
  return {};
}

}  // namespace

std::optional<size_t> FindInput(const std::vector<Input>& inputs, std::string_view key) {
  size_t position = std::ranges::find(inputs, key, &Input::name) - inputs.begin();
  if (position == inputs.size() && !absl::SimpleAtoi(absl::StripPrefix(key, "arr_"), &position)) return std::nullopt;
  return position < inputs.size() ? std::optional(position) : std::nullopt;
}

std::string DescribeInputs(const std::vector<Input>& inputs) {
  const auto format = [](std::string* out, const Input& input) {
    absl::StrAppend(out, input.name, ": ", input.type.Text());
  };
  return absl::StrCat("the model takes ", Count(std::ssize(inputs), "input"), inputs.empty() ? "" : ": ",
                      absl::StrJoin(inputs, ", ", format));
}

Checked<Arguments> GatherArguments(const std::vector<Input>& inputs, const std::string& file,
                                   const std::vector<std::string>& values) {
  Slots slots(inputs.size());
  for (const std::string& assignment : values) FGC_TRY(ApplyValue(inputs, assignment, slots));
  Arguments arguments;
  if (!file.empty()) {
    if (Checked<> applied = ApplyFile(inputs, file, slots, arguments.notes); !applied.ok()) {
      return std::move(applied).failure().InFile(file);
    }
  }
  std::mt19937 random;  // NOLINT(bugprone-random-generator-seed): runs must repeat.
  std::vector<std::string> seeded;
  for (size_t i = 0; i < slots.size(); ++i) {
    if (!slots[i]) {
      FGC_TRY(RequireRoom(inputs[i].type));
      slots[i] = SeededTensor(inputs[i].type, random);
      seeded.push_back(inputs[i].name);
    }
    arguments.tensors.push_back(*slots[i]);
  }
  if (!seeded.empty()) {
    arguments.notes.push_back(absl::StrCat("using seeded values for `", absl::StrJoin(seeded, "`, `"), "`"));
  }
  return arguments;
}

std::vector<Input> AsPairs(std::vector<Input> inputs) {
  for (auto& [name, type] : inputs) {
    if (IsComplex(type.dtype) && type.kind == Type::Kind::kTensor) type.shape.emplace_back(2);
    type.dtype = PartType(type.dtype);
  }
  return inputs;
}

}  // namespace fgc
