#include "compiler/training/surrogate_step.h"

#include <map>

#include "compiler/gradient/activity.h"
#include "compiler/math/arrays.h"
#include "compiler/passes/wrapper.h"

namespace fgc::train {

bool IsForwardPass(const Module& module) {
  double balance = 0;
  for (const ValueId weight : module.weights) balance += static_cast<double>(module.tensor(weight)->byte_size());
  for (const NamedTensor& item : module.interface.state) balance -= static_cast<double>(item.tensor.byte_size());
  return balance > 0;
}

Module AddSurrogateLoss(const Module& forward) {
  Wrapper wrapper(forward);
  Value total = wrapper.builder().Scalar(DType::kF32, 0);
  for (const Value result : wrapper.Call(wrapper.CopyInputs())) {
    if (IsFloat(result.dtype())) total = total + Sum(Cast(result * result, DType::kF32));
  }
  return wrapper.Finish({total});
}

std::vector<ValueId> ActiveWeights(const Module& loss) {
  std::vector<ValueId> weights = loss.weights;
  std::erase_if(weights,
                [&](ValueId weight) { return !IsFloat(loss.type(weight).dtype) || loss.tensor(weight)->elided(); });
  const Activity activity(loss, weights);
  std::erase_if(weights, [&](ValueId weight) { return !activity.IsActive(weight); });
  return weights;
}

Module AddSurrogateUpdate(const Module& gradient, const Module& loss, std::span<const ValueId> weights) {
  Wrapper step(gradient);
  Values inputs = step.CopyInputs(InputsOf(loss).size());
  inputs.push_back(step.builder().Scalar(DType::kF32, 1));
  std::map<std::string_view, ValueId> by_name;
  for (const ValueId weight : gradient.weights) by_name[gradient.values[weight].name] = weight;
  std::vector<Wrapper::StateVariable*> variables;
  for (const ValueId weight : weights) {
    const std::string& name = loss.values[weight].name;
    variables.push_back(by_name.contains(name) ? &step.MakeState(by_name[name])
                                               : &step.AddState(name, *loss.tensor(weight)));
  }
  const Values results = step.Call(inputs);
  for (size_t i = 0; i < variables.size(); ++i) {
    variables[i]->after = variables[i]->before - Cast(results[1 + i], variables[i]->before.dtype());
  }
  return step.Finish({});
}

}  // namespace fgc::train
