#include "runtime/supervisor/executor.hpp"

#include <thread>

#include "runtime/process/signals.hpp"
#include "runtime/supervisor/outcome/judge.hpp"
#include "runtime/supervisor/recovery.hpp"
#include "runtime/supervisor/skew.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;
using Exclusivity = PoolRequest::Exclusivity;

/// After one rank's error, for those of the others and for a crash that may have caused it.
constexpr Duration kTimeForFurtherFaults = 50ms;
constexpr Duration kTimeToLearnOfCrash = 5s;
constexpr Duration kTimeToRecover = 500ms;

/// Once it has completed, nothing of it is left in its communicators.
bool ends_clean(const Task& task) {
  const Prediction& prediction = task.prediction;
  return task.expect == Verdict::ok &&
         (prediction.verdict == Verdict::ok || prediction.diagnosis.cause == Cause::sharing);
}

bool alters_comm(const Step& step) {
  return closes_comm(step.op) || step.op == Op::comm_register || step.op == Op::window_register ||
         step.op == Op::comm_revoke || step.op == Op::comm_shrink || step.op == Op::exit;
}

/// Even if it completes, memory may be corrupt or NCCL's threads busy with what it left.
bool taints_workers(const Task& task) {
  const auto harmless = [](Verdict verdict) {
    return verdict == Verdict::ok || verdict == Verdict::may_hang;
  };
  return !harmless(task.expect) || !harmless(task.prediction.verdict) || task.program.any_step(aborts);
}

/// It must outlast the watchdog, or a hang would end by itself and pass for completion.
Duration spin_limit(const Program& program, const RunOptions& options) {
  Duration limit = 10min + 2 * start_up_limit(options);
  for (const auto& steps : program.steps) {
    for (const Step& step : steps) {
      const bool timed = step.op == Op::sleep || step.op == Op::kernel || step.op == Op::comm_poll;
      if (timed) limit = std::min<Duration>(limit + Duration(step.count), 24h * 365);
    }
  }
  return limit;
}

Deadlines deadlines_for(const Task& task, const RunOptions& options) {
  const bool sim = options.backend == BackendKind::sim;
  Deadlines deadlines{
      .timeout = options.timeout,
      .connecting = sim ? options.timeout : start_up_limit(options),
      .connecting_step = sim || options.timeout_given ? options.timeout : start_up_limit(options),
      .starting = start_up_limit(options),
      // 100 MB/s is slower than any transport that works, but not than sim on a busy machine.
      .per_byte = sim ? 50ns : 10ns,
      .hang_expected = task.expect != Verdict::ok && task.expect != Verdict::error};
  // Processes that are started by hand need time to arrive.
  if (!options.own_ranks.empty())
    deadlines.connecting = deadlines.connecting_step = std::max<Duration>(deadlines.connecting, 1min);
  return deadlines;
}

/// Whether the GPU is in exclusive mode, and another process has it.
bool found_gpu_taken(const BackendTraits& backend, const RankFault& fault) {
  return fault.phase == Phase::set_up && !backend.gpu_taken.empty() &&
         contains(fault.message, backend.gpu_taken);
}

/// Other workers of ours may have held the memory, or a GPU that admits one process at a time.
bool lacked_room(const BackendTraits& backend, const Attempt& attempt) {
  const auto lacked = [&](const RankFault& fault) {
    return fault.kind == RankFault::Kind::out_of_memory || found_gpu_taken(backend, fault);
  };
  return attempt.outcome == Outcome::error && std::ranges::any_of(attempt.faults, lacked);
}

/// On a GPU that admits one process, the second rank's refusal says nothing against the stack.
void excuse_exclusive_gpu(const BackendTraits& backend, const Placement& placement, Attempt& attempt) {
  if (!placement.shares_gpus || placement.deployment.layout != Layout::processes) return;
  for (RankFault& fault : attempt.faults) {
    if (!found_gpu_taken(backend, fault)) continue;
    fault.kind = RankFault::Kind::unsupported;
    fault.message = "needs processes to share a GPU, which its compute mode forbids: " + fault.message;
  }
}

bool ends_run(const RankFault& fault) {
  return fault.kind != RankFault::Kind::asynchronous && fault.kind != RankFault::Kind::wrong_data;
}

/// Passes on what is new, so that barriers and unique ids reach every pool.
PoolRequest next_watch(ProgressSnapshot& snapshot, std::map<int, Arrivals>& relayed) {
  PoolRequest request{.ids = std::move(snapshot.ids)};
  for (const RankProgress& rank : snapshot.ranks) {
    if (std::exchange(relayed[rank.rank], rank.arrivals) != rank.arrivals)
      request.arrivals[rank.rank] = rank.arrivals;
  }
  return request;
}

}  // namespace

std::string Executor::stopped_because() const {
  const std::string signal = interruption();
  return signal + (signal.empty() || pools_.alarm().empty() ? "" : "; ") + pools_.alarm();
}

std::string Executor::retire() {
  // A send is over for its stream before NCCL's proxy thread has put it on the wire for a joined process.
  if (!options_.own_ranks.empty() && !live_workers_.empty()) std::this_thread::sleep_for(200ms);
  live_workers_.clear();
  warm_comms_.clear();
  recovered_.reset();
  return pools_.command({{.kind = PoolRequest::Kind::retire}}).log;
}

Attempt Executor::attempt(const Task& task, const std::vector<Placement>& standbys) {
  const bool timed = is_timed(task.program);
  Attempt first = gpus_are_exclusive_ ? run(task, {}, Exclusivity::exclusive)
                                      : run(task, standbys, timed ? Exclusivity::quiet : Exclusivity::shared);
  const BackendTraits& backend = traits_of(options_.backend);
  if (!lacked_room(backend, first) || !options_.own_ranks.empty()) return first;
  gpus_are_exclusive_ |= std::ranges::any_of(first.faults, std::bind_front(found_gpu_taken, backend));
  // Even without standbys, a warm worker may have held other ranks' GPUs, or idle communicators.
  Attempt second = run(task, {}, Exclusivity::exclusive);
  excuse_exclusive_gpu(backend, task.placement, second);
  return second;
}

void Executor::prepare_workers(const Task& task) {
  const auto& wanted = task.placement.workers;
  const auto suits = [&](const WorkerSpecs& live, const WorkerSpecs& workers) {
    return compatible(live, workers) && (live.empty() || queues_of(live).covers(task.placement.queues));
  };
  const bool usable = task.isolation != Isolation::process && !(recovered_ && task.expect == Verdict::ok) &&
                      std::equal(live_workers_.begin(), live_workers_.end(), wanted.begin(), suits);
  if (!live_workers_.empty() && !usable) retire();
  if (recovered_) std::this_thread::sleep_until(*recovered_);
  live_workers_.resize(wanted.size());
  for (std::size_t pool = 0; pool < wanted.size(); ++pool)
    live_workers_[pool].insert(wanted[pool].begin(), wanted[pool].end());
}

std::vector<CommUse> Executor::plan_comms(const Task& task) {
  const bool reusable_after = ends_clean(task) && !task.program.any_step(alters_comm);
  std::vector<CommUse> uses;
  std::set<CommKey> seen;
  for (const Comm& comm : task.program.comms) {
    CommUse& use = uses.emplace_back();
    if (comm.origin != Comm::Origin::set_up) continue;
    CommKey key{{}, comm.blocking, task.placement.deployment.layout == Layout::single_thread, 0};
    for (const int rank : comm.members()) std::get<0>(key).emplace_back(rank, task.placement.ranks[rank]);
    while (!seen.insert(key).second) ++std::get<int>(key);
    if (!comm.config.empty()) {  // no other case has one like it
      use.serial = ++serials_;
      continue;
    }
    const bool warm = warm_comms_.contains(key);
    use.reuse = warm && task.isolation == Isolation::none;
    use.serial = use.reuse ? warm_comms_[key] : ++serials_;
    use.keep = reusable_after && (use.reuse || !warm || !options_.own_ranks.empty());
    if (use.reuse) warm_comms_.erase(key);
    if (use.keep) warm_comms_[key] = use.serial;
  }
  return uses;
}

Assignment Executor::make_assignment(const Task& task) {
  return {.name = task.the_case.name(),
          .program = pack(task.program),
          .layout = task.placement.deployment.layout,
          .seed = derive_seed(0, ++assignments_),
          .spin_limit = spin_limit(task.program, options_),
          .comms = plan_comms(task),
          .joins = !options_.own_ranks.empty(),
          .stops_comms = task.recoverable && taints_workers(task),
          .start_delays =
              task.skew_seed ? start_delays(*task.skew_seed, task.program.ranks()) : std::vector<Duration>()};
}

Attempt Executor::run(const Task& task, const std::vector<Placement>& standbys, Exclusivity exclusivity) {
  prepare_workers(task);
  const PoolRequest common{.kind = PoolRequest::Kind::start,
                           .assignment = make_assignment(task),
                           .shape = TableShape::of(task.program, traits_of(options_.backend).id_bytes),
                           .exclusivity = exclusivity};
  std::vector<PoolRequest> requests(live_workers_.size(), common);
  for (std::size_t pool = 0; pool < requests.size(); ++pool) {
    requests[pool].workers = task.placement.workers[pool];
    for (const Placement& standby : standbys) requests[pool].standbys.push_back(standby.workers[pool]);
  }
  bool needs_replacing = false;
  Attempt attempt = watch(task, pools_.command(requests), needs_replacing);
  if (attempt.stall && options_.on_hang) options_.on_hang(pools_.own_pids());
  attempt.in_recovered_worker = recovered_.has_value();
  const bool completed = attempt.outcome == Outcome::completed;
  const bool is_sound = (completed && !taints_workers(task)) ||
                        (task.recoverable && leaves_worker_sound(attempt) && recover(task, attempt));
  if (!is_sound || needs_replacing) attempt.log = retire();
  if (completed) attempt.log.clear();
  return attempt;
}

/// Cancels the assignment, if it is still running. Returns whether its worker can take another.
bool Executor::recover(const Task& task, Attempt& attempt) {
  const auto deadline = Clock::now() + kTimeToRecover;
  for (auto kind = PoolRequest::Kind::cancel; Clock::now() < deadline; kind = PoolRequest::Kind::watch) {
    const ProgressSnapshot snapshot = pools_.command({{.kind = kind}});
    attempt.log += snapshot.log;
    if (!snapshot.faults.empty() || snapshot.needs_replacing) return false;
    if (snapshot.busy) continue;
    warm_comms_.clear();  // a mismatch may have written over their buffers
    recovered_ = Clock::now() + time_to_settle(task.placement, options_.backend);
    return true;
  }
  return false;
}

Attempt Executor::watch(const Task& task, ProgressSnapshot snapshot, bool& needs_replacing) {
  const std::string_view own_fix = task.the_case.has_own_fix ? std::string_view(task.the_case.fix) : "";
  Watchdog watchdog({task.program, task.placement.deployment, task.placement.overload, own_fix,
                     task.prediction.diagnosis.cause},
                    deadlines_for(task, options_));
  Attempt attempt;
  std::map<int, Arrivals> relayed;
  std::optional<Clock::time_point> first_fault;
  for (auto before = Clock::now(); stopped_because().empty();
       snapshot = pools_.command({next_watch(snapshot, relayed)})) {
    const auto now = Clock::now();
    attempt.faults.insert(attempt.faults.end(), snapshot.faults.begin(), snapshot.faults.end());
    attempt.samples.insert(attempt.samples.end(), snapshot.samples.begin(), snapshot.samples.end());
    needs_replacing |= snapshot.needs_replacing;
    if (!first_fault && std::ranges::any_of(snapshot.faults, ends_run)) first_fault = now;
    const Duration grace = snapshot.ending ? kTimeToLearnOfCrash : kTimeForFurtherFaults;
    if (!snapshot.busy || (first_fault && now - *first_fault > grace)) {
      attempt.outcome = outcome_of(task.program, attempt.faults);
      break;
    }
    std::ranges::sort(snapshot.ranks, [](const auto& a, const auto& b) { return a.rank < b.rank; });
    if (!first_fault) attempt.stall = watchdog.look(snapshot, now - std::exchange(before, now));
    if (attempt.stall) {
      attempt.outcome = Outcome::hang;
      break;
    }
  }
  return attempt;
}

}  // namespace scn
