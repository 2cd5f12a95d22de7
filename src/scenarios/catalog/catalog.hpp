#pragma once

#include "scenarios/language/scenario.hpp"

namespace scn {

/// Cases with this tag run only when they are named or selected by a tag.
inline constexpr std::string_view kExtendedTag = "extended";

/// The scenarios compiled into the binary, sorted by name.
const std::vector<std::shared_ptr<const Scenario>>& catalog();

}  // namespace scn
