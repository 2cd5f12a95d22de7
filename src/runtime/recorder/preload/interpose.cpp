// How a job's calls reach the recorder. A program that is linked to NCCL or the driver binds to the symbols
// exported here. One that asks dlsym or cuGetProcAddress, as the CUDA runtime does, gets a thunk.
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/recorder/preload/hooks.hpp"
#include "runtime/recorder/preload/libraries.hpp"

// clang-format off
#define SCN_WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n, T o, T p, T q, T r, T s, T t, T u, T v
// clang-format on
#define SCN_CALLER reinterpret_cast<scn::recorder::Word>(__builtin_return_address(0))

namespace scn::recorder {
namespace {

#define SCN_HOOK(name, action, kind, argument) Hook{#name, Action::action, CallKind::kind, argument},
#define SCN_CUDA_HOOK(version, ...) SCN_HOOK(__VA_ARGS__)
#define SCN_STREAM_HOOK(version, per_thread, ...) SCN_HOOK(__VA_ARGS__)
constexpr std::array kHooks{SCN_NCCL_HOOKS(SCN_HOOK) SCN_HOST_HOOKS(SCN_HOOK) SCN_CUDA_HOOKS(SCN_CUDA_HOOK)
                                SCN_CUDA_STREAM_HOOKS(SCN_STREAM_HOOK)};

// A sanitizer calls dlsym before its own strlen and memcmp work, so these three use neither.

/// What follows the prefix; null if the text does not start with it.
constexpr const char* after(const char* text, const char* prefix) {
  while (*prefix != '\0' && *prefix == *text) ++text, ++prefix;
  return *prefix == '\0' ? text : nullptr;
}

constexpr bool is_per_thread(const char* symbol) {
  while (*symbol != '\0' && after(symbol, "_ptsz") == nullptr && after(symbol, "_ptds") == nullptr) ++symbol;
  return *symbol != '\0';
}

/// kHooks.size() if the symbol has none.
constexpr std::size_t hook_index_of(const char* symbol) {
  for (std::size_t index = 0; index < kHooks.size(); ++index) {
    const char* rest = after(symbol, kHooks[index].name.data());
    if (rest == nullptr) continue;
    for (const char* const suffix : {"_v2", "_ptsz", "_ptds"}) {
      if (const char* const shorter = after(rest, suffix)) rest = shorter;
    }
    if (*rest == '\0') return index;
  }
  return kHooks.size();
}

const Hook* hook_for(const char* symbol) {
  const std::size_t index = hook_index_of(symbol);
  return index == kHooks.size() ? nullptr : &kHooks[index];
}

/// What a thunk stands for. A process may have several copies of NCCL, and several versions of a function.
struct Binding {
  std::atomic<void*> real;
  std::atomic<const Hook*> hook;
  std::atomic<bool> per_thread;
};
constexpr std::size_t kThunks = 512;
constinit std::array<Binding, kThunks> bindings{};
constinit std::atomic<std::size_t> bindings_used = 0;

int dispatch(const Invocation& call);

template <std::size_t kIndex>
int thunk(SCN_WORDS(Word)) {
  const Binding& binding = bindings[kIndex];
  return dispatch({*binding.hook, binding.real, binding.per_thread, SCN_CALLER, {SCN_WORDS()}});
}

template <std::size_t... kIndex>
constexpr auto make_thunks(std::index_sequence<kIndex...> /*indexes*/) {
  return std::array<decltype(&thunk<0>), kThunks>{&thunk<kIndex>...};
}
constexpr auto kThunkAt = make_thunks(std::make_index_sequence<kThunks>());

/// A function that records its calls and passes them to `real`.
void* wrap(const Hook& hook, void* real, bool per_thread) {
  if (real == nullptr || is_own(real)) return real;
  const auto same = [&](const Binding& binding) {
    return binding.hook == &hook && binding.real == real && binding.per_thread == per_thread;
  };
  auto index = static_cast<std::size_t>(std::ranges::find_if(bindings, same) - bindings.begin());
  if (index == kThunks) {
    index = bindings_used++;
    if (index >= kThunks) {
      say_unobserved("it has too many copies of NCCL or CUDA");
      return real;
    }
    bindings[index].real = real;
    bindings[index].per_thread = per_thread;
    bindings[index].hook = &hook;
  }
  return reinterpret_cast<void*>(kThunkAt[index]);
}

/// A thread that has not used a GPU is no rank's, unless its process has loaded both MPI and NCCL. A job with
/// no NCCL may make millions of barriers, so the search for that library gets ever rarer.
bool is_barrier_of_rank(const Invocation& call) {
  if (this_thread.state != nullptr || call.hook.action != Action::mpi_barrier)
    return this_thread.state != nullptr;
  static constinit std::atomic<Word> barriers = 0;
  const Word number = ++barriers;
  return (number & (number - 1)) == 0 && has_loaded_nccl();
}

int record_or_pass_on(const Invocation& call) {
  const bool ignored = call.hook.kind == CallKind::host_barrier
                           ? this_thread.inside_call || !is_barrier_of_rank(call)
                           : this_thread.inside_call && !may_end_context(call.hook.action);
  static constinit std::atomic<Intercept> intercept = nullptr;
  if (!ignored && intercept == nullptr) {
    if (const Intercept opened = open_recorder(recording::is_nccl(call.hook.kind))) intercept = opened;
  }
  if (ignored && this_thread.init_steps != nullptr && call.hook.action == Action::stream_sync)
    ++std::atomic_ref(*this_thread.init_steps);
  return ignored || intercept == nullptr ? call_with(call.real, call.words) : intercept.load()(call);
}

[[gnu::noinline]] int dispatch(const Invocation& call) {
  if (call.hook.action != Action::get_proc_address) return record_or_pass_on(call);
  constexpr Word kPerThreadFlag = 2;
  const int result = call_with(call.real, call.words);
  if (const Hook* const hook = result == 0 ? hook_for(call.argument<const char*>(0)) : nullptr) {
    void*& function = *call.argument<void**>(1);
    function = wrap(*hook, function, (call.argument(3) & kPerThreadFlag) != 0);
  }
  return result;
}

/// Remembers what find_hidden() gave for a symbol at a place of call. An entry is written once.
void* find_hidden_cached(const char* symbol, Word caller) {
  struct Site {
    std::atomic<Word> caller;
    const char* symbol;
    std::atomic<void*> real;
  };
  static constinit std::array<Site, 8191> sites{};
  constexpr std::size_t kMostProbes = 16;
  const auto find = [&] { return find_hidden(symbol, reinterpret_cast<const void*>(caller)); };
  for (std::size_t probe = 0; probe < kMostProbes; ++probe) {
    Site& site = sites[((caller ^ reinterpret_cast<Word>(symbol)) + probe) % sites.size()];
    Word owner = site.caller;
    if (owner == caller && site.real != nullptr && site.symbol == symbol) return site.real;
    if (owner != 0) continue;
    void* const real = find();
    if (real != nullptr && site.caller.compare_exchange_strong(owner, caller)) {
      site.symbol = symbol;
      site.real = real;
    }
    return real;
  }
  return find();
}

int call_export(const Hook& hook, const char* symbol, bool per_thread, Word caller, const Words& words) {
  void* const real = find_hidden_cached(symbol, caller);
  // Only a weak reference can get here without a library. These are each library's words for "not supported".
  if (real == nullptr) return recording::is_nccl(hook.kind) ? 5 : 801;
  return dispatch({hook, real, per_thread, caller, words});
}

[[gnu::noinline]] void* find_and_wrap(const Hook& hook, void* library, const char* symbol,
                                      const void* caller) {
  void* real = next_dlsym()(library, symbol);
  if (real != nullptr && is_own(real)) {
    // The search has covered the global libraries. RTLD_DEFAULT goes on to those of the caller.
    real = find_symbol(RTLD_NEXT, symbol);
    if (real == nullptr && library == RTLD_DEFAULT) real = find_symbol_beside(caller, symbol);
    if (real != nullptr && is_own(real)) real = nullptr;
  }
  if (real == nullptr)
    return find_symbol(library == RTLD_DEFAULT ? RTLD_NEXT : library, "") /* sets dlerror */;
  dlerror();
  return wrap(hook, real, is_per_thread(symbol));
}

}  // namespace

constinit thread_local ThreadSlot this_thread{};

}  // namespace scn::recorder

#pragma GCC visibility push(default)
extern "C" {

/// The C library's dlsym searches from its caller's library. So the last line must be a tail call, and the
/// build always optimises this file.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
void* dlsym(void* library, const char* symbol) noexcept {
  using namespace scn::recorder;
  if (const Hook* const hook = library == RTLD_NEXT ? nullptr : hook_for(symbol))
    return find_and_wrap(*hook, library, symbol, __builtin_return_address(0));
  return next_dlsym()(library, symbol);
}

// The C++ name differs from the symbol, since a system header may declare that with its true arguments.
#define SCN_EXPORT(symbol, ...)                                                \
  int hook_##symbol(SCN_WORDS(scn::recorder::Word)) __asm__(#symbol);          \
  int hook_##symbol(SCN_WORDS(scn::recorder::Word)) {                          \
    using namespace scn::recorder;                                             \
    constexpr const Hook& kHook = kHooks[hook_index_of(#symbol)];              \
    constexpr bool kPerThread = is_per_thread(#symbol);                        \
    return call_export(kHook, #symbol, kPerThread, SCN_CALLER, {SCN_WORDS()}); \
  }
#define SCN_CUDA_EXPORT(version, name, ...) SCN_EXPORT(name##version, )
#define SCN_STREAM_EXPORT(version, per_thread, name, ...) \
  SCN_EXPORT(name##version, ) SCN_EXPORT(name##version##per_thread, )

SCN_NCCL_HOOKS(SCN_EXPORT)
SCN_HOST_HOOKS(SCN_EXPORT)
SCN_CUDA_HOOKS(SCN_CUDA_EXPORT)
SCN_CUDA_STREAM_HOOKS(SCN_STREAM_EXPORT)
SCN_EXPORT(cuGetProcAddress, )
SCN_EXPORT(cuCtxSynchronize_v2, )

}  // extern "C"
#pragma GCC visibility pop
