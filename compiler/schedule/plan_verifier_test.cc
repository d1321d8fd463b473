#include "compiler/schedule/plan_verifier.h"

#include <algorithm>
#include <string>
#include <type_traits>
#include <variant>

#include "catch2/catch_test_macros.hpp"
#include "compiler/ir/parser.h"
#include "compiler/schedule/contraction_lowering.h"
#include "compiler/schedule/planner.h"
#include "tests/support/must.h"

namespace fgc {
namespace {

Module TwoResults(const Target& target) {
  const Module core = Must(Parse(R"(fg 1 core
    func @main(%x: f32[5, 64], %w: f32[64, 32], %z: f32[512, 512]) : f32[512, 512], f32[5, 32] {
      %e = exp(%z) : f32[512, 512]
      %y = contract(%x, %w) {lhs = (0, 2), rhs = (2, 1)} : f32[5, 32]
      return %e, %y
    })",
                                 "model"));
  return LowerContractions(core, target);
}

// The first stage of the plan that has this kind of schedule.
template <typename OfKernel, typename OfStage>
OfStage& First(Plan& plan) {
  OfStage* found = nullptr;
  for (KernelSchedule& kernel : plan.schedules) {
    if (found != nullptr) break;
    if constexpr (std::is_same_v<OfKernel, gpu::SizedSchedules>) {
      found = std::get_if<OfStage>(&std::get<OfKernel>(kernel).back().stages.front());
    } else {
      found = std::get_if<OfStage>(&std::get<OfKernel>(kernel).stages.front());
    }
  }
  REQUIRE(found != nullptr);
  return *found;
}

void ExpectRefusal(const Plan& plan, const std::string& reason) {
  const Checked<> verified = Verify(plan);
  REQUIRE_FALSE(verified.ok());
  CAPTURE(verified.failure().message);
  CHECK(verified.failure().message.find(reason) != std::string::npos);
}

TEST_CASE("a host's plan is refused once it has been broken") {
  const Module module = TwoResults({});
  Plan plan = MakePlan(module, {});
  auto& gemm = First<host::KernelSchedule, host::ContractionSchedule>(plan);
  SECTION("by a tile with more sums than there are registers") {
    gemm.tile = {5, 4};
    ExpectRefusal(plan, "does not fit the registers");
  }
  SECTION("by a strip that starts inside a panel") {
    gemm.tile = {1, 3};
    ExpectRefusal(plan, "does not suit its shape");
  }
  SECTION("by a tile that cannot deal out the rows evenly") {
    plan.target.registers = 32;
    gemm.tile = {4, 4};
    ExpectRefusal(plan, "does not suit its shape");
  }
  SECTION("by a unit for other types") {
    gemm.unit.lhs = DType::kBF16;
    ExpectRefusal(plan, "for other types");
  }
  SECTION("by a unit that the target lacks") {
    plan.target.matrix_units.clear();
    ExpectRefusal(plan, "the target does not have");
  }
  SECTION("by threads that share no loop") {
    First<host::KernelSchedule, std::vector<host::CopySchedule>>(plan)[0].loops = {};
    ExpectRefusal(plan, "exactly one loop");
  }
  SECTION("by the schedule of another kind of stage") {
    std::swap(plan.schedules.front(), plan.schedules.back());
    ExpectRefusal(plan, "another kind of stage");
  }
  SECTION("by two results in the same memory") {
    for (Buffer& buffer : plan.functions[0].buffers) buffer.offset = 0;
    ExpectRefusal(plan, "that is still alive");
  }
  SECTION("by an arena that is too small") {
    plan.functions[0].arena_bytes /= 2;
    ExpectRefusal(plan, "does not fit its place");
  }
}

TEST_CASE("a GPU's plan is refused once it has been broken") {
  const Target target = DeviceTarget({});
  const Module module = TwoResults(target);
  Plan plan = MakePlan(module, target);
  auto& gemm = First<gpu::SizedSchedules, gpu::ContractionSchedule>(plan);
  SECTION("by a tile with more threads than a block has") {
    gemm.tile = {128, 128, 8, 4, 4};
    ExpectRefusal(plan, "does not fit a block");
  }
  SECTION("by slices that outgrow shared memory") {
    gemm.tile = {128, 128, 16, 8, 8, 8};
    ExpectRefusal(plan, "more shared memory");
  }
}

TEST_CASE("lowering reads the target's table of matrix units") {
  const auto contractions = [](const Target& target) {
    return std::ranges::count(TwoResults(target).ops, OpKind::kContract, &Op::kind);
  };
  CHECK(contractions({}) == 1);
  CHECK(contractions({.matrix_units = {}}) == 0);
}

}  // namespace
}  // namespace fgc
