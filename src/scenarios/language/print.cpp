#include "scenarios/language/print.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "scenarios/language/syntax.hpp"
#include "scenarios/support/repetition.hpp"

namespace scn {
namespace {

struct Line {
  std::size_t text;  ///< index into Printer::texts_
  StepIndex step;
};

struct RankBlock {
  std::vector<int> ranks;
  ThreadId thread;
  std::vector<Line> lines;
};

std::string comment(std::string_view text) {
  constexpr std::size_t kLongest = 1000;
  return "# " + join(split(printable(text.substr(0, kLongest)), '\n'), " ");
}

/// Names from logs need not be legal or distinct.
std::string fresh_name(const std::string& wanted, std::string_view kind, std::set<std::string>& taken) {
  std::string name = is_name(wanted) ? lowercase(wanted) : std::string(kind);
  for (std::size_t number = taken.size(); !taken.insert(name).second; ++number)
    name = strformat("{}{}", kind, number);
  return name;
}

class Printer {
 public:
  Printer(const Program& program, const PrintOptions& options) : program_(program), options_(options) {
    named_.comms = program.comms;
    named_.streams = program.streams;
    named_.threads = program.threads;
    named_.objects = program.objects;
    name_comms();
    std::set<std::string> taken{"main", "legacy", "per_thread"};
    for (std::size_t id = kLegacyStream + 1; id < named_.streams.size(); ++id) {
      Stream& stream = named_.streams[id];
      stream.name =
          stream.kind == StreamKind::per_thread ? "per_thread" : fresh_name(stream.name, "stream", taken);
    }
    taken.clear();
    for (std::string& name : named_.threads) name = fresh_name(name, "thread", taken);
    taken.clear();
    for (std::string& name : named_.objects) name = fresh_name(name, "object", taken);
  }

  std::string print() && {
    print_header();
    const std::vector<RankBlock> absolute = blocks(false);
    const std::vector<RankBlock> relative = blocks(true);
    for (const RankBlock& block : relative.size() < absolute.size() ? relative : absolute) {
      const bool all = block.ranks.size() == program_.steps.size() && block.ranks.size() > 1;
      out_ += strformat("\nrank {}{}:\n", all ? "all" : rank_ranges(block.ranks, 0),
                        block.thread == kMainThread ? "" : " thread " + named_.threads[block.thread]);
      print_lines(block.lines, block.ranks.front(), 1);
    }
    return std::move(out_);
  }

 private:
  /// The parts of one split keep a common name, so that their ranks can share a block.
  void name_comms() {
    std::set<std::string> taken{"world", "left_out"};
    std::map<std::string, std::set<int>> holders;
    named_.comms[kWorld].name = "world";
    for (std::size_t id = kWorld + 1; id < named_.comms.size(); ++id) {
      Comm& comm = named_.comms[id];
      const auto sibling = comm.origin == Comm::Origin::split ? holders.find(comm.name) : holders.end();
      if (sibling == holders.end() ||
          std::ranges::any_of(comm.members(), [&](int rank) { return sibling->second.contains(rank); })) {
        comm.name = fresh_name(comm.name, "comm", taken);
      }
      if (comm.origin == Comm::Origin::split)
        holders[comm.name].insert(comm.members().begin(), comm.members().end());
    }
  }

  void print_header() {
    if (!options_.story.empty()) {
      for (const std::string_view line : split(trim(options_.story), '\n'))
        out_ += std::string(trim(comment(line))) + '\n';
    }
    out_ += strformat("ranks {}\n", program_.ranks());
    if (options_.expect != Verdict::ok) out_ += strformat("expect {}\n", name_of(options_.expect));
    for (const std::string& directive : options_.directives) out_ += printable(directive) + '\n';
    for (const auto& [name, value] : program_.environment) {
      const std::string line = strformat("env {}={}", name, value);
      out_ += (environment_refusal(name, value).empty() ? line : comment(line)) + '\n';
    }
    for (const auto& [rank, variables] : program_.rank_environments) {
      for (const auto& [name, value] : variables)
        out_ += strformat("env {}={} ranks={}\n", name, value, rank);
    }
    if (program_.buffers_from_nccl) out_ += "buffers nccl\n";
    std::set<CommId> comms{kWorld};
    std::set<StreamId> streams;
    for (const auto& steps : program_.steps) {
      for (const Step& step : steps) {
        if (operation(step.op).takes(Option::comm)) comms.insert(step.comm);
        if (program_.comms[step.comm].is_grown()) comms.insert(program_.comms[step.comm].parent);
        if (operation(step.op).takes(Option::stream)) streams.insert(step.stream);
      }
    }
    for (const CommId id : comms) declare_comm(id);
    for (const StreamId id : streams) {
      const Stream& stream = named_.streams[id];
      if (id <= kLegacyStream || stream.kind == StreamKind::per_thread) continue;
      out_ += strformat("stream {}{}\n", stream.name, stream.kind == StreamKind::blocking ? " blocking" : "");
    }
  }

  void declare_comm(CommId id) {
    const Comm& comm = named_.comms[id];
    if (comm.origin == Comm::Origin::split || comm.origin == Comm::Origin::shrink) return;
    std::string options;
    if (!std::ranges::is_sorted(comm.members())) {
      for (const int member : comm.members())
        options += (options.empty() ? " ranks=" : ",") + std::to_string(member);
    } else if (comm.size() < program_.ranks()) {
      options = " ranks=" + rank_ranges(comm.members(), 0);
    }
    if (comm.origin == Comm::Origin::manual) options += " init=manual";
    if (!comm.blocking) options += " blocking=no";
    for (const auto& [name, value] : comm.config)
      options += strformat(" {}={}", name,
                           name == "cta_policy" ? std::string(kCtaPolicies.at(value))
                           : name == "scalable" ? "yes"
                                                : std::to_string(value));
    if (id != kWorld || !options.empty()) out_ += strformat("comm {}{}\n", comm.name, options);
  }

  std::size_t text_of(int rank, const Step& step, bool relative) {
    std::string text = describe(named_, step);
    const Comm& comm = named_.comms[step.comm];
    if (relative && is_p2p(step.op) && comm.holds(step.peer)) {
      const int ahead = (step.peer - comm.local_rank(rank) + comm.size()) % comm.size();
      const bool next = ahead == 1 && (comm.size() > 2 || step.op == Op::send);
      const std::string peer = ahead == 0                 ? "rank"
                               : next                     ? "next"
                               : ahead == comm.size() - 1 ? "prev"
                                                          : strformat("rank+{}", ahead);
      const std::string key = step.op == Op::send ? " to=" : " from=";
      text.replace(text.find(key) + key.size(), std::to_string(step.peer).size(), peer);
    }
    const auto [found, added] = ids_.emplace(text, texts_.size());
    if (added) texts_.push_back(std::move(text));
    return found->second;
  }

  std::vector<RankBlock> blocks(bool relative) {
    std::vector<RankBlock> result;
    for (std::size_t thread = 0; thread < program_.threads.size(); ++thread) {
      std::map<std::vector<std::size_t>, std::size_t> known;
      for (int rank = 0; rank < program_.ranks(); ++rank) {
        RankBlock block{{}, static_cast<ThreadId>(thread), {}};
        std::vector<std::size_t> texts;
        const auto& steps = program_.steps_of(rank);
        for (StepIndex index = 0; index < steps.size(); ++index) {
          const Step& step = steps[index];
          if (step.thread != thread || step.replayed || step.op == Op::finish) continue;
          texts.push_back(text_of(rank, step, relative));
          block.lines.push_back({texts.back(), index});
        }
        if (texts.empty()) continue;
        const auto [found, added] = known.emplace(std::move(texts), result.size());
        if (added) result.push_back(std::move(block));
        result[found->second].ranks.push_back(rank);
      }
    }
    return result;
  }

  void print_lines(std::span<const Line> lines, int rank, std::size_t depth) {
    const std::string indent(2 * depth, ' ');
    while (!lines.empty()) {
      const Repetition run = best_repetition(lines);
      if (run.rounds > 1) {
        out_ += strformat("{}repeat {}\n", indent, run.rounds);
        print_lines(lines.first(run.period), rank, depth + 1);
        out_ += indent + "end\n";
      } else {
        const std::string note = options_.note ? options_.note(rank, lines[0].step) : "";
        out_ += indent + texts_[lines[0].text] + (note.empty() ? "" : "  " + comment(note)) + '\n';
      }
      lines = lines.subspan(run.period * run.rounds);
    }
  }

  const Program& program_;
  const PrintOptions& options_;
  Program named_;  ///< the declarations alone, with legal and distinct names
  std::vector<std::string> texts_;
  std::unordered_map<std::string, std::size_t> ids_;
  std::string out_;
};

}  // namespace

std::string print_scenario(const Program& program, const PrintOptions& options) {
  return Printer(program, options).print();
}

}  // namespace scn
