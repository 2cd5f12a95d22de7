#pragma once

#include "runtime/supervisor/orders.hpp"
#include "runtime/supervisor/runner.hpp"

namespace scn {

/// Where one rank runs.
struct Post {
  int site = 0;  ///< kElsewhere for a rank that joins through NCCL_COMM_ID
  int slot = 0;  ///< its worker at that site
  int gpu = 0;   ///< as that worker numbers them
  /// The same for all ranks on one physical GPU, whichever site they belong to.
  int physical = 0;
  auto operator<=>(const Post&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it

  static constexpr int kElsewhere = -1;
};

struct Placement {
  std::vector<Post> posts;      ///< by rank
  std::vector<CrewSpec> crews;  ///< by site
  Deployment deployment;
  bool shares_gpus = false;
  Environment settings;  ///< made by the tool, so that ranks can share a GPU
  /// The hardware queues that a live worker must have; 0 if that is not the tool's to choose.
  int queues = 0;

  /// A new worker gets `for_new_workers`, which later cases may need.
  void choose_queues(int needed, int for_new_workers);
};

/// Spreads ranks evenly over the sites, and each site's over its GPUs.
class Placer {
 public:
  Placer(const RunOptions& options, const std::vector<Introduction>& sites);

  /// --ranks; or a rank per GPU and at least one per site; or 4 on a single GPU.
  [[nodiscard]] int suite_ranks() const { return suite_ranks_; }
  /// Of the host that has the fewest.
  [[nodiscard]] std::pair<std::string, int> fewest_gpus() const;
  [[nodiscard]] const std::vector<int>& devices_of(int site) const { return devices_.at(site); }

  /// `environment` is the case's own. `devices` replaces the first site's.
  [[nodiscard]] Placement place(int ranks, Layout layout, Environment environment,
                                const std::vector<int>& devices = {}) const;

 private:
  [[nodiscard]] std::string identity(int site, int gpu) const;
  [[nodiscard]] std::vector<Post> posts(int ranks, Layout layout, const std::vector<int>& devices) const;
  void share_gpus(Placement& placement, const Environment& environment, bool& library_per_rank) const;

  const RunOptions& options_;
  const std::vector<Introduction>& sites_;
  std::vector<std::vector<int>> devices_;  ///< by site
  bool one_host_ = true;
  bool elastic_ = false;  ///< sim has more GPUs whenever a case has more ranks
  int suite_ranks_ = 0;
};

/// The first NCCL that lets ranks of one host share a GPU.
inline constexpr int kNcclSharesGpus = 23000;

}  // namespace scn
