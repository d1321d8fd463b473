#include "tools/python/interruption.h"
/* Python.h must come before the system's headers. */
#include <sys/syscall.h>
#include <unistd.h>

int handles_signals(void) { return syscall(SYS_gettid) == getpid(); }

int is_interrupted(Interruption* interruption, int writes_weights) {
  if (PyErr_CheckSignals() == 0) return 0;
  if (!writes_weights || interruption->type != NULL) return 1;
  postpone_exception(interruption);
  PySys_WriteStderr("fgc: finishing this call to keep its weights whole; interrupt again to give them up\n");
  return 0;
}

void postpone_exception(Interruption* interruption) {
  if (interruption->type == NULL) PyErr_Fetch(&interruption->type, &interruption->value, &interruption->traceback);
  PyErr_Clear();
}

int raise_postponed(Interruption* interruption) {
  if (interruption->type == NULL) return 0;
  Interruption later;
  PyErr_Fetch(&later.type, &later.value, &later.traceback);
  PyErr_Restore(interruption->type, interruption->value, interruption->traceback);
  if (later.type != NULL) PyErr_Restore(later.type, later.value, later.traceback);
  *interruption = (Interruption){NULL, NULL, NULL, NULL};
  return 1;
}
