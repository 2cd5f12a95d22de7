#include "runtime/worker/monitor.hpp"

#include <poll.h>
#include <unistd.h>

#include "runtime/process/nccl_segments.hpp"

namespace scn {
namespace {

constexpr int kBusyMilliseconds = 4;
constexpr int kIdleMilliseconds = 20;

}  // namespace

void end_worker() {
  unlink_nccl_segments(getpid());
  _exit(0);
}

void Monitor::run(int socket) {
  pollfd entry{socket, POLLRDHUP, 0};
  while (poll(&entry, 1, mirror() ? kBusyMilliseconds : kIdleMilliseconds) <= 0) {
  }
  end_worker();
}

void Monitor::collect_marks() {
  for (;;) {
    std::unique_lock lock(mutex_);
    const std::vector<Device*> devices = devices_;
    lock.unlock();
    for (Device* const device : devices) device->collect_marks();
    poll(nullptr, 0, devices.empty() ? kIdleMilliseconds : kBusyMilliseconds);
  }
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

void Monitor::follow(int rank, Device& device, const SharedWord* marks) {
  const std::lock_guard lock(mutex_);
  marks_[rank] = marks;
  devices_.push_back(&device);
}

void Monitor::detach() {
  const std::lock_guard lock(mutex_);
  marks_.clear();
  devices_.clear();
}

}  // namespace scn
