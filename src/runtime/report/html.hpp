#pragma once

#include <string>
#include <string_view>

namespace scn {

/// One self-contained page that shows the JSON of `run`, `compare` or `analyze`. `summary` is the plain text
/// shown where scripts are blocked, as on many CI servers.
std::string html_page(std::string_view json, std::string_view summary);

}  // namespace scn
