#pragma once

#include "runtime/backend/backend.hpp"
#include "runtime/backend/nccl_api/kernels.hpp"

// This folder holds what the NCCL and RCCL backends share: RCCL has NCCL's calls, and HIP has CUDA's.
namespace scn::nccl {

// Each row has a call's name without its prefix, and its parameters. Every call returns an error code.
// clang-format off
#define SCN_RUNTIME_CALLS(X)                                               \
  X(GetLastError)                                                          \
  X(SetDevice, int)                                                        \
  X(MemGetInfo, std::size_t*, std::size_t*)                                \
  X(DeviceSynchronize)                                                     \
  X(StreamCreateWithFlags, StreamHandle*, unsigned)                        \
  X(StreamSynchronize, StreamHandle)                                       \
  X(StreamWaitEvent, StreamHandle, EventHandle, unsigned)                  \
  X(EventCreateWithFlags, EventHandle*, unsigned)                          \
  X(EventDestroy, EventHandle)                                             \
  X(EventRecord, EventHandle, StreamHandle)                                \
  X(EventQuery, EventHandle)                                               \
  X(EventSynchronize, EventHandle)                                         \
  X(EventElapsedTime, float*, EventHandle, EventHandle)                    \
  X(Malloc, void**, std::size_t)                                           \
  X(Free, void*)                                                           \
  X(MallocAsync, void**, std::size_t, StreamHandle)                        \
  X(FreeAsync, void*, StreamHandle)                                        \
  X(Memcpy, void*, const void*, std::size_t, int)                          \
  X(MemcpyAsync, void*, const void*, std::size_t, int, StreamHandle)       \
  X(StreamBeginCapture, StreamHandle, int)                                 \
  X(StreamEndCapture, StreamHandle, void**)                                \
  X(GraphInstantiateWithFlags, GraphHandle*, void*, unsigned long long)    \
  X(GraphLaunch, GraphHandle, StreamHandle)                                \
  X(GraphDestroy, void*)                                                   \
  X(GraphExecDestroy, GraphHandle)
// clang-format on

/// The numbers that CUDA and HIP agree on.
namespace common {
inline constexpr int kOutOfMemory = 2;
inline constexpr int kNoKernelImage = 209;
inline constexpr int kNotSupported = 801;
inline constexpr int kFirstCaptureError = 900;
inline constexpr int kLastCaptureError = 908;
inline constexpr unsigned kNonBlockingStream = 1;
inline constexpr unsigned kEventWithoutTiming = 2;
inline constexpr int kThreadLocalCapture = 1;
inline constexpr StreamHandle kPerThreadStream{2};
enum CopyKind : int { host_to_host, host_to_device, device_to_host, device_to_device };
}  // namespace common

/// CUDA's runtime or HIP's. Its methods throw CallError.
class Runtime {
 public:
  virtual ~Runtime() = default;

  // A call that this version lacks is null.
#define SCN_DECLARE(name, ...) int (*name)(__VA_ARGS__) = nullptr;
  SCN_RUNTIME_CALLS(SCN_DECLARE)
#undef SCN_DECLARE
  std::string prefix;  ///< of the calls' names
  StreamHandle legacy_stream{};
  /// Whether an event may be queried while the stream that it was recorded on is being captured.
  bool queries_beside_capture = false;

  /// `name` has no prefix.
  template <class... Parameters, class... Arguments>
  void call(const char* name, int (*function)(Parameters...), Arguments... arguments) const {
    if (function == nullptr)
      throw CallError(CallError::Kind::unsupported, "this runtime has no " + prefix + name);
    if (const int code = function(arguments...); code != 0) fail(code, prefix + name);
  }
  void check(int code, const char* what) const {
    if (code != 0) fail(code, what);
  }

  [[nodiscard]] virtual std::string describe_error(int code) const = 0;
  /// Every GPU sees it at the host's address, and sees the host's writes at once.
  virtual void* allocate_pinned(std::uint64_t bytes) = 0;
  virtual void release_pinned(void* address) = 0;
  /// Onto the current GPU, which is this one.
  virtual void load_kernels(int gpu) = 0;
  virtual void launch(int gpu, Kernel kernel, unsigned blocks, unsigned threads, void** arguments,
                      StreamHandle stream) = 0;
  virtual void launch_lazy(int /*rank*/, StreamHandle /*stream*/) {
    throw lacks("a kernel that is loaded late");
  }
  virtual void range_push(const std::string& /*name*/) {}
  virtual void range_pop() {}

 private:
  [[noreturn]] void fail(int code, const std::string& what) const;
};

}  // namespace scn::nccl
