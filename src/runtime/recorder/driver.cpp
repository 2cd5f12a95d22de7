#include "runtime/recorder/driver.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <stdexcept>
#include <string>

namespace scn::recorder {
namespace {

constexpr int kNewestCudaMajor = 13;

/// The driver, if the job has loaded it. Throws if it is a version whose arguments may differ.
void* driver_library() {
  static constinit std::atomic<void*> known = nullptr;
  if (known != nullptr) return known;
  void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  int version = 0;
  if (void* const ask = find_symbol(library, "cuDriverGetVersion"))
    reinterpret_cast<int (*)(int*)>(ask)(&version);
  if (version / 1000 < 12 || version / 1000 > kNewestCudaMajor)
    throw std::runtime_error("it does not know CUDA " + std::to_string(version / 1000));
  return known = library;
}

/// A function of the driver's. A call returns whether the driver has it and it succeeded.
class DriverFunction {
 public:
  constexpr explicit DriverFunction(const char* name) : name_(name) {}

  template <class... Arguments>
  bool operator()(Arguments... arguments) {
    if (!searched_) {
      void* const library = driver_library();
      if (library == nullptr) return false;
      address_ = find_symbol(library, name_);
      searched_ = true;
    }
    if (address_ == nullptr) return false;
    const int code = reinterpret_cast<int (*)(Arguments...)>(address_.load())(arguments...);
    if (code != 0) error_ = code;
    return code == 0;
  }

  /// Its latest failure, as the end of a message. Empty if it has had none.
  [[nodiscard]] std::string failure() const {
    return error_ == 0 ? "" : std::string("; ") + name_ + " failed with code " + std::to_string(error_);
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
  std::atomic<bool> searched_ = false;
  std::atomic<int> error_ = 0;
};

constinit DriverFunction context_get_current("cuCtxGetCurrent");
constinit DriverFunction context_get_device("cuCtxGetDevice");
constinit DriverFunction context_push("cuCtxPushCurrent_v2");
constinit DriverFunction context_pop("cuCtxPopCurrent_v2");
constinit DriverFunction stream_get_context("cuStreamGetCtx");
constinit DriverFunction stream_get_flags("cuStreamGetFlags");
constinit DriverFunction stream_get_capture("cuStreamGetCaptureInfo_v2");
constinit DriverFunction stream_write_value("cuStreamWriteValue32_v2");
constinit DriverFunction kernel_get_name("cuKernelGetName");
constinit DriverFunction function_get_name("cuFuncGetName");
constinit DriverFunction pointer_get_attribute("cuPointerGetAttribute");
constinit DriverFunction host_register("cuMemHostRegister_v2");
constinit DriverFunction host_get_device_pointer("cuMemHostGetDevicePointer_v2");
constinit DriverFunction exchange_capture_mode("cuThreadExchangeStreamCaptureMode");

Word current_context() {
  Word context = 0;
  return context_get_current(&context) ? context : 0;
}

}  // namespace

StreamKey identify_stream(Word handle, bool per_thread) {
  if (handle == 0) handle = per_thread ? kPerThreadHandle : kLegacyHandle;
  if (handle > kPerThreadHandle) return {handle};
  return {handle, current_context() + (handle == kPerThreadHandle ? pthread_self() : 0)};
}

bool waits_for_legacy_stream(StreamKey stream) {
  constexpr unsigned kNonBlocking = 1;
  unsigned flags = 0;
  return stream.handle <= kPerThreadHandle ||
         (stream_get_flags(stream.handle, &flags) && (flags & kNonBlocking) == 0);
}

std::optional<std::uint64_t> capture_of(StreamKey stream) {
  int status = 0;
  std::uint64_t id = 0;
  const bool known = stream.handle != kLegacyHandle &&
                     stream_get_capture(stream.handle, &status, &id, nullptr, nullptr, nullptr);
  return known && status != 0 ? std::optional(id) : std::nullopt;
}

int current_device() {
  int device = 0;
  return context_get_device(&device) ? device : 0;
}

const char* kernel_name(Word function) {
  // A launch takes either kind of handle.
  const char* name = nullptr;
  return function_get_name(&name, function) || kernel_get_name(&name, function) ? name : nullptr;
}

MemoryKind memory_at(Word address) {
  constexpr int kMemoryTypeAttribute = 2;
  constexpr unsigned kHostMemory = 1;
  unsigned type = 0;
  if (!pointer_get_attribute(&type, kMemoryTypeAttribute, address) || type == 0) return MemoryKind::pageable;
  return type == kHostMemory ? MemoryKind::pinned : MemoryKind::device;
}

void share_with_gpus(void* address, std::size_t bytes) {
  constexpr unsigned kPortableAndMapped = 3;
  Word on_gpu = 0;
  if (host_get_device_pointer(&on_gpu, address, 0U)) return;
  // In any other mode, registering would spoil a capture that is under way.
  int mode = 2;
  const bool relaxed = exchange_capture_mode(&mode);
  host_register(address, bytes, kPortableAndMapped);
  if (relaxed) exchange_capture_mode(&mode);
}

void queue_mark(StreamKey stream, std::uint32_t* address, std::uint32_t value) {
  // One thread may drive several GPUs without making each current.
  Word context = 0;
  const bool switches = stream.handle > kPerThreadHandle && stream_get_context(stream.handle, &context) &&
                        context != current_context() && context_push(context);
  // The mapping is looked up each time, since it ends with its context, and a write to it would then fault.
  Word on_gpu = 0;
  const bool queued =
      host_get_device_pointer(&on_gpu, address, 0U) && stream_write_value(stream.handle, on_gpu, value, 0U);
  if (switches) context_pop(&context);
  if (queued) return;
  throw std::runtime_error("the GPU cannot write its progress to the recording" + host_register.failure() +
                           stream_write_value.failure());
}

}  // namespace scn::recorder
