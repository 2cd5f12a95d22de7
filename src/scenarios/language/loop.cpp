#include "scenarios/language/loop.hpp"

#include <algorithm>

#include "scenarios/program/limits.hpp"

namespace scn {

Loop::Loop(const SourceFile& file, const std::vector<Word>& words)
    : file_(&file), place_(words.back().place) {
  const std::string last = lowercase(words.back().text);
  if (words.size() == 2) {
    last_ = at(file, place_, [&] { return Expression(last); });
    return;
  }
  variable_ = at(file, words[1].place, [&] { return parse_name(words[1].text); });
  at(file, place_, [&] { parse_values(last); });
}

void Loop::parse_values(const std::string& text) {
  if (text == "all" || text == "others") {
    others_ = text == "others";
    first_ = Expression("0");
    last_ = Expression("last");
  } else if (const std::size_t dots = text.find(".."); dots != std::string::npos) {
    first_ = Expression(text.substr(0, dots));
    last_ = Expression(text.ends_with("..") ? "last" : text.substr(dots + 2));
  } else {
    for (const std::string_view word : split(text, ',')) {
      if (word.empty()) throw InputError("the list has an empty item");
      if (word.size() > limits::kNameBytes)
        throw InputError(
            strformat("an item of the list is over the limit of {} characters", limits::kNameBytes));
      words_.emplace_back(word);
    }
  }
}

Loop::Rounds Loop::rounds(int rank, int ranks) const {
  if (!words_.empty()) return {static_cast<std::int64_t>(words_.size())};
  return at(*file_, place_, [&] {
    const std::int64_t first = first_.evaluate(rank, ranks);
    const std::int64_t count = last_.evaluate(rank, ranks) - first + (others_ ? 0 : 1);
    if (count < 0 && variable_.empty()) throw InputError(strformat("cannot repeat {} times", count));
    return Rounds{std::max<std::int64_t>(count, 0), first, others_ ? rank : -1};
  });
}

std::string Loop::value(const Rounds& rounds, std::int64_t round) const {
  if (!words_.empty()) return words_[static_cast<std::size_t>(round)];
  const std::int64_t number = rounds.first + round + (rounds.skipped >= 0 && round >= rounds.skipped ? 1 : 0);
  return number < 0 ? strformat("({})", number) : std::to_string(number);
}

}  // namespace scn
