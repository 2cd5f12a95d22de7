// One rank of a small training job, which calls NCCL and CUDA as PyTorch does. Usage: job MISTAKE CULPRIT
// RANK and WORLD_SIZE number the rank, and NCCL_COMM_ID joins it to the others.
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#ifdef BY_DLOPEN
#define NCCL(name) \
  reinterpret_cast<decltype(&nccl##name)>(dlsym(dlopen("libnccl.so.2", RTLD_NOW), "nccl" #name))
#else
#define NCCL(name) nccl##name
#endif

namespace {

using namespace std::chrono_literals;
using std::this_thread::sleep_for;

int number_in(const char* variable) { return std::stoi(std::getenv(variable)); }

struct Rank {
  void connect() {
    ncclUniqueId id;
    NCCL(GetUniqueId)(&id);
    NCCL(CommInitRank)(&comm, size, id, rank);
    cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    cudaEventCreate(&event);
    cudaMalloc(&data, 1U << 20U);
    cudaLoadKernel(kForward);
  }

  /// The call runs on a stream of its own, which events tie to the default stream.
  void beside(const std::function<void()>& call) const {
    cudaEventRecord(event, nullptr);
    cudaStreamWaitEvent(side, event);
    call();
    cudaEventRecord(event, side);
    cudaStreamWaitEvent(nullptr, event);
  }
  void all_reduce(std::size_t count) const {
    beside([&] { NCCL(AllReduce)(data, data, count, ncclFloat32, ncclSum, comm, side); });  // the all-reduce
  }
  void forward() const {
    beside([&] { NCCL(Bcast)(data, 512, ncclFloat32, 0, comm, side); });
    cudaLaunchKernel(kForward, nullptr, [] {});
  }
  void read_loss() const {
    float loss = 0;
    cudaMemcpyAsync(&loss, data, sizeof loss, cudaMemcpyDeviceToHost, nullptr);
    cudaStreamSynchronize(nullptr);
  }
  void train(int steps, bool backward = true) const {
    for (int step = 0; step < steps; ++step) {
      forward();
      if (backward) all_reduce(4096);
      all_reduce(1);
      read_loss();
    }
  }
  void host_barrier() const {
    std::ofstream("barrier" + std::to_string(rank)).flush();
    for (int other = 0; other < size; ++other) {
      while (!std::filesystem::exists("barrier" + std::to_string(other))) sleep_for(10ms);
    }
  }
  void stop_if_mine(std::chrono::seconds time = 1h) const { sleep_for(mine ? time : 0s); }

  void pipeline() const {
    for (int turn = 0; turn < 4; ++turn) {
      const bool sends_first = rank % 2 == 0 && !(mine && turn == 3);
      for (const bool sends : {sends_first, !sends_first}) {
        beside([&] {
          sends ? NCCL(Send)(data, 4096, ncclFloat32, rank ^ 1, comm, side)
                : NCCL(Recv)(data, 4096, ncclFloat32, rank ^ 1, comm, side);
        });
      }
      cudaDeviceSynchronize();
    }
  }

  void register_window() const {
    ncclWindow_t window = nullptr;
    NCCL(CommWindowRegister)(comm, data, 1U << 20U, &window, NCCL_WIN_COLL_SYMMETRIC);
  }

  /// The culprit leaves out its second signal, so the next rank never starts its next collective.
  void pass_signal() const {
    register_window();
    for (int turn = 0; turn < 2; ++turn) {
      if (!mine || turn == 0) NCCL(Signal)((rank + 1) % size, 0, 0, 0, comm, side);
      ncclWaitSignalDesc_t previous{1, (rank + size - 1) % size, 0, 0};
      NCCL(WaitSignal)(1, &previous, comm, side);
    }
  }

  /// Puts to every peer, and waits for two puts from each, in one group. A transfer may join that group.
  void exchange(int puts, bool with_transfer = false) const {
    std::vector<ncclWaitSignalDesc_t> peers;
    NCCL(GroupStart)();
    for (int peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      peers.push_back({2, peer, 0, 0});
      for (int put = 0; put < puts; ++put)
        NCCL(PutSignal)(data, 8, ncclFloat32, peer, nullptr, 0, 0, 0, 0, comm, side);
    }
    NCCL(WaitSignal)(size - 1, peers.data(), comm, side);
    if (with_transfer) NCCL(Bcast)(data, 512, ncclFloat32, 0, comm, side);
    NCCL(GroupEnd)();
  }

  /// The culprit makes one put too few in the last exchange, and stops.
  void put_too_few(bool with_transfer) const {
    register_window();
    exchange(2, with_transfer);
    exchange(mine ? 1 : 2);
    stop_if_mine();
  }

  /// Ranks 0 and 1 begin, and each later rank is taken in by the one before it. They then train on a split.
  void grow() const {
    Rank grown = *this;
    NCCL(CommSplit)(comm, rank < 2 ? 0 : -1, rank, &grown.comm, nullptr);
    for (int joiner = std::max(rank, 2); joiner < size; ++joiner) {
      ncclUniqueId id;
      const std::string file = "id" + std::to_string(joiner);
      if (rank == joiner - 1) {
        NCCL(CommGetUniqueId)(grown.comm, &id);
        std::ofstream(file).write(id.internal, sizeof id);
      }
      while (rank == joiner && !std::ifstream(file).read(id.internal, sizeof id)) sleep_for(10ms);
      const bool joins = rank == joiner;
      NCCL(CommGrow)(grown.comm, joiner + 1, joins ? &id : nullptr, joins ? rank : -1, &grown.comm, nullptr);
    }
    NCCL(CommSplit)(grown.comm, 0, rank, &grown.comm, nullptr);
    grown.train(1);
    stop_if_mine();
    grown.train(1);
  }

  /// The culprit has waited for over a second by then.
  /// So only its peers' progress shows that it is the cause.
  void suspend_before_peers_arrive() const {
    sleep_for(mine ? 0ms : 2000ms);
    all_reduce(1);
    if (mine) sleep_for(1500ms), (void)std::raise(SIGSTOP);
  }

  /// Ranks 0 and 1 reduce on a communicator of their own, and no rank needs the suspended one.
  void suspend_beside_pair() const {
    ncclComm_t pair = nullptr;
    NCCL(CommSplit)(comm, rank / 2, rank, &pair, nullptr);
    if (mine) (void)std::raise(SIGSTOP);
    if (rank < 2) NCCL(Reduce)(data, data, 8, ncclFloat32, ncclSum, 0, pair, side);
    sleep_for(1h);
  }

  static void poll(ncclComm_t polled) {
    for (ncclResult_t state = ncclInProgress; NCCL(CommGetAsyncError)(polled, &state), state != ncclSuccess;)
      sleep_for(5ms);
  }
  [[nodiscard]] ncclComm_t begin_nonblocking_init() const {
    ncclComm_t made = nullptr;
    ncclConfig_t config{.blocking = 0};
    ncclUniqueId id;
    NCCL(GetUniqueId)(&id);
    NCCL(CommInitRankConfig)(&made, size, id, rank, &config);
    return made;
  }
  /// As PyTorch does: it waits for the parent, and then for the handle to arrive.
  void split_in_background(ncclComm_t parent, int color, ncclComm_t& part) const {
    poll(parent);
    NCCL(CommSplit)(parent, color, rank, &part, nullptr);
    while (color >= 0 && std::atomic_ref(part).load() == nullptr) sleep_for(5ms);
  }
  void reduce_in_background(ncclComm_t on) const {
    poll(on);
    beside([&] { NCCL(AllReduce)(data, data, 8, ncclFloat32, ncclSum, on, side), poll(on); });
    read_loss();
  }

  /// Makes several splits before it uses any, and one that it never uses. Another thread uses one first.
  void use_nonblocking_splits(const std::function<void()>& meanwhile) const {
    static std::array<ncclComm_t, 4> parts{};
    auto* const world = begin_nonblocking_init();
    split_in_background(world, 0, parts[0]);
    split_in_background(world, rank / 2, parts[1]);
    split_in_background(world, rank % 2, parts[2]);
    split_in_background(world, rank == 0 ? -1 : 0, parts[3]);
    std::thread([&] { reduce_in_background(parts[1]); }).join();
    reduce_in_background(parts[2]);
    meanwhile();
    reduce_in_background(parts[1]);
  }

  /// Two splits write their handles to one variable, and the first one's parent is not polled in between.
  void reuse_split_handle() const {
    static ncclComm_t part = nullptr;
    auto* const first = begin_nonblocking_init();
    poll(first);
    split_in_background(first, rank % 2, part);
    auto* const earlier = part;
    split_in_background(begin_nonblocking_init(), rank / 2, part);
    reduce_in_background(part);
    reduce_in_background(earlier);
    stop_if_mine();
    reduce_in_background(part);
    sleep_for(1h);
  }

  /// Only the given rank makes the split. It waits for it in its own code, where no recording shows that.
  void split_alone() const {
    static ncclComm_t part = nullptr;
    auto* const world = begin_nonblocking_init();
    poll(world);
    if (mine) split_in_background(world, 0, part);
    train(1);
  }

  void replay() const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    cudaStreamBeginCapture(side, cudaStreamCaptureModeThreadLocal);
    NCCL(AllReduce)(data, data, 1024, ncclFloat32, ncclSum, comm, side);
    cudaStreamEndCapture(side, &graph);
    cudaGraphInstantiateWithFlags(&executable, graph, 0);
    cudaGraphDestroy(graph);
    for (int turn = 0; turn < 5; ++turn) {
      if (turn == 4) stop_if_mine();
      cudaGraphLaunch(executable, nullptr);
      cudaDeviceSynchronize();
    }
    cudaGraphExecDestroy(executable);
  }

  /// Makes and closes more communicators than a recording has room for. Each is made from the one before it.
  void churn() const {
    Rank current = *this;
    for (int turn = 0; turn < 2200; ++turn) {
      ncclComm_t next = nullptr;
      ncclComm_t none = nullptr;
      NCCL(CommSplit)(current.comm, 0, rank, &next, nullptr);
      // The ranks then differ in which closed communicators they still remember.
      if (turn % 8 == 0) NCCL(CommSplit)(next, rank == 0 ? 0 : NCCL_SPLIT_NOCOLOR, rank, &none, nullptr);
      if (current.comm != comm) NCCL(CommDestroy)(current.comm);
      current.comm = next;
      if (turn % 50 == 0) current.train(1);
    }
    stop_if_mine();
    current.train(1);
  }

  /// As a fault-tolerant job does: a call fails, and it goes on with a new communicator.
  void recover() const {
    Rank part = *this;
    NCCL(CommSplit)(comm, 0, rank, &part.comm, nullptr);
    NCCL(Bcast)(data, 8, ncclFloat32, size, part.comm, side);
    NCCL(CommAbort)(part.comm);
  }

  /// Rank 0 receives early, and computes what rank 1 needs before it can send.
  void compute_beside_receive() const {
    for (const bool waits : {false, true}) {
      if (rank == 0) NCCL(Recv)(data, 8, ncclFloat32, 1, comm, side);
      cudaLaunchKernel(kForward, nullptr, [] {});
      cudaStreamSynchronize(nullptr);
      if (waits) host_barrier();
      if (rank == 1) NCCL(Send)(data, 8, ncclFloat32, 0, comm, side);
      cudaStreamSynchronize(side);
    }
  }

  /// Each rank of a pair receives on one communicator. A thread that has made no call yet sends on another.
  void send_from_new_thread() const {
    std::array<ncclComm_t, 2> directions{};
    for (ncclComm_t& one : directions) NCCL(CommSplit)(comm, rank / 2, rank, &one, nullptr);
    cudaStream_t sending = nullptr;
    cudaStreamCreateWithFlags(&sending, cudaStreamNonBlocking);
    const int peer = 1 - rank % 2;
    const auto send = [&] { NCCL(Send)(data + 64, 8, ncclFloat32, peer, directions.at(peer), sending); };
    const auto receive = [&] { NCCL(Recv)(data, 8, ncclFloat32, peer, directions.at(rank % 2), side); };
    peer == 0 ? (receive(), send()) : (send(), receive());
    std::thread sender([&] { sleep_for(2s), send(); });
    receive();
    cudaStreamSynchronize(side);
    sender.join();
  }

  /// Leaves a mark queued for a while, so that the poller asks about it meanwhile.
  void beside_waiting_call(const std::function<void()>& meanwhile) const {
    if (mine) sleep_for(300ms);
    NCCL(AllReduce)(data, data, 8, ncclFloat32, ncclSum, comm, side);
    meanwhile();
  }
  /// A copy of the rank, with a communicator and a stream of its own.
  [[nodiscard]] Rank with_second_comm() const {
    Rank second = *this;
    NCCL(CommSplit)(comm, 0, rank, &second.comm, nullptr);
    cudaStreamCreateWithFlags(&second.side, cudaStreamNonBlocking);
    cudaMalloc(&second.data, 64);
    return second;
  }
  void start_heartbeat() const {
    std::thread([second = with_second_comm()] {
      for (;; sleep_for(300ms)) {
        NCCL(AllReduce)(second.data, second.data, 1, ncclFloat32, ncclSum, second.comm, second.side);
        cudaStreamSynchronize(second.side);
      }
    }).detach();
    sleep_for(700ms);
  }
  /// The culprit's peers await its order to stop, while all of them go on with small and rare calls.
  void listen_beside_training() const {
    const Rank second = with_second_comm();
    const auto await_order = [&] {
      NCCL(AllReduce)(second.data, second.data, 1, ncclFloat32, ncclSum, second.comm, second.side);
      cudaStreamSynchronize(second.side);
    };
    await_order();
    std::jthread listener([&] { mine ? void() : await_order(); });
    for (int step = 0; step < 14; ++step) all_reduce(1), read_loss(), sleep_for(300ms);
    if (mine) await_order();
  }
  /// The culprit's main thread awaits the order to stop, while a second thread makes a small call in each
  /// step. The other ranks train with large calls among themselves, or else with kernels on every rank.
  void listen_beside_worker(bool others_train) const {
    const Rank second = with_second_comm();
    ncclComm_t trainers = nullptr;
    NCCL(CommSplit)(comm, mine ? 1 : 0, rank, &trainers, nullptr);
    const auto pass_order = [&] {
      NCCL(AllReduce)(second.data, second.data, 1, ncclFloat32, ncclSum, second.comm, second.side);
      cudaStreamSynchronize(second.side);
    };
    pass_order();
    std::jthread worker([&] {
      for (int step = 0; step < 12; ++step, sleep_for(300ms)) {
        if (!others_train) cudaLaunchKernel(kForward, side, [] {});
        if (others_train && !mine) NCCL(AllReduce)(data, data, 2048, ncclFloat32, ncclSum, trainers, side);
        NCCL(AllReduce)(data, data, 1, ncclFloat32, ncclSum, comm, side);
        cudaStreamSynchronize(side);
      }
    });
    if (!mine) worker.join();
    pass_order();
  }
  void say(const char* what) const { std::printf("rank %d %s\n", rank, what), std::fflush(stdout); }
  static void die_if(bool condition) { condition ? (sleep_for(100ms), _exit(3)) : void(); }
  void capture_globally() const {
    cudaStream_t captured = nullptr;
    cudaGraph_t graph = nullptr;
    cudaStreamCreateWithFlags(&captured, cudaStreamNonBlocking);
    cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal);
    sleep_for(200ms);
    if (cudaStreamEndCapture(captured, &graph) != cudaSuccess) _exit(9);
  }
  void reset_device() const {
    cudaDeviceReset();
    cudaEventCreate(&event);
  }

  /// Uses more streams than a recording has room for, and destroys each while its call may still be running.
  void use_many_streams() const {
    for (int turn = 0; turn < 1200; ++turn) {
      cudaStream_t stream = nullptr;
      cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
      NCCL(AllReduce)(data, data, 8, ncclFloat32, ncclSum, comm, stream);
      if (turn % 20 == 19) cudaStreamSynchronize(stream);
      cudaStreamDestroy(stream);
    }
  }

  /// Prints the threads of the recorder, and the signals that each has blocked.
  static void show_recorders_threads(const char* when) {
    for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
      std::ifstream status(thread.path() / "status");
      std::map<std::string, std::string> fields;
      for (std::string name; status >> name;) std::getline(status >> std::ws, fields[name]);
      if (fields["Name:"].starts_with("nccl-scn"))
        std::printf("%s %s %s\n", when, fields["SigBlk:"].c_str(),
                    fields["voluntary_ctxt_switches:"].c_str());
    }
  }

  /// As PyTorch's watchdog does at its own timeout.
  void abort_later() const {
    std::thread([this] {
      sleep_for(3s);
      NCCL(CommAbort)(comm);
      sleep_for(200ms);
      std::printf("rank %d gives up\n", rank);
      (void)std::fflush(stdout);
      _exit(6);
    }).detach();
    train(1);
    sleep_for(1h);
  }

  /// As a data loader does. The child makes a CUDA call, and then becomes another program.
  static void fork_child() {
    if (fork() == 0) {
      cudaLoadKernel(kForward);
      execlp("true", "true", nullptr);
    }
    wait(nullptr);
  }

  static constexpr const char* kForward = "_Z7forwardPf";
  bool mine = false;
  int rank = number_in("RANK");
  int size = number_in("WORLD_SIZE");
  ncclComm_t comm = nullptr;
  cudaStream_t side = nullptr;
  mutable cudaEvent_t event = nullptr;
  float* data = nullptr;
};

/// One thread drives every GPU.
void one_thread(int culprit) {
  std::array<ncclComm_t, 3> comms{};
  std::array<cudaStream_t, 3> streams{};
  std::array<float*, 3> buffers{};
  NCCL(CommInitAll)(comms.data(), 3, nullptr);
  for (int gpu = 0; gpu < 3; ++gpu) {
    cudaSetDevice(gpu);
    cudaStreamCreate(&streams.at(gpu));
    cudaMalloc(&buffers.at(gpu), 64);
  }
  for (const int left_out : {-1, culprit}) {
    NCCL(GroupStart)();
    for (int gpu = 0; gpu < 3; ++gpu) {
      if (gpu == left_out) continue;
      NCCL(AllReduce)
      (buffers.at(gpu), buffers.at(gpu), 8, ncclFloat32, ncclSum, comms.at(gpu), streams.at(gpu));
    }
    NCCL(GroupEnd)();
  }
  for (int gpu = 0; gpu < 3; ++gpu) {
    cudaSetDevice(gpu);
    cudaStreamSynchronize(streams.at(gpu));
  }
}

/// It spends nearly all its time in NCCL calls, and none of them meets another rank.
void lone_rank() {
  ncclComm_t comm = nullptr;
  float* data = nullptr;
  NCCL(CommInitAll)(&comm, 1, nullptr);
  cudaMalloc(&data, 64);
  for (const auto end = std::chrono::steady_clock::now() + 2s; std::chrono::steady_clock::now() < end;)
    NCCL(AllReduce)(data, data, 8, ncclFloat32, ncclSum, comm, nullptr);
}

/// What the rank does in the middle of its training, by the name of the mistake.
std::map<std::string, std::function<void()>> mistakes_of(const Rank& own) {
  return {
      {"healthy", [] {}},
      {"forks", Rank::fork_child},
      {"stops-after-churn", [&] { own.churn(); }},
      {"stops-after-recovery", [&] { own.recover(), own.train(1), own.stop_if_mine(); }},
      {"stops-after-many-streams", [&] { own.use_many_streams(), own.stop_if_mine(); }},
      {"stops-after-reset", [&] { own.reset_device(), own.train(1), own.stop_if_mine(); }},
      {"computes-beside-receive", [&] { own.compute_beside_receive(); }},
      {"sends-from-new-thread", [&] { own.send_from_new_thread(); }},
      {"captures-globally", [&] { own.beside_waiting_call([&] { own.capture_globally(); }); }},
      {"resets-device", [&] { own.beside_waiting_call([&] { own.reset_device(); }); }},
      {"exits-while-waiting", [&] { own.beside_waiting_call([] { std::exit(0); }); }},
      {"shows-threads",
       [] {
         for (const char* when : {"idle", "later"}) sleep_for(2s), Rank::show_recorders_threads(when);
       }},
      {"stops-in-first-attempt", [&] { own.stop_if_mine(number_in("ATTEMPT") == 0 ? 1h : 0h); }},
      {"idle", [] { sleep_for(2s); }},
      {"stops-late", [&] { own.train(2000), own.stop_if_mine(); }},
      {"slow-checkpoint", [&] { own.stop_if_mine(2s); }},
      {"stuck-loader", [&] { own.stop_if_mine(); }},
      {"suspended-in-a-call", [&] { own.suspend_before_peers_arrive(); }},
      {"suspended-beside-a-pair", [&] { own.suspend_beside_pair(); }},
      {"reuses-split-handle", [&] { own.reuse_split_handle(); }},
      {"dies", [&] { own.mine ? _exit(3) : void(); }},
      {"victim-times-out",
       [&] {
         if (own.rank == 0) std::thread([] { sleep_for(3s), _exit(3); }).detach();
         own.stop_if_mine();
       }},
      {"dies-later", [&] { Rank::die_if(own.mine); }},
      {"dies-in-first-attempt", [&] { Rank::die_if(own.mine && number_in("ATTEMPT") == 0); }},
      {"stops-after-restart",
       [&] { number_in("ATTEMPT") == 0 ? Rank::die_if(own.rank == 1) : own.stop_if_mine(); }},
      {"trains-for-ever", [&] { own.say("is training"), own.train(INT32_MAX); }},
      {"all-stop", [&] { own.say("has stopped"), sleep_for(1h); }},
      {"stops-beside-heartbeat", [&] { own.start_heartbeat(), own.stop_if_mine(); }},
      {"listens-beside-training", [&] { own.listen_beside_training(); }},
      {"listens-beside-trainers", [&] { own.listen_beside_worker(true); }},
      {"listens-beside-kernels", [&] { own.listen_beside_worker(false); }},
      {"dies-between-calls", [&] { Rank::die_if(own.mine), sleep_for(1h); }},
      {"skips-own-collective",
       [&] { cudaLaunchKernel(Rank::kForward, nullptr, [&] { sleep_for(own.mine ? 0h : 1h); }); }},
      {"gives-up", [&] { own.mine ? own.stop_if_mine() : own.abort_later(); }},
      {"skips-backward", [&] { own.train(1, !own.mine); }},
      {"wrong-root",
       [&] {
         NCCL(Bcast)
         (own.data, 512, ncclFloat32, own.mine ? 1 : 0, own.comm, own.side);
       }},
      {"no-root",
       [&] {
         NCCL(Bcast)
         (own.data, 512, ncclFloat32, own.mine ? 0 : 2, own.comm, own.side);
       }},
      {"pipeline-receives-first", [&] { own.pipeline(); }},
      {"skips-graph-replay", [&] { own.replay(); }},
      {"evaluates-alone",
       [&] {
         if (own.mine) own.forward();
         own.all_reduce(1);
       }},
      {"reads-before-host-barrier",
       [&] {
         if (!own.mine) own.host_barrier();
         own.all_reduce(1);
         own.read_loss();
         if (own.mine) own.host_barrier();
       }},
      {"skips-window", [&] { own.register_window(), own.mine ? own.stop_if_mine() : own.register_window(); }},
      {"stops-after-growth", [&] { own.grow(); }},
      {"idle-after-nonblocking-init", [&] { (void)own.begin_nonblocking_init(), sleep_for(2s); }},
      {"idle-after-nonblocking-splits", [&] { own.use_nonblocking_splits([] { sleep_for(2s); }); }},
      {"stops-after-nonblocking-splits", [&] { own.use_nonblocking_splits([&] { own.stop_if_mine(); }); }},
      {"stops-after-nonblocking-init",
       [&] {
         auto* const world = own.begin_nonblocking_init();
         own.stop_if_mine(), own.reduce_in_background(world);
       }},
      {"splits-alone", [&] { own.split_alone(); }},
      {"skips-signal", [&] { own.pass_signal(); }},
      {"exchanges", [&] { own.register_window(), own.exchange(2), own.exchange(2, true); }},
      {"stops-before-first-put", [&] { own.register_window(), own.stop_if_mine(), own.exchange(2); }},
      {"puts-too-few", [&] { own.put_too_few(false); }},
      {"puts-too-few-beside-transfer", [&] { own.put_too_few(true); }},
      {"endless-kernel", [&] { cudaLaunchKernel("_Z4spinx", nullptr, [&] { own.stop_if_mine(); }); }},
      {"slow-kernel",
       [&] {
         cudaLaunchKernel("_Z4spinx", nullptr, [&] { own.stop_if_mine(2s); });
         cudaDeviceSynchronize();
       }},
      {"runs-ahead",
       [&] {
         own.stop_if_mine();
         for (int step = 0; step < 5000; ++step) own.all_reduce(1);
       }},
  };
}

}  // namespace

int main(int /*count*/, char** words) {
  const std::string mistake = words[1];
  const int culprit = std::stoi(words[2]);
  if (mistake == "one-thread") return one_thread(culprit), 0;
  if (mistake == "lone-rank") return lone_rank(), 0;
  if (mistake == "static-nccl") {
    cudaLaunchKernel("_Z21ncclDevKernel_Genericv", nullptr, [] {});
    return sleep_for(1s), 0;
  }
  Rank own;
  own.mine = own.rank == culprit;
  cudaDeviceSynchronize();
  if (mistake == "never-connects") own.stop_if_mine();
  own.connect();
  if (mistake == "trains-at-exit") {
    static const Rank kKept = own;
    if (std::atexit([] { kKept.train(1), sleep_for(4s); }) != 0) return 1;
  }
  if (mistake == "shows-threads") Rank::show_recorders_threads("early");
  own.train(3);
  if (const auto mistakes = mistakes_of(own); mistakes.contains(mistake)) mistakes.at(mistake)();
  own.train(2);
  if (mistake != "trains-at-exit") NCCL(CommDestroy)(own.comm);
  std::printf("rank %d is done\n", own.rank);
}
