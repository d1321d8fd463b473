#include "backends/cuda/control.h"

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "backends/cuda/support/device.h"
#include "backends/native/function_writer.h"
#include "compiler/ir/core_ops.h"
#include "compiler/schedule/gpu/library.h"

namespace fgc::cuda {
namespace {

using loops::Expr;

constexpr int64_t kWordBytes = 8;

Expr AsWord(const Expr& pointer) { return loops::Reinterpret(pointer, {}); }

// FgcGemm::precision, for one of the target's library units.
int64_t PrecisionOf(const MatrixUnit& unit) {
  const std::map<std::string_view, int64_t> precisions{{"FGC_OF_F32", FGC_OF_F32},
                                                       {"FGC_OF_TF32", FGC_OF_TF32},
                                                       {"FGC_OF_F16", FGC_OF_F16},
                                                       {"FGC_OF_BF16", FGC_OF_BF16}};
  return precisions.at(unit.spelling);
}

class ControlWriter : public native::FunctionWriter {
 public:
  ControlWriter(const FunctionPlan& function, const Context& context)
      : FunctionWriter(context.plan, function, context.info), launches_(*function.launches), context_(context) {}

  loops::Function Run() {
    return Write(function().arena_bytes + launches_.table_words() * kWordBytes, [&] {
      for (const auto& action : launches_.actions) std::visit([&](const auto& chosen) { Perform(chosen); }, action);
    });
  }

 private:
  Expr WeightMemory(int64_t number) override {
    return loops::Call("fgc_device_weight", loops::kBytes, {thread(), number});
  }
  Expr RecordMemory(const Expr& bytes) override {
    return loops::Call("fgc_device_allocate", loops::kBytes, {thread(), bytes});
  }
  Expr PrintedMemory(ValueId value) override {
    return loops::Call("fgc_device_download", loops::kBytes, {thread(), DataOf(value), Bytes(value)});
  }
  void Copy(const Expr& to, const Expr& from, ValueId value) override {
    writer().Do("fgc_device_copy", {thread(), to, from, Bytes(value)});
  }

  // The table follows the function's buffers.
  Expr TableWord(int64_t word) {
    return loops::PointerTo(loops::Address(arena(), function().arena_bytes + word * kWordBytes), DType::kI64);
  }

  Expr Words(const std::vector<Expr>& values) {
    Expr words = writer().Array(DType::kI64, std::ssize(values), "words");
    for (int64_t i = 0; i < std::ssize(values); ++i) writer().Assign(loops::Load(loops::Address(words, i)), values[i]);
    return words;
  }

  Expr AddressOf(const EntryArgument& argument) {
    switch (argument.kind) {
      case EntryArgument::Kind::kTensor:
        return AsWord(Pointer(argument.value));
      case EntryArgument::Kind::kBuffer:
        return AsWord(BufferPointer(static_cast<int>(argument.number), DType::kU8));
      case EntryArgument::Kind::kTable:
        return AsWord(TableWord(0));
      case EntryArgument::Kind::kStatus:
        return AsWord(loops::Call("fgc_device_status", loops::kBytes, {thread()}));
      case EntryArgument::Kind::kWorkspace:
        return AsWord(workspaces_.at(argument.number));
      case EntryArgument::Kind::kScalar:
        break;
    }
    if (const auto word = launches_.table.find(argument.value); word != launches_.table.end()) {
      return AsWord(TableWord(word->second));
    }
    const Expr word = Words({0});
    writer().Assign(loops::Load(loops::PointerTo(word, module().type(argument.value).dtype)), Scalar(argument.value));
    return loops::Call("fgc_device_stage", {}, {thread(), loops::Load(word)});
  }

  // The host has kernels only inside launches.
  void EmitKernelCall(const Kernel& /*kernel*/) override {}

  // The words are an FgcGemm.
  void EmitLibraryCall(const Kernel& kernel, const gpu::LibrarySchedule& schedule) {
    const Stage& stage = *kernel.parts[0].stage;
    const gpu::LibraryCall call = gpu::FindLibraryCall(stages(), stage, elements().indexer()).value();
    const gpu::Matrices& matrices = call.matrices;
    const bool rounds = schedule.stores_root && IsHalf(module().type(stage.root).dtype);
    std::vector<Expr> words{PrecisionOf(schedule.unit), rounds ? PrecisionOf(schedule.unit) : int64_t{FGC_OF_F32}};
    for (const Polynomial& extent : {matrices.batches, matrices.rows, matrices.columns, matrices.depth}) {
      words.push_back(elements().Number(extent));
    }
    const auto add = [&](const gpu::StridedMatrices& strided, const Expr& address) {
      words.insert(words.end(), {AsWord(address), elements().Number(strided.batch_stride),
                                 elements().Number(strided.line_stride), strided.by_columns ? 1 : 0});
    };
    for (const gpu::StridedMatrices& operand : call.operands) {
      add(operand, elements().AddressOf(operand.storage, operand.start));
    }
    if (schedule.stores_root) {
      add(*call.root, elements().AddressOf(stage.root, call.root->start));
    } else {
      add({.batch_stride = matrices.rows * matrices.columns, .line_stride = matrices.columns},
          workspaces_.at(kernel.id));
    }
    writer().Do("fgc_device_multiply", {thread(), Words(words)});
  }

  // NCCL's peers first meet through an all-gather of the host's. This gives the number of the one for this group.
  int64_t Meeting(const Ints& group) {
    std::vector<native::ProgramInfo::Exchange>& known = info().exchanges;
    const int64_t position =
        std::ranges::find(known, group, [](const auto& exchange) { return exchange.collective.group; }) - known.begin();
    if (position == std::ssize(known)) {
      known.push_back({{Collective::Kind::kAllGather, group}, {{DType::kU8, Shape(1)}}, {{DType::kU8, Shape(2)}}});
    }
    return position;
  }

  // By NCCL. The words are an FgcCollective, and then three for each tensor.
  Expr Exchange(const Op& op) override {
    using enum DType;
    const Collective collective = CollectiveOp(op).collective;
    const DType dtype = collective.reduces() ? module().type(op.result()).dtype : kU8;
    const auto place = [](auto item, std::initializer_list<decltype(item)> list) {
      return std::ranges::find(list, item) - list.begin();
    };
    std::vector<Expr> words{static_cast<int64_t>(collective.kind),
                            place(dtype, {kI8, kU8, kI32, kU32, kI64, kU64, kF32, kF64}),
                            place(collective.combiner, {OpKind::kAdd, OpKind::kMul, OpKind::kMax, OpKind::kMin}),
                            collective.peers(),
                            Meeting(collective.group),
                            std::ssize(op.operands)};
    const int64_t parts =
        collective.kind == Collective::Kind::kReduceScatter || collective.kind == Collective::Kind::kAllToAll
            ? collective.peers()
            : 1;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      words.insert(words.end(), {AsWord(DataOf(op.operands[i])), AsWord(DataOf(op.results[i])),
                                 Bytes(op.operands[i]) / (parts * ByteSize(dtype))});
    }
    return loops::Call("fgc_device_exchange", {kBool}, {thread(), Words(words)});
  }

  void EmitLaunch(const Launch& launch, const Pass& pass, size_t profiled) {
    if (launch.steps.empty()) return;
    const Entry entry = EmitEntry(launch, pass, function(), context_, *this);
    if (context_.profile) {
      std::string& functions = info().kernels[profiled].functions;
      absl::StrAppend(&functions, functions.empty() ? "" : " ", entry.name);
    }
    std::vector<Expr> words{AsWord(Expr({.kind = Expr::Kind::kVariable, .type = loops::kBytes, .name = entry.name})),
                            entry.blocks, entry.shared_bytes};
    for (const EntryArgument& argument : entry.arguments) words.push_back(AddressOf(argument));
    if (entry.arguments.empty()) words.emplace_back(0);
    writer().Do("fgc_device_launch", {thread(), Words(words), std::ssize(words)});
  }

  // A launch is named after its longest kernel.
  KernelTime FactsOf(const Launch& launch) {
    const Kernel& longest =
        std::ranges::max_element(launch.steps, {}, [](const PlanStep& step) { return step.kernel.cycles; })->kernel;
    KernelTime facts = longest.parts.empty() ? KernelTime{"scalars"} : native::FactsOf(module(), longest);
    const int64_t kernels = std::ranges::count(launch.steps, PlanStep::Kind::kKernel, &PlanStep::kind);
    if (kernels > 1) absl::StrAppend(&facts.description, " and ", kernels - 1, " more");
    facts.flops = 0;
    for (const PlanStep& step : launch.steps) facts.flops += launch.exits.empty() ? Flops(module(), step.kernel) : 0;
    return facts;
  }

  // Gives each kernel that needs one its part of the workspace.
  void ShareWorkspace(const Launch& launch, const Pass& pass) {
    constexpr int64_t kAlignment = 256;
    Expr bytes = 0;
    workspaces_.clear();
    for (const PlanStep& step : launch.steps) {
      const Polynomial own =
          gpu::WorkspaceBytes(stages(), *step.kernel.parts[0].stage,
                              pass.PartsInWorkspace(pass.ScheduleOf(plan(), step.kernel)), elements().indexer());
      workspaces_[step.kernel.id] =
          std::exchange(bytes, bytes + CeilDivide(elements().Number(own), kAlignment) * kAlignment);
    }
    if (workspaces_.empty()) return;
    const Expr start = writer().Let(loops::Call("fgc_device_workspace", loops::kBytes, {thread(), bytes}), "workspace");
    for (auto& [kernel, offset] : workspaces_) offset = loops::Address(start, offset);
  }

  // Calls cuBLAS, launches the kernels that it does not take, and then finishes those that left sums in the workspace.
  void EmitPasses(const Launch& launch, Pass pass, size_t profiled) {
    const auto only = [&](absl::FunctionRef<bool(const gpu::KernelSchedule&)> keeps, bool keeps_others) {
      Launch some = launch;
      std::erase_if(some.steps, [&](const PlanStep& step) {
        return !(step.kind == PlanStep::Kind::kKernel ? keeps(pass.ScheduleOf(plan(), step.kernel)) : keeps_others);
      });
      return some;
    };
    const Launch finished = only([&](const auto& schedule) { return pass.PartsInWorkspace(schedule) > 0; }, false);
    ShareWorkspace(finished, pass);
    if (context_.profile) writer().Do("fgc_device_start_timing", {thread()});
    for (const PlanStep& step : only([&](const auto& schedule) { return pass.CallsLibrary(schedule); }, false).steps) {
      EmitLibraryCall(step.kernel, *pass.ScheduleOf(plan(), step.kernel).library);
    }
    EmitLaunch(only([&](const auto& schedule) { return !pass.CallsLibrary(schedule); }, true), pass, profiled);
    pass.is_finishing = true;
    EmitLaunch(finished, pass, profiled);
    if (context_.profile) writer().Do("fgc_device_stop_timing", {thread(), static_cast<int64_t>(profiled)});
  }

  Expr SizeOf(const std::set<ValueId>& scalars) {
    Expr size = 1;
    for (const ValueId scalar : scalars) size = size * Scalar(scalar);
    return size;
  }

  // The last class whose bounds the launch reaches, of those up to `last`. The profile has an entry for each.
  void EmitClasses(const Launch& launch, size_t last, size_t first_profiled) {
    const auto reaches = [&](const std::set<ValueId>& scalars, int64_t least) {
      return least == 0 ? loops::True() : loops::Less(least - 1, SizeOf(scalars));
    };
    const bool may_call_library = std::ranges::any_of(launch.steps, [&](const PlanStep& step) {
      return step.kind == PlanStep::Kind::kKernel && Pass{last}.ScheduleOf(plan(), step.kernel).library;
    });
    const auto emit = [&] {
      writer().If(
          may_call_library ? loops::Call("fgc_device_has_library", {DType::kBool}, {thread()}) : loops::False(),
          [&] { EmitPasses(launch, {last, true}, first_profiled + last); },
          [&] { EmitPasses(launch, {last, false}, first_profiled + last); });
    };
    const auto [results, terms] = launch.classes[last];
    writer().If(reaches(launch.sized_by.of_results, results) & reaches(launch.sized_by.of_terms, terms), emit,
                [&] { EmitClasses(launch, last - 1, first_profiled); });
  }

  void Perform(const Launch& launch) {
    const KernelTime facts = FactsOf(launch);
    writer().Comment(absl::StrCat(facts.layer, facts.layer.empty() ? "" : ": ", facts.description));
    for (const PlanStep& step : launch.steps) {
      for (const ValueId value : step.kernel.Writes()) MakeRoom(function().buffer_of.at(value), value);
    }
    const size_t first_profiled = info().kernels.size();
    if (context_.profile) info().kernels.resize(first_profiled + launch.classes.size(), facts);
    writer().Scope([&] { EmitClasses(launch, launch.classes.size() - 1, first_profiled); });
  }

  // One copy brings all the wanted words of the table, from the first to the last.
  void Perform(const Fetch& fetch) {
    Ints wanted = fetch.exits.size() > 1 ? Ints{0} : Ints{};
    for (const ValueId scalar : fetch.scalars) wanted.push_back(launches_.table.at(scalar));
    if (!wanted.empty()) {
      const auto [first, last] = std::ranges::minmax(wanted);
      const Expr words = writer().Let(
          loops::Call("fgc_device_fetch", loops::kWords, {thread(), TableWord(first), last - first + 1}), "fetched");
      writer().If(loops::Equal(AsWord(words), 0),
                  [&] { writer().Return(loops::Constant(Tensor::IntegerScalar(DType::kI32, FGC_DEVICE_FAULT))); });
      for (const ValueId scalar : fetch.scalars) {
        const Expr word = loops::Address(words, launches_.table.at(scalar) - first);
        writer().Assign(Scalar(scalar), loops::Load(loops::PointerTo(word, module().type(scalar).dtype)));
      }
      for (int64_t exit = 1; exit < std::ssize(fetch.exits); ++exit) {
        writer().If(loops::Equal(loops::Load(words), exit), [&] { writer().Goto(fetch.exits[exit]); });
      }
    }
    if (!fetch.exits.empty()) writer().Goto(fetch.exits[0]);
  }

  // The runtime replays a run of launches that it has seen before, so in a loop it ends them between iterations.
  void Perform(const PlanStep& step) {
    if (step.kind == PlanStep::Kind::kJump && step.op != nullptr) writer().Do("fgc_device_end_iteration", {thread()});
    Emit(step);
  }

  const LaunchPlan& launches_;
  const Context& context_;
  std::map<size_t, Expr> workspaces_;  // Of the present launch, by Kernel::id.
};

}  // namespace

void EmitControl(const FunctionPlan& function, const Context& context) {
  context.functions.AddControl(native::FunctionName(function.function), ControlWriter(function, context).Run());
}

}  // namespace fgc::cuda
