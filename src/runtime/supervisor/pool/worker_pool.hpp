#pragma once

#include <list>
#include <set>

#include "runtime/supervisor/options.hpp"
#include "runtime/supervisor/pool/protocol.hpp"
#include "runtime/supervisor/pool/worker_process.hpp"

namespace scn {

/// The worker processes of one supervisor: the active ones, the standbys that were started ahead of need, and
/// those that have been killed and have not exited yet. The pool handles requests and reports what it sees.
/// It decides nothing.
class WorkerPool {
 public:
  explicit WorkerPool(const RunOptions& options);
  ~WorkerPool();

  /// Asks a short-lived worker what the stack is.
  PoolInfo describe();
  /// Never waits for a worker: it returns within a few milliseconds.
  ProgressSnapshot handle(const PoolRequest& request);
  [[nodiscard]] std::vector<int> pids() const;

 private:
  /// The workers that run one assignment together, and share a progress table.
  struct WorkerSet {
    Descriptor table;
    WorkerSpecs spec;
    std::map<int, std::unique_ptr<WorkerProcess>> workers;

    void start(const WorkerSpecs& wanted);
    [[nodiscard]] bool ready() const;
    [[nodiscard]] bool failed() const;
    [[nodiscard]] bool starting() const { return !ready() && !failed(); }
  };

  [[nodiscard]] WorkerSpecs localised(WorkerSpecs workers) const;
  void start(const PoolRequest& request);
  void begin_when_undisturbed();
  void start_standbys();
  void relay(const PoolRequest& request);
  void wait_for_messages() const;
  void update();
  void observe(ProgressSnapshot& snapshot);
  void collect(WorkerProcess& worker, const std::vector<RankDevice>& rank_devices,
               ProgressSnapshot& snapshot);
  void retire(WorkerSet& workers);
  [[nodiscard]] std::string alarm() const;

  const RunOptions& options_;
  std::string host_;
  WorkerSet active_;
  std::list<WorkerSet> standbys_;
  std::vector<WorkerSpecs> standbys_to_start_;
  std::list<std::unique_ptr<WorkerProcess>> dying_;

  std::optional<PoolRequest> assigned_;
  Clock::time_point requested_;
  std::optional<ProgressTable> table_;  ///< once the assignment has begun
  std::set<CommId> known_ids_;
};

/// How long NCCL and CUDA may take to start or connect, without any sign of progress.
Duration start_up_limit(const RunOptions& options);

/// The GPUs that sim is asked for.
int sim_gpus(const RunOptions& options);

}  // namespace scn
