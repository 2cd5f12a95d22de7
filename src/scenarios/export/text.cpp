#include "scenarios/export/text.hpp"

#include <algorithm>

namespace scn {

std::string listed(const std::vector<int>& numbers, std::string_view separator) {
  std::vector<std::string> words(numbers.size());
  std::transform(numbers.begin(), numbers.end(), words.begin(), [](int n) { return std::to_string(n); });
  return join(words, separator);
}

std::string comment_line(std::string_view text) {
  std::string line = printable(text);
  std::ranges::replace(line, '\n', ' ');
  line = trim("// " + line);
  // A closing backslash, or its trigraph, would make the next line part of the comment.
  return line + (line.ends_with('\\') || line.ends_with("?\?/") ? " //\n" : "\n");
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const char c : lines) {
    if (c != '\n' && (text.empty() || text.back() == '\n')) text += "  ";
    text += c;
  }
  return text;
}

std::string braced(const std::string& head, std::string_view body) {
  return head + " {\n" + indented(body) + "}\n";
}

std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\' && c != '?';
    literal += plain ? std::string(1, c) : strformat("\\{:03o}", static_cast<unsigned char>(c));
  }
  return literal + '"';
}

std::string local_rank_code(const Comm& comm, int rank) {
  const int first = comm.member(0);
  const int stride = comm.size() > 1 ? comm.member(1) - first : 0;
  for (int local = 0; local < comm.size(); ++local) {
    if (stride <= 0 || comm.member(local) != first + local * stride)
      return std::to_string(comm.local_rank(rank));
  }
  const std::string shifted = first == 0 ? "rank" : strformat("(rank - {})", first);
  return stride == 1 ? shifted : strformat("{} / {}", shifted, stride);
}

}  // namespace scn
