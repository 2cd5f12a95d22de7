#include "scenarios/evidence/recording/to_trace.hpp"

#include <numeric>

#include "scenarios/evidence/recording/rank_steps.hpp"

namespace scn::recording {
namespace {

using evidence::RankFacts;
using evidence::Trace;

constexpr evidence::EvidenceKind kRecording{.name = "recording",
                                            .file_noun = "recording",
                                            .record_noun = "record",
                                            .advice =
                                                "Run every node's processes under `watch`, with one --out "
                                                "folder that they share. The recorder sees NCCL "
                                                "only if it is a shared library.",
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

/// Lists all suspended ranks in a note. Only those suspended before the standstill can have caused it, since
/// users also attach a debugger to a job that already hangs.
void note_suspended_ranks(const RecordedRun& run, Trace& trace) {
  std::uint64_t last_progress = 0;
  for (const Recording& recording : run.recordings) {
    if (recording.is_held_up())
      last_progress = std::max(last_progress, recording.header.stamp.time - recording.quiet().count());
  }
  const std::uint64_t standstill = last_progress + Duration(std::chrono::seconds(1)).count();
  std::vector<int> all;
  for (int rank = 0; rank < std::ssize(trace.ranks); ++rank) {
    if (!trace.ranks[rank].seen() || run.recording_of(rank).header.stamp.suspended == 0) continue;
    all.push_back(rank);
    if (run.recording_of(rank).header.stamp.time < standstill) trace.standstill->suspended.push_back(rank);
  }
  if (!all.empty())
    trace.coverage.notes.push_back(strformat("Suspended by a signal or a debugger: {}.", name_ranks(all)));
}

void describe_run(const RecordedRun& run, Trace& trace) {
  evidence::Standstill& standstill = trace.standstill.emplace();
  evidence::Coverage& coverage = trace.coverage = {.kind = &kRecording, .files = run.recordings.size()};
  standstill.over = true;
  std::string hidden;
  for (const Recording& recording : run.recordings) {
    const Header& header = recording.header;
    coverage.calls += header.forgotten_calls;
    for (const Sequence& sequence : recording.sequences) coverage.calls += sequence.total;
    coverage.left_out |= recording.wait_in_nccl() && !recording.is_held_up();
    trace.deployment.nccl_version = std::max(trace.deployment.nccl_version, header.nccl_version);
    const std::string settings = text_of(header.environment);
    for (const std::string_view line : split(settings, '\n')) {
      if (const auto parts = split(line, '='); parts.size() == 2)
        trace.program.environment.emplace(parts[0], parts[1]);
    }
    if (hidden.empty()) hidden = recording.why_nccl_is_hidden();
    if (!recording.is_held_up()) continue;
    standstill.waited = std::max(standstill.waited, recording.wait_in_nccl().value_or(Duration()));
    standstill.timeout = Duration(std::min<std::uint64_t>(header.stamp.timeout, INT64_MAX));
    standstill.over &= recording.gone;
  }
  standstill.observation.overdue = standstill.waited_enough();
  coverage.left_out |= !hidden.empty();
  if (!hidden.empty())
    coverage.notes.push_back(strformat("A process cannot be recorded, because {}.", hidden));
  coverage.has_work = coverage.calls > 0;
  coverage.completed = standstill.waited == Duration();
  if (trace.deployment.nccl_version > kNewestKnownNccl)
    coverage.notes.push_back(strformat("NCCL {} may have calls that the recorder does not know.",
                                       format_nccl_version(trace.deployment.nccl_version)));
}

RankFacts facts_of(RecordedRun& run, int rank, const Backlog& backlog,
                   const evidence::Standstill& standstill) {
  const Recording& recording = run.recording_of(rank);
  const Header& header = recording.header;
  // A process that is killed along with the others has been quiet for about as long as they have.
  run.whereabouts[rank].left = header.stamp.ended != 0 && header.stamp.suspended == 0 &&
                               (!standstill.over || 2 * recording.quiet() < standstill.waited);
  return {.label = recording.label(),
          .cut = backlog.doubt,
          .host = text_of(header.host),
          .pid = recording.gone ? 0 : header.pid};
}

}  // namespace

Trace to_trace(std::vector<Recording> recordings, Symbolizer symbolizer) {
  const auto run = std::make_shared<RecordedRun>(std::move(recordings), std::move(symbolizer));
  Trace trace;
  describe_run(*run, trace);
  const bool connecting = std::ranges::any_of(run->recordings, is_connecting);
  const std::vector<Backlog> backlogs = find_backlogs(*run, connecting);
  const int ranks = static_cast<int>(backlogs.size());
  for (int rank = 0; rank < ranks; ++rank) {
    const auto& [process, device, certain] = run->roster.ranks[rank];
    const bool seen = process != kUnknown;
    trace.ranks.push_back(seen ? facts_of(*run, rank, backlogs[rank], *trace.standstill) : RankFacts());
    trace.deployment.process_of.push_back(seen ? process : static_cast<int>(run->recordings.size()) + rank);
    trace.deployment.device_of.push_back(device);
  }
  note_suspended_ranks(*run, trace);
  trace.program.source = std::make_shared<SourceFile>("the recordings", "");
  trace.program.transcript = {[run](const Step& step) { return run->call_text(step.line); },
                              std::bind_front(&RecordedRun::end_text, run), true};
  trace.cite = std::bind_front(&RecordedRun::cite, run);
  trace.standstill->activity = std::bind_front(&RecordedRun::activity, run);
  trace.standstill->work_before = [run](const Step& step) { return run->work_before(step.line); };
  add_steps(*run, backlogs, connecting, trace);
  return trace;
}

}  // namespace scn::recording
