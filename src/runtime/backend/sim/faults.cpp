#include "runtime/backend/sim/faults.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <thread>

#include "runtime/backend/backend.hpp"

namespace scn::sim {
namespace {

constexpr int kDefaultVersion = 23007;

constexpr auto kCalls = spellings(
    "describe", "open", "make_current", "free_memory", "unique_id", "comm_init", "comm_split", "comm_shrink",
    "comm_ready", "comm_register", "comm_deregister", "window_register", "window_deregister", "comm_revoke",
    "comm_grow", "one_sided", "comm_finalize", "comm_destroy", "comm_abort", "comm_stop", "group_start",
    "group_end", "transfer", "stream_create", "stream_sync", "stream_wait", "device_sync", "event_create",
    "event_destroy", "event_record", "event_sync", "elapsed", "allocate", "release", "allocate_async",
    "release_async", "copy", "launch_timed", "launch_lazy", "launch_wait", "launch_store", "capture_begin",
    "capture_end", "graph_launch", "graph_destroy", "fill", "verify");

bool names_transfer(std::string_view call) {
  return std::ranges::any_of(
      operations(), [&](const Operation& entry) { return entry.name == call && is_transfer(entry.op); });
}

bool variable_has(std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos) throw InputError("if= and unless= take NAME=VALUE");
  const char* value = std::getenv(std::string(assignment.substr(0, equals)).c_str());
  return value != nullptr && assignment.substr(equals + 1) == value;
}

bool create_exclusively(const std::string& path) {
  const int file = ::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
  if (file >= 0) ::close(file);
  return file >= 0;
}

void crash(const std::string& last_words) {
  if (!last_words.empty()) std::puts(last_words.c_str());
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  std::signal(SIGSEGV, SIG_DFL);  // a sanitizer's handler would turn it into an exit code
  std::raise(SIGSEGV);
}

[[noreturn]] void hang() {
  for (;;) ::pause();
}

[[noreturn]] void flood_log() {
  for (;;) {
    std::fputs("sim WARN planted log flood on standard output\n", stdout);
    std::fputs("sim WARN planted log flood on standard error\n", stderr);
  }
}

}  // namespace

void Faults::Fault::set(std::string_view key, std::string_view value) {
  if (key == "call") {
    call = value;
    if (!names_transfer(call) && std::ranges::find(kCalls, call) == kCalls.end()) {
      throw InputError(strformat("unknown call '{}'{}", call, suggestion(call, kCalls)));
    }
  } else if (key == "rank" || key == "gpu") {
    (key == "rank" ? rank : gpu) = static_cast<int>(parse_quantity(value).value);
  } else if (key == "index" || key == "size" || key == "count") {
    amount = parse_quantity(value).value;
  } else if (key == "time") {
    amount = parse_duration(value).count();
  } else if (key == "nccl") {
    amount = parse_nccl_version(value);
  } else if (key == "since") {
    since_nccl = parse_nccl_version(value);
  } else if (key == "after") {
    spared = parse_quantity(value).value;
  } else if (key == "layout") {
    if (value != "threads") throw InputError("layout= takes threads");
    ranks_to_open = 2;
  } else if (key == "once") {
    once = value;
  } else if (key == "unless" || key == "if") {
    disarmed = disarmed || variable_has(value) == (key == "unless");
  } else {
    throw InputError(strformat("unknown word '{}'", key));
  }
}

bool Faults::Fault::strikes(const CallSite& site) {
  if (ranks_to_open > 0) return false;
  if (disarmed || rank.value_or(site.rank) != site.rank || gpu.value_or(site.gpu) != site.gpu) return false;
  if (call != site.call && !(call == "transfer" && names_transfer(site.call))) return false;
  return spared-- <= 0 && (once.empty() || create_exclusively(once));
}

Faults::Faults(std::string_view specification, int chosen_version) try {
  for (const std::string_view text : split(specification, ';')) {
    constexpr std::string_view kMessage = " message=";
    const std::size_t message = text.find(kMessage);
    std::vector<std::string_view> words = split(trim(text.substr(0, message)), ' ');
    std::erase(words, "");
    if (words.empty()) continue;
    Fault& fault = faults_.emplace_back();
    fault.kind = parse_enum<FaultKind>(words.front(), "fault");
    if (message != std::string_view::npos) fault.message = text.substr(message + kMessage.size());
    for (const std::string_view word : std::span(words).subspan(1)) {
      const std::size_t equals = word.find('=');
      if (equals == std::string_view::npos) throw InputError(strformat("'{}' is not NAME=VALUE", word));
      fault.set(word.substr(0, equals), word.substr(equals + 1));
    }
  }
  nccl_version_ =
      chosen_version != 0 ? chosen_version : static_cast<int>(pretended(FaultKind::version, kDefaultVersion));
  for (Fault& fault : faults_) fault.disarmed |= fault.since_nccl > nccl_version_;
} catch (const InputError& error) {
  throw InputError(strformat("NCCL_SCENARIOS_SIM_FAULT: {}", error.what()));
}

void Faults::strike_call(const CallSite& site) {
  for (Fault& fault : faults_) {
    if (site.call == "open") --fault.ranks_to_open;
    if (fault.kind > FaultKind::delay || !fault.strikes(site)) continue;
    const auto describe = [&](std::string_view usual) {
      return strformat("{}: {}", site.call, fault.message.empty() ? usual : fault.message);
    };
    switch (fault.kind) {
      case FaultKind::segfault: crash(fault.message); break;
      case FaultKind::hang: hang();
      case FaultKind::stop: std::raise(SIGSTOP); break;
      case FaultKind::log_flood: flood_log();
      case FaultKind::delay: std::this_thread::sleep_for(Duration(fault.amount)); break;
      case FaultKind::out_of_memory:
        throw CallError(CallError::Kind::out_of_memory, describe("out of memory (planted)"));
      case FaultKind::error: throw CallError(CallError::Kind::failed, describe("planted error"));
      // clang-format off
      case FaultKind::corrupt: case FaultKind::slow: case FaultKind::stall: case FaultKind::version:
      case FaultKind::memory: case FaultKind::gpus: break;
        // clang-format on
    }
  }
}

TransferFault Faults::strike_transfer(const CallSite& site) {
  TransferFault result;
  for (Fault& fault : faults_) {
    if (fault.kind < FaultKind::corrupt || fault.kind > FaultKind::stall || !fault.strikes(site)) continue;
    if (fault.kind == FaultKind::corrupt) result.corrupt_index = fault.amount;
    if (fault.kind == FaultKind::slow) result.delay += Duration(fault.amount);
    if (fault.kind == FaultKind::stall) result.stalls = true;
  }
  return result;
}

std::int64_t Faults::pretended(FaultKind kind, std::int64_t otherwise) const {
  const auto found = std::ranges::find_if(
      faults_, [&](const Fault& fault) { return fault.kind == kind && !fault.disarmed; });
  return found == faults_.end() ? otherwise : found->amount;
}

}  // namespace scn::sim
