// MindSpore's specializer fails on some programs because of the order in which it visits graphs. This one may not.
#include <algorithm>
#include <filesystem>
#include <set>
#include <string>

#include "catch2/catch_test_macros.hpp"
#include "compiler/frontend/load.h"
#include "compiler/frontend/opener.h"
#include "compiler/ir/printer.h"
#include "compiler/lower/lower.h"
#include "compiler/specializer/printer.h"
#include "compiler/specializer/specializer.h"
#include "tests/support/must.h"

namespace fgc {
namespace {

constexpr const char* kEscapingClosure = "tests/filetests/run/escaping_closure.fg";

Module Read(const std::string& path) {
  Opener opener;
  return Must(LoadModule(path, opener));
}

TEST_CASE("a closure that escapes and is called with two signatures has two instances") {
  Module module = Read(kEscapingClosure);
  const Specialized specialized = Specialize(module);
  REQUIRE(specialized.diagnostics.empty());
  CHECK(specialized.graph.result().Text() == "(i32[1, 5], i32[1, 5])");
  std::multiset<std::string> signatures;
  for (const BlockId id : specialized.graph.LiveBlocks()) {
    const Block& block = specialized.graph.blocks[id];
    if (!block.is_instance() && module.functions[block.graph].name == "blank") {
      signatures.insert(Abstract::Tuple(block.parameters).Text());
    }
  }
  CHECK(signatures == std::multiset<std::string>{"(i32[1, 5], bool[1, 5])", "(i32[1, 5], f32[1, 5])"});
}

TEST_CASE("shuffling the work list changes neither the types nor the lowered program") {
  std::set<std::string> paths;
  for (const char* folder : {"tests/filetests/run", "tests/testdata/programs", "tests/testdata/models",
                             "tests/testdata/training", "tests/testdata/sharding"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      // An input of unknown rank has no one program.
      const bool has_ranks = entry.path().string().find("rank_queries") == std::string::npos;
      if (entry.path().extension() == ".fg" || (entry.path().filename() == "model.mindir" && has_ranks)) {
        paths.insert(entry.path());
      }
    }
  }
  REQUIRE(paths.contains(kEscapingClosure));
  int reordered = 0;
  for (const std::string& path : paths) {
    CAPTURE(path);
    std::set<std::string> outputs;
    std::set<std::vector<BlockId>> numberings;
    for (uint32_t seed = 0; seed < (path.ends_with(".fg") ? 100 : 12); ++seed) {
      Module module = Read(path);
      const Specialized specialized =
          Specialize(module, {.shuffle_seed = seed > 0 ? std::optional(seed) : std::nullopt});
      REQUIRE(!HasError(specialized.diagnostics));
      outputs.insert(Print(specialized.graph) + Print(*Lower(specialized.graph)));
      numberings.insert(specialized.graph.LiveBlocks());
    }
    CHECK(outputs.size() == 1);
    reordered += numberings.size() > 1 ? 1 : 0;
  }
  // Blocks are numbered as they are found, so this shows that the shuffle really changed the order of the work.
  CHECK(reordered > 0);
}

}  // namespace
}  // namespace fgc
