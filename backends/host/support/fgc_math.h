/* Vector transcendentals, good to a few units in the last place. NaN and infinities come through as in libm.
 * The coefficients of exp, tanh and erf are minimax fits of the relative error; the others are Taylor series. */
#ifndef FGC_MATH_H_
#define FGC_MATH_H_

#include "backends/host/support/fgc_vector.h"

/* Adding this leaves a small float's nearest integer in the low bits. */
#define FGC_ROUNDER 0x1.8p23F

/* a * factor + c. */
FGC_INLINE fgc_vf32 fgc_scale_add(fgc_vf32 a, float factor, fgc_vf32 c) {
  return fgc_fma_vf32(a, fgc_splat_vf32(factor), c);
}

/* Horner's rule. The coefficients go from the constant one up. */
FGC_INLINE fgc_vf32 fgc_horner(fgc_vf32 x, const float* coefficients, int count) {
  fgc_vf32 sum = fgc_splat_vf32(coefficients[count - 1]);
#pragma GCC unroll 8
  for (int i = count - 2; i >= 0; --i) sum = fgc_fma_vf32(sum, x, fgc_splat_vf32(coefficients[i]));
  return sum;
}
#define FGC_POLYNOMIAL(x, ...)                                    \
  ({                                                              \
    static const float kTerms[] = {__VA_ARGS__};                  \
    fgc_horner(x, kTerms, (int)(sizeof kTerms / sizeof *kTerms)); \
  })

/* exp(a) = 2^n exp(r), with |r| <= log(2) / 2. */
FGC_INLINE fgc_vf32 fgc_exp_vf32(fgc_vf32 a) {
  a = fgc_clamp(a, -104, 89);
  const fgc_vf32 shifted = fgc_scale_add(a, 1.44269504F, fgc_splat_vf32(FGC_ROUNDER));
  const fgc_vf32 n = shifted - FGC_ROUNDER;
  const fgc_vf32 r = fgc_scale_add(n, -1.42860682e-6F, fgc_scale_add(n, -0.693145752F, a));
  const fgc_vf32 tail = FGC_POLYNOMIAL(r, 0.49999994F, 0.166665211F, 0.041668389F, 0.00836871564F, 0.00138146023F);
  const fgc_vf32 fraction = 1 + fgc_fma_vf32(r * r, tail, r);
#ifdef FGC_AVX512
  return FGC_INSTRUCTION("vscalefps %2, %1, %0", fraction, n);
#else
  /* Scaling in two halves lets the result overflow and underflow by itself. */
  const fgc_vi32 power = (fgc_vi32)shifted - (fgc_vi32)fgc_splat_vf32(FGC_ROUNDER);
  const fgc_vi32 half = power >> 1;
  return fraction * (fgc_vf32)((half + 127) << 23) * (fgc_vf32)((power - half + 127) << 23);
#endif
}

/* log(a) = n log(2) + 2 atanh((m - 1) / (m + 1)), with m within a factor of sqrt(2) of 1. */
FGC_INLINE fgc_vf32 fgc_log_vf32(fgc_vf32 a) {
  const fgc_vi32 power = ((fgc_vi32)a - (fgc_vi32)fgc_splat_vf32(0.707106781F)) >> 23;
  const fgc_vf32 m = (fgc_vf32)((fgc_vi32)a - (power << 23));
  const fgc_vf32 s = (m - 1) / (m + 1);
  const fgc_vf32 u = s * s;
  const fgc_vf32 series = fgc_fma_vf32(s * u, FGC_POLYNOMIAL(u, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9), 2 * s);
  const fgc_vf32 result = fgc_scale_add(__builtin_convertvector(power, fgc_vf32), 0.693147181F, series);
  const fgc_vf32 edge = fgc_select_vf32(a == 0, fgc_splat_vf32(-__builtin_inff()), (fgc_vf32)((fgc_vi32)a | (a < 0)));
  return fgc_select_vf32((a > 0) & (a < __builtin_inff()), result, edge);
}

/* An odd function that is exactly 1 or -1 from `reach` on. */
FGC_INLINE fgc_vf32 fgc_saturate(fgc_vf32 a, float reach, fgc_vf32 inside) {
  return fgc_clamp(fgc_select_vf32(fgc_abs_vf32(a) < reach, inside, a), -1, 1);
}

FGC_INLINE fgc_vf32 fgc_tanh_vf32(fgc_vf32 a) {
  const fgc_vf32 u = a * a;
  const fgc_vf32 p = FGC_POLYNOMIAL(u, 1, 0.133744746F, 0.00348781073F, 2.0481184e-5F, 1.31775186e-8F);
  const fgc_vf32 q = FGC_POLYNOMIAL(u, 1, 0.467077881F, 0.0258473884F, 0.000327291986F, 7.70404426e-7F);
  return fgc_saturate(a, 9.1F, a * p / q);
}

FGC_INLINE fgc_vf32 fgc_erf_vf32(fgc_vf32 a) {
  const fgc_vf32 u = a * a;
  const fgc_vf32 p =
      FGC_POLYNOMIAL(u, 1.12837911F, 0.191548273F, 0.052875191F, 0.00380807952F, 0.00028468683F, 2.02593446e-6F);
  const fgc_vf32 q = FGC_POLYNOMIAL(u, 1, 0.503087878F, 0.114558794F, 0.0150549226F, 0.00117070775F, 3.78320328e-5F);
  return fgc_saturate(a, 3.95F, a * p / q);
}

/* sin(a + quarters * pi / 2), from the series for sine or cosine about the nearest multiple of pi / 2. */
static inline fgc_vf32 fgc_sine(fgc_vf32 a, int quarters) {
  const fgc_vbool far = fgc_abs_vf32(a) > 100; /* Three parts of pi / 2 are too few beyond this. */
  int32_t any_far = 0;
  FGC_EACH_LANE(FGC_LANES) any_far |= far[lane];
  const fgc_vf32 shifted = fgc_scale_add(a, 0.636619772F, fgc_splat_vf32(FGC_ROUNDER));
  const fgc_vf32 n = shifted - FGC_ROUNDER;
  const fgc_vf32 r =
      fgc_scale_add(n, -0x1.0b4612p-34F, fgc_scale_add(n, -0x1.6a88p-17F, fgc_scale_add(n, -0x1.921fp0F, a)));
  const fgc_vf32 u = r * r;
  const fgc_vf32 sine = r * FGC_POLYNOMIAL(u, 1, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880);
  const fgc_vf32 cosine = FGC_POLYNOMIAL(u, 1, -0.5F, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const fgc_vi32 quadrant = (fgc_vi32)shifted + quarters;
  fgc_vf32 result = (fgc_vf32)((fgc_vi32)fgc_select_vf32((quadrant & 1) != 0, cosine, sine) ^ ((quadrant & 2) << 30));
  FGC_EACH_LANE(any_far ? FGC_LANES : 0) {
    if (far[lane]) result[lane] = quarters ? fgc_cos_f32(a[lane]) : fgc_sin_f32(a[lane]);
  }
  return result;
}

FGC_INLINE fgc_vf32 fgc_sin_vf32(fgc_vf32 a) { return fgc_sine(a, 0); }
FGC_INLINE fgc_vf32 fgc_cos_vf32(fgc_vf32 a) { return fgc_sine(a, 1); }

#endif /* FGC_MATH_H_ */
