#include "compiler/frontend/mindir.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "compiler/base/limits.h"
#include "compiler/frontend/attributes.h"
#include "compiler/frontend/dialects.h"
#include "compiler/frontend/wire.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/traits.h"
#include "proto/mindir.pb.h"

namespace fgc {
namespace {

constexpr int kPrimitiveFunction = 2;
constexpr int64_t kNewestEncoding = 3;

struct DecodedModel {
  mindir::Model model;                                        // Its weights have no `raw_data`.
  std::vector<std::optional<std::string_view>> weight_bytes;  // One for each weight, inside the file.
};

// Into the model's entry graph.
bool MergeGraph(std::string_view bytes, DecodedModel& decoded) {
  const auto read_weight = [&](std::string_view tensor) {
    std::optional<std::string_view>& elements = decoded.weight_bytes.emplace_back();
    return MergeExcept(tensor, *decoded.model.mutable_graph()->add_parameter(), mindir::Tensor::kRawDataFieldNumber,
                       [&](std::string_view raw) {
                         elements = raw;
                         return true;
                       });
  };
  return MergeExcept(bytes, *decoded.model.mutable_graph(), mindir::Graph::kParameterFieldNumber, read_weight);
}

bool MergeModel(std::string_view bytes, DecodedModel& decoded) {
  return MergeExcept(bytes, decoded.model, mindir::Model::kGraphFieldNumber,
                     [&](std::string_view graph) { return MergeGraph(graph, decoded); });
}

class Reader {
 public:
  Reader(File file, Opener& opener) : file_(std::move(file)), opener_(opener), model_(decoded_.model) {
    module_.path = file_->path();
  }

  Checked<Module> Run() {
    if (std::ssize(file_->bytes()) >= limits::kGraphBytes) {
      return Diagnostic{Code::kLimitExceeded, "the file is over 2 GiB, which a MindIR graph cannot be"}.Help(
          "give the NAME_graph.mindir that MindSpore writes for a large model, with its NAME_variables folder beside "
          "it");
    }
    if (!MergeModel(file_->bytes(), decoded_)) {
      return DamagedModel(absl::StrCat("its ", file_->bytes().size(), " bytes do not decode"));
    }
    owners_.resize(decoded_.weight_bytes.size(), file_);
    module_.release = model_.model_version();
    FGC_TRY(CheckHeader());
    FGC_TRY(MergeOldDataFiles());
    std::vector<const mindir::Graph*> graphs{&model_.graph()};
    for (const mindir::Graph& graph : model_.functions()) graphs.push_back(&graph);
    for (const mindir::Primitive& primitive : model_.primitives()) primitives_[primitive.name()] = &primitive;
    // Everything is declared first, because a graph may cite itself, a later graph, or a node that it captures.
    for (const mindir::Graph* graph : graphs) {
      values_[graph->name()] = module_.AddConstant({module_.AddFunction(graph->name())});
    }
    for (const FuncId function : module_.functions.ids()) FGC_TRY(Declare(*graphs[function.index], function));
    for (int i = 0; i < model_.graph().parameter_size(); ++i) FGC_TRY(DeclareWeight(i));
    for (const auto& [node, op] : nodes_) FGC_TRY(Connect(*node, module_.ops[op]));
    for (const FuncId function : module_.functions.ids()) FGC_TRY(AddReturn(*graphs[function.index], function));
    ReadIntent(module_.ops[module_.body(Module::kEntry).ops.back()].attributes);
    NormaliseModule(module_);
    return std::move(module_);
  }

 private:
  static Diagnostic Unsupported(std::string_view what,
                                std::string help = "export it again with MindSpore 2.0 to 2.10") {
    return Diagnostic{Code::kUnsupportedFeature, absl::StrCat("the model ", what, ", which fgc does not read")}.Help(
        std::move(help));
  }

  Checked<> CheckHeader() const {
    if (!model_.has_graph()) return DamagedModel("it has no graph");
    if (model_.has_little_endian() && !model_.little_endian()) {
      return Unsupported("is big-endian", "export it on a little-endian machine");
    }
    if (model_.mind_ir_version() > kNewestEncoding) {
      return Unsupported(absl::StrCat("uses version ", model_.mind_ir_version(), " of MindIR"));
    }
    return {};
  }

  // Before 1.6 the split form names no files. Each one in the folder is a graph that holds only weights.
  Checked<> MergeOldDataFiles() {
    std::string_view stem = file_->path();
    if (!decoded_.weight_bytes.empty() || !absl::ConsumeSuffix(&stem, "_graph.mindir") ||
        !IsBefore(module_.release, {1, 6})) {
      return {};
    }
    for (int number = 0;; ++number) {
      const std::string suffix = absl::StrCat("_variables/data_", number);
      std::error_code ignored;
      if (number > 0 && !std::filesystem::exists(absl::StrCat(stem, suffix), ignored)) return {};
      const File data =
          FGC_TRY(opener_.OpenBeside(file_->path(), absl::StrCat(stem.substr(stem.rfind('/') + 1), suffix)));
      if (!MergeGraph(data->bytes(), decoded_)) return DamagedModel("its weights do not decode").InFile(data->path());
      owners_.resize(decoded_.weight_bytes.size(), data);
    }
  }

  Checked<std::string_view> ExternalBytes(const mindir::Tensor& tensor, File& owner) {
    const mindir::ExternalData& data = tensor.external_data();
    owner = FGC_TRY(opener_.OpenBeside(file_->path(), data.location()));
    const int64_t size = std::ssize(owner->bytes());
    if (data.offset() < 0 || data.length() < 0 || data.offset() > size || data.length() > size - data.offset()) {
      return DamagedModel(
                 absl::StrCat("weight `", ShortName(tensor.name()), "` lies beyond the ", size, " bytes of its file"))
          .InFile(owner->path());
    }
    return owner->bytes().substr(data.offset(), data.length());
  }

  // fgc.export leaves out the elements of a weight that parameter servers are to make. Its name ends a line that says
  // how.
  bool IsLeftOut(const std::string& name) const {
    return std::ranges::any_of(model_.user_info(), [&](const mindir::Entry& entry) {
      return entry.key() == "fgc.initializers" &&
             absl::StrContains(entry.value() + "\n", absl::StrCat(" ", name, "\n"));
    });
  }

  Checked<> DeclareWeight(int position) {
    const mindir::Tensor& tensor = model_.graph().parameter(position);
    const std::string name = ShortName(tensor.name());
    const std::optional<DType> dtype = ToDType(tensor.data_type());
    if (!dtype || tensor.compression_type() != 0) {
      return Unsupported(absl::StrCat("has a quantised or compressed weight, `", name, "`"),
                         "export it with plain weights");
    }
    if (Ints shape(tensor.dims().begin(), tensor.dims().end());
        (opener_.elides_weights() || IsLeftOut(name)) && CheckedProduct(shape)) {
      values_[tensor.name()] = module_.AddWeight(name, Tensor::Elided(*dtype, std::move(shape)));
      return {};
    }
    const std::optional<std::string_view> bytes = tensor.has_external_data()
                                                      ? FGC_TRY(ExternalBytes(tensor, owners_[position]))
                                                      : decoded_.weight_bytes[position];
    if (!bytes) return DamagedModel(absl::StrCat("weight `", name, "` has no data"));
    Tensor elements = FGC_TRY(ReadTensor(tensor, *dtype, *bytes, owners_[position]));
    values_[tensor.name()] = module_.AddWeight(name, std::move(elements));
    return {};
  }

  // Releases before 2.0 may list a captured node in the graph that captures it. Its name says whose it is.
  RegionId OwnerOf(const std::string& node, FuncId listed_in) const {
    const auto named = values_.find(std::string_view(node).substr(0, node.find(':')));
    const FuncId* owner = named != values_.end() && IsBefore(module_.release, {2, 0})
                              ? module_.values[named->second].literal.As<FuncId>()
                              : nullptr;
    return module_.functions[owner != nullptr && *owner < listed_in ? *owner : listed_in].body;
  }

  // Each tensor or number in a tuple or a list is an input of its own, such as `pair.0`.
  ValueId DeclareInput(const mindir::Attribute& abstract, const std::string& name) {
    const RegionId body = module_.functions[Module::kEntry].body;
    if (!IsFixedSequence(abstract)) return module_.AddParameter(body, StatedType(abstract), name);
    Op tuple{.primitive = std::string(prim::kMakeTuple)};
    for (const mindir::Attribute& item : abstract.values()) {
      tuple.operands.push_back(DeclareInput(item, absl::StrCat(name, ".", tuple.operands.size())));
    }
    return module_.AddResult(module_.AddOp(body, std::move(tuple)), Type::Unstated());
  }

  // The first pass, which makes a graph's parameters, constants and ops, and leaves their operands to Connect.
  Checked<> Declare(const mindir::Graph& graph, FuncId function) {
    const RegionId body = module_.functions[function].body;
    for (const mindir::ValueInfo& input : graph.input()) {
      const std::string name = function == Module::kEntry ? ShortName(input.name()) : "";
      if (input.tensor_size() == 1) {
        values_[input.name()] = module_.AddParameter(body, StatedType(input.tensor(0)), name);
      } else if (function == Module::kEntry) {
        values_[input.name()] = DeclareInput(input.attr_info(), name);
      } else {
        values_[input.name()] = module_.AddParameter(body, StatedType(input.attr_info()));
      }
    }
    for (const mindir::Node& node : graph.node()) {
      if (node.output().empty()) return DamagedModel("a node has no name");
      if (module_.ops.size() >= limits::kNodes) {
        return Diagnostic{Code::kLimitExceeded, absl::StrCat("the model has over ", limits::kNodes, " nodes")}.Help(
            "use a loop with a tensor bound in place of a long unrolled one");
      }
      if (node.op_type() == "Constant") {
        if (node.attribute().empty()) return DamagedModel("a constant has no value");
        values_[node.output(0)] = module_.AddConstant(FGC_TRY(ReadLiteral(node.attribute(0))));
        continue;
      }
      const bool scoped = node.domain().find('/') != std::string::npos;  // An indirect call has only a number.
      const OpId op = module_.AddOp(OwnerOf(node.output(0), function),
                                    {.origin = scoped ? module_.origins.Add({.scope = node.domain()}) : OriginId{}});
      const auto abstract = std::ranges::find_if(node.attribute(), IsAbstract);
      values_[node.output(0)] =
          module_.AddResult(op, abstract != node.attribute().end() ? StatedType(*abstract) : Type::Unstated());
      nodes_.emplace_back(&node, op);
    }
    return {};
  }

  Checked<ValueId> Find(std::string_view name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) return DamagedModel(absl::StrCat("it uses `", name, "`, which it does not define"));
    return found->second;
  }

  // Each dict becomes its device matrix and its tensor map.
  static Checked<Literal> ReadLayouts(const mindir::Attribute& attribute) {
    Literal::Tuple layouts;
    for (const mindir::Attribute& dict : attribute.values()) {
      Literal::Tuple pair(2);
      for (const mindir::Attribute& entry : dict.values()) {
        const bool is_map = entry.name() == "tensor_map";
        if ((is_map || entry.name() == "device_matrix") && !entry.values().empty()) {
          pair[is_map ? 1 : 0] = FGC_TRY(ReadLiteral(entry.values(0)));
        }
      }
      layouts.push_back({std::move(pair)});
    }
    return Literal{std::move(layouts)};
  }

  // A functor says what its operator does, so its name becomes the primitive's.
  static Checked<> ReadAttribute(const mindir::Attribute& attribute, Op& op) {
    if (attribute.name() == "in_layout") {
      op.attributes["in_layout"] = FGC_TRY(ReadLayouts(attribute));
    } else if (!attribute.has_functor()) {
      op.attributes[attribute.name()] = FGC_TRY(ReadLiteral(attribute));
    } else if (op.primitive == "ShapeCalc") {
      op.primitive = absl::StrCat("ShapeCalc_", absl::StripPrefix(attribute.functor().name(), "ShapeCalc_"));
      if (!attribute.functor().values().empty()) {
        op.attributes["state"] = FGC_TRY(ReadLiteral(attribute.functor().values(0)));
      }
    }
    return {};
  }

  // Gives an op its callee and operands. MindIR names a primitive through the model's table, or directly in old
  // releases; any other callee is a value.
  Checked<> Connect(const mindir::Node& node, Op& op) {
    std::string_view callee = node.op_type();
    const bool referenced = absl::ConsumePrefix(&callee, "REF::");
    if (const auto found = primitives_.find(callee); referenced && found != primitives_.end()) {
      const mindir::Primitive& primitive = *found->second;
      op.primitive = primitive.op_type();
      for (const mindir::Attribute& attribute : primitive.attribute()) {
        const bool shards = attribute.name() == "in_strategy" || attribute.name() == "in_layout";
        const bool is_record = attribute.name().starts_with("fgc_");
        if (primitive.prim_type() != kPrimitiveFunction || shards || is_record) FGC_TRY(ReadAttribute(attribute, op));
      }
    } else if (!referenced || callee.starts_with("MetaFuncGraph::") || callee.starts_with("ClassType::")) {
      op.primitive = callee;
      for (const mindir::Attribute& attribute : node.attribute()) {
        if (!IsAbstract(attribute)) FGC_TRY(ReadAttribute(attribute, op));
      }
    } else {
      op.kind = OpKind::kApply;
      op.operands.push_back(FGC_TRY(Find(callee)));
    }
    for (const std::string& input : node.input()) op.operands.push_back(FGC_TRY(Find(input)));
    return {};
  }

  Checked<> AddReturn(const mindir::Graph& graph, FuncId function) {
    if (graph.output_size() != 1) {
      return DamagedModel(absl::StrCat("graph `", graph.name(), "` does not have one result"));
    }
    const ValueId result = FGC_TRY(Find(graph.output(0).name()));
    module_.AddOp(module_.functions[function].body, {OpKind::kReturn, {result}});
    return {};
  }

  // How the model is meant to train. The mode matters only to batch norms.
  void ReadIntent(Attributes& intent) const {
    for (const mindir::Entry& entry : model_.user_info()) {
      std::string_view key = entry.key();
      if (!absl::ConsumePrefix(&key, "fgc.")) continue;
      Literal::Tuple names;
      for (const std::string_view name : absl::StrSplit(entry.value(), '\n', absl::SkipEmpty())) {
        names.push_back({std::string(name)});
      }
      intent[std::string(key)] = {std::move(names)};
    }
    const auto is_norm = [](const Op& op) { return IsBatchNormOrGradient(op.primitive); };
    const auto is_training = [](const mindir::Attribute& flag) { return flag.name() == "training" && flag.i() != 0; };
    if (std::ranges::any_of(module_.ops, is_norm) && std::ranges::any_of(model_.graph().attribute(), is_training)) {
      intent["training"] = {true};
    }
  }

  File file_;
  Opener& opener_;
  DecodedModel decoded_;
  std::vector<File> owners_;  // Of each weight's bytes.
  const mindir::Model& model_;
  Module module_;
  absl::flat_hash_map<std::string_view, const mindir::Primitive*> primitives_;
  absl::flat_hash_map<std::string_view, ValueId> values_;
  std::vector<std::pair<const mindir::Node*, OpId>> nodes_;
};

}  // namespace

Checked<Module> ReadMindir(const File& file, Opener& opener) {
  Checked<Module> module = Reader(file, opener).Run();
  if (!module.ok() && module.failure().origin.location.file.empty()) {
    return std::move(module).failure().InFile(file->path());
  }
  return module;
}

}  // namespace fgc
