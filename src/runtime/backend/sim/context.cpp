#include "runtime/backend/sim/context.hpp"

#include <map>

namespace scn::sim {
namespace {

bool blocks_legacy(StreamKind kind) { return kind == StreamKind::blocking || kind == StreamKind::per_thread; }

struct PerThreadStreams {
  std::map<std::weak_ptr<Context>, std::shared_ptr<Queue>, std::owner_less<>> by_context;

  ~PerThreadStreams() {
    for (const auto& entry : by_context) entry.second->close();
  }
};

}  // namespace

std::shared_ptr<Queue> Context::create_stream(StreamKind kind) {
  auto stream = std::make_shared<Queue>(kind);
  const std::lock_guard lock(mutex_);
  std::erase_if(streams_, [](const auto& entry) { return entry.expired(); });
  streams_.push_back(stream);
  return stream;
}

std::shared_ptr<Queue> Context::per_thread_stream() {
  thread_local PerThreadStreams streams;
  auto& stream = streams.by_context[weak_from_this()];
  if (!stream) stream = create_stream(StreamKind::per_thread);
  return stream;
}

Ticket Context::enqueue(Queue& stream, Work work) {
  const std::lock_guard lock(mutex_);
  if (stream.kind() == StreamKind::legacy) {
    for (Ticket& tail : tails(true)) work.after.push_back(std::move(tail));
  } else if (blocks_legacy(stream.kind())) {
    work.after.push_back(legacy_->tail());
  }
  return stream.push(std::move(work));
}

void Context::wait_for_streams(bool only_blocking) {
  std::unique_lock lock(mutex_);
  const std::vector<Ticket> others = tails(only_blocking);
  const Ticket legacy = legacy_->tail();
  lock.unlock();
  for (const Ticket& tail : others) tail.wait();
  legacy.wait();
}

std::vector<Ticket> Context::tails(bool only_blocking) {
  std::vector<Ticket> result;
  for (const auto& entry : streams_) {
    const auto stream = entry.lock();
    if (stream && (!only_blocking || blocks_legacy(stream->kind()))) result.push_back(stream->tail());
  }
  return result;
}

}  // namespace scn::sim
