#include "runtime/watch/reporter.hpp"

#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <csignal>

#include "runtime/process/signals.hpp"
#include "runtime/watch/inspect.hpp"
#include "runtime/watch/processes.hpp"
#include "scenarios/evidence/input/pattern.hpp"
#include "scenarios/evidence/recording/to_trace.hpp"
#include "scenarios/support/files.hpp"
#include "scenarios/support/host.hpp"

namespace scn::watch {
namespace {

/// The lowest rank that waits for another, or else the lowest that was seen. Its node speaks for the job.
int first_waiter(const JobDiagnosis& result) {
  for (const Position& position : result.diagnosis.positions) {
    if (!position.waits_for.empty() && result.trace->ranks[position.rank].seen()) return position.rank;
  }
  return result.trace->ranks_where(&RankFacts::seen).at(0);
}

/// The line at which the awaited rank stood still, or else that of the ranks that waited for it.
std::string line_to_idle_at(const JobDiagnosis& result) {
  const Trace& trace = *result.trace;
  const evidence::Paths& paths = result.code.paths;
  if (result.certain || result.diagnosis.cause != Cause::absent_rank || paths.rows.empty()) return {};
  const RankFacts& awaited = trace.ranks[paths.named[0]];
  const LiveState& live = trace.live.value();
  const bool stood_still = awaited.site() != kNoSite &&
                           2 * awaited.stacks[0].unchanged >= std::max(live.waited, live.waited_on_host);
  return trace.history.sites[stood_still ? awaited.site() : paths.rows.back().peers.site].place;
}

/// As one word of a shell's.
std::string quoted_for_shell(const std::string& text) {
  static const evidence::Pattern plain(R"(^[\w.:+-]*$)");
  return plain.search(text) ? text : '\'' + boost::replace_all_copy(text, "'", R"('\'')") + '\'';
}

/// A notice for each node of the run, by the id of its `watch`. None has the details.
std::map<std::uint64_t, Notice> make_notices(const Run& run, const JobDiagnosis& result) {
  const Notice common{format_headline(result),
                      !result.diagnosis.culprits.empty() && std::ranges::none_of(run, &Recording::gone)};
  std::map<std::uint64_t, Notice> notices;
  for (const Recording& one : run) {
    notices.try_emplace(one.header.stamp.watcher, common)
        .first->second.processes.push_back({one.header.started, one.header.stamp.progress});
  }
  return notices;
}

std::uint32_t checksum_of(const std::string& headline) {
  return static_cast<std::uint32_t>(std::hash<std::string>()(headline)) | 1U;
}

std::uint64_t watcher_of(const Run& run, const RankFacts& rank) {
  return std::ranges::find(run, rank.label, &Recording::label)->header.stamp.watcher;
}

}  // namespace

ReportFiles render_files(const Options& options, const JobDiagnosis& result, Warnings& warnings) {
  ReportFiles files{{"json", options.render(result, "json")}};
  for (const auto& file : options.files) {
    if (!files.contains(file.first))
      warnings.guard([&] { files.emplace(file.first, options.render(result, file.first)); });
  }
  return files;
}

void write_files(const Options& options, const ReportFiles& files, Warnings& warnings) {
  for (const auto& file : options.files) {
    if (files.contains(file.first)) warnings.guard([&] { write_file(file.second, files.at(file.first)); });
  }
}

void Reporter::report(const Run& run, const JobDiagnosis& result, const Mailbox* mailbox) {
  std::map<std::uint64_t, Notice> notices = make_notices(run, result);
  Notice own = notices.extract(node_.id()).mapped();
  // The first line does not wait for the symbols.
  if (!begin_report(own)) return;
  const JobDiagnosis cited = evidence::analyze(to_outlined_trace(run, make_symbolizer()), Checks::wrong_data);
  const ReportFiles files = render_files(options_, cited, warnings_);
  // A node that stalls later than the others may find what they have reported already.
  const bool is_new = std::ranges::none_of(run, [&](const Recording& one) {
    return (one.is_held_up() || wait_on_host(one).is_meeting()) &&
           one.header.reported == checksum_of(own.headline);
  });
  write_files(options_, files, warnings_);
  // The command starts before any node ends its job, since a scheduler may then end this one too.
  if (is_new && !options_.on_report.empty()) warnings_.guard([&] { run_on_report(files.at("json")); });
  own.idle_at = line_to_idle_at(cited);
  const std::string details = is_new ? format_details(cited) : "";
  const std::uint64_t speaker = watcher_of(run, result.trace->ranks[first_waiter(result)]);
  bool is_handed_over = false;
  if (mailbox != nullptr && !notices.empty()) {
    mailbox->pack(files);
    for (auto& [watcher, notice] : notices) {
      if (watcher == speaker) notice.details = details;
      notice.idle_at = own.idle_at;
      is_handed_over |= mailbox->send(watcher, notice) && !notice.details.empty();
    }
  }
  // That node's `watch` may be dead.
  if (!is_handed_over || !mailbox->await_delivery(speaker)) own.details = details;
  finish_report(own);
}

void Reporter::report(const Notice& notice, const ReportFiles& files) {
  const auto is_as_seen = [&](const Notice::Process& process) {
    // A notice about ranks that have ended must not end those that have taken their place.
    return node_.progress_of(process.started) == process.progress &&
           (node_.running().empty() || node_.find_running(process.started) != nullptr);
  };
  if (std::ranges::any_of(notice.processes, is_as_seen) && begin_report(notice)) {
    write_files(options_, files, warnings_);
    finish_report(notice);
  } else if (!notice.details.empty()) {
    // The other nodes have printed only the headline.
    say(notice.headline + "\n\n" + notice.details);
  }
}

void Reporter::act_on_finding(const JobDiagnosis& result) {
  const ReportFiles files = render_files(options_, result, warnings_);
  if (!has_standing_report()) write_files(options_, files, warnings_);
  if (!options_.on_report.empty()) warnings_.guard([&] { run_on_report(files.at("json")); });
}

bool Reporter::has_standing_report_on(const Run& run) const {
  return std::ranges::any_of(run, [&](const Recording& one) {
    return node_.is_ours(one) && standing_.contains(one.header.started);
  });
}

bool Reporter::begin_report(const Notice& notice) {
  const auto has_heard = [&](const Notice::Process& process) {
    const auto said = standing_.find(process.started);
    return said != standing_.end() && (!notice.may_follow_another || said->second.contains(notice.headline));
  };
  if (std::ranges::any_of(notice.processes, has_heard)) return false;
  for (const Notice::Process& process : notice.processes) {
    standing_[process.started].insert(notice.headline);
    if (ProcessFile* const file = node_.find_running(process.started))
      file->mark_reported(checksum_of(notice.headline));
  }
  const auto waits = [](const auto& entry) {
    return entry.second.is_held_up() || entry.second.wait_on_host() > Duration();
  };
  has_waited_ = std::ranges::any_of(node_.running(), waits);
  for (const auto& entry : node_.running()) {
    const recording::Header& header = entry.second.header();
    if (has_waited_ ? waits(entry) : header.comms.count > 0 || header.reported != 0)
      waiters_[header.pid] = entry.second.progress();
  }
  node_.publish_all();
  say(notice.headline);
  return true;
}

void Reporter::finish_report(const Notice& notice) {
  if (!notice.details.empty()) print('\n' + notice.details + '\n');
  warnings_.guard([&] { say_where_recordings_are(node_.keep_recordings()); });
  idle_at_ = notice.idle_at;
  if (options_.kill == Options::Kill::ranks) kill_ranks(notice);
  if (options_.kill == Options::Kill::nothing && !notice.details.empty() && !node_.running().empty())
    say("the job is still running, since --kill was not given");
}

// The command may outlast the next report, so each gets files of its own. Its output stays off our standard
// error, where a command that hangs would keep the job's pipe open.
void Reporter::run_on_report(const std::string& json) {
  const std::string name = strformat("{}-{}-{}", host_name(), getpid(), ++commands_run_);
  std::string stem;
  const auto save_in = [&](const std::filesystem::path& place) {
    std::filesystem::create_directories(place);
    stem = place / name;
    write_file(stem + ".json", json);
  };
  if (!succeeds([&] { save_in(node_.keep_recordings() / ".reports"); })) fill_temporary_folder(save_in);
  const Descriptor log(
      checked(open((stem + ".log").c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE), "open"));
  job_.start_beside(
      options_.on_report, {{kReportVariable, stem + ".json"}}, log.number(), [stem](int status) {
        const std::string how = WIFEXITED(status) ? strformat("exit code {}", WEXITSTATUS(status))
                                                  : signal_name(WTERMSIG(status));
        say(strformat("the --on-report command ended with {}; its output is in {}.log", how, stem));
      });
}

// A rank that handled SIGTERM could exit with code 0, and its launcher would then restart nothing.
void Reporter::kill_ranks(const Notice& notice) {
  const std::vector<int> of_job = job_.processes();
  const auto has_communicator = [&](int pid) {
    return std::ranges::any_of(node_.running(), [&](const auto& entry) {
      return entry.second.header().pid == pid && entry.second.header().comms.count > 0;
    });
  };
  std::vector<int> ranks;
  for (const Notice::Process& process : notice.processes) {
    const ProcessFile* const file = node_.find_running(process.started);
    const int pid = file == nullptr ? 0 : file->header().pid;
    if (std::ranges::count(of_job, pid) == 0) continue;
    // A launcher that has used CUDA has a recording too, but no communicator.
    if (has_communicator(pid) || std::ranges::none_of(descendants_of(pid), has_communicator))
      ranks.push_back(pid);
  }
  if (ranks.empty()) return;
  say("ending the ranks on this node, as --kill-ranks asks");
  for (const int pid : ranks) kill(pid, SIGKILL);
  has_killed_ranks_ = true;
  waiters_.clear();
}

// An abort or an exit also ends a wait, and is no progress.
void Reporter::follow_progress() {
  // A process goes from a placeholder to a file of its own at its first call.
  const auto file_of = [&](int pid) {
    const auto found =
        std::ranges::find(node_.running(), pid, [](const auto& entry) { return entry.second.header().pid; });
    return found == node_.running().end() ? nullptr : &found->second;
  };
  const auto ended = [&](const auto& waiter) { return file_of(waiter.first) == nullptr; };
  const auto went_on = [&](const auto& waiter) {
    return !ended(waiter) && !file_of(waiter.first)->gave_up() &&
           file_of(waiter.first)->progress() != waiter.second;
  };
  const auto waits_anew = [&](const auto& waiter) {
    return went_on(waiter) && file_of(waiter.first)->is_held_up();
  };
  if (waiters_.empty()) return;
  const bool has_resumed = std::ranges::all_of(waiters_, went_on);
  if (has_resumed) withdraw("progress has resumed, so that wait was no hang");
  const bool is_over = has_resumed || (!has_waited_ && std::ranges::any_of(waiters_, waits_anew));
  if (is_over) standing_.clear(), node_.withdraw_reports();
  if (is_over || std::ranges::all_of(waiters_, ended)) waiters_.clear();
}

void Reporter::note_success() {
  if (standing_.empty() || has_killed_ranks_) return;
  withdraw("the job went on, and ended with exit code 0");
  standing_.clear();
}

void Reporter::withdraw(const std::string& reason) const {
  say(reason);
  if (!idle_at_.empty()) say("if that wait is meant, add --idle-at " + quoted_for_shell(idle_at_));
}

}  // namespace scn::watch
