#include "compiler/ir/references.h"

#include <algorithm>

namespace fgc {
namespace {

using enum Abstract::Kind;

Abstract Contents(const Abstract& reference) { return Abstract::Tensor(reference.dtype(), reference.shape()); }

bool IsOwn(const Abstract& leaf, const MemoryLocations& borrowed) {
  return leaf.is(kReference) && leaf.location().is_local() && !borrowed.contains(leaf.location());
}

void ForEachReference(const Abstract& value, absl::FunctionRef<void(const Abstract&, const LeafPosition&)> visit,
                      const LeafPosition& position = {}) {
  if (value.is(kReference)) return visit(value, position);
  for (int i = 0; value.has_reference() && i < std::ssize(value.items()); ++i) {
    ForEachReference(value.items()[i], visit, position.Inside(value, i));
  }
}

bool WriterHoldsOwn(const Abstract& value, const MemoryLocations& borrowed, const Writes& writes) {
  if (!value.has_reference()) return false;
  bool found =
      std::ranges::any_of(value.items(), [&](const Abstract& item) { return WriterHoldsOwn(item, borrowed, writes); });
  if (value.is(kClosure) && writes.graphs.contains(value.graph())) {
    ForEachReference(value, [&](const Abstract& leaf, const LeafPosition&) { found |= IsOwn(leaf, borrowed); });
  }
  return found;
}

}  // namespace

void CollectLocations(const Abstract& value, MemoryLocations& locations) {
  ForEachReference(value, [&](const Abstract& reference, const LeafPosition&) {
    Abstract& contents = locations[reference.location()];
    contents = *Join(contents, reference.items()[0]);
  });
}

MemoryLocations PersistentLocations(const Module& module, const Writes& writes) {
  MemoryLocations locations;
  for (const ValueId weight : module.weights) {
    if (writes.Reach(weight)) locations[{.site = weight}] = Contents(Abstract::Of(module.values[weight].literal));
  }
  if (writes.draws) locations[{MemoryLocation::Kind::kGenerator}] = Abstract::Tensor(DType::kU64, {2});
  return locations;
}

LeafPosition LeafPosition::Inside(const Abstract& value, int item) const {
  LeafPosition inner = *this;
  if (value.is(kTuple)) inner.path.push_back(item);
  if (value.is(kChoice)) inner.option = item;
  inner.bound |= !value.is(kTuple) && !value.is(kChoice);
  return inner;
}

Abstract Rebuild(const Abstract& value, Abstracts items) {
  if (items == value.items()) return value;
  if (value.is(kClosure)) return Abstract::Closure(value.graph(), std::move(items));
  if (!value.has_options()) return value.WithItems(std::move(items));
  // Options that differed only in their locations are now one.
  for (Abstract& item : items) item = item.is(kClosure) ? Abstract::Function(item) : item;
  return JoinAll(items).value_or(Abstract::Error());
}

Abstract Convert(const Abstract& value, const Conversion& conversion, const LeafPosition& position) {
  if (value.is(kTensor) || value.is(kReference)) return conversion(value, position);
  if (value.is(kSequence) || (value.is(kFunction) && !value.has_reference())) return value;
  Abstracts items;
  for (const Abstract& item : value.items()) {
    items.push_back(Convert(item, conversion, position.Inside(value, static_cast<int>(items.size()))));
  }
  return Rebuild(value, std::move(items));
}

Abstract ReadReference(const Abstract& leaf, const LeafPosition& position) {
  return leaf.is(kReference) && !position.bound ? Contents(leaf) : leaf;
}

Conversion ReadOwn(const MemoryLocations& borrowed) {
  return
      [borrowed](const Abstract& leaf, const LeafPosition&) { return IsOwn(leaf, borrowed) ? Contents(leaf) : leaf; };
}

bool CanReadOwn(const Abstract& value, const MemoryLocations& borrowed, const Writes& writes) {
  std::set<MemoryLocation> seen;
  bool shared = false;
  ForEachReference(value, [&](const Abstract& leaf, const LeafPosition& position) {
    shared |= IsOwn(leaf, borrowed) && !position.bound && !seen.insert(leaf.location()).second;
  });
  return !shared && !WriterHoldsOwn(value, borrowed, writes);
}

Conversion ReadUnshared(const Abstract& arguments, const MemoryLocations& borrowed) {
  std::map<MemoryLocation, int> names;
  ForEachReference(arguments, [&](const Abstract& leaf, const LeafPosition& position) {
    names[leaf.location()] += IsOwn(leaf, borrowed) && !position.bound ? 1 : 2;
  });
  return [names](const Abstract& leaf, const LeafPosition&) {
    return leaf.is(kReference) && names.at(leaf.location()) == 1 ? Contents(leaf) : leaf;
  };
}

Conversion AssignLocations(ValueId site, const Writes& writes, const MemoryLocations& in_use) {
  return [site, &writes, &in_use](const Abstract& leaf, const LeafPosition& position) {
    if (!leaf.is(kTensor) || position.bound || !writes.Reach(site, position.path)) return leaf;
    // One site may give tensors of several types, and each type needs a location of its own.
    MemoryLocation location{MemoryLocation::Kind::kLocal, site, position.path};
    location.path.insert(location.path.end(), {position.option, static_cast<int64_t>(leaf.dtype()), leaf.rank()});
    while (in_use.contains(location)) ++location.generation;
    return Abstract::Reference(std::move(location), leaf);
  };
}

}  // namespace fgc
