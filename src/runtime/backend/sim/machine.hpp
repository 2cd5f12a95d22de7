#pragma once

#include "runtime/backend/sim/chance.hpp"
#include "runtime/backend/sim/context.hpp"
#include "runtime/backend/sim/faults.hpp"
#include "runtime/backend/sim/heap.hpp"

namespace scn::sim {

/// What all ranks of one process share: the GPUs, their memory, and the settings from the environment.
class Machine {
 public:
  explicit Machine(const BackendOptions& options);

  [[nodiscard]] int gpus() const { return static_cast<int>(contexts_.size()); }
  [[nodiscard]] Context& context(int gpu) const { return *contexts_[static_cast<std::size_t>(gpu)]; }
  /// Freeing memory, and NCCL calls that do, may wait for the kernels of every GPU of the process.
  void maybe_synchronize();
  /// Throws CallError if the NCCL that sim pretends to be is older.
  void require_nccl(int since, std::string_view what) const;

  /// A copy into pageable memory may stall other threads' first-use connections until it ends.
  void note_pageable_copy(Ticket copy);
  void maybe_wait_for_pageable_copy();

  Faults faults;
  Chance chance;
  Heap heap;
  const int nccl_version;
  const bool launch_blocking;
  const bool loads_lazily;
  const bool connects_collectives_late;

 private:
  std::vector<std::shared_ptr<Context>> contexts_;
  std::mutex mutex_;
  Ticket pageable_copy_;
};

/// The value of an environment variable; empty if it is not set.
std::string_view variable(const char* name);

}  // namespace scn::sim
