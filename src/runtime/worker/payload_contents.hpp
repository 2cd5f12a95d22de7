#pragma once

#include <optional>
#include <unordered_map>

#include "runtime/backend/pattern.hpp"
#include "runtime/worker/payload_matching.hpp"

namespace scn::payload {

/// A run of elements. It has no pattern if an abort may have left anything there.
struct Piece {
  std::uint64_t count = 0;
  std::optional<Pattern> pattern;
};

/// Follows data through the program, to say what each output must hold. For one thread: it keeps its answers.
class Contents {
 public:
  Contents(const Program& program, const Matching& matching, std::uint64_t seed)
      : program_(program), matching_(matching), seed_(seed) {}

  /// What the harness writes to the input of a step that has no producer.
  [[nodiscard]] Pattern fresh_input(int rank, StepIndex step) const;
  /// Where no matching call supplies an element, it is expected to hold a value that nothing sends.
  const std::vector<Piece>& output(int rank, StepIndex step);
  /// What lies behind the step's output.
  [[nodiscard]] Pattern guard(int rank, StepIndex step) const;

 private:
  using Key = std::uint64_t;
  /// A block of a step's input; `step` is kNoStep if nobody provides the block.
  struct Source {
    int rank;
    StepIndex step;
    std::uint64_t first;
  };

  [[nodiscard]] std::uint64_t reduction_seed(int rank, StepIndex step) const;
  [[nodiscard]] std::vector<Source> sources(int rank, StepIndex step) const;
  [[nodiscard]] std::vector<Piece> assemble(int rank, StepIndex step) const;
  std::uint64_t append(std::vector<Piece>& pieces, const Source& source, std::uint64_t count) const;

  const Program& program_;
  const Matching& matching_;
  std::uint64_t seed_;
  std::unordered_map<Key, std::vector<Piece>> outputs_;
  std::size_t pieces_ = 0;
};

}  // namespace scn::payload
