#include <bit>
#include <boost/thread/thread_only.hpp>
#include <thread>

#include "runtime/worker/rank.hpp"
#include "scenarios/program/program.hpp"

namespace scn {

using State = ThreadProgress::State;

SharedWord& Rank::mark_of(ThreadId thread, StreamId stream) const {
  return words_[thread * program_.streams.size() + stream];
}

SharedWord& Rank::flag(ObjectId object) const { return words_[TableShape::of(program_).marks() + object]; }

void Rank::show(State state, StepIndex index) {
  const ThreadId thread = steps_[index].thread;
  threads_[thread].step = index;
  context_.table.set_position(rank_, thread, state, index);
}

void Rank::delay_start() const {
  const std::vector<Duration>& delays = context_.assignment.start_delays;
  if (!delays.empty()) std::this_thread::sleep_for(delays[rank_]);
}

void Rank::run_steps(ThreadId thread, StepIndex first) {
  if (thread == kMainThread) delay_start();
  for (StepIndex index = first;; ++index) {
    const Step& step = steps_[index];
    if (step.thread != thread || step.replayed) continue;
    leave_if_cancelled(context_.table);
    call(index);
    mark(index);
    if (step.op == Op::finish) return;
  }
}

void Rank::call(StepIndex index) {
  const Step& step = steps_[index];
  const StreamHandle stream = streams_[step.stream];
  const CommHandle comm = uses_comm(step.op) && !stops_work(step.op) ? comms_[step.comm] : CommHandle::none;
  show(State::in_call, index);
  switch (step.op) {
    case SCN_ANY_TRANSFER: {
      const Buffers buffers = context_.payload.buffers(rank_, index, arenas_);
      return device_.transfer(step, buffers.input, buffers.output, comm, stream);
    }
    case SCN_ANY_ONE_SIDED: return one_sided(step, index);
    case Op::group_start: return device_.group_start();
    case Op::group_end: return device_.group_end();
    case Op::comm_init: return init_comm(step.comm);
    case Op::comm_split: {
      const CommHandle child = device_.comm_split(comm, step.object == kNoComm ? -1 : step.object, step.peer);
      if (step.object != kNoComm) adopt(step.object, child);
      return;
    }
    case Op::comm_shrink:
      return adopt(step.object, device_.comm_shrink(comm, excluded_by(program_, step), step.aborting));
    case Op::comm_poll: return poll_step(step, index);
    case Op::comm_register: {
      const std::uint64_t bytes = context_.payload.need(rank_).device;
      if (bytes != 0) registrations_[step.comm].push_back(device_.comm_register(comm, arenas_.device, bytes));
      return;
    }
    case Op::comm_deregister:
      if (registrations_[step.comm].empty()) return;  // the rank has no buffers
      device_.comm_deregister(comm, registrations_[step.comm].back());
      return registrations_[step.comm].pop_back();
    case Op::window_register:
      windows_[step.comm] =
          device_.window_register(comm, arenas_.device, context_.window.bytes, context_.window.symmetric);
      return claim_queues_after(index);
    case Op::window_deregister:
      return device_.window_deregister(comm, std::exchange(windows_[step.comm], {}).value());
    case Op::comm_finalize: return device_.comm_finalize(stop_watching(step));
    case Op::comm_destroy: return device_.comm_destroy(stop_watching(step));
    case Op::comm_revoke:
    case Op::comm_abort:
      if (const StepIndex awaited = call_before_abort(steps_, index); awaited != kNoStep)
        await(context_.table, [&] { return context_.table.read(rank_).threads[kMainThread].step > awaited; });
      if (step.op == Op::comm_revoke) return device_.comm_revoke(stop_watching(step));
      return device_.comm_abort(stop_watching(step));
    case Op::stream_sync: return synchronise(step.thread, step.stream, index);
    case Op::device_sync: return device_.device_sync();
    case Op::event_record: return device_.event_record(events_.at(step.object), stream);
    case Op::stream_wait: return device_.stream_wait(stream, events_.at(step.object));
    case Op::event_sync: return device_.event_sync(events_.at(step.object));
    case Op::malloc:
    case Op::malloc_host:
    case Op::malloc_async: return allocate(spares_.at(index), stream);
    case Op::free:
    case Op::free_host:
    case Op::free_async: return release(spares_.at(index), stream);
    case Op::kernel: return device_.launch_timed(Duration(step.count), stream);
    case Op::lazy_kernel: return device_.launch_lazy(stream);
    case Op::flag_wait:
      return device_.launch_wait(&flag(step.object), context_.assignment.spin_limit, stream);
    case Op::flag_set:
      return step.on_host ? flag(step.object).store(1) : device_.launch_store(&flag(step.object), 1, stream);
    case Op::capture_begin: threads_[step.thread].capture = index; return device_.capture_begin(stream);
    case Op::capture_end: {
      const Step& begin = steps_[threads_[step.thread].capture];
      graphs_.at(begin.object) = device_.capture_end(streams_[begin.stream]);
      return;
    }
    case Op::graph_launch: return device_.graph_launch(graphs_.at(step.object).value(), stream);
    case Op::graph_destroy: return device_.graph_destroy(std::exchange(graphs_.at(step.object), {}).value());
    case Op::timer_start: return start_timer(step, index);
    case Op::timer_stop: return stop_timer(step, index);
    case Op::finish: return finish(step, index);
    case Op::copy_to_host:
    case Op::copy_to_device:
    case Op::copy_on_device: return copy(step, index);
    case Op::barrier:
      if (is_barrier_of_some(step)) return context_.barriers.meet_members(rank_, index);
      return context_.barriers.meet(rank_, BarrierKind::barrier);
    case Op::lock: return await(context_.table, [&] { return !context_.locks[step.object].test_and_set(); });
    case Op::unlock: return context_.locks[step.object].clear();
    case Op::sleep: return std::this_thread::sleep_for(Duration(step.count));
    case Op::warm_up: return warm_up(index);
    case Op::thread_start: return start_helper(static_cast<ThreadId>(step.object), index);
    case Op::thread_join: return join(static_cast<ThreadId>(step.object));
    case Op::unknown_wait:  // no scenario has these two
    case Op::outside_wait:
    case Op::exit: return;  // link() has dropped the steps after it
  }
}

void Rank::one_sided(const Step& step, StepIndex index) {
  const std::uint64_t offset = step.op == Op::put ? context_.payload.destination(rank_, index) : 0;
  device_.one_sided(step, context_.payload.buffers(rank_, index, arenas_).input, windows_[step.comm].value(),
                    offset, comms_[step.comm], streams_[step.stream]);
}

void Rank::mark(StepIndex index) {
  for (StreamSet left = marks_after_[index]; left != 0; left &= left - 1) {
    const auto stream = static_cast<StreamId>(std::countr_zero(left));
    device_.queue_mark(&mark_of(steps_[index].thread, stream), index + 1, streams_[stream]);
  }
}

CommHandle Rank::stop_watching(const Step& closing) {
  const std::lock_guard lock(mutex_);
  alive_[closing.comm] = false;
  if (releases_comm(closing.op)) alive_.erase(closing.comm);
  return comms_[closing.comm];
}

bool Rank::poll(CommId comm, Duration limit) {
  const auto started = Clock::now();
  bool ready = false;
  await(context_.table, [&] {
    ready = device_.comm_ready(comms_[comm]);
    return ready || (limit != Duration::zero() && Clock::now() - started >= limit);
  });
  return ready;
}

void Rank::poll_step(const Step& step, StepIndex index) {
  bool ready = false;
  try {
    ready = poll(step.comm, Duration(step.count));
  } catch (const CallError& error) {
    // A rank that gives up and aborts must expect an error from a peer that did so first.
    const auto aborts_it = [&](const Step& later) {
      return later.op == Op::comm_abort && later.comm == step.comm;
    };
    const bool gives_up = step.count != 0 && std::any_of(steps_.begin() + index, steps_.end(), aborts_it);
    if (!gives_up || error.kind() != CallError::Kind::failed) throw;
  }
  if (!ready) marks_after_[index] = 0;
}

void Rank::copy(const Step& step, StepIndex index) {
  const Memory host = step.memory == HostMemory::pinned ? Memory::pinned : Memory::pageable;
  const Buffers buffers = context_.payload.buffers(rank_, index, arenas_);
  device_.copy(buffers.output, step.op == Op::copy_to_host ? host : Memory::device, buffers.input,
               step.op == Op::copy_to_device ? host : Memory::device, step.bytes(),
               step.blocking ? std::nullopt : std::optional(streams_[step.stream]));
  if (step.blocking && step.op == Op::copy_to_host) {
    // It is over, and a mark on the legacy stream would make other streams wait once more.
    marks_after_[index] = 0;
    mark_of(step.thread, step.stream) = index + 1;
  }
}

void Rank::synchronise(ThreadId thread, StreamId stream, StepIndex index) {
  device_.stream_sync(streams_[stream]);
  mark_of(thread, stream) = index + 1;
}

void Rank::start_timer(const Step& step, StepIndex index) {
  Timer& timer = threads_[step.thread].timers.at(step.object);
  // The mark goes first, to stay outside the time.
  device_.queue_mark(&mark_of(step.thread, step.stream), index + 1, streams_[step.stream]);
  device_.event_record(timer.from, streams_[step.stream]);
  timer.start = index;
  timer.started = Clock::now();
}

void Rank::stop_timer(const Step& step, StepIndex index) {
  const Timer& timer = threads_[step.thread].timers.at(step.object);
  device_.event_record(timer.to, streams_[step.stream]);
  synchronise(step.thread, step.stream, index);
  const Seconds host = Clock::now() - timer.started;
  if (steps_[timer.start].stream != step.stream) device_.event_sync(timer.from);
  const Seconds gpu = device_.elapsed(timer.from, timer.to);
  const std::lock_guard lock(mutex_);
  samples.push_back({rank_, timer.start, index, host.count(), gpu.count()});
}

void Rank::finish(const Step& step, StepIndex index) {
  if (step.thread == kMainThread) enter(Phase::drain);
  for (StreamSet left = threads_[step.thread].used; left != 0; left &= left - 1) {
    synchronise(step.thread, static_cast<StreamId>(std::countr_zero(left)), index);
  }
  if (step.thread == kMainThread) join_helpers();
  show(State::ended, index);
}

void Rank::join_helpers() {
  for (std::size_t helper = 1; helper < threads_.size(); ++helper) join(static_cast<ThreadId>(helper));
}

void Rank::join(ThreadId helper) {
  const boost::this_thread::disable_interruption until_it_ends;  // a cancelled helper leaves by itself
  if (const auto thread = std::move(threads_[helper].helper)) thread->join();
}

void Rank::start_helper(ThreadId helper, StepIndex index) {
  join(helper);
  if (steps_[index + 1].thread != helper) return;  // it has no steps on this rank
  threads_[helper].helper = std::make_unique<boost::thread>(
      [this, helper, index] { guarded(helper, [&] { run_steps(helper, index + 1); }); });
}

void Rank::claim_queues_after(StepIndex index) {
  if (context_.later_claims.contains({rank_, index})) claim_queues();
}

void Rank::warm_up(StepIndex index) {
  context_.barriers.meet(rank_, BarrierKind::warm_up);
  for (const WarmUpRound& round : context_.warm_ups[warm_ups_done_++]) {
    begin_warm_up_round(round);
    end_warm_up_round(round);
    // Connecting may wait for every kernel of the process, so no rank starts on the next one early.
    context_.barriers.meet_locally();
  }
  context_.barriers.meet(rank_, BarrierKind::warm_up);
  claim_queues_after(index);
  delay_start();
}

void Rank::begin_warm_up_round(const WarmUpRound& round) {
  const std::vector<Step> steps = round.steps_of(program_, rank_);
  if (steps.size() > 1) device_.group_start();
  for (const Step& step : steps) {
    device_.transfer(step, scratch_[0], scratch_[1], comms_[step.comm], streams_[kMainStream]);
  }
  if (steps.size() > 1) device_.group_end();
}

void Rank::end_warm_up_round(const WarmUpRound& round) {
  if (round.steps_of(program_, rank_).empty()) return;
  if (!program_.comms[round.comm].blocking) poll(round.comm, {});
  device_.stream_sync(streams_[kMainStream]);
  context_.table.tick(rank_);
}

}  // namespace scn
