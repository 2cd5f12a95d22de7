#include "scenarios/evidence/flight_recorder/dump.hpp"

#include <algorithm>

#include "scenarios/program/operations.hpp"

namespace scn::evidence {
namespace {

using Entry = Dump::Entry;

bool same_batch(const Entry& a, const Entry& b) {
  return a.call.comm == b.call.comm && a.collective == b.collective && a.p2p == b.p2p &&
         (b.closes_batch || is_p2p(a.call.op) == is_p2p(b.call.op));
}

void append_batch(std::span<const Entry> calls, bool finished, std::vector<Entry>& resolved) {
  for (Entry entry : calls) {
    entry.call.finished = finished;
    entry.call.joined = entry.record != calls.front().record;
    if (!entry.call.joined || is_p2p(entry.call.op)) {
      resolved.push_back(entry);
    } else {
      JobCall& total = resolved.back().call;
      total.count =
          std::min<std::uint64_t>(std::uint64_t{total.count} + entry.call.count, limits::kCallElements);
    }
  }
}

/// The guess with the fewest waits.
void group_unfinished_transfers(std::vector<Entry>& entries) {
  const auto waits = [](const Entry& entry) { return is_p2p(entry.call.op) && !entry.call.finished; };
  for (std::size_t i = 1; i < entries.size(); ++i)
    entries[i].call.joined =
        waits(entries[i - 1]) && waits(entries[i]) && entries[i - 1].call.comm == entries[i].call.comm;
}

}  // namespace

void resolve_batches(Dump& dump) {
  if (dump.by_hook) {
    std::erase_if(dump.entries, [](const Entry& entry) { return entry.closes_batch; });
    return group_unfinished_transfers(dump.entries);
  }
  const std::span<const Entry> entries = dump.entries;
  std::vector<Entry> resolved;
  resolved.reserve(entries.size());
  std::vector<bool> batching(dump.groups.size());
  for (std::size_t i = 0; i + 1 < entries.size(); ++i) {
    if (is_p2p(entries[i].call.op) && same_batch(entries[i], entries[i + 1]))
      batching[entries[i].call.comm] = true;
  }
  for (std::size_t first = 0, end = 0; first < entries.size(); first = end) {
    end = first + 1;
    if (entries[first].closes_batch) continue;
    while (end < entries.size() && !entries[end - 1].closes_batch && same_batch(entries[first], entries[end]))
      ++end;
    const Entry& last = entries[end - 1];
    const std::size_t calls = end - first - (last.closes_batch ? 1 : 0);
    // A batch's own calls never change state, so a dump of active entries has them without the closing one.
    const bool batch = calls > 1 || (is_p2p(last.call.op) && batching[last.call.comm]);
    const auto status = dump.status.find(dump.groups[last.call.comm].local_id);
    const bool passed = status != dump.status.end() &&
                        status->second.completed >= (is_p2p(last.call.op) ? last.p2p : last.collective);
    const bool gap = end == entries.size() ? passed : entries[end].record - 1 != last.record;
    const bool finished = last.call.finished || (batch && !last.closes_batch && !dump.from_start && gap);
    const std::size_t begin = resolved.size();
    append_batch(entries.subspan(first, calls), finished, resolved);
    // The ring buffer may have cut the oldest batch in two.
    if (first == 0 && !dump.from_start && (last.closes_batch || calls > 1))
      resolved[begin].call.any_size = true;
  }
  dump.entries = std::move(resolved);
}

}  // namespace scn::evidence
