#include "scenarios/program/program.hpp"

#include <algorithm>
#include <numeric>

#include "scenarios/support/units.hpp"

namespace scn {
namespace {

std::string subject_of(const Program& program, const Step& step) {
  switch (operation(step.op).subject) {
    case Subject::none: return {};
    case Subject::comm: return program.comms[step.comm].name;
    case Subject::new_comm: return step.object == kNoComm ? "left_out" : program.comms[step.object].name;
    case Subject::thread: return program.threads[step.object];
    case Subject::duration: return format_duration(Duration(step.count));
    case Subject::event:
    case Subject::flag:
    case Subject::graph:
    case Subject::lock:
    case Subject::timer: break;
  }
  return program.objects[step.object];
}

/// Empty where the step has the option's default.
std::string value_of(const Program& program, const Step& step, Option option) {
  const auto when = [](bool differs, std::string_view value) { return std::string(differs ? value : ""); };
  switch (option) {
    case Option::count: return std::to_string(step.count);
    case Option::size: return {};
    case Option::type: return when(step.type != DataType::float32, name_of(step.type));
    case Option::op: return when(step.reduction != Reduction::sum, name_of(step.reduction));
    case Option::root:
    case Option::to:
    case Option::from: return std::to_string(step.peer);
    case Option::comm:
      return when(step.comm != kWorld && operation(step.op).subject != Subject::comm,
                  program.comms[step.comm].name);
    case Option::stream:
      return when(step.stream != kMainStream && !step.blocking, program.streams[step.stream].name);
    case Option::in_place: return when(step.in_place, "yes");
    case Option::offset: return when(step.offset != 0, std::to_string(step.offset));
    case Option::input: return when(step.chained, "previous");
    case Option::payload: return when(step.payload != 0, std::to_string(step.payload));
    case Option::verify: return when(step.unverified, "no");
    case Option::memory: return std::string(name_of(step.memory));
    case Option::blocking: return when(step.blocking, "yes");
    case Option::color: return step.object == kNoComm ? "none" : std::to_string(step.object);
    case Option::key: return when(step.peer != 0, std::to_string(step.peer));
    case Option::exclude: return rank_ranges(excluded_by(program, step), 0);
    case Option::parent: {
      const Comm& comm = program.comms[step.comm];
      return comm.is_grown() ? program.comms[comm.parent].name : "";
    }
    case Option::abort: return when(step.aborting, "yes");
    case Option::timeout: return when(step.count != 0, format_duration(Duration(step.count)));
    case Option::by: return when(step.on_host, "host");
  }
  return {};
}

}  // namespace

Comm::Comm(std::string comm_name, std::vector<int> members, Origin comm_origin)
    : name(std::move(comm_name)), origin(comm_origin) {
  set_members(std::move(members));
}

void Comm::set_members(std::vector<int> members) {
  members_ = std::move(members);
  by_world_rank_.resize(members_.size());
  std::iota(by_world_rank_.begin(), by_world_rank_.end(), 0);
  std::ranges::sort(by_world_rank_, [&](int a, int b) { return member(a) < member(b); });
}

int Comm::local_rank(int world_rank) const {
  if (holds(world_rank) && member(world_rank) == world_rank) return world_rank;
  const auto found =
      std::ranges::partition_point(by_world_rank_, [&](int local) { return member(local) < world_rank; });
  return found != by_world_rank_.end() && member(*found) == world_rank ? *found : -1;
}

BufferShape Program::shape_of(int rank, const Step& step) const {
  if (!has_buffers(step.op)) return {};
  return buffer_shape(step, comms[step.comm].local_rank(rank), comms[step.comm].size());
}

bool Program::sets(const std::string& variable, std::string_view value) const {
  const auto found = environment.find(variable);
  return found != environment.end() && uppercase(found->second) == value;
}

std::string Program::setting(int rank, const std::string& variable) const {
  const auto own = rank_environments.find(rank);
  if (own != rank_environments.end() && own->second.contains(variable))
    return uppercase(own->second.at(variable));
  return environment.contains(variable) ? uppercase(environment.at(variable)) : "";
}

std::string describe(const Program& program, const Step& step) {
  if (is_read_by_kernel(step))
    return describe(program, {.op = Op::kernel, .stream = step.stream, .chained = true});
  std::string text(name_of(step.op));
  if (const std::string subject = subject_of(program, step); !subject.empty()) text += ' ' + subject;
  for (std::size_t i = 0; i < enum_names(Option{}).size(); ++i) {
    const auto option = static_cast<Option>(i);
    if (!operation(step.op).takes(option)) continue;
    const std::string value = value_of(program, step, option);
    if (!value.empty()) text += strformat(" {}={}", name_of(option), value);
  }
  return text;
}

std::string quote(const Program& program, const Step& step) {
  std::string_view line = program.source ? program.source->line(step.line) : "";
  line = trim(line.substr(0, line.find('#')));
  if (line.starts_with('[')) line = trim(line.substr(line.find(']') + 1));
  const bool literal = !line.empty() && line.find('$') == std::string_view::npos;
  return literal ? printable(line) : describe(program, step);
}

StepIndex call_before_abort(const std::vector<Step>& steps, StepIndex abort) {
  const Step& aborting = steps[abort];
  StepIndex last = kNoStep;
  if (!stops_work(aborting.op) || aborting.thread == kMainThread) return last;
  for (const Step& step : std::span(steps).subspan(abort)) {
    if (step.op == Op::thread_join && step.object == aborting.thread) break;
    const bool same_comm = step.thread == kMainThread && uses_comm(step.op) && step.comm == aborting.comm;
    if (same_comm && step.launched_by != kNoStep) last = step.launched_by;
  }
  return last;
}

std::vector<std::string> warnings_about(const Program& program) {
  std::map<ObjectId, std::uint32_t> first_waits;
  std::vector<bool> recorded(program.objects.size());
  for (const auto& steps : program.steps) {
    for (const Step& step : steps) {
      if (step.op == Op::event_record) recorded[step.object] = true;
      if (step.op == Op::stream_wait || step.op == Op::event_sync)
        first_waits.emplace(step.object, step.line);
    }
  }
  std::vector<std::string_view> events;
  for (std::size_t id = 0; id < recorded.size(); ++id) {
    if (recorded[id]) events.emplace_back(program.objects[id]);
  }
  std::vector<std::string> warnings;
  for (const auto& [event, line] : first_waits) {
    if (recorded[event]) continue;
    const std::string& name = program.objects[event];
    warnings.push_back(strformat("{}:{}: warning: no rank records event '{}', so this waits for nothing{}",
                                 program.source->name(), line, name, suggestion(name, events)));
  }
  return warnings;
}

CommId resource_owner(const Program& program, CommId comm) {
  CommId root = comm;
  while (program.comms[root].origin == Comm::Origin::split && program.comms[root].parent != kNoComm)
    root = program.comms[root].parent;
  const CommConfig& config = program.comms[root].config;
  return !config.empty() && config.contains("split_share") && config.at("split_share") != 0 ? root : comm;
}

std::vector<int> excluded_by(const Program& program, const Step& shrink) {
  const Comm& parent = program.comms[shrink.comm];
  std::vector<int> excluded;
  for (int local = 0; local < parent.size(); ++local) {
    if (program.comms[shrink.object].local_rank(parent.member(local)) < 0) excluded.push_back(local);
  }
  return excluded;
}

bool is_timed(const Program& program) {
  return program.any_step([](const Step& step) { return step.op == Op::timer_start; });
}

int oldest_nccl(const Program& program, bool (*exempt)(Op)) {
  constexpr int kSupported = 21700;
  constexpr int kFloat8 = 22403;
  constexpr int kMemAlloc = 21901;
  int oldest = program.buffers_from_nccl ? kMemAlloc : kSupported;
  for (const Comm& comm : program.comms) {
    if (comm.is_grown()) oldest = std::max(oldest, kGrowSince);
    for (const ConfigField& field : kConfigFields) {
      if (comm.config.contains(std::string(field.name))) oldest = std::max(oldest, field.since_nccl);
    }
  }
  for (const auto& list : program.steps) {
    for (const Step& step : list) {
      if (exempt == nullptr || !exempt(step.op)) oldest = std::max(oldest, operation(step.op).since_nccl);
      if (uses_comm(step.op) && step.type >= DataType::float8e4m3) oldest = std::max(oldest, kFloat8);
    }
  }
  return oldest;
}

}  // namespace scn
