#include "scenarios/evidence/recording/heartbeat.hpp"

#include <algorithm>
#include <map>

#include "scenarios/program/data_type.hpp"

namespace scn::recording {
namespace {

constexpr std::uint64_t kLargestBeatBytes = 4096;
constexpr double kMostBeatsPerSecond = 10;
constexpr std::uint64_t kMostKernelsPerBeat = 4;

bool is_large(const Record& call) { return call.count * size_of(DataType{call.type}) > kLargestBeatBytes; }

/// When the process last launched a call that is no beat on these communicators, or its GPU started or ended
/// one.
std::uint64_t last_work(const Recording& recording, const std::set<std::uint16_t>& comms) {
  std::uint64_t latest = 0;
  for (std::size_t index = 0; index < recording.records.size(); ++index) {
    const Record& record = recording.records[index];
    const auto [started, ended] = recording.timings[index];
    if (is_marked(record.kind) && (!comms.contains(record.comm) || is_large(record)))
      latest = std::max(latest, record.time + std::uint64_t{1000} * std::max(started, ended));
  }
  return latest;
}

/// Whether the process has made calls in this last while, and they are rare and have few kernels between
/// them.
bool has_only_beaten(const Recording& recording, Duration lately, std::uint64_t kernels_per_beat) {
  std::uint64_t beats = 0;
  std::uint64_t kernels = 0;
  for (const Record& record : recording.records) {
    if (is_marked(record.kind) && recording.age_of(record.time) + kAtRest <= lately)
      beats += record.joined == 0 ? 1 : 0;
    if (record.kind == CallKind::own_work && record.name != kNone && beats > 0) kernels += record.count;
  }
  return beats > 0 && static_cast<double>(beats) <= kMostBeatsPerSecond * Seconds(lately).count() &&
         kernels <= beats * kernels_per_beat;
}

/// `stuck_for` is how long the whole run has done no work.
void leave_out(Recording& recording, const std::set<std::uint16_t>& comms, Duration stuck_for) {
  std::erase_if(recording.threads, [&](const Thread& thread) {
    return comms.contains(thread.last_nccl.comm) &&
           recording.age_of(thread.last_nccl.time) + kAtRest < stuck_for;
  });
  std::uint64_t latest = last_work(recording, comms);
  for (const Thread& thread : recording.threads) latest = std::max(latest, thread.last_nccl.time);
  recording.quiet_beside_heartbeat = std::min(stuck_for, recording.age_of(latest));
  std::vector<Record> records;
  std::vector<Timing> timings;
  std::set<std::uint16_t> busy;
  for (std::size_t index = 0; index < recording.records.size(); ++index) {
    const Record& record = recording.records[index];
    if (is_marked(record.kind) && comms.contains(record.comm)) continue;
    if (is_marked(record.kind) && !recording.has_finished(record)) busy.insert(record.stream);
    records.push_back(record);
    timings.push_back(recording.timings[index]);
  }
  recording.records = std::move(records);
  recording.timings = std::move(timings);
  for (std::size_t index = 0; index < recording.streams.size() && !recording.lost_records; ++index) {
    if (!busy.contains(index)) recording.streams[index].issued = recording.streams[index].reached;
  }
}

}  // namespace

std::optional<Heartbeat> find_heartbeat(const Recording& recording) {
  const std::vector<Record>& records = recording.records;
  const auto stuck = std::ranges::find_if(records, [&](const Record& record) {
    return is_marked(record.kind) && !recording.has_finished(record);
  });
  if (stuck == records.end()) return std::nullopt;
  Heartbeat heartbeat;
  for (const Record& record : std::span(stuck, records.end())) {
    if (is_marked(record.kind) && record.comm == stuck->comm) heartbeat.comms.clear();
    if (is_marked(record.kind) && record.comm != stuck->comm && recording.has_finished(record))
      heartbeat.comms.insert(record.comm);
  }
  const std::int32_t creator = recording.comms[stuck->comm].creator;
  if (heartbeat.comms.empty() || std::ranges::count(recording.threads, creator, &Thread::id) == 0)
    return std::nullopt;
  std::uint64_t since = last_work(recording, heartbeat.comms);
  for (const Thread& thread : recording.threads) {
    if (thread.id == creator || thread.id == recording.header.pid) since = std::max(since, thread.call.time);
  }
  heartbeat.stuck_for = recording.age_of(since);
  // A communicator with only small calls may be a listener's. Any kernel beside it may then be the job's
  // work.
  const bool carried_work = std::ranges::any_of(records, [&](const Record& record) {
    return is_marked(record.kind) && record.comm == stuck->comm && is_large(record);
  });
  if (!has_only_beaten(recording, heartbeat.stuck_for, carried_work ? kMostKernelsPerBeat : 0))
    return std::nullopt;
  return heartbeat;
}

bool leave_out_heartbeats(std::vector<Recording>& run) {
  std::map<std::uint64_t, int> unseen_members;  // by the id of a heartbeat's communicator
  Duration stuck_for{};
  for (Recording& recording : run) {
    recording.quiet_beside_heartbeat = {};
    const Heartbeat heartbeat = find_heartbeat(recording).value_or(Heartbeat());
    stuck_for = std::max(stuck_for, heartbeat.stuck_for);
    for (const std::uint16_t comm : heartbeat.comms)
      unseen_members[recording.comms[comm].id] = recording.comms[comm].size;
  }
  std::map<Recording*, std::set<std::uint16_t>> members;
  for (Recording& recording : run) {
    for (std::size_t index = 0; index < recording.comms.size(); ++index) {
      const auto unseen = unseen_members.find(recording.comms[index].id);
      if (unseen == unseen_members.end()) continue;
      --unseen->second;
      members[&recording].insert(index);
    }
  }
  for (const auto& [recording, comms] : members)
    stuck_for = std::min(stuck_for, recording->age_of(last_work(*recording, comms)));
  const bool is_heartbeat = !members.empty() && std::ranges::all_of(unseen_members, [](const auto& comm) {
    return comm.second <= 0;
  }) && std::ranges::all_of(members, [&](const auto& member) {
    return has_only_beaten(*member.first, stuck_for, kMostKernelsPerBeat);
  });
  if (!is_heartbeat) return false;
  for (const auto& [recording, comms] : members) leave_out(*recording, comms, stuck_for);
  return true;
}

}  // namespace scn::recording
