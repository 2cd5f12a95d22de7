#include <algorithm>
#include <random>

#include "runtime/backend/sim/device.hpp"
#include "runtime/backend/sim/group.hpp"
#include "runtime/backend/traits.hpp"

namespace scn::sim {
namespace {

constexpr int kFloat8Since = 22403;
constexpr int kDropsEmptyCollectivesSince = 22003;

void require(const Machine& machine, Op op) {
  machine.require_nccl(operation(op).since_nccl, operation(op).api);
}

void run_work(const std::shared_ptr<Communicator>& comm, bool blocking, const std::function<void()>& work) {
  Group& group = Group::of_this_thread();
  group.call([&] { blocking ? group.add_work(work) : group.add_background_work(comm, work); });
}

UniqueId id_named(std::string name) {
  name.resize(traits_of(BackendKind::sim).id_bytes);
  return name;
}

void check_shrink(const Communicator& parent, std::span<const int> excluded) {
  const auto invalid = [&](int rank) { return rank < 0 || rank >= parent.ranks() || rank == parent.rank(); };
  if (excluded.empty() || std::ranges::any_of(excluded, invalid)) {
    refuse("invalid argument: a shrink must exclude members other than the caller");
  }
}

}  // namespace

UniqueId SimDevice::unique_id() {
  enter("unique_id");
  // As in NCCL, this variable gives every process the same id.
  std::string name(variable("NCCL_COMM_ID"));
  if (std::random_device random; name.empty()) {
    name = strformat("{}-{:x}-{:x}", ::getpid(), random(), random());
  }
  return id_named(name);
}

CommHandle SimDevice::comm_init(const std::vector<UniqueId>& ids, int ranks, int rank, bool blocking,
                                const CommConfig& config) {
  enter("comm_init");
  if (config.contains("scalable")) machine_->require_nccl(kScalableSince, "ncclCommInitRankScalable");
  if (rank < 0 || rank >= ranks) refuse(strformat("invalid argument: rank {} of {}", rank, ranks));
  if (blocking) machine_->maybe_synchronize();
  const auto comm = std::make_shared<Communicator>(blocking);
  std::string name;
  for (const UniqueId& id : ids) name += id;
  run_work(comm, blocking, [=] { comm->join(name, {ranks, rank}); });
  return comms_.add(comm);
}

UniqueId SimDevice::id_for_growth(CommHandle parent) {
  machine_->require_nccl(kGrowSince, "ncclCommGetUniqueId");
  comms_.at(parent)->require_usable();
  return id_named(comms_.at(parent)->name_for_growth());
}

CommHandle SimDevice::comm_grow(CommHandle parent, const UniqueId* id, int ranks, int rank) {
  enter("comm_grow");
  machine_->require_nccl(kGrowSince, "ncclCommGrow");
  const UniqueId shared = parent == CommHandle::none ? *id : id_for_growth(parent);
  if (parent != CommHandle::none) ++comms_.at(parent)->grows;
  return comm_init({shared}, ranks, rank, true, {});
}

CommHandle SimDevice::comm_split(CommHandle parent, int color, int key) {
  enter("comm_split");
  require(*machine_, Op::comm_split);
  const auto whole = comms_.at(parent);
  whole->require_usable();
  const auto part = std::make_shared<Communicator>(whole->blocking());
  run_work(part, true, [=] { whole->split({color, key}, *part); });
  return color < 0 ? CommHandle::none : comms_.add(part);
}

CommHandle SimDevice::comm_shrink(CommHandle parent, std::span<const int> excluded, bool abort) {
  enter("comm_shrink");
  require(*machine_, Op::comm_shrink);
  const auto whole = comms_.at(parent);
  whole->require_usable();
  check_shrink(*whole, excluded);
  if (abort) whole->stop_work();
  const auto part = std::make_shared<Communicator>(whole->blocking());
  const std::vector<int> left_out(excluded.begin(), excluded.end());
  run_work(part, true, [=] { whole->shrink(left_out, *part); });
  return comms_.add(part);
}

bool SimDevice::comm_ready(CommHandle comm) {
  enter("comm_ready");
  return comms_.at(comm)->poll();
}

RegistrationHandle SimDevice::comm_register(CommHandle comm, void* address, std::uint64_t bytes) {
  enter("comm_register");
  require(*machine_, Op::comm_register);
  machine_->heap.find(Memory::device, gpu_, address, bytes);
  const auto target = comms_.at(comm);
  target->require_usable();
  target->registered = true;
  return registrations_.add(std::make_shared<CommHandle>(comm));
}

void SimDevice::deregister(CommHandle comm, RegistrationHandle registration) {
  comms_.at(comm)->require_usable();
  if (*registrations_.take(registration) != comm)
    refuse("invalid argument: another communicator registered that");
}

void SimDevice::comm_deregister(CommHandle comm, RegistrationHandle buffer) {
  enter("comm_deregister");
  deregister(comm, buffer);
}

void* SimDevice::allocate_by_nccl(std::uint64_t bytes) { return allocate(Memory::device, bytes); }

RegistrationHandle SimDevice::window_register(CommHandle comm, void* address, std::uint64_t bytes,
                                              bool /*symmetric*/) {
  enter("window_register");
  require(*machine_, Op::window_register);
  machine_->heap.find(Memory::device, gpu_, address, bytes);
  const auto target = comms_.at(comm);
  target->require_usable();
  machine_->maybe_synchronize();
  target->meet_for_window({static_cast<std::byte*>(address), bytes});
  return registrations_.add(std::make_shared<CommHandle>(comm));
}

void SimDevice::window_deregister(CommHandle comm, RegistrationHandle window) {
  enter("window_deregister");
  deregister(comm, window);
  machine_->maybe_synchronize();
}

void SimDevice::one_sided(const Step& step, const void* input, RegistrationHandle window,
                          std::uint64_t offset, CommHandle comm, StreamHandle stream) {
  enter("one_sided");
  require(*machine_, step.op);
  const auto target = comms_.at(comm);
  target->require_usable();
  if (*registrations_.at(window) != comm) refuse("invalid argument: another communicator registered that");
  if (step.first_signal) machine_->maybe_synchronize();
  target->meet_for_signals();
  const Fabric& fabric = target->fabric();
  Member& peer = fabric.member(step.peer);
  if (step.op == Op::wait_signal) {
    Ring& ring = fabric.ring(Lane::p2p, step.peer, target->rank());
    // It is a wait of the stream itself, so an abort does not end it.
    const auto wait = [target, &ring, turn = ring.signals_taken++] {
      target->fabric().member(target->rank()).bell.wait_until([&] { return ring.signals_sent > turn; });
    };
    return launcher_->launch({wait}, {queue_of(stream)});
  }
  if (step.op == Op::put && peer.pid != ::getpid())
    throw CallError(CallError::Kind::unsupported, "sim cannot put to a rank in another process");
  if (offset + step.bytes() > peer.window.size()) refuse("invalid argument: the put ends outside the window");
  const auto put = [target, step, &peer, place = peer.window.subspan(offset),
                    data = machine_->heap.find(Memory::device, gpu_, input, step.bytes())] {
    std::copy_n(data.get(), step.bytes(), place.begin());
    ++target->fabric().ring(Lane::p2p, target->rank(), step.peer).signals_sent;
    peer.bell.ring();
  };
  launcher_->launch({put}, {queue_of(stream)});
}

void SimDevice::comm_revoke(CommHandle comm) {
  enter("comm_revoke");
  require(*machine_, Op::comm_revoke);
  comms_.at(comm)->stop_work();
}

void SimDevice::comm_finalize(CommHandle comm) {
  enter("comm_finalize");
  const auto target = comms_.at(comm);
  target->require_usable();
  target->mark_finalized();
  run_work(target, target->blocking(), [=] { target->wait_for_graphs_and_launches(); });
}

void SimDevice::comm_destroy(CommHandle comm) {
  enter("comm_destroy");
  comms_.at(comm)->require_no_job();
  const auto target = comms_.take(comm);
  run_work(target, true, [target, machine = machine_] {
    target->wait_for_graphs_and_launches();
    machine->maybe_synchronize();
  });
}

// In a group the flag goes up at once and the waiting is left to the end, so that aborts can free each other.
void SimDevice::comm_abort(CommHandle comm) {
  enter("comm_abort");
  const auto target = comms_.take(comm);
  target->set_aborted(true);
  run_work(target, true, [=] {
    target->wait_for_job();
    target->wait_for_graphs_and_launches();
  });
}

void SimDevice::comm_stop(CommHandle comm) {
  machine_->faults.strike_call(launcher_->site("comm_stop"));
  comms_.at(comm)->set_aborted(true);
}

// A group belongs to a thread, whichever device is current.
void SimDevice::group_start() {
  machine_->faults.strike_call(launcher_->site("group_start"));
  Group::of_this_thread().start();
}

void SimDevice::group_end() {
  machine_->faults.strike_call(launcher_->site("group_end"));
  Group::of_this_thread().end();
}

void SimDevice::transfer(const Step& step, const void* input, void* output, CommHandle comm,
                         StreamHandle stream) {
  Group& group = Group::of_this_thread();
  group.call([&] {
    enter(name_of(step.op));
    require(*machine_, step.op);
    if (step.type >= DataType::float8e4m3) machine_->require_nccl(kFloat8Since, name_of(step.type));
    const auto target = comms_.at(comm);
    target->require_usable();
    if ((is_p2p(step.op) || has_root(step.op)) && (step.peer < 0 || step.peer >= target->ranks())) {
      refuse(strformat("{}: invalid argument: there is no rank {} among {}", operation(step.op).api,
                       step.peer, target->ranks()));
    }
    const auto queue = queue_of(stream);
    const bool drops_empty = machine_->nccl_version >= kDropsEmptyCollectivesSince;
    if (step.count == 0 && is_collective(step.op) && drops_empty) return;
    const BufferShape shape = buffer_shape(step, target->rank(), target->ranks());
    const auto find = [&](const void* address, std::uint64_t count) {
      return machine_->heap.find(Memory::device, gpu_, address, count * size_of(step.type));
    };
    group.add_transfer(launcher_, target, queue,
                       {step, shape, find(input, shape.input), find(output, shape.output)});
  });
}

}  // namespace scn::sim
