#pragma once

#include <climits>

#include "runtime/backend/backend.hpp"
#include "runtime/backend/shared_library.hpp"

// NCCL's interface, which is RCCL's too, declared here so that the build needs no NCCL and one binary loads
// any version. Handles, ids, types and operators are laid out as NCCL's own.
namespace scn::nccl {

enum class Code : int {
  success = 0,
  cuda_error = 1,
  system_error = 2,
  invalid_argument = 4,
  invalid_usage = 5,
  in_progress = 7
};

/// ncclUniqueId.
struct Id {
  Id() = default;
  explicit Id(const UniqueId& id) { id.copy(bytes.data(), bytes.size()); }
  explicit operator UniqueId() const { return {bytes.begin(), bytes.end()}; }

  std::array<char, 128> bytes{};
};

/// ncclConfig_t of 2.17. Later versions give the fields that they added their defaults.
struct Config {
  std::size_t size = sizeof(Config);
  unsigned magic = 0xcafebeef;
  unsigned version = 21700;
  int blocking = INT_MIN;
  int cga_cluster_size = INT_MIN;
  int min_ctas = INT_MIN;
  int max_ctas = INT_MIN;
  const char* net_name = nullptr;
};

/// ncclConfig_t of 2.27.3. An earlier version reads as much of it as it knows.
struct LongerConfig {
  Config start{.size = sizeof(LongerConfig), .version = 22703};
  int split_share = INT_MIN;
  int traffic_class = INT_MIN;
  const char* comm_name = nullptr;
  int collnet_enable = INT_MIN;
  int cta_policy = INT_MIN;
  int shrink_share = INT_MIN;
  int nvls_ctas = INT_MIN;
};

/// ncclWaitSignalDesc_t.
struct AwaitedSignals {
  int count = 1;
  int peer = 0;
  int signal = 0;
  int context = 0;
};

class Library {
  SharedLibrary shared_;

 public:
  /// One of NCCL's functions. It throws CallError, and takes "in progress" for success.
  template <class... Args>
  class Function {
   public:
    Function(const Library* library, const char* name, const char* older_name = nullptr)
        : library_(library), name_(name), address_(library->shared_.find<Code(Args...)>(name)) {
      if (address_ == nullptr && older_name != nullptr)
        address_ = library->shared_.find<Code(Args...)>(older_name);
    }

    void operator()(Args... args) const {
      if (address_ == nullptr) library_->refuse_missing(name_);
      library_->check(address_(args...), name_);
    }

   private:
    const Library* library_;
    const char* name_;
    Code (*address_)(Args...);
  };

  /// `name` is as for dlopen. Throws InputError if that is not version 2.17 or later of `product`.
  explicit Library(const std::string& name, std::string_view product = "NCCL");
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  /// The file that the loader chose, with links resolved.
  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] bool is_overridden() const { return shared_.is_overridden("ncclGetVersion"); }
  [[nodiscard]] int version() const { return version_; }
  void check(Code code, const char* what) const;

  using In = const void*;
  using Out = void*;
  using Count = std::size_t;
  // Then come the type, the operator and the root or peer, of which each call takes what it needs.
  Function<In, Out, Count, int, int, CommHandle, StreamHandle> all_reduce{this, "ncclAllReduce"};
  Function<In, Out, Count, int, CommHandle, StreamHandle> all_gather{this, "ncclAllGather"};
  Function<In, Out, Count, int, int, CommHandle, StreamHandle> reduce_scatter{this, "ncclReduceScatter"};
  Function<In, Out, Count, int, int, CommHandle, StreamHandle> broadcast{this, "ncclBroadcast"};
  Function<In, Out, Count, int, int, int, CommHandle, StreamHandle> reduce{this, "ncclReduce"};
  Function<In, Out, Count, int, CommHandle, StreamHandle> all_to_all{this, "ncclAlltoAll", "ncclAllToAll"};
  Function<In, Out, Count, int, int, CommHandle, StreamHandle> gather{this, "ncclGather"};
  Function<In, Out, Count, int, int, CommHandle, StreamHandle> scatter{this, "ncclScatter"};
  Function<In, Count, int, int, CommHandle, StreamHandle> send{this, "ncclSend"};
  Function<Out, Count, int, int, CommHandle, StreamHandle> recv{this, "ncclRecv"};
  // The signal's index, context and flags must all be 0. They follow the peer, or its window's offset.
  Function<In, Count, int, int, RegistrationHandle, std::size_t, int, int, unsigned, CommHandle, StreamHandle>
      put{this, "ncclPutSignal"};
  Function<int, int, int, unsigned, CommHandle, StreamHandle> signal{this, "ncclSignal"};
  Function<int, AwaitedSignals*, CommHandle, StreamHandle> wait_signal{this, "ncclWaitSignal"};
  Function<int*, void*, int, int, CommHandle> create_premul_sum{this, "ncclRedOpCreatePreMulSum"};
  Function<int, CommHandle> destroy_operator{this, "ncclRedOpDestroy"};
  Function<> group_start{this, "ncclGroupStart"};
  Function<> group_end{this, "ncclGroupEnd"};

  Function<Id*> get_unique_id{this, "ncclGetUniqueId"};
  Function<CommHandle*, int, Id, int> init_rank{this, "ncclCommInitRank"};
  Function<CommHandle*, int, Id, int, Config*> init_rank_config{this, "ncclCommInitRankConfig"};
  Function<CommHandle*, int, int, int, Id*, Config*> init_scalable{this, "ncclCommInitRankScalable"};
  Function<CommHandle, Id*> get_id_for_growth{this, "ncclCommGetUniqueId"};
  Function<CommHandle, int, const Id*, int, CommHandle*, Config*> grow{this, "ncclCommGrow"};
  Function<CommHandle*, int, const int*> init_all{this, "ncclCommInitAll"};
  Function<CommHandle, int, int, CommHandle*, Config*> split{this, "ncclCommSplit"};
  Function<CommHandle, int*, int, CommHandle*, Config*, int> shrink{this, "ncclCommShrink"};
  Function<CommHandle, Code*> get_async_error{this, "ncclCommGetAsyncError"};
  Function<CommHandle, void*, std::size_t, RegistrationHandle*> register_buffer{this, "ncclCommRegister"};
  Function<CommHandle, RegistrationHandle> deregister_buffer{this, "ncclCommDeregister"};
  Function<void**, std::size_t> mem_alloc{this, "ncclMemAlloc"};
  Function<CommHandle, void*, std::size_t, RegistrationHandle*, int> register_window{
      this, "ncclCommWindowRegister"};
  Function<CommHandle, RegistrationHandle> deregister_window{this, "ncclCommWindowDeregister"};
  Function<CommHandle, int> revoke{this, "ncclCommRevoke"};
  Function<CommHandle> finalize{this, "ncclCommFinalize"};
  Function<CommHandle> destroy{this, "ncclCommDestroy"};
  Function<CommHandle> abort{this, "ncclCommAbort"};

 private:
  [[noreturn]] void refuse_missing(const char* function) const;

  std::string_view product_;
  std::string path_;
  int version_ = 0;
};

}  // namespace scn::nccl
