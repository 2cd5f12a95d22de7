#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/backend/traits.hpp"
#include "runtime/report/result.hpp"

namespace scn {

/// A name such as "nccl" or "NCCL_ALGO", and its value in words.
using Fact = std::pair<std::string, std::string>;

/// What a run ran on, leaving out what is unknown. Where MPI processes differ, a value names each variety.
std::vector<Fact> stack_facts(const Report& report);

/// Over all processes. A GPU that several of them see counts once.
std::size_t count_gpus(const Report& report);

/// Whether another process held a GPU's memory when the run began. Its work would slow the run's.
bool has_gpu_in_use(const Report& report);

/// Whether the run's CUDA_VISIBLE_DEVICES was set, and listed fewer GPUs than that.
bool was_given_fewer_gpus(const Report& report, std::size_t gpus);

/// Of every process, each once.
std::set<std::string> hosts_of(const Report& report);

/// The models of its GPUs, each once.
std::set<std::string> gpu_models(const Report& report);

/// The warning for a backend that has not run on its hardware; empty for any other.
inline std::string untested_line(BackendKind backend) {
  const std::string_view untested = traits_of(backend).untested;
  return untested.empty() ? "" : strformat("The {} backend is {}.\n", name_of(backend), untested);
}

inline bool is_sim(const Report& report) { return report.stack.backend == BackendKind::sim; }

}  // namespace scn
