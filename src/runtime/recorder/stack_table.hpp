#pragma once

#include <map>
#include <mutex>
#include <span>

#include "runtime/recorder/file.hpp"
#include "scenarios/frames/frame.hpp"

namespace scn::recorder {

/// A job may sync or allocate in thousands of places before its first NCCL call. So NCCL's calls have the
/// first claim to the tables, and other calls get only half of each.
enum class Claim : bool { first, second };

/// Stores each stack once in the file. Any thread may call any method.
class StackTable {
 public:
  explicit StackTable(File& file) : file_(file) {}

  /// These return the stack's index, or kNone if there is no room. `callers` is a stack that goes below the
  /// frames.
  std::uint16_t add(const CallStack& frames, std::uint16_t callers, Claim claim);
  /// A zero ends the addresses.
  std::uint16_t add(std::span<const std::uint64_t> addresses, Claim claim);

  /// Whether a stack with that claim has found no room.
  [[nodiscard]] bool is_full(Claim claim) const { return is_full_[claim == Claim::first ? 0 : 1]; }

 private:
  std::uint16_t add_text(const std::string& text, Claim claim);
  std::uint16_t add_link(const recording::StoredFrame& frame, std::uint16_t caller, Claim claim);
  bool has_room(std::size_t needed, std::size_t size, Claim claim);

  File& file_;
  std::mutex mutex_;
  std::map<std::string, std::uint16_t> texts_;
  std::map<std::tuple<std::uint64_t, int, std::uint16_t, std::uint16_t>, std::uint16_t> frames_;
  std::map<std::pair<std::uint16_t, std::uint16_t>, std::uint16_t> links_;
  std::array<std::atomic<bool>, 2> is_full_{};
};

}  // namespace scn::recorder
