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
  Node node{&statement, statement.has_variable(), statement.is_loop(), statement.keyword == "use"};
  for (const Statement& inner : statement.body) {
    if (!inner.applies_to(case_.variant)) continue;
    const Node& child = node.body.emplace_back(select(inner));
    node.variable_loops |= child.variable_loops || (child.is_loop && child.variable);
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

/// A variable that the scope lacks leaves the key a part short, so that it finds no form.
void StatementTree::set_key(Forms& forms, const VariableScope& scope) {
  if (std::exchange(forms.scope_version, scope.version()) != scope.version()) {
    forms.values.clear();
    for (const std::string& name : forms.variables) {
      const auto found = scope.bindings().find(name);
      if (found != scope.bindings().end()) forms.values.push_back(&found->second);
    }
  }
  key_.clear();
  for (const std::string* value : forms.values) {
    key_ += *value;
    key_ += '\0';
  }
}

StatementTree::Forms::Entry& StatementTree::find_or_parse(Node& node, const Bindings& bindings,
                                                          ThreadId thread) {
  auto& entries = node.forms->by_values;
  if (const auto found = entries.find(key_); found != entries.end()) return found->second;
  Form form = parse(*node.statement, resolved(*node.statement, bindings), thread);
  constexpr std::size_t kMostCached = 1U << 15U;
  if (++parses_ > kMostCached) {
    entries.clear();
    node.forms->latest = nullptr;
  }
  auto& [key, entry] = *entries.emplace(key_, Forms::Entry{std::move(form)}).first;
  entry.key = key;
  return entry;
}

const StatementTree::Form& StatementTree::form_of(Node& node, const VariableScope& scope, ThreadId thread) {
  const Statement& statement = *node.statement;
  if (!node.variable) {
    if (!node.fixed) node.fixed = std::make_unique<Form>(parse(statement, statement.words, thread));
    return *node.fixed;
  }
  if (!node.forms) node.forms = std::make_unique<Forms>(Forms{statement.variables()});
  Forms& forms = *node.forms;
  set_key(forms, scope);
  Forms::Entry* entry = forms.latest == nullptr ? nullptr : forms.latest->next;
  if (entry == nullptr || entry->key != key_) entry = &find_or_parse(node, scope.bindings(), thread);
  if (forms.latest != nullptr) forms.latest->next = entry;
  forms.latest = entry;
  return entry->form;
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
