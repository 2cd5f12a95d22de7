// Times kernel launches and NCCL calls on one GPU, for tools/benchmarks/watch_cost.py.
// Usage: call_times CALLS
// It prints the microseconds of a launch and of an NCCL call, and then its peak memory in KiB.
// For a GPU, build it with: nvcc -x cu -std=c++20 -O2 call_times.cpp -lnccl -o call_times
#include <nccl.h>

#include <algorithm>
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
  ncclComm_t comm = nullptr;
  cudaStream_t stream = nullptr;
  float* data = nullptr;
  if (ncclCommInitAll(&comm, 1, nullptr) != ncclSuccess) return 1;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  cudaMalloc(&data, 64);
  const double per_launch = microseconds_of([&] { launch(stream); }, calls);
  const double per_call =
      microseconds_of([&] { ncclAllReduce(data, data + 8, 8, ncclFloat32, ncclSum, comm, stream); }, calls);
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  status >> word;
  std::printf("%f %f %s\n", per_launch, per_call, word.c_str());
  ncclCommDestroy(comm);
}
