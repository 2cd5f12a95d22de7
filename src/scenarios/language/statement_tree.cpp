#include "scenarios/language/statement_tree.hpp"

#include <algorithm>

namespace scn {

StatementTree::StatementTree(const Case& the_case, Names& names)
    : case_(the_case), file_(*the_case.scenario->file), names_(names) {
  for (const Statement& definition : the_case.scenario->syntax->definitions) {
    const Word& name = definition.words[1];
    if (definition.applies_to(case_.variant) &&
        !definitions_.emplace(lowercase(name.text), &definition).second)
      file_.fail(name.place, strformat("'{}' is defined twice", name.text));
  }
}

StatementTree::Node StatementTree::select(const Statement& statement) const {
  Node node{&statement, statement.has_variable()};
  for (const Statement& inner : statement.body) {
    if (!inner.applies_to(case_.variant)) continue;
    const Node& child = node.body.emplace_back(select(inner));
    node.variable_loops |= child.variable_loops || (inner.is_loop() && child.variable);
  }
  for (const Statement& inner : statement.otherwise) {
    if (inner.applies_to(case_.variant)) node.otherwise.push_back(select(inner));
  }
  return node;
}

std::vector<Word> StatementTree::resolved(const Statement& statement, const Bindings& bindings) const {
  std::vector<Word> words = statement.words;
  for (Word& word : words) word.text = at(file_, word.place, [&] { return substitute(word.text, bindings); });
  return words;
}

StatementTree::Form StatementTree::parse(const Statement& statement, const std::vector<Word>& words,
                                         ThreadId thread) {
  if (statement.is_loop()) return Loop(file_, words, names_);
  if (statement.keyword == "if") return Condition(file_, words);
  if (statement.keyword == "let") return NamedValue(file_, words);
  return parse_step(file_, words, thread, names_);
}

const StatementTree::Form& StatementTree::form_of(Node& node, const Bindings& bindings, ThreadId thread) {
  const Statement& statement = *node.statement;
  if (!node.variable) {
    if (!node.fixed) node.fixed = std::make_unique<Form>(parse(statement, statement.words, thread));
    return *node.fixed;
  }
  std::string key;
  for (const Word& word : statement.words) {
    if (word.text.find('$') == std::string::npos) continue;
    key += at(file_, word.place, [&] { return substitute(word.text, bindings); }) + ' ';
  }
  if (!node.forms) node.forms = std::make_unique<std::unordered_map<std::string, Form>>();
  if (const auto found = node.forms->find(key); found != node.forms->end()) return found->second;
  constexpr std::size_t kMostCached = 1U << 15U;
  if (++parses_ > kMostCached) node.forms->clear();
  return node.forms->emplace(std::move(key), parse(statement, resolved(statement, bindings), thread))
      .first->second;
}

std::pair<StatementTree::Node&, Bindings> StatementTree::definition_for(const Statement& use,
                                                                        const Bindings& bindings,
                                                                        ThreadId thread) {
  const std::vector<Word> words = resolved(use, bindings);
  const std::string name = lowercase(words[1].text);
  if (!definitions_.contains(name)) {
    std::vector<std::string_view> known;
    for (const auto& definition : definitions_) known.emplace_back(definition.first);
    file_.fail(words[1].place, strformat("there is no `define {}`{}", name, suggestion(name, known)));
  }
  const Statement& definition = *definitions_.at(name);
  Bindings values;
  for (const Word& parameter : std::span(definition.words).subspan(2)) values[lowercase(parameter.text)];
  for (const Word& word : std::span(words).subspan(2)) {
    at(file_, word.place, [&] {
      const auto [key, value] = split_assignment(word.text);
      if (!values.contains(key)) throw InputError(strformat("'{}' has no parameter '{}'", name, key));
      if (!std::exchange(values[key], value).empty()) throw InputError(strformat("{}= is given twice", key));
      require_short_value(key, value);
    });
  }
  for (const auto& [key, value] : values) {
    if (value.empty()) file_.fail(use.place(), strformat("'{}' needs {}=", name, key));
  }
  auto found = used_definitions_.find({&definition, thread});
  if (found == used_definitions_.end())
    found = used_definitions_.emplace(std::pair(&definition, thread), select(definition)).first;
  return {found->second, std::move(values)};
}

}  // namespace scn
