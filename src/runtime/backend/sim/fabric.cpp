#include "runtime/backend/sim/fabric.hpp"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <climits>

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {

// std::atomic::wait works only within a process.
void Doorbell::ring() {
  ++rings_;
  if (sleepers_ != 0) ::syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void Doorbell::sleep_unless_rung_since(std::uint32_t seen) {
  ++sleepers_;
  ::syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, nullptr, nullptr, 0);
  --sleepers_;
}

Fabric::Fabric(const std::string& name, Membership membership, const std::atomic<bool>& cancelled) {
  const auto ranks = static_cast<std::size_t>(membership.ranks);
  const std::size_t rings = 2 * ranks * ranks;
  const std::size_t rings_at = rings * Ring::kSlots * Ring::kSlotBytes;
  const std::size_t members_at = rings_at + rings * sizeof(Ring);
  const std::size_t bytes = members_at + ranks * sizeof(Member);

  const Descriptor file = meet(name, membership, bytes, cancelled);
  struct stat status {};
  if (::fstat(file.number(), &status) != 0) fail_with_errno("fstat");
  identity_ = scramble(status.st_ino);
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, file.number(), 0);
  if (start == MAP_FAILED) fail_with_errno("mmap");
  mapping_ = {static_cast<std::byte*>(start), bytes};
  rings_ = {reinterpret_cast<Ring*>(&mapping_[rings_at]), rings};
  members_ = {reinterpret_cast<Member*>(&mapping_[members_at]), ranks};
}

Fabric::~Fabric() { ::munmap(mapping_.data(), mapping_.size()); }

Member& Fabric::member(int rank) const { return members_[rank]; }

Ring& Fabric::ring(Lane lane, int from, int to) const {
  const std::size_t pair = static_cast<std::size_t>(from) * members_.size() + static_cast<std::size_t>(to);
  return rings_[2 * pair + static_cast<std::size_t>(lane)];
}

std::byte* Fabric::slot(const Ring& ring, std::uint64_t position) const {
  const auto index = static_cast<std::size_t>(&ring - rings_.data());
  return &mapping_[(index * Ring::kSlots + position % Ring::kSlots) * Ring::kSlotBytes];
}

void Fabric::ring_every_bell() const {
  for (Member& each : members_) each.bell.ring();
}

}  // namespace scn::sim
