// Parts of matrices in shared memory. A line is a row of a product's first operand or a column of its second, and a
// level is a position along the sum.
#ifndef FGC_SLICES_CUH_
#define FGC_SLICES_CUH_

#include "backends/cuda/support/kernels.cuh"

#define FGC_METHOD __device__ __forceinline__

// The place of an element in a matrix that has no padding. Each row's chunks of 16 bytes are permuted, so that the same
// chunk of eight neighbouring rows lies in all the banks. So do eight neighbouring chunks of one row.
template <int kElementBytes, int kWidth>
FGC_FUNCTION int fgc_swizzled(int row, int column) {
  constexpr int kChunk = 16 / kElementBytes;
  constexpr int kChunks = kWidth % kChunk == 0 ? kWidth / kChunk | 8 : 1;
  constexpr int kPermuted = kChunks & -kChunks;  // The greatest power of two, up to 8, that divides their count.
  return row * kWidth + (column ^ (row & 7) / (8 / kPermuted) * kChunk);
}

// Starts to copy neighbouring elements of a tensor, or zeros if they lie outside it.
template <int kLanes, typename T>
FGC_FUNCTION void fgc_fetch(T* to, const T* tensor, int64_t offset, bool is_inside) {
  fgc_cp_async<kLanes * sizeof(T)>(to, tensor + offset, is_inside);
}

FGC_FUNCTION int fgc_next_stage(int stage, int stages) { return stage + 1 == stages ? 0 : stage + 1; }

// Its elements lie as they do in global memory: those of a line together, or else those of a level.
template <typename T, int kLines, int kDepth, bool kAlongDepth>
struct FgcSlice {
  T* elements;

  FGC_METHOD T* at(int line, int level) const {
    return elements +
           (kAlongDepth ? fgc_swizzled<sizeof(T), kDepth>(line, level) : fgc_swizzled<sizeof(T), kLines>(level, line));
  }

  // For `mma`, each register holds a warp's 8 lines by 16 bytes of levels. The first operand's registers go down the
  // lines first, and the second's along the levels.
  template <int kCount, bool kIsLhs>
  FGC_METHOD void load_registers(uint32_t* registers, int line, int level) const {
    const auto line_of = [&](int which) { return line + 8 * (kIsLhs ? which % 2 : which / 2); };
    const auto level_of = [&](int which) { return level + 16 / (int)sizeof(T) * (kIsLhs ? which / 2 : which % 2); };
    const int lane = fgc_lane();
    const int named = lane / 8 % kCount;
    if constexpr (kAlongDepth) {
      fgc_ldmatrix<kCount, false>(registers, at(line_of(named) + lane % 8, level_of(named)));
    } else if constexpr (sizeof(T) == 2) {
      fgc_ldmatrix<kCount, true>(registers, at(line_of(named), level_of(named) + lane % 8));
    } else {
      static_assert(sizeof(T) == 4, "bytes cannot be transposed");
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        registers[i] = __float_as_uint(*at(line_of(i) + lane / 4, level_of(i) + lane % 4));
      }
    }
  }

  // Four registers for each 16 rows.
  template <int kRows>
  FGC_METHOD void load_rows(uint32_t* registers, int row, int level) const {
#pragma unroll
    for (int i = 0; i < kRows; i += 16) load_registers<4, true>(registers + i / 4, row + i, level);
  }

  // Two registers for each 8 columns.
  template <int kColumns>
  FGC_METHOD void load_columns(uint32_t* registers, int column, int level) const {
#pragma unroll
    for (int i = 0; i + 16 <= kColumns; i += 16) load_registers<4, false>(registers + i / 4, column + i, level);
    if constexpr (kColumns % 16 != 0) {
      load_registers<2, false>(registers + kColumns / 4 - 2, column + kColumns - 8, level);
    }
  }
};

#endif  // FGC_SLICES_CUH_
