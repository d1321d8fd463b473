/* Tells whether a weight has changed. MindSpore keeps no count of the writes that its graphs or NumPy make, so this
 * compares a hash of the bytes. The kernel vouches for the whole pages of a large weight, where it can. */
#include "tools/python/native.h"
/* Python.h must come before the system's headers. */
#include <unistd.h>

#include "backends/package/support/checksum.h"
#include "tools/python/write_tracking.h"

enum { kParts = 3, kMiddle = 1 };

typedef struct Watch {
  PyObject base;
  Py_buffer memory;
  /* The middle part is whole pages, or empty. */
  const char* bounds[kParts + 1];
  uint64_t hashes[kParts];
  TrackedPages pages;
  int is_tracked;
  int64_t quiet_looks; /* Since the last change. */
  int64_t version;
} Watch;

static int rehash(Watch* self, int part) {
  const uint64_t before = self->hashes[part];
  self->hashes[part] = xxh64(self->bounds[part], self->bounds[part + 1] - self->bounds[part]);
  return self->hashes[part] != before;
}

static void stop_tracking(Watch* self) {
  if (self->is_tracked) release_pages(&self->pages);
  self->is_tracked = 0;
}

static int has_middle_changed(Watch* self) {
  if (self->is_tracked && are_unwritten(&self->pages)) return 0;
  if (self->is_tracked) self->quiet_looks = 0;
  stop_tracking(self);
  /* Tracking slows the first write to each page, so it is not for a weight that changes between all calls. It starts
   * before the hash is taken, so that no write falls between the two. */
  if (self->quiet_looks == 1 && self->pages.end > self->pages.start) self->is_tracked = track_writes(&self->pages);
  return rehash(self, kMiddle);
}

static PyObject* version(PyObject* object, PyObject* unused) {
  (void)unused;
  Watch* self = (Watch*)object;
  const int changes = rehash(self, 0) + has_middle_changed(self) + rehash(self, kParts - 1);
  if (changes > 0) stop_tracking(self);
  self->quiet_looks = changes > 0 ? 0 : self->quiet_looks + 1;
  self->version += changes;
  return PyLong_FromLongLong(self->version);
}

static PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  static const uint64_t kFewestPages = 8; /* Hashing fewer is as quick as asking the kernel. */
  Py_buffer memory;
  if (!PyArg_ParseTuple(arguments, "y*", &memory)) return NULL;
  Watch* self = (Watch*)PyType_GenericNew(type, arguments, keywords);
  if (self == NULL) {
    PyBuffer_Release(&memory);
    return NULL;
  }
  self->memory = memory;
  const uint64_t page = sysconf(_SC_PAGESIZE);
  const uint64_t first = (uintptr_t)memory.buf;
  const uint64_t start = (first + page - 1) / page * page;
  const uint64_t end = (first + memory.len) / page * page;
  self->pages = end >= start + kFewestPages * page ? (TrackedPages){start, end} : (TrackedPages){first, first};
  const uint64_t offsets[] = {0, self->pages.start - first, self->pages.end - first, memory.len};
  for (int i = 0; i <= kParts; ++i) self->bounds[i] = (const char*)memory.buf + offsets[i];
  return &self->base;
}

static void destroy(PyObject* object) {
  Watch* self = (Watch*)object;
  stop_tracking(self);
  PyBuffer_Release(&self->memory);
  free_object(object);
}

static PyMethodDef methods[] = {{"version", version, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyType_Slot slots[] = {
    {Py_tp_new, (void*)create}, {Py_tp_dealloc, (void*)destroy}, {Py_tp_methods, methods}, {0, NULL}};
PyType_Spec watch_type = {"fgc._native.Watch", sizeof(Watch), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
