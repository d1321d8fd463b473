#include "compiler/ir/printer.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/attribute_fields.h"

namespace fgc {
namespace {

std::string Quoted(std::string_view text) { return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\""); }

std::string Word(std::string_view name) {
  const bool plain = std::ranges::all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; });
  return plain && !name.empty() ? std::string(name) : Quoted(name);
}

// Hands out each name once.
class Names {
 public:
  std::string Claim(const std::string& wanted) {
    std::string name = wanted;
    while (name.empty() || !taken_.insert(name).second) {
      name = absl::StrCat(wanted, wanted.empty() ? "" : ".", ++suffixes_[wanted]);
    }
    return Word(name);
  }

 private:
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<std::string, int> suffixes_;
};

class Printer {
 public:
  Printer(const Module& module, const PrintOptions& options)
      : module_(module), options_(options), value_names_(module.values.size()) {}

  std::string Run() {
    absl::StrAppend(&out_, "fg ", kTextFormatVersion, module_.dialect == Dialect::kCore ? " core" : " graph",
                    module_.keeps_composites ? " composites\n" : "\n");
    Names functions;
    for (const Function& function : module_.functions) function_names_.push_back("@" + functions.Claim(function.name));
    Names weights;
    for (const ValueId weight : module_.weights) {
      value_names_[weight.index] = "$" + weights.Claim(module_.values[weight].name);
      absl::StrAppend(&out_, "weight ", value_names_[weight.index], " = ", TensorText(*module_.tensor(weight)), "\n");
    }
    for (const auto& [name, first] : module_.interface.state) {
      absl::StrAppend(&out_, "state $", weights.Claim(name), " = ", TensorText(first), "\n");
    }
    for (const FuncId id : module_.functions.ids()) {
      const Function& function = module_.functions[id];
      absl::StrAppend(&out_, "\nfunc ", function_names_[id.index], Parameters(module_.body(id)));
      if (!function.results.empty()) absl::StrAppend(&out_, " : ", Join(function.results, &Type::Text));
      PrintRegion(module_.body(id), 0);
      out_ += "\n";
    }
    return std::move(out_);
  }

 private:
  template <typename Items, typename Format>
  static std::string Join(const Items& items, Format format) {
    return absl::StrJoin(items, ", ", [&](std::string* out, const auto& item) { *out += std::invoke(format, item); });
  }

  std::string TensorText(const Tensor& tensor) const {
    if (tensor.elided() || tensor.size() > options_.most_elements) return tensor.TypeText() + "(...)";
    const Tensor reals = tensor.AsPairs();
    const auto element = [&](int64_t index) { return reals.ElementText(index); };
    return absl::StrCat(tensor.TypeText(), "(", Join(Axes(reals.size()), element), ")");
  }

  std::string LiteralText(const Literal& literal) const {
    if (const auto* flag = literal.As<bool>()) return *flag ? "true" : "false";
    if (const auto* integer = literal.As<int64_t>()) return absl::StrCat(*integer);
    if (const auto* real = literal.As<double>()) {
      const std::string text = Tensor::Scalar(DType::kF64, *real).ElementText(0);
      return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
    }
    if (const auto* text = literal.As<std::string>()) return Quoted(*text);
    if (const auto* dtype = literal.As<DType>()) return std::string(Name(*dtype));
    if (const auto* function = literal.As<FuncId>()) return function_names_[function->index];
    if (const auto* tensor = literal.As<Tensor>()) return TensorText(*tensor);
    if (const auto* items = literal.As<Literal::Tuple>()) {
      return "(" + Join(*items, [&](const Literal& item) { return LiteralText(item); }) + ")";
    }
    if (const auto* opaque = literal.As<Opaque>()) return "opaque " + Quoted(opaque->what);
    return literal.As<Token>() != nullptr ? "token" : "none";
  }

  std::string ValueText(ValueId id) {
    const ValueInfo& value = module_.values[id];
    if (value.kind == ValueInfo::Kind::kConstant) return LiteralText(value.literal);
    std::string& name = value_names_[id.index];
    if (name.empty()) name = "%" + locals_.Claim(value.name);
    return name;
  }

  std::string Values(std::span<const ValueId> ids) {
    return Join(ids, [&](ValueId id) { return ValueText(id); });
  }

  std::string TypeText(ValueId id) {
    const Type& type = module_.type(id);
    if (type.kind != Type::Kind::kTensor) return type.Text();
    const auto extent = [&](Dim dim) -> std::string {
      if (!dim.value.valid()) return dim.is_static() ? absl::StrCat(dim.size) : "?";
      return (module_.binds(id, dim) ? "?" : "") + ValueText(dim.value);
    };
    return absl::StrCat(Name(type.dtype), "[", Join(type.shape, extent), "]");
  }

  bool Typed(ValueId id) const { return module_.type(id).kind != Type::Kind::kUnstated; }

  std::string Parameters(const Region& region) {
    const auto parameter = [&](ValueId id) {
      const std::string name = ValueText(id);
      return Typed(id) ? name + ": " + TypeText(id) : name;
    };
    return "(" + Join(region.parameters, parameter) + ")";
  }

  std::string LabelText(OpId op) { return absl::StrCat(" ^", labels_.try_emplace(op, labels_.size()).first->second); }

  void PrintOrigin(const Op& op) {
    const Origin origin = module_.origin(op);
    if (!origin.primitive.empty()) {
      absl::StrAppend(&out_, " from ", Quoted(origin.primitive), ":",
                      uses_.try_emplace(op.origin, uses_.size()).first->second);
    }
    if (!origin.scope.empty()) absl::StrAppend(&out_, " scope ", Quoted(origin.scope));
    // A line of the module's own file would be stale in the new text.
    if (origin.location.file != module_.path) {
      absl::StrAppend(&out_, " at ", Quoted(origin.location.file), ":", origin.location.line);
    }
  }

  void PrintAttributes(const Op& op) {
    const auto attribute = [&](const auto& entry) { return Word(entry.first) + " = " + LiteralText(entry.second); };
    const Attributes& attributes = module_.dialect == Dialect::kCore ? ToLiterals(op.attrs()) : op.attributes;
    if (!attributes.empty()) absl::StrAppend(&out_, " {", Join(attributes, attribute), "}");
  }

  // One op with its regions, without the indentation before it or the newline after it.
  void PrintStatement(OpId id, int depth) {
    const Op& op = module_.ops[id];
    std::span<const ValueId> operands = op.operands;
    if (op.kind == OpKind::kReturn) {
      absl::StrAppend(&out_, operands.empty() ? "return" : "return ", Values(operands));
      return PrintAttributes(op);
    }
    if (!op.results.empty()) absl::StrAppend(&out_, Values(op.results), " = ");
    if (op.kind == OpKind::kApply || op.kind == OpKind::kCall) {
      out_ += ValueText(operands[0]);
      operands = operands.subspan(1);
    } else {
      out_ += op.kind == OpKind::kPrimitive ? Word(op.primitive) : std::string(Name(op.kind));
    }
    if (HasRegions(op.kind) || op.target.valid()) out_ += LabelText(op.target.valid() ? op.target : id);
    absl::StrAppend(&out_, "(", Values(operands), ")");
    PrintAttributes(op);
    if (!op.results.empty() && Typed(op.result())) {
      absl::StrAppend(&out_, " : ", Join(op.results, [&](ValueId result) { return TypeText(result); }));
    }
    PrintOrigin(op);
    for (const RegionId inner : op.regions) {
      const Region& region = module_.regions[inner];
      absl::StrAppend(&out_, " do", region.parameters.empty() ? "" : " " + Parameters(region));
      PrintRegion(region, depth);
    }
  }

  void Indent(int depth) {
    constexpr int kDeepestIndent = 40;  // Without a cap, deep nesting would take quadratic space.
    out_.append(size_t{2} * std::min(depth, kDeepestIndent), ' ');
  }

  void PrintRegion(const Region& region, int depth) {
    out_ += " {\n";
    for (const OpId op : region.ops) {
      Indent(depth + 1);
      PrintStatement(op, depth + 1);
      out_ += "\n";
    }
    Indent(depth);
    out_ += "}";
  }

  const Module& module_;
  const PrintOptions& options_;
  std::string out_;
  Names locals_;  // One space for the module, because a graph may capture another's values.
  std::vector<std::string> value_names_;
  std::vector<std::string> function_names_;
  absl::flat_hash_map<OpId, size_t> labels_;
  absl::flat_hash_map<OriginId, size_t> uses_;  // Of primitives, numbered as they appear.
};

}  // namespace

std::string Print(const Module& module, const PrintOptions& options) { return Printer(module, options).Run(); }

}  // namespace fgc
