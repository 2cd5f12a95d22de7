#pragma once

#include "runtime/backend/sim/communicator.hpp"
#include "runtime/backend/sim/machine.hpp"

namespace scn::sim {

struct Launch {
  std::function<void()> run;
  std::shared_ptr<Communicator> comm;  ///< if it is an NCCL kernel
  bool takes_room = true;              ///< in the launch queue; a progress mark does not
};

struct Graph {
  std::vector<Launch> nodes;
  std::vector<std::shared_ptr<void>> comm_holds;
  Ticket last_launch;
  bool invalidated = false;
};

/// Puts one rank's kernels on their streams in the order that NCCL and CUDA impose, or into the graph that
/// the stream is capturing. Captures are in thread-local mode.
class Launcher {
 public:
  Launcher(std::shared_ptr<Machine> machine, int rank, int gpu)
      : machine_(std::move(machine)), rank_(rank), gpu_(gpu) {}

  [[nodiscard]] const std::shared_ptr<Machine>& machine() const { return machine_; }
  [[nodiscard]] CallSite site(std::string_view call = {}) const { return {call, rank_, gpu_}; }

  /// The kernel waits for all the streams, and holds them all back.
  void launch(Launch kernel, const std::vector<std::shared_ptr<Queue>>& streams);
  void launch(Graph& graph, Queue& stream);
  /// For work that is not a kernel, which sim cannot capture.
  Ticket enqueue(Queue& stream, Work work);

  void begin_capture(const Queue& stream);
  std::shared_ptr<Graph> end_capture(const Queue& stream);
  /// These refuse the call, and spoil the capture, if the stream or the calling thread is capturing.
  void forbid_capture(const Queue& stream, std::string_view call);
  static void forbid_capture_on_thread(std::string_view call);

 private:
  std::shared_ptr<Graph> capture_of(const Queue& stream);
  Ticket submit(const Launch& kernel, Queue& stream, std::vector<Ticket> after);

  std::shared_ptr<Machine> machine_;
  int rank_;
  int gpu_;
  std::mutex mutex_;
  std::map<const Queue*, std::shared_ptr<Graph>> captures_;
  Ticket last_nccl_kernel_;
};

}  // namespace scn::sim
