#pragma once

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn {

/// $TMPDIR, or /tmp.
inline std::filesystem::path temporary_root() {
  const char* const chosen = std::getenv("TMPDIR");
  return chosen == nullptr || *chosen == '\0' ? "/tmp" : chosen;
}

/// Makes a new folder in `parent` that only this user can read. Throws InputError.
inline std::filesystem::path make_private_folder(const std::filesystem::path& parent = temporary_root(),
                                                 std::string_view prefix = "nccl-scenarios-") {
  std::string pattern = parent / strformat("{}XXXXXX", prefix);
  if (mkdtemp(pattern.data()) != nullptr) return pattern;
  throw InputError(
      strformat("cannot make a temporary folder in {}: {}", parent.string(), std::strerror(errno)));
}

}  // namespace scn
