/* Work for the GPU, in order, on one stream. It is gathered into runs, and a run that comes again is replayed as a CUDA
 * graph. A run holds no scalar's value, only where to find it, so it repeats even though counters and rates change. */
#ifndef FGC_STREAM_H_
#define FGC_STREAM_H_

#include <cuda_runtime_api.h>
#include <stdint.h>

enum { FGC_REPLAYS = 256, FGC_STAGED_WORDS = 1 << 14, FGC_PINNED_BYTES = 8 << 20 };

typedef struct FgcStream FgcStream;
typedef void (*FgcWork)(FgcStream* stream, int64_t* words);

typedef struct FgcReplay {
  uint64_t hash;
  int64_t* run; /* Kept, with the graph, from the second time that it is seen. */
  int64_t length;
  cudaGraphExec_t graph;
} FgcReplay;

/* A part that only some programs use, and that is opened when they first do. */
typedef struct FgcExtension {
  void* state;
  void (*close)(FgcStream* stream);
  /* May be NULL. It is called now and then in a long wait, and must make the work end if it never would. */
  void (*watch)(FgcStream* stream);
  /* May be NULL. It is called once all the work is done. */
  void (*collect)(FgcStream* stream);
} FgcExtension;

enum { FGC_CUBLAS, FGC_NCCL, FGC_PROFILE, FGC_EXTENSIONS };

struct FgcStream {
  int gpu;
  cudaStream_t handle;
  int is_capturing;
  int may_overlap;   /* A launch may begin before the last one has ended. */
  char trouble[256]; /* The first failure. After it, no work is started. */
  int64_t* run;      /* Each piece of work is its function, its count of words, and the words. */
  int64_t length;
  int64_t capacity;
  int64_t pieces;
  int64_t staged[FGC_STAGED_WORDS];
  int64_t staged_count;
  int64_t* staged_on_device;
  FgcReplay replays[FGC_REPLAYS];
  int64_t next_replay;
  char* pinned; /* Uploads wait here for the GPU. */
  int64_t pinned_used;
  FgcExtension extensions[FGC_EXTENSIONS];
};

/* These return zero once there is trouble. The stream must start as zeros. */
int fgc_stream_open(FgcStream* stream, int64_t gpu);
__attribute__((format(printf, 2, 3))) int fgc_stream_fail(FgcStream* stream, const char* format, ...);
int fgc_stream_check(FgcStream* stream, cudaError_t status, const char* call);
/* Starts the run so far. */
int fgc_stream_submit(FgcStream* stream);
int fgc_stream_finish(FgcStream* stream);
/* Before memory is freed. A graph's copy names an allocation, even if another gets the same address. */
void fgc_stream_forget_graphs(FgcStream* stream);

void fgc_stream_close(FgcStream* stream);
void fgc_stream_add(FgcStream* stream, FgcWork work, const int64_t* words, int64_t count);
/* Gives the place on the device at which the next piece of work will find the word. */
int64_t* fgc_stream_stage(FgcStream* stream, int64_t word);
/* These copy after all earlier work. The source of an upload may change as soon as it returns. A download is complete
 * once the stream has been finished. */
void fgc_stream_upload(FgcStream* stream, void* to, const void* from, int64_t bytes);
void fgc_stream_download(FgcStream* stream, void* to, const void* from, int64_t bytes);
/* `purpose` ends the message if there is no room. Without one, that is no trouble. */
void* fgc_stream_allocate(FgcStream* stream, int64_t bytes, const char* purpose);

#define FGC_CHECK(stream, function, ...) fgc_stream_check(stream, function(__VA_ARGS__), #function)

/* Addresses travel in words. */
#define FGC_ADDRESS(word) ((void*)(intptr_t)(word)) /* NOLINT(performance-no-int-to-ptr) */

#endif /* FGC_STREAM_H_ */
