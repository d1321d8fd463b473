// Attention on tensor cores, with the running maximum and sum of FlashAttention. Each warp takes 16 of the block's
// queries. If there are few, groups of warps divide each slice of keys between them, and meet at the end.
//
// A lane sees two queries. For each it keeps a base, which is the greatest score so far, and a total of the shares
// e^(score - base). Its outputs are the values, summed by those shares.
#ifndef FGC_ATTENTION_CUH_
#define FGC_ATTENTION_CUH_

#include "backends/cuda/support/warp_tiles.cuh"

template <typename Unit, int kQueries, int kKeys, int kKeyWidth, int kValueWidth, bool kQueriesAlongDepth,
          bool kKeysAlongDepth, bool kValuesAlongDepth>
struct FgcAttention {
  static constexpr int kGroups = FGC_BLOCK_THREADS / 32 / (kQueries / 16);
  static constexpr int kOwnKeys = kKeys / kGroups;
  using Scores = FgcFragments<16, kOwnKeys>;
  using Outputs = FgcFragments<16, kValueWidth>;

  FGC_FUNCTION int group() { return fgc_warp() / (kQueries / 16); }
  FGC_FUNCTION int top() { return fgc_warp() % (kQueries / 16) * 16; }
  // Of one of a lane's scores, within the block and the slice.
  FGC_FUNCTION int64_t query(int score) { return top() + Scores::row(score); }
  FGC_FUNCTION int64_t key(int score) { return group() * kOwnKeys + Scores::column(score); }

  template <typename T>
  FGC_FUNCTION void multiply(float* products, T* queries, T* keys) {
#pragma unroll
    for (int level = 0; level < kKeyWidth; level += 32 / sizeof(T)) {
      Scores::template add_step<Unit>(products, FgcSlice<T, kQueries, kKeyWidth, kQueriesAlongDepth>{queries}, top(),
                                      FgcSlice<T, kKeys, kKeyWidth, kKeysAlongDepth>{keys}, group() * kOwnKeys, level);
    }
  }

  // Turns scores into shares, and scales down what has been summed so far. It says whether any share is not zero.
  FGC_FUNCTION bool soften(float* scores, float* bases, float* totals, float* outputs) {
    float raised[] = {bases[0], bases[1]};
#pragma unroll
    for (int i = 0; i < Scores::kCount; ++i) raised[i / 2 % 2] = FGC_MATH(fmaxf)(raised[i / 2 % 2], scores[i]);
    float shrinkage[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      raised[row] = FGC_MATH(fmaxf)(raised[row], fgc_from_partner(raised[row], 1));
      raised[row] = FGC_MATH(fmaxf)(raised[row], fgc_from_partner(raised[row], 2));
      shrinkage[row] = fgc_quick_exp(bases[row] - raised[row]);
      bases[row] = raised[row];
    }
    float added[2] = {};
#pragma unroll
    for (int i = 0; i < Scores::kCount; ++i) {
      added[i / 2 % 2] += scores[i] = fgc_quick_exp(scores[i] - bases[i / 2 % 2]);
    }
    // The score that raises a base has a share of 1, so without any share nothing shrinks.
    if (fgc_lanes_where(added[0] + added[1] != 0) == 0) return false;
#pragma unroll
    for (int row = 0; row < 2; ++row) totals[row] = fgc_fma_f32(totals[row], shrinkage[row], added[row]);
#pragma unroll
    for (int i = 0; i < Outputs::kCount; ++i) outputs[i] *= shrinkage[i / 2 % 2];
    return true;
  }

  // The shares stay in their registers, as the first operand of the second product.
  template <typename T>
  FGC_FUNCTION void mix(float* scores, T* elements, float* bases, float* totals, float* outputs) {
    if (!soften(scores, bases, totals, outputs)) return;
    const FgcSlice<T, kValueWidth, kKeys, kValuesAlongDepth> values{elements};
#pragma unroll
    for (int step = 0; step < kOwnKeys; step += 32 / sizeof(T)) {
      const float* shares = scores + step / 2;
      const int first = group() * kOwnKeys + step;
      uint32_t a[4];
      uint32_t b[kValueWidth / 4];
      if constexpr (sizeof(T) == 2) {
#pragma unroll
        for (int i = 0; i < 4; ++i) a[i] = Unit::pack(shares[2 * i], shares[2 * i + 1]);
        values.template load_columns<kValueWidth>(b, 0, first);
      } else {
        // The instruction gives a lane the terms t and t + 4, and the lane has the shares of the keys 2t and 2t + 1.
        // The order of a sum is free, so it takes the values of those keys too.
#pragma unroll
        for (int i = 0; i < 4; ++i) a[i] = __float_as_uint(shares[i % 2 * 2 + i / 2]);
#pragma unroll
        for (int i = 0; i < kValueWidth / 4; ++i) {
          b[i] = __float_as_uint(*values.at(i / 2 * 8 + fgc_lane() / 4, first + fgc_lane() % 4 * 2 + i % 2));
        }
      }
      Outputs::template add<Unit>(outputs, a, b);
    }
  }

  // Gives every lane its queries' bases and totals over all the groups. It leaves each group's outputs, on that base,
  // below those of the group before it. `meeting` has room for two floats for each query of each group.
  FGC_FUNCTION void share(float* outputs, float* bases, float* totals, bool divides, float* meeting, float* shared) {
    constexpr int kTotals = kGroups * kQueries;
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      totals[row] += fgc_from_partner(totals[row], 1);
      totals[row] += fgc_from_partner(totals[row], 2);
      meeting[group() * kQueries + query(2 * row)] = bases[row];
      meeting[kTotals + group() * kQueries + query(2 * row)] = totals[row];
    }
    __syncthreads();
    float scales[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      const float* met = meeting + query(2 * row);
      const float own = bases[row];
#pragma unroll
      for (int i = 0; i < kTotals; i += kQueries) bases[row] = FGC_MATH(fmaxf)(bases[row], met[i]);
      totals[row] = 0;
#pragma unroll
      for (int i = 0; i < kTotals; i += kQueries) totals[row] += met[kTotals + i] * fgc_quick_exp(met[i] - bases[row]);
      scales[row] = fgc_quick_exp(own - bases[row]) / (divides ? totals[row] : 1);
    }
#pragma unroll
    for (int i = 0; i < Outputs::kCount; ++i) outputs[i] *= scales[i / 2 % 2];
    Outputs::store(outputs, FgcSlice<float, kGroups * kQueries, kValueWidth, true>{shared}, group() * kQueries + top(),
                   0);
  }
};

#endif  // FGC_ATTENTION_CUH_
