#include <algorithm>
#include <set>

#include "scenarios/language/step_form.hpp"
#include "scenarios/language/syntax.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/support/encoding.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

constexpr auto kDirectives =
    spellings("ranks", "expect", "variant", "comm", "stream", "param", "matrix", "env", "buffers", "requires",
              "layout", "isolation", "tags", "source", "fix");
constexpr auto kStructure = spellings("rank", "repeat", "for", "if", "else", "let", "define", "use", "end");

class Parser {
 public:
  explicit Parser(Scenario& scenario) : scenario_(scenario), file_(*scenario.file) {}

  void parse() {
    std::size_t statements = 0;
    for (std::uint32_t line = 1; line <= file_.line_count(); ++line) {
      Statement statement = read_statement(file_, line);
      if (statement.words.empty()) {
        if (statements == 0) add_to_story(file_.line(line));
      } else if (++statements > limits::kStatements) {
        file_.fail(statement.place(), strformat("over the limit of {} statements", limits::kStatements));
      } else {
        count_words(statement);
        add(std::move(statement));
      }
    }
    if (statements == 0)
      throw InputError(file_.name() + ": no scenario here: the file is empty or all comments");
    require_all_closed();
    check_guards(syntax_.directives);
    check_guards(syntax_.blocks);
    check_guards(syntax_.definitions);
    check_guards(syntax_.values);
    if (scenario_.variants.empty()) scenario_.variants.emplace_back();
    scenario_.story = trim(scenario_.story);
    scenario_.syntax = std::make_shared<const Syntax>(std::move(syntax_));
  }

 private:
  void add_to_story(std::string_view line) {
    const std::size_t mark = line.find('#');
    if (mark == std::string_view::npos) return;
    scenario_.story += printable(trim(line.substr(mark + 1))) + '\n';
  }

  void count_words(const Statement& statement) {
    words_ += statement.guard.size();
    for (const Word& word : statement.words) {
      words_ += 1 + std::ranges::count(word.text, ',');
      syntax_.variable_uses += std::ranges::count(word.text, '$');
    }
    if (words_ > limits::kWords)
      file_.fail(statement.place(), strformat("over the limit of {} words", limits::kWords));
  }

  void add(Statement statement) {
    const std::string& keyword = statement.keyword;
    if (std::ranges::find(kDirectives, keyword) != kDirectives.end())
      return add_directive(std::move(statement));
    if (keyword == "rank") return add_block(std::move(statement));
    if (keyword == "end") return close(statement);
    if (keyword == "else") return add_else(std::move(statement));
    if (std::ranges::count(kStructure, keyword) != 0) {
      check_structure(statement);
    } else if (keyword.find('$') == std::string::npos && find_operation(keyword) == nullptr) {
      std::vector<std::string_view> others(kDirectives.begin(), kDirectives.end());
      others.insert(others.end(), kStructure.begin(), kStructure.end());
      file_.fail(statement.place(), unknown_step(keyword, others));
    }
    if (syntax_.blocks.empty() && open_.empty() && keyword != "define") {
      if (keyword == "let") return syntax_.values.push_back(std::move(statement));
      file_.fail(statement.place(), "a step needs a block, such as `rank all:`, above it");
    }
    if (statement.is_loop() || keyword == "if" || keyword == "define")
      return open_.push_back({std::move(statement)});
    current_body().push_back(std::move(statement));
  }

  std::vector<Statement>& current_body() {
    if (open_.empty()) return syntax_.blocks.back().body;
    return open_.back().after_else ? open_.back().statement.otherwise : open_.back().statement.body;
  }

  void check_structure(const Statement& statement) {
    const std::string& keyword = statement.keyword;
    const std::vector<Word>& words = statement.words;
    const auto require = [&](bool holds, std::string_view form) {
      if (!holds) file_.fail(statement.place(), strformat("expected {}", form));
    };
    if (keyword != "let" && keyword != "use") {
      if (open_.size() == limits::kNesting)
        file_.fail(statement.place(),
                   strformat("over the limit of {} nested loops and conditions", limits::kNesting));
      if (words.back().text.ends_with(':'))
        file_.fail(words.back().place, strformat("{} takes no ':'; it runs to its `end`",
                                                 statement.is_loop() ? "a loop" : '`' + keyword + '`'));
    }
    const bool has_comm = words.size() == 5 && lowercase(words[4].text).starts_with("comm=");
    if (keyword == "repeat") require(words.size() == 2, "`repeat N`");
    if (keyword == "for") {
      require((words.size() == 4 || has_comm) && lowercase(words[2].text) == "in",
              "`for NAME in` and then others, all, a range such as 1..4, or a list");
    }
    if (keyword == "if") require(words.size() > 1, "a comparison, as in `if rank > 0`");
    if (keyword == "let") require(words.size() == 2, "`let NAME=NUMBER`");
    if (keyword == "use") require(words.size() > 1, "`use NAME`, and then its parameters as NAME=VALUE");
    if (keyword == "define") {
      require_all_closed();
      require(words.size() > 1 && is_name(words[1].text),
              "`define NAME`, and then the names of its parameters");
      for (const Word& word : std::span(words).subspan(2))
        at(file_, word.place, [&] { return parse_variable_name(word.text); });
    }
    syntax_.only_plain_loops &= statement.is_loop() && !has_comm;
  }

  void require_no_guard(const Statement& statement) const {
    if (statement.guard.empty()) return;
    file_.fail(
        statement.guard[0].place,
        strformat("a guard on `{}` is ambiguous; one on the {}'s first line covers all of it",
                  statement.keyword,
                  open_.back().statement.is_loop() ? "loop" : '`' + open_.back().statement.keyword + '`'));
  }

  /// `else if` opens a further `if`, which ends together with the first.
  void add_else(Statement statement) {
    if (open_.empty() || open_.back().statement.keyword != "if" || open_.back().after_else)
      file_.fail(statement.place(), "`else` without `if`");
    require_no_guard(statement);
    open_.back().after_else = true;
    if (statement.words.size() == 1) return;
    if (lowercase(statement.words[1].text) != "if")
      file_.fail(statement.words[1].place, "expected `else` or `else if`");
    statement.words.erase(statement.words.begin());
    statement.keyword = "if";
    add(std::move(statement));
    open_.back().ends_outer = true;
  }

  void close(const Statement& end) {
    if (open_.empty()) file_.fail(end.place(), "`end` without `repeat`, `for`, `if` or `define`");
    if (end.words.size() > 1) file_.fail(end.words[1].place, "`end` stands alone");
    require_no_guard(end);
    Open closed = std::move(open_.back());
    open_.pop_back();
    (closed.statement.keyword == "define" ? syntax_.definitions : current_body())
        .push_back(std::move(closed.statement));
    if (closed.ends_outer) close(end);
  }

  void require_all_closed() const {
    if (open_.empty()) return;
    const Statement& statement = open_.back().statement;
    file_.fail(statement.place(), strformat("`{}` without `end`", statement.keyword));
  }

  void add_block(Statement header) {
    require_all_closed();
    std::string& last = header.words.back().text;
    const bool colon = last.ends_with(':');
    if (colon) last.pop_back();
    const bool helper = header.words.size() == 4 && lowercase(header.words[2].text) == "thread";
    if (!colon || last.empty() || (header.words.size() != 2 && !helper)) {
      file_.fail(header.place(),
                 "expected `rank SET:` or `rank SET thread NAME:` on a line of its own; `ranks N` sets their "
                 "number");
    }
    syntax_.blocks.push_back(std::move(header));
  }

  void add_directive(Statement statement) {
    const std::string& keyword = statement.keyword;
    if (statement.words.size() < 2) file_.fail(statement.place(), strformat("`{}` needs a value", keyword));
    if (statement.words[1].text.starts_with('=') || statement.words[1].text.starts_with(':'))
      file_.fail(statement.words[1].place, strformat("the value follows `{}` after a space alone", keyword));
    const bool declares = keyword == "variant" || keyword == "param" || keyword == "matrix";
    if (declares && !statement.guard.empty()) {
      file_.fail(statement.guard[0].place, strformat("`{}` takes no guard", keyword));
    }
    if (keyword == "variant") {
      at(file_, statement.words[1].place, [&] { declare_variant(parse_name(statement.words[1].text)); });
    } else if (declares) {
      for (std::size_t i = 1; i < statement.words.size(); ++i) {
        at(file_, statement.words[i].place, [&] { declare_variable(keyword, statement.words[i]); });
      }
      return;
    }
    syntax_.directives.push_back(std::move(statement));
  }

  void declare_variant(const std::string& name) {
    if (!variants_.insert(name).second) throw InputError(strformat("variant '{}' is declared twice", name));
    scenario_.variants.push_back(name);
    check_case_count();
  }

  void declare_variable(std::string_view keyword, const Word& assignment) {
    auto [name, value] = split_assignment(assignment.text);
    syntax_.variables.emplace_back(parse_variable_name(name), assignment.place);
    if (!variables_.insert(name).second) throw InputError(strformat("'{}' is declared twice", name));
    if (variables_.size() > limits::kVariables) {
      throw InputError(strformat("over the limit of {} variables", limits::kVariables));
    }
    if (keyword == "param") {
      scenario_.parameters[name] = value;
      return;
    }
    const auto values = split(value, ',');
    if (std::ranges::find(values, "") != values.end() ||
        std::set(values.begin(), values.end()).size() < values.size()) {
      throw InputError("a matrix value is empty or repeated");
    }
    scenario_.matrix.emplace_back(name, std::vector<std::string>(values.begin(), values.end()));
    combinations_ *= values.size();
    check_case_count();
  }

  void check_case_count() const {
    if (combinations_ * std::max<std::size_t>(variants_.size(), 1) > limits::kCases) {
      throw InputError(strformat("over the limit of {} cases in one file", limits::kCases));
    }
  }

  void check_guards(const std::vector<Statement>& statements) const {
    for (const Statement& statement : statements) {
      for (const Word& name : statement.guard) {
        if (variants_.contains(name.text)) continue;
        const std::vector<std::string_view> known(variants_.begin(), variants_.end());
        file_.fail(name.place,
                   strformat("no variant '{}' is declared{}", name.text, suggestion(name.text, known)));
      }
      check_guards(statement.body);
      check_guards(statement.otherwise);
    }
  }

  Scenario& scenario_;
  const SourceFile& file_;
  Syntax syntax_;
  /// A statement whose `end` has not come yet.
  struct Open {
    Statement statement;
    bool after_else = false;
    bool ends_outer = false;
  };
  std::vector<Open> open_;
  std::set<std::string> variants_;
  std::set<std::string> variables_;
  std::size_t combinations_ = 1;
  std::size_t words_ = 0;
};

}  // namespace

std::shared_ptr<const Scenario> parse_scenario(std::string name, std::string file_name, std::string text) {
  if (text.size() > limits::kFileBytes) {
    throw InputError(strformat("{}: over the limit of {} MiB", file_name, limits::kFileBytes >> 20U));
  }
  auto scenario = std::make_shared<Scenario>();
  scenario->name = std::move(name);
  scenario->file = std::make_shared<const SourceFile>(std::move(file_name), std::move(text));
  Parser(*scenario).parse();
  return scenario;
}

std::shared_ptr<const Scenario> read_scenario(const std::string& path) {
  return parse_scenario(path, path, decode_text(read_file(path, limits::kFileBytes), path));
}

}  // namespace scn
