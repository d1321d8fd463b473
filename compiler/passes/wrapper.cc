#include "compiler/passes/wrapper.h"

#include <algorithm>
#include <ranges>

#include "absl/log/check.h"
#include "compiler/math/arrays.h"

namespace fgc {

Wrapper::Wrapper(const Module& inner) : Rewriter(inner), weights_used_(inner.WeightsByFunction()) {
  builder().module().interface = {};
  builder().BeginFunction(builder().module().AddFunction("main"));
}

Wrapper::~Wrapper() = default;

Value Wrapper::AddInput(std::string name, const Type& pattern) {
  Module& module = builder().module();
  const RegionId body = module.functions[Module::kEntry].body;
  const ValueId input = module.AddParameter(body, pattern, std::move(name));
  std::vector<ValueId>& parameters = module.regions[body].parameters;
  std::rotate(parameters.begin() + input_count_++, parameters.end() - 1, parameters.end());  // The state stays last.
  return {builder(), input};
}

Values Wrapper::CopyInputs(size_t count) {
  Values inputs;
  for (const auto& [name, type] : InputsOf(source())) {
    if (inputs.size() < count) inputs.push_back(AddInput(name, type));
  }
  return inputs;
}

Wrapper::StateVariable& Wrapper::AddState(std::string name, Tensor first) {
  Module& module = builder().module();
  const ValueId flat =
      module.AddParameter(module.functions[Module::kEntry].body, {first.dtype(), {first.size()}}, name);
  const Value contents = Reshape({builder(), flat}, ToShape(first.shape()));
  state_.push_back({contents, contents, first.elided()});
  module.interface.state.push_back({std::move(name), std::move(first)});
  return state_.back();
}

Wrapper::StateVariable& Wrapper::MakeState(ValueId weight) {
  const Tensor& first = *source().tensor(weight);
  StateVariable& variable =
      AddState(source().values[weight].name, IsHalf(first.dtype()) ? first.As(DType::kF32) : first);
  Replace(weight, Cast(variable.before, first.dtype()));
  return variable;
}

void Wrapper::Replace(ValueId weight, Value value) {
  replaced_.insert(weight);
  Bind(weight, value);
}

void Wrapper::Branch(Value selector, int arms, absl::FunctionRef<void(int)> arm) {
  const std::deque<StateVariable> start = state_;
  std::vector<Type> types;
  for (const StateVariable& variable : state_) types.push_back(variable.before.type());
  const Values joined = builder().Choose(selector, arms, types, [&](int which) {
    std::ranges::copy(start, state_.begin());
    arm(which);
    Values contents;
    for (const StateVariable& variable : state_) contents.push_back(variable.after);
    return contents;
  });
  for (size_t i = 0; i < state_.size(); ++i) state_[i].after = joined[i];
}

std::vector<ValueId> Wrapper::Captures(FuncId function) {
  std::vector<ValueId> captures;
  std::ranges::set_intersection(weights_used_[function.index], replaced_, std::back_inserter(captures));
  return captures;
}

Values Wrapper::Call(const Values& inputs) {
  Values arguments = inputs;
  for (const auto& [name, first] : std::span(source().interface.state).subspan(inner_state_.size())) {
    inner_state_.push_back(&AddState(name, first));
  }
  for (const StateVariable* variable : inner_state_) arguments.push_back(Flatten(variable->after));
  const Region& body = source().body(Module::kEntry);
  const Op& last = source().ops[body.ops.back()];
  CHECK(last.kind == OpKind::kReturn);
  BindAll(body.parameters, arguments);
  RewriteEntry(std::span(body.ops).first(body.ops.size() - 1));
  builder().set_origin({});
  Values results = LookupAll(last.operands);
  for (StateVariable* variable : inner_state_ | std::views::reverse) {
    variable->after = Reshape(results.back(), variable->before.shape());
    results.pop_back();
  }
  return results;
}

Module Wrapper::Finish(Values results) {
  Module& module = builder().module();
  module.interface.ranks_of_results.assign(results.size(), 1);
  for (const StateVariable& variable : state_) results.push_back(Flatten(variable.after));
  module.functions[Module::kEntry].results = Patterns(results);
  builder().Return(results);
  AddFunctions();
  RewriteCallees();
  return TakeTarget();
}

}  // namespace fgc
