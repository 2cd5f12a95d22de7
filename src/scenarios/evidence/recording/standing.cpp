#include "scenarios/evidence/recording/standing.hpp"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn::recording {

namespace {

/// Whether the thread has made most of the process's latest NCCL calls.
bool does_most_calls(const Recording& recording, const Thread& thread) {
  constexpr int kLatestCalls = 16;
  int calls = 0;
  int own = 0;
  for (auto record = recording.records.rbegin(); record != recording.records.rend() && calls < kLatestCalls;
       ++record) {
    if (!is_marked(record->kind)) continue;
    ++calls;
    own += record->thread == thread.call.thread ? 1 : 0;
  }
  return 2 * own > calls;
}

}  // namespace

const Sighting::Thread* working_thread(const Recording& recording, const IsRanks& is_ranks) {
  const std::vector<Sighting::Thread>& seen = recording.sighting.threads;
  if (seen.empty() || seen[0].child != 0) return nullptr;
  const Sighting::Thread* working = seen.data();
  std::tuple<bool, bool, std::uint64_t> best{};
  for (const Thread& thread : recording.threads) {
    const auto found = std::ranges::find_if(seen, [&](const Sighting::Thread& one) {
      return one.child == 0 && one.python_state == thread.python_state;
    });
    if (found == seen.end() || thread.state == Thread::State::ended || thread.last_nccl.time == 0 ||
        (is_ranks && !is_ranks(thread)))
      continue;
    const std::tuple claim(does_most_calls(recording, thread), found == seen.begin(), thread.last_nccl.time);
    if (claim < best) continue;
    best = claim;
    working = &*found;
  }
  return working;
}

WaitOnHost wait_on_host(const Recording& recording) {
  const Header& header = recording.header;
  if (recording.wait_in_nccl() || header.stopped[0] != '\0') return {};
  for (const Thread& thread : recording.threads) {
    if (thread.state != Thread::State::in_call || thread.call.kind != CallKind::host_barrier ||
        thread.call.shared == 0)
      continue;
    return {HostWait::barrier, recording.age_of(std::max(thread.call.time, header.resumed))};
  }
  const Sighting::Thread* const working = working_thread(recording);
  if (working == nullptr) return {};
  WaitOnHost found{host_wait_of(working->stack), working->in_one_call, working};
  for (const Sighting::Thread& thread : recording.sighting.threads) {
    // A thread may listen in a barrier while the working one goes on.
    const WaitOnHost wait{thread.child == 0 ? host_wait_of(thread.stack) : HostWait::none,
                          std::min(thread.in_one_call, working->in_one_call), &thread};
    if (wait.kind > found.kind && wait.is_meeting() && wait.time > Duration()) found = wait;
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
      std::error_code absent;
      return path == listed.file || path.ends_with('/' + listed.file) ||
             std::filesystem::equivalent(path, listed.file, absent);
    });
  };
  const auto was_made_there = [&](const Record& call, const Thread* thread) {
    return std::ranges::any_of(to_stack(recording, frames_of(recording, call, thread), symbolizer),
                               is_listed);
  };
  const auto was_seen_there = [&](const Sighting::Thread& thread) {
    return thread.child == 0 && std::ranges::any_of(thread.stack, is_listed);
  };
  const auto oldest = std::ranges::find_if(recording.records, [&](const Record& record) {
    return is_marked(record.kind) && !recording.has_finished(record);
  });
  return std::ranges::any_of(recording.sighting.threads, was_seen_there) ||
         (oldest != recording.records.end() && was_made_there(*oldest, nullptr)) ||
         std::ranges::any_of(recording.threads, [&](const Thread& thread) {
           return thread.state == Thread::State::in_call && was_made_there(thread.call, &thread);
         });
}

}  // namespace scn::recording
