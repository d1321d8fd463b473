// The PTX instructions that CUDA C++ has no words for. The simulator has its own forms of them all.
#ifndef FGC_INSTRUCTIONS_CUH_
#define FGC_INSTRUCTIONS_CUH_

#include <cuda_runtime.h>
#include <stdint.h>

#ifndef FGC_SIMULATED_RUNTIME_H_

#define FGC_INSTRUCTION static __device__ __forceinline__

// One access of the whole value.
template <typename T>
FGC_INSTRUCTION T fgc_read(const T* address) {
  return *address;
}
template <typename T>
FGC_INSTRUCTION void fgc_write(T* address, const T& value) {
  *address = value;
}

// From sm_90 on, a launch may begin while the one before it is still running. Until it has called this, it may touch
// only what no kernel writes.
FGC_INSTRUCTION void fgc_await_earlier_launches() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The size is a multiple of 16. Earlier GPUs have no time in which to prefetch.
FGC_INSTRUCTION void fgc_prefetch_into_l2(const void* address, int bytes) {
#if __CUDA_ARCH__ >= 900
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes));
#endif
}

// Starts to copy 4, 8 or 16 bytes into shared memory, or else to fill them with zeros.
template <int kBytes>
FGC_INSTRUCTION void fgc_cp_async(void* to, const void* from, bool reads) {
#if __CUDA_ARCH__ >= 800
  const unsigned place = __cvta_generic_to_shared(to);
  const int read = reads ? kBytes : 0;
  if constexpr (kBytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(place), "l"(from), "r"(read));
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;" ::"r"(place), "l"(from), "n"(kBytes), "r"(read));
  }
#else
  struct alignas(kBytes) Bytes {
    uint32_t words[kBytes / 4];
  };
  *(Bytes*)to = reads ? *(const Bytes*)from : Bytes{};
#endif
}

FGC_INSTRUCTION void fgc_cp_async_commit() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;");
#endif
}

// Waits until no more than so many of this thread's latest groups of copies are unfinished.
template <int kUnfinished>
FGC_INSTRUCTION void fgc_cp_async_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kUnfinished) : "memory");
#endif
}

// Reads matrices of 8 rows of 16 bytes, one into each register. Lane 8j + i names row i of matrix j.
template <int kCount, bool kTransposes>
FGC_INSTRUCTION void fgc_ldmatrix(uint32_t* r, const void* row) {
  const unsigned place = __cvta_generic_to_shared(row);
#define FGC_LDMATRIX(form, operands, ...) \
  asm volatile("ldmatrix.sync.aligned.m8n8" form ".shared.b16 " operands : __VA_ARGS__ : "r"(place) : "memory")
  if constexpr (kCount == 4 && kTransposes) {
    FGC_LDMATRIX(".x4.trans", "{%0, %1, %2, %3}, [%4];", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
  } else if constexpr (kCount == 4) {
    FGC_LDMATRIX(".x4", "{%0, %1, %2, %3}, [%4];", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]));
  } else if constexpr (kCount == 2 && kTransposes) {
    FGC_LDMATRIX(".x2.trans", "{%0, %1}, [%2];", "=r"(r[0]), "=r"(r[1]));
  } else if constexpr (kCount == 2) {
    FGC_LDMATRIX(".x2", "{%0, %1}, [%2];", "=r"(r[0]), "=r"(r[1]));
  } else {
    static_assert(kCount == 1 && !kTransposes);
    FGC_LDMATRIX(".x1", "{%0}, [%1];", "=r"(r[0]));
  }
}

// A warp adds the product of 16 rows by 8 columns, each of 32 bytes, to its sums.
#define FGC_MMA(name, Sum, form, sum)                                                               \
  FGC_INSTRUCTION void fgc_mma_##name(Sum* d, const uint32_t* a, const uint32_t* b) {               \
    asm("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
        : sum(d[0]), sum(d[1]), sum(d[2]), sum(d[3])                                                \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));                        \
  }

FGC_MMA(f16, float, "m16n8k16.row.col.f32.f16.f16.f32", "+f")
FGC_MMA(bf16, float, "m16n8k16.row.col.f32.bf16.bf16.f32", "+f")
FGC_MMA(tf32, float, "m16n8k8.row.col.f32.tf32.tf32.f32", "+f")
FGC_MMA(u8_i8, int32_t, "m16n8k32.row.col.s32.u8.s8.s32", "+r")
FGC_MMA(i8_u8, int32_t, "m16n8k32.row.col.s32.s8.u8.s32", "+r")

// To the nearest TF32. The tensor cores would only drop the low bits.
FGC_INSTRUCTION uint32_t fgc_round_tf32(uint32_t bits) {
  uint32_t rounded;
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
  return rounded;
}

// Two halves in one register.
FGC_INSTRUCTION uint32_t fgc_pack_f16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
FGC_INSTRUCTION uint32_t fgc_pack_bf16(float low, float high) {
  uint32_t pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// Within a few bits of e^x, and zero in place of a denormal.
FGC_INSTRUCTION float fgc_quick_exp(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504F));
  return power;
}

#endif
#endif  // FGC_INSTRUCTIONS_CUH_
