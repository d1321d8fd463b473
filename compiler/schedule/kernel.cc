#include "compiler/schedule/kernel.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/base/limits.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/schedule/accesses.h"

namespace fgc {
namespace {

using enum Stage::Kind;

// These are the stages that AccessFinder::OfPoint describes.
bool StoresEachPointOnce(const Stage& stage) {
  return stage.kind == kMap || stage.kind == kReduce || stage.kind == kContract;
}

bool Multiplies(const Stage& stage) { return stage.kind == kContract || stage.kind == kAttention; }

// The points of the stage's loops, summed axes included.
std::optional<double> Points(const Module& module, const Stage& stage) {
  const Op& op = *module.definition(stage.domain());
  Shape shape = module.type(op.result()).shape;
  if (stage.kind == kReduce || stage.kind == kSort) shape = module.type(op.operands[0]).shape;
  if (stage.kind == kWrite) {
    shape = module.type(op.kind == OpKind::kScatter ? ScatterOp(op).rows : UpdateOp(op).patch).shape;
  }
  if (Multiplies(stage)) shape = LabelExtents(module, op);
  double points = 1;
  for (const Dim dim : shape) points *= static_cast<double>(dim.size);
  return StaticExtents(shape) ? std::optional(points) : std::nullopt;
}

// A rough estimate, for one core.
double Cycles(const Module& module, const Stage& stage, const Policy& policy) {
  constexpr double kTranscendental = 8;  // Its polynomial takes about this long. Two other ops run in each cycle.
  const double vectors = Points(module, stage).value_or(policy.guesses().stage_points) / policy.target().lanes;
  if (Multiplies(stage)) return vectors;  // Two multiply-adds a cycle at best, and one when each needs a load.
  double each = 1;
  for (const OpId id : stage.ops) {
    const OpKind kind = module.ops[id].kind;
    if (IsElementwise(kind)) each += IsTranscendental(kind) ? kTranscendental : 0.5;
  }
  return vectors * each;
}

}  // namespace

bool Kernel::multiplies() const {
  return std::ranges::any_of(parts, [](const Part& part) { return Multiplies(*part.stage); });
}

std::vector<ValueId> Kernel::Reads() const {
  std::set<ValueId> reads;
  for (const Part& part : parts) reads.insert(part.stage->reads.begin(), part.stage->reads.end());
  for (const Part& part : parts) {
    if (part.stage->kind == kWrite) {
      reads.insert(part.stage->root);
    } else {
      reads.erase(part.stage->root);
    }
  }
  return {reads.begin(), reads.end()};
}

std::vector<ValueId> Kernel::Writes() const {
  std::vector<ValueId> writes;
  for (const Part& part : parts) {
    if (!locals.contains(part.stage->root)) writes.push_back(part.stage->root);
  }
  return writes;
}

KernelGrower::KernelGrower(const Stages& stages, const Stage& first, const Policy& policy)
    : stages_(stages), policy_(policy), indexer_(stages.module()), members_{&first} {
  for (const auto& [rows, axes] : RowCandidates(first)) {
    RowPartition partition{rows};
    if (Extend(partition, first, axes)) partitions_.push_back(std::move(partition));
  }
}

// Each has its count of rows, and its axes.
std::vector<std::pair<Polynomial, Ints>> KernelGrower::RowCandidates(const Stage& stage) {
  std::vector<std::pair<Polynomial, Ints>> candidates;
  if (!StoresEachPointOnce(stage)) return candidates;
  for (const Ints& axes : policy_.RowAxesCandidates(stages_, stage, indexer_)) {
    candidates.emplace_back(Product(Pick(indexer_.Extents(stage.domain()), axes)), axes);
  }
  return candidates;
}

// A contraction that is cut along its own rows reads its second operand again for each.
int64_t KernelGrower::RereadBytes(const Stage& stage, const Ints& row_axes) const {
  if (stage.kind != kContract) return 0;
  const Op& op = *stages_.module().definition(stage.anchor);
  const Ints labels = ContractOp(op).rhs_labels;
  if (std::ranges::all_of(row_axes, [&](int64_t axis) { return std::ranges::count(labels, axis) > 0; })) return 0;
  const Type& type = stages_.module().type(ContractOp(op).rhs);
  return StaticSize(type.shape).value_or(limits::kElements) * ByteSize(type.dtype);
}

bool KernelGrower::Extend(RowPartition& partition, const Stage& stage, const Ints& row_axes) {
  partition.reread_bytes += RereadBytes(stage, row_axes);
  if (partition.reread_bytes > policy_.fusion_limits().reread_bytes) return false;
  AccessFinder finder(stages_, stage, indexer_);
  const Index extents = indexer_.Extents(stage.domain());
  const Polynomial row = indexer_.Variable(partition.rows);
  Index index = indexer_.Variables(extents);
  const Index position = indexer_.Delinearize(row, Pick(extents, row_axes));
  for (size_t i = 0; i < row_axes.size(); ++i) index[row_axes[i]] = position[i];
  const Accesses accesses = finder.OfPoint(index, indexer_.Variables(finder.Summed()));

  // An offset that moves by a row's size with each row, and is always in range, can only be inside that row.
  const auto in_row = [&](const Access& access, const Polynomial& size) {
    return !access.guarded && indexer_.Stride(access.offset, SymbolOf(row)) == size;
  };
  for (const Access& access : accesses.memory | std::views::drop(1)) {
    if (std::ranges::count(members_, access.storage, &Stage::root) == 0) continue;
    const auto size = partition.row_sizes.find(access.storage);
    if (size == partition.row_sizes.end() || !in_row(access, size->second)) return false;
  }
  // Rows of one element would leave nothing to vectorise, unless the stage sums along memory.
  const Polynomial size = Product(Pick(extents, OtherAxes(std::ssize(extents), row_axes)));
  const auto is_wide = [&](const Access& access) {
    const std::optional<Polynomial> stride = indexer_.Stride(access.offset, SymbolOf(row));
    return stride && stride != 0 && stride != 1;
  };
  const bool follows_sum =
      stage.kind == kMap && std::ranges::count(partition.row_sizes | std::views::values, Polynomial(1)) > 0;
  if (size == 1 && !follows_sum && (stage.kind == kMap || std::ranges::none_of(accesses.memory, is_wide))) return false;
  if (in_row(accesses.memory[0], size)) partition.row_sizes[stage.root] = size;
  for (const Access& access : accesses.memory | std::views::drop(1)) {
    const Polynomial stride = access.guarded ? 0 : indexer_.Stride(access.offset, SymbolOf(row)).value_or(0);
    Polynomial& known = partition.read_strides.try_emplace(access.storage, stride).first->second;
    if (known != stride) known = 0;
  }
  partition.parts.push_back({&stage, row_axes});
  return true;
}

bool KernelGrower::Feeds(const Stage& stage) const {
  return std::ranges::any_of(members_, [&](const Stage* member) { return stage.Reads(member->root); });
}

// Whether the stage would find a large operand in cache by joining.
bool KernelGrower::SharesReads(const Stage& stage) const {
  constexpr int64_t kLarge = 1 << 13;  // Elements.
  return IsOpen() && stage.kind != kContract && std::ranges::any_of(stage.reads, [&](ValueId read) {
           const auto stride = partitions_.back().read_strides.find(read);
           return stride != partitions_.back().read_strides.end() && stride->second != 0 &&
                  StaticSize(stages_.module().type(read).shape).value_or(kLarge) >= kLarge;
         });
}

// A root may take the memory of an operand of its own size if the stage reads that only at the element that it is
// about to store, no later stage reads it, and earlier ones read only the present row.
void KernelGrower::FindOverwritable(Kernel& kernel) {
  const Module& module = stages_.module();
  for (auto member = members_.begin(); member != members_.end(); ++member) {
    const Stage& stage = **member;
    if (kernel.locals.contains(stage.root) || !StoresEachPointOnce(stage)) continue;
    AccessFinder finder(stages_, stage, indexer_);
    const Index extents = indexer_.Extents(stage.domain());
    const Accesses accesses = finder.OfPoint(indexer_.Variables(extents), indexer_.Variables(finder.Summed()));
    for (const ValueId read : stage.reads) {
      const auto strays = [&](const Access& access) {
        return access.storage == read && access.offset != accesses.memory[0].offset;
      };
      const auto reads_it = [&](const Stage* other) { return other->Reads(read); };
      const bool is_operand =
          stage.kind == kContract && std::ranges::count(std::span(accesses.memory).last(2), read, &Access::storage) > 0;
      if (module.type(read).dtype != module.type(stage.root).dtype ||
          Product(indexer_.Extents(read)) != Product(extents) || is_operand ||
          std::ranges::any_of(accesses.memory, strays) || std::any_of(member + 1, members_.end(), reads_it) ||
          std::ranges::count(members_, read, &Stage::root) > 0) {
        continue;
      }
      RowPartition* partition = std::any_of(members_.begin(), member, reads_it) ? &partitions_.back() : nullptr;
      if (partition == nullptr || (partition->row_sizes.contains(stage.root) &&
                                   partition->read_strides[read] == partition->row_sizes[stage.root])) {
        kernel.overwritable.emplace_back(stage.root, read);
      }
    }
  }
}

bool KernelGrower::Dwarfs(const Stage& stage) const {
  constexpr double kFar = 4;
  return kFar * Cycles(stages_.module(), stage, policy_) < Cycles(stages_.module(), *members_.back(), policy_);
}

bool KernelGrower::TryAdd(const Stage& stage) {
  constexpr size_t kMostStages = 16;  // Bounds the code of one kernel, and the time to compile it.
  if (members_.size() == kMostStages || (!Feeds(stage) && !SharesReads(stage))) return false;
  std::vector<RowPartition> extended;
  for (const auto& [rows, axes] : RowCandidates(stage)) {
    const auto found = std::ranges::find(partitions_, rows, &RowPartition::rows);
    if (found == partitions_.end()) continue;
    RowPartition partition = *found;
    if (Extend(partition, stage, axes)) extended.push_back(std::move(partition));
  }
  if (extended.empty()) return false;
  partitions_ = std::move(extended);
  members_.push_back(&stage);
  return true;
}

// Takes the partition with the most rows, and keeps in scratch each root that only this kernel reads, while there is
// room.
Kernel KernelGrower::Finish(const std::vector<int>& readers) {
  const Module& module = stages_.module();
  const FusionLimits limits = policy_.fusion_limits();
  const auto is_short = [&](const auto& root) {
    return root.second.constant().value_or(limits.short_row) < limits.short_row;
  };
  constexpr int64_t kPlentyOfRows = 32;
  while (partitions_.size() > 1 && !partitions_.back().row_sizes.empty() &&
         std::ranges::all_of(partitions_.back().row_sizes, is_short) &&
         partitions_.end()[-2].rows.constant().value_or(kPlentyOfRows) >= kPlentyOfRows &&
         std::ranges::all_of(partitions_.end()[-2].row_sizes,
                             [](const auto& root) { return root.second.constant().has_value(); })) {
    partitions_.pop_back();
  }
  Kernel kernel{members_.size() == 1 ? std::vector<Kernel::Part>{{members_[0]}} : partitions_.back().parts};
  const bool contracts = std::ranges::count(members_, kContract, &Stage::kind) > 0;
  int64_t room = contracts ? limits.contraction_scratch_bytes : limits.scratch_bytes;
  for (const Stage* stage : members_) {
    kernel.cycles += Cycles(module, *stage, policy_);
    const auto reads_root = [&](const Stage* other) { return other->Reads(stage->root); };
    if (members_.size() == 1 || std::ranges::count_if(members_, reads_root) != readers[stage->root.index]) continue;
    const auto size = partitions_.back().row_sizes.find(stage->root);
    const int64_t elements = size != partitions_.back().row_sizes.end() ? size->second.constant().value_or(0) : 0;
    const int64_t bytes = elements * ByteSize(module.type(stage->root).dtype);
    if (bytes == 0 || bytes > room) continue;
    room -= bytes;
    kernel.locals[stage->root] = elements;
  }
  FindOverwritable(kernel);
  return kernel;
}

std::vector<std::pair<Polynomial, Polynomial>> DynamicBroadcasts(const Module& module, const Kernel& kernel,
                                                                 Indexer& indexer) {
  std::vector<std::pair<Polynomial, Polynomial>> pairs;
  for (const Kernel::Part& part : kernel.parts) {
    for (const OpId id : part.stage->ops) {
      if (module.ops[id].kind != OpKind::kBroadcast) continue;
      std::ranges::move(indexer.DynamicBroadcasts(module.ops[id]), std::back_inserter(pairs));
    }
  }
  return pairs;
}

int64_t Flops(const Module& module, const Kernel& kernel) {
  double flops = 0;
  for (const Kernel::Part& part : kernel.parts) {
    if (Multiplies(*part.stage)) flops += 2 * Points(module, *part.stage).value_or(0);
    if (part.stage->product.valid()) flops += 2 * Points(module, {kContract, part.stage->product}).value_or(0);
  }
  return Tensor::Scalar(DType::kI64, flops).Integer(0);
}

std::string Describe(const Module& module, const Kernel& kernel) {
  constexpr size_t kMostNames = 6;
  std::vector<std::string_view> names;
  for (const Kernel::Part& part : kernel.parts) {
    for (const OpId id : part.stage->ops | std::views::reverse) {
      const OpKind kind = module.ops[id].kind;
      if (!IsView(kind) && std::ranges::count(names, Name(kind)) == 0) names.push_back(Name(kind));
    }
  }
  if (names.empty()) names.emplace_back("copy");
  if (names.size() > kMostNames) {
    names.resize(kMostNames);
    names.back() = "...";
  }
  return absl::StrCat(absl::StrJoin(names, "+"), " ", module.type(kernel.parts.back().stage->root).Text());
}

const Op& PrincipalOp(const Module& module, const Kernel& kernel) {
  const Stage& stage =
      *std::ranges::max(kernel.parts, {}, [](const Kernel::Part& part) { return part.stage->kind; }).stage;
  return *module.definition(stage.domain());
}

}  // namespace fgc
