#include <algorithm>
#include <utility>

#include "scenarios/model/waits/collective_waits.hpp"
#include "scenarios/model/waits/implicit_sync.hpp"
#include "scenarios/model/waits/stream_order.hpp"
#include "scenarios/program/warm_up.hpp"

namespace scn {
namespace {

bool is_kernel(const Step& step) {
  return step.op == Op::kernel || step.op == Op::lazy_kernel || step.op == Op::flag_wait ||
         step.op == Op::flag_set;
}

/// Goes through one rank's steps and adds what each waits for.
class RankWaits {
 public:
  RankWaits(Analysis& analysis, CollectiveWaits& collectives, int rank)
      : analysis_(analysis),
        graph_(analysis.graph),
        program_(analysis.program),
        collectives_(collectives),
        rank_(rank),
        steps_(program_.steps_of(rank)),
        warm_(warm_steps(program_, rank)),
        launch_blocking_(program_.setting(rank, "CUDA_LAUNCH_BLOCKING") == "1"),
        group_mode_(program_.setting(rank, "NCCL_LAUNCH_MODE") == "GROUP"),
        threads_(program_.threads.size(), Thread{StreamOrder(analysis, rank)}) {}

  void add() {
    for (StepIndex index = 0; index < steps_.size(); ++index) {
      const Step& step = steps_[index];
      if (step.replayed) continue;
      const Call call{rank_, index};
      thread_ = &threads_[step.thread];
      graph_.must_wait(graph_.entered(call), thread_->latest, Rule::program_order);
      graph_.must_wait(graph_.returned(call), graph_.entered(call), Rule::program_order);
      thread_->latest = graph_.returned(call);
      add_step(call, step);
    }
    for (const Call wait : flag_waits_) {
      const auto set = flags_.find(analysis_.step(wait).object);
      graph_.must_wait(graph_.finished(wait), set == flags_.end() ? graph_.absence(rank_) : set->second,
                       Rule::flag);
    }
  }

 private:
  struct Thread {
    StreamOrder streams;
    Node latest = kNoNode;
    int depth = 0;
    std::vector<Call> group;
  };

  void add_step(Call call, const Step& step) {
    const Node returned = graph_.returned(call);
    if (step.stream == kLegacyStream && runs_on_stream(step))
      analysis_.legacy_users.emplace(rank_, step.thread);
    if (is_captured_transfer(step)) thread_->streams.wait_for_gpu(returned, Rule::allocation, false);
    if (is_transfer(step.op) || releases_comm(step.op)) return add_to_group(call, step);
    if (const auto rule = implicit_sync(program_, step);
        rule && !(step.op == Op::lazy_kernel && std::exchange(loaded_, true))) {
      thread_->streams.wait_for_gpu(waiter_for(call, step), *rule, step.op == Op::device_sync);
    }
    if (runs_on_stream(step)) add_stream_work(call, step);
    switch (step.op) {
      case Op::group_start:
      case Op::group_end: return add_to_group(call, step);
      case Op::stream_sync: return thread_->streams.wait_for_stream(returned, step.stream);
      case Op::event_sync: return thread_->streams.wait_for_event(returned, step.object);
      case SCN_ANY_ONE_SIDED: return add_one_sided(call, step);
      case Op::flag_wait: return flag_waits_.push_back(call);
      case Op::flag_set: flags_[step.object] = step.on_host ? returned : graph_.finished(call); return;
      case Op::warm_up: thread_->streams.wait_for_gpu(returned, Rule::init_sync, false); [[fallthrough]];
      case Op::barrier: return collectives_.meet_on_host(call, returned);
      case Op::comm_shrink:
        if (step.aborting)
          graph_.must_wait(returned, thread_->streams.latest_on(step.comm), Rule::stream_sync);
        [[fallthrough]];
      case Op::window_register:
      case Op::comm_init:
      case Op::comm_split: return collectives_.meet_on_host(call, waiter_for(call, step));
      case Op::comm_revoke:
        return graph_.must_wait(waiter_for(call, step), thread_->streams.latest_on(step.comm),
                                Rule::stream_sync);
      case Op::comm_finalize:
        analysis_.set_launch(call, waiter_for(call, step));
        return graph_.must_wait(analysis_.launch(call), thread_->streams.latest_on(step.comm),
                                Rule::stream_sync);
      case Op::comm_poll: return add_poll(call, step);
      case Op::graph_launch: return add_relaunch(call, step);
      case Op::graph_destroy: graph_launches_.erase(step.object); return;
      case Op::thread_start: threads_[step.object] = {thread_->streams.for_helper(), returned}; return;
      case Op::thread_join:
        thread_->streams.join(threads_[step.object].streams);
        return graph_.must_wait(returned, threads_[step.object].latest, Rule::thread_join);
      case Op::finish: return add_finish(call, step);
      // clang-format off
      // The code above has added every wait that these have.
      case SCN_ANY_TRANSFER: case Op::comm_destroy: case Op::comm_abort: case Op::device_sync: case Op::event_record:
      case Op::stream_wait: case Op::copy_to_host: case Op::copy_to_device: case Op::copy_on_device: case Op::malloc:
      case Op::malloc_host: case Op::free: case Op::free_host: case Op::malloc_async: case Op::free_async:
      case Op::kernel: case Op::lazy_kernel: case Op::capture_end: case Op::timer_start: case Op::timer_stop:
      case Op::window_deregister:
      // hazards/locks.cpp knows whom this one waits for.
      case Op::lock:
      // Nobody knows what these two wait for.
      case Op::unknown_wait: case Op::outside_wait:
      // These wait for nothing.
      case Op::unlock: case Op::comm_register: case Op::comm_deregister: case Op::capture_begin: case Op::sleep: case Op::exit: return;
        // clang-format on
    }
  }

  void add_one_sided(Call call, const Step& step) {
    if (step.first_signal) collectives_.meet_first_signal(call);
    if (step.op != Op::wait_signal) return;
    const Sequence sequence = sequence_of(program_, step).value();
    const StepIndex theirs = analysis_.matching.partner(rank_, call.step, sequence, sequence.peer);
    graph_.must_wait(
        graph_.finished(call),
        theirs == kNoStep ? graph_.absence(sequence.peer) : graph_.finished({sequence.peer, theirs}),
        Rule::signal);
  }

  /// The call itself; or, on a non-blocking communicator, the work that it leaves to a background thread.
  Node waiter_for(Call call, const Step& step) {
    if (!uses_comm(step.op) || program_.comms[step.comm].blocking) return graph_.returned(call);
    if (analysis_.launch(call) == kNoNode) {
      analysis_.set_launch(call, background_work(call));
      in_progress_[step.comm] = analysis_.launch(call);
    }
    return analysis_.launch(call);
  }

  Node background_work(Call call) {
    const Node pending = graph_.junction(call);
    graph_.must_wait(pending, graph_.entered(call), Rule::launch);
    return pending;
  }

  void add_poll(Call call, const Step& step) {
    const auto pending = in_progress_.find(step.comm);
    if (pending == in_progress_.end()) return;
    const auto next = std::find_if(steps_.begin() + call.step, steps_.end(), [&](const Step& later) {
      return &later != &step && uses_comm(later.op) && later.comm == step.comm;
    });
    const bool timed = step.count != 0;
    const bool gives_up =
        timed && next != steps_.end() && (next->op == Op::comm_abort || next->op == Op::comm_poll);
    if (gives_up) return;
    graph_.add(graph_.returned(call), pending->second, Rule::poll, !timed);
    in_progress_.erase(pending);
  }

  void add_relaunch(Call call, const Step& step) {
    const auto [latest, first] = graph_launches_.try_emplace(step.object, call);
    if (first) return;
    const Call earlier = std::exchange(latest->second, call);
    graph_.may_wait(graph_.returned(call), graph_.finished(earlier), Rule::relaunch);
    analysis_.relaunches[earlier] = call;
  }

  void add_finish(Call call, const Step& step) {
    thread_->streams.wait_for_own_streams(graph_.returned(call));
    if (step.thread != kMainThread) return;
    for (const Thread& helper : threads_) {
      if (&helper != thread_) graph_.must_wait(graph_.returned(call), helper.latest, Rule::thread_join);
    }
  }

  /// Whether the host waits for the step's own work: (rule, certain).
  [[nodiscard]] std::optional<std::pair<Rule, bool>> host_wait(const Step& step) const {
    const bool with_host = step.op == Op::copy_to_host || step.op == Op::copy_to_device;
    const bool pageable = with_host && step.memory == HostMemory::pageable;
    // A small pageable cudaMemcpy to the GPU may return once it is staged.
    if (with_host && step.blocking && !(pageable && step.op == Op::copy_to_device))
      return {{Rule::stream_sync, true}};
    if (step.op == Op::timer_stop) return {{Rule::stream_sync, true}};
    if (pageable) return {{Rule::pageable_copy, false}};
    if (launch_blocking_) return {{Rule::launch_blocking, is_kernel(step)}};
    return std::nullopt;
  }

  void add_stream_work(Call call, const Step& step) {
    const auto wait = host_wait(step);
    analysis_.set_launch(call, wait ? graph_.entered(call) : graph_.returned(call));
    if (step.op == Op::graph_launch) replay(call);
    thread_->streams.queue(call);
    if (wait) graph_.add(graph_.returned(call), graph_.finished(call), wait->first, wait->second);
    if (step.op == Op::timer_stop) thread_->streams.wait_for_stream(graph_.returned(call), step.stream);
  }

  void replay(Call launch) {
    StepIndex first = launch.step;
    while (first > 0 && steps_[first - 1].replayed) --first;
    std::vector<Call> group;
    for (StepIndex index = first; index < launch.step; ++index) {
      const Step& step = steps_[index];
      analysis_.set_launch({rank_, index}, analysis_.launch(launch));
      if (is_transfer(step.op)) {
        group.push_back({rank_, index});
      } else {
        thread_->streams.queue({rank_, index});
      }
      const Step& next = steps_[index + 1];
      if (!group.empty() &&
          (!next.replayed || next.input > steps_[steps_[group[0].step].input].launched_by)) {
        launch_transfers(group);
        group.clear();
      }
    }
  }

  void add_to_group(Call call, const Step& step) {
    std::vector<Call>& group = thread_->group;
    if (step.op == Op::group_start) {
      ++thread_->depth;
    } else if (step.op == Op::group_end) {
      thread_->depth = std::max(thread_->depth - 1, 0);
    } else {
      group.push_back(call);
    }
    if (thread_->depth > 0) return;
    std::erase_if(group, [&](Call member) {
      if (!releases_comm(analysis_.step(member).op)) return false;
      analysis_.set_launch(member, graph_.returned(call));
      thread_->streams.wait_for_gpu(graph_.returned(call), Rule::close_sync, false);
      return true;
    });
    if (!group.empty()) end_group(call, group);
    group.clear();
  }

  void end_group(Call launcher, std::vector<Call>& group) {
    const auto blocking = [&](Call member) { return program_.comms[analysis_.step(member).comm].blocking; };
    const bool background = !std::ranges::all_of(group, blocking);
    const bool waits = launch_blocking_ && !analysis_.step(group[0]).captured;
    const Node launch = background || waits ? background_work(launcher) : graph_.returned(launcher);
    if (background) analysis_.background_launches[launcher] = launch;
    if (waits && !background) graph_.must_wait(graph_.returned(launcher), launch, Rule::launch);
    for (const Call member : group) {
      analysis_.set_launch(member, launch);
      if (!blocking(member)) in_progress_[analysis_.step(member).comm] = launch;
      if (waits)
        graph_.add(graph_.returned(launcher), graph_.finished(member), Rule::launch_blocking, !background);
    }
    launch_transfers(group);
  }

  void sort_for_launch(std::vector<Call>& group) {
    const auto comm_of = [&](Call call) { return static_cast<int>(analysis_.step(call).comm); };
    const auto p2p = [&](Call call) { return is_p2p(analysis_.step(call).op); };
    if (std::ranges::all_of(group, [&](Call call) { return comm_of(call) == comm_of(group[0]); })) {
      if (!std::ranges::is_sorted(group, {}, p2p)) std::ranges::stable_sort(group, {}, p2p);
      return;
    }
    std::map<int, int> written;
    for (const Call call : group) written.emplace(comm_of(call), written.size());
    const auto key = [&](Call call) {
      const int comm = comm_of(call);
      const GroupOrder order = analysis_.group_order;
      return std::pair(order == GroupOrder::as_written  ? written[comm]
                       : order == GroupOrder::ascending ? comm
                                                        : -comm,
                       p2p(call));
    };
    std::ranges::stable_sort(group, {}, key);
    const auto note = [&](GroupOrder order) {
      if (std::ranges::count(analysis_.other_orders, order) == 0) analysis_.other_orders.push_back(order);
    };
    if (!std::ranges::is_sorted(group, std::less(), comm_of)) note(GroupOrder::ascending);
    if (!std::ranges::is_sorted(group, std::greater(), comm_of)) note(GroupOrder::descending);
  }

  void launch_transfers(std::vector<Call>& group) {
    if (group.size() > 1) sort_for_launch(group);
    for (auto first = group.begin(); first != group.end();) {
      const Step& step = analysis_.step(*first);
      const auto end =
          std::find_if(first, group.end(), [&](Call call) { return analysis_.step(call).comm != step.comm; });
      const auto p2p = std::find_if(first, end, [&](Call call) { return is_p2p(analysis_.step(call).op); });
      collectives_.meet_collectives({first, p2p}, warm_[first->step]);
      if (group_mode_ && !step.replayed) collectives_.meet_launch(*first, launches_[step.comm]++);
      first = end;
    }
    if (!analysis_.step(group[0]).captured) thread_->streams.queue_group(group);
  }

  Analysis& analysis_;
  WaitGraph& graph_;
  const Program& program_;
  CollectiveWaits& collectives_;
  int rank_;
  const std::vector<Step>& steps_;
  std::vector<bool> warm_;
  bool launch_blocking_;
  bool group_mode_;
  bool loaded_ = false;
  std::vector<Thread> threads_;
  Thread* thread_ = nullptr;
  std::map<CommId, Node> in_progress_;
  std::map<CommId, std::size_t> launches_;  ///< counted only under NCCL_LAUNCH_MODE=GROUP
  std::map<ObjectId, Node> flags_;
  std::map<ObjectId, Call> graph_launches_;
  std::vector<Call> flag_waits_;
};

}  // namespace

void add_rank_waits(Analysis& analysis) {
  CollectiveWaits collectives(analysis);
  for (int rank = 0; rank < analysis.program.ranks(); ++rank) RankWaits(analysis, collectives, rank).add();
  collectives.finish();
}

}  // namespace scn
