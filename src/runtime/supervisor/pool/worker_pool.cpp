#include "runtime/supervisor/pool/worker_pool.hpp"

#include <poll.h>
#include <sched.h>
#include <sys/mman.h>

#include "runtime/process/signals.hpp"
#include "runtime/supervisor/pool/cluster.hpp"
#include "scenarios/support/host.hpp"

namespace scn {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLongestWaitForStandbys = 5s;

Descriptor make_table_file() {
  return Descriptor(checked(memfd_create("scn-progress", MFD_CLOEXEC), "memfd_create"));
}

std::vector<int> usable_devices(const RunOptions& options, const Stack& stack) {
  std::vector<int> all;
  for (const Gpu& gpu : stack.gpus) all.push_back(gpu.index);
  return options.devices.empty() ? all : options.devices;
}

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

}  // namespace

Duration start_up_limit(const RunOptions& options) {
  return std::max<Duration>(options.timeout, options.backend == BackendKind::sim ? 5s : 60s);
}

int sim_gpus(const RunOptions& options) {
  if (!options.devices.empty()) return *std::ranges::max_element(options.devices) + 1;
  return std::max(options.ranks == 0 ? kDefaultRanks : options.ranks,
                  options.cluster ? options.cluster->size() : 1);
}

void WorkerPool::WorkerSet::start(const WorkerSpecs& wanted) {
  if (!table) table = make_table_file();
  for (const auto& [slot, worker] : wanted) {
    if (workers.contains(slot)) continue;
    workers.emplace(slot, std::make_unique<WorkerProcess>(worker, table.number()));
    spec.emplace(slot, worker);
  }
}

bool WorkerPool::WorkerSet::ready() const {
  return std::ranges::all_of(workers, [](const auto& entry) { return entry.second->ready(); });
}

bool WorkerPool::WorkerSet::failed() const {
  return std::ranges::any_of(workers, [](const auto& entry) {
    const WorkerProcess& worker = *entry.second;
    return worker.descriptor() < 0 ||
           (!worker.messages.empty() && worker.messages.back().kind == WorkerMessage::Kind::fault);
  });
}

WorkerPool::WorkerPool(const RunOptions& options) : options_(options), host_(node_name()) {}

WorkerPool::~WorkerPool() {
  try {
    while (handle({.kind = PoolRequest::Kind::finish}).dying) {
    }
  } catch (const std::exception&) {
    // Each WorkerProcess kills its own.
  }
}

PoolInfo WorkerPool::describe() {
  WorkerSet probe;
  probe.start(
      {{0, {options_.backend, {options_.nccl_path, false, sim_gpus(options_)}, options_.environment}}});
  WorkerProcess& worker = *probe.workers.at(0);
  // The first worker may be slow to load on a busy machine, and the whole run depends on it.
  const auto deadline = Clock::now() + std::max<Duration>(start_up_limit(options_), 20s);
  while (worker.messages.empty() && !worker.gone() && Clock::now() < deadline && interruption().empty()) {
    poll(nullptr, 0, 1);
    worker.update();
  }
  PoolInfo info{
      .environment = user_environment(options_.backend), .inputs = options_.inputs, .cores = usable_cores()};
  if (worker.messages.empty()) {
    const std::string what = worker.gone() ? worker.fate() : "did not answer";
    const std::string message = strformat("the worker that asks for the GPUs {}\n{}", what, worker.log());
    info.faults = {{.kind = RankFault::Kind::unavailable, .message = std::string(trim(message))}};
  } else if (worker.ready()) {
    info.stack = worker.messages.front().stacks.at(0);
    info.devices = usable_devices(options_, info.stack);
  } else {
    info.faults = worker.messages.front().faults;
  }
  info.stack.host = host_;
  info.stack.hostname = host_name();
  retire(probe);
  return info;
}

ProgressSnapshot WorkerPool::handle(const PoolRequest& request) {
  ProgressSnapshot snapshot;
  if (request.kind == PoolRequest::Kind::start) start(request);
  if (request.kind == PoolRequest::Kind::watch) relay(request);
  if (request.kind == PoolRequest::Kind::watch || request.kind == PoolRequest::Kind::finish)
    wait_for_messages();
  update();
  if (request.kind == PoolRequest::Kind::cancel || request.kind == PoolRequest::Kind::retire) {
    for (const auto& [slot, worker] : active_.workers) snapshot.log += worker->log();
  }
  if (request.kind == PoolRequest::Kind::cancel && table_) table_->cancel();
  if (request.kind == PoolRequest::Kind::retire || request.kind == PoolRequest::Kind::finish) {
    retire(active_);
    table_.reset();
    assigned_.reset();
  }
  for (; request.kind == PoolRequest::Kind::finish && !standbys_.empty(); standbys_.pop_front())
    retire(standbys_.front());
  if (assigned_) observe(snapshot);
  snapshot.alarm = alarm();
  snapshot.unkillable = !snapshot.alarm.empty();
  snapshot.dying = !dying_.empty() && !snapshot.unkillable;
  snapshot.standby_starting = std::ranges::any_of(standbys_, &WorkerSet::starting);
  return snapshot;
}

/// The library may lie elsewhere on this host.
WorkerSpecs WorkerPool::localised(WorkerSpecs workers) const {
  for (auto& [slot, worker] : workers) worker.options.nccl_path = options_.nccl_path;
  return workers;
}

void WorkerPool::start(const PoolRequest& request) {
  table_.reset();
  known_ids_.clear();
  assigned_ = request;
  assigned_->workers = localised(request.workers);
  requested_ = Clock::now();

  std::list<WorkerSet> spare = std::exchange(standbys_, {});
  const auto take = [&](const WorkerSpecs& wanted) {
    // One that has failed is taken too: its fault is the platform's, and must reach a report.
    const auto fits = [&](const WorkerSet& workers) {
      return request.exclusivity != PoolRequest::Exclusivity::exclusive && compatible(workers.spec, wanted) &&
             queues_of(workers.spec).covers(queues_of(wanted));
    };
    const auto exact = std::ranges::find_if(spare, [&](const WorkerSet& workers) {
      return fits(workers) && !wanted.empty() && queues_of(workers.spec) == queues_of(wanted) &&
             workers.spec.begin()->second.rank_devices == wanted.begin()->second.rank_devices;
    });
    return exact != spare.end() ? exact : std::ranges::find_if(spare, fits);
  };
  if (const auto found = take(assigned_->workers);
      active_.workers.empty() && !assigned_->workers.empty() && found != spare.end()) {
    active_ = std::move(*found);
    spare.erase(found);
  }
  standbys_to_start_.clear();
  for (const WorkerSpecs& wanted : request.standbys) {
    if (const auto found = take(localised(wanted)); found != spare.end()) {
      standbys_.splice(standbys_.end(), spare, found);
    } else if (!wanted.empty()) {
      standbys_to_start_.push_back(localised(wanted));
    }
  }
  for (WorkerSet& unwanted : spare) retire(unwanted);
}

void WorkerPool::begin_when_undisturbed() {
  if (assigned_->exclusivity != PoolRequest::Exclusivity::exclusive || dying_.empty())
    active_.start(assigned_->workers);
  if (assigned_->exclusivity != PoolRequest::Exclusivity::shared) {
    const bool patient = Clock::now() - requested_ < kLongestWaitForStandbys;
    if (!dying_.empty() || (patient && std::ranges::any_of(standbys_, &WorkerSet::starting))) return;
  }
  table_.emplace(active_.table.number(), assigned_->shape, ProgressTable::Role::supervisor);
  for (const auto& [slot, worker] : assigned_->workers) {
    assigned_->assignment.rank_devices = worker.rank_devices;
    active_.workers.at(slot)->assign(assigned_->assignment);
  }
}

/// Standbys start once the active workers are up.
/// Processes that start together would wait for each other in the driver.
void WorkerPool::start_standbys() {
  if (assigned_->exclusivity != PoolRequest::Exclusivity::shared || !active_.ready()) return;
  for (const WorkerSpecs& spec : std::exchange(standbys_to_start_, {})) {
    try {
      standbys_.emplace_back().start(spec);
    } catch (const std::system_error&) {
      retire(standbys_.back());  // if there is still no room when its case comes, that case says so
      standbys_.pop_back();
    }
  }
}

void WorkerPool::relay(const PoolRequest& request) {
  if (!assigned_) return;
  // Kept until there is a table to write them to.
  for (const auto& [rank, arrivals] : request.arrivals) assigned_->arrivals[rank] = arrivals;
  assigned_->ids.insert(request.ids.begin(), request.ids.end());
  if (!table_) return;
  for (const auto& [slot, worker] : assigned_->workers) {
    for (const RankDevice& device : worker.rank_devices) assigned_->arrivals.erase(device.rank);
  }
  for (const auto& [rank, arrivals] : std::exchange(assigned_->arrivals, {}))
    table_->set_arrivals(rank, arrivals);
  for (const auto& [comm, id] : std::exchange(assigned_->ids, {})) {
    if (known_ids_.insert(comm).second) table_->publish(comm, id);
  }
}

void WorkerPool::wait_for_messages() const {
  std::vector<pollfd> sockets;
  for (const auto& [slot, worker] : active_.workers) sockets.push_back({worker->descriptor(), POLLIN, 0});
  // In a cluster every barrier waits for this, twice.
  poll(sockets.data(), sockets.size(), options_.cluster == nullptr && assigned_ ? 5 : 1);
}

void WorkerPool::update() {
  for (const auto& [slot, worker] : active_.workers) worker->update();
  for (const WorkerSet& workers : standbys_) {
    for (const auto& [slot, worker] : workers.workers) worker->update();
  }
  for (const auto& worker : dying_) worker->update();
  dying_.remove_if([](const auto& worker) { return worker->gone(); });
}

void WorkerPool::observe(ProgressSnapshot& snapshot) {
  if (!table_) begin_when_undisturbed();
  if (!table_) {
    snapshot.busy = snapshot.starting = true;
    return;
  }
  start_standbys();
  for (const auto& [slot, worker] : assigned_->workers)
    collect(*active_.workers.at(slot), worker.rank_devices, snapshot);
  for (CommId comm = 0; options_.cluster != nullptr && comm < assigned_->shape.ids; ++comm) {
    const auto id = table_->unique_id(comm);
    if (id && known_ids_.insert(comm).second) snapshot.ids[comm] = *id;
  }
  for (RankFault& fault : snapshot.faults) fault.host = host_;
}

void WorkerPool::collect(WorkerProcess& worker, const std::vector<RankDevice>& rank_devices,
                         ProgressSnapshot& snapshot) {
  for (const RankDevice& device : rank_devices) snapshot.ranks.push_back(table_->read(device.rank));
  for (const WorkerMessage& messages : std::exchange(worker.messages, {})) {
    snapshot.faults.insert(snapshot.faults.end(), messages.faults.begin(), messages.faults.end());
    snapshot.samples.insert(snapshot.samples.end(), messages.samples.begin(), messages.samples.end());
    snapshot.needs_replacing |= messages.needs_replacing;
  }
  snapshot.busy |= worker.busy();
  snapshot.starting |= !worker.ready();
  snapshot.ending |= worker.ending();
  if (worker.fate().empty()) return;
  std::vector<int> ranks;
  ranks.reserve(rank_devices.size());
  for (const RankDevice& device : rank_devices) ranks.push_back(device.rank);
  snapshot.faults.push_back(
      {.kind = RankFault::Kind::crash,
       .rank = ranks.size() == 1 ? ranks.front() : -1,
       .phase = snapshot.ranks.back().phase,
       .message = strformat("the worker of {} on {} {}", name_ranks(ranks), host_, worker.fate()),
       .signal = worker.fatal_signal()});
}

void WorkerPool::retire(WorkerSet& workers) {
  for (auto& [slot, worker] : workers.workers) {
    worker->retire();
    dying_.push_back(std::move(worker));
  }
  workers = {};
}

std::string WorkerPool::alarm() const {
  const Duration limit = options_.backend == BackendKind::sim ? 5s : 30s;
  if (dying_.empty() || dying_.front()->since_retired() < limit) return {};
  return strformat("worker process {} on {} is still there {} after SIGKILL; the node needs attention",
                   dying_.front()->pid(), host_, format_duration(limit));
}

std::vector<int> WorkerPool::pids() const {
  std::vector<int> all;
  for (const auto& [slot, worker] : active_.workers) {
    if (worker->busy()) all.push_back(worker->pid());
  }
  return all;
}

}  // namespace scn
