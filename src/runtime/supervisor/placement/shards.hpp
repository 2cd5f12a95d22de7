#pragma once

#include <span>
#include <vector>

namespace scn {

/// What plan_shards() needs to know of a case.
struct CaseSize {
  int ranks = 0;
  bool needs_machine = false;   ///< it is timed or very large, so that nothing may run beside it
  bool may_end_worker = false;  ///< it may hang or fail, which takes longer than a clean run
};

/// Some of a node's GPUs, and the cases that run on them one after another.
struct Shard {
  std::vector<int> devices;
  std::vector<std::size_t> cases;  ///< indexes into the selection, in order
};

struct ShardPlan {
  std::vector<std::size_t> alone;  ///< the cases that run first, one at a time, on the suite's own GPUs
  /// Waves run one after another. The shards of a wave have no GPU in common, and run side by side.
  std::vector<std::vector<Shard>> waves;
};

/// Spreads the cases that need at most half of the `devices` over all of them. The same cases always get the
/// same GPUs, so that two reports can be compared.
ShardPlan plan_shards(std::span<const CaseSize> cases, const std::vector<int>& devices);

}  // namespace scn
