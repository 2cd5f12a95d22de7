#include "scenarios/model/waits/collective_waits.hpp"

#include <algorithm>
#include <utility>

namespace scn {

std::optional<Rule> difference(const Step& one, const Step& other) {
  const Signature ours = Signature::of(one);
  const Signature theirs = Signature::of(other);
  if (ours == theirs)
    return one.replayed == other.replayed ? std::nullopt : std::optional(Rule::different_capture);
  if (is_p2p(one.op)) return Rule::different_message;
  if (ours.op != theirs.op) return Rule::different_collective;
  if (ours.bytes != theirs.bytes || ours.type != theirs.type)
    return one.count != other.count ? Rule::different_count : Rule::different_type;
  return ours.reduction != theirs.reduction ? Rule::different_operator : Rule::different_root;
}

GroupPlace group_place(const Program& program, Call call) {
  const auto& steps = program.steps_of(call.rank);
  const StepIndex own = steps[call.step].replayed ? steps[call.step].input : call.step;
  const Step& step = steps[own];
  GroupPlace place{0, 0};
  for (StepIndex index = 0; index <= step.launched_by; ++index) {
    const Step& other = steps[index];
    if (!is_collective(other.op) || other.comm != step.comm || other.launched_by != step.launched_by)
      continue;
    if (index == own) place.first = place.second;
    ++place.second;
  }
  return place;
}

CollectiveWaits::CollectiveWaits(Analysis& analysis)
    : analysis_(analysis),
      graph_(analysis.graph),
      connects_on_use_((analysis.deployment.nccl_version == 0 || analysis.deployment.nccl_version >= 22200) &&
                       !analysis.program.sets("NCCL_RUNTIME_CONNECT", "0")) {
  for (const auto& steps : analysis.program.steps) {
    for (const Step& step : steps) {
      if (step.op == Op::comm_register) registered_.insert(step.comm);
    }
  }
}

CollectiveWaits::Series& CollectiveWaits::series_of(const Step& step) {
  return series_[{sequence_of(analysis_.program, step).value(), kEveryProcess}];
}

CollectiveWaits::Match& CollectiveWaits::arrive(Series& series, int rank, std::size_t turn) {
  if (turn == 0) series.attended.emplace_back(0, rank);
  series.attended.back().first = turn + 1;
  if (turn == series.matches.size()) series.matches.push_back({graph_.junction()});
  return series.matches[turn];
}

void CollectiveWaits::meet_on_host(Call call, Node waiter) {
  const Step& step = analysis_.step(call);
  const Rule rule = meets_on_host(step.op)           ? Rule::barrier
                    : step.op == Op::comm_init       ? Rule::init
                    : step.op == Op::window_register ? Rule::window
                                                     : Rule::split;
  const Node all = arrive(series_of(step), call.rank, analysis_.matching.turn(call.rank, call.step)).all;
  graph_.must_wait(all, graph_.entered(call), rule);
  graph_.must_wait(waiter, all, rule);
}

void CollectiveWaits::meet_first_signal(Call call) {
  const Key key{{analysis_.step(call).comm, Sequence::Kind::first_signal}, kEveryProcess};
  const Node all = arrive(series_[key], call.rank, 0).all;
  graph_.must_wait(all, graph_.entered(call), Rule::first_signal);
  graph_.must_wait(graph_.returned(call), all, Rule::first_signal);
}

void CollectiveWaits::meet_launch(Call transfer, std::size_t turn) {
  const Key key{{analysis_.step(transfer).comm}, analysis_.process_of(transfer.rank)};
  const Node all = arrive(series_[key], transfer.rank, turn).all;
  graph_.must_wait(all, graph_.entered(analysis_.launcher(transfer)), Rule::group_launch_mode);
  graph_.may_wait(analysis_.launch(transfer), all, Rule::group_launch_mode);
}

void CollectiveWaits::meet_collectives(std::span<const Call> calls, bool warm) {
  for (std::uint32_t index = 0; index < calls.size(); ++index) {
    meet_collective(calls[index], {index, static_cast<std::uint32_t>(calls.size())}, warm);
  }
}

/// On an NVSwitch, ranks that each have a process meet on the host to compare the buffers of every call that
/// is captured or registered. NVLS has only the collectives that need no root.
bool CollectiveWaits::may_register(const Step& step) const {
  if (step.replayed || !(step.captured || registered_.contains(step.comm))) return false;
  const Comm& comm = analysis_.program.comms[step.comm];
  return !has_root(step.op) && !is_made_of_p2p(step.op) &&
         analysis_.process_of(comm.member(0)) != analysis_.process_of(comm.member(1));
}

void CollectiveWaits::meet_collective(Call call, GroupPlace place, bool warm) {
  const Step& step = analysis_.step(call);
  const Comm& comm = analysis_.program.comms[step.comm];
  if (comm.size() == 1 || (has_root(step.op) && !comm.holds(step.peer))) return;
  Series& series = series_of(step);
  const std::size_t turn = analysis_.matching.turn(call.rank, call.step);
  Match& match = arrive(series, call.rank, turn);
  if (match.first == nullptr) {
    match.first = &step;
    match.place = place;
    if (warm) match.warm = call;
    // Any new shape may select a new algorithm.
    const bool may_connect = !warm && !step.replayed && (connects_on_use_ || is_made_of_p2p(step.op));
    Signature shape = Signature::of(step);
    shape.root = 0;
    const bool connects = may_connect && series.connected.emplace(shape, place).second;
    if (connects || may_register(step)) {
      match.all_entered = graph_.junction();
    }
  } else if (!step.captured && (difference(step, *match.first) || place != match.place)) {
    series.first_mismatch = std::min(series.first_mismatch, turn);
  }
  if (match.all_entered != kNoNode) {
    const Call launcher = analysis_.launcher(call);
    graph_.must_wait(match.all_entered, graph_.entered(launcher), Rule::connect_collective);
    graph_.may_wait(analysis_.launch(call), match.all_entered, Rule::connect_collective);
    analysis_.connecting.push_back(launcher);
    analysis_.connected_collectives.emplace(analysis_.launch(call), match.all_entered);
  } else if (!warm && !step.replayed && match.warm.step != kNoStep) {
    // A peer makes the call only after a warm_up that this rank has not reached.
    graph_.may_wait(analysis_.launch(call), graph_.entered(match.warm), Rule::connect_collective);
  }
  if (!step.captured) add_kernel_waits(match, call);
}

void CollectiveWaits::add_kernel_waits(Match& match, Call call) {
  const Step& step = analysis_.step(call);
  const bool from_root = step.op == Op::broadcast || step.op == Op::scatter;
  const bool rooted = has_root(step.op);
  const bool is_root = rooted && analysis_.program.comms[step.comm].member(step.peer) == call.rank;
  // NCCL drops an empty collective since 2.20.
  const bool needs_all = step.count > 0 && (!rooted || (is_root && !from_root));
  graph_.must_wait(match.all, graph_.started(call), Rule::collective);
  graph_.add(graph_.finished(call), match.all, needs_all ? Rule::collective : Rule::rooted, needs_all);
  if (from_root && step.count > 0 && !difference(step, *match.first)) {
    if (match.root == kNoNode) match.root = graph_.junction();
    graph_.must_wait(is_root ? match.root : graph_.finished(call),
                     is_root ? graph_.started(call) : match.root, Rule::collective);
  }
  if (analysis_.launches_in_turn && match.latest.step != kNoStep) {
    graph_.must_wait(analysis_.launch(call), graph_.returned(analysis_.launcher(match.latest)),
                     Rule::one_thread);
  }
  match.latest = call;
}

void CollectiveWaits::add_absences(const Key& key, Series& series) {
  const auto& [sequence, process] = key;
  const Comm& comm = analysis_.program.comms[sequence.comm];
  std::map<int, std::size_t> attended;
  for (const auto& [count, rank] : series.attended) attended[rank] = count;
  std::multimap<std::size_t, int> leavers;
  for (const int rank : comm.members()) {
    if (process == kEveryProcess || analysis_.process_of(rank) == process)
      leavers.emplace(attended[rank], rank);
  }
  // These edges only pass on the rule of the wait that leads to them.
  constexpr Rule kPassOn = Rule::program_order;
  Node absent = kNoNode;
  auto leaver = leavers.begin();
  for (std::size_t index = leaver->first; index < series.matches.size(); ++index) {
    if (leaver->first == index) {
      const Node earlier = std::exchange(absent, graph_.junction());
      graph_.must_wait(absent, earlier, kPassOn);
      for (; leaver->first == index; ++leaver)
        graph_.must_wait(absent, graph_.absence(leaver->second), kPassOn);
    }
    const Match& match = series.matches[index];
    graph_.must_wait(match.all, absent, kPassOn);
    if (match.all_entered != kNoNode) graph_.must_wait(match.all_entered, absent, kPassOn);
    if (match.root == kNoNode) continue;
    const int root = comm.member(match.first->peer);
    if (attended[root] <= index) graph_.must_wait(match.root, graph_.absence(root), kPassOn);
  }
}

void CollectiveWaits::report_mismatches() {
  for (const auto& [key, series] : series_) {
    if (series.first_mismatch == SIZE_MAX) continue;
    const Match& match = series.matches[series.first_mismatch];
    Finding finding{Rule::different_grouping, {}};
    graph_.each_edge(match.all, [&](const WaitGraph::Edge& edge) {
      if (!graph_.is_moment(edge.to)) return;
      finding.calls.push_back(graph_.owner(edge.to));
      const auto rule = difference(analysis_.step(finding.calls.back()), *match.first);
      finding.rule = std::min(finding.rule, rule.value_or(finding.rule));
    });
    std::ranges::sort(finding.calls);
    analysis_.findings.push_back(std::move(finding));
  }
}

void CollectiveWaits::finish() {
  for (auto& [key, series] : series_) add_absences(key, series);
  report_mismatches();
}

}  // namespace scn
