#pragma once

#include <functional>
#include <string_view>

#include "scenarios/evidence/byte_source.hpp"

namespace scn::evidence {

/// Gives each line to `take`, without colour codes and with plain spaces; `ended` is false for a last line
/// with no line end. An overlong line is passed on in pieces, under one number. Returns the number of lines.
std::uint64_t split_lines(
    ByteSource& source,
    const std::function<void(std::string_view text, std::uint64_t number, bool ended)>& take);

}  // namespace scn::evidence
