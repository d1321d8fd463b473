/* What generated control flow calls to reach the GPU. It runs on the host, and its frames are device memory. */
#ifndef FGC_DEVICE_H_
#define FGC_DEVICE_H_

#include "backends/runtime/fgc_runtime.h"

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
typedef struct FgcDevicePort {
  int64_t rank;
  int64_t element_bytes;
} FgcDevicePort;

typedef struct FgcDeviceModel {
  int (*entry)(FgcThread* thread, FgcFrame* frame, int64_t* arguments, int64_t* results);
  int64_t slots;
  int64_t table_words; /* The most that one function keeps for its scalars. */
  int64_t weight_count;
  const int64_t* weight_bytes;
  int64_t argument_count;
  int64_t state_count; /* The last of the arguments. */
  const FgcDevicePort* arguments;
  int64_t result_count;
  const FgcDevicePort* results;
} FgcDeviceModel;

/* A whole call, on the host's tensors. The first one opens the device and uploads the weights. */
int fgc_device_call(const FgcDeviceModel* model, FgcThread* caller, const int64_t* arguments, int64_t* results);

struct FgcStream* fgc_device_stream(FgcThread* thread);
void* fgc_device_weight(FgcThread* thread, int64_t which);
/* Where kernels note a failed check; see kernels.cuh. */
void* fgc_device_status(FgcThread* thread);
/* Lasts until the next call. */
void* fgc_device_allocate(FgcThread* thread, int64_t bytes);
/* Memory in which one launch leaves partial results for the next. It may move whenever it is asked for. */
void* fgc_device_workspace(FgcThread* thread, int64_t bytes);
/* Gives the address at which the next launch finds a scalar of the host's. */
int64_t fgc_device_stage(FgcThread* thread, int64_t word);

/* The words are the kernel, its blocks, its bytes of shared memory, and then its arguments. */
void fgc_device_launch(FgcThread* thread, const int64_t* words, int64_t count);
void fgc_device_copy(FgcThread* thread, void* to, const void* from, int64_t bytes);
void fgc_device_end_iteration(FgcThread* thread);
/* The GPU's time between these two is charged to a kernel of the profile. */
void fgc_device_start_timing(FgcThread* thread);
void fgc_device_stop_timing(FgcThread* thread, int64_t kernel);

/* These wait for the device and give a copy on the host, or NULL if the call has failed. */
int64_t* fgc_device_fetch(FgcThread* thread, const int64_t* words, int64_t count);
void* fgc_device_download(FgcThread* thread, const void* elements, int64_t bytes);

/* A batch of GEMMs by cuBLAS. Strides are in elements. */
enum { FGC_OF_F32, FGC_OF_TF32, FGC_OF_F16, FGC_OF_BF16 };
typedef struct FgcGemm {
  int64_t precision;
  int64_t result_precision; /* That of float32, or of the operands. */
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t depth;
  struct {
    int64_t elements;
    int64_t batch_stride;
    int64_t line_stride;
    int64_t by_columns; /* Never so of the result. */
  } lhs, rhs, result;
} FgcGemm;

/* Loads cuBLAS, if the system's loader finds it. */
uint8_t fgc_device_has_library(FgcThread* thread);
/* The words are an FgcGemm. */
void fgc_device_multiply(FgcThread* thread, const int64_t* words);

/* A collective, by NCCL. Its words are an FgcCollective, and then an operand, a result and a count for each tensor. The
 * count is of the elements that go to one peer. */
typedef struct FgcCollective {
  int64_t kind;     /* All-reduce, all-gather, reduce-scatter or all-to-all. */
  int64_t dtype;    /* Of i8, u8, i32, u32, i64, u64, f32 and f64. What is only moved is u8. */
  int64_t combiner; /* Add, mul, max or min. */
  int64_t peers;
  int64_t meeting; /* The host's exchange that gathers bytes from the same peers. */
  int64_t tensors;
} FgcCollective;
/* NOLINTEND(modernize-*, performance-enum-size) */

uint8_t fgc_device_exchange(FgcThread* thread, const int64_t* words);

#endif /* FGC_DEVICE_H_ */
