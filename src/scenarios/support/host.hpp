#pragma once

#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <string>

namespace scn {

inline std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "nohost";
}

/// The first of these variables that has a value, or `otherwise`.
inline std::string first_set(std::initializer_list<const char*> variables, const std::string& otherwise) {
  for (const char* variable : variables) {
    if (const char* value = std::getenv(variable); value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

/// The scheduler's name for this node, which often differs from the host name.
inline std::string node_name() {
  // A pod learns its node's name only from a variable that its manifest declares.
  // Outside a pod, these variables mean other things.
  const bool in_pod = !first_set({"KUBERNETES_SERVICE_HOST"}, "").empty();
  return first_set(
      {"NCCL_SCENARIOS_NODE", "SLURMD_NODENAME"},
      in_pod ? first_set({"NODE_NAME", "K8S_NODE_NAME", "MY_NODE_NAME"}, host_name()) : host_name());
}

/// The scheduler's job that this process belongs to; empty if there is none.
inline std::string job_id() { return first_set({"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}, ""); }

/// That job's nodes, as a host list of Slurm's; empty under another scheduler.
inline std::string job_nodes() { return first_set({"SLURM_JOB_NODELIST"}, ""); }

}  // namespace scn
