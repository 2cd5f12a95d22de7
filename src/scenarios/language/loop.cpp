#include "scenarios/language/loop.hpp"

#include <algorithm>

#include "scenarios/program/limits.hpp"

namespace scn {

Loop::Loop(const SourceFile& file, const std::vector<Word>& words, Names& names) : file_(&file) {
  const bool repeats = words.size() == 2;
  const Word& values = words[repeats ? 1 : 3];
  place_ = values.place;
  if (repeats) {
    range_.last = at(file, place_, [&] { return Expression(lowercase(values.text)); });
    return;
  }
  variable_ = at(file, words[1].place, [&] { return parse_name(words[1].text); });
  at(file, place_, [&] { parse_values(lowercase(values.text)); });
  if (words.size() == 4) return;
  at(file, words[4].place, [&] {
    comm_ = {names.comm_slot(parse_name(split_assignment(words[4].text).second)), words[4].place};
  });
}

void Loop::parse_values(const std::string& text) {
  if (text == "all" || text == "others") {
    others_ = text == "others";
    range_ = NumberRange("0..");
  } else if (contains(text, "..")) {
    range_ = NumberRange(text);
  } else {
    for (const std::string_view word : split_list(text)) {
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
    const std::int64_t first = range_.first.evaluate(rank, ranks);
    const std::int64_t span = range_.last.evaluate(rank, ranks) - first + (others_ ? 0 : 1);
    if (span < 0 && variable_.empty()) throw InputError(strformat("cannot repeat {} times", span));
    const std::int64_t stride = range_.stride_at(rank, ranks);
    return Rounds{(std::max<std::int64_t>(span, 0) + stride - 1) / stride, first, stride,
                  others_ ? rank : -1};
  });
}

std::string Loop::value(const Rounds& rounds, std::int64_t round) const {
  if (!words_.empty()) return words_[static_cast<std::size_t>(round)];
  const std::int64_t number =
      rounds.first + round * rounds.stride + (rounds.skipped >= 0 && round >= rounds.skipped ? 1 : 0);
  return number < 0 ? strformat("({})", number) : std::to_string(number);
}

}  // namespace scn
