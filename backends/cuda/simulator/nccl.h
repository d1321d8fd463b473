/* The part of NCCL that fgc calls, as the simulator provides it. */
#ifndef FGC_SIMULATED_NCCL_H_
#define FGC_SIMULATED_NCCL_H_

#include <cuda_runtime_api.h>

#pragma GCC visibility push(hidden)
/* NOLINTBEGIN: the names are NVIDIA's. */
typedef enum { ncclSuccess, ncclSystemError, ncclInvalidUsage } ncclResult_t;
typedef enum {
  ncclInt8,
  ncclUint8,
  ncclInt32,
  ncclUint32,
  ncclInt64,
  ncclUint64,
  ncclFloat32,
  ncclFloat64
} ncclDataType_t;
typedef enum { ncclSum, ncclProd, ncclMax, ncclMin } ncclRedOp_t;
typedef struct {
  char internal[128];
} ncclUniqueId;
typedef struct SimCommunicator* ncclComm_t;

const char* ncclGetErrorString(ncclResult_t status);
ncclResult_t ncclGetUniqueId(ncclUniqueId* name);
ncclResult_t ncclCommInitRank(ncclComm_t* communicator, int peers, ncclUniqueId name, int place);
ncclResult_t ncclCommDestroy(ncclComm_t communicator);
ncclResult_t ncclCommAbort(ncclComm_t communicator);
ncclResult_t ncclCommGetAsyncError(ncclComm_t communicator, ncclResult_t* status);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t combiner,
                           ncclComm_t communicator, cudaStream_t stream);
ncclResult_t ncclReduceScatter(const void* from, void* to, size_t count, ncclDataType_t type, ncclRedOp_t combiner,
                               ncclComm_t communicator, cudaStream_t stream);
ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type, ncclComm_t communicator,
                           cudaStream_t stream);
ncclResult_t ncclSend(const void* from, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream);
ncclResult_t ncclRecv(void* to, size_t count, ncclDataType_t type, int peer, ncclComm_t communicator,
                      cudaStream_t stream);
/* NOLINTEND */

/* It has no network of its own, so it is lent a way to gather bytes from every peer. This ends
 * ncclCommInitRank. */
ncclResult_t sim_connect(ncclComm_t communicator,
                         int (*gather)(void* context, const void* own, void* all, int64_t bytes), void* context);
#pragma GCC visibility pop

#endif /* FGC_SIMULATED_NCCL_H_ */
