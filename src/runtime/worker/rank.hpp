#pragma once

#include <chrono>
#include <deque>
#include <set>

#include "runtime/worker/rank_resources.hpp"
#include "runtime/worker/run_context.hpp"

namespace boost {
class thread;
}

namespace scn {

/// One rank's part in one assignment. rank.cpp has its phases, and steps.cpp what each step does.
class Rank {
 public:
  Rank(RunContext& context, RankResources& resources, int rank);
  ~Rank();

  [[nodiscard]] int number() const { return rank_; }
  [[nodiscard]] Device& device() const { return device_; }

  /// Runs `work` on the calling thread. If that throws, it reports the fault and never returns: the thread's
  /// position stays on the table until the supervisor retires the worker or cancels the assignment.
  void guarded(ThreadId thread, const std::function<void()>& work);
  void enter(Phase phase);

  /// Everything that could synchronise the GPU happens here, so that the steps do only what they say.
  void set_up();
  /// Makes the communicators that set-up provides, with a thread per rank.
  void init();
  /// True if an earlier assignment left the communicator, which is then taken over.
  bool reuse(CommId comm);
  void adopt(CommId comm, CommHandle handle);
  /// Gives each stream its own hardware queue, where ranks share a context. See queue_claims.hpp.
  void claim_queues();
  void run_steps(ThreadId thread, StepIndex first);
  void verify();
  void tear_down();

  // A cancelled assignment ends with these three, each on all ranks before the next.

  /// Releases the kernels and calls that wait for a peer or a flag. It never waits for them itself.
  void stop_waiting();
  void join_helpers();
  /// Waits until the GPU is idle. The communicators, events and spare buffers are abandoned.
  void recover();

  /// Makes one step's call.
  void call(StepIndex index);
  /// Queues a mark behind whatever that call launched.
  void mark(StepIndex index);
  void show(ThreadProgress::State state, StepIndex index);
  /// Issues the rank's share, and then waits for it.
  void begin_warm_up_round(const WarmUpRound& round);
  void end_warm_up_round(const WarmUpRound& round);

  /// Reports the first asynchronous error of an open communicator. Any thread may call it.
  void look_for_errors();

  std::vector<TimerSample> samples;
  std::vector<RankFault> wrong_data;
  std::size_t abandoned_comms = 0;

 private:
  using Clock = std::chrono::steady_clock;
  using StreamSet = std::uint64_t;

  struct Timer {
    EventHandle from{};
    EventHandle to{};
    StepIndex start = 0;
    Clock::time_point started;
  };
  struct Thread {
    StepIndex step = kNoStep;  ///< the call that it is in
    StreamSet used = 0;
    StepIndex capture = 0;  ///< its latest capture_begin
    std::map<ObjectId, Timer> timers;
    std::unique_ptr<boost::thread> helper;
  };
  struct Spare {
    Op made_by = Op::malloc;
    void* address = nullptr;
  };

  void plan_marks();
  void make_streams();
  void make_objects();
  void make_spares();
  void allocate(Spare& spare, StreamHandle stream);
  void release(Spare& spare, StreamHandle stream);
  void close_comms();

  void copy(const Step& step, StepIndex index);
  bool poll(CommId comm, Duration limit);
  void poll_step(const Step& step, StepIndex index);
  void share_ids(CommId id);
  void init_comm(CommId id);
  void grow(CommId id);
  void one_sided(const Step& step, StepIndex index);
  /// Keeps other threads from asking for the errors of a communicator that is about to be closed. Returns it.
  CommHandle stop_watching(const Step& closing);
  void start_helper(ThreadId helper, StepIndex index);
  void warm_up(StepIndex index);
  /// Does nothing unless plan_queue_claims() has chosen that step.
  void claim_queues_after(StepIndex index);
  void delay_start() const;
  void start_timer(const Step& step, StepIndex index);
  void stop_timer(const Step& step, StepIndex index);
  void join(ThreadId helper);
  void finish(const Step& step, StepIndex index);
  void synchronise(ThreadId thread, StreamId stream, StepIndex index);

  [[nodiscard]] SharedWord& mark_of(ThreadId thread, StreamId stream) const;
  [[nodiscard]] SharedWord& flag(ObjectId object) const;

  RunContext& context_;
  const Program& program_;
  const std::vector<Step>& steps_;
  RankResources& resources_;
  Device& device_;
  int rank_;

  std::atomic<Phase> phase_ = Phase::set_up;
  Payload::Arenas arenas_;
  std::array<void*, 2> scratch_{};
  void* pinned_scratch_ = nullptr;  ///< for claim_queues()
  SharedWord* words_ = nullptr;     ///< the marks, then the flags, then one for claim_queues()
  std::vector<StreamSet> marks_after_;
  std::set<StreamId> used_streams_{kMainStream};
  std::vector<StreamHandle> streams_;
  std::vector<Thread> threads_;
  std::map<ObjectId, EventHandle> events_;
  std::map<ObjectId, std::optional<GraphHandle>> graphs_;
  std::map<StepIndex, Spare> spares_;
  std::map<CommId, std::vector<UniqueId>> ids_;
  std::vector<CommHandle> comms_;
  std::vector<std::optional<RegistrationHandle>> windows_;      ///< by communicator
  std::vector<std::vector<RegistrationHandle>> registrations_;  ///< likewise
  std::size_t warm_ups_done_ = 0;

  std::mutex mutex_;              ///< for `samples` and what follows
  std::map<CommId, bool> alive_;  ///< true while another thread may ask for its errors
  bool error_reported_ = false;
};

// The two ways to take ranks through the phases of an assignment.

/// On a thread of the rank's own.
void drive_rank(RunContext& context, Rank& rank);

/// All ranks on the calling thread, in lock step.
void drive_all(RunContext& context, Backend& backend, std::deque<Rank>& ranks);

}  // namespace scn
