#include "scenarios/evidence/recording/heartbeat.hpp"

#include <algorithm>

#include "scenarios/program/data_type.hpp"

namespace scn::recording {
namespace {

constexpr std::uint64_t kLargestBeatBytes = 4096;
constexpr double kMostBeatsPerSecond = 10;

Duration age_of(const Recording& recording, std::uint64_t time) {
  const std::uint64_t now = recording.header.stamp.time;
  return Duration(std::min<std::uint64_t>(now - std::min(time, now), INT64_MAX / 2));
}

/// When the process last launched a call outside these communicators, or its GPU started or ended one.
std::uint64_t last_progress_outside(const Recording& recording, const std::set<std::uint16_t>& comms) {
  std::uint64_t latest = 0;
  for (std::size_t index = 0; index < recording.records.size(); ++index) {
    const Record& record = recording.records[index];
    const auto [started, ended] = recording.timings[index];
    if (is_marked(record.kind) && !comms.contains(record.comm))
      latest = std::max(latest, record.time + std::uint64_t{1000} * std::max(started, ended));
  }
  return latest;
}

/// `stuck_for` is the longest wait of the run.
void leave_out(Recording& recording, const std::set<std::uint16_t>& comms, Duration stuck_for) {
  std::erase_if(recording.threads, [&](const Thread& thread) {
    return comms.contains(thread.last_nccl.comm) &&
           age_of(recording, thread.last_nccl.time) + kAtRest < stuck_for;
  });
  std::uint64_t latest = last_progress_outside(recording, comms);
  for (const Thread& thread : recording.threads) latest = std::max(latest, thread.last_nccl.time);
  recording.quiet_beside_heartbeat = std::min(stuck_for, age_of(recording, latest));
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
  const auto owner = std::ranges::find(recording.threads, recording.comms[stuck->comm].creator, &Thread::id);
  if (heartbeat.comms.empty() || owner == recording.threads.end()) return std::nullopt;
  const std::uint64_t since = std::max(last_progress_outside(recording, heartbeat.comms), owner->call.time);
  heartbeat.stuck_for = age_of(recording, since);
  double beats = 0;
  for (const Record& record : std::span(stuck, records.end())) {
    if (!is_marked(record.kind) || record.time < since + kAtRest.count()) continue;
    if (record.count * size_of(DataType{record.type}) > kLargestBeatBytes) return std::nullopt;
    beats += record.joined == 0 ? 1 : 0;
  }
  if (beats == 0 || beats > kMostBeatsPerSecond * Seconds(heartbeat.stuck_for).count()) return std::nullopt;
  return heartbeat;
}

bool leave_out_heartbeats(std::vector<Recording>& run) {
  std::set<std::uint64_t> ids;
  Duration stuck_for{};
  for (const Recording& recording : run) {
    const std::optional<Heartbeat> heartbeat = find_heartbeat(recording);
    if (!heartbeat) continue;
    stuck_for = std::max(stuck_for, heartbeat->stuck_for);
    for (const std::uint16_t comm : heartbeat->comms) ids.insert(recording.comms[comm].id);
  }
  if (ids.empty()) return false;
  for (Recording& recording : run) {
    std::set<std::uint16_t> comms;
    for (std::size_t index = 0; index < recording.comms.size(); ++index) {
      if (ids.contains(recording.comms[index].id)) comms.insert(index);
    }
    if (!comms.empty()) leave_out(recording, comms, stuck_for);
  }
  return true;
}

}  // namespace scn::recording
