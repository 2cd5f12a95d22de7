#pragma once

#include "runtime/supervisor/pool/worker_pool.hpp"

namespace scn {

/// Drives this process's own worker pool, and under MPI those of the other supervisors, as if they were one.
class WorkerPools {
 public:
  /// Throws Unavailable if a pool has no usable GPU or NCCL. Throws InputError for a wrong flag, or if the
  /// pools differ in their scenarios, settings or NCCL version.
  explicit WorkerPools(const RunOptions& options);
  /// One more pool on a host whose stack is `known`, for the GPUs that the options name.
  WorkerPools(const RunOptions& options, PoolInfo known);

  [[nodiscard]] const std::vector<PoolInfo>& infos() const { return infos_; }
  [[nodiscard]] std::vector<int> own_pids() const { return own_.pids(); }

  /// Takes a request for each pool, or one for all, and returns their snapshots merged. A pool that does not
  /// answer raises the alarm.
  ProgressSnapshot command(const std::vector<PoolRequest>& requests);

  /// Why the suite must stop, once any pool has said so.
  [[nodiscard]] const std::string& alarm() const { return alarm_; }
  [[nodiscard]] bool has_unkillable_worker() const { return has_unkillable_worker_; }

 private:
  [[nodiscard]] std::string name_of_pool(std::size_t pool) const;
  std::string receive(std::size_t pool, Duration timeout);
  void require_usable(std::size_t pool) const;
  void require_agreement(std::size_t pool) const;

  const RunOptions& options_;
  WorkerPool own_;
  std::vector<PoolInfo> infos_;
  std::set<std::size_t> lost_;
  std::string alarm_;
  bool has_unkillable_worker_ = false;
};

/// Handles the requests of a cluster's first supervisor until it leaves. Every other supervisor runs this.
void serve(const RunOptions& options);

}  // namespace scn
