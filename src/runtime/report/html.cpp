#include "runtime/report/html.hpp"

#include "runtime/report/console.hpp"
#include "runtime/report/formats.hpp"
#include "scenarios/support/embedded_file.hpp"

namespace scn {

std::span<const EmbeddedFile> page_files();

namespace {

std::string page_files_ending(std::string_view extension) {
  std::string text;
  for (const EmbeddedFile& file : page_files()) {
    if (file.path.ends_with(extension)) text += file.content;
  }
  return text;
}

/// In JSON a '<' is always inside a string, and without one nothing can end the script element.
void append_script_data(std::string& page, std::string_view json) {
  for (std::string_view line : split(json, '\n')) {
    for (const char c : trim(line)) {
      if (c == '<') {
        page += "\\u003c";
      } else {
        page += c;
      }
    }
  }
}

void append_text(std::string& page, std::string_view text) {
  for (const char c : printable(text)) {
    if (c == '<' || c == '>' || c == '&') {
      page += strformat("&#{};", static_cast<int>(c));
    } else {
      page += c;
    }
  }
}

}  // namespace

std::string html_page(std::string_view json, std::string_view summary) {
  // The template's slots are between pairs of '@', so inserted text is never searched for more of them.
  const std::string frame = page_files_ending(".html");
  std::string page;
  for (const std::string_view part : split(frame, '@')) {
    if (part == "data") {
      append_script_data(page, json);
    } else if (part == "summary") {
      append_text(page, summary);
    } else {
      page += part == ".css" || part == ".js" ? page_files_ending(part) : std::string(part);
    }
  }
  return page;
}

std::string format_html(const Report& report) {
  std::string summary = format_header(report);
  for (const Result& result : report.results) {
    if (result.status == Status::fail) summary += format_result(result, /*detailed=*/true);
  }
  return html_page(format_json(report), summary + format_summary(report, {.verdict = true}));
}

}  // namespace scn
