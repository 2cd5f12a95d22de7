#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "scenarios/program/rule.hpp"

namespace scn {

/// What kind of statement a rule makes. The first four are waits, from the least to the most surprising.
enum class RuleClass : std::uint8_t {
  structure,    ///< ties the moments of a thread or a launch together, and explains nothing
  requested,    ///< a wait that the call is meant to have: for a partner, a stream, an event or a barrier
  side_effect,  ///< a wait that the call did not ask for, such as that of cudaFree for other kernels
  sharing,      ///< a wait that exists only because ranks share a GPU
  mismatch,     ///< calls meet and do not agree
  undefined,    ///< any other use whose result is undefined, such as a race
  timing_risk,  ///< a use that may hang, but has a defined result if it does not
  refusal,      ///< NCCL or CUDA must reject the call
};

/// A rule's class, and the words that a diagnosis takes from it.
struct RuleInfo {
  Rule rule;
  RuleClass rule_class;
  std::string_view name;
  std::string_view why;
  std::string_view fix;
  std::string_view see;    ///< a catalogue scenario that shows it
  std::string_view basis;  ///< the document or measurement that it rests on
};

const RuleInfo& info_of(Rule rule);

inline RuleClass class_of(Rule rule) { return info_of(rule).rule_class; }
inline bool is_sharing(Rule rule) { return class_of(rule) == RuleClass::sharing; }
inline bool is_mismatch(Rule rule) { return class_of(rule) == RuleClass::mismatch; }
inline bool is_refusal(Rule rule) { return class_of(rule) == RuleClass::refusal; }
inline bool is_timing_risk(Rule rule) { return class_of(rule) == RuleClass::timing_risk; }

/// Of two waits on one path, the one that explains a hang better: that of the more surprising class, and
/// within a class the one that is listed later.
inline Rule more_telling(Rule one, Rule other) {
  return std::pair(class_of(one), one) < std::pair(class_of(other), other) ? other : one;
}

/// Whether ncclCommAbort ends such a wait.
inline bool is_abortable(Rule rule) {
  return rule == Rule::collective || rule == Rule::recv || rule == Rule::rooted || rule == Rule::send ||
         rule == Rule::peer_aborted || rule == Rule::init || rule == Rule::connect_peer ||
         rule == Rule::handshake || rule == Rule::connect_collective || rule == Rule::connect_order;
}

}  // namespace scn
