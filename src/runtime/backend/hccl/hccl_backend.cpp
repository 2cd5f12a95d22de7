#include <future>
#include <utility>

#include "runtime/backend/hccl/acl_device.hpp"
#include "runtime/backend/traits.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn {
namespace hccl {
namespace {

constexpr const char* kSoname = "libhccl.so";

class HcclDevice;

struct Transfer {
  Step step;
  const void* input;
  void* output;
  CommHandle comm;
  StreamHandle stream;

  [[nodiscard]] int type() const { return kTypes.at(static_cast<std::size_t>(step.type)); }
};

/// As in NCCL, a group belongs to a thread, and may hold the calls of several devices.
thread_local int group_depth = 0;
thread_local std::map<HcclDevice*, std::vector<Transfer>> open_group;

class HcclDevice final : public AclDevice {
 public:
  using AclDevice::AclDevice;

  /// HCCL connects a batch and a lone send apart, and does not promise that the one meets the other.
  void prepare_for(const Program& program) override {
    in_batches_ = program.any_step(
        [](const Step& step) { return step.op == Op::group_start || step.op == Op::warm_up; });
  }

  UniqueId unique_id() override {
    UniqueId id(traits_of(BackendKind::hccl).id_bytes, '\0');
    calls_.get_root_info(id.data());
    return id;
  }

  CommHandle comm_init(const std::vector<UniqueId>& ids, int ranks, int rank, bool /*blocking*/,
                       const CommConfig& /*config*/) override {
    CommHandle comm{};
    calls_.init_rank(ranks, ids[0].data(), rank, &comm);
    return adopt(comm, rank);
  }

  CommHandle adopt(CommHandle comm, int rank) {
    const std::lock_guard lock(mutex_);
    own_ranks_[comm] = rank;
    return comm;
  }

  bool comm_ready(CommHandle comm) override {
    int state = 0;
    calls_.get_async_error(comm, &state);
    calls_.check(state, "Hccl, in the background");
    return true;
  }

  void comm_destroy(CommHandle comm) override { calls_.destroy(comm); }

  void group_start() override { ++group_depth; }

  /// A call may block until its peers make theirs, so each further device gets a thread.
  void group_end() override {
    if (group_depth == 0) throw CallError(CallError::Kind::refused, "group_end without group_start");
    if (--group_depth > 0) return;
    const auto group = std::exchange(open_group, {});
    std::vector<std::future<void>> others;
    for (const auto& entry : group) {
      if (entry.first == this) continue;
      others.push_back(std::async(std::launch::async, [&entry] {
        entry.first->make_current();
        entry.first->launch(entry.second);
      }));
    }
    if (group.contains(this)) launch(group.at(this));
    for (std::future<void>& other : others) other.get();
  }

  void transfer(const Step& step, const void* input, void* output, CommHandle comm,
                StreamHandle stream) override {
    group_start();
    open_group[this].push_back({step, input, output, comm, stream});
    group_end();
  }

 private:
  /// Collectives come first, as in NCCL. The sends and receives have one communicator and stream.
  void launch(const std::vector<Transfer>& group) {
    std::vector<BatchItem> items;
    const Transfer* batched = nullptr;
    for (const Transfer& call : group) {
      const bool receives = call.step.op == Op::recv;
      if (!is_p2p(call.step.op) || !in_batches_) {
        launch_alone(call);
        continue;
      }
      batched = &call;
      items.push_back({receives ? 1 : 0, receives ? call.output : const_cast<void*>(call.input),
                       call.step.count, call.type(), static_cast<std::uint32_t>(call.step.peer)});
    }
    if (batched != nullptr)
      calls_.batch(items.data(), static_cast<std::uint32_t>(items.size()), batched->comm, batched->stream);
  }

  void launch_alone(const Transfer& call) {
    const auto& [step, in, out, comm, stream] = call;
    const std::uint64_t count = step.count;
    const int type = call.type();
    const auto op = static_cast<int>(step.reduction);
    const auto peer = static_cast<std::uint32_t>(step.peer);
    if (count == 0) return;
    switch (step.op) {
      case Op::all_reduce: return calls_.all_reduce(in, out, count, type, op, comm, stream);
      case Op::all_gather: return calls_.all_gather(in, out, count, type, comm, stream);
      case Op::reduce_scatter: return calls_.reduce_scatter(in, out, count, type, op, comm, stream);
      case Op::reduce: return calls_.reduce(in, out, count, type, op, peer, comm, stream);
      case Op::all_to_all: return calls_.all_to_all(in, count, type, out, count, type, comm, stream);
      case Op::scatter: return calls_.scatter(in, out, count, type, peer, comm, stream);
      case Op::send: return calls_.send(in, count, type, peer, comm, stream);
      case Op::recv: return calls_.recv(out, count, type, peer, comm, stream);
      case Op::broadcast:
        // HCCL's has one buffer.
        if (in != out && rank_in(comm) == step.peer)
          copy(out, Memory::device, in, Memory::device, step.bytes(), stream);
        return calls_.broadcast(out, count, type, peer, comm, stream);
      case Op::gather:
      case SCN_ANY_NON_TRANSFER: throw lacks(name_of(step.op));
    }
  }

  int rank_in(CommHandle comm) {
    const std::lock_guard lock(mutex_);
    return own_ranks_.at(comm);
  }

  bool in_batches_ = false;
  std::mutex mutex_;
  std::map<CommHandle, int> own_ranks_;
};

std::unique_ptr<Calls> load_hccl(const std::string& path) {
  if (!path.empty()) return std::make_unique<Calls>(library_at(path, kSoname));
  try {
    return std::make_unique<Calls>(kSoname);
  } catch (const InputError& error) {
    throw Unavailable(
        strformat("{}; source CANN's set_env.sh, or name a library with --nccl PATH", error.what()));
  }
}

class HcclBackend final : public Backend {
 public:
  explicit HcclBackend(const BackendOptions& options) : calls_(load_hccl(options.nccl_path)) {
    try {
      calls_->init(nullptr);
      calls_->count_devices(&devices_);
    } catch (const CallError& error) {
      throw Unavailable(strformat("ACL finds no Ascend device ({})", error.what()), Obstacle::none);
    }
    if (devices_ == 0) throw Unavailable("ACL finds no Ascend device", Obstacle::none);
  }

  Stack describe() override {
    std::array<int, 3> version{};
    calls_->get_version(&version.at(0), &version.at(1), &version.at(2));
    Stack stack{.backend = BackendKind::hccl,
                .nccl_path = calls_->path(),
                .cuda_driver = strformat("{}.{}.{}", version[0], version[1], version[2])};
    for (int index = 0; index < static_cast<int>(devices_); ++index) {
      calls_->set_device(index);
      Gpu& gpu = stack.gpus.emplace_back(Gpu{.index = index, .name = calls_->device_name()});
      calls_->get_memory(kHbm, &gpu.free_memory, &gpu.memory);
    }
    return stack;
  }

  std::unique_ptr<Device> open(int /*world_rank*/, int gpu) override {
    return std::make_unique<HcclDevice>(*calls_, gpu);
  }

  std::vector<CommHandle> comm_init_all(std::span<Device* const> devices) override {
    std::vector<int> gpus;
    gpus.reserve(devices.size());
    for (Device* const device : devices) gpus.push_back(dynamic_cast<HcclDevice&>(*device).gpu());
    std::vector<CommHandle> comms(gpus.size());
    calls_->init_all(static_cast<std::uint32_t>(gpus.size()), gpus.data(), comms.data());
    for (int rank = 0; rank < std::ssize(comms); ++rank)
      dynamic_cast<HcclDevice&>(*devices[rank]).adopt(comms[rank], rank);
    return comms;
  }

 private:
  std::unique_ptr<Calls> calls_;
  std::uint32_t devices_ = 0;
};

}  // namespace
}  // namespace hccl

std::unique_ptr<Backend> make_hccl_backend(const BackendOptions& options) {
  return std::make_unique<hccl::HcclBackend>(options);
}

}  // namespace scn
