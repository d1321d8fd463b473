/* What the host and its kernels agree on. */
#ifndef FGC_STATUS_H_
#define FGC_STATUS_H_

#include <stdint.h>

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
enum { FGC_BLOCK_THREADS = 256 };

/* A check on a scalar that is on the device is made there, and the host hears of it when it next waits anyway. */
typedef struct FgcStatus {
  int64_t error;
  int64_t details[3];
  int64_t trips_left; /* The iterations that the loops inside kernels may still take. */
} FgcStatus;
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* FGC_STATUS_H_ */
