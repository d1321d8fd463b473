/* The parts of fgc._native. It needs no NumPy headers, and links nothing of the compiler, whose C++ libraries could
 * clash with those of MindSpore. Include this first, as Python.h must be. */
#ifndef FGC_NATIVE_H_
#define FGC_NATIVE_H_

/* 3.11 made the buffer protocol part of the stable ABI, as it had been in 3.9. Nothing else here is newer than 3.9. */
#define Py_LIMITED_API 0x030B0000
#include <python3.11/Python.h>
#include <stdint.h>

extern PyType_Spec instance_type;
extern PyType_Spec library_type;
extern PyType_Spec memo_type;
extern PyType_Spec runner_type;
extern PyType_Spec step_type;
extern PyType_Spec tape_type;
extern PyType_Spec value_type;
extern PyType_Spec watch_type;

extern PyTypeObject* step_class;
extern PyTypeObject* value_class;

/* That have led to this process. */
extern int64_t forks_so_far;

/* As dlopen, but never gives an older library that had the same path. */
void* open_library(const char* path);

/* The last step of destroying an object of one of these types. */
void free_object(PyObject* object);

/* A new reference to the object, which may be NULL. */
static inline PyObject* retained(PyObject* object) {
  Py_XINCREF(object);
  return object;
}

static inline PyObject* gathered(PyObject* const* items, Py_ssize_t count) {
  PyObject* tuple = PyTuple_New(count);
  for (Py_ssize_t i = 0; tuple != NULL && i < count; ++i) PyTuple_SetItem(tuple, i, retained(items[i]));
  return tuple;
}

/* The text as a string, which is made once and then stays in `kept`. */
static inline PyObject* interned(const char* text, PyObject** kept) {
  if (*kept == NULL) *kept = PyUnicode_InternFromString(text);
  return *kept;
}

static inline PyObject* attribute(PyObject* object, const char* name, PyObject** kept) {
  return interned(name, kept) != NULL ? PyObject_GetAttr(object, *kept) : NULL;
}

#endif /* FGC_NATIVE_H_ */
