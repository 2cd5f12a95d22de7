#include "scenarios/language/step_form.hpp"

#include <set>

#include "scenarios/program/limits.hpp"
#include "scenarios/support/units.hpp"

namespace scn {
namespace {

std::int64_t within(std::int64_t value, std::int64_t least, std::int64_t most, Option option) {
  if (value < least || value > most) {
    throw InputError(
        strformat("{} is {}, outside the limits of {} to {}", name_of(option), value, least, most));
  }
  return value;
}

std::string_view canonical_option(std::string_view key) {
  if (key == "colour") return "color";
  if (key == "datatype" || key == "dtype") return "type";
  if (key == "inplace" || key == "in-place") return "in_place";
  return key;
}

class StepParser {
 public:
  StepParser(const SourceFile& file, const Word& first, ThreadId thread, Names& names)
      : file_(file), place_(first.place), entry_(find_operation(first.text)), names_(names) {
    if (entry_ == nullptr) file.fail(place_, unknown_step(lowercase(first.text)));
    form_.step.op = entry_->op;
    form_.step.aborting = entry_->op == Op::comm_revoke;
    form_.step.line = place_.line;
    form_.step.thread = thread;
    form_.comm_place = place_;
  }

  void add(const Word& word) {
    at(file_, word.place, [&] {
      const std::string text = lowercase(word.text);
      if (text.find('=') == std::string::npos) return set_subject(text, word.place);
      const auto [key, value] = split_assignment(text);
      const Option option = find_option(canonical_option(key));
      if (!given_.insert(option).second) throw InputError(strformat("{}= is given twice", key));
      set(option, value, word.place);
    });
  }

  StepForm finish() && {
    at(file_, place_, [&] { check_complete(); });
    if (form_.step.blocking) form_.step.stream = kLegacyStream;
    constexpr std::uint64_t kDefaultCopy = 256;
    if (is_copy(entry_->op)) form_.step.count = kDefaultCopy;
    return std::move(form_);
  }

 private:
  [[nodiscard]] std::vector<std::string_view> options() const {
    std::vector<std::string_view> taken;
    for (const std::string_view name : enum_names(Option{})) {
      if (entry_->takes(parse_enum<Option>(name, "option"))) taken.push_back(name);
    }
    return taken;
  }

  [[nodiscard]] std::string usage() const {
    const auto taken = options();
    return strformat("{} takes {}", entry_->name, taken.empty() ? "no options" : join(taken, "=, ") + '=');
  }

  [[nodiscard]] Option find_option(std::string_view key) const {
    const auto option = enum_named<Option>(key);
    if (option && entry_->takes(*option)) return *option;
    throw InputError(strformat("unknown option '{}' ({}){}", key, usage(), suggestion(key, options())));
  }

  void set_subject(const std::string& text, SourceLocation place) {
    if (has_subject_ || entry_->subject == Subject::none) {
      throw InputError(strformat("unexpected '{}' ({})", text, usage()));
    }
    has_subject_ = true;
    switch (entry_->subject) {
      case Subject::duration:
        form_.step.count = static_cast<std::uint64_t>(parse_duration(text).count());
        break;
      case Subject::thread: form_.step.object = names_.thread(text); break;
      case Subject::new_comm: form_.new_comm = names_.comm_slot(parse_name(text)); break;
      case Subject::comm: set(Option::comm, text, place); break;
      // clang-format off
      case Subject::none: case Subject::event: case Subject::flag: case Subject::graph: case Subject::timer:
      case Subject::lock:
        // clang-format on
        form_.step.object = names_.object(entry_->subject, parse_name(text));
    }
  }

  void set(Option option, const std::string& value, SourceLocation place) {
    Step& step = form_.step;
    const auto either = [&](std::string_view plain, std::string_view special) {
      if (value == plain || value == special) return value == special;
      throw InputError(strformat("{}= is {} or {}, not '{}'", name_of(option), plain, special, value));
    };
    switch (option) {
      case Option::type: step.type = parse_data_type(value); break;
      case Option::op: step.reduction = parse_reduction(value); break;
      case Option::stream: step.stream = names_.stream(value, step.thread); break;
      case Option::memory: step.memory = parse_enum<HostMemory>(value, "kind of memory"); break;
      case Option::in_place: step.in_place = parse_yes_no(value); break;
      case Option::verify: step.unverified = !parse_yes_no(value); break;
      case Option::blocking: step.blocking = parse_yes_no(value); break;
      case Option::abort: step.aborting = parse_yes_no(value); break;
      case Option::input: step.chained = either("fresh", "previous"); break;
      case Option::by: step.on_host = either("stream", "host"); break;
      case Option::timeout: step.count = static_cast<std::uint64_t>(parse_duration(value).count()); break;
      case Option::exclude: form_.excluded.emplace(value); break;
      case Option::parent: form_.parent = names_.comm_slot(parse_name(value)); break;
      case Option::comm:
        form_.comm = names_.comm_slot(parse_name(value));
        form_.comm_place = place;
        break;
      // clang-format off
      case Option::count: case Option::size: case Option::root: case Option::to: case Option::from:
      case Option::offset: case Option::payload: case Option::color: case Option::key:
        // clang-format on
        add_number(option, value, place);
    }
  }

  void add_number(Option option, const std::string& value, SourceLocation place) {
    Expression number(option == Option::color && value == "none" ? "-1" : value);
    if (option == Option::size && !number.has_unit() && value != "0") {
      throw InputError(
          strformat("size={0} needs a unit: write size={0}B for bytes, or count={0} for elements", value));
    }
    if (option != Option::size && number.has_byte_unit()) {
      throw InputError(
          strformat("{}= is not in bytes{}", name_of(option), option == Option::count ? "; use size=" : ""));
    }
    form_.numbers.push_back({option, std::move(number), place});
  }

  void check_complete() const {
    const auto needs = [&](std::string_view what) {
      throw InputError(strformat("{} needs {}", entry_->name, what));
    };
    const auto excludes = [&](Option first, Option second) {
      throw InputError(strformat("give {}= or {}=, not both", name_of(first), name_of(second)));
    };
    if (!has_subject_ && entry_->subject == Subject::duration) needs("a time, such as 100ms");
    if (!has_subject_ && entry_->subject != Subject::none && entry_->subject != Subject::comm)
      needs("a name");
    for (const Option option : {Option::to, Option::from, Option::exclude}) {
      if (entry_->takes(option) && !given_.contains(option)) needs(strformat("{}=", name_of(option)));
    }
    const bool counted = given_.contains(Option::count);
    const bool sized = given_.contains(Option::size);
    if (counted && sized) excludes(Option::count, Option::size);
    if (!counted && !sized && (is_transfer(entry_->op) || entry_->op == Op::put)) needs("count= or size=");
    if (given_.contains(Option::stream) && form_.step.blocking) excludes(Option::stream, Option::blocking);
    if (given_.contains(Option::stream) && form_.step.on_host) excludes(Option::stream, Option::by);
    if (entry_->subject == Subject::comm && has_subject_ && given_.contains(Option::comm))
      needs("one communicator");
  }

  const SourceFile& file_;
  SourceLocation place_;
  const Operation* entry_;
  Names& names_;
  StepForm form_;
  std::set<Option> given_;
  bool has_subject_ = false;
};

void set_number(StepForm::Instance& result, const StepForm::Number& number, int rank, int ranks) {
  constexpr std::int64_t kInt = std::numeric_limits<std::int32_t>::max();
  constexpr auto kElements = static_cast<std::int64_t>(limits::kElements);
  Step& step = result.step;
  std::int64_t value = number.expression.evaluate(rank, ranks);
  const auto bounded = [&](std::int64_t least, std::int64_t most) {
    return within(value, least, most, number.option);
  };
  const auto element = static_cast<std::int64_t>(size_of(step.type));
  switch (number.option) {
    case Option::count: step.count = static_cast<std::uint64_t>(bounded(0, kElements)); break;
    case Option::size:
      if (bounded(0, kElements * element) % element != 0) {
        throw InputError(
            strformat("{} bytes is not a whole number of {} elements", value, name_of(step.type)));
      }
      step.count = static_cast<std::uint64_t>(value / element);
      break;
    case Option::offset: step.offset = static_cast<std::uint8_t>(bounded(0, UINT8_MAX)); break;
    case Option::payload: step.payload = static_cast<std::uint16_t>(bounded(1, UINT16_MAX)); break;
    case Option::color: result.color = bounded(-1, kInt); break;
    case Option::key: step.peer = static_cast<std::int32_t>(bounded(-kInt, kInt)); break;
    case Option::root:
    case Option::to:
    case Option::from:
      if (number.expression.uses_rank()) value = (value % ranks + ranks) % ranks;
      step.peer = static_cast<std::int32_t>(bounded(-kInt, kInt));
      break;
    // clang-format off
    case Option::type: case Option::op: case Option::comm: case Option::stream: case Option::in_place: case Option::input:
    case Option::verify: case Option::memory: case Option::blocking: case Option::exclude: case Option::abort:
    case Option::timeout: case Option::by: case Option::parent: break;  // not numbers
      // clang-format on
  }
}

}  // namespace

StepForm::Instance StepForm::on(const SourceFile& file, int rank, int ranks) const {
  Instance result{step};
  for (const Number& number : numbers)
    at(file, number.place, [&] { set_number(result, number, rank, ranks); });
  return result;
}

StepForm parse_step(const SourceFile& file, const std::vector<Word>& words, ThreadId thread, Names& names) {
  StepParser parser(file, words[0], thread, names);
  for (std::size_t i = 1; i < words.size(); ++i) parser.add(words[i]);
  return std::move(parser).finish();
}

std::string unknown_step(std::string_view word, std::vector<std::string_view> others) {
  if (word.starts_with("cudamemcpy")) {
    return "the direction of this copy is ambiguous; write copy_to_host, copy_to_device or copy_on_device";
  }
  for (const Operation& entry : operations()) {
    if (is_in_language(entry.op)) others.push_back(entry.name);
  }
  std::string hint = suggestion(word, others);
  if (hint.empty() && (word.starts_with("nccl") || word.starts_with("cuda")))
    hint = suggestion(word.substr(4), others);
  return strformat("unknown step or directive '{}'{}", word, hint);
}

}  // namespace scn
