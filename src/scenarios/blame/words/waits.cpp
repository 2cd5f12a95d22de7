// The words for ranks that wait for each other, or for a call that a rank lacks.
#include "scenarios/blame/situation/rank_sets.hpp"
#include "scenarios/blame/words/words.hpp"

namespace scn {
namespace {

class WaitWords {
 public:
  explicit WaitWords(const Scene& scene)
      : scene_(scene), program_(scene.program), situation_(scene.situation) {}

  [[nodiscard]] Words words() const {
    if (situation_.kind == Situation::Kind::lone_call) return for_lone_call();
    Words cycle = situation_.cycle ? for_cycle(*situation_.cycle) : Words();
    if (situation_.chain.empty()) return cycle;
    // For a Python job, a chain of one wait would only repeat the summary.
    const std::string chain = describe_chain(situation_.chain);
    Words words{
        {summarise_absence(situation_.chain.back()), is_python_ && !contains(chain, "\n") ? "" : chain,
         std::string(info_of(situation_.rule).why), describe_open_group(scene_)},
        advice_on_absence(scene_)};
    std::ranges::copy(cycle.lines, std::back_inserter(words.lines));
    return words;
  }

  [[nodiscard]] std::string describe_waits() const {
    return describe_chain(situation_.chain.empty() && situation_.cycle ? situation_.cycle->hops
                                                                       : situation_.chain);
  }

 private:
  using Kind = WaitVertex::Kind;

  [[nodiscard]] Op op_of(Call call) const { return step_at(program_, call).op; }

  /// Cites a call of a chain. If another in the chain would read the same, this adds the communicator.
  [[nodiscard]] std::string cite_among(Call call, const std::vector<Hop>& hops) const {
    const std::string text = cite(program_, call);
    const CommId comm = step_at(program_, call).comm;
    const auto reads_the_same = [&](const Hop& hop) {
      return is_told(hop) && step_at(program_, hop.waiter).comm != comm && cite(program_, hop.waiter) == text;
    };
    return std::ranges::any_of(hops, reads_the_same)
               ? strformat("{} on '{}'", text, printable(program_.comms[comm].name))
               : text;
  }

  /// The verb for so many absent ranks.
  [[nodiscard]] std::string_view lacks_call(std::size_t ranks) const {
    if (scene_.facts.may_go_on) return ranks == 1 ? "has not made" : "have not made";
    return ranks == 1 ? "never makes" : "never make";
  }

  /// Whether the hop is worth a line. A thread that waits for its own work, as it must, is not.
  [[nodiscard]] bool is_told(const Hop& hop) const {
    if (hop.from.kind == Kind::absence) return false;
    const bool own_work = hop.from.kind == Kind::host && hop.to.kind == Kind::stream &&
                          (hop.waiter == hop.to.call || op_of(hop.waiter) == Op::finish);
    // A Python job's streams and events are its framework's business.
    const Op op = op_of(hop.waiter);
    const bool is_frameworks = is_python_ && hop.to.call.rank == hop.waiter.rank &&
                               (op == Op::stream_sync || op == Op::stream_wait || op == Op::event_sync);
    return !own_work && !is_frameworks;
  }

  /// Whether the hop waits for a call that its rank has not got to.
  [[nodiscard]] bool is_indirect(const Hop& hop) const {
    const bool own_stream = hop.to.call.rank == hop.waiter.rank && hop.to.kind == Kind::stream;
    return hop.to.kind != Kind::absence && lies_beyond(program_, hop.awaited, hop.to.call) &&
           (!own_stream || hop.rule == Rule::flag);
  }

  /// The predicate of the sentence for one of the hops.
  [[nodiscard]] std::string describe_wait(const Hop& hop, const std::vector<Hop>& hops) const {
    const Hop* const next = &hop == &hops.back() ? nullptr : &hop + 1;
    const Call target = next != nullptr && hop.to.kind != Kind::absence ? next->waiter : hop.to.call;
    if (hop.to.kind == Kind::absence) {
      if (hop.rule == Rule::peer_aborted) return strformat("waits for rank {}, which aborts", target.rank);
      if (hop.rule == Rule::own_work) return "is queued behind the rank's own work on the GPU";
      const bool elsewhere = next != nullptr && op_of(next->to.call) != Op::finish;
      return strformat("waits for a call that rank {} {}{}", target.rank, lacks_call(1),
                       elsewhere ? "; that rank is in its " + cite(program_, next->to.call) : "");
    }
    const bool own = target.rank == hop.waiter.rank;
    const std::string whose = own ? "its own" : strformat("rank {}'s", target.rank);
    if (is_indirect(hop)) {
      return strformat("waits for {} {}, {} its {}", whose, cite_among(hop.awaited, hops),
                       hop.to.kind == Kind::host ? "due after" : "queued behind", cite_among(target, hops));
    }
    const bool queued = hop.from.kind == Kind::stream && (own || is_sharing(hop.rule)) &&
                        hop.rule != Rule::flag && hop.rule != Rule::event;
    return strformat("{} {} {}", queued ? "is held behind" : "waits for", whose, cite_among(target, hops));
  }

  /// One wait to a line.
  [[nodiscard]] std::string describe_chain(const std::vector<Hop>& hops) const {
    constexpr std::ptrdiff_t kMostLines = 6;
    std::string text;
    std::ptrdiff_t waits = 0;
    for (const Hop& hop : hops) {
      if (!is_told(hop) || waits++ >= kMostLines) continue;
      text += strformat("\nRank {}'s {} {}.", hop.waiter.rank, cite_among(hop.waiter, hops),
                        describe_wait(hop, hops));
    }
    if (waits <= kMostLines) return std::string(trim(text));
    return strformat("{}\nThe chain goes on for {}, and ends at rank {}.", trim(text),
                     counted(waits - kMostLines, "more wait"), hops.back().to.call.rank);
  }

  [[nodiscard]] std::string summarise_cycle(const Situation::Cycle& cycle, std::vector<Hop> hops) const {
    std::erase_if(hops, [&](const Hop& hop) { return !is_told(hop); });
    const std::string subject = capitalised(ranks_and_verb(cycle.members, "wait")) +
                                (cycle.members.size() == 1 ? " for itself" : " for each other");
    const auto like_first = [&](const Hop& hop) {
      return is_indirect(hop) && op_of(hop.waiter) == op_of(hops[0].waiter) &&
             op_of(hop.awaited) == op_of(hops[0].awaited);
    };
    if (hops.size() > 1 && std::ranges::all_of(hops, like_first) &&
        op_of(hops[0].waiter) != op_of(hops[0].awaited)) {
      return strformat("{}: each is stuck in {}, so none gets to its {}.", subject,
                       name_of(op_of(hops[0].waiter)), name_of(op_of(hops[0].awaited)));
    }
    std::vector<std::string_view> calls;
    for (const Hop& hop : hops) {
      const std::string_view name = name_of(op_of(hop.waiter));
      if (std::ranges::count(calls, name) == 0) calls.push_back(name);
    }
    return strformat("{} in {}.", subject, join_with_and(calls));
  }

  /// `last` is the hop that ends at one of the absent ranks.
  [[nodiscard]] std::string summarise_absence(const Hop& last) const {
    const std::vector<int> ranks =
        without(situation_.ends, situation_.cycle ? situation_.cycle->members : std::vector<int>());
    const std::string call = cite(program_, last.waiter);
    if (last.rule == Rule::peer_aborted)
      return strformat("{} while rank {}'s {} still waits.", capitalised(ranks_and_verb(ranks, "abort")),
                       last.waiter.rank, call);
    if (last.rule == Rule::own_work)
      return strformat("On {}, {} cannot start before other work on the GPU has ended.", name_ranks(ranks),
                       call);
    const std::string whose =
        ranks == std::vector{last.waiter.rank} ? "its own" : strformat("rank {}'s", last.waiter.rank);
    return strformat("{} {} the call that {} {} waits for.", capitalised(name_ranks(ranks)),
                     lacks_call(ranks.size()), whose, call);
  }

  [[nodiscard]] Words for_cycle(const Situation::Cycle& cycle) const {
    const Rule rule = deciding_rule(cycle.hops);
    const bool sharing = is_sharing(rule);
    const bool holds_lock = rule != Rule::driver_lock && rule != Rule::pageable_copy &&
                            std::ranges::count(cycle.hops, Rule::driver_lock, &Hop::rule) > 0;
    return {
        {summarise_cycle(cycle, cycle.hops) + (sharing ? " That is only because they share a GPU." : ""),
         describe_chain(cycle.hops), std::string(info_of(rule).why),
         holds_lock ? std::string(info_of(Rule::driver_lock).why) : "",
         sharing || cycle.excused.empty()
             ? ""
             : strformat("It is also possible that {} skipped the awaited call.", name_ranks(cycle.excused)),
         describe_unpaired_messages(scene_), cycle.is_mutual ? describe_open_group(scene_) : ""},
        advice_on_cycle(scene_)};
  }

  [[nodiscard]] Words for_lone_call() const {
    const auto is_lone_call = [&](const Position& position) {
      return has_rank(situation_.ranks, position.rank) && !position.waits_for.empty();
    };
    const auto call = std::ranges::find_if(scene_.facts.positions, is_lone_call);
    return {{strformat("{} a call that most ranks {}{}.",
                       capitalised(ranks_and_verb(situation_.ranks, "make")), lacks_call(2),
                       call == scene_.facts.positions.end() ? "" : ": " + cite(program_, call->call())),
             describe_waits(), situation_.chain.empty() ? "" : std::string(info_of(situation_.rule).why)},
            {situation_.cause == Cause::cycle
                 ? "Remove that call, or make it at the same point on every rank of its communicator."
                 : "Remove that call, or make it on every rank of its communicator.",
             "absent/missing-rank", info_of(Rule::collective).basis}};
  }

  const Scene& scene_;
  const Program& program_;
  const Situation& situation_;
  bool is_python_ = scene_.history.has_python_lines();
};

}  // namespace

Words words_for_waits(const Scene& scene) { return WaitWords(scene).words(); }

std::string describe_waits(const Scene& scene) { return WaitWords(scene).describe_waits(); }

}  // namespace scn
