#include "runtime/report/compare/text_parts.hpp"

#include <algorithm>

namespace scn {

std::string one_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace_if(
      line, [](char c) { return c == '\n' || c == '\t'; }, ' ');
  return line;
}

std::string format_rows(const Rows& rows) {
  constexpr std::size_t kWidestColumn = 50;
  std::size_t width = 0;
  for (const auto& [label, text] : rows) width = std::max(width, std::min(label.size(), kWidestColumn));
  std::string table;
  for (const auto& [label, text] : rows)
    table += strformat("  {:{}}  {}\n", one_line(label), width, one_line(text));
  return table;
}

std::string format_label(std::string_view role, const ReportLabel& label) {
  return one_line(strformat("{}  {}  ({}, {})", role, label.file, label.host, label.started)) + '\n';
}

std::string format_remarks(std::string_view prefix, const std::vector<std::string>& remarks) {
  std::string text = remarks.empty() ? "" : "\n";
  for (const std::string& remark : remarks) text += strformat("{}: {}\n", prefix, one_line(remark));
  return text;
}

}  // namespace scn
