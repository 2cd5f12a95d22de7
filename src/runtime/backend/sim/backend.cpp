#include "runtime/backend/sim/device.hpp"
#include "runtime/backend/sim/group.hpp"

namespace scn {
namespace {

class SimBackend final : public Backend {
 public:
  explicit SimBackend(const BackendOptions& options) : machine_(std::make_shared<sim::Machine>(options)) {}

  Stack describe() override {
    machine_->faults.strike_call({"describe"});
    Stack stack{.backend = BackendKind::sim, .nccl_version = machine_->nccl_version};
    for (int gpu = 0; gpu < machine_->gpus(); ++gpu) {
      stack.gpus.push_back({gpu, "sim GPU", strformat("sim:{}", gpu), machine_->heap.bytes_per_gpu(),
                            machine_->heap.free_bytes(gpu)});
    }
    return stack;
  }

  std::unique_ptr<Device> open(int world_rank, int gpu) override {
    if (gpu < 0 || gpu >= machine_->gpus()) {
      sim::fail(strformat("invalid device ordinal {}: sim has {}", gpu, machine_->gpus()));
    }
    machine_->faults.strike_call({"open", world_rank, gpu});
    return std::make_unique<sim::SimDevice>(machine_, world_rank, gpu);
  }

  std::vector<CommHandle> comm_init_all(std::span<Device* const> devices) override {
    std::vector<CommHandle> comms;
    sim::Group::of_this_thread().call([&] {
      UniqueId id;
      for (Device* device : devices) {
        device->make_current();
        if (comms.empty()) id = device->unique_id();
        comms.push_back(device->comm_init({id}, static_cast<int>(devices.size()),
                                          static_cast<int>(comms.size()), true, {}));
      }
    });
    return comms;
  }

 private:
  std::shared_ptr<sim::Machine> machine_;
};

}  // namespace

std::unique_ptr<Backend> make_sim_backend(const BackendOptions& options) {
  return std::make_unique<SimBackend>(options);
}

}  // namespace scn
