// The situations in which ranks wait for each other, or for a call that a rank lacks.
#include <map>

#include "scenarios/blame/situation/calls.hpp"
#include "scenarios/blame/situation/rank_path.hpp"
#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn {
namespace {

/// Some ranks are in a barrier, and the others wait for their NCCL call. A live job does not show whether
/// that call comes after the barrier, or was skipped. It counts as skipped if a minority is in the barrier.
/// With more there, it counts as skipped unless the others are held in a CUDA call that is no explicit wait.
bool skips_call_for_barrier(const WaitEnd& end) {
  const std::size_t in_barrier = end.in_barrier.size();
  return in_barrier != 0 && in_barrier != end.members.size() &&
         (2 * in_barrier < end.members.size() || !end.blocked_unasked);
}

bool needs_all_members(Op op) {
  return is_collective(op) || op == Op::barrier || op == Op::comm_split || op == Op::window_register;
}

class WaitReader {
 public:
  WaitReader(const Program& program, const Facts& facts, const History& history)
      : program_(program), facts_(facts), history_(history) {}

  Situation read() && {
    follow_waits();
    if (result_.cause == Cause::sharing || result_.cause == Cause::none) return std::move(result_);
    if (const std::vector<int> held = behind_own_work(); held.size() > 1) return as_own_work(held);
    const bool has_majority = take_minority();
    Dispute dispute = find_dispute();
    if (has_majority) dispute.ranks = {result_.ranks.begin(), result_.ranks.end()};
    std::optional<Departure> departure = find_departure(program_, history_, dispute);
    if (departure && has_majority && departure->ranks == result_.ranks) departure->sure = true;
    if (departure && explains_waits(*departure, has_majority))
      return with_departure(std::move(result_), std::move(*departure), dispute);
    if (!has_majority) look_for_even_split();
    if (!has_majority && !result_.is_even_split && !history_.ranks.empty()) look_for_unclear_history();
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Step& step_of(const Position& position) const {
    return step_at(program_, position.call());
  }

  void follow_waits() {
    std::set<int> ends;
    std::set<int> absent;
    for (WaitEnd end : facts_.ends) {
      std::vector<int> excused;
      if (facts_.may_go_on) {
        // A live rank that a peer holds up in a CUDA call has had no chance to make the awaited call.
        std::ranges::set_intersection(end.absent, end.blocked_by_peer, std::back_inserter(excused));
        for (const int rank : excused) end.absent.erase(rank);
        if (skips_call_for_barrier(end)) end.absent = end.in_barrier;
      }
      ends.insert(end.ranks().begin(), end.ranks().end());
      // A rank that skips a call and then waits for those whom it left behind is still the absent one.
      if (end.is_absence()) absent.insert(end.absent.begin(), end.absent.end());
      if (end.members.size() == 1 && end.is_absence()) idle_.insert(*end.members.begin());
      if (!end.is_absence() && !result_.cycle)
        result_.cycle = {listed(end.members), cycle_of(facts_, end), excused, !end.absent.empty()};
    }
    if (result_.cycle && result_.cycle->hops.empty()) result_.cycle.reset();
    if (!absent.empty()) result_.chain = chain_to(facts_, absent);
    absent_ = listed(absent);
    if (!result_.chain.empty()) {
      // An absence need not hang: a wait on the way there that is only possible is what makes it so. In a job
      // that was seen alive, the last wait is a fact, and those before it only follow from it.
      const Rule deciding = deciding_rule(result_.chain);
      const bool decides = !facts_.may_go_on && class_of(deciding) > RuleClass::requested;
      name(Situation::Kind::absence, Cause::absent_rank, decides ? deciding : result_.chain.back().rule,
           ends);
    } else if (result_.cycle) {
      const Rule rule = deciding_rule(result_.cycle->hops);
      is_sharing(rule) ? name(Situation::Kind::sharing, Cause::sharing, rule, {})
                       : name(Situation::Kind::cycle, Cause::cycle, rule, ends);
    }
  }

  void name(Situation::Kind kind, Cause cause, Rule rule, const std::set<int>& ends) {
    result_.kind = kind;
    result_.cause = cause;
    result_.rule = rule;
    result_.ranks = result_.ends = listed(ends);
  }

  [[nodiscard]] std::vector<int> behind_own_work() const {
    std::set<int> held;
    for (const Wait& wait : facts_.waits) {
      const int rank = facts_.positions[wait.from].rank;
      if (wait.rule == Rule::own_work && has_rank(result_.ends, rank)) held.insert(rank);
    }
    return listed(held);
  }

  /// Kernels that hold up several ranks at once mostly wait for a peer, as a collective that bypasses NCCL
  /// does. So the ranks that stand apart are the lead, on whichever side they are.
  Situation as_own_work(const std::vector<int>& held) {
    const std::vector<int> rest =
        without(ranks_at(facts_.positions, [](const Position&) { return true; }), held);
    const std::vector<int> idle = without(result_.ends, held);
    result_.kind = Situation::Kind::own_work;
    result_.others = held;
    result_.ranks = !idle.empty()               ? idle
                    : rest.size() < held.size() ? rest
                    : held.size() < rest.size() ? held
                                                : std::vector<int>();
    return std::move(result_);
  }

  /// Names the few ranks that are in another call than most. Returns whether most ranks speak against those
  /// that are then named.
  bool take_minority() {
    if (result_.cause == Cause::absent_rank && !result_.cycle) {
      if (const std::vector<int> few = lone_callers(); !few.empty()) return take_lone_call(few), true;
    }
    if (!idle_.empty()) return direct_waiters().size() > absent_.size();
    if (facts_.ends.size() != 1) return false;
    const std::vector<int> members = listed(facts_.ends[0].members);
    const auto calls = calls_of_all(members);
    if (calls.empty()) return false;
    const auto& [few, most] =
        std::minmax(calls.front(), calls.back(),
                    [](const auto& one, const auto& other) { return one.ranks.size() < other.ranks.size(); });
    if (calls.size() == 2 && few.ranks.size() < most.ranks.size() &&
        united(few.ranks, most.ranks) == members && few.ranks.size() + most.ranks.size() == members.size()) {
      if (result_.cause == Cause::cycle) take_other_order(few, most);
      return result_.ranks == few.ranks;
    }
    // Ranks that have not got to the call may yet make it, unless they wait for its callers to go on.
    if (calls.size() == 1 && result_.cycle && result_.cycle->is_mutual &&
        2 * few.ranks.size() < members.size())
      take_lone_call(few.ranks);
    return false;
  }

  void take_lone_call(const std::vector<int>& few) {
    result_.kind = Situation::Kind::lone_call;
    result_.others = without(result_.ends, few);
    result_.ranks = few;
  }

  /// The members of a cycle that stand in one call.
  struct Callers {
    std::vector<int> ranks;
    Step call;
  };

  void take_other_order(const Callers& few, const Callers& most) {
    Departure departure{few.ranks, most.ranks, {Slip::swapped_calls}, 1, few.call, most.call, most.ranks[0]};
    if (result_.cycle->is_mutual)
      departure.slips = {Slip::skipped_call, Slip::extra_call, Slip::swapped_calls};
    // A step of a real job does not give its site.
    if (program_.transcript) departure.made.line = departure.expected.line = 0;
    result_ = with_departure(std::move(result_), std::move(departure), {});
  }

  /// The calls on the cycle that need every one of its members.
  [[nodiscard]] std::vector<Callers> calls_of_all(const std::vector<int>& members) const {
    std::map<std::pair<CommId, bool>, Callers> by_call;  // by communicator, and whether they split it
    std::map<CommId, bool> has_all;
    for (const WaitVertex& vertex : facts_.vertices) {
      if (!vertex.is_end || vertex.call.step == kNoStep || vertex.kind > WaitVertex::Kind::stream) continue;
      const Step& step = step_at(program_, vertex.call);
      if (!is_collective(step.op) && step.op != Op::comm_split) continue;
      const auto [entry, added] = has_all.try_emplace(step.comm);
      const auto is_member = [&](int rank) { return program_.comms[step.comm].local_rank(rank) >= 0; };
      if (added) entry->second = std::ranges::all_of(members, is_member);
      if (!entry->second) continue;
      Callers& callers =
          by_call.try_emplace({step.comm, step.op == Op::comm_split}, Callers{{}, step}).first->second;
      if (callers.ranks.empty() || callers.ranks.back() != vertex.call.rank)
        callers.ranks.push_back(vertex.call.rank);
    }
    std::vector<Callers> calls;
    calls.reserve(by_call.size());
    for (auto& entry : by_call) calls.push_back(std::move(entry.second));
    return calls;
  }

  /// By position, for how many ranks' absent calls it waits.
  [[nodiscard]] std::map<std::size_t, std::size_t> absent_calls_awaited() const {
    std::map<std::size_t, std::size_t> awaited;
    for (const Wait& wait : facts_.waits) {
      if (wait.for_absent_call && wait.rule != Rule::own_work) ++awaited[wait.from];
    }
    return awaited;
  }

  [[nodiscard]] std::vector<int> direct_waiters() const {
    std::set<int> waiters;
    for (const Wait& wait : facts_.waits) {
      if (wait.for_absent_call && wait.causal) waiters.insert(facts_.positions[wait.from].rank);
    }
    return listed(waiters);
  }

  /// A rank that has left, or whose calls are stuck in an open group, does not merely skip a call.
  [[nodiscard]] bool has_other_fault(int rank, const Step& awaited) const {
    return std::ranges::any_of(program_.steps_of(rank), [&](const Step& step) {
      const bool gives_up = step.op == Op::comm_abort && step.comm == awaited.comm && uses_comm(awaited.op);
      return step.op == Op::exit || gives_up || step.launched_by == kNoStep;
    });
  }

  /// The ranks that wait for an absent call, if each is in one that most members of its communicator lack.
  [[nodiscard]] std::vector<int> lone_callers() const {
    std::map<CommId, std::size_t> most_lacking;  // only the first waiters list them all
    std::set<int> callers;
    std::set<std::pair<CommId, bool>> checked;
    for (const auto& [index, count] : absent_calls_awaited()) {
      const Position& waiter = facts_.positions[index];
      const Step& step = step_of(waiter);
      if (has_rank(absent_, waiter.rank) || !needs_all_members(step.op)) return {};
      if (checked.emplace(step.comm, uses_comm(step.op)).second &&
          std::ranges::any_of(absent_, [&](int rank) { return has_other_fault(rank, step); }))
        return {};
      most_lacking[step.comm] = std::max(most_lacking[step.comm], count);
      callers.insert(waiter.rank);
    }
    const auto by_most = [&](const auto& comm) {
      return 2 * comm.second > program_.comms[comm.first].members().size();
    };
    return callers.size() < absent_.size() && std::ranges::all_of(most_lacking, by_most) ? listed(callers)
                                                                                         : std::vector<int>();
  }

  [[nodiscard]] Dispute find_dispute() const {
    Dispute dispute;
    for (const Wait& wait : facts_.waits) {
      if (!wait.causal) continue;
      const Position& waiter = facts_.positions[wait.from];
      dispute.ranks.insert({waiter.rank, facts_.positions[wait.to].rank});
      if (const auto sequence = sequence_of(program_, step_of(waiter)))
        dispute.calls.emplace(waiter.rank, *sequence);
    }
    // A position shows one call of a group, and a thread that connects its peers stands in the group's end.
    for (const WaitVertex& vertex : facts_.vertices) {
      if (vertex.call.step == kNoStep || !dispute.ranks.contains(vertex.call.rank)) continue;
      const std::vector<Step>& steps = program_.steps_of(vertex.call.rank);
      const StepIndex launch = steps[vertex.call.step].launched_by;
      if (launch == kNoStep || steps[launch].op != Op::group_end) continue;
      for (StepIndex index = launch; index-- > 0 && steps[index].op != Op::group_start;) {
        if (const auto sequence = sequence_of(program_, steps[index]))
          dispute.calls.emplace(vertex.call.rank, *sequence);
      }
    }
    return dispute;
  }

  /// An awaited rank that waits for nothing may simply be stuck. A departure then explains the waits only if
  /// it is that rank's own, or if all who wait for that rank departed.
  [[nodiscard]] bool explains_waits(const Departure& departure, bool has_majority) const {
    if (has_majority) return departure.ranks == result_.ranks;
    return idle_.empty() || std::ranges::includes(absent_, departure.ranks) ||
           std::ranges::includes(departure.ranks, direct_waiters());
  }

  /// After a loop, one rank's call too many leaves the same waits as its peer's call too few. That holds for
  /// a peer that has gone on to another call, and for one that is known to make no more.
  void look_for_even_split() {
    if (result_.kind == Situation::Kind::lone_call || history_.ranks.empty()) return;
    const std::vector<int> waiters = direct_waiters();
    const std::vector<int> sides = united(result_.ranks, waiters);
    const std::vector<Hop>& hops = result_.chain.empty() ? result_.cycle.value().hops : result_.chain;
    std::set<Op> awaiting;
    bool follows_loop = false;
    for (const Hop& hop : hops) {
      if (hop.to.kind != WaitVertex::Kind::absence) continue;
      const Step& step = step_at(program_, hop.waiter);
      const std::optional<Sequence> sequence = sequence_of(program_, step);
      const int absent = hop.to.call.rank;
      const bool may_be_stuck = idle_.contains(absent) && !history_.ranks[absent].ends_here;
      if (may_be_stuck || !sequence || has_other_fault(absent, step)) return;
      awaiting.insert(step.op);
      follows_loop = follows_loop || calls_in_or_after_loop(program_, history_, hop.waiter.rank, *sequence);
    }
    // Ranks that are stuck in one kind of call share a mistake. A rank that several others wait for is alone.
    const bool is_even =
        result_.cause == Cause::cycle ? awaiting.size() > 1 : waiters.size() == 1 && sides != absent_;
    if (!is_even || !follows_loop) return;
    result_.is_even_split = true;
    result_.ranks = sides;
  }

  /// Ranks that wait for each other after steps that went well need not share the fault.
  void look_for_unclear_history() {
    if (!idle_.empty() || result_.kind == Situation::Kind::lone_call) return;
    std::set<int> members;
    for (const WaitEnd& end : facts_.ends) members.insert(end.members.begin(), end.members.end());
    const bool is_cycle = result_.kind == Situation::Kind::cycle;
    // A rank that skips a call leaves behind more ranks than itself, and then waits for them.
    std::map<int, std::set<int>> left_behind;  // by absent rank
    for (const Wait& wait : facts_.waits) {
      const int waiter = facts_.positions[wait.from].rank;
      const int awaited = facts_.positions[wait.to].rank;
      if (has_rank(absent_, waiter) && !has_rank(absent_, awaited)) left_behind[waiter].insert(awaited);
    }
    const auto is_outvoted = [&](int rank) { return left_behind[rank].size() > absent_.size(); };
    if (!is_cycle && std::ranges::all_of(absent_, is_outvoted)) return;
    // One wait may count several signals, so earlier steps do not show which of them belong together.
    if (!is_cycle && is_one_sided(step_at(program_, result_.chain.back().waiter).op)) return;
    result_.has_unclear_history = std::ranges::any_of(members, [&](int rank) {
      const RankPath path(program_, history_.ranks[rank], false);
      return is_cycle ? path.was_just_interrupted() : path.has_made_like_steps();
    });
    if (result_.has_unclear_history) result_.ranks = listed(members);
  }

  const Program& program_;
  const Facts& facts_;
  const History& history_;
  std::vector<int> absent_;
  std::set<int> idle_;  ///< the absent ranks that wait for no other
  Situation result_;
};

}  // namespace

Situation situation_of_waits(const Program& program, const Facts& facts, const History& history) {
  return WaitReader(program, facts, history).read();
}

}  // namespace scn
