// Checks on IR that a user has written or passed through `fgc opt`, so that a pass never sees what it cannot handle.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/base/diagnostic.h"
#include "compiler/ir/module.h"
#include "compiler/partition/sharding.h"
#include "compiler/pipeline/pass.h"

namespace fgc {

// Checks what the verifier takes on trust because fgc's own passes keep it by construction: that static extents add up,
// that composites and records are known, and that the entry and its state have the form that every pass expects. The
// module must be core IR that the verifier accepts.
Checked<> RequireWellFormed(const Module& module);

// Checks a well-formed module against `pass.needs`. The diagnostic says which pass to run first, where one would help.
Checked<> RequirePreconditions(const PassInfo& pass, const Module& module);

// Each `shard` op must name distinct axes of the mesh, which divide its extents.
Checked<> RequireShardingsFit(const Module& module, const Mesh& mesh);

// Text IR may leave out the elements of its large tensors.
Checked<> RequireElements(const Module& module, const std::set<std::string>& except_weights = {});
// Its weights, its constants and the first contents of its state.
std::vector<const Tensor*> TensorsOf(const Module& module);

}  // namespace fgc
