#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <charconv>

#include "cli/command.hpp"

namespace scn {
namespace {

namespace po = boost::program_options;

std::string_view long_name(const Flag& flag) { return flag.name.substr(0, flag.name.find(',')); }

std::vector<po::option> recognise(const Flags& flags, const std::vector<std::string>& words) {
  po::options_description description;
  std::vector<std::string> names;
  for (const Flag& flag : flags) {
    description.add_options()(std::string(flag.name).c_str(), new po::untyped_value(flag.value.empty()));
    names.push_back(strformat("--{}", long_name(flag)));
  }
  // An abbreviation that works today would break when a flag is added.
  const auto style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
  try {
    return po::command_line_parser(words).options(description).style(style).run().options;
  } catch (const po::unknown_option& error) {
    const std::string word = error.get_option_name();
    throw InputError(strformat("unknown flag '{}'{}", word,
                               suggestion(word, std::vector<std::string_view>(names.begin(), names.end()))));
  } catch (const po::error& error) {
    throw InputError(error.what());
  }
}

}  // namespace

Flags operator+(Flags first, const Flags& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

std::vector<std::string> Arguments::all(std::string_view flag) const {
  const auto found = flags.find(flag);
  return found == flags.end() ? std::vector<std::string>() : found->second;
}

std::vector<std::string> Arguments::items(std::string_view flag) const {
  std::vector<std::string> result;
  for (const std::string& list : all(flag)) {
    // A comma inside a matrix case's name separates nothing.
    const bool whole = list.find('[') != std::string::npos;
    for (const std::string_view item : split(list, whole ? '\n' : ','))
      result.push_back(lowercase(trim(item)));
  }
  return result;
}

std::string Arguments::text(std::string_view flag, std::string_view fallback) const {
  return has(flag) ? all(flag).back() : std::string(fallback);
}

std::int64_t Arguments::integer(std::string_view flag, std::int64_t fallback, std::int64_t least,
                                std::int64_t most) const {
  const auto parse = [&](std::string_view digits) {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error == std::errc() && end == digits.end() && value >= least && value <= most) return value;
    throw InputError(strformat("'{}' is not a whole number from {} to {}", digits, least, most));
  };
  return parsed(flag, parse).value_or(fallback);
}

Arguments parse_arguments(const Command& command, const std::vector<std::string>& words) {
  const Flags flags = command.flags() + Flags{{"help,h", "", ""}};
  Arguments arguments;
  const bool takes_command = command.words == kTakesCommand;
  const auto dashes = takes_command ? std::ranges::find(words, "--") : words.end();
  const auto asks_for_help = [](const std::string& word) { return word == "--help" || word == "-h"; };
  if (takes_command && words.end() - dashes < 2 && (words.empty() || !asks_for_help(words.front())))
    throw InputError(strformat(
        "give the command after --, as in: nccl-scenarios {} -- python3 train.py\n"
        "It cannot attach to a job that is running. For that, give `analyze` each rank's `py-spy dump`.",
        command.name));
  for (const po::option& option : recognise(flags, {words.begin(), dashes})) {
    const std::string value = option.value.empty() ? "" : option.value.front();
    if (option.string_key.empty()) {
      arguments.words.push_back(value);
    } else if (value.starts_with("--")) {
      throw InputError(strformat("--{} needs a value before {}", option.string_key, value));
    } else {
      arguments.flags[option.string_key].push_back(value);
    }
  }
  for (const Flag& flag : flags) {
    if (flag.repeats) continue;
    const std::vector<std::string> values = arguments.all(long_name(flag));
    if (values.size() > 1) throw InputError(strformat("--{} is given twice", long_name(flag)));
    // With the variable unset, --nccl "$NEW" would test the old library again.
    if (!flag.value.empty() && !values.empty() && values.front().empty())
      throw InputError(strformat("--{}: the value is empty", long_name(flag)));
  }
  if ((command.words.empty() || takes_command) && !arguments.words.empty()) {
    throw InputError(strformat("{} takes only flags, not '{}'", command.name, arguments.words.front()));
  }
  if (dashes != words.end()) arguments.words.assign(dashes + 1, words.end());
  return arguments;
}

}  // namespace scn
