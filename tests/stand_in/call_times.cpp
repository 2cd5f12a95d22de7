// Times kernel launches and the NCCL calls of two ranks, for tools/benchmarks/watch_cost.py.
// Usage: call_times CALLS
// It prints the microseconds of a launch and of an NCCL call, and then its peak memory in KiB.
// For a GPU, build it with: nvcc -x cu -std=c++20 -O2 call_times.cpp -lnccl -o call_times
// The ranks share a lone GPU, which needs NCCL 2.30 and NCCL_MULTI_RANK_GPU_ENABLE=1.
#include <nccl.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

namespace {

#ifdef __CUDACC__
__global__ void nothing() {}
void launch(cudaStream_t stream) { nothing<<<1, 1, 0, stream>>>(); }
#else
void launch(cudaStream_t stream) {
  cudaLaunchKernel("nothing", stream, [] {});
}
#endif

/// The median over batches. A batch is too short to fill the launch queue, so this is the host's time.
template <class Call>
double microseconds_of(Call call, long calls) {
  constexpr int kBatch = 100;
  std::vector<float> times;
  for (long made = 0; made < calls; made += kBatch) {
    const auto start = std::chrono::steady_clock::now();
    for (int index = 0; index < kBatch; ++index) call();
    const std::chrono::duration<float, std::micro> time = std::chrono::steady_clock::now() - start;
    if (times.size() < 10'000) times.push_back(time.count() / kBatch);
    cudaDeviceSynchronize();
  }
  std::ranges::sort(times);
  return times.at(times.size() / 2);
}

}  // namespace

int main(int /*count*/, char** words) {
  const long calls = std::stol(words[1]) / 2;
  int gpus = 0;
  cudaGetDeviceCount(&gpus);
  // A lone rank would only copy, and the recorder would have no launch to follow.
  const std::array devices{0, gpus > 1 ? 1 : 0};
  std::array<ncclComm_t, 2> comms{};
  std::array<cudaStream_t, 2> streams{};
  std::array<float*, 2> data{};
  if (ncclCommInitAll(comms.data(), 2, devices.data()) != ncclSuccess) return 1;
  for (const int rank : {1, 0}) {
    cudaSetDevice(devices[rank]);
    cudaStreamCreateWithFlags(&streams[rank], cudaStreamNonBlocking);
    cudaMalloc(&data[rank], 64);
  }
  const double per_launch = microseconds_of([&] { launch(streams[0]); }, calls);
  const auto all_reduce_on_both = [&] {
    ncclGroupStart();
    for (const int rank : {0, 1})
      ncclAllReduce(data[rank], data[rank] + 8, 8, ncclFloat32, ncclSum, comms[rank], streams[rank]);
    ncclGroupEnd();
  };
  const double per_call = microseconds_of(all_reduce_on_both, calls / 2) / 2;
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  status >> word;
  std::printf("%f %f %s\n", per_launch, per_call, word.c_str());
  for (ncclComm_t comm : comms) ncclCommDestroy(comm);
}
