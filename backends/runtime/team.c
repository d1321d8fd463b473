#include "backends/runtime/team.h"

#include <stdlib.h>

#include "backends/runtime/clocks.h"

/* Several of the scheduler's time slices, and a thousand times what a meeting costs. */
static const int64_t kShortestReviewPeriod = 16000000;
static const int64_t kLongestReviewPeriod = 1000000000;

FgcTeam* fgc_team_create(int64_t most, int gives_way) {
  FgcTeam* team = aligned_alloc(FGC_SEPARATION, sizeof(FgcTeam));
  if (team == NULL) return NULL;
  *team = (FgcTeam){.members = aligned_alloc(FGC_SEPARATION, most * sizeof(FgcMember)),
                    .shares = aligned_alloc(FGC_SEPARATION, most * sizeof(FgcShare)),
                    .gives_way = gives_way,
                    .most = most};
  if (!fgc_barrier_init(&team->barrier, most) || team->members == NULL || team->shares == NULL) {
    fgc_team_destroy(team);
    return NULL;
  }
  fgc_team_reset(team);
  return team;
}

void fgc_team_destroy(FgcTeam* team) {
  fgc_barrier_destroy(&team->barrier);
  free(team->shares);
  free(team->members);
  free(team);
}

void fgc_team_set_most(FgcTeam* team, int64_t most) { team->most = team->wanted = most; }

void fgc_team_reset(FgcTeam* team) {
  fgc_barrier_reset(&team->barrier, team->most);
  for (int64_t i = 0; i < team->most; ++i) {
    team->members[i] = (FgcMember){0};
    sem_init(&team->members[i].invitation, 0, 0);
    atomic_init(&team->shares[i].left, 0);
  }
  atomic_init(&team->meeting, 0);
  atomic_init(&team->is_dismissed, 0);
  team->size = 1;
}

static void review(FgcTeam* team, int64_t most) {
  const int64_t now = rough_time();
  double shortage = 0;
  for (int64_t i = 0; i < team->size; ++i) shortage += team->members[i].shortage;
  team->wanted = fgc_review_crowding(&team->crowding, team->size, most, shortage, now);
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
    if (team->gives_way && team->wanted == present) review(team, may_grow ? team->most : present);
    team->size = team->wanted;
  }
  for (int64_t i = 0; i < present; ++i) team->members[i].stays = i < team->size;
  for (int64_t i = 0; i < team->size; ++i) atomic_store(&team->shares[i].left, 0);
  team->crossings = fgc_barrier_crossings(&team->barrier, 0) + 1;
  team->core_of_leader = fgc_current_core();
}

static void take_seat(FgcTeam* team, FgcThread* worker) {
  worker->count = team->size;
  fgc_place_update(&team->members[worker->index].place, worker->index, worker->count, team->core_of_leader);
}

static int hold_meeting(FgcTeam* team, FgcThread* thread, int may_grow) {
  FgcMember* self = &team->members[thread->index];
  const int64_t present = thread->count;
  if (team->gives_way) self->shortage = fgc_read_shortage(&self->turns);
  fgc_barrier_wait(&team->barrier, thread->index, present);
  if (thread->index == 0) choose_members(team, may_grow);
  fgc_barrier_wait(&team->barrier, thread->index, present);
  /* The team does not wait for one that leaves, so that one must read nothing more of it. */
  if (!self->stays) {
    fgc_place_update(&self->place, thread->index, 0, 0);
    return 0;
  }
  if (thread->index > 0) {
    take_seat(team, thread);
    return 1;
  }
  thread->count = team->size;
  for (int64_t i = present; i < team->size; ++i) sem_post(&team->members[i].invitation);
  return 1;
}

static void call_meeting(FgcTeam* team) { atomic_store(&team->meeting, fgc_barrier_crossings(&team->barrier, 0) + 1); }

static int cross(FgcTeam* team, FgcThread* thread, int may_grow) {
  const int64_t crossing = fgc_barrier_wait(&team->barrier, thread->index, thread->count);
  return atomic_load_explicit(&team->meeting, memory_order_relaxed) != crossing || hold_meeting(team, thread, may_grow);
}

int fgc_team_begin_call(FgcTeam* team, FgcThread* thread) {
  if (thread->index > 0) return cross(team, thread, 1);
  team->call_began = rough_time();
  if (team->size != team->wanted || (team->gives_way && team->call_began >= team->next_review)) call_meeting(team);
  return cross(team, thread, 1);
}

int fgc_team_wait(FgcTeam* team, FgcThread* thread) {
  /* A review that falls due within a short call is left to the start of the next, where the team can also grow. */
  if (thread->index == 0 && team->gives_way && rough_time() >= team->next_review + kShortestReviewPeriod) {
    call_meeting(team);
  }
  return cross(team, thread, 0);
}

void fgc_team_dismiss(FgcTeam* team, FgcThread* leader) {
  call_meeting(team);
  atomic_store(&team->is_dismissed, 1);
  cross(team, leader, 0);
}

int fgc_team_join(FgcTeam* team, FgcThread* worker) {
  FgcMember* self = &team->members[worker->index];
  while (sem_wait(&self->invitation) != 0) continue;
  if (team->size == 0) return 0;
  fgc_barrier_catch_up(&team->barrier, worker->index, team->crossings);
  fgc_place_init(&self->place);
  take_seat(team, worker);
  if (team->gives_way) fgc_read_shortage(&self->turns);
  return 1;
}

void fgc_team_end(FgcTeam* team, FgcThread* leader) {
  if (leader->count > 1) fgc_team_dismiss(team, leader);
  team->size = 0;
  for (int64_t i = 1; i < team->most; ++i) sem_post(&team->members[i].invitation);
}
