// The words for hangs of a scenario's run that the model cannot speak of.
#include "scenarios/blame/words/words.hpp"

namespace scn {

Words words_for_phase(Phase phase, const std::vector<int>& late) {
  const std::string_view work = phase == Phase::set_up   ? "opening the GPU and filling buffers"
                                : phase == Phase::init   ? "creating and connecting communicators"
                                : phase == Phase::verify ? "checking the results"
                                                         : "freeing what the steps used";
  return {
      {strformat("The tool's own calls for {} did not return{}. The scenario is not the cause.", work,
                 late.empty() ? "" : " on " + name_ranks(late))},
      {phase == Phase::init
           ? "Run with NCCL_DEBUG=INFO, and check NCCL_SOCKET_IFNAME, the firewall and P2P between the GPUs."
           : "Check the driver and the GPUs, and look for their errors in the kernel's log."}};
}

Words words_for_frozen_worker(const std::vector<int>& frozen) {
  return {{strformat("The worker process of {} is not running: even its thread that makes no NCCL or CUDA "
                     "call is silent.",
                     name_ranks(frozen))},
          {"Look for what stopped it: a signal, a debugger, a frozen cgroup or a host out of memory."}};
}

Words words_for_own_ranks(const Prediction& prediction) {
  const std::string answer = "This process sees only its own ranks, so it names no culprit.";
  if (prediction.verdict == Verdict::ok)
    return {{answer}, {"Compare with the other processes' reports, or use nccl-scenarios-mpi."}};
  return {{answer, strformat("The rules predict {}:", name_of(prediction.verdict)),
           prediction.diagnosis.explanation},
          {prediction.diagnosis.fix}};
}

Words words_for_obstacle(const ScenarioRun& run, const SharingObstacle& obstacle) {
  Words words{{"The ranks may be in each other's way on the GPU that they share, so this hang does not show "
               "a fault."},
              {std::string(info_of(Rule::sharing_sync).fix)}};
  switch (obstacle.kind) {
    case SharingObstacle::Kind::overload:
      words.lines.emplace_back(run.overload);
      words.advice = {
          strformat("Use fewer ranks to a GPU, and leave NCCL_MAX_CTAS and {} unset.", kQueuesVariable)};
      break;
    case SharingObstacle::Kind::launch_blocking:
      words.lines.emplace_back(
          "With CUDA_LAUNCH_BLOCKING=1, a launch may wait for every kernel of its context.");
      break;
    case SharingObstacle::Kind::graph_of_several_calls:
      words.lines.emplace_back(
          "The first launch of a graph with several NCCL calls may wait for every kernel of its context.");
      break;
    case SharingObstacle::Kind::copies_in_one_queue:
      words.lines.push_back(
          strformat("Rank {}'s copy (line {}) may be in one hardware queue with a copy of rank {}'s, which "
                    "waits for line {}.",
                    obstacle.copy->rank, obstacle.copy->line, obstacle.ahead->rank, obstacle.ahead->line));
      break;
  }
  return words;
}

}  // namespace scn
