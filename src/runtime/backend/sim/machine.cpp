#include "runtime/backend/sim/machine.hpp"

#include <cstdlib>

namespace scn::sim {
namespace {

constexpr int kRuntimeConnectSince = 22200;
constexpr int kDefaultGpus = 4;
constexpr std::int64_t kDefaultMemory = 16LL << 30;

}  // namespace

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

Machine::Machine(const BackendOptions& options)
    : faults(variable("NCCL_SCENARIOS_SIM_FAULT"),
             options.nccl_path.empty() ? 0 : parse_nccl_version(options.nccl_path)),
      chance(options.sim_seed),
      heap(static_cast<std::uint64_t>(faults.pretended(FaultKind::memory, kDefaultMemory))),
      nccl_version(faults.nccl_version()),
      launch_blocking(variable("CUDA_LAUNCH_BLOCKING") == "1"),
      loads_lazily(variable("CUDA_MODULE_LOADING") != "EAGER"),
      connects_collectives_late(nccl_version >= kRuntimeConnectSince &&
                                variable("NCCL_RUNTIME_CONNECT") != "0") {
  const auto count =
      faults.pretended(FaultKind::gpus, options.sim_gpus > 0 ? options.sim_gpus : kDefaultGpus);
  if (count <= 0) throw Unavailable("sim was told to have no GPU", Obstacle::none);
  while (gpus() < count) contexts_.push_back(std::make_shared<Context>());
}

void Machine::maybe_synchronize() {
  if (!chance.waits(false)) return;
  for (const auto& gpu : contexts_) gpu->synchronize();
}

void Machine::require_nccl(int since, std::string_view what) const {
  if (nccl_version >= since) return;
  throw CallError(CallError::Kind::unsupported,
                  strformat("{} needs NCCL {} or later", what, format_nccl_version(since)));
}

void Machine::note_pageable_copy(Ticket copy) {
  const std::lock_guard lock(mutex_);
  pageable_copy_ = std::move(copy);
}

void Machine::maybe_wait_for_pageable_copy() {
  if (!chance.waits(false)) return;
  std::unique_lock lock(mutex_);
  const Ticket copy = pageable_copy_;
  lock.unlock();
  copy.wait();
}

}  // namespace scn::sim
