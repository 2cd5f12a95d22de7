#include <algorithm>

#include "scenarios/model/waits/analysis.hpp"

namespace scn {
namespace {

/// A call, and the stretch in which it may be under way.
/// Barriers and the steps of its own rank bound that stretch.
struct Window {
  Call call;
  std::size_t first_barrier;
  std::size_t last_barrier;
  StepIndex last_step;
};

struct Windows {
  std::vector<Window> captures;
  std::vector<Window> syncs;  ///< of the whole GPU
};

void add_windows(const Program& program, int rank, Windows& windows) {
  const auto& steps = program.steps_of(rank);
  const auto is_barrier = [](const Step& step) { return meets_all_ranks(step); };
  std::size_t barriers = 0;
  for (auto step = steps.begin(); step != steps.end(); ++step) {
    barriers += is_barrier(*step) ? 1 : 0;
    if (step->op != Op::capture_begin && step->op != Op::device_sync) continue;
    // A helper's call may come at any time until its join.
    const auto last = std::find_if(step, steps.end() - 1, [&](const Step& later) {
      if (step->thread != kMainThread) return later.op == Op::thread_join && later.object == step->thread;
      return step->op == Op::device_sync || later.op == Op::capture_end;
    });
    (step->op == Op::device_sync ? windows.syncs : windows.captures)
        .push_back({{rank, static_cast<StepIndex>(step - steps.begin())},
                    barriers,
                    barriers + static_cast<std::size_t>(std::count_if(step, last, is_barrier)),
                    static_cast<StepIndex>(last - steps.begin())});
  }
}

bool overlap(const Analysis& analysis, const Window& one, const Window& other) {
  if (one.call.rank != other.call.rank) {
    return one.first_barrier <= other.last_barrier && other.first_barrier <= one.last_barrier;
  }
  return analysis.step(one.call).thread != analysis.step(other.call).thread &&
         one.call.step <= other.last_step && other.call.step <= one.last_step;
}

}  // namespace

void find_spoilt_captures(Analysis& analysis) {
  const Program& program = analysis.program;
  const auto& devices = analysis.deployment.device_of;
  if (devices.empty() && program.threads.size() == 1) return;
  std::map<std::pair<int, int>, Windows> contexts;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    const int device = devices.empty() ? rank : devices[rank];
    add_windows(program, rank, contexts[{analysis.process_of(rank), device}]);
  }
  for (const auto& [context, windows] : contexts) {
    for (const Window& sync : windows.syncs) {
      const auto capture = std::ranges::find_if(
          windows.captures, [&](const Window& other) { return overlap(analysis, sync, other); });
      if (capture != windows.captures.end())
        return analysis.findings.push_back({Rule::beside_capture, {sync.call, capture->call}});
    }
  }
}

}  // namespace scn
