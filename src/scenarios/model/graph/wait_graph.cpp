#include "scenarios/model/graph/wait_graph.hpp"

#include "scenarios/model/graph/large_array.hpp"

namespace scn {

WaitGraph::WaitGraph(const Program& program) {
  std::size_t steps = 0;
  for (const auto& list : program.steps) {
    first_step_.push_back(static_cast<std::uint32_t>(steps));
    steps += list.size();
  }
  if (steps * 5 > kLargest) refuse_size();
  moments_ = static_cast<Node>(steps * 4);
  first_junction_ = moments_ + static_cast<Node>(program.ranks());
  // Growing would copy; reserved pages that stay untouched cost nothing.
  constexpr std::size_t kEdgesPerStep = 10;
  reserve_large(first_edge_, first_junction_ + steps);
  reserve_large(edges_, steps * kEdgesPerStep + 1);
  first_edge_.resize(first_junction_);
  edges_.emplace_back();
}

Node WaitGraph::junction(Call owner) {
  if (first_edge_.size() >= kLargest) refuse_size();
  owners_.push_back(owner);
  first_edge_.push_back(0);
  return size() - 1;
}

Call WaitGraph::owner(Node node) const {
  if (node >= first_junction_) return owners_[node - first_junction_];
  if (node >= moments_) return {static_cast<int>(node - moments_), kNoStep};
  const auto rank = std::prev(std::upper_bound(first_step_.begin(), first_step_.end(), node / 4));
  return owner(node, static_cast<int>(rank - first_step_.begin()));
}

void WaitGraph::refuse_size() {
  throw InputError(strformat(
      "the program has over {} waits, the limit of the model; use fewer ranks or rounds", kLargest));
}

}  // namespace scn
