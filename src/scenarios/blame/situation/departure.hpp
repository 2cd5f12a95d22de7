#pragma once

#include <optional>
#include <set>

#include "scenarios/blame/history.hpp"
#include "scenarios/blame/situation/repeats.hpp"
#include "scenarios/program/matching.hpp"

// Finds the call at which a rank left the path that its peers took, and that it took itself before.
//
//   rank 0:  A B C   A B C   A B C   A B C
//   rank 1:  A B C   A B C   A B C   A C        Its loop ends where B is due, and rank 0 has made that B.
namespace scn {

struct Departure {
  std::vector<int> ranks;
  std::vector<int> peers;  ///< those who made the expected call
  std::set<Slip> slips;    ///< those that fit the calls equally well
  std::size_t calls = 1;   ///< how many were skipped or extra
  Step made;               ///< by the first of `ranks`, in place of `expected`
  Step expected;
  int expected_on = 0;          ///< the rank from whose history `expected` is taken
  std::size_t like_steps = 0;   ///< how often that rank had made `expected` there; 0 if only its peers tell
  std::size_t step_length = 0;  ///< in launches
  bool sure = true;             ///< otherwise it may be the peers who left the path

  /// Takes the slips of the first alignment, and of those that are as good. Unless the later calls
  /// `are_known` in full, a few of them may fit by chance, and so rule out no skipped or extra call.
  void take_best(const std::vector<Alignment>& alignments, bool are_known);
};

/// The ranks and calls that the job's trouble is about. A departure elsewhere does not explain it.
struct Dispute {
  std::set<int> ranks;
  std::set<std::pair<int, Sequence>> calls;  ///< a rank, and the sequence in which it waits or differs
};

/// Compares each rank of the dispute with its own earlier steps.
std::optional<Departure> find_departure(const Program& program, const History& history,
                                        const Dispute& dispute);

/// Compares a rank's calls in one sequence with those that they meet on a peer, from the first that differ.
/// There is no result if the histories do not show such calls.
std::optional<Departure> compare_with_peer(const Program& program, const History& history, int rank,
                                           Sequence sequence, int peer);

/// The same, for calls that agreed although they came from other places in the code than the peer's. There is
/// a result only if the rank then makes the peer's calls, from the peer's places.
std::optional<Departure> compare_sites_with_peer(const Program& program, const History& history, int rank,
                                                 Sequence sequence, int peer);

/// Calls that agree have one key.
std::uint64_t key_of_arguments(const Step& step);

/// Whether a loop of the rank's has a call of the sequence, or is followed by one. After an interrupted
/// loop, any sequence may be.
bool calls_in_or_after_loop(const Program& program, const History& history, int rank, Sequence sequence);

}  // namespace scn
