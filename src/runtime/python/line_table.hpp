#pragma once

#include <cstdint>
#include <string_view>

namespace scn::python {

/// The source line of the instruction at `offset`, by a code object's table in the format of that minor
/// version. It is 0 if the instruction has none. Any bytes are a valid table.
int line_at(int minor, std::string_view table, int first_line, std::int64_t offset);

}  // namespace scn::python
