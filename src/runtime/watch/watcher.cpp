#include "runtime/watch/watcher.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cstdio>

#include "runtime/process/temporary_folder.hpp"
#include "runtime/watch/inspect.hpp"
#include "runtime/watch/job.hpp"
#include "runtime/watch/node.hpp"
#include "scenarios/evidence/recording/to_trace.hpp"
#include "scenarios/support/files.hpp"

namespace scn::watch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using evidence::JobDiagnosis;
using Run = std::vector<Recording>;

/// Standard output belongs to the job.
void print(const std::string& text) { (void)std::fputs(printable(text).c_str(), stderr); }
void say(const std::string& message) { print("nccl-scenarios: " + message + '\n'); }

fs::path make_out_folder(const std::string& out) {
  if (out.empty()) return make_private_folder();
  std::error_code error;
  fs::create_directories(out, error);
  if (error) throw InputError(strformat("--out: cannot make the folder {}: {}", out, error.message()));
  if (access(out.c_str(), W_OK | X_OK) != 0)
    throw InputError(strformat("--out: cannot write in the folder {}", out));
  return fs::absolute(out);
}

/// The lowest rank that waits for another, or else the lowest that was seen. Its node speaks for the job.
int first_waiter(const JobDiagnosis& result) {
  for (const Position& position : result.diagnosis.positions) {
    if (!position.waits_for.empty() && result.trace->ranks[position.rank].seen()) return position.rank;
  }
  return result.trace->ranks_where(&evidence::RankFacts::seen).at(0);
}

class Watcher {
 public:
  explicit Watcher(const Options& options) : options_(options), out_(make_out_folder(options.out)) {
    guarded([&] { node_.emplace(out_, options.timeout, std::bind_front(&Watcher::warn, this)); });
  }
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher() {
    std::error_code ignored;
    if (options_.out.empty() && !has_reported_) fs::remove_all(out_, ignored);
  }

  std::optional<int> run() {
    Job job(options_.command, node_ ? node_->live_folder() : "", options_.kill);
    for (;;) {
      const std::optional<int> status = job.wait(50ms);
      if (node_) guarded([&] { status ? finish(*status) : look(); });
      if (status) return status;
      if (options_.kill && !standing_.empty()) {
        say("ending the job, as --kill asks");
        job.kill();
        return std::nullopt;
      }
    }
  }

 private:
  /// No fault of ours may reach the job.
  void guarded(const std::function<void()>& work) try { work(); } catch (const std::exception& error) {
    warn(error.what());
  }

  void warn(const std::string& fault) {
    constexpr std::size_t kMostWarnings = 5;
    if (warned_.size() < kMostWarnings && warned_.insert(fault).second) say(fault + "; the job goes on");
  }

  /// For how long this node's waiting processes have been quiet. If none waits, any of them may be waited
  /// for.
  [[nodiscard]] std::pair<bool, Duration> longest_quiet() const {
    std::pair<bool, Duration> longest{};
    for (const auto& [name, file] : node_->running())
      longest = std::max(longest, {file.is_held_up(), file.quiet()});
    return longest;
  }

  void look() {
    node_->observe();
    if (Job::take_signal()) node_->publish_all();
    notice_progress();
    const auto [waits, quiet] = longest_quiet();
    if (quiet < std::exchange(quiet_, quiet)) next_merge_ = options_.timeout;
    const bool merges = quiet >= next_merge_;
    const auto start = Clock::now();
    if (!merges && (!waits || start < next_judgement_)) return;
    // Whatever goes wrong below, it is not tried again at once.
    next_judgement_ = start + 1s;
    if (merges)
      next_merge_ =
          quiet < options_.timeout ? std::min(2 * quiet, options_.timeout) : quiet + options_.timeout;
    for (const Run& run : node_->runs(merges, false)) judge(run, merges);
    next_judgement_ = start + std::max<Duration>(100ms, 10 * (Clock::now() - start));
  }

  /// Other nodes' recordings are read seldom, since every node would read every file.
  void judge(const Run& run, bool merged) {
    const JobDiagnosis result = analyze(to_trace(run));
    const evidence::Standstill& seen = result.trace->standstill.value();
    if (result.certain || (merged && seen.waited_enough())) {
      report(run, result);
    } else if (merged && seen.waited > Duration()) {
      next_merge_ = std::min(next_merge_, quiet_ + std::max<Duration>(250ms, seen.timeout - seen.waited));
    } else if (!merged && quiet_ < kFirstMerge && !result.trace->missing_ranks().empty() &&
               hosts(run, result, 0)) {
      // One node looks early, for a deadlock between nodes.
      next_merge_ = std::min(next_merge_, kFirstMerge);
    }
  }

  [[nodiscard]] bool hosts(const Run& run, const JobDiagnosis& result, int rank) const {
    return std::ranges::any_of(run, [&](const Recording& one) {
      return node_->is_ours(one) && one.label() == result.trace->ranks.at(rank).label;
    });
  }

  void report(const Run& run, const JobDiagnosis& quick) {
    // A job that is being torn down shows one new fault after another.
    const std::string headline = format_headline(quick);
    std::set<std::string>& said =
        standing_[std::ranges::find_if(run, std::bind_front(&Node::is_ours, &*node_))->label()];
    if (!said.empty() && (quick.diagnosis.culprits.empty() || std::ranges::any_of(run, &Recording::gone)))
      return;
    if (!said.insert(headline).second) return;
    has_reported_ = true;
    node_->publish_all();
    const bool waits = longest_quiet().first;
    for (const auto& [name, file] : node_->running()) {
      if (waits ? file.is_held_up() : file.header().comms.count > 0)
        waiters_[name] = file.header().stamp.progress;
    }
    // The first line does not wait for the symbols.
    say(headline);
    const JobDiagnosis result = analyze(to_trace(run, make_symbolizer()));
    const bool speaks =
        (result.certain && quiet_ < options_.timeout) || hosts(run, result, first_waiter(result));
    if (speaks) print('\n' + format_findings(result) + '\n');
    say(strformat("the recordings are in {}, for `nccl-scenarios analyze`", out_.string()));
    if (options_.save) guarded([&] { options_.save(result); });
    if (!result.certain) show_stacks(run, result);
  }

  void show_stacks(const Run& run, const JobDiagnosis& result) const {
    int left = 2;
    for (const int rank : result.named()) {
      const evidence::RankFacts& facts = result.trace->ranks[rank];
      if (facts.pid == 0 || !hosts(run, result, rank) || left-- <= 0) continue;
      const std::string stack = stack_of(facts.pid, facts.thread);
      if (!stack.empty())
        say(strformat("the stack of rank {} ({}), innermost call first:\n{}", rank, facts.label, stack));
    }
  }

  /// An abort or an exit also ends a wait, and is no progress.
  void notice_progress() {
    const auto went_on = [&](const auto& waiter) {
      const auto found = node_->running().find(waiter.first);
      return found != node_->running().end() && !found->second.gave_up() &&
             found->second.header().stamp.progress != waiter.second;
    };
    const auto ended = [&](const auto& waiter) { return !node_->running().contains(waiter.first); };
    if (waiters_.empty()) return;
    if (std::ranges::all_of(waiters_, went_on)) {
      say("progress has resumed, so that wait was no hang");
      withdraw_report();
    } else if (std::ranges::all_of(waiters_, ended)) {
      waiters_.clear();
    }
  }

  void withdraw_report() {
    standing_.clear();
    waiters_.clear();
  }

  void finish(int status) {
    node_->observe();
    node_->publish_all();
    const bool succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
    if (!node_->saw_nccl() && succeeded) say("the job made no NCCL communicator that the recorder could see");
    if (succeeded && !standing_.empty()) {
      say("the job went on, and ended with exit code 0");
      withdraw_report();
    }
    if (succeeded && !options_.save) return;
    std::vector<evidence::Trace> traces;
    for (const Run& run : node_->runs(true, true)) {
      const JobDiagnosis result = analyze(traces.emplace_back(to_trace(run)));
      if (!succeeded && (result.certain || result.trace->standstill.value().waited_enough()))
        report(run, result);
    }
    if (traces.empty()) traces.push_back(recording::to_trace({}));
    if (options_.save && standing_.empty()) options_.save(analyze(std::move(traces)));
  }

  static constexpr Duration kFirstMerge = 1500ms;

  const Options& options_;
  fs::path out_;
  std::optional<Node> node_;  ///< empty if nothing can be recorded
  std::set<std::string> warned_;
  Duration quiet_{};
  Duration next_merge_ =
      options_.timeout;  ///< the value of `quiet_` at which to read other nodes' recordings
  Clock::time_point next_judgement_;
  /// The headlines of the reports on the present wait, by a process of the run that they are about.
  std::map<std::string, std::set<std::string>> standing_;
  bool has_reported_ = false;
  std::map<std::string, std::uint64_t> waiters_;  ///< this node's processes in that wait, and their progress
};

}  // namespace

std::optional<int> watch(const Options& options) { return Watcher(options).run(); }

}  // namespace scn::watch
