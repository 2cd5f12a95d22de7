#include "runtime/worker/monitor.hpp"

#include <poll.h>
#include <unistd.h>

#include <fstream>

namespace scn {

void end_worker() {
  // NCCL unlinks a segment only once its peer has attached, which a hang may have prevented.
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const std::size_t path = line.find("/dev/shm/nccl-");
    if (path != std::string::npos && !line.ends_with("(deleted)")) unlink(line.c_str() + path);
  }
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
