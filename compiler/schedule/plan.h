// The plan: all that a backend needs in order to write code without deciding anything. Each function is a list of steps
// with its memory laid out, and each kernel has a schedule. `fgc show --stage plan` prints it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/module.h"
#include "compiler/schedule/gpu/kernel_schedule.h"
#include "compiler/schedule/gpu/size_classes.h"
#include "compiler/schedule/host/kernel_schedule.h"
#include "compiler/schedule/kernel.h"
#include "compiler/schedule/stages.h"
#include "compiler/schedule/target.h"

namespace fgc {

// Passes a value to a loop's parameter, to the result of an op with regions, or to the tensor that a write changes.
struct Move {
  ValueId from;
  ValueId to;
  // Bufferization sets these two, for tensors.
  bool copies = false;  // The two ends could not share a buffer.
  int through = -1;     // A buffer to go by, if another move of the step overwrites the source.
};

struct PlanStep {
  enum class Kind : uint8_t {
    kKernel,
    kScalar,  // Computes `stage`'s root, or loads it if a kernel has reduced it.
    kOp,      // A check, a print, a collective, a pack, an unpack, a call or a return.
    kMoves,   // Every source is read before any destination is written.
    kLabel,
    kJump,
    kBranch,  // On `op`'s selector, to one label for each arm.
  };

  Kind kind;
  const Op* op = nullptr;  // For a jump, the `repeat` if it is one. For a label, the op whose region it starts.
  const Stage* stage = nullptr;
  Kernel kernel;
  std::vector<Move> moves;
  std::vector<int> labels;
  // Storage, by the value that owns it.
  std::vector<ValueId> reads;
  std::vector<ValueId> writes;
  bool barrier_before = false;
  bool is_beside_previous = false;  // They are meant to run at once, so it takes no memory that the other frees.

  bool ends_path() const {
    return kind == Kind::kJump || kind == Kind::kBranch || (kind == Kind::kOp && op->kind == OpKind::kReturn);
  }
};

// A function's frame is a list of slots that grow on demand. Slot 0 is the arena, which holds the buffers of fixed
// size.
struct Buffer {
  int slot = 0;
  int64_t offset = 0;
  int64_t bytes = 0;  // Only in the arena.
  ValueId state;      // If valid, the buffer is not in the frame, but is the caller's memory for this parameter.
};

// Steps that a GPU runs after one call from the host.
struct Launch {
  enum class Kind : uint8_t {
    kConcurrent,   // Kernels that do not depend on one another, each with blocks of its own.
    kSingleBlock,  // Any small steps, whole loops too, one after another in one block.
  };

  Kind kind = Kind::kConcurrent;
  std::vector<PlanStep> steps;
  // If it ends in a loop, the labels that the loop may leave by. The first word of the scalar table says which it took.
  std::vector<int> exits;
  int64_t most_blocks = 1;  // Of one kernel. If it has work for more, each block takes several pieces.
  gpu::SizeScalars sized_by;
  std::vector<gpu::SizeClass> classes;  // Each of its kernels has a schedule for each.
};

// The host waits for the GPU, reads these scalars, and jumps to an exit if there are any.
struct Fetch {
  std::vector<ValueId> scalars;
  std::vector<int> exits;
};

// A function's steps, divided between the host and a GPU.
struct LaunchPlan {
  std::vector<std::variant<PlanStep, Launch, Fetch>> actions;  // The host runs a bare step itself.
  // The scalar table lies in the GPU's memory, after the arena. This gives the word that holds each scalar made there.
  std::map<ValueId, int64_t> table;

  int64_t table_words() const { return 1 + std::ssize(table); }
};

struct FunctionPlan {
  FuncId function;
  std::vector<ValueId> state;  // The parameters that it overwrites with their next values.
  std::vector<PlanStep> steps;
  int label_count = 0;
  std::vector<Buffer> buffers;
  std::map<ValueId, int> buffer_of;  // Storage that is not here is read only: a parameter, a weight or a record.
  int slot_count = 1;
  int64_t arena_bytes = 0;
  // On the host, where every thread runs every step: the caller gets a chance to stop once in this many iterations or
  // calls. It is a power of two.
  int64_t check_in_period = 1;
  std::optional<LaunchPlan> launches;  // On a GPU.
};

// How one kernel's loops are tiled, vectorised, unrolled and divided between threads.
using KernelSchedule = std::variant<host::KernelSchedule, gpu::SizedSchedules>;

struct Plan {
  Target target;
  std::unique_ptr<const Stages> stages;
  std::vector<FunctionPlan> functions;
  // By Kernel::id. These may be changed before code is generated, as long as the plan still verifies.
  std::vector<KernelSchedule> schedules;
  bool threaded = false;  // On the host: some kernel runs on more than the first thread.

  const Module& module() const { return stages->module(); }
  template <typename Schedule>
  const Schedule& ScheduleOf(const Kernel& kernel) const {
    return std::get<Schedule>(schedules[kernel.id]);
  }
};

// Lists each kernel with its schedule, and every copy that bufferization had to make. For the host it also lists the
// barriers, and for a GPU the launches and the waits.
std::string Print(const Plan& plan);

}  // namespace fgc
