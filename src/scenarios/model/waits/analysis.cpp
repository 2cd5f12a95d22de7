#include "scenarios/model/waits/analysis.hpp"

namespace scn {

Analysis::Analysis(const Program& the_program, const Deployment& the_deployment, GroupOrder order)
    : program(the_program),
      deployment(the_deployment),
      group_order(order),
      launches_in_turn(deployment.layout == Layout::single_thread &&
                       program.sets("CUDA_LAUNCH_BLOCKING", "1")),
      graph(the_program),
      launches_(graph.steps(), kNoNode) {
  add_rank_waits(*this);
  add_pair_waits(*this);
  add_closing_waits(*this);
  find_misuse(*this);
  find_different_settings(*this);
  find_crossed_sharing(*this);
  find_stale_reads(*this);
  find_early_deregistrations(*this);
  find_spoilt_captures(*this);
}

Node Analysis::released(Call call) const {
  const auto found = joined_ends.find(call);
  return found == joined_ends.end() ? graph.finished(call) : found->second;
}

int Analysis::process_of(int rank) const {
  if (!deployment.process_of.empty()) return deployment.process_of[rank];
  return deployment.layout == Layout::processes ? rank : 0;
}

bool Analysis::share_gpu(int rank, int other) const {
  const auto& devices = deployment.device_of;
  return rank != other && !devices.empty() && process_of(rank) == process_of(other) &&
         devices[rank] == devices[other];
}

}  // namespace scn
