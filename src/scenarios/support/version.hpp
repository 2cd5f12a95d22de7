#pragma once

#include <string_view>

namespace scn {

std::string_view tool_version();

}  // namespace scn
