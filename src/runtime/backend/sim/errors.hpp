#pragma once

#include <system_error>

#include "runtime/backend/backend.hpp"

namespace scn::sim {

/// What NCCL or CUDA must reject.
[[noreturn]] inline void refuse(const std::string& why) { throw CallError(CallError::Kind::refused, why); }

/// Also the caller's own mistakes, such as a wrong device, so that they never pass for a predicted refusal.
[[noreturn]] inline void fail(const std::string& why) { throw CallError(CallError::Kind::failed, why); }

[[noreturn]] inline void fail_with_errno(const char* call) {
  fail(strformat("{}: {}", call, std::generic_category().message(errno)));
}

}  // namespace scn::sim
