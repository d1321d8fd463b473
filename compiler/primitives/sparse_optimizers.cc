// Optimizers whose gradient is some rows of a table, with their ids. Only those rows are read and written, in place. An
// id outside the table is skipped, because a look-up of it gives zeros.
#include <map>

#include "compiler/math/mathematics.h"
#include "compiler/math/optimizers.h"
#include "compiler/math/row_gradient.h"
#include "compiler/ops/decomposition.h"
#include "compiler/primitives/families.h"

namespace fgc {
namespace {

using optimizers::Rule;

Checked<RowGradient> ReadRows(const LoweringCall& call) {
  const Value weight = call.value("weight");
  const Value ids = call.value("indices", DType::kI64);
  const Value gradient = Cast(FGC_TRY(call.Shaped("gradient", Replaced(weight.shape(), 0, ids.dim(0)))),
                              Promote(weight.dtype(), DType::kF32));
  call.Require(Less(0, Length(weight, 0)), Code::kExtentMismatch, "is given an empty table");
  return RowGradient::Of(ids, gradient, Length(weight, 0));
}

// The weight and its running statistics, which are the first arguments.
Checked<Values> ReadTables(const LoweringCall& call) {
  Values tables;
  for (const Parameter& parameter : call.definition().signature.parameters()) {
    if (parameter.by_reference) tables.push_back(FGC_TRY(call.Shaped(parameter.name, call.value("weight").shape())));
  }
  return tables;
}

Values WriteTables(LoweringCall& call, Values tables) {
  for (size_t i = 0; i < tables.size(); ++i) {
    tables[i] = call.Write(call.definition().signature.parameters()[i].name, tables[i]);
  }
  return tables;
}

class RowUpdate : public optimizers::WeightUpdate {
 public:
  RowUpdate(const LoweringCall& call, const RowGradient& rows, Values tables)
      : call_(call), rows_(rows), tables_(std::move(tables)) {
    for (size_t i = 0; i < tables_.size(); ++i) positions_[call.definition().signature.parameters()[i].name] = i;
    for (const Value table : tables_) before_.push_back(rows.ReadFrom(table));
  }

  Value operator[](std::string_view name) const override {
    if (name == "gradient") return rows_.rows;
    return positions_.contains(name) ? before_[positions_.at(name)] : call_.BroadcastLike(name, rows_.rows);
  }
  bool Has(std::string_view name) const override { return call_.Has(name); }
  Checked<bool> Flag(std::string_view name) const override { return call_.Flag(name); }
  Value Set(std::string_view name, Value next) override {
    Value& table = tables_[positions_.at(name)];
    table = rows_.WriteTo(table, next);
    return next;
  }

  // Gives the tables after the step.
  Checked<Values> Take(Rule rule) {
    Set("weight", (*this)["weight"] - FGC_TRY(rule(*this)));
    return tables_;
  }

 private:
  const LoweringCall& call_;
  RowGradient rows_;
  Values tables_;
  Values before_;
  std::map<std::string_view, size_t> positions_;
};

// MindSpore's fused primitives take one step for each id.
Operator Summing(std::string_view name, const char* signature, Rule rule) {
  return Decomposition(name, signature, [=](LoweringCall& call) -> Decomposed {
    RowUpdate step(call, FGC_TRY(ReadRows(call)).WithRepeatsSummed(), FGC_TRY(ReadTables(call)));
    return WriteTables(call, FGC_TRY(step.Take(rule)));
  });
}

// The others take one for each row of the gradient, so a repeated id moves several times.
Operator InTurn(std::string_view name, const char* signature, Rule rule) {
  return Decomposition(name, signature, [=](LoweringCall& call) -> Decomposed {
    Builder& b = call.builder();
    const RowGradient rows = FGC_TRY(ReadRows(call));
    const Values tables = FGC_TRY(ReadTables(call));
    // An error cannot be returned from inside the loop, so the rule is tried here first.
    FGC_TRY(RowUpdate(call, rows, tables).Take(rule));
    return WriteTables(call, b.For(Length(rows.ids, 0), tables, [&](Value iteration, const Values& carried) {
      const auto one = [&](Value x) { return b.SliceAxis(x, 0, iteration, 1); };
      return *RowUpdate(call, {one(rows.ids), one(rows.lookups), one(rows.rows)}, carried).Take(rule);
    }));
  });
}

// Adam for a gradient that is zero in all other rows. Those still decay and move, but no whole gradient is made.
Decomposed SparseAdam(LoweringCall& call) {
  Builder& b = call.builder();
  const RowGradient rows = FGC_TRY(ReadRows(call)).WithRepeatsSummed();
  const Values tables = FGC_TRY(ReadTables(call));
  const DType dtype = rows.rows.dtype();
  const auto scalar = [&](std::string_view name) { return call.ReadScalar(name, dtype); };
  const auto add_to_rows = [&](Value table, Value terms) {
    return ScatterAxis(table, rows.ids, b.Gather(table, rows.ids, 0) + terms, 0, std::nullopt);
  };
  const Value beta1 = FGC_TRY(scalar("beta1"));
  const Value beta2 = FGC_TRY(scalar("beta2"));
  const Value epsilon = FGC_TRY(scalar("epsilon"));
  const Value rate =
      FGC_TRY(scalar("lr")) * Sqrt(1 - FGC_TRY(scalar("beta2_power"))) / (1 - FGC_TRY(scalar("beta1_power")));
  const Value fresh = (1 - beta1) * rows.rows;
  const Value mean = add_to_rows(Cast(tables[1], dtype) * beta1, fresh);
  const Value square = add_to_rows(Cast(tables[2], dtype) * beta2, (1 - beta2) * Square(rows.rows));
  const bool nesterov = FGC_TRY(call.Flag("use_nesterov"));
  Value weight = Cast(tables[0], dtype) - rate * (nesterov ? mean * beta1 : mean) / (Sqrt(square) + epsilon);
  if (nesterov) weight = add_to_rows(weight, -rate * fresh / (Sqrt(b.Gather(square, rows.ids, 0)) + epsilon));
  return WriteTables(call, {weight, mean, square});
}

}  // namespace

Operators SparseOptimizerOperators() {
  using namespace optimizers;
  constexpr const char* kAdam =
      "&weight: float[1..], &m: weight, &v: weight, beta1_power: value, beta2_power: value, lr: value, beta1: value, "
      "beta2: value, epsilon: value, gradient: float, indices: int[1], use_locking=false, use_nesterov=false";
  constexpr const char* kFtrl =
      "&weight: float[1..], &sum: weight, &linear: weight, gradient: float, indices: int[1], lr: value, l1: value, "
      "l2: value, lr_power: value";
  constexpr const char* kProximal =
      "&weight: float[1..], &sum: weight, lr: value, l1: value, l2: value, gradient: float, indices: int[1]";
  return {
      Decomposition("FusedSparseAdam", kAdam, SparseAdam),
      Summing("FusedSparseLazyAdam", kAdam, Adam),
      Summing("FusedSparseFtrl", kFtrl, Ftrl),
      Summing("FusedSparseProximalAdagrad", kProximal, ProximalAdagrad),
      InTurn("SparseApplyFtrl", kFtrl, Ftrl),
      InTurn("SparseApplyProximalAdagrad", kProximal, ProximalAdagrad),
      InTurn("SparseApplyRMSProp",
             "&weight: float[1..], &square: weight, &velocity: weight, lr: value, gradient: float, indices: int[1], "
             "rho: value, "
             "momentum: value, epsilon: value",
             RmsProp),
      InTurn("SparseApplyAdadelta",
             "&weight: float[1..], &square: weight, &change: weight, lr: value, rho: value, gradient: float, indices: "
             "int[1], "
             "epsilon: value",
             Adadelta),
      InTurn("SparseApplyAdagradV2",
             "&weight: float[1..], &sum: weight, gradient: float, indices: int[1], lr: value, epsilon: value, "
             "update_slots=true",
             Adagrad),
  };
}

}  // namespace fgc
