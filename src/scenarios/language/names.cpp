#include "scenarios/language/names.hpp"

#include <algorithm>

#include "scenarios/program/limits.hpp"

namespace scn {
namespace {

constexpr std::string_view kPerThread = "per_thread";

void require_room(std::size_t used, std::size_t limit, std::string_view what) {
  if (used >= limit) throw InputError(strformat("over the limit of {} {}", limit, what));
}

}  // namespace

Names::Names(Program& program) : program_(program) { comm_slot("world"); }

CommId Names::add_comm(Comm comm) {
  require_room(program_.comms.size(), limits::kComms, "communicators");
  require_room(members_ += comm.members().size(), limits::kSteps, "members over all communicators");
  program_.comms.push_back(std::move(comm));
  return static_cast<CommId>(program_.comms.size() - 1);
}

Names::CommSlot Names::comm_slot(const std::string& name) {
  const auto [found, added] = slots_.emplace(name, slot_names_.size());
  if (added) {
    require_room(slot_names_.size(), limits::kComms, "communicators");
    slot_names_.push_back(name);
  }
  return found->second;
}

std::string Names::comm_suggestion(CommSlot slot) const {
  std::vector<std::string_view> others(slot_names_.begin(), slot_names_.end());
  std::erase(others, slot_names_[slot]);
  return suggestion(slot_names_[slot], others);
}

StreamId Names::add_stream(const std::string& name, StreamKind kind) {
  require_room(program_.streams.size(), limits::kStreams, "streams");
  program_.streams.push_back({name, kind});
  return static_cast<StreamId>(program_.streams.size() - 1);
}

void Names::declare_stream(const std::string& name, StreamKind kind) {
  if (name == kPerThread ||
      std::ranges::find(program_.streams, name, &Stream::name) != program_.streams.end()) {
    throw InputError(strformat("there is a stream '{}' already", name));
  }
  add_stream(name, kind);
}

StreamId Names::stream(const std::string& name, ThreadId thread) {
  if (name == kPerThread) {
    if (!per_thread_streams_.contains(thread))
      per_thread_streams_[thread] = add_stream(name, StreamKind::per_thread);
    return per_thread_streams_[thread];
  }
  std::vector<std::string_view> known;
  for (const Stream& stream : program_.streams) {
    if (stream.name == name) return static_cast<StreamId>(known.size());
    known.push_back(stream.name);
  }
  known.push_back(kPerThread);
  throw InputError(strformat("no `stream {}` is declared{}", name, suggestion(name, known)));
}

ThreadId Names::declare_thread(const std::string& name) {
  if (name == program_.threads[kMainThread])
    throw InputError(strformat("'{}' names the rank's main thread", name));
  if (std::ranges::find(program_.threads, name) == program_.threads.end()) {
    require_room(program_.threads.size() - 1, limits::kThreads - 1, "helper threads");
    program_.threads.push_back(name);
  }
  return thread(name);
}

ThreadId Names::thread(const std::string& name) const {
  const std::vector<std::string_view> helpers(program_.threads.begin() + 1, program_.threads.end());
  const auto found = std::ranges::find(helpers, name);
  if (found == helpers.end()) {
    throw InputError(strformat("there is no block `rank ... thread {}:`{}", name, suggestion(name, helpers)));
  }
  return static_cast<ThreadId>(found - helpers.begin() + 1);
}

ObjectId Names::object(Subject kind, const std::string& name) {
  const auto [found, added] = objects_.emplace(std::pair(kind, name), program_.objects.size());
  if (added) {
    require_room(program_.objects.size(), limits::kObjects, "events, flags, graphs, locks and timers");
    program_.objects.push_back(name);
  }
  return found->second;
}

}  // namespace scn
