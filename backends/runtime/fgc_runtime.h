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

enum { FGC_ABI_VERSION = 4, FGC_FAULT_DETAILS = 3, FGC_DEVICE_FAULT = -1, FGC_STOPPED = -2 };
/* An exchange that has no words and waits for nobody. It fails if another rank has. */
enum { FGC_CHECK_PEERS = -1 };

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

/* What the simulator of a GPU counts. A request is one instruction of a warp, and a sector is 32 bytes. */
typedef struct FgcKernelCounts {
  int64_t blocks;
  int64_t worst_conflict;  /* The most words that one request for shared memory wants from one bank at once. */
  int64_t requests;        /* For global memory. */
  int64_t sectors;         /* That those touch. */
  int64_t least_sectors;   /* If each launch read each sector once, and wrote each once. */
  int64_t by_tensor_cores; /* Multiply-adds, with those on a tile's padding. */
  int64_t by_library;
} FgcKernelCounts;

static inline void fgc_add_counts(FgcKernelCounts* total, const FgcKernelCounts* more) {
  total->blocks += more->blocks;
  if (more->worst_conflict > total->worst_conflict) total->worst_conflict = more->worst_conflict;
  total->requests += more->requests;
  total->sectors += more->sectors;
  total->least_sectors += more->least_sectors;
  total->by_tensor_cores += more->by_tensor_cores;
  total->by_library += more->by_library;
}

typedef struct FgcKernelTime {
  int64_t launches;
  int64_t nanoseconds;
  FgcKernelCounts counts;
} FgcKernelTime;

typedef struct FgcThread FgcThread;

/* But for the last two, all threads make these calls together, with the same arguments, and get the same answers. Zero
 * means no memory. Any of them may lower the count of threads, or never return, so a program must own nothing. */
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
  /* Passes a collective's operands, and then its results, to the caller. Returns zero if it could not be done. */
  int (*exchange)(FgcThread* thread, int64_t which, const int64_t* words);
  /* Work stealing. A positive count starts a kernel of that many pieces. Gives the caller's next piece, or -1. */
  int64_t (*claim)(FgcThread* thread, int64_t count);
  /* Lets the caller stop a long call. */
  void (*check_in)(FgcThread* thread);
} FgcServices;

/* What a program for a GPU keeps between calls. It is the start of something larger, which its entry makes. */
typedef struct FgcDeviceLink {
  void (*close)(struct FgcDeviceLink* link);
  int (*recall)(struct FgcDeviceLink* link, const void* state);
  const char* trouble; /* Why FGC_DEVICE_FAULT was returned. */
} FgcDeviceLink;

struct FgcThread {
  int64_t index;
  int64_t count;
  int64_t trips_left; /* The iterations that the loops of this call may still take. */
  int64_t depth_left;
  const void* const* weights;
  const FgcServices* services;
  int64_t details[FGC_FAULT_DETAILS];
  int64_t rank;
  FgcDeviceLink* device;
  int keeps_state;
  int64_t calls; /* Of the program's functions, so far. */
  int64_t gpu;
  FgcKernelTime* times; /* A GPU times its own kernels. */
};

/* What a compiled library exports, as `fgc_program`. */
typedef struct FgcProgram {
  int64_t abi_version;
  int64_t slots; /* In a frame. */
  int64_t result_words;
  int64_t kernels;     /* That it marks; zero unless it was compiled for profiling. */
  int64_t threaded;    /* If not, it must be run by one thread. */
  int64_t stack_bytes; /* That each thread needs. */
  /* Returns zero, or the number of a run-time error, counted from one. */
  int (*entry)(FgcThread* thread, FgcFrame* frame, int64_t* arguments, int64_t* results);
} FgcProgram;

typedef struct FgcOptions {
  int64_t threads;   /* At most. Zero takes fgc_available_threads(), and so does a greater number. */
  int64_t max_trips; /* The most iterations of all the loops of one call. */
  int64_t max_depth;
  int64_t max_bytes;
  /* May be NULL. It is called on the caller's thread and stack. */
  void (*listener)(void* context, int64_t which, const int64_t* words);
  void* context;
  /* The same, for one rank of several. */
  int (*exchange)(void* context, int64_t which, const int64_t* words);
  int64_t rank;
  /* May be NULL. It is asked on the caller's thread, ten times a second in a long call, whether to end it. */
  int (*should_stop)(void* context);
  int64_t gpu; /* Which of those that the process sees. */
} FgcOptions;

/* A program with its threads and memory. One caller may use it at a time. It survives a fork between calls. */
typedef struct FgcInstance FgcInstance;

/* The cores that this process may use, within its affinity and its control group's quota. */
int64_t fgc_available_threads(void);

/* Gives NULL for a program of another ABI version, or if memory runs out. The weights must outlive the instance. */
FgcInstance* fgc_create(const FgcProgram* program, const void* const* weights, const FgcOptions* options);
void fgc_destroy(FgcInstance* instance);
/* Later calls run another host program, on the same threads and in the same working memory. It must need no more slots,
 * result words or stack than the one that the instance was made for, and be threaded if that one was. */
void fgc_switch_program(FgcInstance* instance, const FgcProgram* program, const void* const* weights);

/* Returns what the entry does, or FGC_STOPPED. Results and details are good until the next call. */
int fgc_call(FgcInstance* instance, int64_t* arguments);
/* Makes `*count` calls, each on the next `words` arguments, and writes their results end to end. It stops after an
 * error, which it returns, or once `*stop` is set, and leaves the number of calls that succeeded in `*count`. */
int fgc_call_each(FgcInstance* instance, int64_t* count, int64_t* arguments, int64_t words, int64_t* results,
                  const volatile int* stop);
/* From now on, calls may leave the state on a GPU. The caller must recall a tensor before it reads, writes or frees it.
 * That returns zero, or FGC_DEVICE_FAULT. */
void fgc_keep_state(FgcInstance* instance);
int fgc_recall_state(FgcInstance* instance, const void* elements);
const char* fgc_trouble(const FgcInstance* instance);
const int64_t* fgc_results(const FgcInstance* instance);
const int64_t* fgc_fault_details(const FgcInstance* instance);
/* One total for each kernel, which the caller may reset. */
FgcKernelTime* fgc_kernel_times(FgcInstance* instance);

/* NOLINTEND(modernize-*, performance-enum-size) */

#ifdef __cplusplus
}
#endif

#endif /* FGC_RUNTIME_H_ */
