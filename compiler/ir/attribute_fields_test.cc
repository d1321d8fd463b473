#include "compiler/ir/attribute_fields.h"

#include "catch2/catch_test_macros.hpp"

namespace fgc {
namespace {

using enum OpKind;

std::string Refusal(OpKind kind, const Attributes& literals) {
  const Checked<CoreAttrs> attrs = FromLiterals(kind, literals);
  return attrs.ok() ? "" : attrs.failure().message;
}

// No member has its default, so one that the list of fields leaves out is not read back.
TEST_CASE("attributes survive their text form") {
  const Collective collective{Collective::Kind::kAllToAll, {2, 4}, kMax, Collective::Phase::kWait, 3};
  const std::vector<Op> ops{
      MakeOp(kBroadcast, BroadcastAttrs{{1}, true}),
      MakeOp(kTranspose, TransposeAttrs{{1, 0}}),
      MakeOp(kSlice, SliceAttrs{{2, -1}}),
      MakeOp(kWindow, WindowAttrs{{2}, {3}}),
      MakeOp(kGather, AxisAttrs{2}),
      MakeOp(kShard, ShardAttrs{{{0, 1}, {}}, {{}, {1}}, true, true}),
      MakeOp(kMark, MarkAttrs{MarkAttrs::kResult}),
      MakeOp(kComposite, CompositeAttrs{"standardise", {1}, 0.5}),
      MakeOp(kReduce, ReduceAttrs{kMin, {0}}),
      MakeOp(kScan, ScanAttrs{kMul}),
      MakeOp(kSort, SortAttrs{true}),
      MakeOp(kContract, ContractAttrs{{0, 2}, {2, 1}, DType::kI32, true, true, true, Ints{2}}),
      MakeOp(kConvolution, ConvolutionAttrs{{2}, {3}, 4}),
      MakeOp(kScatter, ScatterAttrs{kAdd}),
      MakeOp(kCheck, CheckAttrs{Code::kNotFinite, "no"}),
      MakeOp(kPrint, PrintAttrs{{"a", "b"}}),
      MakeOp(kCollective, CollectiveAttrs{collective, {.delivers = true, .is_bucket = true}}),
      MakeOp(kPack, RecordAttrs{"tape"}),
  };
  CHECK(ops.size() + 1 == std::variant_size_v<CoreAttrs::variant>);
  for (const Op& op : ops) {
    INFO(Name(op.kind));
    Checked<CoreAttrs> read = FromLiterals(op.kind, ToLiterals(op.attrs()));
    REQUIRE(read.ok());
    CHECK((*read == op.attrs()));
    CHECK(Hash(*read) == Hash(op.attrs()));
    CHECK_FALSE((*read == DefaultAttrs(op.kind)));
  }
}

TEST_CASE("an attribute that is unknown, missing or of the wrong type is refused by name") {
  CHECK(Refusal(kNeg, {{"panels", {int64_t{3}}}}) == "`neg` has no attribute `panels`");
  CHECK(Refusal(kComposite, {{"nmae", {std::string("relu")}}}) == "`composite` has no attribute `nmae`");
  CHECK(Refusal(kTranspose, {}) == "`transpose` needs the attribute `order`");
  CHECK(Refusal(kScan, {{"with", {std::string("sum")}}}) == "`scan` cannot have that value for its attribute `with`");
}

}  // namespace
}  // namespace fgc
