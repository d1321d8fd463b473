/* Has the kernel note the writes to some pages, whoever makes them, with no signal and no change for the writer.
 * That takes Linux 6.7, and a sandbox that allows userfaultfd. The caller holds the GIL. */
#ifndef FGC_WRITE_TRACKING_H_
#define FGC_WRITE_TRACKING_H_

#include <stdint.h>

/* Whole pages. */
typedef struct TrackedPages {
  uint64_t start;
  uint64_t end;
  int64_t forks; /* A child inherits no tracking. */
  struct TrackedPages* next;
} TrackedPages;

/* Returns zero if a write to them could go unnoticed. Otherwise `pages` must stay where it is until it is released. */
int track_writes(TrackedPages* pages);
/* Whether it is sure that none has been written since. */
int are_unwritten(const TrackedPages* pages);
void release_pages(TrackedPages* pages);

#endif /* FGC_WRITE_TRACKING_H_ */
