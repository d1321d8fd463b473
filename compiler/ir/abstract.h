// Abstract values: what the specializer knows about a graph value. They form a lattice under Join.
#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/extent.h"
#include "compiler/ir/module.h"

namespace fgc {

// An abstract memory location: the storage of a tensor that something writes in place. references.h has the rules.
struct MemoryLocation {
  // The locations of weights and of the random generator persist from call to call. A local one is made where a value
  // first needs it.
  enum class Kind : uint8_t { kWeight, kGenerator, kLocal };

  Kind kind = Kind::kWeight;
  ValueId site;        // The weight, or the value for which the location was made.
  Ints path;           // The path to the tensor within the site's value.
  int generation = 0;  // Tells it from locations that earlier visits to the site made, and that are still in use.

  bool is_local() const { return kind == Kind::kLocal; }
  std::string Text() const;
  bool operator==(const MemoryLocation& other) const;
  std::strong_ordering operator<=>(const MemoryLocation& other) const;
};

// Immutable, and cheap to copy.
class Abstract {
 public:
  enum class Kind : uint8_t {
    kNothing,  // No value has arrived yet: the bottom.
    kError,    // Stands for the result of a error that has been reported.
    kStatic,   // None, a token, a string or a dtype. It takes no room at run time.
    kNumber,   // A Python bool, int or float.
    kTensor,
    // A tensor in a memory location, or a view of one. Its one item is the type of all that the location holds.
    kReference,
    kChoice,       // One of its items: tensors and references of one dtype that differ in rank or in location.
    kEnvironment,  // A map that gradients keep. Each item is a tuple: a key, whether it is set, and its value.
    kTuple,
    kSequence,  // A list whose length is known only at run time. Its one item describes all the elements.
    kFunction,  // One of its items, which are closures.
    kClosure,   // A graph, with its leading arguments as items.
  };

  Abstract();
  // These are out of line, or each file that uses the type would compile them again.
  Abstract(const Abstract& other);
  Abstract(Abstract&& other) noexcept;
  Abstract& operator=(const Abstract& other);
  Abstract& operator=(Abstract&& other) noexcept;
  ~Abstract();

  static Abstract Error();
  static Abstract Of(const Literal& literal);
  static Abstract Number(DType dtype);
  static Abstract Integer(Extent value);
  static Abstract Tensor(DType dtype, Extents shape);
  static Abstract Weight(ValueId weight, DType dtype, Extents shape);
  static Abstract Reference(MemoryLocation location, const Abstract& contents);
  // The keys must be in order.
  static Abstract Environment(std::vector<Abstract> entries);
  static Abstract Tuple(std::vector<Abstract> items);
  // A tuple whose length may change from one iteration of a loop to the next.
  static Abstract List(std::vector<Abstract> items);
  // Nothing if the elements could not be stacked into tensors.
  static std::optional<Abstract> Sequence(const Abstract& element);
  static Abstract Closure(FuncId graph, std::vector<Abstract> bound);
  // A closure whose arguments are in a record, which ClosureTable describes under `key`.
  static Abstract BoxedClosure(FuncId graph, std::string key);
  static Abstract Function(Abstract closure);

  Kind kind() const;
  bool is(Kind other) const { return kind() == other; }
  DType dtype() const;
  const Extents& shape() const;
  int rank() const { return static_cast<int>(shape().size()); }
  const Extent& dim(int64_t axis) const { return shape()[axis < 0 ? axis + rank() : axis]; }
  // The value of an integer.
  const Extent& integer() const;
  // Of a static value, a constant number or a constant tensor.
  const Literal* literal() const;
  ValueId weight() const;
  const std::vector<Abstract>& items() const;
  FuncId graph() const;
  // The few lengths that a sequence of numbers may have, in order. None if it may have any.
  const Ints& lengths() const;
  // Of an item of a function, a choice or an environment: equal for those that a join merges.
  std::string key() const;
  const MemoryLocation& location() const;
  bool is_view() const;
  bool has_options() const { return is(Kind::kFunction) || is(Kind::kChoice); }
  bool boxed() const;

  template <typename T>
  const T* Constant() const {
    return literal() != nullptr ? literal()->As<T>() : nullptr;
  }

  // These look through all items, at any depth.
  bool has_error() const;
  bool has_function() const;
  bool has_reference() const;
  bool has_choice() const;
  int depth() const;
  int64_t parts() const;

  Abstract WithShape(Extents shape) const;
  Abstract WithItems(std::vector<Abstract> items) const;
  // A reference to some of the same elements.
  Abstract Viewed(Extents shape) const;

  // The part of the type that a join never widens, such as dtypes and ranks. Only values with equal skeletons share a
  // block.
  std::string Skeleton() const;
  std::string Text(SymbolNames names = {}) const;

  friend bool operator==(const Abstract& a, const Abstract& b);
  size_t Hash() const;

  // The least value that covers both, or nothing if their types clash.
  friend std::optional<Abstract> Join(const Abstract& a, const Abstract& b);

 private:
  struct Node;
  explicit Abstract(Node node);

  std::shared_ptr<const Node> node_;
};

using Abstracts = std::vector<Abstract>;

std::optional<Abstract> JoinAll(const Abstracts& values);

}  // namespace fgc
