/* Lets Python handle signals during a call that has released the GIL. */
#ifndef FGC_INTERRUPTION_H_
#define FGC_INTERRUPTION_H_

#include "tools/python/native.h"

typedef struct Interruption {
  PyThreadState* caller;
  /* What was raised during a call that is left to finish. */
  PyObject* type;
  PyObject* value;
  PyObject* traceback;
} Interruption;

/* Python runs signals' handlers only on the main thread. */
int handles_signals(void);
/* Runs the handlers, with the GIL held. If one raises, the call must stop; but one that writes weights is first left to
 * finish. */
int is_interrupted(Interruption* interruption, int writes_weights);
/* Keeps the present exception for the end of the call, unless there is an earlier one. */
void postpone_exception(Interruption* interruption);
/* Returns whether there was one. A later exception takes its place. */
int raise_postponed(Interruption* interruption);

#endif /* FGC_INTERRUPTION_H_ */
