#include <set>
#include <string>
#include <type_traits>
#include <vector>

#include "backends/native/cache_key.h"
#include "boost/pfr/core.hpp"
#include "catch2/catch_test_macros.hpp"
#include "tools/driver/packaging.h"

namespace fgc {
namespace {

// Changes each number, string, list and optional inside the value in turn, and calls `visit` while it is changed.
template <typename T, typename Visit>
void ChangeEachField(T& value, const Visit& visit) {
  const T before = value;
  if constexpr (std::is_same_v<T, bool>) {
    value = !value;
  } else if constexpr (std::is_enum_v<T>) {
    value = static_cast<T>(static_cast<int>(value) ^ 1);
  } else if constexpr (std::is_arithmetic_v<T>) {
    value += 1;
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    value = "changed";
  } else if constexpr (requires { value.emplace_back(); }) {
    for (auto& item : value) ChangeEachField(item, visit);
    value.emplace_back();
  } else if constexpr (requires { value.reset(); }) {
    if (value) {
      ChangeEachField(*value, visit);
      value.reset();
    } else {
      value.emplace();
    }
  } else {
    boost::pfr::for_each_field(value, [&](auto& field) { ChangeEachField(field, visit); });
    return;
  }
  visit();
  value = before;
}

template <typename Options>
void RequireEachFieldCounts(Options options, size_t least_fields) {
  const std::string first = CacheKeyOf(options);
  std::set<std::string> keys{first};
  ChangeEachField(options, [&] { CHECK(keys.insert(CacheKeyOf(options)).second); });
  CHECK(keys.size() > least_fields);
  CHECK(CacheKeyOf(options) == first);
}

TEST_CASE("each field of the code's options changes the key") {
  RequireEachFieldCounts(CodeOptions{.target = TargetsOf("x86_64")[0]}, 10);
  RequireEachFieldCounts(CodeOptions{.target = DeviceTarget({})}, 15);
}

TEST_CASE("each field of a package's settings changes the key") { RequireEachFieldCounts(PackageSettings{}, 3); }

TEST_CASE("a source's options change the key, and its paths do not") {
  const std::string plain = CacheKeyOf(SourceOptions{});
  CHECK(CacheKeyOf(SourceOptions{.input_types = {"x=f32[2]"}}) != plain);
  CHECK(CacheKeyOf(SourceOptions{.allow_missing = true}) != plain);
  CHECK(CacheKeyOf(SourceOptions{.weights = {"best.ckpt"}, .key_file = "key"}) == plain);
}

TEST_CASE("the boundaries between strings count") {
  using Words = std::vector<std::string>;
  CHECK(native::CacheKey(Words{"ab", "c"}) != native::CacheKey(Words{"a", "bc"}));
  CHECK(native::CacheKey(std::vector<Words>{{"a"}, {}}) != native::CacheKey(std::vector<Words>{{}, {"a"}}));
}

}  // namespace
}  // namespace fgc
