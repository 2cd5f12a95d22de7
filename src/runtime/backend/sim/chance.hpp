#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>

#include "runtime/backend/pattern.hpp"

namespace scn::sim {

/// Decides what NCCL and CUDA leave open. Seed 0 always does what was measured on real GPUs, at full speed.
class Chance {
 public:
  explicit Chance(std::uint64_t seed) : varies_(seed != 0), state_(scramble(seed)) {}

  /// Whether to make a wait that the stack may or may not make.
  bool waits(bool usually) { return varies_ ? draw(2) == 0 : usually; }

  /// Sometimes loses a little time, so that threads overtake each other.
  void dawdle() {
    if (!varies_ || draw(8) != 0) return;
    const std::uint64_t longest_microseconds = draw(16) == 0 ? 2000 : 100;
    std::this_thread::sleep_for(std::chrono::microseconds(draw(longest_microseconds)));
  }

 private:
  // Relaxed, or every draw would order its thread after the others and hide races from ThreadSanitizer.
  std::uint64_t draw(std::uint64_t below) {
    return scramble(state_.fetch_add(1, std::memory_order_relaxed)) % below;
  }

  bool varies_;
  std::atomic<std::uint64_t> state_;
};

}  // namespace scn::sim
