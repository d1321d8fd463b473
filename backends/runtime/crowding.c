#include "backends/runtime/crowding.h"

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

double fgc_read_shortage(FgcTurns* turns) {
  const FgcTurns before = *turns;
  *turns = (FgcTurns){syscall(SYS_gettid), read_clock(CLOCK_THREAD_CPUTIME_ID), read_queued_time()};
  if (turns->thread_id != before.thread_id || before.queued == 0 || turns->queued <= before.queued) return 0;
  const double queued = (double)(turns->queued - before.queued);
  const double shortage = queued / (queued + (double)(turns->ran - before.ran));
  return shortage > kUsualShortage ? shortage : 0;
}

/* Nothing tells of an idle core but trying it, so each try that fails doubles the wait for the next. */
static void lengthen_pause(FgcCrowding* crowding, int64_t now) {
  crowding->pause = now - crowding->grown_at < kProbation ? 2 * crowding->pause : 0;
  if (crowding->pause < kShortestPause) crowding->pause = kShortestPause;
  if (crowding->pause > kLongestPause) crowding->pause = kLongestPause;
}

int64_t fgc_review_crowding(FgcCrowding* crowding, int64_t threads, int64_t most, double shortage, int64_t now) {
  /* One short period alone may be a passing burst. */
  const int is_crowded = shortage > 0 && crowding->was_short;
  crowding->was_short = shortage > 0 && !is_crowded;
  if (is_crowded) {
    if (threads > 1) lengthen_pause(crowding, now);
    crowding->grow_at = now + crowding->pause;
    const int64_t cores_had = (int64_t)((double)threads - shortage);
    return cores_had > 1 ? cores_had : 1;
  }
  if (shortage > 0 || threads == most || now < crowding->grow_at) return threads;
  crowding->grown_at = now;
  crowding->grow_at = now + kShortestPause;
  return 2 * threads < most ? 2 * threads : most;
}
