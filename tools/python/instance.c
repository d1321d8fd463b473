/* Calls a package from Python, at a microsecond or so a call. fgc/program.py has the slow paths. */
#include "tools/python/interruption.h"
/* Python.h must come before the system's headers. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "backends/package/support/fgc_api.h"

typedef struct Instance {
  PyObject base;
  void* library;
  const FgcApi* api;
  FgcModel* model;
  FgcSettings settings;
  FgcModelInstance* instance;
  PyThread_type_lock lock;
  unsigned long holder; /* The thread that has the lock, or zero. */
  int64_t forks;        /* That had led to the process which made the lock. */
  Interruption interruption;
  char* is_torn; /* For each weight that the model writes: a call that never finished may have half updated it. */
  int torn_count;
  PyObject* dtypes; /* NumPy's, in the order of fgc_api.h. */
  PyObject* empty;  /* numpy.empty */
  PyObject* dtype_name;
} Instance;

/* Raises what the subclass makes of the error. */
static PyObject* raise_error(Instance* self, const char* code, const char* message) {
  PyObject* text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
  PyObject* none = text != NULL ? PyObject_CallMethod(&self->base, "_fail", "sN", code, text) : NULL;
  Py_XDECREF(none);
  return NULL;
}

static int is_open(Instance* self) {
  if (self->instance == NULL) PyErr_SetString(PyExc_ValueError, "the program is not open");
  return self->instance != NULL;
}

/* Any state of the random generator is as good as another, so it does not count. */
static int is_weight(const Instance* self, int which) {
  return strcmp(self->api->state_ports[which].name, "<random>") != 0;
}

static int writes_weights(const Instance* self) {
  for (int i = 0; i < self->api->state_count; ++i) {
    if (is_weight(self, i)) return 1;
  }
  return 0;
}

static void set_torn(Instance* self, int which, int is_torn) {
  self->torn_count += is_torn - self->is_torn[which];
  self->is_torn[which] = (char)is_torn;
}

static void tear_weights(Instance* self) {
  for (int i = 0; i < self->api->state_count; ++i) set_torn(self, i, is_weight(self, i));
}

static PyObject* refuse_torn_weights(Instance* self) {
  return raise_error(self, "E0007",
                     "a call was cut short, by a signal or a fork, and may have left the weights half updated; "
                     "reset them, or set all of them again");
}

static int should_stop(void* context) {
  Instance* self = context;
  if (!handles_signals()) return 0;
  PyEval_RestoreThread(self->interruption.caller);
  const int64_t forks = forks_so_far;
  const int stops = is_interrupted(&self->interruption, writes_weights(self));
  if (stops || forks != forks_so_far) tear_weights(self);
  PyEval_SaveThread();
  return stops;
}

/* Whether this is the child of a fork that was made during a call, whose thread the child does not have. */
static int has_lost_call(const Instance* self) { return self->forks != forks_so_far && self->holder != 0; }

/* The lost call may have been anywhere, so its instance can be neither used nor freed. */
static int recover_from_fork(Instance* self) {
  if (has_lost_call(self)) {
    FgcError error;
    FgcModelInstance* fresh = self->api->create(self->model, &self->settings, &error);
    if (fresh == NULL) {
      raise_error(self, error.code, error.message);
      return 0;
    }
    self->instance = fresh;
    self->holder = 0;
    self->interruption = (Interruption){NULL, NULL, NULL, NULL};
    tear_weights(self);
  }
  PyThread_type_lock lock = PyThread_allocate_lock();
  if (lock == NULL) {
    PyErr_NoMemory();
    return 0;
  }
  PyThread_free_lock(self->lock);
  self->lock = lock;
  self->forks = forks_so_far;
  return 1;
}

static int wait_for_lock(Instance* self) {
  static const PY_TIMEOUT_T kMicrosecondsBetweenChecks = 100000;
  PyThreadState* thread = PyEval_SaveThread();
  const PyLockStatus status = PyThread_acquire_lock_timed(self->lock, kMicrosecondsBetweenChecks, 0);
  PyEval_RestoreThread(thread);
  return status == PY_LOCK_ACQUIRED;
}

/* Returns zero if it has raised an exception. */
static int take_lock(Instance* self) {
  const unsigned long thread = PyThread_get_thread_ident();
  do {
    if (self->forks != forks_so_far && !recover_from_fork(self)) return 0;
    if (self->holder == thread) {
      PyErr_SetString(PyExc_RuntimeError, "a signal's handler cannot use the program whose call it has interrupted");
      return 0;
    }
    if (PyThread_acquire_lock(self->lock, NOWAIT_LOCK) || wait_for_lock(self)) {
      self->holder = thread;
      return 1;
    }
  } while (PyErr_CheckSignals() == 0);
  return 0;
}

static void release_lock(Instance* self) {
  if (self->holder == 0) return; /* A handler forked, and the child has replaced the lock. */
  self->holder = 0;
  PyThread_release_lock(self->lock);
}

static PyObject* open_package(PyObject* object, PyObject* arguments) {
  Instance* self = (Instance*)object;
  const char* path = NULL;
  const char* symbol = NULL;
  Py_buffer weights; /* The subclass keeps them for as long as it lasts. */
  long long threads = 0;
  long long max_trips = 0;
  unsigned long long seed = 0;
  if (self->lock != NULL) return PyErr_Format(PyExc_ValueError, "the program is open already");
  if (!PyArg_ParseTuple(arguments, "yyy*LLKO!O", &path, &symbol, &weights, &threads, &max_trips, &seed, &PyTuple_Type,
                        &self->dtypes, &self->empty)) {
    self->dtypes = self->empty = NULL;
    return NULL;
  }
  const void* weights_start = weights.buf;
  const size_t weights_bytes = weights.len;
  PyBuffer_Release(&weights);
  Py_IncRef(self->dtypes);
  Py_IncRef(self->empty);
  self->dtype_name = PyUnicode_InternFromString("dtype");
  self->lock = PyThread_allocate_lock();
  self->forks = forks_so_far;
  if (self->dtype_name == NULL || self->lock == NULL) return PyErr_NoMemory();
  self->library = open_library(path);
  const FgcApi* (*api)(void) = self->library != NULL ? (const FgcApi* (*)(void))dlsym(self->library, symbol) : NULL;
  if (api == NULL) return raise_error(self, "E0001", dlerror());
  self->api = api();
  self->is_torn = calloc(self->api->state_count + 1, 1);
  if (self->is_torn == NULL) return PyErr_NoMemory();
  self->settings = (FgcSettings){threads, max_trips, seed, should_stop, self};
  FgcError error;
  self->model = self->api->open_memory(weights_start, weights_bytes, &error);
  if (self->model != NULL) self->instance = self->api->create(self->model, &self->settings, &error);
  return self->instance != NULL ? Py_BuildValue("") : raise_error(self, error.code, error.message);
}

static void destroy(PyObject* object) {
  Instance* self = (Instance*)object;
  if (self->instance != NULL && !has_lost_call(self)) self->api->destroy(self->instance);
  if (self->model != NULL) self->api->close(self->model);
  free(self->is_torn);
  if (self->library != NULL) dlclose(self->library);
  if (self->lock != NULL) PyThread_free_lock(self->lock);
  Py_DecRef(self->dtypes);
  Py_DecRef(self->empty);
  Py_DecRef(self->dtype_name);
  free_object(object);
}

static PyObject* copy_to_array(Instance* self, const FgcTensor* tensor) {
  PyObject* shape = PyTuple_New(tensor->rank);
  if (shape == NULL) return NULL;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) {
    PyTuple_SetItem(shape, axis, PyLong_FromLongLong(tensor->shape[axis]));
  }
  PyObject* array =
      PyObject_CallFunctionObjArgs(self->empty, shape, PyTuple_GetItem(self->dtypes, tensor->dtype), NULL);
  Py_DecRef(shape);
  Py_buffer buffer;
  if (array == NULL || PyObject_GetBuffer(array, &buffer, PyBUF_WRITABLE) != 0) {
    Py_DecRef(array);
    return NULL;
  }
  if (buffer.len > 0) memcpy(buffer.buf, tensor->data, buffer.len);
  PyBuffer_Release(&buffer);
  return tensor->dtype == FGC_BF16 ? PyObject_CallMethod(&self->base, "_widen", "N", array) : array;
}

static PyObject* copy_results(Instance* self, const FgcTensor* results) {
  if (self->api->result_count == 1) return copy_to_array(self, results);
  PyObject* tuple = PyTuple_New(self->api->result_count);
  for (int i = 0; tuple != NULL && i < self->api->result_count; ++i) {
    PyObject* array = copy_to_array(self, &results[i]);
    if (array == NULL || PyTuple_SetItem(tuple, i, array) != 0) Py_CLEAR(tuple);
  }
  return tuple;
}

static void release(Py_buffer* buffers, int count) {
  while (count > 0) PyBuffer_Release(&buffers[--count]);
}

/* Succeeds only if every argument can be read where it lies. */
static int borrow(Instance* self, PyObject* arguments, Py_buffer* buffers, FgcTensor* inputs) {
  if (PyTuple_Size(arguments) != self->api->input_count) return 0;
  for (int i = 0; i < self->api->input_count; ++i) {
    PyObject* argument = PyTuple_GetItem(arguments, i);
    PyObject* dtype = PyObject_GetAttr(argument, self->dtype_name);
    const int exact = dtype == PyTuple_GetItem(self->dtypes, self->api->inputs[i].dtype);
    Py_DecRef(dtype);
    if (!exact || PyObject_GetBuffer(argument, &buffers[i], PyBUF_C_CONTIGUOUS) != 0) {
      PyErr_Clear();
      release(buffers, i);
      return 0;
    }
    inputs[i] =
        (FgcTensor){self->api->inputs[i].dtype, buffers[i].ndim, (const int64_t*)buffers[i].shape, buffers[i].buf};
  }
  return 1;
}

static int borrow_converted(Instance* self, PyObject* arguments, PyObject* keywords, Py_buffer* buffers,
                            FgcTensor* inputs) {
  PyObject* convert = PyObject_GetAttrString(&self->base, "_convert");
  PyObject* converted = convert != NULL ? PyObject_Call(convert, arguments, keywords) : NULL;
  const int borrowed = converted != NULL && borrow(self, converted, buffers, inputs);
  if (converted != NULL && !borrowed) PyErr_SetString(PyExc_TypeError, "the inputs could not be converted");
  Py_DecRef(converted); /* Each buffer holds its array. */
  Py_DecRef(convert);
  return borrowed;
}

static PyObject* call_in_turn(Instance* self, const FgcTensor* inputs, FgcTensor* results) {
  if (!take_lock(self)) return NULL;
  if (self->torn_count > 0) {
    release_lock(self);
    return refuse_torn_weights(self);
  }
  const FgcApi* api = self->api;
  FgcError error;
  PyThreadState* thread = PyEval_SaveThread();
  self->interruption.caller = thread;
  const int failed = api->call(self->instance, inputs, api->input_count, results, api->result_count, &error);
  PyEval_RestoreThread(thread);
  const int was_postponed = raise_postponed(&self->interruption);
  PyObject* outcome = failed || was_postponed ? NULL : copy_results(self, results);
  release_lock(self);
  return failed && !PyErr_Occurred() ? raise_error(self, error.code, error.message) : outcome;
}

static PyObject* call(PyObject* object, PyObject* arguments, PyObject* keywords) {
  Instance* self = (Instance*)object;
  if (!is_open(self)) return NULL;
  const FgcApi* api = self->api;
  Py_buffer* buffers =
      PyMem_Malloc(api->input_count * sizeof(Py_buffer) + (api->input_count + api->result_count) * sizeof(FgcTensor));
  if (buffers == NULL) return PyErr_NoMemory();
  FgcTensor* inputs = (FgcTensor*)(buffers + api->input_count);
  FgcTensor* results = inputs + api->input_count;
  PyObject* outcome = NULL;
  if ((keywords == NULL && borrow(self, arguments, buffers, inputs)) ||
      borrow_converted(self, arguments, keywords, buffers, inputs)) {
    outcome = call_in_turn(self, inputs, results);
    release(buffers, api->input_count);
  }
  PyMem_Free(buffers);
  return outcome;
}

/* Copies one weight between the instance and a buffer of its size. */
static PyObject* copy_state(PyObject* object, PyObject* arguments) {
  Instance* self = (Instance*)object;
  int which = 0;
  int writes = 0;
  PyObject* array = NULL;
  Py_buffer buffer;
  if (!is_open(self) || !PyArg_ParseTuple(arguments, "iOp", &which, &array, &writes) ||
      PyObject_GetBuffer(array, &buffer, writes ? PyBUF_SIMPLE : PyBUF_WRITABLE) != 0) {
    return NULL;
  }
  /* Finding the state may fetch it from a GPU, which a call on another thread could be using. */
  if (!take_lock(self)) {
    PyBuffer_Release(&buffer);
    return NULL;
  }
  void* state = self->api->state(self->instance, which);
  const FgcPort* port = state != NULL ? &self->api->state_ports[which] : NULL;
  const int fits = port != NULL && (size_t)buffer.len == fgc_tensor_bytes(port->dtype, port->rank, port->shape);
  if (fits) memcpy(writes ? state : buffer.buf, writes ? buffer.buf : state, buffer.len);
  if (fits && writes) set_torn(self, which, 0);
  const int is_torn = fits && self->is_torn[which];
  release_lock(self);
  PyBuffer_Release(&buffer);
  if (is_torn) return refuse_torn_weights(self);
  return fits ? Py_BuildValue("") : raise_error(self, "E0002", "the manifest does not belong to the library");
}

static PyObject* reset(PyObject* object, PyObject* unused) {
  (void)unused;
  Instance* self = (Instance*)object;
  if (!is_open(self) || !take_lock(self)) return NULL;
  self->api->reset(self->instance);
  for (int i = 0; i < self->api->state_count; ++i) set_torn(self, i, 0);
  release_lock(self);
  return Py_BuildValue("");
}

static PyMethodDef methods[] = {
    {"_open", open_package, METH_VARARGS, NULL},
    {"_copy_state", copy_state, METH_VARARGS, NULL},
    {"reset", reset, METH_NOARGS, "Gives the weights that the model writes their first values again."},
    {NULL, NULL, 0, NULL}};
static PyType_Slot slots[] = {
    {Py_tp_call, (void*)call}, {Py_tp_dealloc, (void*)destroy}, {Py_tp_methods, methods}, {0, NULL}};
PyType_Spec instance_type = {"fgc._native.Instance", sizeof(Instance), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
                             slots};
