#include "runtime/backend/sim/communicator.hpp"

#include <unistd.h>

#include <algorithm>

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {
namespace {

[[noreturn]] void refuse_early_call() {
  refuse("invalid argument: the communicator's previous call is still in progress; poll it first");
}

}  // namespace

void Communicator::join(const std::string& name, Membership membership) {
  auto fabric = std::make_unique<Fabric>(name, membership, aborted_);
  const std::lock_guard lock(mutex_);
  membership_ = membership;
  fabric_ = std::move(fabric);
}

void Communicator::wait_for_peers(const std::function<bool()>& done) const {
  if (!wait_until(done)) fail("the communicator was aborted while the call waited for its peers");
}

void Communicator::set_aborted(bool aborted) {
  aborted_ = aborted;
  const std::lock_guard lock(mutex_);
  if (fabric_) fabric_->member(rank()).bell.ring();
}

void Communicator::stop_work() {
  set_aborted(true);
  last_launch().wait();
  set_aborted(false);
}

void Communicator::meet_for_window(std::span<std::byte> window) const {
  fabric_->member(rank()).window = window;
  fabric_->member(rank()).pid = ::getpid();
  const std::uint32_t windows = ++fabric_->member(rank()).windows;
  fabric_->ring_every_bell();
  for (int peer = 0; peer < ranks(); ++peer)
    wait_for_peers([&] { return fabric_->member(peer).windows >= windows; });
}

void Communicator::meet_for_signals() const {
  if (fabric_->member(rank()).signals.exchange(true)) return;
  fabric_->ring_every_bell();
  for (int peer = 0; peer < ranks(); ++peer)
    wait_for_peers([&] { return fabric_->member(peer).signals.load(); });
}

std::string Communicator::name_for_growth() const {
  return strformat("{} grown {}", fabric_->identity(), grows.load());
}

void Communicator::split(SplitChoice choice, Communicator& child) const {
  Member& own = fabric_->member(rank());
  const std::uint32_t round = own.splits + 1;
  own.choices.at(round % 2) = choice;
  own.splits = round;
  fabric_->ring_every_bell();

  Membership membership;
  for (int peer = 0; peer < ranks(); ++peer) {
    const Member& member = fabric_->member(peer);
    wait_for_peers([&] { return member.splits >= round; });
    const SplitChoice theirs = member.choices.at(round % 2);
    if (theirs.color != choice.color) continue;
    ++membership.ranks;
    if (std::pair(theirs.key, peer) < std::pair(choice.key, rank())) ++membership.rank;
  }
  if (choice.color >= 0)
    child.join(strformat("{} split {} {}", fabric_->identity(), round, choice.color), membership);
}

void Communicator::shrink(std::span<const int> excluded, Communicator& child) const {
  std::string name = strformat("{} without", fabric_->identity());
  Membership membership;
  for (int peer = 0; peer < ranks(); ++peer) {
    if (std::ranges::find(excluded, peer) != excluded.end()) {
      name += strformat(" {}", peer);
    } else {
      ++membership.ranks;
      if (peer < rank()) ++membership.rank;
    }
  }
  child.join(name, membership);
}

void Communicator::begin_job() {
  const std::lock_guard lock(mutex_);
  ++jobs_;
  unpolled_ = true;
}

void Communicator::end_job(const std::exception_ptr& error) {
  const std::lock_guard lock(mutex_);
  --jobs_;
  if (!error_) error_ = error;
  changed_.notify_all();
}

bool Communicator::poll() {
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
  if (jobs_ == 0) unpolled_ = false;
  return jobs_ == 0;
}

// NCCL lets an unpolled call through if the work happens to have ended. Sim never relies on that luck.
void Communicator::require_usable() {
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(error_);
  if (unpolled_) refuse_early_call();
  if (finalized_) refuse("invalid argument: the communicator has been finalized");
  if (!fabric_) refuse("invalid argument: the communicator is not initialised");
}

void Communicator::require_no_job() {
  const std::lock_guard lock(mutex_);
  if (jobs_ != 0) refuse_early_call();
}

void Communicator::mark_finalized() {
  const std::lock_guard lock(mutex_);
  finalized_ = true;
}

Ticket Communicator::last_launch() {
  const std::lock_guard lock(mutex_);
  return last_launch_;
}

void Communicator::set_last_launch(Ticket launch) {
  const std::lock_guard lock(mutex_);
  last_launch_ = std::move(launch);
}

std::shared_ptr<void> Communicator::hold_for_graph(const std::shared_ptr<Communicator>& comm) {
  const auto count = [comm](int change) {
    const std::lock_guard lock(comm->mutex_);
    comm->graphs_ += change;
    comm->changed_.notify_all();
  };
  count(1);
  return {nullptr, [count](void* /*unused*/) { count(-1); }};
}

void Communicator::wait_for_job() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return jobs_ == 0; });
}

void Communicator::wait_for_graphs_and_launches() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return graphs_ == 0; });
  lock.unlock();
  last_launch().wait();
}

}  // namespace scn::sim
