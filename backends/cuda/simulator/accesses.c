/* A thread's wide accesses, and its asynchronous copies. A copy spoils its destination at once, and is made as late as
 * it may be, so that a wait or a barrier that comes too soon or too late shows. */
#include <string.h>

#include "backends/cuda/simulator/machine.h"

static void require_aligned(const void* address, int alignment) {
  if ((uintptr_t)address % alignment != 0) sim_abandon("made an access that is not aligned");
}

void sim_read(void* value, const void* address, int bytes, int alignment) {
  require_aligned(address, alignment);
  sim_note_access(__builtin_return_address(0), address, bytes, 0);
  memcpy(value, address, bytes);
}

void sim_write(void* address, const void* value, int bytes, int alignment) {
  require_aligned(address, alignment);
  sim_note_access(__builtin_return_address(0), address, bytes, 1);
  memcpy(address, value, bytes);
}

enum { kMostCopies = 256 };

typedef struct SharedCopy {
  void* to;
  const void* from; /* NULL for zeros. */
  int bytes;
  int64_t group;
} SharedCopy;

typedef struct Copies {
  SharedCopy ring[kMostCopies];
  int64_t started;
  int64_t finished;
  int64_t groups; /* That have been committed. */
} Copies;

static Copies copies_of[SIM_MOST_THREADS];

void sim_start_copy(void* to, const void* from, int bytes) {
  Copies* copies = &copies_of[threadIdx.x];
  require_aligned(to, bytes);
  require_aligned(from, bytes);
  if (!sim_is_shared(to, bytes) || sim_is_shared(from, bytes)) sim_abandon("copied other than into shared memory");
  if (copies->started - copies->finished == kMostCopies) {
    sim_abandon("has more copies under way than the simulator holds");
  }
  const char* instruction = __builtin_return_address(0);
  sim_note_access(instruction, to, bytes, 1);
  sim_note_access(instruction - 1, from, bytes, 0);
  memset(to, 0xFF, bytes);
  copies->ring[copies->started++ % kMostCopies] = (SharedCopy){to, from, bytes, copies->groups};
}

void sim_commit_copies(void) { ++copies_of[threadIdx.x].groups; }

void sim_wait_for_copies(int unfinished_groups) {
  for (Copies* copies = &copies_of[threadIdx.x]; copies->finished < copies->started; ++copies->finished) {
    const SharedCopy* copy = &copies->ring[copies->finished % kMostCopies];
    if (copy->group >= copies->groups - unfinished_groups) return;
    if (copy->from != NULL) {
      memcpy(copy->to, copy->from, copy->bytes);
    } else {
      memset(copy->to, 0, copy->bytes);
    }
  }
}

int sim_drop_copies(void) {
  Copies* copies = &copies_of[threadIdx.x];
  const int had_some = copies->finished != copies->started;
  copies->started = copies->finished = 0;
  return had_some;
}
