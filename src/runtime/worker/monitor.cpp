#include "runtime/worker/monitor.hpp"

#include <poll.h>
#include <unistd.h>

#include "runtime/process/nccl_segments.hpp"

namespace scn {

void end_worker() {
  unlink_nccl_segments(getpid());
  _exit(0);
}

void Monitor::run(int socket) {
  constexpr int kBusyMilliseconds = 4;
  constexpr int kIdleMilliseconds = 20;
  pollfd entry{socket, POLLRDHUP, 0};
  while (poll(&entry, 1, mirror() ? kBusyMilliseconds : kIdleMilliseconds) <= 0) {
  }
  end_worker();
}

bool Monitor::mirror() {
  const std::lock_guard lock(mutex_);
  for (const auto& [rank, marks] : marks_) table_->mirror(rank, marks);
  return !marks_.empty();
}

void Monitor::attach(ProgressTable& table, const std::vector<RankDevice>& rank_devices) {
  const std::lock_guard lock(mutex_);
  table_ = &table;
  for (const RankDevice& device : rank_devices) marks_[device.rank] = nullptr;
}

void Monitor::follow(int rank, const SharedWord* marks) {
  const std::lock_guard lock(mutex_);
  marks_[rank] = marks;
}

void Monitor::detach() {
  const std::lock_guard lock(mutex_);
  marks_.clear();
}

}  // namespace scn
