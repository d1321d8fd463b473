/* Vectors of float16, bfloat16 and bytes, which are only moved and cast. Halves are held as their bits, and are rounded
 * to even. */
#ifndef FGC_NARROW_H_
#define FGC_NARROW_H_

#include "backends/host/support/fgc_vector.h"

typedef uint16_t fgc_halves __attribute__((vector_size(2 * FGC_LANES)));
typedef fgc_halves fgc_vf16;
typedef fgc_halves fgc_vbf16;
typedef uint8_t fgc_vu8 __attribute__((vector_size(FGC_LANES)));
typedef int8_t fgc_vi8 __attribute__((vector_size(FGC_LANES)));
FGC_UNALIGNED(f16, uint16_t)
FGC_UNALIGNED(bf16, uint16_t)

/* GCC makes several instructions of a change of width that needs only one. */
#ifdef FGC_AVX512
#define FGC_WIDEN(suffix, a) FGC_CONVERT(fgc_vi32, "vpmov" suffix, "vm", a)
#define FGC_NARROW(type, suffix, a) FGC_CONVERT(type, "vpmovd" suffix, "v", a)
#elif defined(FGC_AVX2) && !defined(__clang__)
#define FGC_WIDEN(suffix, a) FGC_CONVERT(fgc_vi32, "vpmov" suffix, "xm", a)
#else
#define FGC_WIDEN(suffix, a) __builtin_convertvector(a, fgc_vi32)
#endif
#ifndef FGC_NARROW
#define FGC_NARROW(type, suffix, a) __builtin_convertvector(a, type)
#endif

#define FGC_CONVERT(type, instruction, constraint, a)                 \
  ({                                                                  \
    type converted;                                                   \
    __asm__(instruction " %1, %0" : "=v"(converted) : constraint(a)); \
    converted;                                                        \
  })

#ifdef FGC_AVX512
/* A load or a store of some lanes. The memory of the others is not touched. These cannot be assembly: its operand would
 * be a whole vector, which GCC takes for proof that a smaller array is not what it reads or writes. */
typedef short fgc_lanes_of_16 __attribute__((vector_size(32)));
typedef char fgc_lanes_of_8 __attribute__((vector_size(16)));
#define FGC_LOAD_16 __builtin_ia32_loaddquhi256_mask
#define FGC_LOAD_8 __builtin_ia32_loaddquqi128_mask
#define FGC_STORE_16 __builtin_ia32_storedquhi256_mask
#define FGC_STORE_8 __builtin_ia32_storedquqi128_mask
#define FGC_LOAD_PART(bits, a, from, count) \
  (a) = (__typeof__(a))FGC_LOAD_##bits(from, (fgc_lanes_of_##bits)(a), FGC_MASK(count))
#define FGC_STORE_PART(bits, a, to, count) FGC_STORE_##bits(to, (fgc_lanes_of_##bits)(a), FGC_MASK(count))
#define FGC_MASK(count) ((uint16_t)((1 << (count)) - 1))
#else
#define FGC_LOAD_PART(bits, a, from, count) __builtin_memcpy(&(a), from, sizeof(a)[0] * (count))
#define FGC_STORE_PART(bits, a, to, count) __builtin_memcpy(to, &(a), sizeof(a)[0] * (count))
#endif

#define FGC_MOVES(name, element, bits)                                                       \
  FGC_INLINE fgc_v##name fgc_splat_v##name(element a) { return a - (fgc_v##name){0}; }       \
  FGC_INLINE fgc_v##name fgc_select_v##name(fgc_vbool where, fgc_v##name a, fgc_v##name b) { \
    const fgc_v##name mask = __builtin_convertvector(where, fgc_v##name);                    \
    return (mask & a) | (~mask & b);                                                         \
  }                                                                                          \
  FGC_INLINE fgc_v##name fgc_load_v##name(const void* from, int64_t count) {                 \
    fgc_v##name a = {0};                                                                     \
    if (count < FGC_LANES) {                                                                 \
      FGC_LOAD_PART(bits, a, from, count);                                                   \
    } else {                                                                                 \
      __builtin_memcpy(&a, from, sizeof a);                                                  \
    }                                                                                        \
    return a;                                                                                \
  }                                                                                          \
  FGC_INLINE void fgc_store_v##name(void* to, int64_t count, fgc_v##name a) {                \
    if (count < FGC_LANES) {                                                                 \
      FGC_STORE_PART(bits, a, to, count);                                                    \
    } else {                                                                                 \
      __builtin_memcpy(to, &a, sizeof a);                                                    \
    }                                                                                        \
  }

FGC_MOVES(f16, uint16_t, 16)
FGC_MOVES(bf16, uint16_t, 16)
FGC_MOVES(u8, uint8_t, 8)
FGC_MOVES(i8, int8_t, 8)

FGC_INLINE fgc_vi32 fgc_bits_of_halves(fgc_halves a) { return FGC_WIDEN("zxwd", a); }
FGC_INLINE fgc_vf32 fgc_halves_in_lanes(fgc_halves a) { return (fgc_vf32)fgc_bits_of_halves(a); }
FGC_INLINE fgc_halves fgc_halves_from_lanes(fgc_vf32 a) { return FGC_NARROW(fgc_halves, "w", (fgc_vi32)a); }
FGC_INLINE fgc_vi32 fgc_interleave(fgc_halves a, fgc_halves b) {
  return fgc_bits_of_halves(a) | (fgc_bits_of_halves(b) << 16);
}
FGC_INLINE fgc_vi32 fgc_widen_vu8(fgc_vu8 a) { return FGC_WIDEN("zxbd", a); }
FGC_INLINE fgc_vi32 fgc_widen_vi8(fgc_vi8 a) { return FGC_WIDEN("sxbd", a); }

FGC_INLINE fgc_vbool fgc_load_vbool(const void* from, int64_t count) {
  return fgc_widen_vu8(fgc_load_vu8(from, count)) != 0;
}
FGC_INLINE void fgc_store_vbool(void* to, int64_t count, fgc_vbool a) {
  fgc_store_vu8(to, count, FGC_NARROW(fgc_vu8, "b", -a));
}

/* As for a scalar, it saturates and NaN gives 0. */
FGC_INLINE fgc_vu8 fgc_to_vu8(fgc_vf32 a) {
#ifdef FGC_AVX512
  const fgc_vf32 natural = FGC_INSTRUCTION("vmaxps %2, %1, %0", a, (fgc_vf32){0});
  return FGC_CONVERT(fgc_vu8, "vpmovusdb", "v", FGC_CONVERT(fgc_vi32, "vcvttps2udq", "v", natural));
#else
  const fgc_vf32 inside = fgc_min_vf32(fgc_select_vf32(a > 0, a, (fgc_vf32){0}), fgc_splat_vf32(UINT8_MAX));
  return __builtin_convertvector(__builtin_convertvector(inside, fgc_vi32), fgc_vu8);
#endif
}

FGC_INLINE fgc_vi8 fgc_to_vi8(fgc_vf32 a) {
  const fgc_vf32 inside = fgc_clamp(fgc_select_vf32(a == a, a, (fgc_vf32){0}), INT8_MIN, INT8_MAX);
  return FGC_NARROW(fgc_vi8, "b", __builtin_convertvector(inside, fgc_vi32));
}

FGC_INLINE fgc_vf32 fgc_from_vbf16(fgc_vbf16 a) { return (fgc_vf32)(fgc_bits_of_halves(a) << 16); }

FGC_INLINE fgc_vbf16 fgc_to_vbf16(fgc_vf32 a) {
#ifdef FGC_AVX512_BF16
  return FGC_CONVERT(fgc_vbf16, "vcvtneps2bf16", "v", a);
#else
  const fgc_vi32 bits = (fgc_vi32)a;
  const fgc_vi32 rounded = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16) & 0xFFFF;
  return FGC_NARROW(fgc_vbf16, "w", fgc_select_vi32(a != a, fgc_splat_vi32(0x7FC0), rounded));
#endif
}

#if defined(FGC_AVX2) || defined(FGC_AVX512)
FGC_INLINE fgc_vf32 fgc_from_vf16(fgc_vf16 a) { return FGC_CONVERT(fgc_vf32, "vcvtph2ps", "vm", a); }
FGC_INLINE fgc_vf16 fgc_to_vf16(fgc_vf32 a) { return FGC_CONVERT(fgc_vf16, "vcvtps2ph $0,", "v", a); }
#else
/* The exponents' biases differ by 112, and the fractions' widths by 13. */
FGC_INLINE fgc_vf32 fgc_from_vf16(fgc_vf16 halves) {
  const fgc_vi32 a = fgc_bits_of_halves(halves);
  const fgc_vi32 size = a & 0x7FFF;
  const fgc_vi32 normal = ((size << 13) + (112 << 23)) | ((size >= 0x7C00) & 0x7F800000);
  const fgc_vi32 tiny = (fgc_vi32)(__builtin_convertvector(size, fgc_vf32) * 0x1p-24F);
  return (fgc_vf32)(fgc_select_vi32(size < 0x400, tiny, normal) | ((a & 0x8000) << 16));
}

FGC_INLINE fgc_vf16 fgc_to_vf16(fgc_vf32 a) {
  const fgc_vf32 size = fgc_abs_vf32(a);
  const fgc_vi32 bits = (fgc_vi32)size;
  const fgc_vi32 normal = fgc_min_vi32((bits - (112 << 23) + 0xFFF + ((bits >> 13) & 1)) >> 13, fgc_splat_vi32(0x7C00));
  const fgc_vi32 tiny = (fgc_vi32)(size + 0.5F) & 0x7FF; /* The sum's last bit is worth the least float16. */
  const fgc_vi32 number = fgc_select_vi32(size < 0x1p-14F, tiny, normal);
  const fgc_vi32 sign = ((fgc_vi32)a >> 16) & 0x8000;
  return __builtin_convertvector(fgc_select_vi32(a != a, fgc_splat_vi32(0x7E00), number) | sign, fgc_vf16);
}
#endif

#define FGC_SCALAR_CASTS(name)                                                                       \
  FGC_INLINE float fgc_from_##name(uint16_t a) { return fgc_from_v##name(fgc_splat_v##name(a))[0]; } \
  FGC_INLINE uint16_t fgc_to_##name(float a) { return fgc_to_v##name(fgc_splat_vf32(a))[0]; }

FGC_SCALAR_CASTS(f16)
FGC_SCALAR_CASTS(bf16)

#endif /* FGC_NARROW_H_ */
