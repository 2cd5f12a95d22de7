// Chooses the fix where the deciding rule's own would not help.
#include <map>

#include "scenarios/blame/words/words.hpp"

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

/// A rank that has more calls in a sequence of sends or receives than its peer has in the opposite one.
struct UnpairedMessages {
  int rank;
  Sequence sequence;
  std::size_t own;
  std::size_t theirs;
};

std::optional<UnpairedMessages> find_unpaired_messages(const Scene& scene) {
  const Situation::Cycle& cycle = *scene.situation.cycle;
  // A real job's program stops wherever its evidence does, so its counts say nothing.
  if (class_of(deciding_rule(cycle.hops)) != RuleClass::requested || scene.program.transcript)
    return std::nullopt;
  std::set<int> ranks;
  for (const Hop& hop : cycle.hops) {
    if (hop.waiter.step != kNoStep) ranks.insert(hop.waiter.rank);
  }
  const Matching matching(scene.program, [](const Step& step) { return is_p2p(step.op); });
  for (const int rank : ranks) {
    for (const Sequence sequence : matching.sequences(rank)) {
      const std::size_t own = matching.calls(rank, sequence).size();
      const std::size_t theirs = matching.calls(sequence.peer, sequence.opposite(rank)).size();
      if (ranks.contains(sequence.peer) && own > theirs) return {{rank, sequence, own, theirs}};
    }
  }
  return std::nullopt;
}

/// The rank that the words about a lacking call speak of.
int absent_rank(const Situation& situation) {
  return situation.chain.empty() ? situation.cycle->members[0] : situation.chain.back().to.call.rank;
}

std::optional<Call> call_in_open_group(const Program& program, int rank) {
  const auto& steps = program.steps_of(rank);
  const auto open = std::ranges::find(steps, kNoStep, &Step::launched_by);
  if (open == steps.end()) return std::nullopt;
  return Call{rank, static_cast<StepIndex>(open - steps.begin())};
}

/// `mutual` says that the absent rank waits for those who wait for it.
std::optional<Advice> advice_on_lacking_call(const Scene& scene, Rule rule, bool mutual) {
  const int rank = absent_rank(scene.situation);
  const std::string_view basis = info_of(rule).basis;
  if (call_in_open_group(scene.program, rank)) return advice_of(Rule::open_group);
  const bool closing = rule == Rule::close_peers || rule == Rule::peer_aborted || rule == Rule::close_sync;
  if (std::ranges::count(scene.program.steps_of(rank), Op::exit, &Step::op) != 0 &&
      (closing || is_abortable(rule))) {
    return Advice{strformat("Rank {} has left, so the others must go on without it. {}", rank,
                            closing ? kCloseWithout : kGoOnWithout),
                  "training/elastic", basis};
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
  if (advice == kAdvice.end() ||
      (mutual && (rule == Rule::collective || rule == Rule::rooted || rule == Rule::connect_collective)))
    return std::nullopt;
  return Advice{std::string(advice->second.first),
                mutual && rule == Rule::recv ? "p2p/wrong-neighbour" : advice->second.second, basis};
}

}  // namespace

std::string describe_unpaired_messages(const Scene& scene) {
  const std::optional<UnpairedMessages> found = find_unpaired_messages(scene);
  if (!found) return {};
  const bool sends = found->sequence.kind == Sequence::Kind::send;
  return strformat("In all, rank {} has {} {} rank {}, which has {}.", found->rank,
                   counted(found->own, sends ? "send" : "receive"), sends ? "to" : "from",
                   found->sequence.peer, counted(found->theirs, sends ? "receive" : "send"));
}

std::string describe_open_group(const Scene& scene) {
  const std::optional<Call> call = call_in_open_group(scene.program, absent_rank(scene.situation));
  return call ? strformat("Rank {}'s {} {}.", call->rank, cite(scene.program, *call),
                          info_of(Rule::open_group).why)
              : "";
}

Advice advice_on_platform() {
  return {
      "Raise --timeout if it may only be slow. Otherwise run basic/smoke, read NCCL_DEBUG=INFO and dmesg, "
      "and try NCCL_P2P_DISABLE=1.",
      "basic/smoke", "NCCL user guide, Troubleshooting"};
}

Advice advice_on_absence(const Scene& scene) {
  const Rule rule = scene.situation.rule;
  return advice_on_lacking_call(scene, rule, false).value_or(advice_of(rule));
}

Advice advice_on_cycle(const Scene& scene) {
  const Situation::Cycle& cycle = *scene.situation.cycle;
  const Rule rule = deciding_rule(cycle.hops);
  const RuleInfo& info = info_of(rule);
  if (auto advice = cycle.is_mutual ? advice_on_lacking_call(scene, rule, true) : std::nullopt)
    return *advice;
  if (const auto unpaired = find_unpaired_messages(scene)) {
    return {std::string(kPairUp),
            unpaired->sequence.kind == Sequence::Kind::send ? "p2p/unmatched-send" : "p2p/extra-recv",
            info.basis};
  }
  if (rule != Rule::pageable_copy) return advice_of(rule);
  const auto is_blocking = [&](const Hop& hop) {
    return hop.waiter.step != kNoStep && step_at(scene.program, hop.waiter).blocking;
  };
  if (std::ranges::any_of(cycle.hops, is_blocking)) {
    return {
        "Run NCCL on a non-blocking stream, or copy asynchronously on one. cudaMemcpy waits for every "
        "blocking stream, with pinned memory too.",
        info_of(Rule::legacy_stream).see, info.basis};
  }
  const auto stalls_thread = [&](const Hop& hop) {
    return (hop.rule == Rule::pageable_copy || hop.rule == Rule::driver_lock) &&
           hop.to.kind == WaitVertex::Kind::host &&
           step_at(scene.program, hop.waiter).op != Op::graph_destroy;
  };
  return {std::string(info.fix),
          std::ranges::any_of(cycle.hops, stalls_thread) ? "p2p/one-to-many" : info.see, info.basis};
}

Advice advice_on_slips(const Scene& scene) {
  const Departure& departure = *scene.situation.departure;
  const bool has_peer_calls = is_p2p(departure.made.op) || is_p2p(departure.expected.op);
  const std::string_view basis = info_of(has_peer_calls ? Rule::recv : Rule::collective).basis;
  const Rule rule = scene.situation.rule;
  if (departure.slips == std::set{Slip::changed_call})
    return advice_of(is_mismatch(rule) ? rule : Rule::different_count);
  if (departure.slips.contains(Slip::changed_call)) {
    return {
        "Compare where the ranks are in their code. On the same line, give their calls the same arguments. "
        "On different "
        "lines, make every rank run the same steps.",
        info_of(rule).see, basis};
  }
  if (departure.slips.size() > 1 || scene.situation.is_even_split)
    return {
        departure.slips.contains(Slip::skipped_call) && !has_peer_calls && scene.history.has_python_lines()
            ? "Make every rank run the same steps. If one may skip a step, agree on that first with an "
              "all-reduce."
            : "Make every rank run the same steps, in the same order.",
        "absent/missing-rank", basis};
  if (departure.slips.contains(Slip::skipped_call)) {
    return {
        "Make the skipped call on that rank too. If a rank may skip it, agree on that first with an "
        "all-reduce.",
        has_peer_calls ? "p2p/extra-recv" : "absent/missing-rank", basis};
  }
  if (departure.slips.contains(Slip::extra_call)) {
    return {"Remove the extra call, or make it on every rank that it needs.",
            has_peer_calls ? "p2p/unmatched-send" : "absent/missing-rank", basis};
  }
  return {"Make the two calls in the same order on every rank.", "comms/crossed-one-stream", basis};
}

}  // namespace scn
