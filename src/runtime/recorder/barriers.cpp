// What the recorder notes of a barrier on the host. A deadlock with NCCL often runs through one.
#include <atomic>

#include "runtime/recorder/intercept.hpp"

namespace scn::recorder {
namespace {

/// The start of pthread_barrier_t, since glibc 2.25. No function tells these.
struct ThreadBarrier {
  unsigned entered;
  unsigned round;
  unsigned count;
  int process_shared;
};

/// The handle is passed on unread, so this suits any MPI. The result is 0 if MPI cannot be asked.
int size_of_mpi_comm(const Invocation& call) {
  static constinit std::atomic<void*> comm_size = nullptr;
  if (comm_size == nullptr) comm_size = find_symbol_beside(call.real, "PMPI_Comm_size");
  int size = 0;
  if (comm_size != nullptr) reinterpret_cast<int (*)(Word, int*)>(comm_size.load())(call.argument(0), &size);
  return size;
}

}  // namespace

void before_barrier(const Invocation& call) {
  Record& record = enter(call);
  if (call.hook.action == Action::mpi_barrier) {
    record.count = size_of_mpi_comm(call);
    record.shared = 1;
  } else {
    record.count = call.argument<const ThreadBarrier*>(0)->count;
    record.shared = call.argument<const ThreadBarrier*>(0)->process_shared != 0 ? 1 : 0;
  }
  add_host_wait(call);
}

}  // namespace scn::recorder
