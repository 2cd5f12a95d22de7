#include "runtime/worker/scheduler.hpp"

#include <boost/thread/barrier.hpp>

namespace scn {

struct Scheduler::Barriers {
  explicit Barriers(unsigned threads)
      : by_meeting{boost::barrier(threads), boost::barrier(threads), boost::barrier(threads)} {}
  std::array<boost::barrier, kMeetings> by_meeting;
};

Scheduler::Scheduler(Board& board, const Job& job)
    : board_(board),
      ranks_to_poll_(job.joins || std::ssize(job.seats) == job.ranks ? 0 : job.ranks),
      barriers_(std::make_unique<Barriers>(static_cast<unsigned>(job.seats.size()))) {}

Scheduler::~Scheduler() = default;

void Scheduler::meet(int rank, Meeting meeting) {
  const std::uint32_t times = board_.arrive(rank, meeting);
  barriers_->by_meeting.at(static_cast<std::size_t>(meeting)).wait();
  for (int other = 0; other < ranks_to_poll_; ++other) {
    await([&] { return board_.has_arrived(other, meeting, times); });
  }
}

void Scheduler::meet_locally() {
  barriers_->by_meeting.at(static_cast<std::size_t>(Meeting::warm_up)).wait();
}

UniqueId Scheduler::await_id(CommId comm) const {
  std::optional<UniqueId> id;
  await([&] { return (id = board_.unique_id(comm)).has_value(); });
  return *id;
}

}  // namespace scn
