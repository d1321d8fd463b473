/* The record that capture keeps of its steps. fgc/_native.pyi describes the types, and fgc/capture/trace.py adds what
 * is not needed at every step. */
#ifndef FGC_TAPE_H_
#define FGC_TAPE_H_

#include "tools/python/native.h"

typedef struct Tape Tape;

/* None refers to another in a circle, so the garbage collector need not know of them. */
typedef struct Value {
  PyObject base;
  Tape* tape;
  Py_ssize_t index;
  PyObject* type;
  PyObject* real;
  PyObject* tensor;
  PyObject* others;
  struct Value* viewed;
  PyObject* view;
  Py_ssize_t item;
  Py_ssize_t views;
  PyObject* weak_references;
} Value;

typedef struct Step {
  PyObject base;
  long long key;
  PyObject* results;
  PyObject* templates;
  PyObject* view;
} Step;

typedef struct Site {
  PyObject* code;
  Py_ssize_t instruction;
} Site;

int is_value(PyObject* object);

/* Gives the count of its results, or -1. `operands` are Values, and `results` gets new references. */
Py_ssize_t add_step(Tape* tape, Step* step, PyObject* const* operands, Py_ssize_t count, Site site, PyObject** results);

/* Of the innermost frame whose file is in none of the folders. Its code is a new reference, or NULL. */
Site find_site(PyObject* folders);
PyObject* site_outside(PyObject* module, PyObject* folders);

#endif /* FGC_TAPE_H_ */
