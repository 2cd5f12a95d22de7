#include "scenarios/generate/random_program.hpp"

#include "scenarios/generate/random_draft.hpp"

namespace scn {
namespace {

void append_blocks(std::string& text, const std::vector<Lines>& steps, std::string_view thread) {
  for (std::size_t rank = 0; rank < steps.size(); ++rank) {
    if (steps[rank].empty()) continue;
    text += strformat("\nrank {}{}:\n  {}\n", rank, thread, join(steps[rank], "\n  "));
  }
}

Verdict verdict_of(const Case& candidate, const RandomSearch& search) {
  Program program = expand(candidate, search.ranks);
  program.environment.insert(search.environment.begin(), search.environment.end());
  return predict(program, search.deployment).verdict;
}

}  // namespace

std::string random_scenario(std::uint64_t seed, const RandomOptions& options) {
  Dice dice(seed);
  Draft draft = compose_draft(dice, options);
  for (int done = 0; done < options.mutations; ++done) mutate_draft(dice, draft, options);
  std::string text = strformat("ranks {}\n{}\n", options.ranks, join(draft.directives, "\n"));
  if (options.warm_up) text += "\nrank all:\n  warm_up\n";
  append_blocks(text, draft.steps, "");
  append_blocks(text, draft.helper_steps, " thread helper");
  return text;
}

std::string random_case_name(std::uint64_t seed, std::uint64_t number) {
  return strformat("fuzz-{}-{}", seed, number);
}

Case random_case(const RandomSearch& search, std::uint64_t number) {
  constexpr int kTries = 5000;
  const std::string name = random_case_name(search.seed, number);
  std::string heading =
      strformat("# Random program {} of seed {}.\nexpect {}\n", number, search.seed, name_of(search.verdict));
  if (const Layout layout = search.deployment.layout; layout != Layout::threads) {
    heading += strformat("layout {}\n", name_of(layout));
  }
  std::seed_seq seeds{search.seed, search.seed >> 32U, number, number >> 32U};
  Dice dice(std::mt19937_64{seeds}());
  RandomOptions options{search.ranks, search.deployment.nccl_version};
  // A worker is replaced after any other verdict, so there would be nothing to inherit.
  options.cold = search.verdict != Verdict::ok || dice.between(1, 100) <= search.cold_percent;
  for (int tried = 0; tried < kTries; ++tried) {
    // A mistake that the checker lets pass is the best test of the checker.
    options.mutations = search.verdict == Verdict::ok && dice.one_in(3) ? 0 : dice.between(1, 3);
    const std::uint64_t seed = dice.below(SIZE_MAX);
    const bool warm_up = dice.one_in(8);
    const auto make = [&](bool warmed) {
      options.warm_up = warmed;
      return case_from_text(name, heading + random_scenario(seed, options));
    };
    try {
      Case candidate = make(warm_up);
      if (verdict_of(candidate, search) != search.verdict) continue;
      // The checker takes communicators to be cold, and waiting for a first connection can order two ranks'
      // calls. A program that inherits warm ones must not rely on that.
      if (options.cold || warm_up || verdict_of(make(true), search) == search.verdict) return candidate;
    } catch (const InputError&) {
      if (options.mutations == 0) throw;
    }
  }
  throw InputError(strformat("found no random program for {} that is `{}`",
                             counted(static_cast<std::size_t>(search.ranks), "rank"),
                             name_of(search.verdict)));
}

}  // namespace scn
