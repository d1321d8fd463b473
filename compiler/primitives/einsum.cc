// Einstein summation, as contractions of the operands from left to right.
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "compiler/ir/core_types.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

// A label is a letter's code. The axes of an ellipsis have negative ones, counted from its end so that they broadcast.
struct Term {
  Value value;
  Ints labels;
};

bool Has(const Ints& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

// `text` has one `.` for an ellipsis, which stands for `spread` axes.
Checked<Ints> ReadLabels(const Call& call, std::string_view text, int64_t spread) {
  Ints labels;
  for (const char letter : text) {
    FGC_TRY(call.Expect(absl::ascii_isalpha(letter) || (letter == '.' && std::ranges::count(text, '.') == 1),
                        "equation", "made of letters, with at most one `...` in each term"));
    if (letter != '.') labels.push_back(letter);
    for (int64_t label = -spread; letter == '.' && label < 0; ++label) labels.push_back(label);
  }
  return labels;
}

// A label that a term has twice takes the diagonal.
Term WithoutRepeats(const LoweringCall& call, Term term) {
  for (int64_t axis = 0; axis < std::ssize(term.labels); ++axis) {
    const int64_t first = std::ranges::find(term.labels, term.labels[axis]) - term.labels.begin();
    if (first == axis) continue;
    const Ints others = OtherAxes(term.value.rank(), {first, axis});
    const Value square =
        call.builder().Transpose(call.WithDim(term.value, axis, term.value.dim(first)), Joined(others, {first, axis}));
    const Value diagonal = Reshape(DiagonalOf(square, call.builder().Index(0)), Dims(square, 0, square.rank() - 1));
    return WithoutRepeats(call, {diagonal, Pick(term.labels, Joined(others, {first}))});
  }
  return term;
}

// Gives each label one extent in all the terms. An extent of 1 is broadcast.
void MatchExtents(const LoweringCall& call, std::vector<Term>& terms) {
  std::map<int64_t, Shape> extents;
  for (const Term& term : terms) {
    for (int axis = 0; axis < term.value.rank(); ++axis) {
      extents[term.labels[axis]] = call.BroadcastShapes(extents[term.labels[axis]], {term.value.dim(axis)});
    }
  }
  for (Term& term : terms) {
    Shape shape;
    for (const int64_t label : term.labels) shape.push_back(extents[label][0]);
    term.value = call.BroadcastTo(term.value, shape);
  }
}

Term Summed(const Term& term, const Ints& needed) {
  Ints axes = Axes(term.value.rank());
  std::erase_if(axes, [&](int64_t axis) { return Has(needed, term.labels[axis]); });
  const DType dtype = term.value.dtype();
  return {Cast(Sum(Cast(term.value, DefaultAccumulator(dtype)), axes), dtype),
          Pick(term.labels, OtherAxes(term.value.rank(), axes))};
}

Term Contracted(const Term& first, const Term& second, const Ints& needed) {
  const Term left = Summed(first, Joined(needed, second.labels));
  const Term right = Summed(second, Joined(needed, first.labels));
  Ints all = left.labels;
  std::ranges::copy_if(right.labels, std::back_inserter(all), [&](int64_t label) { return !Has(left.labels, label); });
  const auto summed = std::ranges::stable_partition(all, [&](int64_t label) { return Has(needed, label); });
  const Ints kept(all.begin(), summed.begin());
  return {left.value.builder().Contract(left.value, AxesOfLabels(all, {left.labels}), right.value,
                                        AxesOfLabels(all, {right.labels}), static_cast<int>(kept.size())),
          kept};
}

Decomposed Einsum(LoweringCall& call) {
  const std::string equation = absl::StrReplaceAll(FGC_TRY(call.String("equation")), {{" ", ""}, {"...", "."}});
  const std::vector<std::string_view> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string_view> texts = absl::StrSplit(sides[0], ',');
  const std::vector<LoweredValue> operands = call.argument("operands").Items();
  FGC_TRY(call.Expect(sides.size() <= 2 && texts.size() == operands.size(), "equation", "one term for each operand"));
  std::vector<Term> terms;
  Ints all;
  int64_t widest = 0;
  for (const LoweredValue& operand : operands) {
    const Abstract& type = operand.type;
    FGC_TRY(call.Expect(
        type.is(Abstract::Kind::kTensor) && type.dtype() == operands[0].type.dtype() && type.dtype() != DType::kBool,
        "operands", "tensors of one type of number"));
    const std::string_view text = texts[terms.size()];
    const int64_t spread = type.rank() - std::ssize(text) + std::ranges::count(text, '.');
    const Ints labels = FGC_TRY(ReadLabels(call, text, spread));
    FGC_TRY(call.Expect(std::ssize(labels) == type.rank(), "equation", "a letter for each axis of each operand"));
    widest = std::max(widest, spread);
    all = Joined(all, labels);
    terms.push_back(WithoutRepeats(call, {operand.slots[0], labels}));
  }
  // Without an arrow, the result has the ellipsis and then the letters that occur once, in order.
  Ints result = FGC_TRY(ReadLabels(call, sides.size() == 2 ? sides[1] : ".", widest));
  if (sides.size() == 1) {
    std::ranges::copy_if(all, std::back_inserter(result),
                         [&](int64_t label) { return label > 0 && std::ranges::count(all, label) == 1; });
    std::ranges::sort(result);
  }
  const auto is_valid = [&](int64_t label) { return Has(all, label) && std::ranges::count(result, label) == 1; };
  FGC_TRY(call.Expect(std::ranges::all_of(result, is_valid), "equation",
                      "one whose result has some of the operands' letters, each once"));
  MatchExtents(call, terms);
  Term total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Ints needed = result;
    for (const Term& later : std::span(terms).subspan(i + 1)) needed = Joined(needed, later.labels);
    total = Contracted(total, terms[i], needed);
  }
  total = Summed(total, result);
  return call.builder().Transpose(total.value, AxesOfLabels(total.labels, {result}));
}

// The older primitive gives a vector of one element in place of a scalar.
Decomposed OlderEinsum(LoweringCall& call) {
  const Value y = FGC_TRY(Einsum(call)).value;
  return y.rank() == 0 ? Unsqueeze(y, 0) : y;
}

}  // namespace

Operators EinsumOperators() {
  return {Decomposition("Einsum", "operands, equation", OlderEinsum),
          Decomposition("EinsumExt", "equation, operands", Einsum)};
}

}  // namespace fgc
