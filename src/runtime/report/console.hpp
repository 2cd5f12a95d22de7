#pragma once

#include <string>

#include "runtime/report/result.hpp"

namespace scn {

/// The stack that was really found, the layout, and each setting that the tool made.
std::string format_header(const Report& report);

/// One line, followed by the diagnosis, faults and timings where they matter.
/// `detailed` also explains a hang that was expected.
std::string format_result(const Result& result, bool detailed, bool colour = false);

inline constexpr std::string_view kObservedNote =
    "OBSERVED needs no action: a healthy node may hang, go wrong or complete in those cases.";

struct SummaryStyle {
  bool colour = false;
  bool verdict = false;  ///< gives the verdict on the node
  bool brief = false;    ///< leaves out the lines that the verdict sums up
};

/// The triage, the cases that failed, the verdict, and last the counts.
std::string format_summary(const Report& report, SummaryStyle style = {});

}  // namespace scn
