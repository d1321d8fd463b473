/* The core's elementwise ops that C has no total operator for, named fgc_OP_DTYPE. Compile with -fwrapv and
 * -ffp-contract=off. */
#ifndef FGC_SCALAR_H_
#define FGC_SCALAR_H_

#include <stdint.h>

/* A device has its own forms of these. On the host, weights and inputs are read where they lie, at any address. */
#ifndef FGC_FUNCTION
#define FGC_FUNCTION static inline
#define FGC_MATH(function) __builtin_##function
#define FGC_UNALIGNED(name, type) typedef type fgc_##name __attribute__((aligned(1), may_alias));
#endif

/* A float saturates when it becomes an integer, and NaN gives 0. */
#define FGC_INTEGER(name, type, least, most)                                                                      \
  FGC_UNALIGNED(name, type)                                                                                       \
  FGC_FUNCTION type fgc_abs_##name(type a) { return a > 0 ? a : (type)(0 - (uint64_t)a); }                        \
  FGC_FUNCTION type fgc_max_##name(type a, type b) { return a > b ? a : b; }                                      \
  FGC_FUNCTION type fgc_min_##name(type a, type b) { return a < b ? a : b; }                                      \
  FGC_FUNCTION type fgc_div_##name(type a, type b) {                                                              \
    return b == 0 ? 0 : (least) && b == (type) - 1 ? (type)(0 - (uint64_t)a) : a / b;                             \
  }                                                                                                               \
  FGC_FUNCTION type fgc_rem_##name(type a, type b) { return b == 0 || ((least) && b == (type) - 1) ? 0 : a % b; } \
  FGC_FUNCTION type fgc_shl_##name(type a, type b) { return (uint64_t)b < 64 ? (uint64_t)a << b : 0; }            \
  FGC_FUNCTION type fgc_shr_##name(type a, type b) { return (uint64_t)b < 8 * sizeof a ? a >> b : -(a < 0); }     \
  FGC_FUNCTION type fgc_to_##name(double a) {                                                                     \
    return a != a ? 0 : a <= (double)(least) ? (least) : a >= (double)(most) ? (most) : (type)a;                  \
  }

#define FGC_LIBM(op, name, type, function) \
  FGC_FUNCTION type fgc_##op##_##name(type a) { return FGC_MATH(function)(a); }

/* Without the instruction, the C library's fma is far too slow for a GEMM's inner loop. */
#if defined(__FMA__) || defined(__aarch64__) || defined(__CUDACC__)
#define FGC_FMA(function, a, b, c) FGC_MATH(function)(a, b, c)
#else
#define FGC_FMA(function, a, b, c) ((a) * (b) + (c))
#endif

/* The maximum and the minimum keep NaN, whichever side it is on. */
#define FGC_FLOAT(name, type, suffix)                                                                \
  FGC_UNALIGNED(name, type)                                                                          \
  FGC_LIBM(abs, name, type, fabs##suffix)                                                            \
  FGC_LIBM(floor, name, type, floor##suffix)                                                         \
  FGC_LIBM(sqrt, name, type, sqrt##suffix)                                                           \
  FGC_LIBM(exp, name, type, exp##suffix)                                                             \
  FGC_LIBM(log, name, type, log##suffix)                                                             \
  FGC_LIBM(sin, name, type, sin##suffix)                                                             \
  FGC_LIBM(cos, name, type, cos##suffix)                                                             \
  FGC_LIBM(tanh, name, type, tanh##suffix)                                                           \
  FGC_LIBM(erf, name, type, erf##suffix)                                                             \
  FGC_LIBM(erfc, name, type, erfc##suffix)                                                           \
  FGC_FUNCTION type fgc_fma_##name(type a, type b, type c) { return FGC_FMA(fma##suffix, a, b, c); } \
  FGC_FUNCTION type fgc_atan2_##name(type a, type b) { return FGC_MATH(atan2##suffix)(a, b); }       \
  FGC_FUNCTION type fgc_pow_##name(type a, type b) { return FGC_MATH(pow##suffix)(a, b); }           \
  FGC_FUNCTION type fgc_rem_##name(type a, type b) { return FGC_MATH(fmod##suffix)(a, b); }          \
  FGC_FUNCTION type fgc_max_##name(type a, type b) { return b != b ? b : b > a ? b : a; }            \
  FGC_FUNCTION type fgc_min_##name(type a, type b) { return b != b ? b : b < a ? b : a; }

/* NOLINTBEGIN: the macros serve signed and unsigned types alike. */
FGC_UNALIGNED(bool, uint8_t)
FGC_INTEGER(i8, int8_t, INT8_MIN, INT8_MAX)
FGC_INTEGER(i16, int16_t, INT16_MIN, INT16_MAX)
FGC_INTEGER(i32, int32_t, INT32_MIN, INT32_MAX)
FGC_INTEGER(i64, int64_t, INT64_MIN, INT64_MAX)
FGC_INTEGER(u8, uint8_t, 0, UINT8_MAX)
FGC_INTEGER(u16, uint16_t, 0, UINT16_MAX)
FGC_INTEGER(u32, uint32_t, 0, UINT32_MAX)
FGC_INTEGER(u64, uint64_t, 0, UINT64_MAX)
FGC_FLOAT(f32, float, f)
FGC_FLOAT(f64, double, )
/* NOLINTEND */

/* For an index and an extent. If that is 0 there are no elements, and any result will do. */
static inline int64_t fgc_index_quotient(int64_t a, int64_t extent) { return a / (extent + (extent == 0)); }
static inline int64_t fgc_index_remainder(int64_t a, int64_t extent) { return a % (extent + (extent == 0)); }

static inline void fgc_prefetch(const void* address) { __builtin_prefetch(address, 0, 2); }

#endif /* FGC_SCALAR_H_ */
