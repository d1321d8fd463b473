// Sharding annotation: writes the operators' strategies into a module as `shard` ops.
//
// Lowering puts a `mark` op on each tensor that a primitive takes or gives. These two passes turn the marks into
// `shard` ops, which pass through differentiation and the optimizer like any other op, until Partition consumes them.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "compiler/partition/operations.h"
#include "compiler/partition/sharding.h"

namespace fgc::sharding {

// Drops the marks of the `idle` uses, which take no strategy. Unless `full_batch`, it also records that each device
// reads only its own rows of each input:
//
//   %m = mark(%x) {port = 0} : f32[8, 4]
// becomes
//   %rows = shard(%x) {reads = true, to = ((0), ()), ...} : f32[8, 4]
//   %m = mark(%rows) {port = 0} : f32[8, 4]
Module SelectMarks(const Module& lowered, const std::set<OriginId>& idle, const Mesh& mesh, bool full_batch);

// A model that is ready for strategies.
struct MarkedModule {
  Module module;                      // What SelectMarks gave. It keeps its composites.
  Module expanded;                    // The same, without composites.
  std::vector<Operation> operations;  // Found in `expanded`.
};

// For each operation. One that has none takes the sharding in which its operands arrive.
using WantedSlices = std::vector<std::optional<SliceCounts>>;

struct Annotated {
  Module module;
  std::vector<SliceCounts> slices;  // What each operation got.
};

// A strategy only counts slices, so this chooses the mesh axes for each: those that move the least data. A mark becomes
// a `shard` op where the sharding changes, and is dropped elsewhere. If `splits_weights`, each weight is stored as its
// first user wants it.
//
//   %w = mark($w) {port = 1} : f32[4, 6]
// becomes, if the operator's strategy cuts the columns in two,
//   %w = shard($w) {stores = true, to = ((), (0)), ...} : f32[4, 6]
Annotated AnnotateShardings(const MarkedModule& marked, const WantedSlices& wanted, const Mesh& mesh,
                            bool splits_weights);

}  // namespace fgc::sharding
