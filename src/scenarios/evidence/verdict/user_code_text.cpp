// Prints the paths and the stacks for a terminal.
#include "scenarios/evidence/verdict/user_code.hpp"

namespace scn::evidence {
namespace {

using StackRole = ThreadStack::Role;

/// Two columns. The second is cut at the page's edge.
std::string format_lines(const std::vector<std::pair<std::string, std::string>>& lines, std::size_t indent) {
  std::size_t width = 0;
  for (const auto& [place, source] : lines) width = std::max(width, source.empty() ? 0 : place.size());
  const std::size_t room = std::max(output_width(), indent + width + 32) - indent - width - 2;
  std::string text;
  for (const auto& [place, source] : lines) {
    const std::string shown = source.size() <= room ? source : source.substr(0, room - 3) + "...";
    text += strformat("{:{}}{}\n", "", indent,
                      source.empty() ? place : strformat("{:{}}  {}", place, width, shown));
  }
  return text;
}

class StackPrinter {
 public:
  explicit StackPrinter(const UserCode& code)
      : code_(code), trace_(*code.stacks_from), sites_(trace_.history.sites), source_(trace_) {}

  std::string format(const LikeStacks& group) {
    const Site& site = sites_[group.first.site];
    std::string text =
        strformat("    {}{}\n", title_of(group), site.action.empty() ? "" : ", in " + site.action) +
        format_frames(site.stack, telling_frame(group), source_);
    const CallStack& raised = sites_[group.first.raised_at].stack;
    if (std::ranges::any_of(raised, is_users))
      text += strformat("    the {} that it handles\n", group.first.exception) +
              format_frames(raised, nullptr, source_);
    return text;
  }

 private:
  [[nodiscard]] std::string title_of(const LikeStacks& group) const {
    const std::string ranks = name_ranks(group.ranks);
    const auto which = [&](const std::string& id) { return group.ranks.size() == 1 ? " (" + id + ')' : ""; };
    switch (group.first.role) {
      case StackRole::rank: break;
      case StackRole::last_call: return ranks + ", when last recorded";
      case StackRole::thread: return "another thread of " + ranks;
      case StackRole::child: return "a child of " + ranks + which(strformat("process {}", group.first.id));
    }
    return ranks + which(trace_.ranks[group.ranks[0]].label);
  }

  /// Where the user's frames are those of other ranks too, the library's frame that differs.
  [[nodiscard]] const Frame* telling_frame(const LikeStacks& group) const {
    const Site& site = sites_[group.first.site];
    const auto twin = std::ranges::find_if(code_.stacks, [&](const LikeStacks& other) {
      return other.first.role == group.first.role && other.first.site != group.first.site &&
             site.looks_like(sites_[other.first.site]);
    });
    return twin == code_.stacks.end() ? nullptr : differing_frame(site.stack, sites_[twin->first.site].stack);
  }

  const UserCode& code_;
  const Trace& trace_;
  const std::vector<Site>& sites_;
  SourceText source_;
};

/// The text of the lines at which the paths parted, unless the stacks show them.
std::string format_parting_lines(const UserCode& code) {
  const std::vector<Paths::Row>& rows = code.paths.rows;
  const auto parted =
      std::ranges::find_if(rows, [](const Paths::Row& row) { return row.part != Paths::Part::together; });
  SourceText source(*code.paths_from);
  std::vector<std::pair<std::string, std::string>> lines;
  for (const SiteId site : {parted->named.site, parted->peers.site}) {
    const Frame* const cited = cited_frame(code.paths_from->history.sites[site].stack);
    const auto has_it = [&](const LikeStacks& group) { return group.first.site == site; };
    if (code.stacks_from == code.paths_from && std::ranges::any_of(code.stacks, has_it)) continue;
    if (cited != nullptr && !source.line_at(*cited).empty() &&
        (lines.empty() || lines[0].first != cited->short_place()))
      lines.emplace_back(cited->short_place(), source.line_at(*cited));
  }
  return lines.empty() ? "" : '\n' + format_lines(lines, 2);
}

}  // namespace

std::string format_frames(const CallStack& stack, const Frame* telling, SourceText& source) {
  constexpr std::size_t kMostFrames = 4;
  const Frame* const cited = cited_frame(stack) != nullptr ? cited_frame(stack) : stack.data();
  std::vector<std::pair<std::string, std::string>> lines;
  for (const Frame& frame : stack) {
    if (&frame != telling && &frame != cited && (!is_users(frame) || lines.size() >= kMostFrames)) continue;
    lines.emplace_back(
        frame.line == 0 ? frame.function : strformat("{} in {}", frame.short_place(), frame.function),
        source.line_at(frame));
  }
  return format_lines(lines, 6);
}

std::string format_paths(const UserCode& code) {
  const Paths& paths = code.paths;
  if (paths.rows.empty()) return {};
  std::vector<std::array<std::string, 3>> table{{"", name_ranks(paths.peers), name_ranks(paths.named)}};
  bool has_parted = false;
  for (const Paths::Row& row : paths.rows) {
    const std::string times = row.part == Paths::Part::now ? "now"
                              : row.times == 1             ? "once"
                              : row.times == 2             ? "twice"
                                                           : strformat("{} times", row.times);
    const bool is_parting = row.part == Paths::Part::apart && !std::exchange(has_parted, true);
    const auto shown = [](const Paths::Cell& cell) { return cell.text.empty() ? "no call" : cell.text; };
    const bool is_same = row.part == Paths::Part::together && row.named.text == row.peers.text;
    table.push_back({!is_parting      ? times
                     : row.times == 1 ? "parted here"
                                      : "parted, " + times,
                     shown(row.peers), is_same ? "the same" : shown(row.named)});
  }
  std::array<std::size_t, 3> widths{};
  for (const auto& cells : table) {
    for (std::size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], cells[column].size());
  }
  std::string text;
  if (widths[0] + widths[1] + widths[2] + 8 <= output_width()) {
    for (const auto& [label, peers, named] : table)
      text += strformat("  {:{}}   {:{}}   {}\n", label, widths[0], peers, widths[1], named);
    return text + format_parting_lines(code);
  }
  // On a narrow page, each side gets a line of its own.
  const std::size_t side_width = std::max(table[0][1].size(), table[0][2].size());
  for (const auto& [label, peers, named] : std::span(table).subspan(1)) {
    const bool is_same = named == "the same";
    text += strformat("  {:{}}   {:{}}   {}\n", label, widths[0], is_same ? "both" : table[0][1], side_width,
                      peers);
    if (!is_same) text += strformat("  {:{}}   {:{}}   {}\n", "", widths[0], table[0][2], side_width, named);
  }
  return text + format_parting_lines(code);
}

std::string format_stacks(const UserCode& code, const std::vector<int>& named) {
  constexpr std::size_t kMostShown = 5;
  if (code.stacks.empty() || !code.stacks_from->history.has_lines()) return {};
  StackPrinter printer(code);
  // The other threads and the children of the named ranks come right after those ranks, if they stand out.
  std::multimap<int, const LikeStacks*> shown;
  for (const LikeStacks& group : code.stacks) {
    if (group.first.role < StackRole::thread) {
      shown.emplace(group.has_named_rank ? 0 : 2, &group);
    } else if (std::ranges::includes(named, group.ranks) &&
               std::ranges::any_of(code.stacks_from->history.sites[group.first.site].stack, is_users)) {
      shown.emplace(1, &group);
    }
  }
  std::string text = "\n  Stacks, innermost call first:\n";
  std::size_t count = 0;
  for (const auto& [order, group] : shown) {
    if (++count <= kMostShown) text += printer.format(*group);
  }
  return count <= kMostShown ? text
                             : text + strformat("    and {} more, which --json lists\n", count - kMostShown);
}

}  // namespace scn::evidence
