#include "scenarios/program/link.hpp"

#include <algorithm>
#include <set>

#include "scenarios/program/limits.hpp"

namespace scn {
namespace {

class Linker {
 public:
  Linker(const Program& program, int rank, bool keep_misuse)
      : program_(program), rank_(rank), keep_misuse_(keep_misuse), threads_(program.threads.size()) {}

  std::vector<Step> run(const std::vector<Step>& written) && {
    steps_.reserve(written.size() + threads_.size());
    for (const Step& step : written) {
      if (step.thread != current_ && current_ != kMainThread) finish(current_);
      current_ = step.thread;
      add(step);
      if (step.op == Op::exit) break;
    }
    if (current_ != kMainThread) finish(current_);
    finish(kMainThread);
    return std::move(steps_);
  }

 private:
  struct Thread {
    std::vector<StepIndex> open_groups;
    std::vector<StepIndex> grouped;
    std::vector<StepIndex> unpolled;  // launched in the background by a non-blocking communicator
    StepIndex result = kNoStep;
    StepIndex capture = kNoStep;
    std::set<ObjectId> timers;
    std::map<ObjectId, StepIndex> locks;
  };
  struct Graph {
    StepIndex begin;
    StepIndex end;
  };
  enum class CommState { alive, revoked, finalized, released };

  [[noreturn]] void fail(const Step& step, const std::string& message) const {
    program_.source->fail({step.line, 0}, message);
  }
  void misuse(const Step& step, const std::string& message) const {
    if (!keep_misuse_) fail(step, message + " (to test that, state a verdict such as `expect error`)");
  }
  [[nodiscard]] StepIndex next() const { return static_cast<StepIndex>(steps_.size()); }
  Thread& thread() { return threads_[current_]; }

  void add(Step step) {
    check_context(step);
    if (uses_comm(step.op)) follow_comm(step);
    if (is_one_sided(step.op)) follow_signals(step);
    if (step.op == Op::graph_launch) replay(step);
    if (step.op == Op::thread_join)
      std::erase_if(closers_, [&](const auto& entry) { return entry.second == step.object; });
    step.launched_by = next();
    step.captured = thread().capture != kNoStep && (is_transfer(step.op) || step.op == Op::kernel);
    if (step.captured && step.stream != steps_[thread().capture].stream) {
      fail(step, "a step between capture_begin and capture_end must use the captured stream");
    }
    follow_data(step);
    follow_objects(step);
    steps_.push_back(step);
    follow_groups(steps_.back());
  }

  void check_context(const Step& step) {
    const Operation& entry = operation(step.op);
    const bool whole_rank = meets_on_host(step.op) || step.op == Op::exit || entry.subject == Subject::thread;
    if (whole_rank && current_ != kMainThread) fail(step, strformat("a helper thread cannot {}", entry.name));
    const bool grouping = step.op == Op::group_start || step.op == Op::group_end;
    const bool stands_alone = (entry.family == Family::nccl_host && !grouping && !releases_comm(step.op)) ||
                              entry.subject == Subject::graph || step.op == Op::capture_end ||
                              step.op == Op::warm_up || step.op == Op::thread_start || is_one_sided(step.op);
    if (stands_alone && !thread().open_groups.empty()) {
      fail(step, strformat("{} inside a group is not supported", entry.name));
    }
    if (thread().capture == kNoStep) return;
    const bool recordable = is_transfer(step.op) || grouping || step.op == Op::kernel ||
                            step.op == Op::capture_end || step.op == Op::sleep || step.op == Op::barrier;
    const bool cuda_refuses = step.op == Op::malloc || step.op == Op::device_sync ||
                              (step.op == Op::stream_sync && step.stream == steps_[thread().capture].stream);
    if (cuda_refuses) {
      misuse(step, strformat("CUDA refuses {} during a capture", entry.name));
    } else if (!recordable || step.chained) {
      fail(step, "only transfers with fresh inputs, groups and timed kernels can be captured");
    }
  }

  void follow_comm(const Step& step) {
    const Comm& comm = program_.comms[step.comm];
    if (comm.local_rank(rank_) < 0) {
      fail(step, strformat("rank {} is not a member of communicator '{}'", rank_, comm.name));
    }
    if (step.op == Op::comm_init) {
      if (comm.origin != Comm::Origin::manual || !comms_.emplace(step.comm, CommState::alive).second) {
        fail(step, strformat("'{}' is initialised already; comm_init needs `comm NAME init=manual`, or a "
                             "destroy or abort before it",
                             comm.name));
      }
      if (comm.is_grown() && program_.comms[comm.parent].local_rank(rank_) >= 0)
        follow_comm({.line = step.line, .comm = comm.parent, .op = Op::comm_split, .thread = step.thread});
      return;
    }
    if (!comms_.empty() || comm.origin == Comm::Origin::manual) check_comm_state(step, comm);
    if (step.op == Op::comm_finalize) comms_[step.comm] = CommState::finalized;
    if (releases_comm(step.op)) comms_[step.comm] = CommState::released;
    if (step.op == Op::comm_revoke) comms_[step.comm] = CommState::revoked;
    if (closes_comm(step.op) || step.op == Op::comm_revoke) closers_[step.comm] = step.thread;
    follow_registrations(step, comm);
    if (!comm.blocking && (operation(step.op).subject == Subject::new_comm || thread().capture != kNoStep)) {
      fail(step, "a split, shrink, grow or capture of a non-blocking communicator is not supported");
    }
    if ((is_p2p(step.op) || has_root(step.op)) && !comm.holds(step.peer)) {
      misuse(step, strformat("there is no rank {} in communicator '{}', which has {}", step.peer, comm.name,
                             counted(comm.members().size(), "rank")));
    }
  }

  void follow_signals(Step& step) {
    const Comm& comm = program_.comms[step.comm];
    if (!comm.holds(step.peer) || comm.member(step.peer) == rank_)
      fail(step, strformat("the peer of a one-sided call must be another rank of '{}'", comm.name));
    if (!windows_.contains(step.comm))
      fail(step, strformat("{} needs a window_register on '{}' before it", name_of(step.op), comm.name));
    const std::pair lane(step.thread, step.stream);
    const auto [first, is_first] = signal_lanes_.emplace(step.comm, lane);
    if (first->second != lane)
      fail(step, "one-sided calls on one communicator from several streams or threads are not supported");
    step.first_signal = is_first;
  }

  void follow_registrations(const Step& step, const Comm& comm) {
    if (step.op == Op::comm_register) ++registrations_[step.comm];
    if (step.op == Op::window_register && !comm.blocking)
      fail(step, "a window on a non-blocking communicator is not supported");
    if (step.op == Op::window_register && !windows_.insert(step.comm).second)
      fail(step, strformat("rank {} has a window on '{}' already", rank_, comm.name));
    if ((step.op == Op::comm_deregister && registrations_[step.comm]-- == 0) ||
        (step.op == Op::window_deregister && windows_.erase(step.comm) == 0))
      fail(step, strformat("rank {} has nothing of this kind registered with '{}'", rank_, comm.name));
  }

  void check_comm_state(const Step& step, const Comm& comm) const {
    const auto found = comms_.find(step.comm);
    if (found == comms_.end()) {
      if (comm.origin != Comm::Origin::manual) return;
      fail(step, strformat("rank {} uses '{}' before its comm_init", rank_, comm.name));
    }
    // A helper's steps lie at its start, but may run at any time until its join.
    const auto closer = closers_.find(step.comm);
    const bool closed_by_helper = closer != closers_.end() && closer->second != kMainThread;
    if (closed_by_helper && step.thread == kMainThread && !closes_comm(step.op)) return;
    const bool closing = releases_comm(step.op) || step.op == Op::comm_poll;
    if (found->second == CommState::revoked && !closing && operation(step.op).subject != Subject::new_comm)
      fail(step,
           strformat("rank {} has revoked '{}', so it can only split, shrink or free it", rank_, comm.name));
    if (found->second == CommState::released || (found->second == CommState::finalized && !closing)) {
      fail(step, strformat("rank {} uses '{}' after closing it", rank_, comm.name));
    }
  }

  void follow_data(Step& step) {
    const bool copies_result = step.op == Op::copy_to_host || step.op == Op::copy_on_device;
    if (copies_result || step.chained) step.input = thread().result;
    if (copies_result && step.input != kNoStep) {
      step.type = steps_[step.input].type;
      step.count = program_.shape_of(rank_, steps_[step.input]).output;
    }
    const BufferShape shape = program_.shape_of(rank_, step);
    if (step.chained && shape.input == 0) step.input = kNoStep;
    if (step.chained && shape.input != 0) check_chain(step, shape.input);
    if (shape.has_output && step.op != Op::copy_to_host && !is_read_by_kernel(step) && !step.unverified &&
        !step.captured) {
      thread().result = next();
    }
  }

  void check_chain(const Step& step, std::uint64_t needed) const {
    if (step.input == kNoStep)
      fail(step, strformat("rank {} has no earlier result for input=previous", rank_));
    if (step.in_place || step.unverified) fail(step, "input=previous excludes in_place=yes and verify=no");
    const Step& producer = steps_[step.input];
    const std::uint64_t available = program_.shape_of(rank_, producer).output;
    if (producer.type != step.type || available < needed) {
      fail(step, strformat("input=previous needs {} {} elements, but line {} gives {} of {}", needed,
                           name_of(step.type), producer.line, available, name_of(producer.type)));
    }
  }

  void follow_objects(const Step& step) {
    const auto name = [&] { return program_.objects[step.object]; };
    if (step.op == Op::capture_begin) {
      if (graphs_.contains(step.object)) fail(step, strformat("graph '{}' exists already", name()));
      if (step.stream == kLegacyStream) misuse(step, "CUDA refuses to capture the legacy stream");
      thread().capture = next();
    } else if (step.op == Op::capture_end) {
      if (thread().capture == kNoStep) fail(step, "capture_end without capture_begin");
      graphs_[steps_[thread().capture].object] = {thread().capture, next()};
      thread().capture = kNoStep;
    } else if (step.op == Op::graph_destroy && graphs_.erase(step.object) == 0) {
      fail(step, strformat("rank {} has no graph '{}' here", rank_, name()));
    } else if (step.op == Op::flag_set && !flags_.insert(step.object).second) {
      fail(step, strformat("flag '{}' is set twice", name()));
    } else if (step.op == Op::timer_start && !thread().timers.insert(step.object).second) {
      fail(step, strformat("timer '{}' is running already", name()));
    } else if (step.op == Op::timer_stop && thread().timers.erase(step.object) == 0) {
      fail(step, strformat("timer '{}' is not running", name()));
    } else if (step.op == Op::lock && !thread().locks.emplace(step.object, next()).second) {
      fail(step, strformat("this thread of rank {} holds '{}' already", rank_, name()));
    } else if (step.op == Op::unlock && thread().locks.erase(step.object) == 0) {
      fail(step, strformat("this thread of rank {} does not hold '{}'", rank_, name()));
    }
  }

  void follow_groups(Step& step) {
    Thread& state = thread();
    const StepIndex index = next() - 1;
    if (step.op == Op::group_start) {
      state.open_groups.push_back(index);
    } else if (step.op == Op::group_end && state.open_groups.empty()) {
      misuse(step, "group_end without group_start");
    } else if (step.op == Op::group_end) {
      state.open_groups.pop_back();
    } else if (is_transfer(step.op) || releases_comm(step.op)) {
      step.launched_by = kNoStep;
      state.grouped.push_back(index);
    } else if (step.op == Op::comm_poll) {
      std::erase_if(state.unpolled, [&](StepIndex waiting) {
        if (steps_[waiting].comm == step.comm) steps_[waiting].launched_by = index;
        return steps_[waiting].comm == step.comm;
      });
    }
    if (!state.open_groups.empty()) return;
    for (const StepIndex member : state.grouped) {
      steps_[member].launched_by = index;
      if (is_transfer(steps_[member].op) && !program_.comms[steps_[member].comm].blocking) {
        state.unpolled.push_back(member);
      }
    }
    state.grouped.clear();
  }

  /// A replayed step's `input` is its captured original.
  void replay(const Step& launch) {
    const auto graph = graphs_.find(launch.object);
    if (graph == graphs_.end()) {
      fail(launch, strformat("rank {} has no graph '{}' here", rank_, program_.objects[launch.object]));
    }
    const StepIndex first = next();
    const auto share = limits::kSteps / static_cast<std::uint64_t>(program_.ranks());
    if (replays_ += graph->second.end - graph->second.begin; replays_ > share) {
      fail(launch, strformat("graph launches expand to over {} steps", limits::kSteps));
    }
    for (StepIndex index = graph->second.begin; index < graph->second.end; ++index) {
      Step step = steps_[index];
      if (!step.captured) continue;
      if (uses_comm(step.op)) follow_comm(step);
      step.captured = false;
      step.replayed = true;
      step.input = index;
      step.stream = launch.stream;
      step.thread = launch.thread;
      if (program_.shape_of(rank_, step).has_output && !step.unverified) thread().result = next();
      steps_.push_back(step);
    }
    for (StepIndex index = first; index < next(); ++index) steps_[index].launched_by = next();
  }

  void finish(ThreadId id) {
    const Thread& state = threads_[id];
    if (!state.locks.empty()) fail(steps_[state.locks.begin()->second], "lock without unlock");
    if (state.capture != kNoStep) fail(steps_[state.capture], "capture_begin without capture_end");
    if (!state.open_groups.empty()) misuse(steps_[state.open_groups.back()], "group_start without group_end");
    Step last;
    last.thread = id;
    last.launched_by = next();
    steps_.push_back(last);
  }

  const Program& program_;
  int rank_;
  bool keep_misuse_;
  std::vector<Step> steps_;
  std::vector<Thread> threads_;
  ThreadId current_ = kMainThread;
  std::map<CommId, CommState> comms_;
  std::map<CommId, ThreadId> closers_;  ///< until that thread is joined
  std::map<CommId, int> registrations_;
  std::set<CommId> windows_;
  std::map<CommId, std::pair<ThreadId, StreamId>> signal_lanes_;
  std::map<ObjectId, Graph> graphs_;
  std::set<ObjectId> flags_;
  std::uint64_t replays_ = 0;
};

}  // namespace

std::vector<Step> link(const Program& program, int rank, const std::vector<Step>& written, bool keep_misuse) {
  return Linker(program, rank, keep_misuse).run(written);
}

}  // namespace scn
