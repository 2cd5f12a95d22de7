#include "runtime/worker/worker.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <boost/thread/thread_only.hpp>
#include <csignal>
#include <future>

#include "runtime/backend/registry/registry.hpp"
#include "runtime/backend/traits.hpp"
#include "runtime/worker/message_socket.hpp"
#include "runtime/worker/rank.hpp"

#ifdef __SANITIZE_THREAD__
/// The supervisor ignores a worker's exit code, so TSan must halt at the first race.
extern "C" const char* __tsan_default_options() { return "halt_on_error=1"; }
#endif

namespace scn {
namespace {

/// ncclCommDestroy waits up to half a second for NCCL's service threads to notice. It is cheaper to leave
/// communicators where they are, and to replace the worker when it holds this many.
constexpr std::size_t kMostComms = 16;
/// Communicators within one GPU hold none of the scarce resources of a switch or a network.
constexpr std::size_t kMostCommsOnOneGpu = 64;

class Worker {
 public:
  [[noreturn]] void run() {
    boost::thread([this] { monitor_.run(kSocketDescriptor); }).detach();
    boost::thread([this] { monitor_.collect_marks(); }).detach();
    try {
      start(wire::decode<WorkerSpec>(receive()));
      for (;;) send(run_assignment(wire::decode<Assignment>(receive())));
    } catch (const std::exception&) {
      report(current_fault());
    }
    for (;;) pause();
  }

 private:
  std::string receive() {
    for (;; socket_.wait(POLLIN)) {
      if (auto message = socket_.receive()) return *message;
      if (socket_.closed()) end_worker();
    }
  }

  void send(const WorkerMessage& messages) {
    const std::lock_guard lock(sending_);
    socket_.send(wire::encode(messages));
    while (!socket_.flush()) socket_.wait(POLLOUT);
  }

  void report(const RankFault& fault) { send({.kind = WorkerMessage::Kind::fault, .faults = {fault}}); }

  void start(const WorkerSpec& spec) {
    kind_ = spec.backend;
    backend_ = make_backend(spec.backend, spec.options);
    copies_library_ = spec.options.library_per_rank;
    if (spec.rank_devices.empty()) {
      send({.stacks = {backend_->describe()}});
      end_worker();
    }
    open_devices(spec.rank_devices);
    if (spec.makes_world) make_world(spec.rank_devices);
    send({});
  }

  void make_world(const std::vector<RankDevice>& rank_devices) {
    Device& first = resources(rank_devices.front()).device();
    first.make_current();
    const UniqueId id = first.unique_id();
    world_devices_ = rank_devices;
    world_.resize(rank_devices.size());
    std::vector<boost::thread> threads;
    threads.reserve(rank_devices.size());
    for (const RankDevice& place : rank_devices) {
      threads.emplace_back([this, id, rank = place.rank, &device = resources(place).device()] {
        try {
          device.make_current();
          world_[rank] = device.comm_init({id}, static_cast<int>(world_.size()), rank, true, {});
        } catch (const std::exception&) {
          RankFault fault = current_fault();
          fault.rank = rank;
          fault.phase = Phase::init;
          report(fault);
          for (;;) pause();
        }
      });
    }
    for (boost::thread& thread : threads) thread.join();
  }

  std::vector<CommHandle> take_world(const Assignment& assignment, const Comm& world) {
    const bool suits = assignment.rank_devices == world_devices_ &&
                       std::ssize(assignment.rank_devices) == world.size() &&
                       assignment.layout == Layout::threads && world.origin == Comm::Origin::set_up &&
                       world.blocking && world.config.empty() && !assignment.comms[kWorld].reuse;
    return suits ? std::exchange(world_, {}) : std::vector<CommHandle>();
  }

  /// Opens those that are not open yet, each GPU on a thread of its own: a CUDA context takes long to create.
  void open_devices(const std::vector<RankDevice>& wanted) {
    std::map<int, std::vector<RankDevice>> by_thread;
    for (const RankDevice& device : wanted) {
      // Copying NCCL for a rank changes the environment, which no other thread may be reading.
      if (!resources_.contains(device)) by_thread[copies_library_ ? 0 : device.gpu].push_back(device);
    }
    const auto open = [this](const std::vector<RankDevice>& devices) {
      std::map<RankDevice, RankResources> opened;
      for (const RankDevice& device : devices)
        opened.emplace(device, backend_->open(device.rank, device.gpu));
      return opened;
    };
    std::vector<std::future<std::map<RankDevice, RankResources>>> opening;
    opening.reserve(by_thread.size());
    for (const auto& [thread, devices] : by_thread)
      opening.push_back(std::async(std::launch::async, open, devices));
    for (auto& opened : opening) resources_.merge(opened.get());
  }

  RankResources& resources(const RankDevice& device) { return resources_.at(device); }

  WorkerMessage run_assignment(const Assignment& assignment) {
    const Program program = unpack(assignment.program);
    ProgressTable table(kTableDescriptor, TableShape::of(program, traits_of(kind_).id_bytes),
                        ProgressTable::Role::worker);
    const auto detach = [](Monitor* monitor) { monitor->detach(); };
    const std::unique_ptr<Monitor, decltype(detach)> attached(&monitor_);
    monitor_.attach(table, assignment.rank_devices);
    // Sim destroys them at no cost, unless a step has closed some: the rest might wait for those for ever.
    const bool closes =
        program.any_step([](const Step& step) { return releases_comm(step.op) || step.op == Op::exit; });
    RunContext context{assignment,
                       program,
                       table,
                       monitor_,
                       [&](const RankFault& fault) {
                         if (!table.cancelled()) report(fault);  // stopped calls fail
                       },
                       kind_ == BackendKind::sim && !closes && assignment.layout != Layout::single_thread,
                       take_world(assignment, program.comms[kWorld])};
    open_devices(assignment.rank_devices);
    std::deque<Rank> ranks;
    for (const RankDevice& device : assignment.rank_devices)
      ranks.emplace_back(context, resources(device), device.rank);
    drive(context, ranks);

    WorkerMessage messages{.kind = WorkerMessage::Kind::done};
    for (const Rank& rank : ranks) {
      messages.faults.insert(messages.faults.end(), rank.wrong_data.begin(), rank.wrong_data.end());
      messages.samples.insert(messages.samples.end(), rank.samples.begin(), rank.samples.end());
    }
    messages.needs_replacing = needs_replacing(assignment, ranks) ||
                               program.any_step([](const Step& step) { return step.op == Op::lazy_kernel; });
    return messages;
  }

  void drive(RunContext& context, std::deque<Rank>& ranks) {
    std::vector<boost::thread> threads;
    try {
      boost::thread error_finder([&] { look_for_errors(ranks); });
      if (context.assignment.layout == Layout::single_thread) {
        threads.emplace_back([&] { drive_all(context, *backend_, ranks); });
      } else {
        for (Rank& rank : ranks) threads.emplace_back([&context, &rank] { drive_rank(context, rank); });
      }
      for (boost::thread& thread : threads) {
        while (!context.table.cancelled() && !thread.timed_join(boost::posix_time::milliseconds(2))) continue;
      }
      if (context.table.cancelled()) wind_down(threads, ranks);
      error_finder.interrupt();
      error_finder.join();
    } catch (const std::exception&) {
      report(current_fault());
      for (;;) pause();  // the threads still use this stack
    }
  }

  /// Runs until the thread is interrupted.
  void look_for_errors(std::deque<Rank>& ranks) try {
    for (;;) {
      boost::this_thread::sleep(boost::posix_time::milliseconds(100));
      for (Rank& rank : ranks) {
        rank.device().make_current();
        rank.look_for_errors();
      }
    }
  } catch (const std::exception&) {
    report(current_fault());
  }

  /// Ends a cancelled assignment. If this does not return, the supervisor retires the worker.
  static void wind_down(std::vector<boost::thread>& threads, std::deque<Rank>& ranks) {
    std::ranges::for_each(ranks, &Rank::stop_waiting);
    for (boost::thread& thread : threads) thread.interrupt();
    for (boost::thread& thread : threads) {
      if (thread.joinable()) thread.join();
    }
    std::ranges::for_each(ranks, &Rank::join_helpers);
    std::ranges::for_each(ranks, &Rank::recover);
  }

  bool needs_replacing(const Assignment& assignment, const std::deque<Rank>& ranks) {
    std::size_t abandoned = 0;
    std::size_t kept = 0;
    for (const Rank& rank : ranks) abandoned = std::max(abandoned, rank.abandoned_comms);
    for (const auto& [device, held] : resources_) kept = std::max(kept, held.kept_comms.size());
    abandoned_comms_ += abandoned;
    const std::size_t comms = kept + abandoned_comms_;
    const bool grew = comms > std::exchange(comms_, comms);
    const bool one_gpu = std::ranges::all_of(resources_, [&](const auto& entry) {
      return entry.first.gpu == assignment.rank_devices.front().gpu;
    });
    const bool within_gpu = one_gpu && resources_.size() > 1 && !copies_library_;
    const std::size_t most = within_gpu ? kMostCommsOnOneGpu : kMostComms;
    // Under NCCL_COMM_ID, never replace a worker: the other processes would not know.
    return !assignment.joins &&
           (comms >= most || (grew && resources(assignment.rank_devices.front()).is_crowded()));
  }

  MessageSocket socket_{Descriptor(kSocketDescriptor)};
  std::mutex sending_;
  Monitor monitor_;
  std::unique_ptr<Backend> backend_;
  BackendKind kind_{};
  bool copies_library_ = false;
  std::map<RankDevice, RankResources> resources_;
  std::size_t abandoned_comms_ = 0;
  std::size_t comms_ = 0;
  std::vector<RankDevice> world_devices_;
  std::vector<CommHandle> world_;
};

}  // namespace

void run_worker() {
  struct stat socket {};
  if (fstat(kSocketDescriptor, &socket) != 0 || !S_ISSOCK(socket.st_mode)) {
    throw InputError("the worker command is started by run, not by hand");
  }
  prctl(PR_SET_NAME, "nccl-scn-worker");
  // If the supervisor dies while this process is stopped, the monitor must wake up to notice.
  prctl(PR_SET_PDEATHSIG, SIGCONT);
  prctl(PR_SET_PTRACER, getppid());  // for the debugger that `reproduce` starts
  // Every rank of every communicator holds sockets.
  // NCCL raises the limit on open files only in a process that makes a unique id.
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  (void)setvbuf(stdout, nullptr, _IOLBF, 0);
  Worker().run();
}

}  // namespace scn
