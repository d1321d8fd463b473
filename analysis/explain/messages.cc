#include "analysis/explain/messages.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "compiler/base/words.h"
#include "compiler/frontend/graph_names.h"
#include "re2/re2.h"

namespace fgc::explain {
namespace {

// In the texts, $1 to $3 are the pattern's groups, and $0 is the start of the message itself.
struct Rule {
  std::string_view pattern;
  Code code;
  std::string_view message;
  std::string_view help;
  bool is_vague = false;
};

constexpr std::string_view kWorkAround =
    "try a later release of MindSpore; or pass tensors as arguments, in place of a closure that captures them";

// The first that matches counts.
constexpr auto kRules = std::to_array<Rule>({
    {R"((\w+?)Info\d*: .*[Tt]he strategy is ([\d(), ]*\)), .*?shape (?:value )?(\d+) (?:at .*)?can ?not be divisible by strategy value)",
     Code::kInvalidStrategy, "the strategy $2 of $1 cuts an extent of $3 into parts that are not equal",
     "split that axis by a divisor of $3"},
    {R"((\w+?)Info\d*: .*[Tt]he strategy is (.*), strategy len: \d+ is not equal to inputs len: (\d+))",
     Code::kInvalidStrategy, "the strategy $2 of $1 does not have one number for each axis of an input that has $3",
     "give each input one number for each axis, and a scalar the empty tuple ()"},
    {R"((\w+?)Info\d+ ?: (.*))", Code::kInvalidStrategy, "MindSpore refuses the strategy of $1: $2",
     "each number must divide its extent, and their product the count of devices"},
    {R"(operator (\w+) init failed)", Code::kInvalidStrategy, "MindSpore refuses the strategy of $1",
     "the reason is in the log's first [ERROR] PARALLEL line"},
    {R"(Unsupported op \[(\w+)\] on (\w+))", Code::kNoKernel, "MindSpore has no $2 kernel for $1",
     "write this step with other operators, such as matmul and the elementwise ones, or run it on another device"},
    {R"(Can not find key (\w+) in convert map)", Code::kNoKernel, "MindSpore's ONNX exporter has no rule for $1",
     "write this step with operators that it knows, or export as MINDIR"},
    {R"((?s)Select (\w+) operator\[(\w+)\] fail!.*?but get input\[(.*?) ?\])", Code::kNoKernel,
     "MindSpore has no $1 kernel for $2 with the dtypes $3", "cast the operands to float32, and indices to int32"},
    {R"(Kernel select failed|[Cc]an ?not (find|select) (a )?valid kernel)", Code::kNoKernel,
     "MindSpore has no kernel for this step: $0", "cast the operands to float32, or use another operator"},
    {R"(Parent func graph should be handled in advance, fg: (\S+?),?(?: |$))", Code::kMindSporeBug,
     "MindSpore's compiler met the closure `$1` before the graph that it belongs to. The bug is MindSpore's, not the "
     "program's",
     "use a later release of MindSpore; or keep this step out of the gradient with ops.stop_gradient"},
    {R"(BUG: .*?(?:parent_graph|this func graph): (\S+))", Code::kMindSporeBug,
     "MindSpore's compiler lost track of `$1`, whose closure is called after it has returned. The bug is "
     "MindSpore's, not the program's",
     kWorkAround},
    {R"(call depth limit (\d+))", Code::kDepthLimit,
     "MindSpore passed its depth limit of $1 nested calls, in a recursion or in a loop that it unrolls",
     "make sure that it ends; then count with a tensor, and keep the shapes the same on each iteration"},
    {R"(isn't any branch|maximum recursion depth)", Code::kEndlessRecursion,
     "a recursion or a loop has no path that ends", "add a case that stops, and change the argument that it tests"},
    {R"(Join Failed: (?:dtype|shape)1 = (.*), (?:dtype|shape)2 = (.*?)\.?(?:\n|$))", Code::kJoinMismatch,
     "the paths of a branch or a loop on a tensor give $1 and $2", "make both give one dtype and shape"},
    {R"(Join Failed: Abstract type Abstract(\w+) cannot join with Abstract(\w+))", Code::kJoinMismatch,
     "the paths of a branch or a loop on a tensor give a $1 and a $2", "make both give the same kind of value"},
    {R"(Join Failed|Cannot join)", Code::kJoinMismatch,
     "the paths of a branch or a loop on a tensor give values of different types",
     "make both give one dtype, shape and structure"},
    {R"(pointer ?\[seq_abs\] is null)", Code::kJoinMismatch,
     "a value has no single type, most likely because the arms of an earlier `if` on a tensor give different ones",
     "make both arms give one dtype and structure", true},
    {R"(local variable '(\w+)' is not defined in (\w+) branch)", Code::kUndefinedName,
     "`$1` is not set on the $2 arm of an `if` whose condition is a tensor", "give it a value before the `if`"},
    {R"((?:name|variable) '(\w+)' is not defined)", Code::kUndefinedName, "`$1` is not defined",
     "check its spelling, and that every path sets it"},
    {R"(Unsupported (?:statement|expression) '(\w+)')", Code::kUnsupportedStatement,
     "graph mode cannot compile a `$1` statement", "move it into __init__, or out of the compiled function"},
    {R"(has no attribute '?(\w+))", Code::kNoSuchAttribute, "there is no attribute `$1`",
     "check its spelling; a cell's attribute must be set on every path of __init__"},
    {R"(the '(\w+)' object's method '(\w+)' is not supported)", Code::kNoSuchAttribute,
     "graph mode cannot compile `$1.$2`", "use an operator in its place, such as ops.assign for a weight"},
    {R"(parameters number of the function is (\d+), but the number of provided arguments is (\d+).*?FunctionGraph(?: ID)? : (\S+))",
     Code::kBadCall, "`$3` has $1 parameters, but is given $2 arguments",
     "pass each argument by position, and name a method's first parameter `self`"},
    {R"(Mindir:(\d+) inputs: (\d+))", Code::kInputCount,
     "the count of the loaded graph's inputs is $1, but it is given $2",
     "pass only the tensors: export() makes constants of Python numbers"},
    {R"(unexpected keyword argument '(\w+)')", Code::kBadArgument, "this function has no parameter `$1`",
     "MindSpore's functions mostly say `axis` and `keep_dims` where PyTorch's say `dim` and `keepdim`"},
    {R"(output size of the 'bprop'.*?(\d+) vs\. (\d+))", Code::kBadCall, "a `bprop` returns $1 gradients for $2 inputs",
     "return one gradient for each input"},
    {R"(method 'construct' is not defined)", Code::kNoSuchAttribute, "a cell has no `construct` method",
     "define it; PyTorch's `forward` is not called"},
    {R"(has_aux is True)", Code::kBadCall, "has_aux=True needs a function with several outputs",
     "return the extra outputs too, or drop has_aux"},
    {R"(truth value of an array|[Oo]nly tensor which shape is \(\) or \(1,\))", Code::kAmbiguousCondition,
     "a condition has more than one element",
     "reduce it with .any() or .all(), or choose element by element with ops.where"},
    {R"(Failed calling (\w+) with "([^"]*(None|Tuple)[^"]*))", Code::kBadArgument,
     "$1 is given $2, where it takes a tensor", "look for a function with no `return`, or a result that is a tuple"},
    {R"(must be a type of \{Tensor\}, but got (None|Tuple))", Code::kBadArgument,
     "an operator that takes a tensor is given $1",
     "look for a function with no `return`, or a result that is a tuple"},
    {R"(create instance for class '[\w.]*?(\w+)')", Code::kBadArgument,
     "`$1` is a class, whose constructor takes attributes and not tensors",
     "make it first and then call it, as in $1()(x)"},
    {R"(The key (\S+) does not exist)", Code::kNoSuchItem, "the dictionary has no key `$1`", "check its spelling"},
    {R"(not callable)", Code::kBadCall, "something is called that is not a function",
     "`shape`, `size` and `dtype` are attributes in MindSpore, and take no parentheses"},
    {R"((?i)(Tuple|List|Sequence)GetItem.*?range ?(\S+ \S+?), but got (-?\d+))", Code::kNoSuchItem,
     "index $3 is out of the sequence's range $2", "indices start at 0"},
    {R"((?i)\b(nan|inf|not finite|overflow)\b)", Code::kNotFinite,
     "the program stopped on a value that is not finite (NaN or infinity)",
     "look for float16 steps that divide, sum many elements or take an exponential, and do them in float32", true},
    {R"('?x1?_col'?: (\d+)(?:,| and) '?(?:x2|y)_row'?: (\d+))", Code::kContractionMismatch,
     "a matrix product (MatMul) takes $2 features but receives $1",
     "build the layer with $1 input features, or change what feeds it"},
    {R"('weight' shape: (\d+), but got 'C_in' of input 'x' shape: (\d+)|w_shape\[1\]: (\d+), but got)",
     Code::kContractionMismatch, "a convolution's channels do not fit: $0",
     "build it for the channels that it receives; if they are on the last axis, transpose the input with (0, 3, 1, 2)"},
    {R"('BatchNorm'.*input channel should be equal, but got (\d+) and (\d+))", Code::kExtentMismatch,
     "a BatchNorm takes $1 channels but receives $2", "build it with num_features=$2"},
    {R"(For '(\w+)'.*?(?:but got \w+\.shape = |with shape: (?:\[const vector\])?)(\[[^\]]*\]) and .*?(\[[\d, -]*\])(?:\.| can|$))",
     Code::kBroadcastMismatch, "$1 cannot broadcast $2 with $3",
     "shapes line up from their last axes, where each pair must be equal or hold a 1; if these come from a branch or "
     "from set_inputs(), fix them there"},
    {R"(x_shape must be equal to out_shape, but got x_shape: \[const vector\].([\d, ]*)., and out_shape: \[const vector\].([\d, -]*))",
     Code::kReshapeMismatch, "Reshape cannot arrange [$1] as [$2]",
     "both must have the same product; write -1 for one extent"},
    {R"('begin\[(\d+)\]' must be in \[-\d+, (\d+)\).*'begin\[\d+\]': (-?\d+))", Code::kIndexOutOfRange,
     "index $3 is past axis $1, whose extent is $2", "indices start at 0"},
    {R"(output_shape', +shape element \[(\d)\] must be positive)", Code::kExtentMismatch,
     "a convolution's window, with any dilation, is larger than axis $1 of its input",
     "pad it with pad_mode=\"same\", shrink the window, or use a larger input"},
    {R"(set_inputs.*type should be (\S+), but got (\S+?)\.?$)", Code::kRunTimeShape,
     "set_inputs() declared $1, but the call passes $2", "declare the dtype that is passed"},
    {R"((?i)but got -1\b|dynamic (shape|rank|length)|set_inputs)", Code::kUnknownExtent,
     "an extent that is needed is not the same, or not known, while compiling: $0",
     "keep that extent fixed, or use an operator that does not need it"},
    {R"((?i)keyword|positional|\barguments\b|unpack|inputs? number|number of inputs)", Code::kBadCall,
     "this call's arguments do not fit: $0", "compare the call with the function's signature", true},
    {R"((?i)dtype|data type|types? (should|must) be|must be a type of|type of \S+ should be same|Tensor\[(Float|Int|Bool))",
     Code::kDTypeMismatch, "the dtypes do not fit: $0", "cast an operand with .astype()"},
    {R"((?i)shape|broadcast|dimension|\brank\b|\baxis\b|C_in|out of bounds|batch size|axis_size|channel|\bdims?\b|StridedSlice)",
     Code::kExtentMismatch, "the shapes do not fit: $0", kAskForEvidence},
    {R"(BUG:|Segmentation fault|Fatal Python error|pointer ?\[.*\] is null)", Code::kMindSporeBug,
     "MindSpore's compiler failed by itself: $0", kWorkAround, true},
});

std::string Gist(const Log& log) {
  constexpr size_t kLongest = 320;
  std::string text = log.message;
  RE2::GlobalReplace(&text, RE2(R"(\[const vector\]|\s*(For more details|More details|NodeInfo)(?s:.*))", RE2::Latin1),
                     "");
  RE2::GlobalReplace(&text, RE2(R"(\s+)", RE2::Latin1), " ");
  return Shortened(text, kLongest);
}

// A group that is a graph's name is put in words.
void DecodeNames(std::array<std::string, 3>& groups, Reading& reading) {
  static const RE2 kGraph(R"(\S+[._]\d+)");
  for (std::string& group : groups) {
    if (!RE2::FullMatch(group, kGraph)) continue;
    const GraphName name = DecodeGraphName(group);
    if (!name.meaning.empty()) reading.diagnostic.labels.push_back({absl::StrCat("`", group, "` is ", name.meaning)});
    reading.primitive = name.function;
    if (name.meaning.empty()) group = name.function;
  }
}

double Elements(std::string_view shape) {
  double product = 1;
  for (double extent = 0; RE2::FindAndConsume(&shape, R"((\d+))", &extent);) product *= extent;
  return product;
}

// The counts near the refused one that divide the extent.
std::string ValidCuts(const Log& log) {
  int64_t extent = 0;
  int64_t refused = 0;
  if (!RE2::PartialMatch(log.message,
                         R"(shape (?:value )?(\d+) (?:at .*)?can ?not be divisible by strategy value (\d{1,6}))",
                         &extent, &refused)) {
    return {};
  }
  std::vector<int64_t> cuts;
  for (int64_t cut = refused; cut > 0; --cut) {
    if (extent % cut == 0 && refused % cut == 0) cuts.push_back(cut);
  }
  return absl::StrCat(": ", absl::StrJoin(cuts, " or "), " in place of ", refused,
                      ", and give the rest of the devices to another axis");
}

}  // namespace

// The first rule that matches decides. If none does, the exception is quoted as it is.
Reading ReadMessage(const Log& log) {
  Reading reading{Diagnostic{Code::kPythonException,
                             absl::StrCat(log.exception.empty() ? "MindSpore stopped" : log.exception, ": ", Gist(log))}
                      .Help(std::string(kAskForEvidence)),
                  "", true};
  RE2::PartialMatch(log.message, R"((?:For (?:primitive ?)?[\['"]*|operator ?\[?|op \[|key )([A-Z]\w+))",
                    &reading.primitive);
  const std::string flat =
      absl::StrReplaceAll(log.message, {{"\nFunctionGraph", " FunctionGraph"}, {", Shape: NoShape", ""}});
  for (const Rule& rule : kRules) {
    const RE2 pattern(rule.pattern, RE2::Latin1);
    std::array<std::string_view, 4> found;
    if (!pattern.Match(flat, 0, flat.size(), RE2::UNANCHORED, found.data(),
                       std::min(pattern.NumberOfCapturingGroups(), 3) + 1)) {
      continue;
    }
    std::array<std::string, 3> groups{Shortened(found[1], 200), Shortened(found[2], 200), Shortened(found[3], 200)};
    // Only these rules capture a graph. Elsewhere `fc_1` is the user's own name, and its number is no counter.
    if (rule.code == Code::kMindSporeBug || rule.code == Code::kBadCall) DecodeNames(groups, reading);
    const auto fill = [&](std::string_view text) {
      return absl::StrReplaceAll(text, {{"$0", Gist(log)}, {"$1", groups[0]}, {"$2", groups[1]}, {"$3", groups[2]}});
    };
    reading.diagnostic.code = rule.code;
    reading.diagnostic.message = fill(rule.message);
    reading.diagnostic.help = fill(rule.help) + ValidCuts(log);
    reading.is_vague = rule.is_vague;
    if (rule.code == Code::kReshapeMismatch) {
      reading.primitive = "Reshape";
      absl::StrAppendFormat(&reading.diagnostic.message, ": %.0f elements, and %.0f", Elements(groups[0]),
                            Elements(groups[1]));
    }
    break;
  }
  return reading;
}

}  // namespace fgc::explain
