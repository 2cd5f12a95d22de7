#include "runtime/watch/watcher.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "runtime/watch/blind_spots.hpp"
#include "runtime/watch/checker.hpp"
#include "runtime/watch/inspect.hpp"
#include "runtime/watch/placeholders.hpp"
#include "runtime/watch/processes.hpp"
#include "runtime/watch/reporter.hpp"
#include "scenarios/evidence/recording/rank_map.hpp"
#include "scenarios/evidence/recording/to_trace.hpp"

namespace scn::watch {
namespace {

using namespace std::chrono_literals;
using evidence::analyze;
using Clock = std::chrono::steady_clock;

/// How long a wait must last before one node reads the others' recordings, to find a deadlock between nodes.
constexpr Duration kFirstMerge = 1500ms;

/// The exit code of a check that saw no communicator. With 0, it would pass for a clean one.
constexpr int kNothingChecked = 77;

bool is_worth_reporting(const JobDiagnosis& result) {
  const LiveState& seen = result.trace->live.value();
  const bool names_rank = !result.diagnosis.named().empty();
  if (result.verdict == JobVerdict::no_fault) return false;
  // A job that ends before the timeout gets a report only if there is a rank to name.
  return result.certain || (seen.waited_enough() && (seen.waited >= seen.timeout || names_rank)) ||
         (seen.has_timed_out_on_host() && names_rank && result.diagnosis.cause == Cause::absent_rank);
}

class Watcher {
 public:
  Watcher(const Options& options, Node& node, Job& job, Warnings& warnings)
      : options_(options), node_(node), job_(job), warnings_(warnings) {}

  std::optional<int> run() {
    clean_up_live_folders();
    for (;;) {
      const std::optional<int> status = job_.wait(node_.is_busy() ? 5ms : 50ms);
      warnings_.guard([&] { status ? finish(*status) : look(); });
      const bool kills = !status && options_.kill == Options::Kill::job && reporter_.has_standing_report();
      if (kills) {
        say("ending the job, as --kill asks");
        job_.kill();
        close_node();
      }
      if (status == 0 && checker_.fails()) return W_EXITCODE(1, 0);
      if (status == 0 && options_.check && !node_.saw_nccl()) return W_EXITCODE(kNothingChecked, 0);
      if (status || kills) return status;
    }
  }

 private:
  void observe() {
    node_.observe();
    if (!mailbox_ && !options_.out.empty() && (node_.has_recordings() || !node_.running().empty()))
      mailbox_.emplace(options_.out, node_.id());
  }

  void look() {
    look_for_unrecorded_ranks();
    observe();
    if (job_.take_signal()) was_signalled_ = true, node_.publish_all();
    look_for_blind_spots();
    reporter_.follow_progress();
    warnings_.guard([&] { checker_.look(); });
    Duration longest_quiet{};
    Duration quiet{};  // of the processes that wait in NCCL
    Duration on_host{};
    for (const auto& [name, file] : node_.running()) {
      longest_quiet = std::max(longest_quiet, file.quiet());
      if (file.is_held_up()) quiet = std::max(quiet, file.quiet());
      on_host = std::max(on_host, file.wait_on_host());
    }
    // Only a wait in NCCL can be a certain deadlock.
    const bool waits_in_nccl = quiet > Duration();
    if (!waits_in_nccl) quiet = on_host;
    const auto start = Clock::now();
    if ((longest_quiet >= recording::kAtRest || node_.running().empty()) && start >= next_mail_) {
      next_mail_ = start + std::clamp<Duration>(longest_quiet / 50, 250ms, 1s);
      receive_notices();
    }
    if (quiet < std::exchange(quiet_, quiet))
      next_verdict_ = options_.timeout, has_led_ = has_read_stacks_ = false;
    if (quiet == Duration() || (quiet < next_verdict_ && (!waits_in_nccl || start < next_judgement_))) return;
    // Whatever goes wrong below, it is not tried again at once.
    next_judgement_ = start + 1s;
    const bool is_due = quiet >= next_verdict_;
    if (is_due)
      next_verdict_ =
          quiet < options_.timeout ? std::min(2 * quiet, options_.timeout) : quiet + options_.timeout;
    if (is_due && quiet >= options_.timeout) node_.read_all_stacks();
    judge_own_runs(is_due);
    next_judgement_ = start + std::max<Duration>(100ms, 10 * (Clock::now() - start));
  }

  void look_for_unrecorded_ranks() {
    const Duration age = Clock::now() - started_;
    const auto is_at_work = [](const auto& entry) {
      return entry.second.header().comms.count > 0 && entry.second.quiet() < recording::kAtRest;
    };
    if (age < next_search_ || std::ranges::any_of(node_.running(), is_at_work)) return;
    next_search_ =
        age + std::clamp<Duration>(age / 16, 250ms, std::clamp<Duration>(options_.timeout / 4, 250ms, 10s));
    warnings_.guard([&] { add_placeholders(node_, job_.processes()); });
  }

  void look_for_blind_spots() {
    const Duration age = Clock::now() - started_;
    if (has_said_blind_ || age < next_scan_) return;
    next_scan_ = age + std::clamp<Duration>(age / 4, 250ms, 30s);
    if (age < options_.timeout) next_scan_ = std::min(next_scan_, options_.timeout);
    // Once a communicator is recorded, only a rank that is missing from it matters. One shows at the start of
    // a job, or when others wait for it.
    constexpr Duration kStartOfJob = 10min;
    if (node_.saw_nccl() && ((age > kStartOfJob && quiet_ == Duration()) ||
                             std::ranges::none_of(node_.runs(Node::Scope::own, false), has_ranks_elsewhere)))
      return;
    std::vector<int> unrecorded = job_.processes();
    for (const auto& entry : node_.running()) {
      if (entry.second.header().comms.count > 0) std::erase(unrecorded, entry.second.header().pid);
    }
    const NcclUsers users = find_nccl_users(unrecorded);
    has_said_blind_ = !users.blind_spot.empty();
    if (has_said_blind_) {
      warnings_.warn(users.blind_spot);
    } else if (age >= std::max<Duration>(options_.timeout, 2s) && !users.in_sight &&
               !node_.has_recordings()) {
      warnings_.warn(
          "no process has used NCCL so far; if the ranks run in a container or on other nodes, start `watch` "
          "there");
    }
  }

  void receive_notices() {
    if (!mailbox_) return;
    for (const auto& [notice, files] : mailbox_->receive(!options_.files.empty())) {
      if (!notice.headline.empty()) reporter_.report(notice, files);
    }
  }

  /// A verdict that waiting could still change is given only when one `is_due`.
  void judge_own_runs(bool is_due) {
    std::vector<Run> wider;
    for (Run& run : node_.runs(Node::Scope::own, false)) {
      const JobDiagnosis result = analyze(to_trace(run));
      // A deadlock may be certain before every rank has stood still for long enough to be looked at.
      if (result.certain && !std::exchange(has_read_stacks_, true)) {
        node_.read_all_stacks();
        return judge_own_runs(is_due);
      }
      const LiveState& seen = result.trace->live.value();
      const bool is_part = mailbox_ && has_ranks_elsewhere(run);
      const bool is_overdue = is_due && (seen.waited_enough() || seen.has_timed_out_on_host());
      // Before the timeout, only two kinds of node read the others' recordings: that of rank 0, and one that
      // has seen a deadlock by itself.
      const bool looks_early =
          is_part && quiet_ < options_.timeout && (result.certain || has_first_rank(run));
      // Only the whole job shows whether small calls are a heartbeat.
      const bool may_be_overdue = std::ranges::any_of(
          run, [&](const Recording& one) { return one.quiet_beside_heartbeat >= options_.timeout; });
      if (is_part && is_due && (is_overdue || may_be_overdue || looks_early)) {
        wider.push_back(std::move(run));
      } else if (!is_part && (result.certain || (is_overdue && is_worth_reporting(result)))) {
        reporter_.report(run, result, nullptr);
      }
      if (looks_early) next_verdict_ = std::min(next_verdict_, std::max(kFirstMerge, 2 * quiet_));
      const Duration waited = seen.waits_in_nccl() ? seen.waited : seen.waited_on_host;
      if (is_due && waited > Duration() && !is_overdue)
        next_verdict_ = std::min(next_verdict_, quiet_ + std::max<Duration>(250ms, seen.timeout - waited));
    }
    if (!wider.empty()) judge_whole_job(wider);
  }

  /// `parts` are this node's shares of the runs in question.
  void judge_whole_job(const std::vector<Run>& parts) {
    const auto are_reported = [&] {
      return std::ranges::all_of(parts, std::bind_front(&Reporter::has_standing_report_on, &reporter_));
    };
    // Only the node that made a report looks whether it still holds.
    if (!has_led_ && are_reported()) return;
    const Mailbox::Turn turn = mailbox_->take_turn();
    if (!turn) {
      next_verdict_ = quiet_ + 250ms;
      return;
    }
    receive_notices();
    if (!has_led_ && are_reported()) return;
    for (const Run& run : node_.runs(Node::Scope::whole_job, false)) {
      const JobDiagnosis result = analyze(to_trace(run));
      if (!is_worth_reporting(result)) continue;
      reporter_.report(run, result, &*mailbox_);
      has_led_ = true;
    }
  }

  void close_node() {
    warnings_.guard([&] {
      if (const auto spare = node_.close(); !spare.empty()) say_where_recordings_are(spare);
    });
  }

  void finish(int status) {
    using recording::CommandEnd;
    const bool succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
    observe();
    node_.note_command_end(succeeded                              ? CommandEnd::succeeded
                           : was_signalled_ || job_.take_signal() ? CommandEnd::interrupted
                                                                  : CommandEnd::failed);
    receive_notices();
    if (!node_.saw_nccl() && succeeded && !has_said_blind_)
      say("the job made no NCCL communicator that the recorder could see");
    if (succeeded) reporter_.note_success();
    close_node();
    const std::vector<Run> own = node_.runs(Node::Scope::own, true);
    const auto has_unfinished_work = [](const Recording& one) { return one.wait_in_nccl().has_value(); };
    const auto needs_verdict = [&] {
      if (succeeded || !reporter_.has_standing_report()) return true;
      return std::ranges::any_of(own, [&](const Run& run) {
        return std::ranges::any_of(run, has_unfinished_work) && !reporter_.has_standing_report_on(run);
      });
    };
    if (!needs_verdict()) return;
    if (!mailbox_ || std::ranges::none_of(own, has_ranks_elsewhere)) return conclude(own, succeeded);
    if (const auto turn = await_last_turn(); turn && needs_verdict())
      conclude(node_.runs(Node::Scope::whole_job, true), succeeded);
  }

  /// Nodes end at about the same time, and one of them can judge for all that have. Returns nothing if
  /// another has done so for this one.
  Mailbox::Turn await_last_turn() {
    constexpr Duration kGathering = 500ms;
    std::map<std::string, std::filesystem::file_time_type> written;
    std::error_code absent;
    for (const auto& [flag, path] : options_.files)
      written[flag] = std::filesystem::last_write_time(path, absent);
    for (std::this_thread::sleep_for(kGathering);; std::this_thread::sleep_for(50ms)) {
      Mailbox::Turn turn = mailbox_->take_turn();
      for (auto& [notice, files] : mailbox_->receive(true)) {
        if (!notice.headline.empty()) {
          reporter_.report(notice, files);
          continue;
        }
        // A file that has changed meanwhile is shared, and what another node wrote there may be newer.
        for (const auto& [flag, path] : options_.files) {
          if (std::filesystem::last_write_time(path, absent) != written[flag]) files.erase(flag);
        }
        if (!reporter_.has_standing_report()) write_files(options_, files, warnings_);
        checker_.conclude(notice);
        return {};
      }
      if (turn) return turn;
    }
  }

  void conclude(const std::vector<Run>& runs, bool succeeded) {
    const Mailbox* const mailbox = mailbox_ ? &*mailbox_ : nullptr;
    std::vector<Trace> traces = to_traces(runs);
    std::map<std::uint64_t, bool> has_ended;  // by node
    for (std::size_t index = 0; index < runs.size(); ++index) {
      const Run& run = runs[index];
      if (!succeeded && !traces[index].was_restarted) {
        if (const JobDiagnosis result = analyze(to_trace(run)); is_worth_reporting(result))
          reporter_.report(run, result, mailbox);
      }
      for (const Recording& one : run)
        has_ended.try_emplace(one.header.stamp.watcher, true).first->second &= one.header.stamp.ended != 0;
    }
    if (reporter_.has_standing_report() && !succeeded) return;
    if (traces.empty()) traces.push_back(recording::to_trace({}));
    const Checks checks = options_.check ? Checks::all : Checks::wrong_data;
    JobDiagnosis result = analyze(std::move(traces), checks);
    // Only a finding is worth the time that symbols take.
    if (result.checked && !result.checked->findings.empty())
      result = analyze(to_traces(runs, make_symbolizer()), checks);
    const ReportFiles files = render_files(options_, result, warnings_);
    if (!reporter_.has_standing_report()) write_files(options_, files, warnings_);
    checker_.conclude(result);
    has_ended.erase(node_.id());
    if (mailbox == nullptr || has_ended.empty()) return;
    mailbox->pack(files);
    for (const auto& [watcher, ended] : has_ended) {
      if (ended) (void)mailbox->send(watcher, checker_.notice_of(result));
    }
  }

  const Options& options_;
  Node& node_;
  Job& job_;
  Warnings& warnings_;
  Reporter reporter_{options_, node_, job_, warnings_};
  Checker checker_{options_, node_, reporter_};
  std::optional<Mailbox> mailbox_;  ///< if there is an --out folder, and a process to speak of
  Clock::time_point started_ = Clock::now();
  Duration next_scan_{};  ///< this and the next are since the start
  Duration next_search_{};
  bool has_said_blind_ = false;
  bool was_signalled_ = false;
  Duration quiet_{};
  Duration next_verdict_ = options_.timeout;  ///< a value of `quiet_`
  Clock::time_point next_judgement_;
  Clock::time_point next_mail_;
  bool has_read_stacks_ = false;  ///< for a certain fault in the present wait
  bool has_led_ = false;          ///< this node has judged the present wait for the others
};

IsIdle test_for_idling(const Options& options) {
  if (options.idle_at.empty()) return {};
  const auto is_python = [](const recording::SourceLine& line) { return line.file.ends_with(".py"); };
  return
      [&options, symbolizer = std::ranges::all_of(options.idle_at, is_python) ? nullptr : make_symbolizer()](
          const Recording& one) { return stands_at(one, options.idle_at, symbolizer); };
}

/// A descriptor of ours must not take the place of a standard stream that is closed.
void reserve_standard_descriptors() {
  for (int number = STDIN_FILENO; number <= STDERR_FILENO; ++number) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

}  // namespace

std::optional<int> watch(const Options& options) {
  reserve_standard_descriptors();
  Warnings warnings;
  try {
    std::optional<RecorderFolder> recorder;
    std::optional<Node> node;
    try {
      require_own_proc();
      recorder.emplace();
      node.emplace(options.out, options.timeout, std::bind_front(&Warnings::warn, &warnings),
                   test_for_idling(options));
      if (options.check) node->time_closely();
    } catch (const std::exception& error) {
      throw CannotWatch(error.what());
    }
    Job::Options job_options{options.command, node->live_folder(), options.kill != Options::Kill::nothing};
    for (const auto& [flag, path] : options.files) job_options.our_files.push_back(path);
    Job job(job_options, *recorder);
    return Watcher(options, *node, job, warnings).run();
  } catch (const CannotWatch& error) {
    say(strformat("the job runs unobserved: {}", error.what()));
  }
  // An earlier run's report must not pass for this one's.
  write_files(options, render_files(options, analyze(recording::to_trace({})), warnings), warnings);
  run_unobserved(options.command);
}

}  // namespace scn::watch
