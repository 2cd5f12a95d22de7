#include "scenarios/evidence/recording/endings.hpp"

#include <algorithm>
#include <filesystem>
#include <map>

#include "scenarios/evidence/recording/standing.hpp"

namespace scn::recording {
namespace {

bool began_after(const Recording& other, const std::vector<Recording>& run) {
  return std::ranges::all_of(
      run, [&](const Recording& one) { return one.gone && one.header.stamp.time < other.header.started; });
}

bool shares_watch(const Recording& other, const std::vector<Recording>& run) {
  return std::ranges::any_of(
      run, [&](const Recording& one) { return one.header.stamp.watcher == other.header.stamp.watcher; });
}

}  // namespace

void note_order_of_exits(std::vector<Recording>& run) {
  using namespace std::chrono_literals;
  const auto any_command = [&](CommandEnd end) {
    return std::ranges::any_of(run, [&](const Recording& one) { return one.header.command_end == end; });
  };
  if (!any_command(CommandEnd::failed) || any_command(CommandEnd::interrupted)) return;
  const auto end_of = [](const Recording& one) {
    const Stamp& stamp = one.header.stamp;
    return stamp.ended != 0 ? Duration(std::min<std::uint64_t>(stamp.time, INT64_MAX / 2)) : Duration::max();
  };
  const Recording& first = *std::ranges::min_element(run, {}, end_of);
  if (first.header.stamp.ended == 0) return;
  const auto ended_with_first = [&](const Recording& one) {
    // One `watch` sees ends in rounds, and the clocks of two nodes differ.
    return end_of(one) < end_of(first) + (one.header.stamp.watcher == first.header.stamp.watcher ? 25ms : 1s);
  };
  // Processes that are killed together take different times to go. The recorder's last poll tells when a
  // process still ran. That poll and the look that found the first end may each be 50 ms late.
  const auto died_with_first = [&](const Recording& one) {
    const Duration polled(std::min<std::uint64_t>(one.header.polled, INT64_MAX / 2));
    return !ended_with_first(one) && one.header.stamp.ended != 0 && one.header.polled != 0 &&
           polled + 120ms < end_of(first);
  };
  // A process that gives up its wait, as PyTorch's watchdog makes it do, is a victim.
  const auto gave_up = [&](const Recording& one) {
    const Stamp& stamp = one.header.stamp;
    const Duration dying(
        one.header.polled == 0
            ? 0
            : std::min<std::uint64_t>(stamp.time - std::min(one.header.polled, stamp.time), INT64_MAX / 2));
    return ended_with_first(one) && one.wait_in_nccl() >= kAtRest + dying;
  };
  if (std::ranges::all_of(run, ended_with_first) || std::ranges::any_of(run, gave_up) ||
      std::ranges::any_of(run, died_with_first))
    return;
  for (Recording& one : run) {
    one.exited_first = ended_with_first(one);
    one.outlived_peer = !one.exited_first && one.header.stamp.ended != 0;
  }
}

void note_ends_before_timeout(std::vector<Recording>& run) {
  std::map<std::uint64_t, std::uint64_t> first_timeout;  // by watcher, since the clocks of two nodes differ
  for (const Recording& one : run) {
    const Stamp& stamp = one.header.stamp;
    const WaitOnHost on_host = wait_on_host(one);
    const std::uint64_t waited =
        (on_host.is_meeting() ? std::min(on_host.time, one.quiet()) : one.wait_in_nccl().value_or(Duration()))
            .count();
    if (waited == 0 || waited < stamp.timeout) continue;
    const std::uint64_t reached = stamp.time - std::min(stamp.time, waited - stamp.timeout);
    std::uint64_t& first = first_timeout.try_emplace(stamp.watcher, reached).first->second;
    first = std::min(first, reached);
  }
  for (Recording& one : run) {
    const Stamp& stamp = one.header.stamp;
    one.ended_before_timeout = stamp.ended != 0 && stamp.time < first_timeout[stamp.watcher];
  }
}

bool has_closed_its_comms(const Recording& recording) {
  return std::ranges::none_of(
      recording.comms, [](const Comm& comm) { return comm.rank >= 0 && comm.state <= Comm::State::open; });
}

bool finished_or_went_on(const Recording& recording) {
  constexpr Duration kTimeToExit = std::chrono::seconds(2);
  return recording.header.command_end == CommandEnd::succeeded || has_closed_its_comms(recording) ||
         (recording.gone && recording.header.command_end != CommandEnd::failed &&
          recording.quiet() < kTimeToExit);
}

bool was_restarted(const std::vector<Recording>& run, const std::vector<std::vector<Recording>>& runs) {
  const auto is_later = [&](const Recording& other) {
    // A script may also go on to another job. That one says nothing about this one, unless it is what failed.
    if (other.header.launcher_size != run[0].header.launcher_size &&
        other.header.command_end != CommandEnd::succeeded && !other.is_held_up())
      return false;
    return began_after(other, run) && shares_watch(other, run);
  };
  return std::ranges::any_of(runs, [&](const auto& other) { return std::ranges::any_of(other, is_later); });
}

bool was_run_again(const std::vector<Recording>& run, const std::vector<std::vector<Recording>>& runs) {
  const auto folder_of = [](const Recording& one) { return std::filesystem::path(one.file).parent_path(); };
  return !run.empty() && std::ranges::any_of(runs, [&](const std::vector<Recording>& later) {
    const Recording& other = later.front();
    return other.header.launcher_size == run[0].header.launcher_size && began_after(other, run) &&
           !shares_watch(other, run) && folder_of(other) == folder_of(run[0]);
  });
}

}  // namespace scn::recording
