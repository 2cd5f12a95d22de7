#include "scenarios/language/expression.hpp"

#include <algorithm>
#include <array>

#include "scenarios/program/limits.hpp"
#include "scenarios/support/enum_names.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

constexpr std::size_t kLongestExpression = 64;  // terms

constexpr auto kNumberNames = spellings("rank", "next", "prev", "ranks", "last");  // in the order of Kind

/// A longer sign stands before one that it starts with.
constexpr auto kComparisons = spellings("==", "!=", "<=", ">=", "<", ">");

bool compare(std::int64_t comparison, std::int64_t left, std::int64_t right) {
  const std::array results{left == right, left != right, left <= right, left >= right,
                           left<right, left> right};
  return results.at(static_cast<std::size_t>(comparison));
}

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
    comparison(0);
    if (rest_.starts_with('='))
      throw InputError(strformat("'{}' has a lone '='; a comparison takes '=='", whole_));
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

  void comparison(std::size_t depth) {
    sum(depth);
    const auto* sign = std::ranges::find_if(kComparisons, [&](auto text) { return rest_.starts_with(text); });
    if (sign == kComparisons.end()) return;
    rest_.remove_prefix(sign->size());
    sum(depth);
    emit(Kind::comparison, sign - kComparisons.begin());
  }

  /// The arguments of min or max, after the opening parenthesis.
  void extreme(Kind kind, std::size_t depth) {
    sum(depth + 1);
    if (!rest_.starts_with(','))
      throw InputError(strformat("'{}': min and max take two or more numbers", whole_));
    while (take(",") != 0) {
      sum(depth + 1);
      emit(kind, 0);
    }
    if (take(")") == 0) malformed();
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
      comparison(depth + 1);
      if (take(")") == 0) malformed();
      return;
    }
    const std::string_view word = rest_.substr(0, rest_.find_first_of("+-*/%(),=!<>"));
    rest_.remove_prefix(word.size());
    if (word.empty()) malformed();
    if ((word == "min" || word == "max") && take("(") != 0)
      return extreme(word == "min" ? Kind::min : Kind::max, depth);
    if (std::isalpha(static_cast<unsigned char>(word.front())) != 0) return name(word);
    const Quantity quantity = parse_quantity(word);
    result_.has_unit_ |= quantity.unit != Quantity::Unit::none;
    result_.has_byte_unit_ |= quantity.unit == Quantity::Unit::bytes;
    emit(Kind::number, quantity.value);
  }

  void name(std::string_view word) {
    const auto* found = std::ranges::find(kNumberNames, word);
    if (found == kNumberNames.end()) {
      throw InputError(strformat("'{}' is not a number or one of {}{}", word, join(kNumberNames, ", "),
                                 suggestion(word, kNumberNames)));
    }
    const auto kind = static_cast<Kind>(found - kNumberNames.begin());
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
      case Kind::min:
        --size;
        stack[size - 1] = std::min(stack[size - 1], stack[size]);
        break;
      case Kind::max:
        --size;
        stack[size - 1] = std::max(stack[size - 1], stack[size]);
        break;
      case Kind::comparison:
        --size;
        stack[size - 1] = compare(term.value, stack[size - 1], stack[size]) ? 1 : 0;
        break;
      case Kind::operation: --size; stack[size - 1] = apply(term.value, stack[size - 1], stack[size]);
    }
  }
  return stack[0];
}

bool Expression::is_number_name(std::string_view word) { return std::ranges::count(kNumberNames, word) != 0; }

std::int64_t Expression::constant() const {
  if (!is_constant()) throw InputError("this must be a plain number, the same for every rank");
  return evaluate(0, 1);
}

std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> items;
  int depth = 0;
  std::size_t start = 0;
  for (std::size_t end = 0; end <= text.size(); ++end) {
    const char c = end < text.size() ? text[end] : ',';
    depth += c == '(' ? 1 : c == ')' ? -1 : 0;
    if (c != ',' || (depth > 0 && end < text.size())) continue;
    items.push_back(text.substr(start, end - start));
    start = end + 1;
  }
  return items;
}

NumberRange::NumberRange(std::string_view text) {
  const std::size_t dots = text.find("..");
  first = last = Expression(text.substr(0, dots));
  if (dots == std::string_view::npos) return;
  const std::string_view rest = text.substr(dots + 2);
  const std::size_t colon = rest.find(':');
  last = Expression(rest.substr(0, colon).empty() ? "last" : rest.substr(0, colon));
  if (colon != std::string_view::npos) stride = Expression(rest.substr(colon + 1));
}

std::int64_t NumberRange::stride_at(int rank, int ranks) const {
  const std::int64_t value = stride.evaluate(rank, ranks);
  if (value < 1) throw InputError(strformat("a range cannot go by {}", value));
  return value;
}

RankSet::RankSet(std::string_view text) {
  for (const std::string_view item : split_list(text)) {
    if (item == "all" || item == "even" || item == "odd") {
      ranges_.emplace_back(item == "all" ? "0.." : item == "even" ? "0..:2" : "1..:2");
      continue;
    }
    if (item.find('-') != std::string_view::npos &&
        item.find_first_not_of("0123456789-") == std::string_view::npos) {
      throw InputError(strformat("'{}' is ambiguous; write a range of ranks as 1..3", item));
    }
    NumberRange range(item);
    if (range.first.uses_rank() || range.last.uses_rank() || range.stride.uses_rank()) {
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
  for (const NumberRange& range : ranges_) {
    const std::int64_t last = std::min<std::int64_t>(range.last.evaluate(0, ranks), ranks - 1);
    const std::int64_t first = range.first.evaluate(0, ranks);
    const std::int64_t stride = range.stride_at(0, ranks);
    for (auto rank = first < 0 ? (first % stride + stride) % stride : first; rank <= last; rank += stride) {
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
  for (const NumberRange& range : ranges_) {
    if (range.stride_at(0, ranks) > 1) continue;
    for (const Expression* bound : {&range.first, &range.last}) {
      if (bound->is_constant() && (bound->constant() < 0 || bound->constant() >= ranks)) {
        throw InputError(strformat("there is no rank {}: the ranks are 0..{}", bound->constant(), ranks - 1));
      }
    }
  }
}

}  // namespace scn
