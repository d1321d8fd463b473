// Measures this machine's peak rates of float32 multiply-adds and of reading memory, on 1, 2, 4... threads.
//
// usage: fma_peak [MOST_THREADS]
// `./dev bench-peak` compiles it for this processor and runs it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

// Twelve independent chains cover two pipes with a latency of up to six cycles, and fit in 16 registers.
enum { kChains = 12, kStreams = 4, kTrials = 7, kMostThreads = 256 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));

typedef struct {
  const Vector* data;
  size_t length, repeats;
  volatile float sink;  // Keeps the compiler from folding the work away.
} Job;

static void* MultiplyAdd(void* argument) {
  Job* job = argument;
  const Vector zero = {0}, scale = zero + (job->sink + 0.999f), offset = zero + (job->sink + 0.001f);
  Vector chain[kChains], total = zero;
  for (int k = 0; k < kChains; ++k) chain[k] = zero + (float)k;
  for (size_t i = 0; i < job->repeats; ++i) {
#pragma GCC unroll 12
    for (int k = 0; k < kChains; ++k) chain[k] = chain[k] * scale + offset;
  }
  for (int k = 0; k < kChains; ++k) total += chain[k];
  for (int lane = 0; lane < LANES; ++lane) job->sink += total[lane];
  return NULL;
}

// Reads several distant streams at once, as a matrix-vector product does. One stream leaves bandwidth unused.
static void* Read(void* argument) {
  Job* job = argument;
  const size_t part = job->length / kStreams;
  Vector sum[2 * kStreams] = {0}, total = {0};
  for (size_t pass = 0; pass < job->repeats; ++pass) {
    for (size_t i = 0; i + 1 < part; i += 2) {
#pragma GCC unroll 8
      for (int k = 0; k < 2 * kStreams; ++k) sum[k] += job->data[k / 2 * part + i + k % 2];
    }
  }
  for (int k = 0; k < 2 * kStreams; ++k) total += sum[k];
  for (int lane = 0; lane < LANES; ++lane) job->sink += total[lane];
  return NULL;
}

__attribute__((noreturn)) static void Fail(const char* message) {
  (void)fprintf(stderr, "%s\n", message);
  exit(1);
}

static double Now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

// The seconds of the fastest trial. Each thread gets its own `length` vectors of `data`.
static double Fastest(void* (*work)(void*), int threads, const Vector* data, size_t length, size_t repeats) {
  double best = 1e9;
  for (int trial = 0; trial < kTrials; ++trial) {
    pthread_t ids[kMostThreads];
    Job jobs[kMostThreads];
    const double start = Now();
    for (int t = 0; t < threads; ++t) {
      jobs[t] = (Job){data + t * length, length, repeats, 0};
      if (pthread_create(&ids[t], NULL, work, &jobs[t])) Fail("cannot start a thread");
    }
    for (int t = 0; t < threads; ++t) pthread_join(ids[t], NULL);
    const double seconds = Now() - start;
    if (seconds < best) best = seconds;
  }
  return best;
}

int main(int argc, char** argv) {
  const long most = argc > 1 ? strtol(argv[1], NULL, 10) : 2;
  const size_t sizes[] = {256 << 10, 8 << 20, 512 << 20};  // Within L2, within L3, and beyond both.
  const size_t largest = sizes[2];
  const size_t steps = 40000000;
  if (most < 1 || most > kMostThreads) Fail("usage: fma_peak [MOST_THREADS]");
  Vector* data = aligned_alloc(4096, largest);
  if (!data) Fail("out of memory");
  memset(data, 0x3c, largest);  // Small normal numbers.
  printf("%d lanes\nthreads  GFLOP/s  GB/s over 256 KiB     8 MiB   512 MiB\n", LANES);
  for (int threads = 1; threads <= most; threads *= 2) {
    const double gflop = 2e-9 * LANES * kChains * (double)steps * threads;
    printf("%7d %8.1f %8s", threads, gflop / Fastest(MultiplyAdd, threads, data, 0, steps), "");
    for (int k = 0; k < 3; ++k) {
      const size_t length = sizes[k] / sizeof(Vector) / threads, repeats = 4 * largest / sizes[k];
      printf("%10.1f", 1e-9 * (double)(sizes[k] * repeats) / Fastest(Read, threads, data, length, repeats));
    }
    printf("\n");
  }
  free(data);
  return 0;
}
