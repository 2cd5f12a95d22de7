#pragma once

#include "runtime/supervisor/options.hpp"
#include "runtime/supervisor/pool/protocol.hpp"
#include "scenarios/language/scenario.hpp"
#include "scenarios/model/model.hpp"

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
  /// The hardware queues that a live worker must have; 0 if that is not the tool's to choose.
  int queues = 0;

  /// A live worker is reused if it has `needed` queues. A new one gets `for_new_workers`, which later cases
  /// may need.
  void choose_queues(int needed, int for_new_workers);
};

/// Spreads ranks evenly over the pools, and each pool's over its GPUs.
class Placer {
 public:
  Placer(const RunOptions& options, const std::vector<PoolInfo>& pools);

  /// The value of --ranks. Without that flag: a rank per GPU and at least one per pool, or 4 on a single GPU.
  [[nodiscard]] int suite_ranks() const { return suite_ranks_; }
  /// The host that has the fewest GPUs, and their number.
  [[nodiscard]] std::pair<std::string, int> fewest_gpus() const;
  [[nodiscard]] const std::vector<int>& devices_of(int pool) const { return devices_.at(pool); }

  /// `environment` is the case's own. `devices` replaces the first pool's.
  [[nodiscard]] Placement place(int ranks, Layout layout, Environment environment,
                                const std::vector<int>& devices = {}) const;

 private:
  [[nodiscard]] std::string identity(int pool, int gpu) const;
  [[nodiscard]] std::vector<RankPlacement> place_ranks(int ranks, Layout layout,
                                                       const std::vector<int>& devices) const;
  void share_gpus(Placement& placement, const Environment& environment, bool& library_per_rank) const;

  const RunOptions& options_;
  const std::vector<PoolInfo>& pools_;
  std::vector<std::vector<int>> devices_;  ///< by pool
  bool one_host_ = true;
  bool elastic_ = false;  ///< sim has more GPUs whenever a case has more ranks
  int suite_ranks_ = 0;
};

/// The first NCCL that lets ranks of one host share a GPU.
inline constexpr int kNcclSharesGpus = 23000;

// CUDA hands a context's hardware queues to the streams that have work pending. With none left, a stream
// waits for another, which is a deadlock if that one is another rank's. More queues make a worker slower to
// start, to make communicators and to die, so they are asked for only where a case needs them.

inline constexpr int kMostQueues = 32;

/// 8, 16 or 32: enough for every stream that the ranks of one context use, NCCL's own included.
int queues_needed(const Program& program, const Deployment& deployment);

// The next two functions say why a case must be skipped. They return an empty string if it can run.

/// Goes by the case's directives alone.
std::string unmet_requirement(const Case& the_case, const Placement& placement, const RunOptions& options);

/// Goes by the program's calls and their buffers.
std::string unfit_program(const Case& the_case, const Program& program, const Placement& placement,
                          const RunOptions& options, const std::vector<PoolInfo>& pools);

/// Throws InputError for what processes that meet only through NCCL_COMM_ID cannot do.
void require_joinable(const Case& the_case, const Program& program, const RunOptions& options);

}  // namespace scn
