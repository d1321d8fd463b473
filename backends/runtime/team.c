#include "backends/runtime/team.h"

#include <stdlib.h>

#include "backends/runtime/clocks.h"

/* Several of the scheduler's time slices, and a thousand times what a resize costs. */
static const int64_t kShortestReviewPeriod = 16000000;
static const int64_t kLongestReviewPeriod = 1000000000;

FgcTeam* fgc_team_create(int64_t most, int adapts_size) {
  FgcTeam* team = aligned_alloc(FGC_SEPARATION, sizeof(FgcTeam));
  if (team == NULL) return NULL;
  *team = (FgcTeam){.members = aligned_alloc(FGC_SEPARATION, most * sizeof(FgcMember)),
                    .queues = aligned_alloc(FGC_SEPARATION, most * sizeof(FgcWorkQueue)),
                    .adapts_size = adapts_size,
                    .most = most};
  if (!fgc_barrier_init(&team->barrier, most) || team->members == NULL || team->queues == NULL) {
    fgc_team_destroy(team);
    return NULL;
  }
  fgc_team_reset(team);
  return team;
}

void fgc_team_destroy(FgcTeam* team) {
  fgc_barrier_destroy(&team->barrier);
  free(team->queues);
  free(team->members);
  free(team);
}

void fgc_team_set_most(FgcTeam* team, int64_t most) { team->most = team->wanted = most; }

void fgc_team_reset(FgcTeam* team) {
  fgc_barrier_reset(&team->barrier, team->most);
  for (int64_t i = 0; i < team->most; ++i) {
    team->members[i] = (FgcMember){0};
    sem_init(&team->members[i].invitation, 0, 0);
    atomic_init(&team->queues[i].left, 0);
  }
  atomic_init(&team->resize_at, 0);
  atomic_init(&team->is_dismissed, 0);
  team->size = 1;
}

/* Sets the size that the team wants from its threads' shortage of cores, and the time of the next review. */
static void review(FgcTeam* team, int64_t most) {
  const int64_t now = rough_time();
  double shortage = 0;
  for (int64_t i = 0; i < team->size; ++i) shortage += team->members[i].shortage;
  team->wanted = fgc_review_contention(&team->contention, team->size, most, shortage, now);
  /* A worker that leaves is lost to the rest of the call, so the longer that has run, the more evidence it takes. */
  int64_t period = (now - team->call_began) / 4;
  if (period < kShortestReviewPeriod) period = kShortestReviewPeriod;
  if (period > kLongestReviewPeriod) period = kLongestReviewPeriod;
  team->next_review = now + period;
}

/* The leader does this while the others wait. */
static void choose_members(FgcTeam* team, int may_grow) {
  const int64_t present = team->size;
  if (atomic_exchange(&team->is_dismissed, 0)) {
    team->size = 1;
  } else {
    if (team->adapts_size && team->wanted == present) review(team, may_grow ? team->most : present);
    team->size = team->wanted;
  }
  for (int64_t i = 0; i < present; ++i) team->members[i].stays = i < team->size;
  for (int64_t i = 0; i < team->size; ++i) atomic_store(&team->queues[i].left, 0);
  team->crossings = fgc_barrier_crossings(&team->barrier, 0) + 1;
  team->core_of_leader = fgc_current_core();
}

static void enter_team(FgcTeam* team, FgcThread* worker) {
  worker->count = team->size;
  fgc_affinity_update(&team->members[worker->index].affinity, worker->index, worker->count, team->core_of_leader);
}

/* Every thread of the team calls this. The leader decides between two barriers, and then wakes the workers that are to
 * join. Returns zero to a worker that must leave. */
static int resize(FgcTeam* team, FgcThread* thread, int may_grow) {
  FgcMember* self = &team->members[thread->index];
  const int64_t present = thread->count;
  if (team->adapts_size) self->shortage = fgc_read_shortage(&self->times);
  fgc_barrier_wait(&team->barrier, thread->index, present);
  if (thread->index == 0) choose_members(team, may_grow);
  fgc_barrier_wait(&team->barrier, thread->index, present);
  /* The team does not wait for one that leaves, so that one must read nothing more of it. */
  if (!self->stays) {
    fgc_affinity_update(&self->affinity, thread->index, 0, 0);
    return 0;
  }
  if (thread->index > 0) {
    enter_team(team, thread);
    return 1;
  }
  thread->count = team->size;
  for (int64_t i = present; i < team->size; ++i) sem_post(&team->members[i].invitation);
  return 1;
}

static void request_resize(FgcTeam* team) {
  atomic_store(&team->resize_at, fgc_barrier_crossings(&team->barrier, 0) + 1);
}

/* A barrier, and then a resize if the leader has marked this one. */
static int cross(FgcTeam* team, FgcThread* thread, int may_grow) {
  const int64_t crossing = fgc_barrier_wait(&team->barrier, thread->index, thread->count);
  if (atomic_load_explicit(&team->resize_at, memory_order_relaxed) != crossing) return 1;
  return resize(team, thread, may_grow);
}

int fgc_team_begin_call(FgcTeam* team, FgcThread* thread) {
  if (thread->index > 0) return cross(team, thread, 1);
  team->call_began = rough_time();
  if (team->size != team->wanted || (team->adapts_size && team->call_began >= team->next_review)) request_resize(team);
  return cross(team, thread, 1);
}

int fgc_team_wait(FgcTeam* team, FgcThread* thread) {
  /* A review that falls due within a short call is left to the start of the next, where the team can also grow. */
  if (thread->index == 0 && team->adapts_size && rough_time() >= team->next_review + kShortestReviewPeriod) {
    request_resize(team);
  }
  return cross(team, thread, 0);
}

void fgc_team_dismiss(FgcTeam* team, FgcThread* leader) {
  request_resize(team);
  atomic_store(&team->is_dismissed, 1);
  cross(team, leader, 0);
}

int fgc_team_join(FgcTeam* team, FgcThread* worker) {
  FgcMember* self = &team->members[worker->index];
  while (sem_wait(&self->invitation) != 0) continue;
  if (team->size == 0) return 0;
  fgc_barrier_catch_up(&team->barrier, worker->index, team->crossings);
  fgc_affinity_init(&self->affinity);
  enter_team(team, worker);
  if (team->adapts_size) fgc_read_shortage(&self->times);
  return 1;
}

void fgc_team_end(FgcTeam* team, FgcThread* leader) {
  if (leader->count > 1) fgc_team_dismiss(team, leader);
  team->size = 0;
  for (int64_t i = 1; i < team->most; ++i) sem_post(&team->members[i].invitation);
}
