#include "compiler/specializer/printer.h"

#include <map>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fgc {
namespace {

using enum Abstract::Kind;

class Printer {
 public:
  explicit Printer(const TypedGraph& graph) : graph_(graph), module_(*graph.module), live_(graph.LiveBlocks()) {
    for (const BlockId block : live_) numbers_.emplace(block, numbers_.size());
  }

  // Blocks are numbered in the order of LiveBlocks, which does not depend on the order of the work.
  std::string Run() const {
    std::string out;
    for (const BlockId id : live_) {
      const Block& block = graph_.blocks[id];
      if (block.is_instance()) {
        absl::StrAppend(&out, "#", numbers_.at(id), " instance ", List(block.parameters), " -> ", Text(block.returned),
                        "\n");
      } else {
        absl::StrAppend(&out, "#", numbers_.at(id), " ", GraphName(block.graph), List(block.parameters), " in #",
                        numbers_.at(block.instance), "\n");
      }
      for (size_t i = 0; i < block.results.size(); ++i) {
        const Op& op = module_.ops[module_.body(block.graph).ops[i]];
        const std::string name = block.callees[i].valid() ? absl::StrCat("call #", numbers_.at(block.callees[i]))
                                                          : absl::Utf8SafeCEscape(op.primitive);
        absl::StrAppend(&out, "  ", name, ": ", Text(block.results[i]), "\n");
      }
      for (const BlockId next : block.successors) absl::StrAppend(&out, "  jump #", numbers_.at(next), "\n");
    }
    return out;
  }

 private:
  std::string GraphName(FuncId graph) const { return "@" + absl::Utf8SafeCEscape(module_.functions[graph].name); }

  std::string Joined(const Abstracts& items, std::string_view separator) const {
    return absl::StrJoin(items, separator, [&](std::string* out, const Abstract& item) { *out += Text(item); });
  }

  std::string List(const Abstracts& items) const { return "(" + Joined(items, ", ") + ")"; }

  std::string Text(const Abstract& value) const {
    if (value.is(kTuple)) return List(value.items());
    if (value.is(kReference)) return (value.is_view() ? "view " : "ref ") + value.Text(graph_.symbols);
    if (value.is(kFunction)) return Joined(value.items(), " | ");
    if (value.is(kClosure)) {
      if (value.boxed()) return GraphName(value.graph()) + "(boxed)";
      return GraphName(value.graph()) + (value.items().empty() ? "" : List(value.items()));
    }
    if (!value.is(kNumber)) return value.Text(graph_.symbols);
    return value.integer().value() ? value.integer().Text(graph_.symbols) : std::string(Name(value.dtype()));
  }

  const TypedGraph& graph_;
  const Module& module_;
  std::vector<BlockId> live_;
  std::map<BlockId, size_t> numbers_;
};

}  // namespace

std::string Print(const TypedGraph& graph) { return Printer(graph).Run(); }

}  // namespace fgc
