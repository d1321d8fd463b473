// Values that are known when a module is built: constants and attributes.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "compiler/base/id.h"
#include "compiler/base/tensor.h"

namespace fgc {

using FuncId = Id<struct FuncTag>;

struct None {
  friend bool operator==(None, None) = default;
};

// Orders effects, and holds no data.
struct Token {
  friend bool operator==(Token, Token) = default;
};

// Something whose meaning is not in the file, or that fgc has no type for. It is a error only if it is used.
struct Opaque {
  std::string what;

  friend bool operator==(const Opaque&, const Opaque&) = default;
};

struct Literal {
  using Tuple = std::vector<Literal>;

  struct Variant : std::variant<None, Token, bool, int64_t, double, std::string, DType, FuncId, Tensor, Tuple, Opaque> {
    using variant::variant;
    // These are out of line, or each file that uses the type would compile them again.
    Variant();
    Variant(const Variant& other);
    Variant(Variant&& other) noexcept;
    Variant& operator=(const Variant& other);
    Variant& operator=(Variant&& other) noexcept;
    ~Variant();
  };

  Variant value;

  static Literal Of(const Ints& integers);

  template <typename T>
  const T* As() const {
    return std::get_if<T>(&value);
  }

  bool operator==(const Literal& other) const;
  size_t Hash() const;
};

using Attributes = std::map<std::string, Literal, std::less<>>;

}  // namespace fgc
