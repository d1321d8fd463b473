// SPMD partitioning: turns a module over whole tensors into the one program that every rank runs on its shards.
//
// On two devices, with the summed axis of a matmul split,
//   %xs = shard(%x) {to = ((), (0)), ...} : f32[4, 8]
//   %ws = shard($w) {to = ((0), ()), stores = true, ...} : f32[8, 2]
//   %y = contract(%xs, %ws) {...} : f32[4, 2]
// becomes
//   %xs = slice(%x, 0, %offset) {...} : f32[4, 4]
//   %part = contract(%xs, $w) {...} : f32[4, 2]
//   %y = collective(%part) {kind = "AllReduce", group = (2, 1), with = "add"} : f32[4, 2]
// where `$w` is now f32[4, 2], and the offset is computed from the weight `$"<rank>"`.
//
// The module must have no composites, and each `shard` op must name axes of the mesh that divide its extents. The
// result has no `shard` or `mark` ops. It still takes whole inputs and gives whole results, but its state is in shards.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/partition/sharding.h"

namespace fgc {

struct Partitioned {
  struct Part {
    Tensor whole;  // For state, only the shape that the sharding applies to.
    Sharding sharding;
  };

  Mesh mesh{1};
  Module module;                        // Its split weights, and the rank's number, have no elements.
  std::map<std::string, Part> weights;  // Those that are split.
  std::vector<Part> state;

  // The module with this rank's number and its shards of the weights filled in.
  Module ForRank(int64_t rank) const;
};

Partitioned Partition(const Module& module, const Mesh& mesh);

// All-gathers the results of MindSpore's export of one rank, which are sharded in these ways, so that the caller gets
// whole tensors. A sharding with one axis more than its result stacks the ranks' results along a new first axis.
//
//   return %y : f32[2, 3]
// becomes, if mesh axis 0 of two devices splits the rows,
//   %all = collective(%y) {kind = "AllGather", group = (2, 1), ...} : f32[2, 2, 3]
//   return reshape(%all) : f32[4, 3]
Module GatherResults(const Module& module, const std::vector<Sharding>& shardings, const Mesh& mesh);

}  // namespace fgc
