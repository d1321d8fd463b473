#include "tools/python/tape.h"
/* Python.h must come before the system's headers. */
#include <python3.11/structmember.h>
#include <stddef.h>

typedef struct Entry {
  Site site;
  Py_ssize_t first_word;
  Py_ssize_t first_value;
} Entry;

typedef struct Room {
  Py_ssize_t count;
  Py_ssize_t capacity;
} Room;

/* Thousands of tuples would take as long to make, hash and free as their steps take to run. */
struct Tape {
  PyObject base;
  PyObject* steps;
  Entry* entries; /* By step. */
  int64_t* words; /* Of each step: its key, the count of its operands, and their indices. */
  Value** values; /* By index. A value takes itself out when it dies. */
  Room of_entries;
  Room of_words;
  Room of_values;
};

/* Gives the array with room for more items, or NULL. */
static void* grown(void* items, Room* room, Py_ssize_t more, size_t item_bytes) {
  if (items != NULL && room->count + more <= room->capacity) return items;
  const Py_ssize_t capacity = 2 * (room->count + more) + 16;
  void* moved = PyMem_Realloc(items, capacity * item_bytes);
  if (moved == NULL) return PyErr_NoMemory();
  room->capacity = capacity;
  return moved;
}

static void leave_tape(Value* self) {
  if (self->tape == NULL) return;
  Value** values = self->tape->values;
  if (self->index < self->tape->of_values.count && values[self->index] == self) values[self->index] = NULL;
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
  PyObject* const members[] = {self->type, self->real, self->tensor, self->others, self->view};
  for (size_t i = 0; i < sizeof members / sizeof(PyObject*); ++i) Py_DecRef(members[i]);
  free_object(object);
}

int is_value(PyObject* object) { return Py_TYPE(object) == value_class; }

static int is_any_value(PyObject* object) {
  if (!PyObject_TypeCheck(object, value_class)) PyErr_SetString(PyExc_TypeError, "an operand must be a Value");
  return PyErr_Occurred() == NULL;
}

static Value* new_value(Tape* tape, PyObject* type) {
  Value** values = (Value**)grown((void*)tape->values, &tape->of_values, 1, sizeof(Value*));
  if (values == NULL) return NULL;
  tape->values = values;
  Value* value = (Value*)PyType_GenericAlloc(value_class, 0);
  if (value == NULL) return NULL;
  value->index = tape->of_values.count;
  value->type = retained(type);
  value->tape = (Tape*)retained(&tape->base);
  return values[tape->of_values.count++] = value;
}

static int note_step(Tape* tape, Step* step, PyObject* const* operands, Py_ssize_t count, Site site) {
  Entry* entries = grown(tape->entries, &tape->of_entries, 1, sizeof(Entry));
  if (entries == NULL) return 0;
  tape->entries = entries;
  int64_t* words = grown(tape->words, &tape->of_words, 2 + count, sizeof(int64_t));
  if (words == NULL) return 0;
  tape->words = words;
  if (PyList_Append(tape->steps, &step->base) != 0) return 0;
  entries[tape->of_entries.count++] =
      (Entry){{retained(site.code), site.instruction}, tape->of_words.count, tape->of_values.count};
  words[tape->of_words.count++] = step->key;
  words[tape->of_words.count++] = count;
  for (Py_ssize_t i = 0; i < count; ++i) words[tape->of_words.count++] = ((Value*)operands[i])->index;
  return 1;
}

Py_ssize_t add_step(Tape* tape, Step* step, PyObject* const* operands, Py_ssize_t count, Site site,
                    PyObject** results) {
  const Py_ssize_t size = PyTuple_Size(step->results);
  if (size < 0 || !note_step(tape, step, operands, count, site)) return -1;
  for (Py_ssize_t item = 0; item < size; ++item) {
    Value* value = new_value(tape, PyTuple_GetItem(step->results, item));
    if (value == NULL) {
      while (item > 0) Py_DecRef(results[--item]);
      return -1;
    }
    results[item] = &value->base;
    if (step->view != Py_None && count > 0) {
      value->viewed = (Value*)retained(operands[0]);
      value->view = retained(&step->base);
      value->item = item;
      ++value->viewed->views;
    }
  }
  return size;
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

Site find_site(PyObject* folders) {
  static PyObject* names[2];
  PyObject* frame = retained((PyObject*)PyEval_GetFrame());
  if (frame == NULL) PyErr_SetString(PyExc_RuntimeError, "no Python is running");
  Site site = {NULL, 0};
  while (frame != NULL) {
    PyObject* code = (PyObject*)PyFrame_GetCode((PyFrameObject*)frame);
    PyObject* caller = lies_in(code, folders) ? attribute(frame, "f_back", &names[0]) : retained(Py_None);
    if (caller == Py_None) {
      PyObject* instruction = attribute(frame, "f_lasti", &names[1]);
      if (instruction != NULL) site = (Site){retained(code), PyLong_AsSsize_t(instruction)};
      Py_DecRef(instruction);
      Py_CLEAR(caller);
    }
    Py_DecRef(code);
    Py_DecRef(frame);
    frame = caller;
  }
  return site;
}

PyObject* site_outside(PyObject* module, PyObject* folders) {
  (void)module;
  const Site site = find_site(folders);
  return site.code != NULL ? Py_BuildValue("Nn", site.code, site.instruction) : NULL;
}

static void drop_entries(Tape* self, Py_ssize_t kept) {
  while (self->of_entries.count > kept) {
    const Entry last = self->entries[--self->of_entries.count];
    self->of_words.count = last.first_word;
    self->of_values.count = last.first_value;
    Py_DecRef(last.site.code);
  }
}

static void destroy_tape(PyObject* object) {
  Tape* self = (Tape*)object;
  drop_entries(self, 0);
  Py_DecRef(self->steps);
  PyMem_Free(self->entries);
  PyMem_Free(self->words);
  PyMem_Free((void*)self->values);
  free_object(object);
}

static PyObject* new_tape(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  Tape* self = (Tape*)PyType_GenericNew(type, arguments, keywords);
  if (self == NULL) return NULL;
  self->steps = PyList_New(0);
  if (self->steps == NULL) Py_CLEAR(self);
  return (PyObject*)self;
}

static PyObject* add(PyObject* object, PyObject* arguments) {
  Step* step = NULL;
  PyObject* given = NULL;
  Site site;
  if (!PyArg_ParseTuple(arguments, "O!O!(On)", step_class, &step, &PyList_Type, &given, &site.code,
                        &site.instruction)) {
    return NULL;
  }
  const Py_ssize_t count = PyList_Size(given);
  PyObject** values = (PyObject**)PyMem_Malloc((count + Py_SIZE(step->results)) * sizeof(PyObject*));
  if (values == NULL) return PyErr_NoMemory();
  Py_ssize_t taken = 0;
  for (; taken < count && is_any_value(PyList_GetItem(given, taken)); ++taken) {
    values[taken] = PyList_GetItem(given, taken);
  }
  Py_ssize_t size = taken == count ? add_step((Tape*)object, step, values, count, site, values + count) : -1;
  PyObject* results = size >= 0 ? gathered(values + count, size) : NULL;
  while (size > 0) Py_DecRef(values[count + --size]);
  PyMem_Free((void*)values);
  return results;
}

static PyObject* live_values(PyObject* object, PyObject* unused) {
  (void)unused;
  const Tape* self = (Tape*)object;
  PyObject* live = PyList_New(0);
  for (Py_ssize_t i = 0; live != NULL && i < self->of_values.count; ++i) {
    if (self->values[i] != NULL && PyList_Append(live, &self->values[i]->base) != 0) Py_CLEAR(live);
  }
  return live;
}

static const Entry* entry_at(PyObject* object, PyObject* position) {
  const Tape* self = (Tape*)object;
  const Py_ssize_t at = PyLong_AsSsize_t(position);
  if (at >= 0 && at < self->of_entries.count) return &self->entries[at];
  PyErr_SetString(PyExc_IndexError, "the tape has no such step");
  return NULL;
}

static PyObject* operands_at(PyObject* object, PyObject* position) {
  const Entry* entry = entry_at(object, position);
  if (entry == NULL) return NULL;
  const int64_t* words = ((Tape*)object)->words + entry->first_word;
  PyObject* indices = PyTuple_New(words[1]);
  for (int64_t i = 0; indices != NULL && i < words[1]; ++i) {
    PyTuple_SetItem(indices, i, PyLong_FromLongLong(words[2 + i]));
  }
  return indices;
}

static PyObject* site_at(PyObject* object, PyObject* position) {
  const Entry* entry = entry_at(object, position);
  return entry != NULL ? Py_BuildValue("On", entry->site.code, entry->site.instruction) : NULL;
}

static PyObject* first_value_at(PyObject* object, PyObject* position) {
  const Entry* entry = entry_at(object, position);
  return entry != NULL ? PyLong_FromSsize_t(entry->first_value) : NULL;
}

static PyObject* signature(PyObject* object, PyObject* unused) {
  (void)unused;
  const Tape* self = (Tape*)object;
  return PyBytes_FromStringAndSize((const char*)self->words, self->of_words.count * (Py_ssize_t)sizeof(int64_t));
}

static PyObject* truncate_tape(PyObject* object, PyObject* count) {
  Tape* self = (Tape*)object;
  const Py_ssize_t kept = PyLong_AsSsize_t(count);
  if (kept < 0) return PyErr_Format(PyExc_ValueError, "a tape keeps no fewer steps than none");
  drop_entries(self, kept);
  return PyList_SetSlice(self->steps, kept, PY_SSIZE_T_MAX, NULL) == 0 ? retained(Py_None) : NULL;
}

static PyObject* new_step(PyTypeObject* type, PyObject* arguments, PyObject* keywords) {
  Step* self = (Step*)PyType_GenericNew(type, arguments, keywords);
  if (self == NULL) return NULL;
  self->results = PyTuple_New(0);
  self->view = retained(Py_None);
  return &self->base;
}

static void destroy_step(PyObject* object) {
  const Step* self = (Step*)object;
  Py_DecRef(self->results);
  Py_DecRef(self->templates);
  Py_DecRef(self->view);
  free_object(object);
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
  self->index = PyLong_AsSsize_t(PyTuple_GetItem(arguments, 0));
  self->type = retained(PyTuple_GetItem(arguments, 1));
  return &self->base;
}

static PyMemberDef value_members[] = {
    {"trace", T_OBJECT, offsetof(Value, tape), READONLY, NULL},
    {"index", T_PYSSIZET, offsetof(Value, index), READONLY, NULL},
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

static PyMemberDef step_members[] = {{"key", T_LONGLONG, offsetof(Step, key), 0, NULL},
                                     {"results", T_OBJECT, offsetof(Step, results), 0, NULL},
                                     {"templates", T_OBJECT, offsetof(Step, templates), 0, NULL},
                                     {"view", T_OBJECT, offsetof(Step, view), 0, NULL},
                                     {NULL, 0, 0, 0, NULL}};
static PyType_Slot step_slots[] = {
    {Py_tp_new, (void*)new_step}, {Py_tp_dealloc, (void*)destroy_step}, {Py_tp_members, step_members}, {0, NULL}};
PyType_Spec step_type = {"fgc._native.Step", sizeof(Step), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, step_slots};

static PyMemberDef tape_members[] = {{"steps", T_OBJECT, offsetof(Tape, steps), READONLY, NULL},
                                     {"value_count", T_PYSSIZET, offsetof(Tape, of_values.count), READONLY, NULL},
                                     {NULL, 0, 0, 0, NULL}};
static PyMethodDef tape_methods[] = {{"add", add, METH_VARARGS, NULL},
                                     {"first_value_at", first_value_at, METH_O, NULL},
                                     {"live_values", live_values, METH_NOARGS, NULL},
                                     {"operands_at", operands_at, METH_O, NULL},
                                     {"signature", signature, METH_NOARGS, NULL},
                                     {"site_at", site_at, METH_O, NULL},
                                     {"truncate", truncate_tape, METH_O, NULL},
                                     {NULL, NULL, 0, NULL}};
static PyType_Slot tape_slots[] = {{Py_tp_new, (void*)new_tape},
                                   {Py_tp_dealloc, (void*)destroy_tape},
                                   {Py_tp_members, tape_members},
                                   {Py_tp_methods, tape_methods},
                                   {0, NULL}};
PyType_Spec tape_type = {"fgc._native.Tape", sizeof(Tape), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, tape_slots};
