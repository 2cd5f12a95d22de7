#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <utility>
#include <variant>

#include "scenarios/language/comm_scope.hpp"
#include "scenarios/language/loop.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/program/link.hpp"

namespace scn {
namespace {

using Form = std::variant<StepForm, Loop>;

/// A statement of the chosen variant. It is parsed once for each set of values of its variables.
struct Node {
  const Statement* statement;
  bool variable;
  bool variable_loops = false;  ///< a loop inside has bounds that may change from round to round
  std::vector<Node> body;
  std::unique_ptr<Form> fixed;
  std::unique_ptr<std::unordered_map<std::string, Form>> forms;
};

struct Block {
  Node node;
  ThreadId thread;
  RankSet ranks;
};

class Expander {
 public:
  Expander(const Case& the_case, int ranks)
      : case_(the_case), file_(*the_case.scenario->file), bindings_(the_case.bindings), ranks_(ranks) {}

  Program run() && {
    declare();
    collect_blocks();
    for (Block& block : blocks_) count_block(block);
    blocks_of_.resize(static_cast<std::size_t>(ranks_));
    for (Block& block : blocks_) {
      for (const int rank : members(block)) blocks_of_[rank].push_back(&block);
    }
    for (bool again = true; again;) {
      for (rank_ = 0; rank_ < ranks_; ++rank_) expand_rank();
      again = comms_.incomplete();
      comms_.end_pass();
    }
    return std::move(program_);
  }

 private:
  [[nodiscard]] std::vector<Word> resolved(const Statement& statement) const {
    std::vector<Word> words = statement.words;
    for (Word& word : words)
      word.text = at(file_, word.place, [&] { return substitute(word.text, bindings_); });
    return words;
  }

  void declare() {
    program_.source = case_.scenario->file;
    program_.environment = case_.environment;
    program_.steps.resize(static_cast<std::size_t>(ranks_));
    std::vector<int> everyone(program_.steps.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    names_.add_comm(Comm("world", std::move(everyone)));
    for (const Statement& directive : case_.scenario->syntax->directives) {
      if (!directive.applies_to(case_.variant)) continue;
      if (directive.keyword == "comm") comms_.declare(resolved(directive), case_.max_ranks);
      if (directive.keyword == "stream") declare_stream(resolved(directive));
    }
  }

  void declare_stream(const std::vector<Word>& words) {
    const std::string kind = words.size() > 2 ? lowercase(words[2].text) : "";
    if (words.size() > 3 || !(kind.empty() || kind == "blocking")) {
      file_.fail(words.back().place, "expected `stream NAME` or `stream NAME blocking`");
    }
    at(file_, words[1].place, [&] {
      names_.declare_stream(parse_name(words[1].text),
                            kind.empty() ? StreamKind::non_blocking : StreamKind::blocking);
    });
  }

  [[nodiscard]] Node select(const Statement& statement) const {
    Node node{&statement, statement.has_variable()};
    for (const Statement& inner : statement.body) {
      if (!inner.applies_to(case_.variant)) continue;
      const Node& child = node.body.emplace_back(select(inner));
      node.variable_loops |= child.variable_loops || (inner.is_loop() && child.variable);
    }
    return node;
  }

  void collect_blocks() {
    for (const Statement& header : case_.scenario->syntax->blocks) {
      if (!header.applies_to(case_.variant)) continue;
      const std::vector<Word> words = resolved(header);
      const ThreadId thread = at(file_, words.back().place, [&] {
        return words.size() == 2 ? kMainThread : names_.declare_thread(parse_name(words[3].text));
      });
      at(file_, words[1].place, [&] {
        blocks_.push_back({select(header), thread, RankSet(lowercase(words[1].text))});
        blocks_.back().ranks.require_within(case_.max_ranks);
      });
    }
  }

  [[nodiscard]] std::vector<int> members(const Block& block) const {
    return at(file_, block.node.statement->words[1].place, [&] { return block.ranks.members(ranks_); });
  }

  Form parse(const Statement& statement, const std::vector<Word>& words) {
    if (statement.is_loop()) return Loop(file_, words);
    return parse_step(file_, words, thread_, names_);
  }

  /// Valid until the node is next asked.
  const Form& form_of(Node& node) {
    const Statement& statement = *node.statement;
    if (!node.variable) {
      if (!node.fixed) node.fixed = std::make_unique<Form>(parse(statement, statement.words));
      return *node.fixed;
    }
    std::string key;
    for (const Word& word : statement.words) {
      if (word.text.find('$') == std::string::npos) continue;
      key += at(file_, word.place, [&] { return substitute(word.text, bindings_); }) + ' ';
    }
    if (!node.forms) node.forms = std::make_unique<std::unordered_map<std::string, Form>>();
    if (const auto found = node.forms->find(key); found != node.forms->end()) return found->second;
    constexpr std::size_t kMostCached = 1U << 15U;
    if (++cached_ > kMostCached) node.forms->clear();
    return node.forms->emplace(std::move(key), parse(statement, resolved(statement))).first->second;
  }

  template <class Action>
  void each_round(const Node& node, const Loop& loop, const Loop::Rounds& rounds, Action action) {
    const std::string& name = loop.variable();
    if (bindings_.contains(name)) {
      file_.fail(node.statement->words[1].place, strformat("'{}' is a variable already", name));
    }
    for (std::int64_t round = 0; round < rounds.count; ++round) {
      if (!name.empty()) bindings_[name] = loop.value(rounds, round);
      action();
    }
    bindings_.erase(name);
  }

  /// Counts before anything is built, so that a file past the limit costs no memory.
  void count_block(Block& block) {
    for (const int rank : members(block)) {
      rank_ = rank;
      count_body(block.node, 1);
    }
  }

  void charge(const Node& node, std::uint64_t steps) {
    if ((counted_ += steps) <= limits::kSteps) return;
    throw TooManySteps(
        file_.error_at(node.statement->place(),
                       strformat("with {} this expands to over the limit of {} steps",
                                 counted(static_cast<std::size_t>(ranks_), "rank"), limits::kSteps)));
  }

  void count_body(Node& parent, std::uint64_t times) {
    if (parent.body.empty()) charge(parent, times);
    for (Node& node : parent.body) {
      if (!node.statement->is_loop()) {
        charge(node, times);
        continue;
      }
      // Bounds with new values must be parsed, which takes as long as expanding this many steps.
      constexpr std::uint64_t kCostOfParse = 64;
      const std::size_t parsed = cached_;
      const Loop& loop = std::get<Loop>(form_of(node));
      charge(node, (cached_ - parsed) * kCostOfParse);
      const Loop::Rounds rounds = loop.rounds(rank_, ranks_);
      const auto count = std::min(static_cast<std::uint64_t>(rounds.count), limits::kSteps + 1);
      if (count == 0 || count * times > limits::kSteps) {
        charge(node, std::max<std::uint64_t>(count, 1) * times);
      } else if (node.variable_loops && !loop.variable().empty()) {
        each_round(node, loop, rounds, [&] {
          // Such a round takes longer to count than a plain step to expand.
          constexpr std::uint64_t kCostOfRound = 8;
          charge(node, kCostOfRound);
          count_body(node, times);
        });
      } else {
        count_body(node, count * times);
      }
    }
  }

  void expand_rank() {
    comms_.begin_rank(rank_);
    written_.clear();
    started_.assign(program_.threads.size(), false);
    expand_thread(kMainThread);
    for (const Block* block : blocks_of_[static_cast<std::size_t>(rank_)]) {
      if (block->thread != kMainThread && !started_[block->thread] && !block->node.body.empty()) {
        file_.fail(block->node.statement->place(),
                   strformat("rank {} has no `thread_start {}`", rank_, program_.threads[block->thread]));
      }
    }
    if (comms_.incomplete()) return;
    const auto& exceptions = case_.expect.since_nccl;
    const bool keep_misuse = case_.expect.verdict != Verdict::ok || !exceptions.empty();
    program_.steps[static_cast<std::size_t>(rank_)] = link(program_, rank_, written_, keep_misuse);
  }

  void expand_thread(ThreadId thread) {
    thread_ = thread;
    for (Block* block : blocks_of_[static_cast<std::size_t>(rank_)]) {
      if (block->thread == thread) expand_body(block->node);
    }
    thread_ = kMainThread;
  }

  void expand_body(Node& parent) {
    for (Node& node : parent.body) {
      const Form& form = form_of(node);
      if (const Loop* loop = std::get_if<Loop>(&form)) {
        each_round(node, *loop, loop->rounds(rank_, ranks_), [&] { expand_body(node); });
      } else if (const auto step = comms_.instantiate(std::get<StepForm>(form))) {
        written_.push_back(*step);
        if (operation(step->op).subject == Subject::thread) follow_thread(*step);
      }
    }
  }

  void follow_thread(const Step& step) {
    const auto fail = [&](std::string_view problem) {
      file_.fail({step.line, 0},
                 strformat("thread '{}' of rank {} {}", program_.threads[step.object], rank_, problem));
    };
    if (thread_ != kMainThread) fail("can be started and joined only by the main thread");
    if (step.op == Op::thread_join) {
      if (!started_[step.object]) fail("has not been started");
      return;
    }
    if (started_[step.object]) fail("is started twice");
    started_[step.object] = true;
    const std::size_t before = written_.size();
    Bindings outer = std::exchange(bindings_, case_.bindings);
    expand_thread(static_cast<ThreadId>(step.object));
    bindings_ = std::move(outer);
    if (written_.size() == before && !comms_.incomplete()) fail("has no steps");
  }

  const Case& case_;
  const SourceFile& file_;
  Bindings bindings_;
  int ranks_;
  Program program_;
  Names names_{program_};
  CommScope comms_{program_, names_};
  std::vector<Block> blocks_;
  std::vector<std::vector<Block*>> blocks_of_;
  std::uint64_t counted_ = 0;
  std::size_t cached_ = 0;

  int rank_ = 0;
  ThreadId thread_ = kMainThread;
  std::vector<Step> written_;
  std::vector<bool> started_;
};

}  // namespace

Program expand(const Case& the_case, int ranks) {
  return Expander(the_case, the_case.clamp_ranks(ranks)).run();
}

}  // namespace scn
