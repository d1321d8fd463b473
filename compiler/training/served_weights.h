// Turns the weights that lie on parameter servers into inputs. Of a table that is only looked up, the input is just the
// rows that this call may read, and a second module says which those are. With $table on the servers,
//
//   func @main(%ids: i32[8]) { return gather($table, %ids) {axis = 0} : f32[8, 4] }
// becomes
//   func @main(%ids: i32[8], %table: f32[8, 4]) { return %table }
// and
//   func @main(%ids: i32[8]) { return cast(%ids) : i64[8] }
//
// A weight that is used in any other way, or whose ids are not known at the start of the call, is an input as a whole.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "compiler/ir/module.h"

namespace fgc::train {

struct ServedModule {
  struct Read {
    std::string weight;
    bool is_whole = false;
  };

  Module module;            // It takes one more input for each read. Halves come as float32, in which they are kept.
  std::vector<Read> reads;  // None if the module uses no such weight.
  // Takes the original inputs, and gives the ids of each read that is not whole. They may repeat, and may lie outside
  // the table, in which case the nearest row is wanted.
  Module ids;
};

ServedModule ReadFromServers(const Module& module, const std::set<std::string>& served);

}  // namespace fgc::train
