// Emits the code for one element of a value, or one vector of them, seeing through everything that is not stored.
#pragma once

#include <map>
#include <optional>
#include <utility>

#include "backends/loops/writer.h"
#include "compiler/schedule/accesses.h"

namespace fgc::loops {

// Where the function that is being written finds stored values.
class ValueLocator {
 public:
  ValueLocator() = default;
  ValueLocator(const ValueLocator&) = delete;
  ValueLocator& operator=(const ValueLocator&) = delete;
  virtual ~ValueLocator() = default;

  virtual Expr Pointer(ValueId storage) = 0;
  virtual Expr Scalar(ValueId value) = 0;
};

class Elements {
 public:
  // A vector covers `count` consecutive values of a loop variable, starting at the one that it is bound to.
  struct Lanes {
    Symbol variable;
    Expr count;
  };

  Elements(const Stages& stages, ValueLocator& locator, Writer& writer)
      : module_(stages.module()), stages_(stages), locator_(locator), writer_(writer), indexer_(module_) {}

  const Stages& stages() const { return stages_; }
  Indexer& indexer() { return indexer_; }
  Writer& writer() { return writer_; }

  void BeginStage(const Stage& stage) { stage_ = &stage; }
  // For the present stage.
  AccessFinder finder() { return {stages_, *stage_, indexer_}; }
  // What the stage's anchor holds at the present point.
  void SetAnchor(Expr value) { anchor_ = std::move(value); }
  // The same for the product of attention.
  void SetProduct(Expr value) { product_ = std::move(value); }
  // The storage is an array that holds the elements from `origin` on.
  void SetLocal(ValueId storage, Expr array, Polynomial origin) {
    locals_[storage] = {std::move(array), std::move(origin)};
  }
  bool IsLocal(ValueId storage) const { return locals_.contains(storage); }
  void Bind(const Polynomial& variable, Expr value);
  // A new variable that is bound to `value`.
  Polynomial Bound(const Polynomial& extent, Expr value);

  // Applies the op so that integers wrap, as they do in the core.
  Expr Combine(OpKind op, std::vector<Expr> operands) const;

  const std::optional<Lanes>& lanes() const { return lanes_; }
  void set_lanes(std::optional<Lanes> lanes) { lanes_ = std::move(lanes); }
  // While set, a read is taken to be inside its pads unless its index is a constant that is not.
  void set_inside(bool inside) { inside_ = inside; }

  // Makes up for two things in CUDA C++: signed integers cannot be made to wrap, and 64-bit division is slow.
  void set_for_cuda() { for_cuda_ = true; }

  // The memory that holds an element, and the element's offset in it.
  std::pair<Expr, Polynomial> Locate(ValueId storage, const Polynomial& offset);
  // Reads that have been made already, by their storage and offset.
  using Preloaded = std::map<std::pair<ValueId, Polynomial>, Expr>;
  void set_preloaded(Preloaded preloaded) { preloaded_ = std::move(preloaded); }

  // The code that computes an index.
  Expr Number(const Polynomial& polynomial);
  // Whether all the variables that it mentions are bound.
  bool CanNumber(const Polynomial& polynomial) const;
  // Whether none of them is negative.
  Expr AllNatural(const Index& margins);
  Expr AddressOf(ValueId storage, const Polynomial& offset);
  // A vector if the index varies across the lanes, and else a scalar.
  Expr Get(ValueId value, const Index& index);
  // `total`, combined with one element of the operand of the stage's reduction.
  Expr Accumulate(const Expr& total, Index index);
  // An integer element, clamped into [0, extent).
  Expr GetClamped(ValueId indices, const Index& index, const Polynomial& extent);
  // In a vector loop the offset must have a stride of 1. A combiner joins the value with what is there.
  void Store(ValueId storage, const Polynomial& offset, Expr value, std::optional<OpKind> combiner = std::nullopt);
  // Applies the epilogue to what the anchor holds at an index into the domain, and stores the root there.
  void StoreRoot(const Index& index, Expr anchor);

 private:
  using Memo = std::map<std::pair<ValueId, Index>, Expr>;

  bool Varies(const Index& index) const;
  Expr Divide(const Indexer::Atom& atom);
  Expr Scalar(ValueId value);
  Expr Compute(ValueId value, const Index& index, Memo& memo);
  Expr Evaluate(ValueId value, const Index& index, Memo& memo);
  Expr Read(ValueId value, const Index& index);
  Expr Padded(const Op& op, const Index& index, Memo& memo);
  Expr LaneByLane(ValueId value, const Index& index);

  const Module& module_;
  const Stages& stages_;
  ValueLocator& locator_;
  Writer& writer_;
  Indexer indexer_;
  const Stage* stage_ = nullptr;
  Expr anchor_;
  Expr product_;
  std::map<ValueId, std::pair<Expr, Polynomial>> locals_;
  std::map<Symbol, Expr> variables_;
  std::optional<Lanes> lanes_;
  Preloaded preloaded_;
  bool inside_ = false;
  bool for_cuda_ = false;
};

}  // namespace fgc::loops
