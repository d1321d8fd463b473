#include "compiler/base/codes.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"

namespace fgc {
namespace {

// In the order of `Code`. Ids and names are a promise to users: never reuse or change one.
constexpr auto kCodes = std::to_array<CodeInfo>({
    {Code::kUnreadableFile, "E0001", "unreadable-file", "file",
     "A file could not be opened: it is missing, is a folder, or may not be read.", "fgc check missing.mindir", ""},
    {Code::kMalformedFile, "E0002", "malformed-file", "file",
     "The file is empty, was cut short, or is not of the kind that this argument takes. A model is a MindIR export or "
     "text IR, and inputs are NumPy archives. Copy or export the file again.",
     "fgc run example.fg example.fg", R"fg(
func @main(%x: f32[2]) {
  return %x
}
)fg"},
    {Code::kSyntaxError, "E0003", "syntax-error", "file",
     "The text IR does not follow the grammar of docs/ir.md, or names something that it does not define.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2]) {
  return %y
}
)fg"},
    {Code::kLimitExceeded, "E0004", "limit-exceeded", "file",
     "The file is larger or more deeply nested than docs/limits.md allows.", "fgc check example.fg", R"fg(
func @main(%x: f32[1000000, 1000000, 1000000]) {
  return %x
}
)fg"},
    {Code::kUnwritableFile, "E0005", "unwritable-file", "file",
     "A result or a cache entry could not be written. Files that were there before are unchanged.",
     "fgc run example.fg -o example.fg/results", R"fg(
func @main(%x: f32[2]) {
  return %x
}
)fg"},
    {Code::kCompilerUnavailable, "E0006", "compiler-unavailable", "file",
     "The host engine writes C and needs GCC or Clang to compile it. Install one, name it with --cc or the CC "
     "variable, or use --engine interpreter, which needs none.",
     "fgc run example.fg --cc no-such-compiler", R"fg(
func @main(%x: f32[2]) {
  return %x
}
)fg"},
    {Code::kWrongUsage, "E0007", "wrong-usage", "file", "An option does not fit the model or the command.",
     "fgc check example.fg --input y=f32[2]", R"fg(
func @main(%x: f32[2]) {
  return %x
}
)fg"},
    {Code::kWrongKey, "E0008", "wrong-key", "file",
     "A model or a checkpoint is encrypted, and its key is missing or does not open it. Save the bytes that MindSpore "
     "was "
     "given as enc_key in a file, and name that with --key-file.",
     "fgc check example.fg --key-file example.fg", R"fg(
func @main(%x: f32[2]) {
  return %x
}
)fg"},
    {Code::kUnsupportedPrimitive, "E0101", "unsupported-primitive", "kernel",
     "The model uses a MindSpore primitive that fgc does not implement. All of them are reported in one run, each with "
     "its count and scopes. docs/operators.md lists the ones that fgc has.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2, 2]) {
  %y = MatrixLogarithm(%x)
  return %y
}
)fg"},
    {Code::kUnsupportedFeature, "E0102", "unsupported-feature", "kernel",
     "The model is valid, but uses an encoding, a type or an operator's option that fgc does not implement.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2, 2], %axis: i64) {
  %y = Softmax(%x, %axis)
  return %y
}
)fg"},
    {Code::kBadArgument, "E0103", "bad-argument", "python",
     "An operator's argument is missing, or is the wrong kind of value, such as a tuple where a tensor belongs.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2]) {
  %pair = MakeTuple(%x, %x)
  %y = Tanh(%pair)
  return %y
}
)fg"},
    {Code::kBadCall, "E0104", "bad-call", "python",
     "Something is called that is not a function, or a function is called with the wrong number of arguments.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2]) {
  %y = @first(%x)
  return %y
}
func @first(%a, %b) {
  return %a
}
)fg"},
    {Code::kMeaningNotInFile, "E0105", "meaning-not-in-file", "python",
     "A node only names code that lives elsewhere: Python that MindSpore calls back into, a custom kernel, or a "
     "routine "
     "inside MindSpore. No other program can run it. Write that step with MindSpore's operators, and export again.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2]) {
  %y = PyExecute("np.sort(x.asnumpy())", %x)
  return %y
}
)fg"},
    {Code::kBroadcastMismatch, "E0201", "broadcast-mismatch", "shape",
     "Elementwise operands are lined up from their last axes, and each pair of extents must be equal or hold a 1. "
     "Reshape or transpose an operand so that the axes which belong together line up.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2, 3], %y: f32[2]) {
  %z = Add(%x, %y)
  return %z
}
)fg"},
    {Code::kRankMismatch, "E0202", "rank-mismatch", "shape",
     "An operand has more or fewer axes than the operator takes. A missing batch axis is the usual cause.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[64], %w: f32[64, 10]) {
  %y = MatMul(%x, %w)
  return %y
}
)fg"},
    {Code::kContractionMismatch, "E0203", "contraction-mismatch", "shape",
     "A matrix product sums over the columns of its first operand and the rows of its second, and a convolution over "
     "channels, so the two counts must be equal. Either the layer was built for another input size, or an operand "
     "needs transposing.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[8, 64], %w: f32[10, 64]) {
  %y = MatMul(%x, %w)
  return %y
}
)fg"},
    {Code::kReshapeMismatch, "E0204", "reshape-mismatch", "shape",
     "A reshape keeps every element, so both shapes must have the same product. One extent may be -1, and is then "
     "worked out from the rest.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2, 3]) {
  %y = Reshape(%x, (4, -1))
  return %y
}
)fg"},
    {Code::kAxisOutOfRange, "E0205", "axis-out-of-range", "shape",
     "An axis of a tensor of rank r lies between -r and r - 1, and a list of axes names each one once.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2, 3]) {
  %y = ReduceSum(%x, 2)
  return %y
}
)fg"},
    {Code::kExtentMismatch, "E0206", "extent-mismatch", "shape",
     "An extent is not what the operator needs: a bias does not match the channels, parts to be joined differ on "
     "another axis, or a window is larger than its input.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[8, 10], %bias: f32[12]) {
  %y = BiasAdd(%x, %bias)
  return %y
}
)fg"},
    {Code::kIndexOutOfRange, "E0207", "index-out-of-range", "shape",
     "An index lies outside the tensor or sequence that it selects from. An index that depends on the data is checked "
     "when the model runs.",
     "fgc run example.fg --value row=4", R"fg(
func @main(%table: f32[4, 2], %row: i32[]) {
  %y = Gather(%table, %row, 0)
  return %y
}
)fg"},
    {Code::kAmbiguousCondition, "E0208", "ambiguous-condition", "shape",
     "The condition of an `if` or a `while` must have exactly one element. Reduce it first, with any() or all().",
     "fgc check example.fg", R"fg(
func @main(%x: f32[3]) {
  %positive = Greater(%x, 0)
  %arm = Switch(%positive, @same, @same)
  %y = %arm(%x)
  return %y
}
func @same(%x) {
  return %x
}
)fg"},
    {Code::kDTypeMismatch, "E0301", "dtype-mismatch", "dtype",
     "An operand's element type is one that the operator does not take, or differs from that of an operand which it "
     "must match. Cast it.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2, 2], %w: i32[2, 2]) {
  %y = MatMul(%x, %w)
  return %y
}
)fg"},
    {Code::kDivisionByZero, "E0302", "division-by-zero", "python",
     "An integer, or a Python number, was divided by zero. Float tensors give inf or NaN instead.",
     "fgc run example.fg --value b=0", R"fg(
func @main(%a: i32[], %b: i32[]) {
  %q = FloorDiv(%a, %b)
  return %q
}
)fg"},
    {Code::kJoinMismatch, "E0401", "join-mismatch", "join",
     "The paths through a branch or a loop give values of different types. Extents may differ, but element types and "
     "the structure of tuples may not.",
     "fgc check example.fg", R"fg(
func @main(%c: bool[], %x: f32[2]) {
  %arm = Switch(%c, @same, @whole)
  %y = %arm(%x)
  return %y
}
func @same(%x) {
  return %x
}
func @whole(%x) {
  %y = Cast(%x, i32)
  return %y
}
)fg"},
    {Code::kUnknownRank, "E0402", "unknown-rank", "dynamic",
     "The file does not say what an input is, or it is not a number or a tensor. Give its type with --input. A type "
     "such "
     "as f32[*] leaves the rank open until the model is called.",
     "fgc check example.fg", R"fg(
func @main(%x) {
  return %x
}
)fg"},
    {Code::kEndlessRecursion, "E0501", "endless-recursion", "recursion",
     "No path through a function or a loop returns. It needs a case that stops.", "fgc check example.fg", R"fg(
func @main(%x: f32[2]) {
  %y = @main(%x)
  %z = Neg(%y)
  return %z
}
)fg"},
    {Code::kUnboundedSpecialization, "E0502", "unbounded-specialization", "recursion",
     "fgc makes a version of a function for each type of its arguments. Here an argument has a new type on every call, "
     "such as a tuple that keeps nesting or a tensor that keeps gaining axes, so there is no end to the versions.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2]) {
  %y = @wrap(%x)
  return %y
}
func @wrap(%x) {
  %box = MakeTuple(%x)
  %y = @wrap(%box)
  return %y
}
)fg"},
    {Code::kCallTooDeep, "E0503", "call-too-deep", "recursion",
     "Calls nested more deeply at run time than docs/limits.md allows. Most often the inputs never reach the "
     "recursion's base case.",
     "fgc run example.fg --value n=1", R"fg(
func @main(%n: i32[]) {
  %done = Equal(%n, 0)
  %arm = Switch(%done, @stop, @again)
  %r = %arm(%n)
  return %r
}
func @stop(%n) {
  return %n
}
func @again(%n) {
  %less = Sub(%n, 2)
  %r = @main(%less)
  %s = Add(%r, %n)
  return %s
}
)fg"},
    {Code::kTooManyTrips, "E0504", "too-many-trips", "recursion",
     "The loops of one call, tail recursion included, went round more often than --max-trips allows. Most often the "
     "inputs never meet the condition for stopping.",
     "fgc run example.fg --value n=1 --max-trips 1000", R"fg(
func @main(%n: i32[]) {
  %done = Equal(%n, 0)
  %arm = Switch(%done, @stop, @again)
  %r = %arm(%n)
  return %r
}
func @stop(%n) {
  return %n
}
func @again(%n) {
  %less = Sub(%n, 2)
  %r = @main(%less)
  return %r
}
)fg"},
    {Code::kInputCount, "E0601", "input-count", "python",
     "Each of the model's inputs must be given once. In an archive a key is the input's name, its position, or NumPy's "
     "arr_0, arr_1 and so on.",
     "fgc run example.fg --value y=1", R"fg(
func @main(%x: f32[2]) {
  return %x
}
)fg"},
    {Code::kInputShape, "E0602", "input-shape", "shape",
     "An input's shape is not the one that the model was exported for. `fgc show` lists the inputs.",
     "fgc run example.fg --value x=1,2,3", R"fg(
func @main(%x: f32[2]) {
  return %x
}
)fg"},
    {Code::kInputDType, "E0603", "input-dtype", "dtype",
     "An input's element type is not the one that the model was exported for. `fgc show` lists the inputs.",
     "fgc run example.fg --value n=0.5", R"fg(
func @main(%n: i32[]) {
  return %n
}
)fg"},
    {Code::kOutOfMemory, "E0604", "out-of-memory", "dynamic",
     "The model needs more memory than the machine has. Use smaller inputs, or look for a tensor that grows in a loop.",
     "fgc run example.fg", R"fg(
func @main(%x: f32[1]) {
  %y = BroadcastTo(%x, (1000000, 1000000))
  return %y
}
)fg"},
    {Code::kWeightsMismatch, "E0605", "weights-mismatch", "shape",
     "The files given with --weights lack some of the model's weights, or hold them in other shapes. Weights are "
     "matched by "
     "name, and a prefix that only one side has is ignored. --allow-missing keeps the model's own values for the rest.",
     "fgc check example.fg --weights ones.npz", R"fg(
// ones.npz is numpy.savez("ones.npz", w=numpy.ones(2)).
weight $w = f32[3](1, 2, 3)
func @main() {
  return $w
}
)fg"},
    {Code::kStoredTypeDiffers, "W0001", "stored-type-differs", "internal",
     "fgc infers every type afresh, and got another answer than the one stored in the file. It goes on with its own. "
     "For a real export this means that fgc and MindSpore read an operator differently, which is worth reporting.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[2]) {
  %y = Neg(%x) : f32[3]
  return %y
}
)fg"},
    {Code::kInputConstraint, "N0001", "input-constraint", "dynamic",
     "An input has extents that are known only at run time, and an operator accepts only some of them. fgc checks the "
     "condition on each call.",
     "fgc check example.fg", R"fg(
func @main(%x: f32[?, ?], %w: f32[64, 10]) {
  %y = MatMul(%x, %w)
  return %y
}
)fg"},
    {Code::kWeightsAdapted, "N0002", "weights-adapted", "file",
     "The weights given with --weights were loaded, but did not match exactly: their names had a prefix, their dtypes "
     "were "
     "converted, or some were not needed, as an optimizer's are not.",
     "fgc check example.fg --weights ones.npz", R"fg(
// ones.npz is numpy.savez("ones.npz", w=numpy.ones(2)).
weight $backbone.w = f32[2](1, 2)
func @main() {
  return $backbone.w
}
)fg"},
});

static_assert(std::ranges::is_sorted(kCodes, {}, &CodeInfo::code));
static_assert(kCodes.size() == static_cast<size_t>(kCodes.back().code) + 1);

}  // namespace

Severity CodeInfo::severity() const {
  if (id.starts_with('E')) return Severity::kError;
  return id.starts_with('W') ? Severity::kWarning : Severity::kNote;
}

std::span<const CodeInfo> AllCodes() { return kCodes; }

const CodeInfo& Describe(Code code) { return kCodes[static_cast<size_t>(code)]; }

const CodeInfo* FindCode(std::string_view id_or_name) {
  const auto* found = std::ranges::find_if(kCodes, [&](const CodeInfo& info) {
    return absl::EqualsIgnoreCase(info.id, id_or_name) || absl::EqualsIgnoreCase(info.name, id_or_name);
  });
  return found == kCodes.end() ? nullptr : found;
}

}  // namespace fgc
