// What a `collective` op does, for those that make one and those that run it.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "compiler/base/tensor.h"
#include "compiler/ir/op_kind.h"

namespace fgc {

struct Collective {
  enum class Kind : uint8_t {
    kAllReduce,      // Of any number of tensors, each to one of its own type.
    kAllGather,      // [...] to [peers, ...].
    kReduceScatter,  // [peers, ...] to [...].
    kAllToAll,       // [peers, ...] to [peers, ...].
  };
  // An all-reduce may be two ops with one ticket, so that other work goes on meanwhile. The first has the operands, and
  // the second the results.
  enum class Phase : uint8_t { kWhole, kStart, kWait };

  Kind kind = Kind::kAllReduce;
  // A count and a stride for each mesh axis along which a rank's peers lie, the outermost first.
  Ints group;
  OpKind combiner = OpKind::kAdd;  // One of add, mul, max and min.
  Phase phase = Phase::kWhole;
  int64_t ticket = 0;

  bool reduces() const { return kind == Kind::kAllReduce || kind == Kind::kReduceScatter; }
  int64_t peers() const;
  // In order, with the rank itself.
  Ints PeersOf(int64_t rank) const;
  // What one rank sends around a ring, for operands of this size.
  double BytesSent(double operand_bytes) const;

  bool operator==(const Collective&) const = default;
};

// As MindSpore spells it, such as `AllReduce`.
std::string_view Name(Collective::Kind kind);
std::optional<Collective::Kind> ParseCollectiveKind(std::string_view name);

}  // namespace fgc
