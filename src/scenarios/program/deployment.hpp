#pragma once

#include <vector>

#include "scenarios/program/verdict.hpp"

namespace scn {

/// The number of ranks in a run that cannot take it from the number of GPUs.
inline constexpr int kDefaultRanks = 4;

/// The number of hardware queues that a CUDA context has, and the variable that changes it.
inline constexpr int kDefaultQueues = 8;
inline constexpr const char* kQueuesVariable = "CUDA_DEVICE_MAX_CONNECTIONS";
/// It overrides that variable for the queues of the copy engines.
inline constexpr const char* kCopyQueuesVariable = "CUDA_DEVICE_MAX_COPY_CONNECTIONS";

/// Where a program's ranks run. The default is a thread per GPU in one process, on any NCCL version.
struct Deployment {
  Layout layout = Layout::threads;
  std::vector<int> process_of;  ///< by rank; if empty, the layout decides
  std::vector<int> device_of;   ///< by rank, numbered within its process; if empty, each rank has its own GPU
  int nccl_version = 0;         ///< a version code, or 0 for any version

  [[nodiscard]] int process(int rank) const {
    return !process_of.empty() ? process_of[rank] : layout == Layout::processes ? rank : 0;
  }

  /// Whether two ranks are threads on one GPU.
  [[nodiscard]] bool share_gpu(int rank, int other) const {
    return rank != other && !device_of.empty() && process(rank) == process(other) &&
           device_of[rank] == device_of[other];
  }
};

}  // namespace scn
