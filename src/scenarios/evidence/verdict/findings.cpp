#include "scenarios/evidence/verdict/verdict.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace scn::evidence {
namespace {

std::vector<std::string> notes_on(const Trace& trace) {
  constexpr std::size_t kMostOfOneKind = 3;
  std::vector<std::string> notes = trace.coverage.notes;
  std::map<std::string_view, std::vector<int>> by_reason;
  for (const int rank : trace.cut_ranks()) by_reason[trace.ranks[rank].cut].push_back(rank);
  std::size_t shown = 0;
  for (const auto& [reason, ranks] : by_reason) {
    if (shown++ < kMostOfOneKind)
      notes.push_back(strformat("Incomplete for {}: {}.", name_ranks(ranks), reason));
  }
  shown = 0;
  for (const int rank : trace.ranks_where([](const RankFacts& each) { return !each.warning.empty(); })) {
    if (shown++ < kMostOfOneKind)
      notes.push_back(strformat("Rank {} warned after its last call: {}", rank, trace.ranks[rank].warning));
  }
  return notes;
}

/// A call for each rank: first the ranks that are named, then those that wait directly for them, then the
/// rest.
std::vector<Citation> citations_for(const JobDiagnosis& result) {
  enum class Role : std::uint8_t { named_at_fault, named, waits_for_named, other };
  const Trace& trace = *result.trace;
  std::set<int> named(result.diagnosis.culprits.begin(), result.diagnosis.culprits.end());
  named.insert(result.suspects.begin(), result.suspects.end());
  std::map<int, std::pair<Role, Citation>> best;  // by rank
  const auto offer = [&](int rank, std::uint32_t line, Role role, bool last) {
    const auto found = best.find(rank);
    if (line == 0 || (found != best.end() && found->second.first <= role)) return;
    (best[rank] = {role, trace.cite(rank, line)}).second.last = last;
  };
  for (const Position& position : result.diagnosis.positions) {
    if (position.kind == Position::Kind::not_reached) continue;
    const Step& step = result.trial.step_at(position);
    const bool differs = trace.facts(step).differs || position.kind == Position::Kind::call;
    const bool direct =
        differs || std::ranges::any_of(position.waits_for, [&](int rank) { return named.contains(rank); });
    const Role own = direct ? Role::named_at_fault : Role::named;
    offer(position.rank, step.line,
          named.contains(position.rank) ? own
          : direct                      ? Role::waits_for_named
                                        : Role::other,
          false);
  }
  for (const int rank : named) offer(rank, trace.ranks[rank].last_call, Role::named, true);
  std::multimap<Role, Citation> ordered;
  for (auto& [rank, entry] : best) ordered.insert(std::move(entry));
  std::vector<Citation> citations;
  for (auto& [role, citation] : ordered) citations.push_back(std::move(citation));
  return citations;
}

std::string why_insufficient(const JobDiagnosis& result) {
  const Trace& trace = *result.trace;
  if (trace.ranks.empty())
    return strformat("The {}s do not say which rank made which call.", trace.kind().file_noun);
  if (result.suspects.empty()) {
    return trace.coverage.has_work
               ? "No fault shows in the calls that could be compared, but they are only a part of the job's."
               : "The evidence shows no collective, send or receive.";
  }
  const auto like_first = [&](int rank) {
    return trace.ranks[rank].cut == trace.ranks[result.suspects[0]].cut;
  };
  const std::string& reason = trace.ranks[result.suspects[0]].cut;
  std::string text = strformat(
      "The waits end at {}, where the evidence is missing or cut.\nThat may be the fault, or only a gap in "
      "what was collected.",
      name_ranks(result.suspects));
  if (!reason.empty() && std::ranges::all_of(result.suspects, like_first))
    text = strformat("The waits end at {}.\nThe evidence is incomplete there: {}.",
                     name_ranks(result.suspects), reason);
  if (std::ranges::none_of(result.suspects, [&](int rank) { return trace.ranks[rank].seen(); }))
    text = strformat(
        "The waits end at {}, which left no evidence.\nA rank leaves none if it dies or stops, or if its "
        "output is not collected.",
        name_ranks(result.suspects));
  // Calls that are known to be unfinished say more than their number does.
  const std::vector<int> behind = trace.ranks_where(&RankFacts::behind);
  if (!behind.empty() && !trace.kind().shows_completion)
    text += strformat("\nIf it is a gap, look at {}, where a whole log lacks calls that peers made.",
                      name_ranks(behind));
  return text;
}

std::string why_in_init(const JobDiagnosis& result) {
  const Trace& trace = *result.trace;
  const std::string waiting = name_ranks(trace.ranks_where(&RankFacts::in_init));
  const std::vector<int>& culprits = result.diagnosis.culprits;
  if (culprits.empty()) {
    return strformat("An init was started and never completed by {}.\n{}", waiting,
                     result.suspects.empty() && trace.cut_ranks().empty()
                         ? "No member is lacking, so suspect the network set-up (NCCL_SOCKET_IFNAME, "
                           "firewalls) or the platform."
                         : "The evidence does not show for certain which member is lacking.");
  }
  const RankFacts& culprit = trace.ranks[culprits.front()];
  if (culprit.in_init)
    return strformat(
        "{} never completed an init that the other members did.\nThe others went on, and wait for {}.",
        capitalised(name_ranks(culprits)), name_ranks(culprits));
  return strformat("{} never started an init{}.\nThat init was started and never completed by {}.",
                   capitalised(name_ranks(culprits)), culprit.seen() ? "" : ", and left no log", waiting);
}

std::string_view why_all_launched(const Trace& trace) {
  if (trace.coverage.all_started)
    return "Every rank has started the oldest unfinished call, and the calls match.\nIf the job hung, "
           "suspect the platform (network, GPU, driver).";
  if (trace.kind().shows_completion)
    return "Every rank has made the oldest unfinished call, and the calls match.\n"
           "The evidence does not show that every GPU started it. A rank's own kernel may be stuck before "
           "it, or the platform may be at fault.";
  return "The calls match on all ranks, but the evidence does not show that they all completed.\n"
         "If the job hung, a rank's own kernel may be stuck, a rank may wait outside NCCL, or the platform "
         "may be at fault.";
}

/// The model's fix suits a rank that went on without a call. It does not suit one that stopped.
std::optional<std::string> fix_for_stopped_rank(const JobDiagnosis& result) {
  const int number = result.named().front();
  const RankFacts& rank = result.trace->ranks[number];
  const bool waits = waiting_ranks(result.trial.prediction.diagnosis).contains(number);
  if (result.verdict != JobVerdict::absent_rank || (!rank.gpu_stopped && (waits || rank.signed_off)))
    return std::nullopt;
  if (rank.gpu_stopped)
    return strformat(
        "The GPU of rank {} stopped completing calls. Look for a CUDA error in its output, and for Xid lines "
        "in its node's dmesg.",
        number);
  return strformat(
      "Find out why rank {} stopped calling NCCL: read its last output, or see what it is doing with py-spy "
      "dump or gdb.",
      number);
}

/// For suspects whose evidence is whole.
Diagnosis doubted_diagnosis(const JobDiagnosis& result) {
  Diagnosis own = result.trial.prediction.diagnosis;
  const bool extra_call =
      own.cause == Cause::absent_rank && !std::ranges::binary_search(own.culprits, result.suspects[0]);
  if (extra_call) {
    own.explanation = strformat("{} made a call that {} did not.", capitalised(name_ranks(result.suspects)),
                                name_ranks(own.culprits));
    own.fix =
        "If that call is meant for all ranks, see what the others are doing with py-spy dump or gdb. "
        "Otherwise remove it.";
  }
  own.explanation += '\n' + result.doubt;
  own.culprits.clear();
  own.victims.clear();
  return own;
}

/// For a verdict that the model's own explanation does not fit.
std::string explanation_of(const JobDiagnosis& result) {
  switch (result.verdict) {
    case JobVerdict::no_fault: return "The calls match, and all of them completed.";
    case JobVerdict::all_launched:
      return strformat("{}{}", why_all_launched(*result.trace),
                       result.trial.prediction.verdict == Verdict::may_hang
                           ? "\nThe order of the calls may hang on some stacks: --emit writes it for `check`."
                           : "");
    case JobVerdict::insufficient_evidence: return why_insufficient(result);
    case JobVerdict::stuck_in_init: return why_in_init(result);
    case JobVerdict::mismatch:
      return strformat("The calls of {} differ, and too few other members were seen to tell which is right.",
                       name_ranks(result.suspects));
    case JobVerdict::absent_rank:
    case JobVerdict::cycle:
    case JobVerdict::error: break;
  }
  return strformat(
      "Other ranks wait for a call that {} never made.\nSome waits also end at {}, where the evidence is "
      "missing or cut.",
      name_ranks(result.diagnosis.culprits), name_ranks(result.suspects));
}

Diagnosis diagnosis_of(const JobDiagnosis& result) {
  const Diagnosis& model = result.trial.prediction.diagnosis;
  const std::vector<int>& culprits = result.diagnosis.culprits;
  const bool lacks_init = result.verdict == JobVerdict::stuck_in_init && model.cause != Cause::cycle;
  if (!result.doubt.empty()) return doubted_diagnosis(result);
  if (!culprits.empty() && result.suspects.empty() && !lacks_init) return model;
  Diagnosis own{.cause = result.verdict == JobVerdict::mismatch ? Cause::mismatch : Cause::none};
  if (!culprits.empty()) {
    own = model;
    own.culprits = culprits;
    if (lacks_init && result.trace->ranks[culprits.front()].in_init)
      own.fix = "Look at that rank's last log lines, its node and its network interfaces.";
  } else if (!result.suspects.empty()) {
    own.positions = model.positions;
    own.waits = model.waits;
  }
  own.explanation = explanation_of(result);
  return own;
}

/// Blame that rests on a call that a file lacks is only as good as the end of that file.
std::string caveat_for(const JobDiagnosis& result) {
  const Trace& trace = *result.trace;
  const auto lacks_partner = [&](const Position& position) {
    return trace.facts(result.trial.step_at(position)).unpaired;
  };
  if (!trace.kind().may_lose_calls || result.verdict == JobVerdict::mismatch ||
      (result.verdict == JobVerdict::cycle &&
       std::ranges::none_of(result.diagnosis.positions, lacks_partner)))
    return {};
  std::vector<int> open = result.diagnosis.culprits;
  std::erase_if(open, [&](int rank) { return trace.ranks[rank].signed_off; });
  if (open.empty()) return {};
  if (!trace.ranks[open.front()].seen()) return "A log that was not collected would look the same.";
  return strformat(
      "A log that was cut at the end of a line would look the same, so check that nothing is lost from {}.",
      name_ranks(open));
}

}  // namespace

void write_findings(JobDiagnosis& result) {
  if (!result.trace->standstill) {
    result.diagnosis = diagnosis_of(result);
    if (!result.named().empty()) {
      result.diagnosis.fix = fix_for_stopped_rank(result).value_or(result.diagnosis.fix);
      if (const std::string& frames = result.trace->coverage.out_of_step; !frames.empty())
        result.diagnosis.explanation += '\n' + frames;
    }
  }
  result.caveat = caveat_for(result);
  result.citations = citations_for(result);
  result.notes = notes_on(*result.trace);
  const Trace& trace = *result.trace;
  const bool saw_all = trace.standstill && !trace.coverage.left_out && !trace.ranks.empty() &&
                       std::ranges::all_of(trace.ranks, &RankFacts::seen);
  if (result.verdict != JobVerdict::no_fault && result.diagnosis.culprits.empty() && !saw_all)
    result.advice = result.trace->kind().advice;
}

}  // namespace scn::evidence
