/* A stack of the runtime's own for the calling thread, whose own may be far smaller than a program needs. */
#ifndef FGC_STACK_H_
#define FGC_STACK_H_

#include <stdint.h>

typedef struct FgcStack {
  char* memory;
  int64_t bytes;
  char* outside; /* The top of the thread's own stack, while it runs on this one. */
} FgcStack;

/* Returns zero if there is no room. Pages are taken only as they are touched. */
int fgc_stack_init(FgcStack* stack, int64_t bytes);
void fgc_stack_destroy(FgcStack* stack);
int fgc_stack_run(FgcStack* stack, int (*function)(void*), void* argument);
/* From within that, runs a function on the thread's own stack, where an interpreter expects to find itself. */
int fgc_stack_run_outside(const FgcStack* stack, int (*function)(void*), void* argument);

#endif /* FGC_STACK_H_ */
