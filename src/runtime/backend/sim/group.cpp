#include "runtime/backend/sim/group.hpp"

#include <algorithm>
#include <future>

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {
namespace {

constexpr int kLaunchesByHashSince = 22602;

void run_side_by_side(const std::vector<std::function<void()>>& host_work) {
  if (host_work.empty()) return;
  std::vector<std::future<void>> others;
  for (const auto& work : std::span(host_work).subspan(1))
    others.push_back(std::async(std::launch::async, work));
  host_work.front()();
  for (auto& other : others) other.get();
}

}  // namespace

Group& Group::of_this_thread() {
  thread_local Group group;
  return group;
}

void Group::end() {
  if (depth_ == 0) refuse("invalid usage: ncclGroupEnd outside a group");
  if (--depth_ > 0) return;
  Group closed = std::exchange(*this, {});
  if (closed.error_) std::rethrow_exception(closed.error_);
  std::move(closed.background_).run_in_background();
  closed.foreground_.run();
}

void Group::call(const std::function<void()>& body) {
  start();
  try {
    body();
  } catch (const CallError&) {
    error_ = std::current_exception();
    end();
    throw;
  }
  end();
}

void Group::add_transfer(const std::shared_ptr<Launcher>& launcher, const std::shared_ptr<Communicator>& comm,
                         const std::shared_ptr<Queue>& stream, Transfer transfer) {
  Batch& batch = comm->blocking() ? foreground_ : background_;
  auto work = std::ranges::find(batch.work, comm, &CommWork::comm);
  if (work == batch.work.end()) {
    work = batch.work.insert(work, {launcher, comm});
    batch.in_progress.push_back(comm);
  }
  if (std::ranges::find(work->streams, stream) == work->streams.end()) work->streams.push_back(stream);
  work->transfers.push_back(std::move(transfer));
}

void Group::add_work(std::function<void()> work) { foreground_.host_work.push_back(std::move(work)); }

void Group::add_background_work(const std::shared_ptr<Communicator>& comm, std::function<void()> work) {
  background_.host_work.push_back(std::move(work));
  background_.in_progress.push_back(comm);
}

// Nothing launches until everything has connected. Jobs come last, so that a destroy sees the launches.
void Group::Batch::run() {
  if (!work.empty() && work.front().launcher->machine()->nccl_version >= kLaunchesByHashSince) {
    std::ranges::stable_sort(work, {}, [](const CommWork& each) { return each.comm->fabric().identity(); });
  }
  std::vector<std::function<void()>> peers;
  std::vector<std::function<void()>> collectives;
  for (CommWork& each : work) {
    each.kernel = std::make_shared<Kernel>(each.launcher->machine(), each.launcher->site(), each.comm,
                                           std::move(each.transfers));
    if (const FirstUse cold = each.kernel->first_use(); cold.pending()) {
      peers.emplace_back([cold] { cold.connect_peers(); });
      collectives.emplace_back([cold] { cold.connect_collectives(); });
    }
  }
  run_side_by_side(peers);
  run_side_by_side(collectives);
  for (const CommWork& each : work) {
    each.launcher->launch({[kernel = each.kernel] { kernel->run(); }, each.comm}, each.streams);
  }
  run_side_by_side(host_work);
}

void Group::Batch::run_in_background() && {
  if (in_progress.empty()) return;
  for (const auto& comm : in_progress) comm->begin_job();
  std::thread([batch = std::move(*this)]() mutable {
    std::exception_ptr error;
    try {
      batch.run();
    } catch (const std::exception&) {
      error = std::current_exception();
    }
    for (const auto& comm : batch.in_progress) comm->end_job(error);
  }).detach();
}

}  // namespace scn::sim
