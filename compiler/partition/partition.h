// Turns a module over whole tensors into the one program that every rank runs on its parts.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/partition/sharding.h"

namespace fgc {

// It takes whole inputs and gives whole results.
struct Partitioned {
  struct Part {
    Tensor whole;  // Of state, only the shape that `layout` applies to.
    Sharding layout;
  };

  Mesh mesh{1};
  Module module;                        // Its split weights, and the rank's number, have no elements.
  std::map<std::string, Part> weights;  // Those that are split.
  std::vector<Part> state;

  Module ForRank(int64_t rank) const;
};

// The module must have no composites.
Partitioned Partition(const Module& module, const Mesh& mesh);

// For the export of one rank, whose results lie in these ways: makes them whole.
Module GatherResults(const Module& module, const std::vector<Sharding>& layouts, const Mesh& mesh);

}  // namespace fgc
