#include "tools/python/native.h"
/* Python.h must come before the system's headers. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/python/write_tracking.h"

/* The headers of older systems lack these parts of the kernel's interface; see PAGEMAP_SCAN(2const). */
typedef struct PageScan {
  uint64_t size, flags, start, end, walk_end, regions, most_regions, most_pages;
  uint64_t inverted, required, any_of, reported;
} PageScan;

enum {
  kUserModeOnly = 1,
  kProtectsUnpopulated = 1 << 13,
  kProtectsAsynchronously = 1 << 15,
  kScanRequiresTracking = 1 << 1,
  kPageIsWritten = 1 << 1,
  kPageIsFile = 1 << 2,
};

static int faults = -1;
static int page_map = -1;
static int64_t opened_at_forks = -1;
static TrackedPages* tracked;

static void close_descriptors(void) {
  if (faults >= 0) close(faults);
  if (page_map >= 0) close(page_map);
  faults = page_map = -1;
}

/* Those that a child inherits speak of its parent's memory. */
static int open_descriptors(void) {
  if (opened_at_forks == forks_so_far) return faults >= 0;
  opened_at_forks = forks_so_far;
  tracked = NULL;
  close_descriptors();
  faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | kUserModeOnly);
  page_map = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  struct uffdio_api api = {.api = UFFD_API, .features = kProtectsUnpopulated | kProtectsAsynchronously};
  if (page_map < 0 || ioctl(faults, UFFDIO_API, &api) != 0) close_descriptors();
  return faults >= 0;
}

static int has_no_page_that(const TrackedPages* pages, uint64_t category) {
  uint64_t region[3];
  PageScan scan = {.size = sizeof scan,
                   .flags = kScanRequiresTracking,
                   .start = pages->start,
                   .end = pages->end,
                   .regions = (uintptr_t)region,
                   .most_regions = 1,
                   .most_pages = 1,
                   .required = category,
                   .reported = category};
  return ioctl(page_map, _IOWR('f', 16, PageScan), &scan) == 0;
}

static struct uffdio_range range_of(const TrackedPages* pages) {
  return (struct uffdio_range){pages->start, pages->end - pages->start};
}

int track_writes(TrackedPages* pages) {
  if (!open_descriptors()) return 0;
  /* Protecting a page again would wipe out the record of a write that the other range has yet to see. */
  for (const TrackedPages* other = tracked; other != NULL; other = other->next) {
    if (other->start < pages->end && pages->start < other->end) return 0;
  }
  struct uffdio_register registration = {.range = range_of(pages), .mode = UFFDIO_REGISTER_MODE_WP};
  if (ioctl(faults, UFFDIO_REGISTER, &registration) != 0) return 0;
  pages->forks = forks_so_far;
  pages->next = tracked;
  tracked = pages;
  struct uffdio_writeprotect protection = {range_of(pages), UFFDIO_WRITEPROTECT_MODE_WP};
  /* A file or shared memory can change without a write through this mapping. */
  if (ioctl(faults, UFFDIO_WRITEPROTECT, &protection) == 0 && has_no_page_that(pages, kPageIsFile)) return 1;
  release_pages(pages);
  return 0;
}

int are_unwritten(const TrackedPages* pages) {
  return pages->forks == forks_so_far && has_no_page_that(pages, kPageIsWritten);
}

void release_pages(TrackedPages* pages) {
  if (pages->forks != forks_so_far) return;
  TrackedPages** link = &tracked;
  while (*link != pages) link = &(*link)->next;
  *link = pages->next;
  struct uffdio_range range = range_of(pages);
  ioctl(faults, UFFDIO_UNREGISTER, &range);
}
