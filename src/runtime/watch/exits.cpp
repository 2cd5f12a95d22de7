#include "runtime/watch/exits.hpp"

#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <fstream>

#include "runtime/watch/processes.hpp"

namespace scn::watch {
namespace {

using namespace std::chrono_literals;

std::uint64_t read_memory_kills() {
  std::ifstream counters("/proc/vmstat");
  std::string name;
  for (std::uint64_t value = 0; counters >> name >> value;) {
    if (name == "oom_kill") return value;
  }
  return 0;
}

}  // namespace

ExitWatch::ExitWatch(int pid) : pid_(pid) {
  constexpr long kPidfdOpen = 434;
  process_ = Descriptor(static_cast<int>(syscall(kPidfdOpen, pid, 0)));
}

std::optional<int> ExitWatch::status() const {
  if (const int failure = exit_status_of(pid_); failure != 0) return failure;
  constexpr std::uint64_t kExit = 8;  // PIDFD_INFO_EXIT
  struct Info {                       // pidfd_info
    std::uint64_t mask = kExit;
    std::array<std::uint32_t, 13> others{};
    int exit_code = 0;
  } info;
  const bool is_known =
      ioctl(process_.number(), _IOWR(0xFF, 11, Info), &info) == 0 && (info.mask & kExit) != 0;
  return is_known ? std::optional(info.exit_code) : std::nullopt;
}

MemoryKills::MemoryKills() : total_(read_memory_kills()) {}

void MemoryKills::count() {
  counted_ = std::chrono::steady_clock::now();
  if (counted_ > last_kill_ + 3s) unclaimed_ = 0;
  const std::uint64_t total = read_memory_kills();
  if (total <= total_) return;
  unclaimed_ += total - std::exchange(total_, total);
  last_kill_ = counted_;
}

void MemoryKills::follow() {
  if (std::chrono::steady_clock::now() >= counted_ + 1s) count();
}

bool MemoryKills::claim() {
  count();
  return unclaimed_ > 0 && unclaimed_-- > 0;
}

}  // namespace scn::watch
