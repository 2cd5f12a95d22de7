#include <algorithm>
#include <array>

#include "scenarios/generate/random_draft.hpp"
#include "scenarios/generate/random_program.hpp"

namespace scn {
namespace {

Lines::iterator any_line(Dice& dice, Lines& lines) {
  return lines.begin() + static_cast<std::ptrdiff_t>(dice.below(lines.size()));
}

void drop_line(Dice& dice, Lines& lines) { lines.erase(any_line(dice, lines)); }

void repeat_line(Dice& dice, Lines& lines) {
  const auto line = any_line(dice, lines);
  lines.insert(line, std::string(*line));
}

void move_line(Dice& dice, Lines& lines) {
  const auto from = any_line(dice, lines);
  const std::string line = *from;
  lines.erase(from);
  lines.insert(lines.begin() + static_cast<std::ptrdiff_t>(dice.below(lines.size() + 1)), line);
}

void swap_neighbours(Dice& dice, Lines& lines) {
  const auto line = any_line(dice, lines);
  if (line != lines.begin()) std::iter_swap(line, line - 1);
}

void ungroup(Dice& dice, Lines& lines) {
  const auto start = std::find(any_line(dice, lines), lines.end(), "group_start");
  const auto end = std::find(start, lines.end(), "group_end");
  if (end == lines.end()) return;
  lines.erase(end);
  lines.erase(start);
}

void group(Dice& dice, Lines& lines) {
  const auto first = any_line(dice, lines) - lines.begin();
  const auto last = std::min<std::ptrdiff_t>(first + dice.between(2, 4), std::ssize(lines));
  lines.insert(lines.begin() + last, "group_end");
  lines.insert(lines.begin() + first, "group_start");
}

void insert_call(Dice& dice, Lines& lines) {
  const char* call = dice.pick(
      {"stream_sync", "stream_sync stream=side", "stream_sync stream=legacy", "device_sync", "barrier",
       "free", "free_host", "malloc", "copy_to_host memory=pageable", "copy_to_host blocking=yes",
       "kernel 1us stream=legacy", "stream_wait done", "event_sync done", "flag_wait never", "group_end"});
  lines.insert(any_line(dice, lines), call);
}

void leave_early(Dice& dice, Lines& lines) {
  const char* call = dice.pick({"exit", "comm_destroy", "comm_abort", "comm_destroy other",
                                "comm_abort other", "comm_finalize other"});
  lines.insert(any_line(dice, lines), call);
}

void change_option(Dice& dice, Lines& lines) {
  const std::string option =
      dice.pick({"count=0", "count=7", "count=70000", "type=int64", "op=max", "root=0", "root=1", "root=99",
                 "to=0", "to=rank", "from=1", "from=99", "comm=world", "comm=other", "stream=main",
                 "stream=side", "stream=legacy"});
  const std::string key = ' ' + option.substr(0, option.find('=') + 1);
  const auto line = std::find_if(any_line(dice, lines), lines.end(), [&](const std::string& text) {
    return text.find(key) != std::string::npos;
  });
  if (line == lines.end()) return;
  const std::size_t start = line->find(key) + 1;
  line->replace(start, line->find(' ', start) - start, option);
}

}  // namespace

void mutate_draft(Dice& dice, Draft& draft, const RandomOptions& options) {
  constexpr std::array kMutations{drop_line,       repeat_line,     move_line,     move_line,
                                  swap_neighbours, swap_neighbours, ungroup,       group,
                                  insert_call,     insert_call,     change_option, change_option};
  const auto mutation = options.cold && dice.one_in(8) ? leave_early : dice.pick(kMutations);
  const std::size_t victim = dice.below(draft.steps.size());
  const bool on_every_rank = dice.one_in(4);
  for (std::size_t rank = 0; rank < draft.steps.size(); ++rank) {
    if ((on_every_rank || rank == victim) && !draft.steps[rank].empty()) mutation(dice, draft.steps[rank]);
  }
}

}  // namespace scn
