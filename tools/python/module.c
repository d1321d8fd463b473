/* The module fgc._native, and its functions. */
#include "tools/python/native.h"
/* Python.h must come before the system's headers. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/package/support/checksum.h"
#include "tools/python/tape.h"

PyTypeObject* step_class;
PyTypeObject* value_class;

int64_t forks_so_far;
static void count_fork(void) { ++forks_so_far; }

/* No path is ever spelled alike twice. */
void* open_library(const char* path) {
  static uint64_t serial;
  char alias[256] = "/proc/self/fd/";
  size_t length = strlen(alias);
  for (uint64_t bits = ++serial; bits != 0; bits /= 2) {
    if (bits % 2 != 0) alias[length++] = '.';
    alias[length++] = '/';
  }
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  (void)snprintf(alias + length, sizeof alias - length, "%d", file);
  void* library = dlopen(file >= 0 ? alias : path, RTLD_NOW | RTLD_LOCAL);
  if (file >= 0) close(file);
  return library;
}

void free_object(PyObject* object) {
  PyTypeObject* type = Py_TYPE(object);
  ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
  Py_DecRef((PyObject*)type);
}

static PyObject* checksum(PyObject* module, PyObject* contents) {
  (void)module;
  Py_buffer buffer;
  if (PyObject_GetBuffer(contents, &buffer, PyBUF_SIMPLE) != 0) return NULL;
  const uint64_t hash = xxh64(buffer.buf, buffer.len);
  PyBuffer_Release(&buffer);
  return PyLong_FromUnsignedLongLong(hash);
}

/* Conda's builds of Python have no os.memfd_create. */
static PyObject* create_memory_file(PyObject* module, PyObject* unused) {
  (void)module;
  (void)unused;
  const int descriptor = memfd_create("fgc", MFD_CLOEXEC);
  return descriptor >= 0 ? PyLong_FromLong(descriptor) : PyErr_SetFromErrno(PyExc_OSError);
}

static PyObject* memory_at(PyObject* module, PyObject* arguments) {
  (void)module;
  static char nothing;
  PyObject* address = NULL;
  Py_ssize_t bytes = 0;
  if (!PyArg_ParseTuple(arguments, "O!n", &PyLong_Type, &address, &bytes)) return NULL;
  return PyMemoryView_FromMemory(bytes > 0 ? PyLong_AsVoidPtr(address) : &nothing, bytes, PyBUF_WRITE);
}

/* NumPy's own ways to say this take ten times as long, or refuse bfloat16. */
static PyObject* address_of(PyObject* module, PyObject* array) {
  (void)module;
  Py_buffer buffer;
  if (PyObject_GetBuffer(array, &buffer, PyBUF_SIMPLE) != 0) return NULL;
  PyObject* address = PyLong_FromVoidPtr(buffer.buf);
  PyBuffer_Release(&buffer);
  return address;
}

static PyMethodDef functions[] = {{"address_of", address_of, METH_O, NULL},
                                  {"checksum", checksum, METH_O, NULL},
                                  {"create_memory_file", create_memory_file, METH_NOARGS, NULL},
                                  {"memory_at", memory_at, METH_VARARGS, NULL},
                                  {"site_outside", site_outside, METH_O, NULL},
                                  {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fgc._native", NULL, -1, functions, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit__native(void) { /* NOLINT(bugprone-reserved-identifier): Python looks for this name. */
  pthread_atfork(NULL, NULL, count_fork);
  PyObject* module = PyModule_Create(&definition);
  PyType_Spec* const types[] = {&instance_type, &library_type, &memo_type,  &runner_type, &step_type,
                                &tape_type,     &value_type,   &watch_type, NULL};
  for (PyType_Spec* const* type = types; module != NULL && *type != NULL; ++type) {
    PyObject* made = PyType_FromSpec(*type);
    if (*type == &step_type) step_class = (PyTypeObject*)retained(made);
    if (*type == &value_type) value_class = (PyTypeObject*)retained(made);
    if (PyModule_AddObject(module, strrchr((*type)->name, '.') + 1, made) != 0) Py_CLEAR(module);
  }
  return module;
}
