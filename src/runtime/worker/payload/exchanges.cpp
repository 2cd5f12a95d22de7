#include "runtime/worker/payload/exchanges.hpp"

#include <algorithm>

namespace scn::payload {
namespace {

/// NCCL drops an empty collective, so the next one takes its turn. It does not drop an empty send.
bool exchanges_data(const Step& step) {
  if (is_one_sided(step.op)) return true;
  if (!is_transfer(step.op) || step.captured || step.launched_by == kNoStep) return false;
  return is_p2p(step.op) || step.count != 0;
}

/// Whether `steps[wait]` returns only after the transfer `steps[work]` has ended.
bool waits_for(const std::vector<Step>& steps, StepIndex wait, StepIndex work) {
  const Step& step = steps[wait];
  const Step& transfer = steps[work];
  if (step.op == Op::thread_join) return step.object == transfer.thread;
  if (step.thread != transfer.thread || transfer.launched_by >= wait) return false;
  if (step.op == Op::stream_sync || step.op == Op::timer_stop) return step.stream == transfer.stream;
  if (step.op != Op::event_sync) return step.op == Op::device_sync;
  for (StepIndex index = wait; index > transfer.launched_by; --index) {
    const Step& record = steps[index];
    if (record.op != Op::event_record || record.object != step.object) continue;
    return record.thread == step.thread && record.stream == transfer.stream;
  }
  return false;
}

}  // namespace

Exchanges::Exchanges(const Program& program) : program_(program), matching_(program, exchanges_data) {
  for (const auto& steps : program.steps) match_of_.emplace_back(steps.size(), kNoMatch);
  for (int rank = 0; rank < program.ranks(); ++rank) {
    for (const Sequence sequence : matching_.sequences(rank)) {
      for (const StepIndex index : matching_.calls(rank, sequence)) add_call(rank, index, sequence);
    }
  }
  for (MatchId match = 0; match < matches_.size(); ++match) {
    matches_[match].family = matches_[root(match)].family;
  }
  for (int rank = 0; rank < program.ranks(); ++rank) {
    const std::vector<Step>& steps = program.steps_of(rank);
    for (StepIndex index = 0; index < steps.size(); ++index) {
      if (aborts(steps[index])) mark_aborted(rank, index);
    }
  }
  may_overrun_ |= std::ranges::any_of(matches_, &Match::missing) &&
                  program.any_step([](const Step& step) { return is_made_of_p2p(step.op); });
}

void Exchanges::add_call(int rank, StepIndex index, Sequence sequence) {
  const Step& step = program_.steps_of(rank)[index];
  MatchId& match = match_of_[rank][index];
  if (match == kNoMatch) {
    match = static_cast<MatchId>(matches_.size());
    matches_.push_back({.first = &step, .family = {.id = match}});

    for (const int partner : sequence.partners(program_)) {
      const StepIndex theirs = matching_.partner(rank, index, sequence, partner);
      if (theirs != kNoStep) match_of_[partner][theirs] = match;
      matches_.back().missing += theirs == kNoStep ? 1 : 0;
    }
  }
  may_overrun_ |= Signature::of(*matches_[match].first) != Signature::of(step);
  MatchId& of_owner = match_of_[rank][owner_of(step, index)];
  if (of_owner == kNoMatch) of_owner = match;
  join_families(of_owner, match);
  Family& family = matches_[root(match)].family;
  family.verified |= !step.unverified;
  family.payload = std::max(family.payload, step.payload);
}

Exchanges::MatchId Exchanges::root(MatchId match) {
  while (matches_[match].family.id != match) {
    MatchId& parent = matches_[match].family.id;
    match = parent = matches_[parent].family.id;
  }
  return match;
}

void Exchanges::join_families(MatchId one, MatchId other) {
  Family& kept = matches_[std::min(root(one), root(other))].family;
  Family& joined = matches_[std::max(root(one), root(other))].family;
  kept.verified |= joined.verified;
  kept.payload = std::max(kept.payload, joined.payload);
  joined.id = kept.id;
}

/// Spares the transfers that the aborting thread is sure to have waited for.
void Exchanges::mark_aborted(int rank, StepIndex abort) {
  const std::vector<Step>& steps = program_.steps_of(rank);
  std::vector<StepIndex> open;
  for (StepIndex index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    const bool precedes = index < abort && (step.thread == steps[abort].thread || step.thread == kMainThread);
    if (exchanges_data(step)) {
      if (step.comm == steps[abort].comm) open.push_back(index);
    } else if (precedes) {
      std::erase_if(open, [&](StepIndex work) { return waits_for(steps, index, work); });
    }
  }
  for (const StepIndex work : open) {
    if (match_of(rank, work) != kNoMatch) matches_[match_of(rank, work)].aborted = true;
  }
}

StepIndex Exchanges::source(int rank, StepIndex step, int member) const {
  const Step& call = program_.steps_of(rank)[step];
  const auto sequence = sequence_of(program_, call);
  if (!sequence || !exchanges_data(call)) return kNoStep;
  return matching_.partner(rank, step, *sequence, program_.comms[call.comm].member(member));
}

Exchanges::Family Exchanges::family(int rank, StepIndex step) const {
  const MatchId match = match_of(rank, step);
  if (match != kNoMatch) return matches_[match].family;
  return {.id = kNoMatch, .verified = !program_.steps_of(rank)[step].unverified};
}

bool Exchanges::aborted(int rank, StepIndex step) const {
  const MatchId match = match_of(rank, step);
  return match != kNoMatch && matches_[match].aborted;
}

}  // namespace scn::payload
