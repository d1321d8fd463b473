/* Runs the libraries that `fgc jit` compiles, any number of them on one team of threads and in one working memory.
 * fgc/library.py lays out their words. */
#include "tools/python/interruption.h"
/* Python.h must come before the system's headers. */
#include <dlfcn.h>

#include "backends/runtime/fgc_runtime.h"
#include "compiler/base/allowance.h"

typedef struct Library {
  PyObject base;
  void* handle;
  const FgcProgram* program;
} Library;

typedef struct Team {
  FgcProgram needs; /* The most that any of its programs has had. */
  FgcInstance* instance;
} Team;

typedef struct Runner {
  PyObject base;
  long long threads;
  long long max_trips;
  Team teams[2]; /* For the programs that one thread must run, and for the rest. */
  /* Of the present call. The host is NULL between calls. */
  PyObject* host;
  int writes_weights;
  Interruption interruption;
} Runner;

static PyObject* new_library(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  const char* path = NULL;
  if (!PyArg_ParseTuple(arguments, "s", &path)) return NULL;
  Library* self = (Library*)PyType_GenericNew(type, arguments, keywords);
  if (self == NULL) return NULL;
  self->handle = open_library(path);
  self->program = self->handle != NULL ? dlsym(self->handle, "fgc_program") : NULL;
  if (self->program != NULL) return &self->base;
  PyErr_SetString(PyExc_OSError, dlerror());
  Py_DecRef(&self->base);
  return NULL;
}

static void destroy_library(PyObject* object) {
  Library* self = (Library*)object;
  if (self->handle != NULL) dlclose(self->handle);
  free_object(object);
}

static PyObject* new_runner(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  Runner* self = (Runner*)PyType_GenericNew(type, arguments, keywords);
  if (self == NULL || PyArg_ParseTuple(arguments, "LL", &self->threads, &self->max_trips)) return (PyObject*)self;
  Py_DecRef(&self->base);
  return NULL;
}

static void destroy_runner(PyObject* object) {
  Runner* self = (Runner*)object;
  /* The child of a fork may have lost a call, which could have been anywhere. */
  for (int i = 0; i < 2 && self->host == NULL; ++i) {
    if (self->teams[i].instance != NULL) fgc_destroy(self->teams[i].instance);
  }
  free_object(object);
}

static int ask_host(Runner* self, const char* method, int64_t which, const int64_t* words) {
  PyEval_RestoreThread(self->interruption.caller);
  PyObject* answer = PyObject_CallMethod(self->host, method, "LN", (long long)which, PyLong_FromVoidPtr((void*)words));
  if (answer == NULL) postpone_exception(&self->interruption);
  Py_DecRef(answer);
  PyEval_SaveThread();
  return answer != NULL;
}

static void print(void* context, int64_t which, const int64_t* words) { ask_host(context, "print", which, words); }

static int exchange(void* context, int64_t which, const int64_t* words) {
  return ask_host(context, "exchange", which, words);
}

static int should_stop(void* context) {
  Runner* self = context;
  if (!handles_signals()) return 0;
  PyEval_RestoreThread(self->interruption.caller);
  const int stops = is_interrupted(&self->interruption, self->writes_weights);
  PyEval_SaveThread();
  return stops;
}

static int raise_to(int64_t* most, int64_t needed) {
  if (needed <= *most) return 0;
  *most = needed;
  return 1;
}

/* A program that needs more than any before it gets new threads, which then serve the others too. */
static FgcInstance* instance_for(Runner* self, const FgcProgram* program) {
  static const int64_t kDeepestCalls = 100000;
  Team* team = &self->teams[program->threaded != 0];
  FgcProgram needs = team->instance != NULL ? team->needs : *program;
  const int growths = raise_to(&needs.slots, program->slots) + raise_to(&needs.result_words, program->result_words) +
                      raise_to(&needs.stack_bytes, program->stack_bytes);
  if (team->instance != NULL && growths == 0) return team->instance;
  if (team->instance != NULL) fgc_destroy(team->instance);
  const FgcOptions options = {.threads = self->threads,
                              .max_trips = self->max_trips,
                              .max_depth = kDeepestCalls,
                              .max_bytes = fgc_allowed_bytes("") / 2,
                              .listener = print,
                              .context = self,
                              .exchange = exchange,
                              .should_stop = should_stop};
  team->needs = needs;
  team->instance = fgc_create(&team->needs, NULL, &options);
  return team->instance;
}

static PyObject* call_on(Runner* self, const FgcProgram* program, const void* const* weights, int64_t* words) {
  FgcInstance* instance = instance_for(self, program);
  if (instance == NULL) return PyErr_NoMemory();
  fgc_switch_program(instance, program, weights);
  self->interruption.caller = PyEval_SaveThread();
  const int status = fgc_call(instance, words);
  PyEval_RestoreThread(self->interruption.caller);
  if (raise_postponed(&self->interruption) || PyErr_Occurred()) return NULL;
  const int64_t* answer = status == 0 ? fgc_results(instance) : fgc_fault_details(instance);
  return Py_BuildValue("iN", status, PyLong_FromVoidPtr((void*)answer));
}

static PyObject* call(PyObject* object, PyObject* arguments) {
  Runner* self = (Runner*)object;
  if (self->host != NULL) {
    return PyErr_Format(PyExc_RuntimeError, "a signal's handler cannot call jitted code while it interrupts some");
  }
  Library* library = NULL;
  Py_buffer weights;
  Py_buffer words;
  PyObject* host = NULL;
  if (!PyArg_ParseTuple(arguments, "Oy*w*pO", &library, &weights, &words, &self->writes_weights, &host)) return NULL;
  self->host = host;
  PyObject* outcome = call_on(self, library->program, (const void* const*)weights.buf, words.buf);
  self->host = NULL;
  PyBuffer_Release(&weights);
  PyBuffer_Release(&words);
  return outcome;
}

static PyType_Slot library_slots[] = {
    {Py_tp_new, (void*)new_library}, {Py_tp_dealloc, (void*)destroy_library}, {0, NULL}};
PyType_Spec library_type = {"fgc._native.Library", sizeof(Library), 0, Py_TPFLAGS_DEFAULT, library_slots};

static PyMethodDef runner_methods[] = {{"call", call, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyType_Slot runner_slots[] = {
    {Py_tp_new, (void*)new_runner}, {Py_tp_dealloc, (void*)destroy_runner}, {Py_tp_methods, runner_methods}, {0, NULL}};
PyType_Spec runner_type = {"fgc._native.Runner", sizeof(Runner), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                           runner_slots};
