#include "scenarios/export/transfers.hpp"

#include <algorithm>

#include "scenarios/export/fold.hpp"
#include "scenarios/export/text.hpp"

namespace scn {
namespace {

std::string nccl_name(std::string_view word) {
  return strformat("nccl{}{}", uppercase(word.substr(0, 1)), word.substr(1));
}

int distance_to_peer(const Step& step, int rank, int ranks) { return (step.peer - rank + ranks) % ranks; }

}  // namespace

TransferWriter::TransferWriter(const Program& program, ExportResources& resources)
    : program_(program), resources_(resources), warm_ups_(plan_warm_ups(program)) {
  std::map<std::uint32_t, std::map<int, std::vector<int>>> distances;
  for (int rank = 0; rank < program.ranks(); ++rank) {
    const auto& steps = program.steps_of(rank);
    for (const Step& step : steps) {
      if (step.replayed) continue;
      if (step.input != kNoStep) read_lines_.insert(steps[step.input].line);
      if (!has_peer(step.op)) continue;
      const bool in_world = step.comm == kWorld && program.comms[kWorld].holds(step.peer);
      distances[step.line][rank].push_back(in_world ? distance_to_peer(step, rank, program.ranks())
                                                    : -1 - rank);
    }
  }
  for (const auto& [line, by_rank] : distances) {
    const auto differ = [](const auto& a, const auto& b) { return a.second != b.second; };
    if (by_rank.size() > 1 && std::adjacent_find(by_rank.begin(), by_rank.end(), differ) == by_rank.end()) {
      relative_lines_.insert(line);
    }
  }
}

bool TransferWriter::leaves_peer_open(const Step& step) const {
  return has_peer(step.op) && !relative_lines_.contains(step.line);
}

std::string TransferWriter::peer_of(int rank, const Step& step) const {
  if (leaves_peer_open(step)) return std::string(kPeerVariable);
  const int distance = distance_to_peer(step, rank, program_.ranks());
  return distance == 0 ? "rank" : strformat("(rank + {}) % kRanks", distance);
}

std::string TransferWriter::kept_if_read(const Step& step, const std::string& buffer) {
  if (!read_lines_.contains(step.line)) return buffer;
  resources_.use(Helper::result);
  return "result = " + buffer;
}

std::array<std::string, 3> TransferWriter::buffers_of(int rank, const Step& step) {
  const Comm& comm = program_.comms[step.comm];
  // Sized as on the root, so that all ranks make the same call.
  const BufferShape shape = buffer_shape(step, step.peer, comm.size());
  const std::uint64_t size = size_of(step.type);
  const std::string shift = step.offset == 0 ? "" : strformat(" + {}", step.offset * size);
  const auto bytes = [&](std::uint64_t elements) { return (elements + step.offset) * size; };
  if (step.in_place) {
    resources_.use(Helper::data);
    const std::string own = strformat("data + {} * {}L", local_rank_code(comm, rank), step.bytes());
    return {"data = " + resources_.output(bytes(std::max(shape.input, shape.output))) + shift + ";\n",
            shape.input < shape.output ? own : "data",
            kept_if_read(step, shape.output < shape.input ? own : "data")};
  }
  const std::string fresh = resources_.input(bytes(shape.input)) + shift;
  const std::string output =
      shape.has_output ? kept_if_read(step, resources_.output(bytes(shape.output)) + shift) : "";
  if (step.input == kNoStep) return {"", fresh, output};
  return {"previous = result;\n", "previous", output};
}

std::string TransferWriter::transfer(int rank, const Step& step) {
  const auto [first, input, output] = buffers_of(rank, step);
  std::vector<std::string> words;
  if (step.op != Op::recv) words.push_back(input);
  if (step.op != Op::send) words.push_back(output);
  words.insert(words.end(), {std::to_string(step.count), nccl_name(name_of(step.type))});
  if (step.reduction == Reduction::premul_sum) {
    resources_.use(Helper::premul_sum);
    words.push_back(strformat("premul_sum({:#x}, {}, {})", minus_one(step.type), words.back(),
                              resources_.comm(step.comm)));
  } else if (reduces(step.op)) {
    words.push_back(nccl_name(name_of(step.reduction)));
  }
  if (has_root(step.op)) words.push_back(std::to_string(step.peer));
  if (is_p2p(step.op)) words.push_back(peer_of(rank, step));
  return first + checked(operation(step.op).api, join(words, ", "), resources_.comm(step.comm),
                         resources_.stream(step.stream));
}

/// Every put lands at the start of the peer's window, since nothing looks at the data.
std::string TransferWriter::one_sided(int rank, const Step& step) {
  const std::string input = resources_.input(step.bytes());
  const std::string_view api = operation(step.op).api;
  const std::string place = resources_.comm(step.comm) + ", " + resources_.stream(step.stream);
  if (step.op == Op::signal) return checked(api, peer_of(rank, step), "0, 0, 0", place);
  if (step.op == Op::put) {
    return checked(api, input, step.count, nccl_name(name_of(step.type)), peer_of(rank, step),
                   resources_.window(step.comm), "0, 0, 0, 0", place);
  }
  return strformat("{{\n  ncclWaitSignalDesc_t one = {{1, {}, 0, 0}};\n  {}\n}}{}", peer_of(rank, step),
                   checked(api, 1, "&one", place),
                   read_lines_.contains(step.line) ? "\nresult = buffers;" : "");
}

std::string TransferWriter::copy(const Step& step) {
  const bool to_host = step.op == Op::copy_to_host;
  const bool from_host = step.op == Op::copy_to_device;
  const std::string host = to_host || from_host ? resources_.host_buffer(step.memory, step.bytes()) : "";
  const bool chained = step.input != kNoStep;
  const std::string from = from_host  ? host
                           : !chained ? resources_.input(step.bytes())
                           : to_host  ? "result"
                                      : "previous";
  const std::string to = to_host ? host : kept_if_read(step, resources_.output(step.bytes()));
  const std::string words = strformat("{}, {}, {}, cudaMemcpy{}To{}", to, from, step.bytes(),
                                      from_host ? "Host" : "Device", to_host ? "Host" : "Device");
  return (from == "previous" ? "previous = result;\n" : "") +
         (step.blocking ? checked("cudaMemcpy", words)
                        : checked("cudaMemcpyAsync", words, resources_.stream(step.stream)));
}

std::string TransferWriter::grouped_and_awaited(const std::string& calls, bool grouped, CommId comm) {
  std::string code = grouped ? "CHECK(ncclGroupStart());\n" + calls + "CHECK(ncclGroupEnd());\n" : calls;
  if (!program_.comms[comm].blocking) code += resources_.poll(comm, 0) + '\n';
  return code + checked("cudaStreamSynchronize", resources_.stream(kMainStream));
}

std::string TransferWriter::connect_pairs(int rank, CommId comm, const std::vector<std::string>& pairs) {
  std::string body;
  const bool takes_part = program_.comms[comm].local_rank(rank) >= 0;
  if (takes_part) {
    const std::string calls = strformat(
        "if ({0} == pair.from) CHECK(ncclSend({1}, 1, ncclFloat32, pair.to, {3}, {4}));\n"
        "if ({0} == pair.to) CHECK(ncclRecv({2}, 1, ncclFloat32, pair.from, {3}, {4}));\n",
        local_rank_code(program_.comms[comm], rank), resources_.input(4), resources_.output(4),
        resources_.comm(comm), resources_.stream(kMainStream));
    body = grouped_and_awaited(calls, true, comm) + '\n';
  }
  resources_.use(Helper::pair);
  return std::string(trim(braced(
      strformat("for ({}Pair pair : Pairs{{{}}})", takes_part ? "" : "[[maybe_unused]] ", join(pairs, ", ")),
      body + resources_.barrier("warm_up") + '\n')));
}

std::vector<std::string> TransferWriter::warm_up(int rank, std::size_t nth) {
  const std::string meet = resources_.barrier("warm_up");
  std::vector<std::string> pieces{meet};
  std::map<CommId, std::vector<std::string>> pairs;
  for (const WarmUpRound& round : warm_ups_[nth]) {
    if (round.collectives.empty()) {
      const int size = program_.comms[round.comm].size();
      for (const int sender : round.senders)
        pairs[round.comm].push_back(strformat("{{{}, {}}}", sender, (sender + round.distance) % size));
      continue;
    }
    std::string calls;
    for (const Step& step : round.steps_of(program_, rank)) calls += transfer(rank, step) + '\n';
    if (!calls.empty())
      pieces.push_back(grouped_and_awaited(calls, round.collectives.size() > 1, round.comm));
    pieces.push_back(meet);
  }
  for (const auto& [comm, list] : pairs) pieces.push_back(connect_pairs(rank, comm, list));
  return pieces;
}

}  // namespace scn
