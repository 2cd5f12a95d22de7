#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "scenarios/program/program.hpp"

namespace scn::sim {

class Queue;

/// A point in a queue. The default one has always been passed.
struct Ticket {
  std::shared_ptr<Queue> queue;
  std::uint64_t number = 0;

  void wait() const;
};

struct Work {
  std::function<void()> run;  ///< may be empty
  std::vector<Ticket> after;
  bool takes_room = false;  ///< counts towards a full launch queue
};

/// A stream: work runs in order on a thread that starts with the first push. Like a GPU, that thread is never
/// joined, since its work may never end; it owns what it uses.
class Queue : public std::enable_shared_from_this<Queue> {
 public:
  explicit Queue(StreamKind kind) : kind_(kind) {}

  [[nodiscard]] StreamKind kind() const { return kind_; }
  Ticket push(Work work);
  /// The end of all work so far.
  Ticket tail();
  void wait_for(std::uint64_t number);
  void wait_for_room();
  /// Lets the thread end when the work is done.
  void close();

 private:
  void serve();

  StreamKind kind_;
  std::mutex mutex_;
  std::condition_variable work_arrived_;
  std::condition_variable work_done_;
  std::deque<Work> pending_;
  std::uint64_t pushed_ = 0;
  std::uint64_t done_ = 0;
  std::size_t room_taken_ = 0;
  bool serving_ = false;
  bool closed_ = false;
};

}  // namespace scn::sim
