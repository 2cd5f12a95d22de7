// Preloaded into an exported program in place of CUDA and NCCL. It prints each transfer, checks that buffers
// lie inside an allocation, and never blocks. PRETEND_GPUS and PRETEND_NCCL describe the machine.
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace {

struct Comm {
  int ranks;
  int rank;
};

thread_local int device = -1;
thread_local int world_rank = -1;
thread_local const char* buffers_begin = nullptr;
thread_local const char* buffers_end = nullptr;

int setting(const char* name, int fallback) {
  const char* value = std::getenv(name);
  return value == nullptr ? fallback : static_cast<int>(std::strtol(value, nullptr, 10));
}

int transfer(const char* name, const char* input, size_t inputs, const char* output, size_t outputs,
             size_t count, int type, int peer) {
  const size_t bytes = count * static_cast<size_t>("\1\1\4\4\10\10\2\4\10\2\1\1"[type]);
  const auto outside = [&](const char* buffer, size_t blocks) {
    return blocks != 0 && buffers_begin != nullptr &&
           (buffer < buffers_begin || buffer + blocks * bytes > buffers_end);
  };
  if (outside(input, inputs) || outside(output, outputs)) std::abort();
  std::printf("rank %d on GPU %d: %s %zu %d\n", world_rank, device, name, count, peer);
  return 0;
}

}  // namespace

extern "C" {

struct UniqueId {
  char bytes[128];
};

int cudaGetDeviceCount(int* count) { return *count = setting("PRETEND_GPUS", 8), 0; }
int ncclGetVersion(int* version) { return *version = setting("PRETEND_NCCL", 23007), 0; }
int cudaSetDevice(int chosen) { return device = chosen, 0; }
int cudaMallocHost(void** buffer, size_t bytes) { return *buffer = std::malloc(bytes), 0; }
int ncclCommGetAsyncError(Comm* /*comm*/, int* state) { return *state = 0; }

// A thread's first allocation holds the buffers of its transfers.
int cudaMalloc(char** buffer, size_t bytes) {
  *buffer = static_cast<char*>(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  if (buffers_begin == nullptr) buffers_begin = *buffer, buffers_end = *buffer + bytes;
  return 0;
}

int ncclMemAlloc(char** buffer, size_t bytes) { return cudaMalloc(buffer, bytes); }

int ncclCommInitRank(Comm** comm, int ranks, UniqueId /*id*/, int rank) {
  if (world_rank < 0) world_rank = rank;
  for (const char* name : {"NCCL_ALGO", "NCCL_MULTI_RANK_GPU_ENABLE", "NCCL_HOSTID"}) {
    if (const char* value = std::getenv(name)) std::printf("%s=%s\n", name, value);
  }
  *comm = new Comm{ranks, rank};
  return transfer("init", nullptr, 0, nullptr, 0, static_cast<size_t>(ranks), 0, rank);
}
int ncclCommInitRankConfig(Comm** comm, int ranks, UniqueId id, int rank) {
  return ncclCommInitRank(comm, ranks, id, rank);
}
int ncclCommInitRankScalable(Comm** comm, int ranks, int rank) {
  return ncclCommInitRank(comm, ranks, {}, rank);
}
int ncclCommSplit(Comm* /*parent*/, int /*color*/, int /*key*/, Comm** child) {
  return *child = new Comm{1, 0}, 0;
}
int ncclCommShrink(Comm* parent, int* /*excluded*/, int /*count*/, Comm** child) {
  return ncclCommSplit(parent, 0, 0, child);
}

int ncclAllReduce(char* in, char* out, size_t count, int type) {
  return transfer("all_reduce", in, 1, out, 1, count, type, 0);
}
int ncclBroadcast(char* in, char* out, size_t count, int type, int root) {
  return transfer("broadcast", in, 1, out, 1, count, type, root);
}
int ncclAllGather(char* in, char* out, size_t count, int type, Comm* comm) {
  return transfer("all_gather", in, 1, out, static_cast<size_t>(comm->ranks), count, type, 0);
}
int ncclReduceScatter(char* in, char* out, size_t count, int type, int /*op*/, Comm* comm) {
  return transfer("reduce_scatter", in, static_cast<size_t>(comm->ranks), out, 1, count, type, 0);
}
int ncclSend(char* in, size_t count, int type, int peer) {
  return transfer("send", in, 1, in, 0, count, type, peer);
}
int ncclRecv(char* out, size_t count, int type, int peer) {
  return transfer("recv", out, 0, out, 1, count, type, peer);
}

// clang-format off
#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(ncclGetUniqueId) SUCCEEDS(ncclGroupStart) SUCCEEDS(ncclGroupEnd) SUCCEEDS(ncclReduce)
SUCCEEDS(ncclAlltoAll) SUCCEEDS(ncclGather) SUCCEEDS(ncclScatter) SUCCEEDS(ncclCommRegister)
SUCCEEDS(ncclRedOpCreatePreMulSum)
SUCCEEDS(ncclCommDeregister) SUCCEEDS(ncclCommWindowRegister) SUCCEEDS(ncclCommWindowDeregister) SUCCEEDS(ncclCommRevoke)
SUCCEEDS(ncclCommFinalize) SUCCEEDS(ncclCommDestroy) SUCCEEDS(ncclCommAbort)
SUCCEEDS(cudaStreamCreate) SUCCEEDS(cudaStreamCreateWithFlags) SUCCEEDS(cudaStreamSynchronize)
SUCCEEDS(cudaStreamWaitEvent) SUCCEEDS(cudaDeviceSynchronize) SUCCEEDS(cudaEventCreate)
SUCCEEDS(cudaEventCreateWithFlags) SUCCEEDS(cudaEventRecord) SUCCEEDS(cudaEventSynchronize)
SUCCEEDS(cudaEventElapsedTime) SUCCEEDS(cudaMemcpy) SUCCEEDS(cudaMemcpyAsync) SUCCEEDS(cudaMallocAsync)
SUCCEEDS(cudaFree) SUCCEEDS(cudaFreeHost) SUCCEEDS(cudaFreeAsync) SUCCEEDS(cudaStreamBeginCapture)
SUCCEEDS(cudaStreamEndCapture) SUCCEEDS(cudaGraphInstantiateWithFlags) SUCCEEDS(cudaGraphLaunch)
SUCCEEDS(cudaGraphDestroy) SUCCEEDS(cudaGraphExecDestroy)
// clang-format on
}
