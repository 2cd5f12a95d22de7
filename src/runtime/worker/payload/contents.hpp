#pragma once

#include <optional>
#include <unordered_map>

#include "runtime/backend/pattern.hpp"
#include "runtime/worker/payload/exchanges.hpp"

namespace scn::payload {

/// A stretch of a buffer. It has no pattern if its content is not defined, as after an abort.
struct Piece {
  std::uint64_t bytes = 0;
  std::optional<Pattern> pattern;
};

/// Follows data through the program, to say what each output must hold. For one thread: it keeps its answers.
class Contents {
 public:
  Contents(const Program& program, const Exchanges& exchanges, std::uint64_t seed)
      : program_(program), exchanges_(exchanges), seed_(seed) {}

  /// What the harness writes to the input of a step that has no producer.
  [[nodiscard]] Pattern fresh_input(int rank, StepIndex step) const;
  /// Where no exchanges call supplies an element, it is expected to hold a value that nothing sends.
  const std::vector<Piece>& output(int rank, StepIndex step);
  /// What lies behind the step's output.
  [[nodiscard]] Pattern guard(int rank, StepIndex step) const;

 private:
  using Key = std::uint64_t;
  /// A block of a step's input; `step` is kNoStep if nobody provides the block.
  struct Source {
    int rank;
    StepIndex step;
    std::uint64_t first;  ///< in bytes
  };

  [[nodiscard]] std::uint64_t reduction_seed(int rank, StepIndex step) const;
  [[nodiscard]] std::vector<Source> sources(int rank, StepIndex step) const;
  [[nodiscard]] std::vector<Piece> assemble(int rank, StepIndex step) const;
  std::uint64_t append(std::vector<Piece>& pieces, const Source& source, const Step& receiver) const;

  const Program& program_;
  const Exchanges& exchanges_;
  std::uint64_t seed_;
  std::unordered_map<Key, std::vector<Piece>> outputs_;
  std::size_t pieces_ = 0;
};

}  // namespace scn::payload
