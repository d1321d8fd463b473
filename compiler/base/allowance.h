/* How much of the machine a process may use. This is C, since each package carries it too. */
#ifndef FGC_ALLOWANCE_H_
#define FGC_ALLOWANCE_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Both heed this process's control group and every group above it, in version 1 or 2. `root` is the folder that holds
 * `proc` and `sys`, which is "" outside tests. */

/* The quota of processor time, rounded up to whole cores, or INT64_MAX. */
int64_t fgc_allowed_cores(const char* root);
/* The limit on memory, or the machine's memory if that is less. */
int64_t fgc_allowed_bytes(const char* root);

#ifdef __cplusplus
}
#endif

#endif /* FGC_ALLOWANCE_H_ */
