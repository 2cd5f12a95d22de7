#include "runtime/supervisor/pool/preloads.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "scenarios/support/text.hpp"

namespace scn {

Environment without_preloaded_nccl() {
  const char* const value = std::getenv("LD_PRELOAD");
  std::string list = value == nullptr ? "" : value;
  std::ranges::replace(list, ' ', ':');
  std::vector<std::string_view> libraries = split(list, ':');
  std::erase(libraries, "");
  const auto brings_nccl = [](std::string_view name) {
    void* const library = dlopen(std::string(name).c_str(), RTLD_LAZY | RTLD_NOLOAD);
    return library != nullptr && dlsym(library, "ncclGetVersion") != nullptr;
  };
  if (std::erase_if(libraries, brings_nccl) == 0) return {};
  return {{"LD_PRELOAD", join(libraries, ":")}};
}

}  // namespace scn
