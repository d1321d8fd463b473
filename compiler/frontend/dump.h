// MindSpore's text dumps, from a failure or from save_graphs, as graph IR.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/frontend/dump_text.h"
#include "compiler/ir/module.h"

namespace fgc {

struct Dump {
  // Steps that are still Python keep their names, such as `resolve` and `getattr`. A graph that the dump names but
  // does not list is an opaque constant, `@NAME`. Weights have types but no elements.
  Module module;
  std::vector<RecordedType> types;  // By value.
  std::vector<Location> headers;    // By graph.
  // The calls that were being inferred when it failed, outermost first.
  std::vector<std::pair<FuncId, OpId>> marks;
  int depth = 0;  // Of those calls, some of which may not be listed.
  bool cut_short = false;
};

// The text is what DecodeLog gives.
bool LooksLikeDump(std::string_view text);
Checked<Dump> ReadDump(std::string_view text, const std::string& path);

// Whether a recorded path lies in MindSpore or in Python's own library.
bool IsLibraryPath(std::string_view path);

}  // namespace fgc
