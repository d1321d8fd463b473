/* Repeats the steps that an earlier call like this one gave. A language model makes thousands of calls for each token,
 * and in Python this took longer than their kernels. fgc/capture/calls.py has all the other paths. */
#include "tools/python/tape.h"
/* Python.h must come before the system's headers. */
#include <math.h>

enum { kMostWords = 256, kMostResults = 256 }; /* expansions.py keeps to the second. */

/* What the subclass gives `_bind`. None of it refers to the subclass. */
enum {
  kExpansions,
  kTensorClass,
  kDTypeClass,
  kFromNumpy,
  kCopy,
  kTag,
  kTagOf,
  kTagName,
  kObstacles,
  kFolders,
  kTools
};
/* The fields of an Expansion. */
enum { kSteps, kResults, kContainer, kIsItself };

typedef struct Memo {
  PyObject base;
  PyObject* tools[kTools];
} Memo;

/* All about a call that could decide its steps. It owns its words and values. */
typedef struct Description {
  Memo* memo;
  PyObject* tape;
  Py_ssize_t length;
  Py_ssize_t count;
  PyObject* words[kMostWords];
  Py_ssize_t total;
  PyObject* values[kMostWords + kMostResults]; /* First its `count` operands, and then the results of its steps. */
  PyObject* tensors[kMostWords];               /* Of the operands. */
  PyObject* templates[kMostResults];           /* Of the results. */
} Description;

/* These return zero if the call cannot be described, or if they have raised an exception. */
static int describe(Description* call, PyObject* item);

static int add_word(Description* call, void* word) {
  if (word == NULL || call->length == kMostWords) return 0;
  call->words[call->length++] = retained(word);
  return 1;
}

static int add_new_word(Description* call, PyObject* word) {
  const int is_added = add_word(call, word);
  Py_DecRef(word);
  return is_added;
}

/* A tensor that comes again is described by where it came first. */
static int add_operand(Description* call, PyObject* value, PyObject* tensor) {
  Py_ssize_t first = 0;
  while (first < call->count && call->values[first] != value) ++first;
  const int is_added =
      first < call->count ? add_new_word(call, Py_BuildValue("(n)", first)) : add_word(call, ((Value*)value)->type);
  if (!is_added) return 0;
  call->values[call->total++] = retained(value);
  call->tensors[call->count++] = tensor;
  return 1;
}

static int describe_tensor(Description* call, PyObject* tensor) {
  static PyObject* name;
  PyObject* const* tools = call->memo->tools;
  PyObject* value = PyObject_CallFunctionObjArgs(tools[kTagOf], tensor, tools[kTagName], NULL);
  if (value != NULL && !(is_value(value) && (PyObject*)((Value*)value)->tape == call->tape)) {
    Py_DecRef(value);
    value = PyObject_CallMethodObjArgs(&call->memo->base, interned("_describe_real", &name), tensor, NULL);
  }
  int is_described = value != NULL && value != Py_None;
  if (is_described) {
    is_described = PyObject_TypeCheck(value, value_class) ? add_operand(call, value, tensor) : add_word(call, value);
  }
  Py_DecRef(value);
  return is_described;
}

static int describe_sequence(Description* call, PyObject* items) {
  const int is_list = PyList_CheckExact(items);
  if (!add_word(call, Py_TYPE(items))) return 0;
  for (Py_ssize_t i = 0; i < Py_SIZE(items); ++i) {
    if (!describe(call, is_list ? PyList_GetItem(items, i) : PyTuple_GetItem(items, i))) return 0;
  }
  return add_word(call, Py_NotImplemented);
}

static int describe_slice(Description* call, PyObject* slice) {
  static const char* const kParts[] = {"start", "stop", "step"};
  static PyObject* names[3];
  int is_described = add_word(call, &PySlice_Type);
  for (int i = 0; is_described && i < 3; ++i) {
    PyObject* part = attribute(slice, kParts[i], &names[i]);
    is_described = part != NULL && describe(call, part);
    Py_DecRef(part);
  }
  return is_described;
}

/* In a key 1, 1.0 and True are equal, and so are 0.0 and -0.0. A word before them tells them apart. */
static int describe(Description* call, PyObject* item) {
  PyObject* const* tools = call->memo->tools;
  if (PyLong_CheckExact(item) || item == Py_None || item == Py_Ellipsis || PyUnicode_CheckExact(item)) {
    return add_word(call, item);
  }
  if (PyTuple_CheckExact(item) || PyList_CheckExact(item)) return describe_sequence(call, item);
  if (PyBool_Check(item)) return add_word(call, &PyBool_Type) && add_word(call, item);
  if (PyFloat_CheckExact(item)) {
    return add_word(call, &PyFloat_Type) && add_word(call, signbit(PyFloat_AsDouble(item)) ? Py_True : Py_False) &&
           add_word(call, item);
  }
  if (PySlice_Check(item)) return describe_slice(call, item);
  if (PyObject_TypeCheck(item, (PyTypeObject*)tools[kTensorClass])) return describe_tensor(call, item);
  return PyObject_TypeCheck(item, (PyTypeObject*)tools[kDTypeClass]) && add_word(call, item);
}

/* None for a call that cannot be described. */
static PyObject* key_of(Description* call, PyObject* name, PyObject* arguments, PyObject* named) {
  int is_described = add_word(call, name) && describe(call, arguments);
  PyObject* keyword = NULL;
  PyObject* item = NULL;
  for (Py_ssize_t position = 0; is_described && PyDict_Next(named, &position, &keyword, &item);) {
    is_described = add_word(call, keyword) && describe(call, item);
  }
  if (is_described) return gathered(call->words, call->length);
  return PyErr_Occurred() ? NULL : retained(Py_None);
}

static PyObject* placeholder_of(const Memo* self, PyObject* value, PyObject* template) {
  PyObject* tensor = PyObject_CallFunctionObjArgs(self->tools[kFromNumpy], template, NULL);
  if (tensor == NULL) return NULL;
  PyObject* none = PyObject_CallFunctionObjArgs(self->tools[kTag], tensor, self->tools[kTagName], value, NULL);
  ((Value*)value)->tensor = none != NULL ? PyWeakref_NewRef(tensor, NULL) : NULL;
  if (((Value*)value)->tensor == NULL) Py_CLEAR(tensor);
  Py_DecRef(none);
  return tensor;
}

/* Another tensor for an operand. */
static PyObject* copy_of(const Memo* self, Value* value, PyObject* tensor) {
  PyObject* copy = PyObject_CallFunctionObjArgs(self->tools[kCopy], tensor, NULL);
  PyObject* reference = copy != NULL ? PyWeakref_NewRef(copy, NULL) : NULL;
  PyObject* others = reference != NULL ? Py_BuildValue("NO", reference, value->others ? value->others : Py_None) : NULL;
  if (others == NULL) {
    Py_DecRef(copy);
    return NULL;
  }
  Py_DecRef(value->others);
  value->others = others;
  return copy;
}

static Py_ssize_t number_at(PyObject* numbers, Py_ssize_t position) {
  return PyLong_AsSsize_t(PyList_GetItem(numbers, position));
}

/* `site` is that of the call, which is found when a step first needs it. */
static int repeat_step(Description* call, PyObject* entry, Site* site) {
  Step* step = (Step*)PyTuple_GetItem(entry, 0);
  PyObject* numbers = PyTuple_GetItem(entry, 1);
  PyObject* own = PyTuple_GetItem(entry, 2);
  if (own == Py_None && site->code == NULL) *site = find_site(call->memo->tools[kFolders]);
  const Site used = own == Py_None ? *site : (Site){PyTuple_GetItem(own, 0), PyLong_AsSsize_t(PyTuple_GetItem(own, 1))};
  if (used.code == NULL) return 0;
  PyObject* operands[kMostWords];
  for (Py_ssize_t i = 0; i < Py_SIZE(numbers); ++i) operands[i] = call->values[number_at(numbers, i)];
  const Py_ssize_t size =
      add_step((Tape*)call->tape, step, operands, Py_SIZE(numbers), used, &call->values[call->total]);
  for (Py_ssize_t i = 0; i < size; ++i) {
    call->templates[call->total++ - call->count] = PyList_GetItem(step->templates, i);
  }
  return size >= 0;
}

static PyObject* result_at(const Description* call, Py_ssize_t number) {
  if (number < call->count) return copy_of(call->memo, (Value*)call->values[number], call->tensors[number]);
  return placeholder_of(call->memo, call->values[number], call->templates[number - call->count]);
}

static PyObject* repeat(Description* call, PyObject* expansion) {
  if (PyTuple_GetItem(expansion, kIsItself) == Py_True) return retained(call->tensors[0]);
  PyObject* steps = PyTuple_GetItem(expansion, kSteps);
  Site site = {NULL, 0};
  int is_repeated = 1;
  for (Py_ssize_t i = 0; is_repeated && i < Py_SIZE(steps); ++i) {
    is_repeated = repeat_step(call, PyList_GetItem(steps, i), &site);
  }
  Py_DecRef(site.code);
  if (!is_repeated) return NULL;
  PyObject* numbers = PyTuple_GetItem(expansion, kResults);
  PyObject* container = PyTuple_GetItem(expansion, kContainer);
  if (container == Py_None) return result_at(call, number_at(numbers, 0));
  PyObject* results = PyList_New(Py_SIZE(numbers));
  for (Py_ssize_t i = 0; results != NULL && i < Py_SIZE(numbers); ++i) {
    PyObject* result = result_at(call, number_at(numbers, i));
    if (result == NULL || PyList_SetItem(results, i, result) != 0) Py_CLEAR(results);
  }
  PyObject* contained = results != NULL ? PyObject_CallFunctionObjArgs(container, results, NULL) : NULL;
  Py_DecRef(results);
  return contained;
}

static PyObject* answer(Description* call, PyObject* key, PyObject* const* given) {
  static PyObject* names[2];
  PyObject* self = &call->memo->base;
  PyObject* expansion = retained(PyDict_GetItemWithError(call->memo->tools[kExpansions], key));
  if (expansion == NULL && !PyErr_Occurred()) {
    expansion = PyObject_CallMethodObjArgs(self, interned("_predict", &names[0]), key, NULL);
  }
  PyObject* result = NULL;
  if (expansion == Py_None) {
    PyObject* operands = gathered(call->values, call->count);
    PyObject* tensors = operands != NULL ? gathered(call->tensors, call->count) : NULL;
    if (tensors != NULL) {
      result = PyObject_CallMethodObjArgs(self, interned("_call_first", &names[1]), key, given[0], given[1], given[2],
                                          given[3], operands, tensors, NULL);
    }
    Py_DecRef(operands);
    Py_DecRef(tensors);
  } else if (expansion != NULL) {
    result = repeat(call, expansion);
  }
  Py_DecRef(expansion);
  return result;
}

static int holds(PyObject* answer) {
  const int is_true = answer == NULL || PyObject_IsTrue(answer) != 0;
  Py_DecRef(answer);
  return is_true;
}

/* The tape, or None if this is a time when the steps of a call do not follow from its arguments alone. */
static PyObject* tape_for_repeating(Memo* self) {
  static PyObject* names[5];
  PyObject* recorder = attribute(&self->base, "recorder", &names[0]);
  int is_barred = recorder == NULL || holds(attribute(recorder, "is_eager", &names[1])) ||
                  holds(attribute(recorder, "differentiates", &names[2])) ||
                  holds(attribute(&self->base, "casts", &names[3]));
  for (Py_ssize_t i = 0; !is_barred && i < PyTuple_Size(self->tools[kObstacles]); ++i) {
    is_barred = holds(PyObject_CallObject(PyTuple_GetItem(self->tools[kObstacles], i), NULL));
  }
  PyObject* tape = is_barred ? NULL : attribute(recorder, "trace", &names[4]);
  Py_DecRef(recorder);
  return tape != NULL || PyErr_Occurred() ? tape : retained(Py_None);
}

static PyObject* call(PyObject* object, PyObject* const* given, Py_ssize_t count) {
  static PyObject* name;
  Memo* self = (Memo*)object;
  if (count != 4 || !PyDict_Check(given[3]) || self->tools[kExpansions] == NULL) {
    return PyErr_Format(PyExc_TypeError, "a bound Memo is called with a name, a function, a tuple and a dict");
  }
  Description call; /* Its arrays are long, and are left unset. */
  call.memo = self;
  call.length = call.count = call.total = 0;
  call.tape = tape_for_repeating(self);
  if (call.tape == NULL) return NULL;
  PyObject* key = call.tape != Py_None ? key_of(&call, given[0], given[2], given[3]) : retained(Py_None);
  PyObject* result = NULL;
  if (key == Py_None) {
    result = PyObject_CallMethodObjArgs(object, interned("_call_undescribed", &name), given[0], given[1], given[2],
                                        given[3], NULL);
  } else if (key != NULL) {
    result = answer(&call, key, given);
  }
  Py_DecRef(key);
  while (call.length > 0) Py_DecRef(call.words[--call.length]);
  while (call.total > 0) Py_DecRef(call.values[--call.total]);
  Py_DecRef(call.tape);
  return result;
}

static PyObject* bind(PyObject* object, PyObject* arguments) {
  Memo* self = (Memo*)object;
  if (self->tools[kExpansions] != NULL || PyTuple_Size(arguments) != kTools) {
    return PyErr_Format(PyExc_TypeError, "a Memo is bound once, to %d things", kTools);
  }
  for (int i = 0; i < kTools; ++i) self->tools[i] = retained(PyTuple_GetItem(arguments, i));
  return retained(Py_None);
}

static void destroy(PyObject* object) {
  for (int i = 0; i < kTools; ++i) Py_DecRef(((Memo*)object)->tools[i]);
  free_object(object);
}

static PyMethodDef methods[] = {{"call", (PyCFunction)(void (*)(void))call, METH_FASTCALL, NULL},
                                {"_bind", bind, METH_VARARGS, NULL},
                                {NULL, NULL, 0, NULL}};
static PyType_Slot slots[] = {{Py_tp_dealloc, (void*)destroy}, {Py_tp_methods, methods}, {0, NULL}};
PyType_Spec memo_type = {"fgc._native.Memo", sizeof(Memo), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
