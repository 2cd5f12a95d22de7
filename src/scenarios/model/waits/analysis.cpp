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
  find_mixed_graphs(*this);
  find_spoilt_captures(*this);
}

Node Analysis::released(Call call) const {
  const auto found = joined_ends.find(call);
  return found == joined_ends.end() ? graph.finished(call) : found->second;
}

}  // namespace scn
