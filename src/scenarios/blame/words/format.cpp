#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "scenarios/blame/diagnosis.hpp"

namespace scn {
namespace {

/// Ranks that stand alike.
struct RankGroup {
  std::vector<int> ranks;
  std::vector<Position> rows;
  bool culprit = false;
};

std::vector<RankGroup> groups_of(const Diagnosis& diagnosis) {
  constexpr std::size_t kFewPositions = 16;
  const bool few = diagnosis.positions.size() <= kFewPositions;
  const std::set<int> culprits(diagnosis.culprits.begin(), diagnosis.culprits.end());
  std::vector<RankGroup> groups;
  std::map<std::string, std::size_t> known;
  for (auto first = diagnosis.positions.begin(); first != diagnosis.positions.end();) {
    const int rank = first->rank;
    const auto end =
        std::find_if(first, diagnosis.positions.end(), [&](const Position& p) { return p.rank != rank; });
    std::string likeness = culprits.contains(rank) ? "culprit" : "victim";
    for (auto row = first; row != end; ++row) {
      likeness += strformat("\n{} {} {} ", name_of(row->kind), row->lane, row->line);
      if (few || row->kind == Position::Kind::call || row->line == 0) likeness += row->text;
      if (few) likeness += rank_ranges(row->waits_for, 0);
    }
    const auto [found, added] = known.emplace(likeness, groups.size());
    if (added) groups.push_back({{}, {first, end}, culprits.contains(rank)});
    RankGroup& group = groups[found->second];
    group.ranks.push_back(rank);
    for (auto shown = group.rows.begin(); first != end; ++first, ++shown) {
      if (!added)
        shown->waits_for.insert(shown->waits_for.end(), first->waits_for.begin(), first->waits_for.end());
    }
  }
  return groups;
}

std::string row_text(const Position& row, std::size_t lane_width) {
  const std::string line = row.line == 0 ? "" : strformat("line {}", row.line);
  const std::string text = printable(row.text);
  if (row.kind == Position::Kind::not_reached)
    return strformat("not reached: {}{}{}", line, line.empty() ? "" : "  ", text);
  const std::string lane = row.kind == Position::Kind::call ? "calls" : printable(row.lane);
  return strformat("{:{}}{:{}} {}", lane, lane_width, line, 8, text);
}

std::string format_positions(const Diagnosis& diagnosis, std::size_t width) {
  constexpr std::size_t kMostGroups = 8;

  std::vector<RankGroup> groups = groups_of(diagnosis);
  std::vector<int> hidden;
  if (groups.size() > kMostGroups) {
    // Culprits first, but with room for a victim.
    const auto victims = std::stable_partition(groups.begin(), groups.end(),
                                               [](const RankGroup& group) { return group.culprit; });
    if (victims != groups.end() && victims - groups.begin() >= static_cast<std::ptrdiff_t>(kMostGroups))
      std::swap(groups[kMostGroups - 1], *victims);
    for (; groups.size() > kMostGroups; groups.pop_back())
      hidden.insert(hidden.end(), groups.back().ranks.begin(), groups.back().ranks.end());
  }
  std::size_t label_width = 0;
  std::size_t lane_width = 8;
  for (const RankGroup& group : groups) {
    label_width = std::max(label_width, name_ranks(group.ranks).size());
    for (const Position& row : group.rows) lane_width = std::max(lane_width, row.lane.size() + 2);
  }
  std::size_t call_width = 0;
  for (const RankGroup& group : groups) {
    for (const Position& row : group.rows)
      call_width = std::max(call_width, row.waits_for.empty() ? 0 : row_text(row, lane_width).size());
  }
  std::string text;
  for (const RankGroup& group : groups) {
    std::string label = name_ranks(group.ranks);
    for (const Position& row : group.rows) {
      const std::string cells =
          strformat("  {:{}}  {}", std::exchange(label, ""), label_width, row_text(row, lane_width));
      const std::set<int> awaited(row.waits_for.begin(), row.waits_for.end());
      const std::string wait =
          awaited.empty() ? "" : "waits for " + name_ranks({awaited.begin(), awaited.end()});
      const std::string whole =
          wait.empty() ? cells : strformat("{:{}}  {}", cells, label_width + call_width + 6, wait);
      // On a narrow terminal, the wait gets a line of its own.
      const std::size_t under_call = std::min(label_width + lane_width + 4, width / 2);
      text += whole.size() <= width
                  ? whole + '\n'
                  : wrap(cells, 0, width, under_call) + (wait.empty() ? "" : wrap(wait, under_call, width));
    }
  }
  if (!hidden.empty())
    text += wrap(strformat("(not shown: {}; the JSON has them all)", name_ranks(hidden)), 2, width);
  return text;
}

std::string dot_text(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : printable(text)) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c == '\n' ? std::string("\\n") : c == '&' ? std::string("&amp;") : std::string(1, c);
  }
  return quoted + '"';
}

}  // namespace

std::string format_diagnosis(const Diagnosis& diagnosis, std::size_t width, const std::string& paths,
                             bool says_all) {
  const auto paragraph = [&](std::string_view words) {
    return words.empty() ? "" : wrap(printable(words), 2, width, 2);
  };
  const std::string_view explanation = diagnosis.explanation;
  const std::string_view answer = explanation.substr(0, explanation.find('\n'));
  std::string advice;
  if (!diagnosis.culprits.empty()) {
    const std::string victims =
        diagnosis.victims.empty() ? "" : "   Only waiting: " + name_ranks(diagnosis.victims) + '.';
    advice = paragraph(strformat("{}: {}.{}", diagnosis.culprits.size() == 1 ? "Culprit" : "Culprits",
                                 name_ranks(diagnosis.culprits), victims));
  }
  if (!diagnosis.suspects.empty())
    advice += paragraph(strformat("{}: {}.", diagnosis.suspects.size() == 1 ? "Suspect" : "Suspects",
                                  name_ranks(diagnosis.suspects)));
  if (!diagnosis.fix.empty()) advice += paragraph("Fix: " + diagnosis.fix);
  if (!diagnosis.see.empty()) advice += paragraph("See: nccl-scenarios show " + diagnosis.see);
  std::vector<std::string> parts{paragraph(answer), paths, says_all ? "" : format_positions(diagnosis, width),
                                 paragraph(trim(explanation.substr(answer.size()))), advice};
  std::erase(parts, "");
  return join(parts, "\n");
}

std::string format_dot(const Diagnosis& diagnosis, const std::string& title) {
  const std::set<int> culprits(diagnosis.culprits.begin(), diagnosis.culprits.end());
  std::string text = strformat("digraph waits {{\n  label={};\n  node [shape=box];\n", dot_text(title));
  for (std::size_t index = 0; index < diagnosis.positions.size(); ++index) {
    const Position& position = diagnosis.positions[index];
    const bool not_reached = position.kind == Position::Kind::not_reached;
    const std::string label =
        strformat("rank {} {}\n{}{}", position.rank, not_reached ? "not reached" : position.lane,
                  position.line == 0 ? "" : strformat("line {}: ", position.line), position.text);
    text +=
        strformat("  p{} [label={}{}{}];\n", index, dot_text(label),
                  culprits.contains(position.rank) ? ", color=red" : "", not_reached ? ", style=dotted" : "");
  }
  for (const Wait& wait : diagnosis.waits) {
    text += strformat("  p{} -> p{} [label={}{}{}];\n", wait.from, wait.to, dot_text(wait.rule_name),
                      wait.causal ? ", color=red" : "", wait.certain ? "" : ", style=dashed");
  }
  return text + "}\n";
}

}  // namespace scn
