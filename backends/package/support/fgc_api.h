/* What every model that fgc packages has in common. Later versions only add to the ends of these structures. */
#ifndef FGC_API_H_
#define FGC_API_H_

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */

#define FGC_API_VERSION 1

enum {
  FGC_BOOL, /* One byte. */
  FGC_I8,
  FGC_I16,
  FGC_I32,
  FGC_I64,
  FGC_U8,
  FGC_U16,
  FGC_U32,
  FGC_U64,
  FGC_F16,
  FGC_BF16,
  FGC_F32,
  FGC_F64,
  FGC_DTYPES
};

/* Dense elements in row-major order, at any alignment. */
typedef struct FgcTensor {
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  const void* data;
} FgcTensor;

/* Every function takes NULL in place of one. */
typedef struct FgcError {
  char code[8]; /* Such as "E0602", which `fgc explain` describes. */
  char message[504];
} FgcError;

/* Zero takes the default. */
typedef struct FgcSettings {
  int64_t threads;   /* At most. The default, and the limit, is the cores that the process may use. */
  int64_t max_trips; /* The most iterations of all the loops of one call. The default is 100,000,000. */
  uint64_t seed;     /* Of dropout and the random operators. */
  /* Is asked on the calling thread, ten times a second in a long call on the host. A true answer fails the call. */
  int (*should_stop)(void* context);
  void* context;
  int64_t gpu; /* Which of those that the process sees, if the package is for a GPU. */
  int64_t reserved[2];
} FgcSettings;

/* An input, or a weight that the model writes. A rank or an extent of -1 may be anything. */
typedef struct FgcPort {
  const char* name;
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
} FgcPort;

/* Read-only weights and code, which any number of threads may share. */
typedef struct FgcModel FgcModel;
/* Working memory, threads and the weights that the model writes. One thread may use it at a time. */
typedef struct FgcModelInstance FgcModelInstance;

/* A package's facts and functions, for programs that load one at run time. */
typedef struct FgcApi {
  int32_t version;
  int32_t input_count;
  int32_t result_count;
  int32_t state_count;
  const FgcPort* inputs;
  const FgcPort* state_ports;
  FgcModel* (*open)(const char* weights_path, FgcError* error);
  FgcModel* (*open_memory)(const void* weights, size_t bytes, FgcError* error);
  void (*close)(FgcModel* model);
  const char* (*cpu)(const FgcModel* model);
  FgcModelInstance* (*create)(FgcModel* model, const FgcSettings* settings, FgcError* error);
  void (*destroy)(FgcModelInstance* instance);
  int (*call)(FgcModelInstance* instance, const FgcTensor* inputs, int input_count, FgcTensor* results,
              int result_count, FgcError* error);
  void* (*state)(FgcModelInstance* instance, int which);
  void (*reset)(FgcModelInstance* instance);
} FgcApi;

/* The bytes of a tensor's elements. */
static inline size_t fgc_tensor_bytes(int32_t dtype, int32_t rank, const int64_t* shape) {
  static const size_t kSizes[FGC_DTYPES] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8};
  size_t bytes = kSizes[dtype];
  for (int32_t axis = 0; axis < rank; ++axis) bytes *= (size_t)shape[axis]; /* NOLINT(google-readability-casting) */
  return bytes;
}

/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* FGC_API_H_ */
