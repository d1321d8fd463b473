/* The contract between compiled programs, the runtime and its callers. It is plain C, and needs only libc and pthreads.
 *
 * One call is one function that every thread runs. Values cross its boundary as 8-byte words: a rank-0 tensor is its
 * element, at the start of one word, and any other tensor is a pointer to dense elements followed by its extents.
 * The last arguments are the model's state, which the call overwrites. */
#ifndef FGC_RUNTIME_H_
#define FGC_RUNTIME_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */

enum { FGC_ABI_VERSION = 1, FGC_FAULT_DETAILS = 3 };

/* Memory that grows on demand and is kept between calls. Growing does not keep the contents. */
typedef struct FgcSlot {
  char* data;
  int64_t capacity;
} FgcSlot;

/* The memory of one level of calls. */
typedef struct FgcFrame {
  struct FgcFrame* next;
  FgcSlot* slots;
} FgcFrame;

typedef struct FgcThread FgcThread;

/* But for `claim`, all threads make these calls together, with the same arguments, and get the same answers. Zero means
 * no memory. */
typedef struct FgcServices {
  void (*barrier)(FgcThread* thread);
  int (*grow)(FgcThread* thread, FgcSlot* slot, double bytes);
  FgcFrame* (*extend)(FgcThread* thread, FgcFrame* frame);
  /* Memory that lasts until the next call. */
  char* (*allocate)(FgcThread* thread, int64_t bytes);
  /* Charges the time since the last mark to a kernel. */
  void (*mark)(FgcThread* thread, int64_t kernel);
  /* Passes the values of a print to the caller's listener. */
  void (*print)(FgcThread* thread, int64_t which, const int64_t* words);
  /* With a count, starts sharing out that many pieces of work. Gives the caller's next piece, or -1. */
  int64_t (*claim)(FgcThread* thread, int64_t count);
} FgcServices;

struct FgcThread {
  int64_t index;
  int64_t count;
  int64_t trips_left;
  int64_t depth_left;
  const void* const* weights;
  const FgcServices* services;
  int64_t details[FGC_FAULT_DETAILS];
};

/* What a compiled library exports, as `fgc_program`. */
typedef struct FgcProgram {
  int64_t abi_version;
  int64_t slots; /* In a frame. */
  int64_t result_words;
  int64_t kernels;     /* That it marks; zero unless it was compiled for profiling. */
  int64_t threaded;    /* If not, it must be run by one thread. */
  int64_t stack_bytes; /* That each thread needs, the caller included. */
  /* Returns zero, or the number of a fault. */
  int (*entry)(FgcThread* thread, FgcFrame* frame, int64_t* arguments, int64_t* results);
} FgcProgram;

typedef struct FgcOptions {
  int64_t threads; /* Zero takes fgc_available_threads(). */
  int64_t max_trips;
  int64_t max_depth;
  int64_t max_bytes;
  /* May be NULL. It is called on the caller's thread. */
  void (*listener)(void* context, int64_t which, const int64_t* words);
  void* context;
} FgcOptions;

typedef struct FgcKernelTime {
  int64_t launches;
  int64_t nanoseconds;
} FgcKernelTime;

/* A program with its threads and memory. One caller may use it at a time. */
typedef struct FgcInstance FgcInstance;

/* The cores that this process may use, within its affinity and its container's quota. */
int64_t fgc_available_threads(void);

/* Gives NULL for a program of another ABI version, or if memory runs out. The weights must outlive the instance. */
FgcInstance* fgc_create(const FgcProgram* program, const void* const* weights, const FgcOptions* options);
void fgc_destroy(FgcInstance* instance);

/* Returns what the entry does. Results and details are good until the next call. */
int fgc_call(FgcInstance* instance, int64_t* arguments);
const int64_t* fgc_results(const FgcInstance* instance);
const int64_t* fgc_fault_details(const FgcInstance* instance);
/* One total for each kernel, which the caller may reset. */
FgcKernelTime* fgc_kernel_times(FgcInstance* instance);

/* NOLINTEND(modernize-*, performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif /* FGC_RUNTIME_H_ */
