// The one container of the IR, for graph ops and core ops alike: flat stores, linked by typed ids.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "compiler/base/diagnostic.h"
#include "compiler/base/id.h"
#include "compiler/base/tensor.h"
#include "compiler/ir/literal.h"
#include "compiler/ir/op_kind.h"

namespace fgc {

using ValueId = Id<struct ValueTag>;
using OpId = Id<struct OpTag>;
using RegionId = Id<struct RegionTag>;
using OriginId = Id<struct OriginTag>;

// An extent: a constant, or an i64 value of the program. In a pattern, which is a type without such values, a dynamic
// extent is neither, and is written `?`.
struct Dim {
  int64_t size = -1;
  ValueId value;

  Dim() = default;
  Dim(int64_t constant) : size(constant) {}  // NOLINT(google-explicit-constructor): shapes are written as lists.
  explicit Dim(ValueId id) : value(id) {}

  bool is_static() const { return size >= 0; }
  friend auto operator<=>(Dim, Dim) = default;
};

using Shape = std::vector<Dim>;

Shape ToShape(const Ints& extents);
std::optional<Ints> StaticExtents(const Shape& shape);
std::optional<int64_t> StaticSize(const Shape& shape);

// Item i of the result is item `positions[i]` of `items`.
template <typename T>
std::vector<T> Pick(const std::vector<T>& items, const Ints& positions) {
  std::vector<T> picked;
  picked.reserve(positions.size());
  for (const int64_t position : positions) picked.push_back(items[position]);
  return picked;
}

Ints InversePermutation(const Ints& permutation);
// The axes below `rank` that are not in `axes`, in order.
Ints OtherAxes(int64_t rank, const Ints& axes);

struct Type {
  // Core values are all tensors. A graph value may be a Python number, a tensor whose rank is known only at run time,
  // or of a type that its file does not state.
  enum class Kind : uint8_t { kTensor, kNumber, kUnranked, kUnstated };

  DType dtype = DType::kF32;
  Shape shape;
  Kind kind = Kind::kTensor;

  static Type Unstated();
  static Type Of(const Tensor& tensor);

  int rank() const { return static_cast<int>(shape.size()); }
  // The same type, with `?` for each dynamic extent.
  Type Pattern() const;
  // Such as `f32[?, 3]`.
  std::string Text() const;
  // Whether a value of type `other` fits this pattern.
  bool Admits(const Type& other) const;

  bool operator==(const Type& other) const;
};

struct ValueInfo {
  enum class Kind : uint8_t {
    kResult,
    kParameter,
    kExtent,    // A dynamic extent that `owner`, a parameter or a result, defines by arriving with its shape.
    kConstant,  // Belongs to the module, like a weight, so every function may use it.
    kWeight,
  };

  Kind kind = Kind::kResult;
  Type type = Type::Unstated();
  std::string name;
  OpId op;  // Of a result.
  ValueId owner;
  Literal literal;

  bool is_global() const { return kind == Kind::kConstant || kind == Kind::kWeight; }
};

struct CoreAttrs;

// core_ops.h names the operands and the attributes of each core op.
struct Op {
  OpKind kind = OpKind::kPrimitive;
  std::vector<ValueId> operands;  // kApply and kCall take the callee first.
  Attributes attributes;          // Of a graph op: whatever its file gives it.
  std::string primitive;
  std::vector<ValueId> results;
  std::vector<RegionId> regions;
  OpId target;  // The enclosing op that kExit leaves or kRepeat restarts.
  OriginId origin;
  std::shared_ptr<const CoreAttrs> core_attrs;  // Copies of an op share them. Null if there are none.

  const CoreAttrs& attrs() const;
  ValueId result() const { return results[0]; }
};

struct Region {
  std::vector<ValueId> parameters;
  std::vector<OpId> ops;  // The last is a terminator.
};

struct Function {
  std::string name;
  RegionId body;
  std::vector<Type> results;  // Patterns; core only.
};

enum class Dialect : uint8_t { kGraph, kCore };

// The user's inputs and results, by position, that the core holds in another form.
struct Encodings {
  // These are reals, with a last axis for the two parts.
  Ints complex_inputs;
  Ints complex_results;
  // These are lists of a length that is known only at run time, stacked along a first axis.
  Ints list_results;
};

// How the parameters and results of a core module's entry correspond to what a user passes and gets.
struct Interface {
  // The tensors that persist from call to call, with their initial contents. They are the last parameters and the last
  // results, flattened.
  NamedTensors state;
  // For each of the user's results, how many ranks it may have. One that may have several is returned as a tag,
  // followed by a tensor for each rank.
  std::vector<int> ranks_of_results;
  Encodings encodings;
};

// The name of the state that random operators draw on: a seed, and the count of draws so far.
inline constexpr std::string_view kGeneratorName = "<random>";

struct Module {
  static constexpr FuncId kEntry{0};

  Dialect dialect = Dialect::kGraph;
  bool keeps_composites = false;  // If not, each is built as the ops that it stands for.
  std::string path;               // Of the file that it came from.
  std::string release;            // Of the MindSpore that exported it.
  Store<FuncId, Function> functions;
  Store<RegionId, Region> regions;
  Store<OpId, Op> ops;
  Store<ValueId, ValueInfo> values;
  Store<OriginId, Origin> origins;
  std::vector<ValueId> weights;
  Interface interface;

  // These are out of line, or each file that uses the type would compile them again.
  Module();
  explicit Module(Dialect dialect, bool keeps_composites = false);
  Module(const Module& other);
  Module(Module&& other) noexcept;
  Module& operator=(const Module& other);
  Module& operator=(Module&& other) noexcept;
  ~Module();

  FuncId AddFunction(std::string name);
  ValueId AddConstant(Literal literal);
  ValueId AddWeight(std::string name, Tensor tensor);
  ValueId AddParameter(RegionId region, Type type, std::string name = {});
  ValueId AddResult(OpId op, Type type);
  OpId AddOp(RegionId region, Op op);

  const Type& type(ValueId value) const;
  const Region& body(FuncId function) const;
  const Op* definition(ValueId value) const;
  // The elements of a constant or a weight.
  const Tensor* tensor(ValueId value) const;
  // Whether `value` defines this dynamic extent of its type, as in `f32[?%n]`.
  bool binds(ValueId value, Dim dim) const;
  // The op's origin. If that has no file, it gets the module's.
  Origin origin(const Op& op) const;

  // Visits the ops of a region and of those inside it, each before its own regions.
  void Walk(RegionId region, absl::FunctionRef<void(OpId)> visit) const;
  FuncId callee(const Op& call) const;
  // Where a `loop`, a `repeat` or an `exit` sends its operands: the loop's parameters, or the results of the op that is
  // left. For any other op there are none.
  std::span<const ValueId> Destinations(const Op& op) const;
  // By function: the weights that it uses, itself or through its calls.
  std::vector<std::set<ValueId>> WeightsByFunction() const;
  // The chain of view ops that makes a value, last first. Viewed gives the value at its start.
  std::vector<OpId> ViewChain(ValueId value) const;
  ValueId Viewed(ValueId value) const;
  // Visits an op's operands, and the extents that its results' types use.
  void ForEachUse(const Op& op, absl::FunctionRef<void(ValueId)> visit) const;

 private:
  ValueId AddBinding(ValueInfo info);
};

struct Input {
  std::string name;
  Type type;  // A pattern.
};

std::vector<Input> InputsOf(const Module& module);

}  // namespace fgc
