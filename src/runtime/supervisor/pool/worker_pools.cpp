#include "runtime/supervisor/pool/worker_pools.hpp"

#include "runtime/process/signals.hpp"
#include "runtime/supervisor/pool/cluster.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;

template <class T>
void append(std::vector<T>& to, std::vector<T>& from) {
  std::move(from.begin(), from.end(), std::back_inserter(to));
}

void merge(ProgressSnapshot& all, ProgressSnapshot one) {
  append(all.ranks, one.ranks);
  append(all.faults, one.faults);
  append(all.samples, one.samples);
  all.ids.merge(one.ids);
  all.busy |= one.busy;
  all.starting |= one.starting;
  all.ending |= one.ending;
  all.dying |= one.dying;
  all.unkillable |= one.unkillable;
  all.standby_starting |= one.standby_starting;
  all.needs_replacing |= one.needs_replacing;
  constexpr std::size_t kEnoughLog = 16384;
  if (all.log.size() < kEnoughLog) all.log += one.log;
  if (all.alarm.empty()) all.alarm = one.alarm;
}

/// Leaves out what names a host's own devices, files or identity.
Environment shared_settings(Environment variables) {
  constexpr auto kPerHost = std::to_array<std::string_view>(
      {"*_VISIBLE_DEVICES", "HCCL_IF_IP", "HCCL_SOCKET_IFNAME", "CUDA_MPS_*", "NCCL_HOSTID", "NCCL_*_IFNAME",
       "NCCL_IB_HCA", "NCCL_DEBUG*", "*_FILE", "*_PATH", "*_HOME", "NCCL_SCENARIOS_*"});
  std::erase_if(variables, [&](const auto& entry) {
    return std::ranges::any_of(kPerHost, [&](auto glob) { return glob_matches(glob, entry.first); });
  });
  return variables;
}

std::map<std::string, std::string> facts_to_share(const PoolInfo& pool) {
  auto facts = pool.inputs;
  facts.merge(shared_settings(pool.environment));
  facts["backend"] = name_of(pool.stack.backend);
  facts["NCCL version"] = format_nccl_version(pool.stack.nccl_version);
  return facts;
}

/// Some MPI launchers copy the first node's variables to all, and with them Slurm's name for that node.
void mend_copied_names(std::vector<PoolInfo>& pools) {
  const Stack first = pools.front().stack;
  for (PoolInfo& pool : pools) {
    if (pool.stack.host == first.host && pool.stack.hostname != first.hostname)
      pool.stack.host = pool.stack.hostname;
  }
}

}  // namespace

WorkerPools::WorkerPools(const RunOptions& options)
    : options_(options), own_(options), infos_{own_.describe()} {
  for (int pool = 1; options.cluster != nullptr && pool < options.cluster->size(); ++pool) {
    try {
      infos_.push_back(wire::decode<PoolInfo>(receive(pool, start_up_limit(options) + 30s)));
    } catch (const ClusterError& error) {
      throw InputError(error.what());
    }
  }
  for (std::size_t pool = 0; pool < infos_.size(); ++pool) require_usable(pool);
  for (std::size_t pool = 1; pool < infos_.size(); ++pool) require_agreement(pool);
  mend_copied_names(infos_);
}

WorkerPools::WorkerPools(const RunOptions& options, PoolInfo known)
    : options_(options), own_(options), infos_{std::move(known)} {
  infos_.front().devices = options.devices;
}

std::string WorkerPools::name_of_pool(std::size_t pool) const {
  return strformat("process {}{}", pool, pool < infos_.size() ? " on " + infos_[pool].stack.host : "");
}

std::string WorkerPools::receive(std::size_t pool, Duration timeout) {
  std::string message;
  try {
    message = options_.cluster->receive(static_cast<int>(pool), timeout);
  } catch (const ClusterError& error) {
    throw ClusterError(strformat("{}: {}", name_of_pool(pool), error.what()));
  }
  if (message.empty()) throw ClusterError(name_of_pool(pool) + " has left; see its own message");
  return message;
}

void WorkerPools::require_usable(std::size_t pool) const {
  const PoolInfo& found = infos_[pool];
  const std::string where = options_.cluster == nullptr ? "" : name_of_pool(pool) + ": ";
  if (!found.faults.empty()) {
    const RankFault& fault = found.faults.front();
    if (fault.kind == RankFault::Kind::bad_input) throw InputError(where + fault.message);
    throw Unavailable(where + fault.message, fault.obstacle);
  }
  if (found.stack.gpus.empty()) throw Unavailable(where + "no GPU was found", Obstacle::none);
  for (const int device : found.devices) {
    if (device < std::ssize(found.stack.gpus)) continue;
    throw InputError(strformat("{}--devices: there is no GPU {} among the {} visible here", where, device,
                               found.stack.gpus.size()));
  }
}

void WorkerPools::require_agreement(std::size_t pool) const {
  auto ours = facts_to_share(infos_.front());
  auto theirs = facts_to_share(infos_[pool]);
  for (const auto& [name, value] : ours) theirs.emplace(name, "absent");
  std::string differences;
  for (const auto& [name, value] : theirs) {
    const std::string& own = ours.emplace(name, "absent").first->second;
    if (own != value) differences += strformat("\n  {}: {} there, {} in the first", name, value, own);
  }
  if (!differences.empty())
    throw InputError(name_of_pool(pool) + " differs from the first process:" + differences);
}

ProgressSnapshot WorkerPools::command(const std::vector<PoolRequest>& requests) {
  for (std::size_t pool = 1; pool < infos_.size(); ++pool) {
    const PoolRequest& request = requests[requests.size() == 1 ? 0 : pool];
    if (!lost_.contains(pool)) options_.cluster->send(static_cast<int>(pool), wire::encode(request));
  }
  ProgressSnapshot all = own_.handle(requests.front());
  const auto deadline = Clock::now() + std::max<Duration>(options_.timeout, 10s);
  for (std::size_t pool = 1; pool < infos_.size(); ++pool) {
    try {
      if (!lost_.contains(pool))
        merge(all, wire::decode<ProgressSnapshot>(receive(pool, deadline - Clock::now())));
    } catch (const ClusterError& error) {
      lost_.insert(pool);
      merge(all, {.alarm = error.what()});
    }
  }
  if (alarm_.empty()) alarm_ = all.alarm;
  has_unkillable_worker_ |= all.unkillable;
  return all;
}

void serve(const RunOptions& options) {
  // The first process may be checking a large program, writing a report, or waiting for a slower pool.
  const Duration timeout = 2 * start_up_limit(options) + 60s;
  const SignalCatcher catcher;
  WorkerPool pool(options);
  Cluster& cluster = *options.cluster;
  const PoolInfo info = pool.describe();
  cluster.send(0, wire::encode(info));
  for (std::string request; !(request = cluster.receive(0, timeout)).empty();) {
    ProgressSnapshot snapshot = pool.handle(wire::decode<PoolRequest>(request));
    if (snapshot.alarm.empty() && !interruption().empty()) {
      snapshot.alarm = strformat("process {} on {} was {}", cluster.index(), info.stack.host, interruption());
    }
    cluster.send(0, wire::encode(snapshot));
  }
}

}  // namespace scn
