#include "tests/integration/random_control.h"

#include <random>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/math/composites.h"

namespace fgc {
namespace {

using enum OpKind;

Type Vector() { return {DType::kF64, {Dim()}}; }
const Type kCount{DType::kI64};

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed), b_(module_) {}

  Module Run() {
    Tensor table = Tensor::Zeros(DType::kF64, {3});
    for (int i = 0; i < 3; ++i) table.SetReal(i, 0.4 + 0.3 * i);
    table_ = {b_, module_.AddWeight("table", table)};
    const FuncId entry = Declare("main", {Vector(), Vector()});
    recursive_ = Declare("recursive", {Vector(), Vector(), kCount});

    Values parameters = b_.BeginFunction(entry);
    length_ = parameters[0].dim(0);
    b_.Return({Statements(Named(parameters), 3).back()});

    parameters = b_.BeginFunction(recursive_);
    length_ = parameters[0].dim(0);
    depth_left_ = parameters[2];
    b_.Return({Statements(Named({parameters[0], parameters[1]}), 2).back()});
    return std::move(module_);
  }

 private:
  struct JumpTarget {
    OpId nest;
    Value iteration;  // Counts from 0, if the nest is a loop.
  };

  FuncId Declare(std::string name, const std::vector<Type>& parameters) {
    const FuncId function = module_.AddFunction(std::move(name));
    for (const Type& type : parameters) module_.AddParameter(module_.functions[function].body, type);
    module_.functions[function].results = {Vector()};
    return function;
  }

  size_t Below(size_t count) { return random_() % count; }
  Value Any(const Values& pool) { return pool[Below(pool.size())]; }
  Value Named(Value x) const { return Reshape(x, {length_}); }
  Values Named(Values values) const {
    for (Value& value : values) value = Named(value);
    return values;
  }
  Value Condition(const Values& pool) {
    return Less(Unary(kSin, Sum(Any(pool)) * static_cast<double>(3 + Below(5))), 0.1);
  }
  Values Two(const Values& pool) { return {pool.back(), Any(pool)}; }

  Values Statements(Values pool, int depth) {
    for (size_t left = 1 + Below(4); left > 0; --left) {
      std::ranges::copy(depth > 0 && Below(3) > 0 ? Nest(pool, depth - 1) : Values{Arithmetic(pool)},
                        std::back_inserter(pool));
      const Value earlier = Any(pool);
      pool.push_back(Tanh(pool.back() + 0.7 * earlier));
    }
    return pool;
  }

  Value Arithmetic(const Values& pool) {
    const Value x = Any(pool);
    const Value y = Any(pool);
    switch (Below(5)) {
      case 0:
        return x * y;
      case 1:
        return x * b_.Gather(table_, b_.Iota(DType::kI64, length_) % 3, 0);
      case 2:
        return Softmax(x, 0) + Reverse(y, {0});
      case 3:
        return b_.Update(x, b_.SliceAxis(y, 0, b_.Index(1), 1) * Sum(table_), {b_.Index(0)});
      default:
        return Sigmoid(x) - Mean(y, {0});
    }
  }

  Values Nest(const Values& pool, int depth) {
    switch (Below(7)) {
      case 0:
        return Named(b_.Block({Vector(), Vector()}, [&](OpId block) { Region({block}, pool, depth); }));
      case 1:
      case 2:
        return Named(b_.Switch(Condition(pool), 2, {Vector(), Vector()},
                               [&](OpId branch, int) { Region({branch}, pool, depth); }));
      case 3:
        return Loop(pool, depth);
      case 4:
        return Call(pool);
      case 5:
        return {Chain(pool)};
      default:
        return {Grow(pool)};
    }
  }

  // Ends with a jump to any nest around it, or out of the function.
  void Region(JumpTarget own, const Values& outer, int depth) {
    targets_.push_back(own);
    const Values pool = Statements(outer, depth);
    const JumpTarget target = Below(2) == 0 ? own : targets_[Below(targets_.size())];
    if (depth_left_.valid() && Below(6) == 0) {
      b_.Return({pool.back()});
    } else if (target.iteration.valid() && Below(4) > 0) {
      b_.Repeat(target.nest, Joined(Two(pool), {target.iteration + 1}));
    } else {
      b_.Exit(target.nest, Two(pool));
    }
    targets_.pop_back();
  }

  Values Loop(const Values& pool, int depth) {
    const Value iterations = b_.Index(static_cast<int64_t>(Below(4)));
    return Named(b_.Loop(Joined(Two(pool), {b_.Index(0)}), {Vector(), Vector(), kCount}, {Vector(), Vector()},
                         [&](OpId loop, const Values& carried) {
                           const Values inner = Joined(pool, Named({carried[0], carried[1]}));
                           b_.Switch(Less(carried[2], iterations), 2, {}, [&](OpId, int more) {
                             if (more != 0) {
                               Region({loop, carried[2]}, inner, depth);
                             } else {
                               b_.Exit(loop, Two(inner));
                             }
                           });
                           b_.Unreachable();
                         }));
  }

  Values Call(const Values& pool) {
    const Value left = depth_left_.valid() ? depth_left_ : b_.Index(2);
    return Named(b_.Choose(Less(0, left), 2, {Vector()}, [&](int deeper) {
      return deeper != 0 ? b_.Call(recursive_, Joined(Two(pool), {left - 1})) : Values{Any(pool)};
    }));
  }

  // As MindSpore's gradient of a loop does: one loop makes a list of records, and others read it.
  Value Chain(const Values& pool) {
    const std::string layout = absl::StrCat("link", layouts_++);
    const Value factor = Any(pool);
    const Value head = b_.For(b_.Index(2), {b_.Index(0), Any(pool)}, [&](Value, const Values& carried) -> Values {
      return {b_.Pack(layout, carried), Tanh(carried[1] * factor)};
    })[0];
    Value sum = Any(pool);
    for (size_t readings = 1 + Below(2); readings > 0; --readings) {
      sum = b_.For(b_.Index(static_cast<int64_t>(readings)), {head, sum}, [&](Value, const Values& carried) -> Values {
        const Values fields = b_.Unpack(layout, carried[0], {kCount, Vector()});
        return {fields[0], Unary(kSin, carried[1] + Named(fields[1]))};
      })[1];
    }
    return sum;
  }

  Value Grow(const Values& pool) {
    const Value grown = b_.Loop({Any(pool)}, {Vector()}, {Vector()}, [&](OpId loop, const Values& carried) {
      b_.Switch(Less(Length(carried[0], 0), 3 * b_.Extent(length_)), 2, {}, [&](OpId, int more) {
        if (more != 0) {
          b_.Repeat(loop, {b_.Concat({Tanh(carried[0]), Any(pool)}, 0)});
        } else {
          b_.Exit(loop, carried);
        }
      });
      b_.Unreachable();
    })[0];
    return Sum(Reshape(grown, {3, length_}), {0});
  }

  std::mt19937 random_;
  Module module_{Dialect::kCore, /*keeps_composites=*/true};
  Builder b_;
  Value table_;
  FuncId recursive_;
  Dim length_;
  Value depth_left_;  // Valid inside the recursive function.
  std::vector<JumpTarget> targets_;
  int layouts_ = 0;
};

}  // namespace

Module RandomControlFlow(uint32_t seed) { return Generator(seed).Run(); }

}  // namespace fgc
