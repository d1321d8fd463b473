/* The simulated device's memory. An address is a mark, the number of an allocation, and an offset into it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/cuda/simulator/machine.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(bytes, size)
#define ASAN_UNPOISON_MEMORY_REGION(bytes, size)
#endif

enum { kOffsetBits = 34, kNumberBits = 21 };
static const uint64_t kMark = 0x4080000000000000U;

typedef struct Allocation {
  uint8_t* bytes;
  size_t size;
  size_t next_free;
  int is_open;
  struct Allocation* next_open;
  uint8_t* touched; /* While it is open and counted: for each sector, a bit for reading and one for writing. */
} Allocation;

static Allocation allocations[1 << kNumberBits];
static size_t numbers_used = 1;
static size_t first_free;
static size_t bytes_held;

static Allocation* first_open;

void sim_close_all(void) {
  for (; first_open != NULL; first_open = first_open->next_open) {
    ASAN_POISON_MEMORY_REGION(first_open->bytes, first_open->size);
    free(first_open->touched);
    first_open->touched = NULL;
    first_open->is_open = 0;
  }
}

int sim_touch_sector(const uint8_t* address, int writes) {
  enum { kSectorBytes = 32 };
  for (Allocation* open = first_open; open != NULL; open = open->next_open) {
    const size_t offset = (uintptr_t)address - (uintptr_t)open->bytes;
    if (offset >= open->size) continue;
    if (open->touched == NULL) open->touched = calloc(open->size / kSectorBytes + 1, 1);
    if (open->touched == NULL) return -1;
    uint8_t* marks = &open->touched[offset / kSectorBytes];
    const int is_first = (*marks >> writes & 1) == 0;
    *marks |= 1 << writes;
    return is_first;
  }
  return -1;
}

static size_t capacity(void) {
  const char* given = getenv("FGC_SIM_BYTES");
  const size_t wanted =
      given != NULL ? strtoull(given, NULL, 10) : (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 4;
  return wanted >> kOffsetBits == 0 ? wanted : ((size_t)1 << kOffsetBits) - 1;
}

cudaError_t cudaMemGetInfo(size_t* spare, size_t* total) {
  *total = capacity();
  *spare = *total - bytes_held;
  return cudaSuccess;
}

cudaError_t sim_allocate(void** memory, size_t bytes) {
  const size_t number = first_free != 0 ? first_free : numbers_used;
  void* block = NULL;
  if (number >> kNumberBits != 0 || bytes > capacity() - bytes_held || posix_memalign(&block, 256, bytes) != 0) {
    return sim_fail(cudaErrorMemoryAllocation, "out of memory");
  }
  first_free = allocations[number].next_free;
  numbers_used += number == numbers_used;
  allocations[number] = (Allocation){.bytes = memset(block, 0xFF, bytes), .size = bytes}; /* NaNs, in any float type. */
  bytes_held += bytes;
  ASAN_POISON_MEMORY_REGION(block, bytes);
  const uint64_t address = kMark | number << kOffsetBits;
  memcpy((void*)memory, &address, sizeof address);
  return cudaSuccess;
}

int sim_is_on_device(const void* address) {
  return (uintptr_t)address >> (kOffsetBits + kNumberBits) == kMark >> (kOffsetBits + kNumberBits);
}

static size_t offset_of(const void* address) { return (uintptr_t)address % ((size_t)1 << kOffsetBits); }

static Allocation* allocation_of(const void* address) {
  Allocation* allocation = &allocations[((uintptr_t)address >> kOffsetBits) % (1 << kNumberBits)];
  return sim_is_on_device(address) && allocation->bytes != NULL ? allocation : NULL;
}

cudaError_t sim_release(void* memory) {
  Allocation* allocation = allocation_of(memory);
  if (allocation == NULL || offset_of(memory) != 0) {
    return sim_fail(cudaErrorInvalidValue, "this was not allocated on the device");
  }
  free(allocation->bytes);
  bytes_held -= allocation->size;
  *allocation = (Allocation){.next_free = first_free};
  first_free = allocation - allocations;
  return cudaSuccess;
}

uint8_t* sim_open(const void* address, int64_t bytes) {
  Allocation* allocation = allocation_of(address);
  const size_t offset = offset_of(address);
  if (allocation == NULL || offset + (bytes < 0 ? 0 : bytes) > allocation->size) return NULL;
  if (!allocation->is_open) {
    allocation->is_open = 1;
    allocation->next_open = first_open;
    first_open = allocation;
  }
  ASAN_UNPOISON_MEMORY_REGION(allocation->bytes + offset, bytes < 0 ? allocation->size - offset : (size_t)bytes);
  return allocation->bytes + offset;
}
