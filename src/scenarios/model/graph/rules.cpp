#include "scenarios/model/graph/rules.hpp"

#include <array>

namespace scn {
namespace {

constexpr std::string_view kCollectives = "NCCL user guide, Collective Operations";
constexpr std::string_view kP2p = "NCCL user guide, Point-to-point communication";
constexpr std::string_view kGroups = "NCCL user guide, Group Calls";
constexpr std::string_view kNcclStreams = "NCCL user guide, CUDA Stream Semantics";
constexpr std::string_view kGraphs = "NCCL user guide, Using NCCL with CUDA Graphs";
constexpr std::string_view kThreads = "NCCL user guide, Thread Safety";
constexpr std::string_view kConnect = "NCCL source, transport.cc: ncclTransportP2pSetup";
constexpr std::string_view kEvents = "CUDA Runtime API, Event Management";
constexpr std::string_view kLegacy = "CUDA Runtime API, Stream synchronization behavior";
constexpr std::string_view kExplicit = "CUDA Programming Guide, Explicit Synchronization";
constexpr std::string_view kVariables = "CUDA Programming Guide, CUDA Environment Variables";
constexpr std::string_view kOwnArguments = "NCCL source, misc/argcheck.cc, which sees one rank only";
constexpr std::string_view kInitAllocates = "inferred from the allocations in NCCL source, init.cc";
constexpr std::string_view kOwn = "the scenario's own host code";

constexpr std::string_view kSameOrder = "Issue the operations in the same order on every rank.";
constexpr std::string_view kCrossed = "comms/crossed-one-stream";
constexpr std::string_view kGroupThem = "Put each rank's sends and receives in one group.";
constexpr std::string_view kSameArguments = "Pass the same value on every rank.";
constexpr std::string_view kOwnGpu = "Give each rank its own GPU, or run with --layout processes.";

// clang-format off
constexpr auto kRules = std::to_array<RuleInfo>({
  {Rule::program_order, RuleClass::structure, "program-order", "", kSameOrder, kCrossed, kOwn},
  {Rule::launch, RuleClass::structure, "launch", "", kSameOrder, kCrossed, kNcclStreams},
  {Rule::same_launch, RuleClass::structure, "same-launch", "", kSameOrder, kCrossed, kGroups},
  {Rule::stream_order, RuleClass::requested, "stream-order", "A stream runs its work in order.", kSameOrder, kCrossed,
   "CUDA Programming Guide, CUDA Stream Ordering"},
  {Rule::stream_sync, RuleClass::requested, "sync", "", kSameOrder, kCrossed, kExplicit},
  {Rule::comm_order, RuleClass::requested, "communicator-order", "One communicator's operations run in the order issued, whatever their streams.",
   kSameOrder, "p2p/separate-streams", "NCCL source, enqueue.cc: ncclLaunchPrepare"},
  {Rule::poll, RuleClass::requested, "poll", "A non-blocking call stays in progress until its peers make theirs.", kSameOrder,
   "init/nonblocking-timeout", "NCCL source, group.cc: ncclGroupEndInternal"},
  {Rule::collective, RuleClass::requested, "collective", "A collective ends only when every rank of its communicator has started it.",
   "Issue collectives in the same order on every rank, across all communicators.", kCrossed, kCollectives},
  {Rule::recv, RuleClass::requested, "recv", "A receive holds its stream and its communicator until the send has started.",
   "Put each rank's sends and receives in one group, or let one side send first.", "p2p/recv-before-send", kP2p},
  {Rule::event, RuleClass::requested, "event", "An event orders the two streams as if they were one.",
   "Make the events order the operations in the same way on every rank.", "stream/event-order", kEvents},
  {Rule::joined_streams, RuleClass::requested, "joined-streams", "A group waits for every stream that it uses, and holds up all of them.",
   "Issue the operations of independent streams outside the group.", "stream/joined-by-group", kNcclStreams},
  {Rule::barrier, RuleClass::requested, "barrier", "No rank leaves a barrier until every rank has reached it.",
   "Put the barrier on the same side of the NCCL call on every rank.", "host/barrier-after-sync", kOwn},
  {Rule::thread_join, RuleClass::requested, "join", "A join waits for the helper thread's last step.",
   "Issue what the helper's peers need before joining it.", "threads/join-before-request", kOwn},
  {Rule::legacy_stream, RuleClass::requested, "legacy-stream", "The legacy stream and every blocking stream wait for each other.",
   "Run NCCL on a non-blocking stream, and copy asynchronously.", "stream/legacy", kLegacy},
  {Rule::flag, RuleClass::requested, "flag", "A kernel that spins on a flag holds its stream until the flag is set.",
   "Set the flag from the host, or from a stream that does not wait for the spinning one.", "stream/flag-wait", kOwn},
  {Rule::own_work, RuleClass::requested, "own-work", "NCCL's kernel starts only when the work before it has ended.",
   "Find out why that work does not end, or raise --timeout if it is only slow.", "stream/flag-wait", kNcclStreams},
  {Rule::init, RuleClass::requested, "init", "Initialisation waits for every rank of the new communicator.",
   "Create communicators in the same order, and at the same point, on every rank.", "init/crossed-order",
   "NCCL user guide, ncclCommInitRank"},
  {Rule::split, RuleClass::requested, "split", "A split waits for every rank of the parent, and a shrink for every rank that stays.",
   "Call it at the same point on every one of those ranks.", "init/partial-split",
   "NCCL user guide, Creating more communicators, and Shrinking a communicator"},
  {Rule::connect_peer, RuleClass::requested, "first-use", "The first send to or receive from a peer blocks the host until the peer makes the opposite call.",
   kGroupThem, "p2p/early-send", kConnect},
  {Rule::graph, RuleClass::requested, "graph", "Closing a communicator waits until every graph that captured it is destroyed.",
   "Destroy the graphs before the communicator.", "graph/comm-destroyed-first", "NCCL source, init.cc: commDestroySync"},
  {Rule::launch_blocking, RuleClass::requested, "launch-blocking", "With CUDA_LAUNCH_BLOCKING=1 a launch returns only when its kernel has ended.",
   "Unset CUDA_LAUNCH_BLOCKING, or let no rank wait on the host between its peers' launches.", "cuda/launch-blocking", kVariables},
  {Rule::one_thread, RuleClass::requested, "one-thread", "With CUDA_LAUNCH_BLOCKING=1 a thread that drives several GPUs never gets past its first launch.",
   "Unset CUDA_LAUNCH_BLOCKING, or use a thread per GPU.", "cuda/launch-blocking",
   "NCCL source, group.cc: doLaunches, which launches on one GPU after another"},

  {Rule::rooted, RuleClass::requested, "rooted-collective", "A broadcast or a reduce blocks once NCCL's buffers are full.",
   "Issue collectives in the same order on every rank, and do not count on one ending early.", "absent/one-sided-broadcast",
   "inferred from NCCL source, device/broadcast.h: runRing"},
  {Rule::send, RuleClass::requested, "send-buffering", "A send ends before its receive only if it fits NCCL's buffers, which depends on size, transport and version.",
   "Put each rank's sends and receives in one group, or let one side receive first.", "p2p/send-before-recv",
   "NCCL source, device/prims_simple.h: waitPeer; the user guide promises no buffering"},
  {Rule::handshake, RuleClass::requested, "first-use-handshake", "A group that connects new peers may hold each of them until all have arrived.",
   "Connect the peers beforehand, with one small grouped exchange on all ranks.", "p2p/first-use-unmatched", kConnect},
  {Rule::connect_collective, RuleClass::requested, "first-collective", "Since NCCL 2.22 the first use of an algorithm blocks the host until the other ranks arrive. So may a captured or registered collective on an NVSwitch.",
   "Issue collectives in the same order on every rank, with no host wait that keeps a peer from its call.",
   "comms/first-collective", "NCCL source, group.cc: ncclCollPreconnect, and transport/nvls.cc: nvlsRegisterBuffer"},
  {Rule::window, RuleClass::requested, "window", "Registering a window waits for every rank of the communicator.",
   "Register windows in the same order, and at the same point, on every rank; never from an allocator's hook.", "memory/window-on-some-ranks",
   "NCCL user guide, ncclCommWindowRegister"},
  {Rule::signal, RuleClass::requested, "signal", "A wait_signal holds its stream until the peer's next put or signal has run.",
   "Give each wait_signal a put or signal on the peer, and queue that before the peer's own waits.", "memory/one-sided",
   "NCCL user guide, ncclWaitSignal"},
  {Rule::first_signal, RuleClass::requested, "first-signal", "The first one-sided call on a communicator registers a window for its signals, and so waits for every rank.",
   "Let every rank make its first one-sided call at the same point, or use a communicator of only the ranks that make any.", "memory/one-sided",
   "NCCL source, enqueue.cc: rmaTaskAppend, and rma/rma_ce.cc: ncclRmaCeInit"},
  {Rule::lock, RuleClass::requested, "lock", "One thread of a process holds a lock at a time.",
   "Release the lock before a call that waits for another thread or rank, and take locks in one order.", "host/lock", kOwn},
  {Rule::watchdog, RuleClass::requested, "watchdog", "A helper aborts only after the main thread's last call on that communicator, since a later call would use a freed one.",
   "Let the main thread's calls on the communicator end with the one that gets stuck, and connect it beforehand.", "teardown/watchdog", kThreads},
  {Rule::connect_order, RuleClass::side_effect, "peers-first", "A group connects its new peers before it connects a collective, so a peer that is late holds up the collective's other ranks too.",
   "Issue the collective before the group, or connect the peers beforehand.", "p2p/peers-before-collective", "NCCL source, group.cc: groupLaunch"},
  {Rule::overlap, RuleClass::side_effect, "no-overlap", "CUDA does not promise that kernels on different streams run at the same time.",
   "Use the communicators in the same order on every rank.", "comms/crossed-two-streams",
   "CUDA Programming Guide, More on Streams and Events; NCCL user guide, Using multiple NCCL communicators concurrently"},
  {Rule::group_order, RuleClass::side_effect, "order-in-group", "A group launches its communicators one after another, in an order that depends on the version, and collectives before sends.",
   "Give every rank the same group, with its communicators in the same order.", "comms/crossed-in-group",
   "NCCL source, include/group.h: ncclGroupCommJoin, and enqueue.cc: ncclLaunchPrepare"},
  {Rule::hardware_queue, RuleClass::side_effect, "hardware-queue", "With more streams than CUDA_DEVICE_MAX_CONNECTIONS, unrelated streams share a queue.",
   "Use fewer streams, raise CUDA_DEVICE_MAX_CONNECTIONS, or issue work in an order that one queue could run.",
   "comms/crossed-two-streams", kVariables},
  {Rule::launch_queue, RuleClass::side_effect, "launch-queue", "A launch blocks the host once too much is queued behind a waiting kernel.",
   "Release the peer before queueing long runs of work behind an NCCL call.", "cuda/launch-queue",
   "measured, since CUDA documents no depth; NCCL source, enqueue.cc: waitWorkFifoAvailable"},
  {Rule::relaunch, RuleClass::side_effect, "graph-relaunch", "Launching a graph again may block the host until its last launch has run.",
   "Release the peer before launching the graph again.", "graph/relaunch", "measured, with NCCL over sockets"},
  {Rule::group_launch_mode, RuleClass::side_effect, "group-launch-mode", "With NCCL_LAUNCH_MODE=GROUP each launch waits for all of the communicator's ranks in the process.",
   "Unset NCCL_LAUNCH_MODE, or let every rank take part in every launch.", "p2p/group-launch-mode", "NCCL source, group.cc: doLaunches"},
  {Rule::driver_lock, RuleClass::side_effect, "driver-lock", "A CUDA call that waits for the GPU may hold a lock that other threads of the process need.",
   "Synchronise the stream before that call, or use a process per GPU.", "cuda/calls-around-collective",
   "measured for launches beside free, free_host and lazy loading; CUDA Runtime API, API synchronization behavior, lets any call block on contention"},
  {Rule::pageable_copy, RuleClass::side_effect, "pageable-copy", "A copy to or from pageable memory may wait for its stream, and meanwhile stall other threads' first-use connections, graph_destroy and pageable copies.",
   "Use pinned memory, or synchronise the stream before the copy at a point where the peers can get there.", "cuda/pageable-copy",
   "CUDA Runtime API, API synchronization behavior; the stalls of other threads were measured"},
  {Rule::allocation, RuleClass::side_effect, "allocation", "An allocation may wait for the kernels on its GPU.",
   "Allocate before the NCCL calls, or use cudaMallocAsync.", "cuda/malloc",
   "CUDA Programming Guide, More on Streams and Events: Implicit Synchronization"},
  {Rule::free, RuleClass::side_effect, "free", "cudaFree may wait for the kernels on every GPU of the process.",
   "Free between two barriers with no NCCL work in flight, or use cudaFreeAsync.", "cuda/free-between-collectives",
   "CUDA Runtime API, cudaFree; the wait for other GPUs is only reported, in PyTorch issue 50925"},
  {Rule::free_host, RuleClass::side_effect, "free-pinned", "cudaFreeHost may wait for the kernels on every GPU of the process.",
   "Keep pinned buffers, or free them between two barriers with no NCCL work in flight.", "cuda/free-pinned",
   "undocumented: measured on one GPU, and reported across GPUs in NCCL issue 48"},
  {Rule::init_sync, RuleClass::side_effect, "init-synchronises", "Creating or connecting a communicator allocates memory, which may wait for running kernels.",
   "Create communicators while no NCCL work is in flight.", "init/while-busy", kInitAllocates},
  {Rule::window_sync, RuleClass::side_effect, "window-synchronises", "Registering or deregistering a window maps memory, which may wait for running kernels.",
   "Register and deregister windows between two barriers with no NCCL work in flight.", "memory/symmetric-collectives",
   "NCCL source, dev_runtime.cc: symWindowCreate and symWindowDestroy; reported in NCCL issue 2184"},
  {Rule::split_share, RuleClass::side_effect, "split-share", "Communicators that share resources launch in one order, whatever their streams.",
   "Use them in the same order on every rank, or split them with split_share=no.", "comms/shared-split", "NCCL source, enqueue.cc: ncclLaunchPrepare"},
  {Rule::close_peers, RuleClass::side_effect, "close-together", "Finalize, destroy and abort may wait for the other ranks of the node to do the same.",
   "Close communicators on every rank, in the same order, with no host wait between the ranks' calls.", "teardown/some-ranks-only",
   "NCCL user guide, Finalizing a communicator, ncclCommDestroy and ncclCommAbort"},
  {Rule::close_sync, RuleClass::side_effect, "close-synchronises", "Destroy and abort free memory, which may wait for other communicators' kernels.",
   "Abort all communicators in one group; destroy them between two barriers with no NCCL work in flight.", "teardown/abort-order",
   "inferred from the frees in NCCL source, init.cc: commFree"},
  {Rule::peer_aborted, RuleClass::side_effect, "peer-aborted", "An abort tells the peers nothing, so they may wait for that rank for ever.",
   "Once any rank aborts, abort on every rank.", "teardown/shrink-then-destroy", "NCCL user guide, Fault Tolerance"},
  {Rule::lazy_load, RuleClass::side_effect, "lazy-loading", "The first launch of a kernel loads it, which may wait for the kernels on its GPU.",
   "Launch the kernel once beforehand, or set CUDA_MODULE_LOADING=EAGER.", "cuda/lazy-kernel", "CUDA Programming Guide, Lazy Loading"},
  {Rule::shared_stream, RuleClass::side_effect, "threads-share-stream", "Two threads of the rank use one stream or GPU in no fixed order.",
   "Give each thread its own non-blocking stream, and synchronise only that.", "threads/two-communicators", kExplicit},
  {Rule::sharing_sync, RuleClass::sharing, "shared-gpu", "Threads on one GPU share a context, so this call waits for the other ranks' kernels too.",
   kOwnGpu, "sharing/device-sync",
   "CUDA Programming Guide, Explicit Synchronization; measured or inferred for calls other than device_sync"},
  {Rule::sharing_legacy, RuleClass::sharing, "shared-legacy-stream", "Threads on one GPU share one legacy stream.", kOwnGpu, "sharing/default-stream", kLegacy},
  {Rule::sharing_copy, RuleClass::sharing, "shared-pageable-copy", "A pageable copy that waits for its stream stalls other ranks' pageable copies in that direction on its GPU.",
   "Use pinned memory, or synchronise the stream before each copy.", "sharing/pageable-copies",
   "measured for copies to the host; inferred for copies to the GPU"},
  {Rule::sharing_relaunch, RuleClass::sharing, "shared-graph-launch", "A thread that launches a running graph again may block, and meanwhile stall the graph launches of other ranks on its GPU.",
   "Put a barrier between two launches of a graph, or give each rank its own GPU.", "sharing/graph-relaunch",
   "measured, with NCCL over sockets"},
  {Rule::sharing_capture, RuleClass::sharing, "shared-capture", "A captured NCCL call may wait for the kernels on its GPU, and meanwhile stall the launches of other ranks there.",
   "Synchronise the stream before the capture, or give each rank its own GPU.", "sharing/capture",
   "inferred from where the threads of a hung program stood"},
  {Rule::sharing_stack, RuleClass::sharing, "shared-kernel-stack", "A kernel that needs a larger stack waits for every kernel of the context, the other ranks' too.",
   "Set NCCL_SET_STACK_SIZE=1, or give each rank its own GPU.", "sharing/kernel-stack",
   "measured; the cause is inferred from NCCL user guide, NCCL_SET_STACK_SIZE"},
  {Rule::sharing_blocking, RuleClass::sharing, "shared-launch-blocking", "With CUDA_LAUNCH_BLOCKING=1 a launch may wait for every kernel of the context, the other ranks' too.",
   kOwnGpu, "sharing/launch-blocking", "measured"},

  {Rule::different_collective, RuleClass::mismatch, "collective", "NCCL pairs a communicator's collectives by their order and does not compare them.",
   "Call the same collectives in the same order on every rank.", "mismatch/collective", kCollectives},
  {Rule::different_count, RuleClass::mismatch, "count", "NCCL does not compare counts: the result is a hang or wrong data.", kSameArguments, "mismatch/count", kCollectives},
  {Rule::different_type, RuleClass::mismatch, "type", "NCCL does not compare types: the result is a hang or wrong data.", kSameArguments, "mismatch/type", kCollectives},
  {Rule::different_operator, RuleClass::mismatch, "operator", "NCCL does not compare operators: the result is wrong data, or on an NVSwitch perhaps a hang.",
   kSameArguments, "mismatch/operator", kOwnArguments},
  {Rule::different_root, RuleClass::mismatch, "root", "NCCL does not compare roots: the result is a hang or wrong data.", kSameArguments, "mismatch/root", kOwnArguments},
  {Rule::different_capture, RuleClass::mismatch, "use of a graph", "An operation must come from a graph on all of its ranks or on none.",
   "Capture and launch the graph on every rank.", "graph/captured-on-some-ranks", kGraphs},
  {Rule::different_grouping, RuleClass::mismatch, "grouping", "NCCL sorts and fuses the collectives of a group, so ranks that group differently run different kernels.",
   "Group the collectives in the same way on every rank.", "mismatch/grouping", "NCCL source, enqueue.cc: ncclPrepareTasks"},
  {Rule::different_message, RuleClass::mismatch, "count or type", "Sends and receives pair up in order, and NCCL does not compare them.",
   "Give the receive the count and type of its send.", "mismatch/p2p-size", kP2p},
  {Rule::crossed_peer_queue, RuleClass::mismatch, "order against an all_to_all, gather or scatter", "Those calls are made of sends and receives, and share their queues.",
   kSameOrder, "mismatch/collective", "NCCL source, enqueue.cc: taskAppend"},
  {Rule::facing_connections, RuleClass::mismatch, "directions that they connect first", "Peers half a ring apart then exchange the wrong records: an error, a crash or a hang.",
   "Group the send and the receive on both sides, or let one side receive first.", "p2p/half-grouped", kConnect},

  {Rule::stale_read, RuleClass::undefined, "stale-read", "reads a result that nothing has waited for, so it may see old data",
   "Use the same stream, or record an event after the operation and wait for it before the read.", "stream/stale-copy", kNcclStreams},
  {Rule::other_payload, RuleClass::undefined, "other-payload", "expects another payload than the send that it pairs with",
   "Receive the messages of one peer in the order in which it sends them.", "p2p/crossed-messages", kP2p},
  {Rule::different_setting, RuleClass::undefined, "different-setting", "runs with another value of a variable that must be the same on all ranks",
   "Give every rank the same NCCL settings.", "mismatch/settings", "NCCL user guide, Environment Variables; NCCL source, graph/tuning.cc, where each rank chooses alone"},
  {Rule::crossed_sharing, RuleClass::undefined, "crossed-sharing", "meets a call on another communicator, since the two share their connections",
   "Use them in the same order on every rank, or split them with split_share=no.", "comms/shared-split", "measured on NCCL 2.30.7 and 2.32.3"},
  {Rule::early_deregistration, RuleClass::undefined, "early-deregistration", "may come while a transfer still uses the registered buffers",
   "Wait for the communicator's work before deregistering.", "memory/registered", "NCCL user guide, ncclCommWindowDeregister"},
  {Rule::background_launch, RuleClass::undefined, "background-launch", "is launched by a thread of NCCL's, so it runs on that thread's per-thread stream and not on the caller's",
   "Give a non-blocking communicator a stream that was created explicitly.", "misuse/per-thread-stream", "NCCL source, group.cc: ncclGroupEndInternal"},
  {Rule::unpolled, RuleClass::undefined, "unpolled", "comes while a call on a non-blocking communicator may still be in progress",
   "Poll the communicator until it is ready before using it or its stream.", "misuse/unpolled", kGroups},
  {Rule::open_group, RuleClass::undefined, "open-group", "is in a group that is never closed, so it is never launched",
   "Close every group_start with a group_end.", "misuse/open-group", kGroups},
  {Rule::shared_comm, RuleClass::undefined, "shared-communicator", "uses a communicator that another thread may be using",
   "Use a communicator from one thread at a time.", "threads/shared-communicator", kThreads},
  {Rule::lock_order, RuleClass::undefined, "lock-order", "takes turns with another thread on its communicator, and each rank's threads may take the lock in another order",
   "Make the calls from one thread. A lock does not put the ranks' calls in one order.", "threads/shared-communicator", kThreads},
  {Rule::mixed_graphs, RuleClass::undefined, "graph-mixing", "may be launched while a graph still uses its communicator, which NCCL does not support with graph mixing off",
   "Unset NCCL_GRAPH_MIXING_SUPPORT. Or launch the graphs on one stream, and synchronise it before a call that is not in a graph.", "graph/mixing-off",
   "NCCL user guide, NCCL_GRAPH_MIXING_SUPPORT"},
  {Rule::shared_event, RuleClass::undefined, "shared-event", "uses an event that another thread may be using, so the record waited for is unknown",
   "Record the event before starting the thread, or after joining it.", "threads/shared-communicator", kEvents},
  {Rule::beside_capture, RuleClass::undefined, "beside-capture", "fails, and spoils the capture, if another thread on its GPU is capturing then",
   "Put a barrier or a join between it and the other thread's capture.", "misuse/call-in-capture",
   "CUDA Programming Guide, CUDA Graphs: Prohibited and Unhandled Operations"},
  {Rule::mixed_group, RuleClass::undefined, "mixed-group", "shares a group with a collective of its communicator, which crashed the kernel of NCCL 2.22.3",
   "Use another NCCL version, or give the sends and receives a group of their own.", "conformance/mixed-group",
   "seen on 2.22.3 over sockets, in a stand-alone program too"},
  {Rule::lone_average, RuleClass::undefined, "one-rank-average", "averages float8 on a communicator of one rank, which NCCL 2.24 to 2.30 refuse as an invalid argument",
   "Use op=sum where the communicator has one rank: the result is the same.", "conformance/one-rank",
   "seen on 2.30.7; NCCL source, device/onerank.cu: ncclLaunchOneRank"},
  {Rule::concurrent_launches, RuleClass::timing_risk, "concurrent-launches", "races with another thread's NCCL call, so ranks may launch in different orders",
   "Issue all of a GPU's NCCL calls from one thread, and poll a non-blocking communicator before a call on another.", "threads/two-communicators", kThreads},
  {Rule::concurrent_init, RuleClass::timing_risk, "concurrent-init", "races with another thread's NCCL call, and creating a communicator may wait for running kernels",
   "Create communicators while no NCCL work is in flight.", "init/while-busy", kInitAllocates},
  {Rule::too_large, RuleClass::timing_risk, "too-large", "may wait for other threads' kernels or locks, and the program is too large to rule that out",
   "Check it with fewer ranks, or with --layout processes.", "cuda/free-between-collectives", "a limit of this checker"},

  {Rule::bad_peer, RuleClass::refusal, "bad-peer", "names a rank that its communicator does not have",
   "Use ranks of the step's own communicator, counted from 0.", "misuse/bad-root", "NCCL source, misc/argcheck.cc"},
  {Rule::lone_self_send, RuleClass::refusal, "self-send", "",
   "Put the send and the receive in one group.", "misuse/self-send", "NCCL source, enqueue.cc: scheduleP2pTasksToPlan"},
  {Rule::unopened_group, RuleClass::refusal, "unopened-group", "closes no group", "Remove it, or add the group_start.", "misuse/open-group",
   "NCCL source, group.cc: ncclGroupEndInternal"},
  {Rule::call_in_capture, RuleClass::refusal, "call-in-capture", "is not allowed in a stream capture",
   "Allocate and synchronise outside the capture, and capture a stream other than legacy.", "misuse/call-in-capture",
   "CUDA Runtime API, Stream Management; CUDA Programming Guide, CUDA Graphs: Prohibited and Unhandled Operations"},
});
// clang-format on

constexpr bool in_enum_order() {
  std::size_t index = 0;
  for (const RuleInfo& entry : kRules) {
    if (static_cast<std::size_t>(entry.rule) != index++) return false;
  }
  return index == static_cast<std::size_t>(Rule::count_of_rules);
}
static_assert(in_enum_order());

}  // namespace

const RuleInfo& info_of(Rule rule) { return kRules.at(static_cast<std::size_t>(rule)); }

}  // namespace scn
