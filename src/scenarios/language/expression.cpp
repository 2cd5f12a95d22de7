#include "scenarios/language/expression.hpp"

#include <algorithm>
#include <array>

#include "scenarios/program/limits.hpp"
#include "scenarios/support/enum_names.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

constexpr std::size_t kLongestExpression = 64;  // terms

/// Division rounds down, so that (rank-1)%ranks is a rank.
std::int64_t apply(std::int64_t operation, std::int64_t left, std::int64_t right) {
  __extension__ using Wide = __int128;
  Wide result = 0;
  if (operation == '+') {
    result = Wide{left} + right;
  } else if (operation == '-') {
    result = Wide{left} - right;
  } else if (operation == '*') {
    result = Wide{left} * right;
  } else {
    if (right <= 0) throw InputError(strformat("division by {}", right));
    const std::int64_t remainder = (left % right + right) % right;
    result = operation == '%' ? remainder : (left - remainder) / right;
  }
  if (constexpr Wide kLargest = 1LL << 60U; result > kLargest || result < -kLargest) {
    throw InputError("the number is too large");
  }
  return static_cast<std::int64_t>(result);
}

}  // namespace

class Expression::Parser {
 public:
  Parser(std::string_view text, Expression& result) : whole_(text), rest_(text), result_(result) {}

  void parse() {
    sum(0);
    if (rest_.starts_with(',')) {
      throw InputError(strformat("the comma in '{}' is ambiguous; write one number, digits alone", whole_));
    }
    if (!rest_.empty()) malformed();
  }

 private:
  [[noreturn]] void malformed() const {
    throw InputError(strformat("'{}' is not a number or a sum such as rank+1", whole_));
  }

  char take(std::string_view symbols) {
    if (rest_.empty() || symbols.find(rest_.front()) == std::string_view::npos) return 0;
    const char symbol = rest_.front();
    rest_.remove_prefix(1);
    return symbol;
  }

  void emit(Kind kind, std::int64_t value) {
    if (result_.postfix_.size() == kLongestExpression) throw InputError("the expression is too long");
    result_.postfix_.push_back({kind, value});
  }

  void sum(std::size_t depth) {
    if (depth > limits::kNesting) throw InputError(strformat("over {} nested parentheses", limits::kNesting));
    if (rest_.starts_with('-')) {
      emit(Kind::number, 0);
    } else {
      product(depth);
    }
    while (const char symbol = take("+-")) {
      product(depth);
      emit(Kind::operation, symbol);
    }
  }

  void product(std::size_t depth) {
    factor(depth);
    while (const char symbol = take("*/%")) {
      factor(depth);
      emit(Kind::operation, symbol);
    }
  }

  void factor(std::size_t depth) {
    if (take("(") != 0) {
      sum(depth + 1);
      if (take(")") == 0) malformed();
      return;
    }
    const std::string_view word = rest_.substr(0, rest_.find_first_of("+-*/%(),"));
    rest_.remove_prefix(word.size());
    if (word.empty()) malformed();
    if (std::isalpha(static_cast<unsigned char>(word.front())) != 0) return name(word);
    const Quantity quantity = parse_quantity(word);
    result_.has_unit_ |= quantity.unit != Quantity::Unit::none;
    result_.has_byte_unit_ |= quantity.unit == Quantity::Unit::bytes;
    emit(Kind::number, quantity.value);
  }

  void name(std::string_view word) {
    constexpr auto kNames = spellings("rank", "next", "prev", "ranks", "last");  // in the order of Kind
    const auto* found = std::ranges::find(kNames, word);
    if (found == kNames.end()) {
      throw InputError(strformat("'{}' is not a number or one of {}{}", word, join(kNames, ", "),
                                 suggestion(word, kNames)));
    }
    const auto kind = static_cast<Kind>(found - kNames.begin());
    (kind < Kind::ranks ? result_.uses_rank_ : result_.uses_size_) = true;
    emit(kind, 0);
  }

  std::string_view whole_;
  std::string_view rest_;
  Expression& result_;
};

Expression::Expression(std::string_view text) { Parser(text, *this).parse(); }

std::int64_t Expression::evaluate(int rank, int ranks) const {
  std::array<std::int64_t, kLongestExpression> stack;
  std::size_t size = 0;
  for (const Term& term : postfix_) {
    switch (term.kind) {
      case Kind::rank: stack[size++] = rank; break;
      case Kind::next: stack[size++] = (rank + 1) % ranks; break;
      case Kind::prev: stack[size++] = (rank + ranks - 1) % ranks; break;
      case Kind::ranks: stack[size++] = ranks; break;
      case Kind::last: stack[size++] = ranks - 1; break;
      case Kind::number: stack[size++] = term.value; break;
      case Kind::operation: --size; stack[size - 1] = apply(term.value, stack[size - 1], stack[size]);
    }
  }
  return stack[0];
}

std::int64_t Expression::constant() const {
  if (!is_constant()) throw InputError("this must be a plain number, the same for every rank");
  return evaluate(0, 1);
}

RankSet::RankSet(std::string_view text) {
  for (const std::string_view item : split(text, ',')) {
    if (item == "all" || item == "even" || item == "odd") {
      ranges_.push_back({Expression(item == "odd" ? "1" : "0"), Expression("last"), item == "all" ? 1 : 2});
      continue;
    }
    if (item.find('-') != std::string_view::npos &&
        item.find_first_not_of("0123456789-") == std::string_view::npos) {
      throw InputError(strformat("'{}' is ambiguous; write a range of ranks as 1..3", item));
    }
    const std::size_t dots = item.find("..");
    const std::string_view last = dots == std::string_view::npos ? item : item.substr(dots + 2);
    Range range{Expression(item.substr(0, dots)), Expression(last.empty() ? "last" : last)};
    if (range.first.uses_rank() || range.last.uses_rank()) {
      throw InputError("a set of ranks cannot depend on rank, next or prev");
    }
    if (range.first.is_constant() && range.last.is_constant() &&
        range.first.constant() > range.last.constant()) {
      throw InputError(strformat("the range '{}' runs backwards", item));
    }
    ranges_.push_back(std::move(range));
  }
}

std::vector<int> RankSet::members(int ranks) const {
  std::vector<int> members;
  for (const Range& range : ranges_) {
    const std::int64_t last = std::min<std::int64_t>(range.last.evaluate(0, ranks), ranks - 1);
    for (auto rank = std::max<std::int64_t>(range.first.evaluate(0, ranks), 0); rank <= last;
         rank += range.stride) {
      members.push_back(static_cast<int>(rank));
    }
    if (members.size() > static_cast<std::size_t>(ranks) * 4)
      throw InputError("the set names its ranks many times over");
  }
  if (ranges_.size() > 1) {
    std::vector<bool> seen(static_cast<std::size_t>(ranks));
    std::erase_if(members, [&](int rank) {
      const bool again = seen[rank];
      seen[rank] = true;
      return again;
    });
  }
  return members;
}

void RankSet::require_within(int ranks) const {
  for (const Range& range : ranges_) {
    if (range.stride > 1) continue;
    for (const Expression* bound : {&range.first, &range.last}) {
      if (bound->is_constant() && (bound->constant() < 0 || bound->constant() >= ranks)) {
        throw InputError(strformat("there is no rank {}: the ranks are 0..{}", bound->constant(), ranks - 1));
      }
    }
  }
}

}  // namespace scn
