// What the recorder notes before and after each call of NCCL's.
#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>

#include "runtime/recorder/intercept.hpp"

namespace scn::recorder {
namespace {

using recording::Comm;

constexpr int kInProgress = 7;
constexpr int kOldestNccl = 21700;
constexpr int kNextMajorNccl = 30000;
/// These keep the ids of such communicators apart from those of splits, whose seed is their turn.
constexpr std::uint64_t kShrinkSeed = UINT64_MAX;
constexpr std::uint64_t kGrowSeed = UINT64_MAX - 1;

struct UniqueId {
  std::array<char, 128> bytes;
};

/// ncclWaitSignalDesc_t.
struct AwaitedSignals {
  int count;
  int peer;
  int index;
  int context;
};

/// Asks the library that holds `nccl` for a number: its version, or with a handle a communicator's rank or
/// size.
template <class... Handle>
int ask(void* nccl, const char* function, Handle... handle) {
  int answer = -1;
  if (void* const found = find_symbol_beside(nccl, function))
    reinterpret_cast<int (*)(Handle..., int*)>(found)(handle..., &answer);
  return answer;
}

void add_comm(const Invocation& call, Comm comm, Word* handle) {
  if (std::atomic_ref version(journal().header().nccl_version); version == 0) {
    version = ask(call.real, "ncclGetVersion");
    if (version < kOldestNccl || version >= kNextMajorNccl)
      throw std::runtime_error("it does not know NCCL version " + std::to_string(version));
  }
  comm.caller = call.caller;
  comm.creator = own_state().entry->id;
  comm.origin = call.hook.kind;
  const std::uint16_t index = journal().add_comm(comm);
  own_state().entry->call.comm = index;
  own_state().new_comms.push_back({index, handle, call.real});
}

void begin_init(const Invocation& call, const UniqueId& id, int rank) {
  if (rank < 0 || rank >= call.argument<int>(1)) return;  // NCCL refuses it
  const Comm comm{.id = hash_of(0, &id, sizeof id),
                  .rank = rank,
                  .size = call.argument<int>(1),
                  .device = current_device()};
  add_comm(call, comm, call.argument<Word*>(0));
}

/// Where an argument of 128 bytes lies differs by processor, so the compiler is left to find it.
void begin_init_rank(const Invocation& call) {
  static thread_local std::pair<UniqueId, int> seen;
  const auto read = [](Word /*comm*/, int /*ranks*/, UniqueId id, int rank) {
    seen = {id, rank};
    return 0;
  };
  void* volatile function = reinterpret_cast<void*>(+read);
  call_with(function, call.words);
  begin_init(call, seen.first, seen.second);
}

void begin_init_all(const Invocation& call) {
  const int* const devices = call.argument<const int*>(2);
  const int size = call.argument<int>(1);
  const std::uint64_t id = hash_of(journal().header().started, &size, sizeof size);
  for (int rank = 0; rank < size; ++rank) {
    add_comm(call,
             {.id = id, .rank = rank, .size = size, .device = devices == nullptr ? rank : devices[rank]},
             call.argument<Word*>(0) + rank);
  }
}

void open_comm(const NewComm& made, Word handle) {
  Comm& comm = journal().comm(made.index);
  if (comm.rank < 0 && handle != 0) {
    comm.size = ask(made.nccl, "ncclCommCount", handle);
    comm.rank = ask(made.nccl, "ncclCommUserRank", handle);
  }
  comm.state = handle == 0 ? Comm::State::destroyed : Comm::State::open;
  // The GPU gets access to the marks here, since making a communicator may wait for the GPU anyway.
  share_with_gpus(journal().streams().data(), journal().streams().size_bytes());
}

/// After a call or group that may have made communicators.
void end_inits(int result) {
  std::erase_if(own_state().new_comms, [&](NewComm& made) {
    if (made.handle == nullptr) return false;
    const Word handle = *std::exchange(made.handle, nullptr);
    if (handle != 0) journal().name_comm(handle, made.index);
    if (result == 0) open_comm(made, handle);
    return result == 0;
  });
}

/// The communicator of a call that needs it to be ready. One that was made in the background is ready by now.
std::uint16_t ready_comm(const Invocation& call, Word handle) {
  std::uint16_t index = journal().find_comm(handle);
  std::vector<NewComm>& pending = own_state().new_comms;
  const auto is_unnamed_part = [](const NewComm& made) { return journal().comm(made.index).rank < 0; };
  // A non-blocking split gives its handle only when it has ended.
  const bool stale = index != kNone && journal().comm(index).state >= Comm::State::destroyed;
  if ((index == kNone || stale) && std::ranges::count_if(pending, is_unnamed_part) == 1) {
    index = std::ranges::find_if(pending, is_unnamed_part)->index;
    journal().name_comm(handle, index);
  }
  if (index == kNone) throw std::runtime_error("the job uses a communicator that it made in an unknown way");
  if (journal().comm(index).state == Comm::State::initialising) {
    open_comm({index, nullptr, call.real}, handle);
    std::erase_if(pending, [&](const NewComm& made) { return made.index == index; });
  }
  return index;
}

void begin_part(const Invocation& call) {
  const std::uint16_t parent = ready_comm(call, call.argument(0));
  Comm comm{.device = journal().comm(parent).device, .parent = parent};
  if (call.hook.action == Action::split) {
    comm.turn = static_cast<std::uint32_t>(journal().count_split(parent));
    const int color = call.argument<int>(1);
    comm.id = hash_of(comm.turn, &color, sizeof color);
  } else {
    const int* const first = call.argument<const int*>(1);
    std::vector<int> excluded(first, first + (first == nullptr ? 0 : std::max(call.argument<int>(2), 0)));
    std::ranges::sort(excluded);
    comm.id = hash_of(kShrinkSeed, excluded.data(), excluded.size() * sizeof(int));
  }
  add_comm(call, comm, call.argument<Word*>(3));
}

void begin_grow(const Invocation& call) {
  Comm comm{.rank = call.argument<int>(3), .size = call.argument<int>(1), .device = current_device()};
  if (call.argument(0) != 0) {
    comm.parent = ready_comm(call, call.argument(0));
    comm.id = kGrowSeed;
    comm.rank = journal().comm(comm.parent).rank;
    comm.device = journal().comm(comm.parent).device;
  } else if (const auto* const id = call.argument<const UniqueId*>(2)) {
    comm.id = hash_of(0, id, sizeof *id);
  }
  if (comm.rank >= 0 && comm.rank < comm.size) add_comm(call, comm, call.argument<Word*>(4));
}

void add_link(const Invocation& call) {
  journal().add_comm({.id = hash_of(0, call.argument<const UniqueId*>(1), sizeof(UniqueId)),
                      .parent = ready_comm(call, call.argument(0)),
                      .origin = CallKind::other_nccl,
                      .state = Comm::State::destroyed});
}

/// Hands the group's transfers to their streams, or to the graph that these are capturing.
void launch_group() {
  Transfers& group = own_state().group;
  if (group.empty()) return;
  const auto capture = capture_of(group.front().stream);
  // NCCL counts a graph's signals apart, and moves a group's one-sided calls ahead of its transfers.
  const auto one_sided = [](const Transfer& call) { return is_one_sided(call.record.kind); };
  if ((capture || !std::ranges::all_of(group, one_sided)) && std::erase_if(group, one_sided) > 0)
    journal().header().unfollowed_signals = 1;
  if (group.empty()) return;
  group.front().record.joined = 0;
  capture ? journal().add_to_capture(*capture, group) : begin_launch(group);
  group.clear();
}

void add_transfer(const Invocation& call, Record& record) {
  const CallKind kind = record.kind;
  const bool reduces =
      kind == CallKind::all_reduce || kind == CallKind::reduce_scatter || kind == CallKind::reduce;
  const bool everyone_alike = kind == CallKind::all_reduce || kind == CallKind::all_gather ||
                              kind == CallKind::reduce_scatter || kind == CallKind::all_to_all;
  // Every transfer's arguments are in this order.
  int next = call.hook.argument;
  record.count = call.argument(next++);
  record.type = call.argument<std::uint8_t>(next++);
  constexpr unsigned kBuiltInOperators = 5;
  if (const auto op = reduces ? call.argument<unsigned>(next++) : 0; op < kBuiltInOperators)
    record.reduction = static_cast<std::uint8_t>(op);
  if (!everyone_alike) record.peer = call.argument<int>(next++);
  record.comm = ready_comm(call, call.argument(next++));
  const StreamKey stream = identify_stream(call.argument(next), false);

  ThreadState& state = own_state();
  record.joined = 1;
  // NCCL drops an empty collective, and makes a plain copy for a lone rank. Neither meets another rank.
  const bool dropped = record.count == 0 && kind != CallKind::send && kind != CallKind::recv;
  if (!dropped && journal().comm(record.comm).size > 1) state.group.push_back({record, stream});
  if (state.group_depth == 0) launch_group();
}

void add_one_sided(const Invocation& call, Record& record) {
  record.comm = ready_comm(call, call.argument(call.hook.argument - 1));
  const StreamKey stream = identify_stream(call.argument(call.hook.argument), false);
  const auto add = [&](AwaitedSignals signals) {
    record.count = std::max(signals.count, 1);
    record.peer = signals.peer;
    // Each index and context has a count of its own. NCCL 2.30 offers only the first.
    if (signals.index != 0 || signals.context != 0 || signals.peer == journal().comm(record.comm).rank) {
      journal().header().unfollowed_signals = 1;
    } else {
      own_state().group.push_back({record, stream});
    }
  };
  if (record.kind == CallKind::put)
    add({1, call.argument<int>(3), call.argument<int>(6), call.argument<int>(7)});
  if (record.kind == CallKind::signal)
    add({1, call.argument<int>(0), call.argument<int>(1), call.argument<int>(2)});
  if (record.kind == CallKind::wait_signal && call.argument(1) != 0)
    std::for_each_n(call.argument<const AwaitedSignals*>(1), std::max(call.argument<int>(0), 0), add);
  if (own_state().group_depth == 0) launch_group();
}

void end_close(const Record& record) {
  if (record.comm == kNone) return;
  journal().comm(record.comm).state = record.kind == CallKind::comm_finalize  ? Comm::State::finalized
                                      : record.kind == CallKind::comm_destroy ? Comm::State::destroyed
                                                                              : Comm::State::aborted;
}

/// A poll that succeeds tells that NCCL has made the thread's communicator, or launched its work.
void end_poll(const Invocation& call) {
  if (*call.argument<const int*>(1) != 0) return;
  const std::uint16_t index = journal().find_comm(call.argument(0));
  if (index == kNone) return;
  if (journal().comm(index).state == Comm::State::initialising) ready_comm(call, call.argument(0));
  if (index == own_state().entry->last_nccl.comm) end_launch();
}

}  // namespace

void before_nccl(const Invocation& call) {
  const Action action = call.hook.action;
  if (action == Action::poll) return;
  ThreadState& state = own_state();
  Record& record = enter(call);
  if (action == Action::transfer) add_transfer(call, record);
  if (action == Action::init_rank) begin_init_rank(call);
  if (action == Action::init_scalable && call.argument(4) != 0)
    begin_init(call, *call.argument<const UniqueId*>(4), call.argument<int>(2));
  if (action == Action::init_all) begin_init_all(call);
  if (action == Action::grow) begin_grow(call);
  if (action == Action::split || action == Action::shrink) begin_part(call);
  if (action == Action::window) {
    record.comm = ready_comm(call, call.argument(0));
    ++journal().comm(record.comm).windows;
  }
  if (action == Action::one_sided) add_one_sided(call, record);
  if (action == Action::close) record.comm = journal().find_comm(call.argument(0));
  constexpr int kShrinkAborts = 1;
  if (record.kind == CallKind::comm_abort ||
      (action == Action::shrink && (call.argument<int>(5) & kShrinkAborts) != 0))
    ++std::atomic_ref(journal().header().aborts);
  if (action == Action::group_start) ++state.group_depth;
  if ((action == Action::group_end || action == Action::group_simulate) && state.group_depth > 0 &&
      --state.group_depth == 0) {
    action == Action::group_end ? launch_group() : state.group.clear();
  }
  state.entry->in_group = state.group.empty() ? 0 : 1;
  if (record.comm != kNone) state.entry->last_nccl = record;
}

void after_nccl(const Invocation& call, int result) {
  const Action action = call.hook.action;
  if (result != 0 && result != kInProgress) {
    // The ranks' turns may no longer agree with NCCL's own.
    if (action == Action::none || action == Action::poll || action == Action::close) return;
    own_state().entry->call.failed = 1;
    throw std::runtime_error(std::string(call.hook.name) + " failed with code " + std::to_string(result));
  }
  if (action == Action::poll) return end_poll(call);
  ThreadState& state = own_state();
  if (action == Action::id_for_growth) add_link(call);
  if (action == Action::close) end_close(state.entry->call);
  if (state.group_depth > 0) return;
  end_inits(result);
  if (result == 0 && state.entry->records > 0) end_launch();
}

}  // namespace scn::recorder
