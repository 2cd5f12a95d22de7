#include "runtime/supervisor/pool/preloads.hpp"

#include <dlfcn.h>

#include "runtime/process/spawn.hpp"
#include "scenarios/support/text.hpp"

namespace scn {

Environment without_preloaded_nccl() {
  std::vector<std::string> libraries = preloaded_libraries();
  const auto brings_nccl = [](const std::string& name) {
    void* const library = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    return library != nullptr && dlsym(library, "ncclGetVersion") != nullptr;
  };
  if (std::erase_if(libraries, brings_nccl) == 0) return {};
  return {{"LD_PRELOAD", join(libraries, ":")}};
}

}  // namespace scn
