#include <algorithm>

#include "scenarios/evidence/console/console.hpp"
#include "scenarios/evidence/limits.hpp"
#include "scenarios/evidence/messages/known_errors.hpp"
#include "scenarios/support/input_error.hpp"

namespace scn::evidence {
namespace {

using MessageKind = ConsoleMessage::Kind;

/// The group and the rank in it, from PyTorch 2.3 on.
void read_group(std::string_view text, ConsoleMessage& message) {
  static const Pattern prefix(R"(\[PG (?:ID \d+ PG GUID )?([^\s(\]]{1,64}) ?(?:\(([^)]*)\))? ?Rank (\d+)\])");
  const Match group = prefix.search(text);
  if (!group) return;
  message.group = group[2] == "default_pg" ? "0" : group[1];
  message.rank_in_group = group.rank(3);
}

/// The call that the text reports, if it has one.
void read_call(std::string_view text, ConsoleMessage& message) {
  static const Pattern watchdog(
      R"(\[Rank (\d+)\] Watchdog caught collective operation timeout: WorkNCCL\((?:SeqNum=(\d+), )?)"
      R"(OpType=(\w{1,40}),(?: NumelIn=(\d+), NumelOut=(\d+),)?(?:.*?Timeout\(ms\)=(\d+))?)");
  static const Pattern nccl2(
      R"(\[rank=(\d+)\]\[name=([^\]]{0,64})\] .*?(?:Operation timed out after (\d+)|due to timeout))");
  static const Pattern fingerprint(
      R"(Rank (\d+) is running (?:inconsistent )?collective: CollectiveFingerPrint\()"
      R"((?:SequenceNumber=\d+,? ?)?OpType=(\w{1,40})(?:, TensorShape=\[([\d, ]*)\])?)");
  static const Pattern extent(R"(\d+)");
  if (const Match call = watchdog.search(text)) {
    message.kind = MessageKind::timeout;
    message.rank_in_group = call.rank(1);
    message.sequence = call.number(2);
    message.operation = call[3];
    message.elements_in = call.number(4);
    message.elements_out = call.number(5);
    message.timeout = call.number(6) / 1000;
  } else if (const Match unnamed = nccl2.search(text)) {
    message.kind = MessageKind::timeout;
    message.rank_in_group = unnamed.rank(1);
    message.group = unnamed[2];
    message.timeout = unnamed.number(3) / 1000;
  } else if (const Match refused = fingerprint.search(text)) {
    message.kind = MessageKind::fingerprint;
    message.rank_in_group = refused.rank(1);
    message.operation = refused[2];
    double elements = refused[3].data() == nullptr ? -1 : 1;
    for (Match one = extent.search(refused[3]); one; one = extent.search(one.rest))
      elements = std::clamp<double>(elements * static_cast<double>(one.number(0)), 0, limits::kCallElements);
    message.elements_in = message.elements_out = static_cast<std::int64_t>(elements);
  }
}

void read_counters(std::string_view text, ConsoleMessage& message) {
  static const Pattern counters(
      R"([Ll]ast enqueued (?:NCCL )?work: (-?\d+),.*? last completed (?:NCCL )?work: (-?\d+))");
  static const Pattern failed(R"((?:by watchdog at work(?: sequence id)?|Timeout at NCCL work): (\d+))");
  const Match found = counters.search(text);
  if (!found) return;
  message.enqueued = found.number(1);
  message.completed = found.number(2);
  if (const Match call = failed.search(text)) {
    message.kind = MessageKind::timeout;
    message.sequence = call.number(1);
  }
}

}  // namespace

bool ConsoleReader::take(const TextLine& line) {
  static const Pattern telling(
      R"(\[rank\d+\]|^#\d+ |\[[EWIF]\d{3,4} |NCCL|nccl|Error|Exception|\[TC\]|collective|[Ss]ignal|srun: |)"
      R"(Root Cause|rank +: |OMP_NUM_THREADS|estart(?:ing)? worker group)");
  static const Pattern prefix(R"(\[rank(\d+)\]:?)");
  if (line.file != file_.name) file_ = {.name = std::string(line.file), .first_of_attempt = messages_.size()};
  if (!telling.search(line.text)) return false;
  const std::size_t before = messages_.size();
  const ConsoleMessage blank{.stands_for_others = contains(line.text, "x across cluster]"),
                             .place = line.place()};
  // Ranks that share a pipe can put several messages on a line.
  ConsoleMessage message = blank;
  std::string_view rest = line.text;
  for (Match next = prefix.search(rest); next; next = prefix.search(rest)) {
    take_part(rest.substr(0, next[0].data() - rest.data()), message);
    message.rank = next.rank(1);
    rest = next.rest;
  }
  take_part(rest, message);
  if (messages_.size() > before && !std::exchange(file_.counted, true)) ++files_;
  return messages_.size() > before;
}

void ConsoleReader::take_part(std::string_view text, ConsoleMessage message) {
  static const Pattern timestamp(R"(\[[EWIF](\d\d?)(\d\d) (\d\d):(\d\d):(\d\d))");
  static const Pattern start(R"(Setting OMP_NUM_THREADS environment|estart(?:ing)? worker group)");
  text = trim(text);
  if (text.empty()) return;
  if (text.starts_with('#')) return take_frame(text);
  if (const Match time = timestamp.search(text))
    file_.time = (((time.number(1) * 31 + time.number(2)) * 24 + time.number(3)) * 60 + time.number(4)) * 60 +
                 time.number(5);
  if (messages_.size() > file_.first_of_attempt && start.search(text)) {
    file_ = {.name = file_.name,
             .time = file_.time,
             .attempt = file_.attempt + 1,
             .first_of_attempt = messages_.size(),
             .counted = file_.counted};
  }
  message.time = file_.time;
  message.attempt = file_.attempt;
  if (const auto last = file_.last_timeout.find(message.rank);
      last != file_.last_timeout.end() && contains(text, "Stack trace of the failed collective:"))
    file_.awaits_frame = last->second;
  if (!take_watchdog(text, message)) take_error(text, std::move(message));
}

ConsoleMessage& ConsoleReader::keep(ConsoleMessage message) {
  if (messages_.size() == limits::kMessages)
    throw InputError(strformat("over the limit of {} messages", limits::kMessages));
  return messages_.emplace_back(std::move(message));
}

/// Returns whether there is no more to the text.
bool ConsoleReader::take_watchdog(std::string_view text, ConsoleMessage message) {
  read_group(text, message);
  read_call(text, message);
  read_counters(text, message);
  if (message.rank_in_group < 0 && contains(text, "NCCL operation timed out") &&
      !file_.last_timeout.contains(message.rank)) {
    message.kind = MessageKind::timeout;
    message.rank_in_group = message.rank;
  }
  if (message.rank_in_group < 0 || (message.kind == MessageKind::counters && !message.enqueued)) return false;
  if (message.kind != MessageKind::timeout) return keep(std::move(message)).kind == MessageKind::counters;
  // One line has the operation, the next has the group and the counters, and an exception repeats the first.
  const auto [last, is_first] =
      file_.last_timeout.try_emplace(message.rank < 0 ? message.rank_in_group : message.rank, 0);
  ConsoleMessage* const earlier = is_first ? nullptr : &messages_[last->second];
  const auto agree = [](const std::string& a, const std::string& b) {
    return a.empty() || b.empty() || a == b;
  };
  if (earlier == nullptr || earlier->sequence != message.sequence ||
      earlier->rank_in_group != message.rank_in_group || !agree(earlier->group, message.group) ||
      !agree(earlier->operation, message.operation) ||
      (earlier->time != 0 && earlier->timeout > 0 && message.time - earlier->time >= earlier->timeout)) {
    last->second = messages_.size();
    keep(std::move(message));
    return true;
  }
  if (earlier->group.empty()) earlier->group = message.group;
  if (!earlier->enqueued)
    std::tie(earlier->enqueued, earlier->completed) = std::tie(message.enqueued, message.completed);
  return true;
}

void ConsoleReader::take_error(std::string_view text, ConsoleMessage message) {
  static const Pattern summary(R"(Root Cause \(first|rank +: (\d+) \(local_rank)");
  static const Pattern mpirun(R"(process rank (\d+) with PID)");
  static const Pattern exception(
      R"((?:^|\s)([\w.]*(?:Error|Exception|Interrupt|Exit)(?::.*|$))|terminated with exception)");
  static const Pattern own_number(R"(\[(\d+)\] is setting up NCCL|\[Rank (\d+)\])");
  if (text.starts_with("File \"")) {
    file_.raised_in_collective.erase(message.rank);
    if (contains(text, "/torch/distributed/") || contains(text, "/torch/nn/parallel/"))
      file_.raised_in_collective.insert(message.rank);
    return;
  }
  // torchrun lists the other failures first. They follow from the root cause.
  if (const Match entry = summary.search(text)) {
    file_.in_root_cause |= entry[1].empty();
    file_.root_cause = file_.in_root_cause ? entry.rank(1) : -1;
    return;
  }
  const bool by_torchrun = contains(text, "received by PID");
  const Match by_mpirun = mpirun.search(text);
  if (by_torchrun && (message.rank = file_.root_cause) < 0) return;
  if (by_torchrun) file_.in_root_cause = false;
  if (by_mpirun) message.rank = by_mpirun.rank(1);
  const Match thrown = exception.search(text);
  // PyTorch gives an exception the prefix of its rank only if nothing has caught it.
  const bool fatal =
      by_torchrun || by_mpirun || (thrown && (thrown[1].empty() || thrown[1].data() == text.data()));
  auto known = recognise_error(thrown[1].empty() ? text : thrown[1]);
  if (!known) return;
  const ClueKind& kind = *known->clue.kind;
  const bool vague = kind.weight == Weight::echo || kind.catch_all;
  if (vague && (!fatal || (kind.catch_all && message.rank < 0))) return;
  // An unknown exception out of a collective may report another rank's fault, so it blames nobody.
  if (kind.catch_all && file_.raised_in_collective.contains(message.rank)) return;
  if (kind.weight == Weight::hint && !thrown && !contains(text, "ProcessGroupNCCL")) return;
  read_group(text, message);
  if (const Match own = own_number.search(text)) message.rank_in_group = std::max(own.rank(1), own.rank(2));
  message.kind = MessageKind::error;
  message.clue = std::move(known->clue);
  message.clue.place = message.place;
  message.clue.decisive = fatal;
  if (known->blames_reporter && message.rank >= 0) message.clue.ranks = {message.rank};
  keep(std::move(message));
}

/// The first frame outside PyTorch is the user's call.
void ConsoleReader::take_frame(std::string_view text) {
  static const Pattern frame(R"(^#\d+ (\S{1,200}) from (.{1,200}\.py:\d+))");
  const Match found = frame.search(text);
  if (!file_.awaits_frame || !found || contains(found[2], "/torch/") || contains(found[2], "/contextlib.py"))
    return;
  std::string& place = messages_[*std::exchange(file_.awaits_frame, std::nullopt)].place;
  place = strformat("{} in {} ({})", found[2], found[1], place);
}

std::vector<Trace> ConsoleReader::traces(int ranks) && {
  std::ranges::stable_sort(messages_, {},
                           [](const ConsoleMessage& each) { return std::pair(each.attempt, each.time); });
  std::vector<std::vector<ConsoleMessage>> runs;
  std::int64_t first_timeout = 0;
  for (ConsoleMessage& message : messages_) {
    // A job that starts after the first timeout needs as long again for one of its own.
    const bool timed = message.kind == MessageKind::timeout && message.timeout > 0;
    if (runs.empty() || runs.back().back().attempt != message.attempt ||
        (timed && first_timeout != 0 && message.time - first_timeout >= message.timeout)) {
      runs.emplace_back();
      first_timeout = 0;
    }
    if (timed && first_timeout == 0) first_timeout = message.time;
    runs.back().push_back(std::move(message));
  }
  // A job gets over some errors, such as by trying a smaller batch.
  // Those alone must not outweigh other evidence.
  const auto may_be_survived = [](const ConsoleMessage& message) {
    return message.kind == MessageKind::error && message.clue.kind->weight == Weight::own_cause &&
           !message.clue.decisive;
  };
  if (ranks > 0)
    std::erase_if(runs, [&](const auto& run) { return std::ranges::all_of(run, may_be_survived); });
  // Each costs time in proportion to its highest rank, and a job that keeps failing mostly fails alike.
  constexpr std::size_t kMostRuns = 32;
  std::vector<Trace> traces;
  for (auto& run : std::span(runs).last(std::min(runs.size(), kMostRuns))) {
    traces.push_back(trace_from_console(std::move(run), ranks, files_));
    if (runs.size() > kMostRuns)
      traces.back().coverage.notes.push_back(
          strformat("Only the last {} of {} runs were judged.", kMostRuns, runs.size()));
  }
  return traces;
}

}  // namespace scn::evidence
