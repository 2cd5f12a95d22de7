#include "runtime/report/fleet/earlier_reports.hpp"

#include <algorithm>
#include <ctime>
#include <map>
#include <set>

#include "runtime/report/fleet/host_list.hpp"
#include "runtime/report/fleet/report_files.hpp"

namespace scn {
namespace {

constexpr std::time_t kLongestFleetRun = 3600;

/// When and where a report's run took place. Times are in whole seconds, rounded down.
struct Run {
  ReportLabel label;
  std::string job;
  std::string job_nodes;
  std::time_t started = 0;
  std::time_t ended = 0;

  [[nodiscard]] bool precedes(const Run& other) const {
    return started < other.started && ended <= other.started;
  }
};

std::vector<Run> runs_of(const std::vector<std::string>& files) {
  std::vector<Run> runs;
  for_each_report(files, [&](const ReadReport& read) {
    std::tm utc{};
    if (!read.report || strptime(read.report->started.c_str(), "%FT%TZ", &utc) == nullptr) return;
    const Report& report = *read.report;
    const std::time_t started = timegm(&utc);
    runs.push_back({{read.file, report.stack.host, report.started},
                    report.job,
                    report.job_nodes,
                    started,
                    started + static_cast<std::time_t>(report.seconds)});
  });
  std::ranges::stable_sort(runs, {}, &Run::started);
  return runs;
}

/// The nodes that the newest run's job was to check. Without a node list, a job that has reports from several
/// nodes counts as having all.
std::set<std::string> nodes_of_job_of(const Run& newest, const std::vector<Run>& runs) try {
  if (!newest.job_nodes.empty()) {
    const std::vector<std::string> nodes = expand_host_list(newest.job_nodes);
    return {nodes.begin(), nodes.end()};
  }
  std::set<std::string> all;
  bool has_several = false;
  for (const Run& run : runs) {
    all.insert(run.label.host);
    has_several |= !run.job.empty() && run.job == newest.job && run.label.host != newest.label.host;
  }
  return has_several ? all : std::set<std::string>();
} catch (const InputError& error) {
  throw InputError(strformat("{}: job_nodes: {}", newest.label.file, error.what()));
}

}  // namespace

std::vector<ReportLabel> take_earlier_reports(std::vector<std::string>& files, const std::string& job) {
  const std::vector<Run> runs = runs_of(files);
  if (runs.empty()) return {};
  const Run& newest = runs.back();
  const Run& first_of_job = *std::ranges::find(runs, newest.job, &Run::job);
  const std::set<std::string> nodes_of_job = nodes_of_job_of(newest, runs);
  std::map<std::string, const Run*> newest_of_node;
  for (const Run& run : runs) newest_of_node[run.label.host] = &run;

  const auto is_earlier = [&](const Run& run) {
    if (run.ended + kLongestFleetRun < newest.started) return true;
    if (!job.empty()) return run.job != job;
    if (!run.job.empty() && run.job == newest.job) return false;
    const Run& again = *newest_of_node.at(run.label.host);
    return (nodes_of_job.contains(run.label.host) && run.ended <= first_of_job.started) ||
           (run.precedes(again) && (run.job.empty() || run.job != again.job));
  };
  std::vector<ReportLabel> earlier;
  std::set<std::string> their_files;
  for (const Run& run : runs) {
    if (!is_earlier(run)) continue;
    earlier.push_back(run.label);
    their_files.insert(run.label.file);
  }
  std::erase_if(files, [&](const std::string& file) { return their_files.contains(file); });
  std::ranges::reverse(earlier);
  return earlier;
}

}  // namespace scn
