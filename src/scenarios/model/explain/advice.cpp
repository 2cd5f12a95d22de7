#include <algorithm>
#include <set>

#include "scenarios/model/explain/explain.hpp"

namespace scn {
namespace {

constexpr std::string_view kPairUp = "Give every send a receive on its peer, and every receive a send.";
constexpr std::string_view kCallIt =
    "Call the collective on every rank of the communicator, or use one without that rank.";
constexpr std::string_view kGoOnWithout =
    "Abort the communicator from a watchdog thread, and create one of the ranks that remain.";
constexpr std::string_view kCloseWithout =
    "Abort, and never finalize or destroy. Abort on a thread that the work does not wait for, in case NCCL "
    "holds it.";

/// A line on two of the ranks whose sends and receives do not pair up, and whether it is receives that they
/// lack. The line is empty if all pair up.
std::pair<std::string, bool> find_skipped_call(const Analysis& analysis, const std::set<int>& ranks) {
  for (const int rank : ranks) {
    for (const Sequence sequence : analysis.matching.sequences(rank)) {
      if (!sequence.is_p2p() || !ranks.contains(sequence.peer)) continue;
      const std::size_t own = analysis.matching.calls(rank, sequence).size();
      const std::size_t theirs = analysis.matching.calls(sequence.peer, sequence.opposite(rank)).size();
      if (own <= theirs) continue;
      const bool sends = sequence.kind == Sequence::Kind::send;
      return {strformat("\nIn all, rank {} has {} {} rank {}, which has {}.", rank,
                        counted(own, sends ? "send" : "receive"), sends ? "to" : "from", sequence.peer,
                        counted(theirs, sends ? "receive" : "send")),
              sends};
    }
  }
  return {};
}

}  // namespace

void advise_on_cycle(const Analysis& analysis, Rule rule, std::span<const Call> waiters,
                     Diagnosis& diagnosis) {
  if (rule == Rule::pageable_copy &&
      std::ranges::any_of(waiters, [&](Call call) { return analysis.step(call).blocking; })) {
    diagnosis.fix =
        "Run NCCL on a non-blocking stream, or copy asynchronously on one. cudaMemcpy waits for every "
        "blocking stream, "
        "with pinned memory too.";
    diagnosis.see = info_of(Rule::legacy_stream).see;
  }
  // A real job's program stops wherever its evidence does, so its counts say nothing.
  if (class_of(rule) != RuleClass::requested || analysis.program.transcript) return;
  std::set<int> ranks;
  for (const Call call : waiters) ranks.insert(call.rank);
  const auto [sentence, lacks_receive] = find_skipped_call(analysis, ranks);
  if (sentence.empty()) return;
  diagnosis.explanation += sentence;
  diagnosis.fix = kPairUp;
  diagnosis.see = lacks_receive ? "p2p/unmatched-send" : "p2p/extra-recv";
}

void advise_on_absence(const Program& program, Rule rule, int rank, bool mutual, Diagnosis& diagnosis) {
  const auto advise = [&](std::string_view fix, std::string_view see) {
    diagnosis.fix = fix;
    diagnosis.see = see;
  };
  const auto& steps = program.steps_of(rank);
  const auto open = std::ranges::find(steps, kNoStep, &Step::launched_by);
  if (open != steps.end()) {
    const RuleInfo& text = info_of(Rule::open_group);
    const Call call{rank, static_cast<StepIndex>(open - steps.begin())};
    diagnosis.explanation += strformat("\nRank {}'s {} {}.", rank, cite(program, call), text.why);
    return advise(text.fix, text.see);
  }
  if (std::ranges::count(steps, Op::exit, &Step::op) != 0) {
    const bool closing = rule == Rule::close_peers || rule == Rule::peer_aborted || rule == Rule::close_sync;
    if (closing || is_abortable(rule))
      return advise(strformat("Rank {} has left, so the others must go on without it. {}", rank,
                              closing ? kCloseWithout : kGoOnWithout),
                    "training/elastic");
  }
  // clang-format off
    static const std::map<Rule, std::pair<std::string_view, std::string_view>> kAdvice{
        {Rule::collective, {kCallIt, "absent/missing-rank"}},
        {Rule::rooted, {kCallIt, "absent/missing-rank"}},
        {Rule::connect_collective, {kCallIt, "absent/missing-rank"}},
        {Rule::recv, {kPairUp, "p2p/extra-recv"}},
        {Rule::send, {kPairUp, "p2p/unmatched-send"}},
        {Rule::connect_peer, {kPairUp, "p2p/first-use-unmatched"}},
        {Rule::handshake, {kPairUp, "p2p/first-use-unmatched"}},
        {Rule::barrier, {"Make every rank reach the barrier, with the same NCCL calls before it.", "host/barrier-after-sync"}},
        {Rule::init, {"Initialise the communicator on every rank, or use a non-blocking init with a timeout.", "init/missing-rank"}},
        {Rule::split, {"Call it on each of those ranks; one that wants no part of a split gives no colour.", "init/partial-split"}},
        {Rule::flag, {"Set the flag.", "stream/flag-wait"}}};
  // clang-format on
  const auto advice = kAdvice.find(rule);
  // Ranks that each lack another's collective have them in different orders, and the rule says so already.
  if (advice == kAdvice.end() || (mutual && advice->second.first == kCallIt)) return;
  advise(advice->second.first, mutual && rule == Rule::recv ? "p2p/wrong-neighbour" : advice->second.second);
}

}  // namespace scn
