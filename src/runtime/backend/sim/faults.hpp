#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <string_view>

#include "scenarios/support/enum_names.hpp"
#include "scenarios/support/units.hpp"

// Faults that tests and users plant through NCCL_SCENARIOS_SIM_FAULT. docs/sim.md gives the syntax.
namespace scn::sim {

enum class FaultKind : std::uint8_t {
  segfault,
  hang,
  stop,
  error,
  out_of_memory,
  log_flood,
  delay,
  corrupt,
  slow,
  stall,
  version,
  memory,
  gpus
};
constexpr auto enum_names(FaultKind /*tag*/) {
  return spellings("segfault", "hang", "stop", "error", "out_of_memory", "log_flood", "delay", "corrupt",
                   "slow", "stall", "version", "memory", "gpus");
}

/// Who is calling what. Outside a rank, `rank` and `gpu` are -1.
struct CallSite {
  std::string_view call;
  int rank = -1;
  int gpu = -1;
};

/// What goes wrong in one transfer on the GPU.
struct TransferFault {
  std::optional<std::uint64_t> corrupt_index;
  Duration delay{};
  bool stalls = false;
};

class Faults {
 public:
  /// `chosen_version` is the NCCL that --nccl names, or 0. Throws InputError.
  explicit Faults(std::string_view specification, int chosen_version = 0);

  /// The version that sim pretends to be.
  [[nodiscard]] int nccl_version() const { return nccl_version_; }

  void strike_call(const CallSite& site);
  TransferFault strike_transfer(const CallSite& site);
  /// The number given to `version`, `memory` or `gpus`.
  [[nodiscard]] std::int64_t pretended(FaultKind kind, std::int64_t otherwise) const;

 private:
  struct Fault {
    FaultKind kind = FaultKind::error;
    std::string call = "transfer";
    std::optional<int> rank;
    std::optional<int> gpu;
    std::int64_t amount = 0;
    std::atomic<std::int64_t> spared = 0;
    std::atomic<int> ranks_to_open = 0;  ///< in this process, before it strikes
    std::string once;
    std::string message;
    int since_nccl = 0;
    bool disarmed = false;

    void set(std::string_view key, std::string_view value);
    bool strikes(const CallSite& site);
  };

  std::list<Fault> faults_;
  int nccl_version_ = 0;
};

}  // namespace scn::sim
