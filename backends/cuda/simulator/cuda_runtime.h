// CUDA's language, and the instructions of support/instructions.cuh, as plain C++ over the simulator.
#ifndef FGC_SIMULATED_RUNTIME_H_
#define FGC_SIMULATED_RUNTIME_H_

#include <cuda_runtime_api.h>

#define __device__
#define __forceinline__ inline
// Accesses are told apart by where they are called from.
#define SIM_INSTRUCTION static inline __attribute__((always_inline))

#define FGC_MATH(function) __builtin_##function
#define FGC_KERNEL(name, count) FGC_NAMED_KERNEL(name, count)
#define FGC_NAMED_KERNEL(name, count)                                                                 \
  static void name##_body(const FgcArguments<count>& arguments);                                      \
  extern "C" {                                                                                        \
  __attribute__((visibility("hidden"))) SimKernel name = {                                            \
      #name, [](const void* given) { name##_body(*static_cast<const FgcArguments<count>*>(given)); }, \
      sizeof(FgcArguments<count>), 0};                                                                \
  }                                                                                                   \
  static void name##_body(const FgcArguments<count>& arguments)

template <typename T>
T __shfl_sync(unsigned /*mask*/, T value, int lane) {
  uint64_t bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  __builtin_memcpy(&value, sim_exchange(bits) + lane % 32, sizeof value);
  return value;
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return __shfl_sync(mask, value, threadIdx.x % 32 ^ bits);
}

template <typename T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return __shfl_sync(mask, value, lane < distance ? lane : lane - distance);
}

inline unsigned __ballot_sync(unsigned /*mask*/, int condition) {
  const uint64_t* votes = sim_exchange(condition != 0);
  unsigned lanes = 0;
  for (int lane = 0; lane < 32; ++lane) lanes |= votes[lane] << lane;
  return lanes;
}

inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline uint32_t __float_as_uint(float value) { return __builtin_bit_cast(uint32_t, value); }
inline float __uint_as_float(uint32_t bits) { return __builtin_bit_cast(float, bits); }

// Threads take turns only at barriers and at the instructions of a whole warp.
template <typename T>
T atomicAdd(T* total, T term) {
  return (*total += term) - term;
}

template <typename T>
SIM_INSTRUCTION T fgc_read(const T* address) {
  T value;
  sim_read(&value, address, sizeof(T), alignof(T));
  return value;
}

template <typename T>
SIM_INSTRUCTION void fgc_write(T* address, const T& value) {
  sim_write(address, &value, sizeof(T), alignof(T));
}

inline void fgc_await_earlier_launches() { sim_await_earlier_launches(); }
inline void fgc_prefetch_into_l2(const void* address, int bytes) {
  if (((uintptr_t)address | bytes) % 16 != 0) sim_abandon("made a prefetch that is not aligned");
}

template <int kBytes>
SIM_INSTRUCTION void fgc_cp_async(void* to, const void* from, bool reads) {
  static_assert(kBytes == 4 || kBytes == 8 || kBytes == 16);
  sim_start_copy(to, reads ? from : nullptr, kBytes);
}
inline void fgc_cp_async_commit() { sim_commit_copies(); }
template <int kUnfinished>
void fgc_cp_async_wait() {
  sim_wait_for_copies(kUnfinished);
}

template <int kCount, bool kTransposes>
SIM_INSTRUCTION void fgc_ldmatrix(uint32_t* registers, const void* row) {
  sim_ldmatrix(registers, row, kCount, kTransposes);
}

inline void fgc_mma_f16(float* d, const uint32_t* a, const uint32_t* b) { sim_mma(d, a, b, SIM_F16, SIM_F16); }
inline void fgc_mma_bf16(float* d, const uint32_t* a, const uint32_t* b) { sim_mma(d, a, b, SIM_BF16, SIM_BF16); }
inline void fgc_mma_tf32(float* d, const uint32_t* a, const uint32_t* b) { sim_mma(d, a, b, SIM_TF32, SIM_TF32); }
inline void fgc_mma_u8_i8(int32_t* d, const uint32_t* a, const uint32_t* b) { sim_mma(d, a, b, SIM_U8, SIM_I8); }
inline void fgc_mma_i8_u8(int32_t* d, const uint32_t* a, const uint32_t* b) { sim_mma(d, a, b, SIM_I8, SIM_U8); }

inline uint32_t fgc_shared_address(const void* address) { return (const uint8_t*)address - fgc_shared_memory; }
inline void fgc_fence_async_proxy() {}
inline void fgc_wgmma_fence() {}
inline void fgc_wgmma_commit() {}
template <int kCount>
void fgc_wgmma_wait(void* /*sums*/) {
  sim_wait_for_wgmma();
}
template <int kColumns>
void fgc_wgmma_f16(float* d, uint64_t a, uint64_t b) {
  sim_start_wgmma(d, a, b, kColumns, SIM_F16, SIM_F16);
}
template <int kColumns>
void fgc_wgmma_bf16(float* d, uint64_t a, uint64_t b) {
  sim_start_wgmma(d, a, b, kColumns, SIM_BF16, SIM_BF16);
}
template <int kColumns>
void fgc_wgmma_u8_i8(int32_t* d, uint64_t a, uint64_t b) {
  sim_start_wgmma(d, a, b, kColumns, SIM_U8, SIM_I8);
}
template <int kColumns>
void fgc_wgmma_i8_u8(int32_t* d, uint64_t a, uint64_t b) {
  sim_start_wgmma(d, a, b, kColumns, SIM_I8, SIM_U8);
}

inline uint32_t fgc_round_tf32(uint32_t bits) {
  return __builtin_isfinite(__uint_as_float(bits)) ? (bits + 0xFFF + (bits >> 13 & 1)) & 0xFFFFE000 : bits;
}
inline uint32_t fgc_pack_f16(float low, float high) { return sim_to_f16(low) | (uint32_t)sim_to_f16(high) << 16; }
inline uint32_t fgc_pack_bf16(float low, float high) { return sim_to_bf16(low) | (uint32_t)sim_to_bf16(high) << 16; }
inline float fgc_quick_exp(float x) { return __builtin_exp2f(x * 1.44269504F); }

#endif  // FGC_SIMULATED_RUNTIME_H_
