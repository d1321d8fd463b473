/* The threads that are at work on an instance's calls. The first is the caller, who leads, and the rest are workers.
 *
 * The team changes only at a meeting, which the leader calls at one of the barriers. A worker can leave at any
 * barrier, since each kernel is divided afresh and the leader has every scalar. It can join only at the start of a
 * call. */
#ifndef FGC_TEAM_H_
#define FGC_TEAM_H_

#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>

#include "backends/runtime/barrier.h"
#include "backends/runtime/claims.h"
#include "backends/runtime/cores.h"
#include "backends/runtime/crowding.h"
#include "backends/runtime/fgc_runtime.h"

typedef struct FgcMember {
  _Alignas(FGC_SEPARATION) sem_t invitation;
  FgcTurns turns;
  double shortage;
  int stays; /* After the last meeting that it was at. */
  FgcPlace place;
} FgcMember;

typedef struct FgcTeam {
  _Alignas(FGC_SEPARATION) FgcBarrier barrier;
  FgcMember* members;
  FgcShare* shares;
  _Atomic int64_t meeting; /* The barrier at which the latest is held. */
  _Atomic int is_dismissed;
  int gives_way;
  /* The outcome of the latest meeting. */
  int64_t size;
  int64_t crossings;
  int core_of_leader;

  /* Only the leader uses these. */
  _Alignas(FGC_SEPARATION) int64_t most;
  int64_t wanted;
  int64_t call_began;
  int64_t next_review;
  FgcCrowding crowding;
} FgcTeam;

/* Has room for `most` threads, and is the leader alone. Gives NULL if memory runs out. */
FgcTeam* fgc_team_create(int64_t most, int gives_way);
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
