#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "runtime/backend/nccl_api/runtime.hpp"

namespace scn::nccl {

/// The CUDA or HIP half of a Device.
class GpuDevice : public Device {
 public:
  GpuDevice(Runtime& runtime, int world_rank, int gpu);
  GpuDevice(const GpuDevice&) = delete;
  GpuDevice& operator=(const GpuDevice&) = delete;

  [[nodiscard]] int gpu() const { return gpu_; }

  void make_current() final;
  std::uint64_t free_memory() final;

  StreamHandle stream_create(StreamKind kind) final;
  void stream_sync(StreamHandle stream) final;
  void stream_wait(StreamHandle stream, EventHandle event) final;
  void device_sync() final;
  EventHandle event_create(bool timed) final;
  void event_destroy(EventHandle event) final;
  void event_record(EventHandle event, StreamHandle stream) final;
  void event_sync(EventHandle event) final;
  Seconds elapsed(EventHandle from, EventHandle to) final;

  void* allocate(Memory memory, std::uint64_t bytes) final;
  void release(Memory memory, void* address) final;
  void* allocate_async(std::uint64_t bytes, StreamHandle stream) final;
  void release_async(void* address, StreamHandle stream) final;
  void copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::uint64_t bytes,
            std::optional<StreamHandle> stream) final;

  void launch_timed(Duration time, StreamHandle stream) final;
  void launch_lazy(StreamHandle stream) final;
  void launch_wait(SharedWord* word, Duration deadline, StreamHandle stream) final;
  void launch_store(SharedWord* word, std::uint32_t value, StreamHandle stream) final;

  void queue_mark(SharedWord* word, std::uint32_t value, StreamHandle stream) final;
  void collect_marks() final;

  void capture_begin(StreamHandle stream) final;
  GraphHandle capture_end(StreamHandle stream) final;
  void graph_launch(GraphHandle graph, StreamHandle stream) final;
  void graph_destroy(GraphHandle graph) final;

  void fill(std::span<const Region> regions, StreamHandle stream) final;
  std::vector<WrongElement> verify(std::span<const Region> regions, StreamHandle stream) final;

  void range_push(const std::string& name) final;
  void range_pop() final;

 private:
  struct Mark {
    EventHandle event;
    std::uint32_t value;
  };

  template <class... Arguments>
  void launch(Kernel kernel, unsigned blocks, unsigned threads, StreamHandle stream, Arguments... arguments);
  void count_captures(int change);
  void launch_verify(const RegionBatch& batch, StreamHandle stream);

  Runtime& runtime_;
  int world_rank_;
  int gpu_;
  // A page each, left to the end of the process: freeing waits for every kernel on the GPU, even a hung one.
  Tally* working_ = nullptr;
  Tally* found_ = nullptr;
  bool working_is_clean_ = false;

  std::mutex collecting_;   ///< held for the whole of collect_marks()
  int captures_ = 0;        ///< those under way that a query would spoil; `collecting_` guards it
  std::mutex marks_mutex_;  ///< for what follows; never held during a call to the runtime
  std::map<SharedWord*, std::deque<Mark>> marks_;
  std::vector<EventHandle> spare_events_;
};

}  // namespace scn::nccl
