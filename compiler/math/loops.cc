#include "compiler/math/loops.h"

namespace fgc {
namespace {

// The slots of `tensors`, each in the shape and with the parts of its counterpart in `like`.
Values Pack(const Tensors& tensors, const Tensors& like) {
  Values slots;
  for (size_t i = 0; i < like.size(); ++i) {
    const Complex tensor = like[i].is_real() ? tensors[i] : tensors[i].Filled();
    for (const Value part : tensor.Slots()) slots.push_back(Reshape(part, like[i].shape()));
  }
  return slots;
}

Tensors Unpack(const Values& slots, const Tensors& like) {
  Tensors tensors;
  auto next = slots.begin();
  for (const Complex& model : like) tensors.push_back(model.Map([&](Value) { return *next++; }));
  return tensors;
}

}  // namespace

Values While(Value most, const Values& initial, absl::FunctionRef<Value(const Values&)> goes_on,
             absl::FunctionRef<Values(Value, const Values&)> body) {
  Builder& b = most.builder();
  std::vector<Type> types;
  for (const Value value : initial) types.push_back(value.type());
  return b.Loop(Inserted(initial, 0, b.Index(0)), Inserted(types, 0, {DType::kI64}), types,
                [&](OpId loop, const Values& state) {
                  const Value iteration = state[0];
                  const Values carried(state.begin() + 1, state.end());
                  b.Switch(Less(iteration, most) & goes_on(carried), 2, {}, [&](OpId, int more) {
                    if (more == 0) return b.Exit(loop, carried);
                    const Values next = body(iteration, carried);
                    b.Repeat(loop, Inserted(next, 0, iteration + 1));
                  });
                  b.Unreachable();
                });
}

Tensors For(Value count, const Tensors& initial, absl::FunctionRef<Tensors(Value, const Tensors&)> body) {
  const auto always = [&](const Tensors&) { return count.builder().Scalar(DType::kBool, 1); };
  return While(count, initial, always, body);
}

Tensors While(Value most, const Tensors& initial, absl::FunctionRef<Value(const Tensors&)> goes_on,
              absl::FunctionRef<Tensors(Value, const Tensors&)> body) {
  const auto test = [&](const Values& slots) { return goes_on(Unpack(slots, initial)); };
  const auto step = [&](Value iteration, const Values& slots) {
    return Pack(body(iteration, Unpack(slots, initial)), initial);
  };
  return Unpack(While(most, Pack(initial, initial), test, step), initial);
}

}  // namespace fgc
