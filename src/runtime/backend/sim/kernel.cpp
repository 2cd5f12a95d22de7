#include "runtime/backend/sim/kernel.hpp"

#include <algorithm>
#include <cstring>

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {
namespace {

std::span<std::byte> input_of(const Transfer& transfer) {
  return {transfer.input.get(), transfer.shape.input * size_of(transfer.step.type)};
}

std::span<std::byte> output_of(const Transfer& transfer) {
  return {transfer.output.get(), transfer.shape.output * size_of(transfer.step.type)};
}

/// A rank's share of a buffer, in whole elements. It may be empty.
std::span<std::byte> block(std::span<std::byte> whole, DataType type, int rank, int ranks) {
  const auto edge = [&](int index) {
    const std::size_t elements = whole.size() / size_of(type);
    return elements * static_cast<std::size_t>(index) / static_cast<std::size_t>(ranks) * size_of(type);
  };
  return whole.subspan(edge(rank), edge(rank + 1) - edge(rank));
}

Message to(int peer, std::span<std::byte> data) { return {peer, true, data}; }
Message from(int peer, std::span<std::byte> data) { return {peer, false, data}; }

}  // namespace

Kernel::Kernel(std::shared_ptr<Machine> machine, CallSite owner, std::shared_ptr<Communicator> comm,
               std::vector<Transfer> transfers)
    : machine_(std::move(machine)), owner_(owner), comm_(std::move(comm)), transfers_(std::move(transfers)) {
  for (const Transfer& transfer : transfers_) plan_messages(transfer);
  pair_own_messages();
}

void Kernel::plan_messages(const Transfer& transfer) {
  const Step& step = transfer.step;
  const bool is_root = step.peer == comm_->rank();
  const bool sends_blocks = step.op == Op::all_to_all || (step.op == Op::scatter && is_root);
  const bool receives_blocks = step.op == Op::all_to_all || (step.op == Op::gather && is_root);
  if (step.op == Op::send || step.op == Op::gather) messages_.push_back(to(step.peer, input_of(transfer)));
  if (step.op == Op::recv || step.op == Op::scatter)
    messages_.push_back(from(step.peer, output_of(transfer)));
  const int ranks = comm_->ranks();
  for (int peer = 0; peer < ranks; ++peer) {
    if (sends_blocks) messages_.push_back(to(peer, block(input_of(transfer), step.type, peer, ranks)));
    if (receives_blocks) messages_.push_back(from(peer, block(output_of(transfer), step.type, peer, ranks)));
  }
}

void Kernel::pair_own_messages() {
  std::vector<std::span<std::byte>> sent;
  std::vector<std::span<std::byte>> received;
  std::erase_if(messages_, [&](const Message& message) {
    if (message.peer == comm_->rank()) (message.outgoing ? sent : received).push_back(message.data);
    return message.peer == comm_->rank();
  });
  if (sent.size() != received.size()) {
    refuse("invalid usage: a send to the rank itself needs its receive in the same group");
  }
  for (std::size_t i = 0; i < sent.size(); ++i) own_copies_.emplace_back(sent[i], received[i]);
}

FirstUse Kernel::first_use() const {
  const auto all = [&](auto matches) {
    return std::ranges::all_of(transfers_, [&](const Transfer& each) { return matches(each.step.op); });
  };
  return {*machine_, *comm_, {messages_, !all(uses_peer_queues), all(is_p2p)}};
}

void Kernel::run() const {
  std::vector<std::pair<const Transfer*, std::uint64_t>> corruptions;
  for (const Transfer& transfer : transfers_) {
    const TransferFault fault =
        machine_->faults.strike_transfer({name_of(transfer.step.op), owner_.rank, owner_.gpu});
    std::this_thread::sleep_for(fault.delay);
    if (fault.stalls) comm_->wait_until([] { return false; });
    if (fault.corrupt_index) corruptions.emplace_back(&transfer, *fault.corrupt_index);
  }
  // A send has no output, so its input is wrong while it runs.
  for (const auto& [transfer, index] : corruptions) {
    if (transfer->step.op == Op::send) corrupt(*transfer, index, 1);
  }
  for (const Transfer& transfer : transfers_) {
    if (!run_collective(transfer)) return;
  }
  for (const auto& [source, target] : own_copies_) copy(source, target);
  if (!messages_.empty() && !move(Lane::p2p, messages_)) return;
  for (const auto& [transfer, index] : corruptions)
    corrupt(*transfer, index, transfer->step.op == Op::send ? -1 : 1);
}

bool Kernel::run_collective(const Transfer& transfer) const {
  const DataType type = transfer.step.type;
  const auto own_block = block(output_of(transfer), type, comm_->rank(), comm_->ranks());
  switch (transfer.step.op) {
    case Op::all_reduce:
      return reduce_blocks(transfer, own_block) && gather_blocks(output_of(transfer), type);
    case Op::reduce_scatter: return reduce_blocks(transfer, output_of(transfer));
    case Op::reduce: return reduce_to_root(transfer);
    case Op::broadcast: return broadcast(transfer);
    case Op::all_gather: copy(input_of(transfer), own_block); return gather_blocks(output_of(transfer), type);
    // clang-format off
    case Op::all_to_all: case Op::gather: case Op::scatter: case Op::send: case Op::recv: case SCN_ANY_NON_TRANSFER: break;
      // clang-format on
  }
  return true;  // plan_messages() has dealt with the sends and receives
}

bool Kernel::reduce_blocks(const Transfer& transfer, std::span<std::byte> result) const {
  const auto share = [&](int rank) {
    return block(input_of(transfer), transfer.step.type, rank, comm_->ranks());
  };
  std::vector<Message> messages;
  for (const int peer : peers()) messages.push_back(to(peer, share(peer)));
  return reduce(transfer.step, share(comm_->rank()), result, std::move(messages));
}

bool Kernel::gather_blocks(std::span<std::byte> output, DataType type) const {
  std::vector<Message> messages;
  for (const int peer : peers()) {
    messages.push_back(to(peer, block(output, type, comm_->rank(), comm_->ranks())));
    messages.push_back(from(peer, block(output, type, peer, comm_->ranks())));
  }
  return move(Lane::collective, std::move(messages));
}

bool Kernel::reduce_to_root(const Transfer& transfer) const {
  const int root = transfer.step.peer;
  if (root != comm_->rank()) return move(Lane::collective, {to(root, input_of(transfer))});
  return reduce(transfer.step, input_of(transfer), output_of(transfer), {});
}

bool Kernel::broadcast(const Transfer& transfer) const {
  const int root = transfer.step.peer;
  if (root != comm_->rank()) return move(Lane::collective, {from(root, output_of(transfer))});
  copy(input_of(transfer), output_of(transfer));
  std::vector<Message> messages;
  for (const int peer : peers()) messages.push_back(to(peer, input_of(transfer)));
  return move(Lane::collective, std::move(messages));
}

/// Reduces `own` and a message from every peer into `result`, while it moves `messages`.
bool Kernel::reduce(const Step& step, std::span<std::byte> own, std::span<std::byte> result,
                    std::vector<Message> messages) const {
  const Reducer reducer{step.type, step.reduction, comm_->ranks()};
  const std::size_t count = result.size() / size_of(step.type);
  Context& gpu = machine_->context(owner_.gpu);
  copy(own, result);
  auto lock = gpu.lock_memory();
  reducer.begin(result.data(), count);
  lock.unlock();
  for (const int peer : peers()) messages.push_back({peer, false, result, &reducer, size_of(step.type)});
  if (!move(Lane::collective, std::move(messages))) return false;
  lock.lock();
  reducer.end(result.data(), count);
  return true;
}

bool Kernel::move(Lane lane, std::vector<Message> messages) const {
  machine_->chance.dawdle();
  const bool buffered = !machine_->chance.waits(lane == Lane::p2p && comm_->registered);
  for (Message& message : messages) message.buffered = buffered;
  return exchange(*comm_, machine_->context(owner_.gpu), lane, messages);
}

void Kernel::copy(std::span<const std::byte> from, std::span<std::byte> to) const {
  const std::size_t bytes = std::min(from.size(), to.size());
  if (bytes == 0 || from.data() == to.data()) return;
  const auto lock = machine_->context(owner_.gpu).lock_memory();
  std::memmove(to.data(), from.data(), bytes);
}

void Kernel::corrupt(const Transfer& transfer, std::uint64_t index, int added) const {
  const std::span<std::byte> data = transfer.step.op == Op::send ? input_of(transfer) : output_of(transfer);
  if (data.empty()) return;
  const std::size_t element = size_of(transfer.step.type);
  const auto lock = machine_->context(owner_.gpu).lock_memory();
  std::byte& low = data[std::min<std::uint64_t>(index, data.size() / element - 1) * element];
  low = static_cast<std::byte>(std::to_integer<int>(low) + added);
}

std::vector<int> Kernel::peers() const {
  std::vector<int> others;
  for (int distance = 1; distance < comm_->ranks(); ++distance) {
    others.push_back((comm_->rank() + distance) % comm_->ranks());
  }
  return others;
}

}  // namespace scn::sim
