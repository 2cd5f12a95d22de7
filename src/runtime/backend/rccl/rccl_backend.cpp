// RCCL and HIP, both loaded at run time.
// RCCL reuses our declarations of NCCL, which were compared with nccl.h.in of RCCL 2.21.5.
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "runtime/backend/nccl_api/nccl_device.hpp"
#include "runtime/backend/rccl/hip_calls.hpp"
#include "scenarios/support/embedded_file.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn {
/// Our kernels for AMD's GPUs; none if the build had no compiler for them.
std::span<const EmbeddedFile> amd_kernel_files();

namespace rccl {
namespace {

constexpr const char* kSoname = "librccl.so.1";

/// RCCL must be given streams of the very HIP that it uses, so HIP's calls are looked up through RCCL.
class HipRuntime final : public nccl::Runtime {
 public:
  explicit HipRuntime(const SharedLibrary& library)
      : error_name_(library.find<const char*(int)>("hipGetErrorName")) {
#define SCN_FIND(name, ...) name = library.find<int(__VA_ARGS__)>("hip" #name);
    SCN_RUNTIME_CALLS(SCN_FIND)
    SCN_HIP_CALLS(SCN_FIND)
#undef SCN_FIND
    prefix = "hip";  // its legacy stream is the null stream
  }

  [[nodiscard]] bool is_loaded() const { return GetDeviceCount != nullptr && error_name_ != nullptr; }

  /// Throws Unavailable if there are none.
  [[nodiscard]] int count_gpus() const {
    int count = 0;
    const int code = GetDeviceCount(&count);
    if (code == 0 && count > 0) return count;
    throw Unavailable(strformat("HIP finds no AMD GPU ({}); check the amdgpu driver, and access to /dev/kfd",
                                describe_error(code)),
                      Obstacle::none);
  }

  [[nodiscard]] Stack describe() const {
    int version = 0;
    call("DriverGetVersion", DriverGetVersion, &version);
    Stack stack{.backend = BackendKind::rccl,
                .cuda_driver = strformat("{}.{}", version / 10'000'000, version / 100'000 % 100)};
    for (int index = 0, count = count_gpus(); index < count; ++index) {
      std::array<char, 256> name{};
      std::array<char, 64> bus_id{};
      Gpu& gpu = stack.gpus.emplace_back(Gpu{.index = index});
      call("DeviceGetName", DeviceGetName, name.data(), static_cast<int>(name.size() - 1), index);
      call("DeviceGetPCIBusId", DeviceGetPCIBusId, bus_id.data(), static_cast<int>(bus_id.size() - 1), index);
      call("DeviceTotalMem", DeviceTotalMem, &gpu.memory, index);
      call("DeviceGetAttribute", DeviceGetAttribute, &gpu.multiprocessors, kMultiprocessorCount, index);
      gpu.name = name.data();
      gpu.bus_id = bus_id.data();
    }
    return stack;
  }

  [[nodiscard]] std::string describe_error(int code) const override { return error_name_(code); }

  void* allocate_pinned(std::uint64_t bytes) override {
    void* address = nullptr;
    call("HostMalloc", HostMalloc, &address, bytes, kPortableAndCoherent);
    return address;
  }
  void release_pinned(void* address) override { call("HostFree", HostFree, address); }

  void load_kernels(int gpu) override {
    // A code object is read in place, and an embedded file has no alignment.
    static const std::string kImage(amd_kernel_files().front().content);
    void* module = nullptr;
    const int code = ModuleLoadData(&module, kImage.data());
    if (code == nccl::common::kNoKernelImage)
      throw Unavailable(strformat(
          "this binary has no code for GPU {}: build it with SCN_AMD_ARCHITECTURES that cover it", gpu));
    check(code, "loading kernels");
    Functions functions{};
#define SCN_NAME(name) "scn_" #name,
    constexpr std::array kNames{SCN_KERNELS(SCN_NAME)};
    for (std::size_t kernel = 0; kernel < kNames.size(); ++kernel)
      call("ModuleGetFunction", ModuleGetFunction, &functions.at(kernel), module, kNames.at(kernel));
    const std::lock_guard lock(mutex_);
    functions_.emplace(gpu, functions);
  }

  void launch(int gpu, nccl::Kernel kernel, unsigned blocks, unsigned threads, void** arguments,
              StreamHandle stream) override {
    std::unique_lock lock(mutex_);
    void* const function = functions_.at(gpu).at(static_cast<std::size_t>(kernel));
    lock.unlock();
    call("ModuleLaunchKernel", ModuleLaunchKernel, function, blocks, 1, 1, threads, 1, 1, 0, stream,
         arguments, nullptr);
  }

 private:
  using Functions = std::array<void*, nccl::kKernels>;

#define SCN_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  SCN_HIP_CALLS(SCN_DECLARE)
#undef SCN_DECLARE
  const char* (*error_name_)(int);
  std::mutex mutex_;
  std::map<int, Functions> functions_;  ///< by GPU
};

/// A machine with no AMD GPU seldom has RCCL either, and the GPU is the cause to name.
std::shared_ptr<const nccl::Library> load_rccl(const std::string& path) {
  if (!path.empty()) return std::make_shared<nccl::Library>(library_at(path, kSoname), "RCCL");
  try {
    return std::make_shared<nccl::Library>(kSoname, "RCCL");
  } catch (const InputError& error) {
    for (const char* name : {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"}) {
      if (const HipRuntime hip{SharedLibrary(name)}; hip.is_loaded()) std::ignore = hip.count_gpus();
    }
    throw Unavailable(strformat("{}; install ROCm's RCCL, or name a library with --nccl PATH", error.what()));
  }
}

class RcclBackend final : public Backend {
 public:
  explicit RcclBackend(const BackendOptions& options)
      : library_(load_rccl(options.nccl_path)), hip_(SharedLibrary(library_->path())) {
    if (!hip_.is_loaded())
      throw InputError(strformat("{} is not RCCL: it does not use HIP", printable(library_->path())));
    std::ignore = hip_.count_gpus();
    if (amd_kernel_files().empty())
      throw Unavailable(
          "this binary has no kernels for AMD's GPUs: build it with ROCm's clang, or clang 17 or later with "
          "lld");
  }

  Stack describe() override {
    Stack stack = hip_.describe();
    stack.nccl_path = library_->path();
    stack.nccl_version = library_->version();
    return stack;
  }

  std::unique_ptr<Device> open(int world_rank, int gpu) override {
    return nccl::open_device(hip_, library_, world_rank, gpu);
  }

  std::vector<CommHandle> comm_init_all(std::span<Device* const> devices) override {
    return nccl::init_all(*library_, devices);
  }

 private:
  std::shared_ptr<const nccl::Library> library_;
  HipRuntime hip_;
};

}  // namespace
}  // namespace rccl

std::unique_ptr<Backend> make_rccl_backend(const BackendOptions& options) {
  return std::make_unique<rccl::RcclBackend>(options);
}

}  // namespace scn
