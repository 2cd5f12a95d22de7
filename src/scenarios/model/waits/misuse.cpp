#include <map>
#include <set>
#include <utility>

#include "scenarios/model/waits/analysis.hpp"

namespace scn {
namespace {

constexpr int kMixedGroupsCrash = 222;  // NCCL 2.22

bool averages_float8(const Step& step) {
  return reduces(step.op) && step.reduction >= Reduction::avg && step.count != 0 &&
         (step.type == DataType::float8e4m3 || step.type == DataType::float8e5m2);
}

/// Keeps a rank's first finding of each kind.
class RankMisuse {
 public:
  RankMisuse(Analysis& analysis, int rank)
      : analysis_(analysis), program_(analysis.program), rank_(rank), threads_(program_.threads.size()) {}

  void find() {
    const auto& steps = program_.steps_of(rank_);
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      check_refusals(index, step);
      if (!pending_.empty() || !program_.comms[step.comm].blocking) check_polling(index, step);
      if (threads_.size() > 1) check_threads(index, step);
      if (analysis_.deployment.nccl_version / 100 == kMixedGroupsCrash) check_mixing(index, step);
    }
  }

 private:
  struct Thread {
    int depth = 0;
    StepIndex capture = kNoStep;
    std::map<CommId, std::pair<int, StepIndex>> self_sends;  ///< sends less receives, in the open group
    std::set<ObjectId> locks;                                ///< those that it holds
    // What a running helper uses.
    std::map<CommId, std::set<ObjectId>>
        guards;  ///< the locks that it holds at every call on the communicator
    std::map<CommId, StepIndex> comms;
    std::map<ObjectId, StepIndex> events;
  };
  struct PendingCall {
    StepIndex step;
    StepIndex issued_by;
    std::set<StreamId> streams;
  };

  void report(Rule rule, StepIndex step, StepIndex other = kNoStep) {
    if (!reported_.insert(rule).second) return;
    Finding finding{rule, {{rank_, step}}};
    if (other != kNoStep && other != step) finding.calls.push_back({rank_, other});
    analysis_.findings.push_back(std::move(finding));
  }

  void check_refusals(StepIndex index, const Step& step) {
    Thread& thread = threads_[step.thread];
    if (step.replayed) return;
    if (is_transfer(step.op)) check_transfer(index, step, thread);
    if (step.op == Op::group_start) ++thread.depth;
    if (step.op == Op::group_end && thread.depth == 0) report(Rule::unopened_group, index);
    if (step.op == Op::group_end && thread.depth > 0) --thread.depth;
    if (thread.depth == 0 && !thread.self_sends.empty()) {
      for (const auto& [comm, balance] : std::exchange(thread.self_sends, {})) {
        if (balance.first != 0) report(Rule::lone_self_send, balance.second, index);
      }
    }
    if (step.op == Op::capture_begin) thread.capture = index;
    if (step.op == Op::capture_end) thread.capture = kNoStep;
    if (thread.capture != kNoStep &&
        (step.op == Op::malloc || step.op == Op::device_sync || step.op == Op::stream_sync ||
         (index == thread.capture && step.stream == kLegacyStream))) {
      report(Rule::call_in_capture, index);
    }
  }

  void check_transfer(StepIndex index, const Step& step, Thread& thread) {
    const Comm& comm = program_.comms[step.comm];
    if (!comm.holds(step.peer)) return report(Rule::bad_peer, index, step.launched_by);
    if (step.launched_by == kNoStep) report(Rule::open_group, index);
    if (!comm.blocking && program_.streams[step.stream].kind == StreamKind::per_thread)
      report(Rule::background_launch, index);
    if (comm.size() == 1 && averages_float8(step)) report(Rule::lone_average, index);
    if (!is_p2p(step.op) || comm.member(step.peer) != rank_) return;
    auto& balance = thread.self_sends[step.comm];
    balance = {balance.first + (step.op == Op::send ? 1 : -1), index};
  }

  void check_polling(StepIndex index, const Step& step) {
    if (step.op == Op::comm_poll || step.op == Op::comm_abort) {
      pending_.erase(step.comm);
      return;
    }
    const Node launch = analysis_.launch({rank_, index});
    const StepIndex issued_by = launch == kNoNode ? index : analysis_.launcher({rank_, index}).step;
    const bool all_streams = step.op == Op::device_sync || step.op == Op::warm_up ||
                             (step.op == Op::finish && step.thread == kMainThread);
    const bool one_stream = runs_on_stream(step) || step.op == Op::stream_sync;
    for (const auto& [comm, pending] : pending_) {
      if (issued_by == pending.issued_by) continue;
      if ((uses_comm(step.op) && step.comm == comm) || (all_streams && !pending.streams.empty()) ||
          (one_stream && pending.streams.contains(step.stream))) {
        return report(Rule::unpolled, index, pending.step);
      }
      // NCCL's own thread launches the pending call, so this one may overtake it.
      if (is_transfer(step.op) && !pending.streams.empty())
        report(Rule::concurrent_launches, index, pending.step);
    }
    if (!uses_comm(step.op) || program_.comms[step.comm].blocking || launch == kNoNode ||
        releases_comm(step.op))
      return;
    PendingCall& pending = pending_.try_emplace(step.comm, PendingCall{index, issued_by, {}}).first->second;
    if (is_transfer(step.op)) pending.streams.insert(step.stream);
  }

  void check_mixing(StepIndex index, const Step& step) {
    if (!is_transfer(step.op) || step.replayed || program_.comms[step.comm].size() == 1) return;
    if (is_collective(step.op) && step.count == 0) return;
    auto& [collective, pair] =
        launches_.try_emplace({step.launched_by, step.comm}, kNoStep, kNoStep).first->second;
    (uses_peer_queues(step.op) ? pair : collective) = index;
    if (pair != kNoStep && collective != kNoStep) report(Rule::mixed_group, pair, collective);
  }

  /// A helper's steps lie at its thread_start, so every step from there to its join may run beside them.
  void check_threads(StepIndex index, const Step& step) {
    if (step.op == Op::thread_join) threads_[step.object] = {};
    std::set<ObjectId>& locks = threads_[step.thread].locks;
    if (step.op == Op::lock) locks.insert(step.object);
    if (step.op == Op::unlock) locks.erase(step.object);
    const auto is_held = [&](ObjectId lock) { return locks.contains(lock); };
    const bool nccl = uses_comm(step.op) && !stops_work(step.op);
    const bool event = operation(step.op).subject == Subject::event;
    for (std::size_t id = kMainThread + 1; id < threads_.size(); ++id) {
      Thread& helper = threads_[id];
      if (id == step.thread) {
        if (nccl) helper.comms.emplace(step.comm, index);
        if (nccl)
          std::erase_if(helper.guards.try_emplace(step.comm, locks).first->second, std::not_fn(is_held));
        if (event && step.op == Op::event_record) helper.events[step.object] = index;
        if (event) helper.events.emplace(step.object, index);
      } else if (nccl && helper.comms.contains(step.comm)) {
        const bool guarded = std::ranges::any_of(helper.guards[step.comm], is_held);
        report(guarded ? Rule::lock_order : Rule::shared_comm, index, helper.comms[step.comm]);
      } else if (nccl && !helper.comms.empty()) {
        const StepIndex other = helper.comms.begin()->second;
        const bool init = creates_comm(step.op) || creates_comm(analysis_.step({rank_, other}).op);
        report(init ? Rule::concurrent_init : Rule::concurrent_launches, index, other);
      } else if (event && helper.events.contains(step.object)) {
        const StepIndex other = helper.events[step.object];
        if (step.op == Op::event_record || analysis_.step({rank_, other}).op == Op::event_record)
          report(Rule::shared_event, index, other);
      }
    }
  }

  Analysis& analysis_;
  const Program& program_;
  int rank_;
  std::vector<Thread> threads_;
  std::map<CommId, PendingCall> pending_;
  std::map<std::pair<StepIndex, CommId>, std::pair<StepIndex, StepIndex>> launches_;
  std::set<Rule> reported_;
};

}  // namespace

void find_different_settings(Analysis& analysis) {
  const Program& program = analysis.program;
  if (program.rank_environments.empty()) return;
  for (const std::string_view variable : kSettingsThatMustAgree) {
    Finding finding{Rule::different_setting, {}, variable};  // the first transfer of each rank
    std::set<std::string> values;
    for (int rank = 0; rank < program.ranks(); ++rank) {
      const auto& steps = program.steps_of(rank);
      const auto first = std::ranges::find_if(steps, [&](const Step& step) {
        return is_transfer(step.op) && program.comms[step.comm].size() > 1;
      });
      if (first == steps.end()) continue;
      finding.calls.push_back({rank, static_cast<StepIndex>(first - steps.begin())});
      values.insert(program.setting(rank, std::string(variable)));
    }
    if (values.size() > 1) analysis.findings.push_back(std::move(finding));
  }
}

void find_misuse(Analysis& analysis) {
  for (int rank = 0; rank < analysis.program.ranks(); ++rank) RankMisuse(analysis, rank).find();
}

}  // namespace scn
