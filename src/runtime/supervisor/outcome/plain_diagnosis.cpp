#include "runtime/supervisor/outcome/watchdog.hpp"

#include <algorithm>
#include <set>

namespace scn {
namespace {

using State = ThreadProgress::State;

/// The ranks that the others wait for at the end of a phase.
std::vector<int> stragglers(const std::vector<RankProgress>& ranks) {
  const auto passed = [](const RankProgress& rank) {
    return rank.arrivals[static_cast<std::size_t>(BarrierKind::phase)];
  };
  std::uint32_t fewest = UINT32_MAX;
  for (const RankProgress& rank : ranks) fewest = std::min(fewest, passed(rank));
  std::vector<int> behind;
  for (const RankProgress& rank : ranks) {
    if (passed(rank) == fewest) behind.push_back(rank.rank);
  }
  return behind;
}

void add_thread(const Program& program, int rank, ThreadId id, const ThreadProgress& thread,
                std::vector<Position>& positions) {
  if (thread.state == State::not_started) return;
  const auto& steps = program.steps_of(rank);
  const auto add = [&](Position::Kind kind, const std::string& lane, StepIndex index) {
    positions.push_back({rank, kind, lane, index, steps[index].line, quote(program, steps[index])});
  };
  add(thread.state == State::ended ? Position::Kind::finished : Position::Kind::host, program.threads[id],
      thread.step);
  std::set<StreamId> shown;
  for (StepIndex index = 0; index < thread.step; ++index) {
    const Step& step = steps[index];
    const bool queued = step.thread == id && runs_on_stream(step) && step.launched_by < thread.step &&
                        step.launched_by >= thread.finished_below.at(step.stream);
    if (queued && shown.insert(step.stream).second)
      add(Position::Kind::stream, program.streams[step.stream].name, index);
  }
}

Diagnosis with_positions(const Program& program, const std::vector<RankProgress>& ranks) {
  Diagnosis diagnosis{.cause = Cause::platform};
  const std::vector<int> behind = stragglers(ranks);
  for (const RankProgress& rank : ranks) {
    if (rank.phase == Phase::steps || rank.phase == Phase::drain) {
      const auto threads = static_cast<ThreadId>(rank.threads.size());
      for (ThreadId id = 0; id < threads; ++id) {
        add_thread(program, rank.rank, id, rank.threads[id], diagnosis.positions);
      }
      continue;
    }
    const bool waits = !std::ranges::binary_search(behind, rank.rank);
    diagnosis.positions.push_back({.rank = rank.rank,
                                   .lane = "host",
                                   .text = strformat("({}{})", waits ? "end of " : "", name_of(rank.phase)),
                                   .waits_for = waits ? behind : std::vector<int>()});
  }
  return diagnosis;
}

}  // namespace

Diagnosis diagnose_phase(const Program& program, const std::vector<RankProgress>& ranks, Phase phase) {
  Diagnosis diagnosis = with_positions(program, ranks);
  const std::string_view work = phase == Phase::set_up   ? "opening the GPU and filling buffers"
                                : phase == Phase::init   ? "creating and connecting communicators"
                                : phase == Phase::verify ? "checking the results"
                                                         : "freeing what the steps used";
  diagnosis.explanation =
      strformat("The tool's own calls for {} did not return{}. The scenario is not the cause.", work,
                ranks.empty() ? "" : " on " + name_ranks(stragglers(ranks)));
  diagnosis.fix =
      phase == Phase::init
          ? "Run with NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME, the firewall and P2P between the GPUs."
          : "Check the driver and the GPUs, and look for their errors in the kernel's log.";
  return diagnosis;
}

Diagnosis diagnose_frozen(const Program& program, const std::vector<RankProgress>& ranks,
                          const std::vector<int>& frozen) {
  Diagnosis diagnosis = with_positions(program, ranks);
  diagnosis.explanation = strformat(
      "The worker process of {} is not running: even its thread that makes no NCCL or CUDA call is silent.",
      name_ranks(frozen));
  diagnosis.fix = "Look for what stopped it: a signal, a debugger, a frozen cgroup or a host out of memory.";
  return diagnosis;
}

Diagnosis diagnose_own_ranks(const Program& program, const std::vector<RankProgress>& ranks,
                             const Prediction& prediction) {
  Diagnosis diagnosis = with_positions(program, ranks);
  diagnosis.cause = Cause::none;
  diagnosis.explanation = "This process sees only its own ranks, so it names no culprit.";
  diagnosis.fix = "Compare with the other processes' reports, or use nccl-scenarios-mpi.";
  if (prediction.verdict != Verdict::ok) {
    diagnosis.explanation += strformat("\nThe rules predict {}:\n{}", name_of(prediction.verdict),
                                       prediction.diagnosis.explanation);
    diagnosis.fix = prediction.diagnosis.fix;
  }
  return diagnosis;
}

}  // namespace scn
