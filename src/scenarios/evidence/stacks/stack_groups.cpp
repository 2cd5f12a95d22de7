#include <algorithm>
#include <set>

#include "scenarios/evidence/calls/site_table.hpp"
#include "scenarios/evidence/input/pattern.hpp"
#include "scenarios/evidence/stacks/stacks.hpp"

namespace scn::evidence {
namespace {

constexpr EvidenceKind kStacks{
    .name = "stacks",
    .file_noun = "stack file",
    .record_noun = "line",
    .next_run = {"Run the job under `watch`, which also shows what the GPUs wait for."}};

constexpr ClueKind kOddStack{
    Weight::hint, JobVerdict::insufficient_evidence, "",
    "Take the stacks again. If they stand still, find out why the ranks went different ways.", ""};

constexpr ClueKind kLikeStacks{
    Weight::hint, JobVerdict::insufficient_evidence, "",
    "Count the stacks against the job's ranks. If one is missing, read that rank's last output.", ""};

bool is_python(const Frame& frame) { return frame.file.ends_with(".py"); }

/// A thread that waits spins through many functions of NCCL, CUDA or libc. Those frames are left out.
CallStack steady_frames(CallStack frames) {
  static const Pattern entry(R"(^(?:p?nccl[A-Z]|cuda[A-Z]|cu[A-Z]|P?MPI_))");
  if (std::ranges::any_of(frames, is_python)) std::erase_if(frames, std::not_fn(is_python));
  const auto outermost = std::find_if(frames.rbegin(), frames.rend(), [](const auto& frame) {
    return static_cast<bool>(entry.search(frame.function));
  });
  if (outermost != frames.rend()) {
    *outermost = {outermost->function};
    frames.erase(frames.begin(), outermost.base() - 1);
  }
  std::erase_if(frames, [](const Frame& frame) { return frame.function == "??"; });
  return frames;
}

/// Puts the frames of the threads that `counts` before those of the main thread, as if that had called them.
template <class Predicate>
void add_threads(ProcessStack& process, Predicate counts) {
  std::vector<CallStack> chosen;
  for (CallStack& thread : process.other_threads) {
    if (!thread.empty() && counts(thread)) chosen.push_back(steady_frames(std::exchange(thread, {})));
  }
  std::ranges::sort(chosen, {}, [](const CallStack& thread) { return hash_of(thread); });
  for (const CallStack& thread : chosen)
    process.frames.insert(process.frames.begin(), thread.begin(), thread.end());
}

/// Python has not started such a thread, but it runs Python's hooks.
bool is_autograd_thread(const CallStack& thread) {
  return std::ranges::any_of(thread, is_python) && std::ranges::none_of(thread, [](const Frame& frame) {
           return frame.file.ends_with("threading.py");
         });
}

bool is_in_collective(const CallStack& thread) {
  static const Pattern nccl_call(R"(^p?nccl(?:All|Reduce|Broadcast|Send|Recv|GroupEnd|CommInit))");
  return std::ranges::any_of(thread, [](const Frame& frame) {
    return frame.file.ends_with("distributed_c10d.py") || contains(frame.file, "pynccl") ||
           nccl_call.occurs_in(frame.function);
  });
}

/// "barrier, from main (train.py:141)"
std::string describe_stack(const CallStack& frames) {
  static const Pattern c_library(R"(^\.\./|^\./nptl)");
  const auto own = std::ranges::find_if(
      frames, [](const Frame& frame) { return is_users(frame) && !c_library.search(frame.file); });
  if (frames.empty()) return "code without symbols";
  if (own == frames.end()) return frames[0].function;
  return strformat("{}{} ({})", own == frames.begin() ? "" : frames[0].function + ", from ", own->function,
                   own->place());
}

/// The processes that stand in one place.
struct StackGroup {
  std::string place;
  std::vector<const ProcessStack*> processes;

  [[nodiscard]] std::vector<int> ranks() const {
    std::vector<int> numbers;
    for (const ProcessStack* process : processes) numbers.push_back(process->rank);
    std::ranges::sort(numbers);
    return numbers.front() < 0 ? std::vector<int>() : numbers;
  }
  [[nodiscard]] std::string name() const {
    if (const std::vector<int> known = ranks(); !known.empty()) return name_ranks(known);
    return processes[0]->label +
           (processes.size() == 1 ? "" : strformat(" and {} more", processes.size() - 1));
  }
};

/// Keeps the latest stack of each rank. Local ranks count only if they do not repeat, as on a single node.
void settle_ranks(std::vector<ProcessStack>& processes) {
  std::map<int, std::string> labels;  // by local rank
  const bool repeat = std::ranges::any_of(processes, [&](const ProcessStack& one) {
    return one.rank_is_local && labels.try_emplace(one.rank, one.label).first->second != one.label;
  });
  std::set<int> seen;
  std::ranges::reverse(processes);
  for (ProcessStack& one : processes) one.rank = repeat && one.rank_is_local ? -1 : one.rank;
  std::erase_if(processes,
                [&](const ProcessStack& one) { return one.rank >= 0 && !seen.insert(one.rank).second; });
  std::ranges::reverse(processes);
  // Beside the ranks, a launcher or a server's other processes always stand elsewhere.
  if (seen.size() > 1 && 2 * seen.size() >= processes.size())
    std::erase_if(processes, [](const ProcessStack& one) { return one.rank < 0; });
}

/// The smallest groups come first.
std::vector<StackGroup> group_stacks(const std::vector<ProcessStack>& processes) {
  std::map<std::uint64_t, std::size_t> known;
  std::vector<StackGroup> groups;
  for (const ProcessStack& process : processes) {
    const auto [entry, added] = known.try_emplace(hash_of(process.frames), groups.size());
    if (added) groups.push_back({describe_stack(process.frames)});
    groups[entry->second].processes.push_back(&process);
  }
  std::ranges::stable_sort(groups, {}, [](const StackGroup& group) { return group.processes.size(); });
  return groups;
}

}  // namespace

Trace trace_from_stacks(std::vector<ProcessStack> processes, std::size_t files) {
  constexpr std::size_t kMostLines = 8;
  settle_ranks(processes);
  Trace trace{.coverage = {.kind = &kStacks, .files = files}};
  SiteTable sites(trace.history);
  for (ProcessStack& process : processes) {
    process.frames = steady_frames(std::move(process.frames));
    if (!process.frames.empty() && contains(process.frames[0].file, "torch/autograd/"))
      add_threads(process, is_autograd_thread);
  }
  // Ranks have different helper threads, so those count only if nothing else tells the ranks apart.
  if (group_stacks(processes).size() == 1) {
    for (ProcessStack& process : processes) add_threads(process, is_in_collective);
  }
  for (const ProcessStack& process : processes) {
    trace.ranks.resize(std::max<std::size_t>(trace.ranks.size(), process.rank + 1));
    if (process.rank >= 0)
      trace.ranks[process.rank] = {
          .label = process.label, .process_id = process.pid, .stacks = {{.site = sites.add(process.frames)}}};
  }
  const std::vector<StackGroup> groups = group_stacks(processes);
  StackGroup odd;
  std::string lines;
  for (const StackGroup& group : groups) {
    const bool largest = &group == &groups.back();
    if (!largest) odd.processes.insert(odd.processes.end(), group.processes.begin(), group.processes.end());
    if (largest || &group < groups.data() + std::min(groups.size(), kMostLines))
      lines += strformat("\n{}: in {}", capitalised(group.name()), group.place);
  }
  Clue& clue = trace.clues.emplace_back(Clue{.kind = &kOddStack});
  if (processes.size() == 1) {
    clue.kind = &kLikeStacks;
    clue.text = "One stack does not show whom its process waits for. Take those of all ranks.";
  } else if (groups.size() == 1) {
    clue.kind = &kLikeStacks;
    clue.text = strformat(
        "All {} processes stand in one place. They may wait for a rank that has ended, and so has no stack "
        "here. Otherwise a rank made a wrong call earlier, or a GPU or the network has a fault.",
        processes.size());
  } else if (2 * odd.processes.size() < processes.size()) {
    clue.ranks = odd.ranks();
    clue.text = strformat("{} stood elsewhere than most processes.", capitalised(odd.name()));
  } else {
    clue.text =
        strformat("The processes stand in {} places, and none of those has most of them.", groups.size());
  }
  clue.text += lines;
  return trace;
}

}  // namespace scn::evidence
