#include "scenarios/shrink/edits.hpp"

#include <algorithm>
#include <array>
#include <optional>

namespace scn {
namespace {

/// Steps with the same key, and the same number of such steps before them on their rank, belong together.
using Key = std::array<int, 4>;

Key key_of(const Program& program, int rank, const Step& step) {
  const int own = program.comms[step.comm].local_rank(rank);
  if (step.op == Op::send) return {static_cast<int>(Op::send), step.comm, own, step.peer};
  if (step.op == Op::recv) return {static_cast<int>(Op::send), step.comm, step.peer, own};
  return {static_cast<int>(is_collective(step.op) ? Op::all_reduce : step.op), step.comm, 0, 0};
}

class SetFinder {
 public:
  SetFinder(const Program& program, bool across_ranks) : program_(program), across_ranks_(across_ranks) {}

  std::vector<StepSet> find() && {
    for (int rank = 0; rank < program_.ranks(); ++rank) scan(rank);
    std::ranges::stable_sort(
        sets_, [](const StepSet& a, const StepSet& b) { return a.front().index < b.front().index; });
    return std::move(sets_);
  }

 private:
  std::size_t join(const Key& key, int occurrence, StepAt at) {
    const auto [entry, is_new] = known_.try_emplace({key, occurrence}, sets_.size());
    if (is_new) sets_.emplace_back();
    sets_[entry->second].push_back(at);
    return entry->second;
  }

  /// A helper thread, a graph, a lock or a timer goes as a whole.
  std::size_t join_whole(Subject subject, int object, StepAt at) {
    return join({-1, static_cast<int>(subject), object, 0}, 0, at);
  }

  void scan(int rank) {
    if (!across_ranks_) known_.clear();
    std::map<std::pair<Key, bool>, int> seen;
    std::vector<std::size_t> open_groups;
    std::size_t graph = 0;
    const auto& steps = program_.steps_of(rank);
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      const StepAt at{rank, index};
      if (step.replayed || step.op == Op::finish) continue;
      if (step.thread != kMainThread) join_whole(Subject::thread, step.thread, at);
      if (step.captured || step.op == Op::capture_end) sets_[graph].push_back(at);
      const Subject subject = operation(step.op).subject;
      if (subject == Subject::thread || subject == Subject::graph || subject == Subject::timer ||
          subject == Subject::lock) {
        const std::size_t whole = join_whole(subject, step.object, at);
        if (step.op == Op::capture_begin) graph = whole;
      }
      if (step.op == Op::group_end && !open_groups.empty()) {
        sets_[open_groups.back()].push_back(at);
        open_groups.pop_back();
        continue;
      }
      const Key key = key_of(program_, rank, step);
      const std::size_t own = join(key, seen[{key, step.op == Op::recv}]++, at);
      if (step.op == Op::group_start) open_groups.push_back(own);
    }
  }

  const Program& program_;
  bool across_ranks_;
  std::map<std::pair<Key, int>, std::size_t> known_;
  std::vector<StepSet> sets_;
};

/// The world rank that a transfer reaches when removed ranks pass it on.
std::optional<int> bypassed_peer(const Program& program, const Step& step, const std::set<int>& removed) {
  const Comm& comm = program.comms[step.comm];
  const auto alike = [&](const Step& other) {
    return other.op == step.op && other.comm == step.comm && comm.holds(other.peer);
  };
  int peer = comm.member(step.peer);
  for (std::size_t hops = 0; removed.contains(peer); ++hops) {
    const auto& steps = program.steps_of(peer);
    const auto onward = std::ranges::find_if(steps, alike);
    if (onward == steps.end() || hops > removed.size()) return std::nullopt;
    peer = comm.member(onward->peer);
  }
  return peer;
}

template <class Change>
std::function<void(Program&)> on_each_step(Change change) {
  return [change](Program& program) {
    for (auto& steps : program.steps) std::ranges::for_each(steps, change);
  };
}

bool has_size(const Step& step) { return operation(step.op).takes(Option::count); }

/// The smallest counts that keep their order, so that equal ones stay equal and unequal ones unequal.
void minimise_counts(Program& program) {
  std::map<std::uint64_t, std::uint64_t> smaller{{0, 0}};
  on_each_step([&](const Step& step) { smaller.emplace(has_size(step) ? step.count : 0, 0); })(program);
  std::uint64_t next = 0;
  for (auto& [count, replacement] : smaller) replacement = next++;
  on_each_step([&](Step& step) { step.count = has_size(step) ? smaller[step.count] : step.count; })(program);
}

}  // namespace

std::vector<StepSet> removable_sets(const Program& program, bool across_ranks) {
  return SetFinder(program, across_ranks).find();
}

Program without_steps(const Program& program, const std::set<StepAt>& removed) {
  Program smaller = program;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    auto& steps = smaller.steps[rank];
    steps.clear();
    StepIndex index = 0;
    for (const Step& step : program.steps_of(rank)) {
      if (!removed.contains({rank, index++})) steps.push_back(step);
    }
  }
  return smaller;
}

Program without_ranks(const Program& program, const std::set<int>& removed, bool bypass) {
  std::map<int, int> renumbered;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    if (!removed.contains(rank)) renumbered.emplace(rank, static_cast<int>(renumbered.size()));
  }
  Program smaller = program;
  for (Comm& comm : smaller.comms) {
    std::vector<int> members;
    for (const int member : comm.members()) {
      if (!removed.contains(member)) members.push_back(renumbered.at(member));
    }
    comm.set_members(std::move(members));
  }
  smaller.steps.clear();
  smaller.rank_environments.clear();
  for (const auto& [rank, new_rank] : renumbered) {
    if (program.rank_environments.contains(rank))
      smaller.rank_environments[new_rank] = program.rank_environments.at(rank);
    auto& steps = smaller.steps.emplace_back();
    for (Step step : program.steps_of(rank)) {
      const Comm& comm = program.comms[step.comm];
      if ((has_peer(step.op) || has_root(step.op)) && comm.holds(step.peer)) {
        int peer = comm.member(step.peer);
        if (bypass && is_p2p(step.op)) peer = bypassed_peer(program, step, removed).value_or(peer);
        if (removed.contains(peer) && has_peer(step.op)) continue;
        step.peer = removed.contains(peer) ? 0 : smaller.comms[step.comm].local_rank(renumbered.at(peer));
      }
      steps.push_back(step);
    }
  }
  return smaller;
}

std::vector<std::function<void(Program&)>> simplifications(const Program& program) {
  std::vector<std::function<void(Program&)>> edits;
  for (std::size_t id = kWorld + 1; id < program.comms.size(); ++id) {
    if (program.comms[id].size() != program.ranks()) continue;
    edits.push_back(on_each_step([id](Step& step) { step.comm = step.comm == id ? kWorld : step.comm; }));
  }
  for (std::size_t id = kMainStream + 1; id < program.streams.size(); ++id) {
    edits.push_back(
        on_each_step([id](Step& step) { step.stream = step.stream == id ? kMainStream : step.stream; }));
  }
  for (const auto& variable : program.environment) {
    edits.emplace_back([name = variable.first](Program& edited) { edited.environment.erase(name); });
  }
  edits.push_back(on_each_step([](Step& step) { step.type = DataType::float32; }));
  edits.push_back(on_each_step([](Step& step) { step.reduction = Reduction::sum; }));
  edits.push_back(on_each_step([](Step& step) { step.chained = false; }));
  edits.push_back(on_each_step([](Step& step) {
    step.in_place = step.unverified = false;
    step.offset = 0;
    step.payload = 0;
  }));
  edits.emplace_back(minimise_counts);
  for (const std::uint64_t divisor : {1024U, 32U, 4U}) {
    edits.push_back(on_each_step([divisor](Step& step) {
      if (has_size(step)) step.count = (step.count + divisor - 1) / divisor;
    }));
  }
  return edits;
}

}  // namespace scn
