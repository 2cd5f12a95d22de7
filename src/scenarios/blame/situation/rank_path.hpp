#pragma once

#include <functional>
#include <map>

#include "scenarios/blame/history.hpp"
#include "scenarios/blame/situation/repeats.hpp"
#include "scenarios/program/matching.hpp"

namespace scn {

inline constexpr std::size_t kNoCall = SIZE_MAX;

/// One rank's history, with its loops.
class RankPath {
 public:
  /// With `by_site`, calls from different places in the code are unlike.
  RankPath(const Program& program, const RankHistory& history, bool by_site);

  /// The path without its *interludes*: calls such as an evaluation's, which are no part of the step that the
  /// rank repeats most. Only those are left out for which `was_met` holds.
  [[nodiscard]] RankPath without_interludes(const std::function<bool(std::size_t)>& was_met) const;

  [[nodiscard]] std::size_t index_of(Sequence sequence, std::uint64_t turn) const;
  /// The same, if that call has the arguments of `like`.
  [[nodiscard]] std::size_t index_of(Sequence sequence, std::uint64_t turn, const Step& like) const;
  /// Whether one of the calls from `first` to before `end` has this sequence and these arguments.
  [[nodiscard]] bool has_call(Sequence sequence, const Step& like, std::size_t first = 0,
                              std::size_t end = kNoCall) const;

  /// The loop that leads from the previous call of the sequence to this call; null if there is none.
  [[nodiscard]] const CallLoop* loop_leading_to(std::size_t index) const;
  [[nodiscard]] std::size_t launches_in_step(const CallLoop& loop) const;
  /// Whether the loop ends in a way that is new. An inner loop ends in the same way in every outer step.
  [[nodiscard]] bool ends_anew(const CallLoop& loop) const;
  [[nodiscard]] bool has_made_like_steps() const;
  /// Whether the rank left a loop, took it up again, and has made only a few like steps since.
  [[nodiscard]] bool was_just_interrupted() const;

  std::vector<const PastCall*> calls;
  std::size_t made = 0;  ///< the later calls are still to come
  std::vector<Sequence> sequences;
  std::vector<std::uint64_t> keys;
  std::vector<CallLoop> loops;

 private:
  RankPath() = default;
  void add(const PastCall& call, Sequence sequence, std::uint64_t key);
  void note_loops();

  std::map<Sequence, std::vector<std::size_t>> by_sequence_;
  std::vector<std::size_t> loop_around_;  ///< by call, the earliest loop that repeats an earlier call there
};

}  // namespace scn
