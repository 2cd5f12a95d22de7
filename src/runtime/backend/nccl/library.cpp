#include "runtime/backend/nccl/library.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <boost/interprocess/file_mapping.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <thread>

#include "runtime/backend/nccl/python_environment.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn::nccl {
namespace {

namespace fs = std::filesystem;

constexpr const char* kSoname = "libnccl.so.2";
constexpr int kOldest = 21700;

/// Before 2.9, the major version counted in thousands.
int modern_code(int code) { return code >= 10000 ? code : code / 1000 * 10000 + code % 1000; }

CallError::Kind kind_of(Code code, const std::string& detail) {
  const auto says = [text = lowercase(detail)](std::string_view words) {
    return text.find(words) != std::string::npos;
  };
  // Having no algorithm is NCCL's own fault unless its choice was narrowed, which from 2.24 the code tells.
  const bool narrowed = code == Code::invalid_usage || std::getenv("NCCL_ALGO") != nullptr ||
                        std::getenv("NCCL_PROTO") != nullptr;
  if (narrowed && says("no algorithm/protocol")) return CallError::Kind::unsupported;
  // The second is NCCL 2.19, which on an NVSwitch registers only memory laid out as ncclMemAlloc's is.
  if (says("fp8 reduction support") || says("register fails, buffer")) return CallError::Kind::unsupported;
  if (says("host rma is not supported") || says("rma requires cuda driver"))
    return CallError::Kind::unsupported;
  if (code == Code::invalid_argument || code == Code::invalid_usage) return CallError::Kind::refused;
  const bool no_memory =
      says("out of memory") || says("failed to cuda calloc") || says("failed to cuda malloc");
  // Idle communicators and workers hold these too, so the case deserves another try without them.
  const bool no_room = says("creating shared memory segment") || says("too many open files");
  return (code == Code::cuda_error && no_memory) || (code == Code::system_error && no_room)
             ? CallError::Kind::out_of_memory
             : CallError::Kind::failed;
}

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

Library::Library(const std::string& name) : shared_(name) {
  if (!shared_.error().empty())
    throw InputError(strformat("cannot load NCCL: {}", printable(shared_.error())));
  const auto get_version = shared_.find<Code(int*)>("ncclGetVersion");
  Dl_info where{};
  if (get_version == nullptr || get_version(&version_) != Code::success ||
      dladdr(reinterpret_cast<void*>(get_version), &where) == 0) {
    throw InputError(strformat("{} is not NCCL: it has no working ncclGetVersion", printable(name)));
  }
  std::error_code unresolved;
  path_ = fs::canonical(where.dli_fname, unresolved);
  if (unresolved) path_ = where.dli_fname;
  if (version_ < kOldest) {
    throw InputError(strformat("{} is NCCL {}; 2.17 or later is needed", printable(path_),
                               format_nccl_version(modern_code(version_))));
  }
}

void Library::check(Code code, const char* what) const {
  if (code == Code::success || code == Code::in_progress) return;
  const auto text_of = [&]<class Argument>(const char* function, Argument argument) {
    const auto address = shared_.find<const char*(Argument)>(function);
    const char* const text = address == nullptr ? nullptr : address(argument);
    return std::string(trim(text == nullptr ? "" : text));
  };
  // All threads share this text, and it is blank while another rank writes the same warning over it.
  std::string detail;
  for (int tries = 0; tries < 4 && detail[0] == '\0'; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(tries));
    detail = text_of("ncclGetLastError", CommHandle::none);
  }
  std::string meaning = text_of("ncclGetErrorString", code);
  // The rest is advice to ask for the warning that `detail` holds.
  if (!detail.empty()) meaning = meaning.substr(0, meaning.find(" ("));
  // Some errors come with no warning, and then this one is about an earlier call.
  const char* const label = detail.empty() ? "" : "; NCCL's last warning: ";
  throw CallError(kind_of(code, detail), strformat("{}: {}{}{}", what, meaning, label, detail));
}

void Library::refuse_missing(const char* function) const {
  throw CallError(CallError::Kind::unsupported,
                  strformat("NCCL {} has no {}", format_nccl_version(version_), function));
}

std::unique_ptr<Library> load_library(const std::string& path) {
  std::error_code ignored;
  if (!path.empty()) {
    // dlopen would search the system for a name without a slash.
    const fs::path file = fs::absolute(path, ignored);
    return std::make_unique<Library>(fs::is_directory(file, ignored) ? file / kSoname : file);
  }
  try {
    return std::make_unique<Library>(kSoname);
  } catch (const InputError& error) {
    const fs::path program = fs::read_symlink("/proc/self/exe", ignored);
    if (const auto file = nccl_of_python_environment(program.parent_path()))
      return std::make_unique<Library>(*file);
    throw Unavailable(strformat("{}; install NCCL, or name a library with --nccl PATH", error.what()));
  }
}

// NCCL_HOSTID itself will not do: some versions read it again on every use, and threads share one
// environment.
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
