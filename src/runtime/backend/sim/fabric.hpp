#pragma once

#include <array>
#include <span>

#include "runtime/backend/sim/rendezvous.hpp"

namespace scn::sim {

/// A futex in shared memory. Whoever changes something that a rank may be waiting for rings that rank's bell.
class Doorbell {
 public:
  void ring();

  template <class Predicate>
  void wait_until(Predicate done) {
    for (std::uint32_t seen = rings_; !done(); seen = rings_) sleep_unless_rung_since(seen);
  }

 private:
  void sleep_unless_rung_since(std::uint32_t seen);

  std::atomic<std::uint32_t> rings_;
  std::atomic<std::uint32_t> sleepers_;
};

struct SplitChoice {
  int color;
  int key;
};

struct Member {
  Doorbell bell;
  std::atomic<bool> connected;  ///< has reached its first collective
  std::atomic<bool> signals;    ///< has reached its first one-sided call
  std::atomic<std::uint32_t> windows;
  std::span<std::byte> window;  ///< the latest; only the process `pid` can reach it
  int pid;
  std::atomic<std::uint32_t> splits;
  std::array<SplitChoice, 2> choices;  ///< by the parity of `splits`: no rank gets two splits ahead
};

/// One direction between two ranks. As in NCCL it has eight slots, and every message takes at least one.
struct Ring {
  static constexpr std::size_t kSlots = 8;
  static constexpr std::size_t kSlotBytes = 32U << 10U;

  std::atomic<bool> sender_connected;
  std::atomic<bool> receiver_connected;
  std::atomic<int> first_record;  ///< how many directions the sender first connected with this peer
  std::atomic<std::uint64_t> signals_sent;
  std::atomic<std::uint64_t> signals_taken;
  std::atomic<std::uint64_t> written;
  std::atomic<std::uint64_t> read;
  std::array<std::uint32_t, kSlots> lengths;
};

/// Collectives and point-to-point calls have separate connections.
enum class Lane : std::uint8_t { collective, p2p };

/// One rank's view of the memory that a communicator's ranks share. It starts as zeros, and only the pages
/// that get used cost anything.
class Fabric {
 public:
  /// Waits for all ranks; see meet().
  Fabric(const std::string& name, Membership membership, const std::atomic<bool>& cancelled);
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  ~Fabric();

  /// The same on all ranks, and different for every communicator.
  [[nodiscard]] std::uint64_t identity() const { return identity_; }
  [[nodiscard]] Member& member(int rank) const;
  [[nodiscard]] Ring& ring(Lane lane, int from, int to) const;
  [[nodiscard]] std::byte* slot(const Ring& ring, std::uint64_t position) const;
  void ring_every_bell() const;

 private:
  std::span<std::byte> mapping_;
  std::span<Ring> rings_;
  std::span<Member> members_;
  std::uint64_t identity_ = 0;
};

}  // namespace scn::sim
