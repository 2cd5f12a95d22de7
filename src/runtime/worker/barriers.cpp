#include "runtime/worker/barriers.hpp"

#include <boost/thread/barrier.hpp>

namespace scn {

void leave_if_cancelled(const ProgressTable& table) {
  if (table.cancelled()) throw boost::thread_interrupted();
}

struct RankBarriers::Barriers {
  explicit Barriers(unsigned threads)
      : by_kind{boost::barrier(threads), boost::barrier(threads), boost::barrier(threads)} {}
  std::array<boost::barrier, 3> by_kind;  ///< those that all ranks meet at
};

RankBarriers::RankBarriers(ProgressTable& table, const Assignment& assignment, const Program& program)
    : table_(table),
      program_(program),
      barriers_of_some_(program.any_step(is_barrier_of_some) ? Matching(program, is_barrier_of_some)
                                                             : Matching()),
      ranks_to_poll_(
          assignment.joins || std::ssize(assignment.rank_devices) == program.ranks() ? 0 : program.ranks()),
      barriers_(std::make_unique<Barriers>(static_cast<unsigned>(assignment.rank_devices.size()))) {}

RankBarriers::~RankBarriers() = default;

void RankBarriers::meet(int rank, BarrierKind kind) {
  const std::uint32_t times = table_.arrive(rank, kind);
  barriers_->by_kind.at(static_cast<std::size_t>(kind)).wait();
  for (int other = 0; other < ranks_to_poll_; ++other) {
    await(table_, [&] { return table_.has_arrived(other, kind, times); });
  }
}

void RankBarriers::meet_members(int rank, StepIndex step) {
  table_.arrive_at_barrier_of_some(rank, step);
  const Sequence sequence{program_.steps_of(rank)[step].comm, Sequence::Kind::barrier};
  for (const int member : sequence.partners(program_)) {
    const StepIndex theirs = barriers_of_some_.partner(rank, step, sequence, member);
    await(table_, [&] {
      return theirs != kNoStep && table_.has_arrived(member, BarrierKind::barrier_of_some, theirs + 1);
    });
  }
}

void RankBarriers::meet_locally() {
  barriers_->by_kind.at(static_cast<std::size_t>(BarrierKind::warm_up)).wait();
}

UniqueId RankBarriers::await_id(CommId comm) const {
  std::optional<UniqueId> id;
  await(table_, [&] { return (id = table_.unique_id(comm)).has_value(); });
  return *id;
}

}  // namespace scn
