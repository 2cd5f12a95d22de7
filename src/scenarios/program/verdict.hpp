#pragma once

#include <cstdint>

#include "scenarios/support/enum_names.hpp"

namespace scn {

/// What the rules predict, and what `expect` states.
enum class Verdict : std::uint8_t { ok, may_hang, hang, undefined, error };
constexpr auto enum_names(Verdict /*tag*/) {
  return spellings("ok", "may-hang", "hang", "undefined", "error");
}

/// How ranks map to threads and processes.
enum class Layout : std::uint8_t { threads, processes, single_thread };
constexpr auto enum_names(Layout /*tag*/) { return spellings("threads", "processes", "single-thread"); }

/// The parts of a run. Barriers separate them, except steps from drain.
enum class Phase : std::uint8_t { set_up, init, steps, drain, verify, teardown };
constexpr auto enum_names(Phase /*tag*/) {
  return spellings("set-up", "init", "steps", "drain", "verify", "teardown");
}

}  // namespace scn
