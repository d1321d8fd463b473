#include "backends/runtime/stack.h"

#include <stddef.h>
#include <sys/mman.h>

static const int64_t kGuardBytes = 1 << 20; /* Larger than any one frame. */

int fgc_stack_init(FgcStack* stack, int64_t bytes) {
  bytes = (bytes / kGuardBytes + 2) * kGuardBytes;
  char* memory =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) return 0;
  *stack = (FgcStack){memory, bytes, NULL};
  return mprotect(memory, kGuardBytes, PROT_NONE) == 0;
}

void fgc_stack_destroy(FgcStack* stack) {
  if (stack->memory != NULL) munmap(stack->memory, stack->bytes);
}

/* swapcontext would make two system calls. The old stack pointer waits in the frame pointer, where debuggers look. */
#if defined(__x86_64__)
#define FGC_SWITCH_STACK                                                                                   \
  "push %rbp\n.cfi_def_cfa_offset 16\n.cfi_offset %rbp, -16\nmov %rsp, %rbp\n.cfi_def_cfa_register %rbp\n" \
  "mov %rsp, (%rcx)\nmov %rdx, %rsp\ncall *%rsi\nleave\n.cfi_def_cfa %rsp, 8\nret\n"
#elif defined(__aarch64__)
#define FGC_SWITCH_STACK                                                                                     \
  "stp x29, x30, [sp, -16]!\nmov x29, sp\n.cfi_def_cfa x29, 16\n.cfi_offset x29, -16\n.cfi_offset x30, -8\n" \
  "str x29, [x3]\nmov sp, x2\nblr x1\nmov sp, x29\nldp x29, x30, [sp], 16\nret\n"
#endif

#ifdef FGC_SWITCH_STACK
__attribute__((visibility("hidden"))) int fgc_switch_stack(void* argument, int (*function)(void*), char* top,
                                                           char** old_top);
#define FGC_QUOTED(name) #name
#define FGC_ASSEMBLE(name, body)                                                                                    \
  __asm__(".pushsection .text\n.p2align 4\n.globl " FGC_QUOTED(name) "\n.hidden " FGC_QUOTED(name) "\n" FGC_QUOTED( \
      name) ":\n.cfi_startproc\n" body ".cfi_endproc\n.popsection");
FGC_ASSEMBLE(fgc_switch_stack, FGC_SWITCH_STACK)
#endif

int fgc_stack_run(FgcStack* stack, int (*function)(void*), void* argument) {
#ifdef FGC_SWITCH_STACK
  return fgc_switch_stack(argument, function, stack->memory + stack->bytes, &stack->outside);
#else
  (void)stack;
  return function(argument);
#endif
}

int fgc_stack_run_outside(const FgcStack* stack, int (*function)(void*), void* argument) {
#ifdef FGC_SWITCH_STACK
  char* inside = NULL;
  return fgc_switch_stack(argument, function, stack->outside, &inside);
#else
  (void)stack;
  return function(argument);
#endif
}
