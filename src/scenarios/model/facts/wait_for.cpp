#include "scenarios/model/facts/wait_for.hpp"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/strong_components.hpp>
#include <span>
#include <utility>

namespace scn {
namespace {

constexpr std::size_t kNone = SIZE_MAX;

void number_components(std::vector<WaitFor::Vertex>& vertices) {
  boost::adjacency_list<> graph(vertices.size());
  for (std::size_t from = 0; from < vertices.size(); ++from) {
    for (const WaitFor::Arc& arc : vertices[from].arcs) add_edge(from, arc.to, graph);
  }
  std::vector<std::size_t> components(vertices.size());
  strong_components(graph, components.data());
  for (std::size_t index = 0; index < vertices.size(); ++index) vertices[index].component = components[index];
}

}  // namespace

WaitFor::WaitFor(const Analysis& analysis, const DeadlockSearch& search)
    : analysis_(analysis), graph_(analysis.graph), search_(search) {
  for (int rank = 0; rank < analysis.program.ranks(); ++rank) add_positions(rank);
  for (std::size_t vertex = 0; vertex < vertices_.size(); ++vertex) add_arcs(vertex);
  mark_ends();
}

bool WaitFor::launched(Call call) const {
  const Node launch = analysis_.launch(call);
  return launch != kNoNode &&
         (!search_.stuck(launch) || !search_.stuck(graph_.returned(analysis_.launcher(call))));
}

std::size_t WaitFor::add_vertex(Vertex::Kind kind, Call call, std::vector<Node> nodes) {
  vertices_.push_back({kind, call, {}});
  nodes_.push_back(std::move(nodes));
  return vertices_.size() - 1;
}

void WaitFor::add_positions(int rank) {
  const auto& steps = analysis_.program.steps_of(rank);
  std::map<std::pair<ThreadId, StreamId>, std::vector<Call>> heads;
  for (StepIndex index = 0; index < steps.size(); ++index) {
    const Call call{rank, index};
    const Step& step = steps[index];
    if (is_in_call(call)) {
      hosts_.emplace(std::pair(rank, step.thread),
                     add_vertex(Vertex::Kind::host, call, {graph_.returned(call)}));
    }
    if (!search_.stuck(graph_.finished(call)) || !runs_on_stream(step) || !launched(call)) continue;
    std::vector<Call>& head = heads[{step.thread, step.stream}];
    if (!head.empty() && step.launched_by < steps[head[0].step].launched_by) head.clear();
    if (head.empty() || step.launched_by == steps[head[0].step].launched_by) head.push_back(call);
  }
  for (auto& [lane, head] : heads) {
    const auto queued = [&](Call call) { return search_.stuck(graph_.started(call)); };
    const bool running = !std::ranges::all_of(head, queued);
    if (running) std::erase_if(head, queued);
    std::vector<Node> nodes;
    for (const Call call : head) nodes.push_back(running ? graph_.finished(call) : graph_.started(call));
    streams_[{rank, lane.first, lane.second}] = add_vertex(Vertex::Kind::stream, head[0], std::move(nodes));
  }
}

bool WaitFor::is_in_call(Call call) const {
  return search_.stuck(graph_.returned(call)) && !search_.stuck(graph_.entered(call));
}

/// A helper that has not started is held up by its main thread.
std::size_t WaitFor::thread_vertex(Call call) const {
  auto found = hosts_.find({call.rank, analysis_.step(call).thread});
  if (found == hosts_.end()) found = hosts_.find({call.rank, kMainThread});
  return found == hosts_.end() ? kNone : found->second;
}

void WaitFor::add_arc(std::vector<Arc>& arcs, Node target, Rule rule, bool certain) {
  const Call owner = graph_.owner(target);
  Arc arc{kNone, rule, certain, owner};
  const bool is_moment = graph_.is_moment(target);
  if (graph_.is_absence(target) || graph_.is_shared(target)) {
    const auto [found, added] = others_.emplace(target, vertices_.size());
    if (added) add_vertex(owner.rank < 0 ? Vertex::Kind::junction : Vertex::Kind::absence, owner, {target});
    arc.to = found->second;
  } else if (!is_moment && !(rule == Rule::connect_order && is_in_call(owner))) {
    return search_.each_wait(target, [&](Node next, const WaitGraph::Edge& edge) {
      if (search_.stuck(next))
        add_arc(arcs, next, more_telling(rule, edge.rule()), certain && edge.certain != 0);
    });
  } else if (!is_moment || graph_.on_host(target) || !launched(owner)) {
    arc.to = thread_vertex(owner);  // also for a rank whose group is still connecting its peers
  } else {
    const Step& step = analysis_.step(owner);
    arc.to = streams_.at({owner.rank, step.thread, step.stream});
    search_.each_wait(graph_.started(owner), [&](Node next, const WaitGraph::Edge& edge) {
      const bool tells_more = edge.certain != 0 || edge.rule() == Rule::group_order;
      if (search_.stuck(next) && tells_more) arc.behind = more_telling(arc.behind, edge.rule());
    });
  }
  if (arc.to != kNone) arcs.push_back(arc);
}

void WaitFor::add_arcs(std::size_t from) {
  std::vector<Arc> arcs;
  const Call call = vertices_[from].call;
  if (vertices_[from].kind == Vertex::Kind::absence) {
    const auto host = hosts_.find({call.rank, kMainThread});
    if (host != hosts_.end()) arcs.push_back({host->second, Rule::program_order, true, call});
  }
  const bool on_stream = vertices_[from].kind == Vertex::Kind::stream;
  for (const Node node : std::exchange(nodes_[from], {})) {
    const std::size_t earlier = arcs.size();
    search_.each_wait(node, [&](Node target, const WaitGraph::Edge& edge) {
      if (search_.stuck(target)) add_arc(arcs, target, edge.rule(), edge.certain != 0);
    });
    for (Arc& arc : std::span(arcs).subspan(earlier)) arc.waiter = graph_.owner(node);
  }
  // Within one launch, steps wait for each other to start; a flag can be set behind its own waiter.
  if (on_stream)
    std::erase_if(arcs, [&](const Arc& arc) { return arc.to == from && arc.rule != Rule::flag; });
  // A call that waits for work which it has yet to launch is held by whatever holds that launch.
  std::erase_if(arcs, [&](const Arc& arc) {
    return arc.to == from && arc.rule == Rule::launch_blocking && analysis_.launcher(arc.awaited) == call;
  });
  const bool position = on_stream || vertices_[from].kind == Vertex::Kind::host;
  if (position && std::ranges::any_of(arcs, &Arc::certain))
    std::erase_if(arcs, [](const Arc& arc) { return !arc.certain; });
  if (on_stream && !arcs.empty()) vertices_[from].call = arcs.front().waiter;
  std::ranges::reverse(arcs);
  vertices_[from].arcs = std::move(arcs);
}

void WaitFor::mark_ends() {
  number_components(vertices_);
  std::vector<bool> waits_outside(vertices_.size());
  for (const Vertex& vertex : vertices_) {
    for (const Arc& arc : vertex.arcs) {
      if (vertices_[arc.to].component != vertex.component) waits_outside[vertex.component] = true;
    }
  }
  // Only what a position leads to counts: a possible wait that was dropped may have left its target behind.
  std::vector<bool> reached(vertices_.size());
  std::vector<std::size_t> open;
  for (const auto& entry : hosts_) open.push_back(entry.second);
  for (const auto& entry : streams_) open.push_back(entry.second);
  while (!open.empty()) {
    const std::size_t index = open.back();
    open.pop_back();
    if (reached[index]) continue;
    reached[index] = true;
    vertices_[index].is_end = !waits_outside[vertices_[index].component];
    for (const Arc& arc : vertices_[index].arcs) open.push_back(arc.to);
  }
}

}  // namespace scn
