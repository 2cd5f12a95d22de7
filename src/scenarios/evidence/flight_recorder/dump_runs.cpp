// A dump does not say which run it is of. A folder may hold those of a restart, or one that nobody overwrote.
#include <algorithm>
#include <numeric>

#include "scenarios/evidence/flight_recorder/dump.hpp"

namespace scn::evidence {
namespace {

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
  return std::tuple(progress, dump.entries.size(), dump.stacks.size());
}

class RunSorter {
 public:
  explicit RunSorter(std::vector<Dump> dumps) : dumps_(std::move(dumps)), ranks_(ranks_of_dumps(dumps_)) {}

  std::vector<std::map<int, Dump>> sort() && {
    Indexes all(dumps_.size());
    std::iota(all.begin(), all.end(), 0);
    // Each way of splitting is less sure than the one before, and serves only if a rank comes twice.
    for (const Indexes& spell : by_time(all, true)) {
      if (add_run(spell)) continue;
      for (const Indexes& part : by_time(spell, false)) {
        if (add_run(part)) continue;
        for (const auto& [name, folder] : by_folder(part)) {
          if (!add_run(folder)) throw InputError(clash_);
        }
      }
    }
    return std::move(runs_);
  }

 private:
  using Indexes = std::vector<std::size_t>;

  [[nodiscard]] std::int64_t start_of(std::size_t index) const {
    return dumps_[index].entries.empty() ? 0 : dumps_[index].entries.front().created;
  }

  /// The longest gap that one run can have between the end of `earlier` and the start of `later`.
  static std::int64_t longest_gap(const Dump& earlier, const Dump& later) {
    using namespace std::chrono_literals;
    constexpr Duration kClockSkew = 5s;
    constexpr std::ptrdiff_t kManyCalls = 16;
    // Calls that have completed had their partners by then.
    const bool talked =
        earlier.last_completion != 0 || std::ranges::count_if(earlier.entries, [](const Dump::Entry& entry) {
                                          return entry.call.finished;
                                        }) >= kManyCalls;
    if (talked && earlier.from_start && later.from_start) return kClockSkew.count();
    return kClockSkew.count() + (earlier.timeout > 0 ? earlier.timeout : Duration(10min).count());
  }

  /// A dump with no times joins the last run.
  [[nodiscard]] std::vector<Indexes> by_time(Indexes indexes, bool allow_gaps) const {
    std::ranges::stable_sort(
        indexes, {}, [&](std::size_t index) { return start_of(index) == 0 ? INT64_MAX : start_of(index); });
    std::vector<Indexes> runs(1);
    const Dump* latest = nullptr;
    std::int64_t end = 0;
    for (const std::size_t index : indexes) {
      const Dump& dump = dumps_[index];
      if (latest != nullptr && start_of(index) - end > (allow_gaps ? longest_gap(*latest, dump) : 0))
        runs.emplace_back();
      runs.back().push_back(index);
      const std::int64_t own_end =
          start_of(index) == 0 ? 0 : std::max(dump.entries.back().created, dump.last_completion);
      if (own_end > end) latest = &dump;
      end = std::max(end, own_end);
    }
    return runs;
  }

  [[nodiscard]] std::map<std::string, Indexes> by_folder(const Indexes& indexes) const {
    std::map<std::string, Indexes> folders;
    for (const std::size_t index : indexes)
      folders[dumps_[index].path.substr(0, dumps_[index].path.rfind('/') + 1)].push_back(index);
    return folders;
  }

  /// Fails if two of the dumps are of one rank and of different processes.
  bool add_run(const Indexes& indexes) {
    std::map<int, Dump*> latest;
    for (const std::size_t index : indexes) {
      Dump*& known = latest.try_emplace(ranks_[index], &dumps_[index]).first->second;
      if (known == &dumps_[index]) continue;
      if (!same_process(*known, dumps_[index])) {
        clash_ = strformat(
            "{} and {} are dumps of different processes, but both seem to be of rank {}; "
            "give one run's dumps, each named with its rank",
            known->path, dumps_[index].path, ranks_[index]);
        return false;
      }
      if (recency(dumps_[index]) > recency(*known)) known = &dumps_[index];
    }
    std::map<int, Dump>& run = runs_.emplace_back();
    for (const auto& [rank, dump] : latest) run.emplace_hint(run.end(), rank, std::move(*dump));
    return true;
  }

  std::vector<Dump> dumps_;
  std::vector<int> ranks_;
  std::vector<std::map<int, Dump>> runs_;
  std::string clash_;
};

}  // namespace

std::vector<std::map<int, Dump>> dumps_by_run(std::vector<Dump> dumps) {
  return RunSorter(std::move(dumps)).sort();
}

}  // namespace scn::evidence
