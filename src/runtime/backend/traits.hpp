#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "runtime/backend/stack.hpp"
#include "scenarios/program/program.hpp"
#include "scenarios/program/rule.hpp"

namespace scn {

/// A setting that gets round a kind of platform fault, for triage to try.
struct TriageSwitch {
  std::string_view variable;
  std::string_view value;
  std::string_view usual_cause;
  /// The variables of the narrower switches whose features this one turns off too. They come before it.
  std::array<std::string_view, 3> includes{};
  bool needs_nodes = false;  ///< it changes nothing within one node
};

/// What the supervisor and the reports know of a backend without loading it.
struct BackendTraits {
  enum class Sharing : std::uint8_t {
    never,
    freely,
    by_settings,            ///< from NCCL 2.30
    by_settings_or_copies,  ///< and before that with a copy of the library for each rank
  };

  std::string_view library;   ///< "NCCL"
  std::string_view runtime;   ///< "CUDA"
  std::string_view untested;  ///< says on what hardware it has not run; empty if it has
  std::size_t id_bytes = 128;
  std::vector<std::string_view> variable_prefixes;
  Sharing sharing = Sharing::never;
  bool joins_by_comm_id = true;          ///< NCCL_COMM_ID gives every process the same id
  bool one_worker_to_a_gpu = false;      ///< a second process with communicators there may fail
  std::optional<int> stops_comms_since;  ///< the first version on which Device::comm_stop() works
  bool writes_nccl_log = false;
  std::string_view gpu_taken;    ///< the runtime's words for a GPU that another process holds alone
  std::string_view health_tool;  ///< where to look when a node fails
  std::span<const TriageSwitch> switches;
  /// The model's rules by which a certain hang is as certain here. Empty if all of them hold.
  std::vector<Rule> rules_that_hold;
  /// Why the program cannot run on that version of the library; empty if it can.
  std::string (*lacks)(const Program& program, int version) = nullptr;
};

const BackendTraits& traits_of(BackendKind backend);

/// How many GPUs a value of CUDA_VISIBLE_DEVICES names, by their numbers or UUIDs.
int count_listed_gpus(std::string_view visible_devices);

/// Empty if the version that was found is new enough.
std::string too_old(int needed, int found);

}  // namespace scn
