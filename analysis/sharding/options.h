// What the user asks of a sharding.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/frontend/checkpoint.h"
#include "compiler/partition/buckets.h"

namespace fgc::sharding {

// What an operator with no strategy gets. docs/sharding.md describes the three.
enum class ParallelMode : uint8_t { kData, kSemiAuto, kAuto };

// The cost model of one device and its links. The defaults are near an A100's on NVLink, in float32.
struct Machine {
  double flops = 19e12;
  double bandwidth = 100e9;  // Bytes a second.
  double latency = 10e-6;    // Seconds, paid for each doubling of a collective's peers.
  std::optional<double> memory;

  // Work that is bound by memory is costed as this many operations for each byte that it writes.
  static constexpr double kFlopsOfAByte = 12;
  double SecondsToSend(double bytes, double peers) const;
};

// Strategies from outside the model, which win over its own.
struct GivenStrategies {
  std::string path;
  std::vector<std::pair<std::string, Strategy>> by_scope;  // Each is a pattern, and the last that fits wins.
  Checkpoint by_weight;
};

struct Options {
  int64_t devices = 1;
  ParallelMode mode = ParallelMode::kSemiAuto;
  bool full_batch = false;
  bool for_inference = false;  // The plan is costed without a backward pass.
  Machine machine;
  BucketOptions buckets;
  bool buckets_by_cost = false;
  GivenStrategies given;
  // A strategy that does not divide an extent is cut down, and not refused. That suits a last, short batch.
  bool is_lenient = false;

  // `buckets`, sized for the machine if `buckets_by_cost` asks for that.
  BucketOptions Buckets() const;
};

}  // namespace fgc::sharding
