#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// Everything here throws InputError with the cause alone.
namespace scn {

/// Whole-number arithmetic over rank, ranks, last, next and prev. A comparison gives 1 or 0.
class Expression {
 public:
  /// `text` is in lower case, with no spaces.
  explicit Expression(std::string_view text);

  [[nodiscard]] std::int64_t evaluate(int rank, int ranks) const;
  /// Throws if it uses a name.
  [[nodiscard]] std::int64_t constant() const;

  /// Whether it is one of those five names.
  static bool is_number_name(std::string_view word);

  [[nodiscard]] bool uses_rank() const { return uses_rank_; }
  [[nodiscard]] bool is_constant() const { return !uses_rank_ && !uses_size_; }
  [[nodiscard]] bool has_unit() const { return has_unit_; }
  [[nodiscard]] bool has_byte_unit() const { return has_byte_unit_; }

 private:
  class Parser;
  enum class Kind : std::uint8_t { rank, next, prev, ranks, last, number, operation, comparison, min, max };
  struct Term {
    Kind kind;
    std::int64_t value;  ///< the number, the operator's character, or which comparison
  };
  std::vector<Term> postfix_;
  bool uses_rank_ = false;
  bool uses_size_ = false;
  bool has_unit_ = false;
  bool has_byte_unit_ = false;
};

/// Splits at the commas that are outside parentheses.
std::vector<std::string_view> split_list(std::string_view text);

/// "2", "2..5" or "2..", which goes to `last`. A file's "0..6 by 2" arrives as "0..6:2".
struct NumberRange {
  explicit NumberRange(std::string_view text);

  /// At least 1.
  [[nodiscard]] std::int64_t stride_at(int rank, int ranks) const;

  Expression first{"0"};
  Expression last{"0"};
  Expression stride{"1"};
};

/// "all", "even", "odd", or a list such as "0,2..3,last".
class RankSet {
 public:
  explicit RankSet(std::string_view text);

  /// In the order written, each once, without those that `ranks` ranks do not have.
  [[nodiscard]] std::vector<int> members(int ranks) const;
  /// Throws if it spells out a rank that `ranks` ranks do not have.
  void require_within(int ranks) const;

 private:
  std::vector<NumberRange> ranges_;
};

}  // namespace scn
