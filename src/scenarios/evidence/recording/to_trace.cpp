#include "scenarios/evidence/recording/to_trace.hpp"

#include <numeric>

#include "scenarios/evidence/recording/endings.hpp"
#include "scenarios/evidence/recording/failures.hpp"
#include "scenarios/evidence/recording/heartbeat.hpp"
#include "scenarios/evidence/recording/rank_stacks.hpp"
#include "scenarios/evidence/recording/rank_steps.hpp"
#include "scenarios/evidence/recording/run_outline.hpp"
#include "scenarios/evidence/recording/standing.hpp"
#include "scenarios/program/matching.hpp"

namespace scn::recording {
namespace {

constexpr EvidenceKind kRecording{.name = "recording",
                                  .file_noun = "recording",
                                  .record_noun = "record",
                                  .next_run = {"Run every node's processes under `watch`, with one --out "
                                               "folder that they share. The recorder sees NCCL "
                                               "only if it is a shared library.",
                                               "nccl-scenarios watch --out SHARED_FOLDER -- YOUR_COMMAND"},
                                  .shows_completion = true,
                                  .shows_streams = true,
                                  .shows_roots = true,
                                  .may_lose_calls = false};

constexpr int kNewestKnownNccl = 23299;

/// Whether a thread is in a launch that may be making a connection.
bool is_connecting(const Recording& recording) {
  // With this setting every launch blocks, so only a first one is taken for that.
  const bool all_block = contains(text_of(recording.header.environment), "CUDA_LAUNCH_BLOCKING=1");
  return std::ranges::any_of(recording.records, [&](const Record& record) {
    return is_transfer(record.kind) && (!all_block || record.turn == 0) && recording.is_launching(record);
  });
}

/// Lists all suspended ranks in a note. Only those suspended before the wait began can have caused it, since
/// users also attach a debugger to a job that already hangs.
void note_suspended_ranks(const RecordedRun& run, Trace& trace) {
  std::uint64_t last_progress = 0;
  for (const Recording& recording : run.recordings) {
    if (recording.is_held_up())
      last_progress = std::max(last_progress, recording.header.stamp.time - recording.quiet().count());
  }
  const std::uint64_t wait_began = last_progress + Duration(std::chrono::seconds(1)).count();
  std::vector<int> all;
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    if (!trace.ranks[rank].seen() || run.recording_of(rank).header.stamp.suspended == 0) continue;
    all.push_back(rank);
    if (run.recording_of(rank).header.stamp.time < wait_began) trace.live->suspended.push_back(rank);
  }
  if (!all.empty())
    trace.coverage.notes.push_back(strformat("Suspended by a signal or a debugger: {}.", name_ranks(all)));
}

/// For a time of a recording's, which may be damaged.
Duration to_duration(std::uint64_t nanoseconds) {
  return Duration(std::min<std::uint64_t>(nanoseconds, INT64_MAX / 3));
}

void note_times(const RecordedRun& run, LiveState& live) {
  Duration last_progress{};
  for (const Recording& recording : run.recordings) {
    const Duration seen = to_duration(recording.header.stamp.time);
    live.started = std::max(live.started, to_duration(recording.header.started));
    live.last_seen = std::max(live.last_seen, seen);
    if (!recording.comms.empty()) last_progress = std::max(last_progress, seen - recording.quiet());
    const WaitOnHost wait = wait_on_host(recording);
    if (!wait.is_meeting() || wait.time < kAtRest || live.waits_in_nccl()) continue;
    live.waited_on_host = std::max(live.waited_on_host, wait.time);
    live.timeout = to_duration(recording.header.stamp.timeout);
    live.over &= recording.gone;
  }
  live.waited_on_host = std::min(live.waited_on_host, live.last_seen - last_progress);
}

void describe_run(const RecordedRun& run, Trace& trace) {
  LiveState& live = trace.live.emplace();
  Coverage& coverage = trace.coverage = {.kind = &kRecording, .files = run.recordings.size()};
  live.over = true;
  std::string hidden;
  for (const Recording& recording : run.recordings) {
    const Header& header = recording.header;
    coverage.calls += header.forgotten_calls;
    for (const CallCount& sequence : recording.sequences) coverage.calls += sequence.total;
    coverage.left_out |= recording.wait_in_nccl() && !recording.is_held_up();
    trace.deployment.nccl_version = std::max(trace.deployment.nccl_version, header.nccl_version);
    const std::string settings = text_of(header.environment);
    for (const std::string_view line : split(settings, '\n')) {
      if (const auto parts = split(line, '='); parts.size() == 2)
        trace.program.environment.emplace(parts[0], parts[1]);
    }
    if (hidden.empty()) hidden = recording.why_nccl_is_hidden();
    if (!recording.is_held_up()) continue;
    live.waited = std::max({live.waited, recording.wait_in_nccl().value_or(Duration()), Duration(1)});
    live.timeout = to_duration(header.stamp.timeout);
    live.over &= recording.gone;
  }
  note_times(run, live);
  coverage.left_out |= !hidden.empty();
  if (!hidden.empty())
    coverage.notes.push_back(strformat("A process cannot be recorded, because {}.", hidden));
  coverage.has_work = coverage.calls > 0;
  coverage.completed = live.waited == Duration();
  if (trace.deployment.nccl_version > kNewestKnownNccl)
    coverage.notes.push_back(strformat("NCCL {} may have calls that the recorder does not know.",
                                       format_nccl_version(trace.deployment.nccl_version)));
}

void add_rank(const RecordedRun& run, int rank, const PendingWork& work, Trace& trace) {
  const auto& [process, device, certain] = run.rank_map.ranks[rank];
  trace.deployment.process_of.push_back(process != kUnknown ? process
                                                            : static_cast<int>(run.recordings.size()) + rank);
  trace.deployment.device_of.push_back(device);
  RankFacts& facts = trace.ranks.emplace_back();
  if (process == kUnknown) return;
  const Recording& recording = run.recordings[process];
  const Header& header = recording.header;
  LiveState& live = trace.live.value();
  // A process that is killed along with the others has been quiet for about as long as they have.
  const bool has_left =
      recording.exited_first || (header.stamp.ended != 0 && header.stamp.suspended == 0 &&
                                 (!live.over || recording.ended_before_timeout ||
                                  2 * recording.quiet() < std::max(live.waited, live.waited_on_host)));
  facts = {.label = recording.label(),
           .gap = work.gap,
           .closed_its_comms = has_closed_its_comms(recording),
           .has_left = has_left,
           .host = text_of(header.host),
           .pid = recording.gone ? 0 : header.pid,
           .process_id = header.pid,
           .may_idle = header.last_idle != 0 && header.last_idle + header.stamp.timeout > header.stamp.time,
           .out_of_memory = header.out_of_memory != 0};
  if (recording.exited_first) live.exited_first.push_back(rank);
  if (!finished_or_went_on(recording)) live.idle.push_back(rank);
}

void add_history(RecordedRun& run, const CommPlan& plan, Trace& trace) {
  constexpr std::size_t kRecentCalls = 48;
  History& history = trace.history;
  history.ranks.resize(trace.ranks.size());
  const std::size_t length = history_length(trace.ranks.size());
  for (int process = 0; process < std::ssize(run.recordings); ++process) {
    const Recording& recording = run.recordings[process];
    std::map<std::pair<int, Sequence>, std::uint64_t> later_turns;
    for (std::size_t index = recording.records.size(); index-- > 0;) {
      const Record& record = recording.records[index];
      if (!is_transfer(record.kind)) continue;
      const auto [rank, comm] = run.rank_map.handles[process][record.comm];
      std::vector<PastCall>& calls = history.ranks[rank].calls;
      if (plan.ids[comm] == kNoComm || !trace.ranks[rank].has_history() || calls.size() == length) continue;
      Step step = transfer_of(record);
      step.comm = plan.ids[comm];
      step.line = run.site_of(process, record);
      step.launched_by = 0;
      // Turns rise, unless the file is damaged.
      const auto [later, is_last] =
          later_turns.try_emplace({rank, sequence_of(trace.program, step).value_or(Sequence())});
      if (!is_last && record.turn >= later->second) break;
      later->second = record.turn;
      calls.push_back({step, record.turn, record.joined != 0});
      std::vector<TimedCall>& recent = trace.ranks[rank].recent_calls;
      if (record.joined != 0 || recent.size() == kRecentCalls) continue;
      const Duration made = to_duration(record.time);
      const Duration ended = made + std::chrono::microseconds(recording.timings[index].ended);
      recent.push_back(
          {step.op, step.line, made, recording.has_finished(record) ? std::optional(ended) : std::nullopt});
    }
  }
  for (RankHistory& rank : history.ranks) std::ranges::reverse(rank.calls);
  for (RankFacts& rank : trace.ranks) std::ranges::reverse(rank.recent_calls);
}

Trace make_trace(std::vector<Recording> recordings, Symbolizer symbolizer, bool with_outline) {
  const bool has_heartbeat = leave_out_heartbeats(recordings);
  note_order_of_exits(recordings);
  note_ends_before_timeout(recordings);
  Trace trace;
  RecordedRun run(std::move(recordings), std::move(symbolizer), trace.history);
  describe_run(run, trace);
  if (has_heartbeat)
    trace.coverage.notes.emplace_back(
        "Small calls went on in another communicator. They count as a heartbeat, and not as progress.");
  const bool connecting = std::ranges::any_of(run.recordings, is_connecting);
  const std::vector<PendingWork> all_work = find_pending_work(run, connecting);
  if (all_work.empty()) return trace;
  for (int rank = 0; rank < std::ssize(all_work); ++rank) add_rank(run, rank, all_work[rank], trace);
  note_suspended_ranks(run, trace);
  add_stacks(run, trace);
  add_failures(run, trace);
  const CommPlan plan(run, trace.program);
  run.comm_names = plan.names_of_lookalikes(run.rank_map, trace.program);
  add_steps(run, plan, all_work, connecting, trace);
  add_history(run, plan, trace);
  if (with_outline) add_outlines(run, trace);
  return trace;
}

}  // namespace

Trace to_trace(std::vector<Recording> recordings, Symbolizer symbolizer) {
  return make_trace(std::move(recordings), std::move(symbolizer), false);
}

Trace to_outlined_trace(std::vector<Recording> recordings, Symbolizer symbolizer) {
  return make_trace(std::move(recordings), std::move(symbolizer), true);
}

std::vector<Trace> to_traces(const std::vector<std::vector<Recording>>& runs, const Symbolizer& symbolizer) {
  std::vector<Trace> traces;
  for (const std::vector<Recording>& run : runs) {
    Trace& trace = traces.emplace_back(to_outlined_trace(run, symbolizer));
    trace.was_run_again = was_run_again(run, runs);
    trace.was_restarted = trace.was_run_again || was_restarted(run, runs);
  }
  return traces;
}

}  // namespace scn::recording
