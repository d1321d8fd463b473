#include "compiler/gradient/differentiate.h"

#include <map>
#include <ranges>

#include "compiler/gradient/backward.h"
#include "compiler/ir/core_ops.h"
#include "compiler/math/arrays.h"
#include "compiler/passes/simplify.h"
#include "compiler/passes/wrapper.h"

namespace fgc {
namespace {

using enum OpKind;

// Copies the forward pass, and makes it write the tape.
class Recorder : public Wrapper {
 public:
  explicit Recorder(const Tape& tape)
      : Wrapper(tape.module()),
        tape_(tape),
        b_(builder()),
        backward_(tape, b_, [this](ValueId value) { return Lookup(value); }) {}

  Module Build(std::span<const ValueId> sources) {
    for (const FuncId function : source().functions.ids()) {
      if (function != Module::kEntry && !tape_.activity().ActiveResults(function).empty()) Declare(function);
    }
    const Values inputs = CopyInputs();
    const Value seed = AddInput("seed", source().functions[Module::kEntry].results[0]);
    const Values results = Call(inputs);
    return Finish(Joined(results, backward_.Entry(records_, seed, sources)));
  }

 private:
  struct OpenSegment {
    Segment segment;
    OpId control_op;  // Invalid in a function's own body.
    bool is_first = true;
    Value earlier_iteration;
  };

  void Declare(FuncId function) {
    Module& target = b_.module();
    const FuncId recording = functions_[function] = target.AddFunction(source().functions[function].name + "_forward");
    for (const ValueId parameter : source().body(function).parameters) {
      target.AddParameter(target.functions[recording].body, source().type(parameter).Pattern());
    }
    target.functions[recording].results = Joined(source().functions[function].results, {{DType::kI64}});
    backward_.Declare(function);
  }

  void AddFunctions() override {
    for (const auto& [function, recording] : functions_) {
      BindAll(source().body(function).parameters, b_.BeginFunction(recording));
      RecordSegment({tape_.FirstSegment(source().functions[function].body)});
    }
    backward_.AddFunctions();
  }

  void RewriteEntry(std::span<const OpId> ops) override { RecordOps(ops); }

  void RecordOps(std::span<const OpId> ops) {
    for (const OpId& id : ops) {
      if (tape_.IsRecorded(id)) {
        RecordOp(id);
      } else {
        RewriteOps({&id, 1});
      }
    }
  }

  void RecordOp(OpId id) {
    const Op& op = source().ops[id];
    b_.set_origin(op.origin);
    const Values results = op.kind == kCall
                               ? b_.Call(functions_.at(source().callee(op)), LookupAll(CallOp(op).arguments))
                               : RecordControlOp(id);
    BindAll(op.results, results);
    records_[id] = results.back();
  }

  // Copies a control op, with the handle of its record as one more result. A loop also carries the record of its
  // previous iteration.
  Values RecordControlOp(OpId id) {
    const Op& op = source().ops[id];
    const std::vector<Type> results = Joined(CarriedTypes(op.results), {{DType::kI64}});
    const auto fill = [&](OpId label, int region, Value earlier_iteration = {}) {
      labels_[id] = label;
      RecordSegment({tape_.FirstSegment(op.regions[region]), id, true, earlier_iteration});
    };
    if (op.kind == kBlock) return b_.Block(results, [&](OpId label) { fill(label, 0); });
    if (op.kind == kSwitch) {
      return b_.Switch(Lookup(SwitchOp(op).selector), static_cast<int>(op.regions.size()), results, fill);
    }
    const std::vector<ValueId>& parameters = source().regions[op.regions[0]].parameters;
    const Values initial = Joined(LookupAll(op.operands), {b_.Index(0)});
    return b_.Loop(initial, Joined(CarriedTypes(parameters), {{DType::kI64}}), results,
                   [&](OpId label, const Values& carried) {
                     BindAll(parameters, carried);
                     fill(label, 0, carried.back());
                   });
  }

  void RecordSegment(const OpenSegment& open) {
    open_.push_back(open);
    RecordOps(open.segment.ops);
    const Op& last = source().ops[open.segment.last];
    if (HasRegions(last.kind)) {
      RecordOp(open.segment.last);
      if (const std::optional<Segment> next = tape_.NextSegment(open.segment)) {
        RecordSegment({*next, open.control_op, false});
      } else {
        b_.Unreachable();
      }
    } else {
      Leave(last);
    }
    open_.pop_back();
  }

  void Leave(const Op& terminator) {
    if (terminator.kind == kUnreachable) return b_.Unreachable();
    b_.set_origin(terminator.origin);
    Values operands = LookupAll(terminator.operands);
    operands.push_back(PackSegments(terminator.target));
    if (terminator.kind == kReturn) return b_.Return(operands);
    const OpId label = labels_.at(terminator.target);
    if (terminator.kind == kExit) {
      b_.Exit(label, operands);
    } else {
      b_.Repeat(label, operands);
    }
  }

  // Makes the record of each segment that a jump leaves, from the inside out.
  Value PackSegments(OpId target) {
    const Value none = b_.Index(0);
    Values links(kLinks, none);
    for (auto open = open_.rbegin();; ++open) {
      Values fields = LookupAll(tape_.SavedValues(open->segment));
      for (const OpId op : tape_.RecordedOps(open->segment)) fields.push_back(records_.at(op));
      links[kEarlierIteration] = open->earlier_iteration.valid() ? open->earlier_iteration : none;
      const Value record = b_.Pack(tape_.Layout(open->segment), Joined(fields, links));
      if (open->is_first && open->control_op == target) return record;
      links[kInsideLast] = open->is_first ? record : records_.at(open[1].segment.last);
      links[kRest] = open->is_first ? none : record;
    }
  }

  const Tape& tape_;
  Builder& b_;
  Backward backward_;
  std::map<FuncId, FuncId> functions_;
  std::map<OpId, OpId> labels_;
  std::map<OpId, Value> records_;
  std::vector<OpenSegment> open_;
};

}  // namespace

Checked<Module> Differentiate(const Module& module, std::span<const ValueId> sources) {
  const Activity activity(module, sources);
  for (const Op& op : module.ops) {
    if (op.kind == OpKind::kCollective) {
      return Diagnostic{Code::kUnsupportedFeature, "there is no gradient through the export of one rank"}
          .At(module.origin(op))
          .Help("export the network in stand-alone mode, and train it with --devices");
    }
    if (!IsIndexMap(op.kind) || !activity.IsActive(op.result()) || IsFloat(module.type(op.result()).dtype)) continue;
    return Diagnostic{Code::kUnsupportedFeature,
                      "there is no gradient through a list of closures that hold one another"}
        .At(module.origin(op))
        .Help("keep tensors in the list, and call the closure on them");
  }
  const Tape tape(module, activity);
  return Simplify(Recorder(tape).Build(sources));
}

}  // namespace fgc
