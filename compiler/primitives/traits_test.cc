#include "compiler/primitives/traits.h"

#include <algorithm>

#include "catch2/catch_test_macros.hpp"
#include "compiler/primitives/graph_ops.h"
#include "compiler/primitives/registry.h"

namespace fgc {
namespace {

using enum PrimitiveTrait;

TEST_CASE("every primitive has a row in the table of traits") {
  const std::vector<std::string_view> listed = PrimitivesInTraitTable();
  for (const Operator& definition : AllOperators()) {
    INFO("add " << definition.name << " to a row in compiler/primitives/traits.cc");
    CHECK(std::ranges::binary_search(listed, definition.name));
  }
}

TEST_CASE("every name in the table of traits is a primitive") {
  for (const std::string_view name : PrimitivesInTraitTable()) {
    INFO(name);
    CHECK(FindOperator(name) != nullptr);
  }
}

TEST_CASE("aliases, in-place forms and views inherit their traits") {
  CHECK(HasTrait("BatchMatMulExt", kPrefersHalf));
  CHECK(HasTrait("InplaceMul", kScales));
  CHECK(HasTrait("SliceExtView", kSlicing));
  CHECK_FALSE(HasTrait("Mul", kMintInPlace));
  CHECK(HasTrait("InplaceExp", kNeedsFloat32));
  CHECK(HasTrait("BatchNormGradExt", kGradient));
  CHECK(HasTrait("Lamb", kOptimizer));
  CHECK_FALSE(HasTrait("AssignSub", kSubtraction));
  CHECK_FALSE(HasTrait("NoSuchGrad", kGradient));
}

TEST_CASE("a primitive whose name implies a trait has it") {
  for (const std::string_view name : PrimitivesInTraitTable()) {
    INFO(name);
    if (name.ends_with("Grad")) CHECK(HasTrait(name, kGradient));
    // Despite their names, these three give a new tensor.
    const bool is_pure = name == "InplaceAdd" || name == "InplaceSub" || name == "InplaceUpdateV2";
    if (name.starts_with("Inplace") && !is_pure) CHECK(HasTrait(name, kMintInPlace));
    if (name.starts_with("Conv")) CHECK(HasTrait(name, kConvolution));
    if (name.starts_with("Dropout")) CHECK(HasTrait(name, kDropout));
  }
}

TEST_CASE("batch norms have their operands where graph_ops.h says") {
  for (const std::string_view name : PrimitivesWith(kBatchNorm)) {
    const std::vector<Parameter>& parameters = FindOperator(name)->signature.parameters();
    CHECK(parameters.at(batch_norm::kMean).name == "mean");
    CHECK(parameters.at(batch_norm::kVariance).name == "variance");
    CHECK(parameters.at(batch_norm::kIsTraining).name == "is_training");
  }
}

}  // namespace
}  // namespace fgc
