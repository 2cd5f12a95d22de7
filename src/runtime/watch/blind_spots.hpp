#pragma once

#include <string>
#include <vector>

namespace scn::watch {

/// What the job's processes show from outside.
struct NcclUsers {
  /// Why the recorder cannot see the NCCL calls of some process; empty if there is no sign of that.
  std::string blind_spot;
  /// Whether a process has loaded both NCCL and the recorder, so that its first call will be seen.
  bool in_sight = false;
};

NcclUsers find_nccl_users(const std::vector<int>& processes);

}  // namespace scn::watch
