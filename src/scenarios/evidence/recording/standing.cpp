#include "scenarios/evidence/recording/standing.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn::recording {

const Sighting::Thread* working_thread(const Recording& recording, const IsRanks& is_ranks) {
  const std::vector<Sighting::Thread>& seen = recording.sighting.threads;
  if (seen.empty() || seen[0].child != 0) return nullptr;
  const Sighting::Thread* working = seen.data();
  std::uint64_t latest_call = 0;
  for (const Thread& thread : recording.threads) {
    const auto found = std::ranges::find_if(seen, [&](const Sighting::Thread& one) {
      return one.child == 0 && one.python_state == thread.python_state;
    });
    if (found == seen.end() || thread.state == Thread::State::ended || thread.last_nccl.time == 0 ||
        (is_ranks && !is_ranks(thread)))
      continue;
    if (found == seen.begin()) return &*found;
    if (thread.last_nccl.time < latest_call) continue;
    latest_call = thread.last_nccl.time;
    working = &*found;
  }
  return working;
}

WaitOnHost wait_on_host(const Recording& recording) {
  if (recording.wait_in_nccl() || recording.header.stopped[0] != '\0') return {};
  const std::uint64_t now = recording.header.stamp.time;
  for (const Thread& thread : recording.threads) {
    if (thread.state == Thread::State::in_call && thread.call.kind == CallKind::host_barrier &&
        thread.call.shared != 0)
      return {HostWait::barrier,
              Duration(std::min<std::uint64_t>(now - std::min(thread.call.time, now), INT64_MAX / 4))};
  }
  const Sighting::Thread* const working = working_thread(recording);
  WaitOnHost found;
  for (const Sighting::Thread& thread : recording.sighting.threads) {
    const HostWait kind = thread.child == 0 ? host_wait_of(thread.stack) : HostWait::none;
    // A loop may pass one barrier again and again between two looks.
    const WaitOnHost wait{kind, kind == HostWait::barrier ? thread.asleep : thread.unchanged, &thread};
    if (kind > found.kind && (wait.is_meeting() || &thread == working)) found = wait;
  }
  return found;
}

SourceLine parse_source_line(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  const char* const end = text.data() + text.size();
  int line = 0;
  if (colon == std::string::npos || colon == 0 || std::from_chars(&text[colon + 1], end, line).ptr != end ||
      line <= 0)
    throw InputError(
        strformat("--idle-at: '{}' is not a file and a line, such as serve.py:49", printable(text)));
  const std::filesystem::path file = std::filesystem::path(text.substr(0, colon)).lexically_normal();
  return {file.native().starts_with("../") ? std::filesystem::absolute(file).lexically_normal() : file, line};
}

bool stands_at(const Recording& recording, const std::vector<SourceLine>& lines,
               const Symbolizer& symbolizer) {
  const auto is_listed = [&](const Frame& frame) {
    return std::ranges::any_of(lines, [&](const SourceLine& listed) {
      if (listed.line != frame.line) return false;
      const std::string path = std::filesystem::path(frame.file).lexically_normal();
      return path == listed.file || path.ends_with('/' + listed.file);
    });
  };
  const auto was_made_there = [&](const Record& call, const Thread* thread) {
    return std::ranges::any_of(to_stack(recording, frames_of(recording, call, thread), symbolizer),
                               is_listed);
  };
  const Sighting::Thread* const working = working_thread(recording);
  const auto oldest = std::ranges::find_if(recording.records, [&](const Record& record) {
    return is_marked(record.kind) && !recording.has_finished(record);
  });
  return (working != nullptr && std::ranges::any_of(working->stack, is_listed)) ||
         (oldest != recording.records.end() && was_made_there(*oldest, nullptr)) ||
         std::ranges::any_of(recording.threads, [&](const Thread& thread) {
           return thread.state == Thread::State::in_call && was_made_there(thread.call, &thread);
         });
}

}  // namespace scn::recording
