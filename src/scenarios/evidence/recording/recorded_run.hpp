#pragma once

#include "scenarios/evidence/calls/site_table.hpp"
#include "scenarios/evidence/calls/trace_writer.hpp"
#include "scenarios/evidence/recording/code_location.hpp"
#include "scenarios/evidence/recording/rank_map.hpp"

namespace scn::recording {

/// The recordings of one run, with its ranks and communicators worked out.
class RecordedRun {
 public:
  RecordedRun(std::vector<Recording> run, Symbolizer symbolizer, History& history);

  [[nodiscard]] const Recording& recording_of(int rank) const {
    return recordings[rank_map.ranks[rank].process];
  }

  /// Adds a process's call to the trace, and returns its Step::line. `thread` is one that is still in it.
  std::uint32_t add_call(evidence::TraceWriter& writer, int process, const Record& call,
                         const Thread* thread = nullptr);

  SiteId site_of(int process, const Record& call, const Thread* thread = nullptr);

  const std::vector<Recording> recordings;
  const RankMap rank_map;
  evidence::SiteTable sites;
  std::map<int, std::string> comm_names;  ///< for the communicators that their members do not tell apart

 private:
  std::string name_of_call(int process, const Record& call, const Thread* thread);

  Symbolizer symbolizer_;
  std::map<int, std::string> members_named_;  ///< by communicator; thousands of rows may name one
  /// By process, and then by what a call has of its place.
  std::vector<std::map<std::tuple<std::uint16_t, std::uint16_t, std::uint64_t>, SiteId>> known_sites_;
};

/// The step for a call. A call that the language lacks has the step that waits as it does, if there is one.
Op op_of(CallKind kind);

/// A step with the arguments of a transfer, but no communicator or stream.
Step transfer_of(const Record& record);

}  // namespace scn::recording
