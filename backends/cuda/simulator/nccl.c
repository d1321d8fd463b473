/* The simulator's NCCL. Each collective waits for the stream, and goes through the host. As on a GPU, one whose
 * peer has left is no error, but never ends. */
#include <math.h>
#include <nccl.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/simulator/machine.h"

struct SimCommunicator {
  size_t peers;
  size_t place;
  int (*gather)(void* context, const void* own, void* all, int64_t bytes);
  void* context;
  cudaStream_t stuck;
};

/* The sends and receives of a group, which must be an all-to-all of two whole tensors. */
static _Thread_local struct {
  int is_open;
  size_t calls;
  const char* from;
  char* to;
  size_t bytes;
  ncclComm_t communicator;
  cudaStream_t stream;
} group;

static const char kName[] = "the name of a communicator";
static const size_t kElementBytes[] = {1, 1, 4, 4, 8, 8, 4, 8};

const char* ncclGetErrorString(ncclResult_t status) {
  return status == ncclInvalidUsage ? "invalid usage, such as two ranks on one GPU" : "a peer or the device has failed";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* name) {
  memcpy(name->internal, kName, sizeof kName);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int peers, ncclUniqueId name, int place) {
  if (strcmp(name.internal, kName) != 0 || place < 0 || place >= peers) return ncclInvalidUsage;
  *communicator = malloc(sizeof(struct SimCommunicator));
  if (*communicator == NULL) return ncclSystemError;
  **communicator = (struct SimCommunicator){.peers = peers, .place = place};
  return ncclSuccess;
}

/* A process that is shown one GPU calls it 0, whichever it is. */
ncclResult_t sim_connect(ncclComm_t communicator, int (*gather)(void*, const void*, void*, int64_t), void* context) {
  communicator->gather = gather;
  communicator->context = context;
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  int own = 0;
  (void)cudaGetDevice(&own);
  own += visible != NULL ? (int)strtol(visible, NULL, 10) : 0;
  int* all = calloc(communicator->peers, sizeof own);
  ncclResult_t status = all != NULL && gather(context, &own, all, sizeof own) ? ncclSuccess : ncclSystemError;
  for (size_t peer = 0; status == ncclSuccess && peer < communicator->peers; ++peer) {
    if (peer != communicator->place && all[peer] == own) status = ncclInvalidUsage;
  }
  free(all);
  return status;
}

ncclResult_t ncclCommDestroy(ncclComm_t communicator) {
  free(communicator);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t communicator) {
  if (communicator->stuck != NULL) sim_set_stuck(communicator->stuck, 0);
  return ncclCommDestroy(communicator);
}

/* A lost peer is reported as a network would report it. */
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status) {
  *status = communicator->stuck != NULL ? ncclSystemError : ncclSuccess;
  return ncclSuccess;
}

/* Every peer's bytes, end to end, or NULL. */
static char* gather(const void* from, size_t bytes, ncclComm_t communicator, cudaStream_t stream) {
  char* all = sim_is_stuck(stream) ? NULL : malloc(bytes * (communicator->peers + 1));
  char* own = all != NULL ? all + bytes * communicator->peers : NULL;
  if (all != NULL && cudaMemcpyAsync(own, from, bytes, cudaMemcpyDeviceToHost, stream) == cudaSuccess &&
      cudaStreamSynchronize(stream) == cudaSuccess) {
    if (communicator->gather(communicator->context, own, all, (int64_t)bytes)) return all;
    sim_set_stuck(communicator->stuck = stream, 1);
  }
  free(all);
  return NULL;
}

static ncclResult_t deliver(void* to, char* all, size_t offset, size_t bytes, cudaStream_t stream) {
  const int delivered = all != NULL &&
                        cudaMemcpyAsync(to, all + offset, bytes, cudaMemcpyHostToDevice, stream) == cudaSuccess &&
                        cudaStreamSynchronize(stream) == cudaSuccess;
  free(all);
  return delivered || sim_is_stuck(stream) ? ncclSuccess : ncclSystemError;
}

/* NCCL takes the maximum and the minimum of floats by fmax and fmin, which drop NaN. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define SIM_COMBINE(name, T)                                                                       \
  for (size_t i = 0; type == name && i < count; ++i) {                                             \
    const T a = ((const T*)total)[i];                                                              \
    const T b = ((const T*)part)[i];                                                               \
    const int takes_b = isnan((double)a) || (combiner == ncclMax ? a < b : b < a);                 \
    ((T*)total)[i] = combiner == ncclSum ? a + b : combiner == ncclProd ? a * b : takes_b ? b : a; \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

static void combine(void* total, const void* part, size_t count, ncclDataType_t type, ncclRedOp_t combiner) {
  SIM_COMBINE(ncclInt8, int8_t) /* NOLINT(bugprone-narrowing-conversions) */
  SIM_COMBINE(ncclUint8, uint8_t)
  SIM_COMBINE(ncclInt32, int32_t)
  SIM_COMBINE(ncclUint32, uint32_t)
  SIM_COMBINE(ncclInt64, int64_t)
  SIM_COMBINE(ncclUint64, uint64_t)
  SIM_COMBINE(ncclFloat32, float)
  SIM_COMBINE(ncclFloat64, double)
}

static char* reduce(const void* from, size_t count, ncclDataType_t type, ncclRedOp_t combiner, ncclComm_t communicator,
                    cudaStream_t stream) {
  const size_t bytes = count * kElementBytes[type];
  char* all = gather(from, bytes, communicator, stream);
  for (size_t peer = 1; all != NULL && peer < communicator->peers; ++peer) {
    combine(all, all + peer * bytes, count, type, combiner);
  }
  return all;
}

ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t combiner,
                           ncclComm_t communicator, cudaStream_t stream) {
  return deliver(to, reduce(from, count, type, combiner, communicator, stream), 0, count * kElementBytes[type], stream);
}

ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t combiner,
                               ncclComm_t communicator, cudaStream_t stream) {
  const size_t bytes = count * kElementBytes[type];
  return deliver(to, reduce(from, count * communicator->peers, type, combiner, communicator, stream),
                 communicator->place * bytes, bytes, stream);
}

ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream) {
  const size_t bytes = count * kElementBytes[type];
  return deliver(to, gather(from, bytes, communicator, stream), 0, bytes * communicator->peers, stream);
}

ncclResult_t ncclGroupStart(void) {
  group.is_open = 1;
  group.calls = 0;
  return ncclSuccess;
}

ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  if (group.calls++ == 0) group.from = from;
  group.bytes = count * kElementBytes[type];
  group.communicator = communicator;
  group.stream = stream;
  return group.is_open && from == group.from + peer * group.bytes ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream) {
  if (group.calls++ == 1) group.to = to;
  const int matches =
      count * kElementBytes[type] == group.bytes && communicator == group.communicator && stream == group.stream;
  return group.is_open && matches && to == group.to + peer * group.bytes ? ncclSuccess : ncclInvalidUsage;
}

ncclResult_t ncclGroupEnd(void) {
  group.is_open = 0;
  if (group.calls == 0) return ncclSuccess;
  const size_t peers = group.communicator->peers;
  if (group.calls != 2 * peers) return ncclInvalidUsage;
  char* all = gather(group.from, peers * group.bytes, group.communicator, group.stream);
  for (size_t peer = 0; all != NULL && peer < peers; ++peer) {
    memmove(all + peer * group.bytes, all + (peer * peers + group.communicator->place) * group.bytes, group.bytes);
  }
  return deliver(group.to, all, 0, peers * group.bytes, group.stream);
}
