#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// Everything here throws InputError with the cause alone.
namespace scn {

/// Whole-number arithmetic over rank, ranks, last, next and prev.
class Expression {
 public:
  /// `text` is in lower case, with no spaces.
  explicit Expression(std::string_view text);

  [[nodiscard]] std::int64_t evaluate(int rank, int ranks) const;
  /// Throws if it uses a name.
  [[nodiscard]] std::int64_t constant() const;

  [[nodiscard]] bool uses_rank() const { return uses_rank_; }
  [[nodiscard]] bool is_constant() const { return !uses_rank_ && !uses_size_; }
  [[nodiscard]] bool has_unit() const { return has_unit_; }
  [[nodiscard]] bool has_byte_unit() const { return has_byte_unit_; }

 private:
  class Parser;
  enum class Kind : std::uint8_t { rank, next, prev, ranks, last, number, operation };
  struct Term {
    Kind kind;
    std::int64_t value;  ///< the number, or the operator's character
  };
  std::vector<Term> postfix_;
  bool uses_rank_ = false;
  bool uses_size_ = false;
  bool has_unit_ = false;
  bool has_byte_unit_ = false;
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
  struct Range {
    Expression first;
    Expression last;
    int stride = 1;
  };
  std::vector<Range> ranges_;
};

}  // namespace scn
