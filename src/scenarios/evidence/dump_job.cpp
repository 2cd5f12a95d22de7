#include <algorithm>
#include <memory>
#include <optional>
#include <set>

#include "scenarios/evidence/dump.hpp"
#include "scenarios/evidence/dump_batches.hpp"
#include "scenarios/evidence/pairing.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/program/operations.hpp"

namespace scn::evidence {
namespace {

using Entry = Dump::Entry;

/// One member's entries in one process group.
struct Member {
  int rank = 0;
  const Dump* dump = nullptr;
  std::vector<Entry*> collectives;
  std::vector<Entry*> transfers;  // sends and receives
  std::int64_t local_id = -1;
};

/// Ring buffers wrap at different points, so what pairs entries is their sequence number. This leaves out
/// whatever would upset pairing by position.
class JobBuilder {
 public:
  explicit JobBuilder(std::map<int, Dump>& dumps) : dumps_(dumps) {}

  Job build() && {
    job_.coverage.kind = EvidenceKind::flight_recorder;
    for (auto& [rank, dump] : dumps_) resolve_batches(dump);
    size_job();
    for (auto& [rank, dump] : dumps_) join_groups(rank, dump);
    for (std::size_t comm = 0; comm < members_.size(); ++comm)
      align_collectives(job_.comms[comm], members_[comm]);
    for (auto& [rank, dump] : dumps_) correct_stale_transfers(dump);
    for (std::size_t comm = 0; comm < members_.size(); ++comm)
      align_transfers(job_.comms[comm], members_[comm]);
    note_laggards();
    const auto citations = std::make_shared<Citations>();
    for (auto& [rank, dump] : dumps_) take_calls(rank, dump, *citations);
    job_.cite = [citations](std::uint32_t origin) { return citations->text(origin); };
    return std::move(job_);
  }

 private:
  struct Citations {
    struct Source {
      std::string path;
      std::vector<std::string> frames;
    };
    std::vector<Source> sources;
    std::vector<std::tuple<std::uint32_t, std::uint32_t, std::int64_t>> entries;  // source, frame, record

    [[nodiscard]] std::string text(std::uint32_t origin) const {
      const auto [source, frame, record] = entries[origin];
      const std::string place = strformat("{}, record {}", sources[source].path, record);
      return frame == 0 ? place : strformat("{} ({})", sources[source].frames[frame], place);
    }
  };

  void size_job() {
    int size = dumps_.rbegin()->first + 1;
    std::size_t memberships = 0;
    for (const auto& [rank, dump] : dumps_) {
      for (const Dump::Group& group : dump.groups) {
        if (group.ranks.empty()) users_[group.name].push_back(rank);
        const auto [list, fresh] = lists_.try_emplace(group.ranks);
        if (!fresh) continue;
        list->second = numbers_in(group.ranks);
        const std::set<int> distinct(list->second.begin(), list->second.end());
        if (distinct.size() != list->second.size())
          throw InputError(dump.path + ": a process group lists a rank twice");
        if (!distinct.empty()) size = std::max(size, *distinct.rbegin() + 1);
        if (memberships += distinct.size(); size > limits::kRanks || memberships > limits::kMemberships) {
          throw InputError(strformat("{}: over the limit of {} ranks, or {} members of all groups", dump.path,
                                     limits::kRanks, limits::kMemberships));
        }
      }
    }
    job_.ranks.resize(static_cast<std::size_t>(size));
  }

  /// Old dumps list no ranks for the default group, or lack pg_config.
  std::vector<int> members_of(const Dump::Group& group) {
    std::vector<int> members = lists_.at(group.ranks);
    if (!members.empty()) return members;
    if (group.ranks.empty() && group.description != "default_pg") {
      job_.coverage.notes.assign(
          1, "Some groups are not in pg_config; the ranks that used one count as its members.");
      return users_.at(group.name);
    }
    for (int rank = 0; rank < job_.size(); ++rank) members.push_back(rank);
    return members;
  }

  /// Names repeat among the parts of a split, so the ranks are part of a group's identity.
  void join_groups(int rank, Dump& dump) {
    job_.rank(rank).label = dump.path;
    job_.nccl_version = std::max(job_.nccl_version, dump.nccl_version);
    job_.coverage.not_understood += dump.not_understood;
    if (dump.not_understood > 0) job_.mark_cut(rank, "some entries of its dump are not understood");
    if (dump.entries.empty() && dump.groups.empty()) job_.mark_cut(rank, "its dump is empty");
    if (!dump.from_start) job_.coverage.wrapped.push_back(rank);
    std::vector<CommId> comm_of;
    for (const Dump::Group& group : dump.groups) {
      const auto [known, fresh] =
          comms_.try_emplace({group.name, group.ranks}, static_cast<CommId>(job_.comms.size()));
      if (fresh) add_comm(group);
      comm_of.push_back(known->second);
    }
    for (Entry& entry : dump.entries) {
      const std::int64_t local_id = dump.groups[entry.call.comm].local_id;
      entry.call.comm = comm_of[entry.call.comm];
      const auto member = members_[entry.call.comm].find(rank);
      const std::size_t size = job_.comms[entry.call.comm].members.size();
      if (member == members_[entry.call.comm].end() || entry.call.peer >= size || size == 1) {
        entry.call.comm = kNoComm;
        continue;
      }
      member->second.local_id = local_id;
      (is_p2p(entry.call.op) ? member->second.transfers : member->second.collectives).push_back(&entry);
    }
  }

  void add_comm(const Dump::Group& group) {
    constexpr std::size_t kLongestName = 64;
    const bool described = !group.description.empty() && group.description != "undefined";
    const std::string name = group.name.substr(0, kLongestName);
    const std::string description = described ? ", " + group.description.substr(0, kLongestName) : "";
    job_.comms.push_back({"group" + name, "group " + name + description, members_of(group)});
    memberships_ += job_.comms.back().members.size();
    if (job_.comms.size() > limits::kEvidenceComms || memberships_ > limits::kMemberships) {
      throw InputError(strformat("the dumps are over the limit of {} groups with {} members in all",
                                 limits::kEvidenceComms, limits::kMemberships));
    }
    std::map<int, Member>& members = members_.emplace_back();
    for (const int rank : job_.comms.back().members) {
      if (dumps_.contains(rank)) members[rank] = {rank, &dumps_.at(rank)};
    }
  }

  /// Some versions also count a batch of sends and receives as a collective, on the ranks that make one.
  static bool counts_batches(const Member& member) {
    const auto collective_at = [&](std::int64_t number) {
      const auto found = std::partition_point(member.collectives.begin(), member.collectives.end(),
                                              [&](const Entry* entry) { return entry->collective < number; });
      return found != member.collectives.end() && (*found)->collective == number;
    };
    const Entry* previous = nullptr;
    for (const Entry* entry : member.transfers) {
      const bool adjacent = previous == nullptr
                                ? member.dump->from_start && entry->collective > 0
                                : entry->record - 1 <= previous->record || member.dump->from_start;
      const bool advanced = previous == nullptr || entry->collective != previous->collective;
      if (adjacent && advanced && !collective_at(entry->collective)) return true;
      previous = entry;
    }
    return false;
  }

  /// The last collective that a member enqueued. Without entries only pg_status can tell, under an id that is
  /// local to the rank but usually that of its peers; failing that, the member did what its peers completed.
  static std::int64_t last_enqueued(const Member& member, const std::set<std::int64_t>& peers_ids,
                                    std::int64_t completed, std::int64_t newest) {
    if (!member.collectives.empty()) return member.collectives.back()->collective;
    if (member.dump->from_start) return 0;
    std::int64_t last = completed;
    for (const Entry* entry : member.transfers) last = std::max(last, entry->collective);
    for (const std::int64_t id : peers_ids) {
      const auto status = member.dump->status.find(id);
      const auto& groups = member.dump->groups;
      const bool taken =
          id != member.local_id &&
          std::any_of(groups.begin(), groups.end(), [&](const auto& group) { return group.local_id == id; });
      if (status != member.dump->status.end() && !taken && status->second.enqueued <= newest &&
          member.transfers.empty()) {
        last = std::max(last, status->second.enqueued);
      }
    }
    return last;
  }

  void renumber(std::map<int, Member>& members) {
    const bool exact = std::all_of(members.begin(), members.end(),
                                   [](const auto& each) { return each.second.dump->from_start; });
    for (auto& [rank, member] : members) {
      std::int64_t number = 0;
      for (Entry* entry : member.collectives) entry->collective = ++number;
      if (exact) continue;
      job_.mark_cut(rank, "its dump has wrapped, and this PyTorch's sequence numbers differ between ranks");
      for (Entry* entry : member.collectives) entry->call.comm = kNoComm;
      member.collectives.clear();
    }
  }

  void align_collectives(const JobComm& comm, std::map<int, Member>& members) {
    if (std::any_of(members.begin(), members.end(),
                    [](const auto& each) { return counts_batches(each.second); })) {
      renumber(members);
    }
    std::map<std::int64_t, std::size_t> holders;  // by sequence number
    std::set<std::int64_t> local_ids;
    std::int64_t completed = 0;
    for (const auto& [rank, member] : members) {
      std::int64_t previous = -1;
      for (Entry* entry : member.collectives) {
        if (entry->collective <= previous) {
          throw InputError(
              strformat("{}: the sequence numbers of {} do not rise", member.dump->path, comm.label));
        }
        previous = entry->collective;
        ++holders[previous];
        if (entry->call.finished && !has_root(entry->call.op)) completed = std::max(completed, previous);
      }
      local_ids.insert(member.local_id);
    }
    if (holders.empty()) return;
    completed = std::max(completed, holders.begin()->first - 1);
    std::vector<std::int64_t> lasts;
    for (const auto& [rank, member] : members) {
      lasts.push_back(last_enqueued(member, local_ids, completed, holders.rbegin()->first));
      if (lasts.back() < completed)
        job_.mark_cut(rank, "its dump is older than collectives that its peers completed");
    }
    std::sort(lasts.begin(), lasts.end());
    const auto shown_by_all = [&](std::int64_t number) {
      const auto enqueued = lasts.end() - std::lower_bound(lasts.begin(), lasts.end(), number);
      return holders[number] == static_cast<std::size_t>(enqueued);
    };
    const auto divergence = first_divergence(members);
    // A collective that a member enqueued and no longer shows has completed there.
    for (auto& [rank, member] : members) {
      for (Entry* entry : member.collectives) {
        if (shown_by_all(entry->collective) || entry->collective == divergence) continue;
        if (!entry->call.finished && !has_root(entry->call.op)) stale_.insert(entry);
        entry->call.comm = kNoComm;
      }
    }
    if (!divergence || shown_by_all(*divergence)) return;
    // Pairing by position would take a later call of such a member for the one that differs.
    for (auto& [rank, member] : members) {
      for (Entry* entry : member.collectives) {
        if (entry->collective > *divergence) entry->call.comm = kNoComm;
      }
    }
  }

  /// The first collective on which members disagree, and which one of them has not finished.
  static std::optional<std::int64_t> first_divergence(const std::map<int, Member>& members) {
    std::map<std::int64_t, const Call*> calls;
    std::set<std::int64_t> differing;
    std::set<std::int64_t> unfinished;
    for (const auto& [rank, member] : members) {
      for (const Entry* entry : member.collectives) {
        const Call* first = calls.try_emplace(entry->collective, &entry->call).first->second;
        if (!agree(*first, entry->call)) differing.insert(entry->collective);
        if (!entry->call.finished) unfinished.insert(entry->collective);
      }
    }
    const auto found =
        std::ranges::find_if(differing, [&](std::int64_t number) { return unfinished.contains(number); });
    return found == differing.end() ? std::nullopt : std::optional(*found);
  }

  /// After a GPU error a rank's states stand still while its peers complete its calls. Its sends and receives
  /// before such a call are over too.
  void correct_stale_transfers(Dump& dump) const {
    std::int64_t last_stale = -1;
    for (const Entry& entry : dump.entries) last_stale = stale_.contains(&entry) ? entry.record : last_stale;
    for (Entry& entry : dump.entries) {
      if (entry.record < last_stale && is_p2p(entry.call.op)) entry.call.finished = true;
    }
  }

  /// Sends and receives have no common number. Once a buffer has wrapped, only the unfinished ones can be
  /// paired, and surely enough to compare sizes only where nothing else holds their ranks up.
  void align_transfers(const JobComm& comm, std::map<int, Member>& members) const {
    for (auto& [rank, member] : members) {
      const auto& entries = member.dump->entries;
      auto held = std::find_if(entries.begin(), entries.end(), [&](const Entry& entry) {
        return !entry.call.finished && !stale_.contains(&entry);
      });
      if (held != entries.end())
        held = std::find_if(held + 1, entries.end(), [](const Entry& entry) { return !entry.call.joined; });
      for (Entry* entry : member.transfers) {
        const auto peer = members.find(comm.members[entry->call.peer]);
        if (member.dump->from_start && (peer == members.end() || peer->second.dump->from_start)) continue;
        if (entry->call.finished) entry->call.comm = kNoComm;
        if (entry >= entries.data() + (held - entries.begin())) entry->call.any_size = true;
      }
    }
  }

  /// Neither sign proves a fault: dumps of a running job show both.
  void note_laggards() {
    std::vector<int> stale;
    std::map<std::pair<CommId, std::int64_t>, std::vector<int>> not_started;
    std::set<std::pair<CommId, std::int64_t>> started;
    for (const auto& [rank, dump] : dumps_) {
      const auto first = std::find_if(dump.entries.begin(), dump.entries.end(), [](const Entry& entry) {
        return !entry.call.finished && !is_p2p(entry.call.op);
      });
      if (first == dump.entries.end()) continue;
      if (stale_.contains(&*first)) stale.push_back(rank);
      if (first->call.comm == kNoComm) continue;
      if (first->started) {
        started.emplace(first->call.comm, first->collective);
      } else {
        not_started[{first->call.comm, first->collective}].push_back(rank);
      }
    }
    std::vector<int> late;
    for (const auto& [call, ranks] : not_started) {
      if (started.contains(call)) late.insert(late.end(), ranks.begin(), ranks.end());
    }
    std::vector<std::string>& notes = job_.coverage.notes;
    if (!stale.empty()) {
      notes.push_back(strformat(
          "Calls that their peers completed show as unfinished on {}: a GPU error, or an earlier dump.",
          name_ranks(stale)));
    }
    if (!late.empty()) {
      notes.push_back(
          strformat("A collective that started on other GPUs has not on {}: look at the GPU work before it.",
                    name_ranks(late)));
    }
  }

  void take_calls(int rank, Dump& dump, Citations& citations) {
    const auto source = static_cast<std::uint32_t>(citations.sources.size());
    citations.sources.push_back({dump.path, std::move(dump.frames)});
    // The counters lag behind the entries' states, so they speak only for a dump without entries.
    for (const auto& [id, status] : dump.status) {
      job_.has_work = job_.has_work || status.enqueued > 0;
      job_.completed = job_.completed && (!dump.entries.empty() || status.completed == status.enqueued);
    }
    std::int64_t last_finished = -1;
    for (const Entry& entry : dump.entries)
      last_finished = entry.call.finished ? entry.record : last_finished;
    bool group_open = false;
    for (const Entry& entry : dump.entries) {
      Call call = entry.call;
      call.stream = entry.record < last_finished ? 1 : 0;
      call.joined = call.joined && group_open;
      group_open = call.joined || call.comm != kNoComm;
      ++job_.coverage.calls;
      job_.has_work = true;
      job_.completed = job_.completed && call.finished;
      if (call.comm == kNoComm) continue;
      citations.entries.emplace_back(source, call.origin, entry.record);
      call.origin = static_cast<std::uint32_t>(citations.entries.size() - 1);
      job_.rank(rank).calls.push_back(call);
    }
  }

  std::map<int, Dump>& dumps_;
  std::map<std::string_view, std::vector<int>> lists_;  // parsed, by their text
  std::map<std::string_view, std::vector<int>> users_;  // of groups that pg_config lacks, by name
  std::map<std::pair<std::string_view, std::string_view>, CommId> comms_;
  std::vector<std::map<int, Member>> members_;  // by communicator, then rank; only those with a dump
  std::set<const Entry*> stale_;
  std::size_t memberships_ = 0;
  Job job_;
};

}  // namespace

Job job_from_dumps(std::vector<Dump> dumps) {
  const std::size_t files = dumps.size();
  std::map<int, Dump> latest = dumps_by_rank(std::move(dumps));
  Job job = JobBuilder(latest).build();
  job.coverage.files = files;
  return job;
}

}  // namespace scn::evidence
