#pragma once

#include <algorithm>

#include "runtime/worker/messages.hpp"
#include "runtime/worker/progress_table.hpp"

// The messages between the runner and the worker pools.
// A pool is the worker processes of one supervisor. Only a run under MPI has several pools.
// The runner sends each pool a PoolRequest, and gets a ProgressSnapshot back.
namespace scn {

/// The workers that serve one assignment at one pool, by slot.
using WorkerSpecs = std::map<int, WorkerSpec>;

/// A pool's first message: what it found on its host.
struct PoolInfo {
  Stack stack;
  std::vector<int> devices;  ///< those of the stack's GPUs that may be used
  Environment environment;
  std::map<std::string, std::string> inputs;
  std::vector<RankFault> faults;  ///< why there is no stack
  int cores = 0;                  ///< the CPU cores that its workers may run on; 0 if unknown
};

struct PoolRequest {
  enum class Kind : std::uint8_t {
    start,   ///< begin the assignment
    watch,   ///< report on the assignment that is running
    cancel,  ///< give that assignment up, and keep its workers
    retire,  ///< end the workers of the last assignment
    finish,  ///< end every worker, standbys too
  };
  /// How much else may go on in the pool during an assignment.
  enum class Exclusivity : std::uint8_t {
    shared,
    quiet,      ///< no worker starts or exits, which would disturb a timer
    exclusive,  ///< no other worker holds the GPUs at all
  };
  Kind kind = Kind::watch;

  Assignment assignment;
  TableShape shape;
  WorkerSpecs workers;
  Exclusivity exclusivity = Exclusivity::shared;
  std::vector<WorkerSpecs> standbys;  ///< for the cases that will need fresh workers next

  /// The barrier arrivals and unique ids that are new since the last watch, from all pools.
  std::map<int, Arrivals> arrivals;
  std::map<CommId, UniqueId> ids;
};

/// What a pool sees of its workers at one moment.
struct ProgressSnapshot {
  std::vector<RankProgress> ranks;
  std::map<CommId, UniqueId> ids;  ///< this and the next two hold only what is new
  std::vector<RankFault> faults;
  std::vector<TimerSample> samples;
  bool busy = false;              ///< a worker is not done with the assignment
  bool starting = false;          ///< a worker has yet to open its GPUs
  bool ending = false;            ///< a worker of the assignment is crashing
  bool dying = false;             ///< a killed worker has not exited yet, and its deadline has not passed
  bool unkillable = false;        ///< that deadline has passed
  bool standby_starting = false;  ///< a standby has yet to open its GPUs
  bool needs_replacing = false;   ///< a worker should take no further assignment
  std::string log;                ///< the workers' last output, in answer to `cancel` or `retire`
  std::string alarm;              ///< why the suite must stop
};

SCN_WIRE_FIELDS(PoolInfo, stack, devices, environment, inputs, faults, cores)
SCN_WIRE_FIELDS(PoolRequest, kind, assignment, shape, workers, exclusivity, standbys, arrivals, ids)
SCN_WIRE_FIELDS(ProgressSnapshot, ranks, ids, faults, samples, busy, starting, ending, dying, unkillable,
                standby_starting, needs_replacing, log, alarm)

/// Whether one worker can stand in for the other. Their GPUs do not count, since a worker opens them as it
/// needs them. The caller compares their hardware queues.
inline bool interchangeable(WorkerSpec first, WorkerSpec second) {
  first.rank_devices = second.rank_devices = {};
  first.makes_world = second.makes_world = false;
  first.queues = second.queues = {};
  return wire::encode(first) == wire::encode(second);
}

/// Whether the workers that both have a slot for are interchangeable.
inline bool compatible(const WorkerSpecs& first, const WorkerSpecs& second) {
  return std::ranges::all_of(first, [&](const auto& entry) {
    return !second.contains(entry.first) || interchangeable(entry.second, second.at(entry.first));
  });
}

inline Queues queues_of(const WorkerSpecs& workers) {
  return workers.empty() ? Queues() : workers.begin()->second.queues;
}

}  // namespace scn
