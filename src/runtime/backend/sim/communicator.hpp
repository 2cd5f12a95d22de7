#pragma once

#include <exception>

#include "runtime/backend/sim/fabric.hpp"
#include "runtime/backend/sim/queue.hpp"

namespace scn::sim {

/// One rank's end of a communicator.
class Communicator {
 public:
  explicit Communicator(bool blocking) : blocking_(blocking) {}

  [[nodiscard]] bool blocking() const { return blocking_; }
  /// Waits for all ranks. Only then do the next three work.
  void join(const std::string& name, Membership membership);
  [[nodiscard]] int ranks() const { return membership_.ranks; }
  [[nodiscard]] int rank() const { return membership_.rank; }
  [[nodiscard]] const Fabric& fabric() const { return *fabric_; }

  /// Sleeps until a peer makes `done` true, or the communicator is aborted, which gives false.
  template <class Predicate>
  bool wait_until(Predicate done) const {
    fabric_->member(rank()).bell.wait_until([&] { return aborted_ || done(); });
    return !aborted_;
  }
  /// The same for a host call, which an abort makes fail.
  void wait_for_peers(const std::function<bool()>& done) const;
  void set_aborted(bool aborted);
  /// Makes the launches give up, and waits for them.
  void stop_work();
  /// Waits until every rank has registered as many windows.
  void meet_for_window(std::span<std::byte> window) const;
  /// Waits until every rank has made a one-sided call.
  void meet_for_signals() const;
  /// The name under which the next grown communicator meets. Each grow takes one.
  [[nodiscard]] std::string name_for_growth() const;

  /// These wait for the peers and join `child`, unless the colour is negative.
  void split(SplitChoice choice, Communicator& child) const;
  void shrink(std::span<const int> excluded, Communicator& child) const;

  /// A non-blocking call runs in the background between these two.
  void begin_job();
  void end_job(const std::exception_ptr& error);
  /// ncclCommGetAsyncError.
  bool poll();
  /// Refuses a call that follows a non-blocking one with no successful poll between, or follows finalize.
  void require_usable();
  void require_no_job();
  void mark_finalized();

  /// Launches run in the order of their calls, whatever their streams.
  Ticket last_launch();
  void set_last_launch(Ticket launch);
  /// Held by a graph that captured the communicator.
  static std::shared_ptr<void> hold_for_graph(const std::shared_ptr<Communicator>& comm);
  void wait_for_job();
  void wait_for_graphs_and_launches();

  /// Sends from registered buffers are not buffered.
  std::atomic<bool> registered = false;
  std::atomic<int> grows = 0;

 private:
  bool blocking_;
  Membership membership_;
  std::unique_ptr<Fabric> fabric_;
  std::atomic<bool> aborted_ = false;

  std::mutex mutex_;
  std::condition_variable changed_;
  int jobs_ = 0;
  int graphs_ = 0;
  bool unpolled_ = false;
  bool finalized_ = false;
  std::exception_ptr error_;
  Ticket last_launch_;
};

}  // namespace scn::sim
