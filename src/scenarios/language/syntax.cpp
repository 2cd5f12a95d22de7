#include "scenarios/language/syntax.hpp"

#include <algorithm>
#include <array>

#include "scenarios/language/expression.hpp"
#include "scenarios/program/limits.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

bool is_name_letter(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }
bool one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

std::string leading_name(std::string_view text) {
  return lowercase({text.begin(), std::ranges::find_if_not(text, is_name_letter)});
}

/// Bytes of the blank that starts the text, or 0. Web pages and word processors add the wide ones.
std::size_t blank_length(std::string_view text) {
  constexpr auto kBlanks =
      std::to_array<std::string_view>({" ", "\t", "\f", "\v", "\r", "\u00a0", "\u2002", "\u2003", "\u2007",
                                       "\u2009", "\u200b", "\u202f", "\u3000", "\ufeff"});
  for (const std::string_view blank : kBlanks) {
    if (text.front() == blank.front() && text.starts_with(blank)) return blank.size();
  }
  return 0;
}

bool is_prose(std::string_view keyword) {
  return keyword == "fix" || keyword == "source" || keyword == "tags";
}

bool belong_together(std::string_view left, std::string_view right) {
  if (left.ends_with("..")) return lowercase(right) != "thread";
  return one_of(left.back(), "=,+-*/%(<>") || one_of(right.front(), "=,+-*/%)<>:") ||
         right.starts_with("..") || right.starts_with("!=") ||
         (std::isdigit(static_cast<unsigned char>(left.back())) != 0 && is_unit(right));
}

/// A comma before `name=` separates options, as in `count=4, type=half`; any other belongs to a list.
void split_options(std::vector<Word>& words) {
  std::vector<Word> options;
  for (Word& word : words) {
    const std::string_view text = word.text;
    std::size_t start = 0;
    const auto add = [&](std::size_t end) {
      options.push_back({std::string(text.substr(start, end - start)),
                         {word.place.line, word.place.column + static_cast<std::uint32_t>(start)}});
      start = end + 1;
    };
    for (std::size_t comma = 0; (comma = text.find(',', comma + 1)) != std::string_view::npos;) {
      const auto* name = text.begin() + comma + 1;
      const auto* after = std::find_if_not(name, text.end(), is_name_letter);
      if (after != name && after != text.end() && *after == '=') add(comma);
    }
    add(text.size());
  }
  words = std::move(options);
}

/// Whether a value such as 1+1 needs parentheses between the text before and after it.
bool needs_parentheses(std::string_view before, const std::string& value, std::string_view after) {
  const bool binds = (!before.empty() && one_of(before.back(), value.starts_with('-') ? "+-*/%" : "-*/%")) ||
                     (!after.empty() && one_of(after.front(), "*/%"));
  if (!binds || value.find_first_of("+-*/%") == std::string::npos) return false;
  if (!after.empty() && is_name_letter(after.front())) return false;  // the unit of ${n}KiB
  try {
    return Expression(lowercase(value)), true;
  } catch (const InputError&) {
    return false;  // it is a name, such as stage-2
  }
}

class LineReader {
 public:
  LineReader(const SourceFile& file, std::uint32_t line) : file_(file), line_(line), text_(file.line(line)) {}

  Statement read() {
    if (text_.size() > limits::kLineBytes) {
      file_.fail({line_, 1}, strformat("the line is over the limit of {}", format_bytes(limits::kLineBytes)));
    }
    Statement statement;
    if (more() && text_[at_] == '[') statement.guard = read_guard();
    while (more()) {
      // A link's fragment is no comment.
      Word word = read_word(is_prose(statement.keyword) ? "" : "#");
      auto& words = statement.words;
      const bool prose = is_prose(statement.keyword);
      if (!prose && word.text.starts_with("//")) file_.fail(word.place, "a comment starts with '#'");
      if (words.empty()) {
        // As pasted from C: ncclGroupStart();
        for (const std::string_view tail : {";", "()"}) {
          if (word.text.size() > tail.size() && word.text.ends_with(tail))
            word.text.resize(word.text.size() - tail.size());
        }
        statement.keyword = lowercase(word.text);
      }
      const bool follows_range = words.size() > 1 && !prose && contains(words.back().text, "..");
      if (follows_range && (lowercase(word.text) == "by" || lowercase(word.text) == "step") && more()) {
        words.back().text += ':' + read_word("#").text;
      } else if (words.size() > 1 && !prose && belong_together(words.back().text, word.text)) {
        words.back().text += word.text;
      } else {
        words.push_back(std::move(word));
      }
    }
    const bool has_options =
        statement.keyword != "env" && statement.keyword != "if" && statement.keyword != "let";
    if (!is_prose(statement.keyword) && has_options && one_of(',', text_)) split_options(statement.words);
    if (statement.words.empty() && !statement.guard.empty()) {
      file_.fail({line_, 0}, "a guard needs a step or directive on its line");
    }
    return statement;
  }

 private:
  [[nodiscard]] SourceLocation here() const { return {line_, static_cast<std::uint32_t>(at_ + 1)}; }
  [[nodiscard]] std::size_t blank() const { return at_ < text_.size() ? blank_length(text_.substr(at_)) : 0; }

  bool more() {
    while (const std::size_t length = blank()) at_ += length;
    return at_ < text_.size() && text_[at_] != '#';
  }

  Word read_word(std::string_view stops) {
    Word word{{}, here()};
    while (at_ < text_.size() && blank() == 0 && !one_of(text_[at_], stops)) word.text += text_[at_++];
    return word;
  }

  std::vector<Word> read_guard() {
    const SourceLocation opening = here();
    std::vector<Word> names;
    for (++at_; more() && text_[at_] != ']';) {
      if (text_[at_] == ',') {
        ++at_;
      } else {
        names.push_back(read_word("#,]"));
        names.back().text = lowercase(names.back().text);
      }
    }
    if (!more()) file_.fail(opening, "the guard has no closing ']'");
    if (names.empty()) file_.fail(opening, "the guard names no variant");
    ++at_;
    return names;
  }

  const SourceFile& file_;
  std::uint32_t line_;
  std::string_view text_;
  std::size_t at_ = 0;
};

}  // namespace

bool Statement::has_variable() const {
  return std::ranges::any_of(words, [](const Word& word) { return one_of('$', word.text); });
}

std::vector<std::string> Statement::variables() const {
  std::vector<std::string> names;
  for (const Word& word : words) {
    std::string_view text = word.text;
    for (std::size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
      text.remove_prefix(dollar + 1);
      names.push_back(leading_name(text.substr(text.starts_with('{') ? 1 : 0)));
    }
  }
  return names;
}

bool Statement::applies_to(std::string_view variant) const {
  return guard.empty() || std::ranges::any_of(guard, [&](const Word& name) { return name.text == variant; });
}

Statement read_statement(const SourceFile& file, std::uint32_t line) { return LineReader(file, line).read(); }

std::string substitute(std::string_view text, const Bindings& bindings) {
  std::string result;
  for (std::size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
    result += text.substr(0, dollar);
    text.remove_prefix(dollar + 1);
    const bool braced = text.starts_with('{');
    if (braced) text.remove_prefix(1);
    const std::string name = leading_name(text);
    text.remove_prefix(name.size());
    if (braced && !text.starts_with('}')) throw InputError("'${' has no closing '}'");
    if (braced) text.remove_prefix(1);
    const auto found = bindings.find(name);
    if (found == bindings.end()) {
      std::vector<std::string_view> known;
      for (const auto& binding : bindings) known.push_back(binding.first);
      throw InputError(
          strformat("no param, matrix, let or for defines '${}'{}", name, suggestion(name, known)));
    }
    result += needs_parentheses(result, found->second, text) ? '(' + found->second + ')' : found->second;
    if (result.size() > limits::kLineBytes) throw InputError("the variables make the line too long");
  }
  return result += text;
}

std::pair<std::string, std::string> split_assignment(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos || equals == 0) {
    throw InputError(strformat("expected NAME=VALUE, not '{}'", text));
  }
  if (equals + 1 == text.size()) throw InputError(strformat("'{}' needs a value", text));
  return {lowercase(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= limits::kNameBytes && is_name_letter(text.front()) &&
         is_name_letter(text.back()) &&
         std::ranges::all_of(text, [](char c) { return is_name_letter(c) || c == '-' || c == '.'; });
}

std::string parse_name(std::string_view text) {
  if (!is_name(text)) {
    throw InputError(
        strformat("'{}' is not a name: use up to {} ASCII letters and digits, with '_', '-' or '.'", text,
                  limits::kNameBytes));
  }
  return lowercase(text);
}

std::string parse_variable_name(std::string_view text) {
  if (!is_name(text) || text.find_first_of("-.") != std::string_view::npos)
    throw InputError(strformat("'{}' is not a variable's name: use letters, digits and '_'", text));
  return lowercase(text);
}

void require_short_value(std::string_view name, std::string_view value) {
  if (value.size() > limits::kDerivedValueBytes)
    throw InputError(
        strformat("the value of '{}' is over the limit of {} characters", name, limits::kDerivedValueBytes));
}

bool parse_yes_no(std::string_view text) {
  const std::string word = lowercase(text);
  if (word == "yes" || word == "true" || word == "1") return true;
  if (word == "no" || word == "false" || word == "0") return false;
  throw InputError(strformat("expected yes or no, not '{}'", text));
}

std::string environment_refusal(std::string_view name, std::string_view value) {
  if (!(name.starts_with("NCCL_") || name.starts_with("CUDA_")) ||
      !std::ranges::all_of(name, is_name_letter)) {
    return "only NCCL_* and CUDA_* variables can be set";
  }
  if (name == "CUDA_VISIBLE_DEVICES" || name == "CUDA_DEVICE_ORDER") return "choose GPUs with --devices";
  constexpr auto kOutside = std::to_array<std::string_view>(
      {"PLUGIN", "FILE", "PATH", "LIB", "DIR", "PIPE", "ADDR", "ID", "COREDUMP"});
  for (const std::string_view part : split(name, '_')) {
    if (std::ranges::find(kOutside, part) != kOutside.end()) {
      return "a scenario cannot name a file, plugin or address; set the variable in the shell";
    }
  }
  if (value.empty() ||
      !std::ranges::all_of(value, [](char c) { return is_name_letter(c) || one_of(c, ".,:;^=+-@"); })) {
    return "its value may hold only letters, digits and _.,:;^=+-@";
  }
  return {};
}

}  // namespace scn
