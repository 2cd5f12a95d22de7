#include "runtime/backend/sim/first_use.hpp"

#include <algorithm>
#include <set>

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {

FirstUse::FirstUse(Machine& machine, const Communicator& comm, const Needs& needs)
    : machine_(machine),
      comm_(comm),
      fabric_(comm.fabric()),
      collectives_(needs.collectives && comm.ranks() > 1 && !fabric_.member(comm.rank()).connected),
      only_sends_and_receives_(needs.only_sends_and_receives) {
  std::set<Link> cold;
  for (const Message& message : needs.messages) {
    if (const Link link{message.peer, message.outgoing}; !offer(link, true)) cold.insert(link);
  }
  links_.assign(cold.begin(), cold.end());
  std::ranges::sort(links_, {}, [&](Link link) { return distance(link); });
}

int FirstUse::distance(Link link) const {
  const int ahead = link.outgoing ? link.peer - comm_.rank() : comm_.rank() - link.peer;
  return (ahead + comm_.ranks()) % comm_.ranks();
}

std::atomic<bool>& FirstUse::offer(Link link, bool own) const {
  Ring& ring = link.outgoing ? fabric_.ring(Lane::p2p, comm_.rank(), link.peer)
                             : fabric_.ring(Lane::p2p, link.peer, comm_.rank());
  return link.outgoing == own ? ring.sender_connected : ring.receiver_connected;
}

void FirstUse::connect_peers() const {
  machine_.maybe_wait_for_pageable_copy();
  // NCCL goes round the ring, and waits at each distance before it tries the next.
  const bool in_turn = machine_.chance.waits(true);
  for (auto first = links_.begin(); first != links_.end();) {
    const auto end = std::find_if(first, links_.end(),
                                  [&](Link link) { return in_turn && distance(link) != distance(*first); });
    connect_links({first, end});
    first = end;
  }
}

void FirstUse::connect_links(std::span<const Link> links) const {
  exchange_first_records(links);
  for (const Link link : links) {
    offer(link, true) = true;
    fabric_.member(link.peer).bell.ring();
  }
  for (const Link link : links) comm_.wait_for_peers([&] { return offer(link, false).load(); });
}

// Peers half a ring apart put both directions in one record, so a grouped pair cannot meet a lone call.
void FirstUse::exchange_first_records(std::span<const Link> links) const {
  const int peer = (comm_.rank() + comm_.ranks() / 2) % comm_.ranks();
  const auto directions = static_cast<int>(std::ranges::count(links, peer, &Link::peer));
  if (comm_.ranks() % 2 != 0 || directions == 0 || offer({peer, true}, true) || offer({peer, false}, true))
    return;
  if (!only_sends_and_receives_) return;
  fabric_.ring(Lane::p2p, comm_.rank(), peer).first_record = directions;
  const int theirs = fabric_.ring(Lane::p2p, peer, comm_.rank()).first_record;
  if (theirs != 0 && theirs != directions) {
    fail(strformat("internal error: message truncated while connecting to rank {}", peer));
  }
}

void FirstUse::connect_collectives() const {
  if (!collectives_) return;
  fabric_.member(comm_.rank()).connected = true;
  fabric_.ring_every_bell();
  if (!machine_.connects_collectives_late || !machine_.chance.waits(true)) return;
  for (int peer = 0; peer < comm_.ranks(); ++peer) {
    comm_.wait_for_peers([&] { return fabric_.member(peer).connected.load(); });
  }
}

}  // namespace scn::sim
