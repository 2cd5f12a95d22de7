#pragma once

#include <optional>

#include "scenarios/blame/clue.hpp"

namespace scn::evidence {

/// An error message of NCCL's, CUDA's, PyTorch's or a launcher's, as the table in known_errors.cpp reads it.
struct KnownMessage {
  Clue clue;  ///< its ranks are those that the message itself names, as ranks of the reporter's group
  bool blames_reporter = false;
};

/// The first entry of the table that the text matches.
std::optional<KnownMessage> recognise_error(std::string_view text);

}  // namespace scn::evidence
