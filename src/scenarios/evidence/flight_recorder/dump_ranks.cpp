#include <algorithm>
#include <set>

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
      if (dump.groups[i].local_id < 0) continue;
      std::vector<int> members = numbers_in(dump.groups[i].ranks);
      if (members.empty()) continue;
      const auto own = static_cast<std::size_t>(own_rank[i]);
      if (own < members.size()) members = {members[own]};
      std::ranges::sort(members);
      if (!ranks_.empty()) {
        std::erase_if(members, [&](int rank) { return !allows(rank); });
      }
      if (!members.empty()) ranks_ = std::move(members);
    }
  }

  [[nodiscard]] bool allows(int rank) const {
    return rank >= 0 && rank < limits::kRanks && (ranks_.empty() || std::ranges::binary_search(ranks_, rank));
  }
  [[nodiscard]] int only() const { return ranks_.size() == 1 ? ranks_.front() : -1; }

 private:
  std::vector<int> ranks_;
};

/// Field 0 is the number after the last "rank"; field n is the n-th number from the end of the path.
int rank_in_path(const std::string& path, std::size_t field) {
  const std::size_t word = lowercase(path).rfind("rank");
  const std::vector<int> numbers = numbers_in(field == 0 ? path.substr(std::min(word, path.size())) : path);
  if (numbers.size() < std::max<std::size_t>(field, 1)) return -1;
  return field == 0 ? numbers.front() : numbers[numbers.size() - field];
}

/// File names may hold host numbers, pids and dates too. The field that gives the most ranks wins.
std::vector<int> ranks_of(const std::vector<Dump>& dumps) {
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
  return best;
}

/// Two dumps of one process agree on when the records that both hold were made.
bool same_process(const Dump& a, const Dump& b) {
  constexpr std::int64_t kRoundedByDoubles = 1024;
  std::map<std::int64_t, std::int64_t> created;
  for (const Dump::Entry& entry : a.entries) created[entry.record] = entry.created / kRoundedByDoubles;
  return std::ranges::all_of(b.entries, [&](const Dump::Entry& entry) {
    const auto found = created.find(entry.record);
    return found == created.end() || std::abs(found->second - entry.created / kRoundedByDoubles) <= 1;
  });
}

auto recency(const Dump& dump) {
  std::int64_t progress = 0;
  for (const auto& [id, status] : dump.status) progress += status.enqueued + status.completed;
  return std::tuple(progress, dump.entries.size(), dump.frames.size());
}

}  // namespace

std::map<int, Dump> dumps_by_rank(std::vector<Dump> dumps) {
  const std::vector<int> ranks = ranks_of(dumps);
  std::map<int, Dump> latest;
  for (std::size_t i = 0; i < dumps.size(); ++i) {
    if (ranks[i] < 0) {
      throw InputError(dumps[i].path +
                       ": cannot tell whose dump this is; end its name with the rank, as in trace_3");
    }
    const auto found = latest.find(ranks[i]);
    if (found != latest.end() && !same_process(found->second, dumps[i])) {
      throw InputError(
          strformat("{} and {} are dumps of different processes, but both seem to be of rank {}; "
                    "give one run's dumps, each named with its rank",
                    found->second.path, dumps[i].path, ranks[i]));
    }
    if (found == latest.end() || recency(dumps[i]) > recency(found->second))
      latest[ranks[i]] = std::move(dumps[i]);
  }
  return latest;
}

}  // namespace scn::evidence
