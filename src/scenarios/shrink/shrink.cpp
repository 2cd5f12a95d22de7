#include "scenarios/shrink/shrink.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "scenarios/language/print.hpp"
#include "scenarios/shrink/edits.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

std::vector<std::string> directives_of(const Case& the_case, Cause cause) {
  std::vector<std::string> lines;
  if (the_case.layout) lines.push_back(strformat("layout {}", name_of(*the_case.layout)));
  if (the_case.isolation) lines.push_back(strformat("isolation {}", name_of(*the_case.isolation)));
  if (the_case.needs.nccl != 0) lines.push_back("requires nccl>=" + format_nccl_version(the_case.needs.nccl));
  if (the_case.needs.separate_gpus) lines.emplace_back("requires separate-gpus");
  if (the_case.needs.shared_gpu || cause == Cause::sharing) lines.emplace_back("requires shared-gpu");
  if (the_case.needs.hardware) lines.emplace_back("requires hardware");
  return lines;
}

std::string text_for(const Program& program, const Case& model, const Prediction& prediction,
                     const ShrinkOptions& options) {
  return print_scenario(program, {.expect = prediction.verdict,
                                  .story = options.story,
                                  .directives = directives_of(model, prediction.diagnosis.cause)});
}

Specimen read_back(std::string text, std::vector<int> original_rank, const ShrinkOptions& options) {
  Specimen specimen{.the_case = case_from_text("minimal.scn", std::move(text)),
                    .original_rank = std::move(original_rank)};
  specimen.program = expand(specimen.the_case, specimen.the_case.min_ranks);
  specimen.prediction = options.predict(specimen.program);
  return specimen;
}

/// What must not change while a scenario shrinks.
struct Signature {
  explicit Signature(const Specimen& specimen)
      : verdict(specimen.prediction.verdict),
        cause(specimen.prediction.diagnosis.cause),
        lacks_call(std::ranges::any_of(specimen.prediction.diagnosis.waits, &Wait::for_absent_call)) {
    const Diagnosis& diagnosis = specimen.prediction.diagnosis;
    for (const int rank : diagnosis.named()) named.insert(specimen.original_rank[rank]);
    for (const Position& position : diagnosis.positions) {
      if (position.step == kNoStep) continue;
      const Op op = specimen.program.steps_of(position.rank)[position.step].op;
      if (op != Op::finish && op != Op::group_end) operations.insert(op);
    }
  }

  [[nodiscard]] bool covers(const Signature& smaller) const {
    return verdict == smaller.verdict && cause == smaller.cause && (lacks_call || !smaller.lacks_call) &&
           std::includes(named.begin(), named.end(), smaller.named.begin(), smaller.named.end()) &&
           std::includes(operations.begin(), operations.end(), smaller.operations.begin(),
                         smaller.operations.end());
  }

  Verdict verdict;
  Cause cause;
  bool lacks_call;  ///< calls in the wrong order must not shrink to a call that is missing
  std::set<int> named;
  std::set<Op> operations;
};

class Shrinker {
 public:
  Shrinker(Specimen specimen, const ShrinkOptions& options)
      : best_(std::move(specimen)), fault_(best_), options_(options), tried_{fingerprint(best_.text())} {}

  Specimen run() && {
    for (std::string before; before != best_.text() && !options_.out_of_time();) {
      before = best_.text();
      remove_ranks();
      remove_steps(true);
      remove_steps(false);
      if (options_.details) simplify();
    }
    return std::move(best_);
  }

 private:
  static std::size_t fingerprint(const std::string& text) { return std::hash<std::string>()(text); }
  static auto lines_in(const std::string& text) { return std::ranges::count(text, '\n'); }

  bool adopt(const Program& candidate, std::vector<int> original_rank, bool may_add_lines) {
    try {
      std::string text = text_for(candidate, best_.the_case, best_.prediction, options_);
      if (!may_add_lines && lines_in(text) > lines_in(best_.text())) return false;
      // The same text stands for another fault when other ranks were removed to reach it.
      const std::size_t id = fingerprint(text);
      if (tried_.contains(id)) return false;
      Specimen specimen = read_back(std::move(text), std::move(original_rank), options_);
      if (!fault_.covers(Signature(specimen))) return false;
      tried_.insert(id);
      if (options_.still_fails && !options_.still_fails(specimen)) return false;
      best_ = std::move(specimen);
      return true;
    } catch (const InputError&) {
      return false;  // the edit left, say, a graph launch without its graph
    }
  }

  /// Tries to remove the items 0..count-1 in ever smaller runs, from the end.
  /// `attempt` gets all the items that are to go.
  template <class Attempt>
  void remove_in_runs(std::size_t count, Attempt attempt) {
    std::vector<std::size_t> left(count);
    std::iota(left.begin(), left.end(), 0);
    std::set<std::size_t> removed;
    for (std::size_t length = (count + 1) / 2; length > 0; length = length == 1 ? 0 : (length + 1) / 2) {
      for (std::size_t end = left.size(); end > 0 && !options_.out_of_time(); end -= std::min(end, length)) {
        const auto last = left.begin() + static_cast<std::ptrdiff_t>(end);
        const auto first = last - static_cast<std::ptrdiff_t>(std::min(end, length));
        std::set<std::size_t> more = removed;
        more.insert(first, last);
        if (!attempt(more)) continue;
        removed = std::move(more);
        left.erase(first, last);
      }
    }
  }

  void remove_ranks() {
    const Specimen base = best_;
    remove_in_runs(base.original_rank.size(), [&](const std::set<std::size_t>& items) {
      std::set<int> ranks;
      std::vector<int> kept;
      for (std::size_t rank = 0; rank < base.original_rank.size(); ++rank) {
        items.contains(rank) ? (void)ranks.insert(static_cast<int>(rank))
                             : kept.push_back(base.original_rank[rank]);
      }
      // A lone rank takes none of the paths that NCCL takes between ranks.
      if (kept.size() < 2) return false;
      return adopt(without_ranks(base.program, ranks, true), kept, true) ||
             adopt(without_ranks(base.program, ranks, false), kept, true);
    });
  }

  void remove_steps(bool across_ranks) {
    const Program base = best_.program;
    std::vector<StepSet> sets = removable_sets(base, across_ranks);
    std::erase_if(sets, [&](const StepSet& set) {
      const Op op = base.steps_of(set.front().rank)[set.front().index].op;
      if (op == Op::warm_up && !across_ranks) return true;
      return !options_.details && (op == Op::warm_up || operation(op).subject == Subject::duration);
    });
    remove_in_runs(sets.size(), [&](const std::set<std::size_t>& items) {
      std::set<StepAt> steps;
      for (const std::size_t item : items) steps.insert(sets[item].begin(), sets[item].end());
      return adopt(without_steps(base, steps), best_.original_rank, across_ranks);
    });
  }

  void simplify() {
    // Edits name communicators and streams by number, which reading back changes, so all work on one copy.
    Program base = best_.program;
    for (const auto& edit : simplifications(base)) {
      while (!options_.out_of_time()) {
        Program candidate = base;
        edit(candidate);
        if (!adopt(candidate, best_.original_rank, false)) break;
        base = std::move(candidate);
      }
    }
  }

  Specimen best_;
  Signature fault_;
  const ShrinkOptions& options_;
  std::unordered_set<std::size_t> tried_;
};

}  // namespace

std::size_t written_steps(const Program& program) {
  std::size_t count = 0;
  for (const auto& steps : program.steps) {
    for (const Step& step : steps) count += step.replayed || step.op == Op::finish ? 0 : 1;
  }
  return count;
}

Specimen make_specimen(const Case& the_case, int ranks, const ShrinkOptions& options) {
  const Program program = expand(the_case, ranks);
  std::vector<int> original_rank(program.steps.size());
  std::iota(original_rank.begin(), original_rank.end(), 0);
  const Prediction prediction = options.predict(program);
  return read_back(text_for(program, the_case, prediction, options), std::move(original_rank), options);
}

Specimen shrink(Specimen specimen, const ShrinkOptions& options) {
  return Shrinker(std::move(specimen), options).run();
}

}  // namespace scn
