/* What the simulator's parts share. One lock covers all of it, and is held while work runs. */
#ifndef FGC_MACHINE_H_
#define FGC_MACHINE_H_

#include <cuda_runtime_api.h>

#pragma GCC visibility push(hidden)

enum { SIM_WARP_LANES = 32, SIM_MOST_THREADS = 1024 };

/* Notes why a call or a kernel failed, for cudaGetErrorString. */
__attribute__((format(printf, 2, 3))) cudaError_t sim_fail(cudaError_t error, const char* format, ...);

/* memory.c. A device address is not one that the host can follow, so a missing copy crashes or is reported. */
cudaError_t sim_allocate(void** memory, size_t bytes);
cudaError_t sim_release(void* memory);
int sim_is_on_device(const void* address);
/* Where the bytes really are, or NULL if they are not all inside one allocation. A negative size takes the rest of it.
 * AddressSanitizer allows only what has been opened. */
uint8_t* sim_open(const void* address, int64_t bytes);
void sim_close_all(void);
/* Gives 1 the first time since then that a sector is read, or written, and later 0. It gives -1 if it is not open. */
int sim_touch_sector(const uint8_t* address, int writes);

/* threads.c. A kernel that overlaps the one before it must wait for that by itself. */
cudaError_t sim_run_grid(const SimKernel* kernel, const void* parameter, unsigned blocks, unsigned threads,
                         size_t shared_bytes, int overlaps);
/* Waits for the whole warp, and then runs the instruction once, on every lane's operands. */
void sim_with_warp(void (*instruction)(const void* const* lanes), const void* operands);
int sim_is_shared(const void* address, int bytes);
/* Whether a GPU would have it in registers. */
int sim_is_private(const void* address);

/* accesses.c. Forgets the thread's unfinished copies, and says whether it had any. */
int sim_drop_copies(void);

/* counts.c. It counts accesses only once its counts have been asked for. */
void sim_note_access(const void* place, const void* address, int bytes, int writes);
void sim_note_blocks(int64_t blocks);
void sim_note_multiply_adds(int64_t by_tensor_cores, int64_t by_library);
/* After all the lanes of a warp have come to the same point. */
void sim_count_requests(void);
/* Those since the last time. */
void sim_take_counts(struct FgcKernelCounts* counts);

/* streams.c. Takes a copy of the data. The work is done as late as it may be, so that a missing wait shows. */
cudaError_t sim_enqueue(cudaStream_t stream, cudaError_t (*work)(const void* data), const void* data, size_t bytes);
int sim_is_capturing(void);
/* Starts or ends a wait that only the host can end, as that of a collective whose peer will never come. */
void sim_set_stuck(cudaStream_t stream, int is_stuck);
int sim_is_stuck(cudaStream_t stream);

#pragma GCC visibility pop

#endif /* FGC_MACHINE_H_ */
