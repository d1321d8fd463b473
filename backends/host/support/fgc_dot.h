/* The matrix units of compiler/schedule/target.cc that add several products to each lane. A lane of `a` and of `b` is a
 * word of two bfloat16s or four bytes. The bytes of `a` are unsigned, and those of `b` are signed. */
#ifndef FGC_DOT_H_
#define FGC_DOT_H_

#include "backends/host/support/fgc_vector.h"

/* These serve any processor. The C compiler shares the unpacking of an operand between all the sums that use it. */
FGC_INLINE fgc_vf32 fgc_dot_bf16(fgc_vi32 a, fgc_vi32 b, fgc_vf32 sums) {
  sums = fgc_fma_vf32((fgc_vf32)(a << 16), (fgc_vf32)(b << 16), sums);
  return fgc_fma_vf32((fgc_vf32)(a & ~0xFFFF), (fgc_vf32)(b & ~0xFFFF), sums);
}

typedef int16_t fgc_pairs __attribute__((vector_size(4 * FGC_LANES)));
typedef uint16_t fgc_unsigned_pairs __attribute__((vector_size(4 * FGC_LANES)));

/* The sum of the two products in each lane, which is x86's pmaddwd. */
FGC_INLINE fgc_vi32 fgc_dot_pairs(fgc_pairs a, fgc_pairs b) {
#if defined(FGC_AVX2) || defined(FGC_AVX512)
  return (fgc_vi32)FGC_INSTRUCTION("vpmaddwd %2, %1, %0", a, b);
#elif defined(__SSE2__) && FGC_LANES == 4
  return __builtin_ia32_pmaddwd128(a, b);
#else
  const fgc_vi32 products = (fgc_vi32)(a * b); /* Each is of two bytes, and so fits. */
  return ((products << 16) >> 16) + (products >> 16);
#endif
}

/* The bytes are widened first, because x86's pmaddubsw would saturate. */
FGC_INLINE fgc_vi32 fgc_dot_bytes(fgc_vi32 a, fgc_vi32 b, fgc_vi32 sums) {
  sums += fgc_dot_pairs((fgc_pairs)a & 0xFF, ((fgc_pairs)b << 8) >> 8);
  return sums + fgc_dot_pairs((fgc_pairs)((fgc_unsigned_pairs)a >> 8), (fgc_pairs)b >> 8);
}

FGC_INLINE fgc_vi32 fgc_low_nibbles(fgc_vi32 a) { return a & 0x0F0F0F0F; }
FGC_INLINE fgc_vi32 fgc_high_nibbles(fgc_vi32 a) { return fgc_low_nibbles(a >> 4); }

/* Each of the rest is assembled only where it is used, so the C compiler need not know its instruction. */
#if defined(FGC_AVX2) || defined(FGC_AVX512)
#define FGC_DOT(name, type, instruction)                              \
  FGC_INLINE type fgc_##name(fgc_vi32 a, fgc_vi32 b, type sums) {     \
    __asm__(instruction " %2, %1, %0" : "+v"(sums) : "v"(a), "v"(b)); \
    return sums;                                                      \
  }
FGC_DOT(vdpbf16ps, fgc_vf32, "vdpbf16ps")
FGC_DOT(vpdpbusd, fgc_vi32, "vpdpbusd")
FGC_DOT(vex_vpdpbusd, fgc_vi32, "%{vex%} vpdpbusd")

/* Only for an `a` that holds nibbles, whose products cannot saturate. */
FGC_INLINE fgc_vi32 fgc_vpmaddubsw(fgc_vi32 a, fgc_vi32 b, fgc_vi32 sums) {
  return sums + fgc_dot_pairs((fgc_pairs)FGC_INSTRUCTION("vpmaddubsw %2, %1, %0", a, b), (fgc_pairs){0} + 1);
}
#elif defined(__aarch64__) && FGC_LANES == 4
#define FGC_DOT(name, type, lanes)                                                        \
  FGC_INLINE type fgc_##name(fgc_vi32 a, fgc_vi32 b, type sums) {                         \
    __asm__(".arch armv8.2-a+dotprod+i8mm+bf16\n" #name " %0.4s, %1." lanes ", %2." lanes \
            : "+w"(sums)                                                                  \
            : "w"(a), "w"(b));                                                            \
    return sums;                                                                          \
  }
FGC_DOT(bfdot, fgc_vf32, "8h")
FGC_DOT(usdot, fgc_vi32, "16b")
FGC_DOT(sdot, fgc_vi32, "16b")

/* sdot takes signed bytes, so 128 is taken from each of `a`, and its products are added back. */
FGC_INLINE fgc_vi32 fgc_offset_sdot(fgc_vi32 a, fgc_vi32 b, fgc_vi32 sums) {
  const fgc_vi32 least = fgc_splat_vi32((int32_t)0x80808080);
  return fgc_sdot(a ^ least, b, sums - fgc_sdot(least, b, (fgc_vi32){0}));
}
#endif

#endif /* FGC_DOT_H_ */
