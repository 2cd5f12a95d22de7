#pragma once

#include "runtime/supervisor/options.hpp"
#include "runtime/supervisor/pool/protocol.hpp"
#include "scenarios/blame/scenario.hpp"
#include "scenarios/language/scenario.hpp"
#include "scenarios/program/gpu_sharing.hpp"

namespace scn {

/// Where one rank runs: in which worker pool, in which worker of that pool, and on which GPU.
struct RankPlacement {
  int pool = 0;  ///< kElsewhere for a rank that joins through NCCL_COMM_ID
  int slot = 0;  ///< numbers the rank's worker within the pool
  int gpu = 0;   ///< as that worker numbers them
  /// The same for all ranks on one physical GPU, whichever pool they belong to.
  int physical = 0;
  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
  auto operator<=>(const RankPlacement&) const = default;

  static constexpr int kElsewhere = -1;
};

/// Where every rank of one case runs, and the workers that it takes.
struct Placement {
  std::vector<RankPlacement> ranks;  ///< by rank
  std::vector<WorkerSpecs> workers;  ///< by pool
  Deployment deployment;
  bool shares_gpus = false;
  Environment settings;  ///< made by the tool, so that ranks can share a GPU
  Queues queues;         ///< that a live worker must have
  /// The most that the workers can have; 0 if no ranks share a context, so that the default is enough.
  int queue_limit = 0;
  /// Why the ranks' work may not fit on the GPU that they share. Empty if it does.
  std::string overload;

  /// A live worker is reused if it has what the case `needs`. A new one gets what later cases need too.
  void choose_queues(Queues needs, Queues needs_later);
};

/// What a case asks of the Placer.
struct PlacementRequest {
  int ranks = 0;
  Layout layout = Layout::threads;
  Environment environment;                       ///< the case's own
  int kernels_per_rank = 1;                      ///< as kernels_per_rank() counts them
  std::vector<int> devices;                      ///< if not empty, these replace the first pool's
  std::map<int, Environment> rank_environments;  ///< for ranks that have a process each
};

/// Spreads ranks over the pools in proportion to their GPUs, and each pool's ranks over its GPUs.
class Placer {
 public:
  Placer(const RunOptions& options, const std::vector<PoolInfo>& pools);

  /// The value of --ranks. Without that flag: a rank per GPU and at least one per pool, or 4 on a single GPU.
  [[nodiscard]] int suite_ranks() const { return suite_ranks_; }
  /// The host that has the fewest GPUs, and their number.
  [[nodiscard]] std::pair<std::string, int> fewest_gpus() const;
  [[nodiscard]] const std::vector<int>& devices_of(int pool) const { return devices_.at(pool); }

  /// A warning if a pool is bound to fewer CPU cores than it has ranks; otherwise empty.
  [[nodiscard]] std::string lack_of_cores() const;

  [[nodiscard]] Placement place(PlacementRequest request) const;

 private:
  [[nodiscard]] std::string identity(int pool, int gpu) const;
  [[nodiscard]] std::vector<RankPlacement> place_ranks(int ranks, Layout layout,
                                                       const std::vector<int>& devices) const;
  [[nodiscard]] int pool_of(int rank, int ranks) const;
  [[nodiscard]] std::optional<int> given(const char* variable, const Environment& environment) const;
  void make_room_for_kernels(Placement& placement, const PlacementRequest& request) const;
  void share_gpus(Placement& placement, const PlacementRequest& request, bool& library_per_rank) const;

  const RunOptions& options_;
  const std::vector<PoolInfo>& pools_;
  std::vector<std::vector<int>> devices_;  ///< by pool
  std::vector<int> pool_of_gpu_;           ///< an entry for each of the pools' GPUs, in order
  bool one_host_ = true;
  bool joiners_see_same_gpus_ = false;  ///< the processes that join by NCCL_COMM_ID use this one's GPUs
  bool elastic_ = false;                ///< sim has more GPUs whenever a case has more ranks
  int suite_ranks_ = 0;
};

// CUDA hands a context's hardware queues to the streams that have work pending. With none left, a stream
// waits for another, which is a deadlock if that one is another rank's. More queues make a worker slower to
// start, to make communicators and to die, so they are asked for only where a case needs them.

/// The most queues that the ranks of one context can keep busy, with NCCL's own streams.
Queues queues_needed(const Program& program, const Deployment& deployment);

/// The fewest that meet the need, as far as CUDA has them: 8, 16 or 32, and for copies also 4.
Queues queues_for(Queues needs);

/// The variables that give a child process these queues. The user's own number of copy queues stays.
Environment queue_settings(Queues queues);

/// Why a case must be skipped.
struct Skip {
  Obstacle obstacle = Obstacle::none;  ///< none if it can run
  std::string reason;
};

/// What the stack or the layout lacks, by the case's directives alone. Empty if nothing.
std::string unmet_requirement(const Case& the_case, const Placement& placement, const RunOptions& options);

/// Goes by the program's calls and their buffers.
Skip unfit_program(const Case& the_case, const Program& program, const Placement& placement,
                   const RunOptions& options, const std::vector<PoolInfo>& pools);

/// Throws InputError for what processes that meet only through NCCL_COMM_ID cannot do.
void require_joinable(const Case& the_case, const Program& program, const RunOptions& options);

}  // namespace scn
