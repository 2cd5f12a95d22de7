#include "scenarios/evidence/calls/site_table.hpp"

#include <boost/container_hash/hash.hpp>

#include "scenarios/frames/frameworks.hpp"

namespace scn::evidence {

std::uint64_t hash_with_frame(std::uint64_t hash, std::string_view function, std::string_view file,
                              int line) {
  const std::hash<std::string_view> of_text;
  return boost::hash_value(
      std::tuple(hash, of_text(function), of_text(file.substr(file.rfind('/') + 1)), line));
}

std::uint64_t hash_of(const CallStack& stack) {
  std::uint64_t hash = 0;
  for (const Frame& frame : stack) hash = hash_with_frame(hash, frame.function, frame.file, frame.line);
  return hash;
}

SiteId SiteTable::add(std::uint64_t hash, const std::function<CallStack()>& make, SiteId captured_at) {
  const auto [entry, is_new] = known_.try_emplace(hash + captured_at, sites_.size());
  if (!is_new) return entry->second;
  CallStack stack = make();
  const Frame* const cited = cited_frame(stack);
  sites_.push_back(
      {cited == nullptr ? "" : cited->short_place(), action_of(stack), std::move(stack), captured_at});
  return entry->second;
}

}  // namespace scn::evidence
