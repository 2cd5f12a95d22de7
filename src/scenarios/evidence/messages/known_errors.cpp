#include "scenarios/evidence/messages/known_errors.hpp"

#include <algorithm>

#include "scenarios/evidence/input/pattern.hpp"
#include "scenarios/support/units.hpp"

namespace scn::evidence {
namespace {

using enum Weight;
using enum JobVerdict;

/// Whom a message points at: the process that prints it, or the ranks in the pattern's groups, if it has any.
enum class PointsAt : std::uint8_t { reporter, named };
using enum PointsAt;

struct KnownError {
  std::string_view pattern;
  PointsAt points_at;
  ClueKind kind;
};

// The first entry that matches counts, so the particular come before the general.
// clang-format off
constexpr auto kKnownErrors = std::to_array<KnownError>({
  // Messages that name the ranks at fault.
  {R"(Duplicate GPU detected ?: rank (\d+) and rank (\d+)|Multiple Ranks are using the same GPU)", named,
   {shared_cause, error, "Two or more ranks chose the same GPU.",
    "Give each rank its own GPU before its first NCCL call, as with torch.cuda.set_device(LOCAL_RANK). Check CUDA_VISIBLE_DEVICES.",
    "NCCL, src/init.cc"}},
  {R"(Mismatched NCCL version detected|NCCL version mismatch with remote peer)", named,
   {shared_cause, error, "The ranks run different versions of NCCL.",
    "Install one version of NCCL on all nodes, and check LD_LIBRARY_PATH there.", "NCCL, src/init.cc"}},
  {R"(Detected mismatch between collectives on ranks\. Rank (\d+) is running(?:.*but Rank (\d+))?)", named,
   {shared_cause, mismatch, "PyTorch found that the ranks' collectives differ.",
    "Make every rank call the same collectives, with tensors of one shape and type.", "PyTorch, ProcessGroupWrapper.cpp"}},
  {R"(\[([\d, ]+)\] (?:finished collective #\d+, but didn't join|are the lagging ranks))", named,
   {shared_cause, absent_rank, "PyTorch's desync report says that {} did not join a collective.",
    "Read the last output of that rank, or see what it is doing with py-spy dump.", "PyTorch, TraceUtils.h"}},
  {R"(Ranks? ([\d, ]+) failed to pass monitoredBarrier)", named,
   {shared_cause, absent_rank, "{} did not reach a monitored barrier.",
    "Read the last output of that rank, or see what it is doing with py-spy dump.", "PyTorch, ProcessGroupGloo.cpp"}},
  {R"(retrieving ncclUniqueId from \[(0)\])", named,
   {shared_cause, stuck_in_init, "{} never published the id of a new communicator, so it had not reached the group's first call.",
    "See what that rank does before that call, or whether it has died. If it is only slow, raise the group's timeout.",
    "PyTorch, ProcessGroupNCCL.cpp"}},
  {R"(Timed out after \d+ seconds waiting for clients|Timed out initializing process group in store based barrier)", named,
   {shared_cause, stuck_in_init, "Some processes never joined the job's store.",
    "Check that every node started its processes, with the same WORLD_SIZE, MASTER_ADDR and MASTER_PORT.", "PyTorch, TCPStore.cpp"}},
  {R"(peer \S+ message truncated|collective mismatch error|Tried to allocate more than 1EB)", named,
   {shared_cause, mismatch, "A rank received other data than it expected, so two calls that meet differ.",
    "Find the calls with `nccl-scenarios watch`, or with TORCH_DISTRIBUTED_DEBUG=DETAIL.", "NCCL, src/transport/net_socket.cc"}},
  {R"(Message truncated ?: received)", named,
   {shared_cause, error, "The ranks disagreed while they set up a communicator or a connection.",
    "Check that all ranks have one version of NCCL and the same NCCL_ settings, and make the same calls.", "NCCL, src/bootstrap.cc"}},

  // Faults of the rank that reports them.
  {R"(Cuda failure \d* ?'out of memory'|Failed to CUDA calloc|CUDA out of memory|CUDA error: out of memory|OutOfMemoryError)", reporter,
   {own_cause, error, "{} ran out of GPU memory.",
    "Leave GPU memory free for NCCL, which allocates on each first use. Check with nvidia-smi that no other process holds that GPU.",
    "NCCL, src/include/alloc.h; PyTorch, CUDACachingAllocator.cpp"}},
  {R"(Error while creating shared memory segment|failed to extend /dev/shm|out of shared memory|insufficient shared memory)", reporter,
   {own_cause, error, "{} ran out of room in /dev/shm.",
    "Enlarge /dev/shm, as with docker run --shm-size=1g, or remove what fills it.", "NCCL, src/misc/shmutils.cc"}},
  {R"(uncorrectable (?:ECC|NVLink) error|fallen off the bus)", reporter,
   {own_cause, error, "{} had a hardware error on its GPU.",
    "Drain that node. Read its Xid lines in dmesg, and nvidia-smi -q.", "the CUDA runtime"}},
  {R"(illegal memory access|device-side assert triggered|misaligned address|illegal instruction was|unspecified launch failure)", reporter,
   {own_cause, error, "A kernel failed on the GPU of {}.",
    "Run again with CUDA_LAUNCH_BLOCKING=1 or compute-sanitizer to find the kernel. If only one GPU does this, read its Xid lines in dmesg.",
    "the CUDA runtime"}},
  {R"(driver version is insufficient|invalid device ordinal|no CUDA-capable device|system not yet initialized)", reporter,
   {own_cause, error, "{} could not use its GPU.",
    "Check that node's driver, CUDA_VISIBLE_DEVICES and nvidia-fabricmanager. Under Slurm, try --gpu-bind=none.", "the CUDA runtime"}},
  {R"(no socket interface found|NET/Socket ?: no interface found)", reporter,
   {own_cause, error, "{} found no network interface to use.",
    "Set NCCL_SOCKET_IFNAME to an interface that this node has.", "NCCL, src/bootstrap.cc"}},
  {R"(Call to ibv_(?:reg_mr|create_cq|create_qp)\w* failed)", reporter,
   {own_cause, error, "{} could not get memory for InfiniBand.",
    "Set ulimit -l unlimited for the job. For GPU memory, check that nvidia-peermem is loaded.", "NCCL, src/misc/ibvwrap.cc"}},
  {R"(Signal (?:9|11|7|8|4) \(SIG\w+\) received by PID|exited on signal (?:9|11|7|8|4) |task \d+: (?:Killed|Segmentation fault|Bus error|Out Of Memory))", reporter,
   {own_cause, error, "{} died of a signal.",
    "After SIGKILL, look for the out-of-memory killer in that node's dmesg. After a crash, run with PYTHONFAULTHANDLER=1 or read the core file.",
    "torchrun, mpirun and srun"}},

  // Faults between ranks. A work request that was flushed (status 5) only follows another error.
  {R"(Got completion from peer .*(?:with error 5,|status=5 |WR_FLUSH_ERR))", named,
   {echo, error, "An InfiniBand connection had failed earlier.", "Look for the first NET/IB warning.", "NCCL, src/transport/net_ib"}},
  {R"(NET/IB ?: Got completion|NET/IB ?:.* async fatal event|Got (?:non-fatal )?async event ?: port error|Call to ibv_modify_qp failed)", reporter,
   {shared_cause, error, "An InfiniBand or RoCE connection of {} failed.",
    "If the peer had died, read its output. Otherwise test the path with ib_write_bw, and check ibstat, NCCL_IB_HCA and NCCL_IB_GID_INDEX.",
    "NCCL, src/transport/net_ib"}},
  {R"([Cc]onnect to \S+ (?:failed ?:|returned) (?:No route to host|Network is unreachable|Connection timed out|Software caused connection abort))", reporter,
   {shared_cause, error, "{} could not reach a peer at the address that NCCL chose.",
    "Set NCCL_SOCKET_IFNAME to an interface on which all nodes reach each other, and check the firewalls.", "NCCL, src/misc/socket.cc"}},

  {R"(watchdog got stuck for|Heartbeat monitor timed out)", reporter,
   {hint, error, "PyTorch's watchdog was itself blocked on {}, most likely in a CUDA call.",
    "Run the job under `nccl-scenarios watch`, which shows the call.", "PyTorch, ProcessGroupNCCL.cpp"}},
  {R"(Connection (?:closed|reset) by|Connection refused|Broken pipe|remote process exit|ncclRemoteError|ommunicator was aborted)", named,
   {echo, error, "A rank lost its connection to another, which had most likely failed first.",
    "Collect the output of all ranks. The cause is the first error on the other one.", "NCCL, src/misc/socket.cc"}},
  {R"((?i)timed? ?out|SignalException|KeyboardInterrupt|SystemExit|signal: Terminated|Dist(?:Network|Store)Error|gloo|monitoredBarrier)", named,
   {echo, insufficient_evidence, "A rank gave up waiting, or was told to end.",
    "Collect the output of all ranks, and look for one that says something else or nothing.", "PyTorch"}},
  {R"(NCCL error|nccl\w+Error|DistBackendError)", reporter,
   {hint, error, "An NCCL call failed on {}.",
    "Run again with NCCL_DEBUG=WARN, which prints the cause.", "PyTorch, NCCLUtils.hpp"}},
  {R"(^[\w.]*(?:Error|Exception)(?::|$)|terminated with exception)", reporter,
   {own_cause, error, "{} ended with an exception.", "Mend that error. The other ranks' time-outs only follow from it.", "Python", true}},
});
// clang-format on

/// NCCL prints version 2.27.5 as 22705.
std::string with_readable_versions(std::string_view text) {
  static const Pattern version(R"(version (\d{5})\b)");
  const Match found = version.search(text);
  if (!found) return std::string(text);
  return strformat("{}version {}{}", text.substr(0, found[0].data() - text.data()),
                   format_nccl_version(static_cast<int>(found.number(1))),
                   with_readable_versions(found.rest));
}

std::vector<int> ranks_in(const Match& found) {
  static const Pattern number(R"(\d+)");
  std::vector<int> ranks;
  for (const std::string_view list : std::span(found.groups).subspan(1)) {
    for (Match one = number.search(list); one; one = number.search(one.rest)) ranks.push_back(one.rank(0));
  }
  std::erase(ranks, -1);
  return ranks;
}

}  // namespace

std::optional<KnownMessage> recognise_error(std::string_view text) {
  static const std::vector<Pattern> patterns = [] {
    std::vector<Pattern> all;
    all.reserve(kKnownErrors.size());
    for (const KnownError& known : kKnownErrors) all.emplace_back(known.pattern);
    return all;
  }();
  for (std::size_t index = 0; index < patterns.size(); ++index) {
    const KnownError& known = kKnownErrors.at(index);
    if (const Match found = patterns[index].search(text)) {
      return KnownMessage{
          {.kind = &known.kind, .ranks = ranks_in(found), .text = with_readable_versions(excerpt(text))},
          known.points_at == reporter};
    }
  }
  return std::nullopt;
}

}  // namespace scn::evidence
