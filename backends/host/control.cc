#include "backends/host/control.h"

#include <algorithm>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/host/elements.h"
#include "backends/host/kernels.h"
#include "compiler/ir/core_types.h"
#include "compiler/ir/run_time_faults.h"

namespace fgc::host {
namespace {

using Form = loops::Type::Form;

constexpr loops::Type kFlag{DType::kBool};
constexpr loops::Type kStatus{DType::kI32};
constexpr loops::Type kBytes{DType::kU8, Form::kPointer};
constexpr loops::Type kWords{DType::kI64, Form::kPointer};

class ControlWriter : public Places {
 public:
  ControlWriter(const FunctionPlan& function, const ControlContext& context)
      : module_(context.plan.module()),
        stages_(*context.plan.stages),
        function_(function),
        context_(context),
        elements_(stages_, *this, writer_),
        thread_(writer_.Parameter(loops::Type::Of(Form::kThread), "thread")),
        frame_(writer_.Parameter(loops::Type::Of(Form::kFrame), "frame")),
        arguments_(writer_.Parameter(kWords, "arguments")),
        results_(writer_.Parameter(kWords, "results")) {
    for (const ValueId weight : module_.weights) weight_numbers_.emplace(weight, weight_numbers_.size());
  }

  loops::Function Write() {
    if (function_.arena_bytes > 0) Reserve(0, Real(function_.arena_bytes), {});
    arena_ = writer_.Let(Slot(0), "arena");
    ReadWords(arguments_, module_.body(function_.function).parameters, false);
    for (const Step& step : function_.steps) {
      if (step.barrier_before) writer_.Do("fgc_barrier", {thread_});
      Emit(step);
    }
    writer_.Return(Status(0));
    return writer_.Finish();
  }

 private:
  static Expr Real(const Expr& number) { return loops::Cast(number, DType::kF64); }
  static Expr Status(int64_t fault) { return loops::Constant(Tensor::IntegerScalar(kStatus.dtype, fault)); }
  static Expr As(const Expr& pointer, DType dtype) { return loops::Reinterpret(pointer, loops::Type::Pointer(dtype)); }

  Expr Slot(int slot) const { return loops::Call("fgc_slot", kBytes, {frame_, slot}); }
  Expr Part() const { return loops::Call("fgc_part", {}, {thread_}); }

  Expr BufferPointer(int index, DType dtype) const {
    const Buffer& buffer = function_.buffers[index];
    if (buffer.state.valid()) return As(variables_.at(buffer.state), dtype);
    return As(buffer.slot == 0 ? loops::Address(arena_, buffer.offset) : Slot(buffer.slot), dtype);
  }

  Expr Pointer(ValueId storage) override {
    const DType dtype = module_.type(storage).dtype;
    if (const auto owned = function_.buffer_of.find(storage); owned != function_.buffer_of.end())
      return BufferPointer(owned->second, dtype);
    const auto weight = weight_numbers_.find(storage);
    if (weight != weight_numbers_.end()) return As(loops::Call("fgc_weight", kBytes, {thread_, weight->second}), dtype);
    return Variable(storage, loops::Type::Pointer(dtype));
  }

  Expr Scalar(ValueId value) override {
    const ValueInfo& info = module_.values[value];
    if (info.kind == ValueInfo::Kind::kConstant) return loops::Constant(*module_.tensor(value));
    return info.kind == ValueInfo::Kind::kWeight ? loops::Load(Pointer(value)) : Variable(value, {info.type.dtype});
  }

  Expr Variable(ValueId value, loops::Type type) {
    Expr& variable = variables_[value];
    if (!variable.valid()) variable = writer_.Global(type, type.form == Form::kPointer ? "p" : "s");
    return variable;
  }

  Expr DataOf(ValueId value) { return Pointer(stages_.Storage(value)); }
  Expr Extent(Dim dim) { return dim.is_static() ? dim.size : Scalar(dim.value); }

  Expr Bytes(ValueId value, DType counted_in = DType::kI64) {
    Expr bytes = loops::Cast(ByteSize(module_.type(value).dtype), counted_in);
    for (const Dim dim : module_.type(value).shape) bytes = bytes * loops::Cast(Extent(dim), counted_in);
    return bytes;
  }

  // Every thread decides alike, so all of them leave together.
  void FailUnless(const Expr& condition, Diagnostic fault, std::vector<Expr> details) {
    context_.info.faults.push_back(std::move(fault));
    details.resize(kCheckDetails, 0);
    details.insert(details.begin(), {thread_, std::ssize(context_.info.faults)});
    writer_.If(loops::Not(condition), [&] { writer_.Return(loops::Call("fgc_fail", kStatus, details)); });
  }

  void Reserve(int slot, const Expr& real_bytes, const Op& op) {
    const Expr bytes = writer_.Let(real_bytes, "bytes");
    FailUnless(loops::Call("fgc_reserve", kFlag, {thread_, frame_, slot, bytes}), OutOfMemory(module_.origin(op)),
               {loops::Cast(bytes, DType::kI64)});
  }

  // Makes a growing buffer large enough for the value.
  void MakeRoom(int buffer, ValueId value) {
    const Op* op = module_.definition(value);
    if (const int slot = function_.buffers[buffer].slot; slot != 0)
      Reserve(slot, Bytes(value, DType::kF64), op != nullptr ? *op : Op{});
  }

  void Copy(const Expr& to, const Expr& from, ValueId value) {
    writer_.Do("fgc_copy", {thread_, to, from, Bytes(value)});
  }

  // `pointers` may say where each tensor's elements are instead.
  void WriteWords(const Expr& words, std::span<const ValueId> values, const std::vector<Expr>& pointers = {}) {
    int64_t at = 0;
    const auto put = [&](const Expr& word) {
      writer_.Assign(loops::Load(As(loops::Address(words, at++), word.type().dtype)), word);
    };
    for (size_t i = 0; i < values.size(); ++i) {
      const Shape& shape = module_.type(values[i]).shape;
      put(shape.empty() ? Scalar(values[i])
                        : loops::Reinterpret(pointers.empty() ? DataOf(values[i]) : pointers[i], {}));
      for (const Dim dim : shape) put(Extent(dim));
    }
  }

  // Tensors are left where they are, unless `copy` is set.
  void ReadWords(const Expr& words, std::span<const ValueId> values, bool copy) {
    int64_t at = 0;
    const auto take = [&](DType dtype) { return loops::Load(As(loops::Address(words, at++), dtype)); };
    for (const ValueId value : values) {
      const Type& type = module_.type(value);
      if (type.rank() == 0) {
        writer_.Assign(Scalar(value), take(type.dtype));
        continue;
      }
      const Expr pointer = loops::Reinterpret(take(DType::kI64), loops::Type::Pointer(type.dtype));
      for (const Dim dim : type.shape) {
        const Expr extent = take(DType::kI64);
        if (module_.binds(value, dim)) writer_.Assign(Scalar(dim.value), extent);
      }
      if (copy) MakeRoom(function_.buffer_of.at(value), value);
      copy ? Copy(Pointer(value), pointer, value) : writer_.Assign(Variable(value, pointer.type()), pointer);
    }
  }

  std::vector<Type> Types(std::span<const ValueId> values) const {
    std::vector<Type> types;
    for (const ValueId value : values) types.push_back(module_.type(value).Pattern());
    return types;
  }
  int64_t Words(std::span<const ValueId> values) const { return WordCount(Types(values)); }

  void EmitKernelCall(const Kernel& kernel) {
    const Origin origin = module_.origin(PrincipalOp(module_, kernel));
    const KernelTime facts{Describe(module_, kernel), origin.Layer(), Flops(module_, kernel)};
    writer_.Comment(absl::StrCat(facts.layer, facts.layer.empty() ? "" : ": ", facts.description));
    for (const ValueId value : kernel.Writes()) MakeRoom(function_.buffer_of.at(value), value);
    const KernelFunction callee = EmitKernel(stages_, kernel, context_.target, context_.library);
    std::vector<Expr> arguments;
    if (kernel.parallel) arguments = {thread_};
    for (const auto& [value, by_pointer] : callee.arguments)
      arguments.push_back(by_pointer ? Pointer(value) : Scalar(value));
    const bool everyone = kernel.parallel || !context_.plan.threaded;
    writer_.If(everyone ? loops::True() : loops::Equal(Part(), 0), [&] { writer_.Do(callee.name, arguments); });
    if (!context_.profile) return;
    writer_.Do("fgc_mark", {thread_, std::ssize(context_.info.kernels)});
    context_.info.kernels.push_back(facts);
  }

  // All the sources are read before any destination is written.
  void EmitMoves(const std::vector<Move>& moves) {
    std::vector<std::pair<Expr, Expr>> assignments;
    const auto assign = [&](ValueId place, const Expr& value) {
      assignments.emplace_back(Scalar(place), writer_.Variable(value));
    };
    for (const Move& move : moves) {
      const Type& type = module_.type(move.to);
      if (type.rank() == 0) assign(move.to, Scalar(move.from));
      for (int axis = 0; axis < type.rank(); ++axis) {
        if (module_.binds(move.to, type.shape[axis]))
          assign(type.shape[axis].value, Extent(module_.type(move.from).shape[axis]));
      }
      if (move.through < 0) continue;
      MakeRoom(move.through, move.from);
      Copy(BufferPointer(move.through, type.dtype), DataOf(move.from), move.from);
    }
    for (const Move& move : moves) {
      if (!move.copies) continue;
      MakeRoom(function_.buffer_of.at(move.to), move.from);
      Copy(Pointer(move.to), move.through >= 0 ? BufferPointer(move.through, DType::kU8) : DataOf(move.from),
           move.from);
    }
    for (const auto& [place, value] : assignments) writer_.Assign(place, value);
  }

  Expr Allocate(const Expr& bytes, const Op& op) {
    Expr memory = writer_.Let(loops::Call("fgc_allocate", kBytes, {thread_, bytes}), "record");
    FailUnless(loops::Cast(loops::Reinterpret(memory, {}), DType::kBool), OutOfMemory(module_.origin(op)), {bytes});
    return memory;
  }

  void EmitPack(const Op& op) {
    std::vector<Expr> copies;
    for (const ValueId field : op.operands) {
      copies.push_back(module_.type(field).rank() > 0 ? Allocate(Bytes(field), op) : Expr());
      if (copies.back().valid()) Copy(copies.back(), DataOf(field), field);
    }
    const Expr record = As(Allocate(Words(op.operands) * ByteSize(DType::kI64), op), DType::kI64);
    writer_.If(loops::Equal(Part(), 0), [&] { WriteWords(record, op.operands, copies); });
    writer_.Assign(Scalar(op.result()), loops::Reinterpret(record, {}));
  }

  // The callee leaves its results in its own frame, from where they are copied at once.
  void EmitCall(const Op& op) {
    // A function with very many scalars counts as several levels, so that the stack holds out to the limit.
    constexpr int64_t kBytesPerStep = 32;
    const int64_t levels = 1 + std::ssize(function_.steps) * kBytesPerStep / kStackBytesPerCall;
    const std::span<const ValueId> operands = std::span(op.operands).subspan(1);
    FailUnless(loops::Call("fgc_count_depth", kFlag, {thread_, levels}), CallTooDeep(module_.origin(op)),
               {limits::kCallDepth / levels});
    const Expr frame = writer_.Let(loops::Call("fgc_callee_frame", frame_.type(), {thread_, frame_}), "frame");
    FailUnless(loops::Cast(loops::Reinterpret(frame, {}), DType::kBool), OutOfMemory(module_.origin(op)),
               {kStackBytesPerCall});
    const Expr arguments = writer_.Array(DType::kI64, Words(operands) + 1, "arguments");
    const Expr results = writer_.Array(DType::kI64, Words(op.results) + 1, "results");
    WriteWords(arguments, operands);
    const std::string callee = FunctionName(*module_.values[op.operands[0]].literal.As<FuncId>());
    const Expr fault = writer_.Let(loops::Call(callee, kStatus, {thread_, frame, arguments, results}), "fault");
    writer_.If(loops::Cast(fault, DType::kBool), [&] { writer_.Return(fault); });
    writer_.Do("fgc_count_depth", {thread_, -levels});
    ReadWords(results, op.results, true);
  }

  void EmitPrint(const Op& op) {
    const Expr words = writer_.Array(DType::kI64, Words(op.operands) + 1, "words");
    WriteWords(words, op.operands);
    writer_.Do("fgc_print", {thread_, std::ssize(context_.info.prints), words});
    context_.info.prints.push_back({op.Texts("texts"), Types(op.operands)});
  }

  void EmitOp(const Op& op) {
    switch (op.kind) {
      case OpKind::kCheck: {
        std::vector<Expr> details;
        for (const ValueId detail : std::span(op.operands).subspan(1)) details.push_back(Scalar(detail));
        return FailUnless(Scalar(op.operands[0]), FailedCheck(module_, op), details);
      }
      case OpKind::kPrint:
        return writer_.Scope([&] { EmitPrint(op); });
      case OpKind::kPack:
        return EmitPack(op);
      case OpKind::kUnpack:
        return ReadWords(loops::Reinterpret(Scalar(op.operands[0]), kWords), op.results, false);
      case OpKind::kCall:
        return writer_.Scope([&] { EmitCall(op); });
      default:
        WriteWords(results_, std::span(op.operands).first(op.operands.size() - function_.state.size()));
        return writer_.Return(Status(0));
    }
  }

  void Emit(const Step& step) {
    switch (step.kind) {
      case Step::Kind::kKernel:
        return EmitKernelCall(step.kernel);
      case Step::Kind::kScalar: {
        const ValueId root = step.stage->root;
        elements_.BeginStage(*step.stage);
        const Expr value = step.stage->anchor.valid() ? loops::Load(Pointer(root)) : elements_.Get(root, {});
        return writer_.Assign(Scalar(root), value);
      }
      case Step::Kind::kOp:
        return EmitOp(*step.op);
      case Step::Kind::kMoves:
        return EmitMoves(step.moves);
      case Step::Kind::kLabel:
        return writer_.Label(step.labels[0]);
      case Step::Kind::kJump:
        if (step.op != nullptr)
          FailUnless(loops::Call("fgc_count_trip", kFlag, {thread_}), TooManyTrips(module_.origin(*step.op)), {});
        return writer_.Goto(step.labels[0]);
      case Step::Kind::kBranch:
        // The first arm comes next.
        for (int64_t arm = 1; arm < std::ssize(step.labels); ++arm) {
          writer_.If(loops::Equal(loops::Cast(Scalar(step.op->operands[0]), DType::kI64), arm),
                     [&] { writer_.Goto(step.labels[arm]); });
        }
    }
  }

  const Module& module_;
  const Stages& stages_;
  const FunctionPlan& function_;
  const ControlContext& context_;
  loops::Writer writer_;
  Elements elements_;
  Expr thread_;
  Expr frame_;
  Expr arguments_;
  Expr results_;
  Expr arena_;
  std::map<ValueId, Expr> variables_;
  std::map<ValueId, int64_t> weight_numbers_;
};

}  // namespace

std::string FunctionName(FuncId function) { return absl::StrCat("function_", function.index); }

int64_t WordCount(const std::vector<Type>& types) {
  int64_t count = 0;
  for (const Type& type : types) count += 1 + type.rank();
  return count;
}

void EmitControl(const FunctionPlan& function, const ControlContext& context) {
  context.library.AddNamed(FunctionName(function.function), ControlWriter(function, context).Write());
}

}  // namespace fgc::host
