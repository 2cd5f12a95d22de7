#pragma once

// The functions that the recorder stands in for. Each row gives a Hook's name, action, kind and argument.
// clang-format off

#define SCN_NCCL_TRANSFER(X, name, kind) X(name, transfer, kind, 2) X(name##Config, transfer, kind, 2)

#define SCN_NCCL_HOOKS(X)                                      \
  SCN_NCCL_TRANSFER(X, ncclAllReduce, all_reduce)              \
  SCN_NCCL_TRANSFER(X, ncclAllGather, all_gather)              \
  SCN_NCCL_TRANSFER(X, ncclReduceScatter, reduce_scatter)      \
  SCN_NCCL_TRANSFER(X, ncclBroadcast, broadcast)               \
  SCN_NCCL_TRANSFER(X, ncclReduce, reduce)                     \
  SCN_NCCL_TRANSFER(X, ncclAlltoAll, all_to_all)               \
  SCN_NCCL_TRANSFER(X, ncclGather, gather)                     \
  SCN_NCCL_TRANSFER(X, ncclScatter, scatter)                   \
  X(ncclBcast, transfer, broadcast, 1)                         \
  X(ncclSend, transfer, send, 1)                               \
  X(ncclRecv, transfer, recv, 1)                               \
  X(ncclGroupStart, group_start, other_nccl, -1)               \
  X(ncclGroupEnd, group_end, group_end, -1)                    \
  X(ncclGroupSimulateEnd, group_simulate, other_nccl, -1)      \
  X(ncclCommInitRank, init_rank, comm_init, -1)                \
  X(ncclCommInitRankConfig, init_rank, comm_init, -1)          \
  X(ncclCommInitRankScalable, init_scalable, comm_init, -1)    \
  X(ncclCommInitAll, init_all, comm_init, -1)                  \
  X(ncclCommGetUniqueId, id_for_growth, other_nccl, -1)        \
  X(ncclCommGrow, grow, comm_init, -1)                         \
  X(ncclCommSplit, split, comm_split, -1)                      \
  X(ncclCommShrink, shrink, comm_shrink, -1)                   \
  X(ncclCommGetAsyncError, poll, other_nccl, -1)               \
  X(ncclCommFinalize, close, comm_finalize, -1)                \
  X(ncclCommDestroy, release, comm_destroy, -1)                \
  X(ncclCommAbort, release, comm_abort, -1)                    \
  X(ncclCommRevoke, close, comm_abort, -1)                     \
  X(ncclCommRegister, none, other_nccl, -1)                    \
  X(ncclCommDeregister, none, other_nccl, -1)                  \
  X(ncclCommWindowRegister, window, window_register, -1)       \
  X(ncclCommWindowDeregister, none, other_nccl, -1)            \
  X(ncclPutSignal, one_sided, put, 10)                         \
  X(ncclSignal, one_sided, signal, 5)                          \
  X(ncclWaitSignal, one_sided, wait_signal, 3)                 \
  X(ncclCommSuspend, none, other_nccl, -1)                     \
  X(ncclCommResume, none, other_nccl, -1)                      \
  X(ncclDevCommCreate, none, other_nccl, -1)                   \
  X(ncclMemAlloc, none, other_nccl, -1)                        \
  X(ncclMemFree, none, other_nccl, -1)

#define SCN_HOST_HOOKS(X)                                      \
  X(pthread_barrier_wait, thread_barrier, host_barrier, -1)    \
  X(MPI_Barrier, mpi_barrier, host_barrier, -1)

// A driver function's first two columns are the suffixes of its current symbol and of its per-thread form.
#define SCN_CUDA_STREAM_HOOKS(X)                                           \
  X(, _ptsz, cuLaunchKernel, launch, own_work, 8)                          \
  X(, _ptsz, cuLaunchCooperativeKernel, launch, own_work, 8)               \
  X(, _ptsz, cuLaunchKernelEx, launch_ex, own_work, -1)                    \
  X(, _ptsz, cuLaunchHostFunc, own_work, own_work, 0)                      \
  X(_v2, _ptsz, cuStreamWaitValue32, own_work, own_work, 0)                \
  X(_v2, _ptsz, cuStreamWaitValue64, own_work, own_work, 0)                \
  X(_v2, _ptsz, cuStreamBatchMemOp, own_work, own_work, 0)                 \
  X(, _ptsz, cuWaitExternalSemaphoresAsync, own_work, own_work, 3)         \
  X(, _ptsz, cuMemsetD8Async, own_work, own_work, 3)                       \
  X(, _ptsz, cuMemsetD32Async, own_work, own_work, 3)                      \
  X(_v2, _ptsz, cuMemcpyDtoDAsync, own_work, own_work, 3)                  \
  X(_v2, _ptsz, cuMemcpyDtoHAsync, copy, copy_to_host, 3)                  \
  X(_v2, _ptsz, cuMemcpyHtoDAsync, copy, copy_to_device, 3)                \
  X(, _ptsz, cuMemcpyAsync, copy, own_work, 3)                             \
  X(_v2, _ptds, cuMemcpyDtoH, copy, copy_to_host, -1)                      \
  X(_v2, _ptds, cuMemcpyHtoD, copy, copy_to_device, -1)                    \
  X(, _ptds, cuMemcpy, copy, own_work, -1)                                 \
  X(, _ptsz, cuEventRecord, event_record, event_record, 1)                 \
  X(, _ptsz, cuEventRecordWithFlags, event_record, event_record, 1)        \
  X(, _ptsz, cuStreamWaitEvent, stream_wait, stream_wait, 0)               \
  X(, _ptsz, cuStreamSynchronize, stream_sync, stream_sync, 0)             \
  X(, _ptsz, cuStreamEndCapture, capture_end, other_cuda, 0)               \
  X(, _ptsz, cuGraphInstantiateWithParams, instantiate, other_cuda, -1)    \
  X(, _ptsz, cuGraphLaunch, graph_launch, graph_launch, 1)

// These have no per-thread form.
#define SCN_CUDA_HOOKS(X)                                                  \
  X(_v2, cuGetProcAddress, get_proc_address, other_cuda, -1)               \
  X(, cuCtxSynchronize, may_block, device_sync, -1)                        \
  X(, cuEventSynchronize, event_sync, event_sync, -1)                      \
  X(_v2, cuMemAlloc, may_block, malloc, -1)                                \
  X(_v2, cuMemAllocHost, may_block, malloc_host, -1)                       \
  X(, cuMemHostAlloc, may_block, malloc_host, -1)                          \
  X(_v2, cuMemFree, may_block, free, -1)                                   \
  X(, cuMemFreeHost, may_block, free_host, -1)                             \
  X(, cuModuleLoadData, may_block, load_module, -1)                        \
  X(, cuModuleLoadDataEx, may_block, load_module, -1)                      \
  X(, cuLibraryGetModule, may_block, load_module, -1)                      \
  X(, cuKernelGetFunction, kernel_function, load_module, -1)               \
  X(, cuModuleGetFunction, find_kernel, load_module, -1)                   \
  X(, cuLibraryGetKernel, find_kernel, load_module, -1)                    \
  X(_v2, cuCtxDestroy, context_destroy, other_cuda, -1)                    \
  X(, cuGreenCtxDestroy, green_context_destroy, other_cuda, -1)            \
  X(_v2, cuDevicePrimaryCtxReset, context_reset, other_cuda, -1)           \
  X(_v2, cuDevicePrimaryCtxRelease, context_reset, other_cuda, -1)         \
  X(_v2, cuStreamDestroy, stream_destroy, other_cuda, 0)                   \
  X(_v2, cuGraphInstantiate, instantiate, other_cuda, -1)                  \
  X(, cuGraphInstantiateWithFlags, instantiate, other_cuda, -1)            \
  X(_v2, cuGraphExecUpdate, exec_update, other_cuda, -1)                   \
  X(, cuGraphDestroy, graph_destroy, graph_destroy, -1)                    \
  X(, cuGraphExecDestroy, graph_destroy, graph_destroy, -1)

// clang-format on
