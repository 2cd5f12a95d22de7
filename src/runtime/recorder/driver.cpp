#include "runtime/recorder/driver.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <map>
#include <mutex>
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

/// A function of the driver's.
class DriverFunction {
 public:
  constexpr explicit DriverFunction(const char* name) : name_(name) {}

  /// Whether the driver has it.
  bool exists() {
    if (searched_) return address_ != nullptr;
    void* const library = driver_library();
    if (library == nullptr) return false;
    address_ = find_symbol(library, name_);
    searched_ = true;
    return address_ != nullptr;
  }

  /// Calls a function that exists, and returns its code.
  template <class... Arguments>
  int status(Arguments... arguments) noexcept {
    return reinterpret_cast<int (*)(Arguments...)>(address_.load())(arguments...);
  }

  /// Returns whether the driver has it and it succeeded.
  template <class... Arguments>
  bool operator()(Arguments... arguments) {
    return exists() && status(arguments...) == 0;
  }

  /// Throws unless it succeeds.
  template <class... Arguments>
  void require(Arguments... arguments) {
    if (!exists()) throw std::runtime_error(std::string("CUDA has no ") + name_);
    if (const int code = status(arguments...); code != 0)
      throw std::runtime_error(std::string(name_) + " failed with code " + std::to_string(code));
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
  std::atomic<bool> searched_ = false;
};

constinit DriverFunction context_get_current("cuCtxGetCurrent");
constinit DriverFunction context_get_device("cuCtxGetDevice");
constinit DriverFunction context_get_id("cuCtxGetId");
constinit DriverFunction context_from_green("cuCtxFromGreenCtx");
constinit DriverFunction context_push("cuCtxPushCurrent_v2");
constinit DriverFunction context_pop("cuCtxPopCurrent_v2");
constinit DriverFunction stream_get_context("cuStreamGetCtx");
constinit DriverFunction stream_get_flags("cuStreamGetFlags");
constinit DriverFunction stream_get_capture("cuStreamGetCaptureInfo_v2");
constinit DriverFunction event_create("cuEventCreate");
constinit DriverFunction event_record("cuEventRecord");
constinit DriverFunction event_query("cuEventQuery");
constinit DriverFunction kernel_get_name("cuKernelGetName");
constinit DriverFunction function_get_name("cuFuncGetName");
constinit DriverFunction pointer_get_attribute("cuPointerGetAttribute");
constinit DriverFunction exchange_capture_mode("cuThreadExchangeStreamCaptureMode");

constinit std::atomic<Word> first_context = 0;
constinit std::atomic<bool> has_several_contexts = false;

Word explicit_handle(Word handle, bool per_thread) {
  return handle != 0 ? handle : per_thread ? kPerThreadHandle : kLegacyHandle;
}

Word current_context() {
  Word context = 0;
  return context_get_current(&context) ? context : 0;
}

/// The names of NCCL's kernels by their handles, for a driver that cannot be asked.
struct NotedNames {
  std::mutex mutex;
  std::map<Word, std::string> by_handle;
};

NotedNames& noted_names() {
  static auto* const names = new NotedNames;  // never destroyed, since a job makes calls while it exits
  return *names;
}

}  // namespace

StreamKey identify_stream(Word handle, bool per_thread) {
  handle = explicit_handle(handle, per_thread);
  if (handle > kPerThreadHandle) return {handle};
  const Word context = current_context();
  if (Word first = 0;
      context != first_context && !first_context.compare_exchange_strong(first, context) && context != 0)
    has_several_contexts = true;
  return {handle, context + (handle == kPerThreadHandle ? pthread_self() : 0)};
}

bool is_known_to_be(StreamKey stream, Word handle, bool per_thread) {
  return stream.handle == explicit_handle(handle, per_thread) &&
         (stream.owner == 0 ? handle > kPerThreadHandle : !has_several_contexts);
}

Word context_of(StreamKey stream) {
  Word context = 0;
  return stream.handle > kPerThreadHandle && stream_get_context(stream.handle, &context) ? context
                                                                                         : current_context();
}

Word context_of_green(Word green_context) {
  Word context = 0;
  return context_from_green(&context, green_context) ? context : 0;
}

std::optional<std::uint64_t> id_of_context(Word context) {
  std::uint64_t id = 0;
  return context_get_id(context, &id) ? std::optional(id) : std::nullopt;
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
  return function_get_name(&name, function) || kernel_get_name(&name, function) ? name
                                                                                : noted_kernel_name(function);
}

void note_kernel_name(Word handle, const char* name) {
  if (name == nullptr || function_get_name.exists() || !recording::is_nccl_kernel(name)) return;
  const std::lock_guard lock(noted_names().mutex);
  noted_names().by_handle.emplace(handle, name);
}

const char* noted_kernel_name(Word handle) {
  if (function_get_name.exists()) return nullptr;
  const std::lock_guard lock(noted_names().mutex);
  const auto found = noted_names().by_handle.find(handle);
  return found == noted_names().by_handle.end() ? nullptr : found->second.c_str();
}

MemoryKind memory_at(Word address) {
  constexpr int kMemoryTypeAttribute = 2;
  constexpr unsigned kHostMemory = 1;
  unsigned type = 0;
  if (!pointer_get_attribute(&type, kMemoryTypeAttribute, address) || type == 0) return MemoryKind::pageable;
  return type == kHostMemory ? MemoryKind::pinned : MemoryKind::device;
}

InContext::InContext(Word context)
    : pushed_(context != current_context() && context_pop.exists() && context_push(context)) {}

InContext::~InContext() {
  Word context = 0;
  if (pushed_) context_pop.status(&context);
}

RelaxedCapture::RelaxedCapture() : exchanged_(exchange_capture_mode(&mode_)) {}

RelaxedCapture::~RelaxedCapture() {
  if (exchanged_) exchange_capture_mode.status(&mode_);
}

Word create_event() {
  constexpr unsigned kDisableTiming = 2;
  Word event = 0;
  event_create.require(&event, kDisableTiming);
  return event;
}

void record_event(Word event, StreamKey stream) { event_record.require(event, stream.handle); }

bool has_happened(Word event) { return event_query(event); }

}  // namespace scn::recorder
