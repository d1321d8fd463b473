// fgc shard: check a model's strategies, complete them, and say what the plan costs.
#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "analysis/sharding/estimate.h"
#include "analysis/sharding/plan.h"
#include "analysis/sharding/strategies.h"
#include "compiler/pipeline/pipeline.h"
#include "compiler/primitives/traits.h"
#include "nlohmann/json.hpp"
#include "tools/driver/render.h"
#include "tools/fgc/commands.h"
#include "tools/fgc/model_flags.h"
#include "tools/fgc/sharding_flags.h"
#include "tools/page/page.h"

namespace fgc {
namespace {

struct ShardInvocation {
  std::vector<std::string> files;  // The models of the phases.
  std::string output;
  SourceOptions source;
  sharding::Options options;
  ShardingFlags flags;
  Format format = Format::kText;
};

using sharding::Estimate;
using sharding::Transfer;

std::string BytesText(double bytes) {
  if (bytes < 1e4) return absl::StrFormat("%.0f B", bytes);
  return bytes < 1e7 ? absl::StrFormat("%.0f kB", bytes / 1e3) : absl::StrFormat("%.0f MB", bytes / 1e6);
}

std::string Named(const Origin& origin, std::string_view otherwise) {
  const std::string& name = origin.scope.empty() ? origin.primitive : origin.scope;
  return name.empty() ? std::string(otherwise) : Printable(name);
}

std::string Cause(const Transfer& transfer) {
  const std::string from = Named(transfer.from, "an input");
  const std::string to = Named(transfer.to, "the end");
  return from == to ? ", in " + from : absl::StrCat(", from ", from, " to ", to);
}

std::string Summary(const Transfer& transfer) {
  const std::string what = transfer.weights.empty()
                               ? transfer.operands[0].Text()
                               : absl::StrCat("the gradients of ", Count(std::ssize(transfer.weights), "weight"));
  return absl::StrCat(Name(transfer.collective.kind), " of ", what, " between ", transfer.collective.peers(),
                      " ranks: ", BytesText(transfer.bytes));
}

Json ToJson(const std::vector<Transfer>& transfers) {
  Json list = Json::array();
  for (const Transfer& transfer : transfers) {
    Json& entry = list.emplace_back(Json{
        {"op", Name(transfer.collective.kind)}, {"ranks", transfer.collective.PeersOf(0)}, {"bytes", transfer.bytes}});
    for (const Type& type : transfer.operands) entry["operands"].push_back(type.Text());
    entry["from"] = transfer.from.scope.empty() ? Json() : Json(transfer.from.scope);
    entry["to"] = transfer.to.scope.empty() ? Json() : Json(transfer.to.scope);
    if (!transfer.weights.empty()) entry["weights"] = transfer.weights;
  }
  return list;
}

double TotalBytes(const Estimate& cost) {
  double bytes = 0;
  for (const Transfer& transfer : cost.transfers) bytes += transfer.bytes;
  return bytes;
}

Json Totals(const Estimate& cost) {
  return {{"bytes_sent", TotalBytes(cost)},
          {"weight_bytes", cost.weight_bytes},
          {"working_bytes", cost.working_bytes},
          {"compute_ms", cost.compute_seconds * 1e3},
          {"estimated_ms", cost.seconds * 1e3}};
}

std::string CostText(std::string_view title, const Estimate& cost, bool lists_all) {
  std::string text = absl::StrCat("\n", title, "\n");
  int64_t others = 0;
  for (const Transfer& transfer : cost.transfers) {
    others += !lists_all && transfer.weights.empty() ? 1 : 0;
    if (!lists_all && transfer.weights.empty()) continue;
    absl::StrAppend(&text, "  ", Summary(transfer), transfer.weights.empty() ? Cause(transfer) : "", "\n");
  }
  if (others > 0) absl::StrAppend(&text, "  ", Count(others, "other collective"), ", which --format json lists\n");
  return text +
         absl::StrFormat(
             "  each device sends %s, and holds %s of weights and %s more\n  about %.3g ms, of which %.3g is waiting\n",
             BytesText(TotalBytes(cost)), BytesText(cost.weight_bytes), BytesText(cost.working_bytes),
             cost.seconds * 1e3, (cost.seconds - cost.compute_seconds) * 1e3);
}

class Report {
 public:
  Report(const Module& graph, const sharding::ShardingPlan& plan, const sharding::Options& options)
      : graph_(graph), plan_(plan), options_(options) {
    pass_ = EstimateCost(plan.module, options);
    if (const std::optional<Module> step = options.for_inference ? std::nullopt : BuildSurrogateStep(plan.module)) {
      step_ = EstimateCost(*step, options);
    }
  }

  Json Strategies() const {
    std::map<std::string, Strategy> by_scope;
    for (const auto& [node, strategy, source] : plan_.strategies) by_scope.try_emplace(ScopeOf(node), strategy);
    return by_scope;
  }

  Json Everything() const {
    std::map<std::string, Ints> slices;
    for (const ValueId weight : graph_.weights) {
      const std::string& name = graph_.values[weight].name;
      Ints& shape = slices[name] = graph_.tensor(weight)->shape();
      const auto split = plan_.weights.find(name);
      for (size_t axis = 0;
           split != plan_.weights.end() && split->second.counts.size() == shape.size() && axis < shape.size(); ++axis) {
        shape[axis] /= split->second.counts[axis];
      }
    }
    Json report{{"devices", options_.devices},
                {"strategies", Strategies()},
                {"weight_slices", slices},
                {"collectives", ToJson(pass_.transfers)},
                {"cost", Totals(pass_)}};
    report["training"] = step_ ? Json{{"collectives", ToJson(step_->transfers)}, {"cost", Totals(*step_)}} : Json();
    return report;
  }

  std::string Text() const {
    std::string text;
    size_t width = 0;
    for (const sharding::ShardingPlan::OperatorStrategy& choice : plan_.strategies) {
      width = std::max(width, sharding::Text(choice.strategy).size());
    }
    for (const auto& [node, strategy, source] : plan_.strategies) {
      absl::StrAppendFormat(&text, "%-*s  %-7s  %s\n", static_cast<int>(width), sharding::Text(strategy), Name(source),
                            Printable(ScopeOf(node)));
    }
    return text + CostText("one call:", pass_, true) +
           (step_ ? CostText("a step of gradient descent:", *step_, false) : "");
  }

  // A `.shard(...)` call for each operator. An export does not say which attribute of its cell an operator is, so each
  // call is on a new operator, with the scope in a comment.
  std::string Calls() const {
    std::string text;
    for (const auto& [node, strategy, source] : plan_.strategies) {
      const Op& op = graph_.ops[node];
      const std::string spelt = HasTrait(op.primitive, PrimitiveTrait::kShardedByResult)
                                    ? sharding::Text(Strategy{strategy[0], {}, {}})
                                    : sharding::Text(strategy);
      absl::StrAppend(&text, "ops.", Printable(op.primitive), "().shard(", spelt, ")  # ", Printable(ScopeOf(node)),
                      "\n");
    }
    return text;
  }

  std::string Page(const Diagnostics& diagnostics) const {
    Module shown = graph_;
    std::map<std::string, std::vector<std::string>> caused;
    for (const Transfer& transfer : pass_.transfers) {
      caused[transfer.to.scope].push_back(Summary(transfer) + Cause(transfer));
    }
    for (const auto& [node, strategy, source] : plan_.strategies) {
      Attributes& attributes = shown.ops[node].attributes;
      attributes["sharding"] = {absl::StrCat(sharding::Text(strategy), ", by ", Name(source))};
      if (caused.contains(ScopeOf(node))) attributes["collectives"] = {absl::StrJoin(caused[ScopeOf(node)], "; ")};
    }
    if (!plan_.strategies.empty()) {
      shown.ops[plan_.strategies.back().node].attributes["cost"] = {Totals(step_ ? *step_ : pass_).dump()};
    }
    return DrawPage(shown, diagnostics, fgc::ToJson(diagnostics), Json());
  }

 private:
  // Text IR may have no scopes.
  std::string ScopeOf(OpId node) const {
    const std::string scope = graph_.origin(graph_.ops[node]).scope;
    return scope.empty() ? absl::StrCat(graph_.ops[node].primitive, "-op", node.index) : scope;
  }

  const Module& graph_;
  const sharding::ShardingPlan& plan_;
  const sharding::Options& options_;
  Estimate pass_;
  std::optional<Estimate> step_;
};

Checked<> WritePlan(const Report& report, const std::string& path, const Diagnostics& diagnostics) {
  if (path.ends_with(".json")) return WriteFile(path, JsonText({{"strategies", report.Strategies()}}));
  if (path.ends_with(".py")) return WriteFile(path, report.Calls());
  if (path.ends_with(".html")) return WriteFile(path, report.Page(diagnostics));
  return Diagnostic{Code::kWrongUsage, "the name does not say what to write"}.InFile(path).Help(
      "end it in .json for strategies, .py for calls, or .html for a page");
}

// Plans each phase in turn, so that a later one must slice the weights as the earlier ones did. It reports on the last.
int ExecuteShard(ShardInvocation& invocation) {
  Diagnostics diagnostics;
  if (!Collect(ApplyShardingFlags(invocation.flags, invocation.options), diagnostics)) {
    return Conclude(diagnostics, invocation.format);
  }
  std::optional<Analysis> analysis;
  std::optional<sharding::ShardingPlan> plan;
  for (const std::string& path : invocation.files) {
    ShowProgress("planning " + Printable(path));
    analysis = AnalyseFile(path, invocation.source, diagnostics);
    std::optional<sharding::ShardingPlan> next =
        analysis ? PlanSharding(analysis->graph, invocation.options, diagnostics, plan ? &*plan : nullptr)
                 : std::nullopt;
    if (next && plan) next->weights.merge(plan->weights);
    if (next) plan = std::move(next);
  }
  PutErrorsFirst(diagnostics);
  if (HasError(diagnostics)) return Conclude(diagnostics, invocation.format, true);
  const Report report(*analysis->module, *plan, invocation.options);
  if (!invocation.output.empty() && !Collect(WritePlan(report, invocation.output, diagnostics), diagnostics)) {
    return Conclude(diagnostics, invocation.format);
  }
  return Succeed(invocation.format == Format::kJson ? report.Everything() : Json(), diagnostics, invocation.format,
                 report.Text());
}

}  // namespace

Command ShardCommand() {
  Command command("shard", "Check and complete a sharding, and say what it costs",
                  "  fgc shard net.mindir --devices 8\n"
                  "  fgc shard train.mindir eval.mindir --devices 64 --parallel auto --memory 16GB -o plan.json");
  ShardInvocation& invocation = command.Bind(ExecuteShard);
  command.Add("MODELS", "", &invocation.files, "Several are phases that share their weights").Required().Reads();
  command
      .Add("-o,--output", "FILE", &invocation.output,
           "Write the strategies (.json), the calls to paste (.py) or a page (.html)")
      .Writes();
  AddSourceFlags(command, invocation.source);
  command.AddFormat();
  AddShardingFlags(command, invocation.flags, invocation.options).Required();
  return command;
}

}  // namespace fgc
