#pragma once

#include "scenarios/evidence/nccl_log/log_reader.hpp"

namespace scn::evidence {

/// One rank of the job, as the logs show it.
/// It is a device of a process, or one of the threads that share a device.
struct LoggedRank {
  std::size_t process = 0;
  std::size_t first_endpoint = 0;
  bool shares_device = false;
};

struct LoggedComm {
  static constexpr int kUnseen = -1;

  std::string label;
  std::vector<int> members;  ///< indexes into LoggedComms::ranks, by rank in the communicator
  std::size_t age = 0;       ///< lower for one that its members made earlier
  bool met = false;
  bool ready = false;  ///< on some member
};

/// Which endpoints form a communicator, and which belong to one rank. NCCL logs neither directly.
struct LoggedComms {
  std::vector<LoggedComm> comms;
  std::vector<LoggedRank> ranks;
  std::vector<std::vector<int>> comm_of;  ///< by process, then endpoint
  std::vector<std::vector<int>> rank_of_endpoint;
  bool ambiguous = false;  ///< two endpoints claim one place
};

LoggedComms join_endpoints(const std::deque<LoggedProcess>& processes);

/// The ranks of each run: a restarted job has new communicators, on the same GPUs again or on other hosts.
std::vector<std::vector<int>> ranks_by_run(const std::deque<LoggedProcess>& processes,
                                           const LoggedComms& joined);

}  // namespace scn::evidence
