#pragma once

#include "scenarios/language/expression.hpp"
#include "scenarios/language/names.hpp"
#include "scenarios/language/syntax.hpp"

namespace scn {

/// The first line of a `repeat` or `for`, parsed.
class Loop {
 public:
  /// The values of one run of the loop.
  struct Rounds {
    std::int64_t count = 0;
    std::int64_t first = 0;
    std::int64_t stride = 1;
    std::int64_t skipped = -1;  ///< the caller's rank, in `others`
  };

  /// `words` hold no variables.
  Loop(const SourceFile& file, const std::vector<Word>& words, Names& names);

  /// Empty for `repeat`.
  [[nodiscard]] const std::string& variable() const { return variable_; }
  /// The communicator whose ranks it counts in, and where the line names it.
  [[nodiscard]] std::pair<Names::CommSlot, SourceLocation> comm() const { return comm_; }
  [[nodiscard]] Rounds rounds(int rank, int ranks) const;
  [[nodiscard]] std::string value(const Rounds& rounds, std::int64_t round) const;

 private:
  void parse_values(const std::string& text);

  const SourceFile* file_;
  SourceLocation place_;
  std::string variable_;
  std::pair<Names::CommSlot, SourceLocation> comm_;
  NumberRange range_{"1..0"};
  bool others_ = false;
  std::vector<std::string> words_;
};

}  // namespace scn
