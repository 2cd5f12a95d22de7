#include "runtime/supervisor/placement/placement.hpp"

#include <unistd.h>

#include "runtime/worker/lock_step.hpp"
#include "runtime/worker/payload/payload.hpp"
#include "scenarios/program/warm_up.hpp"

namespace scn {
namespace {

Skip too_large(Obstacle obstacle, std::uint64_t needed, std::uint64_t limit, std::string_view limit_name) {
  return {obstacle, strformat("needs {} of memory, and {} is {}", format_bytes(needed), limit_name,
                              format_bytes(limit))};
}

Skip lack_of_memory(const Case& the_case, const Program& program, const Placement& placement,
                    const RunOptions& options, const std::vector<PoolInfo>& pools) {
  const Payload payload(program, 0);
  const auto warm_ups = plan_warm_ups(program);
  std::map<int, std::uint64_t> by_gpu;
  std::uint64_t total = 0;
  std::uint64_t on_this_host = 0;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    const RankPlacement& place = placement.ranks[rank];
    const MemoryNeed need = payload.need(rank);
    const auto device =
        std::max(need.device + 2 * scratch_bytes(program, warm_ups, rank), the_case.needs.memory);
    total += device + need.pinned + need.pageable;
    if (place.pool == RankPlacement::kElsewhere) continue;
    const Stack& stack = pools[place.pool].stack;
    if (stack.hostname == pools.front().stack.hostname) {
      on_this_host += need.pinned + need.pageable + (options.backend == BackendKind::sim ? device : 0);
    }
    const Gpu& gpu = stack.gpus[std::min<std::size_t>(place.gpu, stack.gpus.size() - 1)];
    const std::uint64_t room = (gpu.free_memory != 0 ? gpu.free_memory : gpu.memory) / 10 * 9;
    if (const auto used = by_gpu[place.physical] += device; used > room) {
      return too_large(Obstacle::memory, used, room, strformat("the room on GPU {}", place.gpu));
    }
  }
  if (options.max_memory != 0 && total > options.max_memory)
    return too_large(Obstacle::limit, total, options.max_memory, "--max-memory");
  const auto half_of_ram = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2);
  return on_this_host > half_of_ram
             ? too_large(Obstacle::memory, on_this_host, half_of_ram, "half of the host's")
             : Skip();
}

std::string lack_of_float8(const Program& program, const Placement& placement,
                           const std::vector<PoolInfo>& pools) {
  constexpr int kHopper = 90;
  const auto reduces_float8 = [](const Step& step) {
    const bool reduces = step.op == Op::all_reduce || step.op == Op::reduce || step.op == Op::reduce_scatter;
    return reduces && step.type >= DataType::float8e4m3;
  };
  for (const RankPlacement& place : placement.ranks) {
    if (place.pool == RankPlacement::kElsewhere) continue;
    const std::vector<Gpu>& gpus = pools[place.pool].stack.gpus;
    const int found = gpus[std::min<std::size_t>(place.gpu, gpus.size() - 1)].compute_capability;
    if (found == 0 || found >= kHopper) continue;
    if (!program.any_step(reduces_float8)) break;
    return strformat("reducing 8-bit floats needs compute capability 9.0, and GPU {} has {}.{}", place.gpu,
                     found / 10, found % 10);
  }
  return {};
}

}  // namespace

std::string unmet_requirement(const Case& the_case, const Placement& placement, const RunOptions& options) {
  const Requirements& needs = the_case.needs;
  const Deployment& deployment = placement.deployment;
  const bool one_process = *std::ranges::max_element(deployment.process_of) == 0;
  if (needs.hardware && options.backend == BackendKind::sim) return "needs a real GPU, not sim";
  if (needs.separate_gpus && placement.shares_gpus) return "needs a GPU per rank";
  using Sharing = BackendTraits::Sharing;
  const BackendTraits& traits = traits_of(options.backend);
  const bool too_old_to_share =
      traits.sharing == Sharing::by_settings && deployment.nccl_version < kNcclSharesGpus;
  if (placement.shares_gpus && (traits.sharing == Sharing::never || too_old_to_share))
    return strformat("needs a GPU per rank, which ranks of this {} cannot share", traits.library);
  if (needs.shared_gpu && !placement.shares_gpus) return "needs ranks that share a GPU (try --devices 0)";
  if (!one_process && (deployment.layout == Layout::single_thread || the_case.layout == Layout::threads)) {
    return strformat("its layout, {}, needs all ranks in one process", name_of(deployment.layout));
  }
  if (deployment.layout == Layout::single_thread && placement.shares_gpus &&
      deployment.nccl_version < kNcclSharesGpus) {
    return "one thread can drive ranks that share a GPU only from NCCL 2.30";
  }
  return too_old(needs.nccl, deployment.nccl_version);
}

Skip unfit_program(const Case& the_case, const Program& program, const Placement& placement,
                   const RunOptions& options, const std::vector<PoolInfo>& pools) {
  std::string reason = traits_of(options.backend).lacks(program, placement.deployment.nccl_version);
  if (reason.empty()) reason = lack_of_float8(program, placement, pools);
  if (reason.empty() && placement.deployment.layout == Layout::single_thread)
    reason = plan_lock_step(program).obstacle;
  return reason.empty() ? lack_of_memory(the_case, program, placement, options, pools)
                        : Skip{Obstacle::unsupported, reason};
}

void require_joinable(const Case& the_case, const Program& program, const RunOptions& options) {
  if (const BackendTraits& traits = traits_of(options.backend); !traits.joins_by_comm_id)
    throw InputError(strformat("{} has nothing like NCCL_COMM_ID; use nccl-scenarios-mpi", traits.library));
  if (program.ranks() != options.ranks) {
    throw InputError(strformat("{} cannot run with --world-size {}; the nearest it takes is {}",
                               the_case.name(), options.ranks, program.ranks()));
  }
  for (const auto& steps : program.steps) {
    const auto barrier = std::ranges::find_if(steps, [](const Step& step) { return step.op == Op::barrier; });
    if (barrier == steps.end()) continue;
    program.source->fail({barrier->line, 0},
                         "processes that join by NCCL_COMM_ID have no host barrier; use nccl-scenarios-mpi");
  }
  if (program.comms[kWorld].scalable_ids() != 0)
    throw InputError(strformat("{}: NCCL_COMM_ID gives one id, so scalable=yes needs nccl-scenarios-mpi",
                               the_case.name()));
  for (std::size_t id = kWorld + 1; id < program.comms.size(); ++id) {
    const Comm& comm = program.comms[id];
    if (comm.origin == Comm::Origin::split || comm.origin == Comm::Origin::shrink) continue;
    throw InputError(
        strformat("{}: NCCL_COMM_ID names only world, not '{}'; use comm_split or nccl-scenarios-mpi",
                  the_case.name(), comm.name));
  }
}

}  // namespace scn
