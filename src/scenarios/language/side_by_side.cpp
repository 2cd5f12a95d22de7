#include "scenarios/language/print.hpp"

#include <algorithm>

namespace scn {
namespace {

struct Column {
  std::vector<int> ranks;
  std::vector<std::string> cells;
  std::size_t width = 0;
};

std::vector<std::string> cells_of(const Program& program, int rank) {
  std::vector<const Step*> firsts;
  std::map<std::uint32_t, std::size_t> times;
  for (const Step& step : program.steps_of(rank)) {
    if (!step.replayed && step.op != Op::finish && times[step.line]++ == 0) firsts.push_back(&step);
  }
  std::vector<std::string> cells;
  cells.reserve(firsts.size());
  for (const Step* step : firsts) {
    cells.push_back(strformat(
        "{:3} {}{}{}", step->line, step->thread == kMainThread ? "" : program.threads[step->thread] + ": ",
        quote(program, *step), times[step->line] > 1 ? strformat("  x{}", times[step->line]) : ""));
  }
  if (cells.empty()) cells.emplace_back("    (no steps)");
  return cells;
}

std::string format_columns(std::span<const Column> columns) {
  constexpr std::size_t kMostRows = 40;
  std::size_t rows = 0;
  for (const Column& column : columns) rows = std::max(rows, column.cells.size());
  std::string text;
  for (std::size_t row = 0; row < std::min(rows, kMostRows); ++row) {
    std::string line = "  ";
    for (const Column& column : columns)
      line += strformat("{:{}}", row < column.cells.size() ? column.cells[row] : "", column.width);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return rows > kMostRows ? text + strformat("  ... and {} more\n", counted(rows - kMostRows, "line")) : text;
}

}  // namespace

std::string format_side_by_side(const Program& program) {
  constexpr std::size_t kMostColumns = 6;
  std::vector<Column> columns;
  std::vector<int> hidden;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    auto cells = cells_of(program, rank);
    const auto same = std::ranges::find(columns, cells, &Column::cells);
    if (same != columns.end()) {
      same->ranks.push_back(rank);
    } else if (columns.size() < kMostColumns) {
      columns.push_back({{rank}, std::move(cells)});
    } else {
      hidden.push_back(rank);
    }
  }
  for (Column& column : columns) {
    column.cells.insert(column.cells.begin(), name_ranks(column.ranks));
    column.width = std::ranges::max(column.cells, {}, &std::string::size).size() + 3;
  }
  std::string text;
  for (std::span<const Column> rest = columns; !rest.empty();) {
    std::size_t fit = 1;
    for (std::size_t width = rest[0].width;
         fit < rest.size() && (width += rest[fit].width) <= output_width();)
      ++fit;
    text += format_columns(rest.first(fit));
    rest = rest.subspan(fit);
  }
  return hidden.empty() ? text : text + strformat("  (not shown: {})\n", name_ranks(hidden));
}

}  // namespace scn
