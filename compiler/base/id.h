// Typed indices into flat stores.
#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <ranges>
#include <utility>

namespace fgc {

template <typename Tag>
struct Id {
  int32_t index = -1;

  bool valid() const { return index >= 0; }
  friend auto operator<=>(Id, Id) = default;

  template <typename State>
  friend State AbslHashValue(State state, Id id) {
    return State::combine(std::move(state), id.index);
  }
};

// Items never move, so a reference stays good while more are added.
template <typename IdType, typename Item>
class Store {
 public:
  IdType Add(Item item) {
    items_.push_back(std::move(item));
    return IdType{size() - 1};
  }

  Item& operator[](IdType id) { return items_[id.index]; }
  const Item& operator[](IdType id) const { return items_[id.index]; }
  int32_t size() const { return static_cast<int32_t>(items_.size()); }

  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

  auto ids() const {
    return std::views::iota(0, size()) | std::views::transform([](int32_t index) { return IdType{index}; });
  }

 private:
  std::deque<Item> items_;
};

}  // namespace fgc
