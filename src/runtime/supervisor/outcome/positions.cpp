#include "runtime/supervisor/outcome/watchdog.hpp"

#include <algorithm>
#include <set>

namespace scn {
namespace {

using State = ThreadProgress::State;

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

}  // namespace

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

std::vector<Position> positions_of(const Program& program, const std::vector<RankProgress>& ranks) {
  std::vector<Position> positions;
  const std::vector<int> behind = stragglers(ranks);
  for (const RankProgress& rank : ranks) {
    if (rank.phase == Phase::steps || rank.phase == Phase::drain) {
      const auto threads = static_cast<ThreadId>(rank.threads.size());
      for (ThreadId id = 0; id < threads; ++id) {
        add_thread(program, rank.rank, id, rank.threads[id], positions);
      }
      continue;
    }
    const bool waits = !std::ranges::binary_search(behind, rank.rank);
    positions.push_back({.rank = rank.rank,
                         .lane = "host",
                         .text = strformat("({}{})", waits ? "end of " : "", name_of(rank.phase)),
                         .waits_for = waits ? behind : std::vector<int>()});
  }
  return positions;
}

}  // namespace scn
