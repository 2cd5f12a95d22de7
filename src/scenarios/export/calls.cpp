#include "scenarios/export/calls.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "scenarios/export/fold.hpp"
#include "scenarios/export/text.hpp"
#include "scenarios/export/transfers.hpp"
#include "scenarios/program/program.hpp"

namespace scn {
namespace {

constexpr std::uint32_t kAfterLastLine = std::numeric_limits<std::uint32_t>::max();

/// As written, variables and all, so that the rounds of a loop stay alike.
std::string users_line(const Program& program, const Step& step) {
  const std::string_view line = program.source ? program.source->line(step.line) : "";
  return line.find('$') == std::string_view::npos ? quote(program, step)
                                                  : std::string(trim(line.substr(0, line.find('#'))));
}

/// How many ranks meet to pass on a grown communicator's id: its first member, and the new ones that do join.
int ranks_with_grow_id(const Program& program, CommId id) {
  const Comm& comm = program.comms[id];
  const auto joins = [&](const Step& step) { return step.op == Op::comm_init && step.comm == id; };
  int ranks = 1;
  for (int local = program.comms[comm.parent].size(); local < comm.size(); ++local)
    ranks += static_cast<int>(std::ranges::count_if(program.steps_of(comm.member(local)), joins));
  return ranks;
}

/// The barrier stands for whatever carries the id to the ranks that join.
std::string grow_call(const Program& program, CommId id, int rank, ExportResources& resources) {
  const Comm& comm = program.comms[id];
  const int local = comm.local_rank(rank);
  const bool joins = local >= program.comms[comm.parent].size();
  const std::string parent = joins ? "nullptr" : resources.comm(comm.parent);
  const std::string shared = "&" + resources.unique_id(id);
  const bool has_id = local == 0 || joins;
  return (local == 0 ? checked("ncclCommGetUniqueId", parent, shared) + '\n' : "") +
         (has_id ? resources.barrier(strformat("grow_{}", id), ranks_with_grow_id(program, id)) + '\n' : "") +
         checked("ncclCommGrow", parent, comm.size(), has_id ? shared : "nullptr",
                 joins ? local_rank_code(comm, rank) : "-1", "&" + resources.comm(id), "nullptr");
}

std::string init_call(const Program& program, CommId id, int rank, ExportResources& resources) {
  const Comm& comm = program.comms[id];
  if (comm.is_grown()) return grow_call(program, id, rank, resources);
  if (!comm.config.empty()) {
    std::string code = "ncclConfig_t config = NCCL_CONFIG_INITIALIZER;\n";
    if (!comm.blocking) code += "config.blocking = 0;\n";
    for (const auto& [name, value] : comm.config) {
      const std::string_view field = std::ranges::find(kConfigFields, name, &ConfigField::name)->api;
      if (!field.empty()) code += strformat("config.{} = {};\n", field, value);
    }
    const std::string made = "&" + resources.comm(id);
    code += comm.scalable_ids() == 0
                ? checked("ncclCommInitRankConfig", made, comm.size(), resources.unique_id(id),
                          local_rank_code(comm, rank), "&config")
                : checked("ncclCommInitRankScalable", made, comm.size(), local_rank_code(comm, rank),
                          comm.scalable_ids(), "&" + resources.unique_id(id), "&config");
    return strformat("{{\n{}}}", indented(code + '\n'));
  }
  if (!comm.blocking) resources.use(Helper::init_async);
  return checked(comm.blocking ? "ncclCommInitRank" : "init_non_blocking", "&" + resources.comm(id),
                 id == kWorld ? "kRanks" : std::to_string(comm.size()), resources.unique_id(id),
                 local_rank_code(comm, rank));
}

/// Writes the statements of one thread of one rank.
class ThreadWriter {
 public:
  ThreadWriter(const Program& program, TransferWriter& transfers, ExportResources& resources, int rank)
      : program_(program), transfers_(transfers), resources_(resources), rank_(rank) {}

  std::vector<CodeStatement> write(ThreadId thread) && {
    const std::vector<Step>& steps = program_.steps_of(rank_);
    for (StepIndex index = 0; index < steps.size(); ++index) {
      if (const StepIndex awaited = call_before_abort(steps, index); awaited != kNoStep)
        watchdogs_.emplace(awaited, index);
    }
    for (StepIndex index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      if (step.thread != thread || step.replayed) continue;
      if (step.op == Op::warm_up) {
        add_warm_up(step);
      } else if (step.op == Op::finish) {
        add_finish();
      } else {
        add(step, index);
      }
    }
    return std::move(statements_);
  }

 private:
  void add(const Step& step, StepIndex index) {
    std::string code = code_of(step);
    for (const auto& [awaited, abort] : watchdogs_) {
      const std::string issued = resources_.calls_issued(program_.steps_of(rank_)[abort].comm);
      if (index == awaited) code += strformat("\n{} = true;", issued);
      if (index == abort) code = strformat("while (!{}) usleep(1000);\n{}", issued, code);
    }
    const bool names_peer = transfers_.leaves_peer_open(step);
    statements_.push_back({users_line(program_, step), std::move(code), step.line,
                           names_peer ? std::optional<int>(step.peer) : std::nullopt});
    if (runs_on_stream(step)) busy_streams_.insert(step.stream);
    if (step.op == Op::stream_sync || step.op == Op::timer_stop) busy_streams_.erase(step.stream);
  }

  void add_warm_up(const Step& step) {
    std::string comment = "warm_up: connects what the later calls use";
    for (std::string& piece : transfers_.warm_up(rank_, warm_ups_++)) {
      statements_.push_back({std::exchange(comment, ""), std::move(piece), step.line});
    }
  }

  void add_finish() {
    for (const StreamId stream : busy_streams_) {
      statements_.push_back(
          {"(end of steps)", checked("cudaStreamSynchronize", resources_.stream(stream)), kAfterLastLine});
    }
    for (const std::string& helper : running_helpers_) {
      statements_.push_back({"(end of steps)", helper + ".join();", kAfterLastLine});
    }
  }

  std::string shrink(const Step& step) {
    const std::vector<int> excluded = excluded_by(program_, step);
    return strformat("{{\n  int excluded[] = {{{}}};\n  {}\n}}", listed(excluded),
                     checked("ncclCommShrink", resources_.comm(step.comm), "excluded", excluded.size(),
                             "&" + resources_.comm(step.object), "nullptr",
                             step.aborting ? "NCCL_SHRINK_ABORT" : "NCCL_SHRINK_DEFAULT"));
  }

  std::string launch(const Step& step, Helper helper, std::string_view kernel, const std::string& arguments) {
    resources_.use(helper);
    return strformat("{}<<<1, 1, 0, {}>>>({});\n{}", kernel, resources_.stream(step.stream), arguments,
                     checked("cudaGetLastError"));
  }

  std::string code_of(const Step& step) {
    const std::string_view api = operation(step.op).api;
    const auto stream = [&] { return resources_.stream(step.stream); };
    const auto object = [&] { return resources_.object(step); };
    const std::string comm = uses_comm(step.op) && !is_transfer(step.op) ? resources_.comm(step.comm) : "";
    switch (step.op) {
      case SCN_ANY_TRANSFER: return transfers_.transfer(rank_, step);
      case SCN_ANY_ONE_SIDED: return transfers_.one_sided(rank_, step);
      case Op::copy_to_host:
      case Op::copy_to_device:
      case Op::copy_on_device: return transfers_.copy(step);
      case Op::group_start:
      case Op::group_end:
      case Op::device_sync: return checked(api);
      case Op::comm_init: return init_call(program_, step.comm, rank_, resources_);
      case Op::comm_shrink: return shrink(step);
      case Op::comm_split:
        if (step.object != kNoComm) {
          return checked(api, comm, step.object, step.peer, "&" + resources_.comm(step.object), "nullptr");
        }
        return checked(api, comm, "NCCL_SPLIT_NOCOLOR", step.peer,
                       "(ncclComm_t*)&" + resources_.scratch_pointer(), "nullptr");
      case Op::comm_poll: return resources_.poll(step.comm, step.count);
      case Op::comm_register:
        resources_.use(Helper::output);
        return checked(api, comm, "buffers", "kBufferBytes", "&" + resources_.registration(step.comm));
      case Op::comm_deregister: return checked(api, comm, resources_.registration(step.comm));
      case Op::window_register:
        resources_.use(Helper::output);
        return checked(api, comm, "buffers", "kBufferBytes", "&" + resources_.window(step.comm),
                       resources_.window_flags());
      case Op::window_deregister: return checked(api, comm, resources_.window(step.comm));
      case Op::comm_revoke: return checked(api, comm, "NCCL_REVOKE_DEFAULT");
      case Op::comm_finalize: return checked(api, comm);
      case Op::comm_destroy:
      case Op::comm_abort: return strformat("{}\n{} = nullptr;", checked(api, comm), comm);
      case Op::stream_sync: return checked(api, stream());
      case Op::event_record:
      case Op::graph_launch: return checked(api, object(), stream());
      case Op::stream_wait: return checked(api, stream(), object(), 0);
      case Op::event_sync: return checked(api, object());
      case Op::malloc:
      case Op::malloc_host: return checked(api, "&" + resources_.scratch_pointer(), "2 << 20");
      case Op::malloc_async: return checked(api, "&" + resources_.scratch_pointer(), "2 << 20", stream());
      case Op::free:
      case Op::free_host: return checked(api, resources_.spare(step.op));
      case Op::free_async: return checked(api, resources_.spare(step.op), stream());
      case Op::kernel: return launch(step, Helper::spin, "spin", strformat("{}, nullptr", step.count));
      case Op::lazy_kernel:
        return checked("cudaLaunchKernel", resources_.lazy_kernel(), 1, 1, "nullptr", 0, stream());
      case Op::flag_wait:
        resources_.use(Helper::wait_for);
        return launch(step, Helper::spin, "spin", "kFlagDeadline, " + object());
      case Op::flag_set:
        return step.on_host ? "*" + object() + " = 1;" : launch(step, Helper::set, "set_flag", object());
      case Op::capture_begin:
        resources_.use(Helper::instantiate);
        capture_end_ = strformat("{} = end_capture({});", object(), stream());
        return checked(api, stream(), "cudaStreamCaptureModeThreadLocal");
      case Op::capture_end: return capture_end_;
      case Op::graph_destroy:
        return strformat("{}\n{} = nullptr;", checked("cudaGraphExecDestroy", object()), object());
      case Op::timer_start: return checked("cudaEventRecord", object() + ".start", stream());
      case Op::timer_stop:
        return strformat(
            "CHECK(cudaEventRecord({0}.stop, {1}));\nCHECK(cudaStreamSynchronize({1}));\n"
            "CHECK(cudaEventElapsedTime(&{0}.ms, {0}.start, {0}.stop));\n"
            "printf(\"rank %d: {0} took %.3f ms\\n\", rank, {0}.ms);",
            object(), stream());
      case Op::barrier:
        if (step.comm == kWorld) return resources_.barrier("barrier");
        return resources_.barrier(strformat("barrier_{}", step.comm), program_.comms[step.comm].size());
      case Op::lock:
      case Op::unlock: return strformat("{}.{}();", object(), name_of(step.op));
      case Op::sleep:
        return strformat("std::this_thread::sleep_for(std::chrono::microseconds({}));", step.count / 1000);
      case Op::thread_start: return start_helper(step);
      case Op::thread_join: return running_helpers_.erase(object()) == 0 ? "" : object() + ".join();";
      case Op::warm_up:  // write() makes several statements of these two
      case Op::finish:
      case Op::unknown_wait:  // no scenario has these two
      case Op::outside_wait:
      case Op::exit: break;  // the rank simply has no more steps
    }
    return "";
  }

  std::string start_helper(const Step& step) {
    const auto thread = static_cast<ThreadId>(step.object);
    resources_.use(Helper::output);
    const std::string body =
        strformat("CHECK(cudaSetDevice(rank % gpus));\narena = buffers + {} * kArenaBytes;\n", thread) +
        fold_thread(ThreadWriter(program_, transfers_, resources_, rank_).write(thread), rank_,
                    program_.ranks());
    running_helpers_.insert(resources_.object(step));
    return strformat("{} = std::thread([&] {{\n{}}});", resources_.object(step), indented(body));
  }

  const Program& program_;
  TransferWriter& transfers_;
  ExportResources& resources_;
  int rank_;
  std::vector<CodeStatement> statements_;
  std::multimap<StepIndex, StepIndex>
      watchdogs_;  ///< a call of the main thread, and the abort that waits for it
  std::set<StreamId> busy_streams_;
  std::set<std::string> running_helpers_;
  std::string capture_end_;
  std::size_t warm_ups_ = 0;
};

}  // namespace

std::string export_init(const Program& program, ExportResources& resources) {
  std::vector<std::vector<CodeStatement>> by_rank(program.steps.size());
  for (std::size_t index = 0; index < program.comms.size(); ++index) {
    const auto id = static_cast<CommId>(index);
    const Comm& comm = program.comms[id];
    if (comm.origin != Comm::Origin::set_up) continue;
    for (const int rank : comm.members()) {
      std::string code = init_call(program, id, rank, resources);
      if (!comm.blocking) code += '\n' + resources.poll(id, 0);
      by_rank[rank].push_back({"", code, id});
    }
  }
  return fold_ranks(by_rank);
}

std::string export_steps(const Program& program, ExportResources& resources) {
  TransferWriter transfers(program, resources);
  std::vector<std::vector<CodeStatement>> by_rank;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    resources.begin_rank();
    by_rank.push_back(ThreadWriter(program, transfers, resources, rank).write(kMainThread));
  }
  return fold_ranks(by_rank);
}

}  // namespace scn
