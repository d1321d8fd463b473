// Value lowering: in the core, each graph value is a flat list of tensors, which are called its slots.
//
//   number, tensor   one slot
//   complex tensor   two, its real and its imaginary part; memory and callers hold them as pairs, along a last axis
//   tuple            its items' slots, in order
//   sequence         its length, then its element's slots, each stacked along a new first axis with room to spare
//   function         a tag, if it may be several closures, then each one's slots (zeros for those that it is not)
//   choice           the same, for its options
//   reference        none, since its location's contents are kept apart; a view has the flat index of each element
//   environment      its entries' slots, which are false and zeros for a key that is not set
//   closure          its leading arguments' slots, or one handle to a record of them if it is boxed
#pragma once

#include <map>
#include <vector>

#include "compiler/ir/abstract.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/references.h"

namespace fgc {

class ClosureTable;
struct SlotInfo;

struct LoweredValue {
  Abstract type;
  Values slots;

  static LoweredValue Tuple(const std::vector<LoweredValue>& items);
  // Of a tuple or an unboxed closure, or the closures of a function.
  std::vector<LoweredValue> Items() const;
  // Of a sequence: its element's slots, each stacked, without the spare room.
  Values Stacks() const;
};

// Describes, as a number or a tensor, each slot that must be passed at run time.
Abstracts VaryingLeaves(const Abstract& type);
// The patterns of a value's slots.
std::vector<Type> SlotTypes(const Abstract& type);
// The patterns of the slots that must be passed at run time, because the type does not say what they hold.
std::vector<Type> VaryingSlotTypes(const Abstract& type);

// A tensor as memory holds it: a complex one is pairs.
Abstract Stored(const Abstract& tensor);
// The patterns of what the locations hold.
std::vector<Type> ContentTypes(const MemoryLocations& locations);

// Builds and converts lowered values, and keeps track of what memory holds.
class ValueLowering {
 public:
  ValueLowering(Builder& builder, const Module& graph, const ClosureTable& closures);
  ~ValueLowering();

  Builder& builder() const { return b_; }
  const ClosureTable& closures() const { return closures_; }

  // Sets the values of the specializer's symbols, which are the inputs' dynamic extents. Only the entry has them in
  // scope.
  void set_symbols(Shape symbols);

  // The slots of the same value under a wider type.
  Values Widen(const LoweredValue& value, const Abstract& type);
  // The slots to pass to a jump or a call: it widens the value, then drops the slots that the type already gives.
  Values Send(const LoweredValue& value, const Abstract& type);
  // The inverse of Send. A constant needs no slots.
  LoweredValue Receive(const Abstract& type, const Values& varying = {});
  // Makes an operator's slots agree with all that the type says: its constants and its fixed extents.
  LoweredValue Conform(const Abstract& type, const Values& slots);

  // What each memory location holds at the point that is being lowered.
  using Memory = std::map<MemoryLocation, Value>;
  Memory& memory() { return memory_; }
  // Send and Receive for the contents of memory locations.
  Values SendMemory(const MemoryLocations& locations);
  void ReceiveMemory(const MemoryLocations& locations, std::span<const Value> contents);
  // Does what the conversion of the same name in references.h describes.
  LoweredValue Convert(const LoweredValue& value, const Conversion& conversion, const LeafPosition& position = {});
  // The flat index of each of a reference's elements, within its memory location.
  Value Indices(const LoweredValue& reference);
  void Write(const LoweredValue& reference, Value contents);

  // Which of its options a function or a choice is.
  Value Tag(const LoweredValue& function);
  // A tuple of a closure's leading arguments.
  LoweredValue Open(const LoweredValue& closure);
  LoweredValue MakeFunction(FuncId graph, LoweredValue bound);
  // The option that a run-time bool or index selects.
  Values Choose(Value selector, const std::vector<LoweredValue>& options, const Abstract& type);

 private:
  Value KnownValue(const Abstract& leaf);
  Value SlotOf(const SlotInfo& slot, Value given, const Values& earlier);
  Value WithInputExtents(Value slot, const Abstract& leaf);
  Value Contents(const LoweredValue& reference);
  Values Read(const LoweredValue& reference);
  Values WidenByKey(const LoweredValue& value, const Abstract& type);
  Values Stack(const LoweredValue& tuple, const Abstract& sequence);

  Builder& b_;
  const Module& graph_;
  const ClosureTable& closures_;
  std::map<ValueId, Value> weights_;
  Shape symbols_;
  Memory memory_;
};

}  // namespace fgc
