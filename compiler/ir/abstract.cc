#include "compiler/ir/abstract.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/limits.h"

namespace fgc {

using enum Abstract::Kind;

struct Abstract::Node {
  Kind kind = kNothing;
  DType dtype = DType::kF32;
  Extents shape;
  Extent integer;
  std::optional<Literal> literal;
  ValueId weight;
  Abstracts items;
  bool list = false;
  Ints lengths;
  FuncId graph;
  std::string key;
  bool boxed = false;
  MemoryLocation location;
  bool view = false;

  // Derived from the above.
  size_t hash = 0;
  bool has_error = false;
  bool has_function = false;
  bool has_reference = false;
  bool has_choice = false;
  int depth = 1;
  int64_t parts = 1;

  friend bool operator==(const Node&, const Node&) = default;
};

namespace {

std::string StaticText(const Literal& literal) {
  if (const auto* text = literal.As<std::string>()) {
    return absl::StrCat("the string \"", absl::Utf8SafeCEscape(*text), "\"");
  }
  if (const auto* dtype = literal.As<DType>()) return absl::StrCat("the dtype ", Name(*dtype));
  if (const auto* opaque = literal.As<Opaque>()) return opaque->what;
  return literal.As<Token>() != nullptr ? "an effect token" : "None";
}

std::string_view PythonName(DType dtype) {
  if (dtype == DType::kBool) return "bool";
  return IsFloat(dtype) ? "float" : "int";
}

// Forgets constants, since the elements of a sequence share one description.
std::optional<Abstract> Stackable(const Abstract& value) {
  if (value.is(kNumber)) return Abstract::Number(value.dtype());
  if (value.is(kTensor) &&
      std::ranges::all_of(value.shape(), [](const Extent& extent) { return extent.constant().has_value(); })) {
    return Abstract::Tensor(value.dtype(), value.shape());
  }
  if (!value.is(kTuple) || value.items().empty()) return std::nullopt;
  Abstracts items;
  for (const Abstract& item : value.items()) {
    const std::optional<Abstract> stackable = Stackable(item);
    if (!stackable) return std::nullopt;
    items.push_back(*stackable);
  }
  return Abstract::Tuple(std::move(items));
}

std::optional<Abstract> JoinItems(const Abstract& a, const Abstract& b) {
  Abstracts items;
  for (size_t i = 0; i < a.items().size(); ++i) {
    const std::optional<Abstract> item = Join(a.items()[i], b.items()[i]);
    if (!item) return std::nullopt;
    items.push_back(*item);
  }
  return a.WithItems(std::move(items));
}

std::optional<Abstract> JoinTensors(const Abstract& a, const Abstract& b) {
  Extents shape = a.shape();
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (shape[axis] != b.dim(axis)) shape[axis] = {};
  }
  return a.is(kTensor) ? Abstract::Tensor(a.dtype(), std::move(shape)) : JoinItems(a, b)->WithShape(std::move(shape));
}

// Items are kept sorted by key, so the order in which they arrive leaves no trace.
std::optional<Abstract> JoinByKey(const Abstract& a, const Abstract& b) {
  Abstracts items = a.items();
  for (const Abstract& item : b.items()) {
    const std::string key = item.key();
    const auto at = std::ranges::lower_bound(items, key, {}, &Abstract::key);
    if (at == items.end() || at->key() != key) {
      items.insert(at, item);
    } else if (const std::optional<Abstract> merged = item.is(kClosure) ? JoinItems(*at, item) : Join(*at, item)) {
      *at = *merged;
    } else {
      return std::nullopt;
    }
  }
  return a.WithItems(std::move(items));
}

// Only shapes are worth following, so a list that is longer than any shape may have any length.
Ints JoinLengths(const Abstract& a, const Abstract& b) {
  const auto lengths = [](const Abstract& value) {
    return value.is(kTuple) ? Ints{std::ssize(value.items())} : value.lengths();
  };
  Ints both;
  if (!lengths(a).empty() && !lengths(b).empty()) {
    std::ranges::set_union(lengths(a), lengths(b), std::back_inserter(both));
  }
  return both.empty() || both.back() > limits::kRank ? Ints{} : both;
}

bool IsArray(const Abstract& value) { return value.is(kTensor) || value.is(kReference) || value.is(kChoice); }

}  // namespace

// Works out the fields that summarise the items, so that asking for them never walks a value.
Abstract::Abstract(Node node) {
  node.hash = absl::HashOf(node.kind, node.dtype, node.weight, node.graph, node.literal ? node.literal->Hash() : 0);
  for (const Extent& extent : node.shape) node.hash = absl::HashOf(node.hash, extent.constant());
  node.has_error = node.kind == kError;
  node.has_function = node.kind == kClosure;
  node.has_reference = node.kind == kReference;
  node.has_choice = node.kind == kChoice;
  node.depth = 1;
  node.parts = 1;
  for (const Abstract& item : node.items) {
    node.hash = absl::HashOf(node.hash, item.Hash());
    node.has_error |= item.has_error();
    node.has_function |= item.has_function();
    node.has_reference |= item.has_reference();
    node.has_choice |= item.has_choice();
    node.depth = std::max(node.depth, item.depth() + 1);
    node.parts += item.parts();
  }
  node_ = std::make_shared<const Node>(std::move(node));
}

Abstract::Abstract() {
  static const Abstract& nothing = *new Abstract(Node{});
  node_ = nothing.node_;
}

Abstract::Abstract(const Abstract& other) = default;
Abstract::Abstract(Abstract&& other) noexcept = default;
Abstract& Abstract::operator=(const Abstract& other) = default;
Abstract& Abstract::operator=(Abstract&& other) noexcept = default;
Abstract::~Abstract() = default;

Abstract Abstract::Error() { return Abstract(Node{kError}); }
Abstract Abstract::Number(DType dtype) { return Abstract(Node{kNumber, dtype}); }
Abstract Abstract::Tensor(DType dtype, Extents shape) { return Abstract(Node{kTensor, dtype, std::move(shape)}); }
Abstract Abstract::Tuple(Abstracts items) { return Abstract(Node{.kind = kTuple, .items = std::move(items)}); }
Abstract Abstract::List(Abstracts items) {
  return Abstract(Node{.kind = kTuple, .items = std::move(items), .list = true});
}
Abstract Abstract::Function(Abstract closure) {
  return Abstract(Node{.kind = kFunction, .items = {std::move(closure)}});
}

Abstract Abstract::Weight(ValueId weight, DType dtype, Extents shape) {
  return Abstract(Node{.kind = kTensor, .dtype = dtype, .shape = std::move(shape), .weight = weight});
}

Abstract Abstract::Reference(MemoryLocation location, const Abstract& contents) {
  return Abstract(Node{.kind = kReference,
                       .dtype = contents.dtype(),
                       .shape = contents.shape(),
                       .items = {Tensor(contents.dtype(), contents.shape())},
                       .location = std::move(location)});
}

Abstract Abstract::Environment(Abstracts entries) {
  return Abstract(Node{.kind = kEnvironment, .items = std::move(entries)});
}

Abstract Abstract::Integer(Extent value) {
  Node node{.kind = kNumber, .dtype = DType::kI64, .integer = std::move(value)};
  if (const std::optional<int64_t> constant = node.integer.constant()) node.literal = Literal{*constant};
  return Abstract(std::move(node));
}

std::optional<Abstract> Abstract::Sequence(const Abstract& element) {
  const std::optional<Abstract> stackable = Stackable(element);
  if (!stackable) return std::nullopt;
  return Abstract(Node{.kind = kSequence, .items = {*stackable}});
}

Abstract Abstract::Closure(FuncId graph, Abstracts bound) {
  std::string key = absl::StrCat(absl::Dec(graph.index, absl::kZeroPad8), Tuple(bound).Skeleton());
  return Abstract(Node{.kind = kClosure, .items = std::move(bound), .graph = graph, .key = std::move(key)});
}

Abstract Abstract::BoxedClosure(FuncId graph, std::string key) {
  return Abstract(Node{.kind = kClosure, .graph = graph, .key = std::move(key), .boxed = true});
}

// The most precise abstract value of a constant.
Abstract Abstract::Of(const Literal& literal) {
  if (const auto* integer = literal.As<int64_t>()) return Integer(*integer);
  if (const auto* graph = literal.As<FuncId>()) return Function(Closure(*graph, {}));
  if (const auto* tuple = literal.As<Literal::Tuple>()) {
    Abstracts items;
    for (const Literal& item : *tuple) items.push_back(Of(item));
    return Tuple(std::move(items));
  }
  Node node{.kind = kStatic, .literal = literal};
  if (const auto* tensor = literal.As<fgc::Tensor>()) {
    node.kind = kTensor;
    node.dtype = tensor->dtype();
    node.shape = {tensor->shape().begin(), tensor->shape().end()};
  } else if (const auto* real = literal.As<double>()) {
    node.kind = kNumber;
    // As a tensor, NaN equals itself and -0 differs from 0.
    node.literal = Literal{fgc::Tensor::Scalar(DType::kF64, *real)};
  } else if (literal.As<bool>() != nullptr) {
    node.kind = kNumber;
    node.dtype = DType::kBool;
  }
  return Abstract(std::move(node));
}

Abstract::Kind Abstract::kind() const { return node_->kind; }
DType Abstract::dtype() const { return node_->dtype; }
const Extents& Abstract::shape() const { return node_->shape; }
const Extent& Abstract::integer() const { return node_->integer; }
const Literal* Abstract::literal() const { return node_->literal ? &*node_->literal : nullptr; }
ValueId Abstract::weight() const { return node_->weight; }
const Abstracts& Abstract::items() const { return node_->items; }
FuncId Abstract::graph() const { return node_->graph; }
std::string Abstract::key() const {
  if (is(kTuple)) return items()[0].integer().Text();
  return is(kClosure) ? node_->key : Skeleton();
}
const MemoryLocation& Abstract::location() const { return node_->location; }
bool Abstract::is_view() const { return node_->view; }
bool Abstract::has_reference() const { return node_->has_reference; }
const Ints& Abstract::lengths() const { return node_->lengths; }
bool Abstract::has_choice() const { return node_->has_choice; }
bool Abstract::boxed() const { return node_->boxed; }
bool Abstract::has_error() const { return node_->has_error; }
bool Abstract::has_function() const { return node_->has_function; }
int Abstract::depth() const { return node_->depth; }
int64_t Abstract::parts() const { return node_->parts; }
size_t Abstract::Hash() const { return node_->hash; }

bool operator==(const Abstract& a, const Abstract& b) {
  return a.node_ == b.node_ || (a.Hash() == b.Hash() && *a.node_ == *b.node_);
}

Abstract Abstract::WithShape(Extents shape) const {
  Node node = *node_;
  node.shape = std::move(shape);
  return Abstract(std::move(node));
}

Abstract Abstract::WithItems(Abstracts items) const {
  Node node = *node_;
  node.items = std::move(items);
  return Abstract(std::move(node));
}

Abstract Abstract::Viewed(Extents shape) const {
  Node node = *node_;
  node.shape = std::move(shape);
  node.view = true;
  return Abstract(std::move(node));
}

bool MemoryLocation::operator==(const MemoryLocation& other) const = default;
std::strong_ordering MemoryLocation::operator<=>(const MemoryLocation& other) const = default;

std::string MemoryLocation::Text() const {
  return absl::StrCat(site.index, ".", absl::StrJoin(path, "."), "#", generation);
}

std::string Abstract::Skeleton() const {
  if ((node_->list && !has_reference()) || is(kSequence)) return "list";
  if (is(kReference)) {
    return absl::StrCat(Name(dtype()), "/", rank(), is_view() ? " of " : " in ", location().Text(),
                        items()[0].Skeleton());
  }
  if (is(kTensor)) return absl::StrCat(Name(dtype()), "/", rank());
  if (is(kNumber)) return std::string(Name(dtype()));
  if (!is(kTuple) && !is(kChoice)) return Text();
  const auto format = [](std::string* out, const Abstract& item) { *out += item.Skeleton(); };
  return absl::StrCat("(", absl::StrJoin(items(), is(kChoice) ? "|" : ",", format), is(kChoice) ? "|)" : ")");
}

std::string Abstract::Text(SymbolNames names) const {
  constexpr size_t kLongestTuple = 120;  // Characters.
  switch (kind()) {
    case kNothing:
      return "nothing";
    case kError:
      return "an error";
    case kStatic:
      return StaticText(*literal());
    case kNumber:
      return absl::StrCat("a Python ", PythonName(dtype()));
    case kEnvironment:
      return "a map of gradients";
    case kChoice:
      return absl::StrJoin(items(), " or ", [&](std::string* out, const Abstract& item) { *out += item.Text(names); });
    case kReference:
    case kTensor:
      return absl::StrCat(Name(dtype()), "[", fgc::Text(shape(), ", ", names), "]");
    case kSequence:
      return "a list of " + items()[0].Text(names);
    case kTuple: {
      const auto format = [&](std::string* out, const Abstract& item) { *out += item.Text(names); };
      const std::string text = absl::StrJoin(items(), ", ", format);
      return text.size() > kLongestTuple ? "a tuple of " + Count(std::ssize(items()), "item") : "(" + text + ")";
    }
    case kFunction:
    case kClosure:
      break;
  }
  return "a function";
}

std::optional<Abstract> Join(const Abstract& a, const Abstract& b) {
  if (a == b || b.is(kNothing)) return a;
  if (a.is(kNothing) || a.is(kError)) return b;
  if (b.is(kError)) return a;  // The paths that work are still worth checking.
  const auto holds_elements = [](const Abstract& value) { return value.is(kTuple) || value.is(kSequence); };
  if (a.is(kTuple) && b.is(kTuple) && a.items().size() == b.items().size()) {
    return a.node_->list ? JoinItems(a, b) : JoinItems(b, a);
  }
  if (holds_elements(a) && holds_elements(b)) {
    Abstracts elements = a.items();
    elements.insert(elements.end(), b.items().begin(), b.items().end());
    const std::optional<Abstract> element = JoinAll(elements);
    std::optional<Abstract> sequence = element ? Abstract::Sequence(*element) : std::nullopt;
    if (!sequence || !element->is(kNumber)) return sequence;
    Abstract::Node node = *sequence->node_;
    node.lengths = JoinLengths(a, b);
    return Abstract(std::move(node));
  }
  if (IsArray(a) && IsArray(b) && a.dtype() == b.dtype()) {
    const bool alike =
        a.kind() == b.kind() && (a.is(kTensor) ? a.rank() == b.rank() : a.is(kReference) && a.key() == b.key());
    const auto options = [](const Abstract& value) {
      return value.is(kChoice) ? value
                               : Abstract(Abstract::Node{.kind = kChoice, .dtype = value.dtype(), .items = {value}});
    };
    return alike ? JoinTensors(a, b) : JoinByKey(options(a), options(b));
  }
  // MindSpore writes the number 0 for an empty environment.
  if (a.is(kEnvironment) && b.is(kNumber)) return a;
  if (a.is(kNumber) && b.is(kEnvironment)) return b;
  if (a.kind() != b.kind()) return std::nullopt;
  if (a.is(kFunction) || a.is(kEnvironment)) return JoinByKey(a, b);
  if (a.is(kNumber) && a.dtype() == b.dtype()) return Abstract::Number(a.dtype());
  return std::nullopt;
}

std::optional<Abstract> JoinAll(const Abstracts& values) {
  std::optional<Abstract> joined = Abstract();
  for (const Abstract& value : values) {
    if (joined) joined = Join(*joined, value);
  }
  return joined;
}

}  // namespace fgc
