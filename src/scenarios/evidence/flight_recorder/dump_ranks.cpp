#include <algorithm>
#include <set>
#include <utility>

#include "scenarios/evidence/flight_recorder/dump.hpp"
#include "scenarios/program/limits.hpp"

namespace scn::evidence {
namespace {

/// The ranks that a dump can be of: those in every group that it used. Empty if it does not say.
class Candidates {
 public:
  explicit Candidates(const Dump& dump) {
    std::vector<int> own_rank(dump.groups.size(), -1);
    for (const Dump::Entry& entry : dump.entries) {
      if (entry.own_rank >= 0) own_rank[entry.call.comm] = entry.own_rank;
    }
    for (std::size_t i = 0; i < dump.groups.size(); ++i) {
      const RankList& list = *dump.groups[i].ranks;
      if (dump.groups[i].local_id < 0 || list.members.empty()) continue;
      const auto own = static_cast<std::size_t>(own_rank[i]);
      sets_.push_back(own < list.members.size() ? std::span(list.members).subspan(own, 1)
                                                : std::span(list.sorted));
    }
    std::ranges::stable_sort(sets_, {}, &Ranks::size);
    // A group that has no rank in common with the smaller ones is ignored.
    for (std::size_t count = 2; count <= sets_.size(); ++count) {
      if (std::ranges::none_of(sets_[0], [&](int rank) { return is_in_first(count, rank); }))
        sets_.erase(sets_.begin() + static_cast<std::ptrdiff_t>(--count));
    }
  }

  [[nodiscard]] bool allows(int rank) const {
    return rank >= 0 && rank < limits::kRanks && is_in_first(sets_.size(), rank);
  }
  [[nodiscard]] int only() const {
    int found = -1;
    for (const int rank : sets_.empty() ? Ranks() : sets_[0]) {
      if (allows(rank) && std::exchange(found, rank) >= 0) return -1;
    }
    return found;
  }

 private:
  using Ranks = std::span<const int>;

  [[nodiscard]] bool is_in_first(std::size_t count, int rank) const {
    return std::ranges::all_of(std::span(sets_).first(count),
                               [&](Ranks set) { return std::ranges::binary_search(set, rank); });
  }

  std::vector<Ranks> sets_;
};

/// Field 0 is the number after the last "rank"; field n is the n-th number from the end of the path.
int rank_in_path(const std::string& path, std::size_t field) {
  const std::size_t word = lowercase(path).rfind("rank");
  const std::vector<int> numbers = numbers_in(field == 0 ? path.substr(std::min(word, path.size())) : path);
  if (numbers.size() < std::max<std::size_t>(field, 1)) return -1;
  return field == 0 ? numbers.front() : numbers[numbers.size() - field];
}

}  // namespace

/// File names may hold host numbers, pids and dates too. The field that gives the most ranks wins.
std::vector<int> ranks_of_dumps(const std::vector<Dump>& dumps) {
  constexpr std::size_t kFields = 8;
  const std::vector<Candidates> candidates(dumps.begin(), dumps.end());
  std::vector<int> best;
  std::pair<std::size_t, std::size_t> best_score;
  for (std::size_t field = 0; field < kFields; ++field) {
    std::vector<int> ranks;
    std::set<int> distinct;
    std::size_t placed = 0;
    for (std::size_t i = 0; i < dumps.size(); ++i) {
      const int named = rank_in_path(dumps[i].path, field);
      ranks.push_back(candidates[i].allows(named) ? named : candidates[i].only());
      if (!candidates[i].allows(ranks.back())) ranks.back() = -1;
      if (ranks.back() < 0) continue;
      distinct.insert(ranks.back());
      ++placed;
    }
    if (best.empty() || std::pair(distinct.size(), placed) > best_score) {
      best_score = {distinct.size(), placed};
      best = std::move(ranks);
    }
  }
  if (const auto unknown = std::ranges::find(best, -1); unknown != best.end())
    throw InputError(dumps[unknown - best.begin()].path +
                     ": cannot tell whose dump this is; end its name with the rank, as in trace_3");
  return best;
}

}  // namespace scn::evidence
