#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scenarios/support/enum_names.hpp"

namespace scn {

enum class BackendKind : std::uint8_t { nccl, sim, rccl, hccl };
constexpr auto enum_names(BackendKind /*tag*/) { return spellings("nccl", "sim", "rccl", "hccl"); }

struct Gpu {
  int index = 0;  ///< as CUDA numbers it in the process
  std::string name;
  std::string bus_id;
  std::uint64_t memory = 0;
  std::uint64_t free_memory = 0;    ///< 0 if it was not asked
  int multiprocessors = 0;          ///< 0 if unknown
  int compute_capability = 0;       ///< 90 for 9.0; 0 if unknown
  bool admits_any_process = false;  ///< its compute mode is known to be the default one

  [[nodiscard]] bool is_in_use() const { return free_memory != 0 && memory > free_memory + (1U << 30U); }
};

/// The software and hardware that one process really found.
struct Stack {
  BackendKind backend = BackendKind::nccl;
  std::string host;      ///< the scheduler's name for the node
  std::string hostname;  ///< the system's, which tells whether two processes can share a GPU
  std::string nccl_path;
  int nccl_version = 0;
  std::string driver;        ///< "580.65.06"
  std::string cuda_driver;   ///< the newest CUDA that the driver supports; or the version of HIP or ACL
  std::string cuda_runtime;  ///< the one built into the binary
  std::vector<Gpu> gpus;
  std::vector<std::string> topology;  ///< a row per GPU, a word per peer, such as "X NVL PIX"
  int installed_gpus = 0;             ///< those that CUDA_VISIBLE_DEVICES hides included; 0 if unknown
};

}  // namespace scn
