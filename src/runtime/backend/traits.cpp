#include "runtime/backend/traits.hpp"

#include <algorithm>

#include "scenarios/support/units.hpp"

namespace scn {
namespace {

using Sharing = BackendTraits::Sharing;

constexpr TriageSwitch kP2p{
    "NCCL_P2P_DISABLE",
    "1",
    "Direct access between the GPUs is broken, usually by PCIe ACS or the IOMMU: turn ACS off, or boot with "
    "iommu=pt.",
    {"NCCL_MNNVL_ENABLE", "NCCL_NVLS_ENABLE", "NCCL_CUMEM_ENABLE"}};
constexpr TriageSwitch kSharedMemory{
    "NCCL_SHM_DISABLE", "1",
    "Transfers through the host's shared memory fail: check /dev/shm, and the limit on locked memory."};
constexpr TriageSwitch kGpuDirect{.variable = "NCCL_NET_GDR_LEVEL",
                                  .value = "LOC",
                                  .usual_cause =
                                      "GPUDirect RDMA is broken: check the peer-memory module or DMA-BUF, "
                                      "and PCIe ACS between each GPU and its "
                                      "network card.",
                                  .needs_nodes = true};
constexpr TriageSwitch kInfiniBand{
    .variable = "NCCL_IB_DISABLE",
    .value = "1",
    .usual_cause =
        "InfiniBand or RoCE is broken: check the ports with ibstat, and the values of NCCL_IB_HCA and "
        "NCCL_IB_GID_INDEX.",
    .includes = {"NCCL_NET_GDR_LEVEL"},
    .needs_nodes = true};
constexpr auto kNcclSwitches = std::to_array<TriageSwitch>({
    {"NCCL_NVLS_ENABLE", "0",
     "The usual cause is a fabric manager that was restarted or does not match the driver: match them, then "
     "reset the GPUs."},
    {.variable = "NCCL_MNNVL_ENABLE",
     .value = "0",
     .usual_cause = "NVLink between the nodes does not work: check the IMEX service with nvidia-imex-ctl -N.",
     .needs_nodes = true},
    {"NCCL_CUMEM_ENABLE",
     "0",
     "cuMem allocation fails, usually in a container or VM without NUMA support.",
     {"NCCL_MNNVL_ENABLE", "NCCL_NVLS_ENABLE"}},
    kP2p,
    kSharedMemory,
    kGpuDirect,
    kInfiniBand,
    {.variable = "NCCL_NET",
     .value = "Socket",
     .usual_cause = "NCCL's network plugin, or the fabric that it drives, is broken.",
     .includes = {"NCCL_NET_GDR_LEVEL", "NCCL_IB_DISABLE"},
     .needs_nodes = true},
});
constexpr std::array kRcclSwitches{kP2p, kSharedMemory, kGpuDirect, kInfiniBand};

/// These follow from what a stream, a collective or a thread is, and not from how one library works.
std::vector<Rule> universal_rules(std::vector<Rule> more = {}) {
  more.insert(more.end(), {Rule::program_order, Rule::launch, Rule::same_launch, Rule::stream_order,
                           Rule::stream_sync, Rule::collective, Rule::recv, Rule::event, Rule::barrier,
                           Rule::thread_join, Rule::init, Rule::lock});
  return more;
}

std::string nccl_lacks(const Program& program, int version) { return too_old(oldest_nccl(program), version); }

/// A case that sets a variable which the backend does not read would pass, and test nothing.
std::string unread_variable(const Program& program, BackendKind backend) {
  Environment all = program.environment;
  for (const auto& [rank, own] : program.rank_environments) all.insert(own.begin(), own.end());
  const BackendTraits& traits = traits_of(backend);
  for (const auto& entry : all) {
    const auto is_prefix = [&](std::string_view prefix) { return entry.first.starts_with(prefix); };
    if (contains(uppercase(entry.first + entry.second), "NVLS"))
      return strformat("the {} backend has no NVLS", traits.library);
    if (std::ranges::none_of(traits.variable_prefixes, is_prefix))
      return strformat("the {} backend has no {}", traits.library, entry.first);
  }
  return {};
}

std::string rccl_lacks(const Program& program, int version) {
  if (std::string unread = unread_variable(program, BackendKind::rccl); !unread.empty()) return unread;
  // AMD's GPUs have two encodings of these, and our expected results are in one.
  if (program.any_step(
          [](const Step& step) { return uses_comm(step.op) && step.type >= DataType::float8e4m3; }))
    return "the RCCL backend has no 8-bit floats";
  if (program.any_step([](const Step& step) { return step.op == Op::lazy_kernel; }))
    return "the RCCL backend has no lazy_kernel";
  // RCCL had all-to-all, gather and scatter before NCCL did.
  return too_old(oldest_nccl(program, is_made_of_p2p), version);
}

bool hccl_reduces(const Step& step) {
  using enum DataType;
  constexpr std::array kTypes{int8, int32, int64, float16, float32, bfloat16};
  return step.reduction < Reduction::avg && std::ranges::count(kTypes, step.type) != 0 &&
         (step.type != bfloat16 || step.reduction != Reduction::prod);
}

/// What the step needs, if the HCCL backend does not have it.
std::string hccl_gap(const Program& program, int rank, const Step& step) {
  constexpr std::array kCalls{Op::group_start, Op::group_end,   Op::comm_init,    Op::comm_destroy,
                              Op::stream_sync, Op::device_sync, Op::event_record, Op::stream_wait,
                              Op::event_sync,  Op::malloc,      Op::malloc_host,  Op::free,
                              Op::free_host,   Op::timer_start, Op::timer_stop,   Op::finish};
  const Comm& comm = program.comms[step.comm];
  const bool has_call = (is_transfer(step.op) && step.op != Op::gather) || is_copy(step.op) ||
                        operation(step.op).family == Family::host || std::ranges::count(kCalls, step.op) != 0;
  if (!has_call) return std::string(name_of(step.op));
  if (program.streams[step.stream].kind != StreamKind::non_blocking)
    return "legacy, blocking or per-thread streams";
  if (is_copy(step.op) && step.op != Op::copy_on_device && step.memory == HostMemory::pageable)
    return "asynchronous copies of pageable memory";
  if (!is_transfer(step.op)) return {};
  if (step.type >= DataType::float8e4m3) return "8-bit floats";
  if (reduces(step.op) && !hccl_reduces(step))
    return strformat("{} of {}", name_of(step.reduction), name_of(step.type));
  const bool odd_message = is_p2p(step.op) && (step.count == 0 || step.peer == comm.local_rank(rank));
  return odd_message ? "empty messages, or sends to the same rank" : "";
}

std::string hccl_lacks(const Program& program, int /*version*/) {
  if (std::string unread = unread_variable(program, BackendKind::hccl); !unread.empty()) return unread;
  const auto has_options = [](const Comm& comm) {
    return !comm.blocking || !comm.config.empty() || comm.is_grown();
  };
  if (program.buffers_from_nccl || std::ranges::any_of(program.comms, has_options))
    return "the HCCL backend has none of NCCL's options for communicators and buffers";
  for (int rank = 0; rank < program.ranks(); ++rank) {
    std::map<CommId, StreamId> streams;
    std::map<StepIndex, CommId> batches;
    std::map<std::tuple<StepIndex, Op, int>, std::pair<std::uint64_t, DataType>> messages;
    for (const Step& step : program.steps_of(rank)) {
      std::string gap = hccl_gap(program, rank, step);
      // NCCL orders these by itself, and programs rely on that.
      if (is_transfer(step.op) && streams.emplace(step.comm, step.stream).first->second != step.stream)
        gap = "communicators that several streams use";
      if (is_p2p(step.op) && batches.emplace(step.launched_by, step.comm).first->second != step.comm)
        gap = "groups with sends on several communicators";
      // HCCL sorts a batch's messages for one peer by their size.
      const std::pair shape(step.count, step.type);
      if (is_p2p(step.op) &&
          messages.try_emplace({step.launched_by, step.op, step.peer}, shape).first->second != shape)
        gap = "groups with unlike messages for one peer";
      if (!gap.empty()) return "the HCCL backend has no " + gap;
    }
  }
  return {};
}

}  // namespace

const BackendTraits& traits_of(BackendKind backend) {
  static const BackendTraits kNccl{.library = "NCCL",
                                   .runtime = "CUDA",
                                   .variable_prefixes = {"NCCL_", "CUDA_"},
                                   .sharing = Sharing::by_settings_or_copies,
                                   .stops_comms_since = 22200,
                                   .writes_nccl_log = true,
                                   .gpu_taken = "busy or unavailable",
                                   .health_tool = "Xid errors in dmesg and nvidia-smi -q",
                                   .switches = kNcclSwitches,
                                   .lacks = nccl_lacks};
  static const BackendTraits kSim{.library = "NCCL",
                                  .runtime = "CUDA",
                                  .variable_prefixes = kNccl.variable_prefixes,
                                  .sharing = Sharing::freely,
                                  .stops_comms_since = kNccl.stops_comms_since,
                                  .gpu_taken = kNccl.gpu_taken,
                                  .switches = kNcclSwitches,
                                  .lacks = nccl_lacks};
  static const BackendTraits kRccl{
      .library = "RCCL",
      .runtime = "HIP",
      .untested = "experimental: not yet run on AMD hardware",
      .variable_prefixes = {"NCCL_", "RCCL_", "HIP_", "HSA_", "ROCR_", "GPU_MAX_HW_QUEUES"},
      .sharing = Sharing::by_settings,
      .writes_nccl_log = true,
      .health_tool = "amdgpu errors in dmesg and rocm-smi",
      .switches = kRcclSwitches,
      .rules_that_hold = universal_rules(
          {Rule::comm_order, Rule::poll, Rule::flag, Rule::split, Rule::connect_peer, Rule::watchdog}),
      .lacks = rccl_lacks};
  static const BackendTraits kHccl{.library = "HCCL",
                                   .runtime = "ACL",
                                   .untested = "experimental: not yet run on Ascend hardware",
                                   .id_bytes = 4108,
                                   .variable_prefixes = {"HCCL_", "ASCEND_"},
                                   .joins_by_comm_id = false,
                                   .one_worker_to_a_gpu = true,  // each listens on a fixed port of its device

                                   .health_tool = "errors in npu-smi info and ~/ascend/log",
                                   .rules_that_hold = universal_rules(),
                                   .lacks = hccl_lacks};
  return *std::array{&kNccl, &kSim, &kRccl, &kHccl}.at(static_cast<std::size_t>(backend));
}

int count_listed_gpus(std::string_view visible_devices) {
  return static_cast<int>(std::ranges::count_if(split(visible_devices, ','), [](std::string_view entry) {
    entry = trim(entry);
    return entry.find_first_of("0123456789") == 0 || entry.starts_with("GPU-") || entry.starts_with("MIG-");
  }));
}

std::string too_old(int needed, int found) {
  if (found >= needed) return {};
  return strformat("needs NCCL {}{}", format_nccl_version(needed),
                   found == 0 ? "" : ", and this is " + format_nccl_version(found));
}

}  // namespace scn
