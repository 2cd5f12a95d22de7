#pragma once

#include <cstdint>
#include <string_view>

#include "scenarios/support/enum_names.hpp"

namespace scn {

/// What kept a case or a whole run from testing the node. An obstacle never counts against the node.
enum class Obstacle : std::uint8_t {
  none,
  unsupported,  ///< the library, the GPUs or the layout lack what the case needs
  limit,        ///< of --max-memory, or of the number of steps
  // The rest come from the run's environment, which the user can mend.
  software,  ///< a library is missing or does not suit the program, or a flag is wrong for this node
  interrupted,
  hidden_gpus,
  gpu_in_use,
  memory,
  shared_memory,
  open_files,
  enforced_setting,
  imex_channel,
  graphs_in_one_process,
};
constexpr auto enum_names(Obstacle /*tag*/) {
  return spellings("none", "unsupported", "limit", "software", "interrupted", "hidden-gpus", "gpu-in-use",
                   "memory", "shared-memory", "open-files", "enforced-setting", "imex-channel",
                   "graphs-in-one-process");
}

// NCCL's words for two of them, in lower case.
inline constexpr std::string_view kSignOfNoSharedMemory = "creating shared memory segment";
inline constexpr std::string_view kSignOfTooManyFiles = "too many open files";

constexpr bool is_environmental(Obstacle obstacle) { return obstacle >= Obstacle::software; }

}  // namespace scn
