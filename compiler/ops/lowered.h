// How a graph value is held in the core: as a flat list of tensors, its slots.
//
//   number, tensor   one slot
//   tuple            its items' slots, in order
//   sequence         its length, then its element's slots, each stacked along a new first axis with room to spare
//   function         a tag, if it may be several closures, then each one's slots (zeros for those that it is not)
//   choice           the same, for its options
//   reference        none, since its place's contents are kept apart; a view has the flat index of each of its elements
//   environment      its entries' slots, which are false and zeros for a key that is not set
//   closure          its leading arguments' slots, or one handle to a record of them if it is boxed
#pragma once

#include <map>
#include <vector>

#include "compiler/ir/abstract.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/closure_table.h"
#include "compiler/ir/references.h"

namespace fgc {

struct Lowered {
  Abstract type;
  Values slots;

  static Lowered Tuple(const std::vector<Lowered>& items);
  // Of a tuple or an unboxed closure, or the closures of a function.
  std::vector<Lowered> Items() const;
  // Of a sequence: its element's slots, each stacked, without the spare room.
  Values Stacks() const;
};

// Describes, as a number or a tensor, each slot that must travel at run time.
Abstracts VaryingLeaves(const Abstract& type);
// The patterns of a value's slots.
std::vector<Type> SlotTypes(const Abstract& type);
// Those that must travel at run time, because the type does not say what they hold.
std::vector<Type> VaryingSlotTypes(const Abstract& type);

std::vector<Type> CellTypes(const Places& places);

class Representation {
 public:
  Representation(Builder& builder, const Module& graph, const ClosureTable& closures)
      : b_(builder), graph_(graph), closures_(closures) {}

  Builder& builder() const { return b_; }
  const ClosureTable& closures() const { return closures_; }

  // The values of the specializer's symbols, in the function that has them in scope.
  void set_symbols(Shape symbols) { symbols_ = std::move(symbols); }

  // The slots of the same value under a wider type.
  Values Widen(const Lowered& value, const Abstract& type);
  // Widens, then drops what need not travel.
  Values Send(const Lowered& value, const Abstract& type);
  // The inverse of Send. With nothing, it gives a constant.
  Lowered Receive(const Abstract& type, const Values& varying = {});
  // Makes an operator's slots agree with all that the type says: its constants and its fixed extents.
  Lowered Conform(const Abstract& type, const Values& slots);

  // What each place holds now.
  using Cells = std::map<Place, Value>;
  Cells& cells() { return cells_; }
  // Send and Receive for the contents of places.
  Values SendCells(const Places& places);
  void ReceiveCells(const Places& places, std::span<const Value> contents);
  // Does what the conversion of the same name in references.h describes.
  Lowered Convert(const Lowered& value, const Conversion& conversion, const Position& position = {});
  // The flat index in its place of each element of a reference.
  Value Indices(const Lowered& reference);
  void Write(const Lowered& reference, Value contents);

  // Which of its options a function or a choice is.
  Value Tag(const Lowered& function);
  // A tuple of a closure's leading arguments.
  Lowered Open(const Lowered& closure);
  Lowered MakeFunction(FuncId graph, Lowered bound);
  // The option that a run-time bool or index selects.
  Values Choose(Value selector, const std::vector<Lowered>& options, const Abstract& type);

 private:
  Value KnownValue(const Abstract& leaf);
  Value WithInputExtents(Value slot, const Abstract& leaf);
  Value Read(const Lowered& reference);
  Values WidenByKey(const Lowered& value, const Abstract& type);
  Values Stack(const Lowered& tuple, const Abstract& sequence);

  Builder& b_;
  const Module& graph_;
  const ClosureTable& closures_;
  std::map<ValueId, Value> weights_;
  Shape symbols_;
  Cells cells_;
};

}  // namespace fgc
