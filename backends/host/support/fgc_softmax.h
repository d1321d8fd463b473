/* The online softmax of one query, which meets its scores a block of keys at a time. */
#ifndef FGC_SOFTMAX_H_
#define FGC_SOFTMAX_H_

#include "backends/host/support/fgc_math.h"

FGC_INLINE fgc_vf32 fgc_greatest_lane(fgc_vf32 a) {
#pragma GCC unroll 4
  for (int32_t distance = FGC_LANES / 2; distance > 0; distance /= 2) a = fgc_larger(a, fgc_partners_vf32(a, distance));
  return a;
}

FGC_INLINE float fgc_sum_of_lanes(fgc_vf32 a) {
#pragma GCC unroll 4
  for (int32_t distance = FGC_LANES / 2; distance > 0; distance /= 2) a += fgc_partners_vf32(a, distance);
  return a[0];
}

FGC_INLINE uint8_t fgc_any_lane(fgc_vbool a) {
#ifdef FGC_AVX512
  return __builtin_ia32_cvtd2mask512(a) != 0;
#elif defined(FGC_AVX2)
  return __builtin_ia32_movmskps256((fgc_vf32)a) != 0;
#else
  int32_t any = 0;
  FGC_EACH_LANE(FGC_LANES) any |= a[lane];
  return any != 0;
#endif
}

/* Whether any score is NaN, or has an exponential above zero relative to `base`. */
FGC_INLINE uint8_t fgc_any_has_share(fgc_vf32 scores, float base) { return fgc_any_lane(~(scores - base <= -104.0F)); }

/* exp(a), for an `a` that is not far above zero. Its error grows as `a` falls, where the result no longer counts. */
FGC_INLINE fgc_vf32 fgc_share_of(fgc_vf32 a) {
#ifdef FGC_AVX512
  const fgc_vf32 power = a * 1.44269504F;
  const fgc_vf32 f = FGC_INSTRUCTION("vreduceps $9, %1, %0", power, power);
  const fgc_vf32 fraction =
      FGC_POLYNOMIAL(f, 1, 0.693151312F, 0.24016445F, 0.0557999139F, 0.00901702925F, 0.00186713057F);
  return FGC_INSTRUCTION("vscalefps %2, %1, %0", fraction, power);
#else
  return fgc_exp_vf32(a);
#endif
}

/* Turns `count` scores, in whole vectors, into their exponentials relative to `base`, and adds them to the vector
 * `total`. The base starts as the least finite number, so that a score of minus infinity never meets its like. It moves
 * up to the greatest score only when one is well above it, and then the total and the `width` outputs shrink to match.
 * `greatest` holds the greatest score in some lane. It may leave out a NaN, which reaches the total anyway. */
FGC_INLINE void fgc_softmax_block(fgc_f32* scores, int64_t count, fgc_vf32 greatest, fgc_f32* base, fgc_f32* total,
                                  fgc_f32* outputs, int64_t width) {
  fgc_vf32* vectors = (fgc_vf32*)scores;
  fgc_vf32 from = fgc_splat_vf32(*base);
  fgc_vf32 sums = *(fgc_vf32*)total;
  if (fgc_any_lane(greatest - from > 8)) {
    greatest = fgc_greatest_lane(greatest);
    const fgc_vf32 shrinkage = fgc_share_of(from - greatest);
    for (int64_t i = 0; i * FGC_LANES < width; ++i) ((fgc_vf32*)outputs)[i] *= shrinkage;
    sums *= shrinkage;
    from = greatest;
    *base = greatest[0];
  }
#pragma GCC unroll 2
  for (int64_t i = 0; i * FGC_LANES < count; ++i) {
    vectors[i] = fgc_share_of(vectors[i] - from);
    sums += vectors[i];
  }
  *(fgc_vf32*)total = sums;
}

#endif /* FGC_SOFTMAX_H_ */
