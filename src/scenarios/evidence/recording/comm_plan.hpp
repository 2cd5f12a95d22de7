#pragma once

#include <map>
#include <set>

#include "scenarios/evidence/recording/recorded_run.hpp"

namespace scn::recording {

/// What the ranks must agree on about the run's communicators.
/// An `int` that stands for one is an index into RankMap::comms.
struct CommPlan {
  /// Adds the communicators to the program.
  CommPlan(const RecordedRun& run, Program& program);

  /// The program's name for each communicator that has the same members as another.
  [[nodiscard]] std::map<int, std::string> names_of_lookalikes(const RankMap& rank_map,
                                                               const Program& program) const;

  std::vector<CommId> ids;  ///< the program's, by the rank map's; kNoComm if members are unknown
  std::map<int, std::uint32_t> first_split;  ///< by parent, the oldest turn that some member is still in
  /// The fewest Comm::windows of the members that are registering one.
  std::map<int, std::uint32_t> first_window;
  std::set<int> made;     ///< those that some member has finished making
  std::set<int> closing;  ///< those that some member is in the middle of closing
};

}  // namespace scn::recording
