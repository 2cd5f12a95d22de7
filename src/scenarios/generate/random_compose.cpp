#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "scenarios/generate/random_draft.hpp"
#include "scenarios/generate/random_program.hpp"

namespace scn {
namespace {

constexpr int kFloat8Since = 22403;

/// A communicator. The parts of one split have the same name.
struct Team {
  std::string name;
  std::vector<int> members;

  [[nodiscard]] int size() const { return static_cast<int>(members.size()); }
  [[nodiscard]] int member(int local) const { return members[local]; }
};

/// Each public method appends one move, such as a collective, to all the ranks that take part in it.
class Composer {
 public:
  Composer(Dice& dice, const RandomOptions& options)
      : dice_(dice), options_(options), result_streams_(static_cast<std::size_t>(options.ranks), "main") {
    draft_.steps.resize(result_streams_.size());
    draft_.helper_steps.resize(result_streams_.size());
    declare();
  }

  Draft finish() && { return std::move(draft_); }

  void collective() { collective_on(any_team()); }
  void send_and_receive() { message_on(any_team()); }

  void group() {
    const Team team = any_team();
    add(team, "group_start");
    const bool nested = dice_.one_in(6);
    if (nested) add(team, "group_start");
    for (int left = dice_.between(-2, 3); left > 0; --left) collective_on(team);
    if (nested) add(team, "group_end");
    for (int left = dice_.between(0, 2 * team.size()); left > 0; --left) message_on(team, true);
    add(team, "group_end");
  }

  void group_of_two_communicators() {
    add(world(), "group_start");
    collective_on(any_team());
    collective_on(any_team());
    add(world(), "group_end");
  }

  void reduce_scatter_then_gather() {
    const Team team = any_team();
    const std::string stream = any_stream();
    const std::string arguments = payload(team) + " stream=" + stream;
    add(team, "reduce_scatter " + arguments);
    add(team, "all_gather input=previous " + arguments);
    for (const int rank : team.members) result_stream(rank) = stream;
  }

  void copy() {
    const int rank = any_rank();
    const std::string stream = dice_.one_in(2) ? result_stream(rank) : any_stream();
    if (stream != result_stream(rank)) {
      add(rank, "event_record done stream=" + result_stream(rank));
      add(rank, dice_.one_in(4) ? "event_sync done" : "stream_wait done stream=" + stream);
    }
    const std::string call = dice_.pick({"copy_to_host memory=pinned", "copy_to_host memory=pinned",
                                         "copy_to_host memory=pageable", "copy_on_device",
                                         "copy_to_device memory=pinned", "copy_to_device memory=pageable"});
    const bool blocking = dice_.one_in(8);
    if (blocking) add(rank, "stream_sync stream=" + stream);
    add(rank, call + (blocking ? " blocking=yes" : " stream=" + stream));
    if (!call.starts_with("copy_to_host")) result_stream(rank) = blocking ? "legacy" : stream;
  }

  void skew() {
    const int rank = any_rank();
    const int microseconds = dice_.one_in(8) ? dice_.between(500, 3000) : dice_.between(1, 200);
    add(rank, dice_.one_in(2) ? strformat("sleep {}us", microseconds)
                              : strformat("kernel {}us stream={}", microseconds, any_stream()));
  }

  void synchronise() {
    if (dice_.one_in(4)) return add(world(), "barrier");
    const int rank = any_rank();
    add(rank, dice_.one_in(6) ? "device_sync" : "stream_sync stream=" + any_stream());
  }

  void hold_stream_by_flag() {
    const int rank = any_rank();
    const std::string flag = fresh_name("flag");
    const std::string stream = any_stream();
    add(rank, strformat("flag_wait {} stream={}", flag, stream));
    skew();
    const bool by_host = stream != "main" || dice_.one_in(2);
    add(rank, strformat("flag_set {} {}", flag, by_host ? "by=host" : "stream=side"));
  }

  void use_memory() {
    const int rank = any_rank();
    if (dice_.one_in(2)) {
      const std::string call = dice_.pick({"malloc_async", "free_async"});
      return add(rank, call + " stream=" + any_stream());
    }
    quiesce();
    add(rank, dice_.pick({"malloc", "malloc_host", "free", "free_host"}));
    add(world(), "barrier");
  }

  void graph() {
    const Team team = any_team();
    const std::string name = fresh_name("graph");
    const std::string stream = only_stream_ = dice_.pick({"main", "side"});
    add(team, strformat("capture_begin {} stream={}", name, stream));
    for (int left = dice_.between(1, 3); left > 0; --left) {
      dice_.one_in(3) ? message_on(team) : collective_on(team);
    }
    add(team, "capture_end");
    // Capturing allocates, which on a shared GPU may wait for a peer that has launched its graph already.
    if (!dice_.one_in(8)) add(world(), "barrier");
    only_stream_.clear();
    for (int left = dice_.between(1, 3); left > 0; --left) {
      add(team, strformat("graph_launch {} stream={}", name, stream));
      if (dice_.one_in(3)) skew();
    }
    add(team, "stream_sync stream=" + stream);
    add(team, "graph_destroy " + name);
  }

  void helper_thread() {
    if (std::exchange(has_helper_, true)) return;
    const Team team = any_team();
    const std::vector<std::string> results = result_streams_;
    add(team, "thread_start helper");
    std::swap(draft_.steps, draft_.helper_steps);
    for (int left = dice_.between(1, 2); left > 0; --left) collective_on(team);
    std::swap(draft_.steps, draft_.helper_steps);
    result_streams_ = results;
    skew();
    add(team, "thread_join helper");
  }

  void split() {
    if (!has(Op::comm_split)) return;
    const Team parent = any_team();
    const std::string name = fresh_name("split");
    const bool reversed = dice_.one_in(2);
    std::array<Team, 2> parts{{{name}, {name}}};
    quiesce();
    for (int local = 0; local < parent.size(); ++local) {
      const bool left_out = dice_.one_in(6);
      const std::size_t color = dice_.below(parts.size());
      add(parent.member(local), strformat("comm_split {} comm={} color={} key={}", name, parent.name,
                                          left_out ? "none" : std::to_string(color), reversed ? -local : 0));
      std::vector<int>& members = parts.at(color).members;
      if (!left_out) members.insert(reversed ? members.begin() : members.end(), parent.member(local));
    }
    for (const Team& part : parts) adopt(part);
  }

  void shrink() {
    Team team = any_team();
    if (!has(Op::comm_shrink) || team.size() < 2) return;
    const int excluded = dice_.between(0, team.size() - 1);
    const std::string parent = std::exchange(team.name, fresh_name("shrunk"));
    team.members.erase(team.members.begin() + excluded);
    quiesce();
    add(team, strformat("comm_shrink {} comm={} exclude={}", team.name, parent, excluded));
    adopt(team);
  }

  void init() {
    Team team{fresh_name("late"), world().members};
    dice_.shuffle(team.members);
    team.members.resize(static_cast<std::size_t>(dice_.between(1, team.size())));
    const bool blocking = dice_.one_in(2);
    const bool scalable = has(kScalableSince) && dice_.one_in(3);
    declare_comm(
        team, strformat(" init=manual{}{}", blocking ? "" : " blocking=no", scalable ? " scalable=yes" : ""));
    quiesce();
    add(team, "comm_init " + team.name);
    if (blocking) return adopt(team);
    add(team, "comm_poll " + team.name);
    collective_on(team);
    add(team, "comm_poll " + team.name);
  }

  void grow() {
    const Team parent = any_team();
    if (!has(kGrowSince) || parent.size() == options_.ranks) return;
    Team team{fresh_name("grown"), parent.members};
    for (const int rank : world().members) {
      if (std::ranges::count(parent.members, rank) == 0) team.members.push_back(rank);
    }
    declare_comm(team, " init=manual");
    quiesce();
    add(team, strformat("comm_init {} parent={}", team.name, parent.name));
    adopt(team);
  }

  void close() {
    if (teams_.size() == 1) return;
    const auto team = teams_.begin() + dice_.between(1, static_cast<int>(teams_.size()) - 1);
    quiesce();
    if (dice_.one_in(2)) add(*team, "comm_finalize " + team->name);
    add(*team, (dice_.one_in(3) ? "comm_abort " : "comm_destroy ") + team->name);
    add(world(), "barrier");
    teams_.erase(team);
  }

  void register_buffers() {
    const Team team = any_team();
    if (has(Op::comm_register)) add(team, "comm_register " + team.name);
  }

  void use_registered_buffers() {
    const Team team = any_team();
    const bool window = dice_.one_in(2);
    if (!has(window ? Op::window_register : Op::comm_register)) return;
    quiesce();
    add(team, (window ? "window_register " : "comm_register ") + team.name);
    collective_on(team);
    quiesce();
    if (window && has(Op::put) && team.size() > 1 && !dice_.one_in(3)) pass_signals(team);
    add(team, (window ? "window_deregister " : "comm_deregister ") + team.name);
    add(world(), "barrier");
  }

  void make_again() {
    if (teams_.size() == 1 || teams_[1].name != "other") return;
    quiesce();
    if (has(Op::comm_revoke) && dice_.one_in(3)) add(teams_[1], "comm_revoke other");
    add(teams_[1], "comm_destroy other");
    add(world(), "barrier");
    add(teams_[1], "comm_init other");
    collective_on(teams_[1]);
  }

  void hold_lock() {
    const int rank = any_rank();
    add(rank, "lock gil");
    add(rank, dice_.one_in(4) ? "stream_sync stream=" + any_stream() : "sleep 20us");
    add(rank, "unlock gil");
  }

  void meet_some() {
    const Team team = any_team();
    add(team, "barrier comm=" + team.name);
  }

  void compute_on_result() {
    const Team team = any_team();
    const std::string stream = any_stream();
    add(team, strformat("all_gather {} stream={}", payload(team), stream));
    add(team, "kernel 20us input=previous stream=" + stream);
    for (const int rank : team.members) result_stream(rank) = stream;
  }

 private:
  void declare() {
    std::vector<int> everyone(result_streams_.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    teams_ = {{"world", everyone}, {"other", everyone}};
    if (options_.ranks > 2) teams_.push_back({"part", {everyone.rbegin(), everyone.rend() - 1}});
    if (options_.cold) teams_.resize(1 + dice_.below(teams_.size()));
    for (const Team& team : std::span(teams_).subspan(1)) declare_comm(team, "");
    draft_.directives.emplace_back(options_.cold ? "isolation comms" : "isolation none");
    draft_.directives.emplace_back("stream side");
    if (dice_.one_in(2)) streams_.emplace_back("side");
    if (dice_.one_in(6)) {
      draft_.directives.emplace_back("stream plain blocking");
      const bool per_thread = dice_.one_in(2);
      streams_.insert(streams_.end(), {"plain", per_thread ? "per_thread" : "legacy"});
    }
    if (options_.cold && dice_.one_in(20)) draft_.directives.emplace_back("env CUDA_LAUNCH_BLOCKING=1");
  }

  void declare_comm(const Team& team, std::string_view options) {
    Lines members;
    for (const int member : team.members) members.push_back(std::to_string(member));
    draft_.directives.push_back(strformat("comm {} ranks={}{}", team.name, join(members, ","), options));
  }

  void adopt(const Team& team) {
    if (team.members.empty()) return;
    teams_.push_back(team);
    collective_on(team);
  }

  /// Calls that may wait for other ranks' kernels are safe only when there are none. Sometimes it forgets.
  void quiesce() {
    if (dice_.one_in(8)) return;
    for (const std::string& stream : streams_) add(world(), "stream_sync stream=" + stream);
    add(world(), "barrier");
  }

  void collective_on(const Team& team) {
    Op op = static_cast<Op>(dice_.between(0, static_cast<int>(Op::scatter)));
    if (!has(op) || dice_.one_in(4)) op = Op::all_reduce;
    std::string call = strformat("{} {}", name_of(op), payload(team));
    if (reduces(op)) call += strformat(" op={}", dice_.pick(enum_names(Reduction{})));
    if (has_root(op)) call += strformat(" root={}", dice_.between(0, team.size() - 1));
    if (operation(op).takes(Option::in_place) && dice_.one_in(3)) call += " in_place=yes";
    const bool only_root_gets_result = op == Op::reduce || op == Op::gather;
    for (const int rank : team.members) add_transfer(rank, call, only_root_gets_result);
  }

  void message_on(const Team& team, bool may_be_to_self = false) {
    const int from = dice_.between(0, team.size() - 1);
    if (team.size() == 1 && !may_be_to_self) return collective_on(team);
    const int to = (from + dice_.between(1, team.size() - (may_be_to_self ? 0 : 1))) % team.size();
    const std::string arguments = payload(team);
    add(team.member(from), strformat("send to={} {} stream={}", to, arguments, any_stream()));
    add_transfer(team.member(to), strformat("recv from={} {}", from, arguments), false);
  }

  /// Round a ring, so that every member makes a first one-sided call.
  void pass_signals(const Team& team) {
    const std::string size = dice_.one_in(3) ? "" : strformat(" count={}", dice_.between(1, 5000));
    add(team, strformat("{} to=next{} comm={}", size.empty() ? "signal" : "put", size, team.name));
    add(team, strformat("wait_signal from=prev{} comm={}", size, team.name));
    for (const int rank : team.members) result_stream(rank) = "main";
    quiesce();
  }

  /// A transfer that may leave the rank's latest result as it was stays on that result's stream.
  void add_transfer(int rank, const std::string& call, bool keeps_stream) {
    if (!keeps_stream || !only_stream_.empty()) result_stream(rank) = any_stream();
    add(rank, call + " stream=" + result_stream(rank));
  }

  /// Mostly small; often beside a power of two, where protocols and buffers change.
  std::string payload(const Team& team) {
    const DataType last = has(kFloat8Since) ? DataType::float8e5m2 : DataType::bfloat16;
    const auto type = static_cast<DataType>(dice_.between(0, static_cast<int>(last)));
    const int power = 1 << dice_.between(0, dice_.one_in(8) ? 18 : 12);
    const int count = power + (dice_.one_in(2) ? dice_.between(-1, 1) : dice_.between(0, power));
    const std::string offset = dice_.one_in(6) ? strformat(" offset={}", dice_.between(1, 7)) : "";
    return strformat("count={} type={}{} comm={}", count, name_of(type), offset, team.name);
  }

  [[nodiscard]] bool has(int since_nccl) const {
    return options_.nccl_version == 0 || options_.nccl_version >= since_nccl;
  }
  [[nodiscard]] bool has(Op op) const { return has(operation(op).since_nccl); }
  [[nodiscard]] const Team& world() const { return teams_.front(); }
  Team any_team() { return dice_.pick(teams_); }
  int any_rank() { return dice_.between(0, options_.ranks - 1); }
  std::string any_stream() { return only_stream_.empty() ? dice_.pick(streams_) : only_stream_; }
  std::string fresh_name(std::string_view kind) { return strformat("{}{}", kind, ++names_); }
  std::string& result_stream(int rank) { return result_streams_[rank]; }

  void add(int rank, std::string line) { draft_.steps[rank].push_back(std::move(line)); }
  void add(const Team& team, const std::string& line) {
    for (const int rank : team.members) add(rank, line);
  }

  Dice& dice_;
  const RandomOptions& options_;
  Draft draft_;
  std::vector<Team> teams_;
  std::vector<std::string> streams_{"main"};
  std::string only_stream_;                  ///< while a graph is captured
  std::vector<std::string> result_streams_;  ///< by rank, where its latest result is made
  int names_ = 0;
  bool has_helper_ = false;
};

struct Move {
  void (Composer::*make)();
  std::size_t weight;
  bool cold = false;
};

constexpr std::array kMoves = std::to_array<Move>({
    {&Composer::collective, 10},
    {&Composer::send_and_receive, 5},
    {&Composer::group, 6},
    {&Composer::group_of_two_communicators, 1},
    {&Composer::reduce_scatter_then_gather, 1},
    {&Composer::copy, 4},
    {&Composer::skew, 5},
    {&Composer::synchronise, 4},
    {&Composer::hold_stream_by_flag, 1},
    {&Composer::use_memory, 1},
    {&Composer::graph, 2},
    {&Composer::helper_thread, 1},
    {&Composer::hold_lock, 2},
    {&Composer::meet_some, 1},
    {&Composer::compute_on_result, 1},
    {&Composer::use_registered_buffers, 1, true},
    {&Composer::make_again, 1, true},
    {&Composer::split, 3, true},
    {&Composer::shrink, 1, true},
    {&Composer::init, 2, true},
    {&Composer::grow, 1, true},
    {&Composer::close, 2, true},
    {&Composer::register_buffers, 1, true},
});

}  // namespace

Draft compose_draft(Dice& dice, const RandomOptions& options) {
  std::vector<void (Composer::*)()> urn;
  for (const Move& move : kMoves)
    urn.insert(urn.end(), move.cold && !options.cold ? 0 : move.weight, move.make);
  Composer composer(dice, options);
  composer.collective();
  for (int left = dice.between(2, 14); left > 0; --left) (composer.*dice.pick(urn))();
  return std::move(composer).finish();
}

}  // namespace scn
