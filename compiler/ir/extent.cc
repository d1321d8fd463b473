#include "compiler/ir/extent.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_join.h"

namespace fgc {

Extent::Extent() = default;
Extent::Extent(int64_t constant) : value_(constant) {}
Extent::Extent(const Extent& other) = default;
Extent::Extent(Extent&& other) noexcept = default;
Extent& Extent::operator=(const Extent& other) = default;
Extent& Extent::operator=(Extent&& other) noexcept = default;
Extent::~Extent() = default;

Extent::Extent(Polynomial value) {
  // A large polynomial becomes unknown. That is always sound, and keeps repeated products from growing exponentially.
  constexpr size_t kMostParts = 16;
  const auto small = [](const Polynomial::Term& term) { return term.factors.size() <= kMostParts; };
  if (value.terms().size() <= kMostParts && std::ranges::all_of(value.terms(), small)) value_ = std::move(value);
}

std::optional<int64_t> Extent::constant() const { return value_ ? value_->constant() : std::nullopt; }

Extent Extent::From(Provenance provenance) const {
  Extent marked = *this;
  marked.provenance_ = std::make_shared<const Provenance>(std::move(provenance));
  return marked;
}

bool operator==(const Extent& a, const Extent& b) { return a.value_ == b.value_; }

bool Extent::DiffersFrom(const Extent& other) const { return (*this - other).constant().value_or(0) != 0; }

Extent operator+(const Extent& a, const Extent& b) {
  return a.value_ && b.value_ ? Extent(*a.value_ + *b.value_) : Extent();
}
Extent operator-(const Extent& a, const Extent& b) {
  return a.value_ && b.value_ ? Extent(*a.value_ - *b.value_) : Extent();
}
Extent operator*(const Extent& a, const Extent& b) {
  return a.value_ && b.value_ ? Extent(*a.value_ * *b.value_) : Extent();
}

Extent Extent::FloorDivide(const Extent& divisor) const {
  if (!value_ || !divisor.value_) return {};
  const auto [quotient, rest] = value_->Split(*divisor.value_);
  const std::optional<int64_t> left = rest.constant();
  const int64_t by = divisor.constant().value_or(0);
  if (left == 0 && divisor != 0) return Extent(quotient);
  if (!left || by <= 0) return {};
  return Extent(quotient + (*left / by - (*left % by < 0 ? 1 : 0)));
}

std::string Extent::Text(SymbolNames names) const {
  if (!value_ || (names.empty() && !constant())) return "?";
  return value_->Text([&](Polynomial::Symbol symbol) { return names[symbol]; });
}

Extent Product(std::span<const Extent> extents) {
  return std::accumulate(extents.begin(), extents.end(), Extent(1), std::multiplies<>());
}

std::string Text(const Extents& extents, std::string_view separator, SymbolNames names) {
  return absl::StrJoin(extents, separator, [&](std::string* out, const Extent& extent) { *out += extent.Text(names); });
}

}  // namespace fgc
