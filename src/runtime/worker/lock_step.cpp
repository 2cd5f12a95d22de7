#include "runtime/worker/lock_step.hpp"

#include <algorithm>
#include <set>

#include "scenarios/program/matching.hpp"

namespace scn {
namespace {

using Part = LockStep::Part;
using Kind = LockStep::Round::Kind;

/// These block on another rank's call outside any group, or mean something only with a thread per rank.
bool needs_own_thread(const Program& program, const Step& step) {
  const Operation& entry = operation(step.op);
  if (entry.family == Family::nccl_host) {
    return step.op != Op::group_start && step.op != Op::group_end && step.op != Op::comm_register &&
           step.op != Op::comm_deregister;
  }
  return entry.subject == Subject::thread || entry.subject == Subject::lock || is_barrier_of_some(step) ||
         entry.subject == Subject::graph || step.op == Op::flag_wait || is_one_sided(step.op) ||
         program.streams[step.stream].kind == StreamKind::per_thread ||
         (is_transfer(step.op) &&
          (!program.comms[step.comm].blocking || !program.comms[step.comm].config.empty()));
}

class Planner {
 public:
  explicit Planner(const Program& program) : program_(program), next_(program.steps.size()) {}

  LockStep plan() && {
    refuse_steps();
    while (plan_.obstacle.empty()) {
      std::vector<Part> fronts = advance_alone();
      if (fronts.empty()) break;
      if (!add_together(fronts) && !add_group(fronts)) {
        refuse(first_step(fronts.front()), "has no matching call that the other ranks can make with it");
      }
    }
    return std::move(plan_);
  }

 private:
  [[nodiscard]] const Step& first_step(const Part& part) const {
    return program_.steps_of(part.rank)[part.first];
  }

  void refuse(const Step& step, std::string_view why) {
    if (!plan_.obstacle.empty()) return;
    plan_.obstacle =
        strformat("one thread cannot drive it: {} on line {} {}", name_of(step.op), step.line, why);
  }

  void refuse_steps() {
    for (const auto& steps : program_.steps) {
      int depth = 0;
      const Step* outermost = nullptr;
      for (const Step& step : steps) {
        if (needs_own_thread(program_, step)) refuse(step, "needs a thread per rank");
        if (depth > 0 && meets_on_host(step.op)) refuse(step, "is inside a group");
        if (step.op == Op::group_start && depth++ == 0) outermost = &step;
        if (step.op == Op::group_end && --depth < 0) refuse(step, "closes no group");
      }
      if (depth > 0) refuse(*outermost, "is never closed");
    }
  }

  void add(Kind kind, const std::vector<Part>& parts) {
    for (const Part& part : parts) next_[part.rank] = part.last + 1;
    plan_.rounds.push_back({kind, parts});
  }

  /// Takes each rank as far as it goes without the others, and returns what each unfinished one needs next.
  std::vector<Part> advance_alone() {
    std::vector<Part> fronts;
    for (int rank = 0; rank < program_.ranks(); ++rank) {
      const auto& steps = program_.steps_of(rank);
      for (StepIndex at = next_[rank]; at < steps.size(); ++at) {
        const Op op = steps[at].op;
        if (is_transfer(op) || op == Op::group_start || meets_on_host(op)) {
          fronts.push_back({rank, at, end_of_group(steps, at)});
          break;
        }
        add(Kind::alone, {{rank, at, at}});
      }
    }
    return fronts;
  }

  static StepIndex end_of_group(const std::vector<Step>& steps, StepIndex at) {
    for (int depth = 0;; ++at) {
      depth += steps[at].op == Op::group_start ? 1 : steps[at].op == Op::group_end ? -1 : 0;
      if (depth == 0) return at;
    }
  }

  bool add_together(const std::vector<Part>& fronts) {
    const Op op = first_step(fronts.front()).op;
    const auto alike =
        std::ranges::count_if(fronts, [&](const Part& part) { return first_step(part).op == op; });
    if (!meets_on_host(op) || alike != program_.ranks()) return false;
    add(Kind::together, fronts);
    return true;
  }

  /// A call that its peers do not make in the same group could block the thread while it connects.
  bool add_group(std::vector<Part> parts) {
    std::erase_if(parts, [&](const Part& part) { return meets_on_host(first_step(part).op); });
    for (auto waiting = unmatched(parts); !waiting.empty(); waiting = unmatched(parts)) {
      std::erase_if(parts, [&](const Part& part) { return waiting.contains(part.rank); });
    }
    if (!parts.empty()) add(Kind::group, parts);
    return !parts.empty();
  }

  /// The ranks that make more calls towards some peer than it makes towards them.
  [[nodiscard]] std::set<int> unmatched(const std::vector<Part>& parts) const {
    std::map<std::pair<int, Sequence>, int> calls;
    for (const Part& part : parts) {
      for (StepIndex at = part.first; at <= part.last; ++at) {
        if (const auto sequence = sequence_of(program_, program_.steps_of(part.rank)[at]))
          ++calls[{part.rank, *sequence}];
      }
    }
    std::set<int> ranks;
    for (const auto& [key, count] : calls) {
      for (const int partner : key.second.partners(program_)) {
        const auto answers = calls.find({partner, key.second.opposite(key.first)});
        if (answers == calls.end() || answers->second < count) ranks.insert(key.first);
      }
    }
    return ranks;
  }

  const Program& program_;
  std::vector<StepIndex> next_;
  LockStep plan_;
};

}  // namespace

LockStep plan_lock_step(const Program& program) { return Planner(program).plan(); }

}  // namespace scn
