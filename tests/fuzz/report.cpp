// Reads a JSON report, writes it in every format, and compares it with itself.
#include "fuzz_target.hpp"
#include "runtime/report/compare/comparison.hpp"
#include "runtime/report/formats.hpp"
#include "runtime/report/json_read.hpp"

void fuzz(std::string_view bytes) {
  const scn::Report report = scn::parse_report(bytes, "input.json");
  const scn::Report again = scn::parse_report(format_json(report), "written.json");
  format_junit(report);
  format_html(report);
  compare_reports(report, again, {});
}
