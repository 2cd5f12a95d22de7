#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "runtime/recorder/driver.hpp"
#include "runtime/recorder/handles.hpp"

namespace scn::recorder {

using recording::kNone;
using recording::Record;

/// A transfer or one-sided call that has not been launched yet: it is in an open group, or in a graph.
struct Transfer {
  Record record;
  StreamKey stream;
};
using Transfers = std::vector<Transfer>;

/// A mark that is due on a stream.
struct Mark {
  StreamKey stream;
  std::uint32_t* address;
  std::uint32_t value;
};

/// The job's kernels and other work on a stream, since the stream's last record. Launches are so frequent
/// that they are counted with no lock.
struct OwnWork {
  std::atomic<std::uint64_t> launches = 0;
  std::atomic<std::uint16_t> last_kernel = kNone;
};

/// The process's file, and the indexes into it. Any thread may call any method. Each method locks for as long
/// as it edits memory, and never across a call to NCCL or CUDA. It throws if a table is full.
class Journal {
 public:
  /// Makes the file in the folder. Throws if it cannot.
  explicit Journal(const char* folder);

  [[nodiscard]] recording::Header& header() const;
  /// The entries that the GPU writes to.
  [[nodiscard]] std::span<recording::Stream> streams() const;
  [[nodiscard]] recording::Comm& comm(std::uint16_t index) const;

  /// An entry for the calling thread, which only that thread writes to.
  recording::Thread& add_thread();
  /// Lets a reader tell which file the address belongs to.
  void note_module(Word address);

  /// `comm.id` is made unique among those that the same rank has had, and gets its share of the parent's.
  std::uint16_t add_comm(recording::Comm comm);
  Handles& handles() { return handles_; }
  /// Counts a split of the communicator, and returns how many came before.
  std::uint64_t count_split(std::uint16_t comm);

  /// The stream's index, with the work that the program has queued there written to the ring.
  std::uint16_t settle_stream(StreamKey stream);
  void forget_stream(StreamKey stream);
  /// The index of the kernel's name; kNone if the table is full.
  std::uint16_t name_kernel(Word function);
  /// The reference stays valid, even after forget_stream().
  OwnWork& own_work_on(StreamKey stream);
  /// Writes a call that orders streams to the ring.
  void add_ordering(Record record);
  /// Gives the transfers their turns, and writes them to the ring as what `thread` is launching. Returns the
  /// mark that is due after the launch on each of their streams.
  std::vector<Mark> add_launch(Transfers& transfers, recording::Thread& thread);

  /// A graph's transfers pass from its capture to the graph, and then to each executable graph made of it.
  void add_to_capture(std::uint64_t capture, const Transfers& transfers);
  void end_capture(std::uint64_t capture, Word graph);
  void instantiate(Word graph, Word executable);
  void forget_graph(Word graph);
  Transfers transfers_of(Word executable);

 private:
  struct File;
  struct StreamState {
    std::uint16_t index = kNone;
    OwnWork own_work;
  };
  struct Graph {
    Transfers transfers;
    bool followed = false;
  };

  Journal(const std::string& folder, std::uint64_t started);
  void write(Record& record);
  void erase_graph(Word graph);
  std::uint64_t take_turn(std::uint16_t comm, recording::Sequence::Kind kind, int peer, std::uint64_t calls);

  File* file_;
  Handles handles_;
  std::mutex mutex_;
  std::map<std::pair<std::uint64_t, int>, std::uint64_t> ids_used_;
  std::map<std::tuple<std::uint16_t, recording::Sequence::Kind, int>, std::uint16_t> sequences_;
  std::map<StreamKey, StreamState> streams_;
  std::vector<std::uint16_t> spare_streams_;
  std::map<Word, std::uint16_t> names_;
  std::map<std::uint64_t, Transfers> captures_;
  std::map<Word, Graph> graphs_;
};

/// Ends all recording in this process, and says so once. The job goes on.
void stop_recording(const char* reason) noexcept;

std::uint64_t time_now();
std::uint64_t hash_of(std::uint64_t seed, const void* bytes, std::size_t size);

/// Copies as much as fits, and ends it with a zero.
template <std::size_t kSize>
void copy_text(std::array<char, kSize>& field, std::string_view text) {
  field[text.copy(field.data(), kSize - 1)] = '\0';
}

}  // namespace scn::recorder
