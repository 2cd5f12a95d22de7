#pragma once

#include <string_view>

namespace scn {

/// CMake defines SCN_VERSION.
inline std::string_view tool_version() { return SCN_VERSION; }

}  // namespace scn
