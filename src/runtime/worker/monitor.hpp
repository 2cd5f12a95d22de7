#pragma once

#include <map>
#include <mutex>

#include "runtime/worker/messages.hpp"
#include "runtime/worker/progress_table.hpp"

namespace scn {

/// The one thread of a worker that calls neither CUDA nor NCCL, and so is never stuck with them.
class Monitor {
 public:
  /// Copies marks to the table until the supervisor hangs up or dies, then ends the process.
  [[noreturn]] void run(int socket);

  void attach(ProgressTable& table, const std::vector<RankDevice>& rank_devices);
  void follow(int rank, const SharedWord* marks);
  void detach();

 private:
  bool mirror();

  std::mutex mutex_;
  ProgressTable* table_ = nullptr;
  std::map<int, const SharedWord*> marks_;
};

/// Leaves at once: destructors would wait for kernels that may never end.
[[noreturn]] void end_worker();

}  // namespace scn
