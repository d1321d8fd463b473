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

// The points of the stage's loops, summed axes included.
std::optional<double> Points(const Module& module, const Stage& stage) {
  const Op& op = *module.definition(stage.domain());
  Shape shape = module.type(op.result()).shape;
  if (stage.kind == kReduce || stage.kind == kSort) shape = module.type(op.operands[0]).shape;
  if (stage.kind == kWrite) {
    shape = module.type(op.kind == OpKind::kScatter ? ScatterOp(op).rows : UpdateOp(op).patch).shape;
  }
  if (stage.kind == kContract) shape = LabelExtents(module, op);
  double points = 1;
  for (const Dim dim : shape) points *= static_cast<double>(dim.size);
  return StaticExtents(shape) ? std::optional(points) : std::nullopt;
}

// Roughly, on one core.
double Cycles(const Module& module, const Stage& stage, const Target& target) {
  constexpr double kOpenExtents = 1e9;
  constexpr double kTranscendental = 8;
  const double vectors = Points(module, stage).value_or(kOpenExtents) / target.lanes;
  if (stage.kind == kContract) return vectors;  // Two multiply-adds a cycle at best, and one when each needs a load.
  double each = 1;
  for (const OpId id : stage.ops) {
    const OpKind kind = module.ops[id].kind;
    if (IsElementwise(kind)) each += IsTranscendental(kind) ? kTranscendental : 0.5;
  }
  return vectors * each;
}

}  // namespace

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

KernelGrower::KernelGrower(const Stages& stages, const Stage& first, const Target& target)
    : stages_(stages), target_(target), indexer_(stages.module()), members_{&first} {
  for (const auto& [rows, axes] : RowCuts(first)) {
    Choice choice{rows};
    if (Extend(choice, first, axes)) choices_.push_back(std::move(choice));
  }
}

// The leading axes of a stage can be rows. So can the batch axes of a contraction, wherever they are.
std::vector<std::pair<Polynomial, Ints>> KernelGrower::RowCuts(const Stage& stage) {
  constexpr int64_t kFewestRows = 8;  // Rows are also the units that threads share.
  constexpr int64_t kFewestTiledRows = 16;
  constexpr int64_t kShortRow = 1 << 13;  // Elements.
  if (!StoresEachPointOnce(stage)) return {};
  if (target_.device) return DeviceRowCuts(stage);
  const Index extents = indexer_.Extents(stage.domain());
  std::vector<std::pair<Polynomial, Ints>> cuts;
  const auto add_prefixes = [&](const Ints& eligible, absl::FunctionRef<bool(const Ints&)> suits) {
    Ints axes;
    for (const int64_t axis : eligible) {
      axes.push_back(axis);
      const Polynomial rows = Product(Pick(extents, axes));
      // An open count may turn out to be 1, which matters if that leaves one thread much to do.
      const bool is_short = Multiple(Product(Pick(extents, OtherAxes(std::ssize(extents), axes)))) <= kShortRow;
      if (extents[axis] != 1 && (Multiple(rows) >= kFewestRows || (!rows.constant() && is_short)) && suits(axes)) {
        cuts.emplace_back(rows, axes);
      }
    }
  };
  if (stage.kind != kContract) {
    add_prefixes(Axes(std::ssize(extents)), [](const Ints&) { return true; });
    return cuts;
  }
  const Op& op = *stages_.module().definition(stage.anchor);
  const LabelRoles roles = Roles(stages_.module(), op);
  add_prefixes(Axes(std::ssize(extents) - 1), [&](const Ints& axes) {
    Ints left = roles.rows;
    std::erase_if(left, [&](int64_t axis) { return axis <= axes.back(); });
    return left.size() < roles.rows.size() && Product(Pick(extents, left)).constant().value_or(0) >= kFewestTiledRows;
  });
  add_prefixes(roles.batch, [](const Ints&) { return true; });
  return cuts;
}

// A block takes a few whole rows, so they must be short or many. A product joins only if each matrix of a batch has a
// second operand of its own, as in attention: one that all rows share is better cut along its columns too.
std::vector<std::pair<Polynomial, Ints>> KernelGrower::DeviceRowCuts(const Stage& stage) {
  constexpr int64_t kShortRow = 1 << 14;  // Points.
  const Index extents = indexer_.Extents(stage.domain());
  const Polynomial points = Product(extents) * Product(AccessFinder(stages_, stage, indexer_).Summed());
  std::vector<Ints> choices;
  if (stage.kind != kContract) {
    for (const int64_t last : Axes(std::ssize(extents))) choices.push_back(Axes(last + 1));
  } else if (const Op& op = *stages_.module().definition(stage.anchor); !stages_.WalksOperands(op)) {
    const LabelRoles roles = Roles(stages_.module(), op);
    if (roles.rows.size() == 1 && !roles.batch.empty()) {
      choices = {AxesOfLabels(Axes(std::ssize(extents)), {roles.batch, roles.rows})};
    }
  }
  std::vector<std::pair<Polynomial, Ints>> cuts;
  for (const Ints& axes : choices) {
    const Polynomial rows = Product(Pick(extents, axes));
    const bool is_short = stage.kind == kContract || Multiple(points) <= kShortRow * Multiple(rows);
    if (extents[axes.back()] != 1 && (is_short || Multiple(rows) >= target_.device->multiprocessors)) {
      cuts.emplace_back(rows, axes);
    }
  }
  return cuts;
}

// For one row. On the host, scratch that outgrows L2 still beats a whole tensor. A block that multiplies takes at least
// four rows, and needs room for its tiles.
int64_t KernelGrower::ScratchBytes() const {
  if (!target_.device) return int64_t{1} << 20;
  return target_.device->shared_bytes * 2 / 3 / (std::ranges::count(members_, kContract, &Stage::kind) > 0 ? 4 : 1);
}

// A contraction that is cut along its own rows reads its second operand again for each.
int64_t KernelGrower::SharedOperandBytes(const Stage& stage, const Ints& row_axes) const {
  if (stage.kind != kContract || target_.device) return 0;
  const Op& op = *stages_.module().definition(stage.anchor);
  const Ints labels = ContractOp(op).rhs_labels;
  if (std::ranges::all_of(row_axes, [&](int64_t axis) { return std::ranges::count(labels, axis) > 0; })) return 0;
  const Type& type = stages_.module().type(ContractOp(op).rhs);
  return StaticSize(type.shape).value_or(limits::kElements) * ByteSize(type.dtype);
}

bool KernelGrower::Extend(Choice& choice, const Stage& stage, const Ints& row_axes) {
  choice.shared_bytes += SharedOperandBytes(stage, row_axes);
  if (choice.shared_bytes > target_.l2_bytes * 3 / 8) return false;
  AccessFinder finder(stages_, stage, indexer_);
  const Index extents = indexer_.Extents(stage.domain());
  const Polynomial row = indexer_.Variable(choice.rows);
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
    const auto size = choice.row_sizes.find(access.storage);
    if (size == choice.row_sizes.end() || !in_row(access, size->second)) return false;
  }
  // Rows of one element would leave nothing to vectorise, unless the stage sums along memory.
  const Polynomial size = Product(Pick(extents, OtherAxes(std::ssize(extents), row_axes)));
  const auto is_wide = [&](const Access& access) {
    const std::optional<Polynomial> stride = indexer_.Stride(access.offset, SymbolOf(row));
    return stride && stride != 0 && stride != 1;
  };
  const bool follows_sum =
      stage.kind == kMap && std::ranges::count(choice.row_sizes | std::views::values, Polynomial(1)) > 0;
  if (size == 1 && !follows_sum && (stage.kind == kMap || std::ranges::none_of(accesses.memory, is_wide))) return false;
  if (in_row(accesses.memory[0], size)) choice.row_sizes[stage.root] = size;
  for (const Access& access : accesses.memory | std::views::drop(1)) {
    const Polynomial stride = access.guarded ? 0 : indexer_.Stride(access.offset, SymbolOf(row)).value_or(0);
    Polynomial& known = choice.read_strides.try_emplace(access.storage, stride).first->second;
    if (known != stride) known = 0;
  }
  choice.parts.push_back({&stage, row_axes});
  return true;
}

bool KernelGrower::Feeds(const Stage& stage) const {
  return std::ranges::any_of(members_, [&](const Stage* member) { return stage.Reads(member->root); });
}

// Whether the stage would find a large operand in cache by joining.
bool KernelGrower::SharesReads(const Stage& stage) const {
  constexpr int64_t kLarge = 1 << 13;  // Elements.
  return IsOpen() && stage.kind != kContract && std::ranges::any_of(stage.reads, [&](ValueId read) {
           const auto stride = choices_.back().read_strides.find(read);
           return stride != choices_.back().read_strides.end() && stride->second != 0 &&
                  StaticSize(stages_.module().type(read).shape).value_or(kLarge) >= kLarge;
         });
}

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
      Choice* choice = std::any_of(members_.begin(), member, reads_it) ? &choices_.back() : nullptr;
      if (choice == nullptr ||
          (choice->row_sizes.contains(stage.root) && choice->read_strides[read] == choice->row_sizes[stage.root])) {
        kernel.overwritable.emplace_back(stage.root, read);
      }
    }
  }
}

bool KernelGrower::Dwarfs(const Stage& stage) const {
  constexpr double kFar = 4;
  return kFar * Cycles(stages_.module(), stage, target_) < Cycles(stages_.module(), *members_.back(), target_);
}

bool KernelGrower::TryAdd(const Stage& stage) {
  constexpr size_t kMostStages = 16;
  if (members_.size() == kMostStages || (!Feeds(stage) && !SharesReads(stage))) return false;
  std::vector<Choice> extended;
  for (const auto& [rows, axes] : RowCuts(stage)) {
    const auto found = std::ranges::find(choices_, rows, &Choice::rows);
    if (found == choices_.end()) continue;
    Choice choice = *found;
    if (Extend(choice, stage, axes)) extended.push_back(std::move(choice));
  }
  if (extended.empty()) return false;
  choices_ = std::move(extended);
  members_.push_back(&stage);
  return true;
}

Kernel KernelGrower::Finish(const std::vector<int>& readers) {
  // Less than this does not repay two barriers and moving the data between cores.
  constexpr double kFewestParallelCycles = 4000;
  // A shorter kernel gains more from finding its own share in its own cache again.
  constexpr double kFewestBalancedCycles = 70'000;

  const Module& module = stages_.module();
  Kernel kernel{members_.size() == 1 ? std::vector<Kernel::Part>{{members_[0]}} : choices_.back().parts};
  double& cycles = kernel.cycles;
  int64_t room = ScratchBytes();
  for (const Stage* stage : members_) {
    cycles += Cycles(module, *stage, target_);
    const auto reads_root = [&](const Stage* other) { return other->Reads(stage->root); };
    if (members_.size() == 1 || std::ranges::count_if(members_, reads_root) != readers[stage->root.index]) continue;
    const auto size = choices_.back().row_sizes.find(stage->root);
    const int64_t elements = size != choices_.back().row_sizes.end() ? size->second.constant().value_or(0) : 0;
    const int64_t bytes = elements * ByteSize(module.type(stage->root).dtype);
    if (bytes == 0 || bytes > room) continue;
    room -= bytes;
    kernel.locals[stage->root] = elements;
  }
  // Later rows of a scatter overwrite earlier ones, so it keeps its order.
  kernel.parallel = cycles >= kFewestParallelCycles && module.definition(members_[0]->root)->kind != OpKind::kScatter &&
                    module.type(members_[0]->root).rank() > 0;
  kernel.parallel |= target_.device.has_value();
  kernel.balanced = cycles >= kFewestBalancedCycles;
  FindOverwritable(kernel);
  return kernel;
}

int64_t Flops(const Module& module, const Kernel& kernel) {
  double flops = 0;
  for (const Kernel::Part& part : kernel.parts) {
    if (part.stage->kind == kContract) flops += 2 * Points(module, *part.stage).value_or(0);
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
