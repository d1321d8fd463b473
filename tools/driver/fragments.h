// Answers the Python module's questions about pieces of captured code, too many and too small for a process each.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/executable.h"
#include "compiler/base/diagnostic.h"
#include "compiler/ir/abstract.h"

namespace fgc {

// The type of what a graph returns. `text` is graph IR.
std::optional<Abstract> InferFragment(std::string_view text, Diagnostics& diagnostics);

// Runs graphs that have no weights on the interpreter, and keeps those that it has lowered.
class FragmentInterpreter {
 public:
  // `bytes` holds the extents of every input as 64-bit integers, each input's elements, and the random generator. The
  // results are good until the next call, and while `bytes` lasts. The last is the generator, if the graph draws.
  std::optional<std::vector<Tensor>> Run(const std::string& text, std::string_view bytes, Diagnostics& diagnostics);

 private:
  Model* Find(const std::string& text, Diagnostics& diagnostics);

  std::map<std::string, Model> models_;
};

}  // namespace fgc
