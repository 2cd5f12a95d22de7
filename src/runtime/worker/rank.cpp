#include "runtime/worker/rank.hpp"

#include <boost/thread/thread_only.hpp>

namespace scn {
namespace {

constexpr std::uint64_t kAlignment = 256;

/// The step that allocates the kind of buffer that `op` allocates or frees, or `finish` if it does neither.
Op allocator_for(Op op) {
  if (op == Op::malloc || op == Op::free) return Op::malloc;
  if (op == Op::malloc_host || op == Op::free_host) return Op::malloc_host;
  return op == Op::malloc_async || op == Op::free_async ? Op::malloc_async : Op::finish;
}

}  // namespace

RankFault current_fault() {
  using Kind = RankFault::Kind;
  try {
    throw;
  } catch (const CallError& error) {
    constexpr std::array kKinds{Kind::refused, Kind::out_of_memory, Kind::unsupported, Kind::failed};
    return {.kind = kKinds.at(static_cast<std::size_t>(error.kind())), .message = error.what()};
  } catch (const Unavailable& error) {
    return {.kind = Kind::unavailable, .message = error.what(), .obstacle = error.obstacle()};
  } catch (const InputError& error) {
    return {.kind = Kind::bad_input, .message = error.what()};
  } catch (const std::bad_alloc&) {
    return {.kind = Kind::out_of_memory, .message = "the worker ran out of host memory"};
  } catch (const std::exception& error) {
    return {.kind = Kind::crash, .message = strformat("the worker failed: {}", error.what())};
  }
}

Rank::Rank(RunContext& context, RankResources& resources, int rank)
    : context_(context),
      program_(context.program),
      steps_(program_.steps_of(rank)),
      resources_(resources),
      device_(resources.device()),
      rank_(rank),
      threads_(program_.threads.size()),
      comms_(program_.comms.size()),
      windows_(comms_.size()),
      registrations_(comms_.size()) {}

Rank::~Rank() = default;

void Rank::guarded(ThreadId thread, const std::function<void()>& work) {
  try {
    device_.make_current();
    return work();
  } catch (const std::exception&) {
    RankFault fault = current_fault();
    fault.rank = rank_;
    fault.phase = phase_;
    if (fault.phase == Phase::steps || fault.phase == Phase::drain) fault.step = threads_[thread].step;
    context_.report(fault);
  }
  await(context_.table, [] { return false; });
}

void Rank::enter(Phase phase) {
  leave_if_cancelled(context_.table);
  phase_ = phase;
  context_.table.set_phase(rank_, phase);
}

void Rank::set_up() {
  using Block = RankResources::Block;
  device_.prepare_for(program_);
  const MemoryNeed need = context_.payload.need(rank_);
  arenas_ = {program_.buffers_from_nccl ? device_.allocate_by_nccl(need.device)
                                        : resources_.block(Block::device, need.device),
             resources_.block(Block::pinned, need.pinned), resources_.block(Block::pageable, need.pageable)};
  const std::uint64_t claimed = context_.claims_copy_queues ? kClaimingCopyBytes : 0;
  pinned_scratch_ = resources_.block(Block::pinned_scratch, claimed);
  const auto half =
      std::max(claimed, (scratch_bytes(program_, context_.warm_ups, rank_) / kAlignment + 1) * kAlignment);
  auto* scratch = static_cast<char*>(resources_.block(Block::scratch, 2 * half));
  scratch_ = {scratch, scratch + half};

  const std::size_t words = TableShape::of(program_).marks() + program_.objects.size() + 1;
  words_ = static_cast<SharedWord*>(resources_.block(Block::words, words * sizeof(SharedWord)));
  std::fill_n(words_, words, 0);
  context_.monitor.follow(rank_, device_, words_);
  context_.table.tick(rank_);

  make_streams();
  make_objects();
  make_spares();
  plan_marks();
  context_.payload.prepare(rank_, device_, streams_[kMainStream], arenas_);
}

void Rank::make_streams() {
  for (const Step& step : steps_) used_streams_.insert(step.stream);
  std::map<StreamKind, std::size_t> taken;
  streams_.resize(program_.streams.size());
  for (const StreamId id : used_streams_) {
    const StreamKind kind = program_.streams[id].kind;
    streams_[id] = resources_.stream(kind, taken[kind]++);
    if (kind != StreamKind::per_thread) continue;
    // CUDA creates it on first use, which may wait for the kernels of ranks on the same GPU.
    device_.launch_store(&mark_of(kMainThread, id), 0, streams_[id]);
    device_.stream_sync(streams_[id]);
  }
}

void Rank::make_objects() {
  for (const Step& step : steps_) {
    const Subject subject = operation(step.op).subject;
    if (subject == Subject::graph) graphs_.try_emplace(step.object);
    if (subject == Subject::event && !events_.contains(step.object)) {
      events_[step.object] = device_.event_create(false);
    }
    auto& timers = threads_[step.thread].timers;
    if (subject == Subject::timer && !timers.contains(step.object)) {
      timers[step.object] = {device_.event_create(true), device_.event_create(true)};
    }
  }
}

void Rank::make_spares() {
  for (StepIndex index = 0; index < steps_.size(); ++index) {
    const Op allocator = allocator_for(steps_[index].op);
    if (allocator != Op::finish) spares_[index] = {allocator};
    // The first stream-ordered allocation creates the pool, which is not what the step is about.
    if (allocator == Op::malloc_async) spares_[kNoStep] = {allocator};
  }
  for (auto& [index, spare] : spares_) {
    if (index == kNoStep || steps_[index].op != spare.made_by) allocate(spare, streams_[kMainStream]);
  }
  if (spares_.contains(kNoStep)) device_.stream_sync(streams_[kMainStream]);
}

void Rank::allocate(Spare& spare, StreamHandle stream) {
  // CUDA carves smaller buffers from a block that it has already, without troubling the GPU.
  constexpr std::size_t kFewSpares = 32;
  const std::uint64_t bytes = spares_.size() <= kFewSpares ? 2U << 20U : 4U << 10U;
  spare.address =
      spare.made_by == Op::malloc_async
          ? device_.allocate_async(bytes, stream)
          : device_.allocate(spare.made_by == Op::malloc ? Memory::device : Memory::pinned, bytes);
}

void Rank::release(Spare& spare, StreamHandle stream) {
  void* address = std::exchange(spare.address, nullptr);
  if (spare.made_by == Op::malloc_async) return device_.release_async(address, stream);
  device_.release(spare.made_by == Op::malloc ? Memory::device : Memory::pinned, address);
}

void Rank::plan_marks() {
  marks_after_.assign(steps_.size(), 0);
  std::vector<int> running_timers(threads_.size());
  for (const Step& step : steps_) {
    if (!runs_on_stream(step) || step.launched_by == kNoStep) continue;
    const StreamSet stream = StreamSet{1} << step.stream;
    threads_[step.thread].used |= stream;
    int& timers = running_timers[step.thread];
    timers += step.op == Op::timer_start ? 1 : step.op == Op::timer_stop ? -1 : 0;
    // A mark would be timed along with a benchmark's loop.
    const bool timed = timers > 0 && (step.unverified || step.op == Op::graph_launch);
    if (!timed && operation(step.op).subject != Subject::timer) marks_after_[step.launched_by] |= stream;
  }
}

bool Rank::reuse(CommId comm) {
  const CommUse& use = context_.assignment.comms[comm];
  if (use.reuse) adopt(comm, resources_.kept_comms.extract(use.serial).mapped());
  return use.reuse;
}

void Rank::adopt(CommId comm, CommHandle handle) {
  comms_[comm] = handle;
  const std::lock_guard lock(mutex_);
  // Asking a non-blocking communicator for its state also completes its call, so only its owner may.
  alive_[comm] = program_.comms[comm].blocking;
}

/// Each id has a row of the table, and comes from the first of an equal share of the members.
void Rank::share_ids(CommId id) {
  const Comm& comm = program_.comms[id];
  if (context_.assignment.joins) return ids_[id].push_back(device_.unique_id());
  const int count = std::max(comm.scalable_ids(), 1);
  for (int nth = 0; nth < count; ++nth) {
    const auto row = static_cast<CommId>(id * kScalableIds + nth);
    if (comm.member(nth * comm.size() / count) == rank_) context_.table.publish(row, device_.unique_id());
    ids_[id].push_back(context_.barriers.await_id(row));
  }
}

void Rank::grow(CommId id) {
  const Comm& comm = program_.comms[id];
  const int local = comm.local_rank(rank_);
  const bool joins = local >= program_.comms[comm.parent].size();
  const CommHandle parent = joins ? CommHandle::none : comms_[comm.parent];
  const auto row = static_cast<CommId>(id * kScalableIds);
  if (local == 0) context_.table.publish(row, device_.id_for_growth(parent));
  const auto shared = local == 0 || joins ? std::optional(context_.barriers.await_id(row)) : std::nullopt;
  adopt(id, device_.comm_grow(parent, shared ? &*shared : nullptr, comm.size(), local));
}

void Rank::init_comm(CommId id) {
  const Comm& comm = program_.comms[id];
  if (comm.is_grown()) return grow(id);
  adopt(id, device_.comm_init(ids_.at(id), comm.size(), comm.local_rank(rank_), comm.blocking, comm.config));
}

void Rank::init() {
  const auto comms = static_cast<CommId>(program_.comms.size());
  for (CommId id = 0; id < comms; ++id) {
    const Comm& comm = program_.comms[id];
    const int local = comm.local_rank(rank_);
    const bool from_id = comm.origin == Comm::Origin::set_up || comm.origin == Comm::Origin::manual;
    if (local < 0 || !from_id || comm.is_grown() || reuse(id)) continue;
    if (id == kWorld && !context_.world.empty()) {
      adopt(id, context_.world[rank_]);
      continue;
    }
    share_ids(id);
    if (comm.origin == Comm::Origin::manual) continue;
    init_comm(id);
    if (!comm.blocking) poll(id, {});
    context_.table.tick(rank_);
  }
}

void Rank::claim_queues() {
  if (!context_.claims_queues) return;
  SharedWord& all_busy = flag(static_cast<ObjectId>(program_.objects.size()));
  std::vector<StreamHandle> streams;
  // The legacy stream seems to have fixed queues, so it claims them before another stream can.
  if (context_.claims_legacy_queues) streams.push_back(resources_.stream(StreamKind::legacy, 0));
  for (const StreamId id : used_streams_) {
    if (id != kLegacyStream) streams.push_back(streams_[id]);
  }
  {
    const std::lock_guard in_turn(context_.claiming_queues);
    for (const StreamHandle stream : streams) {
      device_.launch_wait(&all_busy, context_.assignment.spin_limit, stream);
      if (!context_.claims_copy_queues) continue;
      // Each direction has queues of its own.
      device_.copy(pinned_scratch_, Memory::pinned, scratch_[0], Memory::device, kClaimingCopyBytes, stream);
      device_.copy(scratch_[0], Memory::device, pinned_scratch_, Memory::pinned, kClaimingCopyBytes, stream);
      device_.copy(scratch_[1], Memory::device, scratch_[0], Memory::device, kClaimingCopyBytes, stream);
    }
  }
  context_.barriers.meet_locally();
  all_busy = 1;
  for (const StreamHandle stream : streams) device_.stream_sync(stream);
  all_busy = 0;
  context_.barriers.meet_locally();
}

void Rank::look_for_errors() {
  const std::lock_guard lock(mutex_);
  try {
    for (const auto& [comm, may_ask] : alive_) {
      if (may_ask && !error_reported_) device_.comm_ready(comms_[comm]);
    }
  } catch (const CallError& error) {
    error_reported_ = true;
    context_.report(
        {.kind = RankFault::Kind::asynchronous, .rank = rank_, .phase = phase_, .message = error.what()});
  }
}

void Rank::verify() {
  look_for_errors();
  for (const WrongData& found : context_.payload.verify(rank_, device_, streams_[kMainStream], arenas_)) {
    wrong_data.push_back({RankFault::Kind::wrong_data, rank_, Phase::verify, found.step, "wrong data",
                          found.index, found.expected, found.actual, found.wrong});
  }
}

void Rank::tear_down() {
  device_.collect_marks();  // or they would land in the next assignment's words
  for (const auto& [object, graph] : graphs_) {
    if (graph) device_.graph_destroy(*graph);
  }
  for (auto& [index, spare] : spares_) {
    if (spare.address != nullptr) release(spare, streams_[kMainStream]);
  }
  if (spares_.contains(kNoStep)) device_.stream_sync(streams_[kMainStream]);
  for (const auto& [object, event] : events_) device_.event_destroy(event);
  for (const Thread& thread : threads_) {
    for (const auto& [object, timer] : thread.timers) {
      device_.event_destroy(timer.from);
      device_.event_destroy(timer.to);
    }
  }
  close_comms();
}

void Rank::close_comms() {
  const std::lock_guard lock(mutex_);
  for (const auto& [comm, may_ask] : std::exchange(alive_, {})) {
    const CommUse& use = context_.assignment.comms[comm];
    if (windows_[comm] && may_ask && context_.destroys_comms)
      device_.window_deregister(comms_[comm], *windows_[comm]);
    if (use.keep) {
      resources_.kept_comms[use.serial] = comms_[comm];
    } else if (context_.destroys_comms) {
      device_.comm_destroy(comms_[comm]);
    } else {
      if (context_.assignment.stops_comms) device_.comm_stop(comms_[comm]);
      ++abandoned_comms;
    }
  }
}

void Rank::stop_waiting() {
  for (const Step& step : steps_) {
    if (step.op == Op::flag_wait) flag(step.object) = 1;
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [comm, may_ask] : std::exchange(alive_, {})) {
    device_.comm_stop(comms_[comm]);
    ++abandoned_comms;
  }
}

void Rank::recover() {
  device_.make_current();
  device_.device_sync();
  device_.collect_marks();
}

}  // namespace scn
