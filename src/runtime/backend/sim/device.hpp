#pragma once

#include "runtime/backend/sim/handles.hpp"
#include "runtime/backend/sim/launcher.hpp"

namespace scn::sim {

/// nccl_calls.cpp and cuda_calls.cpp each hold the methods that stand for that library.
class SimDevice final : public Device {
 public:
  SimDevice(std::shared_ptr<Machine> machine, int world_rank, int gpu);
  /// Never blocks: it tells the kernels that still wait to give up.
  ~SimDevice() override;

  void make_current() override;
  std::uint64_t free_memory() override;

  UniqueId unique_id() override;
  CommHandle comm_init(const std::vector<UniqueId>& ids, int ranks, int rank, bool blocking,
                       const CommConfig& config) override;
  UniqueId id_for_growth(CommHandle parent) override;
  CommHandle comm_grow(CommHandle parent, const UniqueId* id, int ranks, int rank) override;
  CommHandle comm_split(CommHandle parent, int color, int key) override;
  CommHandle comm_shrink(CommHandle parent, std::span<const int> excluded, bool abort) override;
  bool comm_ready(CommHandle comm) override;
  RegistrationHandle comm_register(CommHandle comm, void* address, std::uint64_t bytes) override;
  void comm_deregister(CommHandle comm, RegistrationHandle buffer) override;
  void* allocate_by_nccl(std::uint64_t bytes) override;
  RegistrationHandle window_register(CommHandle comm, void* address, std::uint64_t bytes,
                                     bool symmetric) override;
  void window_deregister(CommHandle comm, RegistrationHandle window) override;
  void comm_revoke(CommHandle comm) override;
  void comm_finalize(CommHandle comm) override;
  void comm_destroy(CommHandle comm) override;
  void comm_abort(CommHandle comm) override;
  void comm_stop(CommHandle comm) override;
  void group_start() override;
  void group_end() override;
  void transfer(const Step& step, const void* input, void* output, CommHandle comm,
                StreamHandle stream) override;
  void one_sided(const Step& step, const void* input, RegistrationHandle window, std::uint64_t offset,
                 CommHandle comm, StreamHandle stream) override;

  StreamHandle stream_create(StreamKind kind) override;
  void stream_sync(StreamHandle stream) override;
  void stream_wait(StreamHandle stream, EventHandle event) override;
  void device_sync() override;
  EventHandle event_create(bool timed) override;
  void event_destroy(EventHandle event) override;
  void event_record(EventHandle event, StreamHandle stream) override;
  void event_sync(EventHandle event) override;
  Seconds elapsed(EventHandle from, EventHandle to) override;

  void* allocate(Memory memory, std::uint64_t bytes) override;
  void release(Memory memory, void* address) override;
  void* allocate_async(std::uint64_t bytes, StreamHandle stream) override;
  void release_async(void* address, StreamHandle stream) override;
  void copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::uint64_t bytes,
            std::optional<StreamHandle> stream) override;

  void launch_timed(Duration time, StreamHandle stream) override;
  void launch_lazy(StreamHandle stream) override;
  void launch_wait(SharedWord* word, Duration deadline, StreamHandle stream) override;
  void launch_store(SharedWord* word, std::uint32_t value, StreamHandle stream) override;

  void capture_begin(StreamHandle stream) override;
  GraphHandle capture_end(StreamHandle stream) override;
  void graph_launch(GraphHandle graph, StreamHandle stream) override;
  void graph_destroy(GraphHandle graph) override;

  void fill(std::span<const Region> regions, StreamHandle stream) override;
  std::vector<WrongElement> verify(std::span<const Region> regions, StreamHandle stream) override;

  void range_push(const std::string& /*name*/) override {}
  void range_pop() override {}

  /// These three serve libraries that imitate CUDA or NCCL on sim. A planted fault names a call by `call`.
  void launch(std::string_view call, Launch work, StreamHandle stream);
  const Communicator& communicator(CommHandle comm) { return *comms_.at(comm); }
  bool has_happened(EventHandle event);

 private:
  struct Event;

  /// Starts a call: checks the current device, and lets planted faults and chance have their turn.
  void enter(std::string_view call);
  void deregister(CommHandle comm, RegistrationHandle registration);
  std::shared_ptr<Queue> queue_of(StreamHandle stream);
  std::shared_ptr<SharedWord> find_word(SharedWord* word);
  void run_on_regions(std::span<const Region> regions, StreamHandle stream,
                      const std::function<void()>& work);

  std::shared_ptr<Machine> machine_;
  int gpu_;
  Context& context_;
  std::shared_ptr<Launcher> launcher_;
  std::shared_ptr<std::atomic<bool>> closed_ = std::make_shared<std::atomic<bool>>(false);
  std::atomic<bool> lazy_kernel_loaded_ = false;
  Handles<CommHandle, Communicator> comms_{"communicator"};
  Handles<RegistrationHandle, CommHandle> registrations_{"registration"};
  Handles<StreamHandle, Queue> streams_{"stream"};
  Handles<EventHandle, Event> events_{"event"};
  Handles<GraphHandle, Graph> graphs_{"graph"};
};

}  // namespace scn::sim
