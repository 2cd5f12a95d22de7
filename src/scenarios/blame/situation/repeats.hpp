#pragma once

#include <cstdint>
#include <span>
#include <vector>

// Finds the loops in a rank's calls, and compares two runs of calls. A call is a number here, and like calls
// have equal numbers.
namespace scn {

using CallKeys = std::span<const std::uint64_t>;

/// A stretch in which one step of `period` calls is made three times or more. It cannot be extended.
struct CallLoop {
  std::size_t start;
  std::size_t end;
  std::size_t period;

  [[nodiscard]] std::size_t steps() const { return (end - start) / period; }
};

/// Each has its shortest period. The time is linear in the number of calls, since periods are bounded.
std::vector<CallLoop> find_loops(CallKeys calls);

/// The ways in which a rank's calls can leave the expected ones.
enum class Slip : std::uint8_t { skipped_call, extra_call, changed_call, swapped_calls };

/// One way to account for calls that differ from the expected ones at their first.
struct Alignment {
  Slip slip;
  std::size_t calls;   ///< how many are skipped, extra, changed or moved
  std::size_t fitted;  ///< so many of the rank's calls are accounted for
  std::size_t alike;   ///< so many calls after the slip are as expected
  bool fits_all;       ///< no call contradicts it, as far as both runs go

  [[nodiscard]] bool confirmed() const { return alike > 0 || slip == Slip::swapped_calls; }
};

/// Every alignment with one slip. Those that account for most calls come first, and of them the smallest.
std::vector<Alignment> align(CallKeys calls, CallKeys expected);

/// align() compares no more calls than this.
inline constexpr std::size_t kMostCallsAligned = 512;

}  // namespace scn
