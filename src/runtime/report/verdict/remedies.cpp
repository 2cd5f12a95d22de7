#include "runtime/report/verdict/remedies.hpp"

#include <bit>

#include "scenarios/support/units.hpp"

namespace scn {
namespace {

/// Without direct access, NCCL connects each rank of a node to each other one twice, with 10 MB each time.
std::uint64_t shared_memory_needed(const Report& report) {
  constexpr std::uint64_t kBytesForPair = 24U << 20U;
  const std::uint64_t ranks = report.shares_gpus ? report.ranks : report.stack.gpus.size();
  return std::bit_ceil(ranks * ranks * kBytesForPair);
}

}  // namespace

std::string remedy_for(Obstacle obstacle, const Report& report) {
  switch (obstacle) {
    case Obstacle::none:
    case Obstacle::unsupported:
    case Obstacle::software:
    case Obstacle::interrupted: return {};
    case Obstacle::limit: return "Raise --max-memory, or use fewer ranks.";
    case Obstacle::hidden_gpus:
      return "Let the run see all of the node's GPUs. Under Slurm, use --gpus-per-node, or give srun "
             "--gpu-bind=none.";
    case Obstacle::gpu_in_use:
    case Obstacle::memory:
      return "Another process may hold the GPUs or their memory. Look for it, and run again when it has "
             "ended.";
    case Obstacle::shared_memory:
      return strformat(
          "Enlarge /dev/shm to at least {}. Use --shm-size under Docker, or an emptyDir of medium Memory in "
          "a pod.",
          format_bytes(shared_memory_needed(report)));
    case Obstacle::open_files: return "Raise the hard limit on open files, which `ulimit -Hn` shows.";
    case Obstacle::enforced_setting:
      return "Set NCCL's variables as the cloud's plugin demands. Its message is in the case's log.";
    case Obstacle::imex_channel:
      return "Give the run a device in /dev/nvidia-caps-imex-channels, or set NCCL_MNNVL_ENABLE=0 to test "
             "this node alone.";
    case Obstacle::graphs_in_one_process: return "Test graphs with --layout processes.";
  }
  return {};
}

}  // namespace scn
