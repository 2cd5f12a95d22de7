#include "runtime/backend/nccl_api/library.hpp"

#include <cstdlib>
#include <thread>

#include "scenarios/support/input_error.hpp"

namespace scn::nccl {
namespace {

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
  const bool no_room = says(kSignOfNoSharedMemory) || says(kSignOfTooManyFiles);
  return (code == Code::cuda_error && no_memory) || (code == Code::system_error && no_room)
             ? CallError::Kind::out_of_memory
             : CallError::Kind::failed;
}

}  // namespace

Library::Library(const std::string& name, std::string_view product)
    : shared_(name), product_(product), path_(shared_.file_with("ncclGetVersion")) {
  if (!shared_.error().empty())
    throw InputError(strformat("cannot load {}: {}", product, printable(shared_.error())));
  if (path_.empty() || shared_.find<Code(int*)>("ncclGetVersion")(&version_) != Code::success)
    throw InputError(strformat("{} is not {}: it has no working ncclGetVersion", printable(name), product));
  if (version_ < kOldest) {
    throw InputError(strformat("{} is {} {}; 2.17 or later is needed", printable(path_), product,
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
                  strformat("{} {} has no {}", product_, format_nccl_version(version_), function));
}

}  // namespace scn::nccl
