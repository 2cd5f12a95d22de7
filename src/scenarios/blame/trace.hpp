#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scenarios/blame/clue.hpp"
#include "scenarios/blame/doubt.hpp"
#include "scenarios/blame/history.hpp"
#include "scenarios/blame/run_outline.hpp"
#include "scenarios/frames/frameworks.hpp"
#include "scenarios/model/model.hpp"
#include "scenarios/support/units.hpp"

// The one type in which evidence gets to the model and the blame. Every reader produces Traces.
namespace scn {

/// What one kind of evidence can show. Each reader states this once. The verdict goes by these facts, and
/// never by the name.
struct EvidenceKind {
  std::string_view name;         ///< in JSON: "nccl-log"
  std::string_view file_noun;    ///< "NCCL log"
  std::string_view record_noun;  ///< "line"
  NextRun next_run;
  /// It says of each call whether the GPU has finished it. Otherwise any call may have finished.
  bool shows_completion;
  /// It says which stream each call used. Otherwise the order between a rank's communicators is a guess.
  bool shows_streams;
  bool shows_roots;
  /// A file can lose calls without any sign, as a log does that is cut at the end of a line.
  bool may_lose_calls;
};

/// A call from which some ranks make each line's call one turn later than the others, as Python frames show.
struct ShiftedCalls {
  std::string group;
  std::int64_t number = 0;  ///< of that call in its group
  std::vector<int> ahead;   ///< they made a call there that the others did not
  std::string frame_ahead;
  std::vector<int> behind;
  std::string frame_behind;
};

/// How much of the job the evidence shows.
struct Coverage {
  const EvidenceKind* kind = nullptr;
  std::size_t files = 0;
  std::uint64_t calls = 0;
  std::uint64_t not_understood = 0;  ///< lines or records
  bool grouping_guessed = false;
  bool has_work = false;       ///< the evidence shows some transfer
  bool completed = true;       ///< it shows that every transfer completed
  bool left_out = false;       ///< some calls could not be compared with their partners
  bool all_started = false;    ///< every GPU has started its oldest unfinished call
  bool at_first_call = false;  ///< the oldest unfinished call is the first of its communicator
  bool folded_by_ray = false;  ///< Ray has printed single lines in place of several ranks' like ones
  /// Why a rank that lacks a call, or one whose call differs, can be no more than a suspect.
  std::optional<Doubt> doubt_of_absence;
  std::optional<Doubt> doubt_of_mismatch;
  std::optional<ShiftedCalls> shifted_calls;
  std::vector<int> wrapped;          ///< the ranks whose oldest calls were overwritten
  std::vector<std::string> skipped;  ///< "file: cause"
  std::vector<std::string> notes;
};

/// Where a thread stood.
struct ThreadStack {
  enum class Role : std::uint8_t {
    rank,       ///< the thread that does the rank's work
    last_call,  ///< it is not known where that thread stands, and this is the last stack that it recorded
    thread,     ///< another of the rank's process
    child,      ///< one of a child process, such as a data loader's worker
  };
  Role role = Role::rank;
  SiteId site = kNoSite;
  int id = 0;             ///< the kernel's, of the thread or the child; 0 if it is not known
  std::string exception;  ///< the type of the one that it is handling
  SiteId raised_at = kNoSite;
  Duration unchanged{};  ///< for how long it was seen there
};
constexpr auto enum_names(ThreadStack::Role /*tag*/) {
  return spellings("rank", "last-call", "thread", "child");
}

/// One of a rank's latest NCCL launches, for a time line. Times are since 1970.
struct TimedCall {
  Op op;
  SiteId site;
  Duration made;
  std::optional<Duration> ended;  ///< when its GPU was seen to have finished it
};

/// What was observed of one rank.
struct RankFacts {
  std::string label;         ///< "host:pid", or the dump's path; empty if nothing was seen of the rank
  std::optional<Doubt> gap;  ///< why later calls may be missing from the evidence
  bool in_init = false;
  bool never_arrived = false;     ///< it was not seen, and is known not to have reached its first init
  bool closed_its_comms = false;  ///< its evidence goes on until all of them are destroyed or aborted
  bool behind = false;            ///< it has fewer collectives on some communicator than another member
  bool gpu_stopped = false;       ///< calls that its peers completed show as unfinished on it
  bool ends_with_peers = false;   ///< it shares a log with other ranks, and was still writing at its very end
  bool in_call = false;           ///< its thread is in a recorded call
  bool has_left = false;          ///< its process ended while others went on waiting
  bool makes_no_more_calls = false;  ///< it has left the body of its test
  std::uint64_t calls_made = 0;      ///< in the whole run; 0 if the evidence does not tell
  std::string host;
  int pid = 0;                  ///< 0 if it is not known, or the process has ended
  int process_id = 0;           ///< the same, but it stays after the end
  std::uint64_t bus = 0;        ///< the PCI address of its GPU, as NCCL logs it; 0 if it is not known
  std::uint32_t last_call = 0;  ///< an index into Trace::calls; 0 if it made no call
  std::optional<Duration> since_last_call;
  std::vector<ThreadStack> stacks;  ///< by their roles
  std::vector<TimedCall> recent_calls;
  HostWait host_wait = HostWait::none;
  SiteId host_wait_site = kNoSite;
  Duration waited_on_host{};
  bool may_idle = false;       ///< it has lately stood at a line where the user says that it may wait
  bool out_of_memory = false;  ///< the kernel has killed it for that

  /// Where it stands; kNoSite if that is not known.
  [[nodiscard]] SiteId site() const {
    return stacks.empty() || stacks[0].role != ThreadStack::Role::rank ? kNoSite : stacks[0].site;
  }
  [[nodiscard]] bool seen() const { return !label.empty(); }
  /// Whether a call that the evidence lacks was really not made.
  [[nodiscard]] bool is_complete() const { return (seen() || never_arrived) && !gap; }
  /// Whether the calls that the evidence has follow each other with none left out.
  [[nodiscard]] bool has_history() const { return !gap || gap->cuts_only_the_end(); }
  /// Only the first gap is kept.
  void note_gap(const Doubt& doubt) {
    if (!gap) gap = doubt;
  }
};

/// What was observed of one call.
struct CallFacts {
  std::string name;           ///< with its arguments and its communicator
  std::string place;          ///< "file:line", or the Python frame and the dump's record
  std::string kernel_before;  ///< the rank's last own kernel that the call is queued behind, if that is known
  SiteId site = kNoSite;
  bool differs = false;    ///< a call that it meets has other arguments
  bool unpaired = false;   ///< a rank that it needs shows no call that meets it
  bool overtaken = false;  ///< a later call of its rank has finished, so this one holds nothing up
};

/// Where a job's threads and GPUs stood, for evidence that watched them.
struct LiveState {
  OpenObservation observation;
  Duration waited{};  ///< the longest time for which a rank that waits in NCCL has made no progress
  /// The longest time for which a rank has been in a barrier or in making a process group, outside NCCL. It
  /// counts only since the last NCCL progress of any rank.
  Duration waited_on_host{};
  Duration started{};  ///< this and the next are since 1970
  Duration last_seen{};
  Duration timeout{};            ///< how long the user is willing to wait
  bool over = false;             ///< the processes that waited have ended
  bool is_test = false;          ///< the ranks are the threads of an NCCL_TEST
  bool deadline_passed = false;  ///< that test has used up its own time
  /// The ranks with a thread that has called NCCL and is in no call, so that it may yet make one.
  std::set<int> free_to_call;
  /// The ranks with a thread that has called NCCL, and has spent over a second in a CUDA call or a barrier.
  std::set<int> held_outside_nccl;
  /// The ranks whose process is suspended, and already was when the other ranks began to wait.
  std::vector<int> suspended;
  /// The ranks whose processes ended before all others, in a command that then failed by itself.
  std::vector<int> exited_first;
  /// The ranks that were seen neither to finish nor to go on.
  std::vector<int> idle;

  [[nodiscard]] bool waits_in_nccl() const { return waited > Duration(); }
  [[nodiscard]] bool has_timed_out() const {
    return waits_in_nccl() && (waited >= timeout || deadline_passed);
  }
  [[nodiscard]] bool has_timed_out_on_host() const {
    return !waits_in_nccl() && waited_on_host > Duration() && waited_on_host >= timeout;
  }
  /// A healthy job that is killed leaves some ranks a little behind the others, but not by a second.
  [[nodiscard]] bool waited_enough() const {
    return has_timed_out() || (over && waited >= std::chrono::seconds(1));
  }
};

/// One run of a real job, as far as one kind of evidence shows it.
struct Trace {
  /// The calls that could explain a hang. Step::line numbers the calls from 1, and is 0 for a step that the
  /// reader added. It has no ranks if the evidence does not say which rank made which call.
  Program program;
  Deployment deployment;
  std::vector<RankFacts> ranks;
  std::vector<CallFacts> calls = std::vector<CallFacts>(1);  ///< by Step::line
  Coverage coverage;
  std::vector<Clue> clues;        ///< in the order in which they happened, as far as that is known
  std::vector<Warning> warnings;  ///< in the order in which they first appear
  History history;
  std::optional<LiveState> live;
  std::optional<RunOutline> outline;       ///< if the run is to be checked
  std::optional<RunOutline> latest_calls;  ///< in full, if `outline` lacks some calls or sizes
  bool was_restarted = false;              ///< a later attempt began after this one had ended
  bool was_run_again = false;              ///< the user began that attempt, and may have mended the job first

  [[nodiscard]] const EvidenceKind& kind() const { return *coverage.kind; }
  [[nodiscard]] const CallFacts& facts(const Step& step) const { return calls[step.line]; }

  template <class Predicate>
  [[nodiscard]] std::vector<int> ranks_where(Predicate matches) const {
    std::vector<int> found;
    for (int rank = 0; rank < std::ssize(ranks); ++rank) {
      if (std::invoke(matches, ranks[rank])) found.push_back(rank);
    }
    return found;
  }
  [[nodiscard]] std::vector<int> missing_ranks() const { return ranks_where(std::not_fn(&RankFacts::seen)); }
  [[nodiscard]] std::vector<int> cut_ranks() const {
    return ranks_where([](const RankFacts& rank) { return rank.gap.has_value(); });
  }
  [[nodiscard]] bool is_complete() const { return std::ranges::all_of(ranks, &RankFacts::is_complete); }
  [[nodiscard]] bool any_call(bool CallFacts::*fact) const { return std::ranges::any_of(calls, fact); }
  /// Whether a call lacks a partner, or may do so unseen.
  [[nodiscard]] bool has_open_calls() const {
    return any_call(&CallFacts::unpaired) || !missing_ranks().empty();
  }
};

}  // namespace scn
