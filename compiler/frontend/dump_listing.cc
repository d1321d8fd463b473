#include "compiler/frontend/dump_listing.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "compiler/frontend/dump_text.h"

namespace fgc {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// Empty if the marker is not there.
std::string_view After(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == kNowhere ? "" : text.substr(at + marker.size());
}

std::string_view Before(std::string_view text, std::string_view marker) {
  return absl::StripAsciiWhitespace(text.substr(0, text.find(marker)));
}

// The contents of the bracket that the text starts with.
std::string_view Bracketed(std::string_view text) {
  return text.empty() ? text : text.substr(1, FindClosing(text, 0) - 1);
}

// `%para2_fc.weight: <...>`, or `%para2 : Tensor(F32)[2] = @null    # fc.weight`.
ListedParameter ReadParameter(std::string_view line) {
  const std::string_view name = Before(line, absl::StrContains(line, ": ") ? ": " : "  ");
  const std::string_view type = After(line, ": ");
  if (absl::StrContains(line, "  # ")) return {name, After(line, "  # "), Before(Before(type, "  #"), " = ")};
  return {name, After(name, "_"), Before(Before(type, "  : "), " : [")};
}

// Splits `callee[attributes](operands)`, and the comments that follow it, into the node's fields.
void ReadCall(std::string_view text, ListedNode& node) {
  // 2.0 and 1.x repeat a captured node where it is used, behind the name of its own graph.
  if (text.starts_with("$(") && text.substr(std::min(FindClosing(text, 1), text.size())).starts_with("):")) {
    text.remove_prefix(FindClosing(text, 1) + 2);
  }
  size_t open = text.starts_with("$(") ? FindClosing(text, 1) : 0;
  while ((open = text.find_first_of("([{", open)) != kNowhere && text[open] != '(') open = FindClosing(text, open);
  node.callee = text.substr(0, open);
  if (open == kNowhere) return;
  node.operands = Bracketed(text.substr(open));
  const std::string_view rest = text.substr(open + 1 + node.operands.size());
  node.attributes = Bracketed(After(rest, " primitive_attrs: "));
  if (const size_t square = node.callee.find('[');
      square != kNowhere && absl::StrContains(node.callee.substr(square), '=')) {
    node.attributes = Bracketed(node.callee.substr(square));
  }
  if (absl::StrContains(rest, " #(")) node.operand_types = Bracketed(rest.substr(rest.find(" #(") + 2));
  if (absl::StrContains(rest, " # fg_")) node.graph_names = Before(rest.substr(rest.find(" # fg_") + 3), " #");
  node.scope = Before(After(rest, "#scope: "), " @ctx");
}

// The end of the line, or of the last one that a tensor's rows in it run on to.
size_t EndOfEntry(std::string_view text) {
  size_t end = text.find('\n');
  if (!absl::StrContains(text.substr(0, end), "Tensor(shape=")) return end;
  while (end != kNowhere) {
    const size_t next = text.find_first_not_of(" \n", end);
    if (next == kNowhere || !absl::StrContains("[.", text[next])) break;
    end = text.find('\n', next);
  }
  return end;
}

class Lister {
 public:
  Listing Run(std::string_view text) {
    while (!text.empty()) {
      const size_t end = EndOfEntry(text);
      Read(absl::StripLeadingAsciiWhitespace(text.substr(0, end)));
      text.remove_prefix(std::min(end, text.size() - 1) + 1);
    }
    listing_.cut_short |= in_graph_;
    return std::move(listing_);
  }

 private:
  // Sorts one line into a comment, the start or end of a graph, a parameter, a node, or the types of the last node.
  void Read(std::string_view line) {
    if (line.starts_with('#')) return ReadComment(line);
    if (absl::ConsumePrefix(&line, "subgraph @") || absl::ConsumePrefix(&line, "funcgraph ")) return Open(line);
    if (line = absl::StripPrefix(line, ", "); line.starts_with("%para")) {
      std::vector<ListedParameter>& parameters = in_graph_ ? listing_.graphs.back().parameters : listing_.parameters;
      parameters.push_back(ReadParameter(line));
      return;
    }
    if (!in_graph_) return;
    std::vector<ListedNode>& nodes = listing_.graphs.back().nodes;
    if (line == "}") {
      in_graph_ = false;
    } else if (line.starts_with(": (") && !nodes.empty()) {
      const size_t arrow = line.rfind(") -> (");
      nodes.back().operand_types = line.substr(3, (arrow != kNowhere ? arrow : line.size() - 1) - 3);
      if (arrow != kNowhere && line.ends_with(')')) nodes.back().type = line.substr(arrow + 6, line.size() - arrow - 7);
    } else if (const bool named = line.starts_with('%') && absl::StrContains(line, " = ");
               named || absl::StartsWithIgnoreCase(absl::StripPrefix(line, "Primitive::"), "return")) {
      ListedNode& node = nodes.emplace_back(ListedNode{.mark = std::exchange(mark_, -1)});
      const std::string_view left = named ? Before(line, " = ") : "";
      node.name = left.substr(0, left.find_first_of("( "));
      if (std::string_view rest = left.substr(node.name.size()); absl::ConsumePrefix(&rest, "(")) {
        node.hint = absl::StripSuffix(rest, ")");
      } else {
        node.type = After(rest, " : ");
      }
      ReadCall(named ? After(line, " = ") : line, node);
    }
  }

  void Open(std::string_view line) {
    listing_.cut_short |= std::exchange(in_graph_, true);
    const std::string_view name =
        line.starts_with("fg_") ? line.substr(0, line.find_first_of("[(")) : Before(Before(line, " parent: "), "(");
    ListedGraph& graph = listing_.graphs.emplace_back(ListedGraph{name, title_.empty() ? name : title_, place_});
    title_ = place_ = {};
    for (const std::string_view parameter : SplitList(Before(After(line, "("), ") {"))) {
      graph.parameters.push_back({parameter, After(parameter, "_")});
    }
  }

  // Comments carry the source lines, the scopes, and the arrows that mark the calls which were being inferred.
  void ReadComment(std::string_view line) {
    ListedNode* node =
        in_graph_ && !listing_.graphs.back().nodes.empty() ? &listing_.graphs.back().nodes.back() : nullptr;
    line = absl::StripLeadingAsciiWhitespace(line.substr(1));
    absl::ConsumePrefix(&line, "inlined:");
    if (line.starts_with("---") && absl::StrContains(line, '>')) {
      if (!absl::SimpleAtoi(After(line, ">"), &mark_) || mark_ < 0) mark_ = 0;
    } else if (absl::ConsumePrefix(&line, "In file ")) {
      if (node != nullptr) {
        node->places.push_back(line);
      } else {
        place_ = line;
      }
    } else if (absl::ConsumePrefix(&line, "IR entry")) {
      listing_.entry = After(line, "@");
    } else if (line.starts_with("[No.")) {
      title_ = Before(After(line, "] "), " @ctx");
    } else if (node != nullptr &&
               (absl::StartsWithIgnoreCase(line, "scope: (") || line.starts_with("Fullname with scope: ("))) {
      node->scope = absl::StripSuffix(After(line, "("), ")");
    }
  }

  Listing listing_;
  bool in_graph_ = false;
  int mark_ = -1;
  std::string_view title_;
  std::string_view place_;
};

}  // namespace

size_t FindFirstGraph(std::string_view text) {
  size_t first = kNowhere;
  for (const std::string_view opening : {"\nsubgraph @", "\nfuncgraph fg_"}) {
    first = std::min(first, text.starts_with(opening.substr(1)) ? 0 : text.find(opening));
  }
  return first;
}

Listing ReadListing(std::string_view text) { return Lister().Run(text); }

}  // namespace fgc
