/* float16 and bfloat16, held as their bits: in a uint16_t, or in the low half of each lane. Rounding is to even. */
#ifndef FGC_HALF_H_
#define FGC_HALF_H_

#include "backends/host/support/fgc_vector.h"

typedef uint16_t fgc_halves __attribute__((vector_size(2 * FGC_LANES)));

FGC_INLINE fgc_vf32 fgc_from_vbf16(fgc_vi32 a) { return (fgc_vf32)(a << 16); }

FGC_INLINE fgc_vi32 fgc_to_vbf16(fgc_vf32 a) {
  const fgc_vi32 bits = (fgc_vi32)a;
  return fgc_select_vi32(a != a, fgc_splat_vi32(0x7FC0), ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16) & 0xFFFF);
}

/* The exponents' biases differ by 112, and the fractions' widths by 13. */
FGC_INLINE fgc_vf32 fgc_from_vf16(fgc_vi32 a) {
  const fgc_vi32 size = a & 0x7FFF;
  const fgc_vi32 normal = ((size << 13) + (112 << 23)) | ((size >= 0x7C00) & 0x7F800000);
  const fgc_vi32 tiny = (fgc_vi32)(__builtin_convertvector(size, fgc_vf32) * 0x1p-24F);
  return (fgc_vf32)(fgc_select_vi32(size < 0x400, tiny, normal) | ((a & 0x8000) << 16));
}

FGC_INLINE fgc_vi32 fgc_to_vf16(fgc_vf32 a) {
  const fgc_vf32 size = fgc_abs_vf32(a);
  const fgc_vi32 bits = (fgc_vi32)size;
  const fgc_vi32 normal = fgc_min_vi32((bits - (112 << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13, fgc_splat_vi32(0x7C00));
  const fgc_vi32 tiny = (fgc_vi32)(size + 0.5F) & 0x7FF; /* The sum's last bit is worth the least float16. */
  const fgc_vi32 number = fgc_select_vi32(size < 0x1p-14F, tiny, normal);
  return fgc_select_vi32(a != a, fgc_splat_vi32(0x7E00), number) | (((fgc_vi32)a >> 16) & 0x8000);
}

#define FGC_HALF(name)                                                                            \
  FGC_UNALIGNED(name, uint16_t)                                                                   \
  typedef fgc_vi32 fgc_v##name;                                                                   \
  FGC_INLINE float fgc_from_##name(uint16_t a) { return fgc_from_v##name(fgc_splat_vi32(a))[0]; } \
  FGC_INLINE uint16_t fgc_to_##name(float a) { return fgc_to_v##name(fgc_splat_vf32(a))[0]; }     \
  FGC_INLINE fgc_vi32 fgc_splat_v##name(uint16_t a) { return fgc_splat_vi32(a); }                 \
  FGC_INLINE fgc_vi32 fgc_select_v##name(fgc_vbool where, fgc_vi32 a, fgc_vi32 b) {               \
    return fgc_select_vi32(where, a, b);                                                          \
  }                                                                                               \
  FGC_INLINE fgc_vi32 fgc_load_v##name(const void* from, int64_t count) {                         \
    fgc_halves halves = {0};                                                                      \
    __builtin_memcpy(&halves, from, 2 * count);                                                   \
    return __builtin_convertvector(halves, fgc_vi32);                                             \
  }                                                                                               \
  FGC_INLINE void fgc_store_v##name(void* to, int64_t count, fgc_vi32 a) {                        \
    const fgc_halves halves = __builtin_convertvector(a, fgc_halves);                             \
    __builtin_memcpy(to, &halves, 2 * count);                                                     \
  }

FGC_HALF(f16)
FGC_HALF(bf16)

#endif /* FGC_HALF_H_ */
