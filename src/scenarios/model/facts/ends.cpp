// Where the chains of waits end, and the ways that lead there.
#include <algorithm>
#include <deque>
#include <map>

#include "scenarios/model/facts/collect.hpp"

namespace scn {
namespace {

using VertexKind = WaitVertex::Kind;

bool blocks_unasked(Rule rule) {
  constexpr std::array kRules{Rule::legacy_stream, Rule::launch_blocking, Rule::launch_queue,
                              Rule::relaunch,      Rule::pageable_copy,   Rule::allocation,
                              Rule::free,          Rule::free_host,       Rule::lazy_load};
  return std::ranges::count(kRules, rule) > 0;
}

bool is_blocked_by_peer(const std::vector<WaitVertex>& vertices, const WaitVertex& vertex) {
  return vertex.kind == VertexKind::host && std::ranges::any_of(vertex.arcs, [&](const WaitArc& arc) {
           const WaitVertex& awaited = vertices[arc.to];
           return (blocks_unasked(arc.rule) || arc.rule == Rule::driver_lock) &&
                  (awaited.kind == VertexKind::junction || awaited.call.rank != vertex.call.rank);
         });
}

std::vector<WaitEnd> find_ends(const Program& program, const std::vector<WaitVertex>& vertices) {
  std::vector<WaitEnd> ends;
  std::map<std::size_t, std::size_t> by_component;
  for (std::size_t index = 0; index < vertices.size(); ++index) {
    const WaitVertex& vertex = vertices[index];
    if (!vertex.is_end || vertex.kind == VertexKind::junction) continue;
    const auto [entry, added] = by_component.try_emplace(vertex.component, ends.size());
    if (added) ends.push_back({index});
    WaitEnd& end = ends[entry->second];
    const int rank = vertex.call.rank;
    end.members.insert(rank);
    if (vertex.kind == VertexKind::absence) end.absent.insert(rank);
    if (vertex.kind == VertexKind::host && step_at(program, vertex.call).op == Op::barrier)
      end.in_barrier.insert(rank);
    if (is_blocked_by_peer(vertices, vertex)) end.blocked_by_peer.insert(rank);
    end.blocked_unasked |= std::ranges::any_of(vertex.arcs, blocks_unasked, &WaitArc::rule);
  }
  return ends;
}

/// The shortest way from a vertex to one that `is_goal`.
std::vector<Hop> shortest_way(const std::vector<WaitVertex>& vertices, std::size_t start,
                              const std::function<bool(std::size_t)>& is_goal) {
  std::map<std::size_t, std::pair<std::size_t, const WaitArc*>> came_by;
  std::size_t goal = SIZE_MAX;
  for (std::deque<std::size_t> open{start}; !open.empty() && goal == SIZE_MAX; open.pop_front()) {
    for (const WaitArc& arc : vertices[open.front()].arcs) {
      if (!came_by.try_emplace(arc.to, open.front(), &arc).second) continue;
      open.push_back(arc.to);
      if (goal == SIZE_MAX && is_goal(arc.to)) goal = arc.to;
    }
  }
  const auto end_at = [&](std::size_t index) { return Hop::End{vertices[index].kind, vertices[index].call}; };
  std::vector<Hop> hops;
  for (std::size_t at = goal; at != SIZE_MAX;) {
    const auto [from, arc] = came_by.at(at);
    if (vertices[at].kind == VertexKind::junction) {
      hops.back().from = end_at(from);
      hops.back().waiter = arc->waiter;
      hops.back().rule = more_telling(hops.back().rule, arc->rule);
    } else {
      hops.push_back({end_at(from), end_at(at), arc->rule, arc->behind, arc->awaited, arc->waiter});
    }
    at = from == start ? SIZE_MAX : from;
  }
  std::ranges::reverse(hops);
  return hops;
}

}  // namespace

Facts facts_of_waits(const Analysis& analysis, const DeadlockSearch& search) {
  Facts facts = facts_of_positions(analysis, search);
  facts.ends = find_ends(analysis.program, facts.vertices);
  return facts;
}

std::vector<Hop> cycle_of(const Facts& facts, const WaitEnd& end) {
  return shortest_way(facts.vertices, end.first, [&](std::size_t vertex) { return vertex == end.first; });
}

std::vector<Hop> chain_to(const Facts& facts, const std::set<int>& absent) {
  const std::vector<WaitVertex>& vertices = facts.vertices;
  const auto is_goal = [&](std::size_t index) {
    return vertices[index].kind == VertexKind::absence && absent.contains(vertices[index].call.rank);
  };
  for (const bool from_other_thread : {true, false}) {
    for (std::size_t start = 0; start < vertices.size(); ++start) {
      const WaitVertex& vertex = vertices[start];
      const bool may_start = from_other_thread
                                 ? vertex.kind == VertexKind::host && !absent.contains(vertex.call.rank)
                                 : vertex.kind == VertexKind::host || vertex.kind == VertexKind::stream;
      if (!may_start) continue;
      if (std::vector<Hop> hops = shortest_way(vertices, start, is_goal); !hops.empty()) return hops;
    }
  }
  return {};
}

Rule deciding_rule(const std::vector<Hop>& hops) {
  Rule rule = Rule::program_order;
  for (const Hop& hop : hops) rule = more_telling(rule, more_telling(hop.rule, hop.behind));
  return rule;
}

bool is_due_to_sharing(const Facts& facts) {
  if (!facts.findings.empty()) {
    const Finding& first = facts.findings[0];
    return first.rule == Rule::beside_capture && first.calls.front().rank != first.calls.back().rank;
  }
  return !facts.ends.empty() && std::ranges::none_of(facts.ends, &WaitEnd::is_absence) &&
         is_sharing(deciding_rule(cycle_of(facts, facts.ends[0])));
}

}  // namespace scn
