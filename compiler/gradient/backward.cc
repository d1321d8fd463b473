#include "compiler/gradient/backward.h"

#include <algorithm>
#include <ranges>

#include "compiler/gradient/rules.h"
#include "compiler/ir/core_ops.h"
#include "compiler/math/arrays.h"

namespace fgc {

using enum OpKind;

Backward::Backward(const Tape& tape, Builder& builder, std::function<Value(ValueId)> lookup)
    : tape_(tape),
      source_(tape.module()),
      b_(builder),
      record_gradients_(builder, tape.prefix()),
      adjoints_(tape, builder, record_gradients_, std::move(lookup)) {}

void Backward::Declare(FuncId function) {
  Module& target = b_.module();
  const FuncId reversed = functions_[function] = target.AddFunction(source_.functions[function].name + "_backward");
  const std::vector<Type> seeds = Pick(source_.functions[function].results, tape_.activity().ActiveResults(function));
  for (const Type& type : Joined({{DType::kI64}}, seeds)) target.AddParameter(target.functions[reversed].body, type);
  for (const ValueId use : tape_.ActiveUses(function)) {
    target.functions[reversed].results.push_back(source_.type(use).Pattern());
  }
}

Values Backward::Entry(std::map<OpId, Value> records, Value seed, std::span<const ValueId> sources) {
  const Segment segment = tape_.FirstSegment(source_.functions[Module::kEntry].body);
  records_ = std::move(records);
  adjoints_.Add(source_.ops[segment.last].operands[0], seed);
  ReverseOps(segment.ops);
  return adjoints_.SumsOrZeros(sources);
}

void Backward::AddFunctions() {
  for (const auto& [function, reversed] : functions_) {
    const Values parameters = b_.BeginFunction(reversed);
    Values& seeds = seeds_[{kReturn, {}}] = Values(source_.functions[function].results.size());
    for (size_t i = 0; const int64_t result : tape_.activity().ActiveResults(function)) seeds[result] = parameters[++i];
    const Segment segment = tape_.FirstSegment(source_.functions[function].body);
    const std::vector<ValueId> uses = tape_.ActiveUses(function);
    adjoints_.Inside({}, {}, [&] {
      ReverseSegment(segment, parameters[0]);
      b_.Return(adjoints_.SumsOrZeros(uses));
    });
  }
  record_gradients_.AddFunctions();
}

Values Backward::Sums(std::span<const ValueId> values) const {
  Values sums;
  for (const ValueId value : values) sums.push_back(adjoints_.Sum(value));
  return sums;
}

Value Backward::ReverseSegment(const Segment& segment, Value record) {
  const std::vector<ValueId> saved = tape_.SavedValues(segment);
  const std::vector<OpId> recorded = tape_.RecordedOps(segment);
  std::vector<Type> types;
  for (const ValueId value : saved) types.push_back(source_.type(value).Pattern());
  types.resize(types.size() + recorded.size() + kLinks, {DType::kI64});
  const Values fields = b_.Unpack(tape_.Layout(segment), record, types);
  auto field = fields.begin();
  for (const ValueId value : saved) adjoints_.Restore(value, *field++);
  for (const OpId op : recorded) records_[op] = *field++;

  const Op& last = source_.ops[segment.last];
  if (HasRegions(last.kind)) {
    records_[segment.last] = field[kInsideLast];
    ReverseRest(segment, field[kRest]);
  } else if (last.kind != kUnreachable) {
    const Values& seeds = seeds_.at({last.kind, last.target});
    for (size_t i = 0; i < seeds.size(); ++i) adjoints_.Add(last.operands[i], seeds[i]);
  }
  ReverseOps(segment.ops);
  return field[kEarlierIteration];
}

// For a segment whose last op is a control op. Reverses what followed that op, which ran only if it has a record, and
// then the op itself.
void Backward::ReverseRest(const Segment& segment, Value record) {
  const std::vector<ValueId>& results = source_.ops[segment.last].results;
  Values seeds(results.size());
  if (const std::optional<Segment> next = tape_.NextSegment(segment)) {
    const std::vector<ValueId> uses = tape_.ActiveUses(segment.rest);
    const auto position = [&](ValueId value) { return std::ranges::find(results, value) - results.begin(); };
    const auto arrives = [&](ValueId value) { return position(value) < std::ssize(results); };
    std::vector<Type> types;
    for (const ValueId use : uses) types.push_back(arrives(use) ? adjoints_.DynamicTypeOf(use) : adjoints_.TypeOf(use));
    const Values before = Sums(uses);
    const Values after = b_.Choose(NotEqual(record, 0), 2, types, [&](int ran) {
      Values sums;
      adjoints_.Inside(uses, before, [&] {
        if (ran != 0) ReverseSegment(*next, record);
        for (const ValueId use : uses) {
          sums.push_back(ran == 0 && arrives(use) ? b_.Filler(types[sums.size()]) : adjoints_.SumOrZeros(use));
        }
      });
      return sums;
    });
    for (size_t i = 0; i < uses.size(); ++i) {
      if (arrives(uses[i])) {
        seeds[position(uses[i])] = after[i];
      } else {
        adjoints_.Set(uses[i], after[i]);
      }
    }
  }
  ReverseControlOp(segment.last, seeds);
}

// Pulls gradients back through the ops, last first. An op whose results have no gradient is skipped.
void Backward::ReverseOps(std::span<const OpId> ops) {
  for (const OpId id : ops | std::views::reverse) {
    const Op& op = source_.ops[id];
    const Values seeds = Sums(op.results);
    if (std::ranges::none_of(seeds, &Value::valid)) continue;
    b_.set_origin(op.origin);
    if (IsTensorOp(op.kind) && IsFloat(seeds[0].dtype())) {
      PullBack(op, seeds[0], ops[0], adjoints_);
    } else if (op.kind == kSelect) {  // It selects between the handles of records.
      const SelectOp select(op);
      adjoints_.Add(select.then, Where(adjoints_.Primal(select.condition), seeds[0], 0));
      adjoints_.Add(select.otherwise, Where(adjoints_.Primal(select.condition), 0, seeds[0]));
    } else if (HasRegions(op.kind)) {
      ReverseControlOp(id, seeds);
    } else if (op.kind == kCall) {
      ReverseCall(id);
    } else {
      ReverseRecord(op);
    }
  }
}

void Backward::ReverseControlOp(OpId id, const Values& seeds) {
  const Op& op = source_.ops[id];
  seeds_[{kExit, id}] = seeds;
  if (op.kind == kLoop) {
    ReverseLoop(id);
  } else if (op.kind == kSwitch) {
    ReverseSwitch(id);
  } else {
    ReverseSegment(tape_.FirstSegment(op.regions[0]), records_.at(id));
  }
}

// Takes the arm that the forward pass took. A value that this arm did not use has a gradient of zero. Those zeros are
// never stored: a `select` supplies them where the gradient is used.
void Backward::ReverseSwitch(OpId id) {
  const Op& op = source_.ops[id];
  const std::vector<ValueId> uses = tape_.ActiveUses(op);
  std::vector<Type> types;
  for (const ValueId use : uses) types.push_back(adjoints_.TypeOf(use));
  const Values before = Sums(uses);
  const Value selector = adjoints_.Primal(SwitchOp(op).selector);
  std::vector<Ints> arms_with_sum(uses.size());
  const Values after = b_.Choose(selector, static_cast<int>(op.regions.size()), types, [&](int arm) {
    Values sums;
    adjoints_.Inside(uses, before, [&] {
      ReverseSegment(tape_.FirstSegment(op.regions[arm]), records_.at(id));
      sums = Sums(uses);
    });
    for (size_t i = 0; i < uses.size(); ++i) {
      if (sums[i].valid()) {
        arms_with_sum[i].push_back(arm);
      } else {
        sums[i] = b_.Filler(types[i]);
      }
    }
    return sums;
  });
  for (size_t i = 0; i < uses.size(); ++i) {
    const bool in_every_arm = arms_with_sum[i].size() == op.regions.size();
    Value has_sum = b_.Scalar(DType::kBool, in_every_arm ? 1 : 0);
    for (const int64_t arm : in_every_arm ? Ints{} : arms_with_sum[i]) {
      has_sum = has_sum | Equal(Cast(selector, DType::kI64), b_.Index(arm));
    }
    adjoints_.Set(uses[i], Where(has_sum, after[i], 0));
  }
}

// Runs the iterations from the last to the first, by following their records' links. The new loop carries the gradients
// of what the body uses from outside, those of its parameters, and the next record.
void Backward::ReverseLoop(OpId id) {
  const Op& op = source_.ops[id];
  const Segment body = tape_.FirstSegment(op.regions[0]);
  const std::vector<ValueId> uses = tape_.ActiveUses(op);
  Ints active = Axes(std::ssize(op.operands));
  std::erase_if(active, [&](int64_t i) { return !adjoints_.IsActive(body.inputs[i]); });
  const std::vector<ValueId> parameters = Pick(source_.regions[op.regions[0]].parameters, active);

  Values initial = adjoints_.SumsOrZeros(uses);
  std::vector<Type> types;
  for (const Value sum : initial) types.push_back(sum.type());
  // The last iteration did not end in a `repeat`, so it reads no gradient of the parameters.
  for (const ValueId parameter : parameters) {
    initial.push_back(b_.Filler(types.emplace_back(adjoints_.DynamicTypeOf(parameter))));
  }

  const auto iteration = [&](OpId loop, const Values& carried) {
    Values& seeds = seeds_[{kRepeat, id}] = Values(op.operands.size());
    for (size_t i = uses.size(); const int64_t parameter : active) seeds[parameter] = carried[i++];
    adjoints_.Inside(uses, carried, [&] {
      const Value earlier = ReverseSegment(body, carried.back());
      const Values sums = adjoints_.SumsOrZeros(Joined(uses, parameters));
      b_.Switch(Equal(earlier, 0), 2, {}, [&](OpId, int is_first) {
        if (is_first != 0) {
          b_.Exit(loop, sums);
        } else {
          b_.Repeat(loop, Joined(sums, {earlier}));
        }
      });
    });
    b_.Unreachable();
  };
  const Values after = b_.Loop(Joined(initial, {records_.at(id)}), Joined(types, {{DType::kI64}}), types, iteration);
  auto next = after.begin();
  for (const ValueId use : uses) adjoints_.Set(use, *next++);
  for (const int64_t parameter : active) adjoints_.Add(op.operands[parameter], *next++);
}

void Backward::ReverseCall(OpId id) {
  const Op& op = source_.ops[id];
  const FuncId callee = source_.callee(op);
  const Values seeds = adjoints_.SumsOrZeros(Pick(op.results, tape_.activity().ActiveResults(callee)));
  const Values terms = b_.Call(functions_.at(callee), Joined({records_.at(id)}, seeds));
  const std::vector<ValueId>& parameters = source_.body(callee).parameters;
  for (size_t i = 0; const ValueId use : tape_.ActiveUses(callee)) {
    const auto parameter = std::ranges::find(parameters, use);
    adjoints_.Add(parameter != parameters.end() ? CallOp(op).arguments[parameter - parameters.begin()] : use,
                  terms[i++]);
  }
}

void Backward::ReverseRecord(const Op& op) {
  const std::string& layout = RecordLayout(op);
  const Ints active = tape_.activity().ActiveFields(layout);
  if (op.kind == kUnpack) {
    return adjoints_.Add(UnpackOp(op).record,
                         record_gradients_.Leaf(layout, adjoints_.SumsOrZeros(Pick(op.results, active))));
  }
  const std::vector<ValueId> fields = Pick(op.operands, active);
  Values zeros;
  for (const ValueId field : fields) zeros.push_back(b_.Zeros(adjoints_.TypeOf(field)));
  const Values totals = record_gradients_.Total(layout, adjoints_.Sum(op.result()), zeros);
  for (size_t i = 0; i < fields.size(); ++i) adjoints_.Add(fields[i], totals[i]);
}

}  // namespace fgc
