#pragma once

#include "scenarios/blame/situation.hpp"

// The two halves of situation_of_calls().
namespace scn {

Situation situation_of_findings(const Program& program, const Facts& facts, const History& history);
Situation situation_of_waits(const Program& program, const Facts& facts, const History& history);

/// The situation, with its ranks taken from the departure.
Situation with_departure(Situation situation, Departure departure, const Dispute& dispute);

}  // namespace scn
