// A block's tile of a product in float32, of which each thread sums its own rows and columns by fused multiply-adds.
#ifndef FGC_THREAD_TILES_CUH_
#define FGC_THREAD_TILES_CUH_

#include "backends/cuda/support/slices.cuh"

// One operand's lines, of which each of `kThreads` has `kOwn`. Neighbouring threads read neighbouring lines, or
// neighbouring fours of them, whichever lie in different banks.
template <int kThreads, int kOwn, int kDepth, bool kAlongDepth>
struct FgcThreadLines {
  int thread;

  FGC_METHOD int line(int own) const {
    return kAlongDepth ? own * kThreads + thread : (own / 4 * kThreads + thread) * 4 + own % 4;
  }

  // Four levels of each of the thread's lines.
  FGC_METHOD void load(float (&factors)[kOwn][4], const float* elements, int level) const {
    const FgcSlice<const float, kThreads * kOwn, kDepth, kAlongDepth> slice{elements};
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      if constexpr (kAlongDepth) {
        fgc_load_quad(factors[i], slice.at(line(i), level), 0);
      } else {
        float four_lines[4];
        fgc_load_quad(four_lines, slice.at(line(i / 4 * 4), level + i % 4), 0);
#pragma unroll
        for (int j = 0; j < 4; ++j) factors[i / 4 * 4 + j][i % 4] = four_lines[j];
      }
    }
  }
};

// A small tile is summed by several groups of threads, which take turns along each slice.
template <int kRows, int kColumns, int kDepth, int kOwnRows, int kOwnColumns, bool kLhsAlongDepth, bool kRhsAlongDepth>
struct FgcThreadTile {
  static constexpr int kDown = kRows / kOwnRows;
  static constexpr int kAcross = kColumns / kOwnColumns;
  static constexpr int kGroups = FGC_BLOCK_THREADS / (kDown * kAcross);
  static constexpr int kAdjacent = kAcross < 8 ? kAcross : 8;  // So that a warp's part of the tile is nearly square.

  FGC_FUNCTION int group() { return (int)fgc_thread() / (kDown * kAcross); }
  FGC_FUNCTION FgcThreadLines<kDown, kOwnRows, kDepth, kLhsAlongDepth> rows() {
    return {(int)fgc_thread() / kAdjacent % kDown};
  }
  FGC_FUNCTION FgcThreadLines<kAcross, kOwnColumns, kDepth, kRhsAlongDepth> columns() {
    const int thread = (int)fgc_thread() % (kDown * kAcross);
    return {thread / (kAdjacent * kDown) * kAdjacent + thread % kAdjacent};
  }

  FGC_FUNCTION void multiply(float* sums, const float* lhs, const float* rhs) {
#pragma unroll
    for (int level = 0; level < kDepth; level += 4 * kGroups) {
      float a[kOwnRows][4];
      float b[kOwnColumns][4];
      rows().load(a, lhs, level + 4 * group());
      columns().load(b, rhs, level + 4 * group());
#pragma unroll
      for (int k = 0; k < 4; ++k) {
#pragma unroll
        for (int i = 0; i < kOwnRows * kOwnColumns; ++i) {
          sums[i] = fgc_fma_f32(a[i / kOwnColumns][k], b[i % kOwnColumns][k], sums[i]);
        }
      }
    }
  }

  // The groups of one warp add their tiles up first. Each tile that remains is left below the one before it.
  FGC_FUNCTION void share(float* sums, float* shared) {
    constexpr int kSharing = kDown * kAcross < 32 ? 32 : kDown * kAcross;
#pragma unroll
    for (int bit = kDown * kAcross; bit < kSharing; bit *= 2) {
#pragma unroll
      for (int i = 0; i < kOwnRows * kOwnColumns; ++i) sums[i] += fgc_from_partner(sums[i], bit);
    }
    if (fgc_thread() % kSharing >= kDown * kAcross) return;
    const FgcSlice<float, FGC_BLOCK_THREADS / kSharing * kRows, kColumns, true> tiles{shared};
    const int top = (int)fgc_thread() / kSharing * kRows;
#pragma unroll
    for (int i = 0; i < kOwnRows * kOwnColumns; i += kRhsAlongDepth ? 1 : 4) {
      float* place = tiles.at(top + rows().line(i / kOwnColumns), columns().line(i % kOwnColumns));
      if constexpr (kRhsAlongDepth) {
        *place = sums[i];
      } else {
        fgc_store_quad(sums + i, place, 0);
      }
    }
  }
};

#endif  // FGC_THREAD_TILES_CUH_
