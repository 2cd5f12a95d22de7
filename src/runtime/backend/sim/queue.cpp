#include "runtime/backend/sim/queue.hpp"

#include <thread>

namespace scn::sim {
namespace {

constexpr std::size_t kLaunchQueueDepth = 1024;

}  // namespace

void Ticket::wait() const {
  if (queue) queue->wait_for(number);
}

Ticket Queue::push(Work work) {
  std::unique_lock lock(mutex_);
  if (!serving_) std::thread([self = shared_from_this()] { self->serve(); }).detach();
  serving_ = true;
  if (work.takes_room) ++room_taken_;
  pending_.push_back(std::move(work));
  Ticket ticket{shared_from_this(), ++pushed_};
  lock.unlock();
  work_arrived_.notify_one();
  return ticket;
}

Ticket Queue::tail() {
  const std::lock_guard lock(mutex_);
  return done_ == pushed_ ? Ticket{} : Ticket{shared_from_this(), pushed_};
}

void Queue::wait_for(std::uint64_t number) {
  std::unique_lock lock(mutex_);
  work_done_.wait(lock, [&] { return done_ >= number; });
}

void Queue::wait_for_room() {
  std::unique_lock lock(mutex_);
  work_done_.wait(lock, [&] { return room_taken_ < kLaunchQueueDepth; });
}

void Queue::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  work_arrived_.notify_one();
}

void Queue::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    work_arrived_.wait(lock, [&] { return closed_ || !pending_.empty(); });
    if (pending_.empty()) break;
    Work work = std::move(pending_.front());
    pending_.pop_front();
    lock.unlock();
    for (const Ticket& ticket : work.after) ticket.wait();
    if (work.run) work.run();
    const bool took_room = work.takes_room;
    work = {};  // lets go of its memory before anyone learns that it is done
    lock.lock();
    ++done_;
    if (took_room) --room_taken_;
    work_done_.notify_all();
  }
  serving_ = false;
}

}  // namespace scn::sim
