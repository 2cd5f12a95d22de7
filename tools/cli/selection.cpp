#include "cli/selection.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "scenarios/catalog/catalog.hpp"
#include "scenarios/program/case_name.hpp"
#include "scenarios/support/files.hpp"

namespace scn {
namespace {

namespace fs = std::filesystem;

/// For a user who gives a job, or what a job has left, in place of a scenario.
constexpr std::string_view kOnlyScenarios =
    "\nThis command takes scenarios. For a job, run: nccl-scenarios watch --check -- COMMAND"
    "\nFor a job's recordings or logs, run: nccl-scenarios analyze PATH --emit hang.scn";

std::shared_ptr<const Scenario> read_named_file(const std::string& path) try {
  return read_scenario(path);
} catch (const InputError& error) {
  if (path == "-" || lowercase(path).ends_with(".scn")) throw;
  throw InputError(strformat("{}{}", trim(error.what()), kOnlyScenarios));
}

bool matches(std::string_view pattern, const Case& candidate) {
  return selects(pattern, {candidate.scenario->name, candidate.variant_name(), candidate.name()});
}

bool excludes(const std::string& word, const Case& candidate) {
  return candidate.has_tag(word) || matches(word, candidate);
}

/// A number, as in "479" or "nccl#479", stands for an issue or pull request among the sources.
std::optional<std::string> issue_number_in(const std::string& word) {
  const std::string number = word.substr(word.find('#') + 1);
  if (number.empty() || number.find_first_not_of("0123456789") != std::string::npos) return std::nullopt;
  return number;
}

bool mentions(const Case& candidate, const std::string& word) {
  const std::string wanted = lowercase(word);
  if (const auto number = issue_number_in(word)) {
    const std::size_t hash = wanted.find('#');
    const std::string project = hash == std::string::npos ? "" : wanted.substr(0, hash);
    return std::ranges::any_of(candidate.sources, [&](const std::string& url) {
      return url.ends_with('/' + *number) && contains(lowercase(url), project);
    });
  }
  const std::string story = join(split(candidate.scenario->story, '\n'), " ");
  return contains(
      lowercase(strformat("{} {} {}", candidate.variant_name(), story, join(candidate.sources, " "))),
      wanted);
}

bool is_file(const std::string& path) {
  std::error_code ignored;
  return path == "-" || (fs::exists(path, ignored) && !fs::is_directory(path, ignored));
}

std::vector<std::string> scenario_files_in(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (lowercase(entry->path().extension().string()) == ".scn") paths.push_back(entry->path().string());
  }
  if (error) throw InputError(strformat("{}: {}", folder, error.message()));
  std::ranges::sort(paths);
  return paths;
}

class Selection {
 public:
  explicit Selection(const Arguments& arguments, bool searches = false)
      : arguments_(arguments), searches_(searches) {
    for (const std::string& assignment : arguments.all("set")) {
      const std::size_t equals = assignment.find('=');
      if (equals == std::string::npos || trim(assignment.substr(equals + 1)).empty()) {
        throw InputError(strformat("--set: expected NAME=VALUE, not '{}'", assignment));
      }
      std::string& value = overrides_[lowercase(trim(assignment.substr(0, equals)))] =
          assignment.substr(equals + 1);
      std::erase(value, ' ');
    }
  }

  std::vector<Case> select(bool whole_catalog) && {
    for (const std::string& word : arguments_.words) add_word(word);
    if (arguments_.words.empty()) add_from_catalog([](const Case&) { return true; });
    const auto tags = arguments_.items("tag");
    for (const std::string& tag : tags) require_tag(tag);
    auto excluded = arguments_.items("exclude");
    std::erase(excluded, "");  // as a family, it would match every absolute path
    for (const std::string& word : excluded) note_if_unused(word);
    const bool default_suite = arguments_.words.empty() && tags.empty() && !whole_catalog;
    std::erase_if(cases_, [&](const Case& c) {
      const auto tagged = [&](const std::string& tag) { return c.has_tag(tag); };
      return (default_suite && c.has_tag(kExtendedTag)) ||
             (!tags.empty() && std::ranges::none_of(tags, tagged)) ||
             std::ranges::any_of(excluded, [&](const std::string& word) { return excludes(word, c); });
    });
    if (cases_.empty()) throw InputError("the names, tags and exclusions leave no scenario");
    // A rerun has the values of its whole run, and only some of its cases.
    for (const auto& setting : overrides_) {
      if (!arguments_.has("rerun")) require_parameter(setting.first);
    }
    return std::move(cases_);
  }

 private:
  void add(Case chosen) {
    if (names_.insert(chosen.name()).second) cases_.push_back(std::move(chosen));
  }

  template <class Predicate>
  bool add_from_catalog(Predicate wanted, std::string_view prefix = {}) {
    bool found = false;
    for (const auto& scenario : catalog()) {
      // --set must not break a scenario that was not asked for.
      if (!scenario->name.starts_with(prefix)) continue;
      for (Case& candidate : cases_of(scenario, overrides_)) {
        if (!wanted(candidate)) continue;
        found = true;
        candidate.built_in = true;
        add(std::move(candidate));
      }
    }
    return found;
  }

  void add_file(const std::string& path, const std::string& word) {
    const auto scenario = read_named_file(path);
    bool found = false;
    for (Case& candidate : cases_of(scenario, overrides_)) {
      if (word != path && !matches(word, candidate)) continue;
      found = true;
      add(std::move(candidate));
    }
    if (!found) {
      throw InputError(strformat("{} has no case '{}'; its variants are: {}", path, word.substr(path.size()),
                                 join(scenario->variants, ", ")));
    }
  }

  void add_word(const std::string& word) {
    const std::string prefix = lowercase(word.substr(0, word.find_first_of("*?:[")));
    const auto in_catalog = [&] {
      return add_from_catalog([&](const Case& c) { return matches(word, c); }, prefix);
    };
    // A stray file named like a catalogue entry must not replace it.
    if (!lowercase(word).ends_with(".scn") && in_catalog()) {
      if (!is_folder(word) || scenario_files_in(word).empty()) return;
      throw InputError(
          strformat("'{0}' is both a folder of scenarios and part of the catalogue; write ./{0} or '{1}'",
                    word, (fs::path(word) / "*").string()));
    }
    if (is_file(word)) return add_file(word, word);
    for (const char mark : {':', '['}) {
      const std::string path = word.substr(0, word.rfind(mark));
      if (is_file(path)) return add_file(path, word);
    }
    if (is_folder(word)) {
      const std::vector<std::string> paths = scenario_files_in(word);
      if (paths.empty())
        throw InputError(strformat("{}: a folder with no .scn file{}", word, kOnlyScenarios));
      for (const std::string& path : paths) add_file(path, path);
      return;
    }
    if (lowercase(word).ends_with(".scn")) return add_file(word, word);
    const bool searches = searches_ || issue_number_in(word).has_value();
    if (searches && add_from_catalog([&](const Case& c) { return mentions(c, word); })) return;
    const std::string near = closest(word);
    throw InputError(strformat("no scenario or file matches '{}'{} (--list shows the catalogue){}", word,
                               near, searches || !near.empty() ? "" : kOnlyScenarios));
  }

  /// The names of the catalogue's scenarios and of their variants.
  static std::vector<std::string> catalog_names() {
    std::vector<std::string> names;
    for (const auto& scenario : catalog()) {
      names.push_back(scenario->name);
      for (const std::string& variant : scenario->variants) names.push_back(scenario->name + ':' + variant);
    }
    return names;
  }

  static std::string closest(const std::string& word) {
    for (const auto& scenario : catalog()) {
      if (scenario->name.ends_with('/' + word)) return strformat("; did you mean '{}'?", scenario->name);
    }
    const std::vector<std::string> names = catalog_names();
    return suggestion(word, std::vector<std::string_view>(names.begin(), names.end()));
  }

  /// Not an error: one list of exclusions may serve several selections.
  void note_if_unused(const std::string& exclusion) const {
    if (std::ranges::any_of(cases_, [&](const Case& c) { return excludes(exclusion, c); })) return;
    const bool only_unselected = std::ranges::count(catalog_names(), exclusion) != 0;
    complain(strformat("--exclude '{}' leaves nothing out{}", exclusion,
                       only_unselected ? "" : closest(exclusion)));
  }

  void require_tag(const std::string& tag) const {
    std::set<std::string_view> known;
    for (const Case& candidate : cases_) known.insert(candidate.tags.begin(), candidate.tags.end());
    if (known.contains(tag)) return;
    throw InputError(strformat("--tag: no selected scenario has the tag '{}' (they have: {}){}", tag,
                               join(known, ", "), suggestion(tag, std::vector(known.begin(), known.end()))));
  }

  void require_parameter(const std::string& name) const {
    std::set<std::string_view> known;
    for (const Case& candidate : cases_) {
      for (const auto& binding : candidate.bindings) known.insert(binding.first);
    }
    if (known.contains(name)) return;
    throw InputError(strformat("--set: no selected scenario has a parameter '{}'{}", name,
                               suggestion(name, std::vector(known.begin(), known.end()))));
  }

  const Arguments& arguments_;
  bool searches_;
  Bindings overrides_;
  std::vector<Case> cases_;
  std::set<std::string> names_;
};

}  // namespace

Flags selection_flags() {
  return {{"tag", "TAG", "Only scenarios with one of these tags, such as quick.", true},
          {"exclude", "GLOB|TAG", "Leaves these scenarios out.", true},
          {"set", "NAME=VALUE", "Sets a parameter, or picks one value of a matrix.", true}};
}

std::vector<Case> named_cases(const Arguments& arguments) { return Selection(arguments).select(true); }

std::vector<Case> found_cases(const Arguments& arguments) {
  return Selection(arguments, /*searches=*/true).select(true);
}

std::vector<Case> selected_cases(const Arguments& arguments) {
  std::vector<Case> cases = Selection(arguments).select(false);
  const auto& built_in = catalog();
  for (const Case& chosen : cases) {
    const bool as_shipped =
        !arguments.has("set") && std::ranges::find(built_in, chosen.scenario) != built_in.end();
    if (!as_shipped) warn_about(expand(chosen, chosen.min_ranks));
  }
  return cases;
}

void warn_about(const Program& program) {
  static std::set<std::string> printed;
  for (const std::string& warning : warnings_about(program)) {
    if (printed.insert(warning).second) complain(warning);
  }
}

Case selected_case(const Arguments& arguments) {
  if (arguments.words.size() != 1) throw InputError("give one scenario's name or one file");
  const std::vector<Case> cases = named_cases(arguments);
  const auto broken = [](const Case& candidate) { return candidate.expect.verdict != Verdict::ok; };
  if (cases.size() == 1) return cases.front();
  if (cases.front().scenario == cases.back().scenario && std::ranges::count_if(cases, broken) == 1) {
    return *std::ranges::find_if(cases, broken);
  }
  constexpr std::size_t kListed = 12;
  std::string list;
  for (std::size_t i = 0; i < std::min(cases.size(), kListed); ++i) list += "\n  " + cases[i].name();
  throw InputError(strformat("'{}' has {} cases; name one:{}{}", arguments.words[0], cases.size(), list,
                             cases.size() > kListed ? "\n  ..." : ""));
}

}  // namespace scn
