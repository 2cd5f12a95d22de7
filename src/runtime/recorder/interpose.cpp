// How a job's calls reach the recorder. A program that is linked to NCCL or the driver binds to the symbols
// exported here. One that asks dlsym or cuGetProcAddress, as the CUDA runtime does, gets a thunk.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <atomic>
#include <string_view>
#include <utility>

#include "runtime/recorder/hooks.hpp"
#include "runtime/recorder/invocation.hpp"
#include "runtime/recorder/journal.hpp"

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

constexpr bool is_per_thread(std::string_view symbol) {
  return symbol.ends_with("_ptsz") || symbol.ends_with("_ptds");
}

constexpr const Hook* hook_for(std::string_view symbol) {
  if (is_per_thread(symbol)) symbol.remove_suffix(std::string_view("_ptsz").size());
  if (symbol.ends_with("_v2")) symbol.remove_suffix(std::string_view("_v2").size());
  const auto* const found =
      std::ranges::find_if(kHooks, [&](const Hook& hook) { return hook.name == symbol; });
  return found == kHooks.end() ? nullptr : found;
}

using Dlsym = void* (*)(void*, const char*);

/// A sanitizer's runtime calls dlsym before any constructor has run, so this needs none.
Dlsym real_dlsym() {
  static constinit std::atomic<Dlsym> found = nullptr;
  for (const char* version : {"GLIBC_2.2.5", "GLIBC_2.17"}) {  // of x86-64, and of AArch64
    if (found == nullptr) found = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", version));
  }
  return found;
}

bool is_own(const void* address) {
  Dl_info own{};
  Dl_info other{};
  return dladdr(&kHooks, &own) != 0 && dladdr(address, &other) != 0 && own.dli_fbase == other.dli_fbase;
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
      stop_recording("the process has too many copies of NCCL or CUDA");
      return real;
    }
    bindings[index].real = real;
    bindings[index].per_thread = per_thread;
    bindings[index].hook = &hook;
  }
  return reinterpret_cast<void*>(kThunkAt[index]);
}

int dispatch(const Invocation& call) {
  if (call.hook.action != Action::get_proc_address) return intercept(call);
  constexpr Word kPerThreadFlag = 2;
  const int result = call_with(call.real, call.words);
  if (const Hook* const hook = result == 0 ? hook_for(call.argument<const char*>(0)) : nullptr) {
    void*& function = *call.argument<void**>(1);
    function = wrap(*hook, function, (call.argument(3) & kPerThreadFlag) != 0);
  }
  return result;
}

/// Where the dynamic linker would have bound the caller's symbol, had the recorder not been there. Each copy
/// of NCCL calls some of its own functions in this way, and must not be led to another copy.
void* find_hidden(const char* symbol, const void* caller) {
  if (void* const global = find_symbol(RTLD_NEXT, symbol)) return global;
  if (void* const local = find_symbol_beside(caller, symbol); local != nullptr && !is_own(local))
    return local;
  // After a tail call, the return address is not in the library that named the symbol.
  std::vector<const void*> libraries;
  const auto list = [](dl_phdr_info* object, std::size_t /*size*/, void* found) {
    static_cast<std::vector<const void*>*>(found)->push_back(object->dlpi_phdr);
    return 0;
  };
  dl_iterate_phdr(list, &libraries);
  for (const void* const library : libraries) {
    if (void* const found = find_symbol_beside(library, symbol); found != nullptr && !is_own(found))
      return found;
  }
  return nullptr;
}

int call_export(const Hook& hook, const char* symbol, bool per_thread, Word caller, const Words& words) {
  struct Site {
    Word caller;
    const char* symbol;
    void* real;
  };
  static thread_local std::array<Site, 251> sites;
  Site& site = sites[(caller ^ reinterpret_cast<Word>(symbol)) % sites.size()];
  if (site.caller != caller || site.symbol != symbol || site.real == nullptr)
    site = {caller, symbol,
            find_hidden(symbol, reinterpret_cast<const void*>(caller))};  // NOLINT(*-int-to-ptr)
  // Only a weak reference can get here without a library. These are each library's words for "not supported".
  if (site.real == nullptr) return recording::is_nccl(hook.kind) ? 5 : 801;
  return dispatch({hook, site.real, per_thread, caller, words});
}

[[gnu::noinline]] void* find_and_wrap(const Hook& hook, void* library, const char* symbol,
                                      const void* caller) {
  void* real = find_symbol(library, symbol);
  if (real != nullptr && is_own(real)) real = find_hidden(symbol, caller);
  if (real == nullptr)
    return find_symbol(library == RTLD_DEFAULT ? RTLD_NEXT : library, "") /* sets dlerror */;
  dlerror();
  return wrap(hook, real, is_per_thread(symbol));
}

}  // namespace

[[gnu::noinline]] void* find_symbol(void* library, const char* name) {
  void* volatile found = real_dlsym()(library, name);  // no tail call: RTLD_NEXT must count from the recorder
  return found;
}

void* find_symbol_beside(const void* address, const char* name) {
  Dl_info place{};
  // The handle stays open if the function is found, so that the function stays loaded.
  void* const library =
      dladdr(address, &place) == 0 ? nullptr : dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  void* const found = library == nullptr ? nullptr : find_symbol(library, name);
  if (library != nullptr && found == nullptr) dlclose(library);
  return found;
}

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
  return real_dlsym()(library, symbol);
}

// The C++ name differs from the symbol, since a system header may declare that with its true arguments.
#define SCN_EXPORT(symbol, ...)                                                             \
  int hook_##symbol(SCN_WORDS(scn::recorder::Word)) __asm__(#symbol);                       \
  int hook_##symbol(SCN_WORDS(scn::recorder::Word)) {                                       \
    using namespace scn::recorder;                                                          \
    constexpr const Hook* kHook = hook_for(#symbol);                                        \
    return call_export(*kHook, #symbol, is_per_thread(#symbol), SCN_CALLER, {SCN_WORDS()}); \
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
