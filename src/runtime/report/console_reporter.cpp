#include "runtime/report/console_reporter.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "runtime/report/console.hpp"
#include "runtime/report/verdict/findings.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

constexpr std::string_view kEraseLine = "\r\033[K";
constexpr std::size_t kFewCases = 8;

bool is_set(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && *value != '\0';
}

}  // namespace

ConsoleReporter::ConsoleReporter(ConsoleOptions options)
    : options_(options),
      terminal_(isatty(STDOUT_FILENO) != 0 &&
                !(is_set("TERM") && std::string_view(std::getenv("TERM")) == "dumb")),
      colour_(terminal_ && !is_set("NO_COLOR")) {}

void ConsoleReporter::write(const std::string& text) const {
  write_file("-", terminal_ ? std::string(kEraseLine) + text : text);
}

void ConsoleReporter::suite_started(const Report& report, std::size_t cases) {
  const bool follows_another = std::exchange(ended_, 0) != 0;
  cases_ = cases;
  failed_ = 0;
  options_.quiet |= isatty(STDOUT_FILENO) != 0 && cases > kFewCases && !options_.verbose;
  write((follows_another ? "\n" : "") + format_header(report) + '\n');
}

void ConsoleReporter::case_started(const std::string& name) {
  if (!terminal_) return;
  const std::string count =
      cases_ == 0 ? std::to_string(ended_ + 1) : strformat("{}/{}", std::min(ended_ + 1, cases_), cases_);
  const std::string line =
      strformat("[{}{}] {}", count, failed_ == 0 ? "" : strformat(", {} failed", failed_), name);
  write(printable(line.substr(0, output_width() - 1)));
}

void ConsoleReporter::case_ended(const Result& result) {
  ++ended_;
  const bool failed = result.status == Status::fail;
  failed_ += failed ? 1 : 0;
  if (!failed && (options_.quiet || (cases_ == 0 && !options_.verbose))) return;
  const std::string text = format_result(result, options_.verbose || cases_ <= kFewCases, colour_);
  const bool repeats = options_.quiet && !symptoms_explained_.insert(symptom_of(result)).second;
  write(repeats ? text.substr(0, text.find('\n') + 1) : text);
}

void ConsoleReporter::suite_ended(const Report& report) {
  const bool brief = options_.quiet && options_.verdict;
  write((options_.quiet && failed_ == 0 ? "" : "\n") +
        format_summary(report, {.colour = colour_, .verdict = options_.verdict, .brief = brief}));
}

}  // namespace scn
