#include "backends/cuda/entries.h"

#include <algorithm>
#include <map>
#include <set>

#include "backends/native/step_writer.h"

namespace fgc::cuda {
namespace {

using enum EntryArgument::Kind;

// Every thread keeps its own copy of each scalar and takes each branch for itself, as the host's threads do.
class EntryWriter : public native::StepWriter {
 public:
  EntryWriter(const Launch& launch, const Pass& pass, const FunctionPlan& function, const Context& context)
      : StepWriter(context.plan, function, context.info),
        launch_(launch),
        pass_(pass),
        table_(function.launches->table),
        table_words_(function.launches->table_words()),
        context_(context),
        end_(function.label_count) {
    elements().set_for_cuda();
  }

  Entry Write(loops::ValueLocator& host) {
    if (launch_.kind == Launch::Kind::kSingleBlock) {
      WriteSingleBlock();
    } else {
      WriteConcurrent(host);
    }
    writer().Label(end_);
    entry_.name = context_.functions.AddKernel(writer().Finish(), std::ssize(entry_.arguments));
    return std::move(entry_);
  }

 private:
  Expr Given(const EntryArgument& argument) {
    const auto [known, is_new] = positions_.try_emplace(argument, std::ssize(entry_.arguments));
    if (is_new) entry_.arguments.push_back(argument);
    return loops::Call("FGC_ARGUMENT", loops::kBytes, {known->second});
  }

  Expr Word(int64_t word, DType dtype) {
    const Expr table =
        loops::Call("fgc_tensor", loops::kBytes, {Given({kTable}), table_words_ * ByteSize(DType::kI64)});
    return loops::PointerTo(loops::Address(table, word * ByteSize(DType::kI64)), dtype);
  }

  Expr Pointer(ValueId storage) override {
    const Type& type = module().type(storage);
    if (type.rank() == 0) {
      return loops::PointerTo(loops::Call("fgc_word", loops::kBytes, {Given({kScalar, storage})}), type.dtype);
    }
    const int64_t bytes = StaticSize(type.shape) ? *Bytes(storage).number() : -1;
    return loops::PointerTo(loops::Call("fgc_tensor", loops::kBytes, {Given({kTensor, storage}), bytes}), type.dtype);
  }

  Expr BufferPointer(int index, DType dtype) override {
    return loops::PointerTo(
        loops::Call("fgc_tensor", loops::kBytes,
                    {Given({kBuffer, {}, static_cast<size_t>(index)}), function().buffers[index].bytes}),
        dtype);
  }

  Expr Scalar(ValueId value) override {
    if (module().values[value].kind == ValueInfo::Kind::kConstant) return loops::Constant(*module().tensor(value));
    // The host's scalars are there before the launch begins, so they are read while the last one is finishing.
    if (launch_.kind != Launch::Kind::kSingleBlock && table_.contains(value)) return loops::Load(Pointer(value));
    Expr& variable = scalars_[value];
    if (!variable.valid()) {
      variable = computed_.contains(value) ? writer().Global(loops::Type{module().type(value).dtype}, "s")
                                           : writer().Global(loops::Load(Pointer(value)), "s");
    }
    return variable;
  }

  void MakeRoom(int, ValueId) override {}
  void EmitOp(const Op&) override {}

  void Copy(const Expr& to, const Expr& from, ValueId value) override {
    const DType dtype = module().type(value).dtype;
    writer().Do("fgc_copy_by_block",
                {loops::PointerTo(to, dtype), loops::PointerTo(from, dtype), *StaticSize(module().type(value).shape)});
    Barrier();
  }

  void Fail(int64_t error, std::vector<Expr> details) override {
    details.insert(details.begin(), {Given({kStatus}), error});
    writer().Do("fgc_note_error", details);
    writer().Goto(end_);
  }

  Expr IterationsLeft() { return loops::Load(loops::Call("fgc_iterations_left", loops::kWords, {Given({kStatus})})); }

  Expr CountIteration() override {
    writer().Assign(iterations_, iterations_ - 1);
    return loops::Less(-1, iterations_);
  }

  void Barrier() { writer().Do("__syncthreads", {}); }
  Expr HasFailed() { return loops::Call("fgc_has_failed", {DType::kBool}, {Given({kStatus})}); }

  KernelFunction Prepare(const Kernel& kernel) {
    KernelFunction callee =
        EmitKernel(plan(), kernel, pass_, launch_.kind == Launch::Kind::kSingleBlock, context_.functions);
    entry_.shared_bytes = std::max(entry_.shared_bytes, callee.needs.shared_bytes);
    return callee;
  }

  void Call(const KernelFunction& callee, std::vector<Expr> arguments) {
    for (const auto& [value, by_pointer] : callee.arguments) {
      arguments.push_back(by_pointer ? Pointer(value) : Scalar(value));
    }
    writer().Do(callee.name, arguments);
  }

  void EmitKernelCall(const Kernel& kernel) override {
    Call(Prepare(kernel), {});
    Barrier();
  }

  // A large weight would push itself out of L2, or is a table of which little is read.
  void PrefetchWeights() {
    constexpr int64_t kMostBytes = 16 << 20;
    constexpr int64_t kUnit = 16;
    std::set<ValueId> reads;
    for (const PlanStep& step : launch_.steps) reads.insert(step.reads.begin(), step.reads.end());
    for (const ValueId read : reads) {
      const int64_t bytes = module().values[read].is_global() ? *Bytes(read).number() / kUnit * kUnit : 0;
      if (bytes > 0 && bytes <= kMostBytes) {
        writer().Do("fgc_prefetch_weight", {loops::PointerTo(Pointer(read), DType::kU8), bytes});
      }
    }
  }

  // The count of a kernel's blocks, in the scalars of the host or of this function. Both work it out alike.
  Expr BlocksOf(const KernelFunction& callee, loops::ValueLocator& scalars) const {
    const Expr wanted = loops::Substitute(callee.needs.blocks, [&](const Expr& parameter) {
      const auto found =
          std::ranges::find(callee.parameters, parameter->name, [](const Expr& other) { return other->name; });
      return scalars.Scalar(callee.arguments[found - callee.parameters.begin()].value);
    });
    return loops::Min(wanted, launch_.most_blocks);
  }

  void WriteConcurrent(loops::ValueLocator& host) {
    if (!pass_.is_finishing) PrefetchWeights();
    writer().Do("fgc_await_earlier_launches", {});
    // A failed step of training must leave the weights as they were, to show what went wrong.
    const auto is_state = [&](ValueId value) {
      return function().buffers[function().buffer_of.at(value)].state.valid();
    };
    if (std::ranges::any_of(launch_.steps,
                            [&](const PlanStep& step) { return std::ranges::any_of(step.writes, is_state); })) {
      writer().If(HasFailed(), [&] { writer().Goto(end_); });
    }
    writer().Scope([&] { ShareBlocks(host); });  // In C++, no jump may pass the initialisation of a variable.
  }

  // Each kernel gets a range of the launch's blocks.
  void ShareBlocks(loops::ValueLocator& host) {
    const Expr block = loops::Call("fgc_block", {}, {});
    entry_.blocks = 0;
    Expr end = 0;
    for (const PlanStep& step : launch_.steps) {
      const KernelFunction callee = Prepare(step.kernel);
      const Expr for_host = BlocksOf(callee, host);
      entry_.blocks = entry_.blocks + for_host;
      const bool is_alone = launch_.steps.size() == 1;
      const Expr blocks = is_alone && !for_host.number() ? loops::Call("fgc_blocks", {}, {})
                                                         : writer().Let(BlocksOf(callee, *this), "blocks");
      const Expr first = std::exchange(end, is_alone ? blocks : writer().Let(end + blocks, "end"));
      std::vector<Expr> arguments{block - first, blocks};
      if (pass_.PartsInWorkspace(pass_.ScheduleOf(plan(), step.kernel)) > 0) {
        arguments.push_back(loops::Call("fgc_tensor", loops::kBytes, {Given({kWorkspace, {}, step.kernel.id}), -1}));
      }
      writer().If(is_alone ? loops::True() : loops::Less(first - 1, block) & loops::Less(block, end),
                  [&] { Call(callee, arguments); });
    }
  }

  // Runs the steps as the host's threads would. At the end, the first thread leaves the scalars that they assigned, and
  // the exit that a loop took, in the table.
  void WriteSingleBlock() {
    writer().DoFirst("fgc_await_earlier_launches");
    std::set<ValueId> assigned;
    for (const PlanStep& step : launch_.steps) {
      if (step.kind == PlanStep::Kind::kScalar) computed_.insert(step.stage->root);
      for (const Move& move : step.moves) {
        if (table_.contains(move.to)) assigned.insert(move.to);
      }
    }
    assigned.insert(computed_.begin(), computed_.end());
    const Expr has_failed = writer().Global(HasFailed(), "failed");
    const Expr exit = writer().Global(0, "exit");
    if (!launch_.exits.empty()) iterations_ = writer().Global(IterationsLeft(), "iterations");
    Barrier();  // All have read what the first thread will write.
    writer().If(has_failed, [&] { writer().Goto(end_); });
    for (const PlanStep& step : launch_.steps) {
      if (step.kind == PlanStep::Kind::kLabel) {
        Emit(step);
      } else {
        writer().Scope([&] { Emit(step); });
      }
      if (step.kind == PlanStep::Kind::kScalar && !step.reads.empty()) Barrier();
    }
    const int done = end_ + 1;
    for (int64_t position = 0; const int label : launch_.exits) {
      writer().Label(label);
      writer().Assign(exit, position++);
      writer().Goto(done);
    }
    writer().Label(done);
    writer().If(loops::Equal(Grid::Thread(), 0), [&] {
      for (const ValueId scalar : assigned) {
        writer().Assign(loops::Load(Word(table_.at(scalar), module().type(scalar).dtype)), Scalar(scalar));
      }
      if (launch_.exits.empty()) return;
      writer().Assign(loops::Load(Word(0, DType::kI64)), exit);
      writer().Assign(IterationsLeft(), iterations_);
    });
    entry_.blocks = 1;
  }

  const Launch& launch_;
  Pass pass_;
  const std::map<ValueId, int64_t>& table_;
  int64_t table_words_;
  const Context& context_;
  int end_;
  Entry entry_;
  std::map<EntryArgument, int64_t> positions_;
  std::set<ValueId> computed_;
  std::map<ValueId, Expr> scalars_;
  Expr iterations_;
};

}  // namespace

Entry EmitEntry(const Launch& launch, const Pass& pass, const FunctionPlan& function, const Context& context,
                loops::ValueLocator& host) {
  return EntryWriter(launch, pass, function, context).Write(host);
}

}  // namespace fgc::cuda
