// How the recorder follows the making of a communicator, and learns its handle.
#include <algorithm>
#include <atomic>
#include <stdexcept>
#include <string>

#include "runtime/recorder/intercept.hpp"

namespace scn::recorder {
namespace {

using recording::Comm;

constexpr int kOldestNccl = 21700;
constexpr int kNextMajorNccl = 30000;
/// These keep the ids of such communicators apart from those of splits, whose seed is their turn.
constexpr std::uint64_t kShrinkSeed = UINT64_MAX;
constexpr std::uint64_t kGrowSeed = UINT64_MAX - 1;

/// Asks the library that holds `nccl` for a number.
/// That is its version, or with a handle a communicator's rank or size.
template <class... Handle>
int ask(void* nccl, const char* function, Handle... handle) {
  int answer = -1;
  if (void* const found = find_symbol_beside(nccl, function))
    reinterpret_cast<int (*)(Handle..., int*)>(found)(handle..., &answer);
  return answer;
}

void retire(const std::vector<std::uint16_t>& comms) {
  for (const std::uint16_t index : comms) journal().retire_comm(index);
}

void add_comm(const Invocation& call, Comm comm, const Word* slot) {
  if (std::atomic_ref version(journal().header().nccl_version); version == 0) {
    version = ask(call.real, "ncclGetVersion");
    if (version < kOldestNccl || version >= kNextMajorNccl)
      throw std::runtime_error("it does not know NCCL version " + std::to_string(version));
  }
  retire(journal().handles().release_slot(slot));
  comm.caller = call.caller;
  comm.stack = own_state().entry->call.stack;
  comm.creator = own_state().entry->id;
  comm.origin = call.hook.kind;
  const std::uint16_t index = journal().add_comm(comm);
  own_state().entry->call.comm = index;
  own_state().new_comms.push_back({index, slot, call.real, call.argument(0)});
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
  const auto read = [](Word /*comm*/, int /*ranks*/, UniqueId id, int rank) {
    own_state().init_arguments = {id, rank};
    return 0;
  };
  void* volatile function = reinterpret_cast<void*>(+read);
  call_with(function, call.words);
  const auto [id, rank] = own_state().init_arguments;
  begin_init(call, id, rank);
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
  journal().note_growth();
  if (comm.rank >= 0 && comm.rank < comm.size) add_comm(call, comm, call.argument<Word*>(4));
}

void open_comm(std::uint16_t index, Word handle, void* nccl) {
  Comm& comm = journal().comm(index);
  if (comm.rank < 0) {
    comm.size = ask(nccl, "ncclCommCount", handle);
    comm.rank = ask(nccl, "ncclCommUserRank", handle);
  }
  comm.state = Comm::State::open;
}

}  // namespace

void begin_comms(const Invocation& call) {
  const Action action = call.hook.action;
  if (action == Action::init_rank) begin_init_rank(call);
  if (action == Action::init_scalable && call.argument(4) != 0)
    begin_init(call, *call.argument<const UniqueId*>(4), call.argument<int>(2));
  if (action == Action::init_all) begin_init_all(call);
  if (action == Action::grow) begin_grow(call);
  if (action == Action::split || action == Action::shrink) begin_part(call);
}

void end_comms(int result) {
  if (own_state().new_comms.empty()) return;
  for (const NewComm& made : std::exchange(own_state().new_comms, {})) {
    Comm& comm = journal().comm(made.index);
    // A split of a non-blocking communicator returns success at once, and leaves its parent busy.
    const bool in_background = comm.parent != kNone && *made.slot == 0 &&
                               ask(made.nccl, "ncclCommGetAsyncError", made.parent) == kInProgress;
    if (in_background) {
      journal().handles().add_background_part(made.index, made.slot);
    } else if (*made.slot == 0) {
      comm.state = Comm::State::destroyed;
      journal().retire_comm(made.index);
    } else {
      journal().handles().add(*made.slot, made.index);
      if (result == 0) open_comm(made.index, *made.slot, made.nccl);
    }
  }
}

std::uint16_t ready_comm(const Invocation& call, Word handle) {
  const std::uint16_t index = journal().handles().find(handle);
  if (index == kNone) throw std::runtime_error("the job uses a communicator that it made in an unknown way");
  const Comm& comm = journal().comm(index);
  if (comm.state == Comm::State::initialising || comm.rank < 0) open_comm(index, handle, call.real);
  retire(journal().handles().end_background_parts(index, own_state().parts_before_call));
  return index;
}

void add_link(const Invocation& call) {
  journal().note_growth();
  journal().add_comm({.id = hash_of(0, call.argument<const UniqueId*>(1), sizeof(UniqueId)),
                      .parent = ready_comm(call, call.argument(0)),
                      .origin = CallKind::other_nccl,
                      .state = Comm::State::destroyed});
}

}  // namespace scn::recorder
