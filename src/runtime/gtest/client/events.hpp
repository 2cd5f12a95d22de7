#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <fstream>
#include <string>
#include <tuple>
#include <vector>

// An NCCL_TEST takes three processes, which talk through one file of events:
//
//   parent.cpp   The test program. It starts the host, and then gives the events to GoogleTest.
//   ../host/     `nccl-scenarios gtest-host`. It runs the child under the recorder, and ends a hang.
//   child.cpp    The test program again, with a thread for each rank.
//
// This folder is installed as source and compiled in the user's project, against that project's GoogleTest,
// CUDA and NCCL. So it depends on nothing else of ours.
namespace nccl_scenarios::detail {

/// Holds the path of the file, in the child alone.
inline constexpr const char* kEventsVariable = "NCCL_SCENARIOS_TEST_EVENTS";

struct Event {
  enum class Kind : char {
    // From the child.
    started = 't',   ///< `main` has got to the test; the message is the time, as recordings give it
    begun = 'b',     ///< every rank is set up
    returned = 'r',  ///< the rank has left the body
    drained = 'd',   ///< and its stream has ended
    stranded = 's',  ///< a rank is in a barrier that this one has left the body without
    crashed = 'c',
    finished = 'f',
    // From the child or the host.
    failure = 'F',
    skip = 'S',
    // From the host.
    hang = 'H',
  };
  static constexpr int kNoRank = -1;

  Kind kind;
  std::string message = {};
  int rank = kNoRank;
  std::string file = {};  ///< empty for the test's own place
  int line = 0;

  /// Any bytes may follow the first line, which gives their lengths.
  [[nodiscard]] std::string encoded() const {
    std::string text(1, static_cast<char>(kind));
    for (const int number : {rank, line, static_cast<int>(file.size()), static_cast<int>(message.size())})
      text += ' ' + std::to_string(number);
    return text + '\n' + file + message;
  }
};

/// One write, so that the events of several threads and processes do not mix. A signal handler may call it.
inline void append(const std::string& path, const std::string& encoded) {
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  std::ignore = write(file, encoded.data(), encoded.size());
  close(file);
}

inline std::vector<Event> read_events(const std::string& path) {
  std::vector<Event> events;
  std::ifstream in(path, std::ios::binary);
  Event event{};
  std::size_t file_bytes = 0;
  std::size_t message_bytes = 0;
  for (char kind = 0; in >> kind >> event.rank >> event.line >> file_bytes >> message_bytes;) {
    event.kind = Event::Kind{kind};
    event.file.resize(file_bytes);
    event.message.resize(message_bytes);
    in.ignore().read(event.file.data(), static_cast<std::streamsize>(file_bytes));
    if (in.read(event.message.data(), static_cast<std::streamsize>(message_bytes))) events.push_back(event);
  }
  return events;
}

}  // namespace nccl_scenarios::detail
