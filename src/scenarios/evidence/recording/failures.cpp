#include "scenarios/evidence/recording/failures.hpp"

#include <sys/wait.h>

#include <cstring>

namespace scn::recording {
namespace {

constexpr std::string_view kCallFailed = "An NCCL call returned an error on {}.";

constexpr ClueKind kOwnError{
    Weight::own_cause,
    JobVerdict::error,
    kCallFailed,
    "Mend that call. A rank must not go on after an error as if the call had been made.",
    "",
    true};
// A rank gets these when a peer dies, too.
constexpr ClueKind kSystemError{
    Weight::hint, JobVerdict::error,
    kCallFailed,  "Run again with NCCL_DEBUG=WARN, and read the first warning of any rank.",
    "",           true};
constexpr ClueKind kRemoteError{Weight::echo, JobVerdict::error,
                                kCallFailed,  "Look for a rank that failed earlier, or else at the network.",
                                "",           true};

const ClueKind& kind_of_error(const Failure& failure) {
  enum Result : std::uint8_t { kCudaError = 1, kInvalidArgument = 4, kInvalidUsage, kRemote };
  const int code = failure.code;
  // An error that a poll reports arose later, and a peer's wrong call may have caused it.
  const bool is_polled = failure.call.kind == CallKind::other_nccl;
  if (!is_polled && (code == kCudaError || code == kInvalidArgument || code == kInvalidUsage))
    return kOwnError;
  return code == kRemote ? kRemoteError : kSystemError;
}

}  // namespace

std::string describe_ending(const Header& header) {
  const int status = header.exit_status;
  if (status < 0) return {};
  if (!WIFSIGNALED(status)) return strformat("with exit code {}", WEXITSTATUS(status));
  return strformat("by signal {} ({}){}", WTERMSIG(status), strsignal(WTERMSIG(status)),
                   header.out_of_memory != 0 ? " from the kernel's out-of-memory killer" : "");
}

std::string describe_failure(const Failure& failure) {
  return strformat("{} failed with code {}: {}", text_of(failure.function), failure.code,
                   trim(text_of(failure.text)));
}

void add_failures(RecordedRun& run, Trace& trace) {
  constexpr std::size_t kMostNotes = 3;
  std::multimap<std::uint64_t, Clue> by_time;
  std::size_t notes = 0;
  for (const int rank : trace.ranks_where(&RankFacts::seen)) {
    const int process = run.rank_map.ranks[rank].process;
    const Header& header = run.recordings[process].header;
    const Failure& failure = header.failure;
    const std::uint16_t comm = failure.call.comm;
    if (failure.code == 0 || (comm != kNone && run.rank_map.handles[process][comm].rank != rank)) continue;
    const std::string place = run.sites[run.site_of(process, failure.call)].describe();
    // An abort makes the rank's other calls fail.
    const bool is_last_word = failure.nccl_calls == header.nccl_calls && failure.aborts == 0 &&
                              header.command_end != CommandEnd::succeeded;
    const LiveState& live = trace.live.value();
    const bool has_outlived_peer = !live.exited_first.empty() && !run.recordings[process].exited_first;
    if (is_last_word && !has_outlived_peer &&
        (live.waits_in_nccl() || header.command_end == CommandEnd::failed)) {
      by_time.insert(
          {failure.call.time, {&kind_of_error(failure), {rank}, "", describe_failure(failure), place}});
    } else if (notes++ < kMostNotes) {
      trace.coverage.notes.push_back(
          strformat("On rank {}, at {}, {}", rank, place, describe_failure(failure)));
    }
  }
  for (auto& [time, clue] : by_time) trace.clues.push_back(std::move(clue));
}

}  // namespace scn::recording
