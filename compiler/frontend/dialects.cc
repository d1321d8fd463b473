#include "compiler/frontend/dialects.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/traits.h"

namespace fgc {
namespace {

constexpr auto kRenamed = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"ControlDepend", "UpdateState"},
    {"FastGelu", "FastGeLU"},
    {"GatherV2", "Gather"},
    {"Gelu", "GeLU"},
    {"MakeList", "make_list"},
    {"Pack", "Stack"},
    {"RealMakeTuple", "MakeTuple"},
    {"RealTupleGetItem", "TupleGetItem"},
    {"TensorAdd", "Add"},
    {"Unpack", "Unstack"},
    {"identity", "Identity"},
    {"make_tuple", "MakeTuple"},
    {"stop_gradient", "StopGradient"},
    {"switch", "Switch"},
    {"tuple_getitem", "TupleGetItem"},
    {"ScalarFloordiv", "ScalarFloorDiv"},
    {"bool_not", "BoolNot"},
    {"scalar_eq", "ScalarEq"},
    {"scalar_ge", "ScalarGe"},
    {"scalar_gt", "ScalarGt"},
    {"scalar_le", "ScalarLe"},
    {"scalar_lt", "ScalarLt"},
});

struct RenamedAttribute {
  std::string_view primitive;  // Or the start of its name.
  std::string_view old_name;
  std::string_view name;
};

constexpr auto kRenamedAttributes = std::to_array<RenamedAttribute>({
    {"", "data_format", "format"},
    {"Adaptive", "output_size", "size"},
    {"AvgPool", "ksize", "kernel_size"},
    {"AvgPool", "padding", "pad_mode"},
    {"Cast", "dst_type", "dtype"},
    {"CountNonZero", "dims", "axis"},
    {"FFTWithSize", "signal_sizes", "n"},
    {"LowerBound", "out_type", "dtype"},
    {"SplitV", "size_splits", "sizes"},
    {"SplitV", "split_dim", "axis"},
    {"UpperBound", "out_type", "dtype"},
    {"MaxPool", "ksize", "kernel_size"},
    {"MaxPool", "padding", "pad_mode"},
});

constexpr auto kBookkeeping = std::to_array<std::string_view>(
    {"input_names", "output_names", "side_effect_propagate", "is_load", "cust_aicpu", "SrcT", "DstT"});

// Div of two integers truncates in 2.0, as RealDiv still does, and is true division from 2.5. MindSpore's sources have
// the change in the course of 2.3, at first for Ascend alone. So the type that the file states for the quotient
// decides.
bool IsTruncatingDiv(const Module& module, const Op& op) {
  if (op.primitive != "Div") return false;
  const Type& quotient = module.values[op.result()].type;
  const bool is_tensor = quotient.kind == Type::Kind::kTensor || quotient.kind == Type::Kind::kUnranked;
  return (is_tensor && IsInteger(quotient.dtype)) || IsBefore(module.release, {2, 3});
}

// Renames the primitive and its attributes, and makes explicit what an older release meant by it.
void NormalisePrimitive(const Module& module, Op& op) {
  for (const auto& [old_name, name] : kRenamed) {
    if (op.primitive == old_name) op.primitive = name;
  }
  for (const auto& [primitive, old_name, name] : kRenamedAttributes) {
    const auto found = op.attributes.find(old_name);
    if (found == op.attributes.end() || !op.primitive.starts_with(primitive)) continue;
    op.attributes.emplace(name, std::move(op.attributes.extract(found).mapped()));
  }
  std::erase_if(op.attributes, [](const auto& entry) { return std::ranges::count(kBookkeeping, entry.first) > 0; });
  if (IsTruncatingDiv(module, op)) op.primitive = "RealDiv";
  // These gave 32-bit indices for as long as their options were attributes.
  const bool gives_indices =
      op.primitive == "ArgMaxWithValue" || op.primitive == "ArgMinWithValue" || op.primitive == "UniqueConsecutive";
  if (gives_indices && op.operands.size() == 1) op.attributes["index_type"] = {DType::kI32};
}

// The export takes a running sum of int32 to be int32, and so leaves out any cast back from int64.
void KeepDtypeOfRunningSum(Module& module, Op& op) {
  if (op.primitive != "CumsumExt" || op.operands.size() != 3) return;
  const auto& dtype = module.values[op.operands[2]];
  if (dtype.is_global() && dtype.literal == Literal{None{}} && module.type(op.result()).dtype == DType::kI32) {
    op.operands[2] = module.AddConstant({DType::kI32});
  }
}

// A generator writes to the items of a tuple, and only operands can be written.
void SpreadStateOfGenerator(const Module& module, Op& op) {
  if (op.primitive != "Generator" || op.operands.size() < 2) return;
  const Op* state = module.definition(op.operands[1]);
  if (state == nullptr || state->primitive != prim::kMakeTuple) return;
  op.operands.insert(op.operands.erase(op.operands.begin() + 1), state->operands.begin(), state->operands.end());
}

// HammingWindow numbers its dtypes in its own way.
void NameDtypeOfWindow(Op& op) {
  const auto dtype = op.attributes.find("dtype");
  if (op.primitive != "HammingWindow" || dtype == op.attributes.end()) return;
  const auto* number = dtype->second.As<int64_t>();
  if (number == nullptr) return;
  constexpr std::array kNumbered = {DType::kF32, DType::kF16, DType::kF64};
  dtype->second = {kNumbered[std::clamp<int64_t>(*number, 0, kNumbered.size() - 1)]};
}

// A gradient may sum over axes that are known only at run time, which would leave the rank unknown, and then reshape
// the sum. Keeping the axes gives the same elements, with a known rank.
void KeepAxesOfReshapedSums(Module& module) {
  std::vector<bool> used_whole(module.values.size());
  for (const Op& op : module.ops) {
    for (size_t i = op.primitive == prim::kReshape ? 1 : 0; i < op.operands.size(); ++i) {
      used_whole[op.operands[i].index] = true;
    }
  }
  for (Op& op : module.ops) {
    if (!HasTrait(op.primitive, PrimitiveTrait::kSum) || op.operands.size() < 2 || used_whole[op.result().index] ||
        module.values[op.operands[1]].is_global()) {
      continue;
    }
    if (op.operands.size() > 2) {
      op.operands[2] = module.AddConstant({true});
    } else {
      op.attributes["keep_dims"] = {true};
    }
    module.values[op.result()].type = Type::Unstated();
  }
}

// A read of Ascend's overflow flag waits for the gradients through a Depend. fgc has no such flag, so the gradients
// become an operand of the read, which tests them itself.
void WatchGradients(const Module& module, Op& read) {
  const Op* wait = read.operands.size() == 1 ? module.definition(read.operands[0]) : nullptr;
  if (wait != nullptr && wait->primitive == prim::kDepend && wait->operands.size() == 2) {
    read.operands.push_back(wait->operands[1]);
  }
}

// Some operators write their first operand without an effect token: the older read of that flag, and those by which a
// gradient fills in a fresh tensor. The graph then uses the operand through a Depend, which this points at the
// operator's result instead.
void FollowWritesWithoutTokens(Module& module) {
  for (Op& op : module.ops) {
    if (op.primitive == "NPUGetFloatStatusV2") WatchGradients(module, op);
    if (op.primitive != prim::kDepend || op.operands.size() != 2 || module.definition(op.operands[1]) == nullptr) {
      continue;
    }
    Op& write = module.ops[module.values[op.operands[1]].op];
    const bool reads_flag = write.primitive == "NPUGetFloatStatus";
    if (!reads_flag && !HasTrait(write.primitive, PrimitiveTrait::kMintInPlace)) continue;
    if (write.operands.empty() || write.operands[0] != op.operands[0]) continue;
    if (reads_flag) WatchGradients(module, write);
    op.operands[0] = op.operands[1];
  }
}

// `mint`'s batch norm is given its running statistics as loaded values, and has no token, yet in training it updates
// them. This gives it the weights themselves, and the token of their loads.
void PassStatisticsByReference(Module& module) {
  using batch_norm::kIsTraining, batch_norm::kMean, batch_norm::kVariance;
  constexpr size_t kOperands = 8;
  for (Op& op : module.ops) {
    if (op.primitive != "BatchNormExt" || op.operands.size() != kOperands ||
        module.values[op.operands[kIsTraining]].literal != Literal{true}) {
      continue;
    }
    const Op* mean = DefiningLoad(module, op.operands[kMean]);
    const Op* variance = DefiningLoad(module, op.operands[kVariance]);
    if (mean == nullptr || variance == nullptr || mean->operands.size() != 2 || variance->operands.size() != 2) {
      continue;
    }
    op.operands[kMean] = mean->operands[0];
    op.operands[kVariance] = variance->operands[0];
    op.operands.push_back(variance->operands[1]);
  }
}

// SparseApplyRMSProp is exported in the same way: with its three weights loaded, and no token.
void PassWeightsByReference(const Module& module, Op& op) {
  constexpr size_t kWeights = 3;
  constexpr size_t kOperands = 6;
  if (op.primitive != "SparseApplyRMSProp" || op.operands.size() != kOperands) return;
  for (size_t i = 0; i < kWeights; ++i) {
    const Op* load = DefiningLoad(module, op.operands[i]);
    if (load == nullptr || load->operands.size() != 2) return;
    op.operands[i] = load->operands[0];
    if (i == 0) op.operands.push_back(load->operands[1]);
  }
}

}  // namespace

bool IsBefore(std::string_view release, std::pair<int, int> bound) {
  const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(release, '.');
  std::pair<int, int> version;
  return absl::SimpleAtoi(parts.first, &version.first) && absl::SimpleAtoi(parts.second, &version.second) &&
         version < bound;
}

void NormaliseModule(Module& module) {
  for (Op& op : module.ops) {
    NormalisePrimitive(module, op);
    KeepDtypeOfRunningSum(module, op);
    SpreadStateOfGenerator(module, op);
    NameDtypeOfWindow(op);
    PassWeightsByReference(module, op);
  }
  KeepAxesOfReshapedSums(module);
  FollowWritesWithoutTokens(module);
  PassStatisticsByReference(module);
}

}  // namespace fgc
