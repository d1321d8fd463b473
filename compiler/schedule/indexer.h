// Symbolic indices. An index is a polynomial over loop variables and dynamic extents, so the stride of an access, or
// whether it stays in its row, can be read off it. Fusion and code generation both see through views this way.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "compiler/base/polynomial.h"
#include "compiler/ir/module.h"

namespace fgc {

using Index = std::vector<Polynomial>;
using Symbol = Polynomial::Symbol;

// The reshapes that one index may pass through. Each can double the size of its expression.
inline constexpr int kMostReshapes = 5;

Polynomial Product(std::span<const Polynomial> factors);
// An index with `row` at `row_axes` and `rest` elsewhere.
Index Interleave(const Ints& row_axes, const Index& row, const Index& rest);
// The constant factor of a product of extents, which is its value when each dynamic one is 1.
inline int64_t Multiple(const Polynomial& product) {
  return product.terms().size() == 1 ? product.terms()[0].coefficient : product.constant().value_or(1);
}
// The symbol of a polynomial that is a lone variable.
inline Symbol SymbolOf(const Polynomial& variable) { return variable.terms()[0].factors[0]; }

class Indexer {
 public:
  // What a symbol stands for. None is ever negative where it matters.
  struct Atom {
    enum class Kind : uint8_t {
      kVariable,   // Runs below `b`. If it is loaded from memory, `a` is the place.
      kValue,      // A scalar of the program.
      kQuotient,   // a / b.
      kRemainder,  // a % b.
      kIsWide,     // 0 if a is 1, else 1: the stride of an axis that may be broadcast.
    };

    Kind kind;
    Polynomial a;
    Polynomial b;
    ValueId value;

    friend auto operator<=>(const Atom&, const Atom&) = default;
  };

  explicit Indexer(const Module& module) : module_(module) {}

  // While set, a dynamic extent that might be broadcast is taken to equal the extent that it is broadcast to.
  void set_assume_equal(bool assume) { assume_equal_ = assume; }
  // The pairs of extents of a broadcast op that are taken to be equal then.
  std::vector<std::pair<Polynomial, Polynomial>> DynamicBroadcasts(const Op& broadcast);

  const Atom& atom(Symbol symbol) const { return atoms_[symbol]; }
  // A new variable that runs below the extent. An extent of 1 gives the constant 0. Symbols are numbered as they are
  // made, and that is the order of the terms in the generated code.
  Polynomial Variable(const Polynomial& extent, const Polynomial& loaded_from = 0);
  Index Variables(std::span<const Polynomial> extents);
  Polynomial Of(Dim dim);
  Index Extents(ValueId value);

  Polynomial Linearize(std::span<const Polynomial> index, std::span<const Polynomial> extents);
  Polynomial Offset(ValueId value, const Index& index) { return Linearize(index, Extents(value)); }
  Index Delinearize(Polynomial offset, std::span<const Polynomial> extents);
  // The same element in another shape.
  Index Reindex(const Index& index, const Index& from, const Index& to);
  // Where an element of a view or a pad lies in its operand.
  Index Through(const Op& op, const Index& index);
  // The offset of an element in what lies under a chain of views.
  Polynomial ViewedOffset(ValueId value, Index index);
  // An index into a pad's operand is inside it when none of these is negative.
  Index Margins(ValueId padded, const Index& index);

  bool DependsOn(const Polynomial& polynomial, Symbol variable) const;
  // How far one step of the variable moves the polynomial, if that is always the same.
  std::optional<Polynomial> Stride(const Polynomial& polynomial, Symbol variable) const;
  // A bound that no longer mentions `variables`, or any variable if there are none.
  Polynomial Lowest(const Polynomial& polynomial, std::span<const Symbol> variables = {}) const;
  Polynomial Highest(const Polynomial& polynomial) const { return Lowest(polynomial * -1) * -1; }
  bool IsNatural(const Polynomial& polynomial) const;

 private:
  Polynomial Intern(Atom atom);
  std::optional<Polynomial> Expand(ValueId value, int depth);
  std::pair<Polynomial, Polynomial> Divide(const Polynomial& offset, const Polynomial& extent);
  Polynomial HighestOf(Symbol symbol) const;

  const Module& module_;
  bool assume_equal_ = false;
  std::vector<Atom> atoms_;
  std::map<Atom, Symbol> symbols_;
};

}  // namespace fgc
