#pragma once

#include "runtime/report/compare/comparison.hpp"
#include "runtime/report/html.hpp"
#include "runtime/report/json.hpp"
#include "runtime/report/junit_writer.hpp"

namespace scn {

/// The one-sentence answer.
std::string conclusion(const Comparison& comparison);

/// For a terminal. Long lists are cut unless `everything`.
std::string format_text(const Comparison& comparison, bool everything);
std::string format_json(const Comparison& comparison);
std::string format_junit(const Comparison& comparison);

/// A comparison, a fleet or a series as "json", "junit" or "html".
std::string format_findings(std::string_view format, const auto& findings) {
  if (format == "junit") return format_junit(findings);
  return format == "html" ? html_page(format_json(findings), format_text(findings, true))
                          : format_json(findings);
}

// The parts that documents of several comparisons are made of.

Json encode_label(const ReportLabel& label);
/// Adds the changes and the remarks, but not the timings.
void add_findings(Json& object, const Comparison& comparison);
/// The whole document of `compare`.
Json encode_comparison(const Comparison& comparison);

/// One for each case that was compared or changed. It is a failure if the case has a regression.
std::vector<JunitCase> junit_cases(const Comparison& comparison);

}  // namespace scn
