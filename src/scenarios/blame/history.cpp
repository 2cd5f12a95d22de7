#include "scenarios/blame/history.hpp"

#include <map>

#include "scenarios/frames/frameworks.hpp"
#include "scenarios/program/matching.hpp"

namespace scn {
namespace {

/// By rank, the last step that has been launched when the run goes wrong.
std::vector<StepIndex> steps_reached(const Program& program, const Facts& facts) {
  std::vector<StepIndex> reached(program.steps.size(), kNoStep);
  // A stream says more than its thread, which may have run ahead, and a wrong call says more than either.
  for (const Position::Kind kind : {Position::Kind::host, Position::Kind::stream, Position::Kind::call}) {
    std::map<int, StepIndex> latest;
    for (const Position& position : facts.positions) {
      if (position.kind != kind) continue;
      const StepIndex launch = step_at(program, position.call()).launched_by;
      latest[position.rank] = std::max({latest[position.rank], position.step, launch});
    }
    for (const auto& [rank, step] : latest) reached[rank] = step;
  }
  return reached;
}

}  // namespace

std::string Site::name(std::string_view call) const {
  const std::string_view what = action.empty() ? call : action;
  return what.empty() || place.empty() ? std::string(what) + place : strformat("{} at {}", what, place);
}

bool Site::looks_like(const Site& other) const {
  const auto called = [](const CallStack& frames) {
    const Frame* const cited = cited_frame(frames);
    return cited == nullptr || cited == frames.data() ? "" : std::prev(cited)->function;
  };
  return !place.empty() && place == other.place && called(stack) == called(other.stack);
}

std::string Site::name_beside(const Site& other, std::string_view call) const {
  const Frame* const frame = looks_like(other) ? differing_frame(stack, other.stack) : nullptr;
  if (frame == nullptr || frame->line == 0) return name(call);
  return strformat("{}, {} {}", name(call), frame > cited_frame(stack) ? "from" : "in", frame->short_place());
}

std::string Site::describe() const {
  if (stack.empty()) return "an unknown place";
  const Frame* const cited = cited_frame(stack);
  const Frame& frame = cited != nullptr ? *cited : stack[0];
  return frame.line == 0 ? frame.function : strformat("{}, in {}", frame.place(), frame.function);
}

const Frame* differing_frame(const CallStack& stack, const CallStack& other) {
  const auto is_own = [&](const Frame& frame) {
    return std::ranges::none_of(other,
                                [&](const Frame& one) { return one.short_place() == frame.short_place(); });
  };
  auto found = std::find_if(stack.rbegin(), stack.rend(),
                            [&](const Frame& frame) { return is_users(frame) && is_own(frame); });
  if (found == stack.rend()) found = std::find_if(stack.rbegin(), stack.rend(), is_own);
  return found == stack.rend() ? nullptr : &*found;
}

History history_of(const Program& scenario, const Facts& facts) {
  const std::size_t length = history_length(scenario.steps.size());
  const std::vector<StepIndex> reached = steps_reached(scenario, facts);
  History history;
  for (int rank = 0; rank < scenario.ranks(); ++rank) {
    RankHistory& own = history.ranks.emplace_back(RankHistory{.ends_here = true});
    const std::vector<Step>& steps = scenario.steps_of(rank);
    std::map<Sequence, std::uint64_t> turns;
    for (StepIndex index = 0; index < steps.size() && own.ends_here; ++index) {
      const Step& step = steps[index];
      const std::optional<Sequence> sequence = sequence_of(scenario, step);
      if (!sequence || step.captured || step.op == Op::warm_up) continue;
      if (index <= reached[rank] && own.calls.size() == 2 * length)
        own.calls.erase(own.calls.begin(), own.calls.begin() + static_cast<std::ptrdiff_t>(length));
      const bool joined =
          !own.calls.empty() && own.calls.back().step.launched_by == step.launched_by && !step.replayed;
      own.calls.push_back({step, turns[*sequence]++, joined});
      own.still_to_come += index > reached[rank] ? 1 : 0;
      own.ends_here = own.still_to_come < length;
      while (history.sites.size() <= step.line)
        history.sites.push_back({strformat("line {}", history.sites.size())});
    }
  }
  return history;
}

}  // namespace scn
