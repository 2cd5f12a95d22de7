#pragma once

#include "runtime/backend/backend.hpp"
#include "runtime/backend/shared_library.hpp"

// What we use of HCCL and ACL. It was compared with hccl.h of CANN's hccl at 09300b7, hccl_types.h and
// hccl_comm.h of its hcomm at 2b912e7, and acl_rt.h of its runtime at 681ef76.
namespace scn::hccl {

/// HcclSendRecvItem.
struct BatchItem {
  int receives = 0;
  void* buffer = nullptr;
  std::uint64_t count = 0;
  int type = 0;
  std::uint32_t peer = 0;
};

/// HcclDataType, by DataType. HcclReduceOp is numbered as Reduction is, up to `min`.
inline constexpr std::array kTypes{0, 7, 2, 9, 5, 6, 3, 4, 10, 11};

enum CopyKind : int { host_to_host, host_to_device, device_to_host, device_to_device };
inline constexpr int kHugePagesFirst = 0;
inline constexpr int kHbm = 1;
inline constexpr std::uint32_t kEventForStreams = 1;
inline constexpr std::uint32_t kEventForQueries = 2;
inline constexpr std::uint32_t kEventForTiming = 8;
inline constexpr int kEventComplete = 1;

class Calls {
  SharedLibrary library_;

 public:
  /// One function of HCCL's or ACL's. It throws CallError.
  template <class... Args>
  class Function {
   public:
    Function(const Calls* calls, const char* name)
        : calls_(calls), name_(name), address_(calls->library_.find<int(Args...)>(name)) {}

    void operator()(Args... args) const {
      if (address_ == nullptr)
        throw CallError(CallError::Kind::unsupported, std::string("this CANN has no ") + name_);
      calls_->check(address_(args...), name_);
    }

   private:
    const Calls* calls_;
    const char* name_;
    int (*address_)(Args...);
  };

  /// ACL is found through HCCL, which depends on it. Throws InputError if `name` is not HCCL.
  explicit Calls(const std::string& name);
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;

  [[nodiscard]] std::string path() const { return library_.file_with("HcclAllReduce"); }
  [[nodiscard]] std::string device_name() const;
  void check(int code, std::string_view function) const;

  using Data = const void*;
  using Count = std::uint64_t;
  using Rank = std::uint32_t;
  // After the count come the type, the operator and the root or peer, of which each call takes what it needs.
  Function<Data, Data, Count, int, int, CommHandle, StreamHandle> all_reduce{this, "HcclAllReduce"};
  Function<Data, Data, Count, int, CommHandle, StreamHandle> all_gather{this, "HcclAllGather"};
  Function<Data, Data, Count, int, int, CommHandle, StreamHandle> reduce_scatter{this, "HcclReduceScatter"};
  Function<Data, Count, int, Rank, CommHandle, StreamHandle> broadcast{this, "HcclBroadcast"};
  Function<Data, Data, Count, int, int, Rank, CommHandle, StreamHandle> reduce{this, "HcclReduce"};
  Function<Data, Count, int, Data, Count, int, CommHandle, StreamHandle> all_to_all{this, "HcclAlltoAll"};
  Function<Data, Data, Count, int, Rank, CommHandle, StreamHandle> scatter{this, "HcclScatter"};
  Function<Data, Count, int, Rank, CommHandle, StreamHandle> send{this, "HcclSend"};
  Function<Data, Count, int, Rank, CommHandle, StreamHandle> recv{this, "HcclRecv"};
  Function<BatchItem*, std::uint32_t, CommHandle, StreamHandle> batch{this, "HcclBatchSendRecv"};
  Function<void*> get_root_info{this, "HcclGetRootInfo"};
  Function<Rank, const void*, Rank, CommHandle*> init_rank{this, "HcclCommInitRootInfo"};
  Function<std::uint32_t, int*, CommHandle*> init_all{this, "HcclCommInitAll"};
  Function<CommHandle, int*> get_async_error{this, "HcclGetCommAsyncError"};
  Function<CommHandle> destroy{this, "HcclCommDestroy"};

  Function<const char*> init{this, "aclInit"};
  Function<int*, int*, int*> get_version{this, "aclrtGetVersion"};
  Function<std::uint32_t*> count_devices{this, "aclrtGetDeviceCount"};
  Function<int> set_device{this, "aclrtSetDevice"};
  Function<int, std::size_t*, std::size_t*> get_memory{this, "aclrtGetMemInfo"};
  Function<> sync_device{this, "aclrtSynchronizeDevice"};
  Function<StreamHandle*> create_stream{this, "aclrtCreateStream"};
  Function<StreamHandle> sync_stream{this, "aclrtSynchronizeStream"};
  Function<StreamHandle, EventHandle> wait_for_event{this, "aclrtStreamWaitEvent"};
  Function<EventHandle*, std::uint32_t> create_event{this, "aclrtCreateEventExWithFlag"};
  Function<EventHandle> destroy_event{this, "aclrtDestroyEvent"};
  Function<EventHandle, StreamHandle> record_event{this, "aclrtRecordEvent"};
  Function<EventHandle, int*> query_event{this, "aclrtQueryEventStatus"};
  Function<EventHandle> sync_event{this, "aclrtSynchronizeEvent"};
  Function<float*, EventHandle, EventHandle> elapsed{this, "aclrtEventElapsedTime"};
  Function<void**, std::size_t, int> malloc{this, "aclrtMalloc"};
  Function<void*> free{this, "aclrtFree"};
  Function<void**, std::size_t> malloc_host{this, "aclrtMallocHost"};
  Function<void*> free_host{this, "aclrtFreeHost"};
  // The destination comes with its size.
  Function<void*, std::size_t, Data, std::size_t, int> copy{this, "aclrtMemcpy"};
  Function<void*, std::size_t, Data, std::size_t, int, StreamHandle> copy_async{this, "aclrtMemcpyAsync"};
};

}  // namespace scn::hccl
