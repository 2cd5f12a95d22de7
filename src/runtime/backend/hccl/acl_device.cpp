#include "runtime/backend/hccl/acl_device.hpp"

#include <cstdlib>

#include "runtime/backend/host_regions.hpp"

namespace scn::hccl {
namespace {

using namespace std::chrono_literals;

/// Calls `visit` with each piece of the region in host memory, its device address and its first index.
template <class Visit>
void in_pieces(const Region& region, Visit visit) {
  constexpr std::uint64_t kMostElements = 4U << 20U;
  std::vector<std::uint64_t> staging(std::min(region.count, kMostElements));
  for (std::uint64_t first = 0; first < region.count; first += kMostElements) {
    Region piece{staging.data(), std::min(region.count - first, kMostElements), region.pattern};
    piece.pattern.first += first;
    visit(piece, static_cast<char*>(region.address) + first * region.pattern.format.bytes, first);
  }
}

std::uint64_t bytes_of(const Region& region) { return region.count * region.pattern.format.bytes; }

}  // namespace

AclDevice::AclDevice(const Calls& calls, int gpu) : calls_(calls), gpu_(gpu) {
  make_current();
  poller_ = std::jthread([this](const std::stop_token& stop) {
    try {
      for (make_current(); !stop.stop_requested(); std::this_thread::sleep_for(1ms)) make_due_stores();
    } catch (const CallError&) {
      return;  // the rank's next stream_sync meets the same error, and reports it
    }
  });
}

std::uint64_t AclDevice::free_memory() {
  std::size_t free = 0;
  std::size_t total = 0;
  calls_.get_memory(kHbm, &free, &total);
  return free;
}

StreamHandle AclDevice::stream_create(StreamKind kind) {
  if (kind != StreamKind::non_blocking) throw lacks("legacy, blocking or per-thread streams");
  StreamHandle stream{};
  calls_.create_stream(&stream);
  return stream;
}

void AclDevice::stream_sync(StreamHandle stream) {
  calls_.sync_stream(stream);
  make_due_stores();
}

EventHandle AclDevice::event_create(bool timed) {
  EventHandle event{};
  calls_.create_event(&event, kEventForStreams | (timed ? kEventForTiming : 0));
  return event;
}

Seconds AclDevice::elapsed(EventHandle from, EventHandle to) {
  float milliseconds = 0;
  calls_.elapsed(&milliseconds, from, to);
  return std::chrono::duration<double, std::milli>(milliseconds);
}

void* AclDevice::allocate(Memory memory, std::uint64_t bytes) {
  void* address = nullptr;
  bytes = std::max<std::uint64_t>(bytes, 1);  // ACL refuses none
  if (memory == Memory::device) calls_.malloc(&address, bytes, kHugePagesFirst);
  if (memory == Memory::pinned) calls_.malloc_host(&address, bytes);
  if (memory == Memory::pageable) address = std::malloc(bytes);
  if (address != nullptr) return address;
  throw CallError(CallError::Kind::out_of_memory, strformat("no {} of host memory", format_bytes(bytes)));
}

void AclDevice::release(Memory memory, void* address) {
  if (address == nullptr) return;
  if (memory == Memory::device) calls_.free(address);
  if (memory == Memory::pinned) calls_.free_host(address);
  if (memory == Memory::pageable) std::free(address);
}

void AclDevice::copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::uint64_t bytes,
                     std::optional<StreamHandle> stream) {
  if (bytes == 0) return;
  const int kind = (to_memory == Memory::device ? host_to_device : 0) |
                   (from_memory == Memory::device ? device_to_host : 0);
  stream ? calls_.copy_async(to, bytes, from, bytes, kind, *stream)
         : calls_.copy(to, bytes, from, bytes, kind);
}

void AclDevice::launch_store(SharedWord* word, std::uint32_t value, StreamHandle stream) {
  EventHandle event{};
  if (const std::lock_guard lock(mutex_); !spare_events_.empty()) {
    event = spare_events_.back();
    spare_events_.pop_back();
  }
  // These may block, and the poller must go on meanwhile.
  if (event == EventHandle{}) calls_.create_event(&event, kEventForQueries);
  calls_.record_event(event, stream);
  const std::lock_guard lock(mutex_);
  stores_[stream].push_back({event, word, value});
}

void AclDevice::make_due_stores() {
  const std::lock_guard lock(mutex_);
  for (auto& [stream, stores] : stores_) {
    for (int status = 0; !stores.empty(); stores.pop_front()) {
      calls_.query_event(stores.front().event, &status);
      if (status != kEventComplete) break;
      *stores.front().word = stores.front().value;
      spare_events_.push_back(stores.front().event);
    }
  }
}

void AclDevice::fill(std::span<const Region> regions, StreamHandle stream) {
  stream_sync(stream);
  for (const Region& region : regions) {
    in_pieces(region, [&](const Region& piece, char* on_device, std::uint64_t /*first*/) {
      fill_on_host({&piece, 1});
      copy(on_device, Memory::device, piece.address, Memory::pageable, bytes_of(piece), std::nullopt);
    });
  }
}

std::vector<WrongElement> AclDevice::verify(std::span<const Region> regions, StreamHandle stream) {
  stream_sync(stream);
  std::vector<WrongElement> wrong;
  for (std::size_t index = 0; index < regions.size(); ++index) {
    in_pieces(regions[index], [&](const Region& piece, char* on_device, std::uint64_t first) {
      copy(piece.address, Memory::pageable, on_device, Memory::device, bytes_of(piece), std::nullopt);
      for (const WrongElement& found : verify_on_host({&piece, 1})) {
        if (wrong.empty() || wrong.back().region != index)
          wrong.push_back({index, first + found.index, found.actual});
        wrong.back().wrong += found.wrong;
      }
    });
  }
  return wrong;
}

}  // namespace scn::hccl
