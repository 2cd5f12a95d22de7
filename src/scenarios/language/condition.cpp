#include "scenarios/language/condition.hpp"

#include <algorithm>

namespace scn {
namespace {

/// Two plain words, such as the values of a matrix, are compared as text.
Expression parse_test(const std::string& text) {
  const std::size_t sign = std::min(text.find("=="), text.find("!="));
  if (sign == std::string::npos) return Expression(text);
  const auto is_word = [](const std::string& side) {
    const bool is_sum = Expression::is_number_name(side.substr(0, side.find('-')));
    return is_name(side) && std::isalpha(static_cast<unsigned char>(side.front())) != 0 && !is_sum;
  };
  const std::string left = text.substr(0, sign);
  const std::string right = text.substr(sign + 2);
  if (!is_word(left) || !is_word(right)) return Expression(text);
  return Expression((left == right) == (text[sign] == '=') ? "1" : "0");
}

}  // namespace

Condition::Condition(const SourceFile& file, const std::vector<Word>& words) : file_(&file) {
  for (std::size_t index = 1; index < words.size(); ++index) {
    const Word& word = words[index];
    const std::string text = lowercase(word.text);
    if (index % 2 == 1) {
      alternatives_.back().push_back({at(file, word.place, [&] { return parse_test(text); }), word.place});
    } else if (index + 1 == words.size() || (text != "and" && text != "or")) {
      file.fail(word.place, "expected comparisons such as rank>0, joined by `and` or `or`");
    } else if (text == "or") {
      alternatives_.emplace_back();
    }
  }
}

bool Condition::holds(int rank, int ranks) const {
  const auto passes = [&](const Test& test) {
    return at(*file_, test.place, [&] { return test.expression.evaluate(rank, ranks) != 0; });
  };
  return std::ranges::any_of(alternatives_,
                             [&](const auto& tests) { return std::ranges::all_of(tests, passes); });
}

NamedValue::NamedValue(const SourceFile& file, const std::vector<Word>& words)
    : file_(&file), place_(words[1].place) {
  at(file, place_, [&] {
    const auto [name, value] = split_assignment(lowercase(words[1].text));
    name_ = parse_variable_name(name);
    expression_ = Expression(value);
  });
}

std::string NamedValue::value(int rank, int ranks) const {
  const std::int64_t number = at(*file_, place_, [&] { return expression_.evaluate(rank, ranks); });
  const char* const unit = expression_.has_byte_unit() ? "b" : expression_.has_unit() ? "+0k" : "";
  return number < 0 || *unit == '+' ? strformat("({}{})", number, unit) : strformat("{}{}", number, unit);
}

}  // namespace scn
