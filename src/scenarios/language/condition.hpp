#pragma once

#include "scenarios/language/expression.hpp"
#include "scenarios/language/syntax.hpp"

namespace scn {

/// The first line of an `if`, parsed: comparisons, joined by `and` and `or`.
class Condition {
 public:
  /// `words` hold no variables.
  Condition(const SourceFile& file, const std::vector<Word>& words);

  [[nodiscard]] bool holds(int rank, int ranks) const;

 private:
  struct Test {
    Expression expression;
    SourceLocation place;
  };

  const SourceFile* file_;
  std::vector<std::vector<Test>> alternatives_{1};  ///< one of them must pass all of its tests
};

/// A `let` line, parsed.
class NamedValue {
 public:
  /// `words` hold no variables.
  NamedValue(const SourceFile& file, const std::vector<Word>& words);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool depends_on_rank() const { return expression_.uses_rank(); }
  /// The number as text, with a unit if the line has one.
  [[nodiscard]] std::string value(int rank, int ranks) const;

 private:
  const SourceFile* file_;
  SourceLocation place_;
  std::string name_;
  Expression expression_{"0"};
};

}  // namespace scn
