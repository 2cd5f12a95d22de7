#pragma once

#include <map>

#include "runtime/backend/backend.hpp"

namespace scn {

/// What a rank keeps from one assignment to the next: its device, streams, memory and warm communicators.
class RankResources {
 public:
  enum class Block : std::uint8_t { device, pinned, pageable, scratch, pinned_scratch, words };

  explicit RankResources(std::unique_ptr<Device> device);

  [[nodiscard]] Device& device() const { return *device_; }
  /// The `nth` stream of that kind. Few are made, since streams that share a hardware queue delay each other.
  StreamHandle stream(StreamKind kind, std::size_t nth);
  /// At least that many bytes. It may free and allocate, so it is for set-up only.
  void* block(Block which, std::uint64_t bytes);

  /// Whether half of the memory that was free at first is gone.
  bool is_crowded();

  std::map<std::uint32_t, CommHandle> kept_comms;  ///< by CommUse::serial

 private:
  struct Allocation {
    void* address = nullptr;
    std::uint64_t bytes = 0;
  };

  std::unique_ptr<Device> device_;
  std::uint64_t free_at_first_ = 0;
  std::map<StreamKind, std::vector<StreamHandle>> streams_;
  std::map<Block, Allocation> blocks_;
};

}  // namespace scn
