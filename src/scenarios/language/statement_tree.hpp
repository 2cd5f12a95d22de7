#pragma once

#include <unordered_map>
#include <variant>

#include "scenarios/language/condition.hpp"
#include "scenarios/language/loop.hpp"
#include "scenarios/language/step_form.hpp"
#include "scenarios/language/variable_scope.hpp"

namespace scn {

/// The statements of one variant. Each is parsed once for each set of values of its variables.
class StatementTree {
 public:
  using Form = std::variant<StepForm, Loop, Condition, NamedValue>;

  /// The forms of a statement that has variables.
  struct Forms {
    struct Entry {
      Form form;
      std::string_view key;
      /// What was last asked for after it. Ranks mostly ask in one order, so this saves most searches.
      Entry* next = nullptr;
    };
    std::vector<std::string> variables;
    std::vector<const std::string*> values;  ///< of those variables that the scope has
    std::uint64_t scope_version = 0;         ///< when `values` were looked up
    std::unordered_map<std::string, Entry> by_values;
    Entry* latest = nullptr;
  };

  struct Node {
    const Statement* statement;
    bool variable;
    bool is_loop;
    bool is_use;
    bool variable_loops = false;  ///< a loop inside has bounds that may change from round to round
    std::vector<Node> body;
    std::vector<Node> otherwise;
    std::unique_ptr<Form> fixed;
    std::unique_ptr<Forms> forms;
  };

  StatementTree(const Case& the_case, Names& names);

  /// Leaves out what its guards keep from the variant.
  [[nodiscard]] Node select(const Statement& statement) const;

  /// The statement's words, with its variables replaced.
  [[nodiscard]] std::vector<Word> resolved(const Statement& statement, const Bindings& bindings) const;

  /// Valid until the node is next asked. A node belongs to one thread and one scope.
  const Form& form_of(Node& node, const VariableScope& scope, ThreadId thread);

  /// The `define` that a `use` names, and a value for each of its parameters.
  std::pair<Node&, Bindings> definition_for(const Statement& use, const Bindings& bindings, ThreadId thread);

  /// How many statements with variables have been parsed so far.
  [[nodiscard]] std::size_t parses() const { return parses_; }

 private:
  Form parse(const Statement& statement, const std::vector<Word>& words, ThreadId thread);
  void set_key(Forms& forms, const VariableScope& scope);
  Forms::Entry& find_or_parse(Node& node, const Bindings& bindings, ThreadId thread);

  const Case& case_;
  const SourceFile& file_;
  Names& names_;
  std::map<std::string, const Statement*> definitions_;
  std::map<std::pair<const Statement*, ThreadId>, Node> used_definitions_;
  std::size_t parses_ = 0;
  std::string key_;  ///< into Forms::by_values
};

}  // namespace scn
