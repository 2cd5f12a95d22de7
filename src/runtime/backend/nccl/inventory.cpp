#include <cuda_runtime_api.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/backend/nccl/cuda_runtime.hpp"
#include "runtime/backend/shared_library.hpp"
#include "runtime/backend/traits.hpp"

namespace scn::nccl {
namespace {

std::string format_cuda_version(int code) { return strformat("{}.{}", code / 1000, code % 1000 / 10); }

int driver_cuda_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

Unavailable why_no_gpu(cudaError_t code) {
  if (code == cudaErrorInsufficientDriver && driver_cuda_version() == 0) {
    // A container shows the kernel's driver even if it was given none of the driver's libraries.
    const bool kernel_has_it = access("/proc/driver/nvidia/version", F_OK) == 0;
    return Unavailable("no NVIDIA driver: libcuda.so.1 is missing or does not load",
                       kernel_has_it ? Obstacle::software : Obstacle::none);
  }
  if (code == cudaErrorInsufficientDriver) {
    return Unavailable(strformat(
        "the driver supports CUDA {}, and this binary was built with {}; build it with an older toolkit",
        format_cuda_version(driver_cuda_version()), format_cuda_version(CUDART_VERSION)));
  }
  if (code != cudaSuccess && code != cudaErrorNoDevice) {
    return Unavailable(
        strformat("CUDA does not start: {} ({})", cudaGetErrorString(code), cudaGetErrorName(code)),
        code == cudaErrorStubLibrary ? Obstacle::software : Obstacle::none);
  }
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return Unavailable("the driver shows no GPU", Obstacle::none);
  return Unavailable(strformat("no GPU is visible with CUDA_VISIBLE_DEVICES={}", printable(visible)),
                     count_listed_gpus(visible) == 0 ? Obstacle::hidden_gpus : Obstacle::none);
}

/// The driver's management library. Every question may go unanswered.
class Nvml {
 public:
  Nvml() : started_(ask("nvmlInit_v2")) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml() {
    if (started_) ask("nvmlShutdown");
  }

  std::string driver() {
    std::array<char, 80> text{};
    return ask("nvmlSystemGetDriverVersion", text.data(), unsigned{text.size()}) ? text.data() : "";
  }

  int installed_gpus() {
    unsigned count = 0;
    return ask("nvmlDeviceGetCount_v2", &count) ? static_cast<int>(count) : 0;
  }

  std::uint64_t free_memory(const Gpu& gpu) {
    struct {
      unsigned long long total, free, used;
    } memory{};
    return ask("nvmlDeviceGetMemoryInfo", device(gpu), &memory)
               ? std::min<std::uint64_t>(memory.free, gpu.memory)
               : 0;
  }

  /// In the words of `nvidia-smi topo -m`, with NVL for any number of NVLinks.
  std::string link(const Gpu& from, const Gpu& to) {
    if (from.index == to.index) return "X";
    constexpr int kOverNvlink = 2;
    int status = -1;
    if (ask("nvmlDeviceGetP2PStatus", device(from), device(to), kOverNvlink, &status) && status == 0)
      return "NVL";
    constexpr std::array kLevels{"BOARD", "PIX", "PXB", "PHB", "NODE", "SYS"};  // numbered in tens
    unsigned level = 0;
    const bool known = ask("nvmlDeviceGetTopologyCommonAncestor", device(from), device(to), &level);
    return known && level / 10 < kLevels.size() ? kLevels.at(level / 10) : "?";
  }

 private:
  template <class... Args>
  bool ask(const char* function, Args... args) {
    const auto address = library_.find<int(Args...)>(function);
    return address != nullptr && address(args...) == 0;
  }

  /// By bus id, since NVML ignores CUDA_VISIBLE_DEVICES and numbers GPUs its own way.
  void* device(const Gpu& gpu) {
    void* handle = nullptr;
    return ask("nvmlDeviceGetHandleByPciBusId_v2", gpu.bus_id.c_str(), &handle) ? handle : nullptr;
  }

  SharedLibrary library_{"libnvidia-ml.so.1"};
  bool started_;
};

Gpu describe_gpu(int index) {
  cudaDeviceProp properties{};
  cuda_runtime().check(cudaGetDeviceProperties(&properties, index), "cudaGetDeviceProperties");
  std::array<char, 32> bus_id{};
  cuda_runtime().check(cudaDeviceGetPCIBusId(bus_id.data(), bus_id.size(), index), "cudaDeviceGetPCIBusId");
  int mode = 0;
  cuda_runtime().check(cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, index),
                       "cudaDeviceGetAttribute");
  return {.index = index,
          .name = properties.name,
          .bus_id = bus_id.data(),
          .memory = properties.totalGlobalMem,
          .multiprocessors = properties.multiProcessorCount,
          .compute_capability = properties.major * 10 + properties.minor,
          .admits_any_process = mode == cudaComputeModeDefault};
}

}  // namespace

int count_gpus() {
  int count = 0;
  const cudaError_t code = cudaGetDeviceCount(&count);
  if (code != cudaSuccess || count == 0) throw why_no_gpu(code);
  return count;
}

Stack describe_machine() {
  Nvml nvml;
  Stack stack{.driver = nvml.driver(),
              .cuda_driver = format_cuda_version(driver_cuda_version()),
              .cuda_runtime = format_cuda_version(CUDART_VERSION),
              .installed_gpus = nvml.installed_gpus()};
  for (int index = 0, count = count_gpus(); index < count; ++index) {
    Gpu& gpu = stack.gpus.emplace_back(describe_gpu(index));
    gpu.free_memory = nvml.free_memory(gpu);
  }
  for (const Gpu& from : stack.gpus) {
    std::vector<std::string> row;
    row.reserve(stack.gpus.size());
    for (const Gpu& to : stack.gpus) row.push_back(nvml.link(from, to));
    stack.topology.push_back(join(row, " "));
  }
  return stack;
}

}  // namespace scn::nccl
