#include "backends/native/step_writer.h"

#include <utility>

#include "compiler/ir/core_ops.h"
#include "compiler/ir/core_types.h"
#include "compiler/ir/run_time_errors.h"

namespace fgc::native {

Expr StepWriter::Bytes(ValueId value, DType counted_in) {
  Expr bytes = loops::Cast(ByteSize(module().type(value).dtype), counted_in);
  for (const Dim dim : module().type(value).shape) bytes = bytes * loops::Cast(Extent(dim), counted_in);
  return bytes;
}

// Every thread decides alike, so all of them leave together.
void StepWriter::FailUnless(const Expr& condition, Diagnostic error, std::vector<Expr> details) {
  info().errors.push_back(std::move(error));
  details.resize(kCheckDetails, 0);
  writer().If(loops::Not(condition), [&] { Fail(std::ssize(info().errors), details); });
}

// All the sources are read before any destination is written.
void StepWriter::EmitMoves(const std::vector<Move>& moves) {
  std::vector<std::pair<Expr, Expr>> assignments;
  const auto assign = [&](ValueId place, const Expr& value) {
    assignments.emplace_back(Scalar(place), writer().Variable(value));
  };
  for (const Move& move : moves) {
    const Type& type = module().type(move.to);
    if (type.rank() == 0) assign(move.to, Scalar(move.from));
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (module().binds(move.to, type.shape[axis])) {
        assign(type.shape[axis].value, Extent(module().type(move.from).shape[axis]));
      }
    }
    if (move.through < 0) continue;
    MakeRoom(move.through, move.from);
    Copy(BufferPointer(move.through, type.dtype), DataOf(move.from), move.from);
  }
  for (const Move& move : moves) {
    if (!move.copies) continue;
    MakeRoom(function().buffer_of.at(move.to), move.from);
    Copy(Pointer(move.to), move.through >= 0 ? BufferPointer(move.through, DType::kU8) : DataOf(move.from), move.from);
  }
  for (const auto& [place, value] : assignments) writer().Assign(place, value);
}

void StepWriter::EmitCheck(const Op& op) {
  std::vector<Expr> details;
  for (const ValueId detail : CheckOp(op).details) details.push_back(Scalar(detail));
  FailUnless(Scalar(CheckOp(op).condition), FailedCheck(module(), op), details);
}

void StepWriter::Emit(const PlanStep& step) {
  switch (step.kind) {
    case PlanStep::Kind::kKernel:
      return EmitKernelCall(step.kernel);
    case PlanStep::Kind::kScalar: {
      const ValueId root = step.stage->root;
      elements().BeginStage(*step.stage);
      const Expr value = step.stage->anchor.valid() ? loops::Load(Pointer(root)) : elements().Get(root, {});
      return writer().Assign(Scalar(root), value);
    }
    case PlanStep::Kind::kOp:
      if (step.op->kind == OpKind::kCheck) return EmitCheck(*step.op);
      return EmitOp(*step.op);
    case PlanStep::Kind::kMoves:
      return EmitMoves(step.moves);
    case PlanStep::Kind::kLabel:
      return writer().Label(step.labels[0]);
    case PlanStep::Kind::kJump:
      if (step.op != nullptr) FailUnless(CountIteration(), TooManyIterations(module().origin(*step.op)), {});
      return writer().Goto(step.labels[0]);
    case PlanStep::Kind::kBranch:
      // The first arm comes next.
      for (int64_t arm = 1; arm < std::ssize(step.labels); ++arm) {
        writer().If(loops::Equal(loops::Cast(Scalar(SwitchOp(*step.op).selector), DType::kI64), arm),
                    [&] { writer().Goto(step.labels[arm]); });
      }
  }
}

}  // namespace fgc::native
