#include "backends/host/loop_nest.h"

#include <algorithm>

namespace fgc::host {
namespace {

// Enough pieces for any usual number of threads to get nearly equal shares.
constexpr int64_t kPlentyOfPieces = 64;
constexpr int64_t kFewestPieces = 8;
constexpr int64_t kFewestLanes = 4;

}  // namespace

Index LoopNest::Complete(Index outer, const Index& extents, const InnerLoop& inner) {
  for (Polynomial& part :
       elements_.indexer().Delinearize(inner.variable, std::span(extents).subspan(inner.first_axis))) {
    outer.push_back(std::move(part));
  }
  return outer;
}

bool LoopNest::CanVectorise(const Accesses& accesses, const Polynomial& variable) const {
  const auto varies = [&](const Polynomial& part) { return elements_.indexer().DependsOn(part, SymbolOf(variable)); };
  return variable != 0 && std::ranges::all_of(accesses.values, [&](const auto& visited) {
           return loops::FitsLane(elements_.stages().module().type(visited.first).dtype) ||
                  std::ranges::none_of(visited.second, varies);
         });
}

InnerLoop LoopNest::PlanInner(const Index& extents, bool stores, absl::FunctionRef<Accesses(const Index&)> probe) {
  Indexer& indexer = elements_.indexer();
  InnerLoop best{extents.size()};
  for (size_t first = extents.size(); first-- > 0;) {
    InnerLoop loop{first, Product(std::span(extents).subspan(first))};
    loop.variable = indexer.Variable(loop.extent);
    if (extents[first] == 1) continue;
    const Accesses accesses = probe(Complete(indexer.Variables(std::span(extents).first(first)), extents, loop));
    const Symbol variable = SymbolOf(loop.variable);
    const auto stride = [&](const Access& access) { return indexer.Stride(access.offset, variable); };
    const bool tested = std::ranges::any_of(
        accesses.margins, [&](const Polynomial& margin) { return indexer.DependsOn(margin, variable); });
    const bool straight = !tested && std::ranges::all_of(accesses.memory, [&](const Access& access) {
      return stride(access).has_value();
    });
    if (best.variable != 0 && !straight) break;

    int adjacent = 0;
    for (const Access& access : accesses.memory) {
      if (stride(access) != 0) ++(stride(access) == 1 && !(tested && access.guarded) ? adjacent : loop.scattered);
    }
    // Gathering lanes is no faster than a scalar loop, unless there is other work to do on the vector.
    const bool repays = loop.scattered == 0 || adjacent > loop.scattered || accesses.computes_much;
    loop.vectorised = repays && loop.extent.constant().value_or(kFewestLanes) >= kFewestLanes &&
                      CanVectorise(accesses, loop.variable) && (!stores || stride(accesses.memory[0]) == 1);
    best = loop;
  }
  return best;
}

void LoopNest::ForShare(const Expr& count, absl::FunctionRef<void(const Expr&, const Expr&)> body) {
  constexpr int64_t kClaimsOfThread = 32;
  const std::optional<Share> share = std::exchange(share_, std::nullopt);
  if (!share) return body(0, count);
  loops::Writer& writer = elements_.writer();
  const Expr& thread = share->thread;
  if (!share->balanced) {
    const Expr total = writer.Let(count, "count");
    const Expr part = writer.Let(loops::Call("fgc_part", {}, {thread}), "part");
    const Expr parts = writer.Let(loops::Call("fgc_parts", {}, {thread}), "parts");
    const Expr begin = writer.Let(total * part / parts, "begin");
    return body(begin, writer.Let(total * (part + 1) / parts, "end"));
  }
  const Expr most = loops::Call("fgc_parts", {}, {thread}) * kClaimsOfThread;
  const Expr claims = writer.Let(loops::Apply(OpKind::kMax, {loops::Min(count, most), 1}), "claims");
  const Expr claim = writer.Variable(loops::Call("fgc_claim", {}, {thread, claims}), "claim");
  writer.While(loops::Less(-1, claim), [&] {
    const Expr begin = writer.Let(count * claim / claims, "begin");
    body(begin, writer.Let(count * (claim + 1) / claims, "end"));
    writer.Assign(claim, loops::Call("fgc_claim", {}, {thread, 0}));
  });
}

void LoopNest::ForEach(std::span<const Polynomial> extents, absl::FunctionRef<void(const Index&)> body, bool unroll) {
  if (extents.empty() && !share_) return body({});
  if (Product(extents) == 0) return;
  // A divided loop takes as many axes as it needs to have plenty of pieces.
  size_t taken = std::min<size_t>(1, extents.size());
  while (share_ && taken < extents.size() && Product(extents.first(taken)).constant().value_or(0) < kPlentyOfPieces) {
    ++taken;
  }
  const Polynomial count = Product(extents.first(taken));

  const auto trip = [&](const Expr& at) {
    const Index head = elements_.indexer().Delinearize(
        at.number() ? Polynomial(*at.number()) : elements_.Bound(count, at), extents.first(taken));
    const auto join = [&](const Index& tail) { body(Interleave(Axes(std::ssize(head)), head, tail)); };
    ForEach(extents.subspan(taken), join, unroll);
  };
  const Expr backwards =
      share_ && share_->alternates ? loops::Call("fgc_is_odd_trip", {DType::kBool}, {share_->thread}) : Expr();
  ForShare(elements_.Number(count), [&](const Expr& begin, const Expr& end) {
    const auto in_turn = [&](const Expr& at) {
      trip(backwards.valid()
               ? elements_.writer().Let(loops::Apply(OpKind::kSelect, {backwards, begin + end - 1 - at, at}), "at")
               : at);
    };
    elements_.writer().For(begin, end, 1, in_turn, unroll ? static_cast<int>(*count.constant()) : 0);
  });
}

void LoopNest::ForOuter(const Index& extents, const InnerLoop& inner, absl::FunctionRef<void(const Index&)> body) {
  const std::span<const Polynomial> outer = std::span(extents).first(inner.first_axis);
  const int64_t pieces = Product(outer).constant().value_or(kFewestPieces);
  if (pieces >= kFewestPieces || inner.extent.constant().value_or(INT64_MAX) < kPlentyOfPieces) {
    return ForEach(outer, body);
  }
  const std::optional<Share> share = std::exchange(share_, std::nullopt);
  ForEach(outer, [&](const Index& index) {
    share_ = share;
    body(index);
  });
}

void LoopNest::ForInner(const InnerLoop& inner, absl::FunctionRef<void()> body) {
  ForInnerGroups(inner, 1, [&](int, absl::FunctionRef<void(int)>) { body(); });
}

void LoopNest::ForInnerRange(const InnerLoop& inner, Expr begin, Expr end, absl::FunctionRef<void()> body) {
  ForGroupsIn(inner, std::move(begin), std::move(end), 1, [&](int, absl::FunctionRef<void(int)>) { body(); });
}

void LoopNest::ForInnerGroups(const InnerLoop& inner, int ways, Group body) {
  const Expr extent = elements_.Number(inner.extent);
  if (!share_) return ForGroupsIn(inner, 0, extent, ways, body);
  const int64_t width = int64_t{inner.vectorised ? target_.lanes : 1} * ways;
  ForShare((extent + (width - 1)) / width, [&](const Expr& begin, const Expr& end) {
    ForGroupsIn(inner, begin * width, loops::Min(end * width, extent), ways, body);
  });
}

void LoopNest::ForGroupsIn(const InnerLoop& inner, Expr begin, Expr end, int ways, Group body) {
  loops::Writer& writer = elements_.writer();
  const int64_t width = inner.vectorised ? target_.lanes : 1;
  const auto step = [&](const Expr& at, const Expr& lanes, int count) {
    const auto bind = [&](int way) {
      elements_.Bind(inner.variable, at + way * width);
      if (inner.vectorised) elements_.set_lanes({{SymbolOf(inner.variable), lanes}});
    };
    bind(0);
    body(count, bind);
    elements_.set_lanes(std::nullopt);
  };
  begin = writer.Let(std::move(begin), "begin");
  end = writer.Let(std::move(end), "end");
  const Expr spare = inner.extent.Split(width).second == 0 ? 0 : elements_.Number(inner.extent) % width;
  const Expr whole = spare.number() == 0 ? end : writer.Let(end / width * width, "end");
  const bool even = inner.extent.constant() && *inner.extent.constant() / width % ways == 0;
  const Expr grouped =
      ways == 1 || even ? whole : writer.Let(begin + (whole - begin) / (ways * width) * (ways * width), "end");
  const int64_t trips = (grouped - begin).number().value_or(0);
  const int unrolled = !inner.vectorised && trips < kFewestLanes ? static_cast<int>(trips) : 0;
  writer.For(begin, grouped, ways * width, [&](const Expr& at) { step(at, width, ways); }, unrolled);
  if (ways > 1 && !even) writer.For(grouped, whole, width, [&](const Expr& at) { step(at, width, 1); });
  if (spare.number() != 0) writer.If(loops::Less(whole, end) & loops::Less(begin, end), [&] { step(whole, spare, 1); });
}

}  // namespace fgc::host
