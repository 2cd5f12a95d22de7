#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scenarios/evidence/clue.hpp"
#include "scenarios/model/model.hpp"
#include "scenarios/support/units.hpp"

// The one type at which evidence meets the model. Every reader produces Traces, and the verdict reads nothing
// else.
namespace scn::evidence {

/// What one kind of evidence can show. Each reader states this once. The verdict goes by these facts, and
/// never by the name.
struct EvidenceKind {
  std::string_view name;         ///< in JSON: "nccl-log"
  std::string_view file_noun;    ///< "NCCL log"
  std::string_view record_noun;  ///< "line"
  std::string_view advice;       ///< what to collect next time, if this did not decide
  /// It says of each call whether the GPU has finished it. Otherwise any call may have finished.
  bool shows_completion;
  /// It says which stream each call used. Otherwise the order between a rank's communicators is a guess.
  bool shows_streams;
  bool shows_roots;
  /// A file can lose calls without any sign, as a log does that is cut at the end of a line.
  bool may_lose_calls;
};

/// How much of the job the evidence shows.
struct Coverage {
  const EvidenceKind* kind = nullptr;
  std::size_t files = 0;
  std::uint64_t calls = 0;
  std::uint64_t not_understood = 0;  ///< lines or records
  bool grouping_guessed = false;
  bool has_work = false;     ///< the evidence shows some transfer
  bool completed = true;     ///< it shows that every transfer completed
  bool left_out = false;     ///< some calls could not be compared with their partners
  bool all_started = false;  ///< every GPU has started its oldest unfinished call
  /// Why a rank that lacks a call, or one whose call differs, can be no more than a suspect. Mostly empty.
  std::string doubt_of_absence;
  std::string doubt_of_mismatch;
  std::string out_of_step;          ///< a sentence on the call at which the ranks' Python frames part
  std::vector<int> one_call_ahead;  ///< the ranks whose frames show a call there that the others did not make
  std::vector<int> wrapped;         ///< the ranks whose oldest calls were overwritten
  std::vector<std::string> skipped;  ///< "file: cause"
  std::vector<std::string> notes;
};

/// Where the evidence shows a call.
struct Citation {
  int rank = 0;
  std::string process;
  std::string call;
  std::string place;  ///< "file:line", or the Python frame and the dump's record
  bool last = false;  ///< it is an absent rank's last call, rather than one that waits or differs
};

/// What was observed of one rank.
struct RankFacts {
  std::string label;  ///< "host:pid", or the dump's path; empty if nothing was seen of the rank
  std::string cut;    ///< why later calls may be missing from the evidence; empty if there is no sign of that
  std::string warning;  ///< NCCL's first warning after the rank's last call
  bool in_init = false;
  bool never_arrived =
      false;                 ///< it was not seen, and the evidence shows that it did not reach its first init
  bool signed_off = false;   ///< its evidence goes on until all its communicators are destroyed or aborted
  bool behind = false;       ///< it has fewer collectives on some communicator than another member
  bool gpu_stopped = false;  ///< calls that its peers completed show as unfinished on it
  std::uint64_t calls_made = 0;  ///< in the whole run; 0 if the evidence does not tell
  std::string host;
  int pid = 0;                  ///< 0 if it is not known, or the process has ended
  std::uint32_t last_call = 0;  ///< for Trace::cite; 0 if it made no call

  [[nodiscard]] bool seen() const { return !label.empty(); }
  /// Whether a call that the evidence lacks was really not made.
  [[nodiscard]] bool whole() const { return (seen() || never_arrived) && cut.empty(); }
};

/// What was observed of one call.
struct CallFacts {
  bool differs = false;    ///< a call that it meets has other arguments
  bool unpaired = false;   ///< a rank that it needs shows no call that meets it
  bool overtaken = false;  ///< a later call of its rank has finished, so this one holds nothing up
};

/// Where a job's threads and GPUs stood, for evidence that watched them.
struct Standstill {
  OpenObservation observation;
  Duration waited{};   ///< the longest time for which a rank that waits in NCCL has made no progress
  Duration timeout{};  ///< how long the user is willing to wait
  bool over = false;   ///< the processes that waited have ended
  /// The ranks with a thread that has called NCCL and is in no call, so that it may yet make one.
  std::set<int> free_to_call;
  /// The ranks with a thread that has called NCCL, and has been in a CUDA call or a barrier for over a
  /// second.
  std::set<int> held_outside_nccl;
  /// The ranks whose process is suspended, and already was when the waiting ranks came to a standstill.
  std::vector<int> suspended;
  /// What a rank is doing, as the end of a sentence about it: "is in its own code since ...".
  std::function<std::string(int rank)> activity;
  /// The rank's own work before one of its steps: "kernel scale". Empty if that is not known.
  std::function<std::string(const Step&)> work_before;

  /// A healthy job that is killed leaves some ranks a little behind the others, but not by a second.
  [[nodiscard]] bool waited_enough() const {
    return waited > Duration() && (waited >= timeout || (over && waited >= std::chrono::seconds(1)));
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
  std::vector<Clue> clues;  ///< in the order in which they happened, as far as that is known
  std::optional<Standstill> standstill;
  /// Where the evidence shows a rank's call, given its Step::line.
  std::function<Citation(int rank, std::uint32_t line)> cite;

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
    return ranks_where([](const RankFacts& rank) { return !rank.cut.empty(); });
  }
};

}  // namespace scn::evidence
