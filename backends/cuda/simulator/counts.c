/* Counts what would make a kernel slow on a GPU. A warp's lanes run one after another here, so their accesses are
 * gathered into requests: the nth time that each lane comes to one instruction is one request.
 *
 * Kernels that are to be counted are compiled for ThreadSanitizer, only so that the compiler calls the functions at the
 * end of this file before each plain access. */
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/simulator/machine.h"
#include "backends/runtime/fgc_runtime.h"

enum { kBanks = 32, kBankBytes = 4, kSectorBytes = 32, kMostInstructions = 1 << 12 };

typedef struct Request {
  const uint8_t* addresses[SIM_WARP_LANES]; /* NULL for a lane that takes no part. */
} Request;

typedef struct Instruction {
  const void* place;
  int bytes;
  int writes;
  int64_t visits[SIM_WARP_LANES];
  Request* requests;
  int64_t count;
  int64_t capacity;
} Instruction;

static struct {
  int is_on;
  FgcKernelCounts counts;
  Instruction table[kMostInstructions];
  Instruction* used[kMostInstructions];
  int used_count;
} counter;

static Instruction* find_instruction(const void* place) {
  size_t slot = (uintptr_t)place % kMostInstructions;
  while (counter.table[slot].place != place && counter.table[slot].place != NULL) slot = (slot + 1) % kMostInstructions;
  Instruction* instruction = &counter.table[slot];
  if (instruction->place == NULL) {
    if (counter.used_count == kMostInstructions - 1) sim_abandon("has more instructions than the simulator counts");
    counter.used[counter.used_count++] = instruction;
    instruction->place = place;
  }
  return instruction;
}

void sim_note_access(const void* place, const void* address, int bytes, int writes) {
  if (!counter.is_on || sim_is_private(address)) return;
  Instruction* instruction = find_instruction(place);
  const unsigned lane = threadIdx.x % SIM_WARP_LANES;
  const int64_t visit = instruction->visits[lane]++;
  if (visit == instruction->capacity) {
    Request* larger = realloc(instruction->requests, (2 * visit + 1) * sizeof(Request));
    if (larger == NULL) sim_abandon("makes more accesses than the simulator has room to count");
    instruction->requests = larger;
    instruction->capacity = 2 * visit + 1;
  }
  if (visit == instruction->count) instruction->requests[instruction->count++] = (Request){{NULL}};
  instruction->requests[visit].addresses[lane] = address;
  instruction->bytes = bytes;
  instruction->writes = writes;
}

/* Whether one of the lanes from `first` on, before `lane`, has an address in the same unit. */
static int is_repeat(const Request* request, int first, int lane, int unit) {
  for (int other = lane - 1; other >= first; --other) {
    if ((uintptr_t)request->addresses[other] / unit == (uintptr_t)request->addresses[lane] / unit) return 1;
  }
  return 0;
}

/* Shared memory serves 128 bytes at once, so wide accesses go half or a quarter of a warp at a time. Lanes that want
 * the same word get it together. */
static void count_conflicts(const Request* request, int bytes) {
  const int unit = bytes < kBankBytes ? kBankBytes : bytes;
  const int at_once = kBanks * kBankBytes / unit;
  for (int first = 0; first < SIM_WARP_LANES; first += at_once) {
    int wanted[kBanks] = {0};
    for (int lane = first; lane < first + at_once; ++lane) {
      if (request->addresses[lane] == NULL || is_repeat(request, first, lane, unit)) continue;
      const int ways = ++wanted[(uintptr_t)request->addresses[lane] / unit % at_once];
      if (ways > counter.counts.worst_conflict) counter.counts.worst_conflict = ways;
    }
  }
}

static void count_sectors(const Request* request, int writes) {
  const int64_t before = counter.counts.sectors;
  for (int lane = 0; lane < SIM_WARP_LANES; ++lane) {
    if (request->addresses[lane] == NULL || is_repeat(request, 0, lane, kSectorBytes)) continue;
    const int is_first = sim_touch_sector(request->addresses[lane], writes);
    counter.counts.sectors += is_first >= 0;
    counter.counts.least_sectors += is_first > 0;
  }
  counter.counts.requests += counter.counts.sectors > before;
}

static int is_for_shared_memory(const Request* request) {
  for (int lane = 0; lane < SIM_WARP_LANES; ++lane) {
    if (request->addresses[lane] != NULL) return sim_is_shared(request->addresses[lane], 1);
  }
  return 0;
}

void sim_count_requests(void) {
  for (; counter.used_count > 0; --counter.used_count) {
    Instruction* instruction = counter.used[counter.used_count - 1];
    for (const Request* request = instruction->requests; request != instruction->requests + instruction->count;
         ++request) {
      if (is_for_shared_memory(request)) {
        count_conflicts(request, instruction->bytes);
      } else {
        count_sectors(request, instruction->writes);
      }
    }
    *instruction = (Instruction){.requests = instruction->requests, .capacity = instruction->capacity};
  }
}

__attribute__((destructor)) static void free_requests(void) {
  for (int i = 0; i < kMostInstructions; ++i) free(counter.table[i].requests);
}

void sim_note_blocks(int64_t blocks) {
  if (blocks > counter.counts.blocks) counter.counts.blocks = blocks;
}

void sim_note_multiply_adds(int64_t by_tensor_cores, int64_t by_library) {
  counter.counts.by_tensor_cores += by_tensor_cores;
  counter.counts.by_library += by_library;
}

void sim_take_counts(FgcKernelCounts* counts) {
  *counts = counter.counts;
  counter.counts = (FgcKernelCounts){0};
  counter.is_on = 1;
}

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are the compiler's. */
#pragma GCC visibility push(hidden)
#define SIM_HOOKS(kind, bytes)                                                                                        \
  void __tsan_##kind##read##bytes(void* address) { sim_note_access(__builtin_return_address(0), address, bytes, 0); } \
  void __tsan_##kind##write##bytes(void* address) { sim_note_access(__builtin_return_address(0), address, bytes, 1); }
SIM_HOOKS(, 1)
SIM_HOOKS(, 2)
SIM_HOOKS(, 4)
SIM_HOOKS(, 8)
SIM_HOOKS(, 16)
SIM_HOOKS(unaligned_, 2)
SIM_HOOKS(unaligned_, 4)
SIM_HOOKS(unaligned_, 8)
SIM_HOOKS(unaligned_, 16)

/* Only the status is copied whole. */
void __tsan_read_range(void) {}
void __tsan_write_range(void) {}
void __tsan_init(void) {}
void __tsan_func_entry(void) {}
void __tsan_func_exit(void) {}
/* Later versions of Clang call these in place of the C library's. */
void* __tsan_memcpy(void* to, const void* from, size_t bytes) { return memcpy(to, from, bytes); }
void* __tsan_memset(void* to, int byte, size_t bytes) { return memset(to, byte, bytes); }
#pragma GCC visibility pop
/* NOLINTEND(bugprone-reserved-identifier) */
