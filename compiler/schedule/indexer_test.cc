#include "compiler/schedule/indexer.h"

#include "catch2/catch_test_macros.hpp"

namespace fgc {
namespace {

TEST_CASE("an offset survives being taken apart and put together") {
  Module module{Dialect::kCore};
  const ValueId open = module.AddParameter(module.regions.Add({}), {DType::kF32, {Dim(), 5, Dim()}});
  Indexer indexer(module);
  for (const Index& extents : {Index{7, 1, 3, 4}, indexer.Extents(open)}) {
    const Polynomial offset = indexer.Variable(Product(extents));
    CHECK(indexer.Linearize(indexer.Delinearize(offset, extents), extents) == offset);
  }
}

TEST_CASE("a reshape that merges axes keeps strides, and one that splits an axis loses them") {
  const Module module;
  Indexer indexer(module);
  const Index fine{6, 4, 8};
  const Index coarse{6, 32};
  const Index at = indexer.Variables(fine);
  CHECK(indexer.Reindex(at, fine, coarse) == Index{at[0], at[1] * 8 + at[2]});
  CHECK(indexer.Reindex({at[0], at[1] * 8 + at[2]}, coarse, fine) == at);

  const Index flat = indexer.Variables(coarse);
  const Index split = indexer.Reindex(flat, coarse, fine);
  CHECK(split[0] == flat[0]);
  CHECK(!indexer.Stride(split[2], SymbolOf(flat[1])));
}

TEST_CASE("a reshape that only regroups the outer axes keeps the innermost stride") {
  const Module module;
  Indexer indexer(module);
  const Index at = indexer.Variables(Index{6, 4});
  const Index regrouped = indexer.Reindex(at, {6, 4}, {2, 12});
  CHECK(indexer.Stride(regrouped[0], SymbolOf(at[1])) == 0);
  CHECK(indexer.Stride(regrouped[1], SymbolOf(at[1])) == 1);
  CHECK(indexer.Linearize(regrouped, Index{2, 12}) == at[0] * 4 + at[1]);
}

TEST_CASE("bounds follow from the ranges of the variables") {
  const Module module;
  Indexer indexer(module);
  const Polynomial i = indexer.Variable(10);
  CHECK(indexer.IsNatural(9 - i));
  CHECK(!indexer.IsNatural(8 - i));
  CHECK(indexer.Highest(i * 2 + 1) == 19);
}

}  // namespace
}  // namespace fgc
