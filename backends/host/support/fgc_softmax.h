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

/* Whether any of `count` scores, in whole vectors, is NaN or has an exponential above zero beside the score `top`. */
FGC_INLINE uint8_t fgc_any_has_share(const fgc_f32* scores, int64_t count, float top) {
  const float base = top > -__FLT_MAX__ ? top : -__FLT_MAX__;
  fgc_vbool is_nothing = fgc_splat_vbool(1);
  for (int64_t i = 0; i * FGC_LANES < count; ++i) is_nothing &= ((const fgc_vf32*)scores)[i] - base <= -104.0F;
  return fgc_greatest_lane(__builtin_convertvector(is_nothing, fgc_vf32))[0] == 0;
}

/* Turns `count` scores, in whole vectors, into their exponentials relative to the greatest score so far, which is
 * `top`. `total` is a vector of their running sums. If the top rises, that and the `width` outputs shrink to match. A
 * NaN need not reach the top, since it reaches the total. */
FGC_INLINE void fgc_softmax_block(fgc_f32* scores, int64_t count, fgc_f32* top, fgc_f32* total, fgc_f32* outputs,
                                  int64_t width) {
  fgc_vf32* vectors = (fgc_vf32*)scores;
  const fgc_vf32 earlier = fgc_splat_vf32(*top);
  fgc_vf32 greatest = earlier;
  for (int64_t i = 0; i * FGC_LANES < count; ++i) greatest = fgc_larger(greatest, vectors[i]);
  greatest = fgc_greatest_lane(greatest);
  *top = greatest[0];
  /* While every score is minus infinity, subtracting the greatest would give NaN. */
  const fgc_vf32 base = fgc_larger(greatest, fgc_splat_vf32(-__FLT_MAX__));
  const fgc_vf32 shrinkage = fgc_exp_vf32(earlier - base);
  fgc_vf32 sums = *(fgc_vf32*)total * shrinkage;
  for (int64_t i = 0; i * FGC_LANES < count; ++i) {
    vectors[i] = fgc_exp_vf32(vectors[i] - base);
    sums += vectors[i];
  }
  *(fgc_vf32*)total = sums;
  for (int64_t i = 0; i * FGC_LANES < width; ++i) ((fgc_vf32*)outputs)[i] *= shrinkage;
}

#endif /* FGC_SOFTMAX_H_ */
