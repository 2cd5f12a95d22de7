#pragma once

#include <list>
#include <set>

#include "runtime/supervisor/orders.hpp"
#include "runtime/supervisor/runner.hpp"
#include "runtime/supervisor/worker_process.hpp"

namespace scn {

/// The worker processes of one supervisor: those at work, those started ahead of need, and those on their
/// way out. It carries out orders and reports what it sees; it decides nothing.
class Site {
 public:
  explicit Site(const RunOptions& options);
  ~Site();

  /// Asks a short-lived worker what the stack is.
  Introduction introduce();
  /// Returns within a few milliseconds.
  Sighting carry_out(const Order& order);
  [[nodiscard]] std::vector<int> pids() const;

 private:
  /// Workers that share a board.
  struct Crew {
    Descriptor board;
    CrewSpec spec;
    std::map<int, std::unique_ptr<WorkerProcess>> workers;

    void enlist(const CrewSpec& wanted);
    [[nodiscard]] bool ready() const;
    [[nodiscard]] bool failed() const;
  };

  [[nodiscard]] CrewSpec localised(CrewSpec crew) const;
  void start(const Order& order);
  void begin_when_undisturbed();
  void start_standbys();
  void relay(const Order& order);
  void wait_for_news() const;
  void tend();
  void observe(Sighting& sighting);
  void hear(WorkerProcess& worker, const std::vector<Seat>& seats, Sighting& sighting);
  void retire(Crew& crew);
  [[nodiscard]] std::string alarm() const;

  const RunOptions& options_;
  std::string host_;
  Crew crew_;
  std::list<Crew> standbys_;
  std::vector<CrewSpec> standbys_to_start_;
  std::list<std::unique_ptr<WorkerProcess>> dying_;

  std::optional<Order> job_;
  Clock::time_point ordered_;
  std::optional<Board> board_;  ///< once the job has begun
  std::set<CommId> known_ids_;
};

/// How long NCCL and CUDA may take to start or connect, without any sign of progress.
Duration start_up_limit(const RunOptions& options);

/// The GPUs that sim is asked for.
int sim_gpus(const RunOptions& options);

}  // namespace scn
