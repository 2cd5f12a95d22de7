#include <gtest/gtest.h>

#include <random>

#include "runtime/report/formats.hpp"
#include "runtime/report/json_read.hpp"
#include "runtime/report/measures.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

// This file stands for the reports that users have kept. Never edit it: add another for a new field.
constexpr const char* kOldReport = "tests/runtime/report/data/schema-1.json";

std::string old_text() { return read_file(kOldReport, limits::kReportBytes); }

std::string old_text_with(std::string_view from, std::string_view to) {
  std::string text = old_text();
  return text.replace(text.find(from), from.size(), to);
}

std::string refusal(std::string_view text) {
  try {
    parse_report(text, "r.json");
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(ReportJson, ASchemaOneReportStillOpens) {
  const Report report = read_report(kOldReport);
  EXPECT_EQ(report.stack.nccl_version, 22809);
  EXPECT_EQ(report.stack.gpus.at(1).bus_id, "0000:2A:00.0");
  EXPECT_EQ(report.other_stacks.at(0).host, "node-b");
  EXPECT_EQ(report.environment.at("NCCL_DEBUG"), "WARN");
  EXPECT_EQ(report.triage->attempts.at(0).outcome, Outcome::hang);
  ASSERT_EQ(report.results.size(), 4U);

  const Result& hung = report.results[0];
  EXPECT_EQ(hung.runs.at(Outcome::hang), 2);
  EXPECT_TRUE(hung.hang->early_verdict);
  EXPECT_EQ(hung.hang->diagnosis.culprits, (std::vector{0, 1}));
  EXPECT_EQ(hung.hang->diagnosis.positions.at(3).kind, Position::Kind::not_reached);
  EXPECT_EQ(hung.hang->diagnosis.waits.at(1).to, 3U);
  EXPECT_EQ(report.results[1].faults.at(0).element->index, 5'000'000'000U);
  EXPECT_EQ(report.results[2].timings.at(0).host_seconds, (std::vector{0.25, 0.5, 1.0}));
  EXPECT_FALSE(report.results[3].outcome);
}

TEST(ReportJson, EveryLineOfTheOldReportSurvivesARoundTrip) {
  const std::string text = old_text();
  const std::string written = format_json(read_report(kOldReport));
  std::size_t at = 0;
  for (std::string_view line : split(text, '\n')) {
    if (line.ends_with(',')) line.remove_suffix(1);  // a later field may follow it
    at = written.find(line, at);
    ASSERT_NE(at, std::string::npos) << line;
  }
}

TEST(ReportJson, ReadsReportsAsPeopleSaveThem) {
  const std::string clean = format_json(read_report(kOldReport));
  std::string crlf;
  std::string little = "\xff\xfe";
  std::string big = "\xfe\xff";
  for (const char c : old_text()) crlf += c == '\n' ? "\r\n" : std::string(1, c);
  for (const char c : crlf) {
    little += {c, '\0'};
    big += {'\0', c};
  }
  const std::string with_new_field = old_text_with("\"partial\"", R"("later": {"a": [1]}, "partial")");
  const std::string with_point = old_text_with("\"ranks\": 2", "\"ranks\": 2.0");
  for (const std::string& text : {with_point, crlf, "\xef\xbb\xbf" + crlf, little, big, with_new_field}) {
    EXPECT_EQ(format_json(parse_report(text, "r.json")), clean);
  }
}

TEST(ReportJson, RefusalsNameTheFileThePlaceAndTheCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {" \n", "the file is empty"},
      {std::string("\x1f\x8b\0\0\0\1", 6), "a binary file"},
      {"<?xml?>", "HTML or XML"},
      {"[1]", "not a JSON report"},
      {R"({"results": []})", "not a report of nccl-scenarios"},
      {R"({"schema": 2})", "use a newer nccl-scenarios"},
      {R"({"schema": 1, "kind": "check", "results": []})", "the output of check"},
      {R"({"schema": 1, "kind": "run", "partial": false})", "the field 'stack' is missing"},
      {"{\"schema\": 1,\n\"kind\" 3}", "line 2"},
      {old_text().substr(0, 300), "cut short"},
      {old_text_with("\"status\": \"fail\"", "\"status\": \"fial\""),
       ".results[1].status: unknown value 'fial'"},
      {old_text_with("\"ranks\": 2", "\"ranks\": 3000000000"), ".ranks: expected a whole number in range"},
      {old_text_with("\"ranks\": 2", "\"ranks\": 2.5"), ".ranks: expected a whole number"},
      {old_text_with("[0.25,", "[-0.25,"), ".results[2].timings[0].host_seconds[0]: expected a number"},
      {old_text_with("[0.25,", "[1e999,"), "overflow"},
      {old_text_with("\"hang\": 2", "\"hang\": -2"), ".results[0]: a number of runs is negative"},
      {old_text_with("\"to\": 3", "\"to\": 4"), ".results[0]: a wait refers to a position"},
      {old_text_with("process\": [0", "process\": [5"), "rank_process: there is no process 5"},
      {"{\"a\":" + std::string(100'000, '['), "nested deeper than the limit of 32"},
      {"{\"a\":[" + std::string(limits::kReportValues, ','), "more values than the limit"},
  };
  for (const auto& [text, cause] : cases) {
    const std::string message = refusal(text);
    EXPECT_TRUE(message.starts_with("r.json: ")) << message;
    EXPECT_NE(message.find(cause), std::string::npos) << message;
  }
}

TEST(ReportJson, OnlyAnOldReportShowsFailFastByItsWords) {
  const auto stopped_by_fail_fast = [](std::string_view fields) {
    const std::string text = strformat(
        R"({{"schema": 1, "kind": "run", "stack": {{"backend": "sim", "gpus": []}}, "results": [], "partial": true, {}}})",
        fields);
    return parse_report(text, "r.json").stopped_by_fail_fast;
  };
  EXPECT_TRUE(stopped_by_fail_fast(R"("stopped_because": "a failed, and --fail-fast was given")"));
  EXPECT_FALSE(stopped_by_fail_fast(R"("stopped_because": "interrupted by SIGTERM")"));
  EXPECT_TRUE(stopped_by_fail_fast(R"("stopped_because": "other words", "stopped_by_fail_fast": true)"));
  EXPECT_FALSE(
      stopped_by_fail_fast(R"("stopped_because": "--fail-fast was given", "stopped_by_fail_fast": false)"));
}

TEST(ReportJson, BracketsInTextDoNotCountAsNesting) {
  Report report;
  report.stopped_because = "\\\"" + std::string(100, '[');
  EXPECT_EQ(parse_report(format_json(report), "r.json").stopped_because, report.stopped_because);
}

TEST(ReportJson, InvalidBytesAndNumbersStillMakeAReadableReport) {
  Report report;
  report.results.push_back({.name = "a\xff\x01", .seconds = std::numeric_limits<double>::quiet_NaN()});
  const Result read = parse_report(format_json(report), "r.json").results.at(0);
  EXPECT_EQ(read.name, "a\xef\xbf\xbd\x01");
  EXPECT_EQ(read.seconds, 0);
}

TEST(ReportJson, DamagedReportsAreReadOrRefused) {
  std::mt19937 random(1);
  const std::string clean = old_text();
  constexpr std::string_view kBytes = "019-e\"\\,:[]{}\xff ";
  int read = 0;
  for (int round = 0; round < 500; ++round) {
    std::string text = clean;
    text[random() % text.size()] = kBytes[random() % kBytes.size()];
    read += refusal(text) == "accepted" ? 1 : 0;
  }
  EXPECT_GT(read, 0);
  EXPECT_LT(read, 500);
}

TEST(Measures, AStuckRankIsAtItsHostCallOrElseItsStream) {
  using Kind = Position::Kind;
  const Diagnosis diagnosis{.positions = {{.rank = 0, .kind = Kind::stream, .line = 7},
                                          {.rank = 0, .kind = Kind::host, .line = 8},
                                          {.rank = 1, .kind = Kind::host, .line = 0},
                                          {.rank = 1, .kind = Kind::stream, .line = 11},
                                          {.rank = 2, .kind = Kind::finished},
                                          {.rank = 2, .kind = Kind::not_reached, .line = 14},
                                          {.rank = 3, .kind = Kind::host, .line = 0}}};
  std::vector<std::pair<int, std::uint32_t>> stuck;
  for (const Position& position : stuck_positions(diagnosis))
    stuck.emplace_back(position.rank, position.line);
  EXPECT_EQ(stuck, (decltype(stuck){{0, 8}, {1, 11}, {3, 0}}));
}

}  // namespace
}  // namespace scn
