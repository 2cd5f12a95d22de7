#pragma once

#include <map>
#include <mutex>

#include "runtime/worker/messages.hpp"
#include "runtime/worker/progress_table.hpp"

namespace scn {

/// Shows the supervisor how far the streams have got. It has two threads.
class Monitor {
 public:
  /// Copies marks to the table until the supervisor hangs up or dies, then ends the process. This is the one
  /// thread of a worker that calls neither CUDA nor NCCL, and so is never stuck with them.
  [[noreturn]] void run(int socket);
  /// Asks the devices which marks their streams have reached.
  [[noreturn]] void collect_marks();

  void attach(ProgressTable& table, const std::vector<RankDevice>& rank_devices);
  void follow(int rank, Device& device, const SharedWord* marks);
  void detach();

 private:
  bool mirror();

  std::mutex mutex_;
  ProgressTable* table_ = nullptr;
  std::map<int, const SharedWord*> marks_;
  std::vector<Device*> devices_;  ///< a worker keeps them until it ends
};

/// Leaves at once: destructors would wait for kernels that may never end.
[[noreturn]] void end_worker();

}  // namespace scn
