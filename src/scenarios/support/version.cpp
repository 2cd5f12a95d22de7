#include "scenarios/support/version.hpp"

namespace scn {

std::string_view tool_version() { return SCN_VERSION; }

}  // namespace scn
