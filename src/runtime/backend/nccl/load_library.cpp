#include "runtime/backend/nccl/load_library.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <cstring>

#include "runtime/backend/nccl/python_environment.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn::nccl {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSoname = "libnccl.so.2";

void write_all(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) {
      throw Unavailable(strformat("cannot copy NCCL for a rank that shares a GPU: {}", std::strerror(errno)));
    }
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
}

}  // namespace

std::unique_ptr<Library> load_library(const std::string& path) {
  std::error_code ignored;
  if (!path.empty()) return std::make_unique<Library>(library_at(path, kSoname));
  try {
    return std::make_unique<Library>(kSoname);
  } catch (const InputError& error) {
    const fs::path program = fs::read_symlink("/proc/self/exe", ignored);
    if (const auto file = nccl_of_python_environment(program.parent_path()))
      return std::make_unique<Library>(*file);
    throw Unavailable(strformat("{}; install NCCL, or name a library with --nccl PATH", error.what()));
  }
}

// Setting NCCL_HOSTID will not do: some versions read it on every use, and threads share one environment.
std::unique_ptr<Library> load_copy(const Library& original, const std::string& variable) {
  namespace ipc = boost::interprocess;
  const ipc::mapped_region mapped(ipc::file_mapping(original.path().c_str(), ipc::read_only), ipc::read_only);
  const std::string_view image(static_cast<const char*>(mapped.get_address()), mapped.get_size());
  // It stays open, or the next copy would get the same name, and dlopen would return this one.
  const int copy = memfd_create("libnccl", MFD_CLOEXEC);
  const std::string name = std::string(kHostIdVariable) + '\0';
  const auto* const found =
      static_cast<const char*>(memmem(image.data(), image.size(), name.data(), name.size()));
  if (found == nullptr || variable.size() != kHostIdVariable.size()) {
    throw Unavailable(strformat("ranks cannot share a GPU: {} does not read {}", printable(original.path()),
                                kHostIdVariable));
  }
  const auto at = static_cast<std::size_t>(found - image.data());
  write_all(copy, image.substr(0, at));
  write_all(copy, variable);
  write_all(copy, image.substr(at + variable.size()));
  return std::make_unique<Library>(strformat("/proc/self/fd/{}", copy));
}

}  // namespace scn::nccl
