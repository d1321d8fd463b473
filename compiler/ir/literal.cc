#include "compiler/ir/literal.h"

#include <type_traits>

#include "absl/hash/hash.h"

namespace fgc {

Literal::Variant::Variant() = default;
Literal::Variant::Variant(const Variant& other) = default;
Literal::Variant::Variant(Variant&& other) noexcept = default;
Literal::Variant& Literal::Variant::operator=(const Variant& other) = default;
Literal::Variant& Literal::Variant::operator=(Variant&& other) noexcept = default;
Literal::Variant::~Variant() = default;

bool Literal::operator==(const Literal& other) const { return value == other.value; }

Literal Literal::Of(const Ints& integers) {
  Tuple items;
  for (const int64_t integer : integers) items.push_back({integer});
  return {std::move(items)};
}

size_t Literal::Hash() const {
  const auto hash_contents = []<typename T>(const T& contents) -> size_t {
    if constexpr (std::is_same_v<T, Tensor>) {
      return contents.Hash();
    } else if constexpr (std::is_same_v<T, Tuple>) {
      size_t hash = 0;
      for (const Literal& item : contents) hash = absl::HashOf(hash, item.Hash());
      return hash;
    } else if constexpr (std::is_empty_v<T> || std::is_same_v<T, Opaque>) {
      return 0;
    } else {
      return absl::HashOf(contents);
    }
  };
  return absl::HashOf(value.index(), std::visit(hash_contents, value));
}

}  // namespace fgc
