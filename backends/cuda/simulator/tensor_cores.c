/* `ldmatrix`, `mma.sync` and `wgmma`, with the layouts of their fragments as the PTX manual gives them. In those, a
 * lane's group is its number over 4, and its place in the group is the remainder. */
#include <string.h>

#include "backends/cuda/simulator/machine.h"
#include "backends/host/support/fgc_narrow.h"

float sim_from_f16(uint16_t bits) { return fgc_from_f16(bits); }
uint16_t sim_to_f16(float value) { return fgc_to_f16(value); }
float sim_from_bf16(uint16_t bits) { return fgc_from_bf16(bits); }
uint16_t sim_to_bf16(float value) { return fgc_to_bf16(value); }

typedef struct MatrixLoad {
  uint32_t* registers;
  const uint16_t* row;
  int count;
  int transposes;
} MatrixLoad;

/* A lane gets two neighbours in the row of its group, or, transposed, in that column. */
static void load_matrices(const void* const* lanes) {
  const MatrixLoad* first = lanes[0];
  for (int matrix = 0; matrix < first->count; ++matrix) {
    uint16_t elements[8][8];
    for (int row = 0; row < 8; ++row) memcpy(elements[row], ((const MatrixLoad*)lanes[8 * matrix + row])->row, 16);
    for (int lane = 0; lane < SIM_WARP_LANES; ++lane) {
      const int group = lane / 4;
      const int place = lane % 4 * 2;
      const uint32_t low = first->transposes ? elements[place][group] : elements[group][place];
      const uint32_t high = first->transposes ? elements[place + 1][group] : elements[group][place + 1];
      ((const MatrixLoad*)lanes[lane])->registers[matrix] = low | high << 16;
    }
  }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the warp writes the registers. */
void sim_ldmatrix(uint32_t* registers, const void* row, int count, int transposes) {
  if (!sim_is_shared(row, 16) || (uintptr_t)row % 16 != 0) {
    sim_abandon("gave ldmatrix a row that is not aligned, or not in shared memory");
  }
  if ((int)threadIdx.x % SIM_WARP_LANES < 8 * count) sim_note_access(__builtin_return_address(0), row, 16, 0);
  const MatrixLoad load = {registers, row, count, transposes};
  sim_with_warp(load_matrices, &load);
}

typedef struct Product {
  void* sums;
  const uint32_t* a;
  const uint32_t* b;
  SimElement of_a;
  SimElement of_b;
} Product;

enum { kRows = 16, kColumns = 8, kMostTerms = 32 };

static int terms_in_register(SimElement type) {
  if (type == SIM_TF32) return 1;
  return type == SIM_F16 || type == SIM_BF16 ? 2 : 4;
}

/* A float holds each of them exactly. TF32 ignores the low 13 bits. */
static float term_of(uint32_t bits, int which, SimElement type) {
  if (type == SIM_F16) return fgc_from_f16(bits >> 16 * which);
  if (type == SIM_BF16) return fgc_from_bf16(bits >> 16 * which);
  if (type == SIM_U8) return (uint8_t)(bits >> 8 * which);
  if (type == SIM_I8) return (int8_t)(bits >> 8 * which);
  const union {
    uint32_t bits;
    float value;
  } word = {bits & 0xFFFFE000U};
  return word.value;
}

/* The sums are two neighbours in the group's row, and the two that lie 8 rows below. They are a lane's four from
 * `first` on. */
static void add_product(const void* const* lanes, int first, float a[kRows][kMostTerms],
                        float b[kMostTerms][kColumns]) {
  const int packed = terms_in_register(((const Product*)lanes[0])->of_a);
  float product[kRows][kColumns] = {{0}};
  for (int row = 0; row < kRows; ++row) {
    for (int k = 0; k < 8 * packed; ++k) {
      for (int column = 0; column < kColumns; ++column) product[row][column] += a[row][k] * b[k][column];
    }
  }
  for (int lane = 0; lane < SIM_WARP_LANES; ++lane) {
    void* sums = ((const Product*)lanes[lane])->sums;
    for (int r = 0; r < 4; ++r) {
      const float term = product[lane / 4 + r / 2 * 8][lane % 4 * 2 + r % 2];
      if (packed == 4) {
        ((uint32_t*)sums)[first + r] += (int32_t)term;
      } else {
        ((float*)sums)[first + r] += term;
      }
    }
  }
  sim_note_multiply_adds((int64_t)kRows * kColumns * 8 * packed, 0);
}

/* A register of A or of B holds neighbouring terms of one row or column, and a group's lanes hold half of the terms.
 * A's four registers are its upper and lower rows in the first half, and then in the second. B's are its two halves. */
static void multiply_fragments(const void* const* lanes) {
  const Product* first = lanes[0];
  const int packed = terms_in_register(first->of_a);
  float a[kRows][kMostTerms];
  float b[kMostTerms][kColumns];
  for (int lane = 0; lane < SIM_WARP_LANES; ++lane) {
    const Product* own = lanes[lane];
    for (int i = 0; i < packed; ++i) {
      for (int r = 0; r < 4; ++r) {
        a[lane / 4 + r % 2 * 8][(r / 2 * 4 + lane % 4) * packed + i] = term_of(own->a[r], i, own->of_a);
      }
      for (int r = 0; r < 2; ++r) b[(r * 4 + lane % 4) * packed + i][lane / 4] = term_of(own->b[r], i, own->of_b);
    }
  }
  add_product(lanes, 0, a, b);
}

void sim_mma(void* sums, const uint32_t* a, const uint32_t* b, SimElement of_a, SimElement of_b) {
  const Product product = {sums, a, b, of_a, of_b};
  sim_with_warp(multiply_fragments, &product);
}

typedef struct SharedProduct {
  Product product; /* It has no registers. */
  uint64_t a;
  uint64_t b;
  int columns;
} SharedProduct;

enum { kMostStarted = 4, kLineBytes = 128, kSwizzleBytes = 1024, kWarpgroupWarps = 4 };

static struct {
  SharedProduct products[kMostStarted];
  int count;
} started_by[SIM_MOST_THREADS];

/* The swizzle is a function of the address: the three bits that number a line are xored into those of its 16 bytes. */
static float described_term(uint64_t descriptor, int line, int term, SimElement type) {
  const int packed = terms_in_register(type);
  const uint64_t address = (descriptor & 0x3FFF) * 16 + (descriptor >> 32 & 0x3FFF) * 16 * (line / 8) +
                           (uint64_t)(line % 8 * kLineBytes + term / packed * 4);
  uint32_t bits = 0;
  memcpy(&bits, fgc_shared_memory + (address ^ (address >> 3 & 0x70)), sizeof bits);
  return term_of(bits, term % packed, type);
}

/* Each warp of the four has 16 of the rows. */
static void multiply_in_shared(const void* const* lanes) {
  const SharedProduct* first = lanes[0];
  const int terms = 8 * terms_in_register(first->product.of_a);
  const int top = (int)threadIdx.x / SIM_WARP_LANES % kWarpgroupWarps * kRows;
  float a[kRows][kMostTerms];
  float b[kMostTerms][kColumns];
  for (int row = 0; row < kRows; ++row) {
    for (int k = 0; k < terms; ++k) a[row][k] = described_term(first->a, top + row, k, first->product.of_a);
  }
  for (int left = 0; left < first->columns; left += kColumns) {
    for (int column = 0; column < kColumns; ++column) {
      for (int k = 0; k < terms; ++k) b[k][column] = described_term(first->b, left + column, k, first->product.of_b);
    }
    add_product(lanes, left / 2, a, b);
  }
}

static void require_described(uint64_t descriptor, int lines) {
  const uint64_t start = (descriptor & 0x3FFF) * 16;
  if (descriptor >> 62 != 1 || start % kSwizzleBytes >= kLineBytes ||
      !sim_is_shared(fgc_shared_memory + start / kSwizzleBytes * kSwizzleBytes, lines * kLineBytes)) {
    sim_abandon("gave wgmma a matrix that is not swizzled, not aligned, or not in shared memory");
  }
}

void sim_start_wgmma(void* sums, uint64_t a, uint64_t b, int columns, SimElement of_a, SimElement of_b) {
  require_described(a, kWarpgroupWarps * kRows);
  require_described(b, columns);
  int* count = &started_by[threadIdx.x].count;
  if (*count == kMostStarted) {
    *count = 0;
    sim_abandon("has more products under way than the simulator holds");
  }
  started_by[threadIdx.x].products[(*count)++] = (SharedProduct){{sums, NULL, NULL, of_a, of_b}, a, b, columns};
}

/* The products are made only now, so that it shows if their operands were overwritten too soon. */
void sim_wait_for_wgmma(void) {
  const unsigned thread = threadIdx.x;
  const int count = started_by[thread].count;
  started_by[thread].count = 0;
  for (int i = 0; i < count; ++i) sim_with_warp(multiply_in_shared, &started_by[thread].products[i]);
}
