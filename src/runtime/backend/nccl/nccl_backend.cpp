#include <cstdlib>

#include "runtime/backend/nccl/cuda_runtime.hpp"
#include "runtime/backend/nccl/load_library.hpp"
#include "runtime/backend/nccl_api/nccl_device.hpp"

namespace scn {
namespace nccl {
namespace {

class NcclBackend final : public Backend {
 public:
  explicit NcclBackend(const BackendOptions& options) : library_per_rank_(options.library_per_rank) {
    // A wrong path is the user's to fix with or without a GPU; a missing NCCL matters only with one.
    if (!options.nccl_path.empty()) library_ = load_library(options.nccl_path);
    if (library_ && library_->is_overridden())
      throw InputError("--nccl cannot test its library alone, because /etc/ld.so.preload loads another NCCL");
    count_gpus();
    if (!library_) library_ = load_library({});
  }

  Stack describe() override {
    Stack stack = describe_machine();
    stack.nccl_path = library_->path();
    stack.nccl_version = library_->version();
    return stack;
  }

  std::unique_ptr<Device> open(int world_rank, int gpu) override {
    return open_device(cuda_runtime(), library_per_rank_ ? library_of(world_rank) : library_, world_rank,
                       gpu);
  }

  std::vector<CommHandle> comm_init_all(std::span<Device* const> devices) override {
    if (library_per_rank_) {
      throw CallError(CallError::Kind::unsupported, "ncclCommInitAll shares a GPU only from NCCL 2.30");
    }
    return init_all(*library_, devices);
  }

 private:
  std::shared_ptr<const Library> library_of(int world_rank) {
    std::shared_ptr<const Library>& copy = copies_[world_rank];
    if (copy) return copy;
    const std::string variable = strformat("SCN_HID{:04X}", world_rank);
    setenv(variable.c_str(), strformat("nccl-scenarios-rank-{}", world_rank).c_str(), 1);
    return copy = load_copy(*library_, variable);
  }

  bool library_per_rank_;
  std::shared_ptr<const Library> library_;
  std::map<int, std::shared_ptr<const Library>> copies_;
};

}  // namespace
}  // namespace nccl

std::unique_ptr<Backend> make_nccl_backend(const BackendOptions& options) {
  return std::make_unique<nccl::NcclBackend>(options);
}

}  // namespace scn
