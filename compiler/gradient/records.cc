#include "compiler/gradient/records.h"

#include "compiler/math/arrays.h"

namespace fgc {
namespace {

// A node has either two children or a contribution.
enum Field : uint8_t { kLeft, kRight, kContribution, kFields };

Values InShapesOf(Values values, const Values& others) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = Reshape(values[i], others[i].shape());
  return values;
}

std::vector<Type> DynamicTypes(const Values& values) {
  std::vector<Type> types;
  for (const Value value : values) types.push_back({value.dtype(), Shape(value.rank())});
  return types;
}

}  // namespace

Value RecordGradients::Add(Value a, Value b) {
  return IsFloat(a.dtype()) ? a + b : b_.Pack(prefix_ + " node", {a, b, b_.Index(0)});
}

Value RecordGradients::Leaf(const std::string& layout, const Values& fields) {
  return b_.Pack(prefix_ + " node", {b_.Index(0), b_.Index(0), b_.Pack(prefix_ + " of " + layout, fields)});
}

// The ops that make records of one layout may know different extents, so the function takes them all as dynamic.
Values RecordGradients::Total(const std::string& layout, Value tree, const Values& sums) {
  FuncId& total = totals_[layout];
  if (!total.valid()) {
    Module& module = b_.module();
    total = module.AddFunction("total");
    module.functions[total].results = DynamicTypes(sums);
    for (const Type& type : DynamicTypes(Joined({tree}, sums))) module.AddParameter(module.functions[total].body, type);
  }
  return InShapesOf(b_.Call(total, Joined({tree}, sums)), sums);
}

Values RecordGradients::Visit(const std::string& layout, FuncId self, Value tree, const Values& sums) {
  const Values node = b_.Unpack(prefix_ + " node", tree, std::vector<Type>(kFields, {DType::kI64}));
  return b_.Choose(Equal(node[kContribution], 0), 2, DynamicTypes(sums), [&](int has_children) {
    if (has_children != 0) return b_.Call(self, Joined({node[kRight]}, b_.Call(self, Joined({node[kLeft]}, sums))));
    Values fields = InShapesOf(b_.Unpack(prefix_ + " of " + layout, node[kContribution], DynamicTypes(sums)), sums);
    for (size_t i = 0; i < sums.size(); ++i) fields[i] = Add(sums[i], fields[i]);
    return fields;
  });
}

void RecordGradients::AddFunctions() {
  for (const auto& total : totals_) {
    const Values parameters = b_.BeginFunction(total.second);
    const Values sums(parameters.begin() + 1, parameters.end());
    b_.Return(b_.Choose(Equal(parameters[0], 0), 2, DynamicTypes(sums), [&](int empty) {
      return empty != 0 ? sums : Visit(total.first, total.second, parameters[0], sums);
    }));
  }
}

}  // namespace fgc
