#include "runtime/backend/hccl/calls.hpp"

#include "scenarios/support/input_error.hpp"

namespace scn::hccl {
namespace {

CallError::Kind kind_of(int code, bool from_hccl) {
  constexpr int kBadParameter = 1;
  constexpr int kNotSupported = 5;
  constexpr int kOutOfMemory = 24;
  constexpr int kAclOutOfMemory = 207001;
  if (code == (from_hccl ? kOutOfMemory : kAclOutOfMemory)) return CallError::Kind::out_of_memory;
  if (from_hccl && code == kNotSupported) return CallError::Kind::unsupported;
  return from_hccl && code == kBadParameter ? CallError::Kind::refused : CallError::Kind::failed;
}

std::string text_from(const SharedLibrary& library, const char* function) {
  const auto address = library.find<const char*()>(function);
  const char* const text = address == nullptr ? nullptr : address();
  return std::string(trim(text == nullptr ? "" : text));
}

}  // namespace

Calls::Calls(const std::string& name) : library_(name) {
  if (!library_.error().empty())
    throw InputError(strformat("cannot load HCCL: {}", printable(library_.error())));
  if (path().empty()) throw InputError(strformat("{} is not HCCL: it has no HcclAllReduce", printable(name)));
}

std::string Calls::device_name() const { return text_from(library_, "aclrtGetSocName"); }

void Calls::check(int code, std::string_view function) const {
  if (code == 0) return;
  const std::string detail = text_from(library_, "aclGetRecentErrMsg");
  throw CallError(kind_of(code, function.starts_with("Hccl")),
                  strformat("{}: error {}{}{}", function, code, detail.empty() ? "" : "; ", detail));
}

}  // namespace scn::hccl
