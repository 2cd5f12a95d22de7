#include "runtime/supervisor/outcome/watchdog.hpp"

#include "scenarios/program/warm_up.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;
using State = ThreadProgress::State;

/// Every thread and stream stands in a certain deadlock, so waiting can change nothing.
constexpr Duration kQuietWhenCertain = 100ms;
/// A certain deadlock lies ahead, but some thread may still move towards it.
constexpr Duration kQuietWhenDoomed = 300ms;
/// A hang is expected, and the rules explain every position.
constexpr Duration kQuietWhenExpected = 1s;
/// The same, if no call is of a slow kind and no other worker is starting or ending.
constexpr Duration kQuietWhenExpectedAndCalm = 200ms;
/// A worker that starts holds the driver's locks, and so delays the calls of others by up to this long.
constexpr Duration kLongestDisturbance = 3s;
/// A longer gap between two looks means that the whole machine, or this process, stood still.
constexpr Duration kLongestStep = 100ms;
/// An older heartbeat means that the marks on the table may be out of date.
constexpr Duration kFreshHeartbeat = 100ms;

/// Processes that share a GPU take turns, so even the smallest transfer takes this long.
constexpr Duration kTimeSlice = 5ms;
constexpr Duration kTimeToPlanStep = 50us;

/// `pace` is the time for one byte.
Duration time_to_move(const Program& program, int rank, const Step& step, Duration pace) {
  const BufferShape shape = program.shape_of(rank, step);
  const auto bytes = static_cast<double>(std::max(shape.input, shape.output) * size_of(step.type));
  return Duration(static_cast<std::int64_t>(std::min(bytes * static_cast<double>(pace.count()), 1e13)));
}

/// How long the thread's call, and the work that it has queued, may rightly show no progress.
Duration time_in_flight(const Program& program, int rank, ThreadId id, const ThreadProgress& thread,
                        Duration pace) {
  if (thread.state == State::not_started || thread.state == State::ended) return {};
  const auto& steps = program.steps_of(rank);
  const Step& call = steps[thread.step];
  Duration time(
      thread.state == State::in_call && (call.op == Op::sleep || call.op == Op::comm_poll) ? call.count : 0);
  std::map<StreamId, StepIndex> next_mark;
  for (const Step& step : steps) {
    if (step.thread != id || !runs_on_stream(step) || step.launched_by > thread.step) continue;
    if (step.stream < thread.finished_below.size() && step.launched_by < thread.finished_below[step.stream])
      continue;
    if (next_mark.contains(step.stream) && step.launched_by > next_mark[step.stream]) continue;
    if (step.op == Op::kernel) time += Duration(step.count);
    if (is_transfer(step.op) || is_copy(step.op))
      time += kTimeSlice + time_to_move(program, rank, step, pace);
    if (!step.unverified && step.op != Op::graph_launch) next_mark.emplace(step.stream, step.launched_by);
  }
  return time;
}

/// Planning, filling and checking buffers, or warming up.
Duration time_for_buffers(const Program& program, int rank, Duration pace) {
  Duration verified{};
  Duration scratch{};
  for (const Step& step : program.steps_of(rank)) {
    if (!is_transfer(step.op) && !is_copy(step.op)) continue;
    const Duration time = time_to_move(program, rank, step, pace);
    if (step.unverified) scratch = std::max(scratch, time);
    if (!step.unverified && !step.replayed) verified = std::min<Duration>(verified + time, 1h);
  }
  // A step has two buffers, and first touching a page of host memory costs more than copying it.
  return 4 * (verified + scratch) + kTimeToPlanStep * std::ssize(program.steps_of(rank)) * program.ranks();
}

/// A call that makes or closes a communicator, or launches work that no warm_up has connected, does what
/// set-up and warm_up do, and as slowly.
bool may_connect(const Program& program, int rank, StepIndex call) {
  const auto& steps = program.steps_of(rank);
  const std::vector<bool> warm = warm_steps(program, rank);
  for (StepIndex index = 0; index <= call; ++index) {
    const Step& step = steps[index];
    if (step.launched_by != call || !uses_comm(step.op) || step.replayed) continue;
    if (!is_transfer(step.op) || !warm[index]) return true;
  }
  return false;
}

/// Connecting and loading a kernel can take a good part of a second.
bool may_be_slow(const Program& program, int rank, StepIndex call) {
  return may_connect(program, rank, call) || program.steps_of(rank)[call].op == Op::lazy_kernel;
}

bool same_place(const RankProgress& before, RankProgress now) {
  now.heartbeat = before.heartbeat;
  return wire::encode(before) == wire::encode(now);
}

}  // namespace

Watchdog::Watchdog(const ScenarioRun& run, const Deadlines& deadlines) : run_(run), deadlines_(deadlines) {}

bool Watchdog::note_progress(const ProgressSnapshot& snapshot, Duration step) {
  const bool same_ranks = snapshot.ranks.size() == ranks_.size();
  bool moved = !same_ranks || snapshot.starting != starting_;
  silent_.resize(snapshot.ranks.size());
  for (std::size_t i = 0; same_ranks && i < ranks_.size(); ++i) {
    silent_[i] = snapshot.ranks[i].heartbeat == ranks_[i].heartbeat ? silent_[i] + step : Duration();
    moved = moved || !same_place(ranks_[i], snapshot.ranks[i]);
  }
  ranks_ = snapshot.ranks;
  starting_ = snapshot.starting;
  return moved;
}

std::optional<Stall> Watchdog::look(const ProgressSnapshot& snapshot, Duration elapsed) {
  const Duration step = std::min(elapsed, kLongestStep);
  if (note_progress(snapshot, step)) {
    quiet_ = real_quiet_ = undisturbed_ = calm_ = beside_standby_ = {};
    live_.reset();
    allowance_.reset();
    return {};
  }
  quiet_ += step;
  real_quiet_ += elapsed;
  // The driver may hold everything up while it clears away a worker.
  undisturbed_ = snapshot.dying ? Duration() : undisturbed_ + step;
  calm_ = snapshot.dying || snapshot.standby_starting ? Duration() : calm_ + step;
  if (snapshot.standby_starting) beside_standby_ += step;
  if (starting_) return undisturbed_ < deadlines_.starting ? std::nullopt : std::optional(stall(false));
  if (quiet_ < std::min(kQuietWhenCertain, deadlines_.timeout)) return {};

  if (!allowance_) {
    allowance_ = allowance();
    Observation observation;
    for (const RankProgress& rank : ranks_) observation.push_back(rank.threads);
    const bool in_steps = phase() == Phase::steps || phase() == Phase::drain;
    if (in_steps && std::ssize(ranks_) == program_.ranks())
      live_ = observe(program_, run_.deployment, observation);
    in_slow_call_ = any_call(may_be_slow);
    limit_ = phase() <= Phase::init || all_in_warm_up() ? deadlines_.connecting
             : may_be_connecting()                      ? deadlines_.connecting_step
                                                        : deadlines_.timeout;
  }
  if (live_ && live_->settled && frozen_ranks(kFreshHeartbeat).empty()) {
    if (live_->doomed &&
        (live_->stands_for_certain || quiet_ >= std::min(kQuietWhenDoomed, deadlines_.timeout)))
      return stall(true);
    const bool expected = deadlines_.hang_expected || is_due_to_sharing(live_->facts);
    if (expected && quiet_ >= kQuietWhenExpected && undisturbed_ >= kQuietWhenDoomed) return stall(false);
    if (expected && calm_ >= kQuietWhenExpectedAndCalm + *allowance_ && !in_slow_call_) return stall(false);
  }
  // No sleep or transfer in flight explains a silent monitor.
  const Duration too_silent = std::max<Duration>(deadlines_.timeout, 2s);
  if (phase() != Phase::set_up && quiet_ >= too_silent && !frozen_ranks(too_silent).empty())
    return stall(false);
  const Duration allowance = live_ && live_->settled ? Duration() : *allowance_;
  if (quiet_ < limit_ + allowance + std::min(beside_standby_, kLongestDisturbance)) return {};
  return stall(false);
}

Phase Watchdog::phase() const {
  Phase earliest = starting_ ? Phase::set_up : Phase::teardown;
  for (const RankProgress& rank : ranks_) earliest = std::min(earliest, rank.phase);
  return earliest;
}

bool Watchdog::all_in_warm_up() const {
  return std::ranges::all_of(ranks_, [&](const RankProgress& rank) {
    const ThreadProgress& host = rank.threads[kMainThread];
    return host.state == State::in_call && program_.steps_of(rank.rank)[host.step].op == Op::warm_up;
  });
}

bool Watchdog::may_be_connecting() const {
  if (!live_ || live_->settled || live_->doomed || deadlines_.hang_expected) return false;
  return any_call(may_connect);
}

bool Watchdog::any_call(bool (*holds)(const Program&, int rank, StepIndex call)) const {
  for (const RankProgress& rank : ranks_) {
    for (const ThreadProgress& thread : rank.threads) {
      if (thread.state == State::in_call && holds(program_, rank.rank, thread.step)) return true;
    }
  }
  return false;
}

std::vector<int> Watchdog::frozen_ranks(Duration for_at_least) const {
  std::vector<int> frozen;
  for (std::size_t i = 0; i < ranks_.size(); ++i) {
    if (silent_[i] >= for_at_least) frozen.push_back(ranks_[i].rank);
  }
  return frozen;
}

Duration Watchdog::allowance() const {
  const bool with_buffers = phase() == Phase::set_up || phase() == Phase::verify || all_in_warm_up();
  Duration longest{};
  for (const RankProgress& rank : ranks_) {
    if (with_buffers) longest = std::max(longest, time_for_buffers(program_, rank.rank, deadlines_.per_byte));
    const auto threads = static_cast<ThreadId>(rank.threads.size());
    for (ThreadId thread = 0; thread < threads; ++thread) {
      longest = std::max(
          longest, time_in_flight(program_, rank.rank, thread, rank.threads[thread], deadlines_.per_byte));
    }
  }
  return longest;
}

Stall Watchdog::stall(bool early) const {
  Stall found{{.phase = phase(), .early_verdict = early, .quiet_seconds = Seconds(real_quiet_).count()}};
  const std::vector<int> frozen =
      starting_ ? std::vector<int>() : frozen_ranks(std::max(quiet_ / 2, kFreshHeartbeat));
  found.frozen = !frozen.empty();
  found.settled = live_ && live_->settled && !found.frozen;
  found.doomed = live_ && live_->doomed;
  if (found.frozen) {
    found.hang.diagnosis = diagnose_frozen(positions_of(program_, ranks_), frozen);
  } else if (!ranks_.empty() && all_in_warm_up() && !found.settled) {
    // It makes only matching calls, so no scenario excuses a hang there.
    found.hang.phase = Phase::init;
    found.hang.diagnosis =
        diagnose_phase(run_, positions_of(program_, ranks_), Phase::init, stragglers(ranks_));
  } else if (live_) {
    found.hang.diagnosis = diagnose(run_, live_->facts);
  } else if (phase() == Phase::steps || phase() == Phase::drain) {
    found.hang.diagnosis = diagnose_own_ranks(run_, positions_of(program_, ranks_));
  } else {
    found.hang.diagnosis = diagnose_phase(run_, positions_of(program_, ranks_), phase(), stragglers(ranks_));
  }
  return found;
}

}  // namespace scn
