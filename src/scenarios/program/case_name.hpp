#pragma once

#include <string>
#include <string_view>

#include "scenarios/support/text.hpp"

namespace scn {

/// The three names by which a case can be selected.
struct CaseName {
  std::string scenario;  ///< "conformance/types"
  std::string variant;   ///< "conformance/types:in-place"
  std::string whole;     ///< "conformance/types:in-place[type=int8]"

  /// From the whole name alone, as a report has it.
  static CaseName of(const std::string& whole) {
    const std::string variant = whole.substr(0, whole.ends_with(']') ? whole.rfind('[') : whole.size());
    return {variant.substr(0, variant.rfind(':')), variant, whole};
  }
};

/// A scenario's name selects its variants, and a family's name its scenarios. Letter case does not count.
inline bool selects(std::string_view glob, const CaseName& name) {
  const std::string wanted = lowercase(glob);
  const std::string scenario = lowercase(name.scenario);
  return glob_matches(wanted, scenario) || glob_matches(wanted, lowercase(name.variant)) ||
         glob_matches(wanted, lowercase(name.whole)) ||
         scenario.starts_with(wanted.ends_with('/') ? wanted : wanted + '/');
}

}  // namespace scn
