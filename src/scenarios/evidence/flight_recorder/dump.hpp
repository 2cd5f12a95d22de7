#pragma once

#include <map>

#include "scenarios/evidence/calls/job.hpp"
#include "scenarios/evidence/flight_recorder/plain_data.hpp"

namespace scn::evidence {

/// One rank's flight-recorder dump.
struct Dump {
  struct Group {
    std::string name;
    std::string description;
    std::string ranks;           ///< as written: "[0, 1]"; empty if pg_config lacks the group
    std::int64_t local_id = -1;  ///< its key in `status`, which only an entry reveals
  };
  struct Status {
    std::int64_t enqueued = 0;
    std::int64_t completed = 0;
  };
  struct Entry {
    JobCall call;  ///< `comm` indexes `groups`, and `origin` indexes `frames`
    std::int64_t record = 0;
    std::int64_t collective = 0;  ///< sequence numbers within the group
    std::int64_t p2p = 0;
    std::int64_t created = 0;
    int own_rank = -1;          ///< in the group; a send or receive tells it
    bool started = false;       ///< recorded only with TORCH_NCCL_ENABLE_TIMING
    bool closes_batch = false;  ///< no call: it holds the state of the calls before it
  };

  std::string path;
  std::vector<Group> groups;
  std::map<std::int64_t, Status> status;
  std::vector<Entry> entries;
  std::vector<std::string> frames{""};  ///< "train.py:38 in step"
  /// False if the ring buffer has wrapped, or completed entries were left out.
  bool from_start = true;
  int nccl_version = 0;
  std::uint64_t not_understood = 0;
};

/// Throws InputError with the cause if the data is no dump.
Dump read_dump(std::string path, const PlainData& data);

/// The numbers of a text such as "[0, 1]" or "trace_3", each capped at limits::kRanks. It stops
/// once there are more than that.
std::vector<int> numbers_in(std::string_view text);

/// The latest dump of each rank. A dump does not state its rank, so this goes by file names and groups.
std::map<int, Dump> dumps_by_rank(std::vector<Dump> dumps);

/// The run that the dumps are of.
Trace trace_from_dumps(std::vector<Dump> dumps);

/// Leaves only calls in `entries`. A batch of sends and receives becomes a group with the state of its
/// closing entry; a batch of collectives, which has one sequence number, becomes one call with their total
/// size.
void resolve_batches(Dump& dump);

/// One member's entries in one process group.
struct Member {
  const Dump* dump = nullptr;
  std::vector<Dump::Entry*> collectives;
  std::vector<Dump::Entry*> transfers;  ///< sends and receives
  std::int64_t local_id = -1;
};

/// By rank; only those with a dump.
using Members = std::map<int, Member>;

/// Ring buffers wrap at different points, so what pairs entries is their sequence number. This gives kNoComm
/// to whatever would upset pairing by position, and notes in `job` which dumps are cut or lag behind.
/// `members` is by communicator.
void align_entries(std::map<int, Dump>& dumps, std::vector<Members>& members, Job& job);

}  // namespace scn::evidence
