#pragma once

#include <bit>
#include <optional>
#include <string>
#include <string_view>

namespace scn {

/// Nothing unless the text that starts like this is UTF-16.
std::optional<std::endian> utf16_order(std::string_view head);

/// UTF-8 with "\n" line ends, from UTF-8 or UTF-16 with any line ends, with or without a byte-order mark.
/// Throws InputError, citing `name`, for a binary file.
std::string decode_text(std::string_view bytes, const std::string& name);

}  // namespace scn
