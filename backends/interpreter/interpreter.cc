#include "backends/interpreter/interpreter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"
#include "compiler/eval/evaluate.h"
#include "compiler/ir/core_ops.h"
#include "compiler/ir/run_time_errors.h"

namespace fgc {
namespace {

using enum OpKind;
using Tensors = std::vector<Tensor>;

int64_t Bytes(const Tensors& tensors) {
  int64_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += tensor.byte_size() + int64_t{sizeof tensor};
  return bytes;
}

// A tensor is let go after the last op of its own region that uses it, at any depth.
class LastUses {
 public:
  explicit LastUses(const Module& module) : by_op_(module.ops.size()), reached_(module.regions.size()) {
    for (const Function& function : module.functions) Visit(module, function.body);
    for (const auto& [value, use] : latest_) by_op_[use.op.index].push_back(value);
  }

  const std::vector<ValueId>& At(OpId op) const { return by_op_[op.index]; }

 private:
  struct Use {
    RegionId home;
    OpId op;
  };

  void Visit(const Module& module, RegionId region) {
    for (const OpId id : module.regions[region].ops) {
      reached_[region.index] = id;
      module.ForEachUse(module.ops[id], [&](ValueId value) {
        if (const auto use = latest_.find(value); use != latest_.end()) {
          use->second.op = reached_[use->second.home.index];
        }
      });
      for (const RegionId inner : module.ops[id].regions) Visit(module, inner);
      for (const ValueId result : module.ops[id].results) {
        if (module.type(result).rank() > 0) latest_[result] = {region, id};
      }
    }
  }

  std::vector<std::vector<ValueId>> by_op_;
  std::vector<OpId> reached_;  // By region: the op that the walk is at, or inside.
  absl::flat_hash_map<ValueId, Use> latest_;
};

// Calls and regions are kept on stacks of its own, so the native stack never grows with the model.
class Interpreter : public Executable {
 public:
  Interpreter(Module module, RunOptions options)
      : module_(std::move(module)), options_(std::move(options)), last_uses_(module_) {}

  Checked<> Call(std::span<const Tensor> inputs, std::span<NamedTensor> state) override {
    frames_.clear();
    records_.clear();
    iterations_ = 0;
    held_bytes_ = 0;
    Tensors arguments(inputs.begin(), inputs.end());
    for (const NamedTensor& item : state) arguments.push_back(item.tensor.Reshaped({item.tensor.size()}));
    EnterFunction(Module::kEntry, arguments);
    while (!frames_.empty()) FGC_TRY(RunNextOp());
    for (NamedTensor& item : state | std::views::reverse) {
      item.tensor = results_.back().Reshaped(item.tensor.shape());
      results_.pop_back();
    }
    return {};
  }

  Tensors Results() const override { return results_; }

 private:
  struct Cursor {
    OpId owner;  // Invalid for a function's body.
    RegionId region;
    size_t next = 0;
  };

  struct Frame {
    absl::flat_hash_map<ValueId, Tensor> values;
    std::vector<Cursor> cursors;
  };

  const Tensor& Get(ValueId value) const {
    return module_.values[value].is_global() ? *module_.tensor(value) : frames_.back().values.at(value);
  }

  void Forget(ValueId value) {
    if (const auto entry = frames_.back().values.extract(value)) held_bytes_ -= entry.mapped().byte_size();
  }

  void Set(ValueId value, const Tensor& tensor) {
    Forget(value);
    held_bytes_ += tensor.byte_size();
    frames_.back().values.emplace(value, tensor);
  }

  void Bind(const std::vector<ValueId>& values, const Tensors& tensors) {
    for (size_t i = 0; i < values.size(); ++i) {
      Set(values[i], tensors[i]);
      for (int axis = 0; axis < tensors[i].rank(); ++axis) {
        const Dim dim = module_.type(values[i]).shape[axis];
        if (module_.binds(values[i], dim)) Set(dim.value, Tensor::IntegerScalar(DType::kI64, tensors[i].shape()[axis]));
      }
    }
  }

  void Enter(OpId owner, RegionId region, const Tensors& arguments) {
    frames_.back().cursors.push_back({owner, region});
    Bind(module_.regions[region].parameters, arguments);
  }

  void EnterFunction(FuncId function, const Tensors& arguments) {
    frames_.emplace_back();
    Enter({}, module_.functions[function].body, arguments);
  }

  void Unwind(OpId target) {
    std::vector<Cursor>& cursors = frames_.back().cursors;
    while (cursors.back().owner != target) cursors.pop_back();
    cursors.pop_back();
  }

  OpId Current() const {
    const Cursor& cursor = frames_.back().cursors.back();
    return module_.regions[cursor.region].ops[cursor.next];
  }

  // Completes the op under the cursor.
  Checked<> Finish(const Tensors& results) {
    const OpId id = Current();
    Bind(module_.ops[id].results, results);
    for (const ValueId value : last_uses_.At(id)) Forget(value);
    ++frames_.back().cursors.back().next;
    return {};
  }

  Checked<> RequireRoom(const Op& op, double bytes) const {
    // An op may need a few copies of its operands as well as its result.
    if (static_cast<double>(held_bytes_) + 3 * bytes < static_cast<double>(MemoryLimit()) / 2) return {};
    return WithDetails(OutOfMemory(module_.origin(op)), Ints{Tensor::Scalar(DType::kI64, bytes).Integer(0)});
  }

  Ints ShapeOf(ValueId value) const {
    Ints shape;
    for (const Dim dim : module_.type(value).shape) {
      shape.push_back(dim.is_static() ? dim.size : Get(dim.value).Integer(0));
    }
    return shape;
  }

  Checked<> Compute(const Op& op, const Tensors& operands) {
    const Type& type = module_.type(op.result());
    const Ints shape = ShapeOf(op.result());
    double bytes = ByteSize(type.dtype);
    for (const int64_t extent : shape) bytes *= static_cast<double>(extent);
    FGC_TRY(RequireRoom(op, bytes));
    return Finish({Evaluate(op, operands, type.dtype, shape)});
  }

  Checked<> Exchange(const Op& op, const Tensors& operands) {
    if (!options_.exchange) return NoPeers(module_.origin(op));
    Tensors results;
    for (const ValueId result : op.results) {
      results.push_back(Tensor::Zeros(module_.type(result).dtype, ShapeOf(result)));
    }
    FGC_TRY(options_.exchange(CollectiveOp(op).collective, operands, results));
    return Finish(results);
  }

  // Runs the op under the cursor. One that enters a region or a function is finished later, by the jump or the return
  // that leaves it.
  Checked<> RunNextOp() {
    const OpId id = Current();
    const Op& op = module_.ops[id];
    Tensors operands;
    for (const ValueId operand : std::span(op.operands).subspan(op.kind == kCall ? 1 : 0)) {
      operands.push_back(Get(operand));
    }
    switch (op.kind) {
      case kCheck: {
        if (operands[0].Integer(0) != 0) return Finish({});
        Ints details;
        for (const Tensor& detail : std::span(operands).subspan(1)) details.push_back(detail.Integer(0));
        return WithDetails(FailedCheck(module_, op), details);
      }
      case kPrint:
        if (options_.print) options_.print(PrintOp(op).texts, operands);
        return Finish({});
      case kCollective:
        return Exchange(op, operands);
      case kPack:
        held_bytes_ += Bytes(records_.emplace_back(operands));
        FGC_TRY(RequireRoom(op, static_cast<double>(Bytes(operands))));
        return Finish({Tensor::IntegerScalar(DType::kI64, std::ssize(records_))});
      case kUnpack:
        return Finish(records_[operands[0].Integer(0) - 1]);
      case kCall:
        if (std::ssize(frames_) > limits::kCallDepth) {
          return WithDetails(CallTooDeep(module_.origin(op)), Ints{limits::kCallDepth});
        }
        EnterFunction(module_.callee(op), operands);
        return {};
      case kBlock:
      case kLoop:
        Enter(id, op.regions[0], operands);
        return {};
      case kSwitch:
        Enter(id, op.regions.at(operands[0].Integer(0)), {});
        return {};
      case kExit:
        Unwind(op.target);
        return Finish(operands);
      case kRepeat:
        if (++iterations_ > options_.max_trips) {
          return WithDetails(TooManyIterations(module_.origin(op)), Ints{options_.max_trips});
        }
        Unwind(op.target);
        Enter(op.target, module_.ops[op.target].regions[0], operands);
        return {};
      case kReturn:
        for (const auto& [value, tensor] : frames_.back().values) held_bytes_ -= tensor.byte_size();
        frames_.pop_back();
        if (!frames_.empty()) return Finish(operands);
        results_ = std::move(operands);
        return {};
      case FGC_TENSOR_OPS:
        return Compute(op, operands);
      case kPrimitive:
      case kApply:
      case kUnreachable:
        break;
    }
    UnexpectedOp(op.kind);
  }

  Module module_;
  RunOptions options_;
  LastUses last_uses_;
  std::vector<Frame> frames_;
  std::vector<Tensors> records_;
  Tensors results_;
  int64_t iterations_ = 0;
  int64_t held_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Executable> MakeInterpreter(Module module, const RunOptions& options) {
  return std::make_unique<Interpreter>(std::move(module), options);
}

}  // namespace fgc
