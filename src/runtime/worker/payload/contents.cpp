#include "runtime/worker/payload/contents.hpp"

#include <algorithm>

namespace scn::payload {
namespace {

/// Each chained all_gather multiplies the pieces by the number of ranks.
constexpr std::size_t kMostPieces = 1U << 24U;

enum class Purpose : std::uint8_t { step, family, shared_reduction, shared_input, guard, unsent };

std::uint64_t key_of(int rank, StepIndex step) { return static_cast<std::uint64_t>(rank) << 32U | step; }

/// The same data as single bytes, which is how a call of another type receives it. The mean of signed
/// integers is the one pattern that depends on the size of its elements, so it cannot be checked that way.
std::optional<Pattern> as_bytes(Pattern pattern) {
  if (pattern.negative != 0 && pattern.format.bytes != 1) return std::nullopt;
  pattern.first *= pattern.format.bytes;
  pattern.format = {};
  pattern.type = DataType::uint8;
  return pattern;
}

std::uint64_t seed_for(std::uint64_t seed, Purpose purpose, std::uint64_t key) {
  return derive_seed(derive_seed(seed, static_cast<std::uint64_t>(purpose)), key);
}

}  // namespace

std::uint64_t Contents::reduction_seed(int rank, StepIndex step) const {
  const Exchanges::Family family = exchanges_.family(rank, step);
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
  const std::uint64_t first =
      own_block ? static_cast<std::uint64_t>(comm.local_rank(rank)) * call.bytes() : 0;
  const auto from = [&](int member) {
    const StepIndex theirs = comm.holds(member) ? exchanges_.source(rank, step, member) : kNoStep;
    return theirs == kNoStep ? Source{rank, kNoStep, 0} : Source{comm.member(member), theirs, first};
  };
  if (has_peer(call.op) || call.op == Op::broadcast || call.op == Op::scatter) return {from(call.peer)};
  std::vector<Source> all;
  all.reserve(comm.members().size());
  for (int member = 0; member < comm.size(); ++member) all.push_back(from(member));
  return all;
}

/// Appends the block that `receiver` gets from the source. Returns how many of its bytes the source has.
std::uint64_t Contents::append(std::vector<Piece>& pieces, const Source& source, const Step& receiver) const {
  if (source.step == kNoStep) return 0;
  const Step& call = program_.steps_of(source.rank)[source.step];
  const std::uint64_t length = program_.shape_of(source.rank, call).input * size_of(call.type);
  const std::uint64_t end = std::min(source.first + receiver.bytes(), length);
  std::uint64_t at = 0;
  std::uint64_t found = 0;
  const auto take = [&](const Piece& piece) {
    const std::uint64_t from = std::max(at, source.first);
    const std::uint64_t to = std::min(at + piece.bytes, end);
    if (from < to) {
      Piece& part = pieces.emplace_back(Piece{to - from, piece.pattern});
      if (part.pattern && part.pattern->type != receiver.type) part.pattern = as_bytes(*part.pattern);
      if (part.pattern) part.pattern->first += (from - at) / part.pattern->format.bytes;
      found += part.bytes;
    }
    at += piece.bytes;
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
  if (exchanges_.aborted(rank, step))
    return {{program_.shape_of(rank, call).output * size_of(call.type), std::nullopt}};
  if (reduces(call.op)) {
    const Comm& comm = program_.comms[call.comm];
    Pattern pattern = reduced_pattern(call.type, call.reduction, comm.size(), reduction_seed(rank, step));
    if (call.op == Op::reduce_scatter) {
      pattern.first = static_cast<std::uint64_t>(comm.local_rank(rank)) * call.count;
    }
    return {{call.bytes(), pattern}};
  }
  std::vector<Piece> pieces;
  for (const Source& source : sources(rank, step)) {
    if (call.op == Op::recv && source.step != kNoStep &&
        expects_other_payload(call, program_.steps_of(source.rank)[source.step]))
      return {{call.bytes(), moved_pattern(call.type, seed_for(seed_, Purpose::shared_input,
                                                               key_of(source.rank, call.payload)))}};
    const std::uint64_t missing = call.bytes() - append(pieces, source, call);
    if (missing == 0) continue;
    // A shorter message of another type may end inside an element.
    const DataType type = missing % size_of(call.type) == 0 ? call.type : DataType::uint8;
    pieces.push_back({missing, moved_pattern(type, seed_for(seed_, Purpose::unsent, key_of(rank, step)))});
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
      throw InputError(strformat("the results up to line {} are made of over {} pieces",
                                 program_.steps_of(visit.rank)[visit.step].line, kMostPieces));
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
