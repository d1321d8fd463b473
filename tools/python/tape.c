#include "tools/python/tape.h"
/* Python.h must come before the system's headers. */
#include <python3.11/structmember.h>
#include <stddef.h>

struct Tape {
  PyObject base;
  PyObject* steps;
  PyObject* operands;
  PyObject* sites;
  Value** values; /* By index. A value takes itself out when it dies. */
  Py_ssize_t count;
  Py_ssize_t capacity;
};

static void leave_tape(Value* self) {
  if (self->tape == NULL) return;
  const Py_ssize_t index = PyLong_AsSsize_t(self->index);
  if (index < self->tape->count && self->tape->values[index] == self) self->tape->values[index] = NULL;
  Py_CLEAR(self->tape);
}

/* A chain of views may be too long to free by recursion. */
static void stop_viewing(Value* self) {
  Value* viewed = self->viewed;
  self->viewed = NULL;
  while (viewed != NULL) {
    Value* next = Py_REFCNT(&viewed->base) == 1 ? viewed->viewed : NULL;
    if (next != NULL) viewed->viewed = NULL;
    --viewed->views;
    Py_DecRef(&viewed->base);
    viewed = next;
  }
}

static void destroy_value(PyObject* object) {
  Value* self = (Value*)object;
  leave_tape(self);
  if (self->weak_references != NULL) PyObject_ClearWeakRefs(object);
  stop_viewing(self);
  PyObject* const members[] = {self->index, self->type, self->real, self->tensor, self->others, self->view};
  for (size_t i = 0; i < sizeof members / sizeof(PyObject*); ++i) Py_DecRef(members[i]);
  free_object(object);
}

int is_value(PyObject* object) { return Py_TYPE(object) == value_class; }

static int is_any_value(PyObject* object) {
  if (!PyObject_TypeCheck(object, value_class)) PyErr_SetString(PyExc_TypeError, "an operand must be a Value");
  return PyErr_Occurred() == NULL;
}

static PyObject* new_value(Tape* tape, PyObject* type) {
  if (tape->count == tape->capacity) {
    const Py_ssize_t capacity = 2 * tape->capacity + 16;
    Value** values = (Value**)PyMem_Realloc((void*)tape->values, capacity * sizeof(Value*));
    if (values == NULL) return PyErr_NoMemory();
    tape->values = values;
    tape->capacity = capacity;
  }
  Value* value = (Value*)PyType_GenericAlloc(value_class, 0);
  if (value == NULL) return NULL;
  value->index = PyLong_FromSsize_t(tape->count);
  if (value->index == NULL) {
    Py_DecRef(&value->base);
    return NULL;
  }
  value->type = retained(type);
  value->tape = (Tape*)retained(&tape->base);
  tape->values[tape->count++] = value;
  return &value->base;
}

static int note_step(Tape* tape, PyObject* step, PyObject* const* operands, Py_ssize_t count, PyObject* site) {
  PyObject* indices = PyTuple_New(count);
  if (indices == NULL) return 0;
  for (Py_ssize_t i = 0; i < count; ++i) PyTuple_SetItem(indices, i, retained(((Value*)operands[i])->index));
  PyObject_GC_UnTrack(indices);
  const int is_noted = PyList_Append(tape->steps, step) == 0 && PyList_Append(tape->operands, indices) == 0 &&
                       PyList_Append(tape->sites, site) == 0;
  Py_DecRef(indices);
  return is_noted;
}

PyObject* add_step(Tape* tape, PyObject* step, PyObject* const* operands, Py_ssize_t count, PyObject* site) {
  static PyObject* names[2];
  PyObject* types = attribute(step, "results", &names[0]);
  PyObject* view = types != NULL ? attribute(step, "view", &names[1]) : NULL;
  const Py_ssize_t size = view != NULL && note_step(tape, step, operands, count, site) ? PyTuple_Size(types) : -1;
  PyObject* results = size >= 0 ? PyList_New(size) : NULL;
  for (Py_ssize_t item = 0; results != NULL && item < size; ++item) {
    Value* value = (Value*)new_value(tape, PyTuple_GetItem(types, item));
    if (value == NULL || PyList_SetItem(results, item, &value->base) != 0) {
      Py_CLEAR(results);
    } else if (view != Py_None && count > 0) {
      value->viewed = (Value*)retained(operands[0]);
      value->view = retained(step);
      value->item = item;
      ++value->viewed->views;
    }
  }
  Py_DecRef(view);
  Py_DecRef(types);
  return results;
}

static int lies_in(PyObject* code, PyObject* folders) {
  static PyObject* name;
  PyObject* file = attribute(code, "co_filename", &name);
  Py_ssize_t is_in = 0;
  for (Py_ssize_t i = 0; file != NULL && is_in == 0 && i < PyTuple_Size(folders); ++i) {
    is_in = PyUnicode_Tailmatch(file, PyTuple_GetItem(folders, i), 0, PY_SSIZE_T_MAX, -1);
  }
  Py_DecRef(file);
  return is_in > 0;
}

PyObject* site_outside(PyObject* module, PyObject* folders) {
  (void)module;
  static PyObject* names[2];
  PyObject* frame = retained((PyObject*)PyEval_GetFrame());
  if (frame == NULL) return PyErr_Format(PyExc_RuntimeError, "no Python is running");
  PyObject* site = NULL;
  while (frame != NULL) {
    PyObject* code = (PyObject*)PyFrame_GetCode((PyFrameObject*)frame);
    PyObject* caller = lies_in(code, folders) ? attribute(frame, "f_back", &names[0]) : retained(Py_None);
    if (caller == Py_None) {
      PyObject* instruction = attribute(frame, "f_lasti", &names[1]);
      site = instruction != NULL ? PyTuple_Pack(2, code, instruction) : NULL;
      if (site != NULL) PyObject_GC_UnTrack(site);
      Py_DecRef(instruction);
      Py_CLEAR(caller);
    }
    Py_DecRef(code);
    Py_DecRef(frame);
    frame = caller;
  }
  return site;
}

static void destroy_tape(PyObject* object) {
  Tape* self = (Tape*)object;
  Py_DecRef(self->steps);
  Py_DecRef(self->operands);
  Py_DecRef(self->sites);
  PyMem_Free((void*)self->values);
  free_object(object);
}

static PyObject* new_tape(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  Tape* self = (Tape*)PyType_GenericNew(type, arguments, keywords);
  if (self == NULL) return NULL;
  self->steps = PyList_New(0);
  self->operands = PyList_New(0);
  self->sites = PyList_New(0);
  if (self->steps == NULL || self->operands == NULL || self->sites == NULL) Py_CLEAR(self);
  return (PyObject*)self;
}

static PyObject* add(PyObject* object, PyObject* arguments) {
  PyObject* step = NULL;
  PyObject* given = NULL;
  PyObject* site = NULL;
  if (!PyArg_ParseTuple(arguments, "OO!O", &step, &PyList_Type, &given, &site)) return NULL;
  const Py_ssize_t count = PyList_Size(given);
  PyObject** operands = (PyObject**)PyMem_Malloc(count * sizeof(PyObject*));
  if (operands == NULL) return PyErr_NoMemory();
  Py_ssize_t taken = 0;
  for (; taken < count && is_any_value(PyList_GetItem(given, taken)); ++taken) {
    operands[taken] = PyList_GetItem(given, taken);
  }
  PyObject* results = taken == count ? add_step((Tape*)object, step, operands, count, site) : NULL;
  PyMem_Free((void*)operands);
  return results;
}

static PyObject* live_values(PyObject* object, PyObject* unused) {
  (void)unused;
  const Tape* self = (Tape*)object;
  PyObject* live = PyList_New(0);
  for (Py_ssize_t i = 0; live != NULL && i < self->count; ++i) {
    if (self->values[i] != NULL && PyList_Append(live, &self->values[i]->base) != 0) Py_CLEAR(live);
  }
  return live;
}

static PyObject* forget_values(PyObject* object, PyObject* arguments) {
  Tape* self = (Tape*)object;
  Py_ssize_t count = 0;
  if (!PyArg_ParseTuple(arguments, "n", &count)) return NULL;
  if (count < 0 || count > self->count) return PyErr_Format(PyExc_ValueError, "the tape has fewer values");
  self->count -= count;
  return retained(Py_None);
}

static PyObject* settle(PyObject* object, PyObject* unused) {
  (void)unused;
  leave_tape((Value*)object);
  stop_viewing((Value*)object);
  return retained(Py_None);
}

static PyObject* new_external(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  if (PyTuple_Size(arguments) < 2) return PyErr_Format(PyExc_TypeError, "a Value needs an index and a type");
  Value* self = (Value*)PyType_GenericNew(type, arguments, keywords);
  if (self == NULL) return NULL;
  self->index = retained(PyTuple_GetItem(arguments, 0));
  self->type = retained(PyTuple_GetItem(arguments, 1));
  return &self->base;
}

static PyMemberDef value_members[] = {
    {"trace", T_OBJECT, offsetof(Value, tape), READONLY, NULL},
    {"index", T_OBJECT, offsetof(Value, index), READONLY, NULL},
    {"type", T_OBJECT, offsetof(Value, type), READONLY, NULL},
    {"real", T_OBJECT, offsetof(Value, real), 0, NULL},
    {"tensor", T_OBJECT, offsetof(Value, tensor), 0, NULL},
    {"others", T_OBJECT, offsetof(Value, others), 0, NULL},
    {"base", T_OBJECT, offsetof(Value, viewed), READONLY, NULL},
    {"view", T_OBJECT, offsetof(Value, view), READONLY, NULL},
    {"item", T_PYSSIZET, offsetof(Value, item), READONLY, NULL},
    {"views", T_PYSSIZET, offsetof(Value, views), READONLY, NULL},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Value, weak_references), READONLY, NULL},
    {NULL, 0, 0, 0, NULL}};
static PyMethodDef value_methods[] = {{"settle", settle, METH_NOARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyType_Slot value_slots[] = {{Py_tp_new, (void*)new_external},
                                    {Py_tp_dealloc, (void*)destroy_value},
                                    {Py_tp_members, value_members},
                                    {Py_tp_methods, value_methods},
                                    {0, NULL}};
PyType_Spec value_type = {"fgc._native.Value", sizeof(Value), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, value_slots};

static PyMemberDef tape_members[] = {{"steps", T_OBJECT, offsetof(Tape, steps), READONLY, NULL},
                                     {"operands", T_OBJECT, offsetof(Tape, operands), READONLY, NULL},
                                     {"sites", T_OBJECT, offsetof(Tape, sites), READONLY, NULL},
                                     {"value_count", T_PYSSIZET, offsetof(Tape, count), READONLY, NULL},
                                     {NULL, 0, 0, 0, NULL}};
static PyMethodDef tape_methods[] = {{"add", add, METH_VARARGS, NULL},
                                     {"live_values", live_values, METH_NOARGS, NULL},
                                     {"forget_values", forget_values, METH_VARARGS, NULL},
                                     {NULL, NULL, 0, NULL}};
static PyType_Slot tape_slots[] = {{Py_tp_new, (void*)new_tape},
                                   {Py_tp_dealloc, (void*)destroy_tape},
                                   {Py_tp_members, tape_members},
                                   {Py_tp_methods, tape_methods},
                                   {0, NULL}};
PyType_Spec tape_type = {"fgc._native.Tape", sizeof(Tape), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, tape_slots};
