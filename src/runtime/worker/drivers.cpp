#include "runtime/worker/rank.hpp"

#include "runtime/worker/lock_step.hpp"

namespace scn {
namespace {

using State = ThreadProgress::State;

/// Shows profilers a scenario or a phase.
class Range {
 public:
  Range(Device& device, std::string_view name) : device_(device) { device.range_push(std::string(name)); }
  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;
  ~Range() { device_.range_pop(); }

 private:
  Device& device_;
};

/// Processes that share no table can only meet in NCCL. None may leave while another needs its data.
void meet_through_world(const RunContext& context, Rank& rank) {
  if (!context.assignment.comms[kWorld].keep) return;
  const WarmUpRound kind{.collectives = {{.count = 1, .op = Op::all_reduce}}};
  rank.begin_warm_up_round(kind);
  rank.end_warm_up_round(kind);
}

class SingleThread {
 public:
  SingleThread(RunContext& context, std::deque<Rank>& ranks) : context_(context), ranks_(ranks) {}

  void run(Backend& backend) {
    const Range scenario(ranks_.front().device(), context_.assignment.name);
    phase(Phase::set_up, [&] { each(&Rank::set_up); });
    phase(Phase::init, [&] { init(backend); });
    phase(Phase::steps, [&] { run_rounds(); });
    phase(Phase::verify, [&] { each(&Rank::verify); });
    phase(Phase::teardown, [&] { each(&Rank::tear_down); });
  }

 private:
  void phase(Phase which, const std::function<void()>& work) {
    for (Rank& rank : ranks_) rank.enter(which);
    const Range range(ranks_.front().device(), name_of(which));
    work();
  }

  void as(int number, const std::function<void(Rank&)>& work) {
    Rank& rank = ranks_[number];
    rank.guarded(kMainThread, [&] { work(rank); });
  }

  void each(const std::function<void(Rank&)>& work) {
    for (const Rank& rank : ranks_) {
      as(rank.number(), work);
      context_.table.tick(rank.number());
    }
  }

  void init(Backend& backend) {
    const auto comms = static_cast<CommId>(context_.program.comms.size());
    for (CommId id = 0; id < comms; ++id) {
      const Comm& comm = context_.program.comms[id];
      if (comm.origin != Comm::Origin::set_up) continue;
      std::vector<Device*> devices;
      for (const int member : comm.members()) {
        if (!ranks_[member].reuse(id)) devices.push_back(&ranks_[member].device());
      }
      if (devices.empty()) continue;
      std::vector<CommHandle> handles;
      as(comm.member(0), [&](Rank&) { handles = backend.comm_init_all(devices); });
      for (int local = 0; local < comm.size(); ++local) ranks_[comm.member(local)].adopt(id, handles[local]);
      context_.table.tick(comm.member(0));
    }
  }

  void run_rounds() {
    using Kind = LockStep::Round::Kind;
    for (Rank& rank : ranks_) rank.show(State::parked, 0);
    for (const auto& [kind, parts] : plan_lock_step(context_.program).rounds) {
      if (kind == Kind::alone) as(parts[0].rank, [at = parts[0].first](Rank& rank) { rank.call(at); });
      if (kind == Kind::group) run_group(parts);
      if (kind == Kind::together) run_together(parts);
      for (const LockStep::Part& part : parts) {
        as(part.rank, [&](Rank& rank) { rank.mark(part.last); });
        const bool ended = part.last + 1 == context_.program.steps_of(part.rank).size();
        if (!ended) ranks_[part.rank].show(State::parked, part.last + 1);
      }
    }
  }

  void grouped(int leader, const std::function<void()>& work) {
    as(leader, [](Rank& rank) { rank.device().group_start(); });
    work();
    as(leader, [](Rank& rank) { rank.device().group_end(); });
  }

  void run_group(const std::vector<LockStep::Part>& parts) {
    grouped(parts.front().rank, [&] {
      for (const LockStep::Part& part : parts) {
        as(part.rank, [&](Rank& rank) {
          for (StepIndex index = part.first; index <= part.last; ++index) {
            rank.call(index);
            if (index != part.last) rank.mark(index);
          }
        });
      }
    });
  }

  /// With one thread, being there is all that a barrier asks.
  void run_together(const std::vector<LockStep::Part>& parts) {
    if (context_.program.steps_of(0)[parts.front().first].op != Op::warm_up) return;
    for (const LockStep::Part& part : parts) ranks_[part.rank].show(State::in_call, part.first);
    for (const WarmUpRound& round : context_.warm_ups[warm_ups_done_++]) {
      grouped(0, [&] { each([&](Rank& rank) { rank.begin_warm_up_round(round); }); });
      each([&](Rank& rank) { rank.end_warm_up_round(round); });
    }
  }

  RunContext& context_;
  std::deque<Rank>& ranks_;
  std::size_t warm_ups_done_ = 0;
};

}  // namespace

void drive_rank(RunContext& context, Rank& rank) {
  const auto phase = [&](Phase which, const std::function<void()>& work) {
    rank.enter(which);
    const Range range(rank.device(), name_of(which));
    work();
    context.barriers.meet(rank.number(), BarrierKind::phase);
  };
  rank.guarded(kMainThread, [&] {
    const Range scenario(rank.device(), context.assignment.name);
    phase(Phase::set_up, [&] { rank.set_up(); });
    phase(Phase::init, [&] { rank.init(); });
    rank.claim_queues();
    phase(Phase::steps, [&] { rank.run_steps(kMainThread, 0); });
    phase(Phase::verify, [&] { rank.verify(); });
    if (context.assignment.joins) phase(Phase::teardown, [&] { meet_through_world(context, rank); });
    phase(Phase::teardown, [&] { rank.tear_down(); });
  });
}

void drive_all(RunContext& context, Backend& backend, std::deque<Rank>& ranks) {
  ranks.front().guarded(kMainThread, [&] { SingleThread(context, ranks).run(backend); });
}

}  // namespace scn
