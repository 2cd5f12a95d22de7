#pragma once

#include <algorithm>

#include "runtime/worker/board.hpp"
#include "runtime/worker/messages.hpp"

// What the runner tells each site, its own included, and what it hears back. A site is one supervisor's
// workers.
namespace scn {

/// The workers that serve one job at one site, by slot.
using CrewSpec = std::map<int, WorkerSpec>;

/// A site's first message.
struct Introduction {
  Stack stack;
  std::vector<int> devices;  ///< those of the stack's GPUs that may be used
  Environment environment;
  std::map<std::string, std::string> inputs;
  std::vector<RankFault> faults;  ///< why there is no stack
};

struct Order {
  enum class Kind : std::uint8_t {
    start,
    watch,
    retire,  ///< the workers of the last job
    finish,  ///< retire every worker, standbys too
  };
  /// How much else may go on at the site during a job.
  enum class Company : std::uint8_t {
    any,
    idle,  ///< no worker starts or dies, which would disturb a timer
    none,  ///< no other worker holds the GPUs at all
  };
  Kind kind = Kind::watch;

  Job job;
  BoardShape shape;
  CrewSpec crew;
  Company company = Company::any;
  std::vector<CrewSpec> standbys;  ///< for the jobs that will need fresh workers next

  /// What has changed at all sites since the last watch.
  std::map<int, Arrivals> arrivals;
  std::map<CommId, UniqueId> ids;
};

struct Sighting {
  std::vector<RankProgress> ranks;
  std::map<CommId, UniqueId> ids;  ///< these three hold only what is new
  std::vector<RankFault> faults;
  std::vector<TimerSample> samples;
  bool busy = false;      ///< a worker is not done with the job
  bool starting = false;  ///< a worker has yet to open its GPUs
  bool ending = false;    ///< a worker of the job is crashing
  bool dying = false;     ///< a retired worker is not gone yet, and there is still hope
  bool worn = false;
  std::string log;    ///< in answer to `retire`
  std::string alarm;  ///< why the suite must stop
};

SCN_WIRE_FIELDS(Introduction, stack, devices, environment, inputs, faults)
SCN_WIRE_FIELDS(Order, kind, job, shape, crew, company, standbys, arrivals, ids)
SCN_WIRE_FIELDS(Sighting, ranks, ids, faults, samples, busy, starting, ending, dying, worn, log, alarm)

/// Whether the workers are alike but for seats, which a worker opens as it needs them, and queues.
inline bool interchangeable(WorkerSpec first, WorkerSpec second) {
  first.seats = second.seats = {};
  first.makes_world = second.makes_world = false;
  first.queues = second.queues = 0;
  return wire::encode(first) == wire::encode(second);
}

/// Whether the workers that both have a slot for are interchangeable.
inline bool compatible(const CrewSpec& first, const CrewSpec& second) {
  return std::all_of(first.begin(), first.end(), [&](const auto& entry) {
    return !second.contains(entry.first) || interchangeable(entry.second, second.at(entry.first));
  });
}

inline int queues_of(const CrewSpec& crew) { return crew.empty() ? 0 : crew.begin()->second.queues; }

}  // namespace scn
