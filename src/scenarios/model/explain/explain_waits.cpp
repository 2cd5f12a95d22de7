#include <algorithm>
#include <deque>
#include <set>

#include "scenarios/model/explain/explain.hpp"

namespace scn {
namespace {

using Vertex = WaitFor::Vertex;
using Kind = Vertex::Kind;

/// One wait between two positions, with any junctions between them taken out.
struct Hop {
  const Vertex* from;
  const Vertex* to;
  Rule rule;
  Rule behind;
  Call awaited;
  Call waiter;
};

class Explainer {
 public:
  Explainer(const Analysis& analysis, const DeadlockSearch& search)
      : analysis_(analysis),
        program_(analysis.program),
        waits_(analysis, search),
        vertices_(waits_.vertices()),
        result_(describe_positions(analysis, waits_)) {}

  Diagnosis explain() && {
    std::map<std::size_t, Component> components;
    for (std::size_t index = 0; index < vertices_.size(); ++index) {
      const Vertex& vertex = vertices_[index];
      if (!vertex.root_cause || vertex.kind == Kind::junction) continue;
      Component& component = components.try_emplace(vertex.component, Component{index}).first->second;
      component.members.insert(vertex.call.rank);
      if (vertex.kind == Kind::absence) component.absent.insert(vertex.call.rank);
      if (vertex.kind == Kind::host && op_of(vertex.call) == Op::barrier)
        component.in_barrier.insert(vertex.call.rank);
      if (is_blocked_by_peer(vertex)) component.blocked_by_peer.insert(vertex.call.rank);
      component.blocked_unasked |= std::ranges::any_of(vertex.arcs, blocks_unasked, &WaitFor::Arc::rule);
    }
    std::vector<int> culprits;
    std::set<int> absent;
    const Component* cycle = nullptr;
    for (auto& [id, component] : components) {
      if (seen_alive()) excuse_blocked_ranks(component);
      if (seen_alive() && is_skipped_call(component)) component.absent = component.in_barrier;
      // A rank that skips a call and then waits for those whom it left behind is still the one at fault.
      const bool mutual = component.absent == component.members && component.members.size() > 1;
      const std::set<int>& blamed = component.absent.empty() ? component.members : component.absent;
      culprits.insert(culprits.end(), blamed.begin(), blamed.end());
      if (!component.absent.empty() && !mutual) {
        absent.insert(blamed.begin(), blamed.end());
      } else if (cycle == nullptr || component.first < cycle->first) {
        cycle = &component;
      }
    }
    if (cycle != nullptr) explain_cycle(*cycle, culprits);
    if (!absent.empty()) explain_absence(absent, culprits);
    return std::move(result_);
  }

 private:
  struct Component {
    std::size_t first;
    std::set<int> members;
    std::set<int> absent;
    std::set<int> in_barrier;
    std::set<int> blocked_by_peer;
    std::vector<int> excused;      ///< they lack the awaited call, but a peer keeps them from making it
    bool blocked_unasked = false;  ///< a CUDA call that is not meant to wait for NCCL does so
  };

  static bool blocks_unasked(Rule rule) {
    constexpr std::array kRules{Rule::legacy_stream, Rule::launch_blocking, Rule::launch_queue,
                                Rule::relaunch,      Rule::pageable_copy,   Rule::allocation,
                                Rule::free,          Rule::free_host,       Rule::lazy_load};
    return std::ranges::count(kRules, rule) > 0;
  }

  /// Whether a thread's CUDA call waits for another rank of its process.
  [[nodiscard]] bool is_blocked_by_peer(const Vertex& vertex) const {
    return vertex.kind == Kind::host && std::ranges::any_of(vertex.arcs, [&](const WaitFor::Arc& arc) {
             const Vertex& awaited = vertices_[arc.to];
             return (blocks_unasked(arc.rule) || arc.rule == Rule::driver_lock) &&
                    (awaited.kind == Kind::junction || awaited.call.rank != vertex.call.rank);
           });
  }

  /// A live rank that a peer holds up in a CUDA call has had no chance to make the awaited call.
  static void excuse_blocked_ranks(Component& component) {
    std::ranges::set_intersection(component.absent, component.blocked_by_peer,
                                  std::back_inserter(component.excused));
    for (const int rank : component.excused) component.absent.erase(rank);
  }

  /// Some ranks are in a barrier, and the others wait for their NCCL call. A live job does not show whether
  /// that call comes after the barrier, or was skipped. It counts as skipped if the few are in the barrier,
  /// and otherwise too, unless the other side is blocked against its will.
  static bool is_skipped_call(const Component& component) {
    const std::size_t in_barrier = component.in_barrier.size();
    const std::size_t members = component.members.size();
    return in_barrier != 0 && in_barrier != members &&
           (2 * in_barrier < members || !component.blocked_unasked);
  }

  /// The shortest way from a vertex to one that `is_goal`.
  template <class Goal>
  [[nodiscard]] std::vector<Hop> path(std::size_t start, Goal is_goal) const {
    std::map<std::size_t, std::pair<std::size_t, const WaitFor::Arc*>> came_by;
    std::size_t goal = SIZE_MAX;
    for (std::deque<std::size_t> open{start}; !open.empty() && goal == SIZE_MAX; open.pop_front()) {
      for (const WaitFor::Arc& arc : vertices_[open.front()].arcs) {
        if (!came_by.try_emplace(arc.to, open.front(), &arc).second) continue;
        open.push_back(arc.to);
        if (goal == SIZE_MAX && is_goal(arc.to)) goal = arc.to;
      }
    }
    std::vector<Hop> hops;
    for (std::size_t at = goal; at != SIZE_MAX;) {
      const auto [from, arc] = came_by.at(at);
      if (vertices_[at].kind == Kind::junction) {
        hops.back().from = &vertices_[from];
        hops.back().waiter = arc->waiter;
        hops.back().rule = more_telling(hops.back().rule, arc->rule);
      } else {
        hops.push_back({&vertices_[from], &vertices_[at], arc->rule, arc->behind, arc->awaited, arc->waiter});
      }
      at = from == start ? SIZE_MAX : from;
    }
    std::ranges::reverse(hops);
    return hops;
  }

  [[nodiscard]] Op op_of(Call call) const { return analysis_.step(call).op; }

  [[nodiscard]] bool seen_alive() const { return program_.transcript && program_.transcript->may_go_on; }

  /// The verb for so many absent ranks.
  [[nodiscard]] std::string_view lacks_call(std::size_t ranks) const {
    if (seen_alive()) return ranks == 1 ? "has not made" : "have not made";
    return ranks == 1 ? "never makes" : "never make";
  }

  /// Whether the hop is worth a line. A thread that waits for its own work, as it must, is not.
  [[nodiscard]] bool is_told(const Hop& hop) const {
    const bool own_work = hop.from->kind == Kind::host && hop.to->kind == Kind::stream &&
                          (hop.waiter == hop.to->call || op_of(hop.waiter) == Op::finish);
    return hop.from->kind != Kind::absence && !own_work;
  }

  /// Whether the hop waits for a call that its rank has not got to.
  [[nodiscard]] bool is_indirect(const Hop& hop) const {
    const bool own_stream = hop.to->call.rank == hop.waiter.rank && hop.to->kind == Kind::stream;
    return hop.to->kind != Kind::absence && lies_beyond(program_, hop.awaited, hop.to->call) &&
           (!own_stream || hop.rule == Rule::flag);
  }

  /// The predicate of the hop's sentence. `next` is the hop after it, if there is one.
  [[nodiscard]] std::string describe_wait(const Hop& hop, const Hop* next) const {
    const Call target = next != nullptr && hop.to->kind != Kind::absence ? next->waiter : hop.to->call;
    if (hop.to->kind == Kind::absence) {
      if (hop.rule == Rule::peer_aborted) return strformat("waits for rank {}, which aborts", target.rank);
      if (hop.rule == Rule::own_work) return "is queued behind the rank's own work on the GPU";
      const bool elsewhere = next != nullptr && op_of(next->to->call) != Op::finish;
      return strformat("waits for a call that rank {} {}{}", target.rank, lacks_call(1),
                       elsewhere ? "; that rank is in its " + cite(program_, next->to->call) : "");
    }
    const bool own = target.rank == hop.waiter.rank;
    const std::string whose = own ? "its own" : strformat("rank {}'s", target.rank);
    if (is_indirect(hop)) {
      return strformat("waits for {} {}, {} its {}", whose, cite(program_, hop.awaited),
                       hop.to->kind == Kind::host ? "due after" : "queued behind", cite(program_, target));
    }
    const bool queued = hop.from->kind == Kind::stream && (own || is_sharing(hop.rule)) &&
                        hop.rule != Rule::flag && hop.rule != Rule::event;
    return strformat("{} {} {}", queued ? "is held behind" : "waits for", whose, cite(program_, target));
  }

  /// One wait to a line, each line starting with a line break.
  [[nodiscard]] std::string describe_chain(const std::vector<Hop>& hops) const {
    constexpr std::ptrdiff_t kMostLines = 6;
    std::string text;
    std::ptrdiff_t waits = 0;
    for (const Hop& hop : hops) {
      if (!is_told(hop) || waits++ >= kMostLines) continue;
      text += strformat("\nRank {}'s {} {}.", hop.waiter.rank, cite(program_, hop.waiter),
                        describe_wait(hop, &hop == &hops.back() ? nullptr : &hop + 1));
    }
    if (waits <= kMostLines) return text;
    return strformat("{}\nThe chain goes on for {}, and ends at rank {}.", text,
                     counted(waits - kMostLines, "more wait"), hops.back().to->call.rank);
  }

  [[nodiscard]] std::string summarise_cycle(const Component& cycle, std::vector<Hop> hops) const {
    std::erase_if(hops, [&](const Hop& hop) { return !is_told(hop); });
    const std::string subject =
        capitalised(ranks_and_verb({cycle.members.begin(), cycle.members.end()}, "wait")) +
        (cycle.members.size() == 1 ? " for itself" : " for each other");
    const auto like_first = [&](const Hop& hop) {
      return is_indirect(hop) && op_of(hop.waiter) == op_of(hops[0].waiter) &&
             op_of(hop.awaited) == op_of(hops[0].awaited);
    };
    if (hops.size() > 1 && std::ranges::all_of(hops, like_first) &&
        op_of(hops[0].waiter) != op_of(hops[0].awaited)) {
      return strformat("{}: each is stuck in {}, so none gets to its {}.", subject,
                       name_of(op_of(hops[0].waiter)), name_of(op_of(hops[0].awaited)));
    }
    std::vector<std::string_view> calls;
    for (const Hop& hop : hops) {
      const std::string_view name = name_of(op_of(hop.waiter));
      if (std::ranges::count(calls, name) == 0) calls.push_back(name);
    }
    return strformat("{} in {}.", subject, join_with_and(calls));
  }

  /// For a cycle between two calls that each need all of its ranks: a sentence that names the smaller side.
  /// Empty for any other cycle.
  [[nodiscard]] std::string name_odd_ranks(const Component& cycle) const {
    std::map<std::pair<CommId, bool>, std::set<int>> callers;  // by communicator, and whether they split it
    for (const Vertex& vertex : vertices_) {
      const bool is_call = vertex.kind == Kind::host || vertex.kind == Kind::stream;
      if (!is_call || vertex.component != vertices_[cycle.first].component || vertex.call.step == kNoStep)
        continue;
      const Step& step = analysis_.step(vertex.call);
      if (is_collective(step.op) || step.op == Op::comm_split) {
        if (program_.comms[step.comm].members().size() != cycle.members.size()) return {};
        callers[{step.comm, step.op == Op::comm_split}].insert(vertex.call.rank);
      }
    }
    if (callers.size() != 2) return {};
    const auto [few, most] =
        std::minmax(callers.begin()->second, callers.rbegin()->second,
                    [](const auto& one, const auto& other) { return one.size() < other.size(); });
    if (few.size() == most.size() || few.size() + most.size() != cycle.members.size()) return {};
    return strformat("Look first at {}: the other ranks are all in one call.",
                     name_ranks({few.begin(), few.end()}));
  }

  /// `last` is the hop that ends at one of the absent ranks.
  [[nodiscard]] std::string summarise_absence(const std::set<int>& absent, const Hop& last) const {
    const std::vector<int> ranks(absent.begin(), absent.end());
    const std::string call = cite(program_, last.waiter);
    if (last.rule == Rule::peer_aborted)
      return strformat("{} while rank {}'s {} still waits.", capitalised(ranks_and_verb(ranks, "abort")),
                       last.waiter.rank, call);
    if (last.rule == Rule::own_work)
      return strformat("On {}, {} cannot start before other work on the GPU has ended.", name_ranks(ranks),
                       call);
    const std::string whose =
        absent == std::set{last.waiter.rank} ? "its own" : strformat("rank {}'s", last.waiter.rank);
    return strformat("{} {} the call that {} {} waits for.", capitalised(name_ranks(ranks)),
                     lacks_call(ranks.size()), whose, call);
  }

  static Rule deciding_rule(const std::vector<Hop>& hops) {
    Rule rule = Rule::program_order;
    for (const Hop& hop : hops) rule = more_telling(rule, more_telling(hop.rule, hop.behind));
    return rule;
  }

  static std::string line(std::string_view text) { return text.empty() ? "" : '\n' + std::string(text); }

  void explain_cycle(const Component& cycle, const std::vector<int>& culprits) {
    const auto hops = path(cycle.first, [&](std::size_t vertex) { return vertex == cycle.first; });
    if (hops.empty()) return;
    const Rule rule = deciding_rule(hops);
    const bool sharing = is_sharing(rule);
    conclude(result_, sharing ? Cause::sharing : Cause::cycle, rule, sharing ? std::vector<int>() : culprits);
    result_.explanation =
        summarise_cycle(cycle, hops) +
        (sharing ? " That is only because they share a GPU." : line(name_odd_ranks(cycle))) +
        describe_chain(hops) + line(info_of(rule).why);
    if (rule != Rule::driver_lock && rule != Rule::pageable_copy &&
        std::ranges::any_of(hops, [](const Hop& hop) { return hop.rule == Rule::driver_lock; })) {
      result_.explanation += line(info_of(Rule::driver_lock).why);
    }
    if (!sharing && !cycle.excused.empty())
      result_.explanation +=
          strformat("\nIt is also possible that {} skipped the awaited call.", name_ranks(cycle.excused));
    const auto stalls_thread = [&](const Hop& hop) {
      return (hop.rule == Rule::pageable_copy || hop.rule == Rule::driver_lock) &&
             hop.to->kind == Kind::host && op_of(hop.waiter) != Op::graph_destroy;
    };
    if (rule == Rule::pageable_copy && std::ranges::any_of(hops, stalls_thread))
      result_.see = "p2p/one-to-many";
    std::vector<Call> waiters(hops.size());
    std::ranges::transform(hops, waiters.begin(), &Hop::waiter);
    std::erase_if(waiters, [](Call call) { return call.step == kNoStep; });
    advise_on_cycle(analysis_, rule, waiters, result_);
    if (!cycle.absent.empty()) advise_on_absence(program_, rule, *cycle.absent.begin(), true, result_);
  }

  void explain_absence(const std::set<int>& absent, const std::vector<int>& culprits) {
    const auto is_goal = [&](std::size_t vertex) {
      return vertices_[vertex].kind == Kind::absence && absent.contains(vertices_[vertex].call.rank);
    };
    std::vector<Hop> hops;
    for (std::size_t start = 0; start < vertices_.size() && hops.empty(); ++start) {
      // Tell it from a victim's side, if there is one.
      if (vertices_[start].kind == Kind::host && !absent.contains(vertices_[start].call.rank))
        hops = path(start, is_goal);
    }
    for (std::size_t start = 0; start < vertices_.size() && hops.empty(); ++start) {
      // Junctions and absences have no call to tell it from.
      const Kind kind = vertices_[start].kind;
      if (kind == Kind::host || kind == Kind::stream) hops = path(start, is_goal);
    }
    if (hops.empty()) return;
    // An absence need not hang: a wait on the way there that is only possible is what makes it so.
    // In a job that was seen alive, the last wait is a fact, and those before it only follow from it.
    const Rule rule = !seen_alive() && class_of(deciding_rule(hops)) > RuleClass::requested
                          ? deciding_rule(hops)
                          : hops.back().rule;
    const std::string earlier = result_.explanation;
    conclude(result_, Cause::absent_rank, rule, culprits);
    result_.explanation =
        summarise_absence(absent, hops.back()) + describe_chain(hops) + line(info_of(rule).why);
    advise_on_absence(program_, rule, hops.back().to->call.rank, false, result_);
    result_.lone_callers = find_lone_callers(absent);
    if (!result_.lone_callers.empty() && earlier.empty() && !program_.transcript)
      blame_lone_callers(hops, rule);
    result_.explanation += line(earlier);
  }

  /// The ranks that wait for an absent call, if each is in one that most members of its communicator lack.
  [[nodiscard]] std::vector<int> find_lone_callers(const std::set<int>& absent) const {
    std::map<std::size_t, std::size_t> lacking;  // by the waiter's position
    for (const Wait& wait : result_.waits)
      lacking[wait.from] += wait.for_absent_call && wait.rule != "own-work" ? 1 : 0;
    std::map<CommId, std::size_t> most_lacking;  // only the first waiters list them all
    std::set<int> callers;
    std::set<std::pair<CommId, bool>> checked;
    for (const auto& [index, count] : lacking) {
      if (count == 0) continue;
      const Position& waiter = result_.positions[index];
      const Step& step = analysis_.step({waiter.rank, waiter.step});
      if (absent.contains(waiter.rank) || !(is_collective(step.op) || step.op == Op::barrier ||
                                            step.op == Op::comm_split || step.op == Op::window_register))
        return {};
      // A rank that has left, or whose calls are stuck in an open group, does not merely skip the call.
      const auto is_other_fault = [&](const Step& other) {
        const bool gives_up = other.op == Op::comm_abort && other.comm == step.comm && uses_comm(step.op);
        return other.op == Op::exit || gives_up || other.launched_by == kNoStep;
      };
      const auto has_other_fault = [&](int rank) {
        return std::ranges::any_of(program_.steps_of(rank), is_other_fault);
      };
      if (checked.emplace(step.comm, uses_comm(step.op)).second &&
          std::ranges::any_of(absent, has_other_fault))
        return {};
      most_lacking[step.comm] = std::max(most_lacking[step.comm], count);
      callers.insert(waiter.rank);
    }
    const auto by_most = [&](const auto& comm) {
      return 2 * comm.second > program_.comms[comm.first].members().size();
    };
    if (callers.size() >= absent.size() || !std::ranges::all_of(most_lacking, by_most)) return {};
    return {callers.begin(), callers.end()};
  }

  void blame_lone_callers(const std::vector<Hop>& hops, Rule rule) {
    conclude(result_, Cause::absent_rank, rule, result_.lone_callers);
    result_.explanation = strformat("{} a call that most ranks never make: {}.",
                                    capitalised(ranks_and_verb(result_.lone_callers, "make")),
                                    cite(program_, hops.back().waiter)) +
                          describe_chain(hops) + line(info_of(rule).why);
    result_.fix = "Remove that call, or make it on every rank of its communicator.";
    result_.see = "absent/missing-rank";
  }

  const Analysis& analysis_;
  const Program& program_;
  WaitFor waits_;
  const std::vector<Vertex>& vertices_;
  Diagnosis result_;
};

}  // namespace

Diagnosis explain_waits(const Analysis& analysis, const DeadlockSearch& search) {
  return Explainer(analysis, search).explain();
}

}  // namespace scn
