#include "compiler/pipeline/preconditions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/base/limits.h"
#include "compiler/ir/core_ops.h"
#include "compiler/math/composites.h"
#include "compiler/partition/propagation.h"

namespace fgc {
namespace {

using enum OpKind;

// Keeps products of strides and extents inside an int64_t.
constexpr int64_t kLargestStep = int64_t{1} << 20;

Diagnostic Malformed(const Module& module, const Op& op, std::string_view problem) {
  return Diagnostic{Code::kMalformedFile, absl::StrCat("`", Name(op.kind), "` ", problem)}
      .At(module.origin(op))
      .Help("docs/ir.md has the rules of the IR");
}

const Op& EntryReturn(const Module& module) { return module.ops[module.body(Module::kEntry).ops.back()]; }

// The entry's results, less its state.
std::span<const ValueId> UserResults(const Module& module) {
  const std::span<const ValueId> all = EntryReturn(module).operands;
  return all.first(all.size() - module.interface.state.size());
}

// The rules of one op. Each function gives what is wrong with it, or nothing. A rule is skipped where an extent or an
// offset that it needs is dynamic.
class OpRules {
 public:
  OpRules(const Module& module, const Op& op) : module_(module), op_(op) {}

  std::string Problem() const {
    switch (op_.kind) {
      case kSlice:
        return Slice(SliceOp(op_));
      case kPad:
        return Inside(ShapeOf(PadOp(op_).input), PadOp(op_).before);
      case kUpdate:
        return Inside(ShapeOf(UpdateOp(op_).patch), UpdateOp(op_).starts);
      case kConcat:
        return Concat(ConcatOp(op_));
      case kWindow: {
        const WindowOp window(op_);
        return Slides(window.input, std::span(result()).subspan(window.strides.size() + 1), window.strides,
                      window.dilations);
      }
      case kReduce:
        return std::ranges::is_sorted(ReduceOp(op_).axes) ? "" : "must list its axes in ascending order";
      case kContract:
        return IsOfBools() ? "cannot multiply bools" : "";
      case kConvolution:
        return IsOfBools() ? "cannot multiply bools" : Convolution(ConvolutionOp(op_));
      case kSort:
        return Exceeds(result().back(), ShapeOf(SortOp(op_).input).back()) ? "gives more than a row holds" : "";
      case kComposite:
        return Composite(CompositeOp(op_));
      case kCollective:
        return Exchange(CollectiveOp(op_).collective);
      case kCheck:
      case kExit:
      case kRepeat:
      case kUnreachable:
      case kReturn:
        return op_.results.empty() ? "" : "has no results";
      case FGC_ELEMENTWISE_OPS:
      case kBroadcast:
      case kTranspose:
      case kReshape:
      case kGather:
      case kMaterialize:
      case kShard:
      case kMark:
      case kIota:
      case kScan:
      case kScatter:
      case kPrint:
      case kPack:
      case kUnpack:
      case kCall:
      case kBlock:
      case kLoop:
      case kSwitch:
      case kPrimitive:
      case kApply:
        break;
    }
    return "";
  }

 private:
  const Shape& ShapeOf(ValueId value) const { return module_.type(value).shape; }
  const Shape& result() const { return ShapeOf(op_.result()); }
  bool IsOfBools() const { return module_.type(op_.result()).dtype == DType::kBool; }
  static bool Exceeds(Dim a, Dim b) { return a.is_static() && b.is_static() && a.size > b.size; }
  static bool Differs(Dim a, Dim b) { return Exceeds(a, b) || Exceeds(b, a); }

  std::optional<int64_t> Constant(ValueId value) const {
    const Tensor* tensor = module_.values[value].kind == ValueInfo::Kind::kConstant ? module_.tensor(value) : nullptr;
    return tensor != nullptr && !tensor->elided() ? std::optional(tensor->Integer(0)) : std::nullopt;
  }

  std::string Slice(const SliceOp& slice) const {
    for (size_t axis = 0; axis < result().size(); ++axis) {
      const int64_t stride = slice.strides[axis];
      const int64_t length = result()[axis].size;
      const int64_t extent = ShapeOf(slice.input)[axis].size;
      if (stride == 0) return "has a stride of 0";
      if (length <= 0 || extent < 0) continue;
      // In doubles, since the numbers may be anything.
      const double reach = static_cast<double>(length - 1) * static_cast<double>(stride);
      const auto holds = [&](double position) { return position >= 0 && position < static_cast<double>(extent); };
      const std::optional<int64_t> start = Constant(slice.starts[axis]);
      const bool fits = start ? holds(static_cast<double>(*start)) && holds(static_cast<double>(*start) + reach)
                              : holds(std::abs(reach));
      if (!fits) return absl::StrCat("reads outside its operand along axis ", axis);
    }
    return "";
  }

  // For a tensor of this shape that is placed in the result at these offsets.
  std::string Inside(const Shape& placed, std::span<const ValueId> offsets) const {
    for (size_t axis = 0; axis < placed.size(); ++axis) {
      const int64_t offset = Constant(offsets[axis]).value_or(0);
      const bool is_static = placed[axis].is_static() && result()[axis].is_static();
      if (offset < 0 || (is_static && offset > result()[axis].size - placed[axis].size)) {
        return absl::StrCat("writes outside its result along axis ", axis);
      }
    }
    return "";
  }

  std::string Concat(const ConcatOp& concat) const {
    int64_t total = 0;
    for (const ValueId part : concat.parts) {
      if (!ShapeOf(part)[concat.axis].is_static()) return "";
      total += ShapeOf(part)[concat.axis].size;
    }
    return result()[concat.axis] == total ? "" : absl::StrCat("has parts that add up to ", total);
  }

  std::string Slides(ValueId input, std::span<const Dim> taps, const Ints& strides, const Ints& dilations) const {
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (std::min(strides[axis], dilations[axis]) < 1 || std::max(strides[axis], dilations[axis]) > kLargestStep) {
        return absl::StrCat("needs strides and dilations from 1 to ", kLargestStep);
      }
      const Dim extent = ShapeOf(input)[axis + 1];
      if (taps[axis] == 0) return "has an empty window";
      if (!extent.is_static() || !taps[axis].is_static()) continue;
      const int64_t reach = (taps[axis].size - 1) * dilations[axis] + 1;
      const int64_t windows = std::max<int64_t>((extent.size - reach + strides[axis]) / strides[axis], 0);
      if (result()[axis + 1] != windows) {
        return absl::StrCat("has ", Count(windows, "window"), " along axis ", axis + 1);
      }
    }
    return "";
  }

  std::string Convolution(const ConvolutionOp& convolution) const {
    const Shape& filter = ShapeOf(convolution.filter);
    const Dim channels = ShapeOf(convolution.input).back();
    const Dim per_group = filter[filter.size() - 2];
    const int64_t groups = convolution.groups;
    const auto divides = [&](Dim extent) { return !extent.is_static() || extent.size % groups == 0; };
    if (!divides(channels) || !divides(filter.back()) ||
        (channels.is_static() && Differs(channels.size / groups, per_group))) {
      return "has a filter and groups that do not fit its channels";
    }
    return Slides(convolution.input, filter, convolution.strides, convolution.dilations);
  }

  std::string Composite(const CompositeOp& composite) const {
    if (!IsComposite(composite.name)) return absl::StrCat("names `", composite.name, "`, which fgc does not have");
    return IsFloat(module_.type(composite.input).dtype) ? "" : "takes only floats";
  }

  std::string Exchange(const Collective& collective) const {
    using enum Collective::Kind;
    using enum Collective::Phase;
    const auto is_too_large = [](int64_t number) { return number > limits::kDevices; };
    if (std::ranges::any_of(collective.group, is_too_large) || !CheckedProduct(collective.group)) {
      return "has too large a group";
    }
    if (collective.kind != kAllReduce && (collective.phase != kWhole || op_.operands.size() != 1)) {
      return "must be an all-reduce to have a phase or several operands";
    }
    if (op_.operands.empty() != (collective.phase == kWait) || op_.results.empty() != (collective.phase == kStart)) {
      return "has operands or results that do not fit its phase";
    }
    if (collective.phase != kWhole) return "";
    const auto fits = [&](ValueId operand, ValueId given) {
      Type type = module_.type(operand).Pattern();
      const bool is_dealt = collective.kind == kReduceScatter || collective.kind == kAllToAll;
      if (is_dealt && Differs(type.shape[0], collective.peers())) return false;
      if (collective.kind == kAllGather) type.shape.insert(type.shape.begin(), collective.peers());
      if (collective.kind == kReduceScatter) type.shape.erase(type.shape.begin());
      if (type.shape.empty()) type.shape = {1};
      return type == module_.type(given).Pattern();
    };
    return std::ranges::equal(op_.operands, op_.results, fits) ? "" : "has results that do not fit its operands";
  }

  const Module& module_;
  const Op& op_;
};

// Whether the value is a tensor, whose extents are numbers or i64 scalars that are known only at run time.
bool IsCoreValue(const Module& module, ValueId value) {
  const auto is_constant = [&](ValueId operand) { return module.values[operand].kind == ValueInfo::Kind::kConstant; };
  const auto is_extent = [&](Dim dim) {
    if (dim.is_static()) return true;
    if (!dim.value.valid() || module.type(dim.value) != Type{DType::kI64}) return false;
    const Op* maker = module.definition(dim.value);
    return maker == nullptr || !IsElementwise(maker->kind) || !std::ranges::all_of(maker->operands, is_constant);
  };
  return module.type(value).kind == Type::Kind::kTensor && std::ranges::all_of(module.type(value).shape, is_extent);
}

Checked<> RequireTensors(const Module& module) {
  const auto is_core = [&](ValueId value) { return IsCoreValue(module, value); };
  constexpr std::string_view kProblem =
      "has a value that is not a tensor with a number or a run-time i64[] for each extent";
  for (const Op& op : module.ops) {
    const std::span<const ValueId> operands = op.kind == kCall ? CallOp(op).arguments : op.operands;
    if (!std::ranges::all_of(operands, is_core) || !std::ranges::all_of(op.results, is_core)) {
      return Malformed(module, op, kProblem);
    }
  }
  for (const Region& region : module.regions) {
    if (!std::ranges::all_of(region.parameters, is_core)) {
      return Malformed(module, module.ops[region.ops.back()], absl::StrCat("ends a region that ", kProblem));
    }
  }
  for (const Function& function : module.functions) {
    const auto is_pattern = [](const Type& type) { return type.kind == Type::Kind::kTensor && type == type.Pattern(); };
    const auto binds_its_extents = [&](ValueId parameter) {
      return std::ranges::all_of(module.type(parameter).shape,
                                 [&](Dim dim) { return dim.is_static() || module.binds(parameter, dim); });
    };
    const Region& body = module.regions[function.body];
    if (!std::ranges::all_of(function.results, is_pattern) ||
        !std::ranges::all_of(body.parameters, binds_its_extents)) {
      return Malformed(module, module.ops[body.ops.back()],
                       "ends a function whose signature must have a number or a `?` for each extent");
    }
  }
  return {};
}

// Every `pack` and `unpack` of one name must have the same fields.
Checked<> RequireRecordsAgree(const Module& module) {
  const auto fields = [&](const Op& op) {
    std::vector<std::pair<DType, int>> types;
    for (const ValueId field : op.kind == kPack ? op.operands : op.results) {
      types.emplace_back(module.type(field).dtype, module.type(field).rank());
    }
    return types;
  };
  std::map<std::string, const Op*> first;
  for (const Op& op : module.ops) {
    if (op.kind != kPack && op.kind != kUnpack) continue;
    if (fields(*first.try_emplace(RecordLayout(op), &op).first->second) != fields(op)) {
      return Malformed(module, op, "has other fields than an earlier use of its record");
    }
  }
  return {};
}

// The entry returns only at its end and is never called. Its last parameters and results are its state, flattened.
Checked<> RequireEntry(const Module& module) {
  const Op& last = EntryReturn(module);
  if (last.kind != kReturn) return Malformed(module, last, "ends the entry, which must end in `return`");
  const Op* misplaced = nullptr;
  module.Walk(module.functions[Module::kEntry].body, [&](OpId id) {
    if (module.ops[id].kind == kReturn && &module.ops[id] != &last) misplaced = &module.ops[id];
  });
  if (misplaced != nullptr) return Malformed(module, *misplaced, "may leave the entry only at its end");
  for (const Op& op : module.ops) {
    if (op.kind == kCall && module.callee(op) == Module::kEntry) return Malformed(module, op, "cannot call the entry");
  }
  const NamedTensors& state = module.interface.state;
  const std::span<const ValueId> parameters = std::span(module.body(Module::kEntry).parameters).last(state.size());
  const std::span<const ValueId> next = std::span(last.operands).last(state.size());
  for (size_t i = 0; i < state.size(); ++i) {
    const Type flat{state[i].tensor.dtype(), {state[i].tensor.size()}};
    if (module.type(parameters[i]) != flat || module.type(next[i]) != flat) {
      return Malformed(module, last,
                       absl::StrCat("ends an entry that must take and give `$", state[i].name, "` as ", flat.Text()));
    }
  }
  return {};
}

// A precondition that forbids some ops.
struct Ban {
  Precondition precondition;
  bool (*applies)(const Module&, const Op&);
  std::string_view what;
  std::string_view help;
};

bool MixesDTypes(const Module& module, const Op& op) {
  if (op.kind == kConvolution) return IsHalf(module.type(op.result()).dtype);
  return op.kind == kContract && !ContractOp(op).is_block_scaled() &&
         std::ranges::any_of(op.operands,
                             [&](ValueId operand) { return module.type(operand).dtype != ContractOp(op).accumulator; });
}

constexpr auto kBans = std::to_array<Ban>({
    {kNoComposites, [](const Module&, const Op& op) { return op.kind == kComposite; }, "a composite",
     "run `expand-composites` first"},
    {kNoShardings, [](const Module&, const Op& op) { return op.kind == kShard || op.kind == kMark; },
     "a `shard` or a `mark` op", "run `partition` first"},
    {kNoBuckets,
     [](const Module&, const Op& op) {
       return op.kind == kCollective && (op.operands.size() != 1 || op.results.size() != 1);
     },
     "a collective that is a bucket already", "run it only once"},
    {kUnscheduled, [](const Module&, const Op& op) { return op.kind == kContract && ContractOp(op).panels; },
     "a contraction that has been lowered for a target", "run it before `lower-contractions`"},
    {kWidened, MixesDTypes, "a matmul or a convolution of halves or of mixed dtypes", "run `widen-halves` first"},
});

}  // namespace

Checked<> RequireWellFormed(const Module& module) {
  FGC_TRY(RequireTensors(module));
  FGC_TRY(RequireEntry(module));
  FGC_TRY(RequireRecordsAgree(module));
  for (const Op& op : module.ops) {
    if (const std::string problem = OpRules(module, op).Problem(); !problem.empty()) {
      return Malformed(module, op, problem);
    }
  }
  return {};
}

Checked<> RequirePreconditions(const PassInfo& pass, const Module& module) {
  const auto needs = [&](Precondition precondition) { return (pass.needs & precondition) != 0; };
  const auto refuse = [&](const Op& op, std::string_view problem, std::string_view help) -> Diagnostic {
    return Diagnostic{Code::kWrongUsage, absl::StrCat("the pass `", pass.name, "` ", problem)}
        .At(module.origin(op))
        .Help(std::string(help));
  };
  for (const Ban& ban : kBans) {
    for (const Op& op : module.ops) {
      if (needs(ban.precondition) && ban.applies(module, op)) {
        return refuse(op, absl::StrCat("cannot take ", ban.what), ban.help);
      }
    }
  }
  if (needs(kPrimitives) && !module.keeps_composites) {
    return refuse(EntryReturn(module), "needs to know each op's primitive",
                  "run it before `expand-composites`, on IR that was lowered with --keep-composites");
  }
  const std::span<const ValueId> results = UserResults(module);
  if (needs(kFloatResult) && (results.empty() || !IsFloat(module.type(results[0]).dtype))) {
    return refuse(EntryReturn(module), "needs a first result that is a float", "return the loss or the logits first");
  }
  if (needs(kScalarResult) && (results.size() != 1 || module.type(results[0]).rank() != 0)) {
    return refuse(EntryReturn(module), "needs one result, which is a scalar loss", "run `add-loss` first");
  }
  const auto is_static = [&](ValueId result) { return StaticSize(module.type(result).shape).has_value(); };
  if (needs(kNoInputs) && (!InputsOf(module).empty() || !std::ranges::all_of(results, is_static))) {
    return refuse(EntryReturn(module), "needs an entry with no inputs, and results of static shapes",
                  "give it a `prepare` module, which `--print-after fold-weights` shows");
  }
  if (needs(kElements) && !RequireElements(module).ok()) {
    return refuse(EntryReturn(module), "needs the elements of every tensor",
                  "write the text with -o, which keeps them, and run this before `partition` and `fold-weights`");
  }
  return {};
}

Checked<> RequireShardingsFit(const Module& module, const Mesh& mesh) {
  for (const Op& op : module.ops) {
    if (op.kind != kShard) continue;
    const ShardOp shard(op);
    const auto refuse = [&](const auto&... problem) -> Diagnostic {
      return Diagnostic{Code::kInvalidStrategy, absl::StrCat("`shard` ", problem...)}
          .At(module.origin(op))
          .Help("the mesh has one axis for each prime factor of --devices, numbered from 0");
    };
    std::set<int64_t> used;
    for (size_t axis = 0; axis < shard.to.size(); ++axis) {
      for (const int64_t mesh_axis : shard.to[axis]) {
        if (mesh_axis < 0 || mesh_axis >= mesh.axis_count()) {
          return refuse("names mesh axis ", mesh_axis, ", which a mesh of ", Count(mesh.devices(), "device"),
                        " does not have");
        }
        if (!used.insert(mesh_axis).second) return refuse("names mesh axis ", mesh_axis, " twice");
      }
      const int64_t slices = mesh.Count(shard.to[axis]);
      const Dim extent = module.type(shard.input).shape[axis];
      if (slices > 1 && (!extent.is_static() || extent.size % slices != 0)) {
        return refuse("cannot cut axis ", axis, " of ", module.type(shard.input).Text(), " into ", slices, " slices");
      }
    }
    const auto is_state = [&](const StateWeight& weight) {
      return weight.shaped == shard.input || weight.parameter == shard.input;
    };
    const bool is_weight = module.values[shard.input].kind == ValueInfo::Kind::kWeight;
    if (shard.stores && !is_weight && std::ranges::none_of(StateWeights(module), is_state)) {
      return Malformed(module, op, "has `stores`, but its operand is not a weight");
    }
  }
  return {};
}

Checked<> RequireElements(const Module& module, const std::set<std::string>& except_weights) {
  std::set<const Tensor*> exempt;
  for (const ValueId weight : module.weights) {
    if (except_weights.contains(module.values[weight].name)) exempt.insert(module.tensor(weight));
  }
  for (const NamedTensor& state : module.interface.state) {
    if (except_weights.contains(state.name)) exempt.insert(&state.tensor);
  }
  for (const Tensor* tensor : TensorsOf(module)) {
    if (!tensor->elided() || exempt.contains(tensor)) continue;
    if (!module.path.ends_with(".fg")) {
      return Diagnostic{Code::kMalformedFile,
                        absl::StrCat("the export leaves out the elements of a ", tensor->TypeText())}
          .InFile(module.path)
          .Help("give them with --weights; or have parameter servers make them, with `fgc train --servers`");
    }
    return Diagnostic{Code::kMalformedFile, absl::StrCat("the text leaves out the elements of a ", tensor->TypeText(),
                                                         ", so it cannot be run")}
        .InFile(module.path)
        .Help("write the text with `fgc show --ir -o FILE`, which keeps them");
  }
  return {};
}

std::vector<const Tensor*> TensorsOf(const Module& module) {
  std::vector<const Tensor*> tensors;
  for (const ValueInfo& value : module.values) tensors.push_back(value.literal.As<Tensor>());
  for (const NamedTensor& state : module.interface.state) tensors.push_back(&state.tensor);
  std::erase(tensors, nullptr);
  return tensors;
}

}  // namespace fgc
