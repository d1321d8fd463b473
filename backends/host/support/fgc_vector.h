/* Vectors of FGC_LANES floats, 32-bit integers or bools, in the compilers' own vector extensions. A true lane has all
 * its bits set. <immintrin.h> is left out because it takes longer to compile than most models. */
#ifndef FGC_VECTOR_H_
#define FGC_VECTOR_H_

#include "backends/native/support/fgc_scalar.h"

#ifndef FGC_LANES
#define FGC_LANES 4
#endif

#if FGC_LANES == 8 && defined(__AVX2__)
#define FGC_AVX2
#elif FGC_LANES == 16 && defined(__AVX512F__)
#define FGC_AVX512
#endif

#define FGC_INLINE static inline __attribute__((always_inline))
#define FGC_EACH_LANE(count) for (int64_t lane = 0; lane < (count); ++lane)

typedef float fgc_vf32 __attribute__((vector_size(4 * FGC_LANES)));
typedef int32_t fgc_vi32 __attribute__((vector_size(4 * FGC_LANES)));
typedef fgc_vi32 fgc_vbool;

FGC_INLINE fgc_vf32 fgc_splat_vf32(float a) { return a - (fgc_vf32){0}; }
FGC_INLINE fgc_vi32 fgc_splat_vi32(int32_t a) { return a - (fgc_vi32){0}; }
FGC_INLINE fgc_vbool fgc_splat_vbool(uint8_t a) { return fgc_splat_vi32(-a); }

FGC_INLINE fgc_vi32 fgc_lanes(void) {
  static const int32_t kNumbers[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  fgc_vi32 numbers;
  __builtin_memcpy(&numbers, kNumbers, sizeof numbers);
  return numbers;
}

/* Loads and stores touch only the first `count` lanes. The other lanes of a load are zero. */
FGC_INLINE fgc_vf32 fgc_load_vf32(const void* from, int64_t count) {
  fgc_vf32 a = {0};
#ifdef FGC_AVX2
  if (count < FGC_LANES) return __builtin_ia32_maskloadps256((const fgc_vf32*)from, fgc_lanes() < (int32_t)count);
#elif defined(FGC_AVX512)
  if (count < FGC_LANES) return __builtin_ia32_loadups512_mask((const float*)from, a, (1 << count) - 1);
#endif
  __builtin_memcpy(&a, from, 4 * count);
  return a;
}

FGC_INLINE fgc_vi32 fgc_load_vi32(const void* from, int64_t count) { return (fgc_vi32)fgc_load_vf32(from, count); }

FGC_INLINE void fgc_store_vf32(void* to, int64_t count, fgc_vf32 a) {
#ifdef FGC_AVX512
  if (count < FGC_LANES) {
    __builtin_ia32_storeups512_mask((float*)to, a, (1 << count) - 1);
    return;
  }
#endif
  __builtin_memcpy(to, &a, 4 * count);
}
FGC_INLINE void fgc_store_vi32(void* to, int64_t count, fgc_vi32 a) { fgc_store_vf32(to, count, (fgc_vf32)a); }

FGC_INLINE fgc_vf32 fgc_select_vf32(fgc_vbool where, fgc_vf32 a, fgc_vf32 b) {
#ifdef FGC_AVX2
  return __builtin_ia32_blendvps256(b, a, (fgc_vf32)where);
#else
  return (fgc_vf32)((where & (fgc_vi32)a) | (~where & (fgc_vi32)b));
#endif
}

FGC_INLINE fgc_vi32 fgc_select_vi32(fgc_vbool where, fgc_vi32 a, fgc_vi32 b) { return (where & a) | (~where & b); }
FGC_INLINE fgc_vbool fgc_select_vbool(fgc_vbool where, fgc_vbool a, fgc_vbool b) {
  return fgc_select_vi32(where, a, b);
}

/* a * b + c, rounded once where the processor can. */
FGC_INLINE fgc_vf32 fgc_fma_vf32(fgc_vf32 a, fgc_vf32 b, fgc_vf32 c) {
#ifdef __clang__
#pragma clang fp contract(on)
  return a * b + c;
#elif defined(FGC_AVX2) && defined(__FMA__)
  return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(FGC_AVX512)
  return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4); /* All the lanes, in the current rounding mode. */
#elif defined(__aarch64__) && FGC_LANES == 4
  return __builtin_aarch64_fmav4sf(a, b, c);
#else
  return a * b + c;
#endif
}

FGC_INLINE fgc_vi32 fgc_max_vi32(fgc_vi32 a, fgc_vi32 b) { return fgc_select_vi32(a > b, a, b); }
FGC_INLINE fgc_vi32 fgc_min_vi32(fgc_vi32 a, fgc_vi32 b) { return fgc_select_vi32(a < b, a, b); }
FGC_INLINE fgc_vi32 fgc_abs_vi32(fgc_vi32 a) { return fgc_max_vi32(a, -a); }
FGC_INLINE fgc_vf32 fgc_abs_vf32(fgc_vf32 a) { return (fgc_vf32)((fgc_vi32)a & INT32_MAX); }

/* `chosen` is a if either is NaN. A NaN in b then sets every bit, and when b is a constant that step folds away. */
FGC_INLINE fgc_vf32 fgc_keep_nan(fgc_vf32 chosen, fgc_vf32 b) { return (fgc_vf32)((fgc_vi32)chosen | (b != b)); }

/* For instructions whose builtins differ between GCC and Clang, or between their releases.
   `text` must be a literal, which the "" enforces. */
#define FGC_INSTRUCTION(text, a, b)                   \
  ({                                                  \
    fgc_vf32 result;                                  \
    __asm__("" text : "=v"(result) : "v"(a), "v"(b)); \
    result;                                           \
  })

/* These give a if either is NaN. */
#ifdef FGC_AVX2
FGC_INLINE fgc_vf32 fgc_larger(fgc_vf32 a, fgc_vf32 b) { return __builtin_ia32_maxps256(b, a); }
FGC_INLINE fgc_vf32 fgc_smaller(fgc_vf32 a, fgc_vf32 b) { return __builtin_ia32_minps256(b, a); }
#elif defined(FGC_AVX512)
FGC_INLINE fgc_vf32 fgc_larger(fgc_vf32 a, fgc_vf32 b) { return FGC_INSTRUCTION("vmaxps %1, %2, %0", a, b); }
FGC_INLINE fgc_vf32 fgc_smaller(fgc_vf32 a, fgc_vf32 b) { return FGC_INSTRUCTION("vminps %1, %2, %0", a, b); }
#else
FGC_INLINE fgc_vf32 fgc_larger(fgc_vf32 a, fgc_vf32 b) { return fgc_select_vf32(b > a, b, a); }
FGC_INLINE fgc_vf32 fgc_smaller(fgc_vf32 a, fgc_vf32 b) { return fgc_select_vf32(b < a, b, a); }
#endif

FGC_INLINE fgc_vf32 fgc_max_vf32(fgc_vf32 a, fgc_vf32 b) { return fgc_keep_nan(fgc_larger(a, b), b); }
FGC_INLINE fgc_vf32 fgc_min_vf32(fgc_vf32 a, fgc_vf32 b) { return fgc_keep_nan(fgc_smaller(a, b), b); }
FGC_INLINE fgc_vf32 fgc_clamp(fgc_vf32 a, float least, float most) {
  return fgc_smaller(fgc_larger(a, fgc_splat_vf32(least)), fgc_splat_vf32(most));
}

/* Lane i is lane `from[i]` of a followed by b. With constant lanes, compilers find the processor's own shuffles. */
FGC_INLINE fgc_vf32 fgc_shuffle(fgc_vf32 a, fgc_vf32 b, fgc_vi32 from) {
#ifdef __clang__
  fgc_vf32 result;
#pragma GCC unroll 16
  FGC_EACH_LANE(FGC_LANES) result[lane] = from[lane] < FGC_LANES ? a[from[lane]] : b[from[lane] - FGC_LANES];
  return result;
#else
  return __builtin_shuffle(a, b, from);
#endif
}

/* Lane i is lane `i ^ distance` of a. */
FGC_INLINE fgc_vf32 fgc_partners_vf32(fgc_vf32 a, int32_t distance) {
  return fgc_shuffle(a, a, fgc_lanes() ^ distance);
}
FGC_INLINE fgc_vi32 fgc_partners_vi32(fgc_vi32 a, int32_t distance) {
  return (fgc_vi32)fgc_partners_vf32((fgc_vf32)a, distance);
}
FGC_INLINE fgc_vbool fgc_partners_vbool(fgc_vbool a, int32_t distance) { return fgc_partners_vi32(a, distance); }

/* Transposes a square of FGC_LANES vectors, by swapping ever smaller blocks across its diagonal. */
FGC_INLINE void fgc_transpose(fgc_f32* square) {
  fgc_vf32* rows = (fgc_vf32*)square;
#pragma GCC unroll 4
  for (int level = __builtin_ctz(FGC_LANES) - 1; level >= 0; --level) {
    const int side = 1 << level;
    const fgc_vi32 from = fgc_lanes() + (((fgc_lanes() & side) != 0) & (FGC_LANES - side));
#pragma GCC unroll 16
    for (int i = 0; i < FGC_LANES; ++i) {
      if (i & side) continue;
      const fgc_vf32 upper = fgc_shuffle(rows[i], rows[i + side], from);
      rows[i + side] = fgc_shuffle(rows[i], rows[i + side], from + side);
      rows[i] = upper;
    }
  }
}

/* The ops that are done a lane at a time. */
#define FGC_BY_LANE_1(op, name)                                    \
  static inline fgc_v##name fgc_##op##_v##name(fgc_v##name a) {    \
    FGC_EACH_LANE(FGC_LANES) a[lane] = fgc_##op##_##name(a[lane]); \
    return a;                                                      \
  }
#define FGC_BY_LANE_2(op, name)                                                \
  static inline fgc_v##name fgc_##op##_v##name(fgc_v##name a, fgc_v##name b) { \
    FGC_EACH_LANE(FGC_LANES) a[lane] = fgc_##op##_##name(a[lane], b[lane]);    \
    return a;                                                                  \
  }

#ifdef FGC_AVX2
FGC_INLINE fgc_vf32 fgc_sqrt_vf32(fgc_vf32 a) { return FGC_INSTRUCTION("vsqrtps %1, %0", a, a); }
FGC_INLINE fgc_vf32 fgc_floor_vf32(fgc_vf32 a) { return __builtin_ia32_roundps256(a, 9); }
#elif defined(FGC_AVX512)
FGC_INLINE fgc_vf32 fgc_sqrt_vf32(fgc_vf32 a) { return FGC_INSTRUCTION("vsqrtps %1, %0", a, a); }
FGC_INLINE fgc_vf32 fgc_floor_vf32(fgc_vf32 a) { return FGC_INSTRUCTION("vrndscaleps $9, %1, %0", a, a); }
#else
FGC_BY_LANE_1(sqrt, f32)
FGC_BY_LANE_1(floor, f32)
#endif
FGC_BY_LANE_1(erfc, f32)
FGC_BY_LANE_2(atan2, f32)
FGC_BY_LANE_2(shl, i32)
FGC_BY_LANE_2(shr, i32)
FGC_BY_LANE_2(pow, f32)
FGC_BY_LANE_2(rem, f32)
FGC_BY_LANE_2(div, i32)
FGC_BY_LANE_2(rem, i32)

FGC_INLINE fgc_vi32 fgc_to_vi32(fgc_vf32 a) {
  const fgc_vi32 inside =
      __builtin_convertvector(fgc_select_vf32(fgc_abs_vf32(a) < 0x1p31F, a, (fgc_vf32){0}), fgc_vi32);
  return inside | ((a >= 0x1p31F) & INT32_MAX) | ((a <= -0x1p31F) & INT32_MIN);
}

#endif /* FGC_VECTOR_H_ */
