#include "scenarios/evidence/recording/rank_steps.hpp"

#include <algorithm>

#include "scenarios/evidence/recording/comm_plan.hpp"
#include "scenarios/evidence/recording/failures.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/program/link.hpp"

namespace scn::recording {
namespace {

using Progress = ThreadProgress::State;

/// The steps of a call that a thread is still in.
struct OpenCall {
  std::vector<Step> steps;
  bool by_nccl_thread = true;  ///< the thread has made an NCCL call
};

class RankSteps {
 public:
  RankSteps(RecordedRun& run, const CommPlan& plan, const PendingWork& work, int rank, Trace& trace,
            evidence::TraceWriter& writer)
      : run_(run),
        plan_(plan),
        work_(work),
        rank_(rank),
        process_(run.rank_map.ranks[rank].process),
        writer_(writer),
        facts_(trace.ranks[rank]),
        live_(trace.live.value()),
        program_(trace.program) {}

  void add(bool connecting) {
    // Otherwise every call that is left has got past connecting.
    if (!connecting) steps_.push_back({.op = Op::warm_up});
    if (process_ != kUnknown) {
      each_comm(&RankSteps::add_creation);
      each_comm(&RankSteps::add_window);
    }
    for (const PendingWork::Signalling& use : work_.signalling) prepare_signals(use);
    add_in_groups(work_.finished, &RankSteps::add_finished);
    finished_ = static_cast<StepIndex>(steps_.size());
    if (process_ != kUnknown) {
      for (const Thread& thread : recording().threads) add_thread(thread);
      if (facts_.last_call == 0) follow_shared_thread();
      std::vector<Record> launched = work_.pending;
      std::erase_if(launched, [&](const Record& call) { return recording().is_launching(call); });
      add_in_groups(launched, &RankSteps::add_pending);
      each_comm(&RankSteps::add_closing);
    }
    link_and_observe();
    facts_.in_call = in_call_ != 0;
    writer_.set_end(rank_, end_text());
  }

 private:
  [[nodiscard]] const Recording& recording() const { return run_.recordings[process_]; }
  [[nodiscard]] const std::vector<RankMap::Handle>& handles() const {
    return run_.rank_map.handles[process_];
  }
  [[nodiscard]] CommId comm_id(std::uint16_t handle) const {
    return handle == kNone || handles()[handle].comm == kUnknown ? kNoComm
                                                                 : plan_.ids[handles()[handle].comm];
  }

  void note_gap(Doubt::Kind kind) { facts_.note_gap({kind}); }

  void each_comm(void (RankSteps::*visit)(std::uint16_t, const Comm&)) {
    for (std::size_t index = 0; index < handles().size(); ++index) {
      if (handles()[index].rank == rank_)
        (this->*visit)(static_cast<std::uint16_t>(index), recording().comms[index]);
    }
  }

  StreamId stream_id(std::uint16_t index) {
    if (index == kNone) return kMainStream;
    const Stream& stream = recording().streams[index];
    if (stream.legacy != 0) return kLegacyStream;
    if (const auto known = streams_.find(index); known != streams_.end()) return known->second;
    const StreamKind kind = stream.blocking != 0 ? StreamKind::blocking : StreamKind::non_blocking;
    std::size_t id = 0;
    while (id < program_.streams.size() && (program_.streams[id].kind != kind || streams_taken_.contains(id)))
      ++id;
    if (id == limits::kStreams) {
      note_gap(Doubt::Kind::too_many_streams);
      return kMainStream;
    }
    if (id == program_.streams.size()) program_.streams.push_back({strformat("stream{}", id), kind});
    streams_taken_.insert(id);
    return streams_[index] = static_cast<StreamId>(id);
  }

  ObjectId event_id(std::uint64_t event) {
    const ObjectId id = events_.try_emplace(event, events_.size()).first->second;
    while (program_.objects.size() <= id)
      program_.objects.push_back(strformat("event{}", program_.objects.size()));
    return id;
  }

  std::uint32_t line_for(const Record& call, const Thread* thread = nullptr) {
    return run_.add_call(writer_, process_, call, thread);
  }

  void note_last_call(const Record& call) {
    facts_.last_call = line_for(call);
    if (call.time != 0) facts_.since_last_call = recording().age_of(call.time);
  }

  /// A barrier does not say who takes part, but only how many.
  [[nodiscard]] bool is_for_all_ranks(const Record& barrier) const {
    return barrier.count == run_.rank_map.ranks.size() &&
           (barrier.shared != 0 || std::ranges::all_of(run_.rank_map.ranks, [&](const RankMap::Rank& rank) {
              return rank.process == process_;
            }));
  }

  Step step_of(const Record& record, const Thread* thread = nullptr) {
    Step step = is_transfer(record.kind) ? transfer_of(record) : Step{.op = op_of(record.kind)};
    step.line = line_for(record, thread);
    step.stream = stream_id(record.stream);
    // The graph itself is not in the program.
    if (operation(step.op).subject == Subject::graph || step.op == Op::group_end) step.op = Op::unknown_wait;
    if (step.op == Op::barrier && !is_for_all_ranks(record)) step.op = Op::outside_wait;
    if (step.op == Op::barrier) return step;
    if (uses_comm(step.op) && comm_id(record.comm) == kNoComm) step.op = Op::unknown_wait;
    if (uses_comm(step.op)) step.comm = comm_id(record.comm);
    // A scenario's put needs a wait of the same size, and a recorded wait has no size.
    if (step.op == Op::put) step.op = Op::signal;
    if (is_one_sided(step.op)) step.peer = record.peer;
    if (step.op == Op::comm_split) step.object = kNoComm;
    if (operation(step.op).subject == Subject::event) step.object = event_id(record.turn);

    if (is_copy(step.op)) {
      step.count = step.op == Op::copy_to_device ? 1 : 0;
      step.memory = record.pageable != 0 ? HostMemory::pageable : HostMemory::pinned;
      step.blocking = record.blocking != 0;
    }
    return step;
  }

  void add_creation(std::uint16_t handle, const Comm& comm) {
    const bool is_split = comm.origin == CallKind::comm_split && comm.parent != kNone;
    const Record record{.caller = comm.caller,
                        .comm = is_split ? comm.parent : handle,
                        .stack = comm.stack,
                        .kind = is_split                                  ? comm.origin
                                : comm.parent == kNone || comm.is_grown() ? CallKind::comm_init
                                                                          : CallKind::comm_shrink};
    const CommId id = comm_id(record.comm);
    if (recording().awaits_comm(handle)) {
      facts_.in_init = true;
      if (id == kNoComm) note_gap(Doubt::Kind::init_members_unknown);
      if (work_.at_rest) open_calls_.push_back({{step_of(record)}});
      return;
    }
    // PyTorch waits for a non-blocking split by watching its handle, which takes no call.
    const auto made_it_last = [&](const Thread& thread) { return thread.last_nccl.comm == handle; };
    if (comm.state == Comm::State::initialising && !plan_.made.contains(handles()[handle].comm) &&
        std::ranges::any_of(recording().threads, made_it_last))
      note_gap(Doubt::Kind::init_in_background);
    if (id == kNoComm) return;
    const auto first = plan_.first_split.find(handles()[record.comm].comm);
    const bool met = is_split ? first != plan_.first_split.end() && comm.turn >= first->second
                              : program_.comms[id].origin == scn::Comm::Origin::manual;
    if (met) steps_.push_back(step_of(record));
  }

  /// Whether the call is the one that the slowest member of its communicator is in.
  [[nodiscard]] bool is_first_window(const Thread& thread) const {
    const std::uint16_t handle = thread.call.comm;
    return thread.state == Thread::State::in_call && thread.call.kind == CallKind::window_register &&
           handle != kNone && work_.at_rest &&
           recording().comms[handle].windows == plan_.first_window.at(handles()[handle].comm);
  }

  /// A rank that is past the registration that another is in has made that call.
  void add_window(std::uint16_t handle, const Comm& comm) {
    const auto first = plan_.first_window.find(handles()[handle].comm);
    const auto is_in_it = [&](const Thread& thread) {
      return thread.call.comm == handle && is_first_window(thread);
    };
    if (first != plan_.first_window.end() && comm.windows >= first->second &&
        std::ranges::none_of(recording().threads, is_in_it))
      steps_.push_back(step_of({.comm = handle, .kind = CallKind::window_register}));
  }

  /// One-sided calls need a window. If the members have met, a ring of signals stands for their first calls.
  void prepare_signals(const PendingWork::Signalling& use) {
    const CommId comm = plan_.ids[use.comm];
    if (comm == kNoComm) return;
    steps_.push_back({.comm = comm, .op = Op::window_register});
    if (!use.have_met) return;
    const int size = static_cast<int>(program_.comms[comm].members().size());
    const StreamId stream = stream_id(use.stream);
    steps_.push_back({.peer = (use.rank + 1) % size, .comm = comm, .op = Op::signal, .stream = stream});
    steps_.push_back(
        {.peer = (use.rank + size - 1) % size, .comm = comm, .op = Op::wait_signal, .stream = stream});
  }

  void add_closing(std::uint16_t handle, const Comm& comm) {
    if (comm.state == Comm::State::aborted && awaited_by_others(handle)) note_gap(Doubt::Kind::aborted);
    if (comm.state <= Comm::State::open || comm_id(handle) == kNoComm ||
        !plan_.closing.contains(handles()[handle].comm))
      return;
    const CallKind kind = comm.state == Comm::State::finalized   ? CallKind::comm_finalize
                          : comm.state == Comm::State::destroyed ? CallKind::comm_destroy
                                                                 : CallKind::comm_abort;
    const auto still_closing = [&](const OpenCall& call) {
      return closes_comm(call.steps[0].op) && call.steps[0].comm == comm_id(handle);
    };
    if (std::ranges::none_of(open_calls_, still_closing))
      steps_.push_back(step_of({.comm = handle, .kind = kind}));
  }

  /// An abort makes the rank's kernels end, so they look finished.
  [[nodiscard]] bool awaited_by_others(std::uint16_t handle) const {
    return std::ranges::any_of(work_.finished, [&](const Record& call) { return call.comm == handle; });
  }

  /// The latest transfer in the ring that `wanted` accepts; null if there is none.
  [[nodiscard]] const Record* last_transfer(const std::function<bool(const Record&)>& wanted) const {
    const std::vector<Record>& records = recording().records;
    const auto found = std::find_if(records.rbegin(), records.rend(), [&](const Record& record) {
      return is_marked(record.kind) && wanted(record);
    });
    return found == records.rend() ? nullptr : &*found;
  }

  [[nodiscard]] bool belongs_here(const Thread& thread) const {
    if (std::ranges::all_of(handles(), [&](const RankMap::Handle& handle) { return handle.rank == rank_; }))
      return true;
    // Ranks that share a GPU share its legacy stream.
    const Record* const on_stream = last_transfer([&](const Record& record) {
      return record.stream == thread.call.stream && recording().streams[record.stream].legacy == 0;
    });
    for (const std::uint16_t handle :
         {thread.call.comm, on_stream == nullptr ? kNone : on_stream->comm, thread.last_nccl.comm}) {
      if (handle != kNone) return handles()[handle].rank == rank_;
    }
    return false;
  }

  /// For a rank whose thread has gone on to another rank's GPU.
  void follow_shared_thread() {
    if (const Record* const last =
            last_transfer([&](const Record& record) { return handles()[record.comm].rank == rank_; }))
      note_last_call(*last);
    const auto own = std::ranges::find(handles(), rank_, &RankMap::Handle::rank);
    if (own == handles().end()) return;
    const Comm& comm = recording().comms[own - handles().begin()];
    if (facts_.last_call == 0)
      note_last_call({.caller = comm.caller, .stack = comm.stack, .kind = CallKind::comm_init});
    const auto thread = std::ranges::find(recording().threads, comm.creator, &Thread::id);
    if (thread != recording().threads.end() && thread->state == Thread::State::in_call && work_.at_rest)
      in_call_ = line_for(thread->call, &*thread);
  }

  void add_thread(const Thread& thread) {
    const bool in_call = thread.state == Thread::State::in_call && work_.at_rest;
    if (in_call && thread.records > 0) add_open_launch(thread);
    if (!belongs_here(thread)) return;
    const bool calls_nccl = thread.last_nccl.time != 0;
    if (calls_nccl && thread.last_nccl.time >= last_nccl_time_) {
      last_nccl_time_ = thread.last_nccl.time;
      note_last_call(thread.last_nccl);
    }
    in_group_ |= thread.in_group != 0;
    if (calls_nccl && thread.state == Thread::State::between_calls) live_.free_to_call.insert(rank_);
    // A communicator that is being made has its step already.
    // NCCL's own threads are no part of the program.
    const CallKind kind = thread.call.kind;
    const bool creates = kind == CallKind::comm_init || kind == CallKind::comm_split ||
                         kind == CallKind::comm_shrink || (kind == CallKind::group_end && facts_.in_init);
    if (!in_call || thread.records > 0 || creates || (!calls_nccl && is_in_nccl(recording(), thread.frames)))
      return;
    const Duration since_entry(static_cast<std::int64_t>(recording().header.stamp.time - thread.call.time));
    if (calls_nccl && !is_nccl(kind) && since_entry > std::chrono::seconds(1))
      live_.held_outside_nccl.insert(rank_);
    Step step = step_of(thread.call, &thread);
    if (is_marked(kind)) step.op = Op::unknown_wait;  // it is being captured, or added to a group
    if (kind == CallKind::host_barrier && step.op != Op::barrier && calls_nccl)
      note_gap(Doubt::Kind::barrier_members_unknown);
    if (is_nccl(kind) && step.op == Op::unknown_wait && since_entry > kAtRest)
      note_gap(Doubt::Kind::unknown_nccl_call);
    if (step.op == Op::window_register && !is_first_window(thread)) step.op = Op::unknown_wait;
    if (step.op == Op::barrier && std::exchange(in_barrier_, true)) step.op = Op::outside_wait;
    if (closes_comm(step.op) && recording().comms[thread.call.comm].captured != 0)
      held_by_graph_.insert(step.line);
    open_calls_.push_back({{step}, calls_nccl || handles().empty() || step.op == Op::barrier});
  }

  void add_open_launch(const Thread& thread) {
    std::vector<Step> steps;
    for (const Record& call : work_.pending) {
      if (call.number - thread.first_record >= thread.records || !is_marked(call.kind)) continue;
      steps.push_back(step_of(call));
    }
    if (steps.empty()) return;
    // The model cannot group one-sided calls.
    if (is_one_sided(steps[0].op)) steps.resize(1);
    if (steps.size() > 1) {
      steps.insert(steps.begin(), {.op = Op::group_start});
      steps.push_back({.line = steps.back().line, .op = Op::group_end});
    }
    open_calls_.push_back({std::move(steps)});
  }

  void add_in_groups(const std::vector<Record>& calls, void (RankSteps::*add_one)(const Record&)) {
    const auto joins = [&](std::size_t index) {
      return calls[index].joined != 0 && is_transfer(calls[index].kind) && is_transfer(calls[index - 1].kind);
    };
    evidence::add_in_groups(steps_, calls.size(), joins,
                            [&](std::size_t index) { (this->*add_one)(calls[index]); });
  }

  /// Finished calls all go on the main stream.
  void add_finished(const Record& finished) {
    Record record = finished;
    record.stream = kNone;
    if (record.caller == 0) live_.observation.guessed.insert({rank_, static_cast<StepIndex>(steps_.size())});
    steps_.push_back(step_of(record));
  }

  void add_pending(const Record& record) {
    const Call call{rank_, static_cast<StepIndex>(steps_.size())};
    steps_.push_back(step_of(record));
    if (is_marked(record.kind) && !recording().has_started(record)) live_.observation.unstarted.insert(call);
    if (is_transfer(record.kind) && recording().has_started(record) && record.replayed != 0)
      live_.observation.in_graphs.insert(call);
  }

  /// What is known of the rank after its last step.
  [[nodiscard]] std::string end_text() const {
    if (process_ == kUnknown) return "left no recording";
    if (facts_.has_left) return std::string(trim("has ended " + describe_ending(recording().header)));
    if (in_call_ != 0) return "in " + writer_.row(in_call_);
    const Site& site = run_.sites[facts_.site()];
    return strformat("in {}{}", site.name("its own code"), in_group_ ? ", inside an open group" : "");
  }

  /// The main thread gets the call of a thread that calls NCCL.
  /// Whoever waits for the rank waits for that thread.
  void link_and_observe() {
    std::stable_partition(open_calls_.begin(), open_calls_.end(), std::mem_fn(&OpenCall::by_nccl_thread));
    if (open_calls_.empty() || !open_calls_[0].by_nccl_thread) {
      open_calls_.insert(open_calls_.begin(), OpenCall());
      live_.free_to_call.insert(rank_);
    }
    open_calls_.resize(std::min(open_calls_.size(), limits::kThreads));
    if (!open_calls_[0].steps.empty()) in_call_ = open_calls_[0].steps.back().line;
    for (std::size_t thread = 1; thread < open_calls_.size(); ++thread) {
      if (thread == program_.threads.size()) program_.threads.push_back(strformat("thread{}", thread + 1));
      steps_.push_back({.object = static_cast<ObjectId>(thread), .op = Op::thread_start});
      for (Step step : open_calls_[thread].steps) {
        step.thread = static_cast<ThreadId>(thread);
        if (is_one_sided(step.op)) {
          note_gap(Doubt::Kind::one_sided_not_followed);
          step.op = Op::unknown_wait;
        }
        steps_.push_back(step);
      }
    }
    steps_.insert(steps_.end(), open_calls_[0].steps.begin(), open_calls_[0].steps.end());
    const std::vector<Step>& linked = program_.steps[rank_] = link(program_, rank_, steps_, true);

    std::vector<ThreadProgress> threads(open_calls_.size(), {Progress::in_call});
    for (StepIndex index = 0; index < linked.size(); ++index) {
      if (linked[index].op != Op::finish) threads[linked[index].thread].step = index;
      if (held_by_graph_.contains(linked[index].line))
        live_.observation.held_by_graphs.insert({rank_, index});
    }
    threads[kMainThread].finished_below.assign(program_.streams.size(), finished_);
    if (open_calls_[0].steps.empty()) {
      // Its own code may be waiting for its GPU in a way that is not recorded, such as by polling.
      threads[kMainThread].state = work_.pending.empty() ? Progress::ended : Progress::in_call;
      threads[kMainThread].step = static_cast<StepIndex>(linked.size() - 1);
    }
    live_.observation.threads.push_back(std::move(threads));
  }

  RecordedRun& run_;
  const CommPlan& plan_;
  const PendingWork& work_;
  int rank_;
  int process_;
  evidence::TraceWriter& writer_;
  RankFacts& facts_;
  LiveState& live_;
  Program& program_;
  std::vector<Step> steps_;
  StepIndex finished_ = 0;  ///< the steps before this one have finished
  std::vector<OpenCall> open_calls_;
  /// The lines of open calls that close a communicator which a graph uses.
  std::set<std::uint32_t> held_by_graph_;
  bool in_barrier_ = false;
  bool in_group_ = false;
  std::uint32_t in_call_ = 0;  ///< the line of the call that its thread is in, perhaps for another rank
  std::uint64_t last_nccl_time_ = 0;
  std::map<std::uint16_t, StreamId> streams_;
  std::set<std::size_t> streams_taken_;
  std::map<std::uint64_t, ObjectId> events_;
};

}  // namespace

void add_steps(RecordedRun& run, const CommPlan& plan, const std::vector<PendingWork>& all_work,
               bool connecting, Trace& trace) {
  evidence::TraceWriter writer(trace);
  trace.program.steps.resize(all_work.size());
  for (int rank = 0; rank < std::ssize(all_work); ++rank)
    RankSteps(run, plan, all_work[rank], rank, trace, writer).add(connecting);
}

}  // namespace scn::recording
