#include "scenarios/evidence/verdict/paths.hpp"

#include <map>

#include "scenarios/blame/situation/rank_sets.hpp"

namespace scn::evidence {
namespace {

using Part = Paths::Part;

/// Where a rank stands: in a call that waits or differs, or else where its thread was seen.
struct Standing {
  SiteId site = kNoSite;
  const Step* call = nullptr;
  bool waits = false;
};

std::vector<Standing> find_standings(const Trace& trace, const ModelledCalls& calls,
                                     const Diagnosis& diagnosis) {
  std::vector<Standing> standings;
  for (const RankFacts& rank : trace.ranks) {
    const bool waits = is_for_other_ranks(rank.host_wait);
    standings.push_back({waits ? rank.host_wait_site : rank.site(), nullptr, waits});
  }
  for (const Position& position : diagnosis.positions) {
    const Step& step = calls.step_of(position);
    if (position.kind == Position::Kind::host && step.line != 0 &&
        trace.facts(step).site == standings[position.rank].site && trace.ranks[position.rank].in_call)
      standings[position.rank] = {trace.facts(step).site, &step, true};
  }
  if (calls.mismatch_has_ended) return standings;
  // A wrong call says more than a stream, and a stream more than its thread, which may have run ahead.
  for (const Position::Kind kind : {Position::Kind::host, Position::Kind::stream, Position::Kind::call}) {
    for (const Position& position : diagnosis.positions) {
      const Step& step = calls.step_of(position);
      const bool counts = kind == Position::Kind::call || !position.waits_for.empty();
      if (position.kind == kind && counts && uses_comm(step.op) && step.line != 0)
        standings[position.rank] = {trace.facts(step).site, &step, true};
    }
  }
  return standings;
}

/// A rank that the named one disagrees with, or that waits for it. It is -1 if there is no other rank.
int choose_peer(int rank, const Trace& trace, const ModelledCalls& calls, const Diagnosis& diagnosis) {
  std::vector<int> candidates;
  if (calls.situation.departure) candidates = calls.situation.departure->peers;
  for (const std::vector<Call>& side : calls.facts.sides) candidates.push_back(side[0].rank);
  for (const Position& position : diagnosis.positions) {
    if (std::ranges::count(position.waits_for, rank) > 0) candidates.push_back(position.rank);
  }
  for (const std::vector<int>& more :
       {trace.ranks_where([](const RankFacts& one) { return is_meeting(one.host_wait); }),
        trace.ranks_where(&RankFacts::seen)})
    candidates.insert(candidates.end(), more.begin(), more.end());
  std::erase(candidates, rank);
  const auto unnamed =
      std::ranges::find_if(candidates, [&](int other) { return !has_rank(diagnosis.named(), other); });
  return unnamed != candidates.end() ? *unnamed : candidates.empty() ? -1 : candidates[0];
}

class PathWriter {
 public:
  PathWriter(const Trace& trace, const Program& program, Paths& paths)
      : trace_(trace), sites_(trace.history.sites), program_(program), paths_(paths) {}

  /// Adds the calls in which the two ranks meet, up to the first that differ or that lack a partner.
  void add_history(int rank, int peer, const Standing& own_end, const Standing& peers_end) {
    if (trace_.history.ranks.empty()) return;
    const std::vector<Meeting> meetings = meetings_of(rank, peer);
    const auto wrong = std::ranges::find_if(meetings, [](const Meeting& meeting) {
      return meeting.own == nullptr || meeting.peers == nullptr ||
             Signature::of(*meeting.own) != Signature::of(*meeting.peers);
    });
    const auto parted =
        meetings.begin() + static_cast<std::ptrdiff_t>(count_together({meetings.begin(), wrong}));
    for (auto meeting = meetings.begin(); meeting != wrong; ++meeting)
      add_row(meeting < parted ? Part::together : Part::apart, standing_in(meeting->peers),
              standing_in(meeting->own));
    const auto is_last = [](const Step* call, const Standing& end) {
      return call == nullptr || (end.call != nullptr && end.call->op == call->op && call->line == end.site);
    };
    if (wrong != meetings.end() && !(is_last(wrong->own, own_end) && is_last(wrong->peers, peers_end)))
      add_row(Part::apart, standing_in(wrong->peers), standing_in(wrong->own));
    keep_few_rows();
  }

  void add_row(Part part, const Standing& peers, const Standing& own) {
    Paths::Row row{part, 1, cell_for(peers, own, part), cell_for(own, peers, part)};
    Paths::Row* const last = paths_.rows.empty() ? nullptr : &paths_.rows.back();
    if (last != nullptr && last->part == part && last->peers.text == row.peers.text &&
        last->named.text == row.named.text) {
      ++last->times;
    } else {
      paths_.rows.push_back(std::move(row));
    }
  }

 private:
  /// Either call may be lacking.
  struct Meeting {
    const Step* own;
    const Step* peers;
  };

  /// Calls that agree may still come from different lines. The paths part at the first of the latest such
  /// pairs that is new. A line that has never met its own like is that of a role, such as a root's.
  [[nodiscard]] std::size_t count_together(std::span<const Meeting> agreeing) const {
    constexpr std::size_t kMostCallsBack = 256;
    std::set<std::string> shared;
    std::set<std::pair<SiteId, SiteId>> usual;
    std::size_t parted = agreeing.size();
    std::size_t alike_since = 0;
    for (std::size_t index = 0; index < agreeing.size(); ++index) {
      const auto [own, peers] = agreeing[index];
      const bool is_new = usual.emplace(own->line, peers->line).second;
      if (own->line == peers->line || is_p2p(own->op)) {
        if (is_new && own->line == peers->line) shared.insert(sites_[own->line].name());
        // Calls from one line can meet by chance after the paths have parted, but not many in a row.
        constexpr std::size_t kMostByChance = 8;
        if (++alike_since > kMostByChance) parted = agreeing.size();
        continue;
      }
      alike_since = 0;
      if (is_new && index + kMostCallsBack >= agreeing.size() &&
          (shared.contains(sites_[own->line].name()) || shared.contains(sites_[peers->line].name())))
        parted = std::min(parted, index);
    }
    return parted;
  }

  static Standing standing_in(const Step* call) { return {call == nullptr ? kNoSite : call->line, call}; }

  /// In the rank's order, from the oldest call that both histories have. A call that the rank has skipped
  /// comes where its peer made it.
  [[nodiscard]] std::vector<Meeting> meetings_of(int rank, int peer) const {
    using Key = std::pair<Sequence, std::uint64_t>;
    const auto calls_that_meet = [&](int owner, int other) {
      std::vector<std::pair<Key, const Step*>> calls;
      for (const PastCall& call : trace_.history.ranks[owner].calls) {
        const Sequence sequence = sequence_of(program_, call.step).value_or(Sequence());
        if (sequence.is_p2p() ? sequence.peer == other : program_.comms[sequence.comm].local_rank(other) >= 0)
          calls.push_back({{owner == rank ? sequence : sequence.opposite(owner), call.turn}, &call.step});
      }
      return calls;
    };
    const auto own = calls_that_meet(rank, peer);
    const auto theirs = calls_that_meet(peer, rank);
    const std::map<Key, const Step*> own_by_key(own.begin(), own.end());
    const std::map<Key, const Step*> theirs_by_key(theirs.begin(), theirs.end());
    // A history lacks a call that is older than its first of that sequence only because it is cut there.
    const auto lacks = [](const std::map<Key, const Step*>& calls, const Key& key) {
      const auto later = calls.lower_bound(key);
      return later == calls.end() || later->first.first != key.first;
    };
    std::vector<Meeting> meetings;
    std::vector<Meeting> unmet;
    for (const auto& [key, call] : own) {
      if (const auto partner = theirs_by_key.find(key); partner != theirs_by_key.end()) {
        meetings.push_back({call, partner->second});
      } else if (lacks(theirs_by_key, key) && !meetings.empty()) {
        unmet.push_back({call, nullptr});
      }
    }
    const auto skipped =
        std::ranges::find_if(theirs, [&](const auto& call) { return lacks(own_by_key, call.first); });
    if (!unmet.empty() || skipped != theirs.end())
      meetings.push_back(
          {unmet.empty() ? nullptr : unmet[0].own, skipped == theirs.end() ? nullptr : skipped->second});
    return meetings;
  }

  [[nodiscard]] Paths::Cell cell_for(const Standing& own, const Standing& other, Part part) const {
    const Site& site = sites_[own.site];
    const std::string_view call = own.call != nullptr && own.call->op != Op::unknown_wait
                                      ? name_of(own.call->op)
                                  : site.place.empty() ? ""
                                  : own.waits          ? "a call"
                                                       : "its own code";
    std::string text = part == Part::together ? site.name(call) : site.name_beside(sites_[other.site], call);
    if (own.call != nullptr && other.call != nullptr && own.site == other.site)
      text += difference(*own.call, *other.call);
    if (const std::string& captured = sites_[site.captured_at].place;
        !captured.empty() && part != Part::together)
      text += ", captured at " + captured;
    return {own.waits ? text + "  (waits)" : text, own.site};
  }

  /// What tells two calls from one place apart.
  static std::string difference(const Step& own, const Step& other) {
    if (!is_transfer(own.op) || !is_transfer(other.op) || Signature::of(own) == Signature::of(other))
      return {};
    if (Signature::of(own).op != Signature::of(other).op) return strformat(", {}", name_of(own.op));
    if (own.count != other.count) return strformat(", count={}", own.count);
    if (own.type != other.type) return strformat(", type={}", name_of(own.type));
    return own.reduction != other.reduction ? strformat(", op={}", name_of(own.reduction))
                                            : strformat(", root={}", own.peer);
  }

  void keep_few_rows() {
    constexpr std::ptrdiff_t kMostRows = 3;  // on each side of the parting
    std::vector<Paths::Row>& rows = paths_.rows;
    const std::ptrdiff_t together = std::ranges::count(rows, Part::together, &Paths::Row::part);
    rows.erase(rows.begin() + std::min(std::ssize(rows), together + kMostRows), rows.end());
    rows.erase(rows.begin(), rows.begin() + std::max<std::ptrdiff_t>(together - kMostRows, 0));
  }

  const Trace& trace_;
  const std::vector<Site>& sites_;
  const Program& program_;
  Paths& paths_;
};

}  // namespace

Paths compare_paths(const Trace& trace, const ModelledCalls& calls, const Diagnosis& diagnosis) {
  const std::vector<int>& named = diagnosis.named();
  if (named.empty() || named[0] >= std::ssize(trace.ranks) || !trace.history.has_lines()) return {};
  const std::optional<Departure>& departure = calls.situation.departure;
  const int rank = departure && has_rank(named, departure->ranks[0]) ? departure->ranks[0] : named[0];
  const int peer = choose_peer(rank, trace, calls, diagnosis);
  if (peer < 0 || !trace.ranks[rank].seen()) return {};
  const std::vector<Standing> standings = find_standings(trace, calls, diagnosis);
  const auto name_of_site = [&](int one) { return trace.history.sites[standings[one].site].name(); };
  Paths paths;
  for (int other = 0; other < std::ssize(standings); ++other) {
    const auto is_like = [&](int one) {
      return other == one ||
             (other != rank && other != peer && has_rank(named, other) == has_rank(named, one) &&
              trace.ranks[other].seen() && name_of_site(other) == name_of_site(one));
    };
    if (is_like(rank) || is_like(peer)) (is_like(rank) ? paths.named : paths.peers).push_back(other);
  }
  PathWriter writer(trace, calls.program, paths);
  writer.add_history(rank, peer, standings[rank], standings[peer]);
  writer.add_row(Part::now, standings[peer], standings[rank]);
  for (const auto& [cell, owner] :
       {std::pair(&paths.rows.back().named, rank), {&paths.rows.back().peers, peer}}) {
    if (cell->text.empty()) cell->text = trace.program.transcript->ends[owner];
  }
  return paths;
}

}  // namespace scn::evidence
