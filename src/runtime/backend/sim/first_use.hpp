#pragma once

#include "runtime/backend/sim/exchange.hpp"
#include "runtime/backend/sim/machine.hpp"

namespace scn::sim {

/// What a kernel needs connected before it can be launched.
struct Needs {
  std::span<const Message> messages;
  bool collectives = false;
  bool only_sends_and_receives = false;
};

/// Connecting on first use, which holds the host until the peers make the matching calls.
class FirstUse {
 public:
  FirstUse(Machine& machine, const Communicator& comm, const Needs& needs);

  /// False if there is nothing to connect.
  [[nodiscard]] bool pending() const { return collectives_ || !links_.empty(); }
  /// A group connects the peers of all its communicators first. Both throw CallError.
  void connect_peers() const;
  void connect_collectives() const;

 private:
  /// One direction to one peer.
  struct Link {
    int peer;
    bool outgoing;
    bool operator<(const Link& other) const {
      return std::pair(peer, outgoing) < std::pair(other.peer, other.outgoing);
    }
  };

  [[nodiscard]] int distance(Link link) const;
  [[nodiscard]] std::atomic<bool>& offer(Link link, bool own) const;
  void connect_links(std::span<const Link> links) const;
  void exchange_first_records(std::span<const Link> links) const;

  Machine& machine_;
  const Communicator& comm_;
  const Fabric& fabric_;
  bool collectives_;
  bool only_sends_and_receives_;
  std::vector<Link> links_;  ///< by distance
};

}  // namespace scn::sim
