/* The API of a package, over the runtime and the generated description. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/package/support/checksum.h"
#include "backends/package/support/description.h"
#include "compiler/base/allowance.h"
#include "compiler/schedule/processor.h"

struct FgcModel {
  const FgcDescription* description;
  _Atomic int64_t users;
  const char* weights;
  int owns_weights;
  int64_t cpu;
};

/* What one signature needs in order to be called. */
typedef struct Runner {
  const void** weights;
  FgcInstance* runtime;
} Runner;

struct FgcModelInstance {
  FgcModel* model;
  FgcSettings settings;
  Runner* runners;
  void** state;
  int64_t* arguments;
};

static const FgcDescription* const kPackage = &fgc_model_description;
static const char* const kDTypeNames[FGC_DTYPES] = {"bool", "i8",  "i16", "i32",  "i64", "u8", "u16",
                                                    "u32",  "u64", "f16", "bf16", "f32", "f64"};

/* Adds to the message, as far as there is room. */
__attribute__((format(printf, 2, 3))) static void say(FgcError* error, const char* format, ...) {
  if (error == NULL) return;
  const size_t used = strlen(error->message);
  va_list values;
  va_start(values, format);
  (void)vsnprintf(error->message + used, sizeof error->message - used, format, values);
  va_end(values);
}

static int fail(FgcError* error, const char* code, const char* message) {
  if (error == NULL) return 1;
  *error = (FgcError){"", ""};
  (void)snprintf(error->code, sizeof error->code, "%s", code);
  say(error, "%s", message);
  return 1;
}

static int out_of_memory(FgcError* error) { return fail(error, "E0604", "there is not enough memory"); }

static int choose_cpu(int64_t* chosen, FgcError* error) {
  const char* wanted = getenv("FGC_CPU");
  if (wanted != NULL && *wanted == '\0') wanted = NULL;
  for (*chosen = 0; *chosen < kPackage->cpu_count; ++*chosen) {
    const char* cpu = kPackage->cpus[*chosen];
    if (fgc_processor_runs(cpu) && (wanted == NULL || strcmp(wanted, cpu) == 0)) return 0;
  }
  fail(error, "E0009", "the package has code for");
  for (int64_t i = 0; i < kPackage->cpu_count; ++i) say(error, "%s %s", i > 0 ? "," : "", kPackage->cpus[i]);
  if (wanted == NULL) say(error, ", which this processor cannot run; compile it without --cpu");
  if (wanted != NULL) say(error, ", and FGC_CPU asks for %s, which it or this processor lacks", wanted);
  return 1;
}

/* It reads only the header of the weights. */
static int check_header(const char* weights, size_t bytes, FgcError* error) {
  const int has_header = weights != NULL && bytes >= FGC_HEADER_BYTES;
  if (has_header && memcmp(weights, kPackage->weights_header, FGC_MARK_BYTES) != 0) {
    return fail(error, "E0002", "this is not the weights file of a package");
  }
  if (has_header && memcmp(weights, kPackage->weights_header, FGC_HEADER_BYTES) != 0) {
    return fail(error, "E0605",
                "the weights belong to another package; use those that were compiled with this library");
  }
  if (has_header && (int64_t)bytes == kPackage->weights_bytes) return 0;
  fail(error, "E0002",
       (int64_t)bytes < kPackage->weights_bytes ? "the weights are cut short" : "the weights are damaged");
  say(error, ": there are %zu bytes, and should be %lld; copy them again", bytes, (long long)kPackage->weights_bytes);
  return 1;
}

static int check_weights(const char* weights, size_t bytes, FgcError* error) {
  if (check_header(weights, bytes, error)) return 1;
  if (xxh64(weights, bytes) == kPackage->weights_checksum) return 0;
  return fail(error, "E0002", "the weights are damaged: they do not match their checksum; copy them again");
}

FgcModel* fgc_model_open_memory(const void* weights, size_t bytes, FgcError* error) {
  int64_t cpu = 0;
  if (check_weights(weights, bytes, error) || choose_cpu(&cpu, error)) return NULL;
  FgcModel* model = malloc(sizeof(FgcModel));
  if (model == NULL) {
    out_of_memory(error);
    return NULL;
  }
  *model = (FgcModel){kPackage, 1, weights, 0, cpu};
  return model;
}

static FgcModel* cannot_read(const char* path, FgcError* error) {
  const int cause = errno;
  fail(error, "E0001", "cannot read the weights");
  say(error, " in %s: %s", path, strerror(cause));
  return NULL;
}

/* Gives how many bytes there were, or -1. */
static int64_t read_start(int file, char* to, int64_t bytes) {
  int64_t done = 0;
  while (done < bytes) {
    const ssize_t count = pread(file, to + done, bytes - done, done);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return -1;
    if (count > 0) done += count;
  }
  return done;
}

/* A mapping would be quicker, but would show whatever is written to the file after it has been verified. */
static FgcModel* open_copy(int file, const char* path, FgcError* error) {
  struct stat facts;
  char header[FGC_HEADER_BYTES] = {0};
  if (fstat(file, &facts) != 0 || read_start(file, header, sizeof header) < 0) return cannot_read(path, error);
  if (check_header(header, facts.st_size, error)) return NULL;
  char* weights = mmap(NULL, facts.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (weights == MAP_FAILED) {
    out_of_memory(error);
    return NULL;
  }
  madvise(weights, facts.st_size, MADV_HUGEPAGE); /* Large pages fill three times as fast. */
  const int64_t bytes = read_start(file, weights, facts.st_size);
  FgcModel* model = bytes >= 0 ? fgc_model_open_memory(weights, bytes, error) : cannot_read(path, error);
  if (model == NULL) {
    munmap(weights, facts.st_size);
    return NULL;
  }
  mprotect(weights, facts.st_size, PROT_READ);
  model->owns_weights = 1;
  return model;
}

FgcModel* fgc_model_open(const char* weights_path, FgcError* error) {
  const char* path = weights_path != NULL ? weights_path : "";
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return cannot_read(path, error);
  FgcModel* model = open_copy(file, path, error);
  close(file);
  return model;
}

void fgc_model_close(FgcModel* model) {
  if (model == NULL || atomic_fetch_sub(&model->users, 1) > 1) return;
  if (model->owns_weights) munmap((void*)model->weights, model->description->weights_bytes);
  free(model);
}

const char* fgc_model_cpu(const FgcModel* model) { return model != NULL ? model->description->cpus[model->cpu] : NULL; }

static int is_ours(const FgcModelInstance* instance) {
  return instance != NULL && instance->model->description == kPackage;
}

static size_t state_bytes(int which) {
  const FgcPort* port = &fgc_model_api()->state_ports[which];
  return fgc_tensor_bytes(port->dtype, port->rank, port->shape);
}

/* A signature gets its threads when it is first called. */
static int start_runner(FgcModelInstance* instance, int64_t which, FgcError* error) {
  static const int64_t kDefaultIterations = 100000000;
  static const int64_t kDeepestCalls = 100000;
  const FgcSignature* signature = &kPackage->signatures[which];
  Runner* runner = &instance->runners[which];
  if (runner->runtime != NULL) return 0;
  if (runner->weights == NULL) runner->weights = (const void**)calloc(signature->weight_count + 1, sizeof(void*));
  if (runner->weights == NULL) return out_of_memory(error);
  for (int64_t i = 0; i < signature->weight_count; ++i) {
    runner->weights[i] = instance->model->weights + signature->weight_offsets[i];
  }
  const FgcOptions options = {
      .threads = instance->settings.threads,
      .max_trips = instance->settings.max_trips > 0 ? instance->settings.max_trips : kDefaultIterations,
      .max_depth = kDeepestCalls,
      .max_bytes = fgc_allowed_bytes("") / 2,
      .context = instance->settings.context,
      .should_stop = instance->settings.should_stop,
      .gpu = instance->settings.gpu};
  instance->settings.max_trips = options.max_trips;
  runner->runtime = fgc_create(signature->code[instance->model->cpu].program, runner->weights, &options);
  if (runner->runtime == NULL) return out_of_memory(error);
  if (kPackage->signature_count == 1) fgc_keep_state(runner->runtime);
  return 0;
}

FgcModelInstance* fgc_model_create(FgcModel* model, const FgcSettings* settings, FgcError* error) {
  enum { kMostThreads = 1024, kLine = 64 };
  const FgcSettings chosen = settings != NULL ? *settings : (FgcSettings){0};
  if (model == NULL || model->description != kPackage || chosen.threads < 0 || chosen.threads > kMostThreads) {
    fail(error, "E0007", "an instance needs a model of the same package, and from 0 to 1024 threads");
    return NULL;
  }
  const int state_count = fgc_model_api()->state_count;
  FgcModelInstance* instance = malloc(sizeof(FgcModelInstance));
  int complete = instance != NULL;
  if (complete) {
    atomic_fetch_add(&model->users, 1);
    *instance = (FgcModelInstance){model, chosen, calloc(kPackage->signature_count, sizeof(Runner)),
                                   (void**)calloc(state_count + 1, sizeof(void*)),
                                   calloc(kPackage->argument_words + 1, sizeof(int64_t))};
    complete = instance->runners != NULL && instance->state != NULL && instance->arguments != NULL;
  }
  for (int i = 0; complete && i < state_count; ++i) {
    instance->state[i] = aligned_alloc(kLine, (state_bytes(i) / kLine + 1) * kLine);
    complete = instance->state[i] != NULL;
  }
  if (complete && (kPackage->signature_count > 1 || start_runner(instance, 0, error) == 0)) {
    fgc_model_reset(instance);
    return instance;
  }
  out_of_memory(error);
  fgc_model_destroy(instance);
  return NULL;
}

void fgc_model_destroy(FgcModelInstance* instance) {
  if (!is_ours(instance)) return;
  for (int64_t i = 0; instance->runners != NULL && i < kPackage->signature_count; ++i) {
    if (instance->runners[i].runtime != NULL) fgc_destroy(instance->runners[i].runtime);
    free((void*)instance->runners[i].weights);
  }
  for (int i = 0; instance->state != NULL && i < fgc_model_api()->state_count; ++i) free(instance->state[i]);
  fgc_model_close(instance->model);
  free(instance->runners);
  free((void*)instance->state);
  free(instance->arguments);
  free(instance);
}

void* fgc_model_state(FgcModelInstance* instance, int which) {
  if (!is_ours(instance) || which < 0 || which >= fgc_model_api()->state_count) return NULL;
  FgcInstance* runtime = instance->runners[0].runtime;
  return runtime == NULL || fgc_recall_state(runtime, instance->state[which]) == 0 ? instance->state[which] : NULL;
}

void fgc_model_reset(FgcModelInstance* instance) {
  if (!is_ours(instance)) return;
  for (int i = 0; i < fgc_model_api()->state_count; ++i) {
    fgc_model_state(instance, i); /* So that a GPU takes it anew. */
    memcpy(instance->state[i], instance->model->weights + kPackage->state_offsets[i], state_bytes(i));
  }
  if (kPackage->generator >= 0) {
    memcpy(instance->state[kPackage->generator], &instance->settings.seed, sizeof(uint64_t));
  }
}

static void say_type(FgcError* error, int32_t dtype, int32_t rank, const int64_t* shape) {
  say(error, "%s[%s", dtype >= 0 && dtype < FGC_DTYPES ? kDTypeNames[dtype] : "?", rank < 0 ? "*" : "");
  for (int32_t axis = 0; axis < rank; ++axis) {
    if (axis > 0) say(error, ", ");
    if (shape[axis] < 0) {
      say(error, "?");
    } else {
      say(error, "%lld", (long long)shape[axis]);
    }
  }
  say(error, "]");
}

/* The tensor is the caller's and may be nonsense, so its shape is checked before it is compared with the port's. */
static int check_input(const FgcPort* port, const FgcTensor* given, FgcError* error) {
  enum { kMostAxes = 32 };
  static const double kMostElements = 0x1p40;
  int sound = given->rank >= 0 && given->rank <= kMostAxes && (given->rank == 0 || given->shape != NULL);
  int fits = port->rank < 0 || port->rank == given->rank;
  double elements = 1;
  for (int32_t axis = 0; sound && axis < given->rank; ++axis) {
    elements *= (double)given->shape[axis];
    sound = given->shape[axis] >= 0 && (double)given->shape[axis] <= kMostElements && elements <= kMostElements;
    fits = fits && (port->rank < 0 || port->shape[axis] < 0 || port->shape[axis] == given->shape[axis]);
  }
  sound = sound && (given->data != NULL || elements == 0);
  if (sound && fits && given->dtype == port->dtype) return 0;
  fail(error, sound && given->dtype != port->dtype ? "E0603" : "E0602", "");
  say(error, "input `%s` %s", port->name, sound ? "is " : "has no data or an impossible shape");
  if (sound) say_type(error, given->dtype, given->rank, given->shape);
  say(error, ", but the model takes ");
  say_type(error, port->dtype, port->rank, port->shape);
  return 1;
}

static int64_t find_signature(const FgcTensor* inputs, int count) {
  for (int64_t which = 0; which < kPackage->signature_count; ++which) {
    int same = 0;
    while (same < count && kPackage->signatures[which].inputs[same].rank == inputs[same].rank) ++same;
    if (same == count) return which;
  }
  return -1;
}

/* Lays the inputs and the state out as words, as fgc_runtime.h describes. */
static void write_arguments(FgcModelInstance* instance, const FgcTensor* inputs) {
  const FgcApi* api = fgc_model_api();
  int64_t* word = instance->arguments;
  for (const FgcTensor* input = inputs; input != inputs + api->input_count; ++input) {
    *word = (intptr_t)input->data;
    if (input->rank == 0) memcpy(word, input->data, fgc_tensor_bytes(input->dtype, 0, NULL));
    for (int32_t axis = 0; axis < input->rank; ++axis) word[1 + axis] = input->shape[axis];
    word += 1 + input->rank;
  }
  for (int i = 0; i < api->state_count; ++i) {
    *word++ = (intptr_t)instance->state[i];
    *word++ = (int64_t)fgc_tensor_bytes(FGC_U8, api->state_ports[i].rank, api->state_ports[i].shape);
  }
}

/* A result whose rank varies comes as a word that says which rank it has, and then a slot for each possible one. */
static void read_results(const FgcSignature* signature, const int64_t* word, FgcTensor* results, int count) {
  const FgcPort* slot = signature->slots;
  for (int i = 0; i < count; ++i) {
    const int64_t ranks = signature->ranks_of_results[i];
    const int64_t chosen = ranks > 1 ? *word++ : 0;
    slot += ranks > 1;
    for (int64_t option = 0; option < ranks; ++option) {
      if (option == chosen) {
        results[i] = (FgcTensor){slot->dtype, slot->rank, word + 1, word};
        if (slot->rank > 0) memcpy((void*)&results[i].data, word, sizeof(void*));
      }
      word += 1 + slot->rank;
      ++slot;
    }
  }
}

/* Fills in the message, in which $0, $1 and $2 stand for the details and $$ for a dollar sign. */
static int report(const FgcErrorText* reason, const int64_t* details, FgcError* error) {
  fail(error, reason->code, "");
  for (const char* next = reason->message; *next != '\0'; ++next) {
    const int is_detail = next[0] == '$' && next[1] >= '0' && next[1] < '0' + FGC_FAULT_DETAILS;
    next += is_detail || (next[0] == '$' && next[1] == '$');
    if (is_detail) {
      say(error, "%lld", (long long)details[*next - '0']);
    } else {
      say(error, "%c", *next);
    }
  }
  return 1;
}

int fgc_model_call(FgcModelInstance* instance, const FgcTensor* inputs, int input_count, FgcTensor* results,
                   int result_count, FgcError* error) {
  const FgcApi* api = fgc_model_api();
  if (!is_ours(instance)) return fail(error, "E0007", "a call needs an instance of the same package");
  if (input_count != api->input_count || result_count != api->result_count || (input_count > 0 && inputs == NULL) ||
      (result_count > 0 && results == NULL)) {
    fail(error, "E0601", "");
    say(error, "the model takes %d inputs and gives %d results", api->input_count, api->result_count);
    return 1;
  }
  for (int i = 0; i < input_count; ++i) {
    if (check_input(&api->inputs[i], &inputs[i], error)) return 1;
  }
  const int64_t which = find_signature(inputs, input_count);
  if (which < 0) {
    return fail(error, "E0402",
                "the package has no code for inputs of these ranks; give them to `fgc compile` with --input");
  }
  if (start_runner(instance, which, error)) return 1;

  const FgcSignature* signature = &kPackage->signatures[which];
  FgcInstance* runtime = instance->runners[which].runtime;
  write_arguments(instance, inputs);
  const int status = fgc_call(runtime, instance->arguments);
  if (status == 0) {
    read_results(signature, fgc_results(runtime), results, result_count);
    return 0;
  }
  if (status == FGC_STOPPED) return fail(error, "E0504", "the call was stopped before it had finished");
  if (status == FGC_DEVICE_FAULT) return fail(error, "E0010", fgc_trouble(runtime));
  const FgcErrorText* reason = &signature->code[instance->model->cpu].errors[status - 1];
  return report(reason, strcmp(reason->code, "E0504") == 0 ? &instance->settings.max_trips : fgc_fault_details(runtime),
                error);
}
