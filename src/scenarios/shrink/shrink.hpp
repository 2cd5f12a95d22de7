#pragma once

#include <functional>

#include "scenarios/blame/scenario.hpp"
#include "scenarios/language/scenario.hpp"

namespace scn {

/// A scenario on its way to being minimal. It has always been printed and read back, so the file that the
/// user gets is the one that was tested.
struct Specimen {
  Case the_case;  ///< expects what the checker predicts
  Program program;
  Prediction prediction;
  std::vector<int> original_rank;  ///< by rank

  [[nodiscard]] const std::string& text() const { return program.source->text(); }
};

/// The steps that a scenario's author would count: not replays or the ends of threads.
std::size_t written_steps(const Program& program);

struct ShrinkOptions {
  std::string story;  ///< the opening comment of each file
  std::function<Prediction(const Program&)> predict = [](const Program& program) { return check(program); };
  /// Asked about each candidate for which the checker predicts the same fault. Unset, the checker decides.
  std::function<bool(const Specimen&)> still_fails;
  /// Shrinking returns its best so far once this is true.
  std::function<bool()> out_of_time = [] { return false; };
  /// Whether sizes, types, settings, pauses and warm_up may change. The checker is mostly blind to them.
  bool details = true;
};

/// The case with one variant, one number of ranks, and none of its author's comments.
Specimen make_specimen(const Case& the_case, int ranks, const ShrinkOptions& options);

/// Removes ranks, steps and settings and lowers sizes for as long as the same fault remains: the same verdict
/// and cause, no new culprit, no new kind of operation at the heart of it, and no new wait for a missing
/// call.
Specimen shrink(Specimen specimen, const ShrinkOptions& options);

}  // namespace scn
