#pragma once

#include "scenarios/language/expression.hpp"
#include "scenarios/language/names.hpp"
#include "scenarios/language/syntax.hpp"

namespace scn {

/// A step's line, parsed once. What differs between ranks stays open.
struct StepForm {
  struct Number {
    Option option;
    Expression expression;
    SourceLocation place;
  };

  Step step;
  Names::CommSlot comm = 0;
  SourceLocation comm_place;
  Names::CommSlot new_comm = 0;
  std::optional<Names::CommSlot> parent;
  std::vector<Number> numbers;
  std::optional<RankSet> excluded;

  struct Instance {
    Step step;
    std::int64_t color = 0;  ///< of a split; negative leaves the caller out
  };
  /// For the member numbered `rank` of `ranks`. The caller fills in the communicators.
  [[nodiscard]] Instance on(const SourceFile& file, int rank, int ranks) const;
};

/// `words` hold no variables.
StepForm parse_step(const SourceFile& file, const std::vector<Word>& words, ThreadId thread, Names& names);

/// The message for a first word that means nothing. `others` could stand there besides steps.
std::string unknown_step(std::string_view word, std::vector<std::string_view> others = {});

}  // namespace scn
