#include "runtime/watch/node.hpp"

#include <algorithm>
#include <random>

#include "runtime/process/temporary_folder.hpp"
#include "runtime/watch/job.hpp"
#include "scenarios/evidence/limits.hpp"
#include "scenarios/evidence/recording/roster.hpp"
#include "scenarios/support/files.hpp"

namespace scn::watch {

namespace fs = std::filesystem;

Node::Node(fs::path out, Duration timeout, std::function<void(const std::string&)> fault)
    : out_(std::move(out)), live_folder_(make_private_folder("/dev/shm")), fault_(std::move(fault)) {
  std::random_device random;
  stamp_ = {.watcher = std::uniform_int_distribution<std::uint64_t>(1)(random),
            .timeout = static_cast<std::uint64_t>(timeout.count())};
}

Node::~Node() {
  std::error_code ignored;
  fs::remove_all(live_folder_, ignored);
}

void Node::find_new_files() {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(live_folder_, ignored)) {
    if (entry.path().extension() != recording::kExtension) continue;
    try {
      const auto [added, is_new] = running_.try_emplace(entry.path().filename(), entry.path(), out_, stamp_);
      if (!is_new) continue;
      // A process that has called exec has a second file, and has left its first.
      for (auto& [name, file] : running_) {
        if (file.header().pid == added->second.header().pid && name != added->first)
          (file.header().started < added->second.header().started ? file : added->second).mark_ended();
      }
    } catch (const InputError&) {
      continue;  // until the recorder has written the header
    }
  }
}

void Node::publish(ProcessFile& file, bool now) try { file.publish(now); } catch (const std::exception&) {
  file.withdraw();
  fault_(strformat("a recording cannot be published in {}", out_.string()));
}

void Node::retire(ProcessFile& file) {
  // Nothing would tell which rank it is, if it is one at all.
  if (file.header().comms.count == 0 && file.header().launcher_rank < 0) return file.withdraw();
  publish(file, true);
  constexpr std::size_t kMostKept = 1024;
  if (ended_.size() == kMostKept) ended_.erase(ended_.begin());
  ended_.push_back(file.read());
}

void Node::observe() {
  // While the job is suspended, so are we, and that time is no wait of the job's.
  const auto before = std::exchange(observed_, std::chrono::steady_clock::now());
  const Duration elapsed = std::min<Duration>(observed_ - before, std::chrono::seconds(1));
  find_new_files();
  for (auto entry = running_.begin(); entry != running_.end();) {
    ProcessFile& file = entry->second;
    const ProcessState state = state_of(file.header().pid);
    // A suspended process that is killed stays marked, so that `analyze` can still name it.
    const bool was_suspended = file.header().stamp.suspended != 0;
    file.observe(elapsed,
                 state == ProcessState::suspended || (was_suspended && state != ProcessState::running));
    saw_nccl_ |= file.header().comms.count > 0 || file.hides_nccl();
    if (file.hides_nccl())
      fault_("the job's NCCL is linked statically, so its calls and its hangs cannot be seen");
    if (state == ProcessState::ended) file.mark_ended();
    const bool ended = file.header().stamp.ended != 0;
    ended ? retire(file) : publish(file, false);
    entry = ended ? running_.erase(entry) : std::next(entry);
  }
}

void Node::publish_all() {
  for (auto& [name, file] : running_) publish(file, true);
}

std::vector<std::vector<Recording>> Node::runs(bool whole_job, bool ended_too) const {
  std::vector<Recording> recordings = ended_;
  for (const auto& [name, file] : running_) recordings.push_back(file.read());
  std::error_code ignored;
  for (const auto& entry : whole_job ? fs::directory_iterator(out_, ignored) : fs::directory_iterator()) {
    const fs::path& path = entry.path();
    if (path.extension() != recording::kExtension || path.filename().native().starts_with('.') ||
        !entry.is_regular_file(ignored))
      continue;
    try {
      Recording other = recording::parse_recording(path, read_file(path, limits::kDumpBytes));
      if (!is_ours(other)) recordings.push_back(std::move(other));
    } catch (const InputError&) {
      continue;  // its rank then shows as missing
    }
  }
  auto all = sort_into_runs(std::move(recordings));
  std::erase_if(all, [&](const std::vector<Recording>& run) {
    return std::ranges::none_of(run, [&](const Recording& one) {
      return is_ours(one) && (ended_too || one.header.stamp.ended == 0);
    });
  });
  return all;
}

}  // namespace scn::watch
