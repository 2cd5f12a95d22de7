#pragma once

#include <string>
#include <utility>
#include <vector>

// The settings that let ranks share a GPU. `run` makes them for its workers, and `export` writes them out.
//
// Before NCCL 2.30, each rank must pass for a host. Each thread then loads its own copy of the library, which
// takes about 250 MB.
//
// Callers also limit NCCL_MAX_CTAS. A kernel holds a multiprocessor for each CTA until its peers have run, so
// a rank that is ahead on several communicators could fill the GPU and keep its peers out.
namespace scn {

/// The first NCCL that lets ranks of one host share a GPU.
inline constexpr int kNcclSharesGpus = 23000;

/// The most hardware queues that a CUDA context can have.
inline constexpr int kMostQueues = 32;

struct GpuSharing {
  bool by_nccl;      ///< NCCL allows it. Otherwise the caller gives each rank an NCCL_HOSTID of its own.
  bool one_context;  ///< threads of one process share a GPU
  bool loopback;     ///< NCCL's sockets should stay on this host
};

inline std::vector<std::pair<std::string, std::string>> settings_for(GpuSharing sharing) {
  std::vector<std::pair<std::string, std::string>> settings;
  const auto set_if = [&](bool needed, const char* name, const std::string& value) {
    if (needed) settings.emplace_back(name, value);
  };
  set_if(sharing.by_nccl, "NCCL_MULTI_RANK_GPU_ENABLE", "1");
  // A kernel that needs a larger stack waits for the whole context, and so for the other ranks.
  set_if(sharing.one_context, "NCCL_SET_STACK_SIZE", "1");
  set_if(sharing.one_context, "CUDA_DEVICE_MAX_CONNECTIONS", std::to_string(kMostQueues));
  set_if(sharing.loopback, "NCCL_SOCKET_IFNAME", "lo");
  set_if(sharing.loopback, "NCCL_IB_DISABLE", "1");
  // A multicast team cannot hold one GPU twice, and NCCL may not notice.
  set_if(true, "NCCL_NVLS_ENABLE", "0");
  return settings;
}

}  // namespace scn
