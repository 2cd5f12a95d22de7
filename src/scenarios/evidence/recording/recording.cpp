#include "scenarios/evidence/recording/recording.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <set>
#include <span>

#include "scenarios/evidence/recording/heartbeat.hpp"
#include "scenarios/program/data_type.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/support/host.hpp"
#include "scenarios/support/input_error.hpp"
#include "scenarios/support/text.hpp"

namespace scn::recording {
namespace {

static_assert(std::endian::native == std::endian::little);

/// How many records are kept before the oldest unfinished one. They hold the partners of other ranks' calls,
/// and the earlier steps that show which rank left the common path.
constexpr std::size_t kContext = 2048;

void require(bool sound) {
  if (!sound) throw InputError("a recording that is cut or damaged");
}

/// An entry that takes `size` bytes of the file. Fields that the file lacks keep their defaults.
template <class Entry>
Entry read_entry(std::string_view bytes, std::size_t at, std::size_t size) {
  require(at + size <= bytes.size());
  Entry entry{};
  std::memcpy(static_cast<void*>(&entry), bytes.data() + at, std::min(size, sizeof entry));
#ifndef __SANITIZE_THREAD__  // it warns of a fence
  // The recorder may be writing. Arm could otherwise read an entry before the count that covers it.
  std::atomic_thread_fence(std::memory_order_acquire);
#endif
  return entry;
}

Header read_header(std::string_view bytes) {
  require(is_recording(bytes));
  auto header = read_entry<Header>(bytes, 0, kSizesOfVersion1.header);
  if (header.version > kVersion)
    throw InputError(
        strformat("a recording of version {}, which needs a newer nccl-scenarios", header.version));
  if (header.version == 1) {
    header.sizes = kSizesOfVersion1;
    header.comms_made = header.comms.count;
    return header;
  }
  const auto sizes = read_entry<Sizes>(bytes, offsetof(Header, sizes), sizeof(Sizes));
  require(header.version != 0 && sizes.header >= offsetof(Header, timings) && sizes.record >= sizeof(Record));
  return read_entry<Header>(bytes, 0, sizes.header);
}

template <class Entry>
std::vector<Entry> read_table(std::string_view bytes, Table table, std::size_t entry_size) {
  require(table.count < kNone && entry_size > 0 && table.offset + table.count * entry_size <= bytes.size());
  std::vector<Entry> entries(table.count);
  for (std::size_t index = 0; index < entries.size(); ++index)
    entries[index] = read_entry<Entry>(bytes, table.offset + index * entry_size, entry_size);
  return entries;
}

std::uint64_t progress_of(const Header& header, std::span<const Stream> streams) {
  std::uint64_t sum = header.nccl_calls;
  for (const Stream& stream : streams) sum += stream.reached;
  return sum;
}

template <class Entry>
bool refers_to(const std::vector<Entry>& table, std::uint16_t index) {
  return index == kNone || index < table.size();
}

bool is_sound_call(const Recording& file, const Record& call) {
  return call.kind <= CallKind::wait_signal && refers_to(file.comms, call.comm) &&
         refers_to(file.streams, call.stream) && refers_to(file.names, call.name) &&
         call.type <= static_cast<int>(DataType::float8e5m2) &&
         call.reduction <= static_cast<int>(Reduction::avg) && call.count <= limits::kElements;
}

bool is_sound_in_ring(const Recording& file, const Record& record) {
  if (!is_sound_call(file, record) || record.stream == kNone) return false;
  if (!is_marked(record.kind))
    return record.kind == CallKind::own_work || record.kind == CallKind::event_record ||
           record.kind == CallKind::stream_wait;
  if (record.comm == kNone) return false;
  const Comm& comm = file.comms[record.comm];
  return comm.rank >= 0 && record.peer >= 0 && record.peer < comm.size &&
         (!is_one_sided(record.kind) || record.peer != comm.rank);
}

void check_tables(Recording& file) {
  for (const Comm& comm : file.comms) {
    require(comm.state <= Comm::State::aborted && refers_to(file.comms, comm.parent) &&
            comm.size <= limits::kRanks && comm.rank < std::max(comm.size, 0));
  }
  for (const CallCount& sequence : file.sequences) require(sequence.comm < file.comms.size());
  // A thread writes its own entry with no lock, so a call that it was entering may be half there.
  for (Thread& thread : file.threads) {
    if (!is_sound_call(file, thread.call)) thread.call = {};
    if (!is_sound_call(file, thread.last_nccl)) thread.last_nccl = {};
  }
}

void read_ring(Recording& file, std::string_view bytes) {
  const Table ring = file.header.ring;
  std::uint64_t unfinished = 0;  // launches, each counted once for each of its streams
  for (const Stream& stream : file.streams)
    unfinished += stream.has_reached(stream.issued) ? 0 : (stream.issued - stream.reached + 1) / 2;
  std::set<std::pair<std::uint16_t, std::uint32_t>> found;
  std::size_t context = 0;
  const std::uint64_t end = file.header.records_written;
  for (std::uint64_t back = 1; back <= std::min<std::uint64_t>(end, ring.count) && context < kContext;
       ++back) {
    const std::size_t at = ring.offset + (end - back) % ring.count * file.header.sizes.record;
    if (at + sizeof(Record) > bytes.size()) break;
    const auto record = read_entry<Record>(bytes, at, sizeof(Record));
    if (record.number != end - back || !is_sound_in_ring(file, record)) break;
    const bool pending = is_marked(record.kind) && !file.has_finished(record);
    if (pending) found.emplace(record.stream, record.mark);
    context = pending || found.size() < unfinished ? 0 : context + 1;
    file.records.push_back(record);
  }
  // If the oldest record is a part of a launch, the rest of that launch may be gone.
  const bool partial = !file.records.empty() && is_marked(file.records.back().kind) &&
                       !file.has_finished(file.records.back()) && file.records.back().number != 0;
  file.lost_records = found.size() != unfinished || partial;
  std::ranges::reverse(file.records);
}

void read_timings(Recording& file, std::string_view bytes) {
  const Table table = file.header.timings;
  const std::size_t size = file.header.sizes.timing;
  for (const Record& record : file.records) {
    const std::size_t at = table.offset + record.number % file.header.ring.count * size;
    const bool present =
        is_marked(record.kind) && table.count == file.header.ring.count && at + size <= bytes.size();
    file.timings.push_back(present ? read_entry<Timing>(bytes, at, size) : Timing());
  }
}

/// Puts the communicators in the order in which they were made, so that each comes after its parent.
void sort_comms(Recording& file) {
  std::vector<std::uint16_t> order(file.comms.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::uint16_t index) { return file.comms[index].number; });
  std::ranges::stable_sort(file.comms, {}, &Comm::number);
  std::vector<std::uint16_t> moved_to(order.size());
  for (std::size_t index = 0; index < order.size(); ++index) moved_to[order[index]] = index;
  const auto follow = [&](std::uint16_t& index) { index = index == kNone ? kNone : moved_to[index]; };
  for (std::size_t index = 0; index < order.size(); ++index) {
    std::uint16_t& parent = file.comms[index].parent;
    follow(parent);
    require(parent == kNone || parent < index);
  }
  for (CallCount& sequence : file.sequences) follow(sequence.comm);
  for (Record& record : file.records) follow(record.comm);
  for (Thread& thread : file.threads) {
    follow(thread.call.comm);
    follow(thread.last_nccl.comm);
  }
}

}  // namespace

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

bool is_recording(std::string_view head) { return head.starts_with({kMagic.data(), kMagic.size()}); }

std::uint64_t progress_of(std::string_view bytes) {
  const Header header = read_header(bytes);
  return progress_of(header, read_table<Stream>(bytes, header.streams, header.sizes.stream));
}

Recording parse_recording(std::string file, std::string_view bytes) {
  const Header header = read_header(bytes);
  Recording recording{std::move(file),
                      header,
                      read_table<Comm>(bytes, header.comms, header.sizes.comm),
                      read_table<Stream>(bytes, header.streams, header.sizes.stream),
                      read_table<Thread>(bytes, header.threads, header.sizes.thread),
                      read_table<CallCount>(bytes, header.sequences, header.sizes.sequence),
                      read_table<Module>(bytes, header.modules, header.sizes.module),
                      read_table<Name>(bytes, header.names, header.sizes.name)};
  recording.gone = header.stamp.ended != 0;
  check_tables(recording);
  read_ring(recording, bytes);
  read_timings(recording, bytes);
  sort_comms(recording);
  recording.quiet_beside_heartbeat = find_heartbeat(recording).value_or(Heartbeat()).stuck_for;
  return recording;
}

std::string serialise(const Recording& recording) {
  Header header = recording.header;
  header.version = kVersion;
  header.sizes = kSizes;
  std::string bytes(sizeof header, '\0');
  const auto add = [&](const auto& entries) {
    const Table table{static_cast<std::uint32_t>(bytes.size()), static_cast<std::uint32_t>(entries.size())};
    bytes.append(reinterpret_cast<const char*>(entries.data()), std::span(entries).size_bytes());
    return table;
  };
  std::vector<Record> ring(recording.records.size());
  std::vector<Timing> timings(ring.size());
  for (std::size_t index = 0; index < ring.size(); ++index) {
    const std::size_t place = recording.records[index].number % ring.size();
    ring[place] = recording.records[index];
    timings[place] = recording.timings.at(index);
  }
  header.comms = add(recording.comms);
  header.streams = add(recording.streams);
  header.threads = add(recording.threads);
  header.sequences = add(recording.sequences);
  header.modules = add(recording.modules);
  header.names = add(recording.names);
  header.ring = add(ring);
  header.timings = add(timings);
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

}  // namespace scn::recording
