#include "scenarios/evidence/recording/comm_plan.hpp"

#include <algorithm>
#include <numeric>

#include "scenarios/program/limits.hpp"

namespace scn::recording {

CommPlan::CommPlan(const RecordedRun& run, Program& program) : ids(run.rank_map.comms.size(), kNoComm) {
  std::set<int> initialising;
  for (std::size_t process = 0; process < run.recordings.size(); ++process) {
    const auto& handles = run.rank_map.handles[process];
    for (std::size_t index = 0; index < handles.size(); ++index) {
      const Comm& comm = run.recordings[process].comms[index];
      if (comm.state == Comm::State::open && comm.rank >= 0) made.insert(handles[index].comm);
      if (!run.recordings[process].awaits_comm(index)) continue;
      if (comm.origin == CallKind::comm_init) initialising.insert(handles[index].comm);
      if (comm.origin != CallKind::comm_split || comm.parent == kNone) continue;
      std::uint32_t& first = first_split.try_emplace(handles[comm.parent].comm, comm.turn).first->second;
      first = std::min(first, comm.turn);
    }
    for (const Thread& thread : run.recordings[process].threads) {
      if (thread.state != Thread::State::in_call || thread.call.comm == kNone) continue;
      const int comm = handles[thread.call.comm].comm;
      if (closes_comm(op_of(thread.call.kind))) closing.insert(comm);
      if (thread.call.kind != CallKind::window_register) continue;
      const std::uint32_t windows = run.recordings[process].comms[thread.call.comm].windows;
      std::uint32_t& first = first_window.try_emplace(comm, windows).first->second;
      first = std::min(first, windows);
    }
  }
  std::vector<int> everyone(run.rank_map.ranks.size());
  std::iota(everyone.begin(), everyone.end(), 0);
  bool has_world = false;
  program.comms.emplace_back("world", everyone);
  for (int index = 0; index < std::ssize(ids) && program.comms.size() < limits::kComms; ++index) {
    const RankMap::Communicator& comm = run.rank_map.comms[index];
    if (!comm.resolved) continue;
    const bool manual = initialising.contains(index);
    const bool is_world = !manual && comm.members == everyone && !std::exchange(has_world, true);
    ids[index] = is_world ? kWorld : static_cast<CommId>(program.comms.size());
    if (is_world) continue;
    program.comms.emplace_back(strformat("comm{}", ids[index]), comm.members,
                               manual ? scn::Comm::Origin::manual : scn::Comm::Origin::set_up);
  }
}

std::map<int, std::string> CommPlan::names_of_lookalikes(const RankMap& rank_map,
                                                         const Program& program) const {
  std::map<std::vector<int>, int> with_members;
  for (const RankMap::Communicator& comm : rank_map.comms) ++with_members[comm.members];
  std::map<int, std::string> names;
  for (int comm = 0; comm < std::ssize(ids); ++comm) {
    if (ids[comm] != kNoComm && with_members[rank_map.comms[comm].members] > 1)
      names[comm] = program.comms[ids[comm]].name;
  }
  return names;
}

}  // namespace scn::recording
