/* The simulated device's memory. An address is a mark, the number of an allocation, and an offset into it. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/cuda/simulator/machine.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

enum { kOffsetBits = 34, kNumberBits = 21 };
static const uint64_t kMark = 0x4080000000000000U;

typedef struct Allocation {
  uint8_t* bytes;
  size_t size;
  size_t next_free;
} Allocation;

static Allocation allocations[1 << kNumberBits];
static size_t numbers_used = 1;
static size_t first_free;
static size_t bytes_held;

#ifdef __SANITIZE_ADDRESS__
enum { kMostOpen = 1 << 13 };
static Allocation open_ranges[kMostOpen];
static size_t open_count;

static void allow(uint8_t* bytes, size_t size) {
  for (size_t i = 0; i < open_count; ++i) {
    if (open_ranges[i].bytes == bytes && open_ranges[i].size >= size) return;
  }
  ASAN_UNPOISON_MEMORY_REGION(bytes, size);
  if (open_count < kMostOpen) open_ranges[open_count++] = (Allocation){bytes, size, 0};
}

void sim_close_all(void) {
  for (; open_count > 0; --open_count) {
    ASAN_POISON_MEMORY_REGION(open_ranges[open_count - 1].bytes, open_ranges[open_count - 1].size);
  }
}
#else
static void allow(const uint8_t* bytes, size_t size) {
  (void)bytes;
  (void)size;
}
void sim_close_all(void) {}
#endif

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
  allocations[number] = (Allocation){memset(block, 0xFF, bytes), bytes, 0}; /* NaNs, in any float type. */
  bytes_held += bytes;
  allow(block, bytes);
  sim_close_all();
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
  *allocation = (Allocation){NULL, 0, first_free};
  first_free = allocation - allocations;
  return cudaSuccess;
}

uint8_t* sim_open(const void* address, int64_t bytes) {
  const Allocation* allocation = allocation_of(address);
  const size_t offset = offset_of(address);
  if (allocation == NULL || offset + (bytes < 0 ? 0 : bytes) > allocation->size) return NULL;
  allow(allocation->bytes + offset, bytes < 0 ? allocation->size - offset : (size_t)bytes);
  return allocation->bytes + offset;
}
