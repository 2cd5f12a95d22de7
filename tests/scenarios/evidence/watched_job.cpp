// Runs a made-up job until it hangs, and writes it as the recorder would.
#include <algorithm>
#include <cstdlib>

#include "recording.hpp"
#include "scenarios/evidence/recording/recording.hpp"

namespace scn::evidence {
namespace {

/// The calls that meet each other: a communicator's collectives, or the messages of one rank to another.
using Channel = std::tuple<int, int, int>;

Channel channel_of(const Recording& job, int rank, const Transfer& call) {
  const int own = job.local_rank(call.comm, rank);
  if (!is_p2p(call.op)) return {call.comm, -1, -1};
  return call.op == Op::send ? Channel{call.comm, own, call.peer} : Channel{call.comm, call.peer, own};
}

}  // namespace

unsigned seeds_or(unsigned usual) {
  const char* const asked = std::getenv("SCN_SEEDS");
  return asked == nullptr ? usual : std::stoul(asked);
}

void play(Recording& job) {
  using Meeting = std::vector<const Transfer*>;
  std::map<std::pair<Channel, int>, Meeting> meetings;  // by turn
  std::map<std::pair<int, Channel>, int> turns;         // by rank
  std::vector<std::vector<const Meeting*>> awaited(job.launches.size());
  std::vector<std::size_t> next(job.launches.size());
  const auto is_complete = [&](const Meeting* calls) {
    const Transfer& first = *calls->front();
    const auto agrees = [&](const Transfer* call) {
      return (call->op == first.op || is_p2p(first.op)) && call->count == first.count &&
             call->type == first.type;
    };
    return calls->size() == (is_p2p(first.op) ? 2 : job.members(first.comm).size()) &&
           std::ranges::all_of(*calls, agrees);
  };
  for (bool progress = true; std::exchange(progress, false);) {
    for (int rank = 0; rank < job.ranks(); ++rank) {
      if (next[rank] == job.of(rank).size()) continue;
      Launch& launch = job.of(rank)[next[rank]];
      for (const Transfer& call : std::span(launch.transfers).subspan(awaited[rank].size())) {
        const Channel channel = channel_of(job, rank, call);
        Meeting& meeting = meetings[{channel, turns[{rank, channel}]++}];
        meeting.push_back(&call);
        awaited[rank].push_back(&meeting);
        progress = true;
      }
      if (!std::ranges::all_of(awaited[rank], is_complete)) continue;
      launch.finished = progress = true;
      awaited[rank].clear();
      ++next[rank];
    }
  }
}

Files as_recordings(const Recording& job, bool with_sites) {
  namespace format = scn::recording;
  constexpr std::uint64_t kSecond = 1'000'000'000;
  Files files;
  for (int rank = 0; rank < job.ranks(); ++rank) {
    format::Recording file{.header = {.magic = format::kMagic,
                                      .pid = 100 + rank,
                                      .launcher_rank = rank,
                                      .launcher_size = job.ranks()},
                           .streams = {{}}};
    std::map<int, std::uint16_t> handles;
    for (int comm = 0; comm < std::ssize(job.comms); ++comm) {
      if (job.local_rank(comm, rank) < 0) continue;
      handles[comm] = file.comms.size();
      file.comms.push_back({.id = comm + 1U,
                            .rank = job.local_rank(comm, rank),
                            .size = static_cast<int>(job.members(comm).size()),
                            .state = format::Comm::State::open,
                            .number = file.comms.size()});
    }
    std::map<std::tuple<std::uint16_t, format::CallCount::Kind, int>, std::uint64_t> totals;
    format::Stream& stream = file.streams[0];
    for (const Launch& launch : job.launches[rank]) {
      if (stream.reached == stream.issued) stream.reached += launch.finished ? 2 : 1;
      stream.issued += 2;
      for (const Transfer& call : launch.transfers) {
        format::Record record{.number = file.records.size(),
                              .time = kSecond,
                              .caller = with_sites ? call.site : 1,
                              .count = call.count,
                              .mark = stream.issued,
                              .peer = call.peer,
                              .comm = handles.at(call.comm),
                              .stream = 0,
                              .kind = static_cast<format::CallKind>(call.op),
                              .type = static_cast<std::uint8_t>(call.type),
                              .joined = &call != launch.transfers.data()};
        record.turn =
            totals[{record.comm, format::CallCount::kind_of(record), is_p2p(call.op) ? call.peer : 0}]++;
        file.records.push_back(record);
      }
    }
    for (const auto& [key, total] : totals)
      file.sequences.push_back({total, std::get<2>(key), std::get<0>(key), std::get<1>(key)});
    file.timings.resize(file.header.records_written = file.records.size());
    file.header.stamp = {.watcher = 1,
                         .progress = stream.reached,
                         .time = 100 * kSecond,
                         .quiet = 90 * kSecond,
                         .timeout = 60 * kSecond,
                         .ended = 1};
    files[strformat("{}.rec", rank)] = serialise(file);
  }
  return files;
}

}  // namespace scn::evidence
