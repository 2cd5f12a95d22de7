#pragma once

#include "runtime/backend/sim/first_use.hpp"

namespace scn::sim {

/// One collective, send or recv, with checked buffers.
struct Transfer {
  Step step;
  BufferShape shape;
  Buffer input;
  Buffer output;
};

/// What one group does with one communicator on the GPU: as in NCCL, its collectives one after another, then
/// all its point-to-point messages at once. A graph may run it many times.
class Kernel {
 public:
  /// Refuses a send to the rank itself that has no receive beside it, and the reverse.
  Kernel(std::shared_ptr<Machine> machine, CallSite owner, std::shared_ptr<Communicator> comm,
         std::vector<Transfer> transfers);

  [[nodiscard]] FirstUse first_use() const;
  void run() const;

 private:
  void plan_messages(const Transfer& transfer);
  void pair_own_messages();
  [[nodiscard]] bool run_collective(const Transfer& transfer) const;
  [[nodiscard]] bool reduce_blocks(const Transfer& transfer, std::span<std::byte> result) const;
  [[nodiscard]] bool gather_blocks(std::span<std::byte> output, DataType type) const;
  [[nodiscard]] bool reduce_to_root(const Transfer& transfer) const;
  [[nodiscard]] bool broadcast(const Transfer& transfer) const;
  [[nodiscard]] bool reduce(const Step& step, std::span<std::byte> own, std::span<std::byte> result,
                            std::vector<Message> messages) const;
  [[nodiscard]] bool move(Lane lane, std::vector<Message> messages) const;
  void copy(std::span<const std::byte> from, std::span<std::byte> to) const;
  /// Adds to the element's low byte. A flipped bit would be mended by the next fault on the data's way.
  void corrupt(const Transfer& transfer, std::uint64_t index, int added) const;
  [[nodiscard]] std::vector<int> peers() const;

  std::shared_ptr<Machine> machine_;
  CallSite owner_;
  std::shared_ptr<Communicator> comm_;
  std::vector<Transfer> transfers_;
  std::vector<Message> messages_;
  std::vector<std::pair<std::span<std::byte>, std::span<std::byte>>> own_copies_;
};

}  // namespace scn::sim
