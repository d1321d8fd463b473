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
  PyObject* index;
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

int is_value(PyObject* object);

/* Adds a step. Gives its results in a list, or NULL. `operands` are Values. */
PyObject* add_step(Tape* tape, PyObject* step, PyObject* const* operands, Py_ssize_t count, PyObject* site);

/* The innermost frame whose file is in none of the folders, as its code and its instruction. */
PyObject* site_outside(PyObject* module, PyObject* folders);

#endif /* FGC_TAPE_H_ */
