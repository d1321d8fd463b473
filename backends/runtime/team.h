/* The thread pool of an instance. The first thread is the caller, who leads, and the rest are workers.
 *
 * The team shrinks when other work contends for the cores, and grows back later. To resize it, the leader marks one of
 * the barriers. There every thread reports how long it has waited for a core, and the leader picks the new size.
 *
 * A worker can leave at any barrier, since each kernel is divided afresh and the leader computes every scalar too. It
 * can join only at the start of a call. */
#ifndef FGC_TEAM_H_
#define FGC_TEAM_H_

#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>

#include "backends/runtime/affinity.h"
#include "backends/runtime/barrier.h"
#include "backends/runtime/contention.h"
#include "backends/runtime/fgc_runtime.h"
#include "backends/runtime/work_stealing.h"

typedef struct FgcMember {
  _Alignas(FGC_SEPARATION) sem_t invitation;
  FgcThreadTimes times;
  double shortage;
  int stays; /* In the team, after the last resize that it took part in. */
  FgcAffinity affinity;
} FgcMember;

typedef struct FgcTeam {
  _Alignas(FGC_SEPARATION) FgcBarrier barrier;
  FgcMember* members;
  FgcWorkQueue* queues;
  _Atomic int64_t resize_at; /* The count of barrier crossings at which the latest resize takes place. */
  _Atomic int is_dismissed;
  int adapts_size; /* To contention. Otherwise it always has all its threads. */
  /* The result of the latest resize. */
  int64_t size;
  int64_t crossings;
  int core_of_leader;

  /* Only the leader uses these. */
  _Alignas(FGC_SEPARATION) int64_t most;
  int64_t wanted;
  int64_t call_began;
  int64_t next_review;
  FgcContention contention;
} FgcTeam;

/* Has room for `most` threads, and is the leader alone. Gives NULL if memory runs out. */
FgcTeam* fgc_team_create(int64_t most, int adapts_size);
void fgc_team_destroy(FgcTeam* team);
/* Says how many threads were really started. */
void fgc_team_set_most(FgcTeam* team, int64_t most);
/* Forgets every worker, as the child of a fork must. */
void fgc_team_reset(FgcTeam* team);

/* Barriers, which keep `thread->count` up to date. They return zero to a worker that must leave the call at once. */
int fgc_team_begin_call(FgcTeam* team, FgcThread* thread);
int fgc_team_wait(FgcTeam* team, FgcThread* thread);

/* The leader sends every worker away until the next call. They must wait at a barrier once they see `is_dismissed`. */
void fgc_team_dismiss(FgcTeam* team, FgcThread* leader);
/* A worker sleeps here while it is not in the team. On waking it is past fgc_team_begin_call, or the team is over, in
 * which case this returns zero. */
int fgc_team_join(FgcTeam* team, FgcThread* worker);
void fgc_team_end(FgcTeam* team, FgcThread* leader);

#endif /* FGC_TEAM_H_ */
