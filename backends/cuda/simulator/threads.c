/* Runs a kernel, one block at a time, with a fiber for each thread. A warp runs on alone until all its threads are at a
 * barrier, so a missing one gives a wrong answer in this order or, with FGC_SIM_ORDER=reverse, in the opposite one. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backends/cuda/simulator/machine.h"

enum { kStackBytes = (256 << 10) + 320 /* Staggered over the cache's sets. */ };

#ifdef __x86_64__
/* swapcontext makes a system call, which takes fifty times as long. */
typedef void** Context;
__attribute__((visibility("hidden"))) void sim_switch(Context* from, const Context* to);
__asm__(
    ".pushsection .text\n.p2align 4\nsim_switch:\npush %rbp\npush %rbx\npush %r12\npush %r13\npush %r14\npush %r15\n"
    "mov %rsp, (%rdi)\nmov (%rsi), %rsp\npop %r15\npop %r14\npop %r13\npop %r12\npop %rbx\npop %rbp\nret\n.popsection");

static void prepare(Context* context, char* stack, void (*start)(void)) {
  *context = (void**)(stack + kStackBytes) - 8;
  (*context)[6] = (void*)start;
  (*context)[7] = NULL;
}
#else
#include <ucontext.h>
typedef ucontext_t Context;
static void sim_switch(Context* from, const Context* to) { swapcontext(from, to); }

static void prepare(Context* context, char* stack, void (*start)(void)) {
  getcontext(context);
  context->uc_stack = (stack_t){.ss_sp = stack, .ss_size = kStackBytes};
  makecontext(context, start, 0);
}
#endif

typedef enum Stop { kAtInstruction, kAtBarrier, kAtEnd, kAtFault } Stop;

dim3 threadIdx, blockIdx, gridDim;
uint8_t* fgc_shared_memory;

static struct {
  const SimKernel* kernel;
  const void* parameter;
  int backwards;
  char* stacks;
  Context scheduler;
  Context threads[SIM_MOST_THREADS];
  Stop stop;
  size_t shared_bytes;
  int overlaps;
  int has_waited[SIM_MOST_THREADS];
  void (*instruction)(const void* const* lanes);
  const void* operands[SIM_WARP_LANES];
  uint64_t exchanged[SIM_WARP_LANES];
} grid;

static void yield(Stop stop) {
  grid.stop = stop;
  sim_switch(&grid.threads[threadIdx.x], &grid.scheduler);
}

static void run_thread(void) {
  sim_drop_copies();
  grid.has_waited[threadIdx.x] = !grid.overlaps;
  grid.kernel->function(grid.parameter);
  if (sim_drop_copies()) sim_abandon("ended with a copy under way");
  if (!grid.has_waited[threadIdx.x]) sim_abandon("never waited for the launch before it");
  yield(kAtEnd);
}

void sim_await_earlier_launches(void) { grid.has_waited[threadIdx.x] = 1; }

void __syncthreads(void) { yield(kAtBarrier); } /* NOLINT(bugprone-reserved-identifier) */

void sim_with_warp(void (*instruction)(const void* const* lanes), const void* operands) {
  grid.instruction = instruction;
  grid.operands[threadIdx.x % SIM_WARP_LANES] = operands;
  yield(kAtInstruction);
}

static void exchange(const void* const* lanes) {
  for (int lane = 0; lane < SIM_WARP_LANES; ++lane) grid.exchanged[lane] = *(const uint64_t*)lanes[lane];
}

const uint64_t* sim_exchange(uint64_t bits) {
  sim_with_warp(exchange, &bits);
  return grid.exchanged;
}

void sim_abandon(const char* cause) {
  sim_fail(cudaErrorLaunchFailure, "%s %s", grid.kernel->name, cause);
  yield(kAtFault);
  abort(); /* A thread that has faulted is never resumed. */
}

static int lies_within(const void* address, size_t bytes, const void* start, size_t size) {
  return bytes <= size && (uintptr_t)address - (uintptr_t)start <= size - bytes;
}

int sim_is_shared(const void* address, int bytes) {
  return lies_within(address, bytes, fgc_shared_memory, grid.shared_bytes);
}

int sim_is_private(const void* address) {
  return lies_within(address, 1, grid.stacks, (size_t)SIM_MOST_THREADS * kStackBytes) || address == &threadIdx ||
         address == (const void*)&fgc_shared_memory;
}

uint8_t* fgc_reach(uint8_t* address, int64_t bytes, int alignment) {
  if (address == NULL && bytes <= 0) return NULL;
  uint8_t* memory = sim_open(address, bytes);
  if (!sim_is_on_device(address)) sim_abandon("was given the host's memory");
  if (memory == NULL || (uintptr_t)address % alignment != 0) {
    sim_abandon("was given memory that is not allocated or not aligned");
  }
  return memory;
}

static unsigned in_turn(unsigned turn, unsigned count) { return grid.backwards ? count - 1 - turn : turn; }

static Stop diverge(const char* where) {
  sim_fail(cudaErrorLaunchFailure, "in %s, only some threads of a %s", grid.kernel->name, where);
  return kAtFault;
}

static Stop run_warp(unsigned warp) {
  Stop stop = kAtInstruction;
  while (stop == kAtInstruction) {
    void (*instruction)(const void* const*) = NULL;
    for (unsigned turn = 0; turn < SIM_WARP_LANES; ++turn) {
      threadIdx.x = warp * SIM_WARP_LANES + in_turn(turn, SIM_WARP_LANES);
      grid.instruction = NULL;
      sim_switch(&grid.scheduler, &grid.threads[threadIdx.x]);
      if (grid.stop == kAtFault) return kAtFault;
      if (turn > 0 && (grid.stop != stop || grid.instruction != instruction)) {
        return diverge("warp reached a shuffle, a matrix instruction or a barrier");
      }
      stop = grid.stop;
      instruction = grid.instruction;
    }
    sim_count_requests();
    if (instruction != NULL) instruction(grid.operands);
  }
  return stop;
}

static Stop run_block(unsigned threads) {
  for (unsigned i = 0; i < threads; ++i) prepare(&grid.threads[i], grid.stacks + (size_t)i * kStackBytes, run_thread);
  Stop stop = kAtBarrier;
  while (stop == kAtBarrier) {
    for (unsigned turn = 0; turn < threads / SIM_WARP_LANES; ++turn) {
      const Stop reached = run_warp(in_turn(turn, threads / SIM_WARP_LANES));
      if (reached == kAtFault) return kAtFault;
      if (turn > 0 && reached != stop) return diverge("block reached a barrier");
      stop = reached;
    }
  }
  return stop;
}

__attribute__((destructor)) static void free_stacks(void) {
  if (grid.stacks != NULL) munmap(grid.stacks, (size_t)SIM_MOST_THREADS * kStackBytes);
}

cudaError_t sim_run_grid(const SimKernel* kernel, const void* parameter, unsigned blocks, unsigned threads,
                         size_t shared_bytes, int overlaps) {
  if (grid.stacks == NULL) {
    void* stacks = mmap(NULL, (size_t)SIM_MOST_THREADS * kStackBytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (stacks == MAP_FAILED) return sim_fail(cudaErrorLaunchFailure, "there is no room for the simulator's threads");
    grid.stacks = stacks;
    const char* order = getenv("FGC_SIM_ORDER");
    grid.backwards = order != NULL && strcmp(order, "reverse") == 0;
  }
  if (posix_memalign((void**)&fgc_shared_memory, 128, shared_bytes) != 0) {
    return sim_fail(cudaErrorLaunchFailure, "there is no room for shared memory");
  }
  sim_note_blocks(blocks);
  grid.shared_bytes = shared_bytes;
  grid.overlaps = overlaps;
  grid.kernel = kernel;
  grid.parameter = parameter;
  gridDim.x = blocks;
  Stop stop = kAtEnd;
  for (unsigned turn = 0; turn < blocks && stop == kAtEnd; ++turn) {
    blockIdx.x = in_turn(turn, blocks);
    memset(fgc_shared_memory, 0xFF, shared_bytes);
    stop = run_block(threads);
  }
  free(fgc_shared_memory);
  return stop == kAtEnd ? cudaSuccess : cudaErrorLaunchFailure;
}
