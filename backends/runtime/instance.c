/* An instance's threads and memory. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "backends/runtime/clocks.h"
#include "backends/runtime/fgc_runtime.h"
#include "backends/runtime/stack.h"
#include "backends/runtime/team.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

typedef struct Worker {
  _Alignas(FGC_SEPARATION) FgcThread thread; /* First, so that a service can find the rest. */
  FgcInstance* instance;
  pthread_t handle;
  int64_t* results;
  /* Every thread works out the same addresses for records, so none has to be told. */
  FgcFrame* chunk;
  int64_t chunk_used;
  jmp_buf exit_point; /* Of a call that this thread does not finish. */
  /* Only the leader uses these. */
  uint64_t callers_float_mode;
  int64_t next_stop_check; /* When to ask whether to stop. It is zero early in a call. */
} Worker;

struct FgcInstance {
  const FgcProgram* program; /* That its memory was laid out for. */
  const FgcProgram* running;
  const void* const* weights;
  FgcOptions options;
  Worker* workers; /* The first is the caller. */
  int64_t threads;
  int64_t forks; /* That had led to this process when its threads were started. */
  FgcStack stack;
  FgcTeam* team;
  FgcFrame* frames;
  FgcFrame* chunks; /* Slot 0 of each holds records. */
  int64_t bytes_held;
  int64_t* arguments;
  int exchanged;
  FgcKernelTime* times;
  int64_t last_mark;
};

static const int64_t kCacheLine = 64;
static const int64_t kHugePage = 2 << 20;

static int64_t forks_so_far;
static void count_fork(void) { ++forks_so_far; }
static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static int64_t round_up(int64_t bytes, int64_t multiple) { return (bytes + multiple - 1) / multiple * multiple; }

static FgcInstance* instance_of(FgcThread* thread) { return ((Worker*)thread)->instance; }

static void leave_call(FgcThread* thread) { longjmp(((Worker*)thread)->exit_point, 1); }

static void barrier(FgcThread* thread) {
  if (thread->count > 1 && !fgc_team_wait(instance_of(thread)->team, thread)) leave_call(thread);
}

static void replace_memory(FgcInstance* instance, FgcSlot* slot, double bytes) {
  const double roomy = 1.5 * (double)slot->capacity; /* So that a tensor which grows in a loop is seldom moved. */
  instance->bytes_held -= slot->capacity;
  free(slot->data);
  *slot = (FgcSlot){NULL, 0};
  const double room = (double)(instance->options.max_bytes - instance->bytes_held);
  if (bytes > room) return;
  const int64_t wanted = (int64_t)(roomy > bytes && roomy < room ? roomy : bytes);
  const int64_t alignment = wanted >= kHugePage ? kHugePage : kCacheLine;
  const int64_t capacity = round_up(wanted, alignment);
  slot->data = aligned_alloc(alignment, capacity);
  if (slot->data == NULL) return;
  if (alignment == kHugePage) madvise(slot->data, capacity, MADV_HUGEPAGE);
  slot->capacity = capacity;
  instance->bytes_held += capacity;
}

static int grow(FgcThread* thread, FgcSlot* slot, double bytes) {
  barrier(thread);
  if (thread->index == 0) replace_memory(instance_of(thread), slot, bytes);
  barrier(thread);
  return slot->data != NULL;
}

static FgcFrame* new_frame(const FgcProgram* program) {
  FgcFrame* frame = calloc(1, sizeof(FgcFrame) + program->slots * sizeof(FgcSlot));
  if (frame != NULL) frame->slots = (FgcSlot*)(frame + 1);
  return frame;
}

static void free_frames(const FgcProgram* program, FgcFrame* frame) {
  while (frame != NULL) {
    FgcFrame* next = frame->next;
    for (int64_t i = 0; i < program->slots; ++i) free(frame->slots[i].data);
    free(frame);
    frame = next;
  }
}

static FgcFrame* extend(FgcThread* thread, FgcFrame* frame) {
  if (frame->next != NULL) return frame->next;
  barrier(thread);
  if (thread->index == 0) frame->next = new_frame(instance_of(thread)->program);
  barrier(thread);
  return frame->next;
}

/* A bump allocator over chunks that are kept between calls. */
static char* allocate(FgcThread* thread, int64_t bytes) {
  static const int64_t kSmallestChunk = 1 << 16;
  Worker* worker = (Worker*)thread;
  bytes = round_up(bytes + 1, kCacheLine);
  if (worker->chunk_used + bytes > worker->chunk->slots[0].capacity) {
    FgcFrame* chunk = extend(thread, worker->chunk);
    if (chunk == NULL) return NULL;
    const int64_t wanted = bytes > kSmallestChunk ? bytes : kSmallestChunk;
    if (chunk->slots[0].capacity < wanted && !grow(thread, chunk->slots, (double)wanted)) return NULL;
    worker->chunk = chunk;
    worker->chunk_used = 0;
  }
  worker->chunk_used += bytes;
  return worker->chunk->slots[0].data + worker->chunk_used - bytes;
}

static void mark(FgcThread* thread, int64_t kernel) {
  FgcInstance* instance = instance_of(thread);
  barrier(thread);
  if (thread->index != 0) return;
  const int64_t now = exact_time();
  instance->times[kernel].launches += 1;
  instance->times[kernel].nanoseconds += now - instance->last_mark;
  instance->last_mark = now;
}

/* Denormal numbers are a hundred times slower, so they are flushed to zero inside a call. */
#if defined(__x86_64__)
static const uint64_t kFlushDenormals = 0x8040;
static uint64_t float_mode(void) { return _mm_getcsr(); }
static void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
#elif defined(__aarch64__)
static const uint64_t kFlushDenormals = 1 << 24;
static uint64_t float_mode(void) {
  uint64_t mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
static void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
static const uint64_t kFlushDenormals = 0;
static uint64_t float_mode(void) { return 0; }
static void set_float_mode(uint64_t mode) { (void)mode; }
#endif

/* The caller's functions get its own stack and its own mode of floats, as an interpreter needs. */
static int call_back(const Worker* leader, int (*function)(void*), void* argument) {
  const uint64_t mode = float_mode();
  set_float_mode(leader->callers_float_mode);
  const int answer = fgc_stack_run_outside(&leader->instance->stack, function, argument);
  set_float_mode(mode);
  return answer;
}

typedef struct Request {
  const FgcOptions* options;
  int64_t which;
  const int64_t* words;
} Request;

static int tell_listener(void* argument) {
  const Request* request = argument;
  request->options->listener(request->options->context, request->which, request->words);
  return 1;
}

static int ask_for_exchange(void* argument) {
  const Request* request = argument;
  return request->options->exchange(request->options->context, request->which, request->words);
}

static void print(FgcThread* thread, int64_t which, const int64_t* words) {
  Request request = {&instance_of(thread)->options, which, words};
  if (thread->index == 0 && request.options->listener != NULL) call_back((Worker*)thread, tell_listener, &request);
}

static int exchange(FgcThread* thread, int64_t which, const int64_t* words) {
  FgcInstance* instance = instance_of(thread);
  Request request = {&instance->options, which, words};
  barrier(thread);
  if (thread->index == 0) {
    instance->exchanged = request.options->exchange != NULL && call_back((Worker*)thread, ask_for_exchange, &request);
  }
  barrier(thread);
  return instance->exchanged;
}

static int is_told_to_stop(Worker* leader) {
  static const int64_t kNanosecondsBetweenChecks = 100000000;
  const FgcInstance* instance = leader->instance;
  if (leader->next_stop_check == 0) leader->next_stop_check = rough_time() + kNanosecondsBetweenChecks;
  if (rough_time() < leader->next_stop_check) return 0;
  const int stops = call_back(leader, instance->options.should_stop, instance->options.context);
  leader->next_stop_check = rough_time() + kNanosecondsBetweenChecks;
  /* If that forked, the child cannot finish the call without the workers. */
  return stops || instance->forks != forks_so_far;
}

/* The leader asks the caller whether to stop. If so, it dismisses the workers, who see that when they next check in. */
static void check_in(FgcThread* thread) {
  FgcInstance* instance = instance_of(thread);
  if (instance->options.should_stop == NULL) return;
  if (thread->index > 0) {
    if (atomic_load(&instance->team->is_dismissed)) barrier(thread);
  } else if (is_told_to_stop((Worker*)thread)) {
    if (instance->forks == forks_so_far) fgc_team_dismiss(instance->team, thread);
    leave_call(thread);
  }
}

static int64_t claim(FgcThread* thread, int64_t count) {
  FgcWorkQueue* queues = instance_of(thread)->team->queues;
  check_in(thread);
  if (count > 0) fgc_fill_queue(queues, thread->index, thread->count, count);
  return fgc_take_or_steal(queues, thread->index, thread->count);
}

static const FgcServices kServices = {barrier, grow, extend, allocate, mark, print, exchange, claim, check_in};

static int run(void* argument) {
  Worker* worker = argument;
  const FgcInstance* instance = worker->instance;
  worker->thread.weights = instance->weights;
  worker->thread.trips_left = instance->options.max_trips;
  worker->thread.depth_left = instance->options.max_depth;
  worker->chunk = instance->chunks;
  worker->chunk_used = 0;
  const int error = instance->running->entry(&worker->thread, instance->frames, instance->arguments, worker->results);
  barrier(&worker->thread);
  return error;
}

static int run_until_stopped(void* argument) {
  Worker* leader = argument;
  leader->next_stop_check = 0;
  if (setjmp(leader->exit_point) != 0) return FGC_STOPPED;
  return run(leader);
}

static void work_until_sent_away(Worker* worker) {
  if (setjmp(worker->exit_point) != 0) return;
  do {
    run(worker);
  } while (fgc_team_begin_call(worker->instance->team, &worker->thread));
}

static void* serve(void* argument) {
  Worker* worker = argument;
  set_float_mode(float_mode() | kFlushDenormals);
  while (fgc_team_join(worker->instance->team, &worker->thread)) work_until_sent_away(worker);
  return NULL;
}

/* Signals are for the caller's threads, but for those that the thread's own instruction raises. */
static sigset_t block_signals(void) {
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  const int synchronous[] = {SIGBUS, SIGFPE, SIGILL, SIGSEGV};
  for (size_t i = 0; i < sizeof synchronous / sizeof *synchronous; ++i) sigdelset(&blocked, synchronous[i]);
  pthread_sigmask(SIG_BLOCK, &blocked, &before);
  return before;
}

/* Goes on with fewer threads if the system refuses some. */
static void start_workers(FgcInstance* instance, int64_t wanted) {
  const sigset_t signals = block_signals();
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, instance->program->stack_bytes);
  for (; instance->threads < wanted; ++instance->threads) {
    Worker* worker = &instance->workers[instance->threads];
    *worker = (Worker){.thread = {.index = instance->threads,
                                  .count = 1,
                                  .services = &kServices,
                                  .rank = instance->options.rank,
                                  .gpu = instance->options.gpu,
                                  .times = instance->times},
                       .instance = instance};
    worker->results = aligned_alloc(FGC_SEPARATION, round_up(8 * instance->program->result_words + 1, FGC_SEPARATION));
    if (worker->results == NULL ||
        (instance->threads > 0 && pthread_create(&worker->handle, &attributes, serve, worker) != 0)) {
      free(worker->results);
      break;
    }
  }
  fgc_team_set_most(instance->team, instance->threads);
  pthread_attr_destroy(&attributes);
  pthread_sigmask(SIG_SETMASK, &signals, NULL);
}

/* The child of a fork has only the thread that made it. Returns how many there were. */
static int64_t forget_lost_workers(FgcInstance* instance) {
  const int64_t threads = instance->threads;
  if (instance->forks == forks_so_far || threads == 0) return threads;
  instance->forks = forks_so_far;
  fgc_team_reset(instance->team);
  while (instance->threads > 1) free(instance->workers[--instance->threads].results);
  instance->workers[0].thread.count = 1;
  return threads;
}

/* Tests and measurements may ask for just the count that they name, however many cores there are, or are free. */
static int takes_exact_count(const FgcOptions* options) {
  const char* setting = getenv("FGC_EXACT_THREADS");
  return options->threads > 0 && setting != NULL && strcmp(setting, "1") == 0;
}

static int64_t count_threads(const FgcProgram* program, const FgcOptions* options) {
  if (!program->threaded || options->threads == 1) return 1;
  if (takes_exact_count(options)) return options->threads;
  const int64_t cores = fgc_available_threads();
  return options->threads > 0 && options->threads < cores ? options->threads : cores;
}

FgcInstance* fgc_create(const FgcProgram* program, const void* const* weights, const FgcOptions* options) {
  FgcInstance* instance = program->abi_version == FGC_ABI_VERSION ? calloc(1, sizeof(FgcInstance)) : NULL;
  if (instance == NULL) return NULL;
  const int64_t threads = count_threads(program, options);
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  instance->forks = forks_so_far;
  instance->program = program;
  fgc_switch_program(instance, program, weights);
  instance->options = *options;
  instance->workers = aligned_alloc(FGC_SEPARATION, threads * sizeof(Worker));
  instance->team = fgc_team_create(threads, !takes_exact_count(options));
  instance->frames = new_frame(program);
  instance->chunks = new_frame(program);
  instance->times = calloc(program->kernels + 1, sizeof(FgcKernelTime));
  if (instance->workers && instance->team && instance->frames && instance->chunks && instance->times &&
      fgc_stack_init(&instance->stack, program->stack_bytes)) {
    start_workers(instance, threads);
  }
  if (instance->threads > 0) return instance;
  fgc_destroy(instance);
  return NULL;
}

void fgc_destroy(FgcInstance* instance) {
  forget_lost_workers(instance);
  FgcDeviceLink* device = instance->threads > 0 ? instance->workers[0].thread.device : NULL;
  if (device != NULL) device->close(device);
  if (instance->threads > 0) fgc_team_end(instance->team, &instance->workers[0].thread);
  for (int64_t i = 0; i < instance->threads; ++i) {
    if (i > 0) pthread_join(instance->workers[i].handle, NULL);
    free(instance->workers[i].results);
  }
  if (instance->team != NULL) fgc_team_destroy(instance->team);
  free_frames(instance->program, instance->frames);
  free_frames(instance->program, instance->chunks);
  fgc_stack_destroy(&instance->stack);
  free(instance->times);
  free(instance->workers);
  free(instance);
}

void fgc_switch_program(FgcInstance* instance, const FgcProgram* program, const void* const* weights) {
  instance->running = program;
  instance->weights = weights;
}

int fgc_call(FgcInstance* instance, int64_t* arguments) {
  if (instance->forks != forks_so_far) start_workers(instance, forget_lost_workers(instance));
  instance->arguments = arguments;
  if (instance->program->kernels > 0) instance->last_mark = exact_time();
  Worker* leader = &instance->workers[0];
  if (instance->threads > 1) fgc_team_begin_call(instance->team, &leader->thread);
  leader->callers_float_mode = float_mode();
  set_float_mode(leader->callers_float_mode | kFlushDenormals);
  const int error =
      fgc_stack_run(&instance->stack, instance->options.should_stop != NULL ? run_until_stopped : run, leader);
  set_float_mode(leader->callers_float_mode);
  return error;
}

int fgc_call_each(FgcInstance* instance, int64_t* count, int64_t* arguments, int64_t words, int64_t* results,
                  const volatile int* stop) {
  const int64_t wanted = *count;
  for (*count = 0; *count < wanted && !*stop; ++*count) {
    const int error = fgc_call(instance, arguments + *count * words);
    if (error != 0) return error;
    for (int64_t i = 0; i < instance->program->result_words; ++i) *results++ = instance->workers[0].results[i];
  }
  return 0;
}

void fgc_keep_state(FgcInstance* instance) { instance->workers[0].thread.keeps_state = 1; }

int fgc_recall_state(FgcInstance* instance, const void* elements) {
  FgcDeviceLink* device = instance->workers[0].thread.device;
  return device != NULL ? device->recall(device, elements) : 0;
}

const char* fgc_trouble(const FgcInstance* instance) {
  const FgcDeviceLink* device = instance->workers[0].thread.device;
  return device != NULL ? device->trouble : "there is not enough memory";
}

const int64_t* fgc_results(const FgcInstance* instance) { return instance->workers[0].results; }
const int64_t* fgc_fault_details(const FgcInstance* instance) { return instance->workers[0].thread.details; }
FgcKernelTime* fgc_kernel_times(FgcInstance* instance) { return instance->times; }
