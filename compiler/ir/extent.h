// What the specializer knows about an integer: a polynomial in the extents of the model's inputs, or nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/base/polynomial.h"
#include "compiler/ir/module.h"

namespace fgc {

// Where an extent came from, for messages.
struct Provenance {
  OpId op;           // Invalid for an input or a weight.
  std::string text;  // Such as "16 x 6 x 6, from this Flatten".
};

// The names of the polynomials' symbols, such as `x.shape[0]`.
using SymbolNames = std::span<const std::string>;

class Extent {
 public:
  Extent();                  // Unknown.
  Extent(int64_t constant);  // NOLINT(google-explicit-constructor)
  explicit Extent(Polynomial value);
  // These are out of line, or each file that uses the type would compile them again.
  Extent(const Extent& other);
  Extent(Extent&& other) noexcept;
  Extent& operator=(const Extent& other);
  Extent& operator=(Extent&& other) noexcept;
  ~Extent();

  const std::optional<Polynomial>& value() const { return value_; }
  std::optional<int64_t> constant() const;
  const Provenance* provenance() const { return provenance_.get(); }
  Extent From(Provenance provenance) const;

  // Compares what is known, so two unknown extents are equal here whatever they hold at run time.
  friend bool operator==(const Extent& a, const Extent& b);
  bool DiffersFrom(const Extent& other) const;

  friend Extent operator+(const Extent& a, const Extent& b);
  friend Extent operator-(const Extent& a, const Extent& b);
  friend Extent operator*(const Extent& a, const Extent& b);
  Extent FloorDivide(const Extent& divisor) const;

  std::string Text(SymbolNames names = {}) const;

 private:
  std::optional<Polynomial> value_;
  std::shared_ptr<const Provenance> provenance_;
};

using Extents = std::vector<Extent>;

Extent Product(std::span<const Extent> extents);
std::string Text(const Extents& extents, std::string_view separator, SymbolNames names = {});

}  // namespace fgc
