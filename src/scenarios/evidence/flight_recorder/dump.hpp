#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <unordered_map>

#include "scenarios/evidence/calls/call_table.hpp"
#include "scenarios/evidence/input/plain_data.hpp"

namespace scn::evidence {

/// The ranks of a process group. Every member's dump lists them, so one copy is shared.
struct RankList {
  std::vector<int> members;  ///< by rank in the group; empty if the dump does not list them
  std::vector<int> sorted;
};

/// One rank's flight-recorder dump.
struct Dump {
  struct Group {
    std::string name;
    std::string description;
    std::string written_ranks;  ///< "[0, 1]", until Dumps::add() has set `ranks`
    const RankList* ranks = nullptr;
    bool configured = false;     ///< pg_config has it
    std::int64_t local_id = -1;  ///< its key in `status`, which only an entry reveals
  };
  struct Status {
    std::int64_t enqueued = 0;
    std::int64_t completed = 0;
  };
  struct Entry {
    JobCall call;  ///< `comm` indexes `groups`, and `origin` indexes `stacks`
    std::int64_t record = 0;
    std::int64_t collective = 0;  ///< sequence numbers within the group
    std::int64_t p2p = 0;
    std::int64_t created = 0;
    std::uint64_t received = 0;  ///< the elements of an all-to-all's outputs
    int own_rank = -1;           ///< in the group; a send or receive tells it
    bool started = false;        ///< recorded only with TORCH_NCCL_ENABLE_TIMING
    bool closes_batch = false;   ///< no call: it holds the state of the calls before it
  };

  std::string path;
  std::vector<Group> groups;
  std::map<std::int64_t, Status> status;
  std::vector<Entry> entries;
  std::vector<CallStack> written_stacks{{}};  ///< of Python frames, until Dumps::add() has set `stacks`
  std::vector<std::shared_ptr<const CallStack>> stacks;
  /// False if the ring buffer has wrapped, or completed entries were left out.
  bool from_start = true;
  /// It is of the recorder of PyTorch 2.15 and later, which does not show batches.
  bool by_hook = false;
  bool numbered_by_process = false;  ///< as torchcomms does it, and not by group
  std::int64_t last_completion = 0;  ///< when the latest call was seen to complete; 0 if it does not say
  std::int64_t timeout = 0;          ///< the longest of its calls', in nanoseconds
  std::uint64_t gloo_calls = 0;
  bool waits_in_gloo = false;
  int nccl_version = 0;
  std::uint64_t not_understood = 0;
};

/// "/src/train.py:38 in step"
inline std::string describe_frame(const Frame& frame) { return frame.place() + " in " + frame.function; }

/// Throws InputError with the cause if the data is no dump.
Dump read_dump(std::string path, const PlainData& data);

/// The numbers of a text such as "[0, 1]" or "trace_3", each capped at limits::kRanks. It stops
/// once there are more than that.
std::vector<int> numbers_in(std::string_view text);

/// The rank of each dump. A dump does not state it, so this goes by file names and groups.
/// Throws InputError if that fails.
std::vector<int> ranks_of_dumps(const std::vector<Dump>& dumps);

/// The runs that the dumps are of, the oldest first. Each has the latest dump of each of its ranks.
std::vector<std::map<int, Dump>> dumps_by_run(std::vector<Dump> dumps);

class Dumps {
 public:
  void add(Dump dump);
  /// A Trace for each run.
  std::vector<Trace> traces() &&;

 private:
  std::vector<Dump> dumps_;
  std::unordered_map<std::string, RankList> lists_;                             ///< by their text
  std::unordered_map<std::uint64_t, std::shared_ptr<const CallStack>> stacks_;  ///< by their hash
};

/// Leaves only calls in `entries`. A batch of sends and receives becomes a group with the state of its
/// closing entry. A batch of collectives has one sequence number.
/// It becomes one call, with their total size.
void resolve_batches(Dump& dump);

/// One member's entries in one process group.
struct Member {
  const Dump* dump = nullptr;
  std::vector<Dump::Entry*> collectives;
  std::vector<Dump::Entry*> transfers;  ///< sends and receives
  std::int64_t local_id = -1;

  /// Null if the member's dump does not show it.
  [[nodiscard]] const Dump::Entry* collective_numbered(std::int64_t number) const {
    const auto found = std::ranges::lower_bound(collectives, number, {}, &Dump::Entry::collective);
    return found != collectives.end() && (*found)->collective == number ? *found : nullptr;
  }
};

/// By rank; only those with a dump.
using Members = std::map<int, Member>;

/// Ring buffers wrap at different points, so what pairs entries is their sequence number. This gives kNoComm
/// to whatever would upset pairing by position, and notes in `job` which dumps are cut or lag behind.
/// `members` is by communicator.
void align_entries(std::map<int, Dump>& dumps, std::vector<Members>& members, CallTable& job);

/// Notes in `job` what a group's aligned collectives tell beyond their arguments: an all-to-all whose totals
/// do not add up, and Python frames that show where the ranks got out of step.
void note_group_clues(const JobComm& comm, const Members& members, CallTable& job);

}  // namespace scn::evidence
