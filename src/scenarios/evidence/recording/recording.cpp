#include "scenarios/evidence/recording/recording.hpp"

#include <algorithm>
#include <filesystem>

#include "scenarios/support/host.hpp"
#include "scenarios/support/text.hpp"

namespace scn::recording {

std::uint64_t progress_of(const Header& header, std::span<const Stream> streams) {
  std::uint64_t sum = header.nccl_calls + header.init_steps;
  for (const Stream& stream : streams) sum += stream.reached;
  return sum;
}

bool Recording::is_launching(const Record& transfer) const {
  return std::ranges::any_of(threads, [&](const Thread& thread) {
    return thread.state == Thread::State::in_call && transfer.number - thread.first_record < thread.records;
  });
}

bool Recording::awaits_comm(std::size_t index) const {
  constexpr std::uint64_t kLongestPause = Duration(std::chrono::seconds(2)).count();  // between two polls
  const Comm& comm = comms[index];
  const auto awaits = [&](const Thread& thread) {
    const Record& call = thread.call;
    if (call.kind == CallKind::other_nccl && call.comm != kNone)
      return (call.comm == index || call.comm == comm.parent) &&
             call.time + kLongestPause > header.stamp.time;
    return thread.state == Thread::State::in_call && thread.id == comm.creator && thread.records == 0 &&
           (call.kind == comm.origin || call.kind == CallKind::group_end);
  };
  return comm.state == Comm::State::initialising && std::ranges::any_of(threads, awaits);
}

std::optional<Duration> Recording::wait_in_nccl() const {
  for (std::size_t index = 0; index < comms.size(); ++index) {
    if (awaits_comm(index)) return quiet();
  }
  const auto is_busy = [](const Stream& stream) { return !stream.has_reached(stream.issued); };
  // Stale marks may be of work that has long ended, so they count only while a thread is held up too.
  const bool is_in_call = std::ranges::count(threads, Thread::State::in_call, &Thread::state) > 0;
  if (std::ranges::any_of(streams, is_busy) && (header.marks_are_stale == 0 || is_in_call)) return quiet();
  // Some calls are no progress, such as a lone rank's or ncclCommDestroy. They may come after a long quiet.
  std::optional<Duration> longest;
  for (const Thread& thread : threads) {
    if (thread.state != Thread::State::in_call || !is_nccl(thread.call.kind)) continue;
    const std::uint64_t in_call = header.stamp.time - std::min(thread.call.time, header.stamp.time);
    longest = std::max(longest, std::optional(Duration(std::min<std::uint64_t>(in_call, quiet().count()))));
  }
  return longest;
}

Duration Recording::age_of(std::uint64_t time) const {
  const std::uint64_t now = header.stamp.time;
  return Duration(std::min<std::uint64_t>(now - std::min(time, now), INT64_MAX / 4));
}

Duration Recording::quiet() const {
  const bool current = header.stamp.progress == progress_of(header, streams);
  return std::max(Duration(current ? std::min<std::uint64_t>(header.stamp.quiet, INT64_MAX / 2) : 0),
                  quiet_beside_heartbeat);
}

bool Recording::is_held_up() const {
  return header.stopped[0] == '\0' && wait_in_nccl() >= (outlived_peer ? Duration() : kAtRest);
}

std::string Recording::why_nccl_is_hidden() const {
  // NCCL's kernels are recorded only if the recorder missed their call, or if NCCL launched
  // them in the background.
  const auto names_nccl = [](const Name& name) { return is_nccl_kernel(text_of(name)); };
  if (!comms.empty() || std::ranges::none_of(names, names_nccl)) return {};
  const auto is_nccl_library = [](const Module& module) {
    return contains(text_of(module.path), "/libnccl.");
  };
  return std::ranges::any_of(modules, is_nccl_library)
             ? "its calls to NCCL bypass the recorder, as they do if NCCL comes first in LD_PRELOAD"
             : "its NCCL is linked statically";
}

std::string_view Recording::text_at(std::uint16_t first_piece) const {
  const std::string_view all(reinterpret_cast<const char*>(text.data()), std::span(text).size_bytes());
  const std::string_view rest = all.substr(std::min(all.size(), first_piece * sizeof(TextPiece)));
  return rest.substr(0, rest.find('\0'));
}

std::string Recording::label() const { return strformat("{}:{}", text_of(header.host), header.pid); }

std::uint64_t wall_time() { return Duration(std::chrono::system_clock::now().time_since_epoch()).count(); }

void presume_end(Recording& recording) {
  const Header& header = recording.header;
  const std::uint64_t silence = wall_time() - std::min(wall_time(), header.stamp.time);
  const std::uint64_t margin = Duration(std::chrono::minutes(1)).count();
  std::error_code ignored;
  recording.gone |= silence > header.stamp.timeout + margin ||
                    (text_of(header.host) == host_name() &&
                     !std::filesystem::exists(strformat("/proc/{}/exe", header.pid), ignored));
}

}  // namespace scn::recording
