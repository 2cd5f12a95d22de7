#include "runtime/worker/payload_contents.hpp"

#include <algorithm>

namespace scn::payload {
namespace {

/// Each chained all_gather multiplies the pieces by the number of ranks.
constexpr std::size_t kMostPieces = 1U << 24U;

enum class Purpose : std::uint8_t { step, family, shared_reduction, shared_input, guard, unsent };

std::uint64_t key_of(int rank, StepIndex step) { return static_cast<std::uint64_t>(rank) << 32U | step; }

std::uint64_t seed_for(std::uint64_t seed, Purpose purpose, std::uint64_t key) {
  return derive_seed(derive_seed(seed, static_cast<std::uint64_t>(purpose)), key);
}

}  // namespace

std::uint64_t Contents::reduction_seed(int rank, StepIndex step) const {
  const Matching::Family family = matching_.family(rank, step);
  return family.payload != 0 ? seed_for(seed_, Purpose::shared_reduction, family.payload)
                             : seed_for(seed_, Purpose::family, family.id);
}

Pattern Contents::fresh_input(int rank, StepIndex step) const {
  const Step& call = program_.steps_of(rank)[step];
  if (reduces(call.op)) {
    const Comm& comm = program_.comms[call.comm];
    return input_pattern(call.type, call.reduction, comm.size(), comm.local_rank(rank),
                         reduction_seed(rank, step));
  }
  return moved_pattern(call.type, call.payload != 0
                                      ? seed_for(seed_, Purpose::shared_input, key_of(rank, call.payload))
                                      : seed_for(seed_, Purpose::step, key_of(rank, owner_of(call, step))));
}

Pattern Contents::guard(int rank, StepIndex step) const {
  return moved_pattern(program_.steps_of(rank)[step].type,
                       seed_for(seed_, Purpose::guard, key_of(rank, step)));
}

/// The blocks of `count` elements that make up the output of a step that only moves data.
std::vector<Contents::Source> Contents::sources(int rank, StepIndex step) const {
  const Step& call = program_.steps_of(rank)[step];
  if (is_copy(call.op)) return {{rank, step, 0}};
  if (reduces(call.op)) return {};
  const Comm& comm = program_.comms[call.comm];
  const bool own_block = call.op == Op::scatter || call.op == Op::all_to_all;
  const std::uint64_t first = own_block ? static_cast<std::uint64_t>(comm.local_rank(rank)) * call.count : 0;
  const auto from = [&](int member) {
    const StepIndex theirs = comm.holds(member) ? matching_.source(rank, step, member) : kNoStep;
    if (theirs == kNoStep) return Source{rank, kNoStep, 0};
    const bool same_type = program_.steps_of(comm.member(member))[theirs].type == call.type;
    return Source{comm.member(member), same_type ? theirs : kNoStep, first};
  };
  if (call.op == Op::recv || call.op == Op::broadcast || call.op == Op::scatter) return {from(call.peer)};
  std::vector<Source> all;
  all.reserve(comm.members().size());
  for (int member = 0; member < comm.size(); ++member) all.push_back(from(member));
  return all;
}

/// Returns how many of the `count` elements the source has.
std::uint64_t Contents::append(std::vector<Piece>& pieces, const Source& source, std::uint64_t count) const {
  if (source.step == kNoStep) return 0;
  const Step& call = program_.steps_of(source.rank)[source.step];
  const std::uint64_t length = program_.shape_of(source.rank, call).input;
  const std::uint64_t end = std::min(source.first + count, length);
  std::uint64_t at = 0;
  std::uint64_t found = 0;
  const auto take = [&](const Piece& piece) {
    const std::uint64_t from = std::max(at, source.first);
    const std::uint64_t to = std::min(at + piece.count, end);
    if (from < to) {
      Piece& part = pieces.emplace_back(Piece{to - from, piece.pattern});
      if (part.pattern) part.pattern->first += from - at;
      found += part.count;
    }
    at += piece.count;
  };
  if (producer_of(call) == kNoStep) {
    // A reduction's input is nothing that a call of another kind should get.
    if (!reduces(call.op)) take({length, fresh_input(source.rank, source.step)});
  } else {
    std::ranges::for_each(outputs_.at(key_of(source.rank, call.input)), take);
  }
  return found;
}

std::vector<Piece> Contents::assemble(int rank, StepIndex step) const {
  const Step& call = program_.steps_of(rank)[step];
  if (matching_.aborted(rank, step)) return {{program_.shape_of(rank, call).output, std::nullopt}};
  if (reduces(call.op)) {
    const Comm& comm = program_.comms[call.comm];
    Pattern pattern = reduced_pattern(call.type, call.reduction, comm.size(), reduction_seed(rank, step));
    if (call.op == Op::reduce_scatter) {
      pattern.first = static_cast<std::uint64_t>(comm.local_rank(rank)) * call.count;
    }
    return {{call.count, pattern}};
  }
  std::vector<Piece> pieces;
  for (const Source& source : sources(rank, step)) {
    const std::uint64_t missing = call.count - append(pieces, source, call.count);
    if (missing == 0) continue;
    pieces.push_back(
        {missing, moved_pattern(call.type, seed_for(seed_, Purpose::unsent, key_of(rank, step)))});
  }
  return pieces;
}

/// Depth first on a stack of its own, since a chain may be as long as the program. A step that is still open
/// has no pieces, which is all that a cycle of chained steps can deliver.
const std::vector<Piece>& Contents::output(int rank, StepIndex step) {
  struct Visit {
    int rank;
    StepIndex step;
    bool producers_done;
  };
  std::vector<Visit> stack{{rank, step, false}};
  while (!stack.empty()) {
    const Visit visit = stack.back();
    stack.pop_back();
    const Key key = key_of(visit.rank, visit.step);
    if (visit.producers_done) {
      pieces_ += (outputs_[key] = assemble(visit.rank, visit.step)).size();
      if (pieces_ <= kMostPieces) continue;
      program_.source->fail({program_.steps_of(visit.rank)[visit.step].line, 0},
                            strformat("the results so far are made of over {} pieces", kMostPieces));
    }
    if (!outputs_.try_emplace(key).second) continue;
    stack.push_back({visit.rank, visit.step, true});
    for (const Source& source : sources(visit.rank, visit.step)) {
      if (source.step == kNoStep) continue;
      const StepIndex producer = producer_of(program_.steps_of(source.rank)[source.step]);
      if (producer != kNoStep) stack.push_back({source.rank, producer, false});
    }
  }
  return outputs_[key_of(rank, step)];
}

}  // namespace scn::payload
