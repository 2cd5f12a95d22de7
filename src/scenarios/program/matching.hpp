#pragma once

#include <optional>
#include <span>
#include <vector>

#include "scenarios/program/program.hpp"

// The one rule for which calls meet, and for when they agree.
//
// NCCL has no tags, and pairs calls by their order alone. Each rank sorts its calls into sequences: its
// collectives on one communicator, its sends to one peer, its receives from one peer, its barriers, and so
// on. The k-th call of a sequence meets the k-th call of the opposite sequence on each partner.
//
//   rank 0:  all_reduce A   send B to=1     all_reduce C
//   rank 1:  all_reduce D   all_reduce E    recv F from=0       A meets D, C meets E, and B meets F.
namespace scn {

/// Names one of a rank's sequences of calls.
struct Sequence {
  enum class Kind : std::uint8_t {
    // clang-format off
    collective, send, recv, barrier, warm_up, init, split, shrink, window, signal, wait_signal, first_signal
    // clang-format on
  };
  CommId comm = kWorld;
  Kind kind = Kind::collective;
  bool captured = false;  ///< calls that a graph records meet only each other; its replays are ordinary calls
  int peer = 0;           ///< for sends, receives and one-sided calls, as a world rank

  /// For a collective, send or receive. `members` are the world ranks of the call's communicator.
  template <class Transfer>
  static Sequence of_transfer(const Transfer& call, const std::vector<int>& members) {
    if (call.op != Op::send && call.op != Op::recv) return {call.comm};
    return {call.comm, call.op == Op::send ? Kind::send : Kind::recv, false, members[call.peer]};
  }

  [[nodiscard]] bool is_p2p() const { return kind == Kind::send || kind == Kind::recv; }
  [[nodiscard]] bool is_one_sided() const { return kind == Kind::signal || kind == Kind::wait_signal; }

  /// The world ranks whose calls this sequence meets: the peer, or every member of the communicator.
  [[nodiscard]] std::span<const int> partners(const Program& program) const {
    return is_p2p() || is_one_sided() ? std::span<const int>(&peer, 1) : program.comms[comm].members();
  }

  /// The partners' sequence that this one meets. `rank` is the world rank that owns this one.
  [[nodiscard]] Sequence opposite(int rank) const {
    if (is_one_sided()) return {comm, kind == Kind::signal ? Kind::wait_signal : Kind::signal, false, rank};
    return is_p2p() ? Sequence{comm, kind == Kind::send ? Kind::recv : Kind::send, captured, rank} : *this;
  }

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
  auto operator<=>(const Sequence&) const = default;
};

/// Returns nullopt for a step that meets no other call. That includes a transfer that is never launched, and
/// one whose peer or root does not exist. It is inlined because returning the value stalls on every step.
[[gnu::always_inline]] inline std::optional<Sequence> sequence_of(const Program& program, const Step& step) {
  using Kind = Sequence::Kind;
  if (is_transfer(step.op)) {
    const Comm& comm = program.comms[step.comm];
    if (step.launched_by == kNoStep || !comm.holds(step.peer)) return std::nullopt;
    Sequence sequence = Sequence::of_transfer(step, comm.members());
    sequence.captured = step.captured;
    return sequence;
  }
  if (is_one_sided(step.op)) {
    return Sequence{step.comm, step.op == Op::wait_signal ? Kind::wait_signal : Kind::signal, false,
                    program.comms[step.comm].member(step.peer)};
  }
  if (meets_on_host(step.op))
    return Sequence{step.comm, step.op == Op::barrier ? Kind::barrier : Kind::warm_up};
  if (step.op == Op::window_register) return Sequence{step.comm, Kind::window};
  // Only the ranks that stay call a shrink, so it belongs to the new communicator.
  if (step.op == Op::comm_shrink) return Sequence{step.object, Kind::shrink};
  if (creates_comm(step.op)) return Sequence{step.comm, step.op == Op::comm_init ? Kind::init : Kind::split};
  return std::nullopt;
}

/// Every rank's calls, sorted into sequences. A call is known by its index among the calls of its rank.
class Matching {
 public:
  using Calls = std::span<const StepIndex>;

  Matching() = default;
  /// Matches the program's steps, or only those that `takes_part` accepts.
  explicit Matching(const Program& program, bool (*takes_part)(const Step&) = nullptr);

  /// Adds the next rank: for each of its sequences, the calls in the order in which it made them.
  void add_rank(const std::map<Sequence, std::vector<StepIndex>>& sequences);

  /// The sequences in which the rank has a call, sorted.
  [[nodiscard]] std::span<const Sequence> sequences(int rank) const { return ranks_[rank].sequences; }
  /// The rank's calls in one sequence, in order. It may have none.
  [[nodiscard]] Calls calls(int rank, Sequence sequence) const;
  /// How many calls come before this one in its sequence.
  [[nodiscard]] std::size_t turn(int rank, StepIndex call) const { return ranks_[rank].turns[call]; }
  /// The call that has `turn` others before it, or kNoStep if there are too few.
  static StepIndex at_turn(Calls calls, std::size_t turn) {
    return turn < calls.size() ? calls[turn] : kNoStep;
  }
  /// The call of the world rank `other` that meets a call in `sequence`, or kNoStep if `other` makes too few.
  [[nodiscard]] StepIndex partner(int rank, StepIndex call, Sequence sequence, int other) const;

 private:
  struct RankCalls {
    std::vector<Sequence> sequences;
    std::vector<StepIndex> starts;  ///< where each sequence begins in `calls`, and where the last one ends
    std::vector<StepIndex> calls;
    std::vector<StepIndex> turns;  ///< by call
  };
  std::vector<RankCalls> ranks_;
};

/// The arguments that must be equal in calls that meet.
///
/// NCCL moves plain bytes unless it reduces. So 256 float32 elements agree with 1,024 int8 elements in a send
/// or a broadcast, but not in an all_reduce.
struct Signature {
  Op op;  ///< `send` for a receive too, and `put` for any one-sided call
  std::uint64_t bytes;
  DataType type;        ///< uint8 unless the call reduces
  Reduction reduction;  ///< sum unless the call reduces
  int root;             ///< 0 unless the call has one

  template <class Transfer>
  static Signature of(const Transfer& call) {
    const Operation& entry = operation(call.op);
    const bool reducing = entry.takes(Option::op);
    return {call.op == Op::recv     ? Op::send
            : is_one_sided(call.op) ? Op::put
                                    : call.op,
            call.count * size_of(call.type), reducing ? call.type : DataType::uint8,
            reducing ? call.reduction : Reduction::sum,
            entry.takes(Option::root) ? static_cast<int>(call.peer) : 0};
  }

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads it
  auto operator<=>(const Signature&) const = default;
};

/// Throws InputError unless each put meets a wait_signal of its size, and each wait for data a put.
void check_puts(const Program& program);

/// Whether a receive's `payload=` names another message than the send that it pairs with. A send that passes
/// on an earlier result has no number of its own to compare.
inline bool expects_other_payload(const Step& recv, const Step& send) {
  return recv.payload != 0 && recv.payload != send.payload && (send.replayed || send.input == kNoStep);
}

}  // namespace scn
