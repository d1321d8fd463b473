// Arithmetic that runs, but most likely does not give what was meant.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "analysis/lint/lint.h"
#include "compiler/primitives/graph_ops.h"

namespace fgc::lint {
namespace {

using enum Abstract::Kind;

constexpr int64_t kLargestHalf = 65'504;

int64_t SizeOf(const Abstract& value) {
  return value.is(kTensor) ? Product(value.shape()).constant().value_or(-1) : -1;
}

bool Holds(const Abstract& value, DType dtype) { return value.is(kTensor) && value.dtype() == dtype; }

// The node that computed the values, before any steps that only change their shape or dtype.
const Node* Source(const Node* node) {
  while (node != nullptr && node->Has(PrimitiveTrait::kKeepsValues)) {
    node = node->producer(0);
  }
  return node;
}

// `x - max(x)`, with which a softmax begins.
bool SubtractsMaximum(const Node* node) {
  const Node* maximum =
      node != nullptr && node->Has(PrimitiveTrait::kSubtraction) ? Source(node->producer(1)) : nullptr;
  return maximum != nullptr && maximum->Has(PrimitiveTrait::kMaximum);
}

// Warns of an exponential or a long sum that is likely to overflow float16.
void HalfRange(const Dataflow& flow, const Node& node, Diagnostics& found) {
  if (!Holds(node.result, DType::kF16) || node.operands.empty()) return;
  const Node* exponent = Source(node.producer(0));
  const bool is_bounded =
      SubtractsMaximum(exponent) || (exponent != nullptr && exponent->Has(PrimitiveTrait::kTamesExponent));
  if (node.Is(prim::kExp) && !is_bounded) {
    found.push_back(
        flow.At(node, Code::kHalfPrecisionRange,
                "takes an exponential in float16, which overflows for anything above 11.1")
            .Help("use ops.softmax if that is what this is; or subtract the maximum first, or cast to float32"));
  }
  const int64_t terms = SizeOf(node.result) > 0 ? SizeOf(node.operands[0]) / SizeOf(node.result) : 0;
  if (node.Has(PrimitiveTrait::kSum) && terms > kLargestHalf) {
    found.push_back(flow.At(node, Code::kHalfPrecisionRange,
                            absl::StrCat("adds up ", terms, " values in float16, which overflows at ", kLargestHalf,
                                         " even if each is 1"))
                        .Help("cast to float32 before the sum"));
  }
}

// Warns where a stored float64 tensor widens a narrower one.
void Promotion(const Dataflow& flow, const Node& node, Diagnostics& found) {
  if (!Holds(node.result, DType::kF64) || node.operands.size() < 2) return;
  for (const size_t table : {0, 1}) {
    const Node* cast = node.producer(1 - table);
    const bool is_cast = cast != nullptr && cast->Is(prim::kCast) && !cast->operands.empty();
    const Abstract& other = is_cast ? cast->operands[0] : node.operands[1 - table];
    const bool is_stored = node.operands[table].literal() != nullptr || node.operands[table].weight().valid();
    if (!Holds(node.operands[table], DType::kF64) || !is_stored || !other.is(kTensor) || !IsFloat(other.dtype()) ||
        other.dtype() == DType::kF64) {
      continue;
    }
    found.push_back(flow.At(node, Code::kFloat64Promotion,
                            absl::StrCat("widens ", flow.Text(other), " to float64, to meet a stored ",
                                         flow.Text(node.operands[table]), "; what follows is float64 too"))
                        .Help("NumPy makes float64 by default; build the table with Tensor(array, ms.float32)"));
  }
}

// Whether only elementwise steps lie between the node and one number.
bool EndsInOneNumber(const Node& node) {
  constexpr int kFarthest = 8;
  const Node* at = &node;
  for (int steps = 0; steps < kFarthest && !at->users.empty() && at->users[0]->result.is(kTensor); ++steps) {
    at = at->users[0];
    if (at->result.shape() != node.result.shape()) return SizeOf(at->result) == 1;
  }
  return false;
}

// Warns where [n, 1] is compared with [n], which gives [n, n], and a reduction then hides the mistake.
void OuterBroadcast(const Dataflow& flow, const Node& node, Diagnostics& found) {
  if (!node.Has(PrimitiveTrait::kComparesPairs) || node.operands.size() < 2 || !node.result.is(kTensor) ||
      node.result.rank() != 2) {
    return;
  }
  for (const size_t first : {0, 1}) {
    const Abstract& column = node.operands[first];
    const Abstract& row = node.operands[1 - first];
    if (!column.is(kTensor) || !row.is(kTensor) || column.rank() != 2 || row.rank() != 1 || column.dim(1) != 1 ||
        column.dim(0) != row.dim(0) || row.dim(0) == 1) {
      continue;
    }
    // If the user added the axis on purpose, they want all the pairs.
    const Node* maker = node.producer(first);
    if ((maker != nullptr && maker->Has(PrimitiveTrait::kAddsAxes)) || !EndsInOneNumber(node)) continue;
    found.push_back(
        flow.At(node, Code::kOuterBroadcast,
                absl::StrCat("broadcasts ", flow.Text(column), " with ", flow.Text(row), " into a table of all pairs, ",
                             node.result.Text(), ", and the reduction after it hides that"))
            .Help("drop the column's last axis with .squeeze(-1), so that the two pair off"));
  }
}

void DoubleSoftmax(const Dataflow& flow, const Node& node, Diagnostics& found) {
  const bool by_hand =
      SubtractsMaximum(&node) && std::ranges::any_of(node.users, [](const Node* user) { return user->Is(prim::kExp); });
  if (!by_hand && !node.Has(PrimitiveTrait::kSoftmax) && !node.Has(PrimitiveTrait::kSoftmaxLoss)) {
    return;
  }
  const Node* first = Source(node.producer(0));
  if (first == nullptr || !first->Is(prim::kSoftmax)) return;
  found.push_back(flow.At(node, Code::kDoubleSoftmax,
                          by_hand ? "begins a softmax of what is already the result of one"
                                  : "applies a softmax to what is already the result of one")
                      .With({"the first Softmax is here", flow.module().origin(*first->op)})
                      .Help("pass the logits, and apply Softmax only for predictions"));
}

void SoftmaxOfOne(const Dataflow& flow, const Node& node, Diagnostics& found) {
  const std::optional<Call> call = node.Has(PrimitiveTrait::kSoftmax) ? flow.View(node) : std::nullopt;
  if (!call || !node.result.is(kTensor)) return;
  const Abstract& x = node.result;
  Checked<Ints> axes = call->AxisList("axis", x.rank());
  if (!axes.ok() || axes->size() != 1 || x.dim((*axes)[0]) != 1) return;
  // Attention over a sequence of one is sound.
  if (x.rank() > 2 && x.dim(-1) == 1 && x.dim(-2) == 1) return;
  found.push_back(flow.At(node, Code::kSoftmaxOfOne,
                          absl::StrCat("normalises axis ", (*axes)[0], " of ", flow.Text(x),
                                       ", whose extent is 1, so its result is constant"))
                      .Help("name the axis that holds the alternatives; for a single score, use sigmoid"));
}

}  // namespace

void LintNumerics(const Dataflow& flow, Diagnostics& found) {
  for (const auto lint : {HalfRange, Promotion, OuterBroadcast, DoubleSoftmax, SoftmaxOfOne}) {
    for (const Node& node : flow.nodes()) lint(flow, node, found);
  }
}

}  // namespace fgc::lint
