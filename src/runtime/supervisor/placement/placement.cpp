#include "runtime/supervisor/placement/placement.hpp"

#include <climits>

#include "runtime/supervisor/pool/worker_pool.hpp"
#include "scenarios/program/gpu_room.hpp"

namespace scn {
namespace {

/// The most ranks that have the same key.
template <class Key>
int most_ranks_sharing(const std::vector<RankPlacement>& ranks, Key key) {
  std::map<decltype(key(RankPlacement())), int> counts;
  int largest = 0;
  for (const RankPlacement& place : ranks) largest = std::max(largest, ++counts[key(place)]);
  return largest;
}

int per_gpu(const std::vector<RankPlacement>& ranks) {
  return most_ranks_sharing(ranks, [](const RankPlacement& place) { return place.physical; });
}

int per_context(const std::vector<RankPlacement>& ranks) {
  return most_ranks_sharing(ranks, [](const RankPlacement& place) { return place; });
}

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address.starts_with("localhost") || address.starts_with("[::1]");
}

}  // namespace

Placer::Placer(const RunOptions& options, const std::vector<PoolInfo>& pools)
    : options_(options), pools_(pools), devices_(pools.size()) {
  // Pools that see the same GPUs divide them. So a job may have a process per node or a process per GPU.
  std::map<std::vector<std::string>, std::vector<int>> by_view;
  std::set<std::string> gpus;
  for (int pool = 0; pool < std::ssize(pools); ++pool) {
    std::vector<std::string> view;
    for (const int gpu : pools[pool].devices) view.push_back(identity(pool, gpu));
    gpus.insert(view.begin(), view.end());
    by_view[view].push_back(pool);
    one_host_ &= pools[pool].stack.hostname == pools.front().stack.hostname;
  }
  for (const auto& [view, group] : by_view) {
    for (std::size_t i = 0; i < group.size(); ++i) {
      const auto& all = pools[group[i]].devices;
      const auto first = static_cast<std::ptrdiff_t>(i * all.size() / group.size());
      const auto end = static_cast<std::ptrdiff_t>((i + 1) * all.size() / group.size());
      devices_[group[i]].assign(all.begin() + first, all.begin() + std::max(end, first + 1));
    }
  }
  for (int pool = 0; pool < std::ssize(pools); ++pool)
    pool_of_gpu_.insert(pool_of_gpu_.end(), devices_[pool].size(), pool);
  if (const auto address = pools.front().environment.find("NCCL_COMM_ID"); !options.own_ranks.empty()) {
    one_host_ = address != pools.front().environment.end() && is_loopback(address->second);
    // A process that was given only some of the machine's GPUs probably has peers on the others.
    const Stack& stack = pools.front().stack;
    const bool has_all = std::ssize(devices_.front()) >=
                         std::max<std::ptrdiff_t>(stack.installed_gpus, std::ssize(stack.gpus));
    joiners_see_same_gpus_ = one_host_ && (has_all || given("NCCL_MULTI_RANK_GPU_ENABLE", {}) == 1);
  }
  elastic_ = options.backend == BackendKind::sim && options.devices.empty() &&
             std::ssize(pools.front().stack.gpus) == sim_gpus(options);
  const auto found =
      static_cast<int>(std::max(gpus.size() == 1 ? std::size_t{kDefaultRanks} : gpus.size(), pools.size()));
  suite_ranks_ = options.ranks == 0 ? found : options.ranks;
}

std::string Placer::identity(int pool, int gpu) const {
  const Stack& stack = pools_[pool].stack;
  const bool named = gpu < std::ssize(stack.gpus) && !stack.gpus[gpu].bus_id.empty();
  return strformat("{} {}", stack.hostname, named ? stack.gpus[gpu].bus_id : std::to_string(gpu));
}

std::pair<std::string, int> Placer::fewest_gpus() const {
  std::map<std::string, std::set<std::string>> by_host;
  for (int pool = 0; pool < std::ssize(pools_); ++pool) {
    for (const int gpu : pools_[pool].devices) by_host[pools_[pool].stack.host].insert(identity(pool, gpu));
  }
  const auto fewest = std::ranges::min_element(
      by_host, [](const auto& a, const auto& b) { return a.second.size() < b.second.size(); });
  return {fewest->first, static_cast<int>(fewest->second.size())};
}

std::string Placer::lack_of_cores() const {
  std::vector<int> ranks(pools_.size());
  for (const RankPlacement& place : place_ranks(suite_ranks_, options_.layout, {})) {
    if (place.pool != RankPlacement::kElsewhere) ++ranks[place.pool];
  }
  for (std::size_t pool = 0; pool < pools_.size() && options_.backend != BackendKind::sim; ++pool) {
    if (pools_[pool].cores == 0 || pools_[pool].cores >= ranks[pool]) continue;
    return strformat(
        "{} on {} may use only {}, which slows them down; under Slurm give srun --cpus-per-task, "
        "and under mpirun use --bind-to none",
        counted(ranks[pool], "rank"), pools_[pool].stack.host, counted(pools_[pool].cores, "CPU core"));
  }
  return {};
}

int Placer::pool_of(int rank, int ranks) const {
  // So few ranks each get a pool of their own, to cross the network.
  if (ranks <= std::ssize(pools_)) return static_cast<int>(rank * std::ssize(pools_) / ranks);
  return pool_of_gpu_[rank * std::ssize(pool_of_gpu_) / ranks];
}

/// The number that the case or the user has set the variable to.
std::optional<int> Placer::given(const char* variable, const Environment& environment) const {
  for (const Environment* variables : {&environment, &pools_.front().environment}) {
    if (const auto found = variables->find(variable); found != variables->end())
      return static_cast<int>(std::strtol(found->second.c_str(), nullptr, 0));
  }
  return std::nullopt;
}

std::vector<RankPlacement> Placer::place_ranks(int ranks, Layout layout,
                                               const std::vector<int>& devices) const {
  const auto& own = options_.own_ranks;
  std::vector<RankPlacement> all;
  std::vector<int> placed(pools_.size());
  std::map<std::string, int> physical;
  for (int rank = 0; rank < ranks; ++rank) {
    const int pool = pool_of(rank, ranks);
    const bool elsewhere = !own.empty() && std::ranges::find(own, rank) == own.end();
    const int nth = elsewhere ? rank : placed[pool]++;
    const std::vector<int>& gpus = devices.empty() ? devices_[pool] : devices;
    // Processes that join know nothing of each other, so each rank takes the GPU that its number suggests.
    const int turn = own.empty() ? nth : rank;
    int gpu = gpus[static_cast<std::size_t>(turn) % gpus.size()];
    if (elastic_ && devices.empty() && turn >= std::ssize(gpus)) gpu = sim_gpus(options_) + rank;
    const std::string name =
        elsewhere && !joiners_see_same_gpus_ ? std::to_string(rank) : identity(pool, gpu);
    all.push_back({elsewhere ? RankPlacement::kElsewhere : pool,
                   elsewhere || layout == Layout::processes ? nth : 0, gpu,
                   physical.emplace(name, physical.size()).first->second});
  }
  return all;
}

void Placer::make_room_for_kernels(Placement& placement, const PlacementRequest& request) const {
  int multiprocessors = INT_MAX;
  for (const PoolInfo& pool : pools_) {
    for (const int gpu : pool.devices)
      multiprocessors = std::min(multiprocessors, pool.stack.gpus[gpu].multiprocessors);
  }
  // Sized for the whole suite, so that a case with fewer ranks can have the same worker.
  const int ranks = per_gpu(place_ranks(std::max(suite_ranks_, request.ranks), request.layout, {}));
  const std::optional<int> limit = cta_limit(ranks, request.kernels_per_rank, multiprocessors);
  if (limit) placement.settings["NCCL_MAX_CTAS"] = std::to_string(*limit);

  const int ctas = given("NCCL_MAX_CTAS", request.environment).value_or(limit.value_or(kMostCtas));
  const int kernels = per_context(placement.ranks) * request.kernels_per_rank;
  if (per_context(placement.ranks) > 1 && ctas > ctas_that_fit(kernels, multiprocessors)) {
    placement.overload = strformat("The ranks on one GPU may run {} NCCL kernels of {} each, and it has {}.",
                                   kernels, counted(ctas, "CTA"), counted(multiprocessors, "multiprocessor"));
  }
}

void Placer::share_gpus(Placement& placement, const PlacementRequest& request, bool& library_per_rank) const {
  const Environment& environment = request.environment;
  const GpuSharing sharing{.by_nccl = placement.deployment.nccl_version >= kNcclSharesGpus,
                           .one_context = per_context(placement.ranks) > 1,
                           .loopback = one_host_};
  Environment& settings = placement.settings;
  for (const auto& [name, value] : settings_for(sharing)) settings[name] = value;
  if (!sharing.by_nccl) {
    // Older versions refuse two ranks on one GPU of one host, so each rank passes for a host of its own.
    settings["NCCL_HOSTID"] = "(one per rank)";
    library_per_rank = most_ranks_sharing(placement.ranks, [](const RankPlacement& place) {
                         return std::pair(place.pool, place.slot);
                       }) > 1;
  }
  make_room_for_kernels(placement, request);
  if (sharing.one_context) placement.queue_limit = given(kQueuesVariable, environment).value_or(kMostQueues);
  std::erase_if(settings, [&](const auto& entry) {
    return environment.contains(entry.first) || pools_.front().environment.contains(entry.first);
  });
  if (settings.erase(kQueuesVariable) != 0) placement.queues = {kMostQueues, kMostQueues};
}

Placement Placer::place(PlacementRequest request) const {
  const int ranks = request.ranks;
  const Layout layout = request.layout;
  Environment& environment = request.environment;
  Placement placement{.ranks = place_ranks(ranks, layout, request.devices),
                      .workers = std::vector<WorkerSpecs>(pools_.size())};
  placement.deployment = {.layout = layout, .nccl_version = pools_.front().stack.nccl_version};
  placement.shares_gpus = per_gpu(placement.ranks) > 1;
  environment.insert(options_.environment.begin(), options_.environment.end());
  BackendOptions backend{.sim_gpus = sim_gpus(options_), .sim_seed = options_.sim_seed};
  if (placement.shares_gpus && traits_of(options_.backend).sharing >= BackendTraits::Sharing::by_settings) {
    share_gpus(placement, request, backend.library_per_rank);
  }
  environment.insert(placement.settings.begin(), placement.settings.end());
  for (const RankPlacement& place : placement.ranks) {
    if (elastic_) backend.sim_gpus = std::max(backend.sim_gpus, place.gpu + 1);
  }

  std::map<std::pair<int, int>, int> processes;
  for (int rank = 0; rank < ranks; ++rank) {
    const RankPlacement& place = placement.ranks[rank];
    placement.deployment.process_of.push_back(
        processes.emplace(std::pair(place.pool, place.slot), processes.size()).first->second);
    placement.deployment.device_of.push_back(place.gpu);
    if (place.pool == RankPlacement::kElsewhere) continue;
    const auto [entry, added] =
        placement.workers[place.pool].try_emplace(place.slot, WorkerSpec{.backend = options_.backend,
                                                                         .options = backend,
                                                                         .environment = environment,
                                                                         .queues = placement.queues});
    entry->second.rank_devices.push_back({rank, place.gpu});
    for (const auto& [name, value] : request.rank_environments[rank]) entry->second.environment[name] = value;
    if (added && placement.settings.contains("NCCL_HOSTID")) {
      const bool numbered = options_.own_ranks.empty();
      entry->second.environment["NCCL_HOSTID"] =
          strformat("scn-{}-{}", place.pool, numbered ? place.slot : rank);
    }
  }
  return placement;
}

}  // namespace scn
