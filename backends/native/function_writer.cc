#include "backends/native/function_writer.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/run_time_errors.h"

namespace fgc::native {
namespace {

using Form = loops::Type::Form;

constexpr loops::Type kFlag{DType::kBool};
constexpr loops::Type kStatus{DType::kI32};
constexpr int64_t kStackBytesPerCall = 4096;

Expr Status(int64_t error) { return loops::Constant(Tensor::IntegerScalar(kStatus.dtype, error)); }

}  // namespace

std::string FunctionName(FuncId function) { return absl::StrCat("function_", function.index); }

int64_t StackBytes(const Plan& plan) {
  constexpr int64_t kKernelStackBytes = int64_t{8} << 20;
  return kKernelStackBytes + (plan.functions.size() > 1 ? limits::kCallDepth * kStackBytesPerCall : 0);
}

FunctionWriter::FunctionWriter(const Plan& plan, const FunctionPlan& function, ProgramInfo& info)
    : StepWriter(plan, function, info),
      thread_(writer().Parameter(loops::Type::Of(Form::kThread), "thread")),
      frame_(writer().Parameter(loops::Type::Of(Form::kFrame), "frame")),
      arguments_(writer().Parameter(loops::kWords, "arguments")),
      results_(writer().Parameter(loops::kWords, "results")) {
  for (const ValueId weight : module().weights) weight_numbers_.emplace(weight, weight_numbers_.size());
}

loops::Function FunctionWriter::Write(int64_t arena_bytes, absl::FunctionRef<void()> body) {
  if (arena_bytes > 0) Reserve(0, loops::Cast(arena_bytes, DType::kF64), {});
  arena_ = writer().Let(Slot(0), "arena");
  ReadWords(arguments_, module().body(function().function).parameters, false);
  body();
  writer().Return(Status(0));
  return writer().Finish();
}

void FunctionWriter::Fail(int64_t error, std::vector<Expr> details) {
  details.insert(details.begin(), {thread_, error});
  writer().Return(loops::Call("fgc_fail", kStatus, details));
}

Expr FunctionWriter::CountIteration() { return loops::Call("fgc_count_iteration", kFlag, {thread_}); }

Expr FunctionWriter::Slot(int slot) const { return loops::Call("fgc_slot", loops::kBytes, {frame_, slot}); }

Expr FunctionWriter::BufferPointer(int index, DType dtype) {
  const Buffer& buffer = function().buffers[index];
  if (buffer.state.valid()) return loops::PointerTo(variables_.at(buffer.state), dtype);
  return loops::PointerTo(buffer.slot == 0 ? loops::Address(arena_, buffer.offset) : Slot(buffer.slot), dtype);
}

Expr FunctionWriter::Pointer(ValueId storage) {
  const DType dtype = module().type(storage).dtype;
  if (const auto owned = function().buffer_of.find(storage); owned != function().buffer_of.end()) {
    return BufferPointer(owned->second, dtype);
  }
  const auto weight = weight_numbers_.find(storage);
  if (weight != weight_numbers_.end()) return loops::PointerTo(WeightMemory(weight->second), dtype);
  return Variable(storage, loops::Type::Pointer(dtype));
}

Expr FunctionWriter::Scalar(ValueId value) {
  const ValueInfo& info = module().values[value];
  if (info.kind == ValueInfo::Kind::kConstant) return loops::Constant(*module().tensor(value));
  if (info.kind != ValueInfo::Kind::kWeight) return Variable(value, {info.type.dtype});
  return loops::Load(loops::PointerTo(FunctionWriter::WeightMemory(weight_numbers_.at(value)), info.type.dtype));
}

Expr FunctionWriter::Variable(ValueId value, loops::Type type) {
  Expr& variable = variables_[value];
  if (!variable.valid()) variable = writer().Global(type, type.form == Form::kPointer ? "p" : "s");
  return variable;
}

void FunctionWriter::Reserve(int slot, const Expr& real_bytes, const Op& op) {
  const Expr bytes = writer().Let(real_bytes, "bytes");
  FailUnless(loops::Call("fgc_reserve", kFlag, {thread_, frame_, slot, bytes}), OutOfMemory(module().origin(op)),
             {loops::Cast(bytes, DType::kI64)});
}

void FunctionWriter::MakeRoom(int buffer, ValueId value) {
  const Op* op = module().definition(value);
  if (const int slot = function().buffers[buffer].slot; slot != 0) {
    Reserve(slot, Bytes(value, DType::kF64), op != nullptr ? *op : Op{});
  }
}

// Lays values out as fgc_runtime.h describes. If there are `pointers`, they say where each tensor's elements are.
void FunctionWriter::WriteWords(const Expr& words, std::span<const ValueId> values, const std::vector<Expr>& pointers) {
  int64_t at = 0;
  const auto put = [&](const Expr& word) {
    writer().Assign(loops::Load(loops::PointerTo(loops::Address(words, at++), word.type().dtype)), word);
  };
  for (size_t i = 0; i < values.size(); ++i) {
    const Shape& shape = module().type(values[i]).shape;
    put(shape.empty() ? Scalar(values[i]) : loops::Reinterpret(pointers.empty() ? DataOf(values[i]) : pointers[i], {}));
    for (const Dim dim : shape) put(Extent(dim));
  }
}

// The reverse of WriteWords. Tensors are left where they are, unless `copy` is set.
void FunctionWriter::ReadWords(const Expr& words, std::span<const ValueId> values, bool copy) {
  int64_t at = 0;
  const auto take = [&](DType dtype) { return loops::Load(loops::PointerTo(loops::Address(words, at++), dtype)); };
  for (const ValueId value : values) {
    const Type& type = module().type(value);
    if (type.rank() == 0) {
      writer().Assign(Scalar(value), take(type.dtype));
      continue;
    }
    const Expr pointer = loops::Reinterpret(take(DType::kI64), loops::Type::Pointer(type.dtype));
    for (const Dim dim : type.shape) {
      const Expr extent = take(DType::kI64);
      if (module().binds(value, dim)) writer().Assign(Scalar(dim.value), extent);
    }
    if (copy) {
      MakeRoom(function().buffer_of.at(value), value);
      Copy(Pointer(value), pointer, value);
    } else {
      writer().Assign(Variable(value, pointer.type()), pointer);
    }
  }
}

std::vector<Type> FunctionWriter::Types(std::span<const ValueId> values) const {
  std::vector<Type> types;
  for (const ValueId value : values) types.push_back(module().type(value).Pattern());
  return types;
}

int64_t FunctionWriter::Words(std::span<const ValueId> values) const { return WordCount(Types(values)); }

Expr FunctionWriter::Require(const Expr& allocation, const Expr& bytes, const Op& op) {
  Expr memory = writer().Let(allocation, "record");
  FailUnless(loops::Cast(loops::Reinterpret(memory, {}), DType::kBool), OutOfMemory(module().origin(op)), {bytes});
  return memory;
}

void FunctionWriter::EmitPack(const Op& op) {
  std::vector<Expr> copies;
  for (const ValueId field : op.operands) {
    copies.push_back(module().type(field).rank() > 0 ? Require(RecordMemory(Bytes(field)), Bytes(field), op) : Expr());
    if (copies.back().valid()) Copy(copies.back(), DataOf(field), field);
  }
  const Expr bytes = Words(op.operands) * ByteSize(DType::kI64);
  const Expr record = loops::PointerTo(Require(FunctionWriter::RecordMemory(bytes), bytes, op), DType::kI64);
  writer().If(loops::Equal(loops::Call("fgc_part", {}, {thread_}), 0),
              [&] { WriteWords(record, op.operands, copies); });
  writer().Assign(Scalar(op.result()), loops::Reinterpret(record, {}));
}

// The callee leaves its results in its own frame, from where they are copied at once.
void FunctionWriter::EmitCall(const Op& op) {
  // A function with very many scalars counts as several levels, so that the stack holds out to the limit.
  constexpr int64_t kBytesPerStep = 32;
  const int64_t levels = 1 + std::ssize(function().steps) * kBytesPerStep / kStackBytesPerCall;
  const std::span<const ValueId> operands = CallOp(op).arguments;
  FailUnless(loops::Call("fgc_count_depth", kFlag, {thread_, levels}), CallTooDeep(module().origin(op)),
             {limits::kCallDepth / levels});
  const Expr frame = writer().Let(loops::Call("fgc_callee_frame", frame_.type(), {thread_, frame_}), "frame");
  FailUnless(loops::Cast(loops::Reinterpret(frame, {}), DType::kBool), OutOfMemory(module().origin(op)),
             {kStackBytesPerCall});
  const Expr arguments = writer().Array(DType::kI64, Words(operands) + 1, "arguments");
  const Expr results = writer().Array(DType::kI64, Words(op.results) + 1, "results");
  WriteWords(arguments, operands);
  const std::string callee = FunctionName(module().callee(op));
  const Expr error = writer().Let(loops::Call(callee, kStatus, {thread_, frame, arguments, results}), "error");
  writer().If(loops::Cast(error, DType::kBool), [&] { writer().Return(error); });
  writer().Do("fgc_count_depth", {thread_, -levels});
  ReadWords(results, op.results, true);
}

void FunctionWriter::EmitPrint(const Op& op) {
  const Expr words = writer().Array(DType::kI64, Words(op.operands) + 1, "words");
  std::vector<Expr> pointers;
  for (const ValueId value : op.operands) {
    pointers.push_back(module().type(value).rank() > 0 ? PrintedMemory(value) : Expr());
  }
  WriteWords(words, op.operands, pointers);
  writer().Do("fgc_print", {thread_, std::ssize(info().prints), words});
  info().prints.push_back({PrintOp(op).texts, Types(op.operands)});
}

Expr FunctionWriter::Exchange(const Op& op) {
  std::vector<ValueId> tensors = op.operands;
  tensors.insert(tensors.end(), op.results.begin(), op.results.end());
  const Expr words = writer().Array(DType::kI64, Words(tensors), "words");
  WriteWords(words, tensors);
  info().exchanges.push_back({CollectiveOp(op).collective, Types(op.operands), Types(op.results)});
  return loops::Call("fgc_exchange", kFlag, {thread_, std::ssize(info().exchanges) - 1, words});
}

void FunctionWriter::EmitOp(const Op& op) {
  switch (op.kind) {
    case OpKind::kPrint:
      return writer().Scope([&] { EmitPrint(op); });
    case OpKind::kCollective:
      for (const ValueId result : op.results) MakeRoom(function().buffer_of.at(result), result);
      return writer().Scope([&] { FailUnless(Exchange(op), NoPeers(module().origin(op)), {}); });
    case OpKind::kPack:
      return EmitPack(op);
    case OpKind::kUnpack:
      return ReadWords(loops::Reinterpret(Scalar(UnpackOp(op).record), loops::kWords), op.results, false);
    case OpKind::kCall:
      return writer().Scope([&] { EmitCall(op); });
    case OpKind::kReturn:
      WriteWords(results_, std::span(op.operands).first(op.operands.size() - function().state.size()));
      return writer().Return(Status(0));
    case OpKind::kCheck:  // The rest have steps of their own.
    case FGC_TENSOR_OPS:
    case OpKind::kPrimitive:
    case OpKind::kApply:
    case OpKind::kBlock:
    case OpKind::kLoop:
    case OpKind::kSwitch:
    case OpKind::kExit:
    case OpKind::kRepeat:
    case OpKind::kUnreachable:
      UnexpectedOp(op.kind);
  }
}

}  // namespace fgc::native
