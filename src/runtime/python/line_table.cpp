// CPython describes these formats in Objects/lnotab_notes.txt and InternalDocs/code_objects.md.
#include "runtime/python/line_table.hpp"

#include <climits>

namespace scn::python {
namespace {

/// Pairs of bytes: how far the next line's first instruction lies, and how the line changes there.
std::int64_t line_in_3_9(std::string_view table, std::int64_t line, std::int64_t offset) {
  for (; table.size() >= 2; table.remove_prefix(2)) {
    offset -= static_cast<std::uint8_t>(table[0]);
    if (offset < 0) break;
    line += static_cast<std::int8_t>(table[1]);
  }
  return line;
}

/// Pairs of bytes: the length of a run of instructions, and how the line changes at its start.
std::int64_t line_in_3_10(std::string_view table, std::int64_t line, std::int64_t offset) {
  for (; table.size() >= 2; table.remove_prefix(2)) {
    const bool has_line = static_cast<std::int8_t>(table[1]) != INT8_MIN;
    if (has_line) line += static_cast<std::int8_t>(table[1]);
    offset -= static_cast<std::uint8_t>(table[0]);
    if (offset < 0) return has_line ? line : 0;
  }
  return 0;
}

/// Six bits to a byte, the lowest first. The lowest bit of all is the sign.
std::int64_t signed_number_at(std::string_view bytes) {
  constexpr unsigned kMore = 64;
  std::uint64_t bits = 0;
  unsigned shift = 0;
  for (const unsigned char byte : bytes.substr(0, 6)) {
    bits |= std::uint64_t{byte % kMore} << shift;
    shift += 6;
    if ((byte & kMore) == 0) break;
  }
  return static_cast<std::int64_t>(bits / 2) * (bits % 2 == 0 ? 1 : -1);
}

/// Only an entry's first byte has its top bit set. That byte gives the entry's form and its run's length.
std::int64_t line_from_3_11(std::string_view table, std::int64_t line, std::int64_t offset) {
  enum Form : std::uint8_t { kSameLine = 10, kNoColumns = 13, kLong = 14, kNoLine = 15 };
  for (std::size_t at = 0; at < table.size(); ++at) {
    const int head = static_cast<std::uint8_t>(table[at]);
    if (head < 128) continue;
    const int form = head / 8 % 16;
    if (form == kNoColumns || form == kLong) line += signed_number_at(table.substr(at + 1));
    if (form > kSameLine && form < kNoColumns) line += form - kSameLine;
    offset -= 2 * (head % 8 + 1);
    if (offset < 0) return form == kNoLine ? 0 : line;
  }
  return 0;
}

}  // namespace

int line_at(int minor, std::string_view table, int first_line, std::int64_t offset) {
  const auto decode = minor == 9 ? line_in_3_9 : minor == 10 ? line_in_3_10 : line_from_3_11;
  const std::int64_t line = offset < 0 ? first_line : decode(table, first_line, offset);
  return line < 0 || line > INT_MAX ? 0 : static_cast<int>(line);
}

}  // namespace scn::python
