// A block's tile of a product on Hopper's tensor cores, which read both operands from shared memory by themselves while
// the threads fetch the next slice. A warpgroup is four warps. Each of a block's two takes 64 rows, or half of the
// columns if there are only 64 rows.
//
// A line of a slice is 128 bytes and its stage starts at a multiple of 1,024, so fgc_swizzled is the hardware's
// swizzle.
#ifndef FGC_WARPGROUP_TILES_CUH_
#define FGC_WARPGROUP_TILES_CUH_

#include "backends/cuda/support/warp_tiles.cuh"

#if defined(__CUDA_ARCH_FEAT_SM90_ALL) || defined(FGC_SIMULATED_RUNTIME_H_)

template <typename Unit, int kRows, int kColumns, int kDepth, int kOwnRows, int kOwnColumns>
struct FgcWarpgroupTile {
  static constexpr int kWidth = kRows == 64 ? kColumns / 2 : kColumns;
  using Own = FgcFragments<16, kWidth>;

  FGC_FUNCTION int top() { return kRows == 64 ? 0 : fgc_warp() / 4 * 64; }
  FGC_FUNCTION int left() { return kRows == 64 ? fgc_warp() / 4 * kWidth : 0; }

  // The address and the distance from eight lines to the next eight, both in units of 16 bytes, and the swizzle.
  FGC_FUNCTION uint64_t describe(const void* lines) {
    return fgc_shared_address(lines) / 16 | uint64_t{1024 / 16} << 32 | uint64_t{1} << 62;
  }

  // Each thread calls this before the barrier that hands a slice over.
  FGC_FUNCTION void release() { fgc_fence_async_proxy(); }

  template <typename Sum, typename Lhs, typename Rhs>
  FGC_FUNCTION void start(Sum* sums, Lhs* lhs, Rhs* rhs) {
    static_assert(kDepth * sizeof(Lhs) == 128 && kDepth * sizeof(Rhs) == 128);
    const uint64_t a = describe(lhs + top() * kDepth);
    const uint64_t b = describe(rhs + left() * kDepth);
    fgc_wgmma_fence();
#pragma unroll
    for (int bytes = 0; bytes < 128; bytes += 32) Unit::template start<kWidth>(sums, a + bytes / 16, b + bytes / 16);
    fgc_wgmma_commit();
  }

  template <typename Sum, typename Lhs, typename Rhs>
  FGC_FUNCTION void multiply(Sum* sums, Lhs* /*lhs*/, Rhs* /*rhs*/) {
    fgc_wgmma_wait<Own::kCount>(sums);
  }

  template <typename Sum>
  FGC_FUNCTION void share(const Sum* sums, Sum* shared) {
    Own::store(sums, FgcSlice<Sum, kRows, kColumns, true>{shared}, top() + fgc_warp() % 4 * 16, left());
  }
};

#else

// A package also holds code for GPUs that have no warpgroups. There, warps multiply the same tile.
template <typename Unit, int kRows, int kColumns, int kDepth, int kOwnRows, int kOwnColumns>
struct FgcWarpgroupTile : FgcWarpTile<Unit, kRows, kColumns, kDepth, kOwnRows, kOwnColumns, true, true> {
  FGC_FUNCTION void release() {}
  FGC_FUNCTION void start(const void* /*sums*/, const void* /*lhs*/, const void* /*rhs*/) {}
};

#endif
#endif  // FGC_WARPGROUP_TILES_CUH_
