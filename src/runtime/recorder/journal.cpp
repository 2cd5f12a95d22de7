#include "runtime/recorder/journal.hpp"

#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <filesystem>
#include <string>

namespace scn::recorder {

/// About 2 MiB. NCCL needs /dev/shm too, and a container may have only 64 MB of it.
struct Journal::File {
  recording::Header header;
  std::array<recording::Comm, 2048> comms;
  std::array<recording::Stream, 1024> streams;
  std::array<recording::Thread, 512> threads;
  std::array<recording::Sequence, 32768> sequences;
  std::array<recording::Module, 128> modules;
  std::array<recording::Name, 1024> names;
  std::array<Record, 16384> ring;
};

namespace {

/// Stores a count so that another process that reads it also sees what it counts.
template <class Number>
void publish(Number& count, Number value) {
  std::atomic_ref(count).store(value, std::memory_order_release);
}

template <class Entry, std::size_t kSize>
std::uint16_t append(std::array<Entry, kSize>& entries, recording::Table& table, const Entry& entry,
                     const char* what) {
  if (table.count == kSize)
    throw std::runtime_error("the process has over " + std::to_string(kSize) + ' ' + what);
  entries[table.count] = entry;
  publish(table.count, table.count + 1);
  return static_cast<std::uint16_t>(table.count - 1);
}

/// The pages are allocated now, since a write to one that a full disk cannot give would kill the job.
void* map_new_file(const std::string& path, std::size_t bytes) {
  // Going over that limit would bring SIGXFSZ.
  if (rlimit limit{}; getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes)
    throw std::runtime_error("`ulimit -f` leaves no room for the recording");
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) throw std::system_error(errno, std::generic_category(), "cannot create " + path);
  int error = posix_fallocate(file, 0, static_cast<off_t>(bytes));
  void* const memory =
      error != 0 ? MAP_FAILED : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (error == 0 && memory == MAP_FAILED) error = errno;
  close(file);
  if (error == 0) return memory;
  unlink(path.c_str());
  throw std::system_error(error, std::generic_category(), "cannot write " + path);
}

void describe_process(recording::Header& header) {
  header.pid = getpid();
  gethostname(header.host.data(), header.host.size() - 1);
  // torchrun's come first, since srun may have started it.
  for (const auto& [rank, size] : {std::pair("RANK", "WORLD_SIZE"),
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_NTASKS"}}) {
    if (header.launcher_rank >= 0 || getenv(rank) == nullptr || getenv(size) == nullptr) continue;
    header.launcher_rank = static_cast<int>(std::strtol(getenv(rank), nullptr, 10));
    header.launcher_size = static_cast<int>(std::strtol(getenv(size), nullptr, 10));
  }
  std::string settings;
  for (const char* name : {"CUDA_LAUNCH_BLOCKING", "CUDA_MODULE_LOADING", "CUDA_DEVICE_MAX_CONNECTIONS",
                           "NCCL_LAUNCH_MODE", "NCCL_RUNTIME_CONNECT"}) {
    if (const char* const value = getenv(name)) settings += std::string(name) + '=' + value + '\n';
  }
  copy_text(header.environment, settings);
}

/// Its `end` is 0 if the address lies in no file, as that of generated code does.
recording::Module find_module(Word address) {
  recording::Module found{.start = address};
  const auto look = [](dl_phdr_info* object, std::size_t /*size*/, void* data) {
    auto& module = *static_cast<recording::Module*>(data);
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      const Word start = object->dlpi_addr + segment.p_vaddr;
      if (segment.p_type != PT_LOAD || module.start - start >= segment.p_memsz) continue;
      module = {.start = start, .end = start + segment.p_memsz, .base = object->dlpi_addr};
      copy_text(module.path, object->dlpi_name[0] == '\0' ? "/proc/self/exe" : object->dlpi_name);
      return 1;
    }
    return 0;
  };
  if (dl_iterate_phdr(look, &found) == 0) return {};
  std::error_code gone;
  if (const auto path = std::filesystem::canonical(found.path.data(), gone); !gone)
    copy_text(found.path, path.native());
  if (struct stat status{}; stat(found.path.data(), &status) == 0) found.modified = status.st_mtime;
  return found;
}

}  // namespace

std::uint64_t time_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return static_cast<std::uint64_t>(now.tv_sec) * 1'000'000'000U + now.tv_nsec;
}

std::uint64_t hash_of(std::uint64_t seed, const void* bytes, std::size_t size) {
  // FNV-1a, which gives the same on every node.
  std::uint64_t hash = seed * 0x9e3779b97f4a7c15U ^ 0xcbf29ce484222325U;
  for (const unsigned char byte : std::span(static_cast<const unsigned char*>(bytes), size))
    hash = (hash ^ byte) * 0x100000001b3U;
  return hash;
}

Journal::Journal(const char* folder)
    : Journal(folder, std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count()) {
}

// After an exec, the process has the same id and needs another file. So the name holds the time too.
Journal::Journal(const std::string& folder, std::uint64_t started)
    : file_(static_cast<File*>(map_new_file(
          folder + '/' + std::to_string(getpid()) + '-' + std::to_string(started) + recording::kExtension,
          sizeof(File)))),
      handles_(file_->comms) {
  recording::Header& header = file_->header;
  header = {.version = recording::kVersion,
            .started = started,
            .comms = {offsetof(File, comms)},
            .streams = {offsetof(File, streams)},
            .threads = {offsetof(File, threads)},
            .sequences = {offsetof(File, sequences)},
            .modules = {offsetof(File, modules)},
            .names = {offsetof(File, names)},
            .ring = {offsetof(File, ring), std::tuple_size_v<decltype(File::ring)>}};
  describe_process(header);
  std::atomic_thread_fence(std::memory_order_release);
  header.magic = recording::kMagic;
}

recording::Header& Journal::header() const { return file_->header; }
std::span<recording::Stream> Journal::streams() const { return file_->streams; }
recording::Comm& Journal::comm(std::uint16_t index) const { return file_->comms.at(index); }

recording::Thread& Journal::add_thread() {
  const std::lock_guard lock(mutex_);
  const recording::Thread fresh{.id = static_cast<int>(syscall(SYS_gettid))};
  // An ended thread's entry says where its rank was last, so it stays for as long as there is room.
  auto* const ended =
      std::ranges::find(file_->threads, recording::Thread::State::ended, &recording::Thread::state);
  if (header().threads.count == file_->threads.size() && ended != file_->threads.end()) return *ended = fresh;
  return file_->threads[append(file_->threads, header().threads, fresh, "threads that use CUDA")];
}

void Journal::note_module(Word address) {
  const auto is_known = [&] {
    const auto count = std::atomic_ref(header().modules.count).load(std::memory_order_acquire);
    return count == file_->modules.size() ||
           std::any_of(file_->modules.begin(), file_->modules.begin() + count,
                       [&](const recording::Module& module) {
                         return module.start <= address && address < module.end;
                       });
  };
  if (is_known()) return;
  const recording::Module module = find_module(address);
  const std::lock_guard lock(mutex_);
  if (module.end != 0 && !is_known()) append(file_->modules, header().modules, module, "libraries");
}

std::uint16_t Journal::add_comm(recording::Comm comm) {
  const std::lock_guard lock(mutex_);
  // With NCCL_COMM_ID, every communicator starts from the same id.
  const std::uint64_t earlier = ids_used_[{comm.id, comm.parent == kNone ? comm.rank : comm.parent}]++;
  comm.id = hash_of(comm.id, &earlier, sizeof earlier);
  if (comm.parent != kNone) comm.id += recording::inherited_from(file_->comms.at(comm.parent).id);
  ++header().nccl_calls;
  return append(file_->comms, header().comms, comm, "communicators");
}

std::uint64_t Journal::take_turn(std::uint16_t comm, recording::Sequence::Kind kind, int peer,
                                 std::uint64_t calls) {
  const auto [entry, added] = sequences_.try_emplace({comm, kind, peer});
  if (added) entry->second = append(file_->sequences, header().sequences, {0, peer, comm, kind}, "peers");
  std::uint64_t& total = file_->sequences[entry->second].total;
  return std::exchange(total, total + calls);
}

std::uint64_t Journal::count_split(std::uint16_t comm) {
  const std::lock_guard lock(mutex_);
  return take_turn(comm, recording::Sequence::Kind::split, 0, 1);
}

void Journal::write(Record& record) {
  record.number = header().records_written;
  file_->ring[record.number % file_->ring.size()] = record;
  publish(header().records_written, record.number + 1);
}

std::uint16_t Journal::settle_stream(StreamKey stream) {
  std::unique_lock lock(mutex_);
  if (streams_[stream].index == kNone) {
    lock.unlock();
    const bool blocking = waits_for_legacy_stream(stream);
    lock.lock();
    if (std::uint16_t& index = streams_[stream].index; index == kNone) {
      if (spare_streams_.empty())
        spare_streams_.push_back(append(file_->streams, header().streams, {}, "streams"));
      index = spare_streams_.back();
      spare_streams_.pop_back();
      file_->streams[index].legacy = stream.handle == kLegacyHandle ? 1 : 0;
      file_->streams[index].blocking = blocking ? 1 : 0;
    }
  }
  StreamState& state = streams_[stream];
  if (const std::uint64_t launches = state.own_work.launches.exchange(0); launches != 0) {
    Record work{.count = launches,
                .stream = state.index,
                .name = state.own_work.last_kernel.exchange(kNone),
                .kind = CallKind::own_work};
    write(work);
  }
  return state.index;
}

void Journal::forget_stream(StreamKey stream) {
  const std::lock_guard lock(mutex_);
  // The entry stays, for the next stream that CUDA gives this handle.
  StreamState& state = streams_[stream];
  state.own_work.launches = 0;
  state.own_work.last_kernel = kNone;
  const std::uint16_t index = std::exchange(state.index, kNone);
  if (index != kNone && file_->streams[index].has_reached(file_->streams[index].issued))
    spare_streams_.push_back(index);
}

std::uint16_t Journal::name_kernel(Word function) {
  std::unique_lock lock(mutex_);
  if (const auto known = names_.find(function); known != names_.end()) return known->second;
  if (header().names.count == file_->names.size()) return kNone;
  lock.unlock();
  recording::Name name{};
  if (const char* const text = kernel_name(function)) copy_text(name, text);
  lock.lock();
  if (header().names.count == file_->names.size()) return kNone;
  return names_[function] = append(file_->names, header().names, name, "kernels");
}

OwnWork& Journal::own_work_on(StreamKey stream) {
  const std::lock_guard lock(mutex_);
  return streams_[stream].own_work;
}

void Journal::add_ordering(Record record) {
  const std::lock_guard lock(mutex_);
  write(record);
}

std::vector<Mark> Journal::add_launch(Transfers& transfers, recording::Thread& thread) {
  using Kind = recording::Sequence::Kind;
  for (Transfer& transfer : transfers) transfer.record.stream = settle_stream(transfer.stream);
  std::vector<Mark> marks;
  const std::lock_guard lock(mutex_);
  thread.first_record = header().records_written;
  thread.records = static_cast<std::uint32_t>(transfers.size());
  for (auto& [record, key] : transfers) {
    recording::Stream& stream = file_->streams[record.stream];
    if (std::ranges::count(marks, key, &Mark::stream) == 0)
      marks.push_back({key, &stream.reached, stream.issued += 2});
    record.mark = stream.issued;
    const Kind kind = recording::Sequence::kind_of(record);
    record.turn = take_turn(record.comm, kind, kind == Kind::collective ? 0 : record.peer,
                            is_one_sided(record.kind) ? record.count : 1);
    write(record);
  }
  ++header().nccl_calls;
  return marks;
}

void Journal::add_to_capture(std::uint64_t capture, const Transfers& transfers) {
  const std::lock_guard lock(mutex_);
  captures_[capture].insert(captures_[capture].end(), transfers.begin(), transfers.end());
}

void Journal::end_capture(std::uint64_t capture, Word graph) {
  const std::lock_guard lock(mutex_);
  auto entry = captures_.extract(capture);
  if (!entry || graph == 0) return;
  // A graph may be filled by several captures.
  Transfers& transfers = graphs_[graph].transfers;
  if (transfers.empty()) ++header().unfollowed_graphs;
  transfers.insert(transfers.end(), entry.mapped().begin(), entry.mapped().end());
  for (const Transfer& transfer : entry.mapped()) ++comm(transfer.record.comm).captured;
  const auto elsewhere = [&](const Transfer& other) {
    return other.stream != transfers[0].stream && other.record.comm != transfers[0].record.comm;
  };
  const bool unordered = std::ranges::any_of(transfers, elsewhere);
  for (Transfer& transfer : transfers) {
    transfer.record.replayed = 1;
    transfer.record.unordered |= unordered ? 1 : 0;
  }
}

void Journal::instantiate(Word graph, Word executable) {
  const std::lock_guard lock(mutex_);
  erase_graph(executable);
  const auto found = graphs_.find(graph);
  if (found == graphs_.end()) return;
  if (!std::exchange(found->second.followed, true)) --header().unfollowed_graphs;
  graphs_[executable] = found->second;
  for (const Transfer& transfer : found->second.transfers) ++comm(transfer.record.comm).captured;
}

void Journal::forget_graph(Word graph) {
  const std::lock_guard lock(mutex_);
  erase_graph(graph);
}

void Journal::erase_graph(Word graph) {
  const auto entry = graphs_.extract(graph);
  if (!entry) return;
  for (const Transfer& transfer : entry.mapped().transfers) --comm(transfer.record.comm).captured;
}

Transfers Journal::transfers_of(Word executable) {
  const std::lock_guard lock(mutex_);
  const auto found = graphs_.find(executable);
  return found == graphs_.end() ? Transfers() : found->second.transfers;
}

}  // namespace scn::recorder
