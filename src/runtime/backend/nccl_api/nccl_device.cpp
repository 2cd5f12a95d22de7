#include "runtime/backend/nccl_api/nccl_device.hpp"

#include <future>
#include <list>
#include <mutex>

#include "runtime/backend/nccl_api/gpu_device.hpp"

namespace scn::nccl {
namespace {

/// Where a non-blocking init puts its handle. NCCL 2.17 goes on using the place from a thread of its own.
CommHandle* lasting_handle() {
  static std::mutex mutex;
  static auto* const handles = new std::list<CommHandle>;
  const std::lock_guard lock(mutex);
  return &handles->emplace_back();
}

class NcclDevice final : public GpuDevice {
 public:
  NcclDevice(Runtime& runtime, int world_rank, int gpu, std::shared_ptr<const Library> library)
      : GpuDevice(runtime, world_rank, gpu), nccl_(std::move(library)) {}

  UniqueId unique_id() override {
    Id id;
    nccl_->get_unique_id(&id);
    return UniqueId(id);
  }

  CommHandle comm_init(const std::vector<UniqueId>& ids, int ranks, int rank, bool blocking,
                       const CommConfig& fields) override {
    if (blocking && fields.empty()) {
      CommHandle comm{};
      nccl_->init_rank(&comm, ranks, Id(ids[0]), rank);
      return comm;
    }
    const auto field = [&](const char* name) { return fields.contains(name) ? fields.at(name) : INT_MIN; };
    LongerConfig config{.split_share = field("split_share"), .cta_policy = field("cta_policy")};
    if (fields.empty()) config.start = Config();
    config.start.blocking = blocking ? 1 : 0;
    config.start.min_ctas = field("min_ctas");
    config.start.max_ctas = field("max_ctas");
    CommHandle* const comm = lasting_handle();
    if (std::vector<Id> writable(ids.begin(), ids.end()); fields.contains("scalable")) {
      nccl_->init_scalable(comm, ranks, rank, static_cast<int>(ids.size()), writable.data(), &config.start);
    } else {
      nccl_->init_rank_config(comm, ranks, Id(ids[0]), rank, &config.start);
    }
    return *comm;
  }

  UniqueId id_for_growth(CommHandle parent) override {
    Id id;
    nccl_->get_id_for_growth(parent, &id);
    return UniqueId(id);
  }

  CommHandle comm_grow(CommHandle parent, const UniqueId* id, int ranks, int rank) override {
    constexpr int kAsInParent = -1;
    CommHandle grown{};
    const Id bytes(id == nullptr ? "" : *id);
    nccl_->grow(parent, ranks, id == nullptr ? nullptr : &bytes,
                parent == CommHandle::none ? rank : kAsInParent, &grown, nullptr);
    return grown;
  }

  CommHandle comm_split(CommHandle parent, int color, int key) override {
    constexpr int kNoColor = -1;
    CommHandle child{};
    nccl_->split(parent, std::max(color, kNoColor), key, &child, nullptr);
    return child;
  }

  CommHandle comm_shrink(CommHandle parent, std::span<const int> excluded, bool abort) override {
    std::vector<int> sortable(excluded.begin(), excluded.end());
    CommHandle child{};
    nccl_->shrink(parent, sortable.data(), static_cast<int>(sortable.size()), &child, nullptr, abort ? 1 : 0);
    return child;
  }

  bool comm_ready(CommHandle comm) override {
    Code state{};
    nccl_->get_async_error(comm, &state);
    nccl_->check(state, "asynchronous NCCL error");
    return state == Code::success;
  }

  RegistrationHandle comm_register(CommHandle comm, void* address, std::uint64_t bytes) override {
    RegistrationHandle buffer{};
    nccl_->register_buffer(comm, address, bytes, &buffer);
    return buffer;
  }
  void comm_deregister(CommHandle comm, RegistrationHandle buffer) override {
    nccl_->deregister_buffer(comm, buffer);
  }

  void* allocate_by_nccl(std::uint64_t bytes) override {
    void* address = nullptr;
    nccl_->mem_alloc(&address, bytes);
    return address;
  }

  RegistrationHandle window_register(CommHandle comm, void* address, std::uint64_t bytes,
                                     bool symmetric) override {
    constexpr int kCollSymmetric = 1;
    RegistrationHandle window{};
    nccl_->register_window(comm, address, bytes, &window, symmetric ? kCollSymmetric : 0);
    return window;
  }
  void window_deregister(CommHandle comm, RegistrationHandle window) override {
    nccl_->deregister_window(comm, window);
  }

  void comm_revoke(CommHandle comm) override { nccl_->revoke(comm, 0); }
  void comm_finalize(CommHandle comm) override { nccl_->finalize(comm); }

  // The last rank of a process to close a communicator frees it on every GPU, and NCCL 2.27.3 to 2.27.5 leave
  // that thread on the last of them.
  void comm_destroy(CommHandle comm) override {
    nccl_->destroy(comm);
    make_current();
  }
  void comm_abort(CommHandle comm) override {
    nccl_->abort(comm);
    make_current();
  }

  // In a group, an abort raises its flags at once and leaves the freeing to the group's end. That end never
  // comes, because the group is that of a thread which exits.
  void comm_stop(CommHandle comm) override {
    std::async(std::launch::async, [&] {
      nccl_->group_start();
      nccl_->abort(comm);
    }).get();
  }

  void group_start() override { nccl_->group_start(); }
  void group_end() override { nccl_->group_end(); }

  void one_sided(const Step& step, const void* in, RegistrationHandle window, std::uint64_t offset,
                 CommHandle comm, StreamHandle stream) override {
    if (window == RegistrationHandle{})
      throw CallError(CallError::Kind::unsupported, "NCCL has no symmetric memory on these GPUs");
    if (step.op == Op::signal) return nccl_->signal(step.peer, 0, 0, 0, comm, stream);
    if (step.op == Op::put)
      return nccl_->put(in, step.count, static_cast<int>(step.type), step.peer, window, offset, 0, 0, 0, comm,
                        stream);
    AwaitedSignals awaited{.peer = step.peer};
    nccl_->wait_signal(1, &awaited, comm, stream);
  }

  void transfer(const Step& step, const void* in, void* out, CommHandle comm, StreamHandle stream) override {
    int op = static_cast<int>(step.reduction);
    if (step.reduction != Reduction::premul_sum) return transfer_with(op, step, in, out, comm, stream);
    constexpr int kScalarOnHost = 1;
    std::uint64_t factor = minus_one(step.type);
    nccl_->create_premul_sum(&op, &factor, static_cast<int>(step.type), kScalarOnHost, comm);
    transfer_with(op, step, in, out, comm, stream);
    nccl_->destroy_operator(op, comm);
  }

 private:
  void transfer_with(int op, const Step& step, const void* in, void* out, CommHandle comm,
                     StreamHandle stream) {
    const std::size_t count = step.count;
    const auto type = static_cast<int>(step.type);
    switch (step.op) {
      case Op::all_reduce: return nccl_->all_reduce(in, out, count, type, op, comm, stream);
      case Op::all_gather: return nccl_->all_gather(in, out, count, type, comm, stream);
      case Op::reduce_scatter: return nccl_->reduce_scatter(in, out, count, type, op, comm, stream);
      case Op::broadcast: return nccl_->broadcast(in, out, count, type, step.peer, comm, stream);
      case Op::reduce: return nccl_->reduce(in, out, count, type, op, step.peer, comm, stream);
      case Op::all_to_all: return nccl_->all_to_all(in, out, count, type, comm, stream);
      case Op::gather: return nccl_->gather(in, out, count, type, step.peer, comm, stream);
      case Op::scatter: return nccl_->scatter(in, out, count, type, step.peer, comm, stream);
      case Op::send: return nccl_->send(in, count, type, step.peer, comm, stream);
      case Op::recv: return nccl_->recv(out, count, type, step.peer, comm, stream);
      case SCN_ANY_NON_TRANSFER: throw std::logic_error(strformat("{} is not a transfer", name_of(step.op)));
    }
  }

  std::shared_ptr<const Library> nccl_;
};

}  // namespace

std::unique_ptr<Device> open_device(Runtime& runtime, std::shared_ptr<const Library> library, int world_rank,
                                    int gpu) {
  return std::make_unique<NcclDevice>(runtime, world_rank, gpu, std::move(library));
}

std::vector<CommHandle> init_all(const Library& library, std::span<Device* const> devices) {
  std::vector<int> gpus;
  gpus.reserve(devices.size());
  for (Device* const device : devices) gpus.push_back(dynamic_cast<GpuDevice&>(*device).gpu());
  std::vector<CommHandle> comms(gpus.size());
  library.init_all(comms.data(), static_cast<int>(gpus.size()), gpus.data());
  return comms;
}

}  // namespace scn::nccl
