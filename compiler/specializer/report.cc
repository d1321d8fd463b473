#include "compiler/specializer/report.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/limits.h"
#include "compiler/ops/call.h"
#include "compiler/primitives/registry.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

constexpr size_t kMostListed = 5;
constexpr std::string_view kAlsoUsed = "also used here";

std::string GraphName(const TypedGraph& graph, BlockId block) {
  return "@" + graph.module->functions[graph.blocks[block].graph].name;
}

// Such as "@f -> @g -> @f", from blocks in the order of their calls.
std::string CycleText(const TypedGraph& graph, const std::vector<BlockId>& cycle) {
  std::vector<std::string> names;
  for (const BlockId block : cycle) {
    if (!graph.blocks[block].is_instance()) names.push_back(GraphName(graph, block));
  }
  if (names.size() > kMostListed) {
    names.resize(kMostListed);
    names.emplace_back("...");
  }
  return absl::StrCat(absl::StrJoin(names, " -> "), " -> ", names[0]);
}

Origin OriginOf(const Module& module, OpId op) { return module.origin(op.valid() ? module.ops[op] : Op{}); }

// The innermost parts of two values that clash.
std::pair<Abstract, Abstract> Narrow(const Abstract& a, const Abstract& b) {
  for (size_t i = 0; a.is(kTuple) && b.is(kTuple) && a.items().size() == b.items().size() && i < a.items().size();
       ++i) {
    if (!Join(a.items()[i], b.items()[i])) return Narrow(a.items()[i], b.items()[i]);
  }
  return {a, b};
}

bool Contradicts(const Type& stated, const Abstract& inferred) {
  if (stated.kind != Type::Kind::kTensor || !inferred.is(kTensor)) return false;
  return stated.dtype != inferred.dtype() ||
         !std::ranges::equal(stated.shape, inferred.shape(), [](Dim dim, const Extent& extent) {
           return !dim.is_static() || !extent.DiffersFrom(dim.size);
         });
}

Diagnostic WithPython(Diagnostic error) {
  const std::string python = error.origin.Python();
  if (!python.empty()) error.labels.push_back({"it comes from " + python});
  return error;
}

void AddPlace(Diagnostic& error, const Origin& origin) {
  const Label place{std::string(kAlsoUsed), origin};
  const auto places = std::ranges::count(error.labels, kAlsoUsed, &Label::message);
  if (origin != error.origin && std::cmp_less(places + 1, kMostListed) &&
      std::ranges::count(error.labels, place) == 0) {
    error.labels.push_back(place);
  }
}

class Reporter {
 public:
  Reporter(const TypedGraph& graph, const Traces& traces, Diagnostics& diagnostics)
      : module_(*graph.module), graph_(graph), traces_(traces), live_(graph.LiveBlocks()), diagnostics_(diagnostics) {}

  // What fgc lacks is said once, however many layers need it.
  void ReportErrors() {
    std::map<std::pair<std::string_view, std::string>, size_t> lacks;  // The position of each one's diagnostic.
    for (const BlockId block : live_) {
      for (const auto& [position, error] : traces_[block].errors) {
        const size_t cause = error.message.find(kIsUsedWith);
        if (error.code != Code::kUnsupportedFeature || cause == std::string::npos) {
          Add(WithCallers(error, block));
          continue;
        }
        const Op& op = module_.ops[module_.body(graph_.blocks[block].graph).ops[position]];
        const auto [first, is_new] =
            lacks.try_emplace({op.primitive, error.message.substr(cause)}, diagnostics_.size());
        if (is_new) {
          diagnostics_.push_back(WithPython(WithCallers(error, block)));
        } else {
          AddPlace(diagnostics_[first->second], error.origin);
        }
      }
    }
  }

  // Reports each block whose result cannot be joined with those of the earlier blocks of its instance.
  void ReportJoinMismatches() {
    std::map<BlockId, std::pair<Abstract, BlockId>> so_far;  // By instance: the join, and the first block in it.
    for (const BlockId block : live_) {
      const Abstract& returned = traces_[block].returned;
      if (returned.is(kNothing) || returned.is(kError)) continue;
      const BlockId instance = graph_.blocks[block].instance;
      auto& [joined, first] = so_far.try_emplace(instance, returned, block).first->second;
      if (const std::optional<Abstract> wider = Join(joined, returned)) {
        joined = *wider;
        continue;
      }
      Add(JoinMismatch(graph_, joined, returned, OriginOf(module_, traces_[block].call))
              .With(ReturnLabel(first))
              .With(ReturnLabel(block)));
    }
  }

  // Every block of an instance that never returns leads to another such block, so following them finds a cycle, or
  // else a `raise`. That is a error only if the model as a whole cannot avoid it.
  void ReportEndlessCycles() {
    std::set<BlockId> seen;
    for (const BlockId start : live_) {
      if (!graph_.blocks[start].is_instance() || !graph_.blocks[start].returned.is(kNothing)) continue;
      std::vector<BlockId> path;
      BlockId at = start;
      while (at.valid() && seen.insert(at).second) {
        const Block& block = graph_.blocks[path.emplace_back(at)];
        at = block.successors.empty() ? block.callees.back() : block.successors[0];
      }
      if (!at.valid() && start == TypedGraph::kEntry) {
        const Block& raising = graph_.blocks[path.back()];
        Add(Diagnostic{Code::kPythonException, "no path through the model returns, and this one raises an exception"}
                .At(OriginOf(module_, module_.body(raising.graph).ops[raising.results.size()]))
                .Help("look at the condition before it, and at the shapes of the inputs"));
      }
      path.erase(path.begin(), std::ranges::find(path, at));
      if (path.empty()) continue;
      const Block& last = graph_.blocks[*std::ranges::find_if(
          path | std::views::reverse, [&](BlockId block) { return !graph_.blocks[block].is_instance(); })];
      Add(Diagnostic{Code::kEndlessRecursion, "no path through these calls ever returns: " + CycleText(graph_, path)}
              .At(OriginOf(module_, module_.body(last.graph).ops[last.results.size()]))
              .Help("add a case that stops, under a condition that depends on the arguments"));
    }
  }

  // Warns where an inferred type contradicts the file's. Only the first is reported, since the rest follow from it.
  void ReportStatedTypes() {
    for (const BlockId id : live_) {
      const Block& block = graph_.blocks[id];
      for (size_t position = 0; position < block.results.size(); ++position) {
        const Op& op = module_.ops[module_.body(block.graph).ops[position]];
        const Type& stated = module_.type(op.result());
        if (op.kind != OpKind::kPrimitive || !Contradicts(stated, block.results[position])) continue;
        return Add(Diagnostic{Code::kStoredTypeDiffers,
                              absl::StrCat(op.primitive, " gives ", block.results[position].Text(graph_.symbols),
                                           ", but the file says ", stated.Text())}
                       .At(module_.origin(op))
                       .Help("compare the results with MindSpore's"));
      }
    }
  }

  void ReportConditions() {
    std::set<std::string> said;
    for (const BlockId block : live_) {
      for (const auto& [position, conditions] : traces_[block].conditions) {
        const Op& op = module_.ops[module_.body(graph_.blocks[block].graph).ops[position]];
        for (const std::string& condition : conditions) {
          if (said.insert(condition).second) {
            Add({Code::kInputConstraint, absl::StrCat(op.primitive, " needs ", condition), module_.origin(op)});
          }
        }
      }
    }
  }

 private:
  // One wrong node may be reached in several contexts, and is reported once.
  void Add(Diagnostic diagnostic) {
    if (said_.emplace(diagnostic.code, diagnostic.origin, diagnostic.message).second) {
      diagnostics_.push_back(std::move(diagnostic));
    }
  }

  Label ReturnLabel(BlockId block) const {
    return {absl::StrCat(GraphName(graph_, block), " gives ", traces_[block].returned.Text(graph_.symbols)),
            OriginOf(module_, module_.body(graph_.blocks[block].graph).ops.back())};
  }

  // Labels the error with the chain of calls that led to the block. Calls without a line are left out: in an export, a
  // node's scope already says how it was reached.
  Diagnostic WithCallers(Diagnostic error, BlockId block) const {
    const size_t most = error.labels.size() + kMostListed;
    for (; block.valid() && error.labels.size() < most; block = traces_[block].creator) {
      const Origin origin = OriginOf(module_, traces_[block].call);
      if (graph_.blocks[block].is_instance() || origin.location.line == 0) continue;
      error.labels.push_back({"while specializing this call to " + GraphName(graph_, block), origin});
    }
    return error;
  }

  const Module& module_;
  const TypedGraph& graph_;
  const Traces& traces_;
  std::vector<BlockId> live_;
  Diagnostics& diagnostics_;
  std::set<std::tuple<Code, Origin, std::string>> said_;
};

// A kind of node that only names code outside the file.
struct ExternalCode {
  std::string_view prefix;
  std::string_view cause;
  std::string_view help;
};

constexpr std::string_view kPythonHelp =
    "rewrite that code with MindSpore's operators; exporting under jit_syntax_level=STRICT points to the line";
constexpr auto kExternalCode = std::to_array<ExternalCode>({
    {"PyExecute", "calls back into Python, as MindSpore does for NumPy, asnumpy() and other libraries in construct()",
     kPythonHelp},
    {"PyInterpret", "has Python evaluate an expression in construct() that MindSpore could not compile", kPythonHelp},
    {"PyFunc", "calls a Python function that ops.PyFunc wraps", "rewrite that function with MindSpore's operators"},
    {"Custom", "runs a kernel that ops.Custom loads from Python or a library",
     "write that kernel with MindSpore's operators"},
    {"ShapeCalc", "works out shapes by a routine inside MindSpore, as gradients do for inputs of unknown shape",
     "export with fixed shapes, without set_inputs() or None extents"},
    {"MetaFuncGraph::", "is a Python-level function that MindSpore had not resolved",
     "export the network with mindspore.export"},
    {"ClassType::", "makes an instance of a Python class in construct()", "make it in __init__ instead"},
});

const ExternalCode* FindExternalCode(std::string_view name) {
  const auto* found =
      std::ranges::find_if(kExternalCode, [&](const ExternalCode& kind) { return name.starts_with(kind.prefix); });
  return found != kExternalCode.end() ? found : nullptr;
}

// The ops are all of one primitive, or all part of the gradient of one.
Diagnostic Unsupported(const Module& module, const std::vector<const Op*>& ops) {
  const std::string& name = ops[0]->primitive;
  const Origin& origin = module.origin(*ops[0]);
  const std::string python = origin.Python();
  const std::string through = ops.size() > 1 ? ", first in " : ", in ";
  const std::string uses =
      absl::StrCat(", which the model uses ", Count(std::ssize(ops), "time"), python.empty() ? "" : through + python);
  if (const ExternalCode* external = FindExternalCode(name)) {
    return Diagnostic{Code::kMeaningNotInFile,
                      absl::StrCat("the meaning of `", name, "`", uses, ", is not in the file: it ", external->cause)}
        .Help(std::string(external->help));
  }
  std::set<std::string> names;
  for (const Op* op : ops) names.insert(absl::StrCat("`", op->primitive, "`"));
  return Diagnostic{Code::kUnsupportedPrimitive,
                    absl::StrCat("fgc does not support the primitive", names.size() > 1 ? "s " : " ",
                                 absl::StrJoin(names, ", "), uses)}
      .Help("the model is not at fault; to run it on fgc, write this step with the primitives of docs/operators.md");
}

}  // namespace

// Users did not write the primitives of a gradient, so for those the cause is the primitive that they did write.
Diagnostics UnsupportedPrimitives(const Module& module) {
  std::map<std::tuple<std::string_view, bool, const ExternalCode*>, std::vector<const Op*>> causes;
  for (const Op& op : module.ops) {
    if (op.kind != OpKind::kPrimitive || FindOperator(op.primitive) != nullptr) continue;
    const std::string_view forward = module.origin(op).Differentiated();
    const bool is_gradient = !forward.empty();
    causes[{is_gradient ? forward : op.primitive, is_gradient, FindExternalCode(op.primitive)}].push_back(&op);
  }
  Diagnostics diagnostics;
  for (const auto& [cause, ops] : causes) {
    Diagnostic error = Unsupported(module, ops).At(module.origin(*ops[0]));
    for (const Op* op : ops) AddPlace(error, module.origin(*op));
    diagnostics.push_back(std::move(error));
  }
  return diagnostics;
}

Diagnostic JoinMismatch(const TypedGraph& graph, const Abstract& a, const Abstract& b, Origin where) {
  const auto [left, right] = Narrow(a, b);
  const auto is_list = [](const Abstract& value) { return value.is(kTuple) || value.is(kSequence); };
  std::string help = is_list(left) && is_list(right)
                         ? "lists may differ in length only if all their elements have one dtype and one fixed shape"
                         : "make every path give the same dtype and structure";
  return Diagnostic{
      Code::kJoinMismatch,
      absl::StrCat("one path gives ", left.Text(graph.symbols), " and another gives ", right.Text(graph.symbols)),
      std::move(where)}
      .Help(std::move(help));
}

// Walks back through the blocks that created this one, and counts the versions of its graph on the way.
std::optional<Diagnostic> FindUnboundedSpecialization(const TypedGraph& graph, const Traces& traces, BlockId newest) {
  const Module& module = *graph.module;
  const Block& block = graph.blocks[newest];
  const Origin origin = OriginOf(module, traces[newest].call);
  if (newest.index >= limits::kBlocks) {
    return Diagnostic{Code::kUnboundedSpecialization,
                      absl::StrCat("the model needs over ", limits::kBlocks, " versions of its graphs"), origin}
        .Help("pass the arguments that differ between calls as tensors of one shape");
  }
  std::vector<BlockId> path;  // Backwards.
  std::vector<size_t> versions;
  for (BlockId at = traces[newest].creator; at.valid(); at = traces[at].creator) {
    if (graph.blocks[path.emplace_back(at)].graph == block.graph) versions.push_back(path.size());
  }
  if (std::ssize(versions) < limits::kVersionsOnPath) return std::nullopt;

  // The oldest two versions have the shortest types.
  const Abstracts& first = graph.blocks[path[versions.back() - 1]].parameters;
  const Abstracts& second = graph.blocks[path[versions[versions.size() - 2] - 1]].parameters;
  auto changed = std::ranges::mismatch(first, second, {}, &Abstract::Skeleton, &Abstract::Skeleton).in1;
  if (changed == first.end()) changed = std::ranges::mismatch(first, second).in1;
  path.resize(versions[0]);
  std::ranges::reverse(path);
  Diagnostic error{Code::kUnboundedSpecialization, "each time round " + CycleText(graph, path) + " needs a new version",
                   origin};
  if (changed != first.end()) {
    const int64_t position = changed - first.begin();
    const std::string& name = module.values[module.body(block.graph).parameters[position]].name;
    absl::StrAppend(&error.message, ", because argument ", name.empty() ? absl::StrCat(position + 1) : "`" + name + "`",
                    " keeps changing");
    error.labels.push_back({absl::StrCat("it is ", changed->Text(graph.symbols), ", then ",
                                         second[position].Text(graph.symbols), ", and so on")});
  }
  return std::move(error).Help("keep its structure the same on every call; a tensor or a list may grow");
}

void Report(const TypedGraph& graph, const Traces& traces, bool cross_check, Diagnostics& diagnostics) {
  Reporter reporter(graph, traces, diagnostics);
  reporter.ReportErrors();
  reporter.ReportJoinMismatches();
  reporter.ReportEndlessCycles();
  if (HasError(diagnostics)) return;
  if (cross_check) reporter.ReportStatedTypes();
  reporter.ReportConditions();
}

}  // namespace fgc
