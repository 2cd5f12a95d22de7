#include <algorithm>
#include <numeric>
#include <utility>

#include "scenarios/language/comm_scope.hpp"
#include "scenarios/language/statement_tree.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/program/link.hpp"
#include "scenarios/program/matching.hpp"

namespace scn {
namespace {

using Node = StatementTree::Node;

struct Block {
  Node node;
  ThreadId thread;
  RankSet ranks;
};

class Expander {
 public:
  Expander(const Case& the_case, int ranks)
      : case_(the_case), file_(*the_case.scenario->file), scope_(the_case.bindings), ranks_(ranks) {}

  Program run() && {
    bind_common_values();
    declare();
    collect_blocks();
    const bool countable = case_.scenario->syntax->only_plain_loops;
    if (countable) std::ranges::for_each(blocks_, [&](Block& block) { count_block(block); });
    blocks_of_.resize(static_cast<std::size_t>(ranks_));
    for (Block& block : blocks_) {
      if (!countable) charge(block.node, members(block).size());
      for (const int rank : members(block)) blocks_of_[rank].push_back(&block);
    }
    // Any other file gets a first pass that only counts, so a file past the limit costs no memory either.
    if (!countable) expand_ranks(/*only_count=*/true);
    expand_ranks(/*only_count=*/false);
    comms_.check_parents();
    check_puts(program_);
    return std::move(program_);
  }

 private:
  [[nodiscard]] std::vector<Word> resolved(const Statement& statement) const {
    return tree_.resolved(statement, scope_.bindings());
  }
  const StatementTree::Form& form_of(Node& node) { return tree_.form_of(node, scope_, thread_); }

  std::string& add_variable(const Node& node, const std::string& name) {
    if (scope_.bindings().contains(name))
      file_.fail(node.statement->words[1].place, strformat("'{}' is a variable already", name));
    return scope_.add(name);
  }

  const std::string& bind_value(Node& node) {
    const NamedValue& value = std::get<NamedValue>(form_of(node));
    add_variable(node, value.name()) = value.value(rank_, ranks_);
    return value.name();
  }

  /// Declarations and headers may use a value from above the first block, if all ranks share it.
  void bind_common_values() {
    for (const Statement& statement : case_.scenario->syntax->values) {
      if (!statement.applies_to(case_.variant)) continue;
      Node node = tree_.select(statement);
      bool common = false;
      try {
        common = !std::get<NamedValue>(form_of(node)).depends_on_rank();
      } catch (const InputError&) {
        common = false;  // it uses a value of the rank's; a real fault comes again when a rank is expanded
      }
      if (common) {
        bind_value(node);
      } else {
        values_of_rank_.push_back(std::move(node));
      }
    }
    common_bindings_ = scope_.bindings();
  }

  void declare() {
    program_.source = case_.scenario->file;
    program_.environment = case_.environment;
    program_.rank_environments = rank_environments(case_, ranks_);
    program_.steps.resize(static_cast<std::size_t>(ranks_));
    std::vector<int> everyone(program_.steps.size());
    std::iota(everyone.begin(), everyone.end(), 0);
    names_.add_comm(Comm("world", std::move(everyone)));
    for (const Statement& directive : case_.scenario->syntax->directives) {
      if (!directive.applies_to(case_.variant)) continue;
      if (directive.keyword == "comm") comms_.declare(resolved(directive), case_.max_ranks);
      if (directive.keyword == "stream") declare_stream(resolved(directive));
      if (directive.keyword == "buffers") choose_buffers(resolved(directive));
    }
  }

  void choose_buffers(const std::vector<Word>& words) {
    const std::string source = lowercase(words[1].text);
    if (words.size() > 2 || (source != "nccl" && source != "cuda"))
      file_.fail(words[1].place, "expected `buffers nccl` or `buffers cuda`");
    program_.buffers_from_nccl = source == "nccl";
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

  void collect_blocks() {
    for (const Statement& header : case_.scenario->syntax->blocks) {
      if (!header.applies_to(case_.variant)) continue;
      const std::vector<Word> words = resolved(header);
      const ThreadId thread = at(file_, words.back().place, [&] {
        return words.size() == 2 ? kMainThread : names_.declare_thread(parse_name(words[3].text));
      });
      at(file_, words[1].place, [&] {
        blocks_.push_back({tree_.select(header), thread, RankSet(lowercase(words[1].text))});
        blocks_.back().ranks.require_within(case_.max_ranks);
      });
    }
  }

  [[nodiscard]] std::vector<int> members(const Block& block) const {
    return at(file_, block.node.statement->words[1].place, [&] { return block.ranks.members(ranks_); });
  }

  template <class Action>
  void each_round(const Node& node, const Loop& loop, const Loop::Rounds& rounds, Action action) {
    const std::string& name = loop.variable();
    std::string* const value = name.empty() ? nullptr : &add_variable(node, name);
    for (std::int64_t round = 0; round < rounds.count && !node.body.empty(); ++round) {
      if (value != nullptr) *value = loop.value(rounds, round);
      action();
    }
    if (value != nullptr) scope_.remove(name);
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
      if (!node.is_loop) {
        charge(node, times);
        continue;
      }
      // Bounds with new values must be parsed, which takes as long as expanding this many steps.
      constexpr std::uint64_t kCostOfParse = 64;
      const std::size_t parsed = tree_.parses();
      const Loop& loop = std::get<Loop>(form_of(node));
      charge(node, (tree_.parses() - parsed) * kCostOfParse);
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

  void expand_ranks(bool only_count) {
    only_count_ = only_count;
    for (bool again = true; again;) {
      counted_ = 0;
      for (rank_ = 0; rank_ < ranks_; ++rank_) expand_rank();
      again = comms_.incomplete();
      if (again) comms_.end_pass();
    }
  }

  void expand_rank() {
    comms_.begin_rank(rank_);
    written_.clear();
    started_.assign(program_.threads.size(), false);
    if (!values_of_rank_.empty()) scope_.replace(common_bindings_);
    for (Node& node : values_of_rank_) {
      if (only_count_) charge(node, 1);
      bind_value(node);
    }
    if (!values_of_rank_.empty()) rank_bindings_ = scope_.bindings();
    expand_thread(kMainThread);
    if (comms_.incomplete() || only_count_) return;
    for (const Block* block : blocks_of_[static_cast<std::size_t>(rank_)]) {
      if (block->thread != kMainThread && !started_[block->thread] && !block->node.body.empty()) {
        file_.fail(block->node.statement->place(),
                   strformat("rank {} has no `thread_start {}`", rank_, program_.threads[block->thread]));
      }
    }
    const auto& exceptions = case_.expect.since_nccl;
    const bool keep_misuse = case_.expect.verdict != Verdict::ok || !exceptions.empty();
    program_.steps[static_cast<std::size_t>(rank_)] = link(program_, rank_, written_, keep_misuse);
  }

  void expand_thread(ThreadId thread) {
    thread_ = thread;
    for (Block* block : blocks_of_[static_cast<std::size_t>(rank_)]) {
      if (block->thread == thread) expand_body(block->node.body);
    }
    thread_ = kMainThread;
  }

  /// What a helper thread or a `define` sees: nothing of the loops and values around its start.
  [[nodiscard]] const Bindings& file_bindings() const {
    return values_of_rank_.empty() ? common_bindings_ : rank_bindings_;
  }

  void expand_body(std::vector<Node>& body) {
    std::vector<std::string> own_values;
    for (Node& node : body) {
      const std::size_t parses = tree_.parses();
      const StatementTree::Form* form = node.is_use ? nullptr : &form_of(node);
      // Parsing a line takes about as long as expanding this many steps.
      constexpr std::uint64_t kCostOfLine = 8;
      if (only_count_) charge(node, form == nullptr || tree_.parses() != parses ? kCostOfLine : 1);
      if (form == nullptr) {
        expand_use(node);
      } else if (const auto* step = std::get_if<StepForm>(form)) {
        expand_step(*step);
      } else if (const auto* loop = std::get_if<Loop>(form)) {
        expand_loop(node, *loop);
      } else if (const auto* condition = std::get_if<Condition>(form)) {
        expand_body(condition->holds(rank_, ranks_) ? node.body : node.otherwise);
      } else {
        own_values.push_back(bind_value(node));
      }
    }
    for (const std::string& name : own_values) scope_.remove(name);
  }

  void expand_loop(Node& node, const Loop& loop) {
    const auto [slot, place] = loop.comm();
    const Comm* comm = comms_.find(slot, place);
    if (comm == nullptr) return;  // a later pass knows its members
    const Loop::Rounds rounds = loop.rounds(comm->local_rank(rank_), comm->size());
    if (only_count_ && (node.body.empty() || static_cast<std::uint64_t>(rounds.count) > limits::kSteps))
      charge(node, static_cast<std::uint64_t>(rounds.count));
    const bool outer = std::exchange(in_loop_over_peers_, in_loop_over_peers_ || slot != 0);
    each_round(node, loop, rounds, [&] { expand_body(node.body); });
    in_loop_over_peers_ = outer;
  }

  void expand_use(const Node& node) {
    auto [definition, arguments] = tree_.definition_for(*node.statement, scope_.bindings(), thread_);
    if (std::ranges::count(open_uses_, &definition) != 0)
      file_.fail(node.statement->place(), "a `define` cannot use itself");
    if (open_uses_.size() == limits::kNesting)
      file_.fail(node.statement->place(), strformat("over the limit of {} nested uses", limits::kNesting));
    open_uses_.push_back(&definition);
    Bindings outer = scope_.replace(file_bindings());
    for (auto& [name, value] : arguments) add_variable(definition, name) = std::move(value);
    expand_body(definition.body);
    scope_.replace(std::move(outer));
    open_uses_.pop_back();
  }

  void expand_step(const StepForm& form) {
    if (in_loop_over_peers_ && operation(form.step.op).subject == Subject::new_comm)
      file_.fail({form.step.line, 0}, "a loop with comm= cannot make communicators");
    const auto step = comms_.instantiate(form);
    if (!step) return;
    if (!only_count_) write(*step);
    if (operation(step->op).subject == Subject::thread) follow_thread(*step);
  }

  /// A kernel that reads a result becomes the read, and then the time that it takes.
  void write(Step step) {
    program_.buffers_from_nccl |= step.op == Op::window_register;
    if (step.op == Op::kernel && step.chained) {
      written_.push_back({.line = step.line,
                          .op = Op::copy_on_device,
                          .stream = step.stream,
                          .thread = step.thread,
                          .chained = true});
      step.chained = false;
      if (step.count == 0) return;
    }
    written_.push_back(step);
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
    Bindings outer = scope_.replace(file_bindings());
    expand_thread(static_cast<ThreadId>(step.object));
    scope_.replace(std::move(outer));
    if (written_.size() == before && !comms_.incomplete() && !only_count_) fail("has no steps");
  }

  const Case& case_;
  const SourceFile& file_;
  VariableScope scope_;
  int ranks_;
  Program program_;
  Names names_{program_};
  CommScope comms_{program_, names_};
  StatementTree tree_{case_, names_};
  Bindings common_bindings_;
  std::vector<Node> values_of_rank_;
  std::vector<Block> blocks_;
  std::vector<std::vector<Block*>> blocks_of_;
  std::uint64_t counted_ = 0;
  bool only_count_ = false;

  int rank_ = 0;
  ThreadId thread_ = kMainThread;
  Bindings rank_bindings_;
  std::vector<const Node*> open_uses_;
  bool in_loop_over_peers_ = false;
  std::vector<Step> written_;
  std::vector<bool> started_;
};

}  // namespace

Program expand(const Case& the_case, int ranks) {
  return Expander(the_case, the_case.clamp_ranks(ranks)).run();
}

}  // namespace scn
