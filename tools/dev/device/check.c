/* Compares a package with stored answers, by the rules of tools/dev/conform.py.
 *
 * usage: check PACKAGE ANSWERS
 * checks.py describes the file of answers. */
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/dev/device/package.h"

typedef struct Answers {
  FILE* file;
  double tolerance;
  char place[256]; /* What is being compared. */
} Answers;

__attribute__((format(printf, 1, 2), noreturn)) static void fail(const char* format, ...) {
  va_list values;
  va_start(values, format);
  (void)vfprintf(stderr, format, values);
  va_end(values);
  (void)fputc('\n', stderr);
  exit(1);
}

static void* read_bytes(Answers* answers, size_t count) {
  void* bytes = malloc(count + 1);
  if (bytes == NULL || fread(bytes, 1, count, answers->file) != count) fail("the answers are cut short");
  return bytes;
}

static int64_t read_word(Answers* answers) {
  int64_t word = 0;
  if (fread(&word, sizeof word, 1, answers->file) != 1) fail("the answers are cut short");
  return word;
}

static FgcTensor read_tensor(Answers* answers) {
  FgcTensor tensor;
  tensor.dtype = (int32_t)read_word(answers);
  tensor.rank = (int32_t)read_word(answers);
  tensor.shape = read_bytes(answers, tensor.rank * sizeof(int64_t));
  tensor.data = read_bytes(answers, fgc_tensor_bytes(tensor.dtype, tensor.rank, tensor.shape));
  return tensor;
}

static void free_tensor(FgcTensor tensor) {
  free((void*)tensor.shape);
  free((void*)tensor.data);
}

static double from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  double size = ldexp(1024 + fraction, exponent - 25);
  if (exponent == 0) size = ldexp(fraction, -24);
  if (exponent == 31) size = fraction != 0 ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

static double real_at(FgcTensor tensor, size_t position) {
  union {
    uint16_t half;
    uint32_t bits;
    float single;
    double wide;
  } element = {0};
  const size_t size = fgc_tensor_bytes(tensor.dtype, 0, NULL);
  memcpy(&element, (const char*)tensor.data + position * size, size);
  if (tensor.dtype == FGC_BF16) element.bits = (uint32_t)element.half << 16;
  if (tensor.dtype == FGC_F16) return from_half(element.half);
  return tensor.dtype == FGC_F64 ? element.wide : element.single;
}

static void compare_reals(const Answers* answers, FgcTensor got, FgcTensor want) {
  static const double kScaleOfZeros = 0.01; /* Terms that cancel exactly need not under a fused multiply-add. */
  const size_t count = fgc_tensor_bytes(FGC_U8, want.rank, want.shape);
  double error = 0;
  double scale = 0;
  for (size_t i = 0; i < count; ++i) {
    const double given = real_at(got, i);
    const double wanted = real_at(want, i);
    if (isfinite(given) && isfinite(wanted)) {
      error = fmax(error, fabs(given - wanted));
      scale = fmax(scale, fabs(wanted));
    } else if (given != wanted && !(isnan(given) && isnan(wanted))) {
      fail("%s: element %zu is %g, and should be %g", answers->place, i, given, wanted);
    }
  }
  if (scale == 0) scale = kScaleOfZeros;
  if (error > answers->tolerance * scale) {
    fail("%s: the error is %.2g of the largest value, over %g", answers->place, error / scale, answers->tolerance);
  }
}

static void compare_with_next(Answers* answers, FgcTensor got) {
  const FgcTensor want = read_tensor(answers);
  const size_t bytes = fgc_tensor_bytes(want.dtype, want.rank, want.shape);
  if (got.dtype != want.dtype || got.rank != want.rank ||
      (want.rank > 0 && memcmp(got.shape, want.shape, want.rank * sizeof(int64_t)) != 0)) {
    fail("%s: the dtype or the shape is wrong", answers->place);
  }
  if (want.dtype >= FGC_F16) {
    compare_reals(answers, got, want);
  } else if (bytes > 0 && memcmp(got.data, want.data, bytes) != 0) {
    fail("%s: the elements differ", answers->place);
  }
  free_tensor(want);
}

static void check_calls(Answers* answers, OpenPackage package, int pass) {
  const FgcApi* api = package.api;
  FgcTensor* inputs = calloc(api->input_count + api->result_count + 1, sizeof(FgcTensor));
  if (inputs == NULL) fail("there is not enough memory");
  FgcTensor* results = inputs + api->input_count;
  const int calls = (int)read_word(answers);
  for (int call = 0; call < calls; ++call) {
    FgcError error;
    for (int i = 0; i < api->input_count; ++i) inputs[i] = read_tensor(answers);
    if (api->call(package.instance, inputs, api->input_count, results, api->result_count, &error)) {
      fail("pass %d, call %d: error[%s]: %s", pass, call, error.code, error.message);
    }
    for (int i = 0; i < api->result_count; ++i) {
      (void)snprintf(answers->place, sizeof answers->place, "pass %d, call %d, result %d", pass, call, i);
      compare_with_next(answers, results[i]);
    }
    for (int i = 0; i < api->input_count; ++i) free_tensor(inputs[i]);
  }
  free(inputs);
}

/* A weight that the model does not write is not in its state, and is passed over. */
static void check_state(Answers* answers, OpenPackage package, int pass) {
  for (int64_t left = read_word(answers); left > 0; --left) {
    const int64_t length = read_word(answers);
    char* name = read_bytes(answers, length);
    name[length] = '\0';
    int which = 0;
    while (which < package.api->state_count && strcmp(package.api->state_ports[which].name, name) != 0) ++which;
    (void)snprintf(answers->place, sizeof answers->place, "pass %d, weight %s", pass, name);
    free(name);
    if (which == package.api->state_count) {
      free_tensor(read_tensor(answers));
      continue;
    }
    const void* elements = package.api->state(package.instance, which);
    if (elements == NULL) fail("%s could not be fetched", answers->place);
    const FgcPort* port = &package.api->state_ports[which];
    compare_with_next(answers, (FgcTensor){port->dtype, port->rank, port->shape, elements});
  }
}

int main(int argc, char** argv) {
  enum { kPasses = 3 }; /* A run of launches is made directly, then captured as a graph, then replayed. */
  if (argc != 3) fail("usage: check PACKAGE ANSWERS");
  const OpenPackage package = open_package(argv[1]);
  for (int pass = 0; pass < kPasses; ++pass) {
    Answers answers = {.file = fopen(argv[2], "rb")};
    if (answers.file == NULL || fread(&answers.tolerance, sizeof(double), 1, answers.file) != 1) {
      fail("cannot read %s", argv[2]);
    }
    check_calls(&answers, package, pass);
    check_state(&answers, package, pass);
    (void)fclose(answers.file);
    package.api->reset(package.instance);
  }
  package.api->destroy(package.instance);
  package.api->close(package.model);
  return 0;
}
