#include "compiler/ir/parser.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ir/attribute_fields.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/ir/lexer.h"
#include "compiler/ir/printer.h"

namespace fgc {
namespace {

using enum Lexeme::Kind;

class Parser {
 public:
  Parser(std::string_view text, const std::string& path) : text_(text), lexer_(text), next_(lexer_.Next()) {
    module_.path = path;
  }

  Checked<Module> ParseModule() {
    if (std::ssize(text_) > limits::kTextBytes) return TooLarge("the text is over 2 GiB");
    if (Accept("fg")) FGC_TRY(ParseHeader());
    DeclareFunctions();
    while (next_.kind != kEnd) {
      if (Accept("weight")) {
        FGC_TRY(ParseWeight());
      } else if (module_.dialect == Dialect::kCore && Accept("state")) {
        FGC_TRY(ParseState());
      } else {
        FGC_TRY(Expect("func"));
        FGC_TRY(ParseFunction());
      }
    }
    if (module_.functions.size() == 0) return Expected("`func`");
    FGC_TRY(ResolveCaptures());
    FGC_TRY(RequireRoomForState());
    return std::move(module_);
  }

  Checked<Type> ParseWholeType() {
    Type type = FGC_TRY(ParseType());
    if (next_.kind != kEnd) return Expected("nothing more");
    return type;
  }

  Checked<Literal> ParseWholeLiteral() {
    Literal literal = FGC_TRY(ParseLiteral());
    if (next_.kind != kEnd) return Expected("nothing more");
    return literal;
  }

 private:
  // A use of a value that its function has not defined.
  struct Capture {
    Lexeme name;
    ValueId placeholder;
  };

  Diagnostic Error(const Lexeme& at, std::string message, Code code = Code::kSyntaxError) const {
    return Diagnostic{code, std::move(message)}.At({.location = {module_.path, at.line, at.column}});
  }

  Diagnostic Expected(std::string_view what) const {
    std::string found = "`" + absl::CHexEscape(next_.text.substr(0, 40)) + "`";
    if (next_.kind == kEnd) found = "the end of the text";
    if (next_.kind == kInvalid) found = "an unfinished name or string";
    return Error(next_, absl::StrCat("expected ", what, ", but found ", found)).Help("docs/ir.md has the grammar");
  }

  Diagnostic TooLarge(std::string message) const {
    return Error(next_, std::move(message), Code::kLimitExceeded).Help("docs/limits.md lists the limits");
  }

  Lexeme Take() { return std::exchange(next_, lexer_.Next()); }
  bool Sees(std::string_view text) const {
    return (next_.kind == kWord || next_.kind == kPunctuation) && next_.text == text;
  }

  bool Accept(std::string_view text) {
    if (!Sees(text)) return false;
    Take();
    return true;
  }

  Checked<> Expect(std::string_view text) {
    if (!Accept(text)) return Expected(absl::StrCat("`", text, "`"));
    return {};
  }

  Checked<Lexeme> Expect(Lexeme::Kind kind, std::string_view what) {
    if (next_.kind != kind) return Expected(what);
    return Take();
  }

  Checked<std::string> ParseName(std::string_view what) {
    return FGC_TRY(Expect(next_.kind == kString ? kString : kWord, what)).text;
  }

  Checked<int64_t> ParseCount(std::string_view what) {
    int64_t count = 0;
    if (next_.kind != kWord || !absl::SimpleAtoi(next_.text, &count) || count < 0) return Expected(what);
    Take();
    return count;
  }

  // Items between commas, up to and including `close`.
  Checked<> ParseList(std::string_view close, absl::FunctionRef<Checked<>()> item) {
    while (!Accept(close)) {
      FGC_TRY(item());
      if (!Sees(close) && !Accept(",")) return Expected(absl::StrCat("`,` or `", close, "`"));
    }
    return {};
  }

  Checked<> ParseHeader() {
    const Lexeme at = next_;
    if (const int64_t version = FGC_TRY(ParseCount("a format version")); version > kTextFormatVersion) {
      return Error(at, absl::StrCat("this is version ", version, " of the text form, and this fgc reads up to version ",
                                    kTextFormatVersion))
          .Help("use a newer fgc");
    }
    if (!Accept("core")) return Expect("graph");
    module_.dialect = Dialect::kCore;
    module_.keeps_composites = Accept("composites");
    return {};
  }

  // Functions may be named before they are defined, and the first one defined is the entry.
  void DeclareFunctions() {
    Lexer lexer(text_);
    for (Lexeme lexeme = lexer.Next(), last; lexeme.kind != kEnd; last = std::exchange(lexeme, lexer.Next())) {
      if (lexeme.kind == kFunction && last.kind == kWord && last.text == "func" && !functions_.contains(lexeme.text)) {
        functions_[lexeme.text] = module_.AddFunction(lexeme.text);
      }
    }
  }

  Checked<Dim> ParseDim() {
    const bool is_dynamic = Accept("?");
    if (next_.kind != kLocal || module_.dialect != Dialect::kCore) {
      return is_dynamic ? Dim() : Dim(FGC_TRY(ParseCount("an extent")));
    }
    if (!is_dynamic) return Dim(FGC_TRY(ParseOperand()));
    binders_.push_back(Take());
    return Dim();
  }

  // Leaves the names of the extents that the type defines, as in `?%n`, in `binders_`.
  Checked<Type> ParseType() {
    binders_.clear();
    const std::optional<DType> dtype = next_.kind == kWord ? ParseDType(next_.text) : std::nullopt;
    if (!dtype) return Expected("a type such as f32[2, 3]");
    Take();
    if (!Accept("[")) return Type{.dtype = *dtype, .kind = Type::Kind::kNumber};
    if (Accept("*")) {
      FGC_TRY(Expect("]"));
      return Type{.dtype = *dtype, .kind = Type::Kind::kUnranked};
    }
    Type type{*dtype};
    Ints bounds;
    FGC_TRY(ParseList("]", [&]() -> Checked<> {
      const Dim dim = type.shape.emplace_back(FGC_TRY(ParseDim()));
      bounds.push_back(dim.is_static() ? dim.size : 1);
      if (!CheckedProduct(bounds)) return TooLarge("this type has too many axes or elements");
      return {};
    }));
    return type;
  }

  // The list of elements after a type, or `(...)` if they are left out.
  Checked<Tensor> ParseElements(const Type& type) {
    std::optional<Ints> shape = StaticExtents(type.shape);
    if (!shape || type.kind != Type::Kind::kTensor) return Error(next_, "a tensor's elements need a fixed shape");
    FGC_TRY(Expect("("));
    if (Accept("...")) {
      FGC_TRY(Expect(")"));
      return Tensor::Elided(type.dtype, *std::move(shape));
    }
    const int64_t size = Tensor::Elided(type.dtype, *shape).AsPairs().size();
    const Diagnostic miscounted =
        Error(next_, absl::StrCat(type.Text(), " needs ", Count(size, IsComplex(type.dtype) ? "part" : "element")));
    if (size > std::ssize(text_)) return miscounted;
    Tensor tensor = Tensor::Zeros(type.dtype, *std::move(shape)).AsPairs();
    int64_t count = 0;
    FGC_TRY(ParseList(")", [&]() -> Checked<> {
      if (count == size) return miscounted;
      if (next_.kind != kWord || !ParseElement(next_.text, tensor, count++)) {
        return Expected(absl::StrCat("a value of type ", Name(type.dtype)));
      }
      Take();
      return {};
    }));
    if (count != size) return miscounted;
    return tensor.FromPairs(type.dtype);
  }

  // A constant or an attribute. `depth` counts the tuples around it.
  Checked<Literal> ParseLiteral(int depth = 0) {
    if (depth > limits::kLiteralDepth) return TooLarge("tuples are nested too deeply");
    if (next_.kind == kString) return Literal{Take().text};
    if (next_.kind == kFunction) {
      const auto found = functions_.find(next_.text);
      if (found == functions_.end()) return Undefined(next_, "@");
      Take();
      return Literal{found->second};
    }
    if (Accept("(")) {
      Literal::Tuple items;
      FGC_TRY(ParseList(")", [&]() -> Checked<> {
        items.push_back(FGC_TRY(ParseLiteral(depth + 1)));
        return {};
      }));
      return Literal{std::move(items)};
    }
    if (next_.kind != kWord) return Expected("a value");
    if (Sees("true") || Sees("false")) return Literal{Take().text == "true"};
    if (Accept("none")) return Literal{None{}};
    if (Accept("token")) return Literal{Token{}};
    if (Accept("opaque")) return Literal{Opaque{FGC_TRY(Expect(kString, "a string")).text}};
    if (ParseDType(next_.text)) {
      const Type type = FGC_TRY(ParseType());
      return type.kind == Type::Kind::kNumber ? Literal{type.dtype} : Literal{FGC_TRY(ParseElements(type))};
    }
    int64_t integer = 0;
    double real = 0;
    const bool whole = absl::SimpleAtoi(next_.text, &integer);
    if (!whole && !absl::SimpleAtod(next_.text, &real)) return Expected("a value");
    Take();
    return whole ? Literal{integer} : Literal{real};
  }

  Diagnostic Undefined(const Lexeme& name, std::string_view sigil) const {
    return Error(name, absl::StrCat("`", sigil, name.text, "` is not defined")).Help("check its spelling");
  }

  Diagnostic Redefined(const Lexeme& name, std::string_view sigil) const {
    return Error(name, absl::StrCat("`", sigil, name.text, "` is defined twice")).Help("rename one of them");
  }

  Checked<ValueId> Lookup(const Lexeme& name) {
    const auto& names = name.kind == kLocal ? locals_ : weights_;
    if (const auto found = names.find(name.text); found != names.end()) return found->second;
    if (name.kind != kLocal) return Undefined(name, "$");
    if (module_.dialect == Dialect::kCore) return Undefined(name, "%");
    return captures_.emplace_back(name, module_.values.Add({})).placeholder;
  }

  Checked<ValueId> ParseOperand() {
    if (next_.kind == kLocal || next_.kind == kWeight) return Lookup(Take());
    return module_.AddConstant(FGC_TRY(ParseLiteral()));
  }

  // Names a new value, and the extents that its type binds.
  Checked<> Define(const Lexeme& name, ValueId value, std::span<const Lexeme> binders = {}) {
    if (!locals_.emplace(name.text, value).second) return Redefined(name, "%");
    module_.values[value].name = name.text;
    definitions_[name.text].push_back(value);
    for (const Dim dim : module_.type(value).shape) {
      if (!module_.binds(value, dim)) continue;
      if (binders.empty()) return Error(name, "a dynamic extent needs a name here, as in `?%n`");
      FGC_TRY(Define(binders.front(), dim.value));
      binders = binders.subspan(1);
    }
    return {};
  }

  Checked<> ParseWeight() {
    const Lexeme name = FGC_TRY(Expect(kWeight, "a name such as $w"));
    if (weights_.contains(name.text)) return Redefined(name, "$");
    FGC_TRY(Expect("="));
    const Type type = FGC_TRY(ParseType());
    Tensor elements = FGC_TRY(ParseElements(type));
    weights_[name.text] = module_.AddWeight(name.text, std::move(elements));
    return {};
  }

  Checked<> ParseState() {
    const Lexeme name = FGC_TRY(Expect(kWeight, "a name such as $w"));
    FGC_TRY(Expect("="));
    const Type type = FGC_TRY(ParseType());
    module_.interface.state.push_back({name.text, FGC_TRY(ParseElements(type))});
    return {};
  }

  Checked<> RequireRoomForState() const {
    const size_t count = module_.interface.state.size();
    if (count <=
        std::min(module_.body(Module::kEntry).parameters.size(), module_.functions[Module::kEntry].results.size())) {
      return {};
    }
    return Diagnostic{Code::kMalformedFile, "the entry needs a parameter and a result for each `state`"}
        .InFile(module_.path)
        .Help("docs/ir.md has the rules of the IR");
  }

  Checked<> ParseParameters(RegionId region) {
    return ParseList(")", [&]() -> Checked<> {
      const Lexeme name = FGC_TRY(Expect(kLocal, "a parameter such as %x"));
      const Type type = Accept(":") ? FGC_TRY(ParseType()) : Type::Unstated();
      return Define(name, module_.AddParameter(region, type), binders_);
    });
  }

  Checked<> ParseFunction() {
    const Lexeme name = FGC_TRY(Expect(kFunction, "a name such as @main"));
    Function& function = module_.functions[functions_.at(name.text)];
    if (!module_.regions[function.body].ops.empty()) return Redefined(name, "@");
    locals_.clear();
    FGC_TRY(Expect("("));
    FGC_TRY(ParseParameters(function.body));
    for (bool more = Accept(":"); more; more = Accept(",")) function.results.push_back(FGC_TRY(ParseType()));
    return ParseRegion(function.body, 0);
  }

  Checked<> ParseRegion(RegionId region, int depth) {
    if (depth > limits::kRegionDepth) return TooLarge("regions are nested too deeply");
    FGC_TRY(Expect("{"));
    for (bool ended = false; !ended;) {
      if (module_.ops.size() >= limits::kNodes) return TooLarge("the module has too many ops");
      if (Sees("}")) return Expected("`return`");
      ended = IsTerminator(module_.ops[FGC_TRY(ParseOp(region, depth))].kind);
    }
    return Expect("}");
  }

  // The op's name or callee, its operands and its attributes.
  Checked<Op> ParseApplication(std::string& label) {
    Op op;
    const auto operand = [&]() -> Checked<> {
      op.operands.push_back(FGC_TRY(ParseOperand()));
      return {};
    };
    if (Accept("return")) {
      op.kind = OpKind::kReturn;
      for (bool more = !Sees("}"); more; more = Accept(",")) FGC_TRY(operand());
      FGC_TRY(ParseAttributes(op));
      return op;
    }
    if (next_.kind == kLocal || next_.kind == kFunction) {
      op.kind = module_.dialect == Dialect::kCore ? OpKind::kCall : OpKind::kApply;
      FGC_TRY(operand());
    } else if (module_.dialect == Dialect::kGraph) {
      op.primitive = FGC_TRY(ParseName("an operator"));
    } else if (const std::optional<OpKind> kind = ParseCoreOp(next_.text)) {
      op.kind = *kind;
      Take();
      if (next_.kind == kLabel) label = Take().text;
    } else {
      return Expected("a core op");
    }
    FGC_TRY(Expect("("));
    FGC_TRY(ParseList(")", operand));
    FGC_TRY(ParseAttributes(op));
    return op;
  }

  Checked<> ParseAttributes(Op& op) {
    if (!Accept("{")) return {};
    return ParseList("}", [&]() -> Checked<> {
      const std::string name = FGC_TRY(ParseName("an attribute"));
      FGC_TRY(Expect("="));
      op.attributes[name] = FGC_TRY(ParseLiteral());
      return {};
    });
  }

  // Turns the literals that a core op was written with into the struct for its kind.
  Checked<> TypeAttributes(Op& op, const Lexeme& start) const {
    if (op.kind == OpKind::kContract && !op.results.empty()) {
      op.attributes.try_emplace("accumulator", Literal{DefaultAccumulator(module_.type(op.result()).dtype)});
    }
    Checked<CoreAttrs> attrs = FromLiterals(op.kind, std::exchange(op.attributes, {}));
    if (!attrs.ok()) return std::move(attrs).failure().At({.location = {module_.path, start.line, start.column}});
    op.core_attrs = MakeOp(op.kind, *attrs).core_attrs;
    return {};
  }

  Checked<> ParseOrigin(Origin& origin) {
    if (Accept("scope")) origin.scope = FGC_TRY(Expect(kString, "a scope")).text;
    if (!Accept("at")) return {};
    origin.location = {FGC_TRY(Expect(kString, "a file")).text};
    FGC_TRY(Expect(":"));
    origin.location.line = static_cast<int>(FGC_TRY(ParseCount("a line")));
    return {};
  }

  // Core ops that name the same use of a primitive share one origin, which is that of the first.
  Checked<> ParsePrimitiveUse(Op& op) {
    if (module_.dialect != Dialect::kCore || !Accept("from")) return {};
    const std::string primitive = FGC_TRY(Expect(kString, "a primitive")).text;
    FGC_TRY(Expect(":"));
    const int64_t number = FGC_TRY(ParseCount("the number of its use"));
    module_.origins[op.origin].primitive = primitive;
    op.origin = uses_.try_emplace(std::pair(primitive, number), op.origin).first->second;
    return {};
  }

  // One statement, with its regions. Its results are defined last, so that its own regions cannot use them.
  Checked<OpId> ParseOp(RegionId region, int depth) {
    std::vector<Lexeme> names;
    for (bool more = next_.kind == kLocal; more; more = Accept(",")) names.push_back(FGC_TRY(Expect(kLocal, "a name")));
    if (!names.empty()) FGC_TRY(Expect("="));
    const Lexeme start = next_;
    std::string label;
    const OpId id = module_.AddOp(region, FGC_TRY(ParseApplication(label)));
    Op& op = module_.ops[id];

    const bool typed = Accept(":");
    std::vector<std::vector<Lexeme>> binders;
    for (size_t i = 0; i < names.size(); ++i) {
      if (typed && i > 0) FGC_TRY(Expect(","));
      module_.AddResult(id, typed ? FGC_TRY(ParseType()) : Type::Unstated());
      binders.push_back(binders_);
    }
    if (module_.dialect == Dialect::kCore) FGC_TRY(TypeAttributes(op, start));
    op.origin = module_.origins.Add({.location = {module_.path, start.line, start.column}});
    FGC_TRY(ParsePrimitiveUse(op));
    FGC_TRY(ParseOrigin(module_.origins[op.origin]));

    if (HasRegions(op.kind)) {
      labels_[label] = id;
      while (Accept("do")) {
        const RegionId inner = op.regions.emplace_back(module_.regions.Add({}));
        if (Accept("(")) FGC_TRY(ParseParameters(inner));
        FGC_TRY(ParseRegion(inner, depth + 1));
      }
    } else if (const auto found = labels_.find(label); found != labels_.end() && IsTerminator(op.kind)) {
      op.target = found->second;
    }
    for (size_t i = 0; i < names.size(); ++i) FGC_TRY(Define(names[i], op.results[i], binders[i]));
    return id;
  }

  // A graph may use a value of a function that comes later in the text, so such uses are resolved at the end.
  Checked<> ResolveCaptures() {
    absl::flat_hash_map<ValueId, ValueId> resolved;
    for (const auto& [name, placeholder] : captures_) {
      const std::vector<ValueId>& candidates = definitions_[name.text];
      if (candidates.empty()) return Undefined(name, "%");
      if (candidates.size() > 1) {
        return Error(name,
                     absl::StrCat("`%", name.text, "` is not defined above, and several functions have one to capture"))
            .Help("give a captured value a name of its own");
      }
      resolved[placeholder] = candidates[0];
    }
    for (Op& op : module_.ops) {
      for (ValueId& operand : op.operands) {
        if (const auto found = resolved.find(operand); found != resolved.end()) operand = found->second;
      }
    }
    return {};
  }

  std::string_view text_;
  Lexer lexer_;
  Lexeme next_;
  Module module_;
  absl::flat_hash_map<std::string, FuncId> functions_;
  absl::flat_hash_map<std::string, ValueId> weights_;
  absl::flat_hash_map<std::string, ValueId> locals_;
  absl::flat_hash_map<std::string, std::vector<ValueId>> definitions_;
  absl::flat_hash_map<std::string, OpId> labels_;
  absl::flat_hash_map<std::pair<std::string, int64_t>, OriginId> uses_;
  std::vector<Capture> captures_;
  std::vector<Lexeme> binders_;  // Of the type that was read last.
};

}  // namespace

bool LooksLikeText(std::string_view bytes) {
  Lexer lexer(bytes);
  const Lexeme first = lexer.Next();
  if (first.kind != kWord) return false;
  // A program's log may well open with one of these words too, so what follows decides.
  const Lexeme second = lexer.Next();
  if (first.text == "weight") return second.kind == kWeight;
  if (first.text == "fg") return second.kind == kWord && absl::ascii_isdigit(second.text.front());
  // A name without its @ is still text, so that the parser can point at it.
  return first.text == "func" && (second.kind == kFunction || (second.kind == kWord && lexer.Next().text == "("));
}

Checked<Module> Parse(std::string_view text, const std::string& path) { return Parser(text, path).ParseModule(); }

Checked<Type> ParseType(std::string_view text) { return Parser(text, "").ParseWholeType(); }

Checked<Literal> ParseLiteral(std::string_view text) { return Parser(text, "").ParseWholeLiteral(); }

bool ParseElement(std::string_view text, Tensor& tensor, int64_t index) {
  const DType dtype = PartType(tensor.dtype());
  if (IsFloat(dtype)) {
    float single = 0;  // Going through a double could round twice.
    double real = 0;
    if (dtype == DType::kF64 ? !absl::SimpleAtod(text, &real) : !absl::SimpleAtof(text, &single)) return false;
    tensor.SetReal(index, dtype == DType::kF64 ? real : single);
    return true;
  }
  const bool is_truth = dtype == DType::kBool && (text == "true" || text == "false");
  int64_t integer = text == "true" ? 1 : 0;
  if (dtype == DType::kU64) {
    uint64_t natural = 0;
    if (!absl::SimpleAtoi(text, &natural)) return false;
    integer = static_cast<int64_t>(natural);
  } else if (!is_truth && !absl::SimpleAtoi(text, &integer)) {
    return false;
  }
  tensor.SetInteger(index, integer);
  return tensor.Integer(index) == integer;
}

}  // namespace fgc
