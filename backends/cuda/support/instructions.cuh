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

// The instructions of a warpgroup, which only sm_90a has. No other GPU's code calls them.
FGC_INSTRUCTION uint32_t fgc_shared_address(const void* address) { return __cvta_generic_to_shared(address); }
// Tensor cores see what a thread has put into shared memory only after this.
FGC_INSTRUCTION void fgc_fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
FGC_INSTRUCTION void fgc_wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
FGC_INSTRUCTION void fgc_wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

// The empty statements keep the compiler from reading a sum before the wait.
FGC_INSTRUCTION void fgc_touch(float& sum) { asm volatile("" : "+f"(sum)); }
FGC_INSTRUCTION void fgc_touch(int32_t& sum) { asm volatile("" : "+r"(sum)); }
template <int kCount, typename Sum>
FGC_INSTRUCTION void fgc_wgmma_wait(Sum* sums) {
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (int i = 0; i < kCount; ++i) fgc_touch(sums[i]);
}

#define FGC_4_SUMS(sum, i) sum(d[i]), sum(d[i + 1]), sum(d[i + 2]), sum(d[i + 3])
#define FGC_16_SUMS(sum, i) FGC_4_SUMS(sum, i), FGC_4_SUMS(sum, i + 4), FGC_4_SUMS(sum, i + 8), FGC_4_SUMS(sum, i + 12)
#define FGC_32_SUMS(sum, i) FGC_16_SUMS(sum, i), FGC_16_SUMS(sum, i + 16)
#define FGC_16_NAMES "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define FGC_32_NAMES FGC_16_NAMES ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FGC_64_NAMES                                                                   \
  FGC_32_NAMES                                                                         \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, " \
  "%48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"

// Starts to add the product of 64 rows by so many columns, each of 32 bytes. `a` and `b` describe where they lie.
#define FGC_WGMMA(name, Sum, form, options, sum)                                                             \
  template <int kColumns>                                                                                    \
  FGC_INSTRUCTION void fgc_wgmma_##name(Sum* d, uint64_t a, uint64_t b) {                                    \
    if constexpr (kColumns == 32) {                                                                          \
      asm volatile("wgmma.mma_async.sync.aligned.m64n32" form " {" FGC_16_NAMES "}, %16, %17, " options ";"  \
                   : FGC_16_SUMS(sum, 0)                                                                     \
                   : "l"(a), "l"(b));                                                                        \
    } else if constexpr (kColumns == 64) {                                                                   \
      asm volatile("wgmma.mma_async.sync.aligned.m64n64" form " {" FGC_32_NAMES "}, %32, %33, " options ";"  \
                   : FGC_32_SUMS(sum, 0)                                                                     \
                   : "l"(a), "l"(b));                                                                        \
    } else {                                                                                                 \
      static_assert(kColumns == 128);                                                                        \
      asm volatile("wgmma.mma_async.sync.aligned.m64n128" form " {" FGC_64_NAMES "}, %64, %65, " options ";" \
                   : FGC_32_SUMS(sum, 0), FGC_32_SUMS(sum, 32)                                               \
                   : "l"(a), "l"(b));                                                                        \
    }                                                                                                        \
  }

// The options keep the sums, and neither negate nor transpose an operand.
FGC_WGMMA(f16, float, "k16.f32.f16.f16", "1, 1, 1, 0, 0", "+f")
FGC_WGMMA(bf16, float, "k16.f32.bf16.bf16", "1, 1, 1, 0, 0", "+f")
FGC_WGMMA(u8_i8, int32_t, "k32.s32.u8.s8", "1", "+r")
FGC_WGMMA(i8_u8, int32_t, "k32.s32.s8.u8", "1", "+r")

// To the nearest TF32. The tensor cores would only drop the low bits. Ties go to even from sm_90 on, which
// has one instruction for that, and otherwise away from zero.
FGC_INSTRUCTION uint32_t fgc_round_tf32(uint32_t bits) {
  uint32_t rounded;
#if __CUDA_ARCH__ >= 900
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
#else
  asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(rounded) : "f"(__uint_as_float(bits)));
#endif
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
