#include "runtime/backend/nccl_api/gpu_device.hpp"

#include <algorithm>
#include <cstdlib>

#define SCN_CALL(name, ...) runtime_.call(#name, runtime_.name __VA_OPT__(, ) __VA_ARGS__)

namespace scn::nccl {
namespace {

// Every GPU sees pinned memory at the host's address.
static_assert(sizeof(SharedWord) == sizeof(std::uint32_t) && SharedWord::is_always_lock_free);

RegionBatch batch_from(std::span<const Region> regions, std::size_t first) {
  RegionBatch batch{};
  for (const Region& region :
       regions.subspan(first, std::min<std::size_t>(regions.size() - first, RegionBatch::kMost))) {
    batch.entries[batch.count++] = {static_cast<char*>(region.address),
                                    region.count * region.pattern.format.bytes, region.pattern};
  }
  return batch;
}

common::CopyKind direction(Memory to, Memory from) {
  if (to == Memory::device) return from == Memory::device ? common::device_to_device : common::host_to_device;
  return from == Memory::device ? common::device_to_host : common::host_to_host;
}

}  // namespace

void Runtime::fail(int code, const std::string& what) const {
  GetLastError();  // or a later call would report it again
  using Kind = CallError::Kind;
  const bool capture = code >= common::kFirstCaptureError && code <= common::kLastCaptureError;
  // No other call that we make is optional, so from those this code is a fault.
  const bool optional = code == common::kNotSupported && what.ends_with("MallocAsync");
  const Kind kind = capture                        ? Kind::refused
                    : optional                     ? Kind::unsupported
                    : code == common::kOutOfMemory ? Kind::out_of_memory
                                                   : Kind::failed;
  throw CallError(kind, strformat("{}: {}", what, describe_error(code)));
}

GpuDevice::GpuDevice(Runtime& runtime, int world_rank, int gpu)
    : runtime_(runtime), world_rank_(world_rank), gpu_(gpu) {
  make_current();
  runtime_.load_kernels(gpu);
  working_ = static_cast<Tally*>(allocate(Memory::device, RegionBatch::kMost * sizeof(Tally)));
  found_ = static_cast<Tally*>(allocate(Memory::pinned, RegionBatch::kMost * sizeof(Tally)));
}

void GpuDevice::make_current() { SCN_CALL(SetDevice, gpu_); }

std::uint64_t GpuDevice::free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  SCN_CALL(MemGetInfo, &free, &total);
  return free;
}

StreamHandle GpuDevice::stream_create(StreamKind kind) {
  if (kind == StreamKind::legacy) return runtime_.legacy_stream;
  if (kind == StreamKind::per_thread) return common::kPerThreadStream;
  StreamHandle stream{};
  SCN_CALL(StreamCreateWithFlags, &stream, kind == StreamKind::blocking ? 0 : common::kNonBlockingStream);
  return stream;
}

void GpuDevice::stream_sync(StreamHandle stream) { SCN_CALL(StreamSynchronize, stream); }
void GpuDevice::stream_wait(StreamHandle stream, EventHandle event) {
  SCN_CALL(StreamWaitEvent, stream, event, 0);
}
void GpuDevice::device_sync() { SCN_CALL(DeviceSynchronize); }

EventHandle GpuDevice::event_create(bool timed) {
  EventHandle event{};
  SCN_CALL(EventCreateWithFlags, &event, timed ? 0 : common::kEventWithoutTiming);
  return event;
}

void GpuDevice::event_destroy(EventHandle event) { SCN_CALL(EventDestroy, event); }
void GpuDevice::event_record(EventHandle event, StreamHandle stream) { SCN_CALL(EventRecord, event, stream); }
void GpuDevice::event_sync(EventHandle event) { SCN_CALL(EventSynchronize, event); }

Seconds GpuDevice::elapsed(EventHandle from, EventHandle to) {
  float milliseconds = 0;
  SCN_CALL(EventElapsedTime, &milliseconds, from, to);
  return std::chrono::duration<double, std::milli>(milliseconds);
}

void* GpuDevice::allocate(Memory memory, std::uint64_t bytes) {
  void* address = nullptr;
  if (memory == Memory::device) SCN_CALL(Malloc, &address, bytes);
  if (memory == Memory::pinned) address = runtime_.allocate_pinned(bytes);
  if (memory == Memory::pageable) address = std::malloc(bytes);
  if (address != nullptr || bytes == 0) return address;
  throw CallError(CallError::Kind::out_of_memory, strformat("no {} of host memory", format_bytes(bytes)));
}

void GpuDevice::release(Memory memory, void* address) {
  if (memory == Memory::device) SCN_CALL(Free, address);
  if (memory == Memory::pinned) runtime_.release_pinned(address);
  if (memory == Memory::pageable) std::free(address);
}

void* GpuDevice::allocate_async(std::uint64_t bytes, StreamHandle stream) {
  void* address = nullptr;
  SCN_CALL(MallocAsync, &address, bytes, stream);
  return address;
}

void GpuDevice::release_async(void* address, StreamHandle stream) { SCN_CALL(FreeAsync, address, stream); }

void GpuDevice::copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::uint64_t bytes,
                     std::optional<StreamHandle> stream) {
  const int kind = direction(to_memory, from_memory);
  stream ? SCN_CALL(MemcpyAsync, to, from, bytes, kind, *stream) : SCN_CALL(Memcpy, to, from, bytes, kind);
}

/// The arguments must have the very types of the kernel's parameters.
template <class... Arguments>
void GpuDevice::launch(Kernel kernel, unsigned blocks, unsigned threads, StreamHandle stream,
                       Arguments... arguments) {
  std::array<void*, sizeof...(Arguments)> addresses{&arguments...};
  if (blocks != 0) runtime_.launch(gpu_, kernel, blocks, threads, addresses.data(), stream);
}

void GpuDevice::launch_timed(Duration time, StreamHandle stream) { launch_wait(nullptr, time, stream); }
void GpuDevice::launch_lazy(StreamHandle stream) { runtime_.launch_lazy(world_rank_, stream); }

void GpuDevice::launch_wait(SharedWord* word, Duration deadline, StreamHandle stream) {
  launch(Kernel::spin, 1, 1, stream, word, static_cast<std::uint64_t>(deadline.count()));
}

void GpuDevice::launch_store(SharedWord* word, std::uint32_t value, StreamHandle stream) {
  launch(Kernel::store, 1, 1, stream, word, value);
}

// A mark is an event without timing. A kernel or a timed event behind a waiting kernel would hold up every
// stream that shares the hardware queue.
void GpuDevice::queue_mark(SharedWord* word, std::uint32_t value, StreamHandle stream) {
  std::unique_lock lock(marks_mutex_);
  std::optional<EventHandle> event;
  if (!spare_events_.empty()) {
    event = spare_events_.back();
    spare_events_.pop_back();
  }
  lock.unlock();
  if (!event) event = event_create(false);
  event_record(*event, stream);
  lock.lock();
  marks_[word].push_back({*event, value});
}

void GpuDevice::collect_marks() {
  const std::lock_guard alone(collecting_);
  if (captures_ > 0 || runtime_.EventQuery == nullptr) return;
  std::unique_lock lock(marks_mutex_);
  for (auto& [word, marks] : marks_) {
    for (; !marks.empty(); marks.pop_front()) {
      const Mark mark = marks.front();
      lock.unlock();
      const bool reached = runtime_.EventQuery(mark.event) == 0;
      lock.lock();
      if (!reached) break;
      // A thread that has synchronised the stream may have stored a later value.
      for (std::uint32_t seen = *word; seen < mark.value && !word->compare_exchange_weak(seen, mark.value);)
        continue;
      spare_events_.push_back(mark.event);
    }
  }
}

void GpuDevice::count_captures(int change) {
  if (runtime_.queries_beside_capture) return;
  const std::lock_guard alone(collecting_);
  captures_ += change;
}

// In the default mode, one rank's capture would forbid calls on the other ranks' threads.
void GpuDevice::capture_begin(StreamHandle stream) {
  count_captures(1);
  SCN_CALL(StreamBeginCapture, stream, common::kThreadLocalCapture);
}

// The executable takes over the graph's references, NCCL's among them.
GraphHandle GpuDevice::capture_end(StreamHandle stream) {
  void* graph = nullptr;
  SCN_CALL(StreamEndCapture, stream, &graph);
  count_captures(-1);
  const std::unique_ptr<void, int (*)(void*)> destroy(graph, runtime_.GraphDestroy);
  GraphHandle executable{};
  SCN_CALL(GraphInstantiateWithFlags, &executable, graph, 0);
  return executable;
}

void GpuDevice::graph_launch(GraphHandle graph, StreamHandle stream) { SCN_CALL(GraphLaunch, graph, stream); }
void GpuDevice::graph_destroy(GraphHandle graph) { SCN_CALL(GraphExecDestroy, graph); }

void GpuDevice::fill(std::span<const Region> regions, StreamHandle stream) {
  for (std::size_t first = 0; first < regions.size(); first += RegionBatch::kMost) {
    const RegionBatch batch = batch_from(regions, first);
    const Tiling tiling = tiling_of(batch);
    launch(Kernel::fill, tiling.first_tile[batch.count], kBlockThreads, stream, batch, tiling);
  }
  stream_sync(stream);
}

/// An empty batch only cleans the working tallies.
void GpuDevice::launch_verify(const RegionBatch& batch, StreamHandle stream) {
  const Tiling tiling = tiling_of(batch);
  launch(Kernel::verify, tiling.first_tile[batch.count], kBlockThreads, stream, batch, tiling, working_);
  launch(Kernel::collect, 1, RegionBatch::kMost, stream, batch, working_, found_);
}

std::vector<WrongElement> GpuDevice::verify(std::span<const Region> regions, StreamHandle stream) {
  if (!working_is_clean_) launch_verify({}, stream);
  working_is_clean_ = true;
  std::vector<WrongElement> wrong;
  for (std::size_t first = 0; first < regions.size(); first += RegionBatch::kMost) {
    const RegionBatch batch = batch_from(regions, first);
    launch_verify(batch, stream);
    stream_sync(stream);
    for (std::size_t index = 0; index < static_cast<std::size_t>(batch.count); ++index) {
      const Tally& tally = found_[index];
      if (tally.wrong != 0) wrong.push_back({first + index, tally.index, tally.actual, tally.wrong});
    }
  }
  return wrong;
}

void GpuDevice::range_push(const std::string& name) { runtime_.range_push(name); }
void GpuDevice::range_pop() { runtime_.range_pop(); }

}  // namespace scn::nccl
