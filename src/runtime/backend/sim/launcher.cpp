#include "runtime/backend/sim/launcher.hpp"

#include "runtime/backend/sim/errors.hpp"

namespace scn::sim {
namespace {

thread_local std::vector<std::shared_ptr<Graph>> captures_of_thread;

[[noreturn]] void refuse_in_capture(std::string_view call) {
  refuse(strformat("{}: operation not permitted when stream is capturing", call));
}

}  // namespace

void Launcher::launch(Launch kernel, const std::vector<std::shared_ptr<Queue>>& streams) {
  Queue& first = *streams.front();
  const auto others = std::span(streams).subspan(1);
  const auto graph = capture_of(first);
  for (const auto& other : others) {
    if (capture_of(*other) != graph) refuse("invalid usage: a group mixes captured and uncaptured streams");
  }
  if (graph) {
    if (kernel.comm) graph->comm_holds.push_back(Communicator::hold_for_graph(kernel.comm));
    graph->nodes.push_back(std::move(kernel));
    return;
  }
  if (kernel.takes_room) first.wait_for_room();
  std::vector<Ticket> after;
  for (const auto& other : others) after.push_back(enqueue(*other, {}));
  const Ticket launched = submit(kernel, first, std::move(after));
  for (const auto& other : others) enqueue(*other, {.after = {launched}});
  if (machine_->launch_blocking) launched.wait();
}

void Launcher::launch(Graph& graph, Queue& stream) {
  forbid_capture(stream, "graph_launch");
  stream.wait_for_room();
  Ticket last = enqueue(stream, {.after = {graph.last_launch}, .takes_room = true});
  for (Launch node : graph.nodes) {
    node.takes_room = false;
    last = submit(node, stream, {});
  }
  graph.last_launch = last;
  if (machine_->launch_blocking) last.wait();
}

Ticket Launcher::enqueue(Queue& stream, Work work) {
  forbid_capture(stream, "work that is not a kernel");
  return machine_->context(gpu_).enqueue(stream, std::move(work));
}

Ticket Launcher::submit(const Launch& kernel, Queue& stream, std::vector<Ticket> after) {
  const std::lock_guard lock(mutex_);
  if (kernel.comm) after.push_back(kernel.comm->last_launch());
  // CUDA does not promise that kernels on different streams overlap.
  if (kernel.comm && machine_->chance.waits(false)) after.push_back(last_nccl_kernel_);
  Ticket ticket = machine_->context(gpu_).enqueue(stream, {kernel.run, std::move(after), kernel.takes_room});
  if (kernel.comm) {
    kernel.comm->set_last_launch(ticket);
    last_nccl_kernel_ = ticket;
  }
  return ticket;
}

void Launcher::begin_capture(const Queue& stream) {
  if (stream.kind() == StreamKind::legacy) refuse("the legacy stream cannot be captured");
  const auto graph = std::make_shared<Graph>();
  const std::lock_guard lock(mutex_);
  if (!captures_.emplace(&stream, graph).second) refuse("the stream is capturing already");
  captures_of_thread.push_back(graph);
}

std::shared_ptr<Graph> Launcher::end_capture(const Queue& stream) {
  auto graph = capture_of(stream);
  if (std::erase(captures_of_thread, graph) == 0) refuse("this thread is not capturing the stream");
  const std::lock_guard lock(mutex_);
  captures_.erase(&stream);
  if (graph->invalidated) refuse("operation failed due to a previous error during capture");
  return graph;
}

void Launcher::forbid_capture(const Queue& stream, std::string_view call) {
  const std::lock_guard lock(mutex_);
  const auto found = captures_.find(&stream);
  if (found == captures_.end()) return;
  found->second->invalidated = true;
  refuse_in_capture(call);
}

void Launcher::forbid_capture_on_thread(std::string_view call) {
  for (const auto& graph : captures_of_thread) graph->invalidated = true;
  if (!captures_of_thread.empty()) refuse_in_capture(call);
}

std::shared_ptr<Graph> Launcher::capture_of(const Queue& stream) {
  const std::lock_guard lock(mutex_);
  const auto found = captures_.find(&stream);
  return found == captures_.end() ? nullptr : found->second;
}

}  // namespace scn::sim
