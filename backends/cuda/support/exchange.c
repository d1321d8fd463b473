/* Collectives, by NCCL, on the program's one stream. Only a program that has one links this. */
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/support/device.h"
#include "backends/cuda/support/stream.h"

typedef struct Communicator {
  struct Communicator* next;
  FgcThread* thread;
  int64_t meeting;
  int64_t peers;
  ncclComm_t handle;
} Communicator;

static int check_nccl(FgcStream* stream, ncclResult_t status, const char* call) {
  return status == ncclSuccess || fgc_stream_fail(stream, "%s failed: %s", call, ncclGetErrorString(status));
}

#define FGC_CHECK_NCCL(stream, function, ...) check_nccl(stream, function(__VA_ARGS__), #function)

/* Destroying a communicator may wait for its peers, which is no use after a failure. */
static void close_communicators(FgcStream* stream) {
  for (Communicator *communicator = stream->extensions[FGC_NCCL].state, *next = NULL; communicator != NULL;
       communicator = next) {
    next = communicator->next;
    if (communicator->handle != NULL) {
      (void)(stream->trouble[0] != '\0' ? ncclCommAbort : ncclCommDestroy)(communicator->handle);
    }
    free(communicator);
  }
}

/* A collective never ends if a peer has failed or the network has. Aborting its communicator ends it. */
static void watch_communicators(FgcStream* stream) {
  Communicator* first = stream->extensions[FGC_NCCL].state;
  int is_lost = !first->thread->services->exchange(first->thread, FGC_CHECK_PEERS, NULL);
  if (is_lost) fgc_stream_fail(stream, "another rank has failed");
  for (const Communicator* communicator = first; communicator != NULL; communicator = communicator->next) {
    ncclResult_t status = ncclSuccess;
    is_lost |= communicator->handle != NULL &&
               !(FGC_CHECK_NCCL(stream, ncclCommGetAsyncError, communicator->handle, &status) &&
                 check_nccl(stream, status, "a collective"));
  }
  if (!is_lost) return;
  /* All at once, since an abort waits for the GPU, which another communicator's collective may be holding. */
  (void)ncclGroupStart();
  for (Communicator* communicator = first; communicator != NULL; communicator = communicator->next) {
    if (communicator->handle != NULL) (void)ncclCommAbort(communicator->handle);
    communicator->handle = NULL;
  }
  (void)ncclGroupEnd();
}

static int gather_on_host(void* context, const void* own, void* all, int64_t bytes) {
  const Communicator* communicator = context;
  const int64_t words[] = {(intptr_t)own, bytes, (intptr_t)all, communicator->peers, bytes};
  return communicator->thread->services->exchange(communicator->thread, communicator->meeting, words);
}

/* The peers learn their places, and then the name that the first has made for their communicator. */
static int connect_peers(FgcStream* stream, Communicator* communicator, void* heard) {
  const int64_t rank = communicator->thread->rank;
  if (!gather_on_host(communicator, &rank, heard, sizeof rank)) return 0;
  int place = 0;
  while (((const int64_t*)heard)[place] != rank) ++place;
  ncclUniqueId name = {{0}};
  if ((place == 0 && !FGC_CHECK_NCCL(stream, ncclGetUniqueId, &name)) ||
      !gather_on_host(communicator, &name, heard, sizeof name)) {
    return 0;
  }
  memcpy(&name, heard, sizeof name);
  if (!FGC_CHECK_NCCL(stream, ncclCommInitRank, &communicator->handle, (int)communicator->peers, name, place)) return 0;
#ifdef FGC_SIMULATED_NCCL_H_
  return check_nccl(stream, sim_connect(communicator->handle, gather_on_host, communicator), "ncclCommInitRank");
#else
  return 1;
#endif
}

static ncclComm_t find_communicator(FgcThread* thread, const FgcCollective* collective) {
  FgcStream* stream = fgc_device_stream(thread);
  FgcExtension* nccl = &stream->extensions[FGC_NCCL];
  for (const Communicator* known = nccl->state; known != NULL; known = known->next) {
    if (known->meeting != collective->meeting) continue;
    if (known->handle == NULL) fgc_stream_fail(stream, "the GPUs lost their connection in an earlier call");
    return known->handle;
  }
  Communicator* communicator = malloc(sizeof(Communicator));
  void* heard = calloc(collective->peers, sizeof(ncclUniqueId));
  if (communicator != NULL) {
    *communicator = (Communicator){nccl->state, thread, collective->meeting, collective->peers, NULL};
  }
  const int connected = communicator != NULL && heard != NULL ? connect_peers(stream, communicator, heard)
                                                              : fgc_stream_fail(stream, "there is not enough memory");
  free(heard);
  if (!connected) {
    free(communicator);
    return NULL;
  }
  *nccl = (FgcExtension){.state = communicator, .close = close_communicators, .watch = watch_communicators};
  return communicator->handle;
}

static int start_one(FgcStream* stream, ncclComm_t handle, const FgcCollective* collective, const int64_t* tensor) {
  static const ncclDataType_t kTypes[] = {ncclInt8,  ncclUint8,  ncclInt32,   ncclUint32,
                                          ncclInt64, ncclUint64, ncclFloat32, ncclFloat64};
  static const ncclRedOp_t kCombiners[] = {ncclSum, ncclProd, ncclMax, ncclMin};
  const ncclDataType_t type = kTypes[collective->dtype];
  const ncclRedOp_t combiner = kCombiners[collective->combiner];
  const char* from = FGC_ADDRESS(tensor[0]);
  char* to = FGC_ADDRESS(tensor[1]);
  const size_t count = tensor[2];
  if (count == 0) return 1;
  if (collective->kind == 0) {
    return FGC_CHECK_NCCL(stream, ncclAllReduce, from, to, count, type, combiner, handle, stream->handle);
  }
  if (collective->kind == 1) {
    return FGC_CHECK_NCCL(stream, ncclAllGather, from, to, count, type, handle, stream->handle);
  }
  if (collective->kind == 2) {
    return FGC_CHECK_NCCL(stream, ncclReduceScatter, from, to, count, type, combiner, handle, stream->handle);
  }
  for (int peer = 0; peer < collective->peers; ++peer) {
    if (!FGC_CHECK_NCCL(stream, ncclSend, from + peer * count, count, type, peer, handle, stream->handle) ||
        !FGC_CHECK_NCCL(stream, ncclRecv, to + peer * count, count, type, peer, handle, stream->handle)) {
      return 0;
    }
  }
  return 1;
}

/* It ends the run before it, so no graph holds a collective. */
uint8_t fgc_device_exchange(FgcThread* thread, const int64_t* words) {
  FgcStream* stream = fgc_device_stream(thread);
  FgcCollective collective;
  memcpy(&collective, words, sizeof collective);
  const int64_t* tensors = words + sizeof collective / sizeof *words;
  ncclComm_t handle = fgc_stream_submit(stream) ? find_communicator(thread, &collective) : NULL;
  if (handle == NULL || !check_nccl(stream, ncclGroupStart(), "ncclGroupStart")) return 0;
  int started = 1;
  for (int64_t i = 0; started && i < collective.tensors; ++i) {
    started = start_one(stream, handle, &collective, tensors + 3 * i);
  }
  return check_nccl(stream, ncclGroupEnd(), "ncclGroupEnd") && started;
}
