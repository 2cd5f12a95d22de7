#pragma once

#include "runtime/recorder/journal.hpp"

namespace scn::recorder {

/// Finds the native callers of one thread's calls.
///
/// Unwinding takes many microseconds, and a training loop makes the same few calls again and again. So it
/// remembers where on the stack it found each return address. If a later call is made at the same depth and
/// those places still hold the same addresses, that call has the same callers.
class NativeStacks {
 public:
  using Frames = decltype(recording::Thread::frames);

  struct Known {
    const void* depth = nullptr;  ///< an address in the hook's frame; null if the stack cannot be recognised
    Frames frames{};
    std::array<const Word*, std::tuple_size_v<Frames>> places{};
    std::uint16_t stored = kNone;  ///< its index in the file, for the caller to set

    [[nodiscard]] bool is_current() const;
  };

  /// The result is valid until the next call.
  Known& find(const Invocation& call, Journal& journal);

 private:
  static Known unwind(const Invocation& call);

  std::vector<Known> known_;
  std::size_t unwound_ = 0;
};

}  // namespace scn::recorder
