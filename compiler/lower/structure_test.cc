#include "compiler/lower/structure.h"

#include <vector>

#include "catch2/catch_test_macros.hpp"

namespace fgc {
namespace {

using Nodes = std::vector<int>;

TEST_CASE("a join follows the branch that dominates it, and the arms stay in place") {
  const Structure structure = FindStructure({{1, 2}, {3}, {3}, {}}).value();
  CHECK(structure.nodes[0].after_code == Nodes{3});
  CHECK(!structure.nodes[1].follows_block);
  CHECK(!structure.nodes[2].follows_block);
}

TEST_CASE("what follows a loop is placed after the outermost loop that it leaves") {
  // 1 heads the outer loop and 2 the inner. The inner body, 3, may leave both for 5.
  const Structure structure = FindStructure({{1}, {2}, {3, 4}, {2, 5}, {1}, {}}).value();
  CHECK(structure.nodes[1].heads_loop);
  CHECK(structure.nodes[2].heads_loop);
  CHECK(structure.nodes[1].after_loop == Nodes{5});
  CHECK(structure.nodes[2].after_loop == Nodes{4});
}

TEST_CASE("a cycle with two ways in has no structure") { CHECK(!FindStructure({{1, 2}, {2}, {1}})); }

}  // namespace
}  // namespace fgc
