#include "runtime/supervisor/outcome/obstacles.hpp"

#include <algorithm>

#include "runtime/backend/traits.hpp"

namespace scn {
namespace {

struct Sign {
  std::string_view words;  ///< in lower case
  Obstacle obstacle;
  Status status;
  std::string_view reason;
};

constexpr auto kSigns = std::to_array<Sign>({
    {"mismatch enforced", Obstacle::enforced_setting, Status::skip,
     "NCCL's network plugin enforces another value of a variable that is set"},
    {kSignOfNoSharedMemory, Obstacle::shared_memory, Status::skip, "/dev/shm is too small"},
    {"failed to extend /dev/shm", Obstacle::shared_memory, Status::skip, "/dev/shm is too small"},
    {kSignOfTooManyFiles, Obstacle::open_files, Status::fail, "the limit on open files is too low"},
    {"check the imex channel configuration", Obstacle::imex_channel, Status::fail,
     "NVLink spans several nodes here, and the run has no IMEX channel"},
});

}  // namespace

void excuse_environment(Result& result, const Stack& stack, bool has_peer_processes,
                        std::string_view more_log) {
  if (result.status != Status::fail || result.outcome == Outcome::wrong_data) return;
  const std::string text = lowercase(log_and_messages(result) + '\n' + std::string(more_log));
  std::vector<Sign> signs(kSigns.begin(), kSigns.end());
  if (has_peer_processes) {
    signs.push_back({"invalid device ordinal", Obstacle::hidden_gpus, Status::fail,
                     "the launcher hides a peer's GPU from a process"});
  }
  // In the default compute mode, these words mean a GPU that is broken.
  if (const std::string_view words = traits_of(stack.backend).gpu_taken;
      !words.empty() && !std::ranges::all_of(stack.gpus, &Gpu::admits_any_process))
    signs.push_back({words, Obstacle::gpu_in_use, Status::fail, "another process has the GPU to itself"});
  const auto sign = std::ranges::find_if(signs, [&](const Sign& one) { return contains(text, one.words); });
  if (sign == signs.end()) return;
  result.obstacle = sign->obstacle;
  result.reason = sign->reason;
  if (sign->status == Status::skip) turn_into_skip(result);
}

}  // namespace scn
