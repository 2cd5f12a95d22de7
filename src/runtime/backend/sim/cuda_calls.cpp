#include <cstring>

#include "runtime/backend/host_regions.hpp"
#include "runtime/backend/sim/device.hpp"

namespace scn::sim {
namespace {

using Clock = std::chrono::steady_clock;

constexpr StreamHandle kLegacyHandle{1};
constexpr StreamHandle kPerThreadHandle{2};
constexpr std::uint64_t kStagedBytes = 64U << 10U;  // a pageable copy to the GPU returns early up to this

thread_local const Context* current_context = nullptr;

// The host sets a flag with a plain store, so there is nothing to sleep on.
void poll_word(const SharedWord& word, const std::atomic<bool>& closed, Duration patience) {
  const auto start = Clock::now();
  for (Duration waited{}; word == 0 && !closed && waited < patience; waited = Clock::now() - start) {
    std::this_thread::sleep_for(std::min<Duration>(waited / 4, std::chrono::milliseconds(10)));
  }
}

Buffer staged_copy(const void* from, std::uint64_t bytes) {
  const auto* first = static_cast<const std::byte*>(from);
  const auto staging = std::make_shared<std::vector<std::byte>>(first, first + bytes);
  return {staging, staging->data()};
}

}  // namespace

struct SimDevice::Event {
  struct Record {
    Ticket ticket;
    std::shared_ptr<std::atomic<Clock::time_point>> time;
  };

  Record latest() {
    const std::lock_guard lock(mutex);
    return record;
  }

  bool timed = false;
  std::mutex mutex;
  Record record;
};

SimDevice::SimDevice(std::shared_ptr<Machine> machine, int world_rank, int gpu)
    : machine_(std::move(machine)),
      gpu_(gpu),
      context_(machine_->context(gpu)),
      launcher_(std::make_shared<Launcher>(machine_, world_rank, gpu)) {}

SimDevice::~SimDevice() {
  *closed_ = true;
  for (const auto& entry : comms_.take_all()) entry.second->set_aborted(true);
  for (const auto& entry : streams_.take_all()) entry.second->close();
}

void SimDevice::enter(std::string_view call) {
  if (current_context != &context_) {
    fail(strformat("{}: GPU {} is not this thread's current device", call, gpu_));
  }
  machine_->faults.strike_call(launcher_->site(call));
  machine_->chance.dawdle();
}

void SimDevice::make_current() {
  current_context = &context_;
  machine_->faults.strike_call(launcher_->site("make_current"));
}

std::uint64_t SimDevice::free_memory() {
  enter("free_memory");
  return machine_->heap.free_bytes(gpu_);
}

std::shared_ptr<Queue> SimDevice::queue_of(StreamHandle stream) {
  if (stream == kLegacyHandle) return context_.legacy_stream();
  return stream == kPerThreadHandle ? context_.per_thread_stream() : streams_.at(stream);
}

StreamHandle SimDevice::stream_create(StreamKind kind) {
  enter("stream_create");
  if (kind == StreamKind::legacy) return kLegacyHandle;
  return kind == StreamKind::per_thread ? kPerThreadHandle : streams_.add(context_.create_stream(kind));
}

void SimDevice::stream_sync(StreamHandle stream) {
  enter("stream_sync");
  const auto queue = queue_of(stream);
  launcher_->forbid_capture(*queue, "stream_sync");
  stream == kLegacyHandle ? context_.synchronize_legacy() : queue->tail().wait();
}

void SimDevice::stream_wait(StreamHandle stream, EventHandle event) {
  enter("stream_wait");
  launcher_->enqueue(*queue_of(stream), {.after = {events_.at(event)->latest().ticket}});
}

void SimDevice::device_sync() {
  enter("device_sync");
  Launcher::forbid_capture_on_thread("device_sync");
  context_.synchronize();
}

EventHandle SimDevice::event_create(bool timed) {
  enter("event_create");
  const auto event = std::make_shared<Event>();
  event->timed = timed;
  return events_.add(event);
}

void SimDevice::event_destroy(EventHandle event) {
  enter("event_destroy");
  events_.take(event);
}

void SimDevice::event_record(EventHandle event, StreamHandle stream) {
  enter("event_record");
  const auto target = events_.at(event);
  const auto time = std::make_shared<std::atomic<Clock::time_point>>();
  const std::lock_guard lock(target->mutex);
  target->record = {launcher_->enqueue(*queue_of(stream), {[time] { *time = Clock::now(); }}), time};
}

void SimDevice::event_sync(EventHandle event) {
  enter("event_sync");
  events_.at(event)->latest().ticket.wait();
}

bool SimDevice::has_happened(EventHandle event) {
  const auto time = events_.at(event)->latest().time;
  return !time || time->load() != Clock::time_point();
}

Seconds SimDevice::elapsed(EventHandle from, EventHandle to) {
  enter("elapsed");
  const auto time_of = [&](EventHandle handle) {
    const auto event = events_.at(handle);
    const auto time = event->latest().time;
    if (!event->timed || !time || time->load() == Clock::time_point()) {
      fail("elapsed: the event is not timed, not recorded or not reached yet");
    }
    return time->load();
  };
  return time_of(to) - time_of(from);
}

void* SimDevice::allocate(Memory memory, std::uint64_t bytes) {
  enter("allocate");
  if (memory != Memory::pageable) {
    Launcher::forbid_capture_on_thread("allocate");
    if (machine_->chance.waits(false)) context_.synchronize();
  }
  return machine_->heap.allocate(memory, gpu_, bytes);
}

void SimDevice::release(Memory memory, void* address) {
  enter("release");
  if (address == nullptr) return;
  if (memory != Memory::pageable) {
    Launcher::forbid_capture_on_thread("release");
    if (machine_->chance.waits(true)) context_.synchronize();
    machine_->maybe_synchronize();
  }
  machine_->heap.release(memory, gpu_, address);
}

void* SimDevice::allocate_async(std::uint64_t bytes, StreamHandle stream) {
  enter("allocate_async");
  launcher_->enqueue(*queue_of(stream), {});
  return machine_->heap.allocate(Memory::device, gpu_, bytes);
}

void SimDevice::release_async(void* address, StreamHandle stream) {
  enter("release_async");
  launcher_->enqueue(*queue_of(stream), {[block = machine_->heap.release(Memory::device, gpu_, address)] {}});
}

void SimDevice::copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::uint64_t bytes,
                     std::optional<StreamHandle> stream) {
  enter("copy");
  if (!stream) Launcher::forbid_capture_on_thread("a blocking copy");
  const auto queue = queue_of(stream.value_or(kLegacyHandle));
  const Buffer target = machine_->heap.find(to_memory, gpu_, to, bytes);
  const bool staged = from_memory == Memory::pageable;
  const Buffer source =
      staged ? staged_copy(from, bytes) : machine_->heap.find(from_memory, gpu_, from, bytes);
  const auto move_bytes = [target, source, bytes, machine = machine_, &context = context_] {
    machine->chance.dawdle();
    const auto lock = context.lock_memory();
    if (bytes != 0) std::memmove(target.get(), source.get(), bytes);
  };
  queue->wait_for_room();
  const Ticket done = launcher_->enqueue(*queue, {.run = move_bytes, .takes_room = true});

  if (to_memory == Memory::pageable) machine_->note_pageable_copy(done);
  const bool touches_host = to_memory != Memory::device || from_memory != Memory::device;
  if (to_memory == Memory::pageable || (!stream && touches_host) ||
      (staged && machine_->chance.waits(bytes > kStagedBytes))) {
    done.wait();
  }
}

void SimDevice::launch(std::string_view call, Launch work, StreamHandle stream) {
  enter(call);
  launcher_->launch(std::move(work), {queue_of(stream)});
}

void SimDevice::launch_timed(Duration time, StreamHandle stream) {
  launch("launch_timed", {[time] { std::this_thread::sleep_for(time); }}, stream);
}

void SimDevice::launch_lazy(StreamHandle stream) {
  enter("launch_lazy");
  if (!lazy_kernel_loaded_.exchange(true) && machine_->loads_lazily && machine_->chance.waits(true)) {
    context_.synchronize();
  }
  launcher_->launch(Launch{}, {queue_of(stream)});
}

std::shared_ptr<SharedWord> SimDevice::find_word(SharedWord* word) {
  return {machine_->heap.find(Memory::pinned, gpu_, word, sizeof *word), word};
}

void SimDevice::launch_wait(SharedWord* word, Duration deadline, StreamHandle stream) {
  enter("launch_wait");
  launcher_->launch(
      {[held = find_word(word), closed = closed_, deadline] { poll_word(*held, *closed, deadline); }},
      {queue_of(stream)});
}

void SimDevice::launch_store(SharedWord* word, std::uint32_t value, StreamHandle stream) {
  enter("launch_store");
  launcher_->launch({.run = [held = find_word(word), value] { *held = value; }, .takes_room = false},
                    {queue_of(stream)});
}

void SimDevice::capture_begin(StreamHandle stream) {
  enter("capture_begin");
  launcher_->begin_capture(*queue_of(stream));
}

GraphHandle SimDevice::capture_end(StreamHandle stream) {
  enter("capture_end");
  return graphs_.add(launcher_->end_capture(*queue_of(stream)));
}

void SimDevice::graph_launch(GraphHandle graph, StreamHandle stream) {
  enter("graph_launch");
  launcher_->launch(*graphs_.at(graph), *queue_of(stream));
}

void SimDevice::graph_destroy(GraphHandle graph) {
  enter("graph_destroy");
  graphs_.take(graph);
}

void SimDevice::run_on_regions(std::span<const Region> regions, StreamHandle stream,
                               const std::function<void()>& work) {
  for (const Region& region : regions) {
    machine_->heap.find(Memory::device, gpu_, region.address, region.count * region.pattern.format.bytes);
  }
  launcher_->enqueue(*queue_of(stream), {}).wait();
  const auto lock = context_.lock_memory();
  work();
}

void SimDevice::fill(std::span<const Region> regions, StreamHandle stream) {
  enter("fill");
  run_on_regions(regions, stream, [&] { fill_on_host(regions); });
}

std::vector<WrongElement> SimDevice::verify(std::span<const Region> regions, StreamHandle stream) {
  enter("verify");
  std::vector<WrongElement> wrong;
  run_on_regions(regions, stream, [&] { wrong = verify_on_host(regions); });
  return wrong;
}

}  // namespace scn::sim
