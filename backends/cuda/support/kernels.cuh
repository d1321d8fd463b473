// What generated kernels call. Every block has FGC_BLOCK_THREADS threads in one dimension, and every shuffle and
// barrier is reached by all of a warp or a block.
#ifndef FGC_KERNELS_CUH_
#define FGC_KERNELS_CUH_

#include <cuda_runtime.h>
#include <float.h>
#include <stdint.h>

#include "backends/cuda/support/instructions.cuh"
#include "backends/cuda/support/status.h"

#define FGC_FUNCTION static __device__ __forceinline__
#define FGC_UNALIGNED(name, type) typedef type fgc_##name;

template <int kCount>
struct FgcArguments {
  uint8_t* at[kCount];
};

#define FGC_ARGUMENT(position) arguments.at[position]

// The simulator has its own forms of these. It takes each size as a promise, and holds the kernel to it.
#ifndef FGC_KERNEL
// Unless it is told that one block is enough, ptxas spills, and works addresses out again in each turn, to fit more.
#define FGC_KERNEL(name, count) \
  extern "C" __global__ void __launch_bounds__(FGC_BLOCK_THREADS, 1) name(const FgcArguments<count> arguments)
#define FGC_MATH(function) function
extern __shared__ __align__(1024) uint8_t fgc_shared_memory[];
FGC_FUNCTION uint8_t* fgc_reach(uint8_t* address, int64_t /*bytes*/, int /*alignment*/) { return address; }
#endif

// The size is -1 if it varies.
FGC_FUNCTION uint8_t* fgc_tensor(uint8_t* address, int64_t bytes) { return fgc_reach(address, bytes, 16); }
FGC_FUNCTION uint8_t* fgc_word(uint8_t* address) { return fgc_reach(address, 8, 8); }
FGC_FUNCTION uint8_t* fgc_shared(int64_t offset) { return fgc_shared_memory + offset; }

FGC_FUNCTION int64_t fgc_thread() { return threadIdx.x % FGC_BLOCK_THREADS; }
FGC_FUNCTION int fgc_warp() { return threadIdx.x % FGC_BLOCK_THREADS / 32; }
FGC_FUNCTION int fgc_lane() { return threadIdx.x % 32; }
FGC_FUNCTION int64_t fgc_block() { return blockIdx.x; }
FGC_FUNCTION int64_t fgc_blocks() { return gridDim.x; }

// For an index and a dynamic extent. It is exact below 2^50, and any result will do if the extent is 0. Unlike a
// division of integers it is short and has no branch, so it leaves the loops that do not change it.
FGC_FUNCTION int64_t fgc_quotient(int64_t index, int64_t extent) { return (int64_t)((index + 0.5) * (1.0 / extent)); }
FGC_FUNCTION int64_t fgc_remainder(int64_t index, int64_t extent) {
  return index - fgc_quotient(index, extent) * extent;
}

// The first blocks of a launch fetch a weight while the launch before it is finishing.
FGC_FUNCTION void fgc_prefetch_weight(const uint8_t* weight, int bytes) {
  constexpr int kPiece = 4096;
  const int blocks = gridDim.x < 128 ? gridDim.x : 128;
  if (blockIdx.x >= blocks) return;
#pragma unroll 1
  for (int at = (threadIdx.x * blocks + blockIdx.x) * kPiece; at < bytes; at += FGC_BLOCK_THREADS * blocks * kPiece) {
    fgc_prefetch_into_l2(weight + at, bytes - at < kPiece ? bytes - at : kPiece);
  }
}

// Four elements that move in one instruction. nvcc splits it unless the address is counted in fours.
template <typename T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) FgcQuad {
  T x, y, z, w;
};

template <typename T>
FGC_FUNCTION void fgc_load_quad(T* held, const T* memory, int64_t which) {
  const FgcQuad<T> quad = fgc_read((const FgcQuad<T>*)memory + which);
  held[0] = quad.x;
  held[1] = quad.y;
  held[2] = quad.z;
  held[3] = quad.w;
}

template <typename T>
FGC_FUNCTION void fgc_store_quad(const T* held, T* memory, int64_t which) {
  fgc_write((FgcQuad<T>*)memory + which, FgcQuad<T>{held[0], held[1], held[2], held[3]});
}

constexpr unsigned kWholeWarp = 0xFFFFFFFF;

template <typename T>
FGC_FUNCTION T fgc_from_lane(T value, int lane) {
  return __shfl_sync(kWholeWarp, value, lane);
}
template <typename T>
FGC_FUNCTION T fgc_from_partner(T value, int bit) {
  return __shfl_xor_sync(kWholeWarp, value, bit);
}
template <typename T>
FGC_FUNCTION T fgc_from_below(T value, int distance) {
  return __shfl_up_sync(kWholeWarp, value, distance);
}
FGC_FUNCTION int64_t fgc_lanes_where(bool condition) { return __ballot_sync(kWholeWarp, condition); }
FGC_FUNCTION int64_t fgc_bit(bool is_set, int position) { return (int)is_set << position; }
FGC_FUNCTION int64_t fgc_first_lane(int64_t lanes) { return __ffs((int)lanes) - 1; }

FGC_FUNCTION void fgc_atomic_add(int32_t* total, int32_t term) { atomicAdd((unsigned*)total, (unsigned)term); }
FGC_FUNCTION void fgc_atomic_add(int64_t* total, int64_t term) {
  atomicAdd((unsigned long long*)total, (unsigned long long)term);
}

template <typename T>
FGC_FUNCTION void fgc_copy_by_block(T* to, const T* from, int64_t count) {
  for (int64_t i = fgc_thread(); i < count; i += FGC_BLOCK_THREADS) to[i] = from[i];
}

FGC_FUNCTION FgcStatus* fgc_status(uint8_t* address) { return (FgcStatus*)fgc_reach(address, sizeof(FgcStatus), 8); }
FGC_FUNCTION uint8_t fgc_has_failed(uint8_t* status) { return fgc_status(status)->error != 0; }
FGC_FUNCTION int64_t* fgc_iterations_left(uint8_t* status) { return &fgc_status(status)->trips_left; }
FGC_FUNCTION void fgc_note_error(uint8_t* status, int64_t error, int64_t first, int64_t second, int64_t third) {
  if (fgc_thread() == 0) *fgc_status(status) = {error, {first, second, third}, 0};
}

#endif  // FGC_KERNELS_CUH_
