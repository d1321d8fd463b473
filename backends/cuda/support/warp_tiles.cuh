// A block's tile of a product on tensor cores, of which each warp sums its own rows and columns.
#ifndef FGC_WARP_TILES_CUH_
#define FGC_WARP_TILES_CUH_

#include "backends/cuda/support/slices.cuh"

// The matrix units of compiler/schedule/target.cc. Each adds a product of 16 rows by 8 columns to a warp's sums. Those
// that can `start` one also serve warpgroup_tiles.cuh.

struct FgcMmaF16 {
  FGC_FUNCTION void add(float* sums, const uint32_t* a, const uint32_t* b) { fgc_mma_f16(sums, a, b); }
  template <int kColumns>
  FGC_FUNCTION void start(float* sums, uint64_t a, uint64_t b) {
    fgc_wgmma_f16<kColumns>(sums, a, b);
  }
  FGC_FUNCTION uint32_t pack(float low, float high) { return fgc_pack_f16(low, high); }
};

struct FgcMmaBf16 {
  FGC_FUNCTION void add(float* sums, const uint32_t* a, const uint32_t* b) { fgc_mma_bf16(sums, a, b); }
  template <int kColumns>
  FGC_FUNCTION void start(float* sums, uint64_t a, uint64_t b) {
    fgc_wgmma_bf16<kColumns>(sums, a, b);
  }
  FGC_FUNCTION uint32_t pack(float low, float high) { return fgc_pack_bf16(low, high); }
};

struct FgcMmaU8I8 {
  FGC_FUNCTION void add(int32_t* sums, const uint32_t* a, const uint32_t* b) { fgc_mma_u8_i8(sums, a, b); }
  template <int kColumns>
  FGC_FUNCTION void start(int32_t* sums, uint64_t a, uint64_t b) {
    fgc_wgmma_u8_i8<kColumns>(sums, a, b);
  }
};

struct FgcMmaI8U8 {
  FGC_FUNCTION void add(int32_t* sums, const uint32_t* a, const uint32_t* b) { fgc_mma_i8_u8(sums, a, b); }
  template <int kColumns>
  FGC_FUNCTION void start(int32_t* sums, uint64_t a, uint64_t b) {
    fgc_wgmma_i8_u8<kColumns>(sums, a, b);
  }
};

struct FgcMmaTf32 {
  FGC_FUNCTION void add(float* sums, const uint32_t* a, const uint32_t* b) {
    const uint32_t lhs[] = {fgc_round_tf32(a[0]), fgc_round_tf32(a[1]), fgc_round_tf32(a[2]), fgc_round_tf32(a[3])};
    const uint32_t rhs[] = {fgc_round_tf32(b[0]), fgc_round_tf32(b[1])};
    fgc_mma_tf32(sums, lhs, rhs);
  }
};

// About as exact as float32: each operand is the sum of two TF32 numbers, and only the product of the two small ones is
// left out. Tensor cores round sums towards zero, so the running total is kept outside them.
struct FgcMma3xTf32 {
  template <int kCount>
  FGC_FUNCTION void split(const uint32_t* whole, uint32_t* large, uint32_t* small) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      large[i] = whole[i] & 0xFFFFE000;
      small[i] = __float_as_uint(__uint_as_float(whole[i]) - __uint_as_float(large[i]));
    }
  }

  FGC_FUNCTION void add(float* sums, const uint32_t* a, const uint32_t* b) {
    uint32_t large_a[4], small_a[4], large_b[2], small_b[2];
    split<4>(a, large_a, small_a);
    split<2>(b, large_b, small_b);
    float product[4] = {};
    fgc_mma_tf32(product, small_a, large_b);
    fgc_mma_tf32(product, large_a, small_b);
    // The small part of an infinity is NaN, which must not hide the infinite product of the large parts.
#pragma unroll
    for (float& correction : product) correction = FGC_MATH(fmaxf)(correction, -FLT_MAX);
    fgc_mma_tf32(product, large_a, large_b);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += product[i];
  }
};

// A warp's sums. Each lane has four of every 16 x 8: two neighbours in a row, and the two that lie 8 rows below.
template <int kRows, int kColumns>
struct FgcFragments {
  static constexpr int kCount = kRows * kColumns / 32;

  FGC_FUNCTION int row(int sum) { return sum / (kColumns / 2) * 16 + sum / 2 % 2 * 8 + fgc_lane() / 4; }
  FGC_FUNCTION int column(int sum) { return sum % (kColumns / 2) / 4 * 8 + fgc_lane() % 4 * 2 + sum % 2; }

  template <typename Unit, typename Sum>
  FGC_FUNCTION void add(Sum* sums, const uint32_t* a, const uint32_t* b) {
#pragma unroll
    for (int i = 0; i < kCount / 4; ++i) {
      Unit::add(sums + 4 * i, a + i / (kColumns / 8) * 4, b + i % (kColumns / 8) * 2);
    }
  }

  // Adds the product of one instruction's depth of two slices.
  template <typename Unit, typename Sum, typename Lhs, typename Rhs>
  FGC_FUNCTION void add_step(Sum* sums, Lhs lhs, int top, Rhs rhs, int left, int level) {
    uint32_t a[kRows / 4];
    uint32_t b[kColumns / 4];
    lhs.template load_rows<kRows>(a, top, level);
    rhs.template load_columns<kColumns>(b, left, level);
    add<Unit>(sums, a, b);
  }

  template <typename Sum, typename Matrix>
  FGC_FUNCTION void store(const Sum* sums, Matrix matrix, int top, int left) {
    struct alignas(2 * sizeof(Sum)) Pair {
      Sum first, second;
    };
#pragma unroll
    for (int i = 0; i < kCount; i += 2) {
      fgc_write((Pair*)matrix.at(top + row(i), left + column(i)), Pair{sums[i], sums[i + 1]});
    }
  }
};

// A small tile is summed by several groups of warps, which take turns along each slice.
template <typename Unit, int kRows, int kColumns, int kDepth, int kOwnRows, int kOwnColumns, bool kLhsAlongDepth,
          bool kRhsAlongDepth>
struct FgcWarpTile {
  using Own = FgcFragments<kOwnRows, kOwnColumns>;
  static constexpr int kDown = kRows / kOwnRows;
  static constexpr int kAcross = kColumns / kOwnColumns;
  static constexpr int kGroups = FGC_BLOCK_THREADS / 32 / (kDown * kAcross);

  FGC_FUNCTION int group() { return fgc_warp() / (kDown * kAcross); }
  FGC_FUNCTION int top() { return fgc_warp() / kAcross % kDown * kOwnRows; }
  FGC_FUNCTION int left() { return fgc_warp() % kAcross * kOwnColumns; }

  template <typename Sum, typename Lhs, typename Rhs>
  FGC_FUNCTION void multiply(Sum* sums, Lhs* lhs, Rhs* rhs) {
    constexpr int kStep = 32 / sizeof(Lhs);
#pragma unroll
    for (int level = 0; level < kDepth; level += kStep * kGroups) {
      Own::template add_step<Unit>(sums, FgcSlice<Lhs, kRows, kDepth, kLhsAlongDepth>{lhs}, top(),
                                   FgcSlice<Rhs, kColumns, kDepth, kRhsAlongDepth>{rhs}, left(),
                                   level + kStep * group());
    }
  }

  // A byte holds a term of each half of a block, which is just how an instruction's two registers divide its terms.
  FGC_FUNCTION void load_nibbles(uint32_t* b, uint8_t* rhs, int level) {
    const FgcSlice<uint8_t, kColumns, kDepth / 2, true> slice{rhs};
#pragma unroll
    for (int i = 0; i < kOwnColumns / 8; ++i) {
      uint32_t both;
      slice.template load_registers<1, false>(&both, left() + 8 * i, level / 2);
      b[2 * i] = both & 0x0F0F0F0F;
      b[2 * i + 1] = both >> 4 & 0x0F0F0F0F;
    }
  }

  // For a block-scaled product. The scales of `rhs` are bfloat16.
  template <int kTerms, bool kHasNibbles>
  FGC_FUNCTION void multiply_blocks(float* sums, int8_t* lhs, uint8_t* rhs, float* lhs_scales, int32_t* lhs_offsets,
                                    uint16_t* rhs_scales) {
    const FgcSlice<float, kRows, kDepth / kTerms, true> row_scales{lhs_scales};
    const FgcSlice<int32_t, kRows, kDepth / kTerms, true> offsets{lhs_offsets};
    const FgcSlice<uint16_t, kColumns, kDepth / kTerms, true> column_scales{rhs_scales};
#pragma unroll
    for (int first = 0; first < kDepth; first += 32 * kGroups) {
      const int level = first + 32 * group();
      const int block = level / kTerms;
      uint32_t a[kOwnRows / 4];
      uint32_t b[kOwnColumns / 4];
      FgcSlice<int8_t, kRows, kDepth, true>{lhs}.template load_rows<kOwnRows>(a, top(), level);
      if constexpr (kHasNibbles) {
        load_nibbles(b, rhs, level);
      } else {
        FgcSlice<uint8_t, kColumns, kDepth, true>{rhs}.template load_columns<kOwnColumns>(b, left(), level);
      }
      int32_t exact[Own::kCount];
#pragma unroll
      for (int i = 0; i < Own::kCount; ++i) {
        exact[i] = level % kTerms == 0 ? *offsets.at(top() + Own::row(i), block) : 0;
      }
      Own::template add<Unit>(exact, a, b);
#pragma unroll
      for (int i = 0; i < Own::kCount; ++i) {
        const float scale = *row_scales.at(top() + Own::row(i), block) *
                            __uint_as_float((uint32_t)*column_scales.at(left() + Own::column(i), block) << 16);
        sums[i] = fgc_fma_f32((float)exact[i], scale, sums[i]);
      }
    }
  }

  // Leaves each group's tile below that of the group before it.
  template <typename Sum>
  FGC_FUNCTION void share(const Sum* sums, Sum* shared) {
    Own::store(sums, FgcSlice<Sum, kGroups * kRows, kColumns, true>{shared}, group() * kRows + top(), left());
  }
};

#endif  // FGC_WARP_TILES_CUH_
