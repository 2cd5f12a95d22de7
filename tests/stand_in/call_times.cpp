// Times kernel launches and the NCCL calls of two ranks, for tools/benchmarks/watch_cost.py.
// For each number of calls on its input, it prints a line: the host's microseconds for a launch and for an
// NCCL call, the microseconds from the end of one all-reduce to the end of the next, and its peak memory in
// MiB. For a GPU, build it with: nvcc -x cu -std=c++20 -O2 call_times.cpp -lnccl -o call_times The ranks
// share a lone GPU, which needs NCCL 2.30 and NCCL_MULTI_RANK_GPU_ENABLE=1.
#include <nccl.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <fstream>
#include <iostream>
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

struct Microseconds {
  float on_host;
  float until_done;
};

/// The medians over batches. A batch is too short to fill the launch queue.
template <class Call>
Microseconds time_of(Call call, long calls) {
  constexpr int kBatch = 100;
  constexpr std::size_t kMostKept = 10'000;
  std::array<std::vector<float>, 2> times;
  for (long made = 0; made < calls; made += kBatch) {
    const auto start = std::chrono::steady_clock::now();
    const auto note = [&](std::vector<float>& kept) {
      const std::chrono::duration<float, std::micro> time = std::chrono::steady_clock::now() - start;
      if (kept.size() < kMostKept) kept.push_back(time.count() / kBatch);
    };
    for (int index = 0; index < kBatch; ++index) call();
    note(times[0]);
    cudaDeviceSynchronize();
    note(times[1]);
  }
  for (std::vector<float>& kept : times) std::ranges::sort(kept);
  return {times[0].at(times[0].size() / 2), times[1].at(times[1].size() / 2)};
}

/// Every copy of this program then runs on the same core, so that none is luckier than another.
void stay_on_last_core() {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  for (int core = 0; CPU_COUNT(&cores) > 1; ++core) CPU_CLR(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
}

double peak_mebibytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  status >> word;
  return std::stod(word) / 1024;
}

}  // namespace

int main() {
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
  const auto all_reduce_on_both = [&] {
    ncclGroupStart();
    for (const int rank : {0, 1})
      ncclAllReduce(data[rank], data[rank] + 8, 2, ncclFloat32, ncclSum, comms[rank], streams[rank]);
    ncclGroupEnd();
  };
  stay_on_last_core();
  for (long calls = 0; std::cin >> calls;) {
    const Microseconds kernel = time_of([&] { launch(streams[0]); }, calls / 2);
    const Microseconds group = time_of(all_reduce_on_both, calls / 4);
    std::cout << kernel.on_host << ' ' << group.on_host / 2 << ' ' << group.until_done << ' '
              << peak_mebibytes() << std::endl;
  }
  for (ncclComm_t comm : comms) ncclCommDestroy(comm);
}
