#include "backends/cuda/entries.h"

#include <algorithm>
#include <map>
#include <set>

#include "backends/cuda/kernels.h"
#include "backends/native/step_writer.h"

namespace fgc::cuda {
namespace {

using enum EntryArgument::Kind;

// Every thread keeps its own copy of each scalar and takes each branch for itself, as the host's threads do.
class EntryWriter : public native::StepWriter {
 public:
  EntryWriter(const Launch& launch, const FunctionPlan& function, const Context& context)
      : StepWriter(context.plan, function, context.info),
        launch_(launch),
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
        loops::Call("fgc_tensor", loops::kBytes, {Given({kBuffer, {}, index}), function().buffers[index].bytes}),
        dtype);
  }

  Expr Scalar(ValueId value) override {
    if (module().values[value].kind == ValueInfo::Kind::kConstant) return loops::Constant(*module().tensor(value));
    if (launch_.kind != Launch::Kind::kSingleBlock) return loops::Load(Pointer(value));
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
    KernelFunction callee = EmitKernel(plan(), kernel, launch_.kind == Launch::Kind::kSingleBlock, context_.functions);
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

  // Each kernel gets a range of the launch's blocks. The host works out how many, from its own scalars.
  void WriteConcurrent(loops::ValueLocator& host) {
    // A failed step of training must leave the weights as they were, to show what went wrong.
    const auto is_state = [&](ValueId value) {
      return function().buffers[function().buffer_of.at(value)].state.valid();
    };
    if (std::ranges::any_of(launch_.steps,
                            [&](const PlanStep& step) { return std::ranges::any_of(step.writes, is_state); })) {
      writer().If(HasFailed(), [&] { writer().Goto(end_); });
    }
    const Expr block = loops::Call("fgc_block", {}, {});
    entry_.blocks = 0;
    for (const PlanStep& step : launch_.steps) {
      const KernelFunction callee = Prepare(step.kernel);
      const Expr wanted = loops::Substitute(callee.needs.blocks, [&](const Expr& parameter) {
        const auto found =
            std::ranges::find(callee.parameters, parameter->name, [](const Expr& other) { return other->name; });
        return host.Scalar(callee.arguments[found - callee.parameters.begin()].value);
      });
      // Only a small kernel is ever beside others with a count that varies.
      const Expr blocks = wanted.number() || launch_.steps.size() == 1 ? loops::Min(wanted, launch_.most_blocks) : 1;
      const Expr first = std::exchange(entry_.blocks, entry_.blocks + blocks);
      const Expr is_own =
          launch_.steps.size() == 1 ? loops::True() : loops::Less(first - 1, block) & loops::Less(block, entry_.blocks);
      writer().If(is_own,
                  [&] { Call(callee, {block - first, blocks.number() ? blocks : loops::Call("fgc_blocks", {}, {})}); });
    }
  }

  // Runs the steps as the host's threads would. At the end, the first thread leaves the scalars that they assigned, and
  // the exit that a loop took, in the table.
  void WriteSingleBlock() {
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
        writer().Scope([&] { Emit(step); });  // In C++, no jump may pass the initialisation of a variable.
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

Entry EmitEntry(const Launch& launch, const FunctionPlan& function, const Context& context, loops::ValueLocator& host) {
  return EntryWriter(launch, function, context).Write(host);
}

}  // namespace fgc::cuda
