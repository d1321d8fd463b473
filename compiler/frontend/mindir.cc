#include "compiler/frontend/mindir.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "compiler/base/limits.h"
#include "compiler/frontend/dialects.h"
#include "compiler/frontend/wire.h"

namespace fgc {
namespace {

// The numbers of AttributeProto's types that are not dtypes.
enum AttributeType : uint8_t {
  kString = 8,
  kTensors = 19,
  kTuple = 20,
  kList = 21,
  kMemoryToken = 23,
  kIoToken = 24,
  kNone = 25,
  kScalar = 39,
};

constexpr int kPrimitiveFunction = 2;
constexpr int64_t kNewestEncoding = 3;

std::optional<DType> ToDType(int number) {
  using enum DType;
  constexpr std::optional<DType> kNo;
  constexpr auto kByNumber = std::to_array<std::optional<DType>>(
      {kNo, kF32, kU8, kI8, kU16, kI16, kI32, kI64, kNo, kBool, kF16, kF64, kU32, kU64, kNo, kNo, kBF16, kF64});
  return number >= 0 && number < std::ssize(kByNumber) ? kByNumber[number] : kNo;
}

// An input or a weight is known to users by what follows its graph's name.
std::string ShortName(const std::string& name) { return name.substr(name.find(':') + 1); }

Type StatedType(const mindir::Tensor& tensor) {
  const std::optional<DType> dtype = ToDType(tensor.data_type());
  Type type{dtype.value_or(DType::kF32)};
  Ints bounds;
  for (const int64_t extent : tensor.dims()) {
    type.shape.push_back(extent == -1 ? Dim() : Dim(extent));
    bounds.push_back(extent == -1 ? 1 : extent);
  }
  return dtype && CheckedProduct(bounds) ? type : Type::Unstated();
}

Type StatedType(const mindir::Attribute& abstract) {
  if (abstract.tensors_size() != 1) return Type::Unstated();
  if (abstract.type() == kTensors) return StatedType(abstract.tensors(0));
  const std::optional<DType> dtype = ToDType(abstract.tensors(0).data_type());
  return abstract.type() == kScalar && dtype ? Type{.dtype = *dtype, .kind = Type::Kind::kNumber} : Type::Unstated();
}

class Reader {
 public:
  Reader(std::shared_ptr<const MappedFile> file, const DecodedModel& decoded)
      : file_(std::move(file)), decoded_(decoded), model_(decoded.model) {
    module_.path = file_->path();
    module_.release = model_.model_version();
  }

  Checked<Module> Run() {
    FGC_TRY(CheckHeader());
    std::vector<const mindir::Graph*> graphs{&model_.graph()};
    for (const mindir::Graph& graph : model_.functions()) graphs.push_back(&graph);
    for (const mindir::Primitive& primitive : model_.primitives()) primitives_[primitive.name()] = &primitive;
    // Everything is declared first, because a graph may cite itself, a later graph, or a node that it captures.
    for (const mindir::Graph* graph : graphs) FGC_TRY(Declare(*graph));
    for (int i = 0; i < model_.graph().parameter_size(); ++i)
      FGC_TRY(DeclareWeight(model_.graph().parameter(i), decoded_.weight_bytes[i]));
    for (const auto& [node, op] : nodes_) FGC_TRY(Connect(*node, module_.ops[op]));
    for (const FuncId function : module_.functions.ids()) FGC_TRY(AddReturn(*graphs[function.index], function));
    return std::move(module_);
  }

 private:
  static Diagnostic Malformed(std::string_view fault) {
    return Diagnostic{Code::kMalformedFile, absl::StrCat("the model is cut short or damaged: ", fault)}.Help(
        "copy or export it again");
  }

  static Diagnostic Unsupported(std::string_view what,
                                std::string help = "export it again with MindSpore 2.0 to 2.10") {
    return Diagnostic{Code::kUnsupportedFeature, absl::StrCat("the model ", what, ", which fgc does not read")}.Help(
        std::move(help));
  }

  Checked<> CheckHeader() const {
    if (!model_.has_graph()) return Malformed("it has no graph");
    if (model_.has_little_endian() && !model_.little_endian())
      return Unsupported("is big-endian", "export it on a little-endian machine");
    if (model_.mind_ir_version() > kNewestEncoding)
      return Unsupported(absl::StrCat("uses version ", model_.mind_ir_version(), " of MindIR"));
    const auto legacy = [](const mindir::Node& node) {
      return std::ranges::any_of(node.attribute(), &mindir::Attribute::has_ref_attr_name);
    };
    if (std::ranges::any_of(model_.graph().node(), legacy))
      return Unsupported("has the encoding of MindSpore " + module_.release);
    return {};
  }

  static Checked<Tensor> ReadTensor(const mindir::Tensor& tensor, DType dtype, std::string_view bytes,
                                    std::shared_ptr<const void> owner) {
    Ints shape(tensor.dims().begin(), tensor.dims().end());
    const std::optional<int64_t> size = CheckedProduct(shape);
    if (!size || *size * ByteSize(dtype) != std::ssize(bytes)) {
      return Malformed(absl::StrCat("tensor `", ShortName(tensor.name()), "` has ", bytes.size(),
                                    " bytes, which is not what its shape needs"));
    }
    return Tensor::View(dtype, std::move(shape), bytes.data(), std::move(owner));
  }

  static Checked<Literal> ReadTensorLiteral(const mindir::Attribute& attribute) {
    const std::optional<DType> dtype =
        attribute.tensors().empty() ? std::nullopt : ToDType(attribute.tensors(0).data_type());
    if (!dtype) return Literal{Opaque{"a complex, quantised or text dtype"}};
    const mindir::Tensor& tensor = attribute.tensors(0);
    if (!tensor.has_raw_data()) return Literal{*dtype};
    const auto bytes = std::make_shared<const std::string>(tensor.raw_data());
    return Literal{FGC_TRY(ReadTensor(tensor, *dtype, *bytes, bytes))};
  }

  // A scalar is in a single field when it stands alone, and in a repeated one inside a tuple.
  static Checked<Literal> ReadLiteral(const mindir::Attribute& attribute, int depth = 0) {
    if (depth > limits::kLiteralDepth) return Malformed("a constant is nested too deeply");
    switch (attribute.type()) {
      case kString:
        return Literal{attribute.strings().empty() ? attribute.s() : attribute.strings(0)};
      case kTensors:
        return ReadTensorLiteral(attribute);
      case kMemoryToken:
      case kIoToken:
        return Literal{Token{}};
      case kNone:
        return Literal{None{}};
      case kTuple:
      case kList: {
        Literal::Tuple items;
        for (const mindir::Attribute& item : attribute.values()) items.push_back(FGC_TRY(ReadLiteral(item, depth + 1)));
        return Literal{std::move(items)};
      }
      default:
        break;
    }
    const std::optional<DType> dtype = ToDType(attribute.type());
    if (!dtype) return Literal{Opaque{"a Python object"}};
    if (dtype == DType::kF32) return Literal{double{attribute.floats().empty() ? attribute.f() : attribute.floats(0)}};
    if (IsFloat(*dtype)) return Literal{attribute.doubles().empty() ? attribute.d() : attribute.doubles(0)};
    const int64_t integer = attribute.ints().empty() ? attribute.i() : attribute.ints(0);
    return dtype == DType::kBool ? Literal{integer != 0} : Literal{integer};
  }

  Checked<> DeclareWeight(const mindir::Tensor& tensor, std::optional<std::string_view> bytes) {
    const std::string name = ShortName(tensor.name());
    const std::optional<DType> dtype = ToDType(tensor.data_type());
    if (tensor.has_external_data())
      return Unsupported("keeps its weights in separate files", "export a model of under 1 GiB");
    if (!dtype || tensor.compression_type() != 0) {
      return Unsupported(absl::StrCat("has a complex, quantised or compressed weight, `", name, "`"),
                         "export it with plain real weights");
    }
    if (!bytes) return Malformed(absl::StrCat("weight `", name, "` has no data"));
    Tensor elements = FGC_TRY(ReadTensor(tensor, *dtype, *bytes, file_));
    values_[tensor.name()] = module_.AddWeight(name, std::move(elements));
    return {};
  }

  Checked<> Declare(const mindir::Graph& graph) {
    const FuncId function = module_.AddFunction(graph.name());
    const RegionId body = module_.functions[function].body;
    values_[graph.name()] = module_.AddConstant({function});
    for (const mindir::ValueInfo& input : graph.input()) {
      const Type type = input.tensor_size() == 1 ? StatedType(input.tensor(0)) : StatedType(input.attr_info());
      values_[input.name()] =
          module_.AddParameter(body, type, function == Module::kEntry ? ShortName(input.name()) : "");
    }
    for (const mindir::Node& node : graph.node()) {
      if (node.output().empty()) return Malformed("a node has no name");
      if (module_.ops.size() >= limits::kNodes) {
        return Diagnostic{Code::kLimitExceeded, absl::StrCat("the model has over ", limits::kNodes, " nodes")}.Help(
            "use a loop with a tensor bound in place of a long unrolled one");
      }
      if (node.op_type() == "Constant") {
        if (node.attribute().empty()) return Malformed("a constant has no value");
        values_[node.output(0)] = module_.AddConstant(FGC_TRY(ReadLiteral(node.attribute(0))));
        continue;
      }
      const bool scoped = node.domain().find('/') != std::string::npos;  // An indirect call has only a number.
      const OpId op =
          module_.AddOp(body, {.origin = scoped ? module_.origins.Add({.scope = node.domain()}) : OriginId{}});
      const auto abstract = std::ranges::find(node.attribute(), "shape", &mindir::Attribute::name);
      values_[node.output(0)] =
          module_.AddResult(op, abstract != node.attribute().end() ? StatedType(*abstract) : Type::Unstated());
      nodes_.emplace_back(&node, op);
    }
    return {};
  }

  Checked<ValueId> Find(std::string_view name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) return Malformed(absl::StrCat("it uses `", name, "`, which it does not define"));
    return found->second;
  }

  Checked<> Connect(const mindir::Node& node, Op& op) {
    std::string_view callee = node.op_type();
    const bool referenced = absl::ConsumePrefix(&callee, "REF::");
    if (const auto found = primitives_.find(callee); referenced && found != primitives_.end()) {
      const mindir::Primitive& primitive = *found->second;
      op.primitive = primitive.op_type();
      for (const mindir::Attribute& attribute : primitive.attribute()) {
        if (primitive.prim_type() != kPrimitiveFunction)
          op.attributes[attribute.name()] = FGC_TRY(ReadLiteral(attribute));
      }
      NormalisePrimitive(op, module_.release);
    } else if (!referenced || callee.starts_with("MetaFuncGraph::") || callee.starts_with("ClassType::")) {
      op.primitive = callee;
    } else {
      op.kind = OpKind::kApply;
      op.operands.push_back(FGC_TRY(Find(callee)));
    }
    for (const std::string& input : node.input()) op.operands.push_back(FGC_TRY(Find(input)));
    return {};
  }

  Checked<> AddReturn(const mindir::Graph& graph, FuncId function) {
    if (graph.output_size() != 1) return Malformed(absl::StrCat("graph `", graph.name(), "` does not have one result"));
    const ValueId result = FGC_TRY(Find(graph.output(0).name()));
    module_.AddOp(module_.functions[function].body, {OpKind::kReturn, {result}});
    return {};
  }

  std::shared_ptr<const MappedFile> file_;
  const DecodedModel& decoded_;
  const mindir::Model& model_;
  Module module_;
  absl::flat_hash_map<std::string_view, const mindir::Primitive*> primitives_;
  absl::flat_hash_map<std::string_view, ValueId> values_;
  std::vector<std::pair<const mindir::Node*, OpId>> nodes_;
};

Checked<Module> Read(const std::shared_ptr<const MappedFile>& file) {
  if (std::ssize(file->bytes()) >= limits::kGraphBytes) {
    return Diagnostic{Code::kLimitExceeded, "the file is over 2 GiB, which a MindIR graph cannot be"}.Help(
        "export a model of under 1 GiB");
  }
  const std::optional<DecodedModel> decoded = DecodeModel(file->bytes());
  if (!decoded) {
    return Diagnostic{Code::kMalformedFile, absl::StrCat("the model is cut short or damaged: its ",
                                                         file->bytes().size(), " bytes do not decode")}
        .Help("copy or export it again");
  }
  return Reader(file, *decoded).Run();
}

}  // namespace

Checked<Module> ReadMindir(const std::shared_ptr<const MappedFile>& file) {
  Checked<Module> module = Read(file);
  if (!module.ok()) return std::move(module).failure().InFile(file->path());
  return module;
}

}  // namespace fgc
