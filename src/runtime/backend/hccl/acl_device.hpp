#pragma once

#include <deque>
#include <mutex>
#include <thread>

#include "runtime/backend/hccl/calls.hpp"

namespace scn::hccl {

/// The ACL half of a Device. It runs no kernel of ours.
/// Data goes through the host, and events show the progress.
class AclDevice : public Device {
 public:
  AclDevice(const Calls& calls, int gpu);

  [[nodiscard]] int gpu() const { return gpu_; }

  void make_current() final { calls_.set_device(gpu_); }
  std::uint64_t free_memory() final;

  StreamHandle stream_create(StreamKind kind) final;
  void stream_sync(StreamHandle stream) final;
  void stream_wait(StreamHandle stream, EventHandle event) final { calls_.wait_for_event(stream, event); }
  void device_sync() final { calls_.sync_device(); }
  EventHandle event_create(bool timed) final;
  void event_destroy(EventHandle event) final { calls_.destroy_event(event); }
  void event_record(EventHandle event, StreamHandle stream) final { calls_.record_event(event, stream); }
  void event_sync(EventHandle event) final { calls_.sync_event(event); }
  Seconds elapsed(EventHandle from, EventHandle to) final;

  void* allocate(Memory memory, std::uint64_t bytes) final;
  void release(Memory memory, void* address) final;
  void copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::uint64_t bytes,
            std::optional<StreamHandle> stream) final;
  /// The host makes the store soon after the stream gets here, and before stream_sync returns.
  void launch_store(SharedWord* word, std::uint32_t value, StreamHandle stream) final;

  void fill(std::span<const Region> regions, StreamHandle stream) final;
  std::vector<WrongElement> verify(std::span<const Region> regions, StreamHandle stream) final;

 protected:
  const Calls& calls_;

 private:
  struct Store {
    EventHandle event;
    SharedWord* word;
    std::uint32_t value;
  };
  void make_due_stores();

  int gpu_;
  std::mutex mutex_;
  std::map<StreamHandle, std::deque<Store>> stores_;
  std::vector<EventHandle> spare_events_;
  std::jthread poller_;
};

}  // namespace scn::hccl
