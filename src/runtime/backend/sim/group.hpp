#pragma once

#include "runtime/backend/sim/kernel.hpp"
#include "runtime/backend/sim/launcher.hpp"

namespace scn::sim {

/// The NCCL calls that a thread has made since its outermost group_start. A bare call is a group of one.
class Group {
 public:
  static Group& of_this_thread();

  void start() { ++depth_; }
  void end();
  /// Makes a call, which adds to the group. If it throws, the group's end throws too and drops everything.
  void call(const std::function<void()>& body);

  void add_transfer(const std::shared_ptr<Launcher>& launcher, const std::shared_ptr<Communicator>& comm,
                    const std::shared_ptr<Queue>& stream, Transfer transfer);
  /// Host work, such as an init. A group's host_work run side by side.
  void add_work(std::function<void()> work);
  /// The same, but nothing waits for it: `comm` is in progress until it ends.
  void add_background_work(const std::shared_ptr<Communicator>& comm, std::function<void()> work);

 private:
  struct CommWork {
    std::shared_ptr<Launcher> launcher;
    std::shared_ptr<Communicator> comm;
    std::vector<std::shared_ptr<Queue>> streams;
    std::vector<Transfer> transfers;
    std::shared_ptr<const Kernel> kernel;  ///< takes over the transfers at the end
  };
  struct Batch {
    std::vector<std::function<void()>> host_work;
    std::vector<CommWork> work;
    std::vector<std::shared_ptr<Communicator>> in_progress;

    void run();
    void run_in_background() &&;
  };

  int depth_ = 0;
  std::exception_ptr error_;
  Batch foreground_;
  Batch background_;
};

}  // namespace scn::sim
