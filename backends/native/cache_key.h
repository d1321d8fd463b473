// Makes a cache key from plain data by reflection, so that a new field of an options struct is part of the key at once.
// A field that is not plain data, such as a callback or a pointer, does not compile.
#pragma once

#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "boost/pfr/core.hpp"
#include "compiler/base/hash.h"

namespace fgc::native {

// Every part has a fixed length or starts with its length, so different values of one type never give the same bytes.
template <typename T>
void AppendToKey(const T& value, std::string& bytes) {
  if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    absl::StrAppend(&bytes, std::string_view(value).size(), ":", std::string_view(value));
  } else if constexpr (std::ranges::sized_range<T>) {
    AppendToKey(std::ranges::size(value), bytes);
    for (const auto& item : value) AppendToKey(item, bytes);
  } else if constexpr (requires { value.has_value(); }) {
    AppendToKey(value.has_value(), bytes);
    if (value) AppendToKey(*value, bytes);
  } else {
    static_assert(std::is_aggregate_v<T>, "a cache key can be made only of plain data");
    boost::pfr::for_each_field(value, [&](const auto& field) { AppendToKey(field, bytes); });
  }
}

// The value is a number, an enumeration, a string, or an optional, a list or a struct of those.
template <typename T>
std::string CacheKey(const T& value) {
  std::string bytes;
  AppendToKey(value, bytes);
  return ContentHash({bytes});
}

}  // namespace fgc::native
