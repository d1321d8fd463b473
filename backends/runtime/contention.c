#include "backends/runtime/contention.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backends/runtime/clocks.h"

/* A thread that shares its core with one other reads 0.5. */
static const double kUsualShortage = 0.3;
static const int64_t kShortestPause = 50000000;
static const int64_t kLongestPause = 2000000000;
/* Threads that are given up again within this time were taken too soon. */
static const int64_t kProbation = 500000000;

/* The time that the calling thread has spent in run queues, which is the second number in the file. */
static int64_t read_queued_time(void) {
  char text[96] = "";
  const int file = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  const char* second = read(file, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
  close(file);
  return second != NULL ? strtoll(second, NULL, 10) : 0;
}

double fgc_read_shortage(FgcThreadTimes* times) {
  const FgcThreadTimes before = *times;
  *times = (FgcThreadTimes){syscall(SYS_gettid), read_clock(CLOCK_THREAD_CPUTIME_ID), read_queued_time()};
  if (times->thread_id != before.thread_id || before.queued == 0 || times->queued <= before.queued) return 0;
  const double queued = (double)(times->queued - before.queued);
  const double shortage = queued / (queued + (double)(times->ran - before.ran));
  return shortage > kUsualShortage ? shortage : 0;
}

/* Exponential backoff. The only way to learn that a core is idle again is to try it, so each try that fails doubles the
 * wait for the next. */
static void lengthen_pause(FgcContention* contention, int64_t now) {
  contention->pause = now - contention->grown_at < kProbation ? 2 * contention->pause : 0;
  if (contention->pause < kShortestPause) contention->pause = kShortestPause;
  if (contention->pause > kLongestPause) contention->pause = kLongestPause;
}

int64_t fgc_review_contention(FgcContention* contention, int64_t threads, int64_t most, double shortage, int64_t now) {
  /* One short period alone may be a passing burst. */
  const int is_crowded = shortage > 0 && contention->was_short;
  contention->was_short = shortage > 0 && !is_crowded;
  if (is_crowded) {
    if (threads > 1) lengthen_pause(contention, now);
    contention->grow_at = now + contention->pause;
    const int64_t cores_had = (int64_t)((double)threads - shortage);
    return cores_had > 1 ? cores_had : 1;
  }
  if (shortage > 0 || threads == most || now < contention->grow_at) return threads;
  contention->grown_at = now;
  contention->grow_at = now + kShortestPause;
  return 2 * threads < most ? 2 * threads : most;
}
