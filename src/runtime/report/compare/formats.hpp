#pragma once

#include "runtime/report/compare/fleet.hpp"

namespace scn {

/// The one-sentence answer.
std::string conclusion(const Comparison& comparison);
std::string conclusion(const Fleet& fleet);

/// For a terminal. Long lists are cut unless `everything`.
std::string format_text(const Comparison& comparison, bool everything);
/// A line for each node that differs; for every node if `everything`.
std::string format_text(const Fleet& fleet, bool everything);

std::string format_json(const Comparison& comparison);
std::string format_json(const Fleet& fleet);

}  // namespace scn
