#include "scenarios/model/hazards/locks.hpp"

#include <algorithm>
#include <utility>

namespace scn {
namespace {

using State = DeadlockSearch::State;

/// One thread's steps from a `lock` to its `unlock`.
struct Section {
  std::pair<int, ObjectId> mutex;  ///< its process and name
  std::pair<int, ThreadId> thread;
  Call lock;
  Call unlock;
};

/// Leaves out the locks that only one thread takes.
std::vector<Section> contended_sections(const Analysis& analysis) {
  std::vector<Section> sections;
  std::map<std::pair<int, ObjectId>, std::set<std::pair<int, ThreadId>>> takers;
  for (int rank = 0; rank < analysis.program.ranks(); ++rank) {
    std::map<std::pair<ThreadId, ObjectId>, StepIndex> taken_at;
    const auto& steps = analysis.program.steps_of(rank);
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      if (step.op == Op::lock) taken_at[{step.thread, step.object}] = index;
      if (step.op != Op::unlock) continue;
      sections.push_back({{analysis.process_of(rank), step.object},
                          {rank, step.thread},
                          {rank, taken_at.at({step.thread, step.object})},
                          {rank, index}});
      takers[sections.back().mutex].insert(sections.back().thread);
    }
  }
  std::erase_if(sections, [&](const Section& section) { return takers[section.mutex].size() < 2; });
  return sections;
}

class LockSearch {
 public:
  LockSearch(const Analysis& analysis, const DeadlockSearch& best, const DeadlockSearch& worst,
             const std::vector<Section>& sections)
      : graph_(analysis.graph), best_(best), sections_(sections) {
    for (const Section& section : sections) {
      const std::vector<State> past = with_past_of(graph_.returned(section.lock), best, true, {});
      const std::vector<State> sure = with_past_of(graph_.entered(section.unlock), best, true, past);
      const std::vector<State> possible = with_past_of(graph_.entered(section.unlock), worst, false, past);
      std::vector<Relation>& row = relations_.emplace_back();
      for (const Section& other : sections) {
        const Node taken = graph_.returned(other.lock);
        const bool before = past[taken] == State::comes;
        row.push_back({before, past[graph_.entered(other.unlock)] == State::comes,
                       !before && sure[taken] == State::comes,
                       !before && (sure[taken] == State::comes || possible[taken] == State::comes)});
      }
    }
  }

  /// Of two sections on one lock, the one that goes first cannot end before the other has begun.
  [[nodiscard]] std::optional<LockDeadlock> certain() const {
    for (std::size_t holder = 0; holder < sections_.size(); ++holder) {
      for (std::size_t waiter = 0; waiter < sections_.size(); ++waiter) {
        const Relation& reverse = relations_[waiter][holder];
        if (relations_[holder][waiter].must_need && blocks(holder, waiter) &&
            (reverse.taken_before || reverse.must_need))
          return deadlock_of({holder}, true);
      }
    }
    return std::nullopt;
  }

  /// A ring of holders, each of which needs a thread that the next one blocks.
  std::optional<LockDeadlock> possible() {
    for (std::size_t first = 0; first < sections_.size(); ++first) {
      std::vector<std::size_t> ring{first};
      if (close(ring)) return deadlock_of(ring, false);
      if (tries_left_ <= 0) return LockDeadlock{.lock = sections_[first].lock};
    }
    return std::nullopt;
  }

 private:
  /// How another section stands to this one.
  struct Relation {
    bool taken_before;     ///< it is sure to have begun when this one does
    bool released_before;  ///< it is sure to have ended by then
    bool must_need;        ///< this one ends only after it has begun
    bool may_need;
  };

  /// `marks`, with the node and all that it waits for. The waits of a node that is marked already are over.
  [[nodiscard]] std::vector<State> with_past_of(Node start, const DeadlockSearch& search, bool certain_only,
                                                std::vector<State> marks) const {
    marks.resize(graph_.size(), State::unknown);
    for (std::vector<Node> open{start}; !open.empty();) {
      const Node node = open.back();
      open.pop_back();
      if (std::exchange(marks[node], State::comes) == State::comes) continue;
      search.each_wait(node, [&](Node target, const WaitGraph::Edge& edge) {
        if (!certain_only || edge.certain != 0) open.push_back(target);
      });
    }
    return marks;
  }

  /// Whether the one section can be under way when the other's thread asks for the same lock.
  [[nodiscard]] bool blocks(std::size_t holder, std::size_t waiter) const {
    return sections_[holder].mutex == sections_[waiter].mutex &&
           sections_[holder].thread != sections_[waiter].thread && !relations_[holder][waiter].taken_before &&
           !relations_[waiter][holder].released_before;
  }

  /// The sections that the thread is in when it has begun this one.
  [[nodiscard]] std::vector<std::size_t> enclosing(std::size_t inner) const {
    std::vector<std::size_t> open;
    for (std::size_t outer = 0; outer < sections_.size(); ++outer) {
      const Relation& relation = relations_[inner][outer];
      if (sections_[outer].thread == sections_[inner].thread && relation.taken_before &&
          !relation.released_before)
        open.push_back(outer);
    }
    return open;
  }

  [[nodiscard]] bool can_overlap(std::size_t one, std::size_t other) const {
    if (relations_[one][other].released_before || relations_[other][one].released_before) return false;
    for (const std::size_t ours : enclosing(one)) {
      for (const std::size_t theirs : enclosing(other)) {
        if (ours != theirs && sections_[ours].mutex == sections_[theirs].mutex) return false;
      }
    }
    return true;
  }

  /// Extends the ring until its last holder needs a thread that its first one blocks.
  bool close(std::vector<std::size_t>& ring) {
    for (std::size_t waiter = 0; waiter < sections_.size() && tries_left_ > 0; ++waiter) {
      if (!relations_[ring.back()][waiter].may_need) continue;
      if (blocks(ring.front(), waiter)) return true;
      if (sections_[waiter].mutex == sections_[ring.front()].mutex) continue;
      tries_left_ -= std::ssize(sections_);
      for (std::size_t next = ring.front() + 1; next < sections_.size(); ++next) {
        const auto fits = [&](std::size_t holder) { return holder != next && can_overlap(holder, next); };
        if (!blocks(next, waiter)) continue;
        tries_left_ -= std::ssize(sections_) * std::ssize(ring);
        if (tries_left_ <= 0 || !std::ranges::all_of(ring, fits)) continue;
        ring.push_back(next);
        if (close(ring)) return true;
        ring.pop_back();
      }
    }
    return false;
  }

  [[nodiscard]] LockDeadlock deadlock_of(const std::vector<std::size_t>& holders, bool is_certain) const {
    LockDeadlock deadlock{.certain = is_certain, .lock = sections_[holders.front()].lock};
    for (const std::size_t holder : holders)
      deadlock.past =
          with_past_of(graph_.returned(sections_[holder].lock), best_, true, std::move(deadlock.past));
    return deadlock;
  }

  const WaitGraph& graph_;
  const DeadlockSearch& best_;
  const std::vector<Section>& sections_;
  std::vector<std::vector<Relation>> relations_;  ///< by this section, and then by the other
  std::ptrdiff_t tries_left_ = 200'000'000;
};

}  // namespace

std::optional<LockDeadlock> find_lock_deadlock(const Analysis& analysis, const DeadlockSearch& best,
                                               const DeadlockSearch& worst) {
  // In nodes visited: each section takes three walks of the graph.
  constexpr std::size_t kMostWork = 100'000'000;
  const std::vector<Section> sections = contended_sections(analysis);
  if (sections.empty()) return std::nullopt;
  if (sections.size() * analysis.graph.size() > kMostWork) return LockDeadlock{.lock = sections.front().lock};
  LockSearch search(analysis, best, worst, sections);
  const auto certain = search.certain();
  return certain ? certain : search.possible();
}

void add_waits_for_holders(Analysis& analysis, const std::vector<State>& past) {
  WaitGraph& graph = analysis.graph;
  const std::vector<Section> sections = contended_sections(analysis);
  const auto has_begun = [&](const Section& section) {
    return past[graph.returned(section.lock)] == State::comes;
  };
  std::map<std::pair<int, ObjectId>, const Section*> holders;
  for (const Section& section : sections) {
    if (has_begun(section) && past[graph.entered(section.unlock)] != State::comes)
      holders[section.mutex] = &section;
  }
  for (const Section& section : sections) {
    const auto holder = holders.find(section.mutex);
    if (holder != holders.end() && !has_begun(section) && holder->second->thread != section.thread)
      graph.must_wait(graph.returned(section.lock), graph.entered(holder->second->unlock), Rule::lock);
  }
}

}  // namespace scn
