#pragma once

#include <initializer_list>
#include <random>
#include <string>
#include <vector>

// What the parts of the random-program generator share.
namespace scn {

/// The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  std::size_t below(std::size_t limit) { return engine_() % limit; }
  int between(int least, int most) {
    return least +
           static_cast<int>(below(static_cast<std::size_t>(most) - static_cast<std::size_t>(least) + 1));
  }
  bool one_in(std::size_t times) { return below(times) == 0; }

  template <class Range>
  auto pick(const Range& choices) {
    return choices[below(choices.size())];
  }
  const char* pick(std::initializer_list<const char*> words) { return words.begin()[below(words.size())]; }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  std::mt19937_64 engine_;
};

using Lines = std::vector<std::string>;

/// A scenario as text, in the pieces that a mutation may edit.
struct Draft {
  Lines directives;
  std::vector<Lines> steps;         ///< by rank
  std::vector<Lines> helper_steps;  ///< by rank, of its thread `helper`
};

struct RandomOptions;

/// A program whose ranks make all their calls in one common order. That is nearly always correct.
Draft compose_draft(Dice& dice, const RandomOptions& options);

/// Makes one of the mistakes that people make. The result need not be a legal file.
void mutate_draft(Dice& dice, Draft& draft, const RandomOptions& options);

}  // namespace scn
