#include "scenarios/program/gpu_room.hpp"

#include <algorithm>
#include <bit>

namespace scn {

int kernels_per_rank(const Program& program) {
  std::vector<int> comms(program.steps.size());
  for (const Comm& comm : program.comms) {
    for (const int member : comm.members()) comms[member] += comm.size() > 1 ? 1 : 0;
  }
  const auto streams = static_cast<int>(program.streams.size() * program.threads.size());
  return std::clamp(*std::ranges::max_element(comms), 1, streams);
}

int ctas_that_fit(int kernels, int multiprocessors) {
  // CTAs are placed in clusters, which leaves some multiprocessors unused.
  const int room = multiprocessors * 3 / 4;
  const auto each = static_cast<unsigned>(room / std::max(kernels - 1, 1));
  return std::min(static_cast<int>(std::bit_floor(each)), kMostCtas);
}

std::optional<int> cta_limit(int ranks, int kernels_per_rank, int multiprocessors) {
  // One low limit for most programs lets them use the same workers.
  constexpr int kAboveTwoRanks = 4;
  const int fit = ctas_that_fit(ranks * kernels_per_rank, multiprocessors);
  const int limit = std::clamp(fit, 1, ranks > 2 ? kAboveTwoRanks : kMostCtas);
  return limit < kMostCtas ? std::optional(limit) : std::nullopt;
}

}  // namespace scn
