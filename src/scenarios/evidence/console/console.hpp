#pragma once

#include <map>
#include <set>

#include "scenarios/blame/trace.hpp"
#include "scenarios/evidence/input/pattern.hpp"

// A job's console: what PyTorch and the launchers print when a job hangs or a rank fails.
namespace scn::evidence {

/// One message, or a watchdog's report of one call in a few lines.
struct ConsoleMessage {
  enum class Kind : std::uint8_t {
    timeout,      ///< a call timed out
    fingerprint,  ///< PyTorch compared the call with those of the other ranks, and refused it
    counters,     ///< only the counters of a group
    error,
  };
  Kind kind = Kind::counters;
  int rank = -1;  ///< in the job; -1 if the line does not say
  int rank_in_group = -1;
  std::string group;      ///< "0" is the default group; empty if the lines do not say
  std::string operation;  ///< "ALLREDUCE"; empty if the lines do not say
  // The numbers are -1 if the lines do not say. Sends and receives have sequence numbers of their own.
  std::int64_t sequence = -1;
  std::int64_t elements_in = -1;
  std::int64_t elements_out = -1;
  std::optional<std::int64_t> enqueued;
  std::int64_t completed = -1;
  std::int64_t timeout = -1;       ///< in seconds
  std::int64_t time = 0;           ///< the latest timestamp in its file, in seconds; 0 before the first
  int attempt = 0;                 ///< how often the launcher had started the job again in its file
  bool stands_for_others = false;  ///< Ray has left out similar lines of other ranks
  std::string place;
  Clue clue;  ///< for an error
};

/// Streams the lines of consoles, and keeps the messages.
class ConsoleReader {
 public:
  /// Whether the line holds a message.
  bool take(const TextLine& line);
  /// A Trace for each run. `ranks` is the size of the job if other evidence tells it, and otherwise 0.
  std::vector<Trace> traces(int ranks) &&;

 private:
  void take_part(std::string_view text, ConsoleMessage message);
  bool take_watchdog(std::string_view text, ConsoleMessage message);
  void take_error(std::string_view text, ConsoleMessage message);
  void take_frame(std::string_view text);
  ConsoleMessage& keep(ConsoleMessage message);

  /// What the earlier lines of the present file have told.
  struct File {
    std::string name;
    std::int64_t time = 0;
    int attempt = 0;
    std::size_t first_of_attempt = 0;         ///< an index into `messages_`, as are the next two
    std::map<int, std::size_t> last_timeout;  ///< by rank
    std::optional<std::size_t> awaits_frame;  ///< the timeout whose stack trace is being printed
    std::set<int> raised_in_collective;  ///< the ranks whose traceback has so far ended in torch.distributed
    int root_cause = -1;                 ///< the rank that torchrun's summary is about
    bool in_root_cause = false;
    bool counted = false;
  };
  File file_;
  std::size_t files_ = 0;
  std::vector<ConsoleMessage> messages_;
};

/// The Trace of one run's messages, which are in the order of time.
Trace trace_from_console(std::vector<ConsoleMessage> messages, int ranks, std::size_t files);

}  // namespace scn::evidence
