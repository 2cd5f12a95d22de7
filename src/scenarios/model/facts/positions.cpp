#include <algorithm>
#include <numeric>
#include <set>

#include "scenarios/model/facts/collect.hpp"
#include "scenarios/model/facts/wait_for.hpp"

namespace scn {
namespace {

using Kind = WaitVertex::Kind;

void sort_unique(std::vector<int>& ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
}

class Positions {
 public:
  Positions(const Analysis& analysis, const DeadlockSearch& search)
      : analysis_(analysis), vertices_(WaitFor(analysis, search).vertices()), position_(vertices_.size()) {}

  Facts collect() && {
    for (std::size_t index = 0; index < vertices_.size(); ++index) add_position(index);
    for (std::size_t index = 0; index < vertices_.size(); ++index) {
      const Kind kind = vertices_[index].kind;
      if ((kind == Kind::host && !is_past_open_end(index)) || kind == Kind::stream) add_waits(index);
    }
    for (const auto& [rank, step] : not_reached_) add({rank, step}, Position::Kind::not_reached);
    sort_positions(result_);
    result_.vertices = std::move(vertices_);
    return std::move(result_);
  }

 private:
  std::size_t add(Call call, Position::Kind kind) {
    result_.positions.push_back(position_of(analysis_.program, call, kind));
    return result_.positions.size() - 1;
  }

  /// Evidence does not show where a thread is after its last call.
  /// So its stream, which is the next vertex, stands for it.
  [[nodiscard]] bool is_past_open_end(std::size_t index) const {
    return analysis_.program.transcript && vertices_[index].kind == Kind::host &&
           analysis_.step(vertices_[index].call).op == Op::finish && index + 1 < vertices_.size() &&
           vertices_[index + 1].kind == Kind::stream;
  }

  void add_position(std::size_t index) {
    const WaitVertex& vertex = vertices_[index];
    const Call call = vertex.call;
    if (vertex.kind == Kind::absence && vertex.arcs.empty()) {
      const auto last = static_cast<StepIndex>(analysis_.program.steps_of(call.rank).size() - 1);
      position_[index] = add({call.rank, last}, Position::Kind::finished);
    } else if (vertex.kind == Kind::absence) {
      position_[index] = position_[vertex.arcs[0].to];
    } else if (is_past_open_end(index)) {
      position_[index] = result_.positions.size();
    } else if (vertex.kind != Kind::junction) {
      position_[index] = add(call, vertex.kind == Kind::host ? Position::Kind::host : Position::Kind::stream);
    }
    for (const WaitArc& arc : vertex.arcs) {
      const WaitVertex& target = vertices_[arc.to];
      if (target.kind == Kind::junction || arc.awaited.step == kNoStep) continue;
      // A rank that waits for its own stream waits for the whole of it.
      const bool own_stream =
          target.kind == Kind::stream && arc.awaited.rank == call.rank && arc.rule != Rule::flag;
      if (lies_beyond(analysis_.program, arc.awaited, target.call) && !own_stream) {
        StepIndex& step = not_reached_.try_emplace(arc.awaited.rank, kNoStep).first->second;
        step = std::min(step, arc.awaited.step);
      }
    }
  }

  /// The vertices behind a junction.
  const std::vector<std::size_t>& ends_of(std::size_t junction) {
    const auto [found, added] = ends_.try_emplace(junction);
    for (std::vector<std::size_t> open(added ? 1 : 0, junction); !open.empty();) {
      const std::size_t next = open.back();
      open.pop_back();
      if (vertices_[next].kind != Kind::junction) {
        found->second.push_back(next);
        continue;
      }
      for (const WaitArc& arc : vertices_[next].arcs) open.push_back(arc.to);
    }
    return found->second;
  }

  void add_waits(std::size_t from) {
    const WaitVertex& vertex = vertices_[from];
    std::set<std::size_t> linked;
    std::vector<int>& ranks = result_.positions[position_[from]].waits_for;
    for (const WaitArc& arc : vertex.arcs) {
      std::span<const std::size_t> ends = ends_of(arc.to);
      // Thousands that wait for thousands would make millions of edges.
      constexpr std::size_t kMostPerJunction = 4096;
      const std::size_t earlier = waiters_[arc.to]++;
      if (earlier * ends.size() > kMostPerJunction) ends = ends.subspan(earlier % ends.size(), 1);
      for (const std::size_t end : ends) {
        if (!linked.insert(position_[end]).second) continue;
        const bool causal = vertices_[end].is_end && (vertex.is_end || vertices_[end].kind == Kind::absence);
        result_.waits.push_back({position_[from], position_[end], std::string(info_of(arc.rule).name),
                                 arc.certain, causal, vertices_[end].kind == Kind::absence, arc.rule});
        if (vertices_[end].call.rank != vertex.call.rank) ranks.push_back(vertices_[end].call.rank);
      }
    }
    sort_unique(ranks);
  }

  const Analysis& analysis_;
  std::vector<WaitVertex> vertices_;
  std::vector<std::size_t> position_;
  std::map<std::size_t, std::vector<std::size_t>> ends_;
  std::map<std::size_t, std::size_t> waiters_;
  std::map<int, StepIndex> not_reached_;
  Facts result_;
};

}  // namespace

Facts facts_of_positions(const Analysis& analysis, const DeadlockSearch& search) {
  return Positions(analysis, search).collect();
}

Position position_of(const Program& program, Call call, Position::Kind kind) {
  const Step& step = step_at(program, call);
  Position position{
      call.rank,
      kind,
      kind == Position::Kind::stream ? program.streams[step.stream].name : program.threads[step.thread],
      call.step,
      program.line_of(step),
      quote(program, step)};
  if (program.transcript) {
    position.text =
        step.line == 0 ? program.transcript->ends[call.rank] : program.transcript->calls[step.line];
  } else if (kind == Position::Kind::finished) {
    const bool left = call.step > 0 && step_at(program, {call.rank, call.step - 1}).op == Op::exit;
    position.text = left ? "has left" : "has no steps left";
  }
  return position;
}

void sort_positions(Facts& facts) {
  std::vector<Position>& positions = facts.positions;
  std::vector<std::size_t> order(positions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](std::size_t index) { return std::pair(positions[index].rank, positions[index].kind); });
  std::vector<Position> sorted;
  std::vector<std::size_t> moved_to(order.size());
  for (const std::size_t index : order) {
    moved_to[index] = sorted.size();
    sorted.push_back(std::move(positions[index]));
  }
  positions = std::move(sorted);
  for (Wait& wait : facts.waits) {
    wait.from = moved_to[wait.from];
    wait.to = moved_to[wait.to];
  }
}

bool lies_beyond(const Program& program, Call awaited, Call position) {
  const Step& step = step_at(program, awaited);
  return awaited.step > position.step && step.op != Op::finish;
}

}  // namespace scn
