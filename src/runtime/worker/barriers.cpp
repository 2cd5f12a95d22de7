#include "runtime/worker/barriers.hpp"

#include <boost/thread/barrier.hpp>

namespace scn {

struct RankBarriers::Barriers {
  explicit Barriers(unsigned threads)
      : by_kind{boost::barrier(threads), boost::barrier(threads), boost::barrier(threads)} {}
  std::array<boost::barrier, kBarrierKinds> by_kind;
};

RankBarriers::RankBarriers(ProgressTable& table, const Assignment& assignment, int ranks)
    : table_(table),
      ranks_to_poll_(assignment.joins || std::ssize(assignment.rank_devices) == ranks ? 0 : ranks),
      barriers_(std::make_unique<Barriers>(static_cast<unsigned>(assignment.rank_devices.size()))) {}

RankBarriers::~RankBarriers() = default;

void RankBarriers::meet(int rank, BarrierKind kind) {
  const std::uint32_t times = table_.arrive(rank, kind);
  barriers_->by_kind.at(static_cast<std::size_t>(kind)).wait();
  for (int other = 0; other < ranks_to_poll_; ++other) {
    await([&] { return table_.has_arrived(other, kind, times); });
  }
}

void RankBarriers::meet_locally() {
  barriers_->by_kind.at(static_cast<std::size_t>(BarrierKind::warm_up)).wait();
}

UniqueId RankBarriers::await_id(CommId comm) const {
  std::optional<UniqueId> id;
  await([&] { return (id = table_.unique_id(comm)).has_value(); });
  return *id;
}

}  // namespace scn
